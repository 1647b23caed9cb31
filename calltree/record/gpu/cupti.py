"""Finding NVIDIA's CUPTI library and controlling it.

It is called through ctypes, so any release for CUDA 12 or 13 will do, such as the one that PyTorch or JAX installs.
"""

from __future__ import annotations

import ctypes
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from dataclasses import dataclass
from pathlib import Path

import calltree.record.recordings as recordings
from calltree.record.clocks import monotonic_ns
from calltree.record.gpu.buffers import BUFFER_BYTES, Buffers

# The kinds of record, as cupti_activity.h numbers them.
MEMCPY, MEMSET, DRIVER, RUNTIME, KERNEL, PEER_MEMCPY = 1, 2, 4, 5, 10, 22

LAUNCH, COPY, WAIT, ALLOCATE, HEARTBEAT = range(5)
_ROLES = {
    WAIT: re.compile(r"cu(da)?(Device|Thread|Ctx|Stream|Event)Synchronize"),
    COPY: re.compile(r"cu(da)?Memcpy"),
    LAUNCH: re.compile(r"_*cu(da)?(Launch|GraphLaunch|Memset)"),
    ALLOCATE: re.compile(r"cu(da)?(Malloc|Free|HostAlloc|HostRegister|MemAlloc|MemFree|MemHostAlloc|MemHostRegister)"),
    # We make this call ourselves. Its record proves that CUPTI still reports to us.
    HEARTBEAT: re.compile(r"cuDeviceGetCount$"),
}
"""The calls that are traced. Each costs a record, so they are few."""
_VERSION_SUFFIX = re.compile(r"(_v\d+|_pt[sd][sz])+$")
_DOMAINS = {DRIVER: 1, RUNTIME: 2}
_MOST_KINDS, _MOST_FUNCTIONS = 128, 2048
_CALL_RECORD_BYTES = 40

_CUDA_NOT_INITIALISED = 3
# Once a kernel has failed, CUDA answers every call with one of these.
_FATAL_CUDA_ERRORS = (214, 226, *range(700, 800))
_INVALID_KIND, _TAKEN = 21, 39
_FORCED = 1
_SYSTEM_THREAD_IDS = 1


class CuptiError(Exception):
    """CUPTI cannot be used."""


@dataclass(frozen=True)
class Mark:
    """A moment. Once the buffers lent before it are back, we have the records of all that was launched before it."""

    time: int
    buffers: int
    has_heartbeat: bool


def role_of(function: str) -> int | None:
    return next((role for role, pattern in _ROLES.items() if pattern.match(function)), None)


def plain_name(function: str) -> str:
    return _VERSION_SUFFIX.sub("", function)


class Cupti:
    def __init__(self, with_allocations: bool) -> None:
        try:
            self._driver = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise CuptiError("there is no NVIDIA driver for Linux") from error
        self._driver.cuDriverGetVersion(byref(version := c_int()))
        self._library = _load(newest=version.value // 1000)
        self._pid, self._buffers = os.getpid(), Buffers()
        self._subscriber = c_void_p()
        names = dict(self._all_functions())
        self.functions = {
            key: (name, role)
            for key, name in names.items()
            if (role := role_of(name)) is not None and (with_allocations or role != ALLOCATE)
        }
        """The name and role of each traced function, by the kind of its record and its id."""
        self._untraced = [key for key in names if key not in self.functions]
        if not self.functions:
            raise CuptiError("it does not start with this driver")

    def start(self, may_share: bool) -> None:
        """Begin to trace. `may_share` says that a subscriber, if there is one, is a profiler at rest."""
        if self._pid != os.getpid():
            self._pid, self._buffers = os.getpid(), Buffers()
        library, buffers = self._library, self._buffers
        # This subscriber is never called. CUPTI allows only one, which is how profilers notice each other.
        if status := library.cuptiSubscribe(byref(self._subscriber), buffers.now, None):
            self._subscriber = c_void_p()
            if status != _TAKEN:
                self._check(status)
            if not may_share:
                raise CuptiError("another profiler is using it")
        # A profiler can leave some kind of record enabled, and new releases then refuse the settings below.
        for kind in range(1, _MOST_KINDS) if may_share else ():
            library.cuptiActivityDisable(kind)
        try:
            self._check(library.cuptiSetThreadIdType(_SYSTEM_THREAD_IDS))
            self._check(library.cuptiActivityRegisterTimestampCallback(buffers.now))
            self._check(library.cuptiActivityRegisterCallbacks(buffers.lend, buffers.take_back))
            for status in self._switch(is_on=True):
                self._check(status)
        except CuptiError:
            self.stop()
            raise

    def stop(self) -> None:
        """Take all buffers back, finished or not, and leave CUPTI to others."""
        self._switch(is_on=False)
        self.flush(is_forced=True)
        if self._subscriber:
            self._library.cuptiUnsubscribe(self._subscriber)
            self._subscriber = c_void_p()

    def detach(self) -> None:
        self._library.cuptiFinalize()
        self._subscriber = c_void_p()

    def has_cuda_started(self) -> bool:
        return self._heartbeat() != _CUDA_NOT_INITIALISED

    def has_cuda_failed(self) -> bool:
        return self._driver.cuStreamIsCapturing(None, byref(c_int())) in _FATAL_CUDA_ERRORS

    def mark(self) -> Mark:
        now = monotonic_ns()
        has_heartbeat = self._heartbeat() == 0
        return Mark(now, self._buffers.count, has_heartbeat)

    def is_back(self, mark: Mark) -> bool:
        return not self._buffers.still_out(mark.buffers)

    def is_ours(self) -> bool:
        """Fill a buffer with heartbeats. If CUPTI asks for no new one, a tool that never subscribed has taken it."""
        count = self._buffers.count
        for _ in range(BUFFER_BYTES // _CALL_RECORD_BYTES + 1):
            if self._heartbeat() or self._buffers.count > count:
                return True
        self._buffers.give_up()
        return False

    def flush(self, is_forced: bool = False) -> None:
        """Ask for the buffers back. A launch reserves its record, and only a forced flush returns unfinished ones."""
        self._library.cuptiActivityFlushAll(_FORCED if is_forced else 0)

    def read_returned(self, read: Callable[[memoryview, bytes], None]) -> None:
        """Give `read` each buffer that has come back, and the offsets of its records."""

        def read_one(start: int, filled: int) -> None:
            offsets, status = self._buffers.offsets(self._library.cuptiActivityGetNextRecord, start, filled)
            if status == _INVALID_KIND:
                recordings.note_loss("buffers of kernel records could be read only in part")
            if offsets:
                read(memoryview((ctypes.c_char * BUFFER_BYTES).from_address(start)), offsets)

        self._buffers.read_returned(read_one)

    def count_dropped(self) -> int:
        self._library.cuptiActivityGetNumDroppedRecords(None, 0, byref(dropped := c_size_t()))
        return dropped.value

    def _heartbeat(self) -> int:
        return int(self._driver.cuDeviceGetCount(byref(c_int())))

    def _all_functions(self) -> Iterator[tuple[tuple[int, int], str]]:
        name = c_char_p()
        for kind, domain in _DOMAINS.items():
            for function in range(1, _MOST_FUNCTIONS):
                if self._library.cuptiGetCallbackName(domain, function, byref(name)) == 0 and name.value:
                    yield (kind, function), plain_name(name.value.decode())

    def _switch(self, is_on: bool) -> list[int]:
        library = self._library
        switch = library.cuptiActivityEnable if is_on else library.cuptiActivityDisable
        statuses = [switch(kind) for kind in (KERNEL, MEMCPY, PEER_MEMCPY, MEMSET, DRIVER, RUNTIME)]
        # Once CUDA has started, enabling single functions has no effect. So all are enabled, and then most disabled.
        if is_on and hasattr(library, "cuptiActivityEnableDriverApi"):  # Early releases for CUDA 12 lack it.
            one = {DRIVER: library.cuptiActivityEnableDriverApi, RUNTIME: library.cuptiActivityEnableRuntimeApi}
            for kind, function in self._untraced:
                one[kind](function, 0)
        return statuses

    def _check(self, status: int) -> None:
        if status:
            self._library.cuptiGetResultString(status, byref(text := c_char_p()))
            raise CuptiError(f"it answers {text.value.decode() if text.value else status}")


def _load(newest: int) -> ctypes.CDLL:
    """The copy that the process has loaded already, or else the newest that the driver supports."""
    names = {major: f"libcupti.so.{major}" for major in (13, 12) if major <= newest}
    for name in names.values():
        with suppress(OSError):
            return ctypes.CDLL(name, mode=os.RTLD_NOLOAD)
    toolkit = Path(os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda")
    wheels = [Path(folder, "nvidia", package, "lib") for folder in sys.path for package in ("cu13", "cuda_cupti")]
    folders = [*wheels, Path(sys.prefix, "lib"), toolkit / "extras/CUPTI/lib64", toolkit / "lib64"]
    for path in [*(folder / name for folder in folders for name in names.values()), *names.values()]:
        with suppress(OSError):
            return ctypes.CDLL(str(path))
    raise CuptiError("it is not installed; the extras cuda12 and cuda13 bring it")
