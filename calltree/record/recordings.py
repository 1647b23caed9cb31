"""Reading what was recorded, either since the last reset or during a `with recording()` block.

Threads count into their own nodes. Whenever an interval opens or is read, those counts move into every open interval.
"""

from __future__ import annotations

import functools
import os
import platform
import shlex
import sys
import threading
import timeit
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from datetime import datetime
from enum import Enum, auto
from itertools import takewhile
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import calltree.record.callstacks as callstacks
import calltree.record.cover as cover
from calltree.errors import CalltreeError
from calltree.record.callers import RECORDER, forget_nodes, place_of
from calltree.record.counts import ALWAYS, Counts, Work, has_calls
from calltree.record.frames import ENABLED, Anchor, Frame, Node, Stack, Timer, TimerKind, restart_warmups
from calltree.record.readout import Readout, settle_names, to_readout
from calltree.record.tallies import Tally, merge, paired
from calltree.record.wrappers import wrap

if TYPE_CHECKING:
    from calltree.model.tree import Tree


class Reading(Enum):
    """What a reading of the counts waits for."""

    QUICK = auto()
    """Nothing."""
    CHECKPOINT = auto()
    """The answers of worker processes, but not the GPU."""
    FULL = auto()


class HandIn(NamedTuple):
    """What a worker process has counted since its last hand-in."""

    worker: str
    counts: Counts
    was_reset: bool
    is_last: bool


class Workers(Protocol):
    """The worker processes whose timings come to this one."""

    open_calls: dict[str, Counts]
    """Those of each live worker, as of its last hand-in."""

    def ask(self, reading: Reading) -> int:
        """Have the live workers hand in their counts. Return how many did not answer."""

    def take(self) -> Iterable[HandIn]: ...


DeviceRoots = dict[tuple[str, Hashable], Tally]
"""A root for any track and caller that a stack can have. It is made on first use, and the caller may be None."""

workers: Workers | None = None
on_reset: list[Callable[[], None]] = []

lasting_losses: set[str] = set()
"""The causes for which calls are still being lost. Every interval that opens from now on is partial too."""

device_sources: list[Callable[[DeviceRoots], None]] = []
"""Each function waits for the GPU work so far, and counts it in the threads' nodes or under the given roots."""

device_polls: list[Callable[[DeviceRoots], None]] = []
"""The same for a checkpoint: each counts the GPU work that has finished, and waits for none."""

_MOST_TRIES = 5
_SILENT_WORKERS = "child processes that did not answer in time, so that their latest calls are missing"

_lock = threading.RLock()
_intervals: list[Interval] = []
_losses: Counter[str] = Counter()
_labels: dict[str, str] = {}


def note_loss(cause: str, count: int = 1) -> None:
    """Mark the open intervals as partial, from any thread."""
    if count:
        _losses[cause] = _losses.get(cause, 0) + count


def leave_out(began: float) -> None:
    """Take the time since `began`, which this thread spent on our own set-up, off its open calls and the wall."""
    seconds = callstacks.clock() - began
    if stack := getattr(callstacks.local, "stack", None):
        for frame in (*stack.frames(), *stack.spans):
            frame.start += seconds
    for interval in list(_intervals):
        interval.start += seconds


class Interval:
    """A stretch of time over which calls are added up."""

    def __init__(self, enclosing: Collection[Frame] = (), reader: int | None = None) -> None:
        """Open an interval that leaves out the `enclosing` calls. Other open calls count from now on.

        The tracks are those that the process `reader` would show, by default this one.
        """
        self.counts = Counts()
        # A live worker's counts stay apart, since a reset in that worker takes them back.
        self.of_workers: defaultdict[str, Counts] = defaultdict(Counts)
        self.losses: Counter[str] = Counter()
        self.enclosing = set(enclosing)
        self._enclosed_stack = callstacks.current_stack() if enclosing else None
        self.reader = reader or os.getpid()
        self.date = datetime.now().astimezone()
        if workers and (silent := workers.ask(Reading.FULL)):
            self.losses["child processes that did not answer in time, so that earlier calls are counted"] = silent
        with _lock:
            self.start, running = _collect(Reading.FULL)
            self.counts.subtract_open(self._open_calls(running, self.start))
            for worker, calls in workers.open_calls.items() if workers else ():
                self.of_workers[worker].subtract_open(calls)
            self.losses.update(lasting_losses)
            _intervals.append(self)

    def read(self, reading: Reading) -> tuple[Counts, float]:
        """Return the counts, open calls included, and the wall time."""
        counts = Counts()
        with _lock:
            now, running = _collect(reading)
            for part in (self.counts, *self.of_workers.values(), *(workers.open_calls.values() if workers else ())):
                counts.add(part)
        counts.add(self._open_calls(running, now))
        return counts, now - self.start

    def drain(self, reading: Reading) -> tuple[Counts, Counts, Counter[str]]:
        """Return and forget the counts of finished calls and the losses. Between them come the open calls."""
        with _lock:
            now, running = _collect(reading)
            counts, losses, self.counts, self.losses = self.counts, self.losses, Counts(), Counter()
        return counts, self._open_calls(running, now), losses

    def readout(self, damage: Collection[str] = (), reading: Reading = Reading.FULL) -> Readout:
        silent = workers.ask(reading) if workers else 0
        counts, wall = self.read(reading)
        labels = {
            "host": platform.node(),
            "python": platform.python_version(),
            "command": shlex.join(map(str, sys.argv or ())),
            "date": self.date.isoformat(timespec="seconds"),
        }
        losses = [f"{cause}: {count}" for cause, count in (self.losses + Counter({_SILENT_WORKERS: silent})).items()]
        # With CALLTREE=0 tic and toc still run, since programs use the seconds that toc returns.
        roots = (counts if ENABLED else Counts()).tracks()
        return to_readout(roots, wall, _call_cost(), labels | _labels, [*damage, *losses])

    def close(self) -> None:
        with _lock:
            if self in _intervals:
                _intervals.remove(self)

    def add_stack(self, stack: Stack, tallies: Tally) -> None:
        work = self.work_at(stack.track, stack.caller)
        merge(tallies, work.root)
        if stack is self._enclosed_stack:
            # The sums of `cover` count the enclosing calls too, so they do not describe this interval.
            work.root.loose_time -= tallies.loose_time
            for name, top_level in tallies.children.items():
                work.root.children[name].outlived -= top_level.outlived
        work.workers[str(id(stack))] = ALWAYS

    def add_hand_in(self, hand_in: HandIn) -> None:
        if hand_in.was_reset:
            self.of_workers.pop(hand_in.worker, None)
        self.of_workers[hand_in.worker].add(hand_in.counts)
        if hand_in.is_last:
            self.counts.add(self.of_workers.pop(hand_in.worker))

    def work_at(self, track: str, caller: Hashable) -> Work:
        return self.counts[place_of(track, caller, self.reader)]

    def _open_calls(self, running: list[_OpenCall], now: float) -> Counts:
        calls = Counts()
        found: dict[Node | None, Tally] = {}
        for stack, frame, start, on_gpu in running:
            if frame not in self.enclosing:
                work = calls[place_of(stack.track, stack.caller, self.reader)]
                work.workers[str(id(stack))] = ALWAYS
                tally = _counterpart(frame.node, work.root, found)
                # A resumed generator was counted when it was first suspended.
                if not getattr(frame, "counted_in", None):
                    tally.loose_calls += 1.0
                tally.loose_time += max(now - start, 0.0)
                tally.unfinished = True
                if on_gpu:
                    tally.on_gpu().loose_time += on_gpu
        return calls


_OpenCall = tuple[Stack, Frame, float, float]
"""The stack, the frame, its start, and its GPU time so far."""


def _counterpart(node: Node, root: Tally, found: dict[Node | None, Tally]) -> Tally:
    """Find the tally under `root` with a node's path. `found` is a cache, so that a deep stack is walked only once."""
    for each in reversed(list(takewhile(lambda each: each not in found, node.lineage()))):
        found[each] = found.get(each.parent, root).child(each.name, each.category)
    return found[node]


def _collect(reading: Reading) -> tuple[float, list[_OpenCall]]:
    """Move all counts into the open intervals. Return the time, and the calls that are open."""
    on_device: DeviceRoots = defaultdict(Tally)
    for source in {Reading.QUICK: [], Reading.CHECKPOINT: device_polls, Reading.FULL: device_sources}[reading]:
        source(on_device)
    frames: list[tuple[Stack, Frame, float]] = []
    for stack in [stack for stack in callstacks.stacks if stack.caller != RECORDER]:
        if tallies := _take_counts(stack):
            for interval in _intervals:
                interval.add_stack(stack, tallies)
        # The frames are read after the counts, so that a call which another thread ends meanwhile is not seen twice.
        frames += [(stack, frame, frame.start) for frame in (*_running_frames(stack), *stack.spans)]
    is_full = reading is Reading.FULL
    running = [(stack, frame, start, _gpu_time_so_far(frame) if is_full else 0.0) for stack, frame, start in frames]
    now = callstacks.clock()
    for hand_in in workers.take() if workers else ():
        for interval in _intervals:
            interval.add_hand_in(hand_in)
    losses = {cause: _losses.pop(cause) for cause in list(_losses)}
    for interval in _intervals:
        interval.losses.update(losses)
        for (track, caller), root in on_device.items():
            if caller != RECORDER:
                merge(root, interval.work_at(track, caller).root)
    return now, running


def _running_frames(stack: Stack) -> list[Frame]:
    """The thread may run on while its chain is read, and a call that ends cuts the chain there. So read it again."""
    for _ in range(_MOST_TRIES):
        frames = list(stack.frames())
        if not frames or isinstance(frames[-1].outer, Anchor):
            break
    return frames


def _take_counts(stack: Stack) -> Tally | None:
    """Move the figures out of a stack's nodes. None means that it had none."""
    cover.count_until(stack, callstacks.clock())
    root, has_figures = Tally(), False
    for node, tally in paired(stack.root, root):
        tally.absorb(node.take())
        has_figures = has_figures or has_calls(tally) or tally.is_switched_off or tally.outlived > 0
        has_figures = has_figures or bool(tally.gpu and (has_calls(tally.gpu) or tally.gpu.details))
    return root if has_figures else None


def _gpu_time_so_far(frame: Frame) -> float:
    return frame.timer.probe.so_far(frame.probe_state) if frame.timer.probe else 0.0


def reset() -> None:
    """Forget what was recorded, warm-up counts included. Calls that are open count from now on."""
    global since_reset
    with _lock:
        earlier, since_reset = since_reset, Interval()
        earlier.close()
        for notify in on_reset:
            notify()
        restart_warmups()
        forget_nodes()
        # Only this thread's nodes are freed, since other threads may be using theirs.
        if stack := getattr(callstacks.local, "stack", None):
            stack.prune()


def _restart_in_child() -> None:
    global _lock, workers
    _lock, workers = threading.RLock(), None
    for hooks in (on_reset, device_sources, device_polls):
        hooks.clear()
    _intervals.clear()
    callstacks.forget_stacks()
    reset()


since_reset = Interval()
"""The interval that has been open since the start or the last reset. Read it through this module."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_in_child)


def label(**labels: object) -> None:
    """Describe the run, as in `label(mesh="fine", ranks=4)`. The labels are saved with every recording of it."""
    _labels.update({key: str(value) for key, value in labels.items()})


def snapshot() -> Tree:
    """Return all that was recorded so far, after waiting for timed GPU work. Open calls are included, and marked."""
    return as_tree(since_reset.readout())


def elapsed(name: str) -> float:
    """The seconds spent so far under a name, from all callers and tracks. Open calls count, recursive ones once."""
    counts, _ = since_reset.read(Reading.QUICK)
    seconds, pending = 0.0, [work.root for work in counts.values()]
    settle_names(pending)
    while pending:
        tally = pending.pop()
        if tally.name == name:
            seconds += tally.time + tally.loose_time
        else:
            pending += tally.children.values()
    return seconds


def gather(comm: Any = None, root: int = 0) -> Tree | None:
    """Merge the recordings of all ranks of an mpi4py communicator, COMM_WORLD by default.

    Every rank must call it. `root` gets the tree, and the others None.
    """
    if comm is None:
        try:
            from mpi4py import MPI
        except ImportError as error:
            raise CalltreeError("gather needs mpi4py, which is not installed") from error
        comm = MPI.COMM_WORLD
    parts = comm.gather(since_reset.readout(), root=root)
    if parts is None:
        return None
    from calltree.record.rank_trees import tree_of_ranks

    return tree_of_ranks(enumerate(parts), len(parts))


def as_tree(readout: Readout) -> Tree:
    """This is where numpy is first imported."""
    from calltree.record.trees import tree_of

    return tree_of(readout)


@functools.cache
def _call_cost() -> float:
    """The seconds that a decorator adds to a call, from a millisecond of trials that are counted nowhere."""

    def plain() -> None:
        pass

    timer, stack = Timer("trial", TimerKind.FUNCTION), Stack("trial")
    stack.root.child_for(timer, is_warmup=False)
    wrapper = wrap(plain, timer, stacks_module=callstacks.isolated_copy(stack))
    wrapped, bare = (min(timeit.repeat(each, number=200, repeat=8)) / 200 for each in (wrapper, plain))
    return max(wrapped - bare, 0.0)
