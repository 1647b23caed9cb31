"""What a parser returns: one timing report as plain columns."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import nan
from typing import Any

from calltree_parsers.core.errors import at_line


@dataclass
class Track:
    """Roots whose times overlap those of other tracks, and so are never added to them."""

    name: str = "main"
    total: float | None = None
    """The total that the file prints for this track, if it prints one."""
    overlapping: bool = False
    """Rows may contain one another without showing it, so no figure is derived from other rows."""


@dataclass
class Metric:
    """Something that a dump measures beside its leading figures, such as device time, flops or bytes."""

    unit: str = "s"
    """`s`, or a word such as `flop` or `bytes`."""
    digits: int | None = None
    step: float = 0.0
    """As in `Dump`. A metric in the dump's own unit that gives neither has the dump's."""
    adds_up: bool = True
    """False for a peak, such as a high-water mark. It has only `inclusive`, and rows combine by their maximum."""
    has_rate: bool = False
    """It is work that a timer has stated, and reports show how much of it was done in a second."""


@dataclass(frozen=True)
class Damage:
    """A sign that rows may be missing."""

    cause: str
    line: int | None = None

    def __str__(self) -> str:
        return at_line(self.line, self.cause)


@dataclass
class Dump:
    """Rows in any order, as long as a parent comes before its children. Siblings of one name are merged later.

    `figures` may hold: calls, inclusive, exclusive, min, max, stdev, first (those four of single calls),
    rank_min, rank_max (of inclusive time), slowest_rank and ranks (that entered the row). Each of `metrics` may have
    inclusive, exclusive, min, max and first behind its name, as in `gpu_inclusive` or `flop_exclusive`.
    A parser that knows better than `digits` how exact an exclusive time is gives that as `rounding`.
    Give only what the file prints. Outside overlapping tracks, inclusive and exclusive follow from each other.
    A figure is a list or an array; NaN, or ending early, stands for unknown.
    """

    names: list[str] = field(default_factory=list)
    name_ids: Any = None
    """For bulk parsers: each row's index into `names`. Without it, `names` has one entry a row."""
    parents: Any = field(default_factory=list)
    """Each row's parent row, -1 for a root."""
    track_ids: Any = field(default_factory=list)
    """Each row's index into `tracks`; only a root's counts. Empty means that all are in the first."""
    figures: dict[str, Any] = field(default_factory=dict)
    categories: dict[int, str] = field(default_factory=dict)
    """By row: alloc, h2d, d2h, kernel, sync, io, mpi or warm-up."""
    marks: dict[int, str] = field(default_factory=dict)
    """By row, as words: `open` for a timer that still ran, `estimate` for a path or an own time that is inferred."""
    tracks: list[Track] = field(default_factory=list)
    """The main track first; tracks with no rows are dropped. Empty means one plain track."""

    unit: str = "s"
    """`s`, or a word for weights that are not time."""
    metric: str = "host"
    """The name of what the inclusive and exclusive columns hold: `gpu` for device time, or a word such as `Ir`."""
    adds_up: bool = True
    """False if the leading metric is a peak; see `Metric`."""
    metrics: dict[str, Metric] = field(default_factory=lambda: {"gpu": Metric()})
    """Further metrics by name. One that has no figure is dropped."""
    digits: int | None = None
    """Significant digits of the printed times."""
    step: float = 0.0
    """The last printed decimal place of the times, or the sampling period, in `unit`."""
    wall: float | None = None
    over_ranks: str | None = None
    """What a time is when there were several ranks, in words: `mean`, `max`, `sum`, `rank 0`."""
    ranks: int | None = None
    rank_numbers: list[int] = field(default_factory=list)
    """Where the file has every rank's own values. Each figure is then an array with a line for each of these ranks,
    and NaN in all figures means that the rank has no such row. calltree works out the means and the spread.
    """
    root_is_title: bool = False
    """The single root is a title that the user chose for the run, so two runs match whatever their titles."""
    hides_rows: bool = False
    """The tool left out light rows, so a missing name may still have run."""
    exact_flat: Dump | None = None
    """For a call graph: one root a function, with its exact totals."""
    notes: list[str] = field(default_factory=list)
    """Sentences that reports print under the title."""
    damage: list[Damage] = field(default_factory=list)
    """Why rows may be missing. Any entry marks the tree as partial and is given as a warning."""
    labels: dict[str, str] = field(default_factory=dict)
    """Facts about the run. `rank` is the number of the one rank that printed this dump. `ranks`, `threads` and `steps`
    are whole numbers: how many ran, and the amount of work. `command` is the command line.
    """
    own_labels: tuple[str, ...] = ()
    """The keys of the labels that the user chose, such as a table's parameter columns. Shared reports show these."""
    complete: bool = False
    """The rows are calltree's own export, so nothing is derived from them again."""
    caption: str = ""
    """The dump's own title. A heading in the text above it takes precedence."""

    format: str = ""
    line: int | None = None
    """The format's name and the dump's first line; the reader fills in both."""

    def __len__(self) -> int:
        return len(self.parents)

    def track(self, name: str, *, total: float | None = None, overlapping: bool = False) -> int:
        """The index of the track of this name, which is added if it is new."""
        for index, track in enumerate(self.tracks):
            if track.name == name:
                return index
        self.tracks.append(Track(name, total, overlapping))
        return len(self.tracks) - 1

    def add(
        self, name: str, parent: int = -1, *, track: int = 0, category: str | None = None, **figures: float | None
    ) -> int:
        """Append a row and return its index. A figure of None is unknown."""
        row = len(self.parents)
        self.names.append(name)
        self.parents.append(parent)
        self.track_ids.append(track)
        if category:
            self.categories[row] = category
        columns = self.figures
        for key, value in figures.items():
            if value is None:
                continue
            if key in columns and len(columns[key]) == row:
                columns[key].append(value)
            else:
                self.set(row, **{key: value})
        return row

    def fill(self, names: Iterable[str], parents: Iterable[int] | None = None, **figures: Iterable[float]) -> None:
        """Give an empty dump all its rows at once, as roots unless there are `parents`."""
        self.names = list(names)
        self.parents = [-1] * len(self.names) if parents is None else list(parents)
        self.figures = {key: list(values) for key, values in figures.items()}

    def set(self, row: int, /, **figures: float | None) -> None:
        """Give figures to a row that was added earlier."""
        for key, value in figures.items():
            if value is not None:
                column = self.figures.setdefault(key, [])
                column.extend([nan] * (row + 1 - len(column)))
                column[row] = value

    def lacks(self, line: int | None, sign: str) -> None:
        """Mark the dump as partial. Only the first sign is kept, since later ones tend to follow from it."""
        if not self.damage:
            self.damage.append(Damage(sign, line))

    def cut_off(self, line: int) -> None:
        """Record that the input ended inside the table, so that only the whole rows were kept."""
        self.lacks(line, "the dump is cut off here, so later rows are missing")
