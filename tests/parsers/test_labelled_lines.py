from pathlib import Path

import pytest

import calltree
from tests.support import figures, load_one, load_text

SAMPLES = Path(__file__).with_name("samples") / "labelled_lines"
SECTIONS = {"Setup": None, "Setup/wall time": 0.5, "Solve": None, "Solve/wall time": 1.5}


def times(text, **options):
    return {path: time for path, (time,) in figures(load_one(text, **options), "inclusive").items()}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("solve took 0.2 seconds", {"solve": 0.2}),
        ("solve took 12 seconds.", {"solve": 12}),
        ("built the grid in 31 ms", {"built the grid": 0.031}),
        ("solve took 0.2 s for 100 iterations", {"solve": 0.2}),
        ("[INFO] Loading the mesh... done (0.25 s)", {"Loading the mesh... done": 0.25}),
        ("timers:   fft time =  12.50 ms /  5 runs (  2.50 ms per run)", {"fft time": 0.0125}),
        ("Pre/post (seconds):   0.75 (Failed: 0.0; 0.0%)", {"Pre/post": 0.75}),
        ("solve_ms=12.5", {"solve": 0.0125}),
        ("Elapsed time in analysis =  0.25D-01", {"Elapsed time in analysis": 0.025}),
        ("Elapsed time is 0.512 seconds.", {"Elapsed time": 0.512}),
        ("simulation: 37sec 324msec = 37.324 sec", {"simulation": 37.324}),
        ("Wall time: 2 minutes 8 seconds", {"Wall time": 128}),
        ("Elapsed: 01:02:03.5", {"Elapsed": 3723.5}),
        ("real\t1m2.500s", {"real": 62.5}),
        ("Time in refine4.5 min.", {"Time in refine": 270}),
        ("Speed: 103ms preprocess, 2.5ms inference", {"preprocess": 0.103, "inference": 0.0025}),
        ("setup: 1.5 s, solve: 3.5 s", {"setup": 1.5, "solve": 3.5}),
        ("step 5, residual=1e-3, solve time=0.25s", {"solve time": 0.25}),
        ("mesh::refine .......... 0.5 s", {"mesh::refine": 0.5}),
        ("solve: time = 0.5 s", {"solve: time": 0.5}),
        ("phase1: 0.5 s\nphase1: 0.25 s", {"phase1": 0.75}),
        ("[solver] time: 1.5 s\n[io] time: 0.5 s", {"solver: time": 1.5, "io: time": 0.5}),
        ("[assemble] 1.5 s", {"assemble": 1.5}),
        ("N=100 took 0.5 s", {"N=100": 0.5}),
        ("LU factor   1.5 s   30.0%\nspeed: 4.5 ns/day", {"LU factor": 1.5}),
        ("Solve time (ms)   12.5", {"Solve time": 0.0125}),
        ("Setup:\n  wall time = 0.5 s\nSolve:\n  wall time = 1.5 s", SECTIONS),
        ("Lösen: 0,5 s", {"Lösen": 0.5}),
    ],
)
def test_shapes(line, expected):
    assert times(line + "\n") == expected


@pytest.mark.parametrize(
    "text",
    [
        "fallbacks = 0 p / 0 h\nconverged in 3 steps\nresidual: 0.5\nmemory: 0.8 GB\nspeed: 3.5 m/s",
        "Time = 0.005\ndt = 0.001 s\ntime step: 0.01\ntimeout: 30 s\nETA: 12.5 s\nStart time: 12:30:45",
        "Retrying in 5 seconds.\nThe meeting took 45 minutes.\nIt took 5 seconds, and then it hung.",
        "We saw that the run took 2.5 hours. Nobody knew why.\n5 seconds later it failed",
        'total_time = 0.0\nprint("solve took 0.5 s")\ndouble wall time = 1.25;\n// solve took 0.5 s',
        "import time\n\n# solve took 0.5 s\ndef solve():\n    pass",
        "[  setup:   0.305 s] ( 18.55%)\n[  solve:   1.257 s] ( 76.36%",
        "TOLERANCE_S = 0.5\nwait time >= 1.5 s\nraised the start-up time to 500 ms\n0.25 min edge length",
    ],
)
def test_other_numbers_prose_code_and_broken_dumps_are_no_timers(text):
    with pytest.raises(calltree.CalltreeError):
        load_text(text + "\n")


def test_a_total_is_never_added_to_its_parts():
    tree = calltree.load(SAMPLES / "events.log")
    assert tree.total == 1.5
    assert figures(tree, "calls", "inclusive", "exclusive", "max") == {
        "read the mesh": (None, 0.25, None, None),
        "assembly": (2, 0.3, None, 0.18),
        "Total time": (None, 1.5, None, None),
    }
    assert load_one("refining took 0.5 s\ncoarsening took 0.25 s\nadapting took 0.76 s\n").total is None


def test_rows_nest_under_a_heading_that_has_room_for_them_and_averages_stay_out():
    tree = calltree.load(SAMPLES / "report.log")
    assert (tree.total, tree["Time in the solver"].exclusive) == (4, 1)
    assert tree["Time in the solver", "Time in the halos"].inclusive == 0.5
    assert tree["Time per sweep"].track == "averages and extremes"


@pytest.mark.parametrize(
    "text",
    [
        "load time: 9.5 s\n mel time: 0.5 s\n  io time: 0.2 s\n",
        "setup: 1.0 s\n    solve: 2.0 s\n    write: 0.5 s\n",
        "  a: 1.0 s\nread: 5.0 s\n  b: 1.0 s\nsolve: 9.0 s\n",
        "read took 5.0 s\n  sweep took 1.0 s\nsolve took 9.0 s\n",
    ],
    ids=["aligned", "no room", "parents last", "events"],
)
def test_other_indents_are_no_nesting(text):
    assert not load_one(text).forest.depth.any()


def test_a_running_total_counts_once():
    assert times("".join(f"ExecutionTime = {turn}.5 s\n" for turn in range(1, 5))) == {"ExecutionTime": 4.5}


def test_numbers_in_labels_tell_timers_apart_until_they_count_a_loop():
    assert times("level 1 took 0.5 s\nlevel 2 took 0.25 s\n") == {"level 1": 0.5, "level 2": 0.25}
    loop = load_one("".join(f"step {turn} took 0.5 s\n" for turn in range(100)))
    assert figures(loop, "calls", "inclusive") == {"step #": (100, 50)}


def test_each_rank_is_a_dump():
    text = "".join(f"[1,{rank}]<stdout>:{name} took {rank}.5 s\n" for name in ("read", "solve") for rank in (0, 1))
    assert [tree["solve"].inclusive for tree in load_text(text)] == [0.5, 1.5]


def test_printed_calls_are_kept():
    assert load_one("fft time = 12.5 ms / 5 runs\n")["fft time"].calls == 5


def test_a_unit_makes_bare_numbers_times():
    assert times("Solve time: 250\n", unit="ms") == {"Solve time": 0.25}
    assert times("mesh::route: 1.5e-06\n", unit="s") == {"mesh::route": 1.5e-6}


def test_a_comma_before_three_digits_is_settled_by_other_numbers_or_refused():
    assert times("read: 1,200 ms\nsolve: 2.5 ms\n")["read"] == 1.2
    assert times("read: 1,200 s\n", decimal=",") == {"read": 1.2}
    with pytest.raises(calltree.CalltreeError, match=r"line 1: .*--decimal"):
        load_text("read: 1,200 ms\n")


def test_a_real_dump_goes_first():
    dump = SAMPLES.with_name("nvprof").joinpath("untyped.log").read_text()
    assert load_one("solve took 0.2 s\n" + dump).info.format == "nvprof"


def test_a_timer_that_grows_is_added_up():
    assert times("".join(f"solve time: {2 + turn / 10:.1f} s\n" for turn in range(11))) == {"solve time": 27.5}


def test_a_clock_that_starts_at_zero_counts_once():
    assert times("".join(f"Elapsed: {turn}.5 s\n" for turn in range(1, 9))) == {"Elapsed": 8.5}


@pytest.mark.parametrize(("label", "start"), [("total time", 20), ("solve time", 1)])
def test_a_growing_time_with_two_readings_is_asked(label, start):
    text = "".join(f"{label}: {start + turn}.0 s\n" for turn in range(10))
    with pytest.raises(calltree.CalltreeError, match=r"line 1: .*--loop last or --loop add"):
        load_text(text)
    assert [load_one(text, loop=loop).total for loop in ("last", "add")] == [start + 9, 10 * start + 45]


def test_a_name_is_no_setting_for_a_part_of_a_word():
    names = ["slope limiter", "timestep", "periodic halo", "delta form", "compute dt", "Final time", "shift left"]
    assert list(times("".join(f"{name}: 0.50 s\n" for name in names))) == names


def test_settings_are_left_out_and_named():
    tree = load_one("time step: 0.001 s\nidle timeout: 30 s\nETA: 12.53 s\nsolve: 2.53 s\n")
    assert (len(tree), tree.partial) == (1, False)
    assert "“time step”, “idle timeout”, “ETA”" in tree.info.notes[0]


@pytest.mark.parametrize(
    "line",
    [
        "solve: 4.0 s   0.4 s/day   2.5 years/day",
        "solve: 4.0 s ± 0.5 s",
        "solve: 4.0 s +/- 0.5 s (std 0.2 s)",
        "solve: 4.0 s, stddev: 0.5 s",
        "solve -- avg: 4.0 s  min: 3.0 s  max: 5.0 s",
        "solve: calls=8, mean=0.5 s, total=4.0 s",
    ],
)
def test_rates_deviations_and_extremes_are_no_timers(line):
    assert times(line + "\n") == {"solve": 4}


def test_a_line_with_a_time_that_is_not_read_makes_the_tree_partial():
    with pytest.warns(calltree.CalltreeWarning, match="line 2: this line holds a time that was not read, and so do 2"):
        tree = load_one("read: 0.5 s\n" + "fft : 1.5s CPU 1.7s WALL\n" * 3 + "write: 0.25 s\n")
    assert (tree.partial, len(tree)) == (True, 2)


def test_a_table_of_an_unknown_tool_is_not_read_as_its_total_alone():
    text = "Total time: 3.0 s\n\nLine   Hits   Time   Code\n=========\n4   1   1.0   load()\n5   1   2.0   fit()\n"
    with pytest.raises(calltree.CalltreeError, match=r"line 5: most of the times .*--define"):
        load_text(text)


def test_a_stated_total_is_the_total_though_threads_add_up_to_more():
    assert load_one("cpu work: 7.5 s\nTotal duration: 2.0 s\n").total == 2
    assert load_one("CPU times: user 3.5 s, sys: 0.5 s, total: 4.0 s\nWall time: 4.5 s\n").total == 4.5
    assert load_one("real\t0m3.0s\nuser\t0m9.0s\n").total == 3
    assert load_one("sum: 2.0 s\ncopy: 1.0 s\n").total is None


@pytest.mark.parametrize(
    "layout", ["{}:\n{}", "## {}\n```\n{}```\n", "**{}**\n\n{}", "{}\n{}", "{}:\nmesh 12\nTimings:\n{}", "$ {}\n{}"]
)
@pytest.mark.parametrize("indent", ["", "  "])
@pytest.mark.parametrize("turns", [1, 3])
def test_captioned_blocks_are_dumps(layout, indent, turns):
    if layout == "{}\n{}" and indent:
        layout = "{}\n\n-----\n{}"
    rows = (f"{indent}read: 0.5 s\n{indent}solve: {{0}} s\n" * turns).format
    trees = load_text(layout.format("old code", rows(2.5)) + "\n" + layout.format("new code", rows(1.5)))
    found = [(tree.caption, tree["solve"].inclusive / turns) for tree in trees]
    assert found == [("old code", 2.5), ("new code", 1.5)]


def test_numbered_runs_are_labelled():
    trees = load_text("Run 1:\nsolve took 0.5 s\nRun 2:\nsolve took 0.7 s\n")
    assert [tree.info.labels["run"] for tree in trees] == ["1", "2"]


@pytest.mark.parametrize("heading", ["Step {}:", "Timings:", "=== iteration {} ==="])
def test_the_headings_of_a_loop_part_nothing(heading):
    text = "Options:\n" + "".join(f"{heading.format(turn)}\n  solve: 0.5 s\n" for turn in range(4))
    assert times(text) == {"solve": 2}


def test_one_name_under_two_headings_is_two_timers():
    rows = (
        "Timing for Eq: {}\n   solve --  avg: {}  min: 1.0  max: 9.0\n   iterations -- avg: 4.5 min: 3 max: 7\n".format
    )
    tree = load_one(rows("Heat", 5.5) + rows("Flow", 2.0) + "\nTotal time: 10.0\n")
    assert (tree["Heat", "solve"].inclusive, tree["Flow", "solve"].inclusive, tree.total, len(tree)) == (5.5, 2, 10, 5)
    assert times("CPU:\nfft: 2.0 s\nGPU:\nfft: 0.5 s\n" * 2) == {"CPU": None, "CPU/fft": 4, "GPU": None, "GPU/fft": 1}


def test_a_title_gives_the_unit_of_the_numbers_below_it():
    assert times("Timings (ms):\nread: 12\nsolve: 250.5\n\nresidual: 0.5\n") == {"read": 0.012, "solve": 0.2505}


def test_lines_of_different_parameters_are_not_added_up():
    assert times("n=100, time=0.5 s\nn=200, time=2.0 s\n") == {"n=100: time": 0.5, "n=200: time": 2}


def test_rows_of_times_and_calls_without_their_header():
    assert figures(load_one("smooth   1.50 (20)\nsolve time  4.25 (2)\n"), "calls")["smooth"] == (20,)
    with pytest.raises(calltree.CalltreeError):
        load_text("accuracy   0.95 (200)\n")


def test_the_line_above_a_fence_is_a_caption_and_pasted_code_is_passed_over():
    text = "```\nimport heat\n```\nversion 1.2\n```\nn 4\nsolve: 2.5 s\n```\nversion 1.3\n```\nn 4\nsolve: 1.5 s\n```\n"
    assert [tree.total for tree in load_text(text)] == [2.5, 1.5]


def test_a_message_in_the_midst_of_a_loop_begins_no_run():
    turns = "solve: 0.5 s\n" * 3
    assert load_one(f"starting\n{turns}writing a checkpoint\n{turns * 2}").total == 4.5


def test_the_simulated_time_is_no_timer():
    assert times("".join(f"Time = {turn}s\nsolve: 0.25 s\n" for turn in (1, 2, 3))) == {"solve": 0.75}


def test_a_number_in_a_unit_that_is_no_time_is_not_taken_as_seconds():
    assert times("Elapsed time = 0.25 (s)\nCell time (us/cell) = 2.5 (each)\nio time [cycles]: 2.5e6\n") == {
        "Elapsed time": 0.25
    }


@pytest.mark.parametrize("label", ["Elapsed time", "Total time"])
@pytest.mark.parametrize("other", ["", "solve: 1.0 s\n"])
def test_a_total_that_comes_again_is_not_added_up_to_the_total(label, other):
    text = "".join(f"Finished:\n{other}{label} = {time} s\n" for time in (4.5, 2.5, 5.0))
    assert [load_one(text).total, load_one(text, loop="add").total] == [None, 12]


@pytest.mark.parametrize("setting", ["N = {}", "Running with {} threads", "Matrix size: {}"])
def test_the_runs_of_a_sweep_are_not_added_up(setting):
    text = "".join(f"{setting.format(size)}\nsolve: {size}.5 s\n" for size in (2, 4))
    assert [(tree.caption, tree.total) for tree in load_text(text)] == [
        (setting.format(size), size + 0.5) for size in (2, 4)
    ]
    assert sorted(filter(None, times(text * 2).values())) == [5, 9]


def test_a_loop_of_other_labels_does_not_join_captioned_blocks():
    trees = load_text("on the host\ncopy: 1.5 s\non the device\ncopy: 0.5 s\nfill: 0.25 s\nfill: 0.25 s\n")
    assert [tree["copy"].inclusive for tree in trees] == [1.5, 0.5]


@pytest.mark.parametrize(
    "line",
    ["FFT:  cpu time   0.5: real time   0.75", "main on grid 1:   1.25 elapsed seconds", "Total: 2 days, 3:04:05"],
)
def test_times_in_other_forms_are_counted_as_unread(line):
    with pytest.warns(calltree.CalltreeWarning, match="line 2: this line holds a time"):
        assert load_one(f"read: 0.5 s\n{line}\n").partial


def test_commands_after_any_prompt_part_runs():
    text = "".join(f"# ./heat {mode}\nsize: 8\nsolve: {time} s\n\n" for mode, time in [("a", 2.5), ("b", 1.5)])
    assert [tree.total for tree in load_text(text)] == [2.5, 1.5]


def test_a_symbol_before_the_total():
    assert load_one("read: 0.5 s\nsolve: 1.5 s\n⏱️ Total time: 2.5 s\n").total == 2.5


def test_a_title_does_not_make_times_of_counts_beside_times_with_units():
    tree = load_one("Timing results\nCells: 4096\nmesh: 0.5 s\nsolve: 1.5 s\nSpeedup: 1.25\n")
    assert (figures(tree, "inclusive"), tree.partial) == ({"mesh": (0.5,), "solve": (1.5,)}, False)


@pytest.mark.parametrize(
    "text", ["Timings:\nsolve: 1.5 s\nmesh: 0.25\n", "Timing the case:\n  Layers: 7\n\nsolve: 1.5 s\n"]
)
def test_a_doubtful_number_under_a_title_is_unread(text):
    with pytest.warns(calltree.CalltreeWarning, match="not read"):
        assert times(text) == {"solve": 1.5}


def test_whole_numbers_need_a_unit():
    assert times("Timings (ms):\ntest 1: 20\nsolve: 1500\n") == {"test 1": 0.02, "solve": 1.5}
    assert times("Timings:\nmesh: 20\nsolve: 1500\n", unit="ms") == {"mesh": 0.02, "solve": 1.5}
    with pytest.raises(calltree.CalltreeError, match=r"line 2: .*--unit"):
        load_one("Timings:\nmesh: 20\nsolve: 1500\n")


@pytest.mark.parametrize("caption", ["  Starting test : {} -> disk\n", "CASE {}: grid\n=====\nmeshed 9 blocks\n"])
def test_numbered_tests_are_not_added_up(caption):
    text = "".join(f"{caption.format(number)}copy: {time} s\n\n" for number, time in [(0, 2.5), (1, 1.5)])
    assert [tree.total for tree in load_text(text)] == [2.5, 1.5]


@pytest.mark.parametrize(
    "line",
    [
        "ETA: 30 s",
        "read: 0.5 s, ETA: 30.5 s",
        "read: 0.5 s, estimated time remaining: 30.5 s",
        "read: 0.5 s, time limit: 30.5 s",
        "ETA (total): 30.5 s",
        "Estimated completion in 30.5 s",
        "Projected time for 1000 steps: 30.5 s",
        "Time remaining (est): 30.5 s",
        "30.5 s left",
        "WallTimeLimit: 30.5 s",
        "Estimated:\n  total time: 30.5 s",
    ],
)
def test_forecasts_and_allowances_are_no_timers_wherever_they_stand(line):
    tree = load_one(f"solve: 1.5 s\n{line}\n")
    assert {node.name: node.inclusive for node in tree if node.name != "read"} == {"solve": 1.5}
    assert "left out" in tree.info.notes[-1]


def test_work_that_is_named_like_a_forecast_is_a_timer():
    names = ["projected gradient", "error estimate", "estimate", "estimate error time", "remaining setup"]
    names += ["eta solve", "left", "right"]
    assert list(times("".join(f"{name}: 0.5 s\n" for name in names))) == names


@pytest.mark.parametrize("place", range(3))
def test_where_captions_part_runs_a_block_of_new_labels_is_a_run_too(place):
    blocks = [("Plain", "solve", 2.5), ("Blocked", "solve", 1.5)]
    blocks.insert(place, ("Fused", "solve and write", 0.5))
    trees = load_text("".join(f"{caption}:\n{label}: {time} s\n" for caption, label, time in blocks))
    assert [(tree.caption, node.name, tree.total) for tree in trees for node in tree] == blocks


@pytest.mark.parametrize(("first", "second"), [("$ ./a", "$ ./b"), ("Run 1:", "Run 2:"), ("Before:", "After:")])
def test_a_caption_that_names_a_run_begins_one_whatever_its_labels(first, second):
    trees = load_text(f"{first}\nsolve: 2.5 s\n{second}\nfft: 1.0 s\nTotal time: 1.25 s\n")
    assert [tree.total for tree in trees] == [2.5, 1.25]


def test_sections_with_labels_of_their_own_are_one_report():
    assert load_one("Setup:\nmesh: 0.5 s\nSolver:\nsweeps: 2.0 s\nTotal time: 3.0 s\n").total == 3
