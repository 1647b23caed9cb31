"""The engine of events on a real GPU."""

import asyncio
import shutil
import threading

import pytest

import calltree
from calltree.record.gpu import events, probes
from tests.gpu.device import hold_the_gpu, near, needs, needs_gpu
from tests.gpu.support import on_gpu

cupy = pytest.importorskip("cupy", reason="needs CuPy and a GPU")
pytestmark = [needs_gpu, pytest.mark.usefixtures("importable_tests")]

from tests.gpu.spinning import spin  # noqa: E402

timed_spin = calltree.timed("spin", gpu=True)(spin)


@pytest.fixture(autouse=True)
def _warm(monkeypatch):
    monkeypatch.setattr(probes.engine, "is_chosen", True)
    for _ in hold_the_gpu(monkeypatch):
        timed_spin(0)
        calltree.reset()
        yield


def test_fifty_launches_are_timed_without_waiting():
    for _ in range(50):
        timed_spin(0.002)
    assert not cupy.cuda.get_current_stream().done
    assert on_gpu(calltree.snapshot())["spin"] == near(0.1)


def test_nesting_and_open_calls():
    with calltree.region("outer", gpu=True):
        spin(0.05)
        timed_spin(0.1)
        assert on_gpu(calltree.snapshot())["outer"] == near(0.15, 0.02)
    assert on_gpu(calltree.snapshot())["outer/spin"] == near(0.1)


def test_streams_still_overlap():
    slow, quick = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
    with calltree.region("both", gpu=True):
        for name, stream, seconds in (("slow", slow, 0.5), ("quick", quick, 0.05)):
            with stream, calltree.region(name, gpu=True):
                spin(seconds)
    quick.synchronize()
    assert not slow.done
    assert on_gpu(calltree.snapshot()) == near({"both": 0.5, "both/slow": 0.5, "both/quick": 0.05})


def test_threads_and_tasks():
    def loop():
        with cupy.cuda.Stream(non_blocking=True):
            for _ in range(10):
                timed_spin(0.02)

    async def task():
        await asyncio.gather(*(asyncio.to_thread(loop) for _ in range(2)))
        timed_spin(0.1)

    asyncio.run(task())
    thread = threading.Thread(target=loop)
    thread.start()
    thread.join()
    found = on_gpu(calltree.snapshot())
    assert (found["spin"], found["threads:spin"]) == near((0.1, 0.6), 0.02)


def test_a_long_loop_keeps_few_events():
    for _ in range(200_000):
        timed_spin(0)
    assert len(events.cuda.pending) + len(events.cuda.pools[cupy.cuda.Device().id]) < 5000
    assert calltree.snapshot()["spin"].calls == 200_000


@pytest.mark.parametrize("mode", ["Global", "ThreadLocal", "Relaxed"])
@pytest.mark.parametrize("non_blocking", [False, True])
def test_graph_capture(mode, non_blocking):
    stream, other = cupy.cuda.Stream(non_blocking=non_blocking), cupy.cuda.Stream(non_blocking=True)
    with stream:
        timed_spin(0.1)
    stream.begin_capture(getattr(cupy.cuda.runtime, f"streamCaptureMode{mode}"))
    with calltree.region("on the default stream", gpu=True), stream, calltree.region("captured", gpu=True):
        spin(0.05)
        with other:
            for _ in range(2000):
                calltree.tic("drains the pool", gpu=True)
                calltree.toc()
        calltree.snapshot()
    graph = stream.end_capture()
    with stream, calltree.region("replay", gpu=True):
        graph.launch()
    tree = calltree.snapshot()
    assert (on_gpu(tree)["replay"], on_gpu(tree)["on the default stream/captured"]) == (near(0.05, 0.1), None)
    assert not tree.partial


def test_a_stream_that_is_chosen_inside_the_region():
    stream = cupy.cuda.Stream(non_blocking=True)
    for _ in range(5):
        with calltree.region("r", gpu=True):
            with stream:
                spin(0.02)
            cupy.cuda.get_current_stream().wait_event(stream.record())
    assert on_gpu(calltree.snapshot()) == near({"r": 0.1})


@needs("torch")
@pytest.mark.parametrize("switch", ["torch.cuda.stream(stream)", "stream"])
def test_a_stream_of_pytorch_that_is_chosen_inside_the_region(job, switch):
    job.write(f"""
    import calltree, torch
    stream, start, end = torch.cuda.Stream(), *(torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(1), torch.cuda.synchronize()
    with calltree.region("r"), {switch}:
        start.record(), torch.cuda._sleep(200_000_000), end.record()
    end.synchronize()
    print(start.elapsed_time(end) / 1e3)
    """)
    seconds = float(job.run("--gpu-events", "job.py").stdout)
    assert on_gpu(job.tree) == near({"r": seconds})


def test_the_context_is_not_gpu_time(job):
    job.write("import calltree\nwith calltree.region('first', gpu=True): import cupy; cupy.cuda.Device().synchronize()")
    job.run("--gpu-events", "job.py")
    assert on_gpu(job.tree)["first"] < job.tree["[CUDA start-up]"].inclusive / 20


def test_a_hidden_device(job):
    job.write("import calltree, cupy\nwith calltree.region('r'): pass")
    done = job.run("--gpu-events", "job.py", CUDA_VISIBLE_DEVICES="")
    assert (done.returncode, done.stderr.count("\n"), "cudaErrorNoDevice" in done.stderr) == (0, 1, True)


@pytest.mark.skipif(not shutil.which("ncu"), reason="needs Nsight Compute")
def test_nvtx_ranges_reach_a_profiler(job):
    job.write("""
    import calltree
    from tests.gpu.spinning import spin
    with calltree.region("the solver"):
        spin(0)
    """)
    launcher = ["ncu", "--nvtx", "--clock-control", "none", "--metrics", "gpu__time_duration.sum"]
    assert "the solver" in job.run("--nvtx", "job.py", launcher=launcher).stdout
