"""Tallies: the small mutable nodes that calls are counted in. They merge and travel without loss."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from math import inf
from typing import Any

from calltree.record.call_times import CallTimes

Location = tuple[str, int]
"""A file and a line in it."""

OBSERVED = " [function]"
"""Ends the name of an instrumented function's tallies, which keeps them apart from a region that is named after it."""


class Tally:
    """What the calls of one path add up to."""

    __slots__ = (
        "amounts", "began_earlier", "call_times", "calls", "category", "children", "counted_by", "crosses_region",
        "details", "first", "first_at", "gpu", "is_switched_off", "location", "longest", "loose_calls", "loose_time",
        "name", "outlived", "resumes", "shortest", "slowest_call", "squares", "time", "unfinished", "workers",
    )  # fmt: skip

    def __init__(self, name: str = "", category: str | None = None) -> None:
        self.name = name
        self.category = category
        self.children: dict[object, Any] = {}
        # These describe finished calls. The count is a float because Python allocates floats faster than integers.
        self.calls = self.time = self.squares = self.first = 0.0
        self.first_at = self.shortest = inf
        self.longest = -inf
        # This is the number of the longest call, from 1. It is 0 once calls of several threads are mixed, since they
        # have no one order. `counted_by` tells which node of which process counted the calls, or is 0 for several.
        self.slowest_call = 0.0
        self.counted_by = 0
        # Loose figures add to the totals without being finished calls: open calls, and the stretches of a generator.
        self.loose_calls = self.loose_time = 0.0
        # Calls beneath this top-level one ran on for so long while no top-level call was open.
        self.outlived = 0.0
        # This counts how often a generator went on after a yield.
        self.resumes = 0.0
        self.unfinished = False
        # A call began before the recording did, so the figures of single calls do not describe the recording.
        self.began_earlier = False
        # This holds the same figures in GPU time, if that was asked for.
        self.gpu: Tally | None = None
        # This is set only for a readout, where the tally stands for a caller in another track. It counts the
        # threads or processes that worked directly beneath it.
        self.workers: int | None = None
        # A GPU tally may hold further sums, which `gpu.details` describes.
        self.details: dict[str, float] | None = None
        # These are the bytes, flop and items that the calls have stated.
        self.amounts: dict[str, float] | None = None
        self.call_times: CallTimes | None = None
        self.location: Location | None = None
        # The function is no longer timed, so its figures are incomplete and it gets no row. It was too short to time,
        # or else it crosses a region: it holds the beginning or the end of one, but not both.
        self.is_switched_off = self.crosses_region = False

    def on_gpu(self) -> Tally:
        if self.gpu is None:
            self.gpu = Tally()
        return self.gpu

    def add(self, seconds: float, start: float) -> None:
        """Count a finished call. The fast paths repeat these lines, to save a Python call."""
        self.calls += 1.0
        self.time += seconds
        self.squares += seconds * seconds
        if seconds < self.shortest:
            self.shortest = seconds
        if seconds > self.longest:
            if self.longest < 0.0:
                self.first, self.first_at = seconds, start
            self.longest, self.slowest_call = seconds, self.calls
        if self.call_times is not None:
            self.call_times.add(seconds, start)

    def add_amounts(self, amounts: Mapping[str, float]) -> None:
        sums = self.amounts = self.amounts or {}
        for name, amount in amounts.items():
            sums[name] = sums.get(name, 0.0) + amount

    def add_late(self, seconds: float, start: float) -> None:
        """Count a call that may have begun before those counted so far, as work on another GPU stream can."""
        self.add(seconds, start)
        if start < self.first_at:
            self.first, self.first_at = seconds, start

    def absorb(self, other: Tally) -> None:
        if other.gpu:
            self.on_gpu().absorb(other.gpu)
        if other.details:
            own = self.details or {}
            self.details = own | {key: own.get(key, 0.0) + amount for key, amount in other.details.items()}
        if other.amounts:
            self.add_amounts(other.amounts)
        if other.call_times:
            self.call_times = self.call_times or CallTimes()
            self.call_times.absorb(other.call_times)
        if other.calls:
            self._absorb_slowest_call(other)
        self.location = self.location or other.location
        self.is_switched_off |= other.is_switched_off
        self.crosses_region |= other.crosses_region
        self.calls += other.calls
        self.time += other.time
        self.squares += other.squares
        self.resumes += other.resumes
        self.outlived += other.outlived
        self.loose_calls += other.loose_calls
        self.loose_time += other.loose_time
        self.shortest = min(self.shortest, other.shortest)
        self.longest = max(self.longest, other.longest)
        self.unfinished |= other.unfinished
        self.began_earlier |= other.began_earlier
        if other.first_at < self.first_at:
            self.first, self.first_at = other.first, other.first_at

    def _absorb_slowest_call(self, other: Tally) -> None:
        self.counted_by = other.counted_by if not self.calls or self.counted_by == other.counted_by else 0
        if not self.counted_by:
            self.slowest_call = 0.0
        elif other.longest > self.longest:
            self.slowest_call = self.calls + other.slowest_call

    def take(self) -> Tally:
        """Move the figures out into a new tally.

        Python switches threads only at calls and loops, so a thread that is counting here loses nothing.
        """
        taken = Tally(self.name, self.category)
        taken.counted_by = hash((_process, id(self)))
        taken.location = self.location
        taken.is_switched_off, taken.crosses_region = self.is_switched_off, self.crosses_region
        no_times = self.call_times and CallTimes()
        taken.call_times, self.call_times = self.call_times, no_times
        taken.resumes, self.resumes = self.resumes, 0.0
        taken.outlived, self.outlived = self.outlived, 0.0
        taken.amounts, self.amounts = self.amounts, None
        taken.calls, taken.time, taken.squares = self.calls, self.time, self.squares
        taken.shortest, taken.longest, taken.slowest_call = self.shortest, self.longest, self.slowest_call
        taken.first, taken.first_at = self.first, self.first_at
        taken.loose_calls, taken.loose_time, taken.unfinished = self.loose_calls, self.loose_time, self.unfinished
        self.calls = self.time = self.squares = self.loose_calls = self.loose_time = 0.0
        self.first_at, self.shortest, self.longest, self.unfinished = inf, inf, -inf, False
        taken.details, self.details = self.details, None
        taken.gpu = self.gpu and self.gpu.take()
        return taken

    def child(self, name: str, category: str | None) -> Tally:
        if name not in self.children:
            self.children[name] = Tally(name)
        child: Tally = self.children[name]
        child.category = child.category or category
        return child


_STATE = tuple(slot for slot in Tally.__slots__ if slot not in ("call_times", "children", "gpu"))
_process = os.getpid()


def _note_fork() -> None:
    global _process
    _process = os.getpid()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def all_beneath(roots: Iterable[Tally]) -> list[Tally]:
    """The roots and their descendants, each after its parent."""
    tallies = list(roots)
    for tally in tallies:
        tallies += tally.children.values()
    return tallies


def paired(source: Tally, target: Tally) -> Iterator[tuple[Tally, Tally]]:
    """Pair each tally under `source` with the one at the same path under `target`, creating it if need be."""
    pending = [(source, target)]
    while pending:
        ours, theirs = pending.pop()
        yield ours, theirs
        pending += [(each, theirs.child(each.name, each.category)) for each in list(ours.children.values())]


def merge(source: Tally, target: Tally) -> None:
    for ours, theirs in paired(source, target):
        theirs.absorb(ours)


def pack(root: Tally) -> list[list[Any]]:
    """Turn a tree of tallies into flat lists, without loss. Each list starts with the position of its parent."""
    tallies = [(-1, root)]
    for position, (_, tally) in enumerate(tallies):
        tallies += [(position, child) for child in tally.children.values()]
    return [[parent, _state(tally), tally.gpu and _state(tally.gpu)] for parent, tally in tallies]


def unpack(packed: list[list[Any]]) -> Tally:
    tallies: list[Tally] = []
    for parent, host, gpu in packed:
        tallies.append(tally := _restored(host))
        tally.gpu = gpu and _restored(gpu)
        if parent >= 0:
            tallies[parent].children[tally.name] = tally
    return tallies[0]


def _state(tally: Tally) -> list[Any]:
    return [*(getattr(tally, slot) for slot in _STATE), tally.call_times and tally.call_times.packed()]


def _restored(state: list[Any]) -> Tally:
    tally = Tally()
    for slot, value in zip(_STATE, state[:-1], strict=True):
        setattr(tally, slot, value)
    tally.call_times = state[-1] and CallTimes.unpacked(state[-1])
    return tally
