"""From one file, or a folder that is one run, to its trees."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from calltree.errors import CalltreeError, InputError
from calltree.model.build import build_runs
from calltree.model.info import Info, Track
from calltree.model.metrics import Metric
from calltree.model.runset import RunSet
from calltree.model.tree import Tree
from calltree_parsers import Dump, Options, ParseError, Source
from calltree_parsers.core.errors import NoDumpError
from calltree_parsers.core.source import Folder
from calltree_parsers.formats import formats_for
from calltree_parsers.profilers.folders import files_of_one_run
from calltree_parsers.read import read_each

STDIN = Path("-")
_ENDINGS = {
    *(".gz", ".bz2", ".xz", ".zst", ".json", ".calltree", ".speedscope", ".log", ".txt", ".csv", ".prof", ".out"),
    *(".pb", ".pprof", ".cubex", ".cali", ".pyisession"),
}


def read_file(path: Path, options: Options) -> list[Tree | InputError]:
    """Every dump in a file, in standard input for `-`, or in a folder that `is_one_input`, in file order.

    A broken dump is its error, whose `__cause__` is the `ParseError`. An input that cannot be read at all raises.
    """
    shown = "standard input" if path == STDIN else str(path)
    try:
        with _opened(path) as source:
            entries = _trees(source, options)
    except ParseError as error:
        raise _input_error(error, shown) from error
    except CalltreeError as error:
        raise InputError(str(error), shown) from error
    except OSError as error:
        raise InputError(str(error.strerror or error), shown) from error
    stem = "stdin" if path == STDIN else short_name(Path(os.path.abspath(path)))  # noqa: PTH100 (keeps links)
    sources = () if path == STDIN else (str(path.absolute()),)
    return [
        _input_error(entry, shown)
        if isinstance(entry, ParseError)
        else entry.with_info(stem=stem, number=number if len(entries) > 1 else None, sources=sources)
        for number, entry in enumerate(entries, 1)
    ]


def _input_error(cause: ParseError, file: str) -> InputError:
    error = InputError(cause.cause, file, cause.line)
    error.__cause__, error.is_foreign = cause, isinstance(cause, NoDumpError)
    return error


def is_one_input(folder: Path) -> bool:
    """Whether a tool wrote one run as this folder. In any other folder, each file is an input of its own."""
    return bool(files_of_one_run(folder))


def readable_formats() -> dict[str, str]:
    """What each format reads, by name."""
    titles = {"calltree": ["calltree's own .calltree.json"]}
    try:
        for each in formats_for(Options()):
            titles.setdefault(each.name, []).append(each.title)
    except ParseError as error:
        raise CalltreeError(str(error)) from error
    return {name: "; ".join(dict.fromkeys(titles[name])) for name in sorted(titles)}


def short_name(path: Path) -> str:
    while path.suffix.lower() in _ENDINGS:
        path = path.with_suffix("")
    return path.name


def tree_of(dump: Dump) -> Tree:
    """The tree of a dump. One that has every rank's values gives the tree that stands for them."""
    runs = _runs_of(dump)
    return Tree.of_ranks(runs, dump.rank_numbers) if len(runs) > 1 else Tree(runs)


def _runs_of(dump: Dump) -> RunSet:
    lead = Metric(dump.metric, dump.unit, dump.digits, dump.step, dump.adds_up)
    further = [
        replace(lead, name=name, adds_up=each.adds_up)
        if each.unit == lead.unit and not (each.digits or each.step)
        else Metric(name, is_detail=each.has_rate, **asdict(each))
        for name, each in dump.metrics.items()
        if name != lead.name
    ]
    shared: dict[str, Any] = {each.name: getattr(dump, each.name) for each in fields(Info) if hasattr(dump, each.name)}
    shared |= {"metrics": (lead, *further), "notes": tuple(dump.notes), "damage": tuple(map(str, dump.damage))}
    return build_runs(
        dump.names,
        dump.parents,
        dump.figures,
        [Info(**shared)] * max(len(dump.rank_numbers), 1),
        name_ids=dump.name_ids,
        track_ids=dump.track_ids,
        tracks=[Track(track.name, track.total, track.overlapping) for track in dump.tracks],
        categories=dump.categories,
        marks=dump.marks,
        exact_flat=None if dump.exact_flat is None else _runs_of(dump.exact_flat),
        complete=dump.complete,
    )


def _trees(source: Source, options: Options) -> Sequence[Tree | ParseError]:
    head = source.head.lstrip()
    if head.startswith("{") and '"calltree"' in head and '"format"' in head:
        from calltree.loading import saved

        if saved.is_saved(source.json):
            return saved.trees_of(source.json)
    return [entry if isinstance(entry, ParseError) else _tree_or_error(entry) for entry in read_each(source, options)]


def _tree_or_error(dump: Dump) -> Tree | ParseError:
    try:
        return tree_of(dump)
    except CalltreeError as cause:
        error = ParseError(f"in this {dump.format} dump, {cause}", dump.line)
        error.format = dump.format
        return error


@contextmanager
def _opened(path: Path) -> Iterator[Source]:
    """Formats are tried one after another, so what can be read only once is first copied to disk."""
    if path != STDIN and path.is_file():
        yield Source(path)
        return
    if path != STDIN and (files := files_of_one_run(path)):
        yield Folder(path, files)
        return
    opened = nullcontext(sys.stdin.buffer) if path == STDIN else path.open("rb")
    with opened as stream, tempfile.TemporaryDirectory(prefix="calltree-") as folder:
        copy = Path(folder, "input")
        with copy.open("wb") as file:
            shutil.copyfileobj(stream, file)
        yield Source(copy, path.name)
