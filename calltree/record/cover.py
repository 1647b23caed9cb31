"""The time that a thread's calls cover, where that is not the sum of its top-level calls.

It is less where top-level calls of several strands overlap. The root's loose time sums that overlap. It is more where
a call runs on after the top-level call above it has ended, as a task can. That top-level node's `outlived` sums this.

Only the outermost call of each strand matters. Those of the waiting strands stay as they are until the next switch, so
only the running strand's needs watching, and not always: see `needs_watching`.
"""

from __future__ import annotations

from calltree.record.frames import Anchor, Frame, Node, Stack, Strand


def needs_watching(stack: Stack, parent: Node | None) -> bool:
    """Whether an outermost call beneath this node changes the sums. If so, it may not take a fast path.

    A top-level call adds just its own time unless others wait. Any other call adds nothing if others wait.
    """
    return (parent is stack.root) == bool(stack.waiting)


def count_until(stack: Stack, now: float) -> None:
    """Bring the sums up to date. This must come before any change to the outermost calls, but the watched one's end."""
    notice_end(stack)
    _count(stack, stack.watched.node if stack.watched else None, now)


def notice_end(stack: Stack) -> None:
    """The fast paths do not report that the watched call has ended. Find out before its frame is used again."""
    if (frame := stack.watched) and not frame.outer:
        stack.watched = None
        _count(stack, frame.node, frame.start + frame.seconds)


def _count(stack: Stack, running: Node | None, until: float) -> None:
    seconds = until - stack.counted_until
    if seconds <= 0.0:
        return
    stack.counted_until = until
    top_level_calls = len(stack.waiting_at_top) + (running is not None and running.is_top_level)
    if top_level_calls:
        stack.root.loose_time += (top_level_calls - 1) * seconds
    elif node := running or stack.outliving:
        *_, top_level = node.lineage()
        top_level.outlived += seconds


def review(stack: Stack, changed: Strand) -> None:
    """Look at the outermost calls again, after a strand has begun to wait or has lost a call out of turn."""
    frame = _outermost(stack.top_of(changed))
    if frame and frame.node.is_top_level:
        stack.waiting_at_top.add(changed)
    else:
        stack.waiting_at_top.discard(changed)
    stack.waiting_at_top.discard(stack.strand)
    stack.watched = _outermost(stack.top)
    stack.outliving = next(reversed(stack.waiting)).top.node if stack.waiting and not stack.waiting_at_top else None
    if needs_watching(stack, stack.strand.anchor.node):
        stack.strand.anchor.children.clear()


def _outermost(top: Frame | Anchor) -> Frame | None:
    frame = None
    while top.outer:
        frame, top = top, top.outer
    return frame
