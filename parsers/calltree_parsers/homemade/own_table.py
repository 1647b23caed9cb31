"""Tables that people write themselves: times in any locale, implied parents, what the time column holds, and totals.

The smallest such table is a bare number.
"""

import re
import unicodedata
from collections.abc import Iterable
from math import inf, isnan, nan

import numpy as np

from calltree_parsers import Dump, Options, ParseError, Source
from calltree_parsers.core import limits
from calltree_parsers.core.errors import quoted
from calltree_parsers.core.nesting import Floats, Outline, less_children, roll_up, sum_children
from calltree_parsers.core.numbers import (
    EITHER_WAY,
    NUMERAL,
    SECONDS_PER,
    decimal_mark,
    last_place,
    number,
    plain,
    seconds,
    seconds_per,
)
from calltree_parsers.core.scan import all_lines

_CELL = re.compile(rf"({NUMERAL})\.? *+([^\W\d_]*+)\.?")
_CLOCK = re.compile(r"(\d{1,6}):([0-5]\d):([0-5]\d(?:[.,]\d{1,12})?)")
_UNKNOWN = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"}
TOTAL = re.compile(
    r"(?:(?:grand|wall|time|elapsed)[ _-]?)*(?:totals?|overall)"
    r"(?:[ _-]?(?:total|run|running|wall|clock|real|elapsed|execution|program|time|duration|taken|to solution))*:?",
    re.IGNORECASE,
)
_NOISE = 1e-9


def split_cell(cell: str) -> tuple[str, str] | None:
    """The number and the unit of time, which may be empty."""
    if cell.replace(".", "", 1).isdecimal() and cell.isascii():
        return cell, ""
    match = _CELL.fullmatch(cell) or _CELL.fullmatch(unicodedata.normalize("NFKC", cell).strip())
    return (match[1], match[2]) if match and (not match[2] or match[2].lower() in SECONDS_PER) else None


def is_time(cell: str) -> bool:
    return bool(split_cell(cell) or _CLOCK.fullmatch(cell.strip()))


class Cells:
    """Reads the cells of one table, and keeps what they show of its precision and units."""

    def __init__(self, times: Iterable[tuple[int, str]], options: Options, *, points_are_decimal: bool) -> None:
        numerals = ((line, parts[0]) for line, cell in times if (parts := split_cell(cell)))
        self.mark = decimal_mark(numerals, options.decimal, points_are_decimal=points_are_decimal)
        self._is_mark_sure = points_are_decimal and self.mark == "."
        self._default_unit = options.unit
        self._step = inf

    @property
    def step(self) -> float:
        """The finest decimal place in seconds, since a spreadsheet drops the zeros at the end of the others."""
        return 0.0 if self._step == inf else self._step

    def time(self, cell: str, unit: str | None, line: int) -> float:
        """The cell in seconds, or NaN. A unit in the cell goes before that of its column."""
        if ":" in cell and (clock := _CLOCK.fullmatch(cell.strip())):
            return 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3].replace(",", "."))
        text, own_unit = self._parts(cell, "a time", line)
        if not text:
            return nan
        unit = own_unit or unit or self._default_unit
        if not unit:
            raise ParseError(
                f"{quoted(cell)} has no unit; if it is a time, give one with --unit (ns, us, ms, s, min or h)", line
            )
        text = plain(text, self.mark, line)
        time = seconds(text, unit, line)
        self._step = min(self._step, last_place(text) * seconds_per(unit))
        return time

    def count(self, cell: str, line: int) -> float:
        """A number without a unit, or NaN."""
        text, unit = self._parts(cell, "a number", line)
        if unit:
            raise ParseError(f"{quoted(cell)} is not a number", line)
        return number(plain(text, self.mark, line), line) if text else nan

    def calls(self, cells: list[tuple[int, str]], dump: Dump) -> Floats:
        """A column of calls, whose cells come with their lines.

        Beside times with decimal commas, `1,200` may be a mean, or a count that was grouped in another locale. It is
        unknown unless another cell of the column has a fraction that can be nothing else.
        """
        calls = np.array([self.count(cell, line) for line, cell in cells])
        marked = [row for row, (_, cell) in enumerate(cells) if self.mark in cell.strip().rstrip(".")]
        if marked and not self._is_mark_sure and all(EITHER_WAY.fullmatch(cells[row][1].strip()) for row in marked):
            calls[marked] = nan
            dump.notes.append(
                f"Calls like {quoted(cells[marked[0]][1].strip())} may be thousands or a mean with three decimals, "
                "so they are unknown; write counts without a mark."
            )
        return calls

    def _parts(self, cell: str, what: str, line: int) -> tuple[str, str]:
        parts = split_cell(cell)
        if parts is None and cell.strip().lower() in _UNKNOWN:
            return "", ""
        if parts is None or parts[0].startswith("-"):
            raise ParseError(f"{quoted(cell)} is not {what}" + (" that can be measured" if parts else ""), line)
        return parts


def read(source: Source, options: Options) -> list[Dump]:
    """Output that is nothing but a time, as that of OpenQMC's benchmark. Each line is one run."""
    found: list[tuple[int, str]] = []
    for at, line in all_lines(source):
        if not (line := line.strip()):
            continue
        if split_cell(line) is None:
            return []
        found.append((at, line))
        limits.check_dumps(len(found), at)
    cells = Cells(found, options, points_are_decimal=True)
    dumps = []
    for at, line in found:
        time = cells.time(line, None, at)
        dumps.append(Dump(line=at, step=cells.step))
        dumps[-1].add("run", inclusive=time)  # The name is the same in every file, so any two can be compared.
    return dumps


class Nodes:
    """The rows that the dump will have: one for each row of the table, and one for each parent that it only implies."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.parents: list[int] = []
        self.tracks: list[int] = []
        self.rows: list[int] = []
        """The row of the table, or -1."""
        self.firsts: list[int] = []
        """The first node with the same path, which is the one that has the children."""
        self._by_path: dict[tuple[int, int, str], int] = {}

    def add(self, parent: int, name: str, row: int = -1, track: int = 0) -> int:
        """The first node with this name under this parent."""
        first = self._by_path.setdefault((track, parent, name), len(self.names))
        if first == len(self.names) or (row >= 0 and self.rows[first] >= 0):
            self.names.append(name)
            self.parents.append(parent)
            self.tracks.append(track)
            self.rows.append(row)
            self.firsts.append(first)
        elif row >= 0:
            self.rows[first] = row
        return first


def nodes_by_level(names: Iterable[str], levels: Iterable[int], tracks: Iterable[int]) -> Nodes:
    nodes, outline = Nodes(), Outline()
    for row, (name, level, track) in enumerate(zip(names, levels, tracks, strict=False)):
        outline.enter(level, nodes.add(outline.parent(level), name.strip(), row, track))
    return nodes


def fill(dump: Dump, nodes: Nodes, figures: dict[str, Floats], times: str | None, *, may_overlap: bool) -> None:
    """Give the dump its rows. `figures` are by row of the table; one named `time` is inclusive or exclusive.

    If the table is flat and `may_overlap`, its rows are added up only where a row of totals shows that they can be.
    """
    rows, parents = np.array(nodes.rows), np.array(nodes.parents)
    if len(set(nodes.firsts)) < len(rows):
        figures = {"calls": np.ones(rows.max() + 1)} | figures
        dump.notes.append("Lines with the same name are added up.")
    dump.track(dump.tracks[0].name if dump.tracks else "main")
    figures = {key: np.append(values, np.nan)[rows] for key, values in figures.items()}
    if "time" in figures:
        if "inclusive" in figures or "exclusive" in figures:
            times = "exclusive" if "inclusive" in figures else "inclusive"
        time = figures.pop("time")
        figures.setdefault(times or _kind_of(time, nodes, dump), time)
    lead = "inclusive" if "inclusive" in figures else "exclusive"
    if (rows < 0).any():
        figures["exclusive"] = np.where(rows < 0, 0.0, figures.get("exclusive", np.nan))

    is_flat = bool((parents < 0).all())
    overlaps = may_overlap and is_flat and lead == "inclusive" and len(set(nodes.firsts)) > 1
    keep = np.ones(len(rows), dtype=bool)
    for total in _rows_of_totals(nodes, figures[lead], dump):
        keep[total] = False
        printed, parts = float(figures[lead][total]), np.nan_to_num(figures[lead][keep])
        slack = dump.step * (len(parts) + 1) / 2 + _NOISE * printed
        roots = float(parts[parents[keep] < 0].sum() if lead == "inclusive" else parts.sum())
        # A spreadsheet's sum of the whole column counts parents and children alike, and is no total.
        if not isnan(printed) and (abs(printed - parts.sum()) > slack or abs(printed - roots) <= slack):
            dump.tracks[0].total = printed
            overlaps = printed + slack < roots
    for track in dump.tracks:
        track.overlapping |= overlaps
    if overlaps and dump.tracks[0].total is None and "exclusive" not in figures:
        dump.notes.append("Rows may contain one another, so they are not added up; --times exclusive says they do not.")

    dump.names = [name for name, kept in zip(nodes.names, keep, strict=True) if kept]
    dump.parents = np.where(parents < 0, -1, np.cumsum(keep)[parents] - 1)[keep]
    dump.track_ids = np.array(nodes.tracks)[keep]
    dump.figures = {key: values[keep] for key, values in figures.items()}


def _rows_of_totals(nodes: Nodes, time: Floats, dump: Dump) -> list[int]:
    """The last root without children that calls itself the total, if no other row exceeds it.

    Where that is a spreadsheet's sum of a column that has a total already, the earlier one follows it.

    `sum` may also name a kernel, so such a row must be the sum of the others.
    """
    half, slack = np.nansum(time) / 2, (dump.step * len(time) / 4 if len(time) > 2 else -1)
    found = [
        node
        for node, name in enumerate(nodes.names)
        if nodes.parents[node] < 0
        and (TOTAL.fullmatch(name) or (name.lower().rstrip(":") == "sum" and not abs(time[node] - half) > slack))
    ]
    if len(dump.tracks) > 1 or len(nodes.names) == len(found):
        return []
    found = found[:-3:-1] if found and abs(time[found[-1]] - half) <= slack else found[-1:]
    others = np.nan_to_num(np.delete(time, found)).max(initial=0)
    return [node for node in found if node not in nodes.parents and not time[node] < others]


def _kind_of(time: Floats, nodes: Nodes, dump: Dump) -> str:
    """Inclusive if every parent has room for its children, and exclusive if none has room for half of them."""
    own = np.bincount(nodes.firsts, np.nan_to_num(time), len(time))
    filled = roll_up(nodes.parents, time.tolist(), lambda printed, below: below if isnan(printed) else printed)
    inside, slack = sum_children(nodes.parents, filled), less_children(dump, nodes.parents, time)[1]
    has_children = ~np.isnan(time) & (inside > 0)
    too_small = has_children & (inside > own * (1 + _NOISE) + slack)
    if not too_small.any():
        return "inclusive"
    if (inside > 2 * own)[has_children].all():
        dump.notes.append("Every parent has far less time than its children, so the times are read as exclusive.")
        return "exclusive"
    raise ParseError(
        f"{quoted(nodes.names[int(too_small.argmax())])} has less time than its children, so it is not clear whether "
        "a time includes those beneath it; say so with --times inclusive or --times exclusive",
        dump.line,
    )
