"""pyinstrument's JSON report, which is a tree of frames, and its saved session, which has every sample."""

import msgspec
import numpy as np

from calltree_parsers import Dump, Options, ParseError, Source
from calltree_parsers.core import limits
from calltree_parsers.core.json_values import shaped
from calltree_parsers.profilers.pyinstrument_text import OWN_TIME, add_hidden
from calltree_parsers.profilers.samples import Cache, Numbering, tree_of_stacks

_PLACE_MARK, _FACT_MARK = "\x00", "\x01"
"""A session's frame is its function, file and line, joined by the first, and then facts, each after the second."""


class _Frame(msgspec.Struct, gc=False):
    function: str
    time: float
    children: list[object] = []
    class_name: str | None = None


class _Run(msgspec.Struct):
    duration: float | None = None
    target_description: str = ""
    program: str | None = None
    root_frame: object = None
    frame_records: list[tuple[list[str], float]] = []


def read(source: Source, options: Options) -> list[Dump]:
    document = source.json
    if not isinstance(document, dict) or not {"root_frame", "frame_records"} & document.keys():
        return []
    run = shaped(document, _Run, "pyinstrument profile")
    if not run.root_frame and not any(frames for frames, _ in run.frame_records):
        raise ParseError("this pyinstrument profile holds no sample")
    dump = _report(run.root_frame) if run.root_frame else _session(run.frame_records)
    if command := run.target_description or run.program:
        dump.caption = dump.labels["command"] = command
    dump.wall = run.duration if run.duration and run.duration > 0 else None
    return [dump]


def _report(root: object) -> Dump:
    dump, pending = Dump(hides_rows=True, step=1e-6), [(root, -1)]
    own: list[float] = []
    while pending:
        value, parent = pending.pop()
        frame = shaped(value, _Frame, "pyinstrument frame")
        if frame.function != OWN_TIME or parent < 0:
            row = dump.add(_name(frame.function, frame.class_name), parent, inclusive=frame.time)
            pending += [(child, row) for child in reversed(frame.children)]
            own.append(0.0)
        else:
            own[parent] += frame.time
    add_hidden(dump, np.array(own))
    return dump


def _session(records: list[tuple[list[str], float]]) -> Dump:
    limits.check_rows(len(records), None)
    names, stacks = Numbering[str](), Numbering[tuple[int, ...]]()

    def number_of(frame: str) -> int:
        place, *facts = frame.split(_FACT_MARK)
        owner = next((fact[1:] for fact in facts if fact.startswith("c")), None)
        return names[_name(place.partition(_PLACE_MARK)[0], owner)]

    numbers, own_time = Cache(number_of), names[OWN_TIME]
    indices, times = [], []
    for frames, time in records:
        if stack := tuple(number for frame in reversed(frames) if (number := numbers[frame]) != own_time):
            indices.append(stacks[stack])
            times.append(time)
    if not stacks:
        raise ParseError("this pyinstrument profile holds no sample")
    dump, rows = tree_of_stacks(names, stacks)
    dump.figures["exclusive"] = np.bincount(rows[indices], times, len(dump))
    return dump


def _name(function: str, owner: str | None) -> str:
    return f"{owner}.{function}" if owner else function
