"""Trio's tasks are told apart and nested as asyncio's are, and the threads of Trio and AnyIO know their callers."""

import anyio
import pytest
import trio
import trio.testing

import calltree
from tests.record.jobs import calls_by_path
from tests.support import figures


async def in_region(name):
    with calltree.region(name):
        await trio.lowlevel.checkpoint()
        await trio.lowlevel.checkpoint()


async def side_by_side():
    async with trio.open_nursery() as nursery:
        for name in "aab":
            nursery.start_soon(in_region, name)


def test_regions_of_tasks_that_take_turns_do_not_nest(tick):
    with calltree.region("a"):  # So the first task finds its path known.
        pass
    for _ in range(2):
        trio.run(side_by_side)
    assert figures(calltree.snapshot(), "calls") == {"a": (5,), "b": (2,)}


def test_tasks_nest_under_the_timer_that_started_them_not_the_one_that_is_open_later(tick):
    @calltree.timed("main")
    async def main():
        async with trio.open_nursery() as nursery:
            with calltree.region("start"):
                nursery.start_soon(in_region, "a")
            with calltree.region("later"):
                await side_by_side()

    for _ in range(2):
        with calltree.region("run"):
            trio.run(main)
    assert figures(calltree.snapshot(), "calls") == {
        "run": (2,),
        "run/main": (2,),
        "run/main/start": (2,),
        "run/main/start/a": (2,),
        "run/main/later": (2,),
        "run/main/later/a": (4,),
        "run/main/later/b": (2,),
    }


def test_the_total_is_the_time_that_the_tasks_cover(tick):
    async def main():
        async with trio.open_nursery() as nursery:
            for _ in range(3):
                nursery.start_soon(calltree.timed("wait")(trio.sleep_forever))
            await trio.testing.wait_all_tasks_blocked()
            tick(2)
            nursery.cancel_scope.cancel()
        tick(10)

    trio.run(main)
    tree = calltree.snapshot()
    assert (tree.total, figures(tree, "calls", "inclusive", "marks")) == (2, {"wait": (3, 6, ())})


def test_after_a_run_the_cheapest_check_is_back(job):
    job.write("""
        import trio, calltree
        from calltree.record import callstacks
        work = calltree.timed(len)
        trio.run(calltree.timed(trio.sleep), 0)
        work("")
        print(callstacks.local.stack.identify is callstacks.running_loop)
    """)
    assert job.python("job.py").stdout == "True\n"


def test_instrumented_coroutines(job):
    job.write("""
        import trio
        async def leaf():
            await trio.sleep(0.01)
        async def main():
            async with trio.open_nursery() as nursery:
                for _ in range(3):
                    nursery.start_soon(leaf)
        trio.run(main)
    """)
    assert job.run("--instrument", "job.py", "job.py").returncode == 0
    assert calls_by_path(job.tree) == {"main:main": 1, "main:main/leaf": 3}


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_work_in_a_reused_thread_is_beneath_the_task_that_awaits_it(tick, backend):
    async def main():
        for name, seconds in (("first", 1), ("second", 2)):
            with calltree.region(name):
                await anyio.to_thread.run_sync(calltree.timed("work")(tick), seconds)

    anyio.run(main, backend=backend)
    tree = calltree.snapshot()
    assert [tree["threads", name, "work"].inclusive for name in ("first", "second")] == [1, 2]
