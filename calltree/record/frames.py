"""What a call stack is made of. A frame stands for one open call: it names its timer, its node and the frame around it.

The functions that push and pop frames are in `callstacks`. A frame is open for as long as it has an outer frame.
"""

from __future__ import annotations

import os
from asyncio import _get_running_loop
from collections.abc import Callable, Hashable, Iterator
from enum import IntEnum, auto
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from calltree.errors import CalltreeError
from calltree.model.category_names import CATEGORIES
from calltree.record.call_times import CallTimes
from calltree.record.tallies import Location, Tally


def is_set(variable: str, default: bool) -> bool:
    value = os.environ.get(variable, "").strip().lower()
    return value not in ("0", "off", "false", "no") if value else default


ENABLED = is_set("CALLTREE", default=True)


class TimerKind(IntEnum):
    FUNCTION = auto()
    """A plain function or a generator. Whatever was opened inside it ends with it."""
    BLOCK = auto()
    """A `with` block. Blocks can end out of order when a generator is suspended inside one."""
    TIC = auto()


class Probe:
    """Extra work for a timer, such as GPU timing. It is told when a call starts or resumes, and when it stops."""

    has_gpu_time = False
    recipe: tuple[Any, ...] = ()
    """A function and its arguments, which make the same probe in a process that unpickles this one."""

    def begin(self, node: Node) -> Any:
        """Return any state about this stretch of the call. The other methods get it back."""

    def end(self, state: Any, frame: Frame, is_call: bool) -> None:
        """The frame has left its stack. `is_call` says that the stretch was a whole call."""

    def so_far(self, state: Any) -> float:
        """The GPU time of a stretch that is still open."""
        return 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return self.recipe or (Probe, ())


class Timer:
    """The name and options under which calls are counted."""

    __slots__ = (
        "__weakref__", "_identity", "_started", "amounts", "category", "fast_key", "has_series",
        "is_switched_off", "key", "kind", "location", "name", "probe", "source", "warm_key", "warmup",
    )  # fmt: skip

    is_observed = False
    """Whether `instrument` made it. Such a timer must not change what the program's own timers do."""

    def __init__(
        self,
        name: str,
        kind: TimerKind,
        warmup: int = 0,
        category: str | None = None,
        probe: Probe | None = None,
        has_series: bool = False,
        location: Location | None = None,
        amounts: dict[str, float] | None = None,
    ) -> None:
        if not isinstance(name, str) or not name:
            raise CalltreeError(f"a timer's name must be some text, not {name!r}")
        if not isinstance(warmup, int) or warmup < 0:
            raise CalltreeError(f"warmup must be a number of calls, not {warmup!r}")
        if category is not None and category not in CATEGORIES:
            raise CalltreeError(f"there is no category {category!r}; the categories are {', '.join(CATEGORIES)}")
        self.name, self.kind, self.warmup, self.category = str.__str__(name), kind, warmup, category
        self.probe, self.has_series, self.location = probe, bool(has_series), location
        # These are the bytes, flop and items of each call of a decorated function.
        self.amounts = amounts
        # This is the `source_of` a decorated function, which `instrument` must not time a second time.
        self.source: object = None
        self.is_switched_off = False
        # The key is text, so that a function which is decorated anew on every pass still has one node.
        self.key = f"{kind.name} {category} {probe and id(probe)} {self.has_series} {amounts} {self.name}"
        self._identity = os.urandom(8) if warmup else None
        self.restart_warmup()
        if warmup:
            _WITH_WARMUP.add(self)

    @property
    def is_plain(self) -> bool:
        """Whether its calls need nothing but host time, which is all that the fast paths count."""
        return not (self.probe or self.has_series or self.amounts)

    def restart_warmup(self) -> None:
        self._started = count(1)
        self._set_keys(None if self.warmup else self.key)

    def _set_keys(self, key: str | None) -> None:
        # The fast paths find a node by these keys. None finds no node, so the call takes the general path.
        self.warm_key = key
        self.fast_key = key if self.is_plain else None

    def claim_warmup(self) -> bool:
        """Whether the call that is starting is one of the first `warmup`."""
        number = next(self._started)
        if number >= self.warmup:
            self._set_keys(self.key)
        return number <= self.warmup

    def __reduce__(self) -> tuple[Any, ...]:
        # joblib and Dask send a script's functions by value, wrapper and all.
        options = (self.name, self.kind, self.warmup, self.category, self.probe, self.has_series, self.location)
        return _unpickled_timer, (self._identity, *options, self.amounts), (None, {"source": self.source})


_WITH_WARMUP: WeakSet[Timer] = WeakSet()
_received: dict[bytes, Timer] = {}


def _unpickled_timer(identity: bytes | None, *options: Any) -> Timer:
    """A worker gets the same function with every batch of work, and must count its warm-up calls only once."""
    if identity is None:
        return Timer(*options)
    if identity not in _received:
        _received[identity] = Timer(*options)
        _received[identity]._identity = identity
    return _received[identity]


def restart_warmups() -> None:
    for timer in list(_WITH_WARMUP):
        timer.restart_warmup()


class Node(Tally):
    """One path in one thread. It also serves as the frame of one open call at a time, which spares making an object."""

    __slots__ = (
        "fast_key", "in_callees", "is_top_level", "node", "number", "outer", "parent", "probe_state", "seconds",
        "start", "stopwatch", "tic", "timer",
    )  # fmt: skip

    children: dict[object, Node]
    stopwatch: Any
    """What `with region(...) as` gave to the open call. Only the frames of blocks have one."""

    def __init__(self, name: str, category: str | None, timer: Timer, parent: Node | None) -> None:
        super().__init__(name, category)
        self.node = self
        self.timer = timer
        self.parent = parent
        self.is_top_level: bool = parent is not None and parent.parent is None
        self.location = timer.location
        self.outer: Frame | Anchor | None = None
        # These are the start and the duration of the last call that used this frame.
        self.start = self.seconds = 0.0
        # This is the time that the open call has spent in instrumented functions.
        self.in_callees = 0.0
        # These let the end of a block, and a toc, recognise their own frame with one comparison.
        is_plain = timer.is_plain
        self.fast_key = timer.key if is_plain else ""
        self.tic = timer.name if timer.kind is TimerKind.TIC and is_plain else ""
        # The timer's probe keeps its state about the open call here, and the kernel tracer its number for the path.
        self.probe_state: Any = None
        self.number: int | None = None
        if timer.probe and timer.probe.has_gpu_time:
            self.gpu = Tally()
        if timer.has_series:
            self.call_times = CallTimes()

    def lineage(self) -> Iterator[Node]:
        """This node and those above it, without the thread's root."""
        node, parent = self.node, self.parent
        while parent:
            yield node
            node, parent = parent, parent.parent

    def child_for(self, timer: Timer, is_warmup: bool) -> Node:
        key = (timer.key, "warm-up") if is_warmup else timer.key
        if key not in self.children:
            name, category = (f"{timer.name} [warm-up]", "warm-up") if is_warmup else (timer.name, timer.category)
            self.children[key] = Node(name, category, timer, self)
        return self.children[key]


class Span:
    """A frame that is an object of its own, for a call that cannot use its node as its frame."""

    __slots__ = (
        "children", "counted_in", "earlier", "in_callees", "is_warmup", "node", "outer", "probe_state", "seconds",
        "start", "stopwatch", "timer",
    )  # fmt: skip

    fast_key = tic = ""
    node: Node
    children: dict[object, Node]
    probe_state: Any
    start: float
    stopwatch: Any

    def __init__(self, timer: Timer, is_warmup: bool) -> None:
        self.timer = timer
        self.is_warmup = is_warmup
        self.outer: Frame | Anchor | None = None
        # A call that was suspended keeps the node that first counted it, and the seconds that it ran earlier.
        self.counted_in: Node | None = None
        self.earlier = self.in_callees = self.seconds = 0.0


Frame = Node | Span

_NO_TIMER = Timer("no timer", TimerKind.FUNCTION)


class Anchor:
    """What a chain of frames rests on. It is no call itself, and only names the node beneath which calls count."""

    __slots__ = ("children", "creator", "creator_start", "in_callees", "node")

    fast_key = tic = ""
    outer = None
    timer = _NO_TIMER

    def __init__(self, node: Node, creator: Frame | None = None, creator_start: float = 0.0) -> None:
        self.node, self.in_callees = node, 0.0
        # These are the children that the fast paths may use. The general path adds each when it is safe to.
        self.children: dict[object, Node] = {}
        # This is the call in which the task was created. Its start tells it from a later call with the same frame.
        self.creator, self.creator_start = creator, creator_start

    def open_creator(self) -> Frame | None:
        creator = self.creator
        return creator if creator and creator.outer and creator.start == self.creator_start else None


def chain(top: Frame | Anchor | None) -> Iterator[Frame]:
    """The frames from this one outwards."""
    while top and not isinstance(top, Anchor):
        yield top
        top = top.outer


class Strand:
    """One line of execution in a thread: a task, a greenlet, or the thread's own code."""

    __slots__ = ("anchor", "is_done", "top")

    def __init__(self, anchor: Anchor) -> None:
        self.anchor = anchor
        # This is up to date only while the strand waits. That of the running strand is `Stack.top`.
        self.top: Frame | Anchor = anchor
        self.is_done = False


class Stack:
    """The open calls of one thread, and the tree of nodes that its calls are counted in.

    `top` belongs to the strand that last used a timer. That strand is still running if `identify()` returns `owner`.
    """

    __slots__ = (
        "caller", "counted_until", "cut_tics", "identify", "in_task", "log", "outliving", "own", "owner", "root",
        "strand", "strands", "top", "track", "waiting", "waiting_at_top", "watched",
    )  # fmt: skip

    def __init__(self, track: str, caller: Hashable = None) -> None:
        self.track = track
        # This says who gave out the work that is counted here, as `callers` describes it.
        self.caller = caller
        self.root = Node("", None, _NO_TIMER, None)
        self.strand = self.own = Strand(Anchor(self.root))
        self.top: Frame | Anchor = self.own.anchor
        self.owner: object = None
        self.identify: Callable[[], object] = _get_running_loop
        self.in_task = False
        self.strands: WeakKeyDictionary[object, Strand] = WeakKeyDictionary()
        # These are the other strands that have open calls, as an ordered set.
        self.waiting: dict[Strand, None] = {}
        # This gives the start of each tic that was ended early, so that a late toc can still return a duration.
        self.cut_tics: dict[str, float] = {}
        # These are for `cover`: the waiting strands that are in a top-level call, or else a node in which one waits,
        # the outermost call of the running strand, and the time up to which they have been counted.
        self.waiting_at_top: set[Strand] = set()
        self.outliving: Node | None = None
        self.watched: Frame | None = None
        self.counted_until = 0.0
        # This is the thread's log in `gpu.timelines`, once CUPTI times a call here.
        self.log: Any = None

    def doubt_owner(self) -> None:
        """Have the next timer find out which strand is running, and choose `identify` again."""
        self.identify = object  # It returns a new object, which is no owner.

    def top_of(self, strand: Strand) -> Frame | Anchor:
        return self.top if strand is self.strand else strand.top

    def frames(self) -> Iterator[Frame]:
        """The open calls of the strand that last used a timer, innermost first."""
        return chain(self.top)

    @property
    def spans(self) -> list[Frame]:
        """The open calls of the other strands."""
        return [frame for strand in list(self.waiting) for frame in chain(strand.top)]

    def prune(self) -> None:
        """Forget every path that is not open, and that no task rests on."""
        anchors = [self.own.anchor, *(strand.anchor for strand in list(self.strands.values()))]
        in_use = [self.top, *self.frames(), *self.spans, *anchors]
        kept = {node for each in in_use for node in each.node.lineage()}
        for node in (self.root, *kept):
            for key, child in list(node.children.items()):
                if child not in kept and not (
                    child.is_switched_off and child.timer.is_switched_off and node is self.root
                ):
                    del node.children[key]
        for each in in_use:
            if isinstance(each, Anchor):
                each.children.clear()
