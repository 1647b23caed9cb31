"""The bookkeeping of the default engine, on records that are made here in CUPTI's layout."""

import _thread
import asyncio
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

import calltree
from calltree.record import recordings
from calltree.record.gpu import cupti as control
from calltree.record.gpu import safeguards, tracing
from tests.gpu import simulated_cupti
from tests.gpu.support import on_gpu

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="CUPTI is used on Linux")


@pytest.fixture
def cupti(trace):
    return trace()


def timer(name):
    return calltree.region(name, gpu=True)


def in_helper(function, *arguments, **options):
    """Call it in a thread that Python does not know, as autograd would, and wait."""
    done = threading.Event()
    _thread.start_new_thread(lambda: (function(*arguments, **options), done.set()), ())
    assert done.wait(60)


def in_thread(function, *arguments):
    (thread := threading.Thread(target=function, args=arguments)).start()
    thread.join()


def test_work_counts_where_it_was_launched(cupti):
    for seconds in (5, 1, 3):
        with timer("step"), calltree.region("host only"):
            cupti.kernel(seconds, stream=seconds)
            with timer("inner"):
                cupti.copy(1, 2)
            with timer("empty"):
                pass
    cupti.kernel(0.25)
    tree = calltree.snapshot()
    assert on_gpu(tree, "gpu_inclusive", "gpu_exclusive", "gpu_first", "gpu_min", "gpu_max", "launches_inclusive") == {
        "step": (15, 9, 7, 3, 7, 6),
        "step/host only": (None,) * 6,
        "step/host only/inner": (6, 6, 2, 2, 2, 3),
        "step/host only/empty": (0,) * 6,
    }
    assert tree.info.labels["engine"] == "cupti"
    assert tree.info.notes == ("250.0 ms of GPU work was launched outside the GPU timers, and is not counted.",)


def test_everything_survives_a_saved_file(cupti, tmp_path):
    with timer("r"):
        cupti.kernel(1)
    (tree := calltree.snapshot()).save(tmp_path / "run.calltree.json")
    again = calltree.load(tmp_path / "run.calltree.json")
    assert (again, again.info.metrics, again.info.labels) == (tree, tree.info.metrics, tree.info.labels)


def test_leaves(trace):
    cupti = trace(with_leaves=True)
    with calltree.region("upload", category="h2d", gpu=True):
        cupti.call(simulated_cupti.MALLOC, lambda: time.sleep(0.001))
        cupti.copy(1, 2)
        cupti.copy(1, 1, control.MEMSET)
    for seconds in (5, 1):
        with calltree.region("solve"):
            cupti.kernel(seconds, "_Z4axpyIfEvPT_")
    cupti.copy(2, 1)
    tree = calltree.snapshot()
    assert on_gpu(tree, "calls", "gpu_inclusive") == {
        "upload": (1, 3),
        "upload/cudaMalloc": (1, None),
        "upload/[CUDA memcpy HtoD]": (1, 2),
        "upload/[CUDA memset]": (1, 1),
        "solve": (2, 6),
        "solve/void axpy<float>(float*)": (2, 6),
        "[CUDA memcpy DtoH]": (1, 1),
    }
    assert 0.001 <= tree["upload", "cudaMalloc"].inclusive < tree["upload"].inclusive
    table = tree.to_dataframe()
    assert table.groupby("category").gpu_exclusive_s.sum().to_dict() == {"alloc": 0, "d2h": 1, "h2d": 2, "kernel": 7}
    assert on_gpu(tree, "gpu_first", "gpu_min")["solve/void axpy<float>(float*)"] == (5, 1)


def test_a_program_that_uses_no_gpu_has_no_gpu_time(cupti):
    with timer("r"):
        pass
    assert on_gpu(calltree.snapshot()) == {"r": None}


@pytest.mark.parametrize("with_leaves", [False, True])
def test_a_helper_works_for_the_open_timer(trace, with_leaves):
    cupti = trace(with_leaves)
    for _ in range(2):
        with timer("forward"):
            cupti.kernel(1)
        with timer("backward"):
            in_helper(cupti.kernel, 2, stream=9)
    tree = calltree.snapshot()
    leaves = {"forward/k": 2, "backward/k": 4} if with_leaves else {}
    assert (on_gpu(tree), tree["backward"].gpu_max) == ({"forward": 2, "backward": 4} | leaves, 2)


def test_a_helper_without_any_timer_is_in_the_total(trace):
    in_helper(trace(with_leaves=True).kernel, 2)
    assert calltree.snapshot().on_gpu().total == 2


def test_a_helper_with_timers_of_its_own_still_serves(cupti):
    with timer("backward"):
        in_helper(calltree.timed("hook", gpu=True)(cupti.kernel), 2)
    assert on_gpu(calltree.snapshot()) == {"backward": 2, "threads:hook": 2}


def test_a_helper_serves_the_thread_that_uses_its_stream(cupti):
    def train():
        with timer("backward"):
            cupti.kernel(1)
            calltree.snapshot()
            in_helper(cupti.kernel, 2)

    with timer("main"):
        cupti.kernel(10)
        in_thread(train)
    found = on_gpu(calltree.snapshot())
    assert (found["main"], found["threads:main/backward"]) == (10, 3)


def test_a_helper_that_could_serve_either_thread_leaves_both_unknown(cupti):
    began, done = threading.Event(), threading.Event()

    def other():
        with timer("b"):
            cupti.kernel(1), began.set(), done.wait()

    (thread := threading.Thread(target=other)).start()
    began.wait()
    with timer("a"):
        cupti.kernel(1)
        in_helper(cupti.kernel, 2)
    done.set(), thread.join()
    tree = calltree.snapshot()
    assert on_gpu(tree) == {"a": None, "threads:b": None}
    assert "any of several threads" in tree.info.damage[0]


def test_a_python_thread_serves_only_the_timer_that_started_it(cupti):
    with ThreadPoolExecutor(1) as earlier, ThreadPoolExecutor(1) as own:
        earlier.submit(int).result()
        for _ in range(2):
            with timer("r"):
                own.submit(cupti.kernel, 1).result()
                earlier.submit(cupti.kernel, 8).result()
    tree = calltree.snapshot()
    assert (on_gpu(tree), tree.info.notes[0][:11]) == ({"r": 2}, "16,000.0 ms")


def test_a_task_launches_beneath_its_own_region(cupti):
    async def task(name, seconds):
        with timer(name):
            await asyncio.sleep(0)
            cupti.kernel(seconds)
            await asyncio.sleep(0)

    async def main():
        await asyncio.gather(task("a", 1), task("b", 2), task("b", 4))

    asyncio.run(main())
    assert on_gpu(calltree.snapshot(), "gpu_inclusive", "gpu_max") == {"a": (1, None), "b": (6, None)}


@pytest.mark.parametrize("starts_in_the_run", [False, True])
def test_a_task_of_trio_launches_beneath_its_own_region(trace, starts_in_the_run):
    async def task(cupti, name, seconds):
        with timer(name):
            await trio.lowlevel.checkpoint()
            cupti.kernel(seconds)
            await trio.lowlevel.checkpoint()

    async def main(cupti):
        cupti = cupti or trace()
        with timer("main"):
            async with trio.open_nursery() as nursery:
                for name, seconds in (("a", 1), ("b", 2), ("b", 4)):
                    nursery.start_soon(task, cupti, name, seconds)
            cupti.kernel(8)
        return cupti

    trio.run(main, None if starts_in_the_run else trace()).kernel(16)
    tree = calltree.snapshot()
    assert (on_gpu(tree), tree.partial) == ({"main": 15, "main/a": 1, "main/b": 6}, False)


def test_tasks_that_switch_unseen_are_unknown(trace, monkeypatch):
    run = asyncio.Handle._run
    cupti = trace()
    asyncio.Handle._run = run

    async def task(name):
        with timer(name):
            await asyncio.sleep(0)
            cupti.kernel(1)

    async def main():
        await asyncio.gather(task("a"), task("b"))

    asyncio.run(main())
    tree = calltree.snapshot()
    assert (on_gpu(tree), tree.partial) == ({"a": None, "b": None}, True)


def test_generators_warmup_recordings_and_reset(cupti):
    @calltree.timed("steps", warmup=1, gpu=True)
    def steps():
        yield cupti.kernel(1)

    with timer("outer"):
        cupti.kernel(9)
        with calltree.recording() as run:
            for _ in range(3):
                for _ in steps():
                    cupti.kernel(2)
        assert on_gpu(run.tree) == {"steps [warm-up]": 1, "steps": 2}
        assert on_gpu(calltree.snapshot())["outer"] == 18
        calltree.reset()
        cupti.kernel(4)
    assert on_gpu(calltree.snapshot(), "gpu_inclusive", "gpu_max") == {"outer": (4, None)}


def test_idle_and_waiting_time(cupti):
    with timer("gaps"):
        cupti.kernel(0.002), cupti.kernel(0.001, stream=8)
        time.sleep(0.01)
    with timer("launch"):
        cupti.kernel(100)
    with timer("wait"):
        cupti.call(simulated_cupti.SYNCHRONISE, lambda: time.sleep(0.01))
    tree = calltree.snapshot()
    assert tree["gaps"].idle_inclusive == pytest.approx(tree["gaps"].inclusive - 0.002, abs=0.0009)
    assert (tree["gaps"].waiting_inclusive, tree["wait"].idle_inclusive) == (0, 0)
    assert 0.01 <= tree["wait"].waiting_inclusive <= tree["wait"].inclusive


def test_any_order_of_buffers_and_readings_gives_the_same(cupti):
    steps = st.sampled_from(["a", "b", "end", "launch", "launch", "shuffle", "read"])

    @given(st.lists(steps, max_size=40), st.randoms(use_true_random=True))
    def check(program, random):
        calltree.reset()
        with timer("top"):
            cupti.kernel(1)
        calls, stack = {"top": [1]}, []
        for number, step in enumerate([*program, *["end"] * 40]):
            if step in ("a", "b"):
                calltree.tic(step, gpu=True)
                stack.append(f"{stack[-1]}/{step}" if stack else step)
                calls.setdefault(stack[-1], []).append(0)
            elif step == "end" and stack:
                calltree.toc(), stack.pop()
            elif step == "launch":
                cupti.kernel(number)
                for path in stack:
                    calls[path][-1] += number
            elif step == "shuffle":
                random.shuffle(cupti.records)
                cupti.returned.append([cupti.records.pop() for _ in range(len(cupti.records) // 2)])
            elif step == "read":
                calltree.snapshot()
        assert on_gpu(calltree.snapshot(), "gpu_inclusive", "gpu_first", "gpu_min", "gpu_max") == {
            path: (sum(each), each[0], min(each), max(each)) for path, each in calls.items()
        }

    check()


def test_memory_is_bounded(cupti, monkeypatch):
    monkeypatch.setattr(tracing, "_BACKLOG", 50)
    for _ in range(200):
        with timer("r"):
            in_thread(cupti.kernel, 1)
        cupti.tracer.read_in_background()
    assert cupti.tracer._ledger.backlog + cupti.tracer.timelines.backlog() < 500
    assert on_gpu(calltree.snapshot()) == {"r": 200}


def test_a_checkpoint_does_not_wait(cupti):
    with timer("r"):
        cupti.kernel(1)
    cupti.is_stalled = True
    assert not recordings.since_reset.readout(reading=recordings.Reading.CHECKPOINT)["damage"]
    cupti.is_stalled = False
    assert recordings.since_reset.readout(reading=recordings.Reading.CHECKPOINT)["gpu"][0][1] == 1


def test_what_is_lost_is_reported(cupti):
    with timer("r"):
        cupti.kernel(1)
        cupti.add(simulated_cupti.KERNEL.pack(control.KERNEL, 0, 0, 7, cupti.call(simulated_cupti.LAUNCH), 0))
        cupti.add(simulated_cupti.KERNEL.pack(control.KERNEL, now := time.monotonic_ns(), now + 10**12, 7, 10**6, 0))
        cupti.add(
            simulated_cupti.KERNEL.pack(control.KERNEL, 10**18, 10**18 + 9, 7, cupti.call(simulated_cupti.LAUNCH), 0)
        )
    cupti.is_stalled, cupti.dropped = True, 3
    with safeguards.limit_waits(0):
        tree = calltree.snapshot()
    assert on_gpu(tree) == {"r": 1}
    assert sorted(tree.info.damage) == [
        "kernels and copies had not finished, or CUPTI could not time them: 2",
        "kernels and copies have no record of their launch: 1",
        "records of kernels and copies were dropped by CUPTI: 3",
    ]


def test_silence_is_not_taken_for_no_work(cupti):
    with timer("before"):
        cupti.kernel(1)
    calltree.snapshot()
    cupti.is_on = False
    with timer("after"):
        cupti.kernel(1)
    tree = calltree.snapshot()
    assert (on_gpu(tree), "another profiler had CUPTI" in tree.info.damage[0]) == ({"before": 1, "after": None}, True)


def test_threads_that_follow_each_other_on_one_stack_keep_their_own_timelines(cupti):
    launch = calltree.timed(cupti.kernel, name="function", gpu=True)

    @calltree.timed(name="work")
    def work(seconds):
        for _ in range(3):
            with timer("region"):
                cupti.kernel(seconds)
            launch(10 * seconds)

    for seconds in (1, 2):
        in_thread(work, seconds)
    assert on_gpu(calltree.snapshot(), "calls", "gpu_inclusive", "gpu_min", "gpu_max") == {
        "threads:work": (2, None, None, None),
        "threads:work/region": (6, 9, 1, 2),
        "threads:work/function": (6, 90, 10, 20),
    }


def test_a_gpu_region_keeps_every_call_of_a_series(cupti):
    for _ in range(50):
        with calltree.region("step", gpu=True, series=True):
            cupti.kernel(1)
    tree = calltree.snapshot()
    assert (sum(tree.info.call_series[0].calls), tree["step"].gpu_inclusive) == (50, 50)
