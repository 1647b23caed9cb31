"""Safeguards that let a program run on and end when its GPU is missing, broken or hung."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf

import calltree.record.callstacks as callstacks
import calltree.record.recordings as recordings
from calltree.errors import CalltreeWarning
from calltree.record.clocks import monotonic

NO_GPU_TIME = "GPU time is not recorded"

_PACKAGES = {"cupy": "CuPy", "llvmlite": "llvmlite"}
_said: set[str] = set()

_FIRST_PAUSE = 20e-6
_LONGEST_PAUSE = 2e-3

_deadline = inf


def explain(what: str, cause: str) -> None:
    """Warn, only once, that something which was asked for is not measured."""
    if what in _said:
        return
    _said.add(what)
    warnings.warn(f"{what}: {cause}", CalltreeWarning, stacklevel=1)


def reason_of(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and (package := _PACKAGES.get((error.name or "").partition(".")[0])):
        return f"{package} is not installed"
    # When CuPy fails to load, its message is a page long and has lines of = signs.
    return " ".join(word for word in str(error).split() if word.strip("="))[:300]


@contextmanager
def own_set_up() -> Iterator[None]:
    """Keep the time of a block, such as one that loads a library for us, out of the program's."""
    began = callstacks.clock()
    try:
        yield
    finally:
        recordings.leave_out(began)


def wait_for_device(condition: Callable[[], bool]) -> bool:
    """Poll, since a synchronising call would break a graph capture and ignore Ctrl-C. False means time ran out."""
    pause = _FIRST_PAUSE
    while not condition():
        if monotonic() >= _deadline:
            return False
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)
    return True


@contextmanager
def limit_waits(seconds: float) -> Iterator[None]:
    """Limit the waits of all threads, those under way too: a kernel that hangs must not cost the whole result."""
    global _deadline
    _deadline = monotonic() + seconds
    try:
        yield
    finally:
        _deadline = inf
