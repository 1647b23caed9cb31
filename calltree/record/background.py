"""The recorder's own threads, which a program should not notice, and waiting for other processes."""

import os
import signal
import sys
from collections.abc import Callable
from typing import Any

import calltree.record.callers as callers
from calltree.record.clocks import monotonic


def _unpatched(module: str, name: str) -> Any:
    """gevent may have replaced it by one that works in a greenlet, where our blocking reads would stop the program."""
    monkey = sys.modules.get("gevent.monkey")
    return monkey.get_original(module, name) if monkey else getattr(sys.modules[module], name)


start_new_thread, sleep = _unpatched("_thread", "start_new_thread"), _unpatched("time", "sleep")


def start_thread(function: Callable[[], object]) -> None:
    """Run a function in a thread that takes none of the program's signals, and whose calls are not recorded.

    `threading` does not know the thread, so a program that joins all its threads does not wait for it.
    """

    def run() -> None:
        callers.work_for(callers.RECORDER)
        function()

    if os.name != "posix":
        start_new_thread(run, ())
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        start_new_thread(run, ())
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def wait_until(condition: Callable[[], bool], seconds: float, first_pause: float = 0.02) -> bool:
    """Poll ever more slowly, since thousands of ranks may share a file system. False means that time ran out."""
    deadline, pause = monotonic() + seconds, first_pause
    while not condition():
        if (left := deadline - monotonic()) <= 0:
            return False
        sleep(min(pause, left))
        pause *= 1.5
    return True
