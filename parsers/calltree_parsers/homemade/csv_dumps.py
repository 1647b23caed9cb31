"""The dumps in a table whose header is known: a CSV, or calltree's own export as CSV, JSON or Parquet."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, repeat
from math import isnan, log10

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from calltree_parsers import Dump, Metric, Options, ParseError, Source, Track
from calltree_parsers.core import limits
from calltree_parsers.core.errors import quoted
from calltree_parsers.core.nesting import Bools, Floats, Ints, indent_of
from calltree_parsers.core.numbers import SECONDS_PER
from calltree_parsers.core.source import clean
from calltree_parsers.homemade.csv_header import (
    AMOUNTS,
    COUNTS,
    METRIC_FIGURES,
    RECORDED_AMOUNTS,
    RECORDED_COUNTS,
    CsvColumn,
    Header,
    header_of_table,
)
from calltree_parsers.homemade.csv_runs import groups, is_summary, runs_in, with_a_row_for_each_time
from calltree_parsers.homemade.own_table import TOTAL, Cells, Nodes, fill, nodes_by_level, split_cell
from calltree_parsers.homemade.sheet import Sheet, read_sheet, read_table, sheet_of_table

_SOMETHING = r"[^\s\x{a0}]"
_SURE = (" > ", " -> ", " → ", ";", " / ", "/")
"""Separators that split a column of paths even where no parent has a row of its own."""
_LIKELY = ("\\", "|", "->", ">")


def read(source: Source, options: Options) -> list[Dump]:
    """calltree's own table as Parquet or as a JSON array of rows."""
    table = read_table(source)
    if (header := header_of_table(table.column_names)) is None:
        return []
    return _dumps(sheet_of_table(table, header, _wanted(header)), options)


def read_csv(source: Source, header: Header, options: Options) -> list[Dump]:
    sheet, cut_line = read_sheet(source, header, _wanted(header))
    dumps = _dumps(sheet, options)
    if cut_line:
        dumps[-1].cut_off(cut_line)
    return dumps


def _wanted(header: Header) -> list[CsvColumn]:
    skipped = ("", "ignored", "path") if header.has_ids else ("", "ignored")
    return [column for column in header.columns if column.role not in skipped]


def _dumps(sheet: Sheet, options: Options) -> list[Dump]:
    limits.check_rows(len(sheet), sheet.header.title_line)
    sheet = _take_units(sheet)
    header = sheet.header
    timers = [*header.times, *filter(None, [header.find("time")])]
    if not (header.find("path") or header.find("name")):
        timers = [column for column in header.columns if column.role in ("time", "other time")]
        sheet = with_a_row_for_each_time(sheet, timers)
    unread = [each.title for each in header.columns if each.role.endswith("time") and each not in timers]
    summaries = is_summary(sheet)
    left_out = len(set(sheet.lines[summaries]))
    sheet = _data_rows(sheet.take(np.flatnonzero(~summaries)))
    header = sheet.header
    if not len(sheet):
        raise ParseError("this table has a header but no whole row", header.title_line)
    if sheet.says("view", "bottom-up"):
        raise ParseError("a bottom-up view cannot be read back as a tree; export the top-down view", header.title_line)
    cells = Cells(_cells_with_marks(sheet), options, points_are_decimal=header.gap in ("", ",", "|"))
    dumps = []
    for name, table in _tables(sheet):
        for labels, run in [({}, table)] if header.has_ids else runs_in(table, partial(_timers, table)):
            for time in header.times:
                words = [name, *(f"{key}={value}" for key, value in labels.items())]
                caption = " ".join(filter(None, [*words, time.title] if len(header.times) > 1 else words))
                dump = Dump(line=int(run.lines[0]), caption=caption or header.caption)
                dump.labels, dump.own_labels = dict(labels), tuple(labels)
                _fill_dump(dump, run, time, cells, options)
                if unread and not header.has_ids:
                    dump.notes.append(f"Further columns of times are not read: {', '.join(unread)}.")
                if left_out:
                    dump.notes.append(f"Rows that sum up several runs are left out: {left_out:,}.")
                dumps.append(dump)
            limits.check_dumps(len(dumps), header.title_line)
    return dumps


def _tables(sheet: Sheet) -> Iterator[tuple[str, Sheet]]:
    """The parts of a sheet with their names, by its column `dump` or by the places where its header comes again."""
    names, codes = sheet.coded("dump")
    if (is_header := _repeats_header(sheet)).any():
        for rows in groups(np.cumsum(is_header)):
            if len(rows := rows[~is_header[rows]]):
                yield from _tables(sheet.take(rows))
        return
    limits.check_dumps(len(names), sheet.header.title_line)
    for name, rows in zip(names, groups(codes), strict=True):
        yield "" if name.isdecimal() else sheet.unguarded(name), sheet.take(rows)


def _repeats_header(sheet: Sheet) -> Bools:
    time = sheet.header.times[0]
    return np.asarray(pc.equal(pc.utf8_trim_whitespace(sheet.cells[time.at]), time.title), dtype=bool)


def _timers(sheet: Sheet) -> Ints:
    nodes = nodes_of(sheet, sheet.coded("track")[1].tolist())
    timers = np.zeros(len(sheet) + 1, dtype=np.intp)  # The last entry takes the parents that have no row.
    timers[nodes.rows] = nodes.firsts
    return timers[:-1]


def _data_rows(sheet: Sheet) -> Sheet:
    """Without empty rows, rules, remarks, and sums that stand in no row of the tree."""
    header = sheet.header
    key = header.find("id") if header.has_ids else header.find("path") or header.find("name")
    assert key is not None
    has_key = sheet.holds(key, r"^\s*\d" if header.has_ids else _SOMETHING)
    if not header.has_ids:
        is_remark = sheet.holds(key, r"^\s*#|^[\s:+├┡╞]*[-=─━═]{2}[^\pL\pN]*$") | sheet.holds(
            header.times[0], "[-=─]{3}"
        )
        has_key &= ~is_remark | sheet.holds(header.times[0], r"\d")
        if (name := header.find("name")) is not None:
            has_key |= sheet.holds(name, _SOMETHING) & ~sheet.holds(key, _SOMETHING)
        figures = (column for column in header.columns if column.role in (*AMOUNTS, "time", "other time", "calls"))
        has_figure = np.logical_or.reduce([sheet.holds(column, _SOMETHING) for column in figures])
        has_key &= np.logical_or.accumulate(has_figure[::-1])[::-1]  # Text under the last figure is a footnote.
    rest = sheet.take(np.flatnonzero(~has_key))
    is_sum = np.logical_or.reduce(
        [rest.holds(header.columns[at], rf"^\s*(?:sum|{TOTAL.pattern})\s*$") for at in rest.cells]
    )
    if (nameless := rest.holds(header.times[0], r"\d") & ~is_sum).any():
        raise ParseError(f"this row has a time but no {key.role}", int(rest.lines[nameless][0]))
    return sheet.take(np.flatnonzero(has_key))


def _take_units(sheet: Sheet) -> Sheet:
    header = sheet.header
    first = {at: cells[0].as_py().strip("()[] ").lower() for at, cells in sheet.cells.items() if len(cells)}
    if not any(first.get(column.at) in SECONDS_PER for column in header.times):
        return sheet
    columns = [
        each._replace(unit=first[each.at]) if first.get(each.at) in SECONDS_PER else each for each in header.columns
    ]
    return replace(sheet, header=replace(header, columns=columns)).take(np.arange(1, len(sheet)))


def _cells_with_marks(sheet: Sheet) -> Iterator[tuple[int, str]]:
    amounts = (column for column in sheet.header.columns if column.role in (*AMOUNTS, "time"))
    for column in chain(sheet.header.times, amounts):
        for row in np.flatnonzero(sheet.holds(column, "[.,]")):
            yield int(sheet.lines[row]), sheet.cells[column.at][row].as_py()


def _fill_dump(dump: Dump, sheet: Sheet, time: CsvColumn, cells: Cells, options: Options) -> None:
    header = sheet.header
    if header.has_ids:
        ids = _numbers(sheet, "id", cells)
        order = np.argsort(ids, kind="stable")
        sheet, ids = sheet.take(order), ids[order]
    units = {unit.strip() for unit in sheet.coded("unit")[0]} - {""}
    if len(units) == 1 and not any(unit.lower() in SECONDS_PER for unit in units) and not time.unit:
        dump.unit = units.pop().replace("percent", "%")
    if header.has_ids:
        _read_facts(dump, sheet)
    dump.complete = header.has_ids and all(map(header.find, ("inclusive", "exclusive", "track")))
    figures = {role: _numbers(sheet, role, cells) for role in (*COUNTS, *RECORDED_COUNTS) if header.find(role)}
    if (calls := header.find("calls")) and not header.has_ids and sheet.holds(calls, "[.,]").any():
        figures["calls"] = cells.calls(list(sheet.lined(calls)), dump)
    unit_of = dict.fromkeys(("time", *AMOUNTS, *RECORDED_AMOUNTS), dump.unit)
    unit_of |= {f"{name}_{figure}": each.unit for name, each in dump.metrics.items() for figure in METRIC_FIGURES}
    for role, unit in unit_of.items():
        if column := time if role == "time" and time.role == "other time" else header.find(role):
            figures[role] = _amounts(sheet, column, cells, is_weight=unit != "s", is_plain=dump.complete)
    tracks = _add_tracks(dump, sheet, figures)
    if not header.has_ids:
        dump.step = cells.step
        may_overlap = "exclusive" not in figures or _differ(figures)
        fill(dump, nodes_of(sheet, tracks.tolist()), figures, options.times, may_overlap=may_overlap)
        return
    if "time" in figures:
        role = "exclusive" if "inclusive" in figures else options.times or "inclusive"
        figures.setdefault(role, figures.pop("time"))
    names, dump.name_ids = sheet.coded("name")
    dump.names = list(map(sheet.unguarded, names))
    dump.parents = parents_by_id(ids, _numbers(sheet, "parent_id", cells), sheet.lines)
    dump.track_ids = tracks
    # In a table of several dumps, each has the columns of all.
    dump.figures = {key: values for key, values in figures.items() if not np.isnan(values).all()}
    if dump.complete:
        dump.categories, dump.marks = _words(sheet, "category"), _words(sheet, "marks")


def _read_facts(dump: Dump, sheet: Sheet) -> None:
    """What an export repeats in every row: labels, the metrics with their units, and why the tree is partial."""
    header = sheet.header

    def fact(role: str) -> str:
        return sheet.fact(header.find(role)).strip()

    titles = {column.title for column in header.columns}
    for column in header.columns:
        if column.role == "label" and (text := sheet.fact(column)):
            # A label that is named like another column, such as `name`, is exported as `label_name`.
            bare = column.title.removeprefix("label_")
            dump.labels[sheet.unguarded(bare if bare in titles else column.title)] = text
            dump.own_labels = tuple(dump.labels)
    dump.metric = "gpu" if fact("metric").lower() == "gpu" else fact("metric") or "host"
    dump.metrics = {
        name: Metric(
            fact(f"{name}_unit") or "s",
            adds_up=fact(f"{name}_combines").lower() != "max",
            has_rate=f"{name}_per_s" in titles,
        )
        for name in header.metrics
        if name != dump.metric
    }
    dump.adds_up = fact("combines").lower() != "max"
    if fact("partial"):
        dump.lacks(None, fact("partial"))


def _differ(figures: dict[str, Floats]) -> bool:
    return bool((figures.get("inclusive", figures.get("time", 0.0)) > figures["exclusive"]).any())


def _add_tracks(dump: Dump, sheet: Sheet, figures: dict[str, Floats]) -> Ints:
    names, codes = sheet.coded("track")
    first_rows = np.unique(codes, return_index=True)[1]
    nothing = np.full(len(sheet), np.nan)
    totals, overlaps = (
        figures.pop("track_total", nothing)[first_rows],
        figures.pop("track_overlapping", nothing)[first_rows],
    )
    is_flat_view = sheet.says("view", "flat")
    for name, total, overlapping in zip(names, totals.tolist(), overlaps.tolist(), strict=True):
        if total < 0:
            raise ParseError(f"the track {quoted(name)} has a negative total", dump.line)
        dump.tracks.append(
            Track(sheet.unguarded(name) or "main", total if not isnan(total) else None, overlapping > 0 or is_flat_view)
        )
    return codes


def _words(sheet: Sheet, role: str) -> dict[int, str]:
    words, codes = sheet.coded(role)
    words = [word.strip(" .").lower() for word in words]
    rows = np.flatnonzero(np.array([bool(word) for word in words])[codes])
    return dict(zip(rows.tolist(), map(words.__getitem__, codes[rows].tolist()), strict=True))


def _numbers(sheet: Sheet, role: str, cells: Cells) -> Floats:
    column = sheet.header.find(role)
    assert column is not None
    if (values := _plain_numbers(sheet, column, cells)) is not None:
        return values
    if role == "parent_id":
        return np.array([-1.0 if _is_negative(cell) else cells.count(cell, line) for line, cell in sheet.lined(column)])
    return np.array([cells.count(cell, line) for line, cell in sheet.lined(column)])


def _is_negative(cell: str) -> bool:
    parts = split_cell(cell.replace("−", "-"))
    return parts is not None and parts[0].startswith("-")


def _amounts(sheet: Sheet, column: CsvColumn, cells: Cells, *, is_weight: bool, is_plain: bool) -> Floats:
    if (is_weight or (is_plain and column.unit == "s")) and (
        values := _plain_numbers(sheet, column, cells)
    ) is not None:
        return values
    if is_weight:
        return np.array([cells.count(cell, line) for line, cell in sheet.lined(column)])
    units, codes = sheet.coded("unit")
    times = np.full(len(sheet), np.nan)
    is_read = np.zeros(len(sheet), bool)
    unit = column.unit or (units[0].strip() if len(units) == 1 else "")
    if cells.mark == "." and SECONDS_PER.get(unit, np.inf) <= 1:
        is_read = sheet.holds(column, r"^\d{1,18}(\.\d{1,30})?$")
        texts = sheet.cells[column.at].filter(is_read)
        # With the unit as an exponent, a time is rounded once.
        exponent, nothing = (pa.scalar(text, texts.type) for text in (f"e{round(log10(SECONDS_PER[unit]))}", ""))
        times[is_read] = pc.binary_join_element_wise(texts, exponent, nothing).cast(pa.float64()).to_numpy()
        if len(texts):  # The one with the most decimals is read again, for what it shows of the precision.
            point, width = pc.find_substring(texts, ".").to_numpy(), pc.binary_length(texts).to_numpy()
            is_read[np.flatnonzero(is_read)[np.where(point < 0, 0, width - point).argmax()]] = False
    rest = np.flatnonzero(~is_read)
    times[rest] = [
        cells.time(cell, column.unit or units[code].strip(), line)
        for (line, cell), code in zip(sheet.take(rest).lined(column), codes[rest].tolist(), strict=True)
    ]
    return times


def _plain_numbers(sheet: Sheet, column: CsvColumn, cells: Cells) -> Floats | None:
    """The whole column at once, or None if some cell needs a closer look."""
    texts = sheet.cells[column.at]
    if cells.mark == ",":
        if pc.any(pc.match_substring(texts, ".")).as_py():
            return None
        texts = pc.replace_substring(texts, ",", ".")
    try:
        values = pc.cast(pc.if_else(pc.equal(texts, ""), None, texts), pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    is_wrong = np.isinf(values).any() or (column.role != "parent_id" and (values < 0).any())
    return None if is_wrong else np.asarray(values, dtype=np.float64)


def parents_by_id(ids: Floats, parent_ids: Floats, lines: Ints) -> Ints:
    """Each row's parent row. The rows are in the order of their ids."""
    if (twice := np.append(False, ids[1:] == ids[:-1])).any():
        raise ParseError(f"a second row has the id {ids[twice][0]:g}", int(lines[twice][0]))
    is_root = ~(parent_ids >= 0)
    parents = np.minimum(np.searchsorted(ids, parent_ids), len(ids) - 1)
    if (lost := ~is_root & ((ids[parents] != parent_ids) | (parent_ids >= ids))).any():
        raise ParseError(f"the parent_id {parent_ids[lost][0]:g} is not the id of an earlier row", int(lines[lost][0]))
    return np.where(is_root, -1, parents)


def nodes_of(sheet: Sheet, tracks: list[int]) -> Nodes:
    find = sheet.header.find
    path, name, depth, parent = find("path"), find("name"), find("depth"), find("parent")
    leading = path or name
    assert leading is not None
    cells = _cleaned(sheet, leading)
    if not path and parent:
        return _by_parent(cells, sheet.texts(parent), tracks, sheet)
    if not path and depth and sheet.holds(depth, r"^\s*\d{1,9}\s*$").all():
        return nodes_by_level(cells, [int(cell) for cell in sheet.texts(depth)], tracks)
    texts = list(map(str.strip, cells))
    separator = _separator(texts, is_path=bool(path))
    if separator is None and not (path and name):
        # A level takes two blanks, so that one blank typed by mistake nests nothing.
        return nodes_by_level(cells, [indent_of(cell) // 2 for cell in cells], tracks)
    names = list(map(str.strip, _cleaned(sheet, name))) if path and name else texts
    if separator and names is texts and (nodes := _by_listed_paths(texts, separator, tracks)):
        return nodes
    return _by_path(texts, names, separator or "\n", tracks)


def _cleaned(sheet: Sheet, column: CsvColumn) -> list[str]:
    cells = sheet.texts(column)
    text = "".join(cells)
    return cells if "'" not in text and clean(text) == text else [sheet.unguarded(clean(cell)) for cell in cells]


def _by_listed_paths(paths: list[str], separator: str, tracks: list[int]) -> Nodes | None:
    """What `_by_path` gives, for one track in which each path is tidy, comes once, and follows that of its parent."""
    rows = dict(zip(paths, range(len(paths)), strict=True))
    if len(rows) < len(paths) or any(tracks):
        return None
    aboves, found, names = zip(*map(str.rpartition, paths, repeat(separator)), strict=True)
    parents = np.fromiter(map(rows.get, aboves, repeat(-1)), np.intp, len(paths))
    is_tidy = all(names) and names == tuple(map(str.strip, names))
    if not is_tidy or (parents < 0).sum() != found.count("") or (parents >= np.arange(len(paths))).any():
        return None
    nodes = Nodes()
    nodes.names, nodes.parents, nodes.tracks = list(names), parents.tolist(), tracks
    nodes.rows, nodes.firsts = list(rows.values()), list(rows.values())
    return nodes


def _by_path(paths: list[str], names: list[str], separator: str, tracks: list[int]) -> Nodes:
    """A path may end in its row's name or stop short of it."""
    nodes = Nodes()
    known: dict[tuple[int, str], int] = {}
    for row, (path, name, track) in enumerate(zip(paths, names, tracks, strict=True)):
        above = path
        if is_whole := path.endswith(name):
            above, _, name = path.removesuffix(separator).rpartition(separator)
        if (parent := known.get((track, above))) is None:
            parent = -1
            for each in filter(None, map(str.strip, above.split(separator))):
                parent = nodes.add(parent, each, track=track)
            known[track, above] = parent
        node = nodes.add(parent, name.strip() or path, row, track)
        if is_whole:
            known[track, path] = node
    return nodes


def _separator(paths: list[str], *, is_path: bool) -> str | None:
    """The one at which most paths split into another row's path and a name. `I/O` alone does not split."""
    listed = set(paths)
    text = "\n".join(listed)
    present = [each for each in (*_SURE, *_LIKELY, *(["."] if is_path else [])) if each in text]
    if len(present) == 1 and present[0] in (_SURE if is_path else _SURE[:3]):
        return present[0]
    support = {each: sum(path.rpartition(each)[0].rstrip() in listed for path in listed) for each in present}
    best = max(present, key=support.__getitem__, default=None)
    if best and support[best]:
        return best
    return next((each for each in present if each in (_SURE if is_path else _SURE[:3])), None)


def _by_parent(names: list[str], parents: list[str], tracks: list[int], sheet: Sheet) -> Nodes:
    nodes = Nodes()
    listed = {name.strip() for name in names}
    latest = dict.fromkeys(["", "-", "none", "None", "null"], -1)
    for row, (name, parent) in enumerate(zip(map(str.strip, names), map(str.strip, parents), strict=True)):
        if parent not in latest and parent in listed:
            raise ParseError(f"the row of the parent {quoted(parent)} must come before this one", int(sheet.lines[row]))
        if parent not in latest:
            latest[parent] = nodes.add(-1, parent, track=tracks[row])
        latest[name] = nodes.add(latest[parent], name, row, tracks[row])
    return nodes
