import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

import calltree
from calltree.model.build import build_tree
from calltree.model.info import Info, Track
from calltree.report.findings import findings
from calltree.report.formatting import Amounts, comparison
from calltree.report.shorten import shorten, shorten_all
from calltree.report.terminal import render
from tests.trees import built, flat_tree, random_rows, tree

NAMES = st.text(st.sampled_from("ab <>(),:日\x1b\n[]"), min_size=1, max_size=120)
KERNEL = "void Kokkos::Impl::launch<Kokkos::ParallelFor<{}<double, 3>, Kokkos::Cuda> >(Kokkos::Policy<Kokkos::Cuda>)"


def test_the_top_down_view():
    assert render(tree("main 2 1\n  solve 1.5 3\n    dot 2e-6 4000\n  io 0.25 1", name="run").top_down(), 80) == (
        "run\n"
        "total 2.000 s\n"
        "\n"
        "Top-down\n"
        "inclusive       %  exclusive  calls  per call  name\n"
        "  2.000 s  100.0%   250.0 ms      1   2.000 s  main\n"
        "  1.500 s   75.0%    1.500 s      3  500.0 ms  ├─ solve\n"
        " 2.000 us    0.0%   2.000 us  4,000  0.500 ns  │  └─ dot\n"
        " 250.0 ms   12.5%   250.0 ms      1  250.0 ms  └─ io"
    )


@pytest.mark.parametrize(
    ("amount", "value", "text"),
    [
        (Amounts(), 0.6329036, "632.9 ms"),
        (Amounts(), 0.99999, "1.000 s"),
        (Amounts(), 23.199e-6, "23.20 us"),
        (Amounts(), 54321.0, "54,321 s"),
        (Amounts(), float("nan"), ""),
        (Amounts(step=0.001), 0.28, "280 ms"),
        (Amounts(digits=3), 1.5, "1.50 s"),
        (Amounts("samples"), 1234.0, "1,234"),
    ],
)
def test_amounts_take_the_unit_that_fits_and_no_false_digits(amount, value, text):
    assert amount(value) == text


def test_comparisons():
    assert [comparison(*pair) for pair in [(12.031e-3, 23.199e-6), (2, 3), (100, 101), (1, 1)]] == [
        "519x faster",
        "1.50x slower",
        "1% slower",
        "unchanged",
    ]


def test_past_200_rows_the_lightest_fold_with_their_time():
    lines = render(flat_tree({f"f{n}": n for n in range(1, 251)}).flat(), 80).splitlines()
    assert lines[-2].endswith("f51")
    assert lines[-1].split() == ["1,275", "s", "4.1%", "50", "…", "50", "more"]


@given(random_rows(NAMES), random_rows(NAMES), st.sampled_from([40, 60, 80]))
def test_no_line_is_too_wide_and_no_name_is_a_control_sequence(rows, others, width):
    one, other = built(rows), built(others)
    for subject in (
        one,
        calltree.diff(one, other),
        calltree.diff([one] * 3, [other] * 3),
        calltree.diff(one, other, one),
    ):
        text = render(subject, width)
        assert "\x1b" not in text
        assert max(map(cell_len, text.split("\n"))) <= width


def test_long_names_lose_their_brackets_before_their_own_name():
    name = KERNEL.format("Stencil")
    assert shorten(name, 200) == name
    assert shorten(name, 55) == "Kokkos::Impl::launch<Kokkos::ParallelFor<…> >(…)"
    assert shorten(name, 16) == "…launch<…>(…)"
    assert shorten("bool operator<(Vector<int> const&, Vector<int> const&)", 25) == "bool operator<(…)"
    assert shorten("app.solve.<locals>.step", 20) == "app.solve.step"
    assert [shorten("app.mesh.Grid.refine", width) for width in (19, 12, 8)] == [
        "…mesh.Grid.refine",
        "…Grid.refine",
        "…refine",
    ]


def test_shortened_names_keep_what_tells_them_apart():
    short = shorten_all([KERNEL.format(functor) for functor in ("Stencil", "Reduce", "Stencil")], [32] * 3)
    assert [name.rpartition(" ")[2] for name in short] == ["‹Stencil›", "‹Reduce›", "‹Stencil›"]
    assert all("launch" in name and len(name) <= 32 for name in short)


@given(st.lists(NAMES, max_size=8, unique=True), st.integers(12, 40))
def test_distinct_names_never_look_alike(names, width):
    assert len(set(shorten_all(names, [width] * len(names)))) == len(names)


def one_row(name, info=None, **figures):
    return build_tree([name], [-1], {key: [value] for key, value in figures.items()}, info=info)


@pytest.mark.parametrize(
    ("run", "words"),
    [
        (
            one_row("cudaMallocManaged", inclusive=0.15938, calls=3, max=0.15927),
            "159.27 ms of 159.38 ms (the others average 55.00 us): start-up, not allocation",
        ),
        (one_row("step", inclusive=1.0, calls=101, max=0.9, first=0.9), "The first of 101 calls of step"),
        (tree("a 1", wall=4), "No timer covers 3.000 s of 4.000 s (75.0%)"),
        (tree("a 1", [Track(total=2)]), "No timer covers 1.000 s of 2.000 s (50.0%)"),
        (
            calltree.merge_ranks([tree("a 1"), tree("a 1"), tree("a 4")]),
            "rank 2 takes 4.000 s, 2.00x the mean of 2.000 s",
        ),
        (
            flat_tree({"Memcpy HtoD": 2, "Memcpy DtoH": 1, "k": 1}).with_categories({"k": "kernel"}),
            "3.000 s against 1.000 s",
        ),
        (
            one_row("dot", Info(call_cost=3e-7), inclusive=0.4, calls=1e6),
            "400.0 ns each, and timing one costs about 300.0 ns",
        ),
    ],
)
def test_findings_give_their_figures(run, words):
    (finding,) = findings(run)
    assert words in finding


@pytest.mark.parametrize(
    "run",
    [
        one_row("step", inclusive=1.0, calls=10, max=0.2),
        tree("a 3.9", wall=4),
        calltree.merge_ranks([tree("a 1"), tree("a 1.1")]),
        flat_tree({"cudaMalloc": 5, "Memcpy HtoD": 0.5, "k": 1}).with_categories({"k": "kernel"}),
        one_row("solve", Info(call_cost=3e-7), inclusive=40, calls=1e6),
    ],
)
def test_nothing_is_found_where_nothing_matters(run):
    assert findings(run) == []


def test_a_thousand_tracks_do_not_flood_the_terminal():
    tracks = [Track(f"thread {n}") for n in range(1000)]
    many = build_tree(["f"] * 1000, [-1] * 1000, {"inclusive": range(1000)}, track_ids=range(1000), tracks=tracks)
    text = render(many.top_down(limit=10))
    assert len(text.splitlines()) < 100
    assert "more tracks" in text


def test_an_empty_tree_can_be_shown_compared_and_exported(tmp_path):
    empty = build_tree([], [], {})
    assert "Nothing was timed" in str(empty)
    assert calltree.diff(empty, tree("a 1 1")).causes[0].status == "added"
    assert "unchanged" in str(calltree.diff(empty, empty).bottom_up())
    for extension in (".csv", ".json", ".md", ".parquet", ".folded", ".speedscope.json", ".calltree.json"):
        empty.export(tmp_path / f"empty{extension}")
    assert calltree.load(tmp_path / "empty.calltree.json") == empty


def test_a_table_without_times_says_why():
    table = tree("a 2 1\nb 1 1", tracks=[Track(overlapping=True)])
    assert "unknown. Timers that may overlap are not added up." in str(table.merge({"a|b": "both"}))
    assert "these rows" not in str(table)


def test_the_least_important_columns_give_way_to_long_names():
    names = [f"package.SomeClass.method_{level}" for level in range(7)]
    figures = {"inclusive": [3.0] * 7, "calls": [2] * 7, "first": [2.0] * 7, "min": [1.0] * 7, "max": [2.0] * 7}
    view = build_tree(names, list(range(-1, 6)), figures, Info()).top_down()
    with_max = [text for text in (render(view, width) for width in range(60, 140)) if " max " in text]
    assert with_max
    assert all(names[-1] in text for text in with_max)
