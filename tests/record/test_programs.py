"""Whole programs: how they end, their child processes, and their ranks."""

import py_compile
import signal
import zipapp

import pytest

import calltree
from tests.support import MPIEXEC, figures, needs_mpi

ENDINGS = {
    "pass": 0,
    "sys.exit(7)": 7,
    "os._exit(5)": 5,
    "raise EOFError('boom')": 1,
    "os.kill(os.getpid(), signal.SIGINT); time.sleep(60)": -signal.SIGINT,
    "os.kill(os.getpid(), signal.SIGTERM); time.sleep(60)": -signal.SIGTERM,
    # A compiled call that no signal interrupts.
    "threading.Timer(0.2, os.kill, [os.getpid(), 15]).start(); hashlib.pbkdf2_hmac('sha1', b'', b'', 2**30)": -15,
    "signal.signal(15, lambda *_: sys.exit(9)); os.kill(os.getpid(), 15); time.sleep(60)": 9,
}


@pytest.mark.parametrize("how", ["run", "run_plainly"])
@pytest.mark.parametrize("ending", ENDINGS)
def test_the_result_and_the_status_survive_any_ending(job, how, ending):
    job.write(f"""
        import calltree, hashlib, os, signal, sys, threading, time
        calltree.tic("outer")
        with calltree.region("done"):
            os.chdir("..")
        {ending}
    """)
    assert getattr(job, how)().returncode == ENDINGS[ending]
    assert figures(job.tree, "calls", "marks") == {"outer": (1, ("open",)), "outer/done": (1, ())}


def test_an_earlier_sigterm_handler_still_runs(job):
    job.write("""
        import os, signal
        signal.signal(signal.SIGTERM, lambda *_: print("handled"))
        import calltree
        with calltree.region("a"):
            os.kill(os.getpid(), signal.SIGTERM)
        with calltree.region("b"):
            pass
    """)
    assert job.run_plainly().stdout == "handled\n"
    assert figures(job.tree, "marks") == {"a": ((),), "b": ((),)}


def test_decorating_imports_no_numpy_and_installs_no_handler(job):
    job.write("""
        import calltree, os, signal, sys
        calltree.timed(lambda: 1)()
        print({"numpy", "pandas"} & set(sys.modules), signal.getsignal(15) is signal.SIG_DFL, os._exit.__module__)
    """)
    assert job.python("job.py").stdout == "set() True posix\n"
    assert job.run().stdout.startswith("set() True")


def test_switched_off(job):
    job.write("""
        import calltree
        with calltree.region("a"):
            calltree.tic("b")
            print(calltree.timed(len) is len, calltree.timed("x")(len) is len, calltree.toc("b") >= 0)
        print(len(calltree.snapshot()))
    """)
    assert job.python("job.py", CALLTREE="0").stdout == "True True True\n0\n"


def test_run_prints_a_report_or_writes_each_output(job):
    job.write("""
        import calltree, sys
        @calltree.timed(warmup=1)
        def assemble(): pass
        assemble(), assemble()
        print(sys.argv)
    """)
    printed = job.python("-m", "calltree", "run", "job.py", "-o", "--help").stdout
    assert "['job.py', '-o', '--help']" in printed
    assert "assemble [warm-up]" in printed
    assert job.run("-o", "out.csv", "--skip-warmup", "--label", "mesh=a=b", "job.py").stderr == ""
    assert figures(job.tree, "calls") == {"assemble": (1,)}
    assert job.tree.info.labels["mesh"] == "a=b"
    assert "assemble" in (job.folder / "out.csv").read_text()


@pytest.mark.parametrize(
    "arguments", ["missing.py", "-m missing", "-o x.nothing job.py", "--instrument missing job.py", "--label a job.py"]
)
def test_run_refuses_before_the_program_starts(job, arguments):
    job.write("print('started')")
    result = job.run(*arguments.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert [path.name for path in job.folder.iterdir()] == ["job.py"]


def test_a_result_that_cannot_be_written_is_kept_elsewhere(job):
    job.write("import calltree, os; calltree.tic('a'); os.mkdir('out.calltree.json')")
    result = job.run(TMPDIR=str(job.folder))
    (rescued,) = job.folder.glob("calltree-*.calltree.json")
    assert result.returncode == 2
    assert str(rescued) in result.stderr


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_instrumenting_a_package_that_is_run_as_a_module(job, method):
    job.write("from lib.core import Mesh, solve", "lib/__init__.py")
    job.write("class Mesh:\n    def size(self): return 1\ndef solve(_): return Mesh().size()", "lib/core.py")
    job.write(f"""
        import lib, multiprocessing
        if __name__ == "__main__":
            lib.solve(0)
            with multiprocessing.get_context({method!r}).Pool(2) as pool:
                pool.map(lib.solve, range(4))
    """)
    assert job.run("--instrument", "lib", "-m", "job").stderr == ""
    assert job.tree["lib.core.solve", "lib.core.Mesh.size"].calls == 1
    assert job.tree["processes", "lib.core.solve", "lib.core.Mesh.size"].calls == 4


@pytest.mark.parametrize("how", ["run", "run_plainly"])
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_children_are_merged_and_nothing_counts_twice(job, how, method):
    job.write(f"""
        import calltree, concurrent.futures, multiprocessing
        @calltree.timed
        def work(_): pass
        @calltree.timed
        def main():
            work(0)
            context = multiprocessing.get_context({method!r})
            with context.Pool(2) as pool:
                pool.map(work, range(10))
            with concurrent.futures.ProcessPoolExecutor(2, context) as pool:
                list(pool.map(work, range(20)))
            context.Process(target=work, args=[0]).start()
        if __name__ == "__main__":
            main()
    """)
    result = getattr(job, how)()
    assert (result.returncode, result.stderr, job.tree.partial) == (0, "", False)
    assert {(node.track, *node.path): node.calls for node in job.tree} == {
        ("main", "main"): 1,
        ("main", "main", "work"): 1,
        ("processes", "main"): 0,
        ("processes", "main", "work"): 31,
    }


def test_a_killed_child_makes_the_tree_partial(job):
    job.write("""
        import calltree, os
        if os.fork() == 0:
            calltree.tic("lost")
            os.kill(os.getpid(), 9)
        with calltree.region("wait"):
            os.wait()
    """)
    job.run()
    with pytest.warns(calltree.CalltreeWarning, match="were killed"):
        assert job.tree.partial


RANKS = """
    import calltree, os, time
    from calltree.record import callstacks
    from mpi4py import MPI
    rank, callstacks.clock = MPI.COMM_WORLD.rank, lambda: now
    now = 0.0
    calltree.reset()
    with calltree.region("solve"):
        now += rank + 1
    if rank == 2:
        with calltree.region("rare"):
            now += 8
    MPI.COMM_WORLD.barrier()
"""


@needs_mpi
@pytest.mark.parametrize(
    "ending",
    [
        "pass",
        "MPI.Finalize()",
        "assert rank != 1",
        "time.sleep(4 * (rank == 1))",
        "os.kill(os.getpid(), 15); MPI.Wtime()",
    ],
)
def test_ranks_write_one_tree(job, ending):
    job.write(f"{RANKS}    {ending}")
    job.run(launcher=MPIEXEC)
    assert figures(job.tree, "inclusive", "rank_min", "rank_max", "slowest_rank", "ranks") == {
        "solve": (2.5, 1, 4, 3, 4),
        "rare": (2, 0, 8, 2, 1),
    }
    assert sorted(path.name for path in job.folder.iterdir()) == ["job.py", "out.calltree.json"]


@needs_mpi
def test_a_killed_rank_is_named_and_not_waited_for(job):
    job.write(f"""{RANKS}
    while rank == 1 and not os.path.exists("out.calltree.json"):
        time.sleep(0.05)
    if rank == 1:
        os.kill(os.getpid(), 9)
    """)
    job.run(launcher=MPIEXEC)
    with pytest.warns(calltree.CalltreeWarning):
        assert job.tree.info.damage == ("1 of 4 ranks gave no timings: 1",)


@needs_mpi
def test_gather(job):
    job.write(f"{RANKS}    if tree := calltree.gather(MPI.COMM_WORLD): print(rank, tree.total, tree.info.ranks)")
    assert job.python("job.py", launcher=MPIEXEC).stdout == "0 4.5 4\n"


@pytest.mark.parametrize("target", ["app", "-m app", "app/__main__.py", "app.pyz", "job.pyc"])
def test_the_program_is_main_until_its_last_exit_function(job, target):
    source = """
        import atexit, pickle, sys
        class State: pass
        atexit.register(lambda: print(pickle.dumps(State()), sys.argv, sys.path[:2]))
    """
    job.write(source, "app/__main__.py")
    zipapp.create_archive(job.folder / "app", job.folder / "app.pyz")
    py_compile.compile(job.folder / "app/__main__.py", job.folder / "job.pyc")
    assert job.run(*target.split()).stdout == job.python(*target.split()).stdout != ""


def test_the_result_survives_the_programs_files_and_changes_to_sys(job):
    job.write("raise SystemExit('not the standard module')", "numbers.py")
    job.write("import calltree, sys; calltree.tic('a'); del sys.path[1:]; sys.argv.append(4)")
    assert (job.run().stderr, list(figures(job.tree))) == ("", ["a"])


def test_a_result_that_cannot_be_made_is_a_failure(job):
    job.write("import calltree, sys; calltree.tic('a'); sys.modules['numpy'] = None")
    result = job.run()
    assert (result.returncode, "the result was not written" in result.stderr) == (2, True)


def test_a_program_that_starts_itself_anew_is_told_of_and_leaves_no_folder(job):
    job.write("""
        import calltree, os, sys
        if not sys.argv[1:]:
            os.execv(sys.executable, [sys.executable, "job.py", "again"])
        calltree.tic("a")
    """)
    assert job.run(TMPDIR=str(job.folder)).stderr.count("the recording ends here") == 1
    assert [path.name for path in job.folder.iterdir()] == ["job.py"]


def test_a_program_that_closes_all_files_still_ends_by_a_signal(job):
    job.write("""
        import calltree, os, time
        calltree.tic("a")
        os.closerange(3, 1024)
        files = [open(f"data{number}", "w") for number in range(8)]
        os.kill(os.getpid(), 15)
        time.sleep(10)
    """)
    assert (job.run().returncode, list(figures(job.tree))) == (-signal.SIGTERM, ["a"])
    assert not any(file.read_bytes() for file in job.folder.glob("data*"))


def test_a_program_that_freezes_time_is_timed_by_the_real_clock(job):
    job.write("""
        import sys, time, calltree
        real = time.perf_counter
        with calltree.region("outer"):
            # This is how freezegun stops the clock.
            for module in list(sys.modules.values()):
                for name, value in list(vars(module).items()):
                    if value is real and name != "real":
                        setattr(module, name, lambda: 1e9)
            calltree.timed("frozen")(time.sleep)(0.05)
    """)
    assert job.run().stderr == ""
    assert 0.05 <= job.tree["outer", "frozen"].inclusive <= job.tree["outer"].inclusive < 60
