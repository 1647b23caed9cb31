"""Timing a package by observing it."""

import asyncio
import pickle
import sys
import textwrap
import threading
import types
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

import calltree
from tests.support import figures


@pytest.fixture
def package(tick, monkeypatch):
    """Make a module `lib` from source, and instrument it."""

    def make(source, **options):
        module = types.ModuleType("lib")
        monkeypatch.setitem(sys.modules, "lib", module)
        vars(module).update(tick=tick, calltree=calltree, asyncio=asyncio)
        exec(compile(textwrap.dedent(source), "lib.py", "exec"), vars(module))
        calltree.instrument("lib", **options)
        return module

    return make


def test_nothing_is_replaced_and_no_frame_is_added(package):
    lib = package("""
        import functools, sys, warnings
        @functools.cache
        def cached(): tick(1)
        def handler(): tick(2)
        TABLE = {"h": handler, "l": lambda: tick(4)}
        def old(): warnings.warn("old", stacklevel=2)
        def caller(): return sys._getframe(1)
        def main(): cached(), cached(), [each() for each in TABLE.values()]
    """)
    lib.main()
    tree = calltree.snapshot()
    assert figures(tree, "calls", "exclusive") == {
        "lib.main": (1, 0),
        "lib.main/lib.cached": (1, 1),
        "lib.main/lib.handler": (1, 2),
        "lib.main/lib.<lambda>:6": (1, 4),
    }
    assert tree["lib.main", "lib.handler"].location == ("lib.py", 5)
    assert lib.TABLE["h"] is lib.handler is pickle.loads(pickle.dumps(lib.handler))
    assert lib.caller() is sys._getframe()
    with warnings.catch_warnings(record=True, action="always") as caught:
        lib.old()
    assert caught[0].filename == __file__


def test_one_tree_with_decorators_regions_and_exceptions(package):
    lib = package("""
        @calltree.timed("named")
        def decorated(depth):
            with calltree.region("block"):
                fall(depth)
        def fall(depth):
            tick(1)
            return fall(depth - 1) if depth else 1 / 0
        def main():
            try:
                decorated(1)
            except ZeroDivisionError:
                tick(5)
    """)
    lib.main(), lib.main()
    assert figures(calltree.snapshot(), "calls", "inclusive", "marks") == {
        "lib.main": (2, 14, ()),
        "lib.main/named": (2, 4, ()),
        "lib.main/named/block": (2, 4, ()),
        "lib.main/named/block/lib.fall": (2, 4, ()),
        "lib.main/named/block/lib.fall/lib.fall": (2, 2, ()),
    }


def test_generators_are_charged_only_while_they_run(package, tick):
    lib = package("""
        def steps():
            try:
                yield tick(1)
            except KeyError:
                yield tick(2)
            with calltree.region("inside"):
                tick(4)
        @calltree.timed("own")
        def decorated():
            yield tick(8)
            yield tick(8)
    """)
    for _ in range(2):
        generator = lib.steps()
        next(generator), tick(100), generator.throw(KeyError()), tick(100), list(generator), list(lib.decorated())
    assert figures(calltree.snapshot(), "calls", "inclusive", "max") == {
        "lib.steps": (2, 14, 7),
        "lib.steps/inside": (2, 8, 4),
        "own": (2, 32, 16),
    }


def test_a_generator_that_is_closed_or_thrown_into_ends_its_call(package, tick):
    lib = package("""
        def steps(seconds):
            yield tick(seconds)
        async def stream():
            yield tick(16)
        async def main():
            async for _ in stream():
                break
            await asyncio.sleep(0.01)
    """)
    closed, thrown = lib.steps(2), lib.steps(8)
    list(lib.steps(1)), next(closed), closed.close(), next(thrown), lib.steps(100).close()
    with pytest.raises(KeyError):
        thrown.throw(KeyError())
    asyncio.run(lib.main())
    tick(100)
    assert figures(calltree.snapshot(), "calls", "inclusive", "max", "marks") == {
        "lib.steps": (3, 11, 8, ()),
        "lib.main": (1, 16, 16, ()),
        "lib.main/lib.stream": (1, 16, 16, ()),
    }


DELEGATING = """
    def repair(): tick(1)
    def job(retries):
        for _ in range(retries + 1):
            try:
                yield 1
            except KeyError:
                repair()
    def shift(retries):
        yield from job(retries)
        tick(4)
        yield 2
    def machine(retries):
        yield from shift(retries)
        tick(16)
"""


@pytest.mark.parametrize("retries", [0, 1])
def test_a_throw_that_is_caught_beneath_yield_from_as_a_simpy_interrupt_is(package, tick, retries):
    process = package(DELEGATING).machine(retries)
    next(process)
    for _ in range(retries + 1):
        process.throw(KeyError()), tick(100)
    list(process)
    assert figures(calltree.snapshot(), "calls", "exclusive", "marks") == {
        "lib.machine": (1, 16, ()),
        "lib.machine/lib.shift": (1, 4, ()),
        "lib.machine/lib.shift/lib.job": (1, 0, ()),
        "lib.machine/lib.shift/lib.job/lib.repair": (retries + 1, retries + 1, ()),
    }


def test_a_throw_that_is_caught_by_a_generator_that_has_switched_off(package, tick):
    lib = package(DELEGATING.replace("repair()\n", "pass\n"))
    list(lib.job(1000))
    process = lib.machine(0)
    next(process), process.throw(KeyError()), tick(100), list(process)
    assert figures(calltree.snapshot(), "calls", "exclusive") == {
        "lib.machine": (1, 16),
        "lib.machine/lib.shift": (1, 4),
    }


HELPERS = {
    "contextmanager": """
        @contextlib.contextmanager
        def phase():
            with calltree.region("phase"):
                yield
    """,
    "class": """
        class phase:
            def __enter__(self): calltree.region("phase").__enter__()
            def __exit__(self, *_): calltree.region("phase").__exit__(*_)
    """,
    "tic": """
        class phase:
            def __enter__(self): calltree.tic("phase")
            def __exit__(self, *_): assert calltree.toc() == 2
    """,
}


@pytest.mark.parametrize("helper", HELPERS)
def test_the_programs_own_helpers_for_regions_work_as_they_do_unobserved(package, helper):
    lib = package(f"""
        import contextlib
        {HELPERS[helper]}
        def leaf(): tick(2)
        def main():
            for _ in range(3):
                with phase(): leaf()
                tick(1)
    """)
    lib.main()
    tree = calltree.snapshot()
    assert figures(tree, "calls", "inclusive", "marks") == {
        "lib.main": (1, 9, ()),
        "lib.main/phase": (3, 6, ()),
        "lib.main/phase/lib.leaf": (3, 6, ()),
    }
    assert "lib.phase" in tree.info.notes[0]
    assert not tree.info.switched_off


def test_an_exception_ends_a_tic_and_costs_no_row(package):
    lib = package("def fail(): calltree.tic('left'), tick(1), 1 / 0")
    with pytest.raises(ZeroDivisionError):
        lib.fail()
    assert figures(calltree.snapshot(), "inclusive", "marks") == {"lib.fail": (1, ()), "lib.fail/left": (1, ("open",))}


def test_a_function_under_timed_and_another_decorator_is_timed_once(package):
    lib = package("""
        import functools
        def logged(function):
            @functools.wraps(function)
            def wrapper(): function()
            return wrapper
        @calltree.timed
        @logged
        def solve(): tick(1)
    """)
    lib.solve(), lib.solve()
    assert figures(calltree.snapshot(), "calls") == {"lib.solve": (2,), "lib.solve/lib.logged.<locals>.wrapper": (2,)}


def test_coroutines_tasks_and_cancelling(package):
    lib = package("""
        def leaf(): tick(1)
        async def stream():
            await asyncio.sleep(0)
            yield leaf()
        async def work():
            async for _ in stream():
                tick(10)
        async def stuck():
            await asyncio.Event().wait()
        async def main():
            task = asyncio.create_task(stuck())
            await asyncio.gather(work(), work())
            task.cancel()
            await asyncio.wait([task])
    """)
    asyncio.run(lib.main())
    assert figures(calltree.snapshot(), "calls", "inclusive") == {
        "lib.main": (1, 22),
        "lib.main/lib.stuck": (1, 22),
        "lib.main/lib.work": (2, 33),
        "lib.main/lib.work/lib.stream": (2, 13),
        "lib.main/lib.work/lib.stream/lib.leaf": (2, 2),
    }
    assert not any("open" in node.marks for node in calltree.snapshot())


def test_a_coroutine_that_is_driven_by_hand(package):
    lib = package("async def wait(): await asyncio.sleep(0)\ndef other(): tick(3)")
    coroutine = lib.wait()
    coroutine.send(None), lib.other()
    with pytest.raises(StopIteration):
        coroutine.send(None)
    assert figures(calltree.snapshot(), "calls", "inclusive") == {"lib.wait": (1, 3), "lib.other": (1, 3)}


def test_coroutines_that_start_in_their_creator_and_go_on_in_a_loop_as_in_twisted(package):
    lib = package("""
        async def fetch():
            tick(1)
            await asyncio.sleep(0)
        def start():
            tick(2)
            coroutine = fetch()
            coroutine.send(None)
            return coroutine
        def loop():
            waiting = [start(), start()]
            tick(16)
            for coroutine in waiting:
                try:
                    coroutine.send(None)
                except StopIteration:
                    pass
    """)
    lib.loop()
    assert figures(calltree.snapshot(), "calls", "inclusive") == {
        "lib.loop": (1, 22),
        "lib.loop/lib.start": (2, 6),
        "lib.loop/lib.start/lib.fetch": (0, 2),
        "lib.loop/lib.fetch": (2, 19 + 16),
    }


def test_threads_lose_no_call(package):
    lib = package("def leaf(): pass\ndef work():\n for _ in range(5000): leaf()", keep_short=True)
    threads = [threading.Thread(target=lib.work) for _ in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert calltree.snapshot()["threads", "lib.work", "lib.leaf"].calls == 20_000


SHORT = """
    def long(): tick(1)
    def short(seconds):
        tick(seconds)
    def thin(is_last):
        tick(2**-20)
        if is_last: long()
    def main(seconds):
        for _ in range(1024): short(seconds)
        for number in range(1024): thin(number == 1023)
"""


def test_short_functions_switch_off_and_their_time_stays_in_the_caller(package):
    lib = package(SHORT)
    for _ in range(2):
        calltree.reset()
        lib.main(2**-20)
        tree = calltree.snapshot()
        assert figures(tree, "calls", "exclusive") == {"lib.main": (1, 2**-9), "lib.main/lib.long": (1, 1)}
        assert tree.info.switched_off == ("lib.short", "lib.thin")
    assert "counted in their callers: lib.short, lib.thin" in " ".join(str(tree).split())


@pytest.mark.parametrize("keep_short", [False, True])
def test_a_region_that_is_named_after_a_function_keeps_its_own_row(package, tick, keep_short):
    lib = package(SHORT, keep_short=keep_short)
    with calltree.region("lib.short"):
        tick(2)
    for _ in range(1024):
        lib.short(2**-20)
    lib.long()
    tree = calltree.snapshot()
    kept = {"lib.short [function]": (1024, 2**-10)} if keep_short else {}
    assert figures(tree, "calls", "inclusive") == {"lib.short": (1, 2), "lib.long": (1, 1), **kept}
    assert tree.info.switched_off == (() if keep_short else ("lib.short [function]",))
    assert (calltree.elapsed("lib.short"), calltree.elapsed("lib.long")) == (2, 1)


def test_a_function_that_switches_off_while_a_worker_is_in_it(package):
    lib = package("def short(action): return action()\ndef long(): tick(1)")
    barrier = threading.Barrier(2)
    with ThreadPoolExecutor(1) as pool:
        with calltree.region("a"):
            pool.submit(lib.short, lambda: (barrier.wait(), barrier.wait()))
            barrier.wait(), [*map(lib.short, [int] * 200)], barrier.wait()
        with calltree.region("b"):
            pool.submit(lib.long).result()
    assert [node.path for node in calltree.snapshot() if node.track == "threads"] == [("b",), ("b", "lib.long")]


def test_work_handed_out_by_a_short_function_counts_for_its_caller(package, tick):
    lib = package("def hand_out(pool): return pool.submit(long)\ndef long(): tick(1)\ndef tiny(): tick(2**-20)")
    gate = threading.Event()
    with ThreadPoolExecutor(1) as pool, calltree.region("a"):
        pool.submit(gate.wait)
        futures = [lib.hand_out(pool) for _ in range(200)] + [pool.submit(lib.tiny) for _ in range(200)]
        gate.set(), futures[-1].result()
    caller = calltree.snapshot()["threads", "a"]
    assert (caller.inclusive, caller.workers) == (200, 1)


def test_a_mostly_short_coroutine_does_not_shrink_the_total(package):
    lib = package("""
        async def get(event): event and await event.wait()
        async def work(): tick(1)
    """)

    async def main():
        task = asyncio.create_task(lib.get(event := asyncio.Event()))
        await asyncio.sleep(0)
        await lib.work()
        for _ in range(200):
            await lib.get(None)
        event.set()
        await task

    asyncio.run(main())
    assert calltree.snapshot().total == 1


def test_keep_short_and_exclude(package):
    package(SHORT, keep_short=True, exclude=r"\.thin$").main(0)
    assert figures(calltree.snapshot(), "calls") == {
        "lib.main": (1,),
        "lib.main/lib.short": (1024,),
        "lib.main/lib.long": (1,),
    }


def recorded_twice(package, run):
    lib, trees = package(SHORT), []
    for seconds in (2**-10, 2**-20):
        with calltree.recording() as recorded:
            run(lib, seconds)
        trees.append(recorded.tree)
        calltree.record.monitoring.stop()
        calltree.instrument("lib")
    return trees


def test_a_diff_and_ranks_treat_what_switched_off_on_one_side_alike(package, tmp_path):
    slow, fast = recorded_twice(package, lambda lib, seconds: lib.main(seconds))
    assert ("lib.main", "lib.short") in slow
    fast.save(tmp_path / "fast.calltree.json")
    change = calltree.diff(calltree.load(tmp_path / "fast.calltree.json"), slow)
    assert change.counts()["both"] == sum(change.counts().values()) == 2
    assert [(cause.name, cause.change) for cause in change.causes] == [("lib.main", 1 - 2**-10)]
    assert "at lib.py:8" in " ".join(str(change).split())
    assert list(figures(calltree.merge_ranks([slow, fast]))) == ["lib.main", "lib.main/lib.long"]


def test_a_top_level_function_that_slows_is_not_lost_to_a_diff(package):
    slow, fast = recorded_twice(package, lambda lib, seconds: [lib.long(), *map(lib.short, [seconds] * 1024)])
    assert calltree.diff(fast, slow).total.change == 1 - 2**-10


@pytest.mark.parametrize("options", [{"package": "json.nothing"}, {"package": "json", "exclude": "*x"}])
def test_bad_requests(options):
    with pytest.raises(calltree.CalltreeError):
        calltree.instrument(**options)


LIB = "import time\ndef work(*_): time.sleep(0.001)"
CHILDREN = {
    "python -c": "import subprocess, sys; subprocess.run([sys.executable, '-c', 'import lib; lib.work(); lib.work()'])",
    "joblib": "import joblib, lib; joblib.Parallel(2)(joblib.delayed(lib.work)() for _ in 'ab')",
    "xdist": "import pytest; pytest.main(['-q', '-n1', '-p', 'no:cacheprovider', 'test_lib.py'])",
}


@pytest.mark.parametrize("child", CHILDREN)
def test_children_are_instrumented(job, child):
    if child != "python -c":
        pytest.importorskip(child)
    job.write(LIB, "lib.py")
    job.write("import lib\ndef test(): lib.work(), lib.work()", "test_lib.py")
    job.write(CHILDREN[child])
    assert job.run("--instrument", "lib", "job.py").returncode == 0
    assert (job.tree["processes", "lib.work"].calls, job.tree.partial) == (2, False)


@pytest.mark.parametrize(
    ("arguments", "is_partial"),
    [
        ("[python, '-c', 'pass'], env={}", True),
        ("[python, '-c', 'pass'], env=os.environ | {'PYTHONPATH': '.'}", True),
        ("[python, '-X', 'dev', '-uE', '-c', 'pass']", True),
        ("[python, '-c', 'import sys; sys.modules[\"calltree\"] = None; import lib']", True),
        ("[python, '-Wignore::ImportWarning', '-c', 'pass', '-I'], env=os.environ | {'A': 'b'}", False),
        ("iter(['/bin/sh', '-c', ':']), env={}", False),
    ],
)
def test_children_that_cannot_be_reached_make_the_tree_partial(job, arguments, is_partial):
    job.write(LIB, "lib.py")
    job.write(f"import lib, os, subprocess, sys\npython = sys.executable\nlib.work()\nsubprocess.run({arguments})")
    assert job.run("--instrument", "lib", "job.py").stderr == ""
    with warnings.catch_warnings(action="ignore"):
        assert job.tree.partial == is_partial


def test_another_child_keeps_its_own_start_up(job):
    job.write(LIB, "lib.py")
    job.write("MARK = 'own'", "site/sitecustomize.py")
    job.write("""
        import subprocess, sys
        code = "import sys, sitecustomize; print(sitecustomize.MARK, 'calltree' in sys.modules)"
        subprocess.run([sys.executable, "-c", code])
    """)
    assert job.run("--instrument", "lib", "job.py", PYTHONPATH=str(job.folder / "site")).stdout == "own False\n"


@pytest.mark.parametrize("name", ["__main__", "job.py", "job"])
def test_the_script_itself(job, name):
    job.write("def skipped(): inner()\ndef inner(): pass\ndef main(): skipped()\nmain()")
    assert job.run("--instrument", name, "--exclude", "skip", "job.py").stderr == ""
    assert {path: node.location for path, node in zip(figures(job.tree), job.tree, strict=True)} == {
        "main": ("job.py", 3),
        "main/inner": ("job.py", 2),
    }


def test_a_module_of_a_package_by_its_file(job):
    for name in ("lib/mesh.py", "other/mesh.py"):
        job.write("def refine(): pass", name)
    job.write("import lib.mesh, other.mesh\nlib.mesh.refine(), other.mesh.refine()")
    assert job.run("--instrument", "lib/mesh.py", "job.py").stderr == ""
    assert figures(job.tree, "calls") == {"lib.mesh.refine": (1,)}


def test_beside_coverage_and_a_debugger(job):
    pytest.importorskip("coverage")
    job.write("def work():\n    return 1\ndef unused():\n    return 2", "lib.py")
    job.write("""
        import coverage, io, pdb
        measure = coverage.Coverage(data_file=None, include=["lib.py"])
        measure.start()
        import lib
        lib.work()
        measure.stop()
        said = io.StringIO()
        pdb.Pdb(stdin=io.StringIO("step\\ncontinue\\n"), stdout=said, readrc=False).runcall(lib.work)
        print(measure.analysis("lib.py")[2], "--Return--" in said.getvalue())
    """)
    assert job.run("--instrument", "lib", "job.py").stdout == "[4] True\n"
    assert job.tree["lib.work"].calls == 2


def test_another_profiler_leaves_the_tree_whole_or_marked(job):
    job.write(LIB, "lib.py")
    job.write("import cProfile, lib\nlib.work()\nwith cProfile.Profile(): lib.work()\nlib.work()")
    job.run("--instrument", "lib", "job.py")
    with warnings.catch_warnings(action="ignore"):
        expected = (3, False) if sys.version_info >= (3, 12) else (1, True)
        assert (job.tree["lib.work"].calls, job.tree.partial) == expected


def test_a_reset_does_not_hide_that_the_hook_was_dropped(job):
    job.write(LIB, "lib.py")
    job.write("import calltree, lib, sys\nsys.setprofile(None)\ncalltree.reset()\ncalltree.tic('a')\nlib.work()")
    job.run("--instrument", "lib", "job.py")
    with warnings.catch_warnings(action="ignore"):
        assert job.tree.partial != (("a", "lib.work") in job.tree)


def test_numba_compiles_instrumented_functions(job):
    pytest.importorskip("numba")
    job.write("import numba\ndef plain(x): return x * 2\ndef lazy(x): return numba.njit(plain)(x)", "lib.py")
    job.write("import lib; print(lib.lazy(2))")
    assert job.run("--instrument", "lib", "job.py").stdout == "4\n"


def test_real_libraries_import_and_see_their_caller(job):
    job.write("""
        import pandas, scipy.optimize
        def rows(least):
            return len(pandas.DataFrame({"a": [1, 2]}).query("a > @least"))
        print(rows(1))
    """)
    result = job.run("--instrument", "pandas", "--instrument", "scipy", "job.py")
    assert (result.stdout, result.stderr) == ("1\n", "")
    assert any(node.name.endswith("DataFrame.query") for node in job.tree)


def test_a_decorated_function_that_is_sent_by_value_is_timed_once(job):
    pytest.importorskip("joblib")
    job.write("""
        import calltree, joblib
        def inner(): pass
        @calltree.timed
        def work(): inner()
        joblib.Parallel(2)(joblib.delayed(work)() for _ in range(4))
    """)
    job.run("--instrument", "job.py", "job.py")
    assert figures(job.tree, "calls") == {"work": (4,), "work/inner": (4,)}


def test_a_thread_that_gevent_imitates_loses_nothing(job):
    job.write("""
        from gevent import monkey; monkey.patch_all()
        import threading, time
        def work(): time.sleep(0.01)
        def main():
            thread = threading.Thread(target=work)
            thread.start(), thread.join(), work()
        main()
    """)
    assert job.run("--instrument", "job.py", "job.py").returncode == 0
    assert job.tree.info.damage == ()
    assert figures(job.tree, "calls", "marks") == {"main": (1, ()), "main/work": (1, ()), "work": (1, ())}
