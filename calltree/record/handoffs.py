"""The places where a program hands work to a thread, process or Trio task, wrapped so that it takes its caller along.

Libraries that the program has not imported stay so: each is wrapped when it is loaded.
"""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from types import ModuleType
from typing import Any

import calltree.record.callers as callers
import calltree.record.recordings as recordings
import calltree.record.trio_runs as trio_runs
from calltree.record.callers import Caller
from calltree.record.family import family
from calltree.record.patches import when_imported, wrap
from calltree.record.subprocesses import is_unreachable_python
from calltree.record.workers import Address

Function = Callable[..., Any]

_UNREACHABLE = "Python child processes that cannot be timed, because of their own environment or -E, -I or -S"


class _Task:
    """A function for a pool. Whichever thread calls it works for the code that submitted it."""

    __slots__ = ("address", "caller", "function")

    def __init__(self, function: Function, caller: Caller, address: Address | None = None) -> None:
        self.function, self.caller, self.address = function, caller, address

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        if self.address or not callers.is_main_stack():
            callers.work_for(self.caller)
        family.join(self.address)
        try:
            return self.function(*arguments, **options)
        except BaseException as error:
            # Leave this frame out of the traceback. A bare `raise` does not add it again.
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise

    def __reduce__(self) -> tuple[Any, ...]:
        return _Task, (self.function, self.caller, self.address)


class _Callback(_Task):
    """A function that a pool calls when a task is done. joblib submits most of its tasks from there."""

    __slots__ = ()

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        if callers.is_main_stack():
            return self.function(*arguments, **options)
        earlier = callers.find_caller()
        callers.work_for(self.caller)
        try:
            return self.function(*arguments, **options)
        finally:
            callers.work_for(earlier)


def _for_thread(function: Function) -> Function:
    return _Task(function, callers.running_caller())


def _for_process(function: Function) -> Function:
    address = family.address()
    return _Task(function, callers.running_caller(), address) if address else function


def _for_callback(function: Function | None) -> Any:
    return function and _Callback(function, callers.running_caller())


class _Inheritance:
    """What `multiprocessing` pickles for each process that it spawns. Unpickling it makes that process a worker."""

    def __reduce__(self) -> tuple[Any, ...]:
        address = family.address()
        return (_inherit, (callers.running_caller(), address)) if address else (dict, ())


def _inherit(caller: Caller, address: Address) -> _Inheritance:
    callers.start_process_for(caller)
    family.join(address)
    return _Inheritance()


def _replace(cls: type, name: str) -> Callable[[Function], None]:
    """A decorator that puts a function in the place of a method. It gets that method as its first argument."""
    return functools.partial(wrap, cls, name)


def _wrap_threading(module: ModuleType) -> None:
    @_replace(module.Thread, "start")
    def start(original: Function, self: threading.Thread) -> Any:
        callers.note_start(self)
        return original(self)

    @_replace(Future, "add_done_callback")
    def add_done_callback(original: Function, self: Any, fn: Function) -> Any:
        return original(self, _for_callback(fn))


def _wrap_thread_executor(module: ModuleType) -> None:
    @_replace(module.ThreadPoolExecutor, "submit")
    def submit(original: Function, self: Any, function: Function, /, *arguments: Any, **options: Any) -> Any:
        interpreters = sys.modules.get("concurrent.futures.interpreter")
        if not (interpreters and isinstance(self, interpreters.InterpreterPoolExecutor)):
            function = _for_thread(function)
        return original(self, function, *arguments, **options)


def _wrap_process_executor(module: ModuleType) -> None:
    @_replace(module.ProcessPoolExecutor, "submit")
    def submit(original: Function, self: Any, /, *arguments: Any, **options: Any) -> Any:
        if arguments:  # loky also takes the function by name, and is then left alone.
            arguments = (_for_process(arguments[0]), *arguments[1:])
        return original(self, *arguments, **options)


def _wrap_pool(module: ModuleType) -> None:
    def task_for(pool: Any, function: Function) -> Function:
        if isinstance(pool, module.ThreadPool):
            return _for_thread(function)
        family.pools.add(pool)
        return _for_process(function)

    @_replace(module.Pool, "apply_async")
    def apply_async(
        original: Function,
        self: Any,
        func: Function,
        args: Any = (),
        kwds: Any = {},  # noqa: B006 (it is the default of the original)
        callback: Function | None = None,
        error_callback: Function | None = None,
    ) -> Any:
        return original(self, task_for(self, func), args, kwds, _for_callback(callback), _for_callback(error_callback))

    # Every kind of `map` calls this, in the thread that asked.
    @_replace(module.Pool, "_guarded_task_generation")
    def generate_tasks(original: Function, self: Any, job: int, function: Function, items: Any) -> Any:
        return original(self, job, task_for(self, function), items)


def _wrap_process(module: ModuleType) -> None:
    # Every process inherits this dictionary, and a spawned one receives it pickled.
    module.current_process()._config["calltree"] = _Inheritance()


def _wrap_process_exit(module: ModuleType) -> None:
    module.Finalize(None, family.before_daemons_end, exitpriority=0)


def _wrap_subprocess(module: ModuleType) -> None:
    @_replace(module.Popen, "_execute_child")
    def execute_child(original: Function, self: Any, /, *arguments: Any, **options: Any) -> Any:
        result = original(self, *arguments, **options)
        if (family.worker or family.is_reading) and len(arguments) > 6:
            command, *_, environment = arguments[:7]
            recordings.note_loss(_UNREACHABLE, int(is_unreachable_python(command, environment)))
        return result


def _wrap_dask(module: ModuleType) -> None:
    @_replace(module.Client, "_graph_to_futures")
    def graph_to_futures(original: Function, self: Any, /, *arguments: Any, **options: Any) -> Any:
        if not isinstance(self.cluster, sys.modules["distributed"].LocalCluster) and family.folder:
            recordings.note_loss("submissions to a Dask cluster other than this program's own LocalCluster")
        return original(self, *arguments, **options)


def _wrap_trio(module: ModuleType) -> None:
    trio_runs.follow(module)

    @_replace(module._core._thread_cache.ThreadCache, "start_thread_soon")
    def start_thread_soon(original: Function, self: Any, fn: Function, *arguments: Any, **options: Any) -> Any:
        return original(self, _for_thread(fn), *arguments, **options)


def _wrap_anyio(module: ModuleType) -> None:
    # It is a class method, and is only called on the class. FastAPI runs its plain endpoints through it.
    @_replace(module.AsyncIOBackend, "run_sync_in_worker_thread")
    def run_in_thread(original: Function, func: Function, *arguments: Any, **options: Any) -> Any:
        return original(_for_thread(func), *arguments, **options)


_WRAPPERS: dict[str, Callable[[ModuleType], None]] = {
    "threading": _wrap_threading,
    "concurrent.futures.thread": _wrap_thread_executor,
    "concurrent.futures.process": _wrap_process_executor,
    "joblib.externals.loky.process_executor": _wrap_process_executor,
    "loky.process_executor": _wrap_process_executor,
    "multiprocessing.pool": _wrap_pool,
    "multiprocessing.process": _wrap_process,
    "multiprocessing.util": _wrap_process_exit,
    "subprocess": _wrap_subprocess,
    "distributed.client": _wrap_dask,
    "trio": _wrap_trio,
    "anyio._backends._asyncio": _wrap_anyio,
}


def _try(wrapper: Callable[[ModuleType], None], module: ModuleType) -> None:
    # Another version of a library may lack a class. Its workers then stay beneath the timer that started them.
    with suppress(AttributeError):
        wrapper(module)


def install() -> None:
    for name, wrapper in _WRAPPERS.items():
        when_imported(name, functools.partial(_try, wrapper))
