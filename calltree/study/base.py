"""What all studies have in common."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from calltree.errors import CalltreeError
from calltree.model import figures as fig
from calltree.model import transforms
from calltree.model.forest import Bools, Floats, Ints
from calltree.model.info import Info
from calltree.model.runset import RunSet
from calltree.model.selection import matching, require_match
from calltree.model.views import Subject


@dataclass(frozen=True)
class Whole:
    """The time that a study's verdict is about: the main track's total, or that of the nodes in focus."""

    name: str
    times: Floats
    """One for each run; NaN if unknown."""
    nodes: Bools
    """The nodes whose own times make it up."""
    rounding: float

    @property
    def is_known(self) -> bool:
        return not np.isnan(self.times).any()


@dataclass(frozen=True, eq=False, repr=False)
class Study(Subject):
    """Many runs over one forest, and a question about them. Its views choose the rows of its report and its table."""

    runs: RunSet
    set_aside: tuple[tuple[Info, str], ...] = ()
    """Runs that are in no figure, each with the reason."""

    @property
    def sources(self) -> tuple[str, ...]:
        return (*self.runs.sources, *(source for info, _ in self.set_aside for source in info.sources))

    def on(self, metric: str) -> Self:
        return replace(self, runs=transforms.on_metric(self.runs, metric))

    @cached_property
    def own_times(self) -> Floats:
        """By run and node: exclusive time, or inclusive time in a track that knows no other."""
        figures, lacks = self.runs.figures, self.runs.lacks_exclusive
        if not lacks.any():
            return figures["exclusive"]
        return np.where(lacks[self.runs.forest.track], figures["inclusive"], figures["exclusive"])

    @cached_property
    def rounding(self) -> Floats:
        """By node: how far printing may have moved its own time in a typical run."""
        if "rounding" not in self.runs.figures:
            return self.runs.lead.rounding(fig.known(self.own_times.mean(axis=0)))
        return fig.known(self.runs.figures["rounding"].mean(axis=0))

    def whole(self, focus: Sequence[str] = ()) -> Whole:
        """Tracks overlap, so of the nodes in focus only those in the first track that has any count."""
        forest, name, times = self.runs.forest, "the total", self.runs.totals[:, 0]
        nodes = forest.track == 0
        if focus:
            require_match(forest, focus)
            tops = np.flatnonzero(matching(forest, focus))
            tops = tops[forest.outermost(tops, np.zeros_like(tops)) & (forest.track[tops] == forest.track[tops[0]])]
            names = np.unique(forest.name[tops])
            if len(tops) > 1 and self.tracks[forest.track[tops[0]]].overlapping:
                raise CalltreeError(f"{len(tops)} rows are in focus, and they may hold one another; name just one")
            name = forest.names[names[0]] if len(names) == 1 else f"the {len(names)} names in focus"
            times = self.runs.figures["inclusive"][:, tops].sum(axis=1)
            nodes = self._beneath(tops)
        return self._whole(name, times, nodes)

    def _whole(self, name: str, times: Floats, nodes: Bools) -> Whole:
        return Whole(name, times, nodes, float(self.runs.lead.rounding(fig.known(times)).max()))

    def _beneath(self, tops: Ints) -> Bools:
        """These nodes and all that they call."""
        forest = self.runs.forest
        return forest.with_descendants(np.isin(np.arange(len(forest)), tops))
