"""Timing lines that a program prints for itself, such as `solve took 0.2 seconds`, from anywhere in a log.

This module finds the lines, the headings above them and the places where another run begins.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import chain, islice
from typing import NamedTuple

from calltree_parsers import Damage, Dump, Options, ParseError, Source
from calltree_parsers.core import limits
from calltree_parsers.core.captions import heading_in, prompted, set_caption
from calltree_parsers.core.errors import DECLARE_IT, NoDumpError
from calltree_parsers.core.lines import FENCES, Channel, label_rank, likely_channel
from calltree_parsers.core.nesting import indent_of
from calltree_parsers.core.numbers import UNIT, decimal_mark
from calltree_parsers.core.scan import Line, are_ranks, channelled_lines
from calltree_parsers.homemade import timing_line
from calltree_parsers.homemade.timers import NO_WORK, Name, Timer, Timers, dump_of
from calltree_parsers.homemade.timing_line import COUNTER, STATED_UNIT, TIME_WORD, Spot, spots

_CLUE = rf"(?i)\d\s*{UNIT}\b|\d:\d\d|tim[ei]|elapsed|duration|[(\[_ ]{UNIT}\b|\d \(\d+\)\s*$|[:*#=~-]\s*$|[$#] |```"
_CLUE += r"|(?:test|case|experiment)[ :#]+\d"
"""For RE2: what every line with a time, every title and every heading holds."""
_BARE_CLUE = rf"{_CLUE}|[:=]\s*[\d.]+(?:e[-+]?\d+)?\s*$"
_TITLE = re.compile(r"\btim(?:ings?|ers|es)\b|\btime (?:breakdown|summary|report|spent|statistics)", re.IGNORECASE)
_FIGURE = re.compile(r"\d\.\d|[:=] *\d")
_WORDS_ONLY = re.compile(r"\D{1,80}")
_PARAMETER = re.compile(r"(?i)(?!.*\d\.\d).{0,60}(?:(?:\bn|size|threads|procs|processes)[ :=]+\d|\d (?:thread|proc))")
_NUMBERED = re.compile(r"(run|rank) #?(\d{1,9})", re.IGNORECASE)
_CASE = re.compile(
    rf"(?i)(?!.*\d(?:\.\d|\s*{UNIT}\b))(?:\w+ )?(?:test|case|experiment)(?:[ #]+\d+:?|[ :#]+\d+\W+[a-z].{{0,80}})"
)
"""A caption like `Test 2` or `Test 2: large grid`."""
_DIGITS = re.compile(r"(?<![^\W_])\d++(?:\.\d++)?")
_ROWS_TO_JUDGE = 20
_MOST_NUMBERED = 30
"""Past this many names that differ only in a number, the numbers count the turns of a loop."""
_CODE = re.compile(r"^(?:#include|import \w|from [\w.]+ import | *def \w+\(| *end do\b)|\)(?: ?\{|;)\r?$", re.M)


class _Heading(NamedTuple):
    text: str
    line: Line
    is_marked: bool
    """It is written as a heading, with a colon or decoration, or it is a shell command."""


@dataclass
class _Block:
    """The timers from a heading that has not come before up to the next such heading."""

    headings: list[_Heading]
    line: int
    is_indented: bool
    timers: Timers = field(default_factory=dict)
    labels: Counter[str] = field(default_factory=Counter)
    caption: _Heading | None = None

    def absorb(self, other: "_Block") -> None:
        self.labels.update(other.labels)
        for key, timer in other.timers.items():
            if self.timers.setdefault(key, timer) is not timer:
                self.timers[key].absorb(timer)

    def repeats(self, labels: Counter[str]) -> bool:
        return any(len(timer.times) > 1 and timer.first.label in labels for timer in self.timers.values())


class _Output:
    """What one channel prints."""

    def __init__(self) -> None:
        self.blocks: list[_Block] = []
        self.read_to = 0
        self._uses: Counter[str] = Counter()
        self._pending: list[_Heading] = []
        self._section: _Heading | None = None
        self._open: list[tuple[int, Name]] = []
        self._margin = -1
        """The indent of the section's heading, if its lines are indented beneath it."""
        self._previous = self._fence = 0
        self._is_fenced = False

    def add_heading(self, text: str, line: Line, *, is_marked: bool) -> None:
        if not COUNTER.search(text):
            self._uses[text] += 1
            self._pending = [*self._pending[-10:], _Heading(text, line, is_marked)]

    def add_fence(self, line: Line) -> None:
        """In a pasted text, the line above a block of code is its heading."""
        above = None if self._is_fenced else line.nearest_words(max(self._previous, self._fence))
        if above and not (self._pending and self._pending[-1].line.number == above.number):
            self.add_heading(above.text.strip(), above, is_marked=True)
        self._is_fenced, self._fence = not self._is_fenced, line.number

    def timer(self, spot: Spot, name: Name, line: Line) -> Timer:
        """The timer that this line adds to."""
        if line.number > self._previous + 1 or self._pending or not self.blocks:
            self._pass_gap(line)
        self._previous = line.number
        if self._section and indent_of(line.text) <= self._margin:
            self._section = None
        while self._open and self._open[-1][0] >= spot.indent:
            self._open.pop()
        path = (name,) if spot.is_average else (*(each for _, each in self._open), name)
        if not spot.is_event and not spot.is_average:
            self._open.append((spot.indent, name))
        # Of `Timing for Eq: Heat`, the name is `Heat`.
        key = re.sub(r".*: (?=\D)", "", self._section.text) if self._section else "", path
        block = self.blocks[-1]
        block.labels[name[1]] += 1
        return block.timers.get(key) or block.timers.setdefault(key, Timer(spot._replace(label=name[1]), line.number))

    def _pass_gap(self, line: Line) -> None:
        above = line.nearest_words(self._previous)
        is_inside = above and self._section and 0 <= self._margin < indent_of(above.text)
        if above and not is_inside and not self._pending and _PARAMETER.match(above.text):
            self.add_heading(above.text.strip(), above, is_marked=False)
        is_below_heading = bool(above and self._pending and self._pending[-1].line.number == above.number)
        is_indented = bool(above and is_below_heading and indent_of(line.text) > indent_of(above.text))
        if above and is_below_heading:
            self._section, self._open = self._pending[-1], []
            self._margin = indent_of(above.text) if is_indented else -1
        elif above and not is_inside:
            self._section = None
        if above and not is_below_heading and _WORDS_ONLY.fullmatch(above.text):
            self.add_heading(above.text.strip(), above, is_marked=False)
        # Other ranks' lines may stand between those of one report.
        if above and line.number - self._previous > (1000 if line.channel else 4):
            self._open = []
        if not self.blocks or any(self._uses[heading.text] == 1 for heading in self._pending):
            self.blocks.append(_Block(self._pending, line.number, is_indented))
            limits.check_dumps(len(self.blocks), line.number)
        self._pending = []

    def runs(self) -> list[_Block]:
        """The blocks, joined up to each place where labels come again under a caption: a heading that stands once.

        That shows that the log's captions part runs. Then each marked one does, whatever the labels below it.
        """
        outside = Counter(path for block in self.blocks for heading, path in block.timers if not heading)
        captioned = []
        for block in self.blocks:
            once = [heading for heading in reversed(block.headings) if self._uses[heading.text] == 1]
            block.caption = max(once, key=lambda heading: heading.is_marked, default=None)
            # Indented lists are the parts of one run if a line outside them, such as the total, stands once.
            is_part = block.is_indented and (1 in outside.values() or not block.headings[-1].is_marked)
            is_part |= block.is_indented and all(map(NO_WORK.fullmatch, block.labels))  # The heading names the work.
            captioned.append((block, None if is_part else block.caption))
        marked = (block for block, caption in captioned if caption and caption.is_marked)
        has_runs = any(count > 1 for count in Counter(label for block in marked for label in block.labels).values())
        runs: list[_Block] = []
        for block, caption in captioned:
            if runs and not (caption and _starts_run(runs[-1], block, caption, has_runs)):
                runs[-1].absorb(block)
            else:
                runs.append(block)
        return runs


def _starts_run(run: _Block, block: _Block, caption: _Heading, has_runs: bool) -> bool:
    """A line in the midst of a loop begins no run, unless the output below it repeats that below the last caption."""
    if run.labels.keys().isdisjoint(block.labels):
        return _names_a_run(caption) or (has_runs and caption.is_marked)
    if run.labels == block.labels or not (run.repeats(block.labels) or block.repeats(run.labels)):
        return True
    if not (caption.is_marked and run.caption and run.caption.is_marked):
        return False
    return abs((run.line - run.caption.line.number) - (block.line - caption.line.number)) <= 3


def _names_a_run(caption: _Heading) -> bool:
    is_command = prompted([_with_prompt(caption.line.text)])
    return bool(is_command or _NUMBERED.fullmatch(caption.text) or caption.text.lower() in ("before", "after"))


class _LoopCounterError(Exception):
    pass


class _Log:
    """The timing lines of a whole file."""

    def __init__(self, source: Source, options: Options, *, any_number: bool, keeps_numbers: bool = True) -> None:
        self.outputs: dict[Channel, _Output] = defaultdict(_Output)
        self.unread = 0
        self.unread_kinds: dict[str, int] = {}
        """The first of the unread lines that are alike but for their numbers."""
        self.lacks_unit = 0
        """The first of the unread lines that --unit would make readable."""
        self._options, self._keeps_numbers, self._count = options, keeps_numbers, 0
        self._spellings: dict[Name, set[Name]] = defaultdict(set)
        wanted = partial(_may_count, options.unit, any_number)
        for line in channelled_lines(source, _BARE_CLUE if any_number else _CLUE, wanted):
            output = self.outputs[line.channel]
            if line.number <= output.read_to or self._read(line, options.unit, any_number):
                continue
            if line.text.lstrip().startswith(FENCES):
                output.add_fence(line)
            is_title = _is_title(line.text)
            if (heading := _heading_in(line.text)) or is_title:
                output.add_heading(heading or line.text.strip(), line, is_marked=bool(heading))
            if is_title or _is_header(line.text):
                self._read_rows(line, is_title)

    def _read_rows(self, title: Line, is_title: bool) -> None:
        """A title makes bare numbers times, unless it gives no unit and the times below it have their own."""
        stated = STATED_UNIT.search(title.text) if is_title else None
        unit = stated[1] or stated[2] if stated else self._options.unit
        rows = list(islice(below := _rows_below(title), _ROWS_TO_JUDGE))
        any_number = is_title and bool(unit or not any(_has_unit(row.text) for row in rows))
        for row in chain(rows, below):
            self.outputs[title.channel].read_to = row.number
            if self._read(row, unit, any_number) or not re.search(r"\d\.\d", row.text):
                continue
            if re.fullmatch(r"(?=.*[^\W\d]{2})[^:=]*+", row.text) or (is_title and spots(row.text, unit, True)):
                self._pass_over(row)

    def _read(self, line: Line, unit: str | None, any_number: bool) -> bool:
        """Read the line, or count it as unread, and tell whether it holds a time."""
        found = spots(line.text, unit, any_number)
        if not found and line.channel and line.text.lstrip()[:1].isdigit() and spots(line.whole, unit, any_number):
            line = line._replace(channel=None, text=line.whole)  # `phase1: 0.2 s` only looks as if it came from a host.
            found = spots(line.text, unit, any_number)
        if found is None:
            self._pass_over(line)
            if not self.lacks_unit and spots(line.text, "s", any_number):
                self.lacks_unit = line.number
        for spot in found or ():
            timer = self.outputs[line.channel].timer(spot, self._name(spot), line)
            self._check(not timer.times, line)
            time, step = timing_line.time_at(spot, line.text, self._options.decimal)
            timer.times.append(time)
            timer.step = min(timer.step, step)
            timer.calls += int(line.text[spot.calls]) if spot.calls else 0
        return found != []

    def _pass_over(self, line: Line) -> None:
        self.unread += 1
        self._check(self.unread_kinds.setdefault(_general(line.text[:200]), line.number) == line.number, line)

    def _check(self, is_new: bool, line: Line) -> None:
        self._count += is_new
        if self._count > limits.MAX_LABELS:
            cause = f"more than the limit of {limits.MAX_LABELS:,} different labels; --pattern picks some"
            raise ParseError(cause, line.number)

    def _name(self, spot: Spot) -> Name:
        name, general = (spot.context, spot.label), (_general(spot.context), _general(spot.label))
        if self._keeps_numbers and general != name:
            self._spellings[general].add(name)
            if len(self._spellings[general]) > _MOST_NUMBERED:
                raise _LoopCounterError
        return name if self._keeps_numbers else general


def read(source: Source, options: Options) -> list[Dump]:
    if "```" not in source.head and len(_CODE.findall(source.head)) > min(source.head.count("\n") / 30, 10):
        return []
    log = _log(source, options, any_number=False)
    if not (dumps := _dumps(log, options)) and options.unit:
        dumps = _dumps(log := _log(source, options, any_number=True), options)
    first = list(log.unread_kinds.values())
    if not dumps and log.lacks_unit:
        raise NoDumpError("this number has no unit; if it is a time, give one with --unit", log.lacks_unit)
    if not dumps or not log.unread:
        return dumps
    if len(first) > sum(map(len, dumps)) and not options.format:
        raise NoDumpError(
            f"most of the times in this log are in a form that calltree does not know, from this line on. {DECLARE_IT}",
            first[0],
        )
    others = f", such as line {first[1]}" if first[1:] else ""
    more = f", and so do {log.unread - 1:,} more{others}" if log.unread > 1 else ""
    for dump in dumps:
        dump.damage.append(Damage(f"this line holds a time that was not read{more}; --pattern can read it", first[0]))
    return dumps


def _log(source: Source, options: Options, *, any_number: bool, keeps_numbers: bool = True) -> _Log:
    try:
        return _Log(source, options, any_number=any_number, keeps_numbers=keeps_numbers)
    except _LoopCounterError:
        keeps_numbers = False
    except timing_line.DecimalMarkError:
        lines = channelled_lines(source, _CLUE)
        mark = decimal_mark(((line.number, text) for line in lines for text in timing_line.numbers_in(line.text)), None)
        options = replace(options, decimal="," if mark == "," else ".")
    return _log(source, options, any_number=any_number, keeps_numbers=keeps_numbers)


def _dumps(log: _Log, options: Options) -> list[Dump]:
    runs = {channel: output.runs() for channel, output in log.outputs.items() if output.blocks}
    if len(runs) > 1 and not are_ranks([{label for run in each for label in run.labels} for each in runs.values()]):
        whole, *parts = (run for each in runs.values() for run in each)
        for part in parts:
            whole.absorb(part)
        runs = {None: [whole]}
    dumps = []
    for channel, each in runs.items():
        for run in each:
            if not _has_times(run) or not len(dump := dump_of(run.timers, options)):
                continue
            if len(each) > 1 and run.caption:
                set_caption(dump, [run.caption.line.text])
                dump.caption = dump.caption or run.caption.text.lstrip("# ")
                if numbered := _NUMBERED.fullmatch(dump.caption):
                    dump.labels[numbered[1].lower()] = numbered[2]
            dumps.append(label_rank(dump, channel))
    return dumps


def _has_times(run: _Block) -> bool:
    """Rows like `solve  6.5 (20)` are timers only if something says that one of them is."""
    return any(
        timer.first.has_unit or not timer.calls or TIME_WORD.search(f"{timer.first.context} {timer.first.label}")
        for timer in run.timers.values()
    )


@lru_cache(4096)
def _general(text: str) -> str:
    return _DIGITS.sub("#", text)


def _may_count(unit: str | None, any_number: bool, line: str) -> bool:
    """Whether the line matters, with or without what looks like its prefix."""
    channel = likely_channel(line := line.rstrip())
    texts = [line, channel.pattern.sub("", line, 1)] if channel else [line]
    return "```" in line or any(
        spots(text, unit, any_number) != []
        or _is_title(text)
        or _is_header(text)
        or (_heading_in(text) and not COUNTER.search(text))
        for text in texts
    )


def _heading_in(line: str) -> str:
    if _CASE.fullmatch(line.strip()):
        return line.strip().removesuffix(":")
    return heading_in(_with_prompt(line))


def _with_prompt(line: str) -> str:
    """Before a program's path, any of these signs is a prompt."""
    return re.sub(r"^[#%>] \./", "$ ./", line)


def _is_title(line: str) -> bool:
    """Whether the line says that the figures below it are times, as `Timings (ms)` does."""
    says_so = _TITLE.search(line) or (STATED_UNIT.search(line) and line.endswith(":"))
    return len(line) <= 80 and bool(says_so) and not _FIGURE.search(line) and not re.search(r"\d times", line)


def _has_unit(line: str) -> bool:
    return any(spot.has_unit for spot in spots(line, None, False) or ())


def _is_header(line: str) -> bool:
    """Whether the line holds the titles of a table with a column of times."""
    has_columns = len(line) <= timing_line.LONGEST_LINE and re.search(r"\S(?:\s\s|\t| ?\|)", line)
    return bool(has_columns and (TIME_WORD.search(line) or STATED_UNIT.search(line))) and not _FIGURE.search(line)


def _rows_below(title: Line) -> Iterator[Line]:
    """The lines with figures up to the first without, rules aside, or up to a blank line below some."""
    has_rows = False
    for line in title.below():
        if any(map(str.isdigit, line.text)) and not _heading_in(line.text):
            has_rows = True
            yield line
        elif re.search(r"\w", line.text) or (has_rows and not line.text):
            return
