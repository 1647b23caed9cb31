"""The functions that `timed` puts around a function, coroutine or generator.

Each is generated with the exact signature of the function, since packing `*args, **kwargs` would cost a third more. In
the templates `$name` is a name of our own, spelt so that no parameter hides it.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import pickle
from collections.abc import Callable
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import calltree.record.callstacks as callstacks
from calltree.record.frames import Span, Timer
from calltree.record.generators import SUSPENDS, Suspendable, drive, first_step
from calltree.record.locations import source_of

_PREFIX = "_calltree_"

# The clock is read before the node goes on the stack, so a snapshot or a signal never sees a stale start.
_FAST_PATH = """
    try:
        $stack = $callstacks.local.stack
        $outer = $stack.top
        $node = $outer.children[$timer.{key}]
    except $misses:
        pass
    else:
        $identify = $stack.identify
        if $identify() is $stack.owner and $node.outer is None{condition}:
            {begin_probe}
            $node.start = $callstacks.clock()
            $node.outer = $outer
            $stack.top = $node
            try:
                return {call}
            finally:
                try:
                    $node.seconds = $seconds = $callstacks.clock() - $node.start
                except BaseException:
                    $callstacks.finish($node)
                    raise
                if $stack.top is $node:
                    $stack.top = $node.outer
                    $node.outer = None
                    $node.calls += 1.0
                    $node.time += $seconds
                    $node.squares += $seconds * $seconds
                    if $seconds < $node.shortest:
                        $node.shortest = $seconds
                    if $seconds > $node.longest:
                        if $node.longest < 0.0:
                            $node.first, $node.first_at = $seconds, $node.start
                        $node.longest, $node.slowest_call = $seconds, $node.calls
                    {end_probe}
                else:
                    $callstacks.finish($node)
"""

_GENERAL_PATH = """
    $node = $callstacks.begin($timer)
    try:
        return {call}
    finally:
        $callstacks.finish($node)
"""

# Under other loops nothing tells one task from another, so the call leaves the thread's stack whenever it waits.
_OUTSIDE_TASK = """
    if not $callstacks.current_stack().in_task:
        return await $drive($timer, $function({arguments}), True)
"""


def _fast_path(condition: str = "", has_probe: bool = False) -> str:
    return _FAST_PATH.format(
        key="warm_key" if has_probe else "fast_key",
        condition=condition,
        begin_probe="$node.probe_state = $timer.probe.begin($node)" if has_probe else "",
        end_probe="$timer.probe.end($node.probe_state, $node, True)" if has_probe else "",
        call="{call}",
    )


_FUNCTION = "def wrapper({parameters}):" + _fast_path() + _GENERAL_PATH
_FUNCTION_WITH_PROBE = "def wrapper({parameters}):" + _fast_path(has_probe=True) + _GENERAL_PATH
_FUNCTION_WITH_EXTRAS = "def wrapper({parameters}):" + _GENERAL_PATH
_COROUTINE = (
    "async def wrapper({parameters}):" + _fast_path(" and $stack.in_task") + _OUTSIDE_TASK + _GENERAL_PATH
).replace("{call}", "await {call}")

_GENERATOR = """
def wrapper({parameters}):
    return (yield from $drive($timer, $function({arguments})))
"""

_ASYNC_GENERATOR = """
async def wrapper({parameters}):
    $generator = $function({arguments})
    $call = $Suspendable($callstacks.begin_span($timer))
    try:
        $step = $first_step($generator)
        while True:
            try:
                $passing = [await $step]
            except StopAsyncIteration:
                return
            $call.suspend()
            try:
                $step = $generator.asend((yield $passing.pop()))
            except BaseException as $error:
                $step = $generator.athrow($error)
            $call.resume()
    finally:
        $call.finish()
"""

# This is for a plain function around a generator or coroutine function, as most decorators make.
_PASSING_ON = """
def wrapper({parameters}):
    return $call_and_follow($timer, lambda: $function({arguments}))
"""

_FILENAME = "<calltree.timed>"

CachedFunction = type(functools.cache(len))
_LIKE_FUNCTIONS = (FunctionType, BuiltinFunctionType, MethodType, CachedFunction, functools.partial)

_CONTEXT_MANAGERS: dict[CodeType, Callable[[Any], Any]] = {
    decorator(len).__code__: decorator  # type: ignore[arg-type]
    for decorator in (contextlib.contextmanager, contextlib.asynccontextmanager)
}
"""For the code of the functions that each of these decorators makes, the decorator."""


def wrap(function: Callable[..., Any], timer: Timer, stacks_module: ModuleType = callstacks) -> Callable[..., Any]:
    """Something that can stand in for the function, and counts its calls under the timer."""
    if isinstance(function, FunctionType) and (decorator := _CONTEXT_MANAGERS.get(function.__code__)):
        # Calling it does no work. The set-up and the tear-down are the stretches of the generator inside.
        generator = inspect.getclosurevars(function).nonlocals["func"]
        return functools.update_wrapper(decorator(wrap(generator, timer)), function)
    timer.source = source_of(code) if (code := code_of(function)) else None
    wrapper = _generated(function, _template(function, timer), timer, stacks_module)
    if isinstance(function, _LIKE_FUNCTIONS) or inspect.iscoroutinefunction(function):
        return functools.update_wrapper(wrapper, function)
    return TimedObject(function, wrapper, timer)


def code_of(function: object) -> CodeType | None:
    """The code that the user wrote, beneath any decorators."""
    while isinstance(function, functools.partial):
        function = function.func
    with contextlib.suppress(ValueError):  # A mock is wrapped around itself without end.
        function = inspect.unwrap(function)  # type: ignore[arg-type]
    code = getattr(function, "__code__", None)
    return code if isinstance(code, CodeType) else None


class TimedObject:
    """A timed callable that is more than a function, as what Numba or JAX compiles is. It keeps its attributes."""

    def __init__(self, target: Any, wrapper: Callable[..., Any], timer: Timer) -> None:
        vars(self).update(__wrapped__=target, _calltree_wrapper=wrapper, _calltree_timer=timer)
        vars(self).update({name: getattr(target, name, None) for name in ("__doc__", "__module__")})

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        return self._calltree_wrapper(*arguments, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self.__wrapped__, name, value)

    def __getitem__(self, key: object) -> Any:
        """A CUDA kernel is launched as `kernel[grid, block](...)`."""
        item = self.__wrapped__[key]
        return wrap(item, self._calltree_timer) if callable(item) else item

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None or not hasattr(type(self.__wrapped__), "__get__"):
            return self
        return MethodType(self, instance)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce__(self) -> str | tuple[Any, ...]:
        try:
            pickle.dumps(self.__wrapped__)
        except (pickle.PicklingError, AttributeError, TypeError):
            # It would be pickled by its name, which now belongs to this object.
            return str(self.__qualname__)
        return wrap, (self.__wrapped__, self._calltree_timer)


def call_and_follow(timer: Timer, call: Callable[[], Any]) -> Any:
    """Time a call. If it only makes a generator or coroutine, the running of that is the call that counts."""
    span = Span(timer, is_warmup=timer.warm_key is None)
    template = None
    try:
        callstacks.resume(span)
        result = call()
        template = _template_if_unstarted(result)
    finally:
        if template:
            span.node.loose_time += callstacks.pop(callstacks.current_stack(), span, callstacks.clock(), is_call=False)
        else:
            callstacks.finish(span)
            if span.is_warmup:
                timer.claim_warmup()
    if not template:
        return result
    followed = _generated(_Unstarted(result).take, template, timer, callstacks)()
    followed.__name__, followed.__qualname__ = result.__name__, result.__qualname__
    return followed


def _template_if_unstarted(result: object) -> str | None:
    if inspect.iscoroutine(result) and inspect.getcoroutinestate(result) == inspect.CORO_CREATED:
        return _COROUTINE
    if inspect.isgenerator(result) and inspect.getgeneratorstate(result) == inspect.GEN_CREATED:
        return None if inspect.isawaitable(result) else _GENERATOR
    return _ASYNC_GENERATOR if inspect.isasyncgen(result) else None


class _Unstarted:
    """Holds a generator or coroutine until the wrapper around it starts."""

    def __init__(self, result: Any) -> None:
        self._results = [result]

    def take(self) -> Any:
        return self._results.pop()

    def __del__(self) -> None:
        # If a task is cancelled before it starts, Python would warn that the inner coroutine was never awaited.
        for coroutine in filter(inspect.iscoroutine, self._results):
            coroutine.close()


def _generated(function: Callable[..., Any], template: str, timer: Timer, stacks_module: ModuleType) -> FunctionType:
    """A function of the same signature and name."""
    # A module pickles by name, so a wrapper that is sent to another process counts on the stacks of that process.
    names = {"callstacks": stacks_module, "function": function, "timer": timer, "misses": (AttributeError, KeyError)}
    names |= {each.__name__: each for each in (Suspendable, call_and_follow, drive, first_step)}
    namespace = {_PREFIX + name: value for name, value in names.items()} | {"__name__": __name__}
    code = _compile(template, *_signature(function))
    if isinstance(function, FunctionType):
        flags = code.co_flags | function.__code__.co_flags & inspect.CO_ITERABLE_COROUTINE
        code = code.replace(co_name=function.__name__, co_qualname=function.__qualname__, co_flags=flags)
        wrapper = FunctionType(code, namespace, argdefs=function.__defaults__)
        wrapper.__kwdefaults__ = function.__kwdefaults__
    else:
        wrapper = FunctionType(code.replace(), namespace)
        for extra in ("cache_clear", "cache_info", "cache_parameters"):
            if hasattr(function, extra):
                setattr(wrapper, extra, getattr(function, extra))
    return wrapper


def is_wrapper(function: object) -> bool:
    """Whether `timed` made this function, or one that it wraps."""
    with contextlib.suppress(ValueError):
        function = inspect.unwrap(function, stop=_is_generated)  # type: ignore[arg-type]
    return _is_generated(function)


def _is_generated(function: object) -> bool:
    if isinstance(function, FunctionType) and function.__code__ in _CONTEXT_MANAGERS:
        function = inspect.getclosurevars(function).nonlocals["func"]
    return isinstance(function, FunctionType) and function.__code__.co_filename == _FILENAME


def _template(function: Callable[..., Any], timer: Timer) -> str:
    if inspect.isasyncgenfunction(function):
        return _ASYNC_GENERATOR
    if inspect.isgeneratorfunction(function):
        return _GENERATOR
    if inspect.iscoroutinefunction(function):
        return _COROUTINE
    code = code_of(function) or code_of(type(function).__call__)
    if code and code.co_flags & SUSPENDS:
        return _PASSING_ON
    if timer.has_series or timer.amounts:
        return _FUNCTION_WITH_EXTRAS
    return _FUNCTION_WITH_PROBE if timer.probe else _FUNCTION


def _signature(function: Callable[..., Any]) -> tuple[str, str]:
    """The parameters as a definition lists them, and as a call passes them on."""
    if not isinstance(function, FunctionType):
        return "*args, **kwargs", "*args, **kwargs"
    # They come from the code, since inspect.signature reports what a decorator claims rather than what it accepts.
    code = function.__code__
    names, star, double_star = inspect.getargs(code)
    positional, keywords = names[: code.co_argcount], names[code.co_argcount :]
    rest, options = [f"*{star}"] if star else [], [f"**{double_star}"] if double_star else []
    parameters = [*positional, *(rest or (["*"] if keywords else [])), *keywords, *options]
    if code.co_posonlyargcount:
        parameters.insert(code.co_posonlyargcount, "/")
    return ", ".join(parameters), ", ".join([*positional, *rest, *(f"{name}={name}" for name in keywords), *options])


@functools.cache
def _compile(template: str, parameters: str, arguments: str) -> CodeType:
    template = template.replace("{call}", "$function({arguments})")
    source = template.replace("$", _PREFIX).format(parameters=parameters, arguments=arguments)
    return next(each for each in compile(source, _FILENAME, "exec").co_consts if isinstance(each, CodeType))
