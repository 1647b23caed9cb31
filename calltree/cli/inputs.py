"""Loading what a command names, on all cores where that pays."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

from calltree.cli.console import progress_bar
from calltree.cli.options import Reading
from calltree.cli.workers import cores, executor_for
from calltree.errors import CalltreeError, InputError
from calltree.export.writers import WRITERS, check_output
from calltree.loading.api import LoadOptions, load_all, load_repeats, parse_sources, read_dumps
from calltree.loading.reading import STDIN
from calltree.loading.sources import Sources
from calltree.model.tree import Tree

_MANY_FILES = 32
_MANY_BYTES = 4 << 20


def load_options(reading: Reading, **more: Any) -> LoadOptions:
    return cast(LoadOptions, asdict(reading) | more)


def trees_of(texts: Sequence[str], reading: Reading, outputs: Sequence[Path] = ()) -> list[Tree]:
    with loading(parse_sources(texts), reading, outputs) as options:
        return load_all(texts, **options)


def dumps_of(texts: Sequence[str], reading: Reading) -> list[Tree | InputError]:
    """Every dump, with the broken ones in their places."""
    with loading(sources := parse_sources(texts), reading, ()) as options:
        if reading.ranks:
            return list(load_all(texts, **options))
        return [dump for _, dumps in read_dumps(sources, every=True, **options) for dump in dumps]


def runs_of(texts: Sequence[str], reading: Reading, outputs: Sequence[Path] = ()) -> list[list[list[Tree]]]:
    with loading(sources := parse_sources(texts), reading, outputs) as options:
        return load_repeats(sources, **options)


@contextmanager
def loading(
    sources: Sequence[Sources], reading: Reading, outputs: Sequence[Path], writers: Mapping[str, str] = WRITERS
) -> Iterator[LoadOptions]:
    """The options to read these sources with, once the outputs are known to be writable."""
    paths = {path for source in sources for path in source.paths if path.is_file()}
    if (reads_stdin := any(STDIN in source.paths for source in sources)) and sys.stdin is None:
        raise CalltreeError("standard input is closed")
    for output in outputs:
        check_output(output, [*paths, *(["/dev/stdin"] if reads_stdin else [])], writers=writers)
    is_large = len(paths) >= _MANY_FILES or (
        len(paths) > 1 and sum(path.stat().st_size for path in paths) >= _MANY_BYTES
    )
    in_parallel = is_large and cores() > 1 and all(path in paths for each in sources for path in each.paths)
    with (
        executor_for(len(paths)) if in_parallel else nullcontext() as pool,
        progress_bar("Reading", wanted=is_large) as progress,
    ):
        yield load_options(reading, executor=pool, progress=progress)
