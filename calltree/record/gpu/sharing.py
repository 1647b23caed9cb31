"""Living with other profilers. CUPTI reports to only one in a process, so it is lent to those that a program starts.

PyTorch's profiler hands its records over when it stops, so both get their GPU time. JAX's does not. Nsight attaches
before the program starts and never lets go.
"""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import calltree.record.recordings as recordings
from calltree.record.clocks import monotonic_ns
from calltree.record.gpu.cupti import Cupti, CuptiError
from calltree.record.gpu.safeguards import explain, own_set_up
from calltree.record.gpu.tracing import Tracer
from calltree.record.patches import when_imported, wrap

TORCH, JAX = "torch.profiler", "jax.profiler"
_TORCH_MODULE, _JAX_MODULE = "torch.autograd.profiler", "jax._src.profiler"
_INJECTIONS = (
    "CUDA_INJECTION64_PATH", "NSYS_PROFILING_SESSION_ID", "NV_NSIGHT_INJECTION_PORT_BASE",
    "NV_SANITIZER_INJECTION_PORT_BASE",
)  # fmt: skip


def start_tracer(with_leaves: bool) -> Tracer:
    # Such a tool may not have claimed CUPTI yet, since CUDA loads it when it starts.
    if any(map(os.environ.get, _INJECTIONS)):
        raise CuptiError("Nsight or a similar tool runs this program")
    tracer = Tracer(Cupti(with_allocations=with_leaves), with_leaves)
    # PyTorch's profiler stays subscribed after it has stopped.
    tracer.start(may_share=_TORCH_MODULE in sys.modules, borrower=_running_profiler())
    tracer.serve_the_process()
    when_imported(_TORCH_MODULE, TorchLoan(tracer).arrange)
    if "jax.profiler" in sys.modules:
        _lend_to_jax(tracer, sys.modules["jax.profiler"])
    when_imported(_JAX_MODULE, partial(_lend_to_jax, tracer))
    return tracer


def _running_profiler() -> str | None:
    if getattr(getattr(sys.modules.get(_JAX_MODULE), "_profile_state", None), "profile_session", None):
        return JAX
    # No flag tells of a profiler that is warming up, so look for its object. Each one refers to its class.
    if profile := getattr(sys.modules.get(_TORCH_MODULE), "profile", None):
        for each in gc.get_referrers(profile):
            if type(each) is profile and getattr(each, "entered", False) and each.kineto_results is None:
                return TORCH
    return None


class TorchLoan:
    """PyTorch prepares its profiler, which takes CUPTI, lets it warm up, enables it, and at last disables it."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._preparation: Callable[[], None] | None = None
        self._is_host_only = False

    def arrange(self, module: Any) -> None:
        wrap(module, "_prepare_profiler", self._prepare)
        wrap(module, "_enable_profiler", self._enable)
        wrap(module, "_disable_profiler", self._disable)
        wrap(module, "_toggle_collection_dynamic", self._toggle)

    def _prepare(self, prepare: Callable[..., None], *arguments: Any, **options: Any) -> None:
        """Put it off. PyTorch would throw the records of its warm-up away, and we keep CUPTI warm meanwhile."""
        self._preparation = partial(prepare, *arguments, **options)

    def _enable(self, enable: Callable[..., None], config: Any, activities: Any, *more: Any, **options: Any) -> None:
        tracer, prepare, self._preparation = self._tracer, self._preparation, None
        if prepare or tracer.borrower == TORCH:
            tracer.lend(TORCH)
        if prepare:
            try:
                prepare()
            except BaseException:
                tracer.take_back()
                raise
        self._is_host_only = tracer.borrower == TORCH and all(each.name != "CUDA" for each in activities)
        if self._is_host_only:
            tracer.take_back()
        enable(config, activities, *more, **options)

    def _disable(self, disable: Callable[[], Any]) -> Any:
        tracer = self._tracer
        if self._is_host_only:
            tracer.lend(TORCH)
        if tracer.borrower != TORCH:
            return disable()
        # Some releases shut CUPTI down from another thread, some time after they have stopped, unless this is set.
        setting, os.environ["TEARDOWN_CUPTI"] = os.environ.get("TEARDOWN_CUPTI"), "0"
        until, result = monotonic_ns(), None
        try:
            result = disable()
        finally:
            del os.environ["TEARDOWN_CUPTI"]
            os.environ.update({} if setting is None else {"TEARDOWN_CUPTI": setting})
            with own_set_up():
                if self._is_host_only:
                    tracer.take_back()
                else:
                    tracer.take_back_with(result, until)
            self._is_host_only = False
        return result

    def _toggle(self, toggle: Callable[..., None], is_on: bool, activities: Any) -> None:
        if self._tracer.borrower == TORCH and not is_on and any(each.name == "CUDA" for each in activities):
            recordings.note_loss(f"times {TORCH} paused its tracing, so that GPU time is missing")
        toggle(is_on, activities)


def _lend_to_jax(tracer: Tracer, module: Any) -> None:
    def start(start_trace: Callable[..., None], *arguments: Any, **options: Any) -> None:
        explain(f"GPU time is not recorded while {JAX} runs", "CUPTI serves one profiler at a time")
        was_lent = tracer.borrower
        tracer.lend(JAX)
        try:
            start_trace(*arguments, **options)
        except BaseException:
            if not was_lent:
                tracer.take_back()
            raise

    def stop(stop_trace: Callable[[], None]) -> None:
        try:
            stop_trace()
        finally:
            if tracer.borrower == JAX:
                tracer.skip_borrowed()
                tracer.take_back()

    wrap(module, "start_trace", start)
    wrap(module, "stop_trace", stop)
