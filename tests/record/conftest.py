import os
import subprocess
import sys
import textwrap

import pytest

import calltree
from calltree.record import callstacks, monitoring


class Clock:
    """Stands still until a test moves it."""

    now = 1000.0

    def __call__(self):
        return self.now

    def tick(self, seconds):
        self.now += seconds


def reset_for_another_clock():
    for stack in callstacks.stacks:
        stack.counted_until = 0.0
    calltree.reset()


@pytest.fixture
def tick(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(callstacks, "clock", clock)
    reset_for_another_clock()
    yield clock.tick
    monitoring.stop()
    monkeypatch.undo()
    reset_for_another_clock()


class Job:
    """A folder in which programs are run."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, source, name="job.py"):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(textwrap.dedent(source))

    def python(self, *arguments, launcher=(), **variables):
        return subprocess.run(
            [*launcher, sys.executable, *arguments],
            cwd=self.folder,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=120,
        )

    def run(self, *arguments, **options):
        return self.python("-m", "calltree", "run", "-o", "out.calltree.json", *(arguments or ["job.py"]), **options)

    def run_plainly(self):
        return self.python("job.py", CALLTREE_OUTPUT="out.calltree.json")

    @property
    def tree(self):
        return calltree.load(self.folder / "out.calltree.json")


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)
