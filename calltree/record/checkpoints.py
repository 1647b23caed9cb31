"""When checkpoints are written: at an interval that the user chose, or else at one that keeps their cost small."""

import math
import time
from collections.abc import Callable

from calltree.errors import CalltreeError
from calltree.record.background import sleep, start_thread
from calltree.record.clocks import monotonic

DEFAULT_SECONDS = 30.0
_WAIT_PER_COST = 2000
"""By default the wait after a checkpoint is at least this many times its cost, which is then 0.05% of the run."""
_LONGEST_SLEEP = 86_400.0


def parse_interval(text: str) -> float:
    """The seconds between checkpoints. 0 turns them off."""
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise CalltreeError(f"the time between checkpoints must be a number of seconds, or 0 for none, not {text!r}")
    return seconds


def default_wait(cost: float) -> float:
    """The seconds until the next checkpoint, after one that took `cost` seconds."""
    return max(DEFAULT_SECONDS, _WAIT_PER_COST * cost)


class Schedule:
    """Calls a function again and again, in a thread of its own."""

    def __init__(self, action: Callable[[], None], prepare: Callable[[], None], delay: float = 0.0) -> None:
        """`prepare` does what the end of the run would do anyway, such as imports, and so counts as no cost."""
        self._action, self._prepare, self._delay = action, prepare, delay
        self._is_stopped = False

    def start(self, every: float | None) -> None:
        if every != 0:
            start_thread(lambda: self._run(every))

    def stop(self) -> None:
        self._is_stopped = True

    def _run(self, every: float | None) -> None:
        least = every or DEFAULT_SECONDS
        due = monotonic() + least + self._delay
        while not self._is_stopped:
            if (left := due - monotonic()) > 0:
                sleep(min(left, _LONGEST_SLEEP))
                continue
            self._prepare()
            # The processor's time is what the program loses. Most of the wall time is spent waiting for the GIL.
            before = time.thread_time()
            self._action()
            due += every or default_wait(time.thread_time() - before)
            if due < monotonic():
                due = monotonic() + least
