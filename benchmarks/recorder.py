"""What a timed call costs, beside other timers and cProfile. Needs `pip install viztracer codetiming`.

Every case runs once a round, and its fastest round counts, so that a busy machine slows all of them alike.
"""

import argparse
import asyncio
import cProfile
import functools
import platform
import sys
import threading
import time
import timeit
from contextlib import contextmanager, nullcontext

import codetiming
import viztracer

import calltree

CALLS = 500
"""A batch must be shorter than a time slice, or on a busy machine none would run undisturbed."""


def work(a, b):
    return a


def stream(count):
    yield from range(count)


def two_clock_reads(a, b, clock=time.perf_counter):
    start = clock()
    try:
        return work(a, b)
    finally:
        clock() - start


class Bare:
    """A path in a tree, a thread's stack or a block. A block holds closures, which Python calls faster than methods."""

    __slots__ = ("__enter__", "__exit__", "calls", "children", "outer", "start", "time", "top")


@functools.cache
def bare_region(name, clock=time.perf_counter):
    """The least that a tree for each thread needs: calls and their total time, with no check and no other figure."""
    local, block, node = threading.local(), Bare(), Bare()
    local.stack = Bare()
    local.stack.top = Bare()
    local.stack.top.children, node.calls, node.time = {name: node}, 0.0, 0.0

    def begin():
        stack = local.stack
        outer = stack.top
        stack.top = node = outer.children[name]
        node.outer, node.start = outer, clock()

    def end(_kind, _error, _traceback):
        stack = local.stack
        node = stack.top
        node.time += clock() - node.start
        node.calls += 1.0
        stack.top = node.outer

    block.__enter__, block.__exit__ = begin, end
    return block


@contextmanager
def profiling():
    with cProfile.Profile():
        yield


def in_event_loop(measure):
    async def main():
        return measure()

    return asyncio.run(main())


def in_outliving_task(measure):
    """No timer is open around the task any more, so each of its calls must be added to the total."""

    async def task():
        return measure()

    async def main():
        with calltree.region("creator"):
            started = asyncio.create_task(task())
        return await started

    return asyncio.run(main())


def cases():
    """For each case its statement, the function `f` in it, and what must be active meanwhile."""
    # This is viztracer at its fastest: a tracer is running, and traces only what is decorated.
    tracer = viztracer.VizTracer(verbose=0, log_sparse=True, tracer_entries=100_000).__enter__()
    sys.setprofile(None)  # On Python 3.11 it sets a hook that it does not need here, which would slow every case.
    call = "f(1, 2)"
    return {
        "plain call": (call, work, nullcontext),
        "two clock reads": (call, two_clock_reads, nullcontext),
        "calltree.timed": (call, calltree.timed(work), nullcontext),
        "viztracer.log_sparse": (call, viztracer.log_sparse(work), nullcontext),
        "codetiming decorator": (call, codetiming.Timer("work", logger=None)(work), nullcontext),
        "cProfile": (call, work, profiling),
        "a bare region": (f"with bare_region('r'): {call}", work, nullcontext),
        "calltree.region": (f"with calltree.region('r'): {call}", work, nullcontext),
        "calltree.tic, toc": (f"calltree.tic('t'); {call}; calltree.toc('t')", work, nullcontext),
        "with viztracer log_event": (f"with f.log_event('r'): {call.replace('f', 'work')}", tracer, nullcontext),
        "with codetiming.Timer": (f"with codetiming.Timer('r', logger=None): {call}", work, nullcontext),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=500)
    rounds = parser.parse_args().rounds
    modules = {"calltree": calltree, "codetiming": codetiming, "work": work, "bare_region": bare_region}
    timers = {
        name: (timeit.Timer(statement, globals={"f": function, **modules}), active)
        for name, (statement, function, active) in cases().items()
    }
    in_loops = {"calltree.timed in a task": in_event_loop, "in an outliving task": in_outliving_task}
    times = {name: [] for name in (*timers, *in_loops, "calltree.timed, a yield")}
    yields = timeit.Timer(f"for _ in f({CALLS}): pass", globals={"f": calltree.timed(stream)})
    for _ in range(rounds):
        for name, (timer, active) in timers.items():
            with active():
                times[name].append(timer.timeit(CALLS))
        for name, in_loop in in_loops.items():
            times[name].append(in_loop(lambda: timers["calltree.timed"][0].timeit(CALLS)))
        times["calltree.timed, a yield"].append(yields.timeit(1))
        codetiming.Timer.timers.clear()

    plain = min(times.pop("plain call"))
    added = {name: (min(each) - plain) / CALLS * 1e9 for name, each in times.items()}
    print(f"Python {platform.python_version()}, nanoseconds added to a call")
    for name, cost in added.items():
        print(f"{name:26}{cost:7.0f}")
    peer = min("viztracer.log_sparse", "codetiming decorator", key=added.get)
    block = min("with codetiming.Timer", "with viztracer log_event", key=added.get)
    blocks = dict.fromkeys(("calltree.region", "calltree.tic, toc", "a bare region"), block)
    for ours, theirs in ({"calltree.timed": peer} | blocks).items():
        print(f"{ours} / {theirs}: {added[ours] / added[theirs]:.2f}")


if __name__ == "__main__":
    main()
