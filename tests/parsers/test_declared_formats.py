"""The built-in tables that are declarations: CP2K, deal.II, DOLFINx and the summary of CESM and E3SM."""

import pytest

from tests.parsers.tables import before, load_partial, refuses, sample, up_to
from tests.support import figures, load_one, load_text

CP2K = sample("cp2k/dynamics.log")
CIME = sample("cime/coupled.log")
DEALII = sample("dealii/cpu_then_wall.log")
CPU_TABLE, WALL_TABLE = DEALII.split("\n\n\n\n")
STATISTICS = sample("dealii/statistics.log")
DOLFINX = sample("dolfinx/maxima.log")
DOLFIN = sample("dolfinx/three_clocks.log")


def column(tree, title):
    return dict(tree.to_dataframe().set_index("name")[title])


def test_cp2k_is_flat_and_its_first_row_is_the_total():
    tree = load_one(CP2K)
    assert figures(tree, "calls", "inclusive", "exclusive", "rank_max") == {
        "CP2K": (1, 40, 0.01, 40.002),
        "qs_forces": (21, 38.5, 0.002, 38.51),
        "velocity_verlet": (20, 30.25, 0.004, 30.26),
        "fft_wrap_pw1pw2_140": (2400, 9, 1.5, 9.5),
        "mp_waitall_1": (None, 4, 4, 6),
    }
    assert (tree.total, tree.info.over_ranks, tree.info.hides_rows) == (40, "mean", True)


def test_cp2k_labels_come_from_far_above_the_table():
    tree = load_one(CP2K.replace("\n\n", "\n" + " SCF step done\n" * 40_000, 1))
    assert tree.info.labels == {"version": "2024.1", "ranks": "8", "threads": "2", "steps": "20"}


def test_dealii_cpu_and_wall_tables_are_one_report():
    tree = load_one(DEALII)
    assert figures(tree, "calls", "inclusive", "exclusive") == {
        "Assemble": (4, 2.25, None),
        "Solve": (4, 7, None),
        "Solve: build the preconditioners": (2, 1.5, None),
    }
    assert (tree.total, column(tree, "cpu_inclusive_s")["Solve"]) == (10, 11)
    assert tree == load_one(sample("dealii/grouped.log"))


def test_dealii_cpu_time_alone_is_not_called_wall_time():
    first, second = load_text(f"{CPU_TABLE}\n{CPU_TABLE}\n")
    assert (first.metrics, first.total, second["Solve"].inclusive) == (["cpu"], 19.5, 11)


def test_dealii_box_with_a_unit_in_each_cell():
    tree = load_one(
        "| Total wallclock time elapsed since start |   1.250 s  |            |\n"
        "| Section                      | no. calls |  wall time | % of total |\n"
        "+------------------------------+-----------+------------+------------+\n"
        "| mesh                         |         3 | 250.000 ms |       20 % |\n"
        "+------------------------------+-----------+------------+------------+\n"
    )
    assert (tree.total, figures(tree, "calls", "inclusive")) == (1.25, {"mesh": (3, 0.25)})


def test_dealii_repeated_tables_are_not_added():
    assert [tree.total for tree in load_text(WALL_TABLE * 3)] == [10, 10, 10]


def test_dealii_statistics_with_or_without_quantiles():
    tree = load_one(STATISTICS)
    assert figures(tree, "inclusive", "rank_min", "rank_max", "slowest_rank")["assemble"] == (2.25, 2, 2.625, 3)
    text = STATISTICS.replace("avg time |", "10%-quantile | avg time | 90%-quantile |")
    for mean in (" 10s |", " 2.25s |", " 7s |"):
        text = text.replace(mean, f" 1.5s |{mean} 10.5s |")
    assert (load_one(text), tree.total) == (tree, 10)


def test_dolfinx_has_no_total():
    tree = load_one(DOLFINX + "solved in 12 iterations\n")
    assert figures(tree, "calls", "inclusive", "exclusive")["Compute entities of dim = 2"] == (4, 0.25, None)
    assert (len(tree), tree.total, tree.info.over_ranks, tree.partial) == (3, None, "max", False)


def test_dolfin_columns_go_by_the_header():
    tree = load_one(DOLFIN)
    assert (tree["Assemble cells"].inclusive, column(tree, "usr_inclusive_s")["Assemble cells"]) == (2.6124, 2.5)
    swapped = load_one(DOLFIN.replace("sys", "x").replace("wall", "sys").replace("x ", "wall "))
    assert swapped["Assemble cells"].inclusive == 0.02


def test_cime_components_overlap_inside_the_run():
    tree = load_one(CIME)
    assert figures(tree, "inclusive", "exclusive") == {
        "Init": (20, None),
        "Run": (100, None),
        "Run/CPL": (4, None),
        "Run/ATM": (85, None),
        "Run/OCN": (90, None),
        "Run/GLC": (0, None),
        "Run/CPL COMM": (6.5, None),
        "Final": (0.5, None),
    }
    assert (tree.total, tree.caption, tree.info.labels) == (120.5, "coarse_control", {"days": "5", "pes": "96"})


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        (up_to(CP2K, "30.250   30.2"), 2),
        (before(CP2K, " fft_wrap"), 3),
        (up_to(WALL_TABLE, "4 |         7"), 1),
        (up_to(DOLFINX, "0.875000  0.87"), 2),
        (up_to(DOLFINX, "0.875"), 2),
        (before(CIME, "    OCN Run"), 5),
    ],
)
def test_a_cut_keeps_the_whole_rows(text, rows):
    assert len(load_partial(text)) == rows


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CP2K.replace("38.500", "38.5x0"), "line 13: broken CP2K row"),
        (WALL_TABLE.replace("1.5s", "1.5x"), "line 8: broken deal.II row"),
        (DOLFINX.replace("0.250000", "0.25oooo"), "line 4: broken DOLFINx row"),
        (CIME.replace("85.000", "85,000"), "line 30: broken CESM or E3SM row"),
        (before(CP2K, " ------"), "has no CP2K timing report"),
        (before(CIME, "  Overall"), "has no CESM or E3SM timing report"),
        ("-- This is ASPECT, the Advanced Solver\nSolving took 2 s\n", "has no ASPECT timing report"),
        (up_to(DOLFINX, "tot\n"), "cut off or broken before its first row"),
    ],
)
def test_refusals(text, cause):
    refuses(text, cause)
