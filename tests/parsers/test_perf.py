import random
import tracemalloc
from collections import Counter

import pytest
from pytest import approx

import calltree
from calltree_parsers.core.source import BLOCK_BYTES
from tests.parsers.tables import before, load_partial, refuses, sample, up_to, without_line
from tests.support import figures, load_one, load_text

SCRIPT, REPORT = sample("perf/script.txt"), sample("perf/report.txt")


def own(tree):
    return {path: value for path, (value,) in figures(tree, "exclusive").items() if value}


def test_periods_add_up_under_each_command():
    tree = load_one(SCRIPT)
    assert own(tree) == {
        "heat/main/heat::solve/heat::dot": 0.005,
        "heat/main/heat::solve/heat::dot/heat::at": 0.002,
        "io worker 1/start_thread/std::function<int (int, int)>::operator()": 0.002,
    }
    assert tree.info.labels["threads"] == "2"


def test_events_are_metrics_and_never_added():
    tree = load_one(SCRIPT)
    assert tree.metrics == ["host", "page-faults"]
    assert own(tree.on("page-faults")) == {"heat/main/[unknown]": 12}


@pytest.mark.parametrize(
    ("header", "root", "unit", "weight"),
    [
        ("app 2 77/78 [003] 12.000001: 500 cycles:ppp: ", "app 2", "counts", 500),
        ("app 78 12.000000001: cycles: ", "app", "samples", 1),
        ("app 2    78 cpu-clock: ", "app 2", "samples", 1),
        ("app    78     250000 task-clock: ", "app", "s", 0.00025),
        ("app 78 [001] 12.000001: sched:sched_switch: prev_comm=app prev_pid=78 ==> next_pid=0", "app", "samples", 1),
        ("app 78 12.000: 3 cycles:", "app", "counts", 3),
        ("cc1 78 12.000001: ", "cc1", "samples", 1),
    ],
)
def test_the_fields_that_were_chosen(header, root, unit, weight):
    tree = load_one(f"{header}\n\t 12ab add\n\t 13cd main+0x1 (/tmp/a (deleted))\n\n")
    assert (tree.unit, own(tree)) == (unit, {f"{root}/main/add": weight})


@pytest.mark.parametrize("place", ["+0x3 (/opt/app)", ""])
@pytest.mark.parametrize("count", [2, BLOCK_BYTES // 20])
def test_samples_without_call_chains(place, count):
    text = "".join(
        f"    app 7 3.{n:06}:   1000 cycles:    4011{n % 10}f f{n % 2}{place}\n" for n in range(count // 2 * 2)
    )
    assert own(load_one(text)) == {"app/f0": count // 2 * 1000, "app/f1": count // 2 * 1000}


def many_samples(count, extra=lambda chance: ""):
    chance, expected, parts = random.Random(1), Counter(), []
    for number in range(count):
        stack = [f"f{chance.randrange(3)}" for _ in range(chance.randrange(1 if number < 2 else 0, 5))]
        period = chance.randrange(1, 10**6)
        expected["/".join(["app", *stack])] += period
        frames = "".join(f"\t{0x4000 + chance.randrange(4):16x} {name}+0x1 (/opt/app)\n" for name in reversed(stack))
        parts.append(f"app 7 {5 + number / 4000:.6f}: {period:10} cycles: \n{frames}\n{extra(chance)}")
    return "".join(parts), expected


@pytest.mark.parametrize("other", ["", "\n", "app 7 5.000000: PERF_RECORD_EXIT(7:7):(1:1)\n", "Warning: slow disk\n"])
def test_pages_read_in_bulk_add_up_as_lines_do(other):
    text, expected = many_samples(12_000, lambda chance: other if chance.random() < 0.0004 else "")
    tree = load_one(text)
    assert len(text) > 4 * BLOCK_BYTES
    assert own(tree) == expected
    assert bool(tree.info.notes) == other.startswith("Warning")


def test_memory_does_not_grow_with_the_samples(tmp_path):
    text, _ = many_samples(5_000)
    (path := tmp_path / "perf.txt").write_text(text * 40)
    load_one(SCRIPT)
    tracemalloc.start()
    calltree.load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 3


def test_source_lines_and_the_header_are_no_frames():
    text = "# cmdline : perf record ./heat\n#\n" + SCRIPT.replace("heat)\n", "heat)\n  my heat.cpp:12\n")
    tree = load_one(text)
    assert own(tree) == own(load_one(SCRIPT))
    assert tree.info.labels["command"] == "perf record ./heat"


def test_a_sample_that_is_cut_off_is_left_out():
    tree = load_partial(up_to(SCRIPT, "heat::at+0x3 (inlined)\n\t            1140 heat::d"))
    assert own(tree)["heat/main/heat::solve/heat::dot"] == 0.002
    assert "heat/heat::at" not in own(tree)
    load_partial(SCRIPT.partition("\n")[2])


def test_lost_samples_make_the_tree_partial():
    load_partial(SCRIPT + "heat 4711 3506.300000: PERF_RECORD_LOST lost 12\n")


def test_a_broken_frame_is_refused():
    refuses(SCRIPT.replace("1100 heat::at", "?? heat::at"), "line 15: broken perf sample")


def test_other_tracers_and_the_binary_file_are_refused():
    refuses("bash-12 [000] 12.000001: sched_wakeup: comm=a pid=3\n" * 9, "no timing dump")
    refuses(b"PERFILE2h\0\0\0", "perf script")


def test_report_gives_shares_of_the_event_count():
    tree = load_one(REPORT)
    assert figures(tree, "inclusive", "exclusive")["heat::solve(Grid&, int)"] == approx((0.18, 0.05))
    assert (tree.tracks[0].total, tree.tracks[0].overlapping, tree.info.hides_rows) == (0.2, True, False)


def test_report_passes_over_its_call_chains_and_says_so():
    chains = "main\n            |\n            ---main\n               |--60.00%--heat::dot\n\n10.00% main;a b\n"
    tree = load_one(REPORT.replace("main\n", chains))
    assert tree == load_one(REPORT)
    assert "perf script" in tree.info.notes[0]


def test_a_shortened_report_keeps_its_total():
    tree = load_one(before(REPORT, "    60.00%    60"))
    assert (tree.tracks[0].total, tree.info.hides_rows) == (0.2, True)
    assert "35.00%" in tree.info.notes[0]


def test_report_without_a_count_has_percentages_and_each_event_its_dump():
    assert own(load_one(without_line(REPORT, "Event count")))["heat::dot"] == 60
    trees = load_text(REPORT + REPORT.replace("cpu-clock:u", "cycles"))
    assert [(tree.metrics[0], tree.unit) for tree in trees] == [("host", "s"), ("cycles", "counts")]
    assert [tree.caption for tree in trees] == ["cpu-clock:u", "cycles"]


def test_report_from_the_screen_and_as_a_hierarchy():
    head = "Samples: 4K of event 'cycles', 4000 Hz, Event count (approx.): 1000\n"
    screen = "Overhead  Samples  Shared Object  Symbol\n+ 75.00%  3  app  [.] dot\n+ 25.00%  1  app  [.] main\n"
    tree = load_one(head + screen)
    assert (own(tree), own(tree.on("samples"))) == ({"dot": 750, "main": 250}, {"dot": 3, "main": 1})
    nested = "# Overhead  Command / Symbol\n  100.00%     app\n      75.00%     [.] dot\n      25.00%     [.] main\n"
    assert own(load_one(head + nested)) == {"app/dot": 750, "app/main": 250}


def test_events_that_never_happened_and_a_pagers_prompts_are_passed_over():
    empty = before(REPORT, "   100.00%").replace("200000000", "0")
    assert load_one(empty + REPORT.replace("\n#\n", "\n:#\n").replace("\n    60", "\n:    60")) == load_one(REPORT)


@pytest.mark.parametrize(
    ("fields", "frame", "name"),
    [
        ("", "    55d011951213 (anonymous namespace)::Op::operator()", "(anonymous namespace)::Op::operator()"),
        ("", "    55d011951213 std::function<int (int)>::operator()", "std::function<int (int)>::operator()"),
        ("", "               0     55d011951213 dot+0x1a (/opt/heat)", "dot"),
        ("", "    7f0011951000 [unknown] (//anon) ffffffff81951213 clear_page ([kernel.kallsyms])", "clear_page"),
        ("U     ", "    55d011951213 dot (/opt/heat)", "dot"),
    ],
    ids=["no object", "no object, a template", "addr", "addr with its symbol", "misc"],
)
def test_other_fields_are_no_part_of_a_name(fields, frame, name):
    assert own(load_one(f"heat 78 {fields} 12.000001:    1000000 cpu-clock: {frame}\n")) == {f"heat/{name}": 0.001}


def test_shares_with_children_are_added_only_where_they_cannot_overlap():
    tree = load_one(
        "# Children      Self  Command  Shared Object  Symbol\n"
        "    70.00%    10.00%  heat     heat           [.] solve\n"
        "    60.00%    60.00%  heat     libla.so       [.] solve\n"
        "    30.00%    20.00%  flow     flow           [.] solve\n"
        "     6.00%     6.00%  flow     flow           [.] dot\n"
        "     4.00%     4.00%  wave     wave           [.] dot\n"
    )
    assert figures(tree, "inclusive", "exclusive") == {"solve": (100, 30), "solve #2": (60, 60), "dot": (10, 10)}


def test_the_columns_of_a_report_in_another_order():
    tree = load_one("# Overhead  Children  Symbol    Samples\n    40.00%   100.00%  [.] main       4\n")
    assert figures(tree, "inclusive", "exclusive") == {"main": (100, 40)}


def test_periods_of_no_named_event_are_added_only_on_request():
    text = "".join(f"app 78 12.00000{n}:     250000 \n\t 12ab add\n\t 13cd main\n\n" for n in range(2))
    refuses(text, "line 1: .*do not name their event.*--format perf")
    tree = load_one(text, format="perf")
    assert (tree.unit, own(tree)) == ("counts", {"app/main/add": 500_000})
