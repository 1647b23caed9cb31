"""The report on a sweep: the best setting, the table of all, and what each parameter moves."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from calltree.compare.statistics import ALPHA, LEAST_RUNS
from calltree.model import figures as fig
from calltree.model.forest import Floats
from calltree.model.selection import selected_nodes
from calltree.model.views import View
from calltree.report.blocks import Block, Cells, Grid, Heading, Text, colour_of
from calltree.report.charts import Bars, Chart, Panel, Plot, Scale, Trace
from calltree.report.columns import Column
from calltree.report.formatting import capitalised, count, factor, p_cell, p_value, percent, plural
from calltree.report.sentences import with_spread
from calltree.report.sheets import Sheet
from calltree.report.studies import common
from calltree.report.studies.common import Listing, cells, label_text, plus_minus, setting_text, share_of
from calltree.study.base import Whole
from calltree.study.sweep import Effects, Sweep

_SETTINGS_ABREAST, _MOST_TRACES, _MOST_BARS, _MOST_PARTS = 6, 8, 16, 6
_CELL_WIDTH = 18
_WORTH_NAMING = 0.005
"""A node's change is only counted, not named, below this share of the whole."""


def blocks(study: Sweep, view: View, width: int) -> list[Block]:
    whole, by = study.whole(view.selection.focus), common.listed([label_text(label) for label in study.by])
    title = f"Sweep by {by}: {plural(len(study.groups), 'setting')}, {plural(len(study.runs), 'run')}"
    if whole.is_known:
        found = common.opening(study, title, _verdict(study, whole) + _doubt(study, whole))
        found += _totals(study, whole, view, width)
    else:
        found = common.opening(study, title, "The total is unknown; name a row with --focus.")
    for label, effects in study.effects.items():
        found += [Heading(f"What {label_text(label)} moves"), *_moved(study, label, effects, view)]
    found += common.row_sections(view, partial(_columns, study, whole))
    remarks = ["± is the standard deviation from run to run."] if (study.repeats > 1).any() else []
    return found + common.closing(study, remarks)


def _verdict(study: Sweep, whole: Whole) -> str:
    best, second, *others = study.ranking(whole).tolist()
    time, p_values, amount = study.means(whole.times), study.against_best(whole), common.amounts(study).with_unit
    spreads = list(_or_none(study.spreads(whole.times[:, None])[:, 0]))
    scope = "" if whole.name == "the total" else f" for {whole.name}"
    text = f"Best{scope}: {setting_text(study.settings[best])}, at {with_spread(amount, time[best], spreads[best])}."
    gap = f"{percent(time[second] / time[best] - 1)} more" if time[best] else amount(time[second])
    text += f" The next, {setting_text(study.settings[second])}, takes {gap}"
    if np.isnan(p_values[second]):
        return f"{text}. Whether that is noise is unknown: it needs {LEAST_RUNS} runs of each setting."
    if p_values[second] < ALPHA:
        return f"{text}, which is more than noise ({p_value(p_values[second])})."
    text += f", which is within noise ({p_value(p_values[second])})"
    ties = int((p_values[others] >= ALPHA / max(len(others), 1)).sum())
    return f"{text}, as {'is' if ties == 1 else 'are'} {plural(ties, 'other setting')}." if ties else f"{text}."


def _doubt(study: Sweep, whole: Whole) -> str:
    """A program that fails early can still print its timers, and would then seem to be the fastest."""
    if (node := study.skipped_by_best(whole)) is None:
        return ""
    name = study.runs.forest.name_of(node)
    return f" The best leads by never entering {name}, which all others do: check that it ran to its end."


def _totals(study: Sweep, whole: Whole, view: View, width: int) -> list[Block]:
    """Two parameters span a matrix if that fits. Else each setting has a row; of too many, the best do."""
    amount, most = common.amounts(study), view.selection.limit or len(study.groups)
    time, spread = study.means(whole.times), study.spreads(whole.times[:, None])[:, 0]
    ranking, title = study.ranking(whole), capitalised(whole.name)
    counts = [len(levels.texts) for levels in study.levels]
    if len(counts) == 2 and max(counts) <= most and (min(counts) + 1) * _CELL_WIDTH <= width:
        down, across = study.levels if counts[0] >= counts[1] else study.levels[::-1]
        texts = np.full((len(across.texts), len(down.texts)), "-", dtype=object)
        styles = np.full(texts.shape, "", dtype=object)
        places = across.of_run[study.starts], down.of_run[study.starts]
        texts[places] = [with_spread(amount, *each) for each in zip(time, _or_none(spread), strict=True)]
        best = tuple(each[ranking[0]] for each in places)
        texts[best], styles[best] = f"* {texts[best]}", "bold"
        columns = [
            Cells(setting_text({across.label: text}), texts[index].tolist(), styles[index].tolist())
            for index, text in enumerate(across.texts)
        ]
        return [Heading(title), Grid(columns, label_text(down.label), down.texts)]
    shown = np.arange(len(time)) if len(time) <= most else ranking[:most]
    columns = [
        cells("runs", count, study.repeats[shown], 3),
        cells(study.runs.lead.noun, amount, time[shown]),
        cells("±", plus_minus, share_of(spread, time)[shown], 1),
        cells("of best", factor, share_of(time[shown], time.min()), 2),
    ]
    names = [setting_text(study.settings[setting]) for setting in shown.tolist()]
    grid = Grid(columns, "setting", names, tags=["best" if setting == ranking[0] else "" for setting in shown])
    if len(shown) == len(time):
        return [Heading(title), grid]
    worst = f"{setting_text(study.settings[ranking[-1]])}, at {amount(time.max())}"
    return [
        Heading(f"{title}, the best first"),
        grid,
        Text(f"… {len(time) - most:,} more; the worst is {worst}.", "dim"),
    ]


def _or_none(values: Floats) -> Iterator[float | None]:
    return (None if np.isnan(value) else value for value in values.tolist())


def _moved(study: Sweep, label: str, effects: Effects | None, view: View) -> list[Block]:
    if effects is None:
        return [Text("That cannot be told, as it only changes together with another parameter.")]
    amount, texts = common.amounts(study), study.levels[study.by.index(label)].texts
    is_moved = effects.is_moved & selected_nodes(study.runs.forest, view.selection)
    size = np.where(is_moved, np.abs(effects.change), 0)
    nodes = common.largest(size, common.MOST_CAUSES, _WORTH_NAMING * size.max(initial=0))
    if not nodes:
        return [Text("No node, beyond noise.")]
    changes = effects.change[nodes].tolist()
    ways = [f"{label_text(texts[effects.start[node]])} -> {label_text(texts[effects.stop[node]])}" for node in nodes]
    columns = [
        Cells(label_text(label), ways),
        Cells(f"own {study.runs.lead.noun}", list(map(amount.signed, changes)), list(map(colour_of, changes))),
        cells("ratio", factor, effects.ratio[nodes], 1),
        cells("p", lambda value: "" if np.isnan(value) else p_cell(value), effects.p_value[nodes], 2),
    ]
    found: list[Block] = [Grid(columns, "name", [common.node_name(study.runs, node) for node in nodes])]
    if more := int(is_moved.sum()) - len(nodes):
        found.append(Text(f"… and {plural(more, 'smaller change')}.", "dim"))
    if np.isnan(effects.p_value).all():
        found.append(Text("These are only the largest differences. Without repeats, they may be noise.", "dim"))
    return found


def _columns(study: Sweep, whole: Whole, sheet: Sheet) -> list[Column]:
    """Every setting of a few; else the two best and the worst. The best and the worst give way last."""
    order = study.ranking(whole).tolist()
    shown = range(len(order)) if len(order) <= _SETTINGS_ABREAST else [*order[:2], order[-1]]
    means, amount = study.means(sheet.rows.figures[sheet.key]), common.amounts(study)
    priorities = {order[-1]: 1, order[0]: 0}
    return [
        Column(None, label_text(", ".join(study.settings[each].values())), means[each], amount, priorities.get(each, 3))
        for each in shown
    ]


def listing(study: Sweep, view: View) -> Listing:
    return common.by_setting(study, view.rows)


def chart(study: Sweep, view: View) -> Chart | None:
    """The whole over the parameter with the most values, a line for each setting of the others; and its parts."""
    whole = study.whole(view.selection.focus)
    if not whole.is_known:
        return None
    time, spread = study.means(whole.times), study.spreads(whole.times[:, None])[:, 0]
    along = max(study.levels, key=lambda levels: len(levels.texts))
    places = np.arange(len(along.texts), dtype=float) if along.numbers is None else along.numbers
    lines: dict[str, list[int]] = {}
    for setting, labels in enumerate(study.settings):
        others = {label: text for label, text in labels.items() if label != along.label}
        lines.setdefault(setting_text(others), []).append(setting)
    best_lines = sorted(lines, key=lambda name: time[lines[name]].min())[:_MOST_TRACES]
    x = places[along.of_run[study.starts]]
    traces = [
        Trace(name, x[each], time[each], colour, "points" if along.numbers is None else "joined", spread[each])
        for colour, (name, each) in enumerate((name, each) for name, each in lines.items() if name in best_lines)
    ]
    is_log = along.numbers is not None and places[0] > 0 and places[-1] >= 8 * places[0] and len(places) > 2
    is_log = is_log and np.ptp(np.diff(places)) > 0.01 * places[0]
    scale = Scale(along.label, is_log=bool(is_log), ticks=list(zip(places.tolist(), along.texts, strict=True)))
    title = capitalised(whole.name) + (
        f", the best {_MOST_TRACES} of {len(lines)} lines" if len(lines) > len(traces) else ""
    )
    panels: list[Panel] = [Plot(title, scale, common.time_scale(study), traces)]
    if not study.runs.lacks_exclusive[study.runs.forest.track[whole.nodes]].any():
        panels.append(_parts(study, whole))
    return Chart(f"{capitalised(whole.name)} by {common.listed(study.by)}", panels, height=2.7)


def _parts(study: Sweep, whole: Whole) -> Bars:
    shown = study.ranking(whole)[:_MOST_BARS]
    own = np.where(whole.nodes, fig.known(study.means(study.own_times)[shown]), 0)
    nodes = common.largest(own.mean(axis=0), _MOST_PARTS, 0.01 * own.mean(axis=0).sum())
    rest = np.maximum(study.means(whole.times)[shown] - own[:, nodes].sum(axis=1), 0)
    title = "Each setting, the best first" if len(shown) == len(study.groups) else f"The best {len(shown)} settings"
    names = [*(common.node_name(study.runs, node) for node in nodes), "all else"]
    rows = [setting_text(study.settings[setting]) for setting in shown.tolist()]
    return Bars(title, common.time_scale(study), rows, names, np.vstack([own[:, nodes].T, rest]))
