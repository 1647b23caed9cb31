"""Joining records to timelines: which call launched each piece of work, and what that adds up to.

A timeline cuts a thread's time into stretches, each on one path. Work belongs to the stretch in which its launch was
made, however much later it ran. Records come back late and in any order, so they wait here until `settle` is told of a
moment before which none is missing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from math import nan

import numpy as np

import calltree.record.recordings as recordings
from calltree.record.clocks import monotonic_ns
from calltree.record.gpu import cupti, details
from calltree.record.gpu.records import AGE, END, ID, LEAF, ROLE, START, STREAM, THREAD, Reader, Table, kept, table
from calltree.record.gpu.stretches import SUMS, TIME, UNSURE, WAITING, Busy, Stretches, grouped
from calltree.record.gpu.timelines import MAIN, OTHER_THREADS, ROOTS, Timelines
from calltree.record.tallies import Tally, paired

_SHORTEST_BLOCKING_COPY = 50_000
"""A call that copies and returns within so many nanoseconds has only queued the copy."""
_LAST_WAIT = 1_000_000_000
"""A profiler's last call ends within so many nanoseconds of its stop."""
_CLOCK_ERROR = 1_000_000_000
"""More nanoseconds than the device's clock can be off by."""
_TOLERANCE = 0.02
"""A path's GPU time is unknown if work that may or may not be its own is more than this share of it."""


class Ledger:
    def __init__(self, timelines: Timelines, reader: Reader, with_leaves: bool, since: int) -> None:
        self.reader = reader
        self._timelines, self._paths, self._with_leaves = timelines, timelines.paths, with_leaves
        self._began = self._since = since
        self._calls, self._work = [table()], [table()]
        self._threads: dict[int, Stretches] = {}
        self._ended: dict[int, int] = {}
        self._busy = Busy()
        self._sums = np.zeros((SUMS, 0))
        self._has_work = False
        self._last_heartbeat = 0

    @property
    def backlog(self) -> int:
        return sum(each.shape[1] for each in (*self._calls, *self._work))

    @property
    def has_strays(self) -> bool:
        """Whether there is work whose call was looked for and not found."""
        return bool(self._work[0][AGE].any())

    def lacks_heartbeat(self, moment: int) -> bool:
        """Whether CUPTI has fallen silent. Before the first heartbeat, any record will do as a sign of life."""
        return self._last_heartbeat < moment if self._last_heartbeat else not self.backlog

    def add(self, calls: Table, work: Table) -> None:
        self._calls.append(calls)
        self._work.append(work)
        self._last_heartbeat = int(calls[START, calls[ROLE] == cupti.HEARTBEAT].max(initial=self._last_heartbeat))

    def settle_borrowed(self, calls: Table, work: Table, until: int) -> bool:
        """Count the records of a profiler that had CUPTI until this moment. Return whether they reach that far.

        It synchronises just before it stops, so that call is missing if it ran out of room or never traced the GPU.
        """
        is_past = calls[END] < self._since
        self.add(calls[:, ~is_past], work[:, ~np.isin(work[ID], calls[ID, is_past]) & (work[END] >= self._since)])
        is_whole = bool(((calls[ROLE] == cupti.WAIT) & (calls[END] > until - _LAST_WAIT)).any())
        self.settle(until if is_whole else int(calls[END].max(initial=0)))
        return is_whole

    def skip(self, until: int) -> bool:
        """Pass over a time of which records are missing. Its calls get no GPU time. Return whether there were any."""
        self._calls, self._work = [table()], [table()]
        threads = list(self._advance(until).values())
        for stretches in threads:
            stretches.forget_calls()
        self._finish(until)
        return any(stretches.has_timers for stretches in threads)

    def settle(self, until: int) -> None:
        """Count all that was launched before a moment."""
        until = max(until, self._since)
        calls, work, launches = self._take_due(until)
        threads = self._advance(until)
        # The middle of a call is furthest from the timers around it, which matters for another profiler's clock.
        moments = (calls[START] + calls[END]) // 2
        self._count_work(threads, work, calls[THREAD, launches], moments[launches])
        self._count_calls(threads, calls, moments)
        if (missing := len(self._paths.parents) - self._sums.shape[1]) > 0:
            self._sums = np.pad(self._sums, ((0, 0), (0, missing)))
        for stretches in threads.values():
            stretches.add_idle(self._busy, until)
            paths, nanoseconds, starts = stretches.close_calls(self._paths)
            for path, tally in _tallies(paths, nanoseconds, starts):
                tally.time = 0.0  # It is in the sums, which also hold that of open calls.
                self._paths.tallies[path].on_gpu().absorb(tally)
            for path in stretches.split_paths:
                self._paths.tallies[path].on_gpu().loose_calls += 1.0
            for total, part in zip(self._sums, stretches.sums, strict=True):
                np.add.at(total, stretches.paths, part)
        self._finish(until)

    def move_to(self, roots: details.Roots) -> None:
        """Move the figures under the roots of the tracks."""
        paths = self._paths
        sums, self._sums = self._sums.T.copy(), np.zeros_like(self._sums)
        if not self._with_leaves and len(sums) and (untimed := sums[list(ROOTS), TIME].sum()):
            details.add_detail(roots[details.MAIN_ROOT], details.UNTIMED, untimed / 1e9)
        with paths.lock:
            for number in reversed(range(len(ROOTS), len(sums))):
                if paths.parents[number] >= 0:
                    sums[paths.parents[number]] += sums[number]
                tally = paths.tallies[number]
                if number in paths.timed and (sums[number].any() or (tally.gpu and tally.gpu.calls)):
                    _write_sums(tally, *sums[number].tolist())
            for key, number in paths.roots.items():
                # A program that has not used a GPU has no GPU time, which is not the same as none in a region.
                for ours, theirs in paired(paths.tallies[number], roots[key] if self._has_work else Tally()):
                    theirs.absorb(ours.take())
        if self._has_work:
            details.add_detail(roots[details.MAIN_ROOT], details.CUPTI)

    def _take_due(self, until: int) -> tuple[Table, Table, Table]:
        """The calls that ended in time, their work, and for each piece of work the place of its call."""
        calls, work = np.hstack(self._calls), np.hstack(self._work)
        # CUPTI gives 0 for a time that it lacks, and can give that of another clock when a profiler has changed clocks.
        is_timed = (work[START] > self._began - _CLOCK_ERROR) & (work[START] <= work[END])
        is_timed &= work[START] < monotonic_ns() + _CLOCK_ERROR
        recordings.note_loss(
            "kernels and copies had not finished, or CUPTI could not time them", int((~is_timed).sum())
        )
        work = kept(work, is_timed)
        self._has_work |= bool(work.size)
        self._busy.add(work[START], work[END])
        # The runtime passes a call on to the driver under the same id. The outer one is kept.
        order = np.lexsort((calls[START], calls[ID]))
        calls = calls.take(order[np.diff(calls[ID, order], prepend=-1) != 0], axis=1)
        launches = np.searchsorted(calls[ID], work[ID])
        is_found = np.append(calls[ID], -1)[launches] == work[ID]
        is_due = calls[END] <= until
        is_counted = is_found & np.append(is_due, False)[launches]
        # A call's record is written when it returns, so work may be seen once before it.
        work[AGE] += ~is_found
        is_lost = work[AGE] > 1
        recordings.note_loss("kernels and copies have no record of their launch", int(is_lost.sum()))
        self._calls, self._work = [kept(calls, ~is_due)], [kept(work, ~is_counted & ~is_lost)]
        return kept(calls, is_due), kept(work, is_counted), (np.cumsum(is_due) - 1)[launches[is_counted]]

    def _advance(self, until: int) -> dict[int, Stretches]:
        for thread_id, timeline in list(self._timelines.by_thread.items()):
            if thread_id not in self._threads or self._threads[thread_id].timeline is not timeline:
                self._threads[thread_id] = Stretches(timeline)
            self._threads[thread_id].advance(self._since, until)
        return self._threads

    def _finish(self, until: int) -> None:
        """Let go of all that lies before this moment, threads that have ended included."""
        self._since = until
        self._busy.forget_before(until)
        for thread_id, stretches in list(self._threads.items()):
            thread = stretches.timeline.thread
            has_ended = thread and stretches.timeline.root != MAIN and not thread.is_alive()
            if has_ended and self._ended.setdefault(thread_id, monotonic_ns()) <= until:
                del self._threads[thread_id], self._timelines.by_thread[thread_id], self._ended[thread_id]

    def _count_work(self, threads: dict[int, Stretches], work: Table, thread_ids: Table, moments: Table) -> None:
        def credit(stretches: Stretches, chosen: Table) -> None:
            some = work.take(chosen, axis=1)
            paths = stretches.add_work(moments[chosen], some[END] - some[START], some[STREAM])
            self._add_leaves(paths, some, Tally.on_gpu)

        of_helpers = [np.zeros(0, dtype=np.int64)]
        for thread_id, chosen in grouped(thread_ids):
            own = threads.get(thread_id)
            if not own or not own.timeline.thread:
                of_helpers.append(chosen)
                if own:  # Autograd runs Python hooks, which may have timers of their own.
                    credit(own, chosen[own.is_timed_at(moments[chosen])])
                continue
            if own.timeline.started_in and (starter := threads.get(own.timeline.started_in[0])):
                serves = starter.path_at(moments[chosen]) == own.timeline.started_in[1]
                serves &= ~own.is_timed_at(moments[chosen])
                credit(starter, chosen[serves])
                chosen = chosen[~serves]
            credit(own, chosen)
        if len(chosen := np.concatenate(of_helpers)):
            self._count_for_served(
                threads, work[:, chosen], moments[chosen], lambda each, some: credit(each, chosen[some])
            )

    def _count_for_served(
        self, threads: dict[int, Stretches], work: Table, moments: Table, credit: Callable[[Stretches, Table], None]
    ) -> None:
        """Count the work of libraries' own threads for the thread that they serve.

        That is the one thread with a GPU timer open. Of several, it is the one that is using the same stream: autograd
        runs on the stream of the thread that called it.
        """
        callers = [each for each in threads.values() if each.timeline.thread and each.has_timers]
        is_open = np.array([each.is_timed_at(moments) for each in callers], dtype=bool).reshape(-1, len(moments))
        is_served = is_open.copy()
        if (is_shared := is_open.sum(axis=0) > 1).any():
            uses_stream = is_open & np.array([each.uses_stream(moments, work[STREAM]) for each in callers])
            is_served = np.where(is_shared & uses_stream.any(axis=0), uses_stream, is_open)
        servants = is_served.sum(axis=0)
        for each, chosen in zip(callers, is_served, strict=True):
            credit(each, np.flatnonzero(chosen & (servants == 1)))
            unsure = chosen & (servants > 1)
            each.add(UNSURE, moments[unsure], work[END, unsure] - work[START, unsure])
        main = next(each for each in threads.values() if each.timeline.root == MAIN)
        credit(main, np.flatnonzero(servants == 0))
        self._add_leaves(np.full((servants > 1).sum(), OTHER_THREADS), work[:, servants > 1], Tally.on_gpu)

    def _count_calls(self, threads: dict[int, Stretches], calls: Table, moments: Table) -> None:
        """Count the host time of a thread's own calls that wait or allocate."""
        lengths = calls[END] - calls[START]
        waits = (calls[ROLE] == cupti.WAIT) | ((calls[ROLE] == cupti.COPY) & (lengths >= _SHORTEST_BLOCKING_COPY))
        wanted = np.flatnonzero((waits | (calls[ROLE] == cupti.ALLOCATE)) & (calls[START] > 0) & (lengths >= 0))
        for thread_id, some in grouped(calls[THREAD, wanted]):
            waiting, allocating = wanted[some][waits[wanted[some]]], wanted[some][~waits[wanted[some]]]
            paths = np.full(len(allocating), OTHER_THREADS)
            if own := threads.get(thread_id):
                own.add(WAITING, moments[waiting], lengths[waiting])
                paths = own.path_at(moments[allocating])
            self._add_leaves(paths, calls[:, allocating], lambda leaf: leaf)

    def _add_leaves(self, paths: Table, records: Table, side: Callable[[Tally], Tally]) -> None:
        """`side` picks the host's or the device's figures of a leaf."""
        if self._with_leaves:
            leaves = self.reader.leaves
            with self._paths.lock:
                for key, tally in _tallies(
                    paths * len(leaves) + records[LEAF], records[END] - records[START], records[START]
                ):
                    path, leaf = divmod(key, len(leaves))
                    side(self._paths.tallies[path].child(*leaves[leaf])).absorb(tally)


def _tallies(keys: Table, nanoseconds: Table, starts: Table) -> Iterator[tuple[int, Tally]]:
    """A tally of the calls with each key."""
    for key, chosen in grouped(keys):
        tally, lengths, began = Tally(), nanoseconds[chosen], starts[chosen]
        tally.calls, tally.time = float(len(chosen)), int(lengths.sum()) / 1e9
        tally.shortest, tally.longest = int(lengths.min()) / 1e9, int(lengths.max()) / 1e9
        tally.squares = float(np.square(lengths / 1e9).sum())
        tally.first, tally.first_at = int(lengths[began.argmin()]) / 1e9, int(began.min()) / 1e9
        yield key, tally


def _write_sums(tally: Tally, time: float, launches: float, idle: float, waiting: float, unsure: float) -> None:
    gpu = tally.on_gpu()
    if unsure > _TOLERANCE * time:
        gpu.loose_calls, gpu.loose_time = 1.0, nan
        recordings.note_loss("rows have no GPU time, as work could belong to any of several threads or tasks")
    gpu.loose_time += time / 1e9
    for key, amount in ((details.LAUNCHES, launches), (details.IDLE, idle / 1e9), (details.WAITING, waiting / 1e9)):
        details.add_detail(tally, key, amount)
