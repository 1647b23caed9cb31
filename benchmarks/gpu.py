"""What a GPU-timed region costs and reads, beside other ways to time a kernel. Needs CuPy, CUPTI and PyTorch.

Run `python -m benchmarks.gpu` in the repository's root. CUPTI slows every launch of its process, so each way runs in a
child, and all are compared with launches that nothing traces. A case's time runs until its result is at hand.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import cupy
from cupyx.profiler import benchmark

import calltree
from tests.gpu.spinning import spin

REGIONS, ROUNDS, LONG_LOOP = 5_000, 15, 400_000
KERNELS = {"20 us": 20e-6, "empty": 0}
MODES = {"CUPTI": {}, "--kernels": {"CALLTREE_KERNELS": "1"}, "--gpu-events": {"CALLTREE_GPU_EVENTS": "1"}}
runtime = cupy.cuda.runtime


def plain(seconds):
    for _ in range(REGIONS):
        spin(seconds)


def synchronise_and_clock(seconds):
    total = 0.0
    for _ in range(REGIONS):
        start = time.perf_counter()
        spin(seconds)
        runtime.deviceSynchronize()
        total += time.perf_counter() - start


def cupyx_benchmark(seconds):
    benchmark(spin, (seconds,), n_repeat=REGIONS, n_warmup=0)


def regions(seconds):
    for _ in range(REGIONS):
        with calltree.region("r", gpu=True):
            spin(seconds)
    calltree.snapshot()


def decorated(seconds, function=calltree.timed(spin, gpu=True)):  # noqa: B008
    for _ in range(REGIONS):
        function(seconds)
    calltree.snapshot()


def microseconds(cases):
    """For one launch of each case and kernel. The cases take turns, after a round that warms them up."""
    times = {case.__name__: {kernel: [] for kernel in KERNELS} for case in cases}
    for _ in range(ROUNDS + 1):
        for case in cases:
            for kernel, seconds in KERNELS.items():
                start = time.perf_counter()
                case(seconds)
                runtime.deviceSynchronize()
                times[case.__name__][kernel].append((time.perf_counter() - start) / REGIONS * 1e6)
    return {name: [median(each[1:]) for each in kernels.values()] for name, kernels in times.items()}


def workloads():
    x = cupy.random.default_rng(0).random((2048, 2048), dtype="float32")
    spins = {"20 us": 20e-6, "200 us": 200e-6, "2 ms": 2e-3}
    return {name: lambda each=each: spin(each) for name, each in spins.items()} | {"matrix product": lambda: x @ x}


def kernel_times_by_calltree():
    for name, work in workloads().items():
        for _ in range(101):
            with calltree.region(name, warmup=1, gpu=True):
                work()
    tree = calltree.snapshot()
    return {name: tree[name].gpu_inclusive / 100 * 1e6 for name in workloads()}


def kernel_times_by_torch():
    from torch.profiler import ProfilerActivity, profile

    times = {}
    for name, work in workloads().items():
        work()
        runtime.deviceSynchronize()
        with profile(activities=[ProfilerActivity.CUDA]) as profiler:
            for _ in range(100):
                work()
            runtime.deviceSynchronize()
        times[name] = sum(row.self_device_time_total for row in profiler.key_averages()) / 100
    return times


def long_loop():
    """The microseconds of a region with its empty kernel, and the MiB of resident memory that the loop gains."""
    sizes = []
    for count in (LONG_LOOP // 2, LONG_LOOP):
        start = time.perf_counter()
        for _ in range(count):
            with calltree.region("r", gpu=True):
                spin(0)
        sizes.append(int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20)
    calltree.snapshot()
    return (time.perf_counter() - start) / LONG_LOOP * 1e6, sizes[1] - sizes[0]


def of_peers():
    return microseconds([plain, synchronise_and_clock, cupyx_benchmark]), kernel_times_by_torch()


def of_calltree():
    """This process's own untraced launches come first, since processes differ by more than a region costs."""
    untraced = {} if os.environ.get("CALLTREE_KERNELS") else microseconds([plain])
    traced = microseconds([regions, decorated, plain])
    traced["launches outside a timer"] = traced.pop("plain")
    return untraced | traced, kernel_times_by_calltree(), long_loop()


def in_child(function, variables):
    command = [sys.executable, "-m", "benchmarks.gpu", function.__name__]
    return json.loads(subprocess.check_output(command, env=os.environ | variables))


def print_costs(title, times, bare):
    for name, each in times.items():
        print(f"  {f'{title} {name}':42}", *(f"{ours - alone:7.2f}" for ours, alone in zip(each, bare, strict=True)))


def main():
    peers, by_torch = in_child(of_peers, {})
    ours = {mode: in_child(of_calltree, variables) for mode, variables in MODES.items()}
    bare = peers.pop("plain")
    print(runtime.getDeviceProperties(0)["name"].decode(), "CuPy", cupy.__version__, "Python", sys.version.split()[0])
    print(f"\nMicroseconds added around kernels ({', '.join(KERNELS)}) that alone take {bare[0]:.2f} and {bare[1]:.2f}")
    print_costs("peer", peers, bare)
    for mode, (times, _, (in_long_loop, growth)) in ours.items():
        print_costs(mode, times, alone := times.pop("plain", bare))
        print(f"  {f'{mode} {LONG_LOOP:,} regions':50}", f"{in_long_loop - alone[1]:7.2f}, gaining {growth:.1f} MiB")
    print("\nMicroseconds read for a kernel: torch.profiler,", ", ".join(ours))
    for name, theirs in by_torch.items():
        print(f"  {name:24}{theirs:9.2f}", *(f"{lengths[name]:9.2f}" for _, lengths, _ in ours.values()))


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]]())) if sys.argv[1:] else main()
