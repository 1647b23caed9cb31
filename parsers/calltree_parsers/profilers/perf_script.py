"""What `perf script` prints: a header for each sample, then its call chain from the leaf to the root.

    solver 4711 [002]  3506.203319:    1001001 cpu-clock:
                127d dot+0x94 (/opt/app/solver)
                1621 main+0x7b (/opt/app/solver)

Recorded without call chains, the one frame is on the header's line. `-F` may leave out most of the fields.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import filterfalse, takewhile
from typing import NamedTuple

import numpy as np

from calltree_parsers import Dump, Lines, Options, ParseError
from calltree_parsers.core import limits
from calltree_parsers.core.errors import quoted
from calltree_parsers.core.lines import FENCES
from calltree_parsers.profilers.perf import CLOCKS, measure_of, plain_name, preamble
from calltree_parsers.profilers.samples import Cache, Numbering, Stack, tree_of_stacks

_TIME = re.compile(r"(?<!\S)\d++\.\d{1,9}:(?!\S)")
_EVENT = re.compile(r"(?<=\d) ++(?=[a-z][\w/=,.:-]*+(?<=:)(?!\S))")
_THREAD = re.compile(r"(?:-?\d{1,9}/)?-?\d{1,9}")
_CPU = re.compile(r"\[-?\d{1,9}\]")
_AFTER_TIME = re.compile(r"(?: *+(\d{1,20})(?= *+$| ++\S++(?<=:)| ++[0-9a-f]++ [^(]))?(?: *+(\S++)(?<=:))?(.*)")
_FRAME = re.compile(r"\s*+([0-9a-f]{1,16})(?: ++(.*))?")
_OFFSET = re.compile(r"\+0x[0-9a-f]++$")
_PLACE = re.compile(r" \([^()]*+\)$")
_PADDED_ADDRESS = re.compile(r" (?=[ 0-9a-f]{15}[0-9a-f] ) *+[0-9a-f]{4,16} ")
_MODE = re.compile(r"[KUHGg]")
_SOURCE_LINE = re.compile(r"(?:\[[0-9a-f]{1,16}\]|:\d{1,9})(?: \(inlined\))?$")
_FRACTION_AND_PERIOD = re.compile(r"\.\d{6,9}: ++(\d{1,20}) ")
_BLANK_LINE = re.compile("\n\n")  # It splits twice as fast as the method of strings.
_ENDS = (*FENCES, "#", "$ ")
_PERIOD_WIDTH = 10
_LINES_TO_JUDGE = 8
_STRAY_LINES = 6
_UNNAMED_EVENT = (
    "these samples do not name their event, so their periods have no known unit and may be of several events; "
    "add `event` to the fields of `perf script -F`, or pass --format perf if only one event was recorded"
)
_COMMAND_LINE = re.compile(r"# cmdline : (.+)")


class _Header(NamedTuple):
    command: str
    thread: str
    period: int | None
    event: str
    rest: str


def _header(line: str) -> _Header | None:
    """The fields are found from the time outwards, since a command's name can hold blanks and end in a number."""
    if time := _TIME.search(line):
        before, after = line[: time.start()], line[time.end() :]
    elif event := _EVENT.search(line):
        before, after = line[: event.start()], line[event.start() :]
        # A thread's number has five columns, and a period ten.
        start = before.rpartition(" ")[0].rstrip()
        if start and len(before) - len(start) > _PERIOD_WIDTH:
            before, after = start, line[len(start) :]
    else:
        return None
    words = before.split()
    if len(words) > 2 and _MODE.fullmatch(words[-1]) and (_THREAD.fullmatch(words[-2]) or _CPU.fullmatch(words[-2])):
        words.pop()  # The field `misc`.
    if words and _CPU.fullmatch(words[-1]):
        words.pop()
    thread = words.pop() if words and _THREAD.fullmatch(words[-1]) else ""
    if not (thread or time) or not (match := _AFTER_TIME.match(after)):
        return None
    period = int(match[1]) if match[1] else None
    return _Header(" ".join(words), thread, period, (match[2] or "")[:-1], match[3].strip())


def _symbol(line: str) -> str | None:
    """The name in a frame's line, without the offset and the object."""
    if not (match := _FRAME.fullmatch(line.rstrip())) or (": " in line and _TIME.search(line)):
        return None
    text = f" {match[2] or ''}".replace(" (deleted))", ")")
    if text.endswith(")"):
        text = text.rpartition(" (/")[0] if " (/" in text else _PLACE.sub("", text)
    elif " (/" in text or " ([" in text:  # The line is cut short.
        return None
    return _OFFSET.sub("", text).strip() or "[unknown]"


def _own_frame(header: _Header) -> str | None:
    """The frame on a header's line. What follows a tracepoint's name is its arguments instead."""
    is_tracepoint = ":" in plain_name(header.event) and not header.rest.endswith(")")
    if " " not in header.rest or is_tracepoint or not _symbol(header.rest):
        return None
    # The field `addr`, the place of the data, may come first.
    starts = [match.start() for match in _PADDED_ADDRESS.finditer(header.rest)]
    return header.rest[starts[-1] if starts else 0 :]


class _IrregularError(Exception):
    """A page holds more than plain samples, so it is read line by line."""


_NO_FRAME = -1
_Chain = tuple[int, int]
"""The index of the leaf's name and that of its callers. The leaf's address varies far more than theirs do."""
_Weights = defaultdict[_Chain, int]
"""The sums of the periods."""


class _Samples:
    """Adds up samples by event, command and call chain."""

    def __init__(self) -> None:
        self._names: Numbering[str] = Numbering()
        self._callers: Numbering[Stack] = Numbering()
        self._weights: dict[tuple[str, bool, str], _Weights] = defaultdict(lambda: defaultdict(int))
        """By event, whether its samples have a period, and command."""
        self._threads: set[str] = set()
        self._frame_of: Cache[str, int] = Cache(self._frame)
        self._callers_of: Cache[str, int] = Cache(self._callers_in)
        self._kind_of: Cache[str, tuple[_Weights, _Chain | None]] = Cache(self._kind)
        self._open: tuple[_Header, list[int]] | None = None
        self.has_chains = False

    def add_line(self, line: str) -> bool:
        """Take a header or a frame. Return False for any other line."""
        if line not in self._frame_of and (header := _header(line)):
            self.close()
            self._open = header, []
            return True
        if self._open is None:
            return False
        try:
            self._open[1].append(self._frame_of[line])
        except _IrregularError:
            return bool(self._open[1] and _SOURCE_LINE.search(line))
        self.has_chains = True
        return True

    def close(self) -> None:
        if self._open:
            header, frames = self._open
            if not header.rest.startswith("PERF_RECORD_") and not header.event.startswith("PERF_RECORD_"):
                leaf = frames[0] if frames else self._frame_of[_own_frame(header) or ""]
                chain = leaf, self._callers[tuple(frames[1:])]
                self._weights_of(header)[chain] += 1 if header.period is None else header.period
        self._open = None

    def drop_open(self) -> None:
        self._open = None

    def add_page(self, text: str) -> bool | None:
        """Take a page of nothing but samples in bulk. Any other is left untouched, and None is returned."""
        if self.has_chains:
            first, *samples = _BLANK_LINE.split(text)
            loose = first, samples.pop().strip("\n") if samples else ""
        else:
            samples, loose = text[:-1].split("\n"), ("", "")
        before, after = ([*filter(None, part.split("\n"))] for part in loose)
        try:
            for line in filterfalse(_header, [*before, *after]):
                self._frame_of[line]
            if (after and not _header(after[0])) or "PERF_RECORD_" in "".join(loose):
                return None
            parsed = self._parsed(samples)
        except _IrregularError:
            return None
        for line in before:
            self.add_line(line)
        if samples:
            self.close()
        for (weights, own_chain), chain, period in parsed:
            weights[own_chain or chain] += period
        for line in after:
            self.add_line(line)
        limits.check_rows(len(self._callers), None)
        return True

    def _parsed(self, samples: Sequence[str]) -> Iterable[tuple[tuple[_Weights, _Chain | None], _Chain, int]]:
        """Each sample's kind, chain and period. Without the time's fraction and the period, headers repeat."""
        if not samples:
            return ()
        parts = [sample.split("\n", 2) for sample in samples]
        first_lines, leaves, callers = zip(
            *[part if len(part) == 3 else [*part, "", ""][:3] for part in parts], strict=True
        )
        headers = "\n".join(first_lines)
        pieces = _FRACTION_AND_PERIOD.split(headers)
        periods = list(map(int, pieces[1::2]))
        if len(periods) == len(samples):
            headers = ".000000: 1 ".join(pieces[::2])
        elif periods:
            raise _IrregularError
        else:
            headers, periods = re.sub(r"\.\d{6,9}:", ".000000:", headers), [1] * len(samples)
        kinds = list(map(self._kind_of.__getitem__, headers.split("\n")))
        chains = list(
            zip(map(self._frame_of.__getitem__, leaves), map(self._callers_of.__getitem__, callers), strict=True)
        )
        return zip(kinds, chains, periods, strict=True)

    def _kind(self, line: str) -> tuple[_Weights, _Chain | None]:
        """Where the samples with this header are added, and their chain if the frame is on its line."""
        header = _header(line)
        if not header or header.period not in (None, 1) or "PERF_RECORD_" in line:
            raise _IrregularError
        own = _own_frame(header)
        if own and self.has_chains:
            raise _IrregularError
        return self._weights_of(header), (self._frame_of[own], self._callers[()]) if own else None

    def _weights_of(self, header: _Header) -> _Weights:
        self._threads.add(header.thread)
        return self._weights[header.event, header.period is not None, header.command]

    def _callers_in(self, text: str) -> int:
        frames = tuple(map(self._frame_of.__getitem__, text.split("\n"))) if text else ()
        if _NO_FRAME in frames:
            raise _IrregularError
        return self._callers[frames]

    def _frame(self, line: str) -> int:
        if not line:
            return _NO_FRAME
        if (symbol := _symbol(line)) is None:
            raise _IrregularError
        return self._names[symbol]

    @property
    def lacks_event(self) -> bool:
        """Whether some period is of no named event."""
        return any(each and has_period and not event for (event, has_period, _), each in self._weights.items())

    def dump(self) -> Dump | None:
        """The tree, with each command as a root. The first clock leads, or else the first event."""
        weights = {key: each for key, each in self._weights.items() if each}
        if not weights:
            return None
        callers, stacks = list(self._callers), list[Stack]()
        has_commands = any(command for _, _, command in weights)
        for (_, _, command), each in weights.items():
            root = (self._names[command or "[unknown]"],)
            above = root if has_commands else ()
            stacks += [root if leaf == _NO_FRAME else (leaf, *callers[index], *above) for leaf, index in each]
        dump, rows = tree_of_stacks(self._names, stacks)
        amounts = np.array([amount for each in weights.values() for amount in each.values()], dtype=float)
        events = sorted(dict.fromkeys(key[:2] for key in weights), key=lambda key: plain_name(key[0]) not in CLOCKS)
        limits.check_cells(len(events) * len(dump))
        numbers = {event: number for number, event in enumerate(events)}
        event_of = np.repeat([numbers[key[:2]] for key in weights], list(map(len, weights.values())))
        plain = [plain_name(event) for event, _ in events]
        is_told_apart = len(set(plain)) == len(plain)
        for number, (event, has_period) in enumerate(events):
            measure = measure_of(plain[number] if is_told_apart else event, has_period=has_period, leads=not number)
            own = np.bincount(rows[event_of == number], amounts[event_of == number], len(dump))
            dump.figures[measure.declare(dump, leads=not number) + "exclusive"] = measure.converted(own)
        dump.root_is_title = has_commands and (dump.parents < 0).sum() == 1
        dump.caption = ", ".join(event for event, _ in events if event)
        if threads := self._threads - {""}:
            dump.labels["threads"] = str(len(threads))
        return dump


def parse(lines: Lines, options: Options) -> list[Dump]:
    if not _starts_samples(lines.ahead(_LINES_TO_JUDGE)):
        return []
    first_line, comments = preamble(lines)
    above = list(filter(None, lines.above(_STRAY_LINES)))
    samples, signs = _Samples(), Dump()
    if above and above[0].endswith(")") and _symbol(above[0]):
        signs.lacks(lines.number, "the text starts inside a sample, so earlier ones are missing")
    _read_samples(lines, samples, signs)
    if not (dump := samples.dump()):
        raise lines.error("this perf script is cut off inside its first sample")
    if samples.lacks_event and not options.format:
        raise ParseError(_UNNAMED_EVENT, first_line)
    dump.line, dump.damage = first_line, signs.damage
    dump.notes += signs.notes
    if command := _COMMAND_LINE.search(comments):
        dump.labels["command"] = command[1]
    return [dump]


def _starts_samples(ahead: list[str]) -> bool:
    """Other tracers print such headers too, but no frames."""
    if not ahead or not (first := _header(ahead[0])) or (first.command and not first.thread and not first.period):
        return False
    for line in ahead:
        if not (header := _header(line)):
            return " " in line.strip() and _symbol(line) is not None
        if _own_frame(header):
            return True
    return False


def _read_samples(lines: Lines, samples: _Samples, signs: Dump) -> None:
    first_page = page = lines.mark()[0]
    strays = losses = 0

    def free_passed_page() -> None:
        nonlocal page
        if page is not lines.mark()[0]:
            if page is not first_page and lines.channel is None:
                page.forget_text()
            page = lines.mark()[0]

    for line in lines:
        if not line:
            pass
        elif lines.unterminated and _is_cut(line, lines):
            signs.cut_off(lines.number)
            if samples.has_chains and lines.above(2)[-1]:
                samples.drop_open()  # Its callers are missing.
            break
        elif samples.add_line(line):
            losses += "PERF_RECORD_LOST" in line
        elif _is_stray(line, lines):
            strays += 1
        else:
            lines.back()
            break
        if lines.is_at_page_end:
            free_passed_page()
            for _ in lines.blocks(samples.add_page):
                free_passed_page()
    samples.close()
    if strays:
        signs.notes.append(f"Lines between the samples that are none, and were not read: {strays:,}.")
    if losses:
        signs.lacks(None, "perf could not keep up and lost samples")


def _is_cut(line: str, lines: Lines) -> bool:
    """Whether the last line, which has no line end, stops short of the closing bracket that the frame above has."""
    previous = next(filter(None, lines.above(4)[1:]), "")
    return not line.endswith(")") and previous.endswith((")", ":")) and not line.lstrip().startswith(FENCES)


def _is_stray(line: str, lines: Lines) -> bool:
    """Whether samples go on below a line that is no part of them, such as a warning. Inside one, it is an error."""
    if line.lstrip().startswith(_ENDS):
        return False
    near = lines.ahead(_STRAY_LINES)
    if near and near[0].endswith(")") and not _header(near[0]) and _symbol(near[0]):
        raise lines.error(f"broken perf sample {quoted(line)}; expected a header, or an address and a symbol")
    return any(map(_header, takewhile(lambda each: not each.lstrip().startswith(_ENDS), near)))
