"""From sources, as users name them, to trees."""

import os
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, islice
from operator import itemgetter
from pathlib import Path
from random import Random
from typing import Any, Literal, TypedDict, Unpack

from calltree.errors import CalltreeWarning, InputError
from calltree.keywords import check_keywords
from calltree.loading.labels import labelled, matching_sources
from calltree.loading.reading import STDIN, read_file
from calltree.loading.sources import Sources, listing
from calltree.loading.stages import by_itself, with_stages
from calltree.loading.strays import Contents, RunFiles
from calltree.model.identity import identity, paired
from calltree.model.info import Info
from calltree.model.output import PathLike
from calltree.model.runset import Collector
from calltree.model.tree import Tree
from calltree_parsers import Options

_NOT_FOR_PARSERS = ("executor", "progress", "ranks", "categories", "params")
_MOST_FILES_A_TASK = 32
_SAMPLE_FILES = 64


class LoadOptions(TypedDict, total=False):
    format: str | None
    """Read only this format; `calltree formats` lists the names."""
    unit: str | None
    """The unit of numbers that are printed without one."""
    pattern: str | None
    """A regular expression with the groups name and time, and optionally indent, unit and calls."""
    define: PathLike | None
    """A TOML file that declares a table."""
    times: Literal["inclusive", "exclusive"] | None
    """What a time column holds, where the dump does not say."""
    decimal: Literal[".", ","] | None
    loop: Literal["add", "last"] | None
    ranks: bool
    """The files, or the dumps of one file, are the ranks of one run: merge them."""
    categories: Mapping[str, str] | None
    """Categories for names beside the well-known ones, such as `{"write_checkpoint": "io"}`."""
    params: str | None
    """A template that takes labels from each file's path, such as `np{ranks}/r{rep}.log`."""
    executor: Any
    """A `concurrent.futures` executor on which to read several files. By default they are read one after another."""
    progress: Callable[[int, int], None] | None
    """Called after each file with how many have been read, and of how many."""


def load(source: PathLike | Sequence[PathLike], **options: Unpack[LoadOptions]) -> Tree:
    """The one tree in a source. Where there are several it refuses to guess: pick one as `FILE:2` or `FILE:caption`."""
    trees = load_all(source, **options)
    if len(trees) > 1:
        raise InputError(f"{source}: {len(trees)} dumps; pick one as FILE:2 or FILE:caption. {listing(trees)}")
    return trees[0]


def load_all(source: PathLike | Sequence[PathLike], **options: Unpack[LoadOptions]) -> list[Tree]:
    """Every tree in a file, folder or glob, or in a list of them. The format is found from the content."""
    sources = parse_sources(source)
    by_file = (trees for _, trees in read_files(sources, every=True, **options))
    if options.get("ranks"):
        return merged_ranks(by_file, sources[0].text)
    return [tree for trees in by_file for tree in trees]


def parse_sources(source: PathLike | Sequence[PathLike]) -> list[Sources]:
    given = source if isinstance(source, Sequence) and not isinstance(source, str) else [source]
    if not all(isinstance(each, str | os.PathLike) for each in given):
        raise InputError(f"a source is a path or a list of paths, not {source!r}")
    return [Sources.parse(each) for each in given]


def load_repeats(sources: Sequence[Sources], **options: Unpack[LoadOptions]) -> list[list[list[Tree]]]:
    """For each source the things that it timed, and for each of those its repeated runs."""
    result = []
    for index, files in groupby(read_files(sources, **options), key=itemgetter(0)):
        by_file: Iterable[list[Tree]] = (trees for _, trees in files)
        if options.get("ranks"):
            by_file = [merged_ranks(by_file, sources[index].text)]
        if sources[index].pick == "all":
            result.append([[tree for trees in by_file for tree in trees]])
        else:
            result.append(repeats_of(by_file))
    return result


def repeats_of(by_file: Iterable[Sequence[Tree]]) -> list[list[Tree]]:
    """The things that some files timed, each with its runs from all of them."""
    things = zip(*_in_one_order(map(_by_thing, by_file)), strict=True)
    repeats = [[tree for runs in thing for tree in runs] for thing in things]
    for first, *others in repeats:
        for other in others:
            threads = [tree.info.labels.get("thread", "all") for tree in (first, other)]
            if threads[0] != threads[1]:
                raise InputError(
                    f"{first.info.source} and {other.info.source} are of unlike threads ({' and '.join(threads)}), "
                    "so they are no repeated runs; name the files of one thread, or record all threads as one"
                )
    return repeats


def _by_thing(trees: Sequence[Tree]) -> list[list[Tree]]:
    """A file's dumps that differ only in their label `run` are repeats."""
    things: dict[Hashable, list[Tree]] = defaultdict(list)
    has_repeats = len({tree.info.labels.get("run") for tree in trees}) > 1  # Not if the label is the whole file's.
    for index, tree in enumerate(trees):
        things[identity(tree.info) if has_repeats and "run" in tree.info.labels else index].append(tree)
    return list(things.values())


def _in_one_order(by_file: Iterable[list[list[Tree]]], are_ranks: bool = False) -> Iterator[list[list[Tree]]]:
    """Each file's things in the order in which the first file has them."""
    first: list[Info] = []
    for things in by_file:
        infos = [replace(thing[0].info, labels={}) if are_ranks else thing[0].info for thing in things]
        if len(infos) != len(first := first or infos):
            one, other = (f"{each[0].stem} has {len(each)}" for each in (first, infos))
            raise InputError(f"the files differ in their number of dumps ({one}, {other}); pick with SOURCE:1")
        yield [things[index] for index in paired(first, infos)]


def merged_ranks(by_file: Iterable[list[Tree]], name: str, file_is_rank: bool = False) -> list[Tree]:
    """A tree for each job. Several files are a rank each. In a single file every dump is, unless `file_is_rank`."""
    files = iter(by_file)
    head = list(islice(files, 2))
    jobs: dict[Hashable, Collector] = defaultdict(Collector)
    if len(head) == 1 and not (file_is_rank and len(set(map(_rank_of, head[0]))) == 1):
        seen: Counter[Hashable] = Counter()
        for tree in head[0]:
            if not (rank := _rank_of(tree)):
                jobs[None].add(tree.runs)
                continue
            job = identity(tree.info, but_for=("rank", "line_tag"))
            seen[job, rank] += 1  # A rank that prints twice has been through two jobs.
            jobs[job, seen[job, rank]].add(tree.runs)
    else:
        by_rank = ([[tree] for tree in trees] for trees in chain(head, files))
        for things in _in_one_order(by_rank, are_ranks=True):
            for number, (tree,) in enumerate(things):
                jobs[number].add(tree.runs)
    return [
        Tree.of_ranks(job.result()).with_info(stem=name, number=number if len(jobs) > 1 else None)
        for number, job in enumerate(jobs.values(), 1)
    ]


def _rank_of(tree: Tree) -> str | None:
    return tree.info.labels.get("rank", tree.info.labels.get("line_tag"))


def read_files(
    sources: Sequence[Sources], *, every: bool = False, **options: Unpack[LoadOptions]
) -> Iterator[tuple[int, list[Tree]]]:
    """File by file, the index of its source and the trees that this picks. A broken dump among those is an error."""
    for index, dumps in read_dumps(sources, every=every, **options):
        for dump in dumps:
            if isinstance(dump, InputError):
                raise dump
        yield index, [dump for dump in dumps if isinstance(dump, Tree)]


def read_dumps(
    sources: Sequence[Sources], *, every: bool = False, **options: Unpack[LoadOptions]
) -> Iterator[tuple[int, list[Tree | InputError]]]:
    """As `read_files`, with errors for broken dumps and killed runs. A folder's last run has a note on its strays.

    A table that a later one includes is no run, so it is left out unless it is picked or `every` dump is wanted.
    """
    sources = matching_sources(sources, options.get("params"))
    samples = [_sample(source) for source in sources]
    reader = _Reader(
        [path for pair in zip(samples, sources, strict=True) for path in (*pair[0], *pair[1].paths)], options
    )
    for index, (source, sample) in enumerate(zip(sources, samples, strict=True)):
        runs = RunFiles(source.text, {path: reader.contents(path) for path in sample})
        strays: list[str] = []
        held: list[Tree | InputError] = []
        for path in source.paths:
            contents = reader.contents(path)
            why = runs.why_no_run(path, contents) if sample else None
            if isinstance(why, str):
                strays.append(f"{path.name} ({why})")
                continue
            if isinstance(contents := why or contents, InputError):
                yield index, [contents]
                continue
            if held:
                yield index, held
            dumps, last_stages = with_stages(contents)
            if source.pick not in (None, "all"):
                dumps = list(map(by_itself, source.picked(path, dumps)))
            elif not (every or options.get("ranks")):
                dumps = last_stages
            held = [_taken(path, dump, options) for dump in dumps]
        if strays:
            note = f"Skipped in {source.text}: {', '.join(strays)}."
            warnings.warn(note, CalltreeWarning, stacklevel=2)
            held = [each.with_info(notes=(*each.info.notes, note)) if isinstance(each, Tree) else each for each in held]
        if held:
            yield index, held


def _sample(source: Sources) -> list[Path]:
    """The files of a folder or glob from which to learn what its runs look like."""
    if not source.many:
        return []
    count = min(len(source.paths), _SAMPLE_FILES)
    return [source.paths[index] for index in sorted(Random(0).sample(range(len(source.paths)), count))]


def _taken(path: Path, dump: Tree | InputError, options: LoadOptions) -> Tree | InputError:
    if isinstance(dump, InputError):
        return dump
    for cause in dump.info.damage:
        warnings.warn(f"{path}, {cause}; the tree is partial", CalltreeWarning, stacklevel=2)
    return labelled(dump, path, options.get("params")).with_categories(options.get("categories") or {})


class _Reader:
    """Reads each file once, however often it is asked for, and keeps it only until the last time."""

    def __init__(self, requests: Sequence[Path], options: LoadOptions) -> None:
        """`requests` are the files in the order in which they will be asked for."""
        if not requests:
            raise InputError("no file was named")
        self._uses, self._progress, self._done = Counter(requests), options.get("progress"), 0
        self._waiting: dict[Path, Contents] = {}
        executor, read = options.get("executor"), partial(_contents, options=_parser_options(options))
        paths = list(self._uses)
        self._results: Iterator[Contents] = map(read, paths)
        if executor is not None and STDIN not in paths:
            self._results = executor.map(read, paths, chunksize=min(1 + len(paths) // 64, _MOST_FILES_A_TASK))

    def contents(self, path: Path) -> Contents:
        if path not in self._waiting:
            self._waiting[path], self._done = next(self._results), self._done + 1
            if self._progress:
                self._progress(self._done, len(self._uses))
        self._uses[path] -= 1
        return self._waiting[path] if self._uses[path] else self._waiting.pop(path)


def _contents(path: Path, options: Options) -> Contents:
    try:
        return read_file(path, options)
    except InputError as error:
        return error


def _parser_options(options: LoadOptions) -> Options:
    check_keywords(options, LoadOptions)
    return Options(**{key: each for key, each in options.items() if key not in _NOT_FOR_PARSERS})  # type: ignore[arg-type]
