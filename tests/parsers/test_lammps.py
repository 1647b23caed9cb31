import pytest

import calltree
from tests.parsers.tables import load_partial, sample, up_to, without_line
from tests.support import figures, load_one, load_text

RUNS = sample("lammps/runs.log")
FIRST_RUN = RUNS[: RUNS.index("run 10")]
OLD = sample("lammps/before_2016.log")


def test_sections_are_means_with_their_range_over_ranks():
    tree = load_one(FIRST_RUN)
    assert figures(tree, "inclusive", "rank_min", "rank_max", "category") == {
        "Loop time": (10, None, None, None),
        "Loop time/Pair": (6, 5.5, 6.5, None),
        "Loop time/Neigh": (2, 1.9, 2.1, None),
        "Loop time/Comm": (1.5, 1, 2, "mpi"),
        "Loop time/Output": (0.1, 2e-05, 0.39994, "io"),
        "Loop time/Other": (0.4, None, None, None),
    }
    assert (tree.info.ranks, tree.info.over_ranks) == (4, "mean")


def test_a_run_without_a_table_gives_no_dump():
    assert [tree.total for tree in load_text(RUNS)] == [10, 2]


def test_the_layout_before_2016():
    tree = load_one(OLD)
    sections = {node.name: node.inclusive for node in tree["Loop time"].children}
    assert sections == {"Pair": 3, "Kspce": 0.6, "Outpt": 0.1, "Other": 0.3}
    assert (tree.info.ranks, tree.info.over_ranks) == (1, None)


def test_the_phases_of_a_replica_run_are_not_sections():
    phases = "PRD stats:\n  Dephase  time (%) = 1 (10)\n  Other    time (%) = 0.4 (4)\n\nMPI task timing"
    assert load_one(FIRST_RUN.replace("MPI task timing", phases)) == load_one(FIRST_RUN)


def test_a_table_without_its_loop_line_has_no_root():
    tree = load_one(FIRST_RUN[FIRST_RUN.index("Section") :])
    assert (tree["Pair"].inclusive, tree.total) == (6, pytest.approx(10))


def test_a_remainder_below_zero_is_zero():
    text = OLD.replace("0.3 (7.5)", "-1e-09 (-0.0)").replace("= 3 (75)", "= 3.3 (82.5)")
    assert load_one(text)["Loop time", "Other"].inclusive == 0


def test_a_cut_keeps_the_whole_rows():
    assert [node.name for node in load_partial(up_to(RUNS, "1          | 1."))] == ["Loop time", "Pair", "Neigh"]


def test_a_lost_row_is_noticed_from_the_sum():
    assert "do not add up" in load_partial(without_line(FIRST_RUN, "Neigh")).info.damage[0]


def test_a_broken_row_is_refused_with_its_line():
    with pytest.raises(calltree.CalltreeError, match="line 9: broken LAMMPS row"):
        load_text(RUNS.replace("| 2          | 2.1", "| two        | 2.1"))


@pytest.mark.parametrize(
    ("loop", "use", "labels"),
    [
        ("8 procs", "4 MPI tasks x 2 OpenMP threads", {"ranks": "4", "threads": "2"}),
        ("1 procs", "1 MPI tasks x no OpenMP threads", {"ranks": "1", "threads": "1"}),
        ("6 procs (2 MPI x 3 OpenMP)", "", {"ranks": "2", "threads": "3"}),
        ("2 procs", "", {"ranks": "2"}),
    ],
)
def test_steps_ranks_and_threads_are_labels(loop, use, labels):
    head = f"Loop time of 10 on {loop} for 250 steps with 32 atoms\n99.5% CPU use with {use}\n"
    assert load_one(head + FIRST_RUN[FIRST_RUN.index("Section") :]).info.labels == {"steps": "250", **labels}


def test_a_paste_from_below_the_loop_time_keeps_its_ranks():
    tree = load_one(
        "99.0% CPU use with 1 MPI tasks x 2 OpenMP threads\n\nMPI task timing breakdown:\n"
        "Section |  min time  |  avg time  |  max time  |%varavg| %total\n"
        "Comm    | 3          | 3          | 3          |   0.0 | 75.00\n"
        "Other   |            | 1          |            |       | 25.00\n"
    )
    assert (tree.total, tree.info.labels, tree["Comm"].category) == (4, {"ranks": "1", "threads": "2"}, None)


@pytest.mark.parametrize("other", ["0.4", "0.1"], ids=["with Sync", "without"])
def test_sync_counts_once_whether_or_not_other_holds_it(other):
    rows = f"Sync    | 0.2 | 0.3 | 0.4 | 1.0 | 99.0 | 3.00\nOther   |            | {other}"
    tree = load_one(FIRST_RUN.replace("Other   |            | 0.4", rows))
    assert [tree["Loop time", name].inclusive for name in ("Sync", "Other")] == pytest.approx([0.3, 0.1])
    assert not tree.partial


def test_runs_without_a_breakdown_are_told_of():
    bare = "Loop time of 3 on 8 procs for 50 steps with 4000 atoms\n\n"
    assert not load_one(FIRST_RUN).info.notes
    for text in (bare + FIRST_RUN, FIRST_RUN + bare):
        assert "without a breakdown" in load_one(text).info.notes[0]


@pytest.mark.parametrize("ending", ["", "Loop time of 0.5 on 4 procs for 10 steps with 32000 atoms\n", FIRST_RUN])
def test_a_job_that_was_killed_in_a_later_run_is_partial(ending):
    text = f"{FIRST_RUN}Per MPI rank memory allocation (min/avg/max) = 3.2 | 3.2 | 3.2 Mbytes\nStep Temp\n{ending}"
    if ending:
        assert not any(tree.partial for tree in load_text(text))
    else:
        assert load_partial(text).total == 10


@pytest.mark.parametrize("place", ["before", "after"])
def test_a_log_whose_time_is_mostly_in_no_dump_is_partial_unless_a_run_is_picked(tmp_path, place):
    bare = "Loop time of 6 on 8 procs for 50 steps with 4000 atoms\n\n" * 2
    text = bare + FIRST_RUN if place == "before" else FIRST_RUN + bare
    assert "took most of this log's time" in load_partial(text).info.damage[0]
    assert not any(tree.partial for tree in load_text(text + FIRST_RUN))
    (path := tmp_path / "log.lammps").write_text(text)
    picked = calltree.load(f"{path}:1")
    assert (picked.total, picked.partial) == (10, False)
