"""Timers for a stretch of code: `region` for a block, and `tic` with `toc`.

A Python call costs a tenth of a region, so the fast paths are written out in each of them rather than shared.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from math import inf
from typing import TYPE_CHECKING, Any, Self, SupportsFloat, TypeVar

import calltree.record.callstacks as callstacks
from calltree.errors import CalltreeError
from calltree.record.decorators import decorate
from calltree.record.frames import ENABLED, Frame, Probe, Timer, TimerKind, chain
from calltree.record.gpu.probes import GpuProbe, probe_for
from calltree.record.gpu.timelines import entry
from calltree.record.interrupts import guarded_from_entry
from calltree.record.locations import location_of_caller
from calltree.record.recordings import note_loss
from calltree.record.tallies import Location

Function = TypeVar("Function", bound=Callable[..., Any])

_TIC = TimerKind.TIC
_MOST_CACHED = 4096
"""Programs make up names such as `step 17` without end, so only this many timers are kept for reuse."""


class Stopwatch:
    """What `with region(...) as` gives. It belongs to one pass through the block."""

    __slots__ = ("seconds", "start")

    seconds: float
    start: float

    @property
    def elapsed(self) -> float:
        """The seconds that the block took, or has taken so far."""
        return self.seconds if hasattr(self, "seconds") else callstacks.clock() - self.start

    def __float__(self) -> float:
        return self.elapsed

    def __repr__(self) -> str:
        return f"Stopwatch(elapsed={self.elapsed})"


class Region:
    """A context manager and decorator. It keeps no state, so it serves every thread, task and level of recursion."""

    __slots__ = ("key", "timer")

    def __init__(self, timer: Timer) -> None:
        self.timer, self.key = timer, timer.key

    def __enter__(self) -> Stopwatch:
        try:
            stack = callstacks.local.stack
            outer = stack.top
            node = outer.children[self.timer.fast_key]
        except (AttributeError, KeyError):
            pass
        else:
            identify = stack.identify
            if identify() is stack.owner and node.outer is None:
                node.stopwatch = stopwatch = Stopwatch()
                node.start = stopwatch.start = callstacks.clock()
                node.outer = outer
                stack.top = node
                return stopwatch
        return self._begin()

    @guarded_from_entry
    def __exit__(self, _kind: object, _error: object, _traceback: object) -> None:
        try:
            now = callstacks.clock()
            stack = callstacks.local.stack
            top = stack.top
            if top.fast_key != self.key or (stack.waiting and stack.identify() is not stack.owner):
                top, frame = None, self._open_frame()
        except AttributeError:  # The block began before a fork, or in another thread.
            top, frame = None, self._open_frame()
        except BaseException:
            self._end(self._open_frame())
            raise
        if top is None:
            if frame:
                callstacks.finish(frame)
            return
        stack.top = top.outer
        top.outer = None
        top.stopwatch.seconds = top.seconds = seconds = now - top.start
        if seconds < top.shortest or seconds > top.longest:
            top.add(seconds, top.start)
            return
        top.calls += 1.0
        top.time += seconds
        top.squares += seconds * seconds

    def __call__(self, function: Function) -> Function:
        return self._decorate(function, None)

    def __reduce__(self) -> tuple[Any, ...]:
        return Region, (self.timer,)

    def _decorate(self, function: Function, amounts: dict[str, float] | None) -> Function:
        timer = self.timer
        return decorate(function, timer.name, timer.warmup, timer.category, timer.probe, timer.has_series, amounts)

    def _begin(self) -> Stopwatch:
        stopwatch = Stopwatch()
        frame = callstacks.begin(self.timer)
        frame.stopwatch, stopwatch.start = stopwatch, frame.start
        return stopwatch

    def _open_frame(self) -> Frame | None:
        """The innermost open block of this region. There is none if it ended with its function."""
        stack = callstacks.current_stack()
        if stack.top.timer.key == self.key:
            return next(stack.frames())
        # A block that began before greenlets were first seen is among the thread's own calls. One in a generator or a
        # fixture may have begun in another task.
        for strand in (stack.strand, stack.own, *stack.waiting):
            for frame in chain(stack.top_of(strand)):
                if frame.timer.key == self.key:
                    return frame
        # Only its own thread may change a stack, so a block that began in another one runs on.
        others = [frame for other in list(callstacks.stacks) for frame in (*other.frames(), *other.spans)]
        if any(frame.timer.key == self.key for frame in others):
            note_loss(f"passes through {self.timer.name!r} that ended in another thread, so that its time is too long")
        return None

    def _end(self, frame: Frame | None) -> None:
        if frame:
            callstacks.finish(frame)


class _RegionWithAmounts(Region):
    __slots__ = ("amounts",)

    def __init__(self, timer: Timer, amounts: dict[str, float]) -> None:
        super().__init__(timer)
        self.amounts = amounts

    @guarded_from_entry
    def __exit__(self, _kind: object, _error: object, _traceback: object) -> None:
        try:
            frame = self._open_frame()
        except BaseException:
            self._end(self._open_frame())
            raise
        if frame:
            callstacks.finish(frame)
            frame.node.add_amounts(self.amounts)

    def __call__(self, function: Function) -> Function:
        return self._decorate(function, self.amounts)

    def __reduce__(self) -> tuple[Any, ...]:
        return _RegionWithAmounts, (self.timer, self.amounts)


class _GpuRegion(Region):
    """Under CUPTI it writes the thread's timeline itself, since it has to cost less than waiting for a kernel."""

    __slots__ = ()

    def __enter__(self) -> Stopwatch:
        try:
            stack = callstacks.local.stack
            outer = stack.top
            node = outer.children[self.timer.warm_key]
        except (AttributeError, KeyError):
            pass
        else:
            identify = stack.identify
            if identify() is stack.owner and node.outer is None and node.number and stack.log is not None:
                node.stopwatch = stopwatch = Stopwatch()
                node.probe_state = node.start = stopwatch.start = now = callstacks.clock()
                stack.log += entry(now, node.number, now)
                node.outer = outer
                stack.top = node
                return stopwatch
        return self._begin()

    @guarded_from_entry
    def __exit__(self, _kind: object, _error: object, _traceback: object) -> None:
        try:
            now = callstacks.clock()
            stack = callstacks.local.stack
            top = stack.top
            if top.node is not top or top.timer.key != self.key or stack.waiting or stack.log is None:
                top, frame = None, self._open_frame()
            elif (number := top.outer.node.number) is None:
                top, frame = None, top
            else:
                stack.log += entry(now, number, top.probe_state)
        except AttributeError:  # The block began before a fork, or in another thread.
            top, frame = None, self._open_frame()
        except BaseException:
            self._end(self._open_frame())
            raise
        if top is None:
            if frame:
                callstacks.finish(frame)
            return
        stack.top = top.outer
        top.outer = None
        top.stopwatch.seconds = top.seconds = seconds = now - top.start
        if seconds < top.shortest or seconds > top.longest or top.call_times is not None:
            top.add(seconds, top.start)
            return
        top.calls += 1.0
        top.time += seconds
        top.squares += seconds * seconds


class _IdleRegion(Stopwatch):
    """With CALLTREE=0 a region records nothing, but programs may still use the seconds that it gives."""

    __slots__ = ()

    def __enter__(self) -> Self:
        self.start = callstacks.clock()
        return self

    def __exit__(self, *_: object) -> None:
        self.seconds = callstacks.clock() - self.start

    def __call__(self, function: Function) -> Function:
        return function


def region(
    name: str,
    *,
    warmup: int = 0,
    category: str | None = None,
    gpu: bool | None = None,
    series: bool = False,
    bytes: SupportsFloat | None = None,
    flop: SupportsFloat | None = None,
    items: SupportsFloat | None = None,
) -> Region:
    """Time a `with` block, or as a decorator a function. `with region(...) as r` gives `r.elapsed`, in seconds.

    `bytes`, `flop` and `items` state the work of one pass, and reports show their rates. The other options are those
    of `timed`.
    """
    options = (name, TimerKind.BLOCK, warmup, category, gpu, series)
    timer = _timers.get(options) or _new_timer(options, location_of_caller())
    stated = {"bytes": bytes, "flop": flop, "items": items}
    amounts = {metric: _checked(metric, amount) for metric, amount in stated.items() if amount is not None}
    if not ENABLED:
        return _IdleRegion()  # type: ignore[return-value]
    if amounts:
        return _RegionWithAmounts(timer, amounts)
    return _GpuRegion(timer) if isinstance(timer.probe, GpuProbe) else Region(timer)


if ENABLED and not TYPE_CHECKING:
    # The cache answers without a Python call.
    region = functools.lru_cache(maxsize=_MOST_CACHED)(region)


def _checked(metric: str, amount: SupportsFloat) -> float:
    if not hasattr(amount, "__float__") or not 0 <= float(amount) < inf:
        raise CalltreeError(f"{metric} must be a number that is 0 or more, not {amount!r}")
    return float(amount)


_Options = tuple[str, TimerKind, int, str | None, bool | None, bool]
_timers: dict[_Options | str, Timer] = {}
"""By their options. A tic that has none is also there by its name alone."""
# A timer that counts warm-up calls must outlast the caches, or it would start counting again.
_warmup_timers: dict[tuple[_Options, Probe | None], Timer] = {}


def _new_timer(options: _Options, location: Location | None) -> Timer:
    name, kind, warmup, category, gpu, series = options
    probe = probe_for(gpu)
    timer = _warmup_timers.get((options, probe)) or Timer(name, kind, warmup, category, probe, series, location)
    if len(_timers) >= _MOST_CACHED:
        _timers.clear()
    _timers[options] = timer
    if warmup:
        _warmup_timers[options, probe] = timer
    return timer


def tic(name: str, warmup: int = 0, category: str | None = None, gpu: bool | None = None, series: bool = False) -> None:
    """Begin a region that `toc` ends. The options are those of `timed`."""
    key = (name, _TIC, warmup, category, gpu, series) if warmup or category or gpu is not None or series else name
    try:
        timer = _timers[key]
    except KeyError:
        timer = _timers[key] = _new_timer((name, _TIC, warmup, category, gpu, series), location_of_caller())
    try:
        stack = callstacks.local.stack
        outer = stack.top
        node = outer.children[timer.fast_key]
    except (AttributeError, KeyError):
        pass
    else:
        identify = stack.identify
        if identify() is stack.owner and node.outer is None:
            node.start = callstacks.clock()
            node.outer = outer
            stack.top = node
            return
    callstacks.begin(timer)


def toc(name: str | None = None) -> float:
    """End the innermost `tic`, which must have this name if one is given. Return its duration in seconds."""
    now = callstacks.clock()
    try:
        stack = callstacks.local.stack
    except AttributeError:
        stack = callstacks.current_stack()
    top = stack.top
    if not top.tic or (name is not None and top.tic != name) or (stack.waiting and stack.identify() is not stack.owner):
        return _end_tic(name, now)
    stack.top = top.outer
    top.outer = None
    seconds: float = now - top.start
    top.seconds = seconds
    if seconds < top.shortest or seconds > top.longest:
        top.add(seconds, top.start)
        return seconds
    top.calls += 1.0
    top.time += seconds
    top.squares += seconds * seconds
    return seconds


def _end_tic(name: str | None, now: float) -> float:
    stack = callstacks.current_stack()
    timer = stack.top.timer
    if timer.kind is TimerKind.TIC and name in (None, timer.name):
        return callstacks.end(stack, next(stack.frames()), now)
    frames = list(callstacks.open_frames(stack))
    tics = [frame for frame in frames if frame.timer.kind is TimerKind.TIC]
    wanted = next((frame for frame in tics if name in (None, frame.timer.name)), None)
    call = "toc()" if name is None else f"toc({name!r})"
    if wanted is None and name in stack.cut_tics:
        return now - stack.cut_tics.pop(name)
    if wanted is None:
        hint = f"; the innermost open one is {tics[0].timer.name!r}" if tics else ""
        raise CalltreeError(f"{call} has no matching tic in this thread or task{hint}")
    # The toc may be inside a timed function that was called after the tic, but tics and blocks must nest.
    for frame in frames[: frames.index(wanted)]:
        if frame.timer.kind is not TimerKind.FUNCTION:
            raise CalltreeError(f"{call} came while {frame.timer.name!r}, which began inside it, is still open")
    return callstacks.end(stack, wanted, now)
