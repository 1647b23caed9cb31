"""`GPTLpr`: one indented table a thread, with one record a name and not one a path. gptl.toml has its summary.

Stats for thread 0:
                Called  Recurse     Wall      max      min
  run                1     -       2.500    2.500    2.500
*   exchange        20     -       0.400    0.030 8.00e-03
"""

import re
from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from calltree_parsers import Dump, Lines, Options, Track
from calltree_parsers.core.columns import WORDS, Cells, Column, Columns, mapped, numbers, texts, widths
from calltree_parsers.core.nesting import LOST_NESTING, Bools, Floats, Ints, indent_of, parents_by_indent, without_rows
from calltree_parsers.core.numbers import NUMBER
from calltree_parsers.core.table_body import TableBody, is_squeezed, unquote

_TITLE = re.compile(r"Stats for thread (\d{1,9}):")
_HEADER = re.compile(
    r" *+(?P<on>On ++)?Called\b(?P<recurse> ++Recurse)?(?P<cpu> ++usr ++sys ++usr\+sys)?"
    r"(?P<wall> ++Wall(?:clock)? ++max ++min)?",
    re.IGNORECASE,
)
_COUNT = r"(?:\d(?:\.\d|)e\+\d\d|\d++)"
_TIME = r"-?(?:\d\.\d\de[-+]\d\d|\d++\.\d{3,}+)"
_AFTER_TABLE = re.compile(
    r"Overhead sum|Total calls|Stats for thread|Same stats|Multiple parent|OVERHEAD\.|[Tt]hread \d|Total GPTL|Size of"
)
_OVERHEAD = re.compile(r"Overhead sum(.*seconds)?")
_TOTAL_CALLS = re.compile(r"Total calls *+= *+(?:(\d{1,18})$)?")
_PROCESS = re.compile(r"\* PROCESS ++(\d{1,9})")
_PARENTS_TITLE = re.compile(r"Multiple parent info for thread (\d{1,9}):")
_PARENTS_LEGEND = re.compile(r" *+(?:Columns are count|Rows are each parent|Count next to)")
_PARENTS_ROW = re.compile(rf" *+{_COUNT} (?P<is_child>  )?(?P<name>\S.*)")
_NO_TIMERS = {"GPTL_ROOT", "ORPHAN"}
_EXACT_CALLS = 1e6
"""From here on, counts are printed rounded."""
_LONGEST_PREAMBLE = 150
_SHARED = (
    "GPTL keeps one total for a timer with several parents, so it stands under one of them with its time from all. "
    "It and its parents are marked estimate: that one's exclusive time is too low, and the others' too high."
)
_UNLISTED = "No `Multiple parent info` names those parents, so any timer of the thread may be one."
_IMPERFECT = "GPTL printed these timers without their nesting, so exclusive time is unknown."


class _Rows(NamedTuple):
    indent: Ints
    name: Column
    flag: Column
    running: Bools
    calls: Floats
    time: Floats
    longest: Floats
    shortest: Floats

    def take(self, rows: Ints | Bools) -> "_Rows":
        columns: Iterable[Column] = self
        return _Rows(*(column[rows] for column in columns))

    def records(self, rows: Ints) -> list[tuple[object, ...]]:
        """What is the same wherever one timer is printed."""
        return list(zip(*(column[rows].tolist() for column in self[1:]), strict=True))


class _Thread(NamedTuple):
    rows: range
    """Its rows in the dump."""
    parents: dict[str, set[str]]
    """For each timer with several parents, those that are known."""


def parse(lines: Lines, options: Options) -> list[Dump]:
    first = next(lines)
    title = _TITLE.search(first)
    if not title:
        lines.back()
    if not _HEADER.match(lines.peek()):
        return []
    preamble = list(takewhile(lambda line: "Called " not in line, lines.above(_LONGEST_PREAMBLE)))
    process = next(filter(None, map(_PROCESS.search, preamble)), None)
    dump = Dump(caption=f"process {process[1]}" if process else "timers by thread", step=0.001)
    if process:
        dump.labels["rank"] = str(int(process[1]))
    imperfect = any("IMPERFECT NESTING" in line for line in preamble)
    thread = int(title[1]) if title else 0
    threads: dict[int, _Thread] = {}
    while True:
        start = len(dump)
        parents = _read_thread(lines, dump, thread, indent_of(first) if title else None, imperfect)
        if parents is not None:
            threads[thread] = _Thread(range(start, len(dump)), parents)
        following = _TITLE.search(lines.peek())
        if not following or int(following[1]) <= thread:
            break
        lines.filled()
        thread = int(following[1])
    if threads:
        _read_parents(lines.copy(keeps_tabs=False), threads, len(dump))
    for each in threads.values():
        _mark_shared(dump, each)
    dump.notes = list(dict.fromkeys(dump.notes))
    return [dump] if len(dump) else []


def _read_thread(
    lines: Lines, dump: Dump, thread: int, margin: int | None, imperfect: bool
) -> dict[str, set[str]] | None:
    """Add a thread's table. If it is nested and has flags, return the parents that it shows of each `*` timer."""
    line = lines.filled()
    header = _HEADER.match(line)
    if not (header and header["wall"]):
        if lines.peek():
            raise lines.error("this GPTL table has no Wall, max and min columns; turn the GPTLwall option on")
        dump.cut_off(lines.number)
        return None
    if header["on"]:  # The fork in CESM and E3SM prints single-precision numbers with six decimals.
        dump.step, dump.digits = 1e-6, 7
    row = _row_pattern(header)
    body = TableBody(lines, dump, "GPTL", row.fullmatch, _AFTER_TABLE.match, needs_closing=True)
    body.ends_in_figure = header.end() == len(line)
    rows = _Rows(*Columns(lines, row, _columns).read(body))
    if not np.isfinite(rows[4:]).all():
        raise lines.error("a figure of the GPTL table that ends here is too large")
    first = len(dump)
    note = _IMPERFECT if imperfect else _why_flat(rows, line, margin)
    dump.tracks.append(Track(f"thread {thread}", overlapping=bool(note)))
    parents = None
    if note:
        dump.notes.append(note)
        every = np.arange(len(rows.name))
        distinct = np.array(list(dict(zip(rows.records(every), every, strict=True)).values()), np.intp)
        _add(dump, rows.take(distinct), np.full(len(distinct), -1))
    else:
        parents = _add_nested(dump, rows)
    _read_footer(lines, dump, dump.figures.get("calls", [])[first:])
    return parents if any(rows.flag) else None


def _why_flat(rows: _Rows, header: str, margin: int | None) -> str | None:
    """A nested table keeps two columns for its flags, and a flat one starts at the margin."""
    if len(rows.name) < 2:
        return None
    if is_squeezed(header) or not indent_of(header):
        return LOST_NESTING
    start = rows.indent[0] if margin is None else margin
    return _IMPERFECT if (rows.indent == start).all() and not any(rows.flag) else None


def _row_pattern(header: re.Match[str]) -> re.Pattern[str]:
    on = "([-y]) ++" if header["on"] else "()"
    recurse = rf" ++(?:-|{_COUNT})" if header["recurse"] else ""
    cpu = rf"(?: ++{NUMBER}){{3}}" if header["cpu"] else ""
    cells = rf" ++{on}({_COUNT}){recurse}{cpu} ++({_TIME}) ++({_TIME}) ++({_TIME})(?!\S).*+"
    return re.compile(rf"(\s*+(?:([*!]) ++|))({WORDS}){cells}")


def _columns(leads: Cells, flags: Cells, names: Cells, on: Cells, *figures: Cells) -> list[Column]:
    flag = mapped(lambda cell: cell or "", flags, object)
    running = mapped("y".__eq__, on, bool) | (flag == "!")
    amounts = (np.maximum(numbers(cells), 0.0) for cells in figures)
    return [widths(leads), texts(map(unquote, names)), flag, running, *amounts]


def _add_nested(dump: Dump, rows: _Rows) -> dict[str, set[str]]:
    """The print method `full_tree` repeats a timer's totals under each parent. Only the longest parent keeps them."""
    # A level is two blanks. Taking off a launcher's prefix may take one blank from unflagged rows, so round up.
    parents = parents_by_indent((rows.indent + 1) // 2)
    flagged = np.flatnonzero(rows.flag != "")
    records = rows.records(flagged)
    places = [(rows.time[up], rows.name[up]) if up >= 0 else (-1.0, None) for up in parents[flagged].tolist()]
    homes: dict[tuple[object, ...], tuple[float, str | None]] = {}
    for record, place in zip(records, places, strict=True):
        homes[record] = max(homes.get(record, place), place, key=lambda each: each[0])
    dropped = np.zeros(len(parents), bool)
    dropped[flagged] = [homes[record][1] != place[1] for record, place in zip(records, places, strict=True)]
    dropped |= without_rows(parents, ~dropped) >= 0  # So are the rows below a repeat.
    _add(dump, rows.take(~dropped), without_rows(parents, dropped)[~dropped])
    shown: dict[str, set[str]] = {}
    for row, (_, parent) in zip(flagged.tolist(), places, strict=True):
        if rows.flag[row] == "*":
            shown.setdefault(rows.name[row], set()).add(parent or "GPTL_ROOT")
    return shown


def _read_parents(lines: Lines, threads: dict[int, _Thread], rows: int) -> None:
    """`Multiple parent info` has a timer's parents and then, indented, the timer, even if its `!` hides a `*`.

    Before it, each row may come again by timer, with a sum and a blank line, and once more with its long name.
    """
    title = lines.seek(_PARENTS_TITLE, 4 * rows + _LONGEST_PREAMBLE, stop=_TITLE)
    if not title:
        return
    thread, parents = int(title[1]), set[str]()
    for line in filter(None, lines):
        if title := _PARENTS_TITLE.search(line):
            thread, parents = int(title[1]), set()
        elif not (row := _PARENTS_ROW.fullmatch(line)):
            if not _PARENTS_LEGEND.match(line):
                return
        elif not row["is_child"]:
            parents.add(unquote(row["name"]))
        elif thread in threads:
            threads[thread].parents.setdefault(unquote(row["name"]), set()).update(parents)
            parents = set()


def _mark_shared(dump: Dump, thread: _Thread) -> None:
    """Mark the timers that have several parents, and those parents."""
    if not thread.parents:
        return
    names = {dump.names[row] for row in thread.rows}
    doubtful = set(thread.parents).union(*thread.parents.values()) - _NO_TIMERS
    dump.notes.append(_SHARED)
    if not doubtful <= names or any(len(each) < 2 for each in thread.parents.values()):
        doubtful = names
        dump.notes.append(_UNLISTED)
    for row in thread.rows:
        if dump.names[row] in doubtful:
            dump.marks[row] = f"{dump.marks.get(row, '')} estimate".lstrip()


def _add(dump: Dump, rows: _Rows, parents: Ints) -> None:
    """Append the rows of the latest thread."""
    first = len(dump)
    dump.marks |= dict.fromkeys((first + np.flatnonzero(rows.running)).tolist(), "open")
    dump.names += rows.name.tolist()
    dump.parents += np.where(parents < 0, -1, parents + first).tolist()
    dump.track_ids += [len(dump.tracks) - 1] * len(parents)
    # A timer that never stopped shows no time, yet it ran at least as long as its children.
    stopped = (rows.time > 0) | ((rows.calls > 0) & ~rows.running)
    figures = {"inclusive": rows.time, "max": rows.longest, "min": rows.shortest}
    figures = {"calls": rows.calls} | {key: np.where(stopped, values, np.nan) for key, values in figures.items()}
    figures["exclusive"] = np.where(stopped | dump.tracks[-1].overlapping, np.nan, 0.0)
    for key, values in figures.items():
        if not np.isnan(values).all():
            column = dump.figures.setdefault(key, [])
            column += [np.nan] * (first - len(column)) + values.tolist()


def _read_footer(lines: Lines, dump: Dump, calls: list[float]) -> None:
    overhead = lines.take(_OVERHEAD)
    if overhead and not overhead[1] and lines.unterminated:  # Further threads may have followed.
        dump.cut_off(lines.number)
    total = lines.take(_TOTAL_CALLS)
    if total and total[1] and max(calls, default=0) < _EXACT_CALLS and sum(calls) < int(total[1]):
        dump.lacks(lines.number, "the rows have fewer calls than this total, so some are missing")
