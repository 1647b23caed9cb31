"""`instrument`: timing every function of a package by observing its calls, here and in child processes.

No object of the program is touched, and no frame is added. This module chooses the functions and asks Python to report
their calls; `call_events` counts them.
"""

import atexit
import json
import os
import re
import sys
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from inspect import CO_OPTIMIZED
from pathlib import Path, PurePath
from types import CodeType, ModuleType
from typing import Any, NamedTuple

import calltree.record.call_events as call_events
import calltree.record.profile_hook as profile_hook
from calltree.errors import CalltreeError
from calltree.record.frames import ENABLED

INSTRUMENT_VARIABLE = "CALLTREE_INSTRUMENT"
STARTUP_FOLDER = str(Path(__file__).with_name("startup"))
# A spawned child knows the script as __mp_main__.
_MAIN = ("__main__", "__mp_main__")
# Python sets the other numbers aside for debuggers, coverage tools, profilers such as cProfile, and optimisers.
_FREE_TOOLS = (4, 3)

_monitoring: Any = getattr(sys, "monitoring", None)


class _Target(NamedTuple):
    """A package, module or script to instrument."""

    name: str
    is_script: bool
    file: str | None
    """The real path, if it was given as a file. A module of a package is not known by its file's name."""
    exclude: list[str]
    keep_short: bool


_targets: list[_Target] = []
_tool: int | None = None


def instrument(package: ModuleType | str, *, exclude: str | Sequence[str] = (), keep_short: bool = False) -> None:
    """Time the functions of a module and its submodules, or of a script, whether imported already or later.

    `exclude` takes regular expressions for the names to leave alone. Functions that are too short to time switch
    themselves off, unless `keep_short` is true.
    """
    patterns = [exclude] if isinstance(exclude, str) else list(exclude)
    for pattern in patterns:
        try:
            re.compile(pattern)
        except re.error as error:
            raise CalltreeError(f"cannot exclude {pattern!r}, which is not a regular expression: {error}") from None
    target = _Target(*_resolved(package), patterns, bool(keep_short))
    if ENABLED:
        _add(target)
        pass_on_to_children()


def _resolved(package: ModuleType | str) -> tuple[str, bool, str | None]:
    """The name that the code is known by, whether it is a script, and its file if it was given as one."""
    name = package if isinstance(package, str) else getattr(package, "__name__", "")
    if name in _MAIN:
        main = vars(sys.modules["__main__"])
        return getattr(main.get("__spec__"), "name", None) or PurePath(main.get("__file__", name)).stem, True, None
    if (name.endswith(".py") or os.sep in name) and Path(name).is_file():
        return PurePath(name).stem, True, os.path.realpath(name)
    top = name.partition(".")[0]
    if top in ("calltree", "calltree_parsers"):
        raise CalltreeError("calltree cannot instrument itself")
    if not isinstance(package, ModuleType) and not _exists(name):
        raise CalltreeError(f"there is no module {package!r} to instrument")
    return name, name == PurePath(sys.argv[0] if sys.argv else "").stem, None


def _exists(name: str) -> bool:
    """Whether a module can be imported. `find_spec` of a dotted name would import the packages above it."""
    top, *below = name.split(".")
    if name in sys.modules or (top in sys.modules and not below):
        return True
    try:
        spec = find_spec(top) if top else None
    except ValueError:  # It is loaded, but has no spec.
        return True
    if spec is None or not below:
        return spec is not None
    folders = spec.submodule_search_locations or ()
    return any(any(Path(folder, *below[:-1]).glob(f"{below[-1]}{end}")) for folder in folders for end in ("", ".*"))


def _add(target: _Target) -> None:
    if not _targets:
        (_listen if _monitoring else profile_hook.listen)()
        # Finalisers still run while Python takes our modules apart.
        atexit.register(stop)
    if target not in _targets:
        _targets.append(target)
        call_events.choose_by(_choose)
        if _monitoring:
            _monitoring.restart_events()


def stop() -> None:
    """Stop observing. What was recorded stays."""
    global _tool
    atexit.unregister(stop)
    if _tool is not None:
        _monitoring.set_events(_tool, 0)
        for event in _handlers():
            _monitoring.register_callback(_tool, event, None)
        _monitoring.free_tool_id(_tool)
    elif _targets:
        profile_hook.stop()
    _tool = None
    _targets.clear()
    call_events.forget()


def _choose(code: CodeType, namespace: dict[str, Any]) -> tuple[str, bool] | None:
    module = namespace.get("__name__")
    # The bodies of modules and classes are no functions, and comprehensions are part of the function around them.
    is_function = code.co_flags & CO_OPTIMIZED and (code.co_name == "<lambda>" or not code.co_name.startswith("<"))
    if not isinstance(module, str) or not is_function or code.co_name == "__annotate__":
        return None
    name = code.co_qualname
    if code.co_name in ("<lambda>", "_"):  # A module can have many of these.
        name += f":{code.co_firstlineno}"
    if module in _MAIN:
        # A function that was sent to a worker by value keeps its script's name only in its globals.
        file = namespace.get("__file__") or code.co_filename
        known_as = [PurePath(file).stem, getattr(namespace.get("__spec__"), "name", "")]
        if "__file__" not in vars(sys.modules.get("__main__", sys)):  # This is a notebook or a prompt.
            known_as.append("__main__")
    else:
        known_as, name = [module], f"{module}.{name}"
    targets = [each for each in _targets if _is_in(each, known_as, namespace.get("__file__"))]
    if not targets or any(re.search(pattern, name) for each in targets for pattern in each.exclude):
        return None
    if _tool is not None:
        _monitoring.set_local_events(_tool, code, _monitoring.events.PY_RETURN | _monitoring.events.PY_YIELD)
    return name, any(each.keep_short for each in targets)


def _is_in(target: _Target, known_as: list[str], file: object) -> bool:
    if any(f"{name}.".startswith(f"{target.name}.") for name in known_as):
        return True
    if not target.file or not isinstance(file, str) or not file.endswith(f"{target.name}.py"):
        return False
    return os.path.realpath(file) == target.file


def _handlers() -> dict[int, Callable[..., object]]:
    events = _monitoring.events
    return {
        events.PY_START: call_events.on_start,
        events.PY_RETURN: call_events.on_return,
        events.PY_UNWIND: call_events.on_unwind,
        events.PY_YIELD: call_events.on_yield,
        events.PY_RESUME: call_events.on_resume,
        events.PY_THROW: call_events.on_throw,
    }


def _listen() -> None:
    """Ask for the events of all code. Returns and yields are asked for later, and only of the code that is chosen."""
    global _tool
    _tool = next((tool for tool in _FREE_TOOLS if _monitoring.get_tool(tool) is None), None)
    if _tool is None:
        others = " and ".join(map(_monitoring.get_tool, _FREE_TOOLS))
        raise CalltreeError(f"nothing can be instrumented while {others} hold the free places of sys.monitoring")
    _monitoring.use_tool_id(_tool, "calltree")
    for event, handler in _handlers().items():
        _monitoring.register_callback(_tool, event, handler)
    events = _monitoring.events
    _monitoring.set_events(_tool, events.PY_START | events.PY_RESUME | events.PY_THROW | events.PY_UNWIND)


def is_instrumenting() -> bool:
    return bool(_targets)


def pass_on_to_children() -> None:
    """Have every Python that this process starts instrument the same code, if their timings are being collected."""
    if _targets and os.environ.get("CALLTREE_PARENT"):
        os.environ[INSTRUMENT_VARIABLE] = json.dumps([target._asdict() for target in _targets])
        paths = os.environ["PYTHONPATH"].split(os.pathsep) if os.environ.get("PYTHONPATH") else []
        if STARTUP_FOLDER not in paths:
            os.environ["PYTHONPATH"] = os.pathsep.join([STARTUP_FOLDER, *paths])


def instrument_as_parent_does() -> None:
    for target in json.loads(os.environ.get(INSTRUMENT_VARIABLE, "[]")) if ENABLED else ():
        _add(_Target(**target))
