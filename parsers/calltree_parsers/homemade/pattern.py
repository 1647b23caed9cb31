"""Any table, through the user's own regular expression with the groups name and time, and indent, unit and calls."""

import re
import sys
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np
import re2

from calltree_parsers import Dump, Options, ParseError, Source
from calltree_parsers.core import limits
from calltree_parsers.core.lines import Channel, label_rank
from calltree_parsers.core.scan import are_ranks, channelled_lines
from calltree_parsers.homemade.own_table import Cells, fill, nodes_by_level

_GROUPS = ("name", "time", "indent", "unit", "calls")
_LONG_LINE = 1_000
"""Past this, lines are searched with RE2, which takes linear time but knows no look-around."""


class _Row(NamedTuple):
    line: int
    name: str
    time: str
    indent: int
    unit: str
    calls: str


def read(source: Source, options: Options) -> list[Dump]:
    if not options.pattern:
        return []
    search = _Search(options.pattern)
    tables: dict[Channel, list[_Row]] = {}
    count = 0
    for line in channelled_lines(source):
        channel, row = line.channel, search(line.text, line.number)
        if row is None and channel:
            channel, row = None, search(line.whole, line.number)
        if row:
            tables.setdefault(channel, []).append(row)
            limits.check_table(count := count + 1, line.number)
    if len(tables) > 1 and not are_ranks([{row.name for row in rows} for rows in tables.values()]):
        tables = {None: sorted(chain.from_iterable(tables.values()))}
    return [label_rank(_dump(rows, search.groups, options), channel) for channel, rows in tables.items()]


class _Search:
    def __init__(self, pattern: str) -> None:
        pattern = re.sub(r"(?<!\\)\(\?<(?=\w)", "(?P<", pattern)
        try:
            self._pattern = re.compile(pattern)
        except (re.error, RecursionError, OverflowError) as error:
            raise ParseError(f"--pattern is not a regular expression: {error}") from error
        self.groups = groups = set(self._pattern.groupindex)
        if not {"name", "time"} <= groups <= set(_GROUPS):
            raise ParseError(
                "--pattern needs the groups (?P<name>…) and (?P<time>…), and may have indent, unit and calls; "
                f"it has {', '.join(sorted(groups)) or 'none'}"
            )
        quiet = re2.Options()
        quiet.log_errors = False
        try:
            self._linear: Any = re2.compile(pattern, quiet)
        except (re2.error, UnicodeError):
            self._linear = None

    def __call__(self, line: str, at: int) -> _Row | None:
        pattern = self._pattern if len(line) <= _LONG_LINE else self._linear
        if pattern is None:
            raise ParseError(f"a line of over {_LONG_LINE:,} characters needs a --pattern in the syntax of RE2", at)
        match = pattern.search(line)
        if match is None:
            return None
        groups = match.groupdict("")
        name, time, indent, unit, calls = (groups.get(group, "") for group in _GROUPS)
        if not (name.strip() and time):
            return None
        return _Row(at, sys.intern(name.strip()), time, _level(indent), sys.intern(unit.strip()), calls)


def _dump(rows: list[_Row], groups: set[str], options: Options) -> Dump:
    cells = Cells(((row.line, row.time) for row in rows), options, points_are_decimal=True)
    figures = {"time": np.array([cells.time(row.time, row.unit, row.line) for row in rows])}
    nodes = nodes_by_level((row.name for row in rows), (row.indent for row in rows), repeat(0))
    dump = Dump(line=rows[0].line, step=cells.step)
    if "calls" in groups:
        figures["calls"] = cells.calls([(row.line, row.calls) for row in rows], dump)
    fill(dump, nodes, figures, options.times, may_overlap="indent" not in groups)
    return dump


def _level(indent: str) -> int:
    """A number is the level itself. Any other text counts by its width."""
    return int(indent) if len(indent) < 10 and indent.strip().isdecimal() else len(indent.expandtabs())
