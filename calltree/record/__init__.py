"""Recording a call tree from Python. Nothing here imports numpy until a tree is asked for.

1. A program uses `timers` and `decorators`, which make `wrappers`, or has `monitoring` observe a whole package.
2. Each thread has a stack of open `frames`, and a tree with a node for each call path. A call that ends adds its
   duration to its node, one of the `tallies`, so memory grows with the paths and not with the calls.
3. The usual call takes a fast path, written out in the timer itself: it finds its node among the children of the top
   frame, and uses that node as its frame. First calls and warm-up go through `callstacks`, tasks through `strands`.
   `cover` keeps the total right where tasks overlap or outlive their creators.
4. `recordings` collects the counts of all threads on request. They become a `readout` of plain lists, and `trees`
   makes a Tree of that. A timer's probe, from `gpu`, adds GPU time to the same tallies.
5. At `handoffs`, work for another thread or process takes its `callers` along, and `counts` puts it beneath them.
6. If output was asked for, a `session` writes `checkpoints`, and hands the result to `delivery` however the process
   comes to its `exit`. The timings of `workers`, and of the `ranks` that `launchers` start, reach it through files.
"""

import os

import calltree.record.handoffs as handoffs
import calltree.record.recordings as recordings
from calltree.record.blocks import recording
from calltree.record.decorators import timed
from calltree.record.frames import ENABLED
from calltree.record.gpu.probes import turn_on_from_environment
from calltree.record.monitoring import instrument, instrument_as_parent_does
from calltree.record.recordings import elapsed, gather, label, reset, snapshot
from calltree.record.timers import region, tic, toc

__all__ = [
    "elapsed", "gather", "instrument", "label", "recording", "region", "reset", "snapshot", "tic", "timed", "toc",
]  # fmt: skip

if ENABLED:
    handoffs.install()
turn_on_from_environment()
if os.environ.get("CALLTREE_OUTPUT") or os.environ.get("CALLTREE_PARENT"):
    from calltree.record.session import start_from_environment

    start_from_environment()
    instrument_as_parent_does()
recordings.leave_out(recordings.since_reset.start)  # Loading the recorder is not the program's time.
