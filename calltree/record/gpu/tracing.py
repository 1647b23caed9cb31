"""The default engine: GPU time from CUPTI's records of every kernel, copy and memset.

A thread in the background reads the records as they come back, and settles them so that memory stays bounded. Reading
a recording waits for the rest.
"""

from __future__ import annotations

import _thread
import asyncio
import atexit
import os
import sys
import threading
import time
from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

import calltree.record.recordings as recordings
import calltree.record.trio_runs as trio_runs
from calltree.record.clocks import monotonic, monotonic_ns, since_epoch_ns
from calltree.record.gpu.cupti import Cupti, CuptiError, Mark
from calltree.record.gpu.details import Roots
from calltree.record.gpu.safeguards import wait_for_device
from calltree.record.gpu.timelines import THREAD_START, Timelines
from calltree.record.patches import wrap

if TYPE_CHECKING:
    from calltree.record.gpu.ledger import Ledger

_PAUSE_SECONDS = 0.25
"""The thread does not wake for each buffer, since taking turns at the GIL slows the launches of the program."""
_BACKLOG = 100_000
"""So many records and entries are worth settling in the background."""
_SECONDS_BEFORE_DOUBT = 1.0
_TAKEN = "another profiler"


class _TrioSteps:
    """An instrument that logs each change of Trio's running task."""

    def __init__(self, timelines: Timelines) -> None:
        self._timelines = timelines

    def before_task_step(self, _task_or_timeout: object) -> None:
        self._timelines.follow()

    before_io_wait = before_task_step


class Tracer:
    def __init__(self, cupti: Cupti, with_leaves: bool) -> None:
        self.timelines = Timelines()
        self.borrower: str | None = None
        """The profiler that has CUPTI in our place."""
        self._cupti, self._with_leaves = cupti, with_leaves
        self._is_on = self._is_paused_for_fork = self._is_exiting = self._may_share = False
        self._lock = threading.RLock()
        self._since = monotonic_ns()
        self._mark: Mark | None = None

    @cached_property
    def _ledger(self) -> Ledger:
        # numpy loads no sooner than this, since a program may first set its environment variables.
        from calltree.record.gpu.ledger import Ledger
        from calltree.record.gpu.records import Reader

        return Ledger(self.timelines, Reader(self._cupti.functions, self._with_leaves), self._with_leaves, self._since)

    def start(self, may_share: bool = False, borrower: str | None = None) -> None:
        """Begin to trace, or wait for the `borrower` that is tracing now."""
        if not borrower:
            self._cupti.start(may_share)
        self._is_on, self._may_share, self.borrower = not borrower, may_share, borrower
        recordings.device_sources.append(self.wait_and_count)
        recordings.device_polls.append(self.count_finished)
        self.timelines.follow()

    def serve_the_process(self) -> None:
        """Follow the process's threads, tasks and forks from now on, and read records in the background."""
        if "numpy" in sys.modules:  # Loading the rest now counts as set-up. Later it would hold up some timer.
            import_module("calltree.record.gpu.ledger")
        # `threading` does not know this thread, so a program that joins all its threads does not wait for it.
        _thread.start_new_thread(self._keep_reading, ())
        atexit.register(self._at_exit)
        os.register_at_fork(
            before=self._before_fork, after_in_parent=self._after_fork, after_in_child=self._after_fork_in_child
        )
        self.follow_threads_and_tasks()

    def follow_threads_and_tasks(self) -> None:
        timelines = self.timelines

        def run_in_its_region(run: Callable[[Any], None], handle: Any) -> None:
            handle._context.run(timelines.follow)
            try:
                run(handle)
            finally:
                timelines.follow()

        def start_from_here(start: Callable[[Any], None], thread: threading.Thread) -> None:
            # The lock keeps the new thread's first launches from being taken for those of a library's own thread.
            with self._lock:
                path = timelines.follow(THREAD_START)
                start(thread)
                timelines.note_start(thread, path)

        wrap(asyncio.Handle, "_run", run_in_its_region)
        trio_runs.add_instrument(_TrioSteps(timelines))
        wrap(threading.Thread, "start", start_from_here)

    def wait_and_count(self, roots: Roots) -> None:
        if self._is_unused():
            return
        if self._is_on:
            self._drain()
        with self._lock:
            if self.borrower:
                self.skip_borrowed()
            self._ledger.move_to(roots)

    def count_finished(self, roots: Roots) -> None:
        """Count what is known without waiting for the device."""
        with self._lock:
            if self._is_unused():
                return
            if self._is_on:
                self._settle_if_back()
                self._mark = self._mark or self._cupti.mark()
                self._settle_if_back()
            self._ledger.move_to(roots)

    def lend(self, borrower: str) -> None:
        """Count what was launched so far, and leave CUPTI to another profiler."""
        if self._is_on:
            self._drain()
            with self._lock:
                self._is_on, self._mark, self.borrower = False, None, borrower
                self._cupti.stop()
                self._read_returned()
        elif self.borrower:  # It could not be taken back, or the profiler was warming up when we started.
            self.skip_borrowed()

    def skip_borrowed(self) -> None:
        """Give up the time for which CUPTI has been lent so far."""
        with self._lock:
            self._skip(monotonic_ns(), self.borrower or _TAKEN)

    def take_back_with(self, result: Any, until: int) -> None:
        """Take CUPTI back from PyTorch's profiler, and count what that recorded until this moment."""
        with self._lock:
            borrower = self.borrower or _TAKEN
            self.take_back()
            try:
                records = self._ledger.reader.of_torch_events(result.events(), since_epoch_ns() - monotonic_ns())
            except AttributeError:  # It failed, or is of a release whose events say less.
                records = None
            if not (records and self._ledger.settle_borrowed(*records, until)):
                self._skip(until, borrower)

    def take_back(self) -> None:
        with self._lock:
            if self.borrower:
                self._ledger.reader.forget_addresses()
                try:
                    self._cupti.start(may_share=True)
                except CuptiError:
                    return  # It stays lent, and each reading says so.
                self._cupti.count_dropped()  # These were the borrower's.
                self._is_on, self._may_share, self.borrower = True, True, None

    def _is_unused(self) -> bool:
        """Whether neither a timer nor CUDA has run yet, so that there is no reason to load numpy."""
        return "_ledger" not in vars(self) and self.timelines.is_empty() and not self._cupti.has_cuda_started()

    def _drain(self) -> None:
        """Wait for all that was launched so far, and count it."""
        self._settle_after_waiting()
        with self._lock:
            has_strays = self._ledger.has_strays
        if has_strays:
            time.sleep(0.01)  # Their launches may be about to return.
            self._settle_after_waiting()

    def _settle_after_waiting(self) -> None:
        cupti = self._cupti
        mark, doubt_at = cupti.mark(), monotonic() + _SECONDS_BEFORE_DOUBT

        def is_over() -> bool:
            nonlocal doubt_at
            with self._lock:
                if not self._is_on:
                    return True
                cupti.flush()
                self._read_returned()
                if not cupti.is_back(mark) and monotonic() > doubt_at:
                    doubt_at = float("inf")
                    cupti.is_ours()
                return cupti.is_back(mark) or cupti.has_cuda_failed()

        wait_for_device(is_over)
        with self._lock:
            if self._is_on:
                if not cupti.is_back(mark):
                    cupti.flush(is_forced=True)
                    self._read_returned()
                self._settle(mark)

    def _settle_if_back(self) -> None:
        if self._mark:
            self._cupti.flush()
            self._read_returned()
            if self._cupti.is_back(self._mark):
                self._settle(self._mark)

    def _settle(self, mark: Mark) -> None:
        if self._mark and self._mark.time <= mark.time:
            self._mark = None
        dropped = self._cupti.count_dropped()
        recordings.note_loss("records of kernels and copies were dropped by CUPTI", dropped)
        if mark.has_heartbeat and self._ledger.lacks_heartbeat(mark.time) and not dropped:
            self._skip(mark.time, _TAKEN)
        else:
            self._ledger.settle(mark.time)

    def _skip(self, until: int, borrower: str) -> None:
        if self._ledger.skip(until) or self._with_leaves:
            recordings.note_loss(f"times {borrower} had CUPTI, so that GPU time is missing")

    def _read_returned(self) -> None:
        self._cupti.read_returned(lambda *buffer: self._ledger.add(*self._ledger.reader.of_buffer(*buffer)))

    def _keep_reading(self) -> None:
        while not self._is_exiting:
            time.sleep(_PAUSE_SECONDS)
            with self._lock:
                if self._is_on and not self._is_exiting:
                    self.read_in_background()

    def read_in_background(self) -> None:
        self._read_returned()
        self._settle_if_back()
        records = self._ledger.backlog if "_ledger" in vars(self) else 0
        if not self._mark and records + self.timelines.backlog() >= _BACKLOG:
            self._mark = self._cupti.mark()

    def _at_exit(self) -> None:
        """Keep the background thread out of CUPTI while the process shuts that down."""
        with self._lock:
            self._is_exiting = True

    def _before_fork(self) -> None:
        """Detach CUPTI, or the child would wait for ever for its thread. Once CUDA has started, no child can use it."""
        self._lock.acquire()
        if self._is_on and not self._cupti.has_cuda_started():
            self._is_on, self._is_paused_for_fork, self._mark = False, True, None
            self._cupti.flush(is_forced=True)
            self._cupti.detach()

    def _after_fork(self) -> None:
        try:
            if self._is_paused_for_fork:
                self._is_paused_for_fork = False
                self._cupti.start(self._may_share)
                self._is_on = True
        finally:
            self._lock.release()

    def _after_fork_in_child(self) -> None:
        can_trace = self._is_paused_for_fork
        self._is_on = self._is_paused_for_fork = False
        self._lock, self._since, self._mark, self.borrower = threading.RLock(), monotonic_ns(), None, None
        vars(self).pop("_ledger", None)
        self.timelines.restart(is_kept=can_trace)
        if can_trace:
            self.start(self._may_share)
            _thread.start_new_thread(self._keep_reading, ())
