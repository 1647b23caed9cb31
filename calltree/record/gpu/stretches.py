"""A part of one thread's timeline as arrays, with what the ledger has counted in each of its stretches."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from calltree.record.gpu.records import Table
from calltree.record.gpu.timelines import ENTRY, ROOTS, TASK_SWITCH, THREAD_START, Paths, Timeline

Bools = NDArray[np.bool_]

_ENTRY = np.dtype([("time", "f8"), ("path", "i8"), ("cause", "f8")])

SUMS = 5
TIME, LAUNCHES, IDLE, WAITING, UNSURE = range(SUMS)
"""What is summed for a stretch. `UNSURE` is the time of work that may be another's."""


def grouped(keys: Table) -> Iterator[tuple[int, Table]]:
    """Each key, with the places that hold it."""
    if len(keys) and keys.min() == keys.max():
        yield int(keys[0]), np.arange(len(keys))
    elif len(keys):
        order = np.argsort(keys, kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            yield int(keys[places[0]]), places


class Busy:
    """The spans of time in which any device was at work. They are in order, and do not touch."""

    def __init__(self) -> None:
        self._starts = self._ends = np.zeros(0, dtype=np.int64)

    def add(self, starts: Table, ends: Table) -> None:
        if len(starts):
            starts, ends = np.append(self._starts, starts), np.append(self._ends, ends)
            order = np.argsort(starts, kind="stable")
            starts, ends = starts[order], np.maximum.accumulate(ends[order])
            gaps = starts[1:] > ends[:-1]
            self._starts, self._ends = starts[np.append(True, gaps)], ends[np.append(gaps, True)]

    def forget_before(self, moment: int) -> None:
        later = self._ends > moment
        self._starts, self._ends = self._starts[later], self._ends[later]

    def between(self, moments: Table) -> Table:
        """The busy time from each moment to the next."""
        begun = np.searchsorted(self._starts, moments)
        whole = np.append(0, np.cumsum(self._ends - self._starts))[begun]
        return np.asarray(np.diff(whole - np.maximum(np.append(0, self._ends)[begun] - moments, 0)))


class Stretches:
    """Stretch 0 is the one that ran when the last part ended. Each entry of the log begins another."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.paths = np.array([timeline.root])
        self.split_paths: list[int] = []
        """The paths of calls that ended, but whose own GPU time is not known apart from the path's."""
        self._starts = np.zeros(1, dtype=np.int64)
        # A key has a stretch in its upper half, and a stream on which that launched work in its lower half.
        self._streams: list[Table] = []
        # For each open call: when it began, its path, its GPU time so far, and whether other tasks ran meanwhile.
        self._open = np.zeros((4, 0), dtype=np.int64)

    @property
    def has_timers(self) -> bool:
        return bool(self.paths.max() >= len(ROOTS))

    def advance(self, since: int, until: int) -> None:
        """Move on to the next part of the timeline."""
        log = self.timeline.log
        entries = np.frombuffer(log[:], dtype=_ENTRY)
        times = _nanoseconds(entries["time"])
        # A signal handler can run a timer between the reading of the clock and the writing of an entry.
        starts = np.maximum.accumulate(np.append(since, times))
        count = int(np.searchsorted(starts[1:], until, side="right"))
        del log[: count * ENTRY.size]
        self._times, self._causes = times[:count], _nanoseconds(entries["cause"][:count])
        last = len(self.paths) - 1
        keys = _joined(self._streams)
        self._streams = [np.unique(keys[keys >> 32 == last]) & 0xFFFFFFFF]
        self._starts = starts[: count + 1]
        self.paths = np.append(self.paths[-1], entries["path"][:count])
        self.sums = np.zeros((SUMS, count + 1))

    def path_at(self, moments: Table) -> Table:
        return self.paths[self._at(moments)]

    def is_timed_at(self, moments: Table) -> Bools:
        return self.path_at(moments) >= len(ROOTS)

    def uses_stream(self, moments: Table, streams: Table) -> Bools:
        """Whether the stretch at each moment has launched work on that stream."""
        return np.isin(self._at(moments) << 32 | streams, _joined(self._streams))

    def add(self, what: int, moments: Table, amounts: Table) -> None:
        self.sums[what] += np.bincount(self._at(moments), amounts, len(self.paths))

    def add_work(self, moments: Table, nanoseconds: Table, streams: Table) -> Table:
        """Count work that was launched at these moments, and return its paths."""
        at = self._at(moments)
        self.sums[TIME] += np.bincount(at, nanoseconds, len(self.paths))
        self.sums[LAUNCHES] += np.bincount(at, minlength=len(self.paths))
        self._streams.append(at << 32 | streams)
        return self.paths[at]

    def add_idle(self, busy: Busy, until: int) -> None:
        if self.has_timers:
            edges = np.append(self._starts, max(until, self._starts[-1]))
            self.sums[IDLE] = np.diff(edges) - busy.between(edges)

    def close_calls(self, known: Paths) -> tuple[Table, Table, Table]:
        """The path, GPU time and start of each call that ended, and ran without a break."""
        times, causes = self._times, self._causes
        # These count up to each entry, and last of all to the end of the part.
        work = np.cumsum(self.sums[TIME]).astype(np.int64)
        switches = np.append(0, np.cumsum(causes == TASK_SWITCH))
        begins = np.flatnonzero(causes == times)
        ends = np.flatnonzero((causes != times) & (np.abs(causes) > THREAD_START * 1e9))
        calls = np.hstack([self._open, [times[begins], self.paths[begins + 1], -work[begins], -switches[begins]]])
        calls = calls.take(np.argsort(calls[0], kind="stable"), axis=1)
        began = np.abs(causes[ends])
        places = np.searchsorted(calls[0], began)
        is_known = np.append(calls[0], 0)[places] == began
        places, ends = places[is_known], ends[is_known]
        self._open = np.delete(calls, places, axis=1) + np.array([[0], [0], [work[-1]], [switches[-1]]])
        began, paths, work_before, switches_before = calls.take(places, axis=1)
        self._doubt_unseen_switches(ends, paths, began, known)
        is_whole = (causes[ends] > 0) & (switches_before + switches[ends] == 0)
        self.split_paths = np.unique(paths[~is_whole]).tolist()
        return paths[is_whole], (work_before + work[ends])[is_whole], began[is_whole]

    def forget_calls(self) -> None:
        """Make no figures of single calls from those that were open in this part."""
        self._open = self._open[:, :0]

    def _doubt_unseen_switches(self, ends: Table, paths: Table, began: Table, known: Paths) -> None:
        """Where a call ends while another path seems to run, tasks took turns unseen, as under uvloop or gevent."""
        for place in np.flatnonzero(self.paths[ends] != paths).tolist():
            end = ends[place]
            if not known.is_within(int(self.paths[end]), int(paths[place])):
                during = slice(self._at(began[place]), end + 1)
                self.sums[UNSURE, during] = self.sums[TIME, during].sum()

    def _at(self, moments: Table) -> Table:
        return np.searchsorted(self._starts[1:], moments, side="right")


def _nanoseconds(seconds: NDArray[np.float64]) -> Table:
    return (seconds * 1e9).astype(np.int64)


def _joined(parts: list[Table]) -> Table:
    return np.concatenate([np.zeros(0, dtype=np.int64), *parts])
