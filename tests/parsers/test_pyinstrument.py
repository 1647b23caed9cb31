import json
import re

from pytest import approx

from tests.parsers.tables import before, load_partial, refuses, sample
from tests.support import figures, load_one

REPORT = sample("pyinstrument/report.txt")
BANNER, TREE = before(REPORT, "1.000 <"), before(REPORT, "\nTo view").partition("heat.py\n\n")[2]


def own(tree):
    return {path: round(value, 9) for path, (value,) in figures(tree, "exclusive").items()}


def test_self_rows_are_exclusive_time_and_hidden_frames_are_noted():
    tree = load_one(REPORT)
    assert own(tree) == {
        "<module>": 0,
        "<module>/Solver.step": 0.15,
        "<module>/Solver.step/dot": 0.45,
        "<module>/run": 0.1,
        "<module>/run/epoll.poll": 0.3,
    }
    assert (tree.info.wall, tree.caption) == (1.002, "Program: heat.py")
    assert "hidden frames" in tree.info.notes[0]


def test_ascii_the_short_form_and_a_tree_without_its_banner():
    ascii_only = REPORT.replace("├─", "|-").replace("└─", "`-").replace("│", "|")
    short = (
        f"pyinstrument {'.' * 40}\n.\n.  Block at heat.py:3\n.\n{re.sub('(?m)^(?=.)', '.  ', TREE)}.  \n{'.' * 53}\n"
    )
    for text in (ascii_only, short, TREE, re.sub("[├└─│]", " ", TREE)):
        assert own(load_one(text)) == own(load_one(REPORT))


def test_percentages_are_no_seconds():
    tree = load_one(BANNER + "100.0% <module>  heat.py:1\n└─ 60.0% dot  heat.py:6\n")
    assert (tree.unit, own(tree)) == ("%", {"<module>": 40, "<module>/dot": 60})


def test_a_flat_list_is_self_or_total_time():
    assert own(load_one(BANNER + "0.700 dot  heat.py:6\n0.300 step  heat.py:17\n")) == {"dot": 0.7, "step": 0.3}
    totals = load_one(BANNER + "1.000 step  heat.py:17\n0.700 dot  heat.py:6\n")
    assert figures(totals, "inclusive") == {"step": (1,), "dot": (0.7,)}
    alike = load_one(BANNER + "1.000 <module>  heat.py:1\n0.700 <module>  mesh.py:1\n")
    assert figures(alike, "inclusive") == {"<module> (heat.py:1)": (1,), "<module> (mesh.py:1)": (0.7,)}


def test_a_cut_and_lost_indents_show():
    load_partial(before(REPORT, "└─ 0.400"))
    refuses(BANNER + "1.000 a  a.py:1\n└─ 0.900 b  a.py:2\n└─ 0.800 c  a.py:3\n", "lost their indents")


def test_json_names_methods_as_the_text_does():
    tree = load_one(sample("pyinstrument/report.json"))
    assert own(tree) == {
        "<module>": 0,
        "<module>/Solver.step": 0.15,
        "<module>/Solver.step/dot": 0.45,
        "<module>/[await]": 0.4,
    }


def test_a_session_has_every_sample():
    main, step = "main\0heat.py\x001\x01l3", "step\0heat.py\x0017\x01cSolver\x01l18"
    records = [[[main, step], 0.002], [[main], 0.001], [[main, step, "[self]"], 0.004]]
    tree = load_one(json.dumps({"duration": 0.008, "start_call_stack": [], "frame_records": records}))
    assert own(tree) == approx({"main": 0.001, "main/Solver.step": 0.006})
    refuses('{"duration": 0.0, "root_frame": null}', "holds no sample")


def test_a_branch_left_open_inside_hidden_frames_is_no_cut():
    rows = "1.000 a  a.py:1\n├─ 0.600 b  a.py:2\n│  ├─ 0.100 c  a.py:3\n└─ 0.400 d  a.py:4\n"
    assert not load_one(BANNER + rows).partial


def test_a_self_row_keeps_dropped_frames_out_of_the_exclusive_time():
    text = BANNER + "1.000 a  a.py:1\n├─ 0.300 b  a.py:2\n├─ 0.100 [self]  a.py\n└─ 0.050 [self]  a.py\n"
    children = [{"function": name, "time": time} for name, time in [("b", 0.3), ("[self]", 0.1), ("[self]", 0.05)]]
    report = json.dumps({"duration": 1.0, "root_frame": {"function": "a", "time": 1.0, "children": children}})
    for tree in (load_one(text), load_one(report)):
        assert (tree.total, own(tree)) == (1, {"a": 0.15, "a/b": 0.3, "a/[hidden]": 0.55})
