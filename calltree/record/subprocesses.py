"""Telling whether a command starts a Python that `instrument` cannot reach, which makes the tree partial.

Without `instrument` nothing says that a child has any timer, so a mere helper script leaves the tree whole.
"""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from calltree.record.family import PARENT_VARIABLE
from calltree.record.monitoring import INSTRUMENT_VARIABLE, STARTUP_FOLDER, is_instrumenting

_PYTHON = re.compile(r"python[0-9.]*(\.exe)?")
# Under -E, -I and -S, Python runs no sitecustomize from PYTHONPATH. An option such as -c or -W ends its word.
_SKIPS_STARTUP = re.compile(r"-[^-cmWX]*[EIS]")


def is_unreachable_python(command: Any, environment: Mapping[Any, Any] | None) -> bool:
    """`command` and `environment` are as `subprocess.Popen` takes them."""
    if not is_instrumenting():
        return False
    command = [command] if isinstance(command, str | bytes | os.PathLike) else command
    words = list(map(os.fsdecode, command))
    if not words or not _PYTHON.fullmatch(PurePath(words[0]).name):
        return False
    given = os.environ if environment is None else environment
    variables = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
    if variables.get("CALLTREE_OUTPUT"):  # It writes a result of its own.
        return False
    is_told = PARENT_VARIABLE in variables and INSTRUMENT_VARIABLE in variables
    is_on_path = STARTUP_FOLDER in variables.get("PYTHONPATH", "").split(os.pathsep)
    return not (is_told and is_on_path) or _skips_startup(words[1:])


def _skips_startup(arguments: Sequence[str]) -> bool:
    words = iter(arguments)
    for word in words:
        if _SKIPS_STARTUP.match(word):
            return True
        if not word.startswith("-") or re.match(r"-[^-WX]*[cm]", word):
            break
        if word in ("-W", "-X"):
            next(words, None)
    return False
