"""A readout: a recording as plain columns, which can be saved or sent without numpy."""

from collections.abc import Collection, Mapping
from math import inf, isclose, nan, sqrt
from typing import Any, TypedDict

from calltree.record.gpu.details import labels_and_notes
from calltree.record.tallies import OBSERVED, Location, Tally, all_beneath, merge

FIGURES = ("calls", "inclusive", "min", "max", "stdev", "first", "slowest_call", "resumes")
GPU_FIGURES = ("gpu_inclusive", "gpu_min", "gpu_max", "gpu_first")

_CROSSING = "Counted in their callers, since a region begins or ends in them but does not fit inside"
_CONCURRENT = "Top-level tasks ran at the same time: the total is the time that they cover, not their sum."
_OUTLIVED = "Some calls ran on after the top-level call above them had ended: the total includes that time."


class Readout(TypedDict):
    names: list[str]
    parents: list[int]
    track_ids: list[int]
    figures: list[float]
    """The values of `FIGURES` for the first row, then those for the second, and so on."""
    gpu: list[tuple[int, float, float, float, float]]
    """For each row whose GPU time was asked for, its position and the values of `GPU_FIGURES`."""
    gpu_details: list[tuple[int, dict[str, float]]]
    notes: list[str]
    categories: list[tuple[int, str]]
    unfinished: list[int]
    callers: list[tuple[int, int]]
    """For each row that stands for a caller in another track, its position and the number of its workers."""
    switched_off: list[str]
    """The functions that were too short to time, and so have no rows."""
    locations: dict[str, Location]
    amounts: list[tuple[int, dict[str, float]]]
    """For each row whose calls stated their bytes, flop or items, its position and the sums."""
    call_times: list[tuple[int, list[Any]]]
    """For each row that keeps the times of single calls, its position and those times, packed."""
    tracks: list[tuple[str, float | None]]
    """Each track's name, and its total where that is not the sum of its roots."""
    wall: float
    call_cost: float
    labels: dict[str, str]
    damage: list[str]


def to_readout(
    roots: Mapping[str, Tally], wall: float, call_cost: float, labels: dict[str, str], damage: Collection[str]
) -> Readout:
    """Make a row of each tally. Paths that saw no call are left out, and what ran beneath them moves up."""
    engine, notes = labels_and_notes(roots.values())
    switched_off, crossing = settle_names(roots.values())
    if crossing:
        notes = [*notes, f"{_CROSSING}: {', '.join(crossing)}."]
    readout = Readout(
        names=[], parents=[], track_ids=[], figures=[], gpu=[], categories=[], unfinished=[], callers=[], tracks=[],
        wall=wall, call_cost=call_cost, labels=engine | labels, damage=list(damage), gpu_details=[], notes=notes,
        switched_off=switched_off, locations={}, amounts=[], call_times=[],
    )  # fmt: skip
    for track, (name, root) in enumerate(roots.items()):
        total = 0.0
        pending = [(child, -1) for child in reversed(root.children.values())]
        while pending:
            tally, parent = pending.pop()
            if _has_figures(tally) or (tally.gpu and tally.gpu.calls):
                total += _inclusive(tally) if parent < 0 else 0.0
                parent = _add_row(readout, tally, parent, track)
            pending += [(child, parent) for child in reversed(tally.children.values())]
        covered = min(max(total - root.loose_time, 0.0), wall if name == "main" else inf)
        is_sum = isclose(covered, total, abs_tol=1e-9)
        readout["tracks"].append((name, None if is_sum else covered))
        if not is_sum and (note := _CONCURRENT if covered < total else _OUTLIVED) not in readout["notes"]:
            readout["notes"] = [note, *readout["notes"]]
    return readout


def settle_names(roots: Collection[Tally]) -> tuple[list[str], list[str]]:
    """Give instrumented functions the names of their rows, and take out those that have switched off anywhere.

    Return the names of those that were too short, and of those that cross a region.
    """
    tallies = all_beneath(roots)
    off = {tally.name for tally in tallies if tally.is_switched_off}
    crossing = {tally.name for tally in tallies if tally.crosses_region}
    taken = {tally.name for tally in tallies if _has_figures(tally)}

    def shown(name: str) -> str:
        plain = name.removesuffix(OBSERVED)
        return name if plain in taken else plain

    _splice(tallies, off)
    for tally in all_beneath(roots):
        tally.name = shown(tally.name)
    return sorted(map(shown, off - crossing)), sorted(map(shown, crossing))


def _splice(tallies: list[Tally], names: set[str]) -> None:
    """Take out the tallies with these names, and give their children to their callers."""
    # Children come before their parents here, so whatever moves up has been dealt with already.
    for tally in reversed(tallies) if names else ():
        for name in [name for name in tally.children if name in names]:
            for child in tally.children.pop(name).children.values():
                if child.name in tally.children:
                    merge(child, tally.children[child.name])
                else:
                    tally.children[child.name] = child


def _has_figures(tally: Tally) -> bool:
    return bool(tally.calls or tally.loose_calls or tally.loose_time)


def _add_row(readout: Readout, tally: Tally, parent: int, track: int) -> int:
    row = len(readout["names"])
    readout["names"].append(tally.name)
    readout["parents"].append(parent)
    readout["track_ids"].append(track)
    gpu = tally.gpu
    if gpu and not _has_figures(tally):
        # A kernel has no host time. A root gets zero instead of NaN, so that its track's total stays known.
        readout["figures"] += (gpu.calls, nan if parent >= 0 else 0.0, nan, nan, nan, nan, nan, nan)
    else:
        readout["figures"] += (max(tally.calls + tally.loose_calls, 0.0), _inclusive(tally), *_single_calls(tally))
        readout["figures"] += (nan if tally.began_earlier else tally.slowest_call or nan, tally.resumes or nan)
    if gpu:
        shortest, longest, _, first = (nan,) * 4 if gpu.loose_calls or tally.began_earlier else _single_calls(gpu)
        readout["gpu"].append((row, _inclusive(gpu) if _has_figures(gpu) else nan, shortest, longest, first))
        if gpu.details:
            readout["gpu_details"].append((row, gpu.details))
    if tally.location:
        readout["locations"].setdefault(tally.name, tally.location)
    if tally.amounts:
        # A call that began before the recording brings all its work, but only a part of its time.
        share = min(_inclusive(tally) / tally.time, 1.0) if tally.began_earlier and tally.time else 1.0
        readout["amounts"].append((row, {name: amount * share for name, amount in tally.amounts.items()}))
    if tally.call_times and tally.call_times.bins and not tally.began_earlier:
        readout["call_times"].append((row, tally.call_times.packed()))
    if tally.category:
        readout["categories"].append((row, tally.category))
    if tally.unfinished:
        readout["unfinished"].append(row)
    if tally.workers is not None:
        readout["callers"].append((row, tally.workers))
    return row


def _inclusive(tally: Tally) -> float:
    return max(tally.time + tally.loose_time, 0.0)


def _single_calls(tally: Tally) -> tuple[float, float, float, float]:
    """The shortest, longest, standard deviation and first of the finished calls."""
    if tally.began_earlier or not tally.calls:
        return nan, nan, nan, nan
    deviations = max(tally.squares - tally.time**2 / tally.calls, 0.0) if tally.shortest < tally.longest else 0.0
    stdev = sqrt(deviations / (tally.calls - 1)) if tally.calls > 1 else nan
    return tally.shortest, tally.longest, stdev, tally.first
