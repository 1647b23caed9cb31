"""Which GPU timer ran when, in each thread. A timer only adds to a log here; the `ledger` reads that much later."""

from __future__ import annotations

import struct
import threading
from collections import deque
from collections.abc import Hashable, MutableSequence

import calltree.record.callstacks as callstacks
from calltree.record.clocks import perf_counter
from calltree.record.frames import Frame, Node, Probe, Stack
from calltree.record.gpu.details import MAIN_ROOT, THREADS_ROOT
from calltree.record.tallies import Tally

ROOTS = MAIN, OTHER_THREADS = 0, 1
"""The numbers of the paths on which no GPU timer is open."""

ENTRY = struct.Struct("=dqd")
"""A log has three numbers for each change: its time, the path that runs from then on, and a cause.

The cause is the time at which the call began, if one begins or ends. It is negated where only a stretch of a call ends.
Times are those of `perf_counter`, which on Linux is CUPTI's clock too.
"""
TASK_SWITCH, THREAD_START = 0.0, 1e-9
"""The other causes."""

entry = ENTRY.pack


class Paths:
    """A number for each call path, which all threads of a track share.

    The paths form a tree of their own, since the thread that reads records must not touch nodes that a reset removes.
    """

    def __init__(self) -> None:
        self.tallies = [Tally(), Tally()]
        self.parents = [-1, -1]
        self.roots: dict[tuple[str, Hashable], int] = {MAIN_ROOT: MAIN, THREADS_ROOT: OTHER_THREADS}
        self.timed: set[int] = set()
        self.lock = threading.RLock()
        self._numbers: dict[tuple[int, str], int] = {}

    def number_of(self, node: Node, stack: Stack) -> int:
        """The number of the innermost GPU timer at or above a node. The node keeps it."""
        innermost, below = MAIN if stack.track == "main" else OTHER_THREADS, []
        for each in node.lineage():
            if each.gpu and each.number is not None:
                innermost = each.number
                break
            below.append(each)
        with self.lock:
            number = self._root(stack) if innermost in ROOTS else innermost
            for each in reversed(below):
                number = self._child(number, each)
                if each.gpu:
                    innermost = number
                    self.timed.add(number)
                each.number = innermost
        node.number = innermost
        return innermost

    def is_within(self, number: int, outer: int) -> bool:
        while number > outer:
            number = self.parents[number]
        return number == outer

    def _root(self, stack: Stack) -> int:
        if (stack.track, stack.caller) not in self.roots:
            self.roots[stack.track, stack.caller] = len(self.tallies)
            self.tallies.append(Tally())
            self.parents.append(-1)
        return self.roots[stack.track, stack.caller]

    def _child(self, parent: int, node: Node) -> int:
        if (parent, node.name) not in self._numbers:
            self._numbers[parent, node.name] = len(self.tallies)
            self.tallies.append(self.tallies[parent].child(node.name, node.category))
            self.parents.append(parent)
        return self._numbers[parent, node.name]


class Timeline:
    """The log of one thread."""

    def __init__(self, root: int) -> None:
        self.log = bytearray()
        self.root = root
        self.thread: threading.Thread | None = None
        """A library's own thread has none."""
        self.started_in: tuple[int, int] | None = None
        """The id of the thread that started this one, and the path that it was on."""


class Timelines(Probe):
    """The timelines of a process, by the system's id of each thread, and the probe that writes them."""

    has_gpu_time = True

    def __init__(self) -> None:
        self.restart()

    def restart(self, is_kept: bool = True) -> None:
        """Start afresh, as in a forked child. Logs that are not kept forget each entry, since nothing reads them."""
        self._is_kept = is_kept
        self.paths = Paths()
        self.by_thread: dict[int, Timeline] = {}
        self._local = threading.local()
        for thread in threading.enumerate():
            if thread.native_id and not isinstance(thread, threading._DummyThread):
                self._of(thread.native_id).thread = thread
        # A forked child has only this thread, which `threading` may still know by its id in the parent.
        if threading.get_ident() == threading.main_thread().ident:
            main = self._of(threading.get_native_id())
            main.root, main.thread = MAIN, threading.main_thread()
        elif main_id := threading.main_thread().native_id:
            self._of(main_id).root = MAIN

    def begin(self, node: Node) -> float:
        try:
            stack, log = callstacks.local.stack, self._local.log
        except AttributeError:
            stack, log = callstacks.current_stack(), self._own_log()
        number, stack.log = node.number or self.paths.number_of(node, stack), log
        now = perf_counter()
        log += entry(now, number, now)
        return now

    def end(self, began: float, frame: Frame, is_call: bool) -> None:
        stack = getattr(callstacks.local, "stack", None)
        if is_call and stack and stack.log is not None and (number := stack.top.node.number) is not None:
            stack.log += entry(frame.start + frame.seconds, number, began)
        else:
            self.follow(began if is_call else -began)

    def follow(self, cause: float = TASK_SWITCH) -> int | None:
        """Log the path that this thread is on now, and return it. A thread that never ran a timer has none."""
        now = perf_counter()
        try:
            log, stack = self._local.log, callstacks.local.stack
        except AttributeError:
            return None
        node = callstacks.running_node(stack)
        number = node.number
        if number is None:
            number = self.paths.number_of(node, stack)
        log += entry(now, number, cause)
        return number

    def note_start(self, thread: threading.Thread, path: int | None) -> None:
        """The running thread, on this path, has started another."""
        if thread.native_id and self._is_kept:
            timeline = self._of(thread.native_id)
            timeline.thread = thread
            timeline.started_in = None if path is None or path in ROOTS else (threading.get_native_id(), path)

    def is_empty(self) -> bool:
        return not any(timeline.log for timeline in list(self.by_thread.values()))

    def backlog(self) -> int:
        """About how many entries wait to be read. A thread's first entry stands for the memory of its timeline."""
        return sum(len(timeline.log) // ENTRY.size + 20 for timeline in list(self.by_thread.values()))

    def _of(self, thread_id: int) -> Timeline:
        return self.by_thread.setdefault(thread_id, Timeline(OTHER_THREADS))

    def _own_log(self) -> MutableSequence[int]:
        log = self._local.log = self._of(threading.get_native_id()).log if self._is_kept else deque(maxlen=0)
        return log
