"""`calltree run` and its GPU options, on a simulated device or none."""

import os

import pytest

import calltree
from tests.gpu.support import on_gpu
from tests.support import MPIEXEC, ROOT, needs_mpi

WORK = """
    import calltree, cupy, multiprocessing, os, time
    @calltree.timed
    def work(seconds):
        cupy.launch(seconds)
"""


def test_an_exception_with_a_call_open(fake_job):
    fake_job.write(f"{WORK}    calltree.tic('open'); work(2); cupy.launch(1); 1 / 0")
    assert fake_job.run("--gpu", "job.py").returncode == 1
    assert on_gpu(fake_job.tree) == {"open": 3, "open/work": 2}


def test_sigterm_does_not_wait_for_a_kernel_that_hangs(fake_job):
    fake_job.write(
        f"{WORK}    work(2); cupy.get_current_stream().stall(); work(1); os.kill(os.getpid(), 15); time.sleep(60)"
    )
    assert fake_job.run("--gpu", "job.py").returncode == -15
    with pytest.warns(calltree.CalltreeWarning, match="had not finished"):
        assert on_gpu(fake_job.tree, "calls", "gpu_inclusive") == {"work": (2, 2)}


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_children(fake_job, method):
    fake_job.write(f"""{WORK}
    if __name__ == "__main__":
        with multiprocessing.get_context("{method}").Pool(2) as pool:
            pool.map(work, [1, 2, 3])
        work(10)
    """)
    fake_job.run("--gpu", "job.py")
    assert on_gpu(fake_job.tree, "gpu_inclusive", "gpu_max") == {"work": (10, 10), "processes:work": (6, 3)}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_after_cuda_started_leaves_it_alone(fake_job):
    fake_job.write(f"""{WORK}
    with calltree.region("outer"):
        work(1)
        if os.fork():
            os.wait()
        else:
            work(0)
    """)
    assert fake_job.run("--gpu", "job.py").stderr == ""
    assert on_gpu(fake_job.tree) == {"outer": 1, "outer/work": 1, "processes:outer": None, "processes:outer/work": None}


@needs_mpi
def test_ranks(fake_job):
    fake_job.write(f"{WORK}    from mpi4py import MPI; work(MPI.COMM_WORLD.rank + 1)")
    fake_job.run("--gpu", "job.py", launcher=MPIEXEC)
    assert on_gpu(fake_job.tree, "gpu_inclusive", "gpu_min", "gpu_max") == {"work": (2.5, 1, 4)}


def test_metric(fake_job):
    fake_job.write(f"{WORK}    work(7)")
    fake_job.run("--gpu", "--metric", "gpu", "job.py")
    assert fake_job.tree.total == 7
    fake_job.run("--gpu", "--metric", "host", "job.py")
    assert "gpu_inclusive" not in fake_job.tree.figures


def test_an_instrumented_function_has_its_plain_name_in_nvtx_and_in_the_tree(fake_job):
    fake_job.write("import cupy\ndef work(): cupy.launch(7)\nwork(); print(cupy.ranges)")
    assert fake_job.run("--gpu", "--nvtx", "--instrument", "job.py", "job.py").stdout == "['work', 'pop']\n"
    assert on_gpu(fake_job.tree) == {"work": 7}


def test_plain_python(fake_job):
    fake_job.write(f"{WORK}    work(7); print(cupy.ranges)")
    done = fake_job.python("job.py", CALLTREE_OUTPUT="out.calltree.json", CALLTREE_GPU="1", CALLTREE_NVTX="1")
    assert done.stdout == "['work', 'pop']\n"
    assert on_gpu(fake_job.tree) == {"work": 7}


@pytest.mark.parametrize(
    ("options", "first_line", "cause"),
    [
        (["--gpu", "--metric", "gpu"], "import cupy", "cudaErrorNoDevice"),
        (["--gpu"], "", "never imported CuPy"),
        (["--metric", "gpu"], "", "no timer has gpu=True"),
    ],
)
def test_one_warning_says_why_there_is_no_gpu_time(fake_job, options, first_line, cause):
    fake_job.write(f"{first_line}\nimport calltree\nfor _ in range(3): calltree.tic('t'); calltree.toc()")
    done = fake_job.run(*options, "job.py", NO_DEVICE="1")
    assert (done.returncode, done.stderr.count("\n"), cause in done.stderr) == (0, 1, True)
    assert fake_job.tree["t"].calls == 3


def test_kernels_fall_back_on_events(fake_job):
    fake_job.write(f"{WORK}    work(7)")
    assert "kernels are not traced: CUPTI cannot be used" in fake_job.run("--kernels", "job.py").stderr
    assert on_gpu(fake_job.tree) == {"work": 7}


def test_the_example_solver_on_numpy(job):
    done = job.run(str(ROOT / "examples" / "jacobi.py"), "--size", "32", "--steps", "20")
    assert (done.returncode, done.stderr) == (0, "")
    assert job.tree["iterate", "sweep"].calls == 19
