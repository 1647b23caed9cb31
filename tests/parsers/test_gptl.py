import pytest

import calltree
from tests.parsers.tables import load_partial, sample, up_to, without_line
from tests.support import figures, load_one, load_text

THREADS = sample("gptl/threads.log")
FORK = sample("gptl/fork.log")
SUMMARY = sample("gptl/summary.log")


def table(*rows, header="Called  Recurse     Wall      max      min"):
    return "\n".join(["Stats for thread 0:", f"        {header}", *rows, "", "Overhead sum = 0", ""])


SHARED = table(
    "  run  1  -  9.000 9.000 9.000",
    "    init  1  -  1.000 1.000 1.000",
    "    step  2  -  5.000 3.000 2.000",
    "*     halo  4  -  2.000 0.500 0.500",
    "        pack  4  -  0.500 0.250 0.250",
    "    write  1  -  2.000 2.000 2.000",
)
PARENTS = """
Multiple parent info for thread 0:
Columns are count and name for the listed child

       1 init
 3.0e+00 step
       4   halo

Total GPTL memory usage = 1 KB
"""


def estimates(tree):
    return [node.name for node in tree if "estimate" in node.marks]


def test_each_thread_is_a_track():
    tree = load_one(THREADS)
    assert [(track.name, track.total) for track in tree.tracks] == [("thread 0", 5.25), ("thread 1", 1.9)]
    assert figures(tree, "calls", "inclusive", "min", "max") == {
        "run": (1, 5, 5, 5),
        "run/set up": (1, 1, 1, 1),
        "run/step 2": (10, 3.5, 0.3, 0.4),
        "run/step 2/exchange": (21, 0.7, 0.008, 0.05),
        "run/step 2/refine": (30, 0.6, 0.05, 0.07),
        "run/step 2/flux": (2e6, 2, 9e-7, 3e-6),
        "output": (2, 0.25, 0.1, 0.15),
        "flux": (500, 1.9, 0.003, 0.005),
    }
    assert tree["output"].marks == ("open", "estimate")
    assert "several parents" in tree.info.notes[0]


def test_a_timer_that_never_stopped_lasts_as_long_as_its_children():
    tree = load_one(FORK)
    assert figures(tree, "inclusive", "marks") == {
        "model": (12.5, ("open",)),
        "model/ocn: mixing": (12.5, ()),
        "model/ocn: mixing/7": (2.000125, ()),
    }


def test_each_process_is_a_dump():
    assert [tree.total for tree in load_text(FORK + FORK.replace("12.5", "13.5"))] == [12.5, 13.5]


def test_cpu_columns_come_before_the_wall_time():
    header = "Called  Recurse  usr  sys  usr+sys  Wall  max  min %_of_run"
    tree = load_one(table("  run  2  -  1.0e+00 2.0e-01 1.2e+00  3.000 2.000 1.000 100.00", header=header))
    assert figures(tree, "calls", "inclusive") == {"run": (2, 3)}


def test_a_timer_that_is_printed_under_each_parent_counts_once():
    shared = ["*   halo  4  -  2.000 0.500 0.500", "      pack  4  -  1.000 0.250 0.250"]
    tree = load_one(table("  init  1  -  1.000 1.000 1.000", *shared, "  step  1  -  5.000 5.000 5.000", *shared))
    assert list(figures(tree)) == ["init", "step", "step/halo", "step/halo/pack"]
    assert estimates(tree) == ["init", "step", "halo"]


@pytest.mark.parametrize(("margin", "total", "exclusive"), [("", None, None), ("  ", 5, 3)])
def test_rows_at_the_margin_are_flat_and_overlap(margin, total, exclusive):
    tree = load_one(table(f"{margin}all  1  -  3.000 3.000 3.000", f"{margin}12  1  -  2.000 2.000 2.000"))
    assert (tree.total, tree["all"].exclusive, tree["12"].inclusive) == (total, exclusive, 2)


def test_the_upstream_summary_gives_means():
    tree = load_one(SUMMARY)
    assert figures(tree, "inclusive", "exclusive", "rank_min", "rank_max", "slowest_rank", "ranks") == {
        "run": (5, None, 4.9, 5.1, 3, 4),
        "halo (x) 2": (0.75, None, 0.5, 1, 1, 2),
    }
    assert (tree.total, tree.info.ranks, tree.info.over_ranks) == (None, 4, "mean")


def test_global_statistics_give_maxima_with_or_without_the_on_column():
    text = sample("gptl/global_statistics.log")
    tree = load_one(text)
    assert figures(tree, "inclusive", "marks") == {"model": (20.5, ("open",)), "ocn: mixing": (13, ())}
    assert (tree.info.ranks, tree.info.over_ranks) == (64, "max")
    older = load_one(text.replace(" on ", " ").replace(" y ", " ").replace(" - ", " "))
    assert figures(older, "inclusive") == figures(tree, "inclusive")


@pytest.mark.parametrize(
    ("text", "rows"),
    [(up_to(THREADS, "0.700    0.0"), 3), (up_to(THREADS, "0.06 wall"), 7), (up_to(SUMMARY, "0.75"), 1)],
)
def test_a_cut_keeps_the_whole_rows(text, rows):
    assert len(load_partial(text)) == rows


def test_a_lost_row_is_noticed_from_the_total_of_calls():
    assert "fewer calls" in load_partial(without_line(FORK, '"7"')).info.damage[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (THREADS.replace("3.500", "3.5?0"), "line 7: broken GPTL row"),
        (table("  run  1  -", header="Called  Recurse"), "line 2: .* no Wall"),
    ],
)
def test_a_broken_table_is_refused_with_its_line(text, cause):
    with pytest.raises(calltree.CalltreeError, match=cause):
        load_text(text)


def test_the_process_is_the_rank():
    assert load_one("************ PROCESS    12 (   12) ************\n" + THREADS).info.labels == {"rank": "12"}


def test_a_timer_that_the_summary_could_not_print_is_open_and_has_no_time():
    tree = load_one(SUMMARY.replace("\nrun ", "\nall of it NOT PRINTED: timer is currently ON for 4 threads\nrun "))
    assert figures(tree, "inclusive", "marks")["all of it"] == (None, ("open",))
    assert tree["run"].inclusive == 5


@pytest.mark.parametrize("flag", "*!")
def test_a_shared_timer_and_its_parents_are_estimates(flag):
    tree = load_one(SHARED.replace("*", flag) + PARENTS)
    assert (estimates(tree), tree.total) == (["init", "step", "halo"], 9)


def test_a_diff_still_names_a_cause_beneath_a_shared_timers_parent():
    slower = SHARED.replace("9.000 9.000 9.000", "10.000 10.000 10.000").replace("5.000 3", "6.000 4")
    slower = slower.replace("2.000 0.500", "3.000 1.500").replace("0.500 0.250", "1.500 1.250")
    changes = calltree.diff(load_one(SHARED + PARENTS), load_one(slower + PARENTS)).to_dataframe()
    assert changes.query("delta_exclusive_s != 0").name.tolist() == ["pack"]


def test_a_call_from_outside_all_timers_is_no_parent():
    tree = load_one(SHARED + PARENTS.replace("init", "GPTL_ROOT"))
    assert estimates(tree) == ["step", "halo"]


@pytest.mark.parametrize(
    "parents", ["", up_to(PARENTS, "step\n"), PARENTS.replace("init", "a long name"), PARENTS.replace("d 0", "d 1")]
)
def test_where_the_parents_are_not_listed_any_timer_may_be_one(parents):
    tree = load_one(SHARED + parents)
    assert (len(estimates(tree)), tree.total) == (6, 9)


def test_parents_are_those_of_one_thread_and_process():
    tree = load_one(THREADS)
    assert (tree["run"].marks, tree["flux"].marks) == (("estimate",), ())
    assert [len(estimates(tree)) for tree in load_text(SHARED + SHARED + PARENTS)] == [6, 3]
