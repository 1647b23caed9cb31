"""pyinstrument's printed report. Times are inclusive seconds, and a row's column gives its depth.

0.661 <module>  pipeline.py:1
├─ 0.318 dumps  json/__init__.py:183
│     [8 frames hidden]  json, <built-in>
└─ 0.223 Solver.step  pipeline.py:17
"""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from calltree_parsers import Dump, Lines, Options, Track
from calltree_parsers.core.columns import Cells, Column, Columns, mapped, numbers, texts, widths
from calltree_parsers.core.nesting import Floats, Ints, last_branch, less_children, parents_by_indent
from calltree_parsers.core.numbers import last_place
from calltree_parsers.core.table_body import TableBody, no_rows

OWN_TIME = "[self]"
"""A made-up child that holds its parent's own time."""
_HIDDEN = "[hidden]"

_BANNER = re.compile(r"Recorded: .{1,20} Samples:|pyinstrument \.{10}")
_DURATION = re.compile(r"Duration: (\d{1,12}\.\d{1,9})")
_TARGET = re.compile(r"[.\s]*+((?:Program:|Profile at|Block at|Function \S++ at) .*)")
_ROW = re.compile(
    r"([.\s│|]*+([├└]─ |(?<=\|)- |`- |))(\d{1,12}(?:\.\d{1,9})?)(%?) "
    r"(?=([\[<])|)(\S++(?: \S++)?)(?:   *+(\S.*)|(?(5)|(?!)))"
)
"""Only a name that starts with a bracket may lack its place."""
_OTHER_LINE = re.compile(r"[.\s│|]*+(?:\[\d++ frames hidden\].*)?")
_FOOTER = re.compile(r"To view this report|\.{20}|_ ++\._ ++__/__")
_LINES_OF_BANNER = 8


class _Rows(NamedTuple):
    column: Ints
    branch: Column
    amount: Column
    """As it is printed."""
    percent_sign: Column
    name: Column
    place: Column


def _columns(leads: Cells, branches: Cells, amounts: Cells, signs: Cells, _: Cells, *words: Cells) -> list[Column]:
    return [widths(leads), *map(texts, (branches, amounts, signs, *words))]


def parse(lines: Lines, options: Options) -> list[Dump]:
    dump = Dump(hides_rows=True)
    if _BANNER.search(lines.peek()):
        _read_banner(lines, dump)
    elif not _starts_tree(lines.ahead(2)):
        return []
    hidden = 0

    def skips(line: str) -> bool:
        nonlocal hidden
        hidden += "frames hidden]" in line
        return bool(_OTHER_LINE.fullmatch(line))

    example = "├─ 0.318 solve  app.py:22"
    resembles = re.compile(r"[.\s│|]*+(?:[├└]|(?<=\|)-|`- )").match
    body = TableBody(
        lines, dump, "pyinstrument", _ROW.fullmatch, _FOOTER.match, resembles=resembles, skips=skips, example=example
    )
    rows = _Rows(*Columns(lines, _ROW, _columns).read(body))
    if not len(rows.name):
        raise no_rows("pyinstrument", lines)
    dump.step = last_place(rows.amount[0])
    if any(rows.branch) or np.ptp(rows.column) or len(rows.name) == 1:
        _fill_tree(dump, rows, lines)
    else:
        _fill_flat(dump, rows)
    if rows.percent_sign[0]:
        dump.unit, dump.wall = "%", None
    if hidden:
        dump.notes.append("Without a `[hidden]` row, hidden frames count as their caller's own time; see --show-all.")
    return [dump]


def _starts_tree(ahead: list[str]) -> bool:
    rows = list(filter(None, map(_ROW.fullmatch, ahead)))
    return len(rows) == 2 and rows[1].end(1) == rows[0].end(1) + 3


def _read_banner(lines: Lines, dump: Dump) -> None:
    for line in lines.take_while(lambda line: not _ROW.fullmatch(line), _LINES_OF_BANNER):
        if duration := _DURATION.search(line):
            dump.wall = float(duration[1])
        elif target := _TARGET.fullmatch(line):
            dump.caption = dump.labels["command"] = target[1]
        elif "No samples were recorded" in line:
            raise lines.error("this pyinstrument report holds no sample")


def _fill_tree(dump: Dump, rows: _Rows, lines: Lines) -> None:
    parents = parents_by_indent(rows.column)
    by_parent = np.argsort(parents, kind="stable")
    has_next_sibling = by_parent[:-1][np.diff(parents[by_parent]) == 0]
    is_last = mapped(lambda branch: branch.startswith(("└", "`")), rows.branch.tolist(), bool)
    if (parents[1:] < 0).any() or is_last[has_next_sibling].any():
        raise lines.error("the rows of this pyinstrument report have lost their indents; copy it again")
    if any(rows.branch[row].startswith(("├", "-")) for row in last_branch(parents)):
        dump.cut_off(lines.number)
    kept = np.append(True, rows.name[1:] != OWN_TIME)
    amounts = numbers(rows.amount.tolist())
    dump.names, dump.parents = rows.name[kept].tolist(), parents_by_indent(rows.column[kept])
    dump.figures["inclusive"] = amounts[kept]
    add_hidden(dump, np.bincount(parents[~kept], amounts[~kept], len(kept))[kept])


def add_hidden(dump: Dump, own: Floats) -> None:
    """Where `[self]` gives a frame's `own` time, what else its children lack is in frames that the report left out."""
    rest, slack = less_children(dump, dump.parents, dump.figures["inclusive"])
    owners = np.flatnonzero((own > 0) & (rest - own > slack + dump.step))
    dump.names += [_HIDDEN] * len(owners)
    dump.parents, dump.track_ids = np.append(dump.parents, owners), []
    dump.figures["inclusive"] = np.append(dump.figures["inclusive"], (rest - own)[owners])


def _fill_flat(dump: Dump, rows: _Rows) -> None:
    """The list does not say whether it has self or total times. Self times cannot add up to more than the run."""
    whole = 100.0 if rows.percent_sign[0] else dump.wall or float("inf")
    kept = rows.name != OWN_TIME
    amounts = numbers(rows.amount[kept].tolist())
    is_inclusive = amounts.sum() > 1.02 * whole + len(kept) * last_place(rows.amount[0])
    uses = Counter(rows.name[kept])  # Rows of one name would be added, though one may hold the other.
    placed = zip(rows.name[kept], rows.place[kept], strict=True)
    dump.fill(name if uses[name] == 1 else f"{name} ({place or ''})" for name, place in placed)
    dump.figures["inclusive" if is_inclusive else "exclusive"] = amounts
    dump.tracks = [Track(overlapping=True)]
