"""What lammps.toml cannot declare: runs without a breakdown or an end, and waiting that was counted twice."""

import re

import numpy as np

from calltree_parsers import Damage, Dump, Format, Lines, Options
from calltree_parsers.core.nesting import rounding
from calltree_parsers.core.numbers import NUMBER
from calltree_parsers.declared import table
from calltree_parsers.declared.assembly import DOES_NOT_ADD_UP
from calltree_parsers.hpc import LAMMPS_MOSTLY_UNREAD, LAMMPS_RUN_START

_UNFINISHED = "a further run begins here and never ends, so the job was killed or is still running"
_OF_THE_LOG = (_UNFINISHED, LAMMPS_MOSTLY_UNREAD)
"""What the last dump so far says of its log, until later runs change that."""
_UNREAD_RUNS = "The log also has runs without a breakdown, as with `post no`. Their time is in no dump."
_LOOP_TIME = re.compile(rf"Loop time of ++({NUMBER})")


class Parser(table.Parser):
    def __init__(self, row: Format) -> None:
        super().__init__(row)
        self._has_unread_runs = False
        self._untold: list[Dump] = []
        """The dumps that do not yet have the note on unread runs."""
        self._last: Dump | None = None
        self._read_time = self._unread_time = 0.0

    def parse(self, lines: Lines, options: Options) -> list[Dump]:
        if self._last:
            self._last.damage = [each for each in self._last.damage if each.cause not in _OF_THE_LOG]
        dumps = self._parse(lines, options)
        if self._last and self._unread_time > self._read_time:
            self._last.damage.append(Damage(LAMMPS_MOSTLY_UNREAD))
        return dumps

    def _parse(self, lines: Lines, options: Options) -> list[Dump]:
        if LAMMPS_RUN_START in lines.peek():
            if self._last:
                self._last.damage.append(Damage(_UNFINISHED, lines.number + 1))
            return []
        loop = _LOOP_TIME.search(lines.peek())
        dumps = super().parse(lines, options)
        for dump in dumps:
            _take_sync_out_of_other(dump)
            self._last = dump
            self._read_time += dump.tracks[0].total or 0.0
        self._untold += dumps
        if loop and not dumps:
            self._has_unread_runs = True
            self._unread_time += float(loop[1])
        while self._has_unread_runs and self._untold:
            self._untold.pop().notes.append(_UNREAD_RUNS)
        return dumps


def _take_sync_out_of_other(dump: Dump) -> None:
    """Do so where the sections exceed the loop by just the time of `Sync`."""
    if [each.cause for each in dump.damage] != [DOES_NOT_ADD_UP] or not {"Sync", "Other"} <= set(dump.names):
        return
    times = dump.figures["inclusive"]
    sync = times[dump.names.index("Sync")]
    excess = times[1:].sum() - times[0]
    if abs(excess - sync) <= np.sum(rounding(dump, times)):
        other = dump.names.index("Other")
        times[other] = max(times[other] - sync, 0.0)
        dump.damage = []
        dump.notes.append("This version of LAMMPS counts Sync in Other too. Other is shown without it.")
