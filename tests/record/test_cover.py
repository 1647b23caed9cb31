"""The total is the time during which any timer was open, however tasks overlap or outlive their creators."""

import asyncio
import threading
from contextlib import nullcontext

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import calltree
from calltree.record import callstacks
from tests.support import figures


@pytest.fixture
def serve(tick):
    """Runs a loop in which `handle` takes 1 s, and its task `job` 4 s more. The loop then idles."""

    @calltree.timed("job")
    async def job():
        await asyncio.sleep(0)
        tick(4)

    @calltree.timed("handle")
    async def handle():
        task = asyncio.create_task(job())
        await asyncio.sleep(0)
        tick(1)
        return task

    async def main():
        await (await handle())
        tick(10)

    return lambda: asyncio.run(main())


def test_a_task_that_outlives_its_top_level_creator_is_in_the_total(serve):
    serve()
    tree = calltree.snapshot()
    assert figures(tree, "inclusive") == {"handle": (1,), "handle/job": (5,)}
    assert (tree.total, tree.info.wall) == (5, 15)
    assert tree.info.notes == (
        "Some calls ran on after the top-level call above them had ended: the total includes that time.",
    )


def test_a_region_around_the_loop_is_the_total(serve):
    with calltree.region("loop"):
        serve()
    assert (calltree.snapshot().total, calltree.snapshot().info.notes) == (15, ())


@pytest.mark.parametrize("has_caller", [False, True])
def test_a_loop_in_another_thread(serve, has_caller):
    with calltree.region("caller") if has_caller else nullcontext():
        thread = threading.Thread(target=serve)
        thread.start()
        thread.join()
    assert {track.name: track.total for track in calltree.snapshot().tracks}["threads"] == 5


def test_a_warm_up_call_that_outlives_its_creator_leaves_the_total(tick):
    request = calltree.timed("request", warmup=1)(tick)

    async def requests():
        request(8)
        request(2)

    async def main():
        with calltree.region("start"):
            task = asyncio.create_task(requests())
        await task

    asyncio.run(main())
    assert (calltree.snapshot().total, calltree.snapshot().without_warmup().total) == (10, 2)


def test_a_region_of_a_generator_that_outlives_the_one_around_it(tick):
    def steps():
        with calltree.region("inner"):
            yield

    generator = steps()
    with calltree.region("outer"):
        tick(1), next(generator), tick(2)
    tick(4), generator.close(), tick(8)
    assert calltree.snapshot().total == 7


names = st.sampled_from("abc")
steps = st.recursive(
    st.lists(st.sampled_from([("work",), ("work",), ("wait",), ("wait",), ("read",)]), max_size=4),
    lambda inner: st.lists(
        st.tuples(st.sampled_from(["region", "tic", "timed", "timed"]), names, inner)
        | st.tuples(st.just("task"), inner)
        | st.sampled_from([("work",), ("wait",)]),
        max_size=4,
    ),
    max_leaves=25,
)


class Program:
    """Plays some steps, and counts for itself the time during which a timer is open."""

    def __init__(self, tick):
        self.tick, self.open, self.covered, self.tasks = tick, 0, 0, []
        self.timed = {name: calltree.timed(name)(self.inside) for name in "abc"}

    async def inside(self, steps):
        self.open += 1
        await self.play(steps)
        self.open -= 1

    async def play(self, steps):
        for step in steps:
            match step:
                case ("work",):
                    self.tick(1)
                    self.covered += self.open > 0
                case ("wait",):
                    await asyncio.sleep(0)
                case ("read",):
                    assert calltree.snapshot().total == self.covered
                case ("task", inner):
                    self.tasks.append(asyncio.create_task(self.play(inner)))
                case ("timed", name, inner):
                    await self.timed[name](inner)
                case ("region", name, inner):
                    with calltree.region(name):
                        await self.inside(inner)
                case ("tic", name, inner):
                    calltree.tic(name)
                    await self.inside(inner)
                    calltree.toc(name)

    async def main(self, steps):
        # The second pass takes the fast paths. Idle time keeps the wall, which limits a total, out of the matter.
        self.tick(1000)
        await self.play(steps * 2)
        while self.tasks:
            await self.tasks.pop()


@settings(max_examples=300)
@given(steps)
@example([("timed", "c", [("task", [("region", "a", [("wait",)]), ("timed", "c", [("region", "a", [("work",)])])])])])
def test_the_total_is_the_time_with_an_open_timer(tick, steps):
    calltree.reset()
    program = Program(tick)
    asyncio.run(program.main(steps))
    assert calltree.snapshot().total == program.covered
    assert not callstacks.current_stack().waiting_at_top


def test_tasks_whose_creator_was_before_a_reset(tick):
    @calltree.timed("request")
    async def request():
        await asyncio.sleep(0)
        tick(1)

    async def main():
        with calltree.region("start"):
            tasks = [asyncio.create_task(request()) for _ in range(3)]
        calltree.reset()
        await asyncio.gather(*tasks)
        tick(10)

    asyncio.run(main())
    tree = calltree.snapshot()
    assert (tree.total, figures(tree, "inclusive")) == (3, {"request": (6,)})


def test_a_task_that_outlives_a_row_which_a_reset_moved_to_the_top(tick):
    async def outer():
        calltree.reset()
        with calltree.region("outer"):
            task = asyncio.create_task(inner())
        await task

    async def inner():
        calltree.timed("inner")(tick)(1)

    async def main():
        with calltree.region("start"):
            task = asyncio.create_task(outer())
        await task
        tick(10)

    asyncio.run(main())
    assert calltree.snapshot().total == 1


def test_a_timer_around_a_block_takes_nothing_from_the_total_of_other_tasks(tick):
    @calltree.timed("other")
    async def other():
        tick(2)

    async def main():
        with calltree.region("around"), calltree.recording() as run:
            await asyncio.create_task(other())
            tick(10)
        return run.tree

    async def beside():
        task = asyncio.create_task(other())
        with calltree.region("around"), calltree.recording() as run:
            await task
            tick(10)
        return run.tree

    assert [asyncio.run(each()).total for each in (main, beside)] == [2, 2]
    assert calltree.snapshot().total == 24


def test_a_timer_around_a_block_adds_nothing_to_its_total_by_outliving_its_creator(tick):
    async def request():
        with calltree.region("around"), calltree.recording() as run:
            calltree.timed("work")(tick)(2)
            tick(10)
        return run.tree

    async def main():
        with calltree.region("start"):
            task = asyncio.create_task(request())
        return await task

    tree = asyncio.run(main())
    assert (tree.total, tree.info.notes, calltree.snapshot().total) == (2, (), 12)
