"""The recorder's clocks, which run on while a program's tests mock or freeze time.

freezegun replaces the functions of `time` in every module that holds them. These come from a second copy of `time`, so
they are other objects, and just as fast.
"""

import time
from collections.abc import Callable
from importlib.machinery import BuiltinImporter
from importlib.util import module_from_spec

_copy = module_from_spec(time.__spec__)
BuiltinImporter.exec_module(_copy)

perf_counter: Callable[[], float] = _copy.perf_counter
monotonic: Callable[[], float] = _copy.monotonic
since_epoch: Callable[[], float] = _copy.time
monotonic_ns: Callable[[], int] = _copy.monotonic_ns
since_epoch_ns: Callable[[], int] = _copy.time_ns
