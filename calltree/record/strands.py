"""Telling apart the tasks, of asyncio or Trio, and the greenlets that take turns in one thread.

Each is a strand with its own chain of open calls. A timer only checks that the strand which last used one is still
running. The cost of finding another is paid after a switch, and that of nesting a task when the task is created.
"""

from __future__ import annotations

import asyncio
import sys
from asyncio import _get_running_loop
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import calltree.record.cover as cover
from calltree.record.frames import Anchor, Node, Stack, Strand

# A new task inherits this. It is an anchor if our task factory saw the task being created, and else its creator.
_origin: ContextVar[Anchor | Strand | None] = ContextVar("calltree", default=None)
# These are of Trio's tasks, and of those that inherit nothing because they are given a context, as by `asyncio.Runner`.
_origins_of_tasks: WeakKeyDictionary[object, Anchor] = WeakKeyDictionary()

# `current_task` is compiled only from Python 3.12 on. Before, it looks the loop up in this dictionary.
_task_of: Callable[[Any], Any] = asyncio.current_task
if sys.version_info < (3, 12):
    _task_of = asyncio.tasks._current_tasks.get  # type: ignore[attr-defined]

trio_context: object = None
"""Where Trio keeps each thread's `runner` and running `task`, once it is imported."""


def follow(stack: Stack, now: float, current_stack: Callable[[], Stack]) -> None:
    """Make the stack show the strand that is running, and choose the cheapest check that it still is."""
    loop: Any = _get_running_loop()
    task = loop and _task_of(loop)
    trio_task = getattr(trio_context, "task", None)
    owner = task or trio_task or _running_greenlet()
    if owner is not stack.owner:
        strand = stack.own if owner is None else stack.strands.get(owner)
        if strand is None and task:
            strand = stack.strands[task] = _strand_of_new_task(stack, task)
            _origin.set(strand)
            task.add_done_callback(partial(_let_go, strand, current_stack))
            if not isinstance(factory := loop.get_task_factory(), _TaskFactory):
                loop.set_task_factory(_TaskFactory(factory, current_stack))
        elif strand is None and trio_task:
            strand = stack.strands[trio_task] = _strand_of_new_task(stack, trio_task)
        elif strand is None:
            # Nothing tells where a greenlet was spawned, so its calls are top-level ones.
            strand = stack.strands[owner] = Strand(Anchor(stack.root))
        _switch(stack, strand, owner, now)
    stack.in_task = task is not None or trio_task is not None
    if task:
        stack.identify = partial(_task_of, loop)
    elif owner is not None or stack.waiting or _may_switch_unseen():
        stack.identify = _running_strand
    else:
        stack.identify = _get_running_loop if loop is None else partial(_task_unless_stopped, loop)


def _may_switch_unseen() -> bool:
    """Whether another strand may take over although no asyncio loop runs."""
    return "gevent" in sys.modules or "eventlet" in sys.modules or hasattr(trio_context, "runner")


def node_of_context(stack: Stack) -> Node:
    origin = _origin.get()
    if isinstance(origin, Strand):
        origin = _anchor_at(stack, origin)
    node = None if origin is None else _in_tree(stack, origin.node)
    return stack.top.node if node is None or node is stack.root else node


def _running_strand() -> object:
    loop = _get_running_loop()
    return (loop and _task_of(loop)) or getattr(trio_context, "task", None) or _running_greenlet()


def _task_unless_stopped(loop: object) -> object:
    """None in a callback of this loop. Afterwards it is something else, so that the cheaper check comes back."""
    return _task_of(loop) if _get_running_loop() is loop else loop


def _running_greenlet() -> object:
    """The running greenlet, unless it is the thread's own."""
    try:
        greenlet = sys.modules["greenlet"].getcurrent()
    except (KeyError, AttributeError):
        return None
    return None if greenlet.parent is None else greenlet


def _switch(stack: Stack, strand: Strand, owner: object, now: float) -> None:
    old = stack.strand
    cover.count_until(stack, now)
    # There is no call until the switch is made, so no interrupt can leave it half done.
    old.top = stack.top
    if old.top is not old.anchor:
        stack.waiting[old] = None
    if strand in stack.waiting:
        del stack.waiting[strand]
    stack.strand, stack.top, stack.owner = strand, strand.top, owner
    cover.review(stack, old)


def _strand_of_new_task(stack: Stack, task: object) -> Strand:
    origin = _origin.get()
    if isinstance(origin, Strand) and origin.is_done and origin in stack.waiting:
        # A notebook runs each cell as a task in one context, and a tic may span cells.
        origin.is_done = False
        return origin
    origin = _origins_of_tasks.pop(task, origin)
    if isinstance(origin, Strand):
        origin = _anchor_at(stack, origin)
    node = None if origin is None else _in_tree(stack, origin.node)
    if origin is None or node is None or node is stack.root:
        return Strand(_anchor_at(stack, stack.own))
    return Strand(Anchor(node, origin.creator, origin.creator_start))


def _anchor_at(stack: Stack, strand: Strand) -> Anchor:
    """An anchor beneath the innermost call that is open in a strand."""
    top = stack.top_of(strand)
    if isinstance(top, Anchor):
        return Anchor(top.node, top.creator, top.creator_start)
    return Anchor(top.node, top, top.start)


def _in_tree(stack: Stack, node: Node) -> Node | None:
    """The node, or its successor if a reset has removed it. A node of another thread says nothing about this one."""
    lineage = list(node.lineage())
    if (lineage[-1].parent if lineage else node) is not stack.root:
        return None
    found = stack.root
    for each in reversed(lineage):
        found = found.child_for(each.timer, is_warmup=each.name != each.timer.name)
    return found


def _let_go(strand: Strand, current_stack: Callable[[], Stack], _task: object) -> None:
    """Leave a task that has ended, so that the stack does not keep its result alive."""
    strand.is_done = True
    current_stack()


class _TaskFactory:
    """It tells each new task which call created it, and leaves making the task to the program's factory, if any."""

    def __init__(self, factory: Any, current_stack: Callable[[], Stack]) -> None:
        self._factory, self._current_stack = factory, current_stack

    def __call__(self, loop: Any, coroutine: Any, **options: Any) -> Any:
        stack = self._current_stack()
        token = _origin.set(anchor := _anchor_at(stack, stack.strand))
        try:
            if self._factory is None:
                task = asyncio.tasks.Task(coroutine, loop=loop, **options)
            else:
                task = self._factory(loop, coroutine, **options)
        finally:
            _origin.reset(token)
        if options.get("context") is not None:
            _origins_of_tasks[task] = anchor
        return task

    def __getattr__(self, name: str) -> Any:
        # AnyIO recognises an eager factory by its attributes.
        return getattr(self._factory, name)


class TrioInstrument:
    """It does for Trio what the task factory does for asyncio. `own_stack` gives None if no timer was used."""

    def __init__(self, own_stack: Callable[[], Stack | None]) -> None:
        self._own_stack = own_stack

    def task_spawned(self, task: object) -> None:
        if stack := self._own_stack():
            _origins_of_tasks[task] = _anchor_at(stack, stack.strand)

    def before_run(self) -> None:
        if stack := self._own_stack():
            stack.doubt_owner()
