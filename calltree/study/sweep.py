"""Times by the setting of some parameters: which setting is best, and which nodes each parameter moves."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calltree.compare.statistics import LEAST_EFFECT, LEAST_RUNS, moderated
from calltree.errors import CalltreeError
from calltree.model import figures as fig
from calltree.model.forest import Bools, Floats, Ints, intern
from calltree.study.base import Whole
from calltree.study.settings import BySetting

_FALSE_ALARMS = 0.05
"""The most that the chance may be of naming any node for a parameter that moves none."""
_SMALLEST_SHARE = 1e-3
"""0 has no logarithm, so a time counts as at least this share of the node's mean."""


@dataclass(frozen=True)
class Effects:
    """What one parameter does to each node's own time, between the two of its values that differ most in that."""

    start: Ints
    stop: Ints
    """Those two values, as indices into the label's levels, the lower one first."""
    change: Floats
    ratio: Floats
    """Both are means over the settings of the other parameters. The ratio is NaN where a run lacks the node."""
    p_value: Floats
    """Of having no effect at any setting of the others, corrected for all nodes. NaN without a test."""
    is_moved: Bools
    """Beyond noise, rounding and the least effect. Without a test, beyond the last two."""


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(BySetting):
    """What `calltree.sweep` returns."""

    def __post_init__(self) -> None:
        if len(self.groups) < 2:
            setting = ", ".join(f"{label}={text}" for label, text in self.settings[0].items())
            raise CalltreeError(f"every run has {setting}, and a sweep needs two settings")

    def ranking(self, whole: Whole) -> Ints:
        """The settings, the fastest first."""
        return np.argsort(self.means(whole.times), kind="stable")

    def against_best(self, whole: Whole) -> Floats:
        """For each setting, the p-value of its difference from the best. NaN where too few repeats allow no test.

        It is Welch's test on log times, for which the settings lend one another their variance. The best was chosen by
        the same data, and a two-sided test against the runner-up allows for that.
        """
        from scipy.special import stdtr

        if len(self.runs) - len(self.groups) < LEAST_RUNS - 1:
            return np.full(len(self.groups), np.nan)
        time, best = self.means(whole.times), self.ranking(whole)[0]
        logs = np.log(np.maximum(whole.times, _SMALLEST_SHARE * time.max()) + 1e-300)[:, None]
        variance, freedom = self.spreads(logs)[:, 0] ** 2, (self.repeats - 1).astype(float)
        repeated = freedom > 0
        variance[repeated], freedom[repeated] = moderated(
            variance[repeated], freedom[repeated], np.ones(repeated.sum())
        )
        variance[~repeated], freedom[~repeated] = self.pooled_variance(logs)[0], (self.repeats - 1).sum()
        errors = np.maximum(variance, (whole.rounding / (time.max() or 1)) ** 2 / 3 + 1e-24) / self.repeats
        freedom = (errors + errors[best]) ** 2 / (errors**2 / freedom + errors[best] ** 2 / freedom[best])
        means = self.means(logs)[:, 0]
        p_value = 2 * stdtr(freedom, -np.maximum(means - means[best], 0) / np.sqrt(errors + errors[best]))
        return np.where(time - time[best] > 2 * whole.rounding, p_value, 1)

    def skipped_by_best(self, whole: Whole) -> int | None:
        """The largest node that all other settings enter, if the best one leads mainly by lacking such nodes."""
        best, second = self.ranking(whole)[:2]
        enters = self.means(fig.is_there(self.runs.figures).astype(float)) > 0
        is_skipped = whole.nodes & ~enters[best] & np.delete(enters, best, axis=0).all(axis=0)
        saved, time = np.where(is_skipped, fig.known(self.means(self.own_times)[second]), 0), self.means(whole.times)
        return int(saved.argmax()) if saved.sum() > max(time[second] - time[best], time[best]) / 2 else None

    @property
    def best(self) -> dict[str, str] | None:
        """The labels of the setting with the least total, or None if the total is unknown."""
        whole = self.whole()
        return self.settings[self.ranking(whole)[0]] if whole.is_known else None

    @cached_property
    def effects(self) -> dict[str, Effects | None]:
        """For each parameter that varies. None if it never varies alone, so that its effect cannot be told apart."""
        times = fig.known(self.own_times)
        floor = np.maximum(self.rounding, _SMALLEST_SHARE * times.mean(axis=0)) + 1e-300
        logs = np.log(np.maximum(times, floor, out=times), out=times)
        cells = _Cells(fig.known(self.means(self.own_times)), self.means(logs), self.pooled_variance(logs))
        varied = [index for index, each in enumerate(self.levels) if len(each.texts) > 1]
        return {self.by[index]: self._effects(index, cells) for index in varied}

    def _effects(self, parameter: int, cells: _Cells) -> Effects | None:
        """An analysis of variance of log times. Settings that agree in all other parameters form a block."""
        from scipy.special import fdtrc

        codes = [each.of_run[self.starts] for each in self.levels]
        level, others = codes.pop(parameter), np.array(codes).reshape(len(codes), len(self.groups))
        block = intern(map(str, others.T.tolist()))[1]
        if block.max() + 1 == len(block):
            return None

        def within_blocks(values: Floats) -> Floats:
            """Each setting's values less the mean of its block, weighted by its repeats."""
            sums = np.zeros((block.max() + 1, values.shape[1]))
            np.add.at(sums, block, values * self.repeats[:, None])
            return np.asarray(
                (values - (sums / np.bincount(block, self.repeats)[:, None])[block]) * np.sqrt(self.repeats)[:, None]
            )

        design, logs = within_blocks(np.eye(level.max() + 1)[level]), within_blocks(cells.logs)
        # A value that was never tried beside another has nothing to be compared with.
        compared = np.flatnonzero(np.abs(design).max(axis=0) > 1e-9)
        design, nodes = design[:, compared], np.arange(logs.shape[1])
        solver = np.linalg.pinv(design, rtol=1e-9)
        by_level, log_by_level = solver @ within_blocks(cells.times), solver @ logs
        start, stop = np.sort([by_level.argmin(axis=0), by_level.argmax(axis=0)], axis=0)
        change, log_ratio = (each[stop, nodes] - each[start, nodes] for each in (by_level, log_by_level))

        # Two tests: of one effect in all blocks, and of any effect in any block.
        rest = ((logs - design @ log_by_level) ** 2).sum(axis=0)
        explained, rank = (logs**2).sum(axis=0), round(float(np.trace(solver @ design)))
        tests = {len(block) - int(block.max()) - 1: explained, rank: np.maximum(explained - rest, 0)}
        variance, freedom = cells.variance, len(self.runs) - len(block)
        if not freedom:  # Without repeats, the noise is how much the effect differs from block to block.
            freedom, tests = max(tests) - rank, {rank: tests[rank]}
            variance = rest / max(freedom, 1)
        size, p_value = cells.times.mean(axis=0), np.full(len(nodes), np.nan)
        if freedom:
            variance, freedoms = moderated(variance, np.full(len(nodes), float(freedom)), size)
            variance = np.maximum(variance, (self.rounding / np.where(size > 0, size, 1)) ** 2 / 3 + 1e-24)
            alone = np.min([fdtrc(count, freedoms, squares / count / variance) for count, squares in tests.items()], 0)
            # Half of the chance of a false alarm is shared evenly among the nodes, and half by their time.
            allowance = (1 / len(size) + size / (size.sum() or 1)) / 2
            p_value = np.minimum(alone * len(tests) / allowance, 1)
        is_large = (np.abs(change) > 2 * self.rounding) & (np.abs(change) > LEAST_EFFECT * size)
        ratio = np.where((cells.times > 0).all(axis=0), np.exp(np.clip(log_ratio, -700, 700)), np.nan)
        return Effects(compared[start], compared[stop], change, ratio, p_value, is_large & ~(p_value >= _FALSE_ALARMS))


@dataclass(frozen=True)
class _Cells:
    """By setting and node, the mean own time and its mean logarithm; and by node, that logarithm's variance."""

    times: Floats
    logs: Floats
    variance: Floats
