"""Long jobs: checkpoints, and the signals that end them."""

import signal
import subprocess
import sys
import urllib.request
from socket import socket

import pytest

import calltree
from calltree.record import checkpoints
from tests.record.jobs import UNTIL_SAVED, calls_by_path, needs, read_partial, started, wait_for
from tests.support import figures, run_cli

BATCH_SIGNALS = ["SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGXCPU", "SIGQUIT"]
NO_CORE = "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))"
COMPILED_CALL = "hashlib.pbkdf2_hmac('sha1', b'', b'', 2**31 - 1)"


def files_of(job):
    return sorted(path.name for path in job.folder.iterdir())


@pytest.mark.parametrize(
    ("ending", "status"), [("os.kill(os.getpid(), 9)", -signal.SIGKILL), ("ctypes.string_at(0)", -signal.SIGSEGV)]
)
def test_a_killed_job_leaves_its_last_checkpoint(job, ending, status):
    job.write(f"""
        import calltree, ctypes, os, time; {NO_CORE}
        with calltree.region("outer"):
            with calltree.region("done"):
                pass
            with calltree.region("last"):
                {UNTIL_SAVED.format("last")}
                {ending}
    """)
    assert job.run("--every", "0.1", "job.py", TMPDIR=str(job.folder)).returncode == status
    tree = read_partial(job, "checkpoint of a run that had not ended")
    assert figures(tree, "calls", "marks") == {
        "outer": (1, ("open",)),
        "outer/done": (1, ()),
        "outer/last": (1, ("open",)),
    }
    assert not [path for path in job.folder.iterdir() if path.is_dir()]


def test_a_running_job_can_be_shown_and_ends_whole(job):
    job.write("""
        import calltree, sys
        for _ in range(3):
            with calltree.region("step"):
                pass
        with calltree.region("waiting"):
            sys.stdin.read()
    """)
    variables = {"CALLTREE_OUTPUT": "out.calltree.json", "CALLTREE_EVERY": "0.05"}
    with started(job, sys.executable, "job.py", stdin=subprocess.PIPE, **variables) as process:
        wait_for(lambda: "waiting" in (job.folder / "out.calltree.json").read_text())
        shown = run_cli("show", job.folder / "out.calltree.json").stdout
        process.communicate()
    assert "Partial: this is a checkpoint" in shown
    assert "waiting  open" in shown
    assert not job.tree.partial
    assert figures(job.tree, "calls", "marks") == {"step": (3, ()), "waiting": (1, ())}
    assert job.tree["waiting"].min == job.tree["waiting"].inclusive


def test_a_report_that_is_to_be_printed_has_a_checkpoint_until_then(job):
    job.write("""
        import calltree, glob, os, sys, time
        with calltree.region("work"):
            while not glob.glob("calltree-job-*.calltree.json"):
                time.sleep(0.01)
        if sys.argv[1] == "kill":
            os.kill(os.getpid(), 9)
    """)
    assert "work" in job.python("-m", "calltree", "run", "--every", "0.05", "job.py", "end").stdout
    assert files_of(job) == ["job.py"]
    job.python("-m", "calltree", "run", "--every", "0.05", "job.py", "kill")
    (spare,) = job.folder.glob("calltree-job-*.calltree.json")
    with pytest.warns(calltree.CalltreeWarning, match="checkpoint"):
        assert "work" in calltree.load(spare)


def test_checkpoints_hold_live_children_and_survive_the_death_of_all(job):
    job.write(f"""
        import calltree, multiprocessing, os, time
        def work():
            with calltree.region("done"):
                pass
            with calltree.region("stuck"):
                time.sleep(60)
        with calltree.region("main"):
            multiprocessing.get_context("fork").Process(target=work).start()
            {UNTIL_SAVED.format("stuck")}
            os.killpg(0, 9)
    """)
    command = [sys.executable, "-m", "calltree", "run", "--every", "0.1", "-o", "out.calltree.json", "job.py"]
    with started(job, *command, TMPDIR=str(job.folder)) as process:
        process.wait(60)
    tree = read_partial(job, "checkpoint")
    assert tree["processes", "main", "done"].calls == 1
    assert tree["processes", "main", "stuck"].marks == ("open",)


def test_a_killed_child_keeps_its_calls_up_to_the_last_checkpoint(job):
    job.write(f"""
        import calltree, os, time
        if os.fork() == 0:
            with calltree.region("done"):
                pass
            calltree.tic("stuck")
            {UNTIL_SAVED.format("stuck")}
            os.kill(os.getpid(), 9)
        os.wait()
    """)
    job.run("--every", "0.1", "job.py")
    tree = read_partial(job, "child processes that were killed")
    assert figures(tree, "calls", "marks") == {"done": (1, ()), "stuck": (1, ("open",))}


def test_checkpoints_change_no_figure_of_a_child(job):
    job.write("""
        import calltree, os, time
        if os.fork() == 0:
            with calltree.region("forgotten"):
                time.sleep(0.2)
            calltree.reset()
            with calltree.region("outer"):
                for _ in range(20):
                    with calltree.region("step"):
                        time.sleep(0.02)
        else:
            os.wait()
    """)
    job.run("--every", "0.02", "job.py")
    assert figures(job.tree, "calls", "marks") == {"outer": (1, ()), "outer/step": (20, ())}
    assert job.tree["outer"].min == job.tree["outer"].inclusive


def test_a_checkpoint_that_fails_is_said_once_and_costs_nothing(job):
    job.write("""
        import calltree, contextlib, io, os, time
        with calltree.region("work"), contextlib.redirect_stderr(io.StringIO()) as said:
            os.rename("results", "away")
            while not said.getvalue():
                time.sleep(0.01)
            time.sleep(0.2)
            os.rename("away", "results")
        print(said.getvalue())
    """)
    (job.folder / "results").mkdir()
    result = job.run("--every", "0.05", "-o", "results/out.csv", "job.py")
    assert (result.returncode, result.stdout.count("a checkpoint was not written")) == (0, 1)
    assert "work" in (job.folder / "results/out.csv").read_text()


@pytest.mark.parametrize("every", ["-1", "nan", "inf", "soon"])
def test_a_bad_interval_is_refused(job, every):
    job.write("print('started')")
    result = job.run("--every", every, "job.py")
    assert (result.returncode, result.stdout) == (2, "")
    assert "number of seconds" in result.stderr


@pytest.mark.parametrize(("every", "cost", "times"), [(None, 0.001, [30, 60]), (None, 1, [30, 2030]), (5, 1, [5, 10])])
def test_the_default_interval_grows_with_the_cost_of_a_checkpoint(monkeypatch, every, cost, times):
    class Clock:
        now = used = 0.0
        monotonic, thread_time = (lambda: Clock.now), (lambda: Clock.used)

    def sleep(seconds):
        Clock.now += seconds

    def checkpoint():
        written.append(Clock.now)
        Clock.used += cost
        if len(written) == 2:
            schedule.stop()

    monkeypatch.setattr(checkpoints, "time", Clock)
    monkeypatch.setattr(checkpoints, "monotonic", Clock.monotonic)
    monkeypatch.setattr(checkpoints, "sleep", sleep)
    monkeypatch.setattr(checkpoints, "start_thread", lambda function: function())
    written, schedule = [], checkpoints.Schedule(checkpoint, lambda: None)
    schedule.start(every)
    assert written == times


@pytest.mark.parametrize("ending", ["os.abort()", "os.execlp('true', 'true')"])
def test_abort_and_exec_write_a_checkpoint(job, ending):
    job.write(f"import calltree, os; {NO_CORE}; calltree.tic('a'); {ending}")
    job.run()
    assert "a" in read_partial(job, "checkpoint")


@pytest.mark.parametrize("name", BATCH_SIGNALS)
def test_a_batch_signal_writes_the_result_and_leaves_no_folder(job, name):
    job.write(f"""
        import calltree, hashlib, os, signal, threading; {NO_CORE}
        if os.fork() == 0:
            calltree.tic("child")
            os._exit(0)
        os.wait()
        threading.Timer(0.1, os.kill, [os.getpid(), signal.{name}]).start()
        with calltree.region("compiled"):
            {COMPILED_CALL}
    """)
    assert job.run(TMPDIR=str(job.folder)).returncode == -getattr(signal, name)
    assert figures(job.tree, "marks") == {"compiled": (("open",),), "child": (("open",),)}
    assert files_of(job) == ["job.py", "out.calltree.json"]


SIGNAL_PROGRAMS = {
    "sees the defaults": """
        print([signal.getsignal(each) for each in (signal.SIGTERM, signal.SIGHUP)], signal.set_wakeup_fd(-1))
        print(signal.signal(signal.SIGUSR1, print), signal.signal(signal.SIGUSR1, signal.SIG_DFL))
    """,
    "handles and runs on": """
        signal.signal(signal.SIGUSR1, lambda number, frame: print(number, frame.f_code.co_name))
        for _ in range(3):
            signal.raise_signal(signal.SIGUSR1)
        time.sleep(0.2)
    """,
    "ignores": "signal.signal(signal.SIGHUP, signal.SIG_IGN); signal.raise_signal(signal.SIGHUP); time.sleep(0.2)",
    "lets only a second signal kill": """
        signal.signal(15, lambda *_: signal.signal(15, signal.SIG_DFL))
        signal.raise_signal(15)
        time.sleep(0.5)
        print("cleaned up", flush=True)
        signal.raise_signal(15)
    """,
    "waits for a blocked signal": """
        signal.pthread_sigmask(signal.SIG_BLOCK, [15])
        os.kill(os.getpid(), 15)
        time.sleep(0.2)
        print(signal.sigwait([15]))
    """,
    "handles in asyncio": """
        async def main():
            stop = asyncio.Event()
            asyncio.get_running_loop().add_signal_handler(15, stop.set)
            os.kill(os.getpid(), 15)
            await stop.wait()
            sys.exit(4)
        asyncio.run(main())
    """,
    "errs": """
        for wrong in (lambda: signal.signal(15, 7), lambda: signal.set_wakeup_fd(999), lambda: signal.getsignal(999)):
            try:
                wrong()
            except Exception as error:
                print(repr(error), flush=True)
        signal.raise_signal(15)
    """,
}


@pytest.mark.parametrize("name", SIGNAL_PROGRAMS)
def test_a_program_handles_signals_as_it_does_alone(job, name):
    job.write(SIGNAL_PROGRAMS[name], "body.py")
    job.write("import asyncio, calltree, os, signal, sys, time\ncalltree.tic('a')\nexec(open('body.py').read())")
    alone, recorded = job.python("job.py"), job.run()
    assert (recorded.returncode, recorded.stdout, recorded.stderr) == (alone.returncode, alone.stdout, "")
    assert not job.tree.partial


def test_a_handler_of_compiled_code_is_left_alone(job):
    job.write("""
        import faulthandler, signal
        faulthandler.register(signal.SIGUSR1, all_threads=False)
        import calltree
        calltree.tic("a")
        signal.raise_signal(signal.SIGUSR1)
    """)
    result = job.run_plainly()
    assert (result.returncode, "most recent call first" in result.stderr) == (0, True)


def test_a_handled_signal_writes_a_checkpoint(job):
    job.write(f"""
        import calltree, os, signal, time
        signal.signal(signal.SIGUSR2, lambda *_: None)
        calltree.tic("warned")
        signal.raise_signal(signal.SIGUSR2)
        {UNTIL_SAVED.format("warned")}
        os.kill(os.getpid(), 9)
    """)
    job.run()
    assert "warned" in read_partial(job, "checkpoint")


@pytest.mark.parametrize("where", ["inside", "after"])
def test_sigterm_in_a_compiled_call_once_asyncio_has_had_a_handler(job, where):
    job.write(f"""
        import asyncio, calltree, hashlib, os, signal, threading
        @calltree.timed
        def compiled():
            threading.Timer(0.1, os.kill, [os.getpid(), 15]).start()
            {COMPILED_CALL}
        async def main():
            asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, print)
            if {where == "inside"}:
                compiled()
        asyncio.run(main())
        compiled()
    """)
    assert job.run().returncode == -signal.SIGTERM
    assert job.tree["compiled"].marks == ("open",)


def test_ctrl_c_ends_the_installed_command_by_the_signal(job):
    job.write("import calltree, signal\ncalltree.tic('a')\nsignal.raise_signal(signal.SIGINT)")
    job.write("from calltree.cli import main\nmain()", "command.py")
    alone, recorded = job.python("job.py"), job.python("command.py", "run", "-o", "out.calltree.json", "job.py")
    assert (recorded.returncode, recorded.stderr) == (-signal.SIGINT, alone.stderr)
    assert "a" in job.tree


def test_trio_gets_its_signals_and_has_nothing_to_warn_of(job):
    job.write("""
        import calltree, os, trio
        @calltree.timed
        async def main():
            with trio.open_signal_receiver(15) as received:
                os.kill(os.getpid(), 15)
                print(await anext(received))
        trio.run(main)
    """)
    result = job.run(PYTHONWARNINGS="error")
    assert (result.returncode, result.stdout, result.stderr) == (0, "15\n", "")


@needs("uvicorn")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_uvicorn_workers_hand_in_on_a_graceful_stop(job, name):
    job.write("""
        import calltree
        @calltree.timed
        async def app(scope, receive, send):
            await send({"type": "http.response.start", "status": 200})
            await send({"type": "http.response.body"})
    """)
    with socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    server = f"-m uvicorn job:app --host 127.0.0.1 --port {port} --workers 2 --lifespan off --log-level error"
    command = [sys.executable, "-m", "calltree", "run", "-o", "out.calltree.json", *server.split()]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with started(job, *command) as process:
        for _ in range(10):
            wait_for(lambda: opener.open(f"http://127.0.0.1:{port}/", timeout=60).close() is None)
        process.send_signal(getattr(signal, name))
        process.wait(60)
    assert calls_by_path(job.tree) == {"processes:job.app": 10}
    assert not job.tree.partial


@needs("gevent")
@pytest.mark.parametrize("how", ["run", "run_plainly"])
def test_checkpoints_and_signals_under_gevent(job, how, monkeypatch):
    monkeypatch.setenv("CALLTREE_EVERY", "0.05")
    job.write(f"""
        from gevent import monkey; monkey.patch_all()
        import calltree, concurrent.futures, os, time
        pool = concurrent.futures.ThreadPoolExecutor(2)
        with calltree.region("submit"):
            future = pool.submit(time.sleep, 0.01)
        future.result()
        if not os.fork():
            calltree.tic("child")
            os._exit(0)
        calltree.tic("later")
        {UNTIL_SAVED.format("child")}
        os.kill(os.getpid(), 15)
        time.sleep(60)
    """)
    result = getattr(job, how)()
    assert (result.returncode, result.stderr) == (-signal.SIGTERM, "")
    assert calls_by_path(job.tree) == {"main:submit": 1, "main:later": 1, "processes:child": 1}


def test_checkpoints_lose_no_call_of_a_busy_program(job):
    job.write("""
        import calltree, os, threading
        @calltree.timed
        def inner(): pass
        @calltree.timed
        def outer(): inner(), inner()
        def spin(): [outer() for _ in range(100_000)]
        if not os.fork():
            spin()
            os._exit(0)
        thread = threading.Thread(target=spin)
        thread.start(), spin(), thread.join(), os.wait()
    """)
    assert job.run("--every", "0.001", "job.py").stderr == ""
    assert [(node.calls, node.marks) for node in job.tree] == [(100_000, ()), (200_000, ())] * 3


def test_a_report_whose_reader_has_hung_up_is_saved(job):
    job.write("import calltree, sys; calltree.tic('work'); print(flush=True); sys.stdin.read()")
    with started(job, sys.executable, "-m", "calltree", "run", "job.py", stdin=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        process.send_signal(signal.SIGHUP)
        assert process.wait(60) == -signal.SIGHUP
    (saved,) = job.folder.glob("calltree-job-*.calltree.json")
    assert "work" in calltree.load(saved)
