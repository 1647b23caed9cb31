"""Tables that include earlier ones are no runs of their own."""

import pytest

import calltree
from calltree.loading.api import load_repeats, parse_sources, read_dumps
from tests.support import run_cli

HEAD = "[MPI_MAX] Summary of timings |  reps  wall avg  wall tot\n" + "-" * 56 + "\n"


def table(solve, setup=(1, 0.5)):
    rows = {"Setup": setup, "Solve": solve}.items()
    return HEAD + "".join(f"{name}   |  {calls}  {time / calls}  {time}\n" for name, (calls, time) in rows) + "\n"


def solves(source):
    (things,) = load_repeats(parse_sources(source))
    return [[tree["Solve"].inclusive for tree in runs] for runs in things]


@pytest.mark.parametrize(
    ("later", "runs"),
    [
        (table((6, 3)), [[3]]),
        (table((6, 3)) * 2, [[3]]),
        (table((6, 3), setup=(2, 1)), [[3]]),
        (table((2, 1.2)), [[1], [1.2]]),
        (table((6, 0.6)), [[1], [0.6]]),
        (table((6, 3), setup=(1, 0.75)), [[1], [3]]),
    ],
    ids=["goes on", "and is printed again", "all go on", "another run", "a time falls", "reset on a finer mesh"],
)
def test_the_last_of_cumulative_tables_stands_for_the_run(tmp_path, later, runs):
    (path := tmp_path / "job.log").write_text(table((2, 1)) + later)
    assert solves(path) == runs
    assert [len(dumps) for _, dumps in read_dumps(parse_sources(path))] == [len(runs)]


def test_jobs_in_one_log_are_repeats_and_earlier_tables_can_be_picked(tmp_path):
    (path := tmp_path / "job.log").write_text(table((2, 1)) + table((6, 3)) + table((2, 1.5)) + table((6, 4.5)))
    assert solves(f"{path}:all") == [[3, 4.5]]
    assert solves(f"{path}:3") == [[1.5]]
    assert "part of a later one" in calltree.load(f"{path}:1").info.notes[0]
    assert len(calltree.load_all(path)) == 4
    assert run_cli("list", str(path)).stdout.count("dolfinx") == 4
