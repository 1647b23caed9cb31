"""The call stacks of this process, and the general way to begin and end a call, which is right everywhere.

The open calls of the running code are a chain from `Stack.top`; `strands` swaps that chain when another task or
greenlet takes its turn. Other modules read `clock` and `local` through this module on every use, because a fork or a
test replaces them.
"""

from __future__ import annotations

import sys
import threading
from asyncio import _get_running_loop
from collections.abc import Callable, Hashable, Iterator
from itertools import takewhile
from types import ModuleType

import calltree.record.cover as cover
from calltree.record.clocks import perf_counter
from calltree.record.frames import Anchor, Frame, Node, Span, Stack, Strand, Timer, TimerKind, chain
from calltree.record.interrupts import guarded_from_entry
from calltree.record.strands import follow, node_of_context

clock = perf_counter
running_loop: Callable[[], object] = _get_running_loop
local = threading.local()
stacks: list[Stack] = []
on_first_stack: list[Callable[[], None]] = []
find_caller: Callable[[], Hashable] = type(None)
"""Says who gave the running thread its work. A stack serves one such caller for good."""

_idle_stacks: dict[tuple[str, Hashable], list[Stack]] = {}


class _Lease:
    """A thread's hold on a stack. When the thread ends, the stack is freed for reuse, so that memory stays bounded."""

    def __init__(self, stack: Stack) -> None:
        self.stack, self.idle = stack, _idle_stacks

    def __del__(self) -> None:
        if self.idle is _idle_stacks:
            cut(self.stack, [*self.stack.frames(), *self.stack.spans], clock())
            self.stack.cut_tics.clear()
            self.idle[self.stack.track, self.stack.caller].append(self.stack)


def current_stack() -> Stack:
    """This thread's stack, showing the task or greenlet that is running."""
    stack: Stack | None = getattr(local, "stack", None)
    if stack is None:
        stack = local.stack = _claim_stack()
    identify = stack.identify
    # The cheapest check is blind to greenlets. One that it misses soon makes a new path, and so comes here.
    if identify() is not stack.owner or (identify is _get_running_loop and "greenlet" in sys.modules):
        follow(stack, clock(), current_stack)
    return stack


def stack_in_use() -> Stack | None:
    """The same, or None in a thread that has used no timer."""
    return current_stack() if hasattr(local, "stack") else None


def _claim_stack() -> Stack:
    track = "main" if threading.get_ident() == threading.main_thread().ident else "threads"
    caller = find_caller()
    try:
        stack = _idle_stacks.setdefault((track, caller), []).pop()
    except IndexError:
        stack = _new_stack(track, caller)
    stack.log = None
    stack.doubt_owner()
    if track != "main":
        local.lease = _Lease(stack)
    return stack


def release_stack() -> None:
    """Give up the running thread's stack, which has no open call. Its next call claims one for its caller then."""
    stack = vars(local).pop("stack", None)
    if stack and not vars(local).pop("lease", None):
        _idle_stacks[stack.track, stack.caller].append(stack)


def _new_stack(track: str, caller: Hashable) -> Stack:
    stacks.append(stack := Stack(track, caller))
    if stack is stacks[0]:
        for notify in on_first_stack:
            notify()
    return stack


def forget_stacks() -> None:
    """Start afresh in a forked child. The calls that it inherited end on the old stacks, which are never read."""
    global local, _idle_stacks
    inherited = open_frames(current_stack()) if hasattr(local, "stack") else ()
    tics = {frame.timer.name: frame.start for frame in inherited if frame.timer.kind is TimerKind.TIC}
    _idle_stacks = {}
    local = threading.local()
    stacks.clear()
    if tics:
        current_stack().cut_tics = tics


def isolated_copy(stack: Stack) -> ModuleType:
    """Imitate this module for a wrapper's fast path, so that its calls go to a stack that no recording reads."""
    module = ModuleType(__name__)
    vars(module).update(clock=perf_counter, local=threading.local(), finish=lambda _: None)
    module.local.stack, stack.identify, stack.top.children = stack, type(None), stack.root.children
    return module


def open_frames(stack: Stack) -> Iterator[Frame]:
    """The calls that are open around the running code, innermost first. Around a task are those that created it."""
    seen = set()
    top: Frame | Anchor | None = stack.top
    while top:
        if not isinstance(top, Anchor):
            seen.add(top)
            yield top
        top = top.outer or (top.open_creator() if isinstance(top, Anchor) else None)
    if stack.in_task:
        yield from (frame for frame in chain(stack.top_of(stack.own)) if frame not in seen)


def running_node(stack: Stack) -> Node:
    """The node beneath which the running code counts. Between tasks, the context says which task is next."""
    if stack is getattr(local, "stack", None):
        current_stack()
        if not stack.in_task and running_loop() is not None:
            return node_of_context(stack)
    return stack.top.node


def begin(timer: Timer) -> Frame:
    """Start a call beneath the running code."""
    stack = current_stack()
    outer = stack.top
    node = outer.children.get(timer.warm_key)
    if node is None:
        is_warmup = timer.warm_key is None and _is_warmup(stack, timer)
        node = _node_for(stack, timer, is_warmup)
        if is_warmup or (isinstance(outer, Anchor) and cover.needs_watching(stack, node.parent)):
            return _push(stack, Span(timer, is_warmup), node)
    if node.outer:
        return _push(stack, Span(timer, False), node)
    if timer.probe:
        node.probe_state = timer.probe.begin(node)
    node.start = clock()
    node.outer, stack.top = outer, node
    return node


def begin_span(timer: Timer) -> Span:
    """Start a call that may be suspended, and so needs a frame of its own."""
    span = Span(timer, timer.warm_key is None and _is_warmup(current_stack(), timer))
    resume(span)
    return span


def resume(span: Span) -> None:
    """Start a span's clock beneath the running code."""
    stack = current_stack()
    _push(stack, span, _node_for(stack, span.timer, span.is_warmup))


def _is_warmup(stack: Stack, timer: Timer) -> bool:
    """Claim a warm-up call if one is left. A recursive call belongs to the call above it, and claims none."""
    if not timer.warmup or any(frame.timer is timer for frame in open_frames(stack)):
        return False
    return timer.claim_warmup()


def _node_for(stack: Stack, timer: Timer, is_warmup: bool) -> Node:
    outer = stack.top
    if not isinstance(outer, Anchor):
        return outer.node.child_for(timer, is_warmup)
    parent = _without_repeats(outer.node, timer) if outer.creator and not outer.open_creator() else outer.node
    node = parent.child_for(timer, is_warmup)
    cover.notice_end(stack)
    if not is_warmup and parent is outer.node and not cover.needs_watching(stack, parent):
        outer.children[timer.key] = node
    return node


def _without_repeats(parent: Node, timer: Timer) -> Node:
    """Go back above the timer's last call, so that a task which schedules its successor does not deepen the tree."""
    return next((node.parent for node in parent.lineage() if node.timer.key == timer.key and node.parent), parent)


def _push(stack: Stack, span: Span, node: Node) -> Span:
    if span.timer.probe:
        span.probe_state = span.timer.probe.begin(node)
    now = clock()
    if stack.top is stack.strand.anchor and cover.needs_watching(stack, node.parent):
        cover.count_until(stack, now)
        stack.watched = span
    span.node, span.children, span.start = node, node.children, now
    span.outer, stack.top = stack.top, span
    return span


@guarded_from_entry
def finish(frame: Frame) -> None:
    """End a call now, even if an interrupt strikes meanwhile."""
    try:
        now = clock()
        stack = getattr(local, "stack", None)
        if stack is None or stack.top is not frame or stack.waiting:
            stack = current_stack()
        end(stack, frame, now)
    except BaseException:
        end(current_stack(), frame, clock())
        raise


def end(stack: Stack, frame: Frame, now: float) -> float:
    """End a call, and the open calls inside it that cannot outlive it. Return its duration."""
    if frame is not stack.top:
        inner = frames_inside(stack, frame)
        if inner is None:  # It was cut already, or began before a fork.
            return 0.0
        if frame.timer.kind is not TimerKind.FUNCTION:
            for each in inner:
                if each.timer.is_observed and not each.timer.is_switched_off:
                    switch_off(each.timer, crosses_region=True)
            inner = [each for each in inner if each.outer]
            inner = list(takewhile(lambda each: each.timer.kind is TimerKind.TIC or each.timer.is_switched_off, inner))
        cut(stack, inner, now)
    return _close(stack, frame, now)


def switch_off(timer: Timer, crosses_region: bool = False) -> None:
    """Stop timing a function. Readouts leave its rows out, so its time is its callers' from the first call on."""
    timer.is_switched_off, timer.fast_key = True, None
    stack = current_stack()
    node = stack.root.child_for(timer, is_warmup=False)
    node.is_switched_off, node.crosses_region = True, crosses_region
    drop_switched_off(stack)


def drop_switched_off(stack: Stack) -> None:
    """Take the calls of such functions off the running thread's stack, since their returns are no longer reported."""
    for frame in [frame for frame in (*stack.frames(), *stack.spans) if frame.timer.is_switched_off]:
        frame.node.loose_time += pop(stack, frame, clock(), is_call=False)


def frames_inside(stack: Stack, frame: Frame) -> list[Frame] | None:
    """The open calls within a frame, innermost first, or None if the frame is not open in this thread."""
    strand = _strand_with(stack, frame)
    if strand is None:
        return None
    return list(takewhile(lambda each: each is not frame, chain(stack.top_of(strand))))


def _strand_with(stack: Stack, frame: Frame) -> Strand | None:
    if not frame.outer:
        return None
    bottom: Frame | Anchor = frame
    while bottom.outer:
        bottom = bottom.outer
    if bottom is stack.strand.anchor:
        return stack.strand
    return next((strand for strand in stack.waiting if strand.anchor is bottom), None)


def cut(stack: Stack, frames: list[Frame], now: float) -> None:
    """End calls that were left open, and mark them as unfinished."""
    for frame in frames:
        seconds = _close(stack, frame, now)
        frame.node.unfinished = True
        if frame.timer.kind is TimerKind.TIC:
            stack.cut_tics[frame.timer.name] = now - seconds


def _close(stack: Stack, frame: Frame, now: float) -> float:
    counted_in = frame.counted_in if isinstance(frame, Span) else None
    seconds = pop(stack, frame, now, is_call=not counted_in)
    if isinstance(frame, Span) and counted_in:
        frame.node.loose_time += seconds
        seconds += frame.earlier
        counted_in.loose_calls -= 1.0
        counted_in.loose_time -= seconds
        counted_in.add(seconds, frame.start)
    else:
        frame.node.add(seconds, frame.start)
    if frame.timer.amounts:
        frame.node.add_amounts(frame.timer.amounts)
    if stopwatch := getattr(frame, "stopwatch", None):
        stopwatch.seconds, frame.stopwatch = seconds, None
    return seconds


def pop(stack: Stack, frame: Frame, now: float, is_call: bool) -> float:
    """Take a frame out of its chain, and return the seconds since its start. They are not counted yet."""
    seconds = frame.seconds = now - frame.start
    if frame is stack.top and frame.outer:
        stack.top, frame.outer = frame.outer, None
    else:
        _unlink(stack, frame, now)
    if frame.timer.probe:
        frame.timer.probe.end(frame.probe_state, frame, is_call)
    return seconds


def _unlink(stack: Stack, frame: Frame, now: float) -> None:
    """Take out a frame that may belong to a waiting strand, or have open calls inside it."""
    strand = _strand_with(stack, frame)
    if strand is None or frame.outer is None:
        return
    cover.count_until(stack, now)
    if inner := next((each for each in chain(stack.top_of(strand)) if each.outer is frame), None):
        inner.outer = frame.outer
    elif strand is stack.strand:
        stack.top = frame.outer
    else:
        strand.top = frame.outer
    frame.outer = None
    if strand is not stack.strand and strand.top is strand.anchor:
        del stack.waiting[strand]
    cover.review(stack, strand)
