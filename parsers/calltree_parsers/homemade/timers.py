"""From the times that a log prints under each label to a dump.

Such lines do not say which timers lie inside others. So rows are added up only under a timer that they are indented
beneath and fit into; otherwise the track is overlapping, and its total is the line that calls itself one.
"""

import re
from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from math import fsum, inf

from calltree_parsers import Dump, Options, ParseError
from calltree_parsers.core.errors import quoted
from calltree_parsers.homemade.own_table import TOTAL
from calltree_parsers.homemade.timing_line import Spot

NO_NESTING = "No indents show which of these timers lie inside others, so they are read as flat."
NO_WORK = re.compile(r"(?:(?:total|overall|elapsed|wall|clock|real|run|running|cpu|execution|time)[ _-]?)+", re.I)
"""A label that names no piece of work."""
_TOTAL = re.compile(rf"\W*+{TOTAL.pattern}", re.IGNORECASE)
_WALL = re.compile(
    r"(?:time )?(?:elapsed|wall|real)(?:[ _(-]*(?:wall|clock\)?|real|time|h:mm:ss or m:ss\)))*", re.IGNORECASE
)
_CUMULATIVE = re.compile(r"cumul|so far|\bsince\b|(?-i:ExecutionTime|ClockTime)", re.IGNORECASE)
_NOT_SPENT = re.compile(
    r"\b(?:est|estimated|expected|projected|predicted|extrapolated|remaining|simulated)\b"
    r".*(?:time|duration|total$|completion|finish)"
    r"|(?:time|duration) ?(?:left|remaining|to (?:go|completion|finish)|limit|budget|estimate)\b"
    r"|^eta (?:total|for|to|in|until)\b|\bremaining$|^(?:eta|estimated|projected|predicted|deadline|time ?out)$"
)
"""The label or heading of a forecast or an allowance. `projected gradient` and `error estimate` are work."""
_SETTING = re.compile(r"\b(?:eta|time ?stamp|timer (?:unit|resolution))$|^(?:t|dt|delta ?t)$|step size$")
_SETTING_OR_TIMER = re.compile(
    r"\b(?:time ?out|limit|interval|period|tolerance|dt|time ?step)$"
    r"|\b(?:start|end|stop|final|initial|current|physical|model|max) ?time$|\btime (?:start|end|stop|final)$"
)

Name = tuple[str, str]
"""A context and a label."""


@dataclass
class Timer:
    first: Spot
    line: int
    times: "array[float]" = field(default_factory=lambda: array("d"))
    step: float = inf
    calls: int = 0
    """The sum of the calls that the lines state."""

    def absorb(self, other: "Timer") -> None:
        self.times += other.times
        self.step, self.calls = min(self.step, other.step), self.calls + other.calls


Timers = dict[tuple[str, tuple[Name, ...]], Timer]
"""By the heading above a timer, and its name after those of the timers that it is indented beneath."""


def dump_of(timers: Timers, options: Options) -> Dump:
    settings = _settings(list(timers.values()))
    left_out = {
        key: timer.first.label
        for key, timer in timers.items()
        if timer.first.label in settings or _is_not_spent(timer.first.label) or _is_not_spent(key[0])
    }
    timers = {key: timer for key, timer in timers.items() if key not in left_out}
    if not timers:
        return Dump()
    dump = Dump(line=min(timer.line for timer in timers.values()), step=min(timer.step for timer in timers.values()))
    dump.track("main")
    clocks = [key for key, timer in timers.items() if _is_clock(timer, options.loop)]
    times = {key: fsum(timer.times) for key, timer in timers.items()} | {key: timers[key].times[-1] for key in clocks}
    added = {key for key, timer in timers.items() if len(timer.times) > 1 and not timer.first.is_average} - set(clocks)
    is_nested = _has_true_nesting(timers, times)
    # A heading or a context is shown only where two timers would have one name without it.
    has_headings = any(count > 1 for count in Counter(path for heading, path in timers if heading).values())
    contexts = Counter(label for _, label in {path[-1] for _, path in timers})
    rows: dict[tuple[str, tuple[Name, ...]], int] = {}
    for (heading, path), timer in timers.items():
        context, label = path[-1]
        name = f"{context}: {label}" if context and (contexts[label] > 1 or "cpu" in context.lower().split()) else label
        time, lines = times[heading, path], len(timer.times)
        if timer.first.is_average:
            name = f"{heading}: {name}" if heading and has_headings else name
            dump.add(name, track=dump.track("averages and extremes", overlapping=True), inclusive=time / lines)
            continue
        if heading and has_headings and (heading, ()) not in rows:
            rows[heading, ()] = dump.add(heading)
        parent = rows.get((heading, path[:-1] if is_nested else ()), -1)
        rows[heading, path] = row = dump.add(name, parent, inclusive=time, calls=timer.calls or None)
        if (heading, path) in added and not timer.calls:
            dump.set(row, calls=lines, min=min(timer.times), max=max(timer.times))
    repeated = set() if options.loop else {dump.names[rows[key]] for key in added}
    _set_total(dump, has_headings, repeated)
    if dump.tracks[0].overlapping and max(dump.parents) < 0:
        dump.notes.append(NO_NESTING)
    if added:
        dump.notes.append("Lines with the same label are added up.")
    if clocks:
        labels = _listed([timers[key].first.label for key in clocks])
        dump.notes.append(f"Read as a running clock, of which the last value counts: {labels} (see --loop).")
    if left_out:
        dump.notes.append(f"Taken as settings or estimates, and left out: {_listed(list(left_out.values()))}.")
    if not all(timer.first.has_unit for timer in timers.values()):
        dump.notes.append("Times without a unit are taken as seconds; --unit gives another.")
    return dump


def _listed(labels: list[str]) -> str:
    labels = list(dict.fromkeys(labels))
    return ", ".join(f"“{label}”" for label in labels[:5]) + (f" and {len(labels) - 5:,} more" if labels[5:] else "")


def _settings(timers: list[Timer]) -> list[str]:
    """The labels of what is no measurement. `timestep` names a timer if it is printed to the same place as another."""
    words = [timer.first.label.lower().replace("_", " ") for timer in timers]
    places = {timer.step for timer, each in zip(timers, words, strict=True) if not _SETTING_OR_TIMER.search(each)}

    def is_chosen(timer: Timer) -> bool:
        is_constant = len(timer.times) > 2 and min(timer.times) == max(timer.times)
        return is_constant or (timer.step not in places and (timer.step >= 1 or max(timer.times) < 100 * timer.step))

    def is_setting(timer: Timer, label: str) -> bool:
        if label == "left":
            return "right" not in words
        if timer.first.is_event:
            return False
        if label == "time":  # Beside other timers, a time that climbs from zero is that of the simulation.
            return len(timers) > 1 and not timer.first.context and _grows(timer) and _starts_at_zero(timer)
        return bool(_SETTING.search(label) or (_SETTING_OR_TIMER.search(label) and is_chosen(timer)))

    return [timer.first.label for timer, label in zip(timers, words, strict=True) if is_setting(timer, label)]


def _is_not_spent(text: str) -> bool:
    """`timeLeft`, `TIME_LEFT` and `Time (left)` have the same words."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text))
    return bool(_NOT_SPENT.search(" ".join(words).lower()))


def _grows(timer: Timer) -> bool:
    return timer.times[-1] > timer.times[0] and all(a <= b for a, b in pairwise(timer.times))


def _starts_at_zero(timer: Timer, rises: float = 3) -> bool:
    """Whether the first time is no more than so many of the later rises."""
    return timer.times[0] * (len(timer.times) - 1) <= rises * (timer.times[-1] - timer.times[0])


def _is_clock(timer: Timer, loop: str | None) -> bool:
    """Whether each line repeats the time of the earlier ones. It takes both the label and the figures to say so."""
    times, label = timer.times, timer.first.label
    if loop == "add" or timer.first.is_average or not _grows(timer):
        return False
    if loop == "last" or _CUMULATIVE.search(label):
        return True
    is_named_so = NO_WORK.fullmatch(label)
    starts_at_zero = len(times) >= 3 and _starts_at_zero(timer)
    if is_named_so and starts_at_zero and (len(times) >= 5 or _starts_at_zero(timer, 1.5)):
        return True
    is_steady = starts_at_zero and len(times) >= 10 and not timer.first.is_event
    if is_steady or (is_named_so and (starts_at_zero or len(times) >= 5)):
        raise ParseError(
            f"the time of {quoted(label)} grows with each of its {len(times):,} lines, so it may be a running clock or "
            "work that gets slower; say which with --loop last or --loop add",
            timer.line,
        )
    return False


def _has_true_nesting(timers: Timers, times: dict[tuple[str, tuple[Name, ...]], float]) -> bool:
    """Indents are no nesting if they align the labels, or if they put rows under one too small for them."""
    room = {key: times[key] + len(timer.times) * timer.step for key, timer in timers.items()}
    for (heading, path), timer in timers.items():
        if (heading, path[:-1]) in room:
            room[heading, path[:-1]] -= max(times[heading, path] - len(timer.times) * timer.step, 0)
    spots = [timer.first for timer in timers.values()]
    steps = [(a, b) for a, b in pairwise(spots) if a.indent != b.indent]
    aligned = sum(a.indent + len(a.label) == b.indent + len(b.label) for a, b in steps)
    return min(room.values()) >= 0 and 2 * aligned < len(steps) and spots[0].indent <= spots[-1].indent


def _set_total(dump: Dump, has_headings: bool, repeated: set[str]) -> None:
    """A line that says `total` is the total. One like `elapsed` is so only if only CPU times exceed it.

    If such a line comes several times, the log may hold several runs, and their sum is no total.
    """
    roots: dict[str, float] = defaultdict(float)
    for row, time in enumerate(dump.figures["inclusive"]):
        if dump.parents[row] < 0 and dump.track_ids[row] == 0 and time >= 0:
            roots[dump.names[row]] += time
    unsure = {name for name in repeated & roots.keys() if _TOTAL.fullmatch(name) or NO_WORK.fullmatch(name)}
    if len(roots) > 1 or has_headings or unsure:
        most = max((time for name, time in roots.items() if not re.search("(?i)user|sys|cpu", name)), default=0.0)
        once = {name: time for name, time in roots.items() if name not in unsure}
        stated = [time for name, time in once.items() if _TOTAL.fullmatch(name)]
        longest = [time for name, time in once.items() if _WALL.fullmatch(name) and time == most]
        dump.tracks[0].overlapping = True
        dump.tracks[0].total = max(stated or longest, default=None)
        if unsure and not (stated or longest):
            dump.notes.append(f"{_listed(sorted(unsure))} may be of several runs; --loop add says that they are one.")
