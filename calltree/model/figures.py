"""Arrays of figures, and combining those of several nodes or runs.

A figure is an array of floats in which NaN means unknown. Its last axis runs over nodes; in a `RunSet` it has a line
for each run.
"""

from collections.abc import Mapping
from enum import IntFlag
from functools import cached_property

import numpy as np

from calltree.errors import CalltreeError
from calltree.model.forest import Bools, Floats, Ints, by_run, sums_by
from calltree.model.metrics import How, Rules

Figures = Mapping[str, Floats]

_BLOCK_CELLS = 1 << 20
"""Runs are reduced in blocks of this size, so that temporary arrays stay small."""


class Mark(IntFlag):
    """The bits of the `marks` figure. Saved files hold them, so new ones go at the end."""

    OVERLAP = 1
    """The children add up to more than the node, beyond rounding."""
    OPEN = 2
    """The timer was still running."""
    ESTIMATE = 4
    """How time divides among callers is not known, so the path or its own time is inferred."""
    FOLDED = 8
    """The row stands for several that are not shown."""
    MOVED = 16
    """In a diff: the work is under another caller than before."""
    CALLER = 32
    """The timer ran in another track, and gave the work beneath this row to threads or processes."""


def has_mark(figures: Figures, mark: Mark) -> Bools:
    if "marks" not in figures:
        return np.zeros(figures["inclusive"].shape, dtype=bool)
    return figures["marks"].astype(np.intp) & mark.value > 0


def with_mark(figures: Figures, mark: Mark, where: Bools) -> dict[str, Floats]:
    marks = figures.get("marks", np.zeros(figures["inclusive"].shape)).astype(np.intp)
    return {**figures, "marks": (marks | where * mark.value).astype(float)}


def mark_names(bits: int) -> tuple[str, ...]:
    return tuple(name.lower() for name, mark in Mark.__members__.items() if bits & mark)


def mark_bits(words: str) -> int:
    try:
        return sum({Mark[word.upper()].value for word in words.split()})
    except KeyError:
        raise CalltreeError(f"{words!r} is not a mark") from None


def known(values: Floats) -> Floats:
    """The values with 0 for unknown, for ranking and for sums that say what they leave out."""
    return np.where(np.isnan(values), 0.0, values)


def is_there(figures: Figures) -> Bools:
    """Where the run has the row at all."""
    return figures["present"] > 0 if "present" in figures else np.ones(figures["inclusive"].shape, dtype=bool)


def is_unmeasured(*sides: Figures) -> Bools:
    """Where the leading metric's 0 stands for no measurement, on each side that has the row."""
    unknown = [side["measured"] == 0 if "measured" in side else np.zeros_like(is_there(side)) for side in sides]
    absent = [~is_there(side) for side in sides]
    return np.asarray(np.any(unknown, axis=0) & np.logical_or(unknown, absent).all(axis=0))


def counted_calls(figures: Figures) -> Floats:
    """The calls that a row's times are the sum of, and so what a time per call divides by."""
    return figures.get("mean_calls", figures["calls"])


def take(figures: Figures, rows: Ints | slice) -> dict[str, Floats]:
    if isinstance(rows, slice):
        return {key: values[..., rows] for key, values in figures.items()}
    return {key: values.take(rows, axis=-1) for key, values in figures.items()}


def combine(figures: Figures, rules: Rules, group: Ints, count: int) -> dict[str, Floats]:
    """The figures of `count` groups of nodes, given the group of each node. A sum over no nodes is 0."""
    parts = _NodeGroups(figures, group, count)
    combined = {key: parts.combined(key, rules[key].over_nodes) for key in figures}
    return _over_entering_ranks(parts, combined) if "mean_calls" in figures else combined


def _over_entering_ranks(parts: "_NodeGroups", combined: dict[str, Floats]) -> dict[str, Floats]:
    """`calls` is a mean over the ranks that entered a node, so it does not add up over nodes that others entered.

    The ranks that entered such a group are known if all entered one of its nodes, or one and the same entered each.
    """
    calls, mean = parts.figures["calls"], parts.figures["mean_calls"]
    entered = parts.total((mean > 0).astype(float))
    by_all = parts.total(((mean > 0) & (calls == mean)).astype(float))
    is_mixed = (entered > 1) & (by_all < entered)
    result = {**combined, "calls": np.where(by_all > 0, combined["mean_calls"], np.nan)}
    if "ranks" in combined:
        is_mixed &= ~((combined["ranks"] == 1) & np.isfinite(combined.get("slowest_rank", np.nan)))
        result["ranks"] = np.where(by_all > 0, parts.extreme(np.fmax, parts.figures["ranks"]), np.nan)
    if "stdev" in combined:
        result["stdev"] = np.full(is_mixed.shape, np.nan)
    return {key: np.where(is_mixed, result[key], values) for key, values in combined.items()}


def place(figures: Figures, rules: Rules, node: Ints, count: int) -> dict[str, Floats]:
    """The figures of `count` nodes, given the node that each row became. Every node has at least one row."""
    if len(node) > count:
        return combine(figures, rules, node, count)
    if (node[1:] > node[:-1]).all():
        return dict(figures)
    order = np.empty_like(node)
    order[node] = np.arange(count)
    return take(figures, order)


def reduce_runs(figures: Figures, rules: Rules, statistic: How = "mean") -> dict[str, Floats]:
    """The figures of one run that stands for all. `statistic` replaces the mean, as `max` does for the slowest rank."""
    runs, nodes = figures["inclusive"].shape
    if runs == 1:
        return dict(figures)
    hows = {key: rules[key].over_runs for key in figures}
    if statistic != "mean":
        hows |= {key: statistic for key in figures if rules[key].is_sum and key != "present"}
    result, size = {key: np.empty((1, nodes)) for key in figures}, max(_BLOCK_CELLS // runs, 1)
    for start in range(0, nodes, size):
        block = _Parts(take(figures, slice(start, start + size)))
        for key, how in hows.items():
            result[key][:, start : start + size] = block.combined(key, how)
    return result


class _Parts:
    """The parts that are combined into one value: here, all runs of a node."""

    def __init__(self, figures: Figures) -> None:
        self.figures = figures
        self.shape = next(iter(figures.values())).shape

    def total(self, values: Floats) -> Floats:
        return np.asarray(values.sum(axis=0, keepdims=True), dtype=float)

    def extreme(self, which: np.ufunc, values: Floats) -> Floats:
        return np.asarray(which.reduce(values, axis=0, keepdims=True))

    def earliest(self, values: Floats) -> Floats:
        return np.take_along_axis(values, self.is_there.argmax(axis=0, keepdims=True), axis=0)

    def for_each_part(self, combined: Floats) -> Floats:
        return combined

    @cached_property
    def is_there(self) -> Bools:
        return self.figures["present"] > 0 if "present" in self.figures else np.ones(self.shape, dtype=bool)

    @cached_property
    def is_alone(self) -> Bools:
        return np.asarray(self.total(self.is_there.astype(float)) == 1)

    def combined(self, key: str, how: How) -> Floats:
        values = self.figures[key]
        match how:
            case "sum":
                return self.total(values)
            case "sum known":
                return np.where(self.total(np.isfinite(values).astype(float)) > 0, self.total(known(values)), np.nan)
            case "mean" | "mean known":
                return np.asarray(self.combined(key, "sum" if how == "mean" else "sum known") / len(values))
            case "min" | "max":
                return self.extreme(np.fmin if how == "min" else np.fmax, values)
            case "earliest":
                return self.earliest(values)
            case "alone":
                return np.where(self.is_alone, self.earliest(values), np.nan)
            case "agree":
                first = self.earliest(values)
                differs = self.is_there & (values != self.for_each_part(first))
                return np.where(self.total(differs.astype(float)) == 0, first, np.nan)
            case "bits":
                bits, result = values.astype(np.intp), self.total(np.zeros(self.shape))
                for mark in Mark(int(np.bitwise_or.reduce(bits, axis=None))):
                    result += mark.value * (self.total((bits & mark.value).astype(float)) > 0)
                return result
            case "pool":
                return np.where(self.is_alone, self.earliest(values), self._pooled(values))

    def _pooled(self, stdev: Floats) -> Floats:
        """A sample's deviation, from the squared deviations within the parts plus those of the parts' means."""
        calls, time = self.figures["calls"], self.figures["inclusive"]
        with np.errstate(invalid="ignore", divide="ignore"):
            between = calls * (time / calls - self.for_each_part(self.total(time) / self.total(calls))) ** 2
            squares = np.where(calls > 1, stdev**2 * (calls - 1), 0) + np.where(calls == 0, 0, between)
            return np.sqrt(self.total(squares) / (self.total(calls) - 1))


class _NodeGroups(_Parts):
    """The parts are the nodes of a group, within each run."""

    def __init__(self, figures: Figures, group: Ints, count: int) -> None:
        super().__init__(figures)
        self.group, self.count = group, count

    def total(self, values: Floats) -> Floats:
        return sums_by(self.group, values, self.count)

    def extreme(self, which: np.ufunc, values: Floats) -> Floats:
        def of_run(line: Floats) -> Floats:
            result = np.full(self.count, np.nan)
            which.at(result, self.group, line)
            return result

        return by_run(of_run, values)

    def earliest(self, values: Floats) -> Floats:
        def of_run(line: Floats, is_there: Bools) -> Floats:
            result, backwards = np.full(self.count, np.nan), np.flatnonzero(is_there)[::-1]
            result[self.group[backwards]] = line[backwards]
            return result

        return by_run(of_run, values, self.is_there)

    def for_each_part(self, combined: Floats) -> Floats:
        return combined.take(self.group, axis=-1)
