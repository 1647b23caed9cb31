"""What CUPTI reports, as arrays: the calls that threads make, and the work that the device does for them.

A call and its work share an id. Times are in the nanoseconds of `time.monotonic_ns`.
"""

from __future__ import annotations

import ctypes
import functools
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calltree.record.gpu import cupti

Table = NDArray[np.int64]
"""A line for each field, and a column for each record."""

ID, START, END, LEAF = range(4)
THREAD, ROLE = 4, 5
"""The last two fields of a call."""
STREAM, AGE = 4, 5
"""The last two fields of a piece of work. The age counts how often its call was looked for in vain."""
FIELDS = 6

Leaf = tuple[str, str | None]
"""The name and category of the row that shows a record under `--kernels`."""

# These are nvprof's names. Work within the device counts as a kernel, or it would inherit a transfer's category.
_MEMSET: Leaf = ("[CUDA memset]", "kernel")
_DIRECTIONS = {
    "HtoD": "h2d", "DtoH": "d2h", "HtoA": "h2d", "AtoH": "d2h", "AtoA": "kernel", "AtoD": "kernel", "DtoA": "kernel",
    "DtoD": "kernel", "HtoH": None, "PtoP": "kernel",
}  # fmt: skip
"""In CUPTI's order, from 1."""

# Where cupti_activity.h puts the id and the stream in each kind of work, in bytes. All have their times at 16 and 24.
_WORK_LAYOUTS = {cupti.KERNEL: (92, 48), cupti.MEMCPY: (44, 40), cupti.MEMSET: (44, 40), cupti.PEER_MEMCPY: (60, 40)}
_KERNEL_NAME, _COPY_DIRECTION = 104, 4
_CALL_FUNCTION, _CALL_START, _CALL_END, _CALL_THREAD, _CALL_ID = 4, 8, 16, 28, 32

_TORCH_TRANSFER = re.compile(r"Mem(set|cpy) (\w*) ?\(")
_TORCH_WAITS = ("Context Sync", "Event Sync", "Stream Sync", "Stream Wait Event")


def table(columns: Iterable[tuple[int, ...]] = ()) -> Table:
    return np.array(list(columns), dtype=np.int64).reshape(-1, FIELDS).T.copy()


def kept(records: Table, is_kept: NDArray[np.bool_]) -> Table:
    """Most often that is all of them, which needs no copy."""
    return records if is_kept.all() else records.compress(is_kept, axis=1)


class Reader:
    """Turns CUPTI's buffers, and the events of PyTorch's profiler, into tables of calls and of work."""

    def __init__(self, functions: Mapping[tuple[int, int], tuple[str, int]], with_leaves: bool) -> None:
        self._with_leaves = with_leaves
        self.leaves: list[Leaf] = []
        self._numbers: dict[Leaf, int] = {}
        self._kernels: dict[int, int] = {}
        # These give the role and the leaf of a call by its kind and function. The last column is for all others.
        shape = (cupti.RUNTIME + 1, max((function for _, function in functions), default=0) + 2)
        self._roles, self._call_leaves = np.full(shape, -1), np.zeros(shape, dtype=np.int64)
        for key, (name, role) in functions.items():
            self._roles[key], self._call_leaves[key] = role, self._number((name, "alloc"))
        self._copies = np.full(256, self._copy(""))
        self._copies[1 : len(_DIRECTIONS) + 1] = [self._copy(direction) for direction in _DIRECTIONS]

    def forget_addresses(self) -> None:
        """Another profiler may have shut CUPTI down, which frees the names of the kernels."""
        self._kernels.clear()

    def of_buffer(self, buffer: memoryview | bytes, offsets: bytes) -> tuple[Table, Table]:
        """Records are aligned to 8 bytes, so a field of all of them is one look-up in a view of the buffer."""
        views = {1: np.frombuffer(buffer, "u1"), 4: np.frombuffer(buffer, "u4"), 8: np.frombuffer(buffer, "i8")}

        def field(records: Table, offset: int, size: int = 4) -> Table:
            return views[size][offset // size :: 8 // size][records].astype(np.int64, copy=False)

        records = np.frombuffer(offsets, dtype=np.int64) >> 3
        kinds = field(records, 0)
        is_call = (kinds == cupti.DRIVER) | (kinds == cupti.RUNTIME)
        at = records[is_call]
        key = kinds[is_call], np.minimum(field(at, _CALL_FUNCTION), self._roles.shape[1] - 1)
        times = field(at, _CALL_START, 8), field(at, _CALL_END, 8)
        calls = np.array(
            [field(at, _CALL_ID), *times, self._call_leaves[key], field(at, _CALL_THREAD), self._roles[key]]
        )
        work = [table()]
        for kind, (id_at, stream_at) in _WORK_LAYOUTS.items():
            if len(at := records[kinds == kind]):
                if kind == cupti.MEMSET or not self._with_leaves:
                    leaves = np.full(len(at), self._number(_MEMSET))
                elif kind == cupti.KERNEL:
                    addresses, places = np.unique(field(at, _KERNEL_NAME, 8), return_inverse=True)
                    leaves = np.array([self._kernel(address) for address in addresses.tolist()])[places]
                else:
                    leaves = self._copies[field(at, _COPY_DIRECTION, 1)]
                times = field(at, 16, 8), field(at, 24, 8)
                work.append(np.array([field(at, id_at), *times, leaves, field(at, stream_at), np.zeros_like(at)]))
        return kept(calls, calls[ROLE] >= 0), np.hstack(work)

    def of_torch_events(self, events: Iterable[Any], clock_lead: int) -> tuple[Table, Table]:
        """Their clock is `clock_lead` nanoseconds ahead of ours."""
        calls, work, role_of = [], [], functools.cache(cupti.role_of)
        for event in events:
            name, is_work = event.name(), event.device_type().name == "CUDA"
            role = role_of(name)
            if (name in _TORCH_WAITS if is_work else role is None) or event.is_user_annotation():
                continue
            start = event.start_ns() - clock_lead
            common = event.correlation_id(), start, start + event.duration_ns()
            if is_work:
                work.append((*common, self._torch_leaf(name), event.device_resource_id(), 0))
            elif role is not None and (self._with_leaves or role != cupti.ALLOCATE):
                calls.append(
                    (*common, self._number((cupti.plain_name(name), "alloc")), event.device_resource_id(), role)
                )
        return table(calls), table(work)

    def _number(self, leaf: Leaf) -> int:
        if leaf not in self._numbers:
            self._numbers[leaf] = len(self.leaves)
            self.leaves.append(leaf)
        return self._numbers[leaf]

    def _copy(self, direction: str) -> int:
        if direction not in _DIRECTIONS:
            return self._number(("[CUDA memcpy]", None))
        return self._number((f"[CUDA memcpy {direction}]", _DIRECTIONS[direction]))

    def _kernel(self, address: int) -> int:
        if address not in self._kernels:
            name = _demangled(ctypes.string_at(address)) if address else ""
            self._kernels[address] = self._number((name or "[unnamed kernel]", "kernel"))
        return self._kernels[address]

    def _torch_leaf(self, name: str) -> int:
        if transfer := _TORCH_TRANSFER.match(name):
            return self._number(_MEMSET) if transfer[1] == "set" else self._copy(transfer[2])
        return self._number((name, "kernel"))


def _demangled(name: bytes) -> str:
    if name.startswith(b"_Z"):
        demangle, free = _demangle_and_free()
        if address := demangle(name, None, None, None):
            name = ctypes.string_at(address)
            free(address)
    return name.decode(errors="backslashreplace")


@functools.cache
def _demangle_and_free() -> tuple[Any, Any]:
    """Get both functions from the C++ library, which numpy has loaded already."""
    library = ctypes.PyDLL("libstdc++.so.6")
    demangle, free = library["__cxa_demangle"], library["free"]
    demangle.restype, free.argtypes = ctypes.c_void_p, (ctypes.c_void_p,)
    return demangle, free
