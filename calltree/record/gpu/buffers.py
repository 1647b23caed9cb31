"""The code that CUPTI calls, and the buffers that it fills.

CUPTI asks for buffers and returns them while it holds locks that a launch needs. A callback in Python would wait for
the GIL there, and deadlock with any thread that holds the GIL and calls CUDA. So the callbacks are compiled, by
llvmlite, and full buffers reach Python through a pipe.
"""

from __future__ import annotations

import ctypes
import os
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from ctypes import c_int64, c_void_p
from importlib import import_module
from typing import Any

BUFFER_BYTES = 1 << 20
MOST_BUFFERS = 1024

_HEADER = 16
"""The bytes before a buffer, which hold its serial number and keep it aligned."""
_MESSAGE = struct.Struct("=QQ")
"""A buffer's address and how much of it is filled. A pipe holds `MOST_BUFFERS` of these, so CUPTI never waits."""
_SMALLEST_RECORD = 8

_SOURCE = """
@count = global i64 0
@limit = global i64 {limit}

declare ptr @malloc(i64)
declare i64 @write(i32, ptr, i64)
declare i32 @clock_gettime(i32, ptr)

define void @take_back(ptr %context, i32 %stream, ptr %buffer, i64 %size, i64 %filled) {{
    %message = alloca i64, i32 2
    %second = getelementptr i64, ptr %message, i64 1
    store ptr %buffer, ptr %message
    store i64 %filled, ptr %second
    call i64 @write(i32 {pipe}, ptr %message, i64 16)
    ret void
}}

define void @lend(ptr %buffer, ptr %size, ptr %most_records) {{
    store ptr null, ptr %buffer
    store i64 0, ptr %size
    store i64 0, ptr %most_records
    %lent = load atomic i64, ptr @count monotonic, align 8
    %allowed = load atomic i64, ptr @limit monotonic, align 8
    %has_room = icmp slt i64 %lent, %allowed
    br i1 %has_room, label %allocate, label %done
allocate:
    %block = call ptr @malloc(i64 {block_bytes})
    %failed = icmp eq ptr %block, null
    br i1 %failed, label %done, label %give
give:
    %serial = atomicrmw add ptr @count, i64 1 seq_cst
    store i64 %serial, ptr %block
    %start = getelementptr i8, ptr %block, i64 {header}
    store ptr %start, ptr %buffer
    store i64 {buffer_bytes}, ptr %size
    br label %done
done:
    ret void
}}

; The same nanoseconds as time.monotonic_ns.
define i64 @now() {{
    %time = alloca i64, i32 2
    %second = getelementptr i64, ptr %time, i64 1
    call i32 @clock_gettime(i32 {clock}, ptr %time)
    %seconds = load i64, ptr %time
    %rest = load i64, ptr %second
    %whole = mul i64 %seconds, 1000000000
    %sum = add i64 %whole, %rest
    ret i64 %sum
}}

; Store the status that ended the walk and then the offset of each record. Return how many there are.
define i64 @walk(ptr %next, ptr %buffer, i64 %filled, ptr %offsets) {{
entry:
    %record = alloca ptr
    store ptr null, ptr %record
    %base = ptrtoint ptr %buffer to i64
    br label %step
step:
    %found = phi i64 [0, %entry], [%more, %keep]
    %status = call i32 %next(ptr %buffer, i64 %filled, ptr %record)
    %is_record = icmp eq i32 %status, 0
    br i1 %is_record, label %keep, label %done
keep:
    %more = add i64 %found, 1
    %address = load i64, ptr %record
    %offset = sub i64 %address, %base
    %place = getelementptr i64, ptr %offsets, i64 %more
    store i64 %offset, ptr %place
    br label %step
done:
    %wide = zext i32 %status to i64
    store i64 %wide, ptr %offsets
    ret i64 %found
}}
"""


class Buffers:
    """The buffers lent to CUPTI. Beyond `MOST_BUFFERS` at once it is refused, and counts the records that it drops."""

    def __init__(self) -> None:
        self._pipe, writer = os.pipe()
        os.set_blocking(self._pipe, False)
        sizes = {"block_bytes": _HEADER + BUFFER_BYTES, "header": _HEADER, "buffer_bytes": BUFFER_BYTES}
        engine = _compiled(_SOURCE.format(limit=MOST_BUFFERS, pipe=writer, clock=time.CLOCK_MONOTONIC, **sizes))
        self.lend, self.take_back, self.now = (
            c_void_p(engine.get_function_address(name)) for name in ("lend", "take_back", "now")
        )
        self._count, self._limit = (
            c_int64.from_address(engine.get_global_value_address(name)) for name in ("count", "limit")
        )
        self._walk = ctypes.CFUNCTYPE(c_int64, c_void_p, c_void_p, c_int64, c_void_p)(
            engine.get_function_address("walk")
        )
        # CUPTI may call this code until the process ends, so it must never be freed.
        engine.detach()
        self._free = ctypes.PyDLL(None).free
        self._free.argtypes = (c_void_p,)
        self._offsets = (c_int64 * (BUFFER_BYTES // _SMALLEST_RECORD + 1))()
        # `_out` holds the serial numbers below `_seen` that have not come back.
        self._seen = 0
        self._out: set[int] = set()

    @property
    def count(self) -> int:
        """How many have been lent so far."""
        return self._count.value

    def read_returned(self, read: Callable[[int, int], None]) -> None:
        """Give `read` the address and the filled size of each buffer that has come back, and then free it."""
        # Take one at a time, so that Ctrl-C leaves the others in the pipe.
        with suppress(BlockingIOError):
            for _ in range(MOST_BUFFERS):
                start, filled = _MESSAGE.unpack(os.read(self._pipe, _MESSAGE.size))
                if not start:
                    continue
                serial = c_int64.from_address(start - _HEADER).value
                self._out.update(range(self._seen, serial + 1))
                self._out.discard(serial)
                self._seen = max(self._seen, serial + 1)
                try:
                    read(start, filled)
                finally:
                    self._free(start - _HEADER)
                    self._limit.value += 1

    def still_out(self, among_first: int) -> int:
        """How many of the first ones that were lent have not been read."""
        return max(among_first - self._seen, 0) + sum(serial < among_first for serial in self._out)

    def give_up(self) -> None:
        """Expect none of those back that are out now."""
        self._seen, self._out = self.count, set()

    def offsets(self, next_record: object, start: int, filled: int) -> tuple[bytes, int]:
        """Where a buffer's records begin, as 64-bit integers, and the status with which `next_record` ended."""
        found = self._walk(ctypes.cast(next_record, c_void_p), start, filled, self._offsets)  # type: ignore[arg-type]
        return ctypes.string_at(ctypes.addressof(self._offsets) + 8, 8 * found), self._offsets[0]


def _compiled(source: str) -> Any:
    llvm = import_module("llvmlite.binding")
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(source), machine)
    engine.finalize_object()
    return engine
