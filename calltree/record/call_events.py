"""What happens when an instrumented function starts, yields, resumes or ends.

The calls go on the same stacks as those of decorators and regions. The handlers have the signatures that
`sys.monitoring` asks for, and `profile_hook` also gives them the Python frame. They return `_DISABLE` for a function
that is not timed, after which `sys.monitoring` no longer reports that place in the code.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR, CO_ITERABLE_COROUTINE
from math import inf
from opcode import opname
from types import CodeType, FrameType
from typing import Any

import calltree.record.callstacks as callstacks
from calltree.record.frames import Anchor, Frame, Span, Stack, Timer, TimerKind
from calltree.record.generators import SUSPENDS, Suspendable
from calltree.record.gpu.probes import probe_for
from calltree.record.interrupts import guarded_from_entry
from calltree.record.locations import location_of, source_of
from calltree.record.tallies import OBSERVED

SHORT_SECONDS = 20e-6
"""A call is short if its own time and a share of the time in its timed callees add up to less than this."""
CALLEES_SHARE = 0.1
"""Without this, a chain of functions that only pass work on would cost far more to time than any one of them."""
TRIAL_CALLS = 100
"""A function switches off once its calls have fallen short by as much as this many empty calls would."""

Choose = Callable[[CodeType, dict[str, Any]], tuple[str, bool] | None]
"""Given code and its globals: the name to time it under and whether to keep every call, or None to leave it alone."""

_COST_OF_STRETCH = 4
"""Timing a stretch of a generator costs about as much as timing this many calls."""
_NOT_SHARED = 1 - CALLEES_SHARE
_AWAITS = CO_COROUTINE | CO_ITERABLE_COROUTINE
_DISABLE = getattr(getattr(sys, "monitoring", None), "DISABLE", None)


class _ObservedTimer(Timer):
    __slots__ = ("credit",)

    is_observed = True

    def __init__(self, name: str, code: CodeType, keeps_every_call: bool) -> None:
        super().__init__(name + OBSERVED, TimerKind.FUNCTION, probe=probe_for(None), location=location_of(code))
        self.key = f"observed {id(self)} {self.key}"
        self.restart_warmup()
        # Long calls add to this, and short ones take away. GPU work can be long though its launch is short.
        self.credit = inf if keeps_every_call or self.probe else TRIAL_CALLS * SHORT_SECONDS


_choose: Choose | None = None
_by_name: dict[str, _ObservedTimer] = {}
# Code is known by its id, since hashing it is slow and equal code can come from different files.
timers_by_code: dict[int, _ObservedTimer | None] = {}
_of_plain_functions: dict[int, _ObservedTimer] = {}
_code_references: dict[int, object] = {}
_suspendable_calls: dict[int, Suspendable] = {}
"""The calls of generators and coroutines that have started, by the id of their Python frame."""


def choose_by(choose: Choose) -> None:
    """Time the functions that are chosen. Those that were left alone so far are looked at again."""
    global _choose
    _choose = choose
    for key in [key for key, timer in list(timers_by_code.items()) if timer is None]:
        timers_by_code.pop(key, None)


def forget() -> None:
    global _choose
    _choose = None
    for timer in _by_name.values():
        timer.is_switched_off = False
    for table in (_by_name, timers_by_code, _of_plain_functions, _code_references, _suspendable_calls):
        table.clear()


def end_open_calls() -> None:
    """End the running code's instrumented calls, whose returns will not be reported."""
    stack = callstacks.current_stack()
    frames = [frame for frame in stack.frames() if frame.timer.is_observed]
    callstacks.cut(stack, frames, callstacks.clock())


def _timer_of(frame: FrameType) -> _ObservedTimer | None:
    code = frame.f_code
    key = id(code)
    if key in timers_by_code:
        return timers_by_code[key]
    timer = None
    if chosen := _choose and _choose(code, frame.f_globals):
        name, keeps_every_call = chosen
        timer = _by_name.get(name) or _by_name.setdefault(name, _ObservedTimer(name, code, keeps_every_call))
        if not code.co_flags & SUSPENDS:
            _of_plain_functions[key] = timer
    tables = (timers_by_code, _of_plain_functions, _code_references)
    _code_references[key] = weakref.ref(code, lambda _: [table.pop(key, None) for table in tables])
    timers_by_code[key] = timer
    return timer


def on_start(code: CodeType, _offset: int, frame: FrameType | None = None) -> object:
    timer = _of_plain_functions.get(id(code))
    if timer is not None:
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
                return None
    return _start(frame or sys._getframe(1))


def _start(frame: FrameType) -> object:
    timer = _timer_of(frame)
    if timer is None or timer.is_switched_off:
        return _DISABLE
    stack, code = callstacks.current_stack(), frame.f_code
    # A path that has been timed before is not beneath the function's decorator.
    if timer.key not in stack.top.children and _is_under_its_decorator(stack, code):
        _suspendable_calls.pop(id(frame), None)
    elif code.co_flags & SUSPENDS:
        call = _suspendable_calls[id(frame)] = Suspendable(Span(timer, is_warmup=False))
        callstacks.resume(call.span)
        call.began_in_task = stack.in_task
    else:
        callstacks.begin(timer)
    return None


def _is_under_its_decorator(stack: Stack, code: CodeType) -> bool:
    """Other decorators may lie between `timed` and the function, with calls and regions of their own."""
    decorator = next((frame.timer for frame in stack.frames() if frame.timer.source), None)
    return decorator is not None and _is_decorator_of(decorator, code)


def _is_decorator_of(timer: Timer, code: CodeType) -> bool:
    return timer.source is not None and timer.source == source_of(code)


def on_return(code: CodeType, _offset: int, _value: object, frame: FrameType | None = None) -> object:
    # If an interrupt strikes here, Python goes on to report that it unwinds the function, and the call ends then.
    now = callstacks.clock()
    try:
        stack = callstacks.local.stack
    except AttributeError:
        stack = callstacks.current_stack()
    top = stack.top
    timer = _of_plain_functions.get(id(code))
    if (
        timer is None
        or top.timer is not timer
        or not top.fast_key
        or (stack.waiting and stack.identify() is not stack.owner)
    ):
        return _end(frame or sys._getframe(1), now)
    stack.top = outer = top.outer
    top.outer = None
    top.seconds = seconds = now - top.start
    outer.in_callees += seconds
    timer.credit += seconds - top.in_callees * _NOT_SHARED - SHORT_SECONDS
    top.in_callees = 0.0
    if seconds < top.shortest or seconds > top.longest:
        top.add(seconds, top.start)
    else:
        top.calls += 1.0
        top.time += seconds
        top.squares += seconds * seconds
    if timer.credit < 0.0:
        callstacks.switch_off(timer)
    return None


@guarded_from_entry
def on_unwind(code: CodeType, _offset: int, _error: object) -> None:
    try:
        if (timer := timers_by_code.get(id(code))) and not timer.is_switched_off:
            _end(sys._getframe(1), callstacks.clock())
    except BaseException:
        _end(sys._getframe(1), callstacks.clock())
        raise


def _end(frame: FrameType, now: float) -> object:
    code = frame.f_code
    timer = timers_by_code.get(id(code))
    if timer is None:
        return None
    if code.co_flags & SUSPENDS:
        call = _suspendable_calls.pop(id(frame), None)
        if call and (_is_innermost(call) or not (_is_returning(frame) and _gives_way(timer, call.span))):
            outer = _outer_to_charge(call)
            call.finish()
            _charge(timer, call.span, outer)
    elif not timer.is_switched_off:
        stack = callstacks.current_stack()
        # There is no frame of ours if the call began before it was observed.
        for each in stack.frames():
            if each.timer is timer and not (each is not stack.top and _is_returning(frame) and _gives_way(timer, each)):
                outer = each.outer
                callstacks.end(stack, each, now)
                _charge(timer, each, outer)
            if each.timer is timer or _is_decorator_of(each.timer, code):
                break
    return _DISABLE if timer.is_switched_off else None


def on_yield(code: CodeType, _offset: int, value: object, frame: FrameType | None = None) -> object:
    timer = timers_by_code.get(id(code))
    call = _suspendable_calls.get(id(frame or sys._getframe(1)))
    if timer and call and call.span.timer is timer:
        flags = code.co_flags
        is_wait = bool(flags & _AWAITS) or (
            bool(flags & CO_ASYNC_GENERATOR) and type(value).__name__ != "async_generator_wrapped_value"
        )
        if is_wait and ((call.began_in_task and flags & _AWAITS) or callstacks.current_stack().in_task):
            # A task has a chain of its own, on which a call can stay while it waits.
            if call.span.node.is_top_level:
                timer.credit = inf  # Its overlap with other top-level calls is taken off the total, for good.
        elif is_wait or _is_innermost(call) or not _gives_way(timer, call.span):
            outer, call.counts_waits = _outer_to_charge(call), is_wait
            call.suspend()
            if is_wait:
                timer.credit = inf
            _charge(timer, call.span, outer)
        while delegator := call.delegator:
            call.delegator, call = None, delegator
            delegator.suspend()
    return _DISABLE if timer and timer.is_switched_off else None


def on_resume(code: CodeType, _offset: int, frame: FrameType | None = None) -> object:
    frame = frame or sys._getframe(1)
    timer = _timer_of(frame)
    if timer is None or timer.is_switched_off:
        return _DISABLE
    call = _suspendable_calls.get(id(frame))
    if call and call.span.timer is timer:
        if not call.span.outer:
            call.resume()
    elif code.co_flags & CO_GENERATOR:  # It started before it was observed.
        _start(frame)
    return None


def on_throw(code: CodeType, _offset: int, _error: object) -> None:
    if timers_by_code.get(id(code)):
        resume_with_delegators(sys._getframe(1))


def resume_with_delegators(frame: FrameType | None) -> None:
    """Resume a call that is thrown into, and those around it in `yield from` or `await`, which get no event."""
    calls = []
    while frame and (call := _suspendable_calls.get(id(frame))) and not call.span.outer:
        timer = call.span.timer
        if timer.is_switched_off or timer is not timers_by_code.get(id(frame.f_code)):
            break
        calls.append(call)
        frame = frame.f_back
    delegator = None
    for call in reversed(calls):
        call.resume()
        call.delegator, delegator = delegator, call


def _is_innermost(call: Suspendable) -> bool:
    """A quick check. It says no where the call's task has used no timer since it took over."""
    try:
        return callstacks.local.stack.top is call.span
    except AttributeError:
        return False


def _outer_to_charge(call: Suspendable) -> Frame | Anchor | None:
    """A stretch that includes a wait did not run inside the code that resumed it, and must not make that look short."""
    return None if call.counts_waits else call.span.outer


def _charge(timer: _ObservedTimer, frame: Frame, outer: Frame | Anchor | None) -> None:
    """Weigh a call, or a generator's stretch, that has just left its `outer` frame. `on_return` repeats this."""
    if outer:
        outer.in_callees += frame.seconds
    least = SHORT_SECONDS * _COST_OF_STRETCH if isinstance(frame, Span) else SHORT_SECONDS
    timer.credit += frame.seconds - frame.in_callees * _NOT_SHARED - least
    frame.in_callees = 0.0
    if timer.credit < 0.0 and not timer.is_switched_off:
        callstacks.switch_off(timer)


def _gives_way(timer: _ObservedTimer, frame: Frame) -> bool:
    """Switch off a function that returns or yields inside a region of its own, since that region has to run on."""
    stack = callstacks.current_stack()
    inner = None if stack.top is frame else callstacks.frames_inside(stack, frame)
    if not inner or all(each.timer.kind is TimerKind.FUNCTION for each in inner):
        return False
    callstacks.switch_off(timer, crosses_region=True)
    return True


def _is_returning(frame: FrameType) -> bool:
    """If not, an exception is passing through."""
    return opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN_")
