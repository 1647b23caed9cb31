"""Logs whose dumps are not simply their runs: tables that include earlier ones, and runs that print no table."""

from collections.abc import Hashable, Sequence

from calltree.errors import InputError
from calltree.model.tree import Tree
from calltree_parsers.hpc import LAMMPS_MOSTLY_UNREAD

_CUMULATIVE_FORMATS = ("dealii", "dolfinx")
"""Unless the program resets its timers, each table has all that was timed so far."""
_INCLUDES = "Repeated tables are cumulative: this one includes the log's earlier ones, which FILE:1 and so on pick."
_IS_INCLUDED = "Repeated tables are cumulative: this one is part of a later one, and does not have the whole run."


def with_stages(dumps: Sequence[Tree | InputError]) -> tuple[list[Tree | InputError], list[Tree | InputError]]:
    """A file's dumps with a note on those that are cumulative, and the same without those that a later one includes."""
    noted = list(dumps)
    included: set[int] = set()
    continued: set[int] = set()
    latest: dict[Hashable, tuple[int, Tree]] = {}
    for index, tree in enumerate(dumps):
        if not isinstance(tree, Tree) or tree.info.format not in _CUMULATIVE_FORMATS:
            continue
        labels = frozenset((key, text) for key, text in tree.info.labels.items() if key != "command")
        key = tree.info.format, tree.info.metric, tree.info.over_ranks, labels
        if key in latest:
            at, earlier = latest[key]
            if _goes_on(earlier, tree, is_cumulative=at in continued):
                included.add(at)
                continued.add(index)
                noted[at], noted[index] = _with_note(earlier, _IS_INCLUDED), _with_note(tree, _INCLUDES)
        latest[key] = index, tree
    return noted, [dump for index, dump in enumerate(noted) if index not in included]


def _goes_on(earlier: Tree, later: Tree, is_cumulative: bool) -> bool:
    """Whether no figure has fallen. Repeated runs have equal calls, so calls must also have grown, now or before.

    A section that has no further calls keeps its time. If none of those does, the timers were reset.
    """
    before, after = _rows(earlier), _rows(later)
    if not all(
        name in after and min(after[name][0] - calls, after[name][1] - time) >= 0
        for name, (calls, time) in before.items()
    ):
        return False
    kept = [after[name][1] == time for name, (calls, time) in before.items() if after[name][0] == calls]
    has_grown = sum(calls for calls, _ in after.values()) > sum(calls for calls, _ in before.values())
    return (has_grown or is_cumulative) and (any(kept) or not kept)


def _rows(tree: Tree) -> dict[str, tuple[float, float]]:
    names = (tree.forest.names[name] for name in tree.forest.name.tolist())
    figures = zip(tree.figures["calls"].tolist(), tree.figures["inclusive"].tolist(), strict=True)
    return dict(zip(names, figures, strict=True))


def _with_note(tree: Tree, note: str) -> Tree:
    return tree if note in tree.info.notes else tree.with_info(notes=(*tree.info.notes, note))


def by_itself(dump: Tree | InputError) -> Tree | InputError:
    """A dump that was picked does not stand for its log, so it is whole though other runs printed no table."""
    if isinstance(dump, InputError) or LAMMPS_MOSTLY_UNREAD not in dump.info.damage:
        return dump
    return dump.with_info(damage=tuple(cause for cause in dump.info.damage if cause != LAMMPS_MOSTLY_UNREAD))
