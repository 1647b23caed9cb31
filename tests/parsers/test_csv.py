import csv
import io
from pathlib import Path

import pytest

import calltree
from calltree.model.build import build_tree
from tests.support import figures, load_one, load_text

SAMPLES = Path(__file__).with_name("samples")
PATHS, EXPORT = ((SAMPLES / "csv" / name).read_text() for name in ("paths.csv", "export.csv"))
EXPECTED = {
    "main": (1, 1250.5, 300),
    "main/solve": (40, 900.25, 300.25),
    "main/solve/spmv": (1200, 600, 600),
    "main/write": (2, 50.25, 50.25),
}
SPELLINGS = {
    "plain": PATHS,
    "export": EXPORT,
    "spreadsheet": (SAMPLES / "csv" / "spreadsheet.csv").read_text(),
    "tabs": PATHS.replace(",", "\t"),
    "semicolons": PATHS.replace(",", ";").replace(".", ","),
    "semicolons in paths": PATHS.replace("/", ";"),
    "thousands": PATHS.replace("1250.5", '"1,250.5"').replace("1200", '"1,200"'),
    "capitals and blanks": PATHS.replace("path,time (s),calls", "PATH,Time_S ,CALLS").replace(",", ", "),
    "units in cells": PATHS.replace(" (s)", "")
    .replace("1250.5", "1250.5 s")
    .replace("600", "10min")
    .replace("25,", "25s,"),
    "row of units": PATHS.replace(" (s),calls", ",calls\n,sec,"),
    "titles and remarks": f"Timings\nhost: n1, 4 ranks\n\n{PATHS}\n,,\n# end\nMeasured on Monday\n",
    "sum of the column": PATHS + "Total,2801,1243\n",
    "sum of the calls alone": PATHS + "Total,,1243\n",
    "later output": PATHS + "done\nresidual, 1e-5\n",
    "children first": "\n".join([PATHS.splitlines()[0], *PATHS.splitlines()[:0:-1]]),
    "levels": "level,timer,seconds,count\n0,main,1250.5,1\n1,solve,900.25,40\n2,spmv,600,1200\n1,write,50.25,2\n",
    "parents": "name,parent,wall time (s),n calls\nmain,,1250.5,1\nsolve,main,900.25,40\nspmv,solve,600,1200\n"
    "write,main,50.25,2\n",
    "indents": "Funktion;Zeit (s);calls\nmain;1250,5;1\n  solve;900,25;40\n    spmv;600;1200\n  write;50,25;2\n",
}


@pytest.mark.parametrize("how", SPELLINGS)
def test_spellings_agree(how):
    tree = load_one(SPELLINGS[how])
    assert figures(tree, "calls", "inclusive", "exclusive") == EXPECTED
    assert tree.total == 1250.5


def test_parents_without_a_row_hold_their_children():
    tree = load_one("path,ms\nmain/solve,500\nmain/write,250\n")
    assert (tree.total, tree["main"].calls) == (0.75, None)


def test_a_slash_in_a_name_is_no_path():
    assert figures(load_one("name,seconds\nI/O,1.5\nsolve,2\n"), "inclusive") == {"I/O": (1.5,), "solve": (2,)}


@pytest.mark.parametrize(("total", "overlapping"), [(3.5, False), (4.0, False), (2.5, True)])
def test_a_row_of_totals_is_not_added_to_the_others(total, overlapping):
    tree = load_one(f"name,seconds\nread,1.5\nsolve,2.0\nTotal,{total}\n")
    assert (tree.total, len(tree), tree.tracks[0].overlapping) == (total, 2, overlapping)


def test_a_flat_list_of_inclusive_times_has_no_total():
    assert load_one("function,inclusive_s\nmain,3\nsolve,2\n").total is None


def test_what_the_time_holds_follows_from_the_sums_or_is_asked():
    assert load_one("path,seconds\nmain,0.1\nmain/solve,5.0\n").total == 5.1
    unclear = "path,seconds\nmain,4.0\nmain/solve,5.0\n"
    with pytest.raises(calltree.CalltreeError, match="--times"):
        load_text(unclear)
    assert [load_one(unclear, times=times).total for times in ("inclusive", "exclusive")] == [4, 9]


def test_an_unclear_decimal_mark_is_asked():
    text = "name;seconds\nsolve;1.200\n"
    with pytest.raises(calltree.CalltreeError, match=r"line 2: .*--decimal"):
        load_text(text)
    assert [load_one(text, decimal=mark).total for mark in ".,"] == [1.2, 1200]
    assert load_one(text.replace(";", ",")).total == 1.2


def test_a_column_for_each_build_is_a_dump_for_each():
    trees = load_text("kernel,old (ms),new (ms)\nspmv,500,250\n")
    assert [(tree.caption, tree.total) for tree in trees] == [("old (ms)", 0.5), ("new (ms)", 0.25)]


def test_two_columns_without_a_header_need_a_unit():
    assert load_one("main,500\nmain/solve,250\n", unit="ms")["main"].exclusive == 0.25


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PATHS.replace("600", "#DIV/0!"), "line 4: '#DIV/0!' is not a time"),
        (PATHS.replace("600", "-600"), "line 4: '-600' is not a time"),
        (PATHS.replace("900.25", "900,25"), "line 3: this row has 4 cells"),
        (PATHS.replace("main/write", ""), "line 5: this row has a time but no path"),
        (EXPORT.replace("2,1,2", "2,7,2"), "line 4: the parent_id 7"),
        (EXPORT.replace("3,0,1", "2,0,1"), "line 5: a second row has the id 2"),
        (EXPORT.replace("40,", ""), "line 3: this row has 8 cells"),
        (EXPORT.splitlines()[0], "no whole row"),
        ("step,time\n1,0.5\n2,1.0\n", "no timing dump"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(calltree.CalltreeError, match=message):
        load_text(text)


def exported(subject, folder):
    subject.to_csv(folder / "out.csv")
    return (folder / "out.csv").read_bytes()


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("*/*")), ids=lambda path: f"{path.parent.name}/{path.name}")
def test_an_export_reads_back_equal(sample, tmp_path):
    for tree in calltree.load_all(sample):
        assert load_one(exported(tree, tmp_path)) == tree


def test_any_name_reads_back(tmp_path):
    names = [
        "=1+1",
        "'=x",
        "'plain",
        "-",
        "@a",
        "\tb",
        "\rc",
        " d ",
        "",
        'e "f", g',
        "h\ni",
        "007",
        "NaN",
        "a > b",
        "Total",
    ]
    tree = build_tree([*names, "TOP-DOWN:", "x\xa0y"], [-1] * 17, {"inclusive": [0.5] * 17})
    assert load_one(exported(tree, tmp_path)) == tree


def test_an_export_that_a_spreadsheet_sorted_and_saved_reads_back(tmp_path):
    tree = calltree.load(SAMPLES / "nvprof" / "typed.log")
    header, *rows = csv.reader(io.StringIO(exported(tree, tmp_path).decode()))
    saved = io.StringIO()
    numbers = [title.endswith("_s") for title in header]
    rows = [
        [cell.replace(".", ",") if is_number else cell for cell, is_number in zip(row, numbers, strict=True)]
        for row in rows
    ]
    csv.writer(saved, delimiter=";").writerows(
        [["Monday's run"], [], map(str.upper, header), *reversed(rows), [""] * 9]
    )
    assert load_one(saved.getvalue().encode("utf-8-sig")) == tree


def test_an_export_of_several_dumps_reads_back():
    header, *rows = EXPORT.splitlines()
    text = "\n".join([f"dump,{header}", *(f"{dump},{row}" for dump in (1, 2) for row in rows)])
    assert load_text(text) == [load_one(EXPORT)] * 2


@pytest.mark.filterwarnings("ignore::calltree.CalltreeWarning")
@pytest.mark.parametrize("lost", [2, 7, 12, 25])
def test_a_cut_off_export_keeps_its_whole_rows(lost):
    tree = load_one(EXPORT[:-lost])
    assert (tree.partial, len(tree)) == (True, 3)


def test_other_views_and_diffs(tmp_path):
    tree = load_one(EXPORT)
    flat = load_one(exported(tree.flat(), tmp_path))
    assert (flat.total, flat["solve"].inclusive, flat["solve"].exclusive) == (None, 900.25, 300.25)
    with pytest.raises(calltree.CalltreeError, match="export the top-down view"):
        load_text(exported(tree.bottom_up(), tmp_path))
    with pytest.raises(calltree.CalltreeError, match="CSV of a diff"):
        load_text(exported(calltree.diff(tree, tree), tmp_path))


def test_a_time_without_a_unit_is_not_guessed():
    with pytest.raises(calltree.CalltreeError, match=r"line 2: '250' has no unit.*--unit"):
        load_one("path,time\nmain,250\n")
    assert load_one("path,time\nmain,250\n", unit="ms").total == 0.25


def test_an_export_of_device_time_stays_one():
    assert load_one("id,parent_id,name,inclusive_s,metric\n0,-1,gemm,0.5,gpu\n").info.metric == "gpu"


def runs(text):
    trees = load_text(text, "t.csv")
    return [(dict(tree.info.labels), {node.name: node.inclusive for node in tree}) for tree in trees]


@pytest.mark.parametrize(
    ("title", "key"), [("Run", "run"), ("trial", "run"), ("MPI rank", "rank"), ("Build", "Build"), ("solver", "solver")]
)
def test_a_column_that_tells_runs_apart_labels_them(title, key):
    text = f"{title},name,time (s),bytes\n1,read,1,10\n2,read,3,20\n1,solve,2,30\n2,solve,4,40\n"
    assert runs(text) == [({key: "1"}, {"read": 1, "solve": 2}), ({key: "2"}, {"read": 3, "solve": 4})]
    assert [(tree.caption, tree.info.own_labels) for tree in load_text("Results of Monday:\n" + text)] == [
        (f"{key}=1", (key,)),
        (f"{key}=2", (key,)),
    ]


def test_a_sweep_has_a_run_for_each_combination():
    assert runs("N,method,threads,time_s\n64,direct,1,4\n64,direct,2,3\n128,multigrid,2,1\n") == [
        ({"N": "64", "threads": "1"}, {"direct": 4}),
        ({"N": "64", "threads": "2"}, {"direct": 3}),
        ({"N": "128", "threads": "2"}, {"multigrid": 1}),
    ]


def test_a_column_for_each_timer_and_repeats_of_one_combination():
    assert runs("threads,read (ms),solve_s\n1,500,8\n4,250,2\n4,250,3\n") == [
        ({"threads": "1"}, {"read": 0.5, "solve": 8}),
        ({"threads": "4", "run": "1"}, {"read": 0.25, "solve": 2}),
        ({"threads": "4", "run": "2"}, {"read": 0.25, "solve": 3}),
    ]


def test_the_turns_of_a_loop_are_calls():
    tree = load_one("step,phase,gflops,seconds\n1,fft,1.25,1\n2,fft,1.52,2\n")
    assert figures(tree, "calls", "inclusive") == {"fft": (2, 3)}


def test_a_header_that_comes_again_begins_another_dump():
    assert runs("name,seconds\nfft,1\nname,seconds\nfft,2\n") == [({}, {"fft": 1}), ({}, {"fft": 2})]


def test_a_flat_list_is_added_up_only_if_something_says_that_it_can_be():
    text = "name,seconds\nmain,5\nsolve,4\n"
    assert (load_one(text).total, load_one(text, times="exclusive").total) == (None, 9)


def test_a_stated_total_is_the_total_even_within_rounding():
    tree = load_one("Part,Time_ms\nread,10\nsolve,20\nTotal Execution,31\n")
    assert (len(tree), tree.total) == (2, 0.031)


def test_a_kernel_may_be_named_sum():
    assert "sum" in load_one("kernel,ms\ncopy,1.0\nscale,1.5\nsum,4.0\n")
    assert "Sum" not in load_one("kernel,ms\ncopy,1.0\nscale,1.5\nSum,2.5\n")


@pytest.mark.parametrize(
    "text",
    [
        "Timer | Time (s)\n------|---------\nfft | 1.5\n",
        "Timer | Time (s)\n------+---------\nfft | 1.5\n",
        "| Timer | Time (s) |\n|:--|--:|\n| fft | 1.5 |\n",
        "┏━━━━━━━┳━━━━━━━━━━┓\n┃ Timer ┃ Time (s) ┃\n┡━━━━━━━╇━━━━━━━━━━┩\n│ fft   │ 1.5      │\n└──┴──┘\n",
    ],
)
def test_rules_are_no_rows(text):
    assert figures(load_one(text), "inclusive") == {"fft": (1.5,)}


def test_no_column_of_times_is_left_out_unseen():
    assert runs("device,run,fft_s,wall_s\ncpu,1,2,3\ngpu,1,1,2\n")[1] == (
        {"device": "gpu", "run": "1"},
        {"fft": 1, "wall": 2},
    )
    assert "not read: gpu time (s)" in load_one("name,time (s),gpu time (s)\nfft,2,1\n").info.notes[0]


def test_blank_rows_padding_and_summaries_make_no_run():
    assert runs("run,fft_s,io_s\n1,2,1\n,,\n2,4,1\nmean,3,1\n") == runs("run,fft_s,io_s\n1,2,1\n2,4,1\n")
    assert runs("build,name,s\nold ,fft,2\nold,io,1\n,Total,3\n") == [({"build": "old"}, {"fft": 2, "io": 1})]


def test_a_spreadsheets_sum_below_a_stated_total_is_no_total():
    tree = load_one("name,ms\nread,10\nsolve,20\nTotal time,35\nTotal,65\n")
    assert (len(tree), tree.total) == (2, 0.035)


def test_a_rate_is_no_timer():
    trees = load_text("n,copy_ms,GB/s,rows_per_sec\n1,5.5,3.25,100\n2,9.5,4.5,200\n")
    assert [figures(tree, "inclusive") for tree in trees] == [{"copy": (0.0055,)}, {"copy": (0.0095,)}]
    assert load_one("name,time / s\ncopy,2.5\n").total == 2.5


@pytest.mark.parametrize("text", ["name,mean_ms,p95_ms\nfft,5.5,6.5\n", "n,fft_mean_ms,fft_std_ms\n8,5.5,0.5\n"])
def test_the_mean_leads_a_table_of_statistics(text):
    tree = load_one(text)
    assert (tree.total, len(tree)) == (0.0055, 1)
    assert "not read" in tree.info.notes[0]


def test_a_mean_beside_calls_is_not_their_sum():
    with pytest.raises(calltree.CalltreeError):
        load_text("name,calls,avg_ms\nfft,20,5.5\n")


@pytest.mark.parametrize(
    ("title", "values", "totals"),
    [
        ("density", ("0.05", "0.125"), [1.5, 2.5]),
        ("date", ("2020-01-01", "2020-01-02"), [1.5, 2.5]),
        ("rows_per_block", ("1", "2"), [1.5, 2.5]),
        ("residual", ("0.0513", "0.0127"), [4]),
    ],
)
def test_settings_part_rows_and_measurements_do_not(title, values, totals):
    text = f"name,{title},time (s)\nfft,{values[0]},1.5\nfft,{values[1]},2.5\n"
    assert [tree.total for tree in load_text(text)] == totals


def test_means_that_come_again_are_repeats():
    tree = load_text("name,Avg Total (s),Max Total (s),Cold Start Time\nfft,1.5,2.0,9\nfft,2.5,3.0,9\n")
    assert [each.total for each in tree] == [1.5, 2.5]
    assert "Cold Start Time" in tree[0].info.notes[0]


def test_an_export_keeps_its_rates(tmp_path):
    with calltree.recording() as recording, calltree.region("gemm", flop=2e9, bytes=1e6):
        sum(range(1000))
    recording.tree.to_csv(tmp_path / "run.csv")
    text = str(calltree.load(tmp_path / "run.csv"))
    assert ("flop/s" in text, "bytes/s" in text, "flop incl" in text) == (True, True, False)


def test_end_to_end_is_a_timer_and_a_start_is_named_as_unread():
    tree = load_one("threads,start_ms,load_ms,end_to_end_ms\n2,7,250,1500\n")
    assert figures(tree, "inclusive") == {"load": (0.25,), "end_to_end": (1.5,)}
    assert "start_ms" in " ".join(tree.info.notes)


def test_speed_ups_are_no_names():
    trees = load_text("Workers | Time (s) | Gain\n1 | 8.0 | 1.00 x\n2 | 5.0 | 1.60 x\n")
    assert [(tree.caption, tree.total) for tree in trees] == [("Workers=1", 8), ("Workers=2", 5)]


def test_time_stamps_neither_part_a_run_nor_join_two():
    trees = load_text("name,at,seconds\nmesh,10:00:01,1.5\nsolve,10:00:03,4.5\nmesh,11:00:01,2.5\n")
    assert [figures(tree, "inclusive") for tree in trees] == [{"mesh": (1.5,), "solve": (4.5,)}, {"mesh": (2.5,)}]


@pytest.mark.parametrize("title", ["no. calls", "No. of calls"])
def test_abbreviated_titles_of_calls(title):
    assert figures(load_one(f"name,{title},time (s)\nfft,3,1.5\n"), "calls") == {"fft": (3,)}


def test_a_time_per_item_is_named_as_unread():
    tree = load_one("name,wall_s,ms_per_cell\nfft,2.5,0.125\n")
    assert (tree["fft"].inclusive, "ms_per_cell" in "".join(tree.info.notes)) == (2.5, True)


@pytest.mark.parametrize(
    ("time", "cells", "calls"),
    [
        ("2,5", ("1,200", "40"), [None, 40]),
        ("2.5", ("1.200", "40"), [None, 40]),
        ("2", ("1.200", "40"), [None, 40]),
        ("2,5", ("1.200", "40"), [1200, 40]),
        ("2.5", ("1,200", "40"), [1200, 40]),
        ("2,5", ("1,200", "0,500"), [1.2, 0.5]),
    ],
)
def test_calls_that_may_be_thousands_or_a_mean_are_unknown(time, cells, calls):
    tree = load_one(f"name;time (s);calls\nfft;{time};{cells[0]}\nhalo;{time};{cells[1]}\n")
    assert [node.calls for node in tree] == calls
    assert any("thousands" in note for note in tree.info.notes) == (None in calls)


def test_a_point_in_calls_between_commas_is_decimal():
    assert load_one("name,time (s),calls\nfft,2.500,3.000\n")["fft"].calls == 3
