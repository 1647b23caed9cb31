"""Every column and tag of a view, declared once for the terminal, Markdown, the page and exported tables."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from calltree.compare.changes import BOTH, MOVED, STATUSES, Changes, ratio_of, spread_of
from calltree.compare.statistics import CONFIDENCE, FASTER, SLOWER, VERDICTS
from calltree.model import figures as fig
from calltree.model.category_names import CATEGORIES
from calltree.model.devices import busy_share, gpu_dominates
from calltree.model.forest import Bools, Floats, Ints, intern
from calltree.model.metrics import GPU, INTERNAL, METRIC_FIGURES, Metric
from calltree.report.formatting import Amounts, comparison, count, factor, p_cell, percent
from calltree.report.recorded import rate_text, rates
from calltree.report.sheets import Sheet

IN_DETAILS = 9
"""The priority of a column that only the page shows, in the details of the selected row."""
_RUNS_ABREAST = 8
_SUMS = ("inclusive", "exclusive")
_MARK_WORDS = [" ".join(fig.mark_names(bits)) for bits in range(1 << len(fig.Mark))]
_TONES = {"added": "worse", "slower": "worse", "removed": "better", "faster": "better"}

_OF_A_RUN = {
    "inclusive": ("inclusive", 0, "With all that it calls"),
    "exclusive": ("exclusive", 0, "In itself, without what it calls"),
    "calls": ("calls", 2, ""),
    "first": ("first", 6, "The first call, inclusive"),
    "min": ("min", 8, "The shortest call, inclusive"),
    "max": ("max", 8, "The longest call, inclusive"),
    "stdev": ("stdev", IN_DETAILS, "The standard deviation of single calls, inclusive"),
    "p50": ("median", 5, "Half of the calls take at most this long, inclusive"),
    "p90": ("p90", IN_DETAILS, "90% of the calls take at most this long, inclusive"),
    "p99": ("p99", 5, "99% of the calls take at most this long, inclusive"),
    "slowest_call": ("slowest call", IN_DETAILS, "The number of the longest call, from 1"),
    "rank_min": ("rank min", 7, "The least inclusive time of any rank"),
    "rank_max": ("rank max", 3, "The most inclusive time of any rank"),
    "slowest_rank": ("slowest", 7, "The rank with the most inclusive time"),
    "ranks": ("ranks", IN_DETAILS, "How many ranks entered it"),
    "workers": ("workers", IN_DETAILS, "The most threads or processes that worked for this caller at once"),
    "mean_calls": ("mean calls", IN_DETAILS, "Calls as a mean over all ranks, also those that never entered it"),
}
"""The title, priority and meaning of each figure, in the order in which reports show them."""
_OF_SINGLE_CALLS = ("first", "min", "max", "stdev", "p50", "p90", "p99", "slowest_call")
_INCLUSIVE_ONLY = (*_OF_SINGLE_CALLS, "rank_min", "rank_max", "slowest_rank")


@dataclass(frozen=True)
class Coded:
    """A column of text, as indices into `words`; -1 is empty."""

    words: Sequence[str]
    codes: Ints


@dataclass(frozen=True)
class Column:
    key: str | None
    """Its name in an exported table. A column that only helps the reader has none."""
    title: str
    values: Floats
    write: Callable[..., str] | None = None
    """How a value is worded. A count has none, and is exported as an integer where it is one."""
    priority: int = 0
    """0 always shows. Where room is short, the highest gives way first."""
    meaning: str = ""
    place: float | None = 0
    """Reports show columns in ascending order of this, and leave out those with none."""
    before: Floats | None = None
    """For a cell that compares two values, the first of them."""
    blank: Bools | None = None
    """Rows in which the value would tell a reader nothing."""
    absent: Bools | None = None
    """Rows that the side lacks, which show a dash."""
    signed: bool = False

    def emptied(self, rows: Bools) -> Column:
        """With no amount in these rows. Counts of calls stay."""
        is_count = self.write in (None, _calls)
        return self if is_count or not rows.any() else replace(self, values=np.where(rows, np.nan, self.values))

    def worded(self, dash: str) -> Coded:
        """The words are unknown, absent, and then the distinct cells by rising value: codes sort as values do."""
        write = self.write or count
        known = ~np.isnan(self.values) if self.before is None else ~np.isnan(np.fmax(self.before, self.values))
        if self.blank is not None:
            known &= ~self.blank
        arguments = np.array([each[known] for each in (self.before, self.values) if each is not None])
        if len(arguments) == 1:
            distinct, place = np.unique(arguments[0], return_inverse=True)
            cells = map(write, distinct.tolist())
        else:
            distinct, place = np.unique(arguments[::-1], axis=1, return_inverse=True)
            cells = map(write, *distinct[::-1].tolist())
        words, ids = intern(["", dash, *cells])
        codes = np.zeros(len(self.values), dtype=np.intp)
        codes[known] = ids[2:][place.ravel()]
        return Coded(words, codes if self.absent is None else np.where(self.absent, 1, codes))


@dataclass(frozen=True)
class Label:
    """A column of words in an exported table. Reports show those that tell something as tags after a name."""

    key: str
    text: Coded


@dataclass(frozen=True)
class Tag:
    text: str
    tone: str = ""
    """`worse`, `better` or nothing."""


def declared(sheet: Sheet) -> list[Column | Label]:
    """Every column of a sheet, in the order of an exported table."""
    if sheet.changes is None:
        columns = _of_run(sheet)
    else:
        columns = (_of_diff if len(sheet.sides) == 2 else _of_series)(sheet, sheet.changes)
    unmeasured = fig.is_unmeasured(*sheet.sides)
    return [each.emptied(unmeasured) if isinstance(each, Column) else each for each in columns]


def shown(sheet: Sheet) -> list[Column]:
    """The columns for a reader, in their order."""
    columns = [each for each in declared(sheet) if isinstance(each, Column) and each.place is not None]
    return sorted(columns, key=lambda column: column.place or 0)


def tags_of(sheet: Sheet, with_category: bool) -> list[tuple[Tag, ...]]:
    """For each row, the few words that follow its name."""
    figures, changes = sheet.sides[-1], sheet.changes
    found: list[list[Tag]] = [[] for _ in range(len(sheet.forest))]

    def add(rows: Bools, word: str, before: str = "") -> None:
        tag = Tag(before + word, _TONES.get(word, ""))
        for row in np.flatnonzero(rows).tolist():
            found[row].append(tag)

    if changes and len(sheet.sides) == 2:
        for status, word in list(enumerate(STATUSES))[BOTH + 1 :]:
            add((changes.status == status) & _is_about_its_name(sheet), word)
    if changes and sheet.tests:
        for verdict in (SLOWER, FASTER):
            told = (sheet.tests.verdict == verdict) & np.isin(changes.status, (BOTH, MOVED))
            add(told & sheet.is_tested, VERDICTS[verdict])
            add(told & ~sheet.is_tested, VERDICTS[verdict], "own time ")
    if with_category and "category" in figures:
        for index, category in enumerate(CATEGORIES):
            add(figures["category"] == index, category)
    for mark in (fig.Mark.OVERLAP, fig.Mark.OPEN, fig.Mark.ESTIMATE, fig.Mark.CALLER):
        add(fig.has_mark(figures, mark), *fig.mark_names(mark))
    return list(map(tuple, found))


def _is_about_its_name(sheet: Sheet) -> Bools:
    """Bottom-up, a caller's row is missing wherever its callee is. The caller itself may still be there."""
    forest, nodes = sheet.forest, sheet.view.subject.runs
    if sheet.view.kind != "bottom-up":
        return np.ones(len(forest), dtype=bool)
    is_there = fig.is_there(nodes.figures)
    base, new = (np.unique(nodes.forest.name[is_there[runs].any(axis=0)]) for runs in sheet.view.subject.groups)
    one_sided = {nodes.forest.names[name] for name in np.setxor1d(base, new).tolist()}
    return np.asarray(np.array([name in one_sided for name in forest.names])[forest.name] | (forest.depth == 0))


def side_title(side: int, sides: int) -> str:
    return ("base", "new")[side] if sides == 2 else f"run {side + 1}"


def with_unit(key: str, metric: Metric) -> str:
    """The name of an amount's column."""
    return f"{key}_s" if metric.unit == "s" else key


def _of_run(sheet: Sheet) -> Iterator[Column | Label]:
    (figures,), key, rules = sheet.sides, sheet.key, sheet.rows.rules
    lead, *further = sheet.rows.metrics
    origins = {metric.key(figure): figure for metric in further for figure in METRIC_FIGURES}
    nodes = sheet.view.subject.runs
    is_plain = not nodes.forest.depth.any() and not (figures["exclusive"] < figures["inclusive"]).any()
    is_repeat = is_plain & ~np.isnan(figures[key])
    calls = fig.counted_calls(figures)

    for name in (name for name in rules if name in figures and name not in INTERNAL):
        if name in ("category", "marks"):
            codes = np.nan_to_num(figures[name], nan=-1) if name == "category" else figures[name] - (figures[name] == 0)
            yield Label(name, Coded(CATEGORIES if name == "category" else _MARK_WORDS, codes.astype(np.intp)))
            continue
        figure, metric = origins.get(name, name), rules[name].metric
        title, priority, meaning = _OF_A_RUN[figure]
        place = list(_OF_A_RUN).index(figure) + 2 if figure not in _SUMS else float(figure != key)
        blank = figures["calls"] <= 1 if figure in _OF_SINGLE_CALLS else None
        if metric in further:
            title = f"{metric.title} {title[:4] if figure in _SUMS else title}"
            place += 2 if figure in _SUMS else 0.5
            priority = {key: 2, sheet.other_key: 4, "first": 5}.get(figure, IN_DETAILS)
            if metric.is_detail:
                priority = IN_DETAILS
        elif figure == sheet.other_key:
            priority, blank = 1, is_repeat
        if figure in _INCLUSIVE_ONLY and key != "inclusive":
            priority = IN_DETAILS
        write = None if metric is None else sheet.amount if metric == lead else Amounts.of(metric)
        exported = with_unit(name, metric) if metric else name
        yield Column(exported, title, figures[name], write, priority, meaning, place, blank=blank)

    for metric in filter(lambda metric: metric.has_rate and lead.unit == "s", further):
        worded, meaning = partial(rate_text, unit=metric.unit), "Inclusive, over GPU time where there is any"
        # An open pass has brought its time so far, but none of its work.
        rate = np.where(sheet.folded | fig.has_mark(figures, fig.Mark.OPEN), np.nan, rates(figures, metric))
        yield Column(f"{metric.name}_per_s", f"{metric.name}/s", rate, worded, 2, meaning, 4.6)

    share = figures[key] / (sheet.track.total or np.nan)
    if gpu_dominates(nodes):
        total = nodes.figures[GPU.key("exclusive")][0, nodes.forest.track == sheet.index]
        share = figures[GPU.key(key)] / (np.nansum(total) or np.nan)
        yield Column(None, "GPU %", share, percent, 3, f"Share of the GPU total, {key}", 2.5)
    else:
        yield Column(None, "%", share, percent, 4 if further else 0, f"Share of the total, {key}", 0.5)
    if (busy := busy_share(figures, key)) is not None:
        yield Column(None, "busy", busy, percent, 2, f"Share of the time in which the GPU was at work, {key}", 3.5)
    if lead.adds_up:
        per_call = np.divide(figures[key], calls, out=np.full(len(calls), np.nan), where=~sheet.folded & (calls > 0))
        yield Column(None, "per call", per_call, sheet.amount.fine, 3, f"The mean of a call, {key}", 4.5)


def _of_diff(sheet: Sheet, changes: Changes) -> Iterator[Column | Label]:
    lead, *further = sheet.rows.metrics
    yield Label("status", Coded(STATUSES, changes.status))
    for title, side in zip(("base", "new"), sheet.sides, strict=True):
        yield Column(f"{title}_calls", f"{title} calls", side["calls"], place=None)
    yield from _sums_of_diff(sheet, changes, lead)
    yield Column("ratio", "ratio", ratio_of(changes.base, changes.new), factor, place=None)
    meaning = "The change of the exclusive part, as a share of the change of the total"
    yield Column("share_of_change", "share", changes.share, percent, IN_DETAILS, meaning, 10)
    if sheet.tests:
        tested = "inclusive" if sheet.lacks_exclusive else "exclusive"
        meaning = f"Of the change in {tested} {lead.noun}, corrected for the number of rows"
        yield Column("p_value", "p" if sheet.lacks_exclusive else "own p", sheet.tests.p_value, p_cell, 5, meaning, 9)
        yield Label("verdict", Coded(VERDICTS, sheet.tests.verdict))
        for title, spread in zip(("base", "new"), changes.spreads, strict=True):
            yield Column(with_unit(f"{title}_spread", lead), title, spread, sheet.amount, place=None)
        for end, values in (("low", sheet.tests.low), ("high", sheet.tests.high)):
            meaning = f"The {end} end of the {CONFIDENCE:.0%} confidence interval of the change in {tested} {lead.noun}"
            key, title = with_unit(f"change_{end}", lead), f"{'change' if tested == sheet.key else 'own change'} {end}"
            yield Column(key, title, values, sheet.amount.signed, IN_DETAILS, meaning, 9)
    for figure in [each for each in ("rank_min", "rank_max") if each in sheet.rows.figures]:
        priority = _OF_A_RUN[figure][1] if sheet.key == "inclusive" else IN_DETAILS
        for title, side in zip(("base", "new"), sheet.sides, strict=True):
            key, short = with_unit(f"{title}_{figure}", lead), f"{title} {figure.removeprefix('rank_')}"
            yield Column(key, short, side[figure], sheet.amount, priority, _OF_A_RUN[figure][2], 8)
    for metric in further:
        for column in _sums_of_diff(sheet, changes, metric):
            yield replace(column, place=None) if metric.is_detail else column
    yield from _beside_sides(sheet, changes, 7)
    yield Column(None, "calls", changes.new["calls"], _calls, 6, "", 6, before=changes.base["calls"])


def _sums_of_diff(sheet: Sheet, changes: Changes, metric: Metric) -> Iterator[Column]:
    is_lead = metric == sheet.rows.lead
    amount = sheet.amount if is_lead else Amounts.of(metric)
    for figure in _SUMS:
        key = figure if is_lead else metric.key(figure)
        for side, title in enumerate(("base", "new")):
            column = _side_column(sheet, side, title, metric, figure)
            if not is_lead:
                place = None if np.isnan(column.values).all() else column.place
                column = replace(column, title=f"{metric.title} {title}", priority=3 if side else 4, place=place)
            yield column
        column = Column(with_unit(f"delta_{key}", metric), "", changes.delta(key), amount.signed, place=None)
        if is_lead and figure != sheet.key and not np.array_equal(column.values, sheet.size, equal_nan=True):
            title = "own change" if figure == "exclusive" else "incl. change"
            column = replace(column, title=title, priority=4, meaning=f"Change in {figure} {metric.noun}", place=5)
        yield column


def _of_series(sheet: Sheet, changes: Changes) -> Iterator[Column]:
    last = len(sheet.sides) - 1
    for side, figures in enumerate(sheet.sides):
        prefix = f"run{side + 1}"
        priority = 1 if side in (0, last) else 3 if last < _RUNS_ABREAST else IN_DETAILS
        yield Column(f"{prefix}_calls", "calls", figures["calls"], place=None)
        for metric, figure in ((metric, figure) for metric in sheet.rows.metrics for figure in _SUMS):
            column = replace(_side_column(sheet, side, prefix, metric, figure), priority=priority)
            yield column if metric == sheet.rows.lead else replace(column, place=None)
        if side:
            yield Column(f"{prefix}_ratio", "ratio", ratio_of(sheet.sides[0], figures), factor, place=None)
    yield from _beside_sides(sheet, changes, IN_DETAILS)


def abreast(sheet: Sheet, sides: Sequence[int]) -> list[Column]:
    """Some sides of a series next to each other, and how the last of them compares with the first."""
    columns = [_side_column(sheet, side, "", sheet.rows.lead, sheet.key) for side in sides]
    first, last = (fig.known(columns[end].values) for end in (0, -1))
    write = partial(comparison, unit=sheet.rows.lead.unit, same="")
    return [*columns, Column(None, f"{sides[-1] + 1} against {sides[0] + 1}", last, write, 3, before=first)]


def _side_column(sheet: Sheet, side: int, prefix: str, metric: Metric, figure: str) -> Column:
    """One side's mean. A reader sees only that of the figure that leads."""
    figures, sides, is_lead = sheet.sides[side], len(sheet.sides), metric == sheet.rows.lead
    key, title = figure if is_lead else metric.key(figure), side_title(side, sides)
    place = (side / sides if is_lead else 7) if figure == sheet.key else None
    write, meaning = sheet.amount if is_lead else Amounts.of(metric), f"{figure.capitalize()} {metric.noun} in {title}"
    exported, absent = with_unit(f"{prefix}_{key}", metric), ~fig.is_there(figures)
    return Column(exported, title, figures[key], write, 1, meaning, place, absent=absent)


def _beside_sides(sheet: Sheet, changes: Changes, spread_priority: int) -> Iterator[Column]:
    """How much each repeated side varies, and the change from the first side to the last."""
    key, sides = sheet.key, len(sheet.sides)
    for side, (runs, mean) in enumerate(zip(sheet.view.subject.groups, sheet.sides, strict=True)):
        if len(samples := sheet.rows.figures[key][runs]) > 1:
            spread = spread_of(samples) / np.where(mean[key] > 0, mean[key], np.nan)
            title, meaning = (
                f"{side_title(side, sides)} ±",
                "Standard deviation from run to run, as a share of the mean",
            )
            yield Column(None, title, spread, lambda part: f"±{percent(part)}", spread_priority, meaning, side / sides)
    against = f"{key} {sheet.rows.lead.noun}, {side_title(sides - 1, sides)} against {side_title(0, sides)}"
    yield Column(None, "change", sheet.size, sheet.amount.signed, 0, f"Change in {against}", 3, signed=True)
    yield Column(None, "ratio", ratio_of(changes.base, changes.new, key), factor, 2, f"Ratio of {against}", 4)


def _calls(base: float, new: float) -> str:
    before, after = count(base), count(new)
    return before if before == after else f"{before or '?'} -> {after or '?'}"
