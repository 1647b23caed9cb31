"""Feeding `call_events` from `sys.setprofile`, for Python 3.11, which has no `sys.monitoring`."""

import _thread
import signal
import sys
import threading
import weakref
from opcode import opmap
from types import FrameType, FunctionType

import calltree.record.recordings as recordings
from calltree.errors import CalltreeError
from calltree.record.call_events import (
    end_open_calls,
    on_resume,
    on_return,
    on_start,
    on_yield,
    resume_with_delegators,
    timers_by_code,
)
from calltree.record.generators import SUSPENDS
from calltree.record.interrupts import guarded_from_entry

_LOST = "threads in which Python dropped the hook that instruments, after an error in it or for another profiler"

_hook_of_main_thread: weakref.ref[FunctionType] | None = None
_thrown_at: dict[int, int] = {}
"""For the id of each running generator's frame that was resumed by an exception, the offset of the yield."""


def listen() -> None:
    """Observe this thread and those that start from now on."""
    global _hook_of_main_thread
    if sys.getprofile() is not None:
        raise CalltreeError("before Python 3.12, nothing can be instrumented while another profiler runs")
    # Only Python holds this copy, so it dies when another profiler takes its place.
    hook = FunctionType(_on_event.__code__, globals())
    if _is_main_thread():
        _hook_of_main_thread = weakref.ref(hook, _note_loss)
    threading.setprofile(_HookOfNewThreads())
    sys.setprofile(hook)


class _HookOfNewThreads:
    """A thread installs this if it is true. gevent's threads are greenlets, and must keep the hook they find."""

    def __bool__(self) -> bool:
        return sys.getprofile() is None

    def __call__(self, frame: FrameType, event: str, value: object) -> object:
        sys.setprofile(_on_event)
        return _on_event(frame, event, value)


def stop() -> None:
    global _hook_of_main_thread
    _hook_of_main_thread = None
    recordings.lasting_losses.discard(_LOST)
    threading.setprofile(None)
    if getattr(sys.getprofile(), "__code__", None) is _on_event.__code__:
        sys.setprofile(None)


@guarded_from_entry
def _on_event(frame: FrameType, event: str, value: object) -> object:
    """Resuming is reported as a call and yielding as a return, so the instruction must tell them apart."""
    try:
        if event == "call":
            code = frame.f_code
            if id(code) in timers_by_code:
                timer = timers_by_code[id(code)]
                if timer is None or timer.is_switched_off:
                    return None
            if code.co_flags & SUSPENDS:
                _on_entry_of_generator(frame)
            else:
                on_start(code, 0, frame)
        elif event == "return":
            code = frame.f_code
            timer = timers_by_code.get(id(code))
            if timer is None or (timer.is_switched_off and not code.co_flags & SUSPENDS):
                return None
            if code.co_flags & SUSPENDS and _is_yielding(frame, value):
                on_yield(code, 0, value, frame)
            else:
                on_return(code, 0, value, frame)
                if timer.is_switched_off and code.co_flags & SUSPENDS:
                    # If it caught a throw, what delegated to it goes on without an event.
                    resume_with_delegators(frame.f_back)
    except BaseException as error:
        # Python drops a hook that raises. Ctrl-C can be put off until the program runs again, and nothing else can.
        is_ctrl_c = type(error) is KeyboardInterrupt and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if is_ctrl_c and _is_main_thread():
            if event == "return":
                _on_event(frame, event, value)
            return _LateInterrupt()
        _note_loss()
        raise
    return None


class _LateInterrupt:
    """Python discards what a hook returns, and so interrupts the program once the hook is done."""

    __del__ = staticmethod(_thread.interrupt_main)


def _on_entry_of_generator(frame: FrameType) -> None:
    """A generator that is closed or thrown into before it has started makes no call."""
    code = frame.f_code
    instruction, argument = code.co_code[frame.f_lasti : frame.f_lasti + 2]
    if instruction == opmap["RESUME"] and not argument:
        on_start(code, 0, frame)
    elif instruction != opmap["RETURN_GENERATOR"]:
        if instruction != opmap["RESUME"]:
            resume_with_delegators(frame)
        on_resume(code, 0, frame)
        timer = timers_by_code.get(id(code))
        if instruction == opmap["YIELD_VALUE"] and timer and not timer.is_switched_off:
            _thrown_at[id(frame)] = frame.f_lasti


def _is_yielding(frame: FrameType, value: object) -> bool:
    """An exception that is thrown in and not caught leaves the frame at the same yield, with None for a value."""
    is_unwinding = _thrown_at.pop(id(frame), None) == frame.f_lasti and value is None
    return frame.f_code.co_code[frame.f_lasti] == opmap["YIELD_VALUE"] and not is_unwinding


def _is_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def _note_loss(_hook: object = None) -> None:
    global _hook_of_main_thread
    if _is_main_thread():
        _hook_of_main_thread = None
        recordings.lasting_losses.add(_LOST)
    recordings.note_loss(_LOST)
    end_open_calls()
