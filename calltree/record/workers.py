"""Worker processes, which hand their timings through a folder to the process that reads them.

A worker hands in what it has counted when it ends, when it gets a signal, and whenever the reader asks. It has these
files in the folder, which the first worker makes:

- `NAME.running` is there from its first timed call until its last hand-in. It holds the last request that it answered.
- `NAME.requests` is a named pipe on which the reader asks. If nobody reads the pipe, the worker was killed.
- `NAME.NUMBER.json` is a hand-in that the reader has not taken yet.

A child that should be instrumented but cannot import calltree leaves `NAME.failed` instead.
"""

from __future__ import annotations

import errno
import json
import os
import shutil
import struct
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import calltree.record.callstacks as callstacks
import calltree.record.recordings as recordings
from calltree.record.background import start_thread, wait_until
from calltree.record.clocks import since_epoch
from calltree.record.counts import Counts
from calltree.record.exit import guard
from calltree.record.recordings import HandIn, Interval, Reading

_REQUEST = struct.Struct("Q?")
"""The number of a request, and whether the answer should wait for the GPU."""
_ANSWER_SECONDS = 2.0
_KILLED = "child processes that were killed, so that their calls since the last checkpoint are missing"
_FAILED = "child processes that use an instrumented package but cannot import calltree"


class Address(NamedTuple):
    """Where workers hand in their timings."""

    folder: str
    reader: int


class WorkerFolder:
    """The reader's side."""

    def __init__(self) -> None:
        chosen = tempfile.tempdir
        self.path = Path(tempfile.gettempdir(), f"calltree-{os.urandom(12).hex()}")
        tempfile.tempdir = chosen  # Python keeps its first choice, and the program may yet set TMPDIR.
        self.address = Address(str(self.path), os.getpid())
        self.open_calls: dict[str, Counts] = {}
        self._requests = count(1)
        self._finished: tuple[str, ...] = ()

    def running(self) -> list[str]:
        """The workers that have timed something, and have neither ended nor been killed."""
        return [name for name in self._announced() if self._send(name, b"")]

    def ask(self, reading: Reading) -> int:
        number = next(self._requests)
        request = _REQUEST.pack(number, reading is Reading.FULL)
        silent = [name for name in self._announced() if self._send(name, request)]

        def have_answered() -> bool:
            silent[:] = [name for name in silent if not self._has_answered(name, number)]
            return not silent

        wait_until(have_answered, _ANSWER_SECONDS, first_pause=0.0005)
        return len(silent)

    def finish_with(self, processes: Iterable[int | None]) -> None:
        """Read these workers for the last time. They are about to be ended, and lose nothing if that kills them."""
        if (starts := tuple(f"{process}-" for process in processes)) and not self.ask(Reading.FULL):
            self._finished = tuple(name for name in self.running() if name.startswith(starts))

    def take(self) -> Iterator[HandIn]:
        dead = [name for name in self._announced() if not self._send(name, b"")]
        for file in self._files(".failed"):
            file.unlink()
            recordings.note_loss(_FAILED)
        for file in sorted(self._files(".json")):
            name, message = file.name.partition(".")[0], json.loads(file.read_text())
            file.unlink()
            for cause, number in message["losses"].items():
                recordings.note_loss(cause, number)
            counts, open_calls = (Counts.unpacked(message[key], name, message["life"]) for key in ("counts", "open"))
            self.open_calls[name] = open_calls
            yield HandIn(name, counts, message["was_reset"], is_last=False)
            if message["is_last"]:
                yield self._last_of(name)
        for name in dead:
            if (self.path / f"{name}.running").exists():
                recordings.note_loss(_KILLED, int(name not in self._finished))
                yield self._last_of(name)

    def remove(self) -> None:
        if os.getpid() == self.address.reader:
            shutil.rmtree(self.path, ignore_errors=True)

    def _last_of(self, name: str) -> HandIn:
        """Forget a worker. The calls that it left open count as they were."""
        for ending in ("running", "requests"):
            (self.path / f"{name}.{ending}").unlink(missing_ok=True)
        return HandIn(name, self.open_calls.pop(name, Counts()), was_reset=False, is_last=True)

    def _files(self, ending: str) -> list[Path]:
        try:
            return [file for file in self.path.iterdir() if file.suffix == ending]
        except OSError:
            return []

    def _announced(self) -> list[str]:
        return [file.stem for file in self._files(".running")]

    def _send(self, name: str, request: bytes) -> bool:
        """Return False if the worker is known to be dead. Where there are no named pipes, that is never known."""
        try:
            pipe = os.open(self.path / f"{name}.requests", os.O_WRONLY | getattr(os, "O_NONBLOCK", 0))
            try:
                os.write(pipe, request)
            finally:
                os.close(pipe)
        except OSError as error:
            return error.errno not in (errno.ENXIO, errno.EPIPE)
        return True

    def _has_answered(self, name: str, number: int) -> bool:
        try:
            return int((self.path / f"{name}.running").read_text() or 0) >= number or not self._send(name, b"")
        except OSError:
            return True


class Worker:
    """A worker's side. It counts from the moment that it is made."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self._folder = Path(address.folder)
        self._name = f"{os.getpid()}-{os.urandom(4).hex()}"
        self._began = since_epoch()
        self._hand_ins = count()
        self._answered = 0
        self._pipe: int | None = None
        self._is_announced = False
        # A reset replaces the interval, which is how the next hand-in knows of it.
        self._unsent = self._last_sent = Interval(reader=address.reader)
        recordings.on_reset.append(self._on_reset)
        callstacks.on_first_stack[:] = [self._announce]
        if callstacks.stacks:
            self._announce()
        guard.install(self)

    def checkpoint(self) -> None:
        self._hand_in(Reading.CHECKPOINT)

    def before_exec(self) -> None:
        """The reader will count this worker as killed."""

    def end(self, is_terminated: bool) -> None:
        # A worker that could not hand in stays announced, and so counts as killed.
        if self._hand_in(Reading.FULL, is_last=True):
            self._withdraw()
        if not _is_alive(self.address.reader):
            shutil.rmtree(self._folder, ignore_errors=True)

    def leave(self) -> None:
        """Stop being a worker, as a process does that writes a result of its own."""
        self._withdraw()
        self._unsent.close()
        recordings.on_reset.remove(self._on_reset)
        callstacks.on_first_stack.clear()

    def forget_in_child(self) -> None:
        """A forked child must not keep its parent's pipe open, or the parent's death would go unseen."""
        if self._pipe is not None:
            with suppress(OSError):
                os.close(self._pipe)

    def _own(self, ending: str) -> Path:
        return self._folder / f"{self._name}.{ending}"

    def _on_reset(self) -> None:
        self._unsent.close()
        self._unsent = Interval(reader=self.address.reader)

    def _announce(self) -> None:
        if self._is_announced or not _is_alive(self.address.reader):
            return
        with suppress(OSError):
            self._folder.mkdir(mode=0o700, exist_ok=True)
            with suppress(AttributeError, OSError, RuntimeError):  # The worker then counts as one that never answers.
                os.mkfifo(self._own("requests"))
                pipe = self._pipe = os.open(self._own("requests"), os.O_RDWR)
                start_thread(lambda: self._answer(pipe))
            self._is_announced = True
            self._own("running").touch()

    def _withdraw(self) -> None:
        self._is_announced = False
        with suppress(OSError):
            self._own("running").unlink(missing_ok=True)
            self._own("requests").unlink(missing_ok=True)

    def _answer(self, pipe: int) -> None:
        with suppress(OSError):
            while requests := list(_REQUEST.iter_unpack(os.read(pipe, 256 * _REQUEST.size))):
                reading = Reading.FULL if any(is_full for _, is_full in requests) else Reading.CHECKPOINT
                with guard.turn() as is_running:
                    if is_running and guard.saver is self and self._hand_in(reading):
                        self._answered = max(self._answered, *(number for number, _ in requests))
                        self._own("running").write_text(str(self._answered))

    def _hand_in(self, reading: Reading, is_last: bool = False) -> bool:
        interval = self._unsent
        was_reset = interval is not self._last_sent
        counts, open_calls, losses = interval.drain(reading)
        if any(work.root.children for work in counts.values()):  # Kernels are traced even if no timer ever runs.
            self._announce()
        if not self._is_announced:
            return False
        message: dict[str, Any] = {"counts": counts.packed(), "open": open_calls.packed(), "losses": losses}
        message |= {"life": (self._began, since_epoch()), "was_reset": was_reset, "is_last": is_last}
        try:
            self._own("draft").write_text(json.dumps(message))
            self._own("draft").replace(self._own(f"{next(self._hand_ins):012}.json"))
        except OSError:
            # The disk may be full. Keep the counts for the next time.
            interval.counts.add(counts)
            interval.losses += losses
            return False
        self._last_sent = interval
        return True


def _is_alive(process: int) -> bool:
    if os.name == "posix":
        try:
            os.kill(process, 0)
        except OSError as error:
            return error.errno != errno.ESRCH
    return True
