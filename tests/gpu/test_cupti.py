"""Finding and controlling CUPTI, with stand-ins for its library and the driver's."""

import ctypes
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from calltree.record.gpu import cupti, records
from tests.gpu.simulated_cupti import CALL, KERNEL, borrow, give_back

pytest.importorskip("llvmlite", reason="needs llvmlite")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="CUPTI is used on Linux")

NAMES = {
    (1, 4): b"cuDeviceGetCount",
    (1, 307): b"cuLaunchKernel",
    (2, 20): b"cudaMalloc_v3020",
    (2, 17): b"cudaGetDevice",
}


class Library:
    def __init__(self):
        self.calls, self.statuses, self.missing = [], {}, ()

    def cuptiGetCallbackName(self, domain, function, name):
        name._obj.value = NAMES.get((domain, function))
        return 0 if name._obj.value else 1

    def cuptiSubscribe(self, subscriber, *_):
        subscriber._obj.value = 1
        return self.statuses.get("cuptiSubscribe", 0)

    def __getattr__(self, name):
        if name in self.missing:
            raise AttributeError(name)
        return lambda *arguments: self.calls.append((name, *arguments)) or self.statuses.get(name, 0)


@pytest.fixture
def machine(monkeypatch):
    machine = SimpleNamespace(driver=13000, library=Library(), loaded=None, opened=None)
    machine.files = ["/site/nvidia/cuda_cupti/lib/libcupti.so.12", "/site/nvidia/cu13/lib/libcupti.so.13"]

    def open_library(name, mode=None):
        if name == "libcuda.so.1":
            return SimpleNamespace(cuDriverGetVersion=lambda version: setattr(version._obj, "value", machine.driver))
        if name not in (machine.files if mode is None else [machine.loaded]):
            raise OSError(name)
        machine.opened = name
        return machine.library

    monkeypatch.setattr(cupti, "ctypes", SimpleNamespace(**vars(ctypes) | {"CDLL": open_library}))
    monkeypatch.syspath_prepend("/site")
    return machine


@pytest.mark.parametrize(
    ("driver", "loaded", "expected"), [(13000, None, "13"), (12080, None, "12"), (13000, "libcupti.so.12", "12")]
)
def test_the_copy_that_is_loaded_comes_before_the_newest_that_the_driver_supports(machine, driver, loaded, expected):
    machine.driver, machine.loaded = driver, loaded
    cupti.Cupti(with_allocations=False)
    assert machine.opened.endswith(expected)


def test_a_missing_library_names_the_extras(machine):
    machine.files = []
    with pytest.raises(cupti.CuptiError, match="cuda12 and cuda13"):
        cupti.Cupti(with_allocations=False)


def test_only_the_calls_that_matter_are_traced(machine):
    control = cupti.Cupti(with_allocations=True)
    control.start(may_share=False)
    assert [call for call in machine.library.calls if call[0].endswith("Api")] == [
        ("cuptiActivityEnableRuntimeApi", 17, 0),
    ]
    assert control.functions[cupti.RUNTIME, 20] == ("cudaMalloc", cupti.ALLOCATE)
    control.stop()
    assert machine.library.calls[-1][0] == "cuptiUnsubscribe"


@pytest.mark.parametrize(
    "name", ["cuGraphLaunch", "cudaLaunchKernelExC", "__cudaLaunchKernel", "cuMemsetD8Async", "cudaMemcpyBatchAsync"]
)
def test_every_way_to_start_work_is_traced(name):
    assert cupti.role_of(name) in (cupti.LAUNCH, cupti.COPY)


def test_an_early_release_traces_all_calls(machine):
    machine.library.missing = ["cuptiActivityEnableDriverApi"]
    cupti.Cupti(with_allocations=False).start(may_share=False)
    assert {("cuptiActivityEnable", kind) for kind in (cupti.DRIVER, cupti.RUNTIME)} < {
        call for call in machine.library.calls if call[0] == "cuptiActivityEnable"
    }


def test_records_travel_through_the_compiled_callbacks(machine):
    control = cupti.Cupti(with_allocations=False)
    control.start(may_share=False)
    launch = CALL.pack(cupti.DRIVER, 307, 10, 20, 1234, 5)
    untraced = CALL.pack(cupti.RUNTIME, 17, 10, 20, 1234, 6)
    contents = launch + untraced + KERNEL.pack(cupti.KERNEL, 30, 70, 7, 5, 0)

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.POINTER(ctypes.c_uint64))
    def next_record(start, filled, record):
        record[0] = record[0] + CALL.size if record[0] else start
        return 12 if record[0] > start + 2 * CALL.size else 0

    machine.library.cuptiActivityGetNextRecord = next_record
    give_back(control._buffers, borrow(control._buffers), contents)
    reader, read = records.Reader(control.functions, with_leaves=False), []
    control.read_returned(lambda *buffer: read.extend(reader.of_buffer(*buffer)))
    calls, work = (np.delete(table, records.LEAF, axis=0).T.tolist() for table in read)
    assert (calls, work) == ([[5, 10, 20, 1234, cupti.LAUNCH]], [[5, 30, 70, 7, 0]])


def test_what_a_resting_profiler_left_enabled_is_disabled_before_any_setting(machine):
    overhead = 17
    cupti.Cupti(with_allocations=False).start(may_share=True)
    calls = machine.library.calls
    assert calls.index(("cuptiActivityDisable", overhead)) < calls.index(("cuptiSetThreadIdType", 1))


def test_another_subscriber_is_left_undisturbed(machine):
    machine.library.statuses["cuptiSubscribe"] = 39
    with pytest.raises(cupti.CuptiError, match="another profiler"):
        cupti.Cupti(with_allocations=False).start(may_share=False)
    assert not machine.library.calls
