"""Adding the recorder's instruments to each run of Trio. An instrument is an object that Trio tells of its tasks."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import calltree.record.callstacks as callstacks
import calltree.record.strands as strands
from calltree.record.patches import wrap

_instruments: list[object] = [strands.TrioInstrument(callstacks.stack_in_use)]


def follow(trio: ModuleType) -> None:
    def setup_runner(original: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        runner = original(*arguments, **options)
        _add_to_this_run()
        return runner

    strands.trio_context = trio._core._run.GLOBAL_RUN_CONTEXT
    wrap(trio._core._run, "setup_runner", setup_runner)  # Every way to run Trio begins with it.
    _add_to_this_run()


def add_instrument(instrument: object) -> None:
    """Add it to this thread's run, if there is one, and to all later ones."""
    _instruments.append(instrument)
    _add_to_this_run()


def _add_to_this_run() -> None:
    if hasattr(strands.trio_context, "runner"):
        for instrument in _instruments:
            sys.modules["trio"].lowlevel.add_instrument(instrument)  # It ignores one that it has.
