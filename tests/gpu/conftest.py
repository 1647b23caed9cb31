import asyncio
import importlib.util
import os
import sys
import threading
from pathlib import Path

import pytest

import calltree
from calltree.record import callstacks, recordings, timers, trio_runs
from calltree.record.gpu import events, probes, safeguards, tracing
from tests.gpu.simulated_cupti import Cupti
from tests.record.conftest import job, tick  # noqa: F401
from tests.support import ROOT

FAKE = Path(__file__).parent / "fake"


def forget_timers():
    probes._probe.cache_clear()
    timers.region.cache_clear()
    timers._timers.clear()
    callstacks.current_stack().log = None


@pytest.fixture
def fresh(monkeypatch):
    """The recorder as it is before anything has touched a GPU."""
    monkeypatch.setattr(events, "cuda", events.Cuda())
    monkeypatch.setattr(recordings, "device_sources", [])
    monkeypatch.setattr(recordings, "device_polls", [])
    monkeypatch.setattr(probes, "engine", probes.Engine())
    monkeypatch.setattr(safeguards, "_said", set())
    monkeypatch.setattr(probes, "_modes", set())
    for variable in probes.VARIABLES.values():
        monkeypatch.setenv(variable, "0")
    forget_timers()
    calltree.reset()
    yield
    monkeypatch.undo()
    forget_timers()
    calltree.reset()


@pytest.fixture
def cupy(fresh, monkeypatch):
    """A simulated CuPy, with events as the engine."""
    probes.engine.is_chosen = True
    spec = importlib.util.spec_from_file_location("cupy", FAKE / "cupy.py")
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "cupy", module)
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def fake_job(job, monkeypatch):  # noqa: F811
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, [str(FAKE), os.environ.get("PYTHONPATH")])))
    monkeypatch.setenv("CUDA_INJECTION64_PATH", "none")  # A real CUPTI would not see the simulated device.
    return job


@pytest.fixture
def importable_tests(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])))


@pytest.fixture
def trace(fresh, monkeypatch):
    """Starts the default engine on a simulated CUPTI, which it returns."""

    def start(with_leaves=False):
        cupti = Cupti(with_leaves)
        monkeypatch.setattr(asyncio.Handle, "_run", asyncio.Handle._run)
        monkeypatch.setattr(threading.Thread, "start", threading.Thread.start)
        monkeypatch.setattr(trio_runs, "_instruments", list(trio_runs._instruments))
        cupti.tracer = probes.engine._tracer = tracing.Tracer(cupti, with_leaves)
        probes.engine.is_chosen = True
        cupti.tracer.start()
        cupti.tracer.follow_threads_and_tasks()
        probes.turn_on(kernels=with_leaves)
        return cupti

    return start
