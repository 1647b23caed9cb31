"""From the rows of a recording to a Tree. The only part of the recorder that needs numpy."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from calltree.model.build import build_runs
from calltree.model.call_series import PERCENTILES, CallSeries
from calltree.model.figures import Mark
from calltree.model.forest import Floats
from calltree.model.info import Info, Track
from calltree.model.metrics import AMOUNTS, GPU, GPU_DETAILS, HOST
from calltree.model.runset import RunSet
from calltree.model.tree import Tree
from calltree.record.call_times import CallTimes
from calltree.record.readout import FIGURES, GPU_FIGURES, Readout


def tree_of(readout: Readout) -> Tree:
    return Tree(runs_of([readout]))


def runs_of(readouts: Sequence[Readout]) -> RunSet:
    """Readouts that have the same rows. Building them together is far faster than a tree for each."""
    first = readouts[0]
    shape = (len(readouts), len(first["names"]))
    host = np.array([each["figures"] for each in readouts], dtype=float).reshape(*shape, len(FIGURES))
    figures = dict(zip(FIGURES, host.transpose(2, 0, 1), strict=True)) | {"marks": np.zeros(shape)}
    if any(each["gpu"] for each in readouts):
        figures |= {key: np.full(shape, np.nan) for key in GPU_FIGURES}
    if any(each["callers"] for each in readouts):
        figures["workers"] = np.full(shape, np.nan)
    detail_keys = {metric.name: metric.key("inclusive") for metric in GPU_DETAILS}
    if any(each["gpu_details"] for each in readouts):
        figures |= {key: np.full(shape, np.nan) for key in detail_keys.values()}
    figures |= _amounts(readouts, shape) | _percentiles(readouts, shape)
    for run, each in enumerate(readouts):
        for row, details in each["gpu_details"]:
            for name, amount in details.items():
                figures[detail_keys[name]][run, row] = amount
        for row, workers in each["callers"]:
            figures["marks"][run, row], figures["workers"][run, row] = Mark.CALLER, workers or np.nan
        for row in each["unfinished"]:
            figures["marks"][run, row] += Mark.OPEN
        for row, *values in each["gpu"]:
            for key, value in zip(GPU_FIGURES, values, strict=True):
                figures[key][run, row] = value
    tracks = [Track(name, of_workers=name != "main") for name, _ in first["tracks"]] if first["names"] else [Track()]
    return build_runs(
        first["names"],
        first["parents"],
        figures,
        list(map(_info, readouts)),
        track_ids=first["track_ids"],
        tracks=tracks,
        totals=np.array([[total for _, total in each["tracks"][: len(tracks)]] for each in readouts], dtype=float),
        categories=dict(first["categories"]),
    )


def _amounts(readouts: Sequence[Readout], shape: tuple[int, int]) -> dict[str, Floats]:
    """What a timer states is its own work, so its inclusive amount adds that of the timers inside it."""
    figures: dict[str, Floats] = defaultdict(lambda: np.full(shape, np.nan))
    keys = {metric.name: metric.key("exclusive") for metric in AMOUNTS}
    for run, each in enumerate(readouts):
        for row, amounts in each["amounts"]:
            for name, amount in amounts.items():
                figures[keys[name]][run, row] = amount
    return figures


def _percentiles(readouts: Sequence[Readout], shape: tuple[int, int]) -> dict[str, Floats]:
    figures: dict[str, Floats] = defaultdict(lambda: np.full(shape, np.nan))
    for run, each in enumerate(readouts):
        for row, packed in each["call_times"]:
            times = CallTimes.unpacked(packed)
            for key, percent in PERCENTILES.items():
                figures[key][run, row] = times.percentile(percent)
    return figures


def _series(readout: Readout, row: int, times: CallTimes) -> CallSeries:
    track, path = readout["tracks"][readout["track_ids"][row]][0], []
    while row >= 0:
        path.append(_text(readout["names"][row]))
        row = readout["parents"][row]
    _, calls, sums, shortest, longest = zip(*times.bins, strict=True)
    means = tuple(seconds / count for seconds, count in zip(sums, calls, strict=True))
    return CallSeries(track, tuple(reversed(path)), tuple(map(int, calls)), means, shortest, longest)


def _text(name: str) -> str:
    """A name as the tree has it, without the lone surrogates that no file can hold."""
    return name.encode(errors="backslashreplace").decode()


def _info(readout: Readout) -> Info:
    return Info(
        metrics=(HOST, GPU, *GPU_DETAILS, *AMOUNTS),
        wall=readout["wall"],
        call_cost=readout["call_cost"],
        switched_off=tuple(readout["switched_off"]),
        locations={_text(name): (file, line) for name, (file, line) in readout["locations"].items()},
        call_series=tuple(_series(readout, row, CallTimes.unpacked(times)) for row, times in readout["call_times"]),
        labels=readout["labels"],
        own_labels=tuple(key for key in readout["labels"] if key not in ("command", "host")),
        notes=tuple(readout["notes"]),
        damage=tuple(readout["damage"]),
        format="recording",
        stem="recording",
    )
