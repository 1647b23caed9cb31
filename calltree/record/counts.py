"""The tallies of many threads and processes, kept apart by their callers until they are read as tracks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import accumulate
from math import inf
from typing import Any

from calltree.record.callers import Path, Place
from calltree.record.tallies import Tally, all_beneath, merge, pack, paired, unpack

ALWAYS = (-inf, inf)
_FIRST_TRACKS = ("main", "threads", "processes")


class Work:
    """The calls at one place."""

    __slots__ = ("root", "workers")

    def __init__(self) -> None:
        self.root = Tally()
        # For each stack that counted them, this gives the times between which its process is known to have lived.
        self.workers: dict[str, tuple[float, float]] = {}

    def most_workers_at_once(self) -> int:
        changes = sorted((at, ends) for life in self.workers.values() for ends, at in enumerate(life))
        return max(accumulate(-1 if ends else 1 for _, ends in changes), default=0)


class Counts(dict[Place, Work]):
    def __missing__(self, place: Place) -> Work:
        work = self[place] = Work()
        return work

    def add(self, other: Counts) -> None:
        for place, work in other.items():
            merge(work.root, self[place].root)
            self[place].workers |= work.workers

    def subtract_open(self, calls: Counts) -> None:
        """Take away the time that open calls have run so far, which they will bring with them when they end."""
        for place, work in calls.items():
            for call, tally in paired(work.root, self[place].root):
                if call.unfinished:
                    tally.loose_time -= call.loose_time
                    tally.began_earlier = True
                if call.gpu:
                    tally.on_gpu().loose_time -= call.gpu.loose_time
                    tally.on_gpu().began_earlier = True

    def packed(self) -> list[Any]:
        """As plain lists, for another process."""
        return [[*place, pack(work.root), list(work.workers)] for place, work in self.items()]

    @staticmethod
    def unpacked(packed: list[Any], process: str, life: tuple[float, float]) -> Counts:
        counts = Counts()
        for track, path, tallies, stacks in packed:
            work = counts[Place(track, tuple(map(tuple, path)))]
            work.root, work.workers = unpack(tallies), {f"{process} {stack}": life for stack in stacks}
        return counts

    def tracks(self) -> dict[str, Tally]:
        """A tree for each track, with each place's calls beneath its caller.

        A root's loose time is that by which its top rows add up to more than they cover. It can be negative.
        """
        roots = {track: Tally() for track in (*_FIRST_TRACKS, *sorted(place.track for place in self))}
        for place, work in self.items():
            *_, top = roots[place.track], *_along(roots[place.track], place.path)
            for child in work.root.children.values():
                merge(child, top.child(child.name, child.category))
            if work.root.gpu:  # It says which engine measured the GPU time.
                roots[place.track].on_gpu().absorb(work.root.gpu)
        # A caller that has no call in this recording, such as one around a `with recording()` block, gets no row.
        # Nor does a function that has switched off, whose few timed calls count for nothing.
        off = {tally.name for tally in all_beneath(roots.values()) if tally.is_switched_off}
        shown = {place: _were_called(roots.values(), place.path, off) for place in self}
        for place, work in self.items():
            added_up, seconds = _sum_and_cover(work.root, off)
            seconds -= work.root.loose_time  # This is the overlap of its top-level calls.
            above = _along(roots[place.track], place.path)
            callers = [tally for tally, is_shown in zip(above, shown[place], strict=True) if is_shown and seconds > 0]
            for tally in callers:
                tally.loose_time += seconds
                tally.workers = max(tally.workers or 0, work.most_workers_at_once() if tally is callers[-1] else 0)
            if not callers:
                roots[place.track].loose_time += added_up - seconds
        return roots


def has_calls(tally: Tally) -> bool:
    return bool(tally.calls or tally.loose_calls or tally.loose_time)


def _along(root: Tally, path: Path) -> Iterator[Tally]:
    for name, category in path:
        root = root.child(name, category)
        yield root


def _were_called(roots: Iterable[Tally], path: Path, left_out: set[str]) -> list[bool]:
    """For each timer of a path, whether any track has a call of it there."""
    found, tallies = [], list(roots)
    for name, _ in path:
        tallies = [tally.children[name] for tally in tallies if name in tally.children]
        found.append(name not in left_out and any(map(has_calls, tallies)))
    return found


def _sum_and_cover(root: Tally, left_out: set[str]) -> tuple[float, float]:
    """The time of the top rows beneath a tally, and the same with the time by which their calls were outlived."""
    added_up = covered = 0.0
    pending = list(root.children.values())
    while pending:
        tally = pending.pop()
        seconds = tally.time + tally.loose_time
        if has_calls(tally) and tally.name not in left_out:
            added_up, covered = added_up + seconds, covered + seconds + tally.outlived
        elif tally.outlived:
            # It gets no row, so those beneath it move up. They may overlap, but cover what it and they did, less any
            # time of its own that has gone with a function that switched off.
            beneath, _ = _sum_and_cover(tally, left_out)
            added_up += beneath
            covered += min(seconds + tally.outlived, beneath if tally.name in left_out else inf)
        else:
            pending += tally.children.values()
    return added_up, covered
