"""Lending CUPTI to the profilers of PyTorch and JAX, which are simulated here."""

import importlib
import os
import sys
import threading
import time
from types import SimpleNamespace

import pytest

import calltree
from calltree.record import patches
from calltree.record.gpu import cupti as control
from calltree.record.gpu import sharing
from tests.gpu.support import on_gpu

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="CUPTI is used on Linux")

CPU, CUDA = (SimpleNamespace(name=name) for name in ("CPU", "CUDA"))


class Torch:
    def __init__(self, cupti):
        self.cupti, self.seen, self.has_room = cupti, [], True
        sharing.TorchLoan(cupti.tracer).arrange(self)

    def _prepare_profiler(self, config, activities):
        assert not self.cupti.is_on

    def _enable_profiler(self, config, activities):
        self.seen = []

    def _disable_profiler(self):
        assert (self.cupti.is_on, os.environ["TEARDOWN_CUPTI"]) == (False, "0")
        return SimpleNamespace(events=lambda: self.seen)

    def start(self, *activities):
        self._prepare_profiler(None, activities)
        self._enable_profiler(None, activities)

    def stop(self):
        if self.has_room:
            self.event("cudaDeviceSynchronize", CPU, 0, 0)
        return self._disable_profiler()

    def event(self, name, device, number, seconds, is_annotation=False):
        time.sleep(0.001)  # The two clocks agree only to some microseconds.
        fields = {"name": name, "device_type": device, "correlation_id": number, "start_ns": time.time_ns()}
        fields |= {"duration_ns": seconds * 10**9, "is_user_annotation": is_annotation}
        fields |= {"device_resource_id": threading.get_native_id()}
        self.seen.append(SimpleNamespace(**{key: lambda value=value: value for key, value in fields.items()}))
        time.sleep(0.001)

    def work(self, region, name="k"):
        with calltree.region(region, gpu=True):
            self.cupti.kernel(1)
            if not self.cupti.is_on:
                number = next(self.cupti.ids)
                self.event("aten::add", CPU, number, 0)
                self.event("cudaLaunchKernel", CPU, number, 0)
                self.event(name, CUDA, number, 1)
                self.event("a range of the user's", CUDA, number, 5, is_annotation=True)


def test_both_profilers_get_the_kernels(trace):
    torch = Torch(trace(with_leaves=True))
    torch.work("before")
    torch._prepare_profiler(None, [CPU, CUDA])
    torch.work("warm-up")
    torch._enable_profiler(None, [CPU, CUDA])
    torch.work("during")
    torch.work("during", "Memcpy HtoD (Pageable -> Device)")
    assert len(torch.stop().events()) == 9
    torch.start(CPU)
    torch.work("host only")
    torch.stop()
    torch.work("after")
    tree = calltree.snapshot()
    regions = ["before", "warm-up", "during", "host only", "after"]
    expected = dict.fromkeys([*regions, *(f"{name}/k" for name in regions), "during/[CUDA memcpy HtoD]"], 1)
    assert (on_gpu(tree), tree.partial, "TEARDOWN_CUPTI" in os.environ) == (expected | {"during": 2}, False, False)


def test_a_reset_inside_the_block_keeps_earlier_work_out(trace):
    torch = Torch(trace())
    torch.start(CUDA)
    torch.work("r")
    assert calltree.snapshot().partial
    calltree.reset()
    torch.work("r")
    torch.stop()
    tree = calltree.snapshot()
    assert (on_gpu(tree), tree.partial) == ({"r": 1}, False)


def test_a_profiler_that_ran_out_of_room(trace):
    torch = Torch(trace())
    torch.start(CUDA)
    torch.work("r")
    torch.has_room = False
    with calltree.region("unseen", gpu=True):
        pass
    torch.stop()
    tree = calltree.snapshot()
    assert (on_gpu(tree), "torch.profiler had CUPTI" in tree.info.damage[0]) == ({"r": 1, "unseen": None}, True)


@pytest.mark.parametrize("activities", [[CPU], [CPU, CUDA]])
def test_time_in_which_cupti_could_not_be_taken_back_is_unknown(trace, monkeypatch, activities):
    def refuse(may_share):
        raise control.CuptiError("it answers CUPTI_ERROR_NOT_SUPPORTED")

    torch = Torch(cupti := trace())
    torch.work("before")
    with monkeypatch.context() as patch:
        patch.setattr(cupti, "start", refuse)
        torch.start(*activities)
        if CUDA in activities:
            torch.stop()
        with calltree.region("unseen", gpu=True):
            cupti.kernel(1)
        if CUDA in activities:
            torch.start(*activities)
    torch.stop()
    torch.work("after")
    tree = calltree.snapshot()
    assert (on_gpu(tree), tree.partial) == ({"before": 1, "unseen": None, "after": 1}, True)


def test_jax_gets_cupti_and_we_say_so_at_once(trace):
    cupti = trace()
    work = calltree.timed("work", gpu=True)(cupti.kernel)
    jax = SimpleNamespace(start_trace=lambda folder: None, stop_trace=lambda: None)
    sharing._lend_to_jax(cupti.tracer, jax)
    with pytest.warns(calltree.CalltreeWarning, match="while jax.profiler runs"):
        jax.start_trace("folder")
    assert not cupti.is_on
    with calltree.region("during", gpu=True):
        cupti.kernel(5)
    jax.stop_trace()
    work(1)
    tree = calltree.snapshot()
    assert (on_gpu(tree), tree.partial) == ({"during": None, "work": 1}, True)


def test_nsight_keeps_cupti(monkeypatch):
    monkeypatch.setenv("NSYS_PROFILING_SESSION_ID", "1")
    with pytest.raises(control.CuptiError, match="Nsight"):
        sharing.start_tracer(with_leaves=False)


def test_a_module_is_changed_once_it_is_imported(tmp_path, monkeypatch):
    (tmp_path / "imported_later.py").write_text("value = 1")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    seen = []
    patches.when_imported("imported_later", lambda module: seen.append(module.value))
    assert not seen
    importlib.reload(importlib.import_module("imported_later"))
    del sys.modules["imported_later"]
    assert seen == [1]
