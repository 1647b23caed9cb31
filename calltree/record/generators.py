"""Calls that are suspended and resumed: generators, and coroutines outside asyncio and Trio.

A generator is one call, whose clock runs only while the generator does. Each stretch is counted beneath the code that
resumed it, so that the times of the callers still add up.
"""

from __future__ import annotations

import sys
import types
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR
from typing import Any

import calltree.record.callstacks as callstacks
from calltree.record.frames import Frame, Span, Stack, Timer

SUSPENDS = CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR


class Suspendable:
    """A call that can be set aside, together with the regions that are open inside it."""

    __slots__ = ("began_in_task", "counts_waits", "delegator", "inner", "span", "suspended_at")

    def __init__(self, span: Span, counts_waits: bool = False) -> None:
        self.span = span
        self.inner: list[Span] = []
        self.counts_waits = counts_waits
        self.began_in_task = False
        self.suspended_at = 0.0
        # This is the call that a throw has passed through to reach this one. Python does not report its next yield.
        self.delegator: Suspendable | None = None

    def suspend(self) -> None:
        now = self.suspended_at = callstacks.clock()
        stack = callstacks.current_stack()
        inner = [] if stack.top is self.span else callstacks.frames_inside(stack, self.span)
        if inner is not None:
            self.inner = [_set_aside(stack, frame, now) for frame in inner][::-1]
            _set_aside(stack, self.span, now)

    def resume(self) -> None:
        for span in (self.span, *self.inner):
            callstacks.resume(span)
            if self.counts_waits:
                span.start = self.suspended_at
                _move_call(span)
        self.inner = []

    def finish(self) -> None:
        callstacks.finish(self.span)


def _move_call(span: Span) -> None:
    """Count a call in the row that gets its wait, since Twisted resumes a coroutine away from where it began."""
    if span.counted_in and span.counted_in is not span.node:
        span.counted_in.loose_calls -= 1.0
        span.node.loose_calls += 1.0
        span.counted_in = span.node


def _set_aside(stack: Stack, frame: Frame, now: float) -> Span:
    """Count the stretch that a frame has run, and return the span to resume."""
    seconds = callstacks.pop(stack, frame, now, is_call=False)
    frame.node.loose_time += seconds
    frame.node.resumes += 1.0
    if isinstance(frame, Span):
        span = frame
    else:
        span = Span(frame.timer, is_warmup=False)
        span.stopwatch, frame.stopwatch = getattr(frame, "stopwatch", None), None
    span.earlier += seconds
    if not span.counted_in:
        span.counted_in = frame.node
        frame.node.loose_calls += 1.0
    return span


@types.coroutine
def drive(
    timer: Timer, generator: Generator[Any, Any, Any] | Coroutine[Any, Any, Any], counts_waits: bool = False
) -> Generator[Any, Any, Any]:
    """Do as `yield from generator` does, and time it. `counts_waits` includes the time for which it is suspended."""
    call = Suspendable(Span(timer, False), counts_waits)
    send: Callable[[Any], Any] = generator.send
    # A value passes through a list, so that no local variable keeps a large one alive while the generator waits.
    passing: list[Any] = []
    sent: Any = None
    try:
        span = call.span = callstacks.begin_span(timer)
        step, stack, node = send, callstacks.current_stack(), span.node
        key = None if counts_waits or span.is_warmup else timer.fast_key
        while True:
            try:
                passing.append(step(sent))
            except StopIteration as stop:
                return stop.value
            sent = None
            # This and the block at the end are `suspend` and `resume`, written out for the usual case.
            if stack.top is span and key and span.counted_in and span.outer:
                span.seconds = seconds = callstacks.clock() - span.start
                stack.top = span.outer
                span.outer = None
                span.earlier += seconds
                node.loose_time += seconds
                node.resumes += 1.0
                is_plain = True
            else:
                call.suspend()
                is_plain = not call.inner
            try:
                sent = yield passing.pop()
                step = send
            except BaseException as error:  # This passes on close() too, which only throws GeneratorExit.
                sent, step = error, generator.throw
            try:
                stack = callstacks.local.stack
                outer, identify = stack.top, stack.identify
                is_plain = is_plain and outer.children[key] is node and identify() is stack.owner
            except (AttributeError, KeyError):
                is_plain = False
            if is_plain:
                span.start = callstacks.clock()
                span.outer = outer
                stack.top = span
            else:
                call.resume()
                stack, node = callstacks.current_stack(), span.node
    finally:
        sent = None  # An exception would otherwise be in a cycle with this frame.
        callstacks.finish(call.span)


def first_step(generator: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Start an asynchronous generator hidden from the event loop, which would close it while its wrapper does too."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
