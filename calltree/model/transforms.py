"""New runs from old. Each transform serves one run, repeated runs and the ranks of a job alike."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Literal

import numpy as np

from calltree.errors import CalltreeError
from calltree.model import figures as fig
from calltree.model.categories import WARM_UP, category_index
from calltree.model.forest import Bools, sums_by
from calltree.model.info import Info
from calltree.model.metrics import METRIC_FIGURES, Metric
from calltree.model.ranks import over_ranks
from calltree.model.runset import RunSet
from calltree.model.selection import matching

RankStat = Literal["mean", "max", "min"]


def without_warmup(runs: RunSet) -> RunSet:
    """As if the warm-up calls had not run: their time also leaves their ancestors and the totals."""
    forest, before = runs.forest, runs.figures
    if "category" not in before or not (is_warmup := (before["category"] == WARM_UP).any(axis=0)).any():
        return runs
    dropped = forest.with_descendants(is_warmup)
    tops = dropped & ~np.append(dropped, False)[forest.parent]
    above = forest.with_ancestors(tops)
    # What was known of the ancestors' single calls and ranks included the warm-up.
    outdated = [key for key in before if runs.rules[key].metric and not runs.rules[key].is_sum] + ["slowest_rank"]
    figures = {key: np.where(above, np.nan, values) if key in outdated else values for key, values in before.items()}

    lost = forest.sum_subtrees(np.where(tops, fig.known(before["inclusive"]), 0))
    # Warm-up calls that ran concurrently can add up to more than their parent, which keeps at least its own time.
    figures["inclusive"] = np.where(
        above, np.fmax(before["inclusive"] - lost, before["exclusive"]), before["inclusive"]
    )
    for metric in filter(lambda metric: metric.adds_up, runs.metrics[1:]):
        lost = forest.sum_subtrees(np.where(dropped, fig.known(before[metric.key("exclusive")]), 0))
        figures[metric.key("inclusive")] = np.maximum(before[metric.key("inclusive")] - lost, 0)

    saved = fig.known(before["inclusive"] - np.where(dropped, 0, figures["inclusive"]))
    saved = forest.sum_roots(saved, len(runs.tracks))
    # Warm-up calls that outlived their callers are in the part of the total that no top-level row holds.
    beyond_roots = runs.totals - forest.sum_roots(fig.known(before["inclusive"]), len(runs.tracks))
    warm_up = sums_by(forest.track, np.where(tops, fig.known(before["inclusive"]), 0), len(runs.tracks))
    saved += np.maximum(np.minimum(fig.known(beyond_roots), warm_up - saved), 0)
    infos = tuple(
        replace(
            info,
            wall=None if info.wall is None else max(info.wall - time, 0.0),
            notes=(*info.notes, "Warm-up calls are left out."),
        )
        for info, time in zip(runs.infos, saved[:, 0].tolist(), strict=True)
    )
    return replace(runs, figures=figures, totals=np.maximum(runs.totals - saved, 0), infos=infos).keeping(~dropped)


def on_metric(runs: RunSet, name: str) -> RunSet:
    """With one metric alone, as the inclusive and exclusive figures."""
    lead, *further = runs.metrics
    if name == lead.name:
        keys = [key for key in runs.figures if runs.rules[key].metric not in further]
        return replace(runs.only(keys), infos=tuple(replace(info, metrics=info.metrics[:1]) for info in runs.infos))
    measured = [metric for metric in further if runs.has(metric).any()]
    for metric in measured:
        if metric.name == name:
            return _led_by(runs, metric)
    known = ", ".join(metric.name for metric in (lead, *measured))
    missing = Metric(name).noun if name == "gpu" else f"metric {name!r}"
    raise CalltreeError(f"{runs.infos[0].name or 'the tree'} has no {missing}; its metrics are: {known}")


def _led_by(runs: RunSet, metric: Metric) -> RunSet:
    """A node that was not measured holds what is beneath it, and a track with nothing of the metric is left out."""
    forest = runs.forest
    figures = {key: runs.figures[key] for key in ("calls", "mean_calls", "category", "present") if key in runs.figures}
    figures |= {key: runs.figures[metric.key(key)] for key in METRIC_FIGURES if metric.key(key) in runs.figures}
    inclusive, own = figures["inclusive"], figures["exclusive"]
    if metric.adds_up:
        if not (measured := forest.with_ancestors(~np.isnan(np.fmax(inclusive, own)))).all():
            figures["measured"] = measured.astype(float)
        own = figures["exclusive"] = np.where(np.isnan(inclusive), fig.known(own), own)
        figures["inclusive"] = np.where(np.isnan(inclusive), forest.sum_subtrees(own), inclusive)
    if metric.digits or metric.step:
        figures["rounding"] = metric.rounding(fig.known(own))
    overlapping = np.array([track.overlapping or not metric.adds_up for track in runs.tracks])
    totals = np.where(overlapping & runs.lacks_exclusive, np.nan, sums_by(forest.track, own, len(runs.tracks)))
    tracks = tuple(replace(track, overlapping=bool(each)) for track, each in zip(runs.tracks, overlapping, strict=True))
    infos = tuple(replace(info, metrics=(metric,), wall=None, call_cost=None) for info in runs.infos)
    result = RunSet(forest, figures, tracks, totals, infos)
    has_any = np.bincount(forest.track[(np.fmax(inclusive, own) > 0).any(axis=0)], minlength=len(tracks)) > 0
    return only_tracks(result, has_any) if has_any.any() else result


def only_tracks(runs: RunSet, wanted: Bools) -> RunSet:
    """With these tracks alone."""
    runs = runs.keeping(wanted[runs.forest.track])
    forest = replace(runs.forest, track=(np.cumsum(wanted) - 1)[runs.forest.track])
    return replace(runs, forest=forest, tracks=tuple(compress(runs.tracks, wanted)), totals=runs.totals[:, wanted])


def with_categories(runs: RunSet, categories: Mapping[str, str]) -> RunSet:
    """With a category for the names that each pattern matches, over any that they had."""
    column = runs.figures.get("category", np.full(runs.figures["inclusive"].shape, np.nan)).copy()
    for pattern, category in categories.items():
        column[:, matching(runs.forest, [pattern])] = category_index(category)
    return replace(runs, figures={**runs.figures, "category": column})


def per(runs: RunSet, amounts: float | Sequence[float]) -> RunSet:
    """With each run divided by its amount of work, or all by one amount. Peaks and figures of single calls stay."""
    work = np.array(amounts, dtype=float).reshape(-1, 1)
    if len(work) not in (1, len(runs)):
        raise CalltreeError(f"give one amount of work, or one for each run: there are {len(runs)}, not {len(work)}")
    if (wrong := ~(np.isfinite(work) & (work > 0))).any():
        raise CalltreeError(f"an amount of work must be a number above 0, not {work[wrong][0]:g}")
    if runs.lead.unit == "%":
        raise CalltreeError(f"{runs.infos[0].name or 'the tree'} holds percentages, which do not grow with the work")
    work = np.broadcast_to(work, (len(runs), 1))

    # Deviations combine by their numbers of calls, which are no longer the true ones.
    figures = {key: values for key, values in runs.figures.items() if key != "stdev"}

    def grows(key: str) -> bool:
        rule = runs.rules[key]
        if rule.metric:
            return _grows(rule.metric) and (rule.is_sum or key in ("rank_min", "rank_max"))
        return key in ("calls", "mean_calls")

    return replace(
        runs,
        figures={key: values / work if grows(key) else values for key, values in figures.items()},
        totals=runs.totals / work if runs.lead.adds_up else runs.totals,
        infos=tuple(map(_info_per, runs.infos, work[:, 0].tolist())),
        exact_flat=runs.exact_flat and per(runs.exact_flat, amounts),
    )


def _grows(metric: Metric) -> bool:
    """Whether twice the work gives twice as much of it."""
    return metric.adds_up and metric.unit != "%"


def _info_per(info: Info, amount: float) -> Info:
    metrics = tuple(replace(each, step=each.step / amount) if _grows(each) else each for each in info.metrics)
    return replace(info, metrics=metrics, wall=None if info.wall is None else info.wall / amount)


def from_ranks(run: RunSet, ranks: RunSet, statistic: RankStat) -> RunSet:
    """The run of a job with its sums taken anew from those of its ranks, over the same forest."""
    new = over_ranks(ranks, statistic)
    figures = {key: values for key, values in run.figures.items() if key != "mean_calls"} | dict(new.figures)
    info = run.infos[0]
    if info.over_ranks != statistic:
        info = replace(info, over_ranks=statistic, wall=new.infos[0].wall, metrics=new.infos[0].metrics)
    flat = run.exact_flat
    if flat and flat.infos[0].over_ranks != statistic:
        flat = from_spread(flat, statistic) if f"rank_{statistic}" in flat.figures else None
    return replace(run, figures=figures, totals=new.totals, infos=(info,), exact_flat=flat)


def from_spread(runs: RunSet, statistic: RankStat) -> RunSet:
    """With the most or the least that any rank took as the inclusive time, where the source states only that.

    The slowest rank of a node need not be that of its children, so only a leaf keeps an exclusive time. The further
    metrics have no spread and are left out.
    """
    forest, before = runs.forest, runs.figures
    if (key := f"rank_{statistic}") not in before:
        info = runs.infos[0]
        raise CalltreeError(
            f"{info.name or 'the tree'} does not state the {statistic} over ranks (its times are: {info.over_ranks}); "
            "use another --rank-stat, or give one dump for each rank"
        )
    # The elapsed time of the job is the same for all of its ranks.
    walls = np.array([[info.wall] for info in runs.infos], dtype=float)
    inclusive = np.where(np.isnan(before[key]) & (before["inclusive"] == walls), walls, before[key])
    is_all_own = (forest.end == np.arange(len(forest)) + 1) & (before["exclusive"] == before["inclusive"])
    alone = on_metric(runs, runs.lead.name)
    figures = {**alone.figures, "inclusive": inclusive, "exclusive": np.where(is_all_own, inclusive, np.nan)}

    is_one_root = np.bincount(forest.track[forest.roots], minlength=len(runs.tracks)) == 1
    is_root = is_one_root & (runs.totals == forest.sum_roots(before["inclusive"], len(runs.tracks)))
    totals = np.where(is_root, forest.sum_roots(inclusive, len(runs.tracks)), np.nan)
    infos = tuple(replace(info, over_ranks=statistic) for info in alone.infos)
    flat = runs.exact_flat
    flat = from_spread(flat, statistic) if flat and key in flat.figures else None
    return RunSet(forest, figures, runs.tracks, np.where(runs.totals == walls, walls, totals), infos, flat)
