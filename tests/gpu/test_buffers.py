import ctypes
import sys
import time
from array import array

import pytest

from calltree.record.gpu import buffers
from tests.gpu.simulated_cupti import borrow, give_back

pytest.importorskip("llvmlite", reason="needs llvmlite")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="CUPTI is used on Linux")


def give_back_and_read(pool, start, contents):
    give_back(pool, start, contents)
    read = []
    pool.read_returned(lambda start, filled: read.append(ctypes.string_at(start, filled)))
    return read


def test_buffers_are_limited_and_come_back_in_any_order(monkeypatch):
    monkeypatch.setattr(buffers, "MOST_BUFFERS", 2)
    pool = buffers.Buffers()
    first, second, refused = (borrow(pool) for _ in range(3))
    assert (refused, pool.count, pool.still_out(2)) == (None, 2, 2)
    assert (give_back_and_read(pool, second, b"later"), pool.still_out(2)) == ([b"later"], 1)
    assert borrow(pool)
    assert (give_back_and_read(pool, first, b"earlier"), pool.still_out(2), pool.still_out(3)) == ([b"earlier"], 0, 1)


def test_the_clock_is_pythons():
    now = ctypes.CFUNCTYPE(ctypes.c_int64)(buffers.Buffers().now.value)
    assert time.monotonic_ns() <= now() <= time.monotonic_ns()


def test_the_walk_over_a_buffer():
    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.POINTER(ctypes.c_uint64))
    def next_record(start, filled, record):
        record[0] = record[0] + 40 if record[0] else start
        return 12 if record[0] >= start + filled else 0

    assert buffers.Buffers().offsets(next_record, 4096, 120) == (array("q", [0, 40, 80]).tobytes(), 12)
