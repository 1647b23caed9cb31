"""Runs in the order of time: where a node's time stepped or drifted, and whether the newest runs are slower."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from calltree.compare.comparison import Comparison
from calltree.compare.gate import Check, Gate, check_limit, in_focus, require_like_with_like
from calltree.compare.sides import Side
from calltree.compare.statistics import TotalChange
from calltree.errors import CalltreeError
from calltree.model import figures as fig
from calltree.model.forest import Bools, Floats, Ints
from calltree.model.metrics import HOST
from calltree.model.selection import as_patterns
from calltree.model.tree import Tree
from calltree.study.base import Study, Whole
from calltree.study.segments import LEAST_STAY, Shift
from calltree.study.steps import LEAST_RUNS, Shifts, find_shifts

NO_NODE = -1
_NEARLY_ALL = 0.9
_BEYOND_ROUNDING = 2.5
"""Both levels are rounded, so a change of the last printed digit alone is none."""
_RECENT_RUNS = 10
"""A gate judges a step for so many runs, or for fewer in a short history. Then it is the new level."""
_LEVEL_RUNS = 20


@dataclass(frozen=True)
class Step:
    """A lasting change: sudden, or a drift over many runs. Times are for the machine's usual speed."""

    node: int
    """`NO_NODE` for a change of the whole run that no single root holds."""
    shift: Shift
    before: float
    after: float
    is_broad: bool = False
    """Most nodes moved together, and the times are inclusive. Otherwise they are the node's own."""

    @property
    def change(self) -> float:
        return self.after - self.before


@dataclass(frozen=True, eq=False, repr=False)
class History(Study):
    """What `calltree.history` returns. Its runs are in order, the oldest first."""

    by: str | None = None
    """The label that orders the runs, if their names do not."""
    spoilt_newest: str | None = None
    """A file that is newer than all runs, but is empty or cut off."""
    slowest: Floats | None = None
    """By run, the total and the wall time of its slowest rank, as multiples of the run's own. NaN if unknown."""

    @cached_property
    def shifts(self) -> Shifts:
        return find_shifts(self.own_times, self.rounding)

    @cached_property
    def steps(self) -> list[Step]:
        """The largest change of time first."""
        found = [self._broad_step(shift) for shift in self.shifts.of_whole]
        for node, shifts in self.shifts.by_node.items():
            times = self.at_usual_speed(self.own_times[:, node], self.shifts.follows[node])
            for shift in shifts:
                before, after = _ends(times, shift)
                if abs(after - before) > _BEYOND_ROUNDING * self.rounding[node]:
                    found.append(Step(node, shift, float(before), float(after)))
        return sorted((step for step in found if step.change * step.shift.size > 0), key=lambda step: -abs(step.change))

    @cached_property
    def spells(self) -> list[tuple[Shift, Shift]]:
        """Each step by which everything got slower, with the one that soon took at least half of it back."""
        return [
            (slow, back)
            for slow, back in pairwise(self.shifts.of_whole)
            if 0 < slow.size <= -2 * back.size and back.stop - slow.start < _RECENT_RUNS
        ]

    def at_usual_speed(self, times: Floats, follows: float = 1.0) -> Floats:
        """One time for each run, without what the machine added to that run or took from it."""
        return np.asarray(times / np.exp(follows * self.shifts.machine))

    def times_of(self, step: Step) -> Floats:
        """The measured times that a step is in, one for each run."""
        if step.node == NO_NODE:
            return self.runs.totals[:, 0]
        return (self.runs.figures["inclusive"] if step.is_broad else self.own_times)[:, step.node]

    def gate(self, fail_above: float, focus: str | Sequence[str] = ()) -> Gate:
        """Whether the newest runs are more than so many percent slower than the level before them.

        It tests what the gate of a diff does, and refuses where that would.
        """
        check_limit(fail_above)
        if self.spoilt_newest:
            raise CalltreeError(f"{self.spoilt_newest} is empty, cut off or damaged, so a gate cannot rest on it")
        if len(self.runs) < 2:
            raise CalltreeError("there is only one run, so the gate has nothing to compare it with")
        focus = as_patterns(focus)
        self._require_like_with_like(focus)
        wholes = [(each, whole) for each in (self, *self.other_times) for whole in each._gated(focus, each is self)]
        if focus and (unknown := [whole.name for _, whole in wholes if not whole.is_known]):
            raise CalltreeError(f"the time of {unknown[0]} is unknown, so the gate has nothing to test")
        if not wholes[0][1].is_known:
            raise CalltreeError("the total is unknown, so the gate has nothing to test; name the nodes with --focus")
        return Gate(tuple(each._check(whole, fail_above) for each, whole in wholes if whole.is_known))

    def _require_like_with_like(self, focus: Sequence[str]) -> None:
        """The newest run against those before it. One of these is older than any step that the gate still judges."""
        last = len(self.runs) - 1
        before = sorted({max(last - back, 0) for back in (1, self._recent_runs)})
        trees = [Tree(self.runs.take(slice(run, run + 1))) for run in (*before, last)]
        newest = Side(trees[-1].info.source or "the newest run", (trees[-1],))
        require_like_with_like(Comparison((Side("the runs before", tuple(trees[:-1])), newest), True), focus)

    def _gated(self, focus: Sequence[str], is_leading: bool) -> Iterator[Whole]:
        """Each time that the gate tests. That of the slowest rank and the wall time count where they say more."""
        runs, forest = self.runs, self.runs.forest

        def wholes(name: str, nodes: Bools, times: Floats, others: Mapping[str, Floats]) -> Iterator[Whole]:
            whole = self._whole(name, times, nodes)
            yield whole
            for other, values in others.items():
                if not np.allclose(values, times, rtol=1e-9, atol=0):
                    yield replace(whole, name=other, times=values)

        for name, tops, times, slowest in in_focus(runs, focus):
            nodes = self._beneath(tops)
            yield from wholes(name, nodes, times.sum(axis=1), {f"{name} on the slowest rank": slowest.sum(axis=1)})
        if focus:
            return
        total, others = runs.totals[:, 0], {}
        if is_leading:
            shares = np.ones((2, len(runs))) if self.slowest is None else np.fmax(self.slowest.T, 1)
            walls = np.array([info.wall for info in runs.infos], dtype=float)
            others = {"the total on the slowest rank": total * shares[0], "the wall time": walls * shares[1]}
        yield from wholes("the total", forest.track == 0, total, others)
        if runs.lead.name != HOST.name:  # Any thread may have launched the work.
            for index, track in enumerate(runs.tracks[1:], 1):
                yield from wholes(f"the total of {track.name}", forest.track == index, runs.totals[:, index], {})

    @property
    def _recent_runs(self) -> int:
        """A step is not the level before it has enough runs for a level and for the newest runs."""
        return min(_RECENT_RUNS, max(len(self.runs) // 3, LEAST_RUNS - 1))

    def _check(self, whole: Whole, limit: float) -> Check:
        """The newest runs are those since a recent step, or else the last few. The strongest evidence decides."""
        count, lead = len(self.runs), self.runs.lead
        runs = self._without_slow_runs(np.arange(count))
        least = max(limit / 1000, 0.001) * float(np.median(whole.times))
        steps = [step for step in self.steps if (step.is_broad or whole.nodes[step.node]) and abs(step.change) >= least]
        starts = sorted({0, *(step.shift.start for step in steps if not step.shift.is_drift)})

        def check(times: Floats, stop: int, new: Ints) -> Check:
            """Some runs against the level that ends before the run `stop`."""
            level = np.arange(max(start for start in starts if start < stop), stop)
            base = self._without_slow_runs(level)[-_LEVEL_RUNS:]
            total = TotalChange.of(times[base], times[new], whole.rounding)
            assert total is not None
            place = "" if lead.name == HOST.name else f" {lead.place}"
            return Check(f"{whole.name}{place} in {_span(new)} against {_span(base)}", total, self.unit, limit)

        recent = [start for start in starts[1:] if start >= count - self._recent_runs]
        newest = runs[-LEAST_STAY:] if len(runs) >= LEAST_RUNS else runs[-1:]
        if recent:
            newest = self._without_slow_runs(np.arange(recent[-1], count))
        spells = [slow.start for slow, back in self.spells if back.start in recent]  # A slow spell sets no level.
        stops, usual = [*spells, *recent] or [int(newest[0])], self.at_usual_speed(whole.times)
        measured = [check(whole.times, stop, newest) for stop in stops]
        # Without the machine's part, a run or two can show a slowdown, and a restless machine hides none.
        sharper = [check(usual, stop, newest) for stop in stops]
        sharper += [check(usual, int(runs[-last]), runs[-last:]) for last in (2, 1) if len(runs) >= LEAST_RUNS]
        if failed := [each for each in (*measured, *sharper) if each.failed]:
            return failed[0]
        worst = max(measured, key=lambda each: each.percent)
        if runs[-1] < count - 1:  # Only the runs to come can tell a slow machine from a slower build.
            return replace(worst, with_set_aside=check(whole.times, runs[-1] + 1, np.arange(runs[-1] + 1, count)).total)
        return worst

    def _without_slow_runs(self, runs: Ints) -> Ints:
        others = np.setdiff1d(runs, self.shifts.slow_runs)
        return others if len(others) else runs

    def _broad_step(self, shift: Shift) -> Step:
        """It is put at the deepest node that holds nearly all of it. Nodes' own steps at that run are no part of it."""
        forest = self.runs.forest
        before, after = _ends(fig.known(self.own_times) / np.exp(self.shifts.machine)[:, None], shift)
        for node, shifts in self.shifts.by_node.items():
            if any(shift.first < each.stop and each.start < shift.last for each in shifts):
                after[node] = before[node] * np.exp(shift.size)
        is_main = forest.track == 0
        if self.runs.lacks_exclusive[0]:
            total = self.at_usual_speed(self.runs.totals[:, 0])
            ends = _ends(total, shift) if np.isfinite(total).all() else (before[is_main].max(), after[is_main].max())
            return Step(NO_NODE, shift, float(ends[0]), float(ends[1]), is_broad=True)
        whole = before[is_main].sum(), after[is_main].sum()
        before, after = forest.sum_subtrees(before), forest.sum_subtrees(after)
        holders = np.flatnonzero(is_main & ((after - before) / ((whole[1] - whole[0]) or np.inf) >= _NEARLY_ALL))
        # A heavy leaf holds most of a change that all nodes share, and is still not its cause.
        holders = holders[(forest.end - np.arange(len(forest)))[holders] * 2 > is_main.sum()]
        if not len(holders):
            return Step(NO_NODE, shift, float(whole[0]), float(whole[1]), is_broad=True)
        node = int(holders[-1])
        return Step(node, shift, float(before[node]), float(after[node]), is_broad=True)


def _span(runs: Ints) -> str:
    return f"run {runs[0] + 1}" if len(runs) == 1 else f"runs {runs[0] + 1}-{runs[-1] + 1}"


def _ends(times: Floats, shift: Shift) -> tuple[Floats, Floats]:
    """The level before a shift and after it. Those of a drift come from its two halves, as it may have no others."""
    middle = (shift.start + shift.stop) // 2
    early, late = (_middle_mean(times[runs]) for runs in (slice(shift.first, middle), slice(middle, shift.last)))
    if not shift.is_drift:
        return early, late
    progress = shift.progress(np.arange(shift.first, shift.last))
    done = [_middle_mean(half) for half in np.split(progress, [middle - shift.first])]
    return early * np.exp(-shift.size * done[0]), late * np.exp(shift.size * (1 - done[1]))


def _middle_mean(times: Floats) -> Floats:
    """Without the highest and the lowest quarter."""
    cut = (len(times) + 1) // 4
    return np.asarray(np.sort(times, axis=0)[cut : len(times) - cut].mean(axis=0))
