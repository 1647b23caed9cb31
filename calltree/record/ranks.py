"""How the ranks of a job come to one result.

Nothing here communicates through MPI, which may be finalised by then, is unsafe after a signal, and waits for ever for
a dead rank. The job has a hidden folder beside the result, and in it a folder for each result that its ranks name:

- `RANK.running` is there from the rank's start, and holds its last checkpoint.
- `RANK.ended` takes its place at the rank's end. The rank that then holds `lock` writes the result from all that are
  there, and a rank that ends later writes it again.
"""

import json
import re
import shutil
from array import array
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from os import urandom
from pathlib import Path

from calltree.record.background import wait_until
from calltree.record.clocks import monotonic
from calltree.record.readout import Readout

STRAGGLER_SECONDS = 2.0
# A launcher kills every rank once one has failed, so none leaves while its readout is still being written.
_WRITER_SECONDS = 30.0
_START_SECONDS = 60.0
"""After this long, a rank that has not started is not expected any more."""


@dataclass(frozen=True)
class Gathering:
    """The ranks that have named a result so far."""

    folder: Path
    size: int
    ended: frozenset[int]
    running: frozenset[int]
    is_alone: bool
    """One rank has the result to itself, as the tasks of a farm do."""

    @property
    def is_whole(self) -> bool:
        return len(self.ended) == (1 if self.is_alone else self.size)

    def readouts(self) -> Iterator[tuple[int, Readout]]:
        """One at a time and in order, for the ranks that have ended or written a checkpoint."""
        for rank in sorted(self.ended | self.running):
            # A running rank may end meanwhile.
            for ending in ("running", "ended") if rank in self.running else ("ended",):
                with suppress(FileNotFoundError):
                    if content := (self.folder / f"{rank}.{ending}").read_bytes():
                        yield rank, _decoded(content)
                    break


class RankFolder:
    """One rank's use of the folder for a result."""

    def __init__(self, result: Path, rank: int, size: int, job: str) -> None:
        self.result, self.rank, self.size = result, rank, size
        self.path = result.with_name(f".calltree-{size}-ranks-{job}") / result.name
        self._joined: float | None = None

    def join(self) -> None:
        """Say, before the program starts, that this rank names the result."""
        with suppress(OSError):
            # An earlier job that was killed may have had the same identity.
            self._own("ended").unlink()
            for deed in ("lock", "tell"):
                shutil.rmtree(self.path / deed, ignore_errors=True)
        with suppress(OSError):
            self._write("running", b"")
            self._joined = monotonic()

    def leave(self) -> None:
        """Take back `join`."""
        with suppress(OSError):
            self._own("running").unlink()
            self.path.rmdir()
            self.path.parent.rmdir()

    def checkpoint(self, readout: Readout) -> None:
        self._write("running", _encoded(readout))

    def is_first_alive(self, seconds: float) -> bool:
        """Whether no lower rank has written a checkpoint in the `seconds` before this one's, or after it."""
        own = self._own("running").stat().st_mtime
        for rank in range(self.rank):
            with suppress(FileNotFoundError):
                if (self.path / f"{rank}.running").stat().st_mtime > own - seconds:
                    return False
        return True

    def is_being_written(self) -> bool:
        """Whether a rank that has ended is writing the result. A lock that has grown old is that of a killed rank."""
        try:
            return (self.path / "lock").stat().st_mtime > self._own("running").stat().st_mtime - _WRITER_SECONDS
        except FileNotFoundError:
            return False

    def gathering(self) -> Gathering:
        files = [(int(file.stem), file.suffix) for file in self.path.iterdir() if file.stem.isdecimal()]
        ended = frozenset(rank for rank, ending in files if ending == ".ended")
        running = frozenset(rank for rank, ending in files if ending == ".running") - ended
        is_alone = self._joined is not None and ended | running == {self.rank}
        return Gathering(self.path, self.size, ended, running, is_alone)

    def hand_in(self, readout: Readout, write: Callable[[Gathering], None]) -> None:
        self._write("waiting", b"")
        self._write("ended", _encoded(readout))
        with suppress(OSError):
            self._own("running").unlink()
        wait_until(lambda: not self._own("waiting").exists() or self._write_if_free(write), _WRITER_SECONDS)

    def is_first_to(self, deed: str) -> bool:
        """True for only one rank."""
        try:
            (self.path / deed).mkdir()
        except OSError:
            return False
        return True

    def _own(self, ending: str) -> Path:
        return self.path / f"{self.rank}.{ending}"

    def _write(self, ending: str, content: bytes) -> None:
        # A task that has ended removes the job's folder if that is empty, which may be between the two steps of this.
        with suppress(FileNotFoundError):
            self.path.mkdir(parents=True, exist_ok=True)
        self.path.mkdir(parents=True, exist_ok=True)
        self._own("draft").write_bytes(content)
        self._own("draft").replace(self._own(ending))

    def _write_if_free(self, write: Callable[[Gathering], None]) -> bool:
        if not self.is_first_to("lock"):
            return False
        written: frozenset[int] = frozenset()
        is_needed = True
        try:
            wait_until(self._are_all_in, STRAGGLER_SECONDS)
            # Ranks that arrive while the result is written may give up waiting, so look again afterwards.
            while (gathering := self.gathering()).ended != written:
                write(gathering)
                is_needed = not gathering.is_whole or (gathering.is_alone and not self._is_surely_alone())
                for rank in gathering.ended - written if is_needed else ():
                    (self.path / f"{rank}.waiting").unlink(missing_ok=True)
                written = gathering.ended
        finally:
            if is_needed:
                (self.path / "lock").rmdir()
            else:
                self._remove()
        return True

    def _are_all_in(self) -> bool:
        gathering = self.gathering()
        if gathering.is_alone:
            return monotonic() - (self._joined or 0) >= STRAGGLER_SECONDS
        return gathering.is_whole

    def _is_surely_alone(self) -> bool:
        """If not, the readout stays, so that a rank which starts late can still merge it."""
        return (
            monotonic() - (self._joined or 0) >= _START_SECONDS
            or self.rank in map(int, re.findall("[0-9]+", self.result.name))
            or any(other != self.path for other in self.path.parent.iterdir())
        )

    def _remove(self) -> None:
        # Rename it first, so that no waiting rank takes the lock of a half-removed folder.
        job = self.path.parent
        shutil.rmtree(self.path.rename(job.with_name(f"{job.name}-{urandom(4).hex()}")), ignore_errors=True)
        # This file tells tasks that are still running that the job has several results.
        sign = job / "several"
        with suppress(OSError):
            if any(other != sign for other in job.iterdir()):
                sign.touch()
            if all(other == sign for other in job.iterdir()):
                sign.unlink(missing_ok=True)
                job.rmdir()


def _encoded(readout: Readout) -> bytes:
    """A line of JSON, and then the figures as they are in memory, since parsing them would be most of a merge."""
    return json.dumps(readout | {"figures": []}).encode() + b"\n" + array("d", readout["figures"]).tobytes()


def _decoded(content: bytes) -> Readout:
    line, _, figures = content.partition(b"\n")
    readout: Readout = json.loads(line) | {"figures": array("d", figures)}
    return readout
