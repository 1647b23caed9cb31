"""The bookkeeping of event pairs, on a simulated device."""

import asyncio
import pickle
import sys
import threading
import warnings
from types import SimpleNamespace

import pytest
import trio

import calltree
from calltree.record.gpu import events, probes, safeguards
from tests.gpu.support import on_gpu


@pytest.fixture
def work(cupy):
    return calltree.timed("work", gpu=True)(cupy.launch)


def test_nested_calls_of_every_kind(cupy, work, tick):
    for _ in range(3):
        with calltree.region("step", gpu=True), calltree.region("host only"):
            cupy.launch(1)
            calltree.tic("pair", gpu=True)
            work(2)
            tick(5)
            assert calltree.toc("pair") == 5
    assert on_gpu(calltree.snapshot(), "calls", "inclusive", "gpu_inclusive", "gpu_exclusive") == {
        "step": (3, 15, 9, 3),
        "step/host only": (3, 15, None, None),
        "step/host only/pair": (3, 15, 6, 0),
        "step/host only/pair/work": (3, 0, 6, 6),
    }


def test_a_class_an_exception_and_recursion(cupy):
    @calltree.timed("S", gpu=True)
    class Solver:
        def descend(self, depth):
            cupy.launch(1)
            if not depth:
                raise KeyError
            self.descend(depth - 1)

    for _ in range(2):
        with pytest.raises(KeyError):
            Solver().descend(1)
    assert on_gpu(calltree.snapshot()) == {"S.descend": 4, "S.descend/S.descend": 2}


def test_the_first_call_shows_beside_the_rest(work):
    for seconds in (200, 1, 2):
        work(seconds)
    assert on_gpu(calltree.snapshot(), "gpu_first", "gpu_min", "gpu_max") == {"work": (200, 1, 200)}


def test_warmup(cupy):
    for seconds in (200, 1, 2, 3):
        with calltree.region("k", gpu=True, warmup=1):
            cupy.launch(seconds)
    assert on_gpu(calltree.snapshot()) == {"k [warm-up]": 200, "k": 6}


def test_creating_a_context_has_a_row_of_its_own(cupy, work, tick):
    cupy.runtime.on_new_context = lambda: tick(0.25)
    for device in (0, 1, 0):
        cupy.runtime.setDevice(device)
        work(1)
    assert on_gpu(calltree.snapshot(), "calls", "inclusive", "gpu_inclusive") == {
        "work": (3, 0, 3),
        "[CUDA start-up]": (2, 0.5, None),
    }


def test_a_call_is_followed_onto_other_streams_and_devices(cupy):
    with calltree.region("r", gpu=True):
        cupy.launch(1)
        cupy.runtime.setDevice(1)
        cupy.Stream().__enter__()
        cupy.launch(50)
    assert cupy.runtime.getDevice() == 1
    assert on_gpu(calltree.snapshot()) == {"r": 51}


@pytest.mark.parametrize(("side_is_free_at", "expected"), [(0, 4), (2, 6), (10, 7)])
def test_streams_that_overlap_count_once(cupy, work, side_is_free_at, expected):
    side = cupy.Stream()
    side.time = side_is_free_at
    with calltree.region("both", gpu=True):
        cupy.launch(3)
        for _ in range(2):
            with side:
                work(2)
        assert on_gpu(calltree.snapshot())["both"] == expected
    assert on_gpu(calltree.snapshot()) == {"both": expected, "both/work": 4}


def test_the_streams_of_pytorch_are_followed(cupy, monkeypatch):
    default, side = cupy.get_current_stream(), cupy.Stream()
    current = [default]
    compiled = SimpleNamespace(_cuda_setStream=current.append, _cuda_getCurrentRawStream=lambda _: current[-1].ptr)
    torch = SimpleNamespace(_C=compiled, cuda=SimpleNamespace(is_initialized=lambda: True, Stream=None, device=None))
    monkeypatch.setitem(sys.modules, "torch", torch)
    with calltree.region("switches", gpu=True):
        torch._C._cuda_setStream(side)
        side.time += 5
    with calltree.region("begins there", gpu=True):
        side.time += 2
    assert on_gpu(calltree.snapshot()) == {"switches": 5, "begins there": 2}


def test_a_library_whose_streams_are_hidden_leaves_the_cell_empty(cupy, work, monkeypatch):
    work(1)
    monkeypatch.setitem(sys.modules, "jax", SimpleNamespace())
    work(1)
    tree = calltree.snapshot()
    assert on_gpu(tree) == {"work": None}
    assert "events cannot follow the streams of JAX" in str(tree)


def test_a_call_that_ends_on_another_device_is_unknown(cupy):
    with calltree.region("r", gpu=True):
        cupy.runtime.setDevice(1)
        cupy.launch(50)
    tree = calltree.snapshot()
    assert (on_gpu(tree), "changed the device" in tree.info.damage[0]) == ({"r": None}, True)


def test_a_snapshot_keeps_off_another_threads_per_thread_stream(cupy):
    stream, launched, done = cupy.get_current_stream(), threading.Event(), threading.Event()
    stream.ptr, cupy.streams[2] = 2, stream

    def worker():
        with calltree.region("r", gpu=True):
            cupy.launch(2), launched.set(), done.wait()

    (thread := threading.Thread(target=worker)).start()
    launched.wait()
    during = calltree.snapshot()
    done.set(), thread.join()
    assert (on_gpu(during), "per-thread" in during.info.damage[0]) == ({"threads:r": None}, True)
    assert on_gpu(calltree.snapshot()) == {"threads:r": 2}


def test_cupy_13_on_rocm(cupy, work):
    cupy.runtime.is_hip = True
    work(2)
    tree = calltree.snapshot()
    assert (on_gpu(tree), tree.partial, tree.info.labels["engine"]) == ({"work": 2}, False, "events")


def test_our_import_of_cupy_is_not_the_programs_time(cupy, work, tick, monkeypatch):
    monkeypatch.setattr(events, "import_module", lambda _: tick(0.25) or cupy)
    with calltree.region("outer"):
        tick(1)
        work(1)
    tree = calltree.snapshot()
    assert (on_gpu(tree, "inclusive"), tree.wall) == ({"outer": 1, "outer/work": 0}, 1)


def test_nothing_waits_and_a_busy_stream_holds_up_no_other(cupy, work):
    with cupy.Stream() as slow:
        slow.stall()
        for _ in range(100):
            work(1)
    for _ in range(20_000):
        work(1)
    assert len(cupy.runtime.events) < 600
    assert calltree.elapsed("work") > 0
    slow.release()
    assert on_gpu(calltree.snapshot()) == {"work": 20_100}


def test_a_snapshot_waits_for_the_device(cupy, work, monkeypatch):
    cupy.get_current_stream().stall()
    work(2)
    monkeypatch.setattr(safeguards.time, "sleep", lambda _: cupy.get_current_stream().release())
    assert on_gpu(calltree.snapshot()) == {"work": 2}


def test_threads(cupy, work):
    def loop():
        with cupy.Stream():
            for _ in range(2000):
                work(1)

    threads = [threading.Thread(target=loop) for _ in range(4)]
    for thread in threads:
        thread.start()
    while any(thread.is_alive() for thread in threads):
        calltree.snapshot()
    assert on_gpu(calltree.snapshot(), "calls", "gpu_inclusive")["threads:work"] == (8000, 8000)


def test_a_generator_is_charged_only_while_it_runs(cupy):
    @calltree.timed("steps", gpu=True)
    def steps():
        with calltree.region("inner", gpu=True):
            for _ in range(3):
                yield cupy.launch(1)

    for _ in steps():
        cupy.launch(100)
    assert on_gpu(calltree.snapshot(), "calls", "gpu_inclusive", "gpu_max") == {
        "steps": (1, 3, None),
        "steps/inner": (1, 3, None),
    }


def test_tasks(cupy, work):
    @calltree.timed("main", gpu=True)
    async def main():
        await asyncio.gather(task(1), task(2))

    async def task(seconds):
        await asyncio.sleep(0)
        work(seconds)

    asyncio.run(main())
    assert on_gpu(calltree.snapshot()) == {"main": 3, "main/work": 3}


def test_open_calls_recordings_and_reset(cupy, work):
    with calltree.region("outer", gpu=True):
        work(1)
        with calltree.recording() as run:
            work(2)
        assert on_gpu(run.tree) == {"work": 2}
        assert on_gpu(calltree.snapshot()) == {"outer": 3, "outer/work": 3}
        work(4)
        calltree.reset()
        cupy.launch(8)
    assert on_gpu(calltree.snapshot(), "gpu_inclusive", "gpu_max") == {"outer": (8, None)}


def test_no_event_enters_a_capture(cupy, work):
    with cupy.Stream() as stream:
        calltree.tic("ends in it", gpu=True)
        stream.is_capturing = True
        calltree.snapshot()
        calltree.toc()
        work(5)
        stream.is_capturing = False
    tree = calltree.snapshot()
    assert on_gpu(tree) == {"ends in it": None, "work": None}
    assert not tree.partial


def test_a_failed_device_costs_only_gpu_time(cupy, work):
    work(1)
    cupy.runtime.error = cupy.CUDARuntimeError(700, "cudaErrorIllegalAddress")
    work(1)
    tree = calltree.snapshot()
    assert tree["work"].calls == 2
    assert tree.info.damage == ("calls have no GPU time because of cudaErrorIllegalAddress: 2",)
    calltree.reset()
    assert not calltree.snapshot().partial


@pytest.mark.parametrize("cause", ["CuPy is not installed", "cudaErrorNoDevice"])
def test_without_a_gpu(cupy, work, tick, monkeypatch, cause):
    cupy.runtime.error = cupy.CUDARuntimeError(100, "cudaErrorNoDevice")
    if "CuPy" in cause:
        monkeypatch.setitem(sys.modules, "cupy", None)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            with calltree.region("r", gpu=True):
                work(1)
                tick(1)
    assert [(each.category, cause in str(each.message)) for each in caught] == [(calltree.CalltreeWarning, True)]
    table = calltree.snapshot().to_dataframe()
    assert table.inclusive_s.tolist() == [2, 0]
    assert table[["gpu_inclusive_s", "gpu_exclusive_s"]].isna().all(axis=None)


def test_the_switch_for_all_waits_for_the_program_to_import_cupy(cupy, monkeypatch):
    probes.turn_on(gpu=True)
    monkeypatch.delitem(sys.modules, "cupy")
    with calltree.region("main"):
        assert events.cuda.runtime is None
        monkeypatch.setitem(sys.modules, "cupy", cupy)
        with calltree.region("declined", gpu=False), calltree.region("r"):
            cupy.launch(1)
    assert on_gpu(calltree.snapshot()) == {"main": None, "main/declined": None, "main/declined/r": 1}


def test_nvtx(cupy):
    async def task():
        with calltree.region("task"):
            await asyncio.sleep(0)

    probes.turn_on(nvtx=True)
    for _ in range(2):
        with calltree.region("a"), calltree.region("b", gpu=True):
            cupy.launch(1)
    asyncio.run(task())
    assert cupy.ranges == [*["a", "b", "pop", "pop"] * 2, "start task", "end task"]
    assert on_gpu(calltree.snapshot()) == {"a": None, "a/b": 2, "task": None}


def test_nvtx_ranges_of_trio_tasks_need_not_nest(cupy):
    probes.turn_on(nvtx=True)
    trio.run(calltree.timed("task")(trio.sleep), 0)
    assert cupy.ranges == ["start task", "end task"]


def test_a_timer_travels_by_value(work):
    timer = work.__globals__["_calltree_timer"]
    assert pickle.loads(pickle.dumps(timer)).probe is timer.probe


def test_a_wrong_option():
    with pytest.raises(calltree.CalltreeError, match="gpu must be True or False"):
        calltree.region("r", gpu="yes")
