"""Blocks as lines of styled text that fit a width."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from calltree.model.chains import Chain
from calltree.report.blocks import Block, Cells, Details, Grid, Heading, Headline, Text
from calltree.report.chain_text import fit_chain
from calltree.report.shorten import shorten_all
from calltree.report.text import clip, pad, printable, width_of

Span = tuple[str, str]
"""Text and its Rich style."""
Line = list[Span]

_GAP = "  "
_BEFORE_UNIT = re.compile(r"(?<=\d) (?=[num]?s\b)")
_NAME_ROOM = 32
"""Optional columns give way until names have this much."""
_LEAST_NAME = 16
_ROOM_BY_PRIORITY = {0: _LEAST_NAME, 1: _LEAST_NAME, 2: _LEAST_NAME, 3: 26, 6: 48, 7: 48, 8: 48}
"""The more important columns hold out until names have only this much, and the least important give way sooner."""


def lay_out(blocks: Sequence[Block], width: int) -> list[Line]:
    lines: list[Line] = []
    for line in (line for block in blocks for line in _lines(block, width)):
        if line or (lines and lines[-1]):  # One blank line at a time, and none at the top.
            lines.append(line)
    return lines


def _lines(block: Block, width: int) -> Iterator[Line]:
    match block:
        case Heading(text, style):
            yield []
            yield from _wrapped(text, style, width)
        case Text(text, style, bullet):
            yield from _wrapped(text, style, width, "* " if bullet else "") or [[]]
        case Headline():
            yield []
            yield from _headline(block, width)
        case Grid():
            yield from _grid(block, width)
        case Details(_, blocks):
            yield from (line for each in blocks for line in _lines(each, width))


def _wrapped(text: str, style: str, width: int, bullet: str = "") -> list[Line]:
    text = _BEFORE_UNIT.sub("\0", printable(text))  # A figure stays with its unit.
    width -= min(width_of(text) - len(text), width // 2) if width_of(text) > len(text) else 0  # Double-width letters.
    wrapped = textwrap.wrap(
        text, width, initial_indent=bullet, subsequent_indent=" " * len(bullet), break_on_hyphens=False
    )
    return [[(line.replace("\0", " "), style)] for line in wrapped]


def _headline(block: Headline, width: int) -> list[Line]:
    """On one line if it fits; else the verdict goes below; else the titles get a line each."""
    (base, new), (before, after) = map(printable, block.titles), map(printable, block.times)
    both = f"{base}  {before}  ->  {new}  {after}"
    if width_of(both) + 4 + width_of(block.verdict) <= width:
        return [[(both + "    ", "bold"), (printable(block.verdict), block.style)]]
    if width_of(both) <= width:
        return [[(both, "bold")], *_wrapped(block.verdict, block.style, width)]
    titles = [[(label + clip(title, width - 6, tail=0.5), "")] for label, title in (("base  ", base), ("new   ", new))]
    return [*titles, *_wrapped(f"{before}  ->  {after}    {block.verdict}", block.style, width)]


def _grid(grid: Grid, width: int) -> Iterator[Line]:
    guides, notes, styles = grid.indents(), grid.each(grid.notes), grid.each(grid.styles)
    tags = [tag and _GAP + tag for tag in grid.each(grid.tags)]
    names = list(map(printable, grid.names))
    needs = (
        len(guide + tag) + min(width_of(name[:_NAME_ROOM]), _NAME_ROOM)
        for guide, name, tag in zip(guides, names, tags, strict=True)
    )
    needed = max(needs, default=0)
    columns, room = _fitting_columns(grid.columns, width, needed, max(map(len, tags), default=0))
    if needed > room:
        cells_of_guides = min(room // 2, room - _LEAST_NAME)
        guides = grid.indents(most=max(cells_of_guides // 2, 3))
        if grid.is_deep and 3 * max(grid.depths) > cells_of_guides:
            guides = grid.narrow_indents(max(cells_of_guides - 4, 3))
    names = _fitted(grid.names, [max(room - len(guide + tag), 6) for guide, tag in zip(guides, tags, strict=True)])

    header = "".join(pad(column.title, size, right=not column.left) + _GAP for column, size in columns)
    yield [(header + clip(printable(grid.title), room), "bold")]
    indent = " " * (columns[0][1] + len(_GAP)) if columns else _GAP
    for row, name in enumerate(names):
        cells = [
            (pad(column.cells[row], size, right=not column.left) + _GAP, column.styles[row] if column.styles else "")
            for column, size in columns
        ]
        yield [*cells, (guides[row], "dim"), (name, styles[row]), (tags[row], "yellow")]
        if notes[row]:
            yield [(clip(indent + printable(notes[row]), width), "dim")]


def _fitted(names: Sequence[str], widths: Sequence[int]) -> list[str]:
    short = shorten_all(["" if isinstance(name, Chain) else name for name in names], widths)
    rows = zip(names, short, widths, strict=True)
    return [fit_chain(name, width) if isinstance(name, Chain) else text for name, text, width in rows]


def _fitting_columns(
    columns: Sequence[Cells], width: int, needed: int, tag: int
) -> tuple[list[tuple[Cells, int]], int]:
    """The columns to show, each with its width, and the room that they leave for names."""
    shown = [(each, max(map(width_of, (each.title, *each.cells)))) for each in columns if any(each.cells)]
    while True:
        room = width - sum(size + len(_GAP) for _, size in shown)
        weakest = max(range(len(shown)), key=lambda index: (shown[index][0].priority, index), default=None)
        if weakest is None:
            return shown, room
        wanted = _ROOM_BY_PRIORITY.get(shown[weakest][0].priority, _NAME_ROOM)
        if room >= min(needed, max(wanted, _LEAST_NAME + tag)):
            return shown, room
        del shown[weakest]
