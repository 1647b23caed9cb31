"""The GPU modes that are on, and the probe that a timer gets from them. An engine loads when a call needs it."""

from __future__ import annotations

import functools
import os
import threading
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import calltree.record.callstacks as callstacks
from calltree.errors import CalltreeError
from calltree.record.frames import ENABLED, Frame, Node, Probe, is_set
from calltree.record.gpu import events
from calltree.record.gpu.safeguards import NO_GPU_TIME, explain, own_set_up, reason_of
from calltree.record.gpu.streams import library_with_own_streams
from calltree.record.tallies import OBSERVED

if TYPE_CHECKING:
    from calltree.record.gpu.tracing import Tracer

VARIABLES = {
    "gpu": "CALLTREE_GPU",
    "gpu_events": "CALLTREE_GPU_EVENTS",
    "kernels": "CALLTREE_KERNELS",
    "nvtx": "CALLTREE_NVTX",
}
_NVTX_COLOUR = 0xFF76B900

_modes: set[str] = set()


def turn_on(**modes: bool) -> None:
    """Turn on modes, named as in `VARIABLES`, for timers that are made from now on, here and in child processes."""
    new = {mode for mode, is_wanted in modes.items() if is_wanted and ENABLED} - _modes
    if {"gpu_events", "kernels"} <= new | _modes:
        raise CalltreeError("events cannot list kernels: choose --gpu-events or --kernels")
    _modes.update(new)
    os.environ.update({VARIABLES[mode]: "1" for mode in new})
    if "kernels" in new:
        engine.tracer()  # Work outside any timer is listed too.
    _probe.cache_clear()


def turn_on_from_environment() -> None:
    turn_on(**{mode: is_set(variable, default=False) for mode, variable in VARIABLES.items()})


def is_tracing_kernels() -> bool:
    return "kernels" in _modes and engine.tracer() is not None


class Engine:
    """The choice between the two engines. It is made once for a process, so that all GPU times mean the same."""

    def __init__(self) -> None:
        self.is_chosen = False
        self._tracer: Tracer | None = None
        self._lock = threading.RLock()

    def tracer(self) -> Tracer | None:
        """The running tracer, or None if events are used."""
        with self._lock:
            if not self.is_chosen:
                self.is_chosen = True
                if "gpu_events" not in _modes:
                    with own_set_up():
                        self._tracer = _start_tracer()
        return self._tracer


def _start_tracer() -> Tracer | None:
    from calltree.record.gpu.sharing import start_tracer

    try:
        return start_tracer(with_leaves="kernels" in _modes)
    except Exception as error:  # A broken installation can raise anything.
        events.cuda.why_not_cupti = reason_of(error)
    if "kernels" in _modes:
        explain("kernels are not traced", f"CUPTI cannot be used: {events.cuda.why_not_cupti}")
    return None


engine = Engine()


class GpuProbe(Probe):
    """Chooses the engine at its first call, and then takes that engine's methods for its own."""

    has_gpu_time = True

    def __init__(self, is_eager: bool) -> None:
        self._is_eager = is_eager

    def begin(self, node: Node) -> Any:
        tracer = engine.tracer()
        chosen = tracer.timelines if tracer else events.EventProbe(self._is_eager)
        vars(self).update(end=chosen.end, so_far=chosen.so_far, begin=chosen.begin)
        return chosen.begin(node)


def probe_for(gpu: bool | None) -> Probe | None:
    """The probe of a timer with this `gpu` option. Most have none, and pay nothing."""
    if gpu not in (None, True, False):
        raise CalltreeError(f"gpu must be True or False, not {gpu!r}")
    return _probe(None if gpu is None else bool(gpu)) if ENABLED else None


@functools.cache
def _probe(gpu: bool | None) -> Probe | None:
    probe: Probe | None = None
    if gpu or (gpu is None and _modes - {"nvtx"}) or is_tracing_kernels():
        probe = GpuProbe(is_eager=bool(gpu))
    if "nvtx" in _modes:
        probe = NvtxProbe(probe)
    if probe:
        probe.recipe = _unpickled, (gpu,)
    return probe


def _unpickled(gpu: bool | None) -> Probe:
    """A wrapper that was built around a probe always calls it, so give it an idle one if this process has none."""
    return probe_for(gpu) or Probe()


def explain_missing_cupy() -> None:
    """Warn that neither engine is there before the run starts, since the run may be a long one."""
    if _modes & {"gpu", "gpu_events"} and not engine.tracer() and not find_spec("cupy"):
        explain(NO_GPU_TIME, events.cuda.with_cupti_reason("CuPy is not installed"))


def explain_empty_columns(is_expected: bool) -> None:
    """Say why a run has ended without any GPU time."""
    if engine.is_chosen and engine.tracer():
        explain(NO_GPU_TIME, "no GPU timer saw the program run anything on a GPU")
    elif events.cuda.runtime:
        explain(NO_GPU_TIME, library_with_own_streams() or "no GPU timer ran outside a graph capture")
    elif _modes & {"gpu", "gpu_events"}:
        explain_missing_cupy()
        reason = "the program never imported CuPy or started PyTorch on a GPU"
        explain(NO_GPU_TIME, events.cuda.with_cupti_reason(reason))
    elif is_expected:
        explain(NO_GPU_TIME, "no timer has gpu=True, and neither --gpu nor --kernels was given")


def _load_nvtx() -> Any:
    try:
        with own_set_up():
            nvtx = import_module("cupy").cuda.nvtx
        nvtx.Mark("calltree")
    except Exception as error:  # A broken installation can raise anything.
        explain("NVTX ranges are not made", reason_of(error))
        return None
    return nvtx


class NvtxProbe(Probe):
    """Mirror each call as an NVTX range around the `inner` probe, so that Nsight shows the same names."""

    def __init__(self, inner: Probe | None) -> None:
        self._inner = inner or Probe()
        self.has_gpu_time = self._inner.has_gpu_time
        self._nvtx: Any = None
        self._is_loaded = False

    def begin(self, node: Node) -> tuple[Any, int | None, Any]:
        # CuPy is loaded no sooner than this, since a program may first set its environment variables.
        if not self._is_loaded:
            self._is_loaded = True
            self._nvtx = _load_nvtx()
        nvtx, handle = self._nvtx, None
        if nvtx:
            name = node.name.removesuffix(OBSERVED).encode(errors="backslashreplace").decode()
            # Pushed ranges must nest, which those of concurrent tasks and greenlets do not.
            if callstacks.running_loop() is None and callstacks.current_stack().owner is None:
                nvtx.RangePush(name)
            else:
                handle = nvtx.RangeStart(name, _NVTX_COLOUR)
        return nvtx, handle, self._inner.begin(node)

    def end(self, state: tuple[Any, int | None, Any], frame: Frame, is_call: bool) -> None:
        nvtx, handle, inner = state
        self._inner.end(inner, frame, is_call)
        if handle is not None:
            nvtx.RangeEnd(handle)
        elif nvtx:
            nvtx.RangePop()

    def so_far(self, state: tuple[Any, int | None, Any]) -> float:
        return self._inner.so_far(state[2])
