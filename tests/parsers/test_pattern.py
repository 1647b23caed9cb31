import pytest

import calltree
from tests.support import figures, load_one, load_text

PATTERN = r"^T (?P<indent> *)(?P<name>.+?) +(?P<time>[\d.,]+) (?P<unit>\w+) x(?P<calls>\d+)"
TABLE = "residual 0.5\nT main  2.5 s x1\nT   solve 1500 ms x40\nT     spmv 1.0 s x400\nT   write 0.25 s x2\n"
FLAT = r"(?P<name>\w+)=(?P<time>\S+)"


def test_groups_give_nesting_units_and_calls():
    tree = load_one(TABLE, pattern=PATTERN)
    assert figures(tree, "calls", "inclusive", "exclusive") == {
        "main": (1, 2.5, 0.75),
        "main/solve": (40, 1.5, 0.5),
        "main/solve/spmv": (400, 1, 1),
        "main/write": (2, 0.25, 0.25),
    }
    assert load_one(TABLE, pattern=PATTERN, times="exclusive").total == 5.25
    assert load_one(TABLE, pattern=PATTERN.replace("(?P<", "(?<")) == tree


def test_prefixes_are_taken_off_and_each_rank_is_a_dump():
    mixed = "".join(f"{rank}: {line}\n" for line in TABLE.splitlines() for rank in (0, 1))
    assert load_text(mixed, pattern=PATTERN) == [load_one(TABLE, pattern=PATTERN)] * 2


def test_flat_rows_are_added_only_if_they_are_known_to_be_disjoint():
    text = "read=250\nsolve=500\n"
    assert load_one(text, pattern=FLAT, unit="ms").total is None
    assert load_one(text, pattern=FLAT, unit="ms", times="exclusive").total == 0.75
    tree = load_one(text + "total=750\n", pattern=FLAT, unit="ms")
    assert (tree.total, len(tree)) == (0.75, 2)


def test_repeated_lines_are_calls():
    assert figures(load_one("step=0.5\nstep=0.25\n", pattern=FLAT, unit="s"), "calls", "inclusive") == {
        "step": (2, 0.75)
    }


def test_a_very_long_line_is_searched_too():
    assert load_one("a" * 200_000 + " step=0.5\n", pattern=FLAT, unit="s").total == 0.5


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("(", "not a regular expression"),
        (r"(?P<name>\w+)=(?P<secs>\S+)", "it has name, secs"),
        (r"(?P<name>\w+):(?P<time>\S+)", "no line matches"),
        (FLAT, "line 2: 'soon' is not a time"),
    ],
)
def test_refusals(pattern, message):
    with pytest.raises(calltree.CalltreeError, match=message):
        load_text("read=0.5\nsolve=soon\n", pattern=pattern, unit="s")


def test_a_time_without_a_unit_is_not_guessed():
    with pytest.raises(calltree.CalltreeError, match=r"line 1: '250' has no unit.*--unit"):
        load_text("read=250\n", pattern=FLAT)


def test_calls_that_may_be_thousands_or_a_mean_are_unknown():
    tree = load_one("fft 2,5 1,200\nhalo 0,5 40\n", pattern=r"(?P<name>\w+) (?P<time>\S+) (?P<calls>\S+)", unit="s")
    assert [(node.inclusive, node.calls) for node in tree] == [(2.5, None), (0.5, 40)]
