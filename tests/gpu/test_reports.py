"""What reports, diffs and gates make of GPU time."""

from math import nan

import pytest

import calltree
from calltree.model.build import build_tree
from calltree.model.info import Info
from calltree.model.metrics import GPU, GPU_DETAILS, HOST
from calltree.report.findings import findings
from calltree.report.shorten import shorten_all
from calltree.report.terminal import render
from tests.support import SAMPLE_LOGS


def run(engine="cupti", wall=None, **rows):
    """Each row has its host, GPU, idle and waiting seconds, and its launches."""
    keys = ["inclusive", *(metric.key("inclusive") for metric in (GPU, *GPU_DETAILS))]
    figures = dict(zip(keys, zip(*rows.values(), strict=True), strict=False)) | {"calls": [1] * len(rows)}
    info = Info(
        metrics=(HOST, GPU, *GPU_DETAILS), wall=wall, labels={"engine": engine}, format="recording", stem=engine
    )
    return build_tree(list(rows), [-1] * len(rows), figures, info)


def order(tree):
    return tree.top_down().to_dataframe().name.tolist()


def test_gpu_time_leads_where_it_dominates():
    tree = run(wall=4, forward=(0.2, 1), backward=(0.1, 3), log=(0.05, nan), load=(0.06, nan))
    assert order(tree) == ["backward", "forward", "load", "log"]
    text = render(tree.top_down(), 120)
    assert text.splitlines()[1] == "GPU 4.000 s, host total 410.0 ms, wall 4.000 s"
    assert ("75.0%" in text, "engine: cupti" in text, findings(tree)) == (True, True, [])


def test_a_host_that_only_waits_does_not_lead():
    tree = run(launch=(0.1, 3, 0, 0, 1), synchronise=(3, 0, 0, 3, 0))
    assert order(tree) == ["launch", "synchronise"]
    assert findings(tree) == [
        "synchronise spends 3.000 s of its 3.000 s waiting for the GPU, in calls that synchronise or copy. "
        "At least 3.000 s of that is for work that was launched elsewhere."
    ]


def test_host_time_leads_elsewhere():
    tree = run(wall=10, read=(5, 0), solve=(1, 2))
    assert (order(tree), findings(tree)) == (["read", "solve"], ["No timer covers 4.000 s of 10.00 s (40.0%)."])


def test_how_busy_the_device_was():
    tree = run(small=(1, 0.2, 0.8, 0, 10), queued=(0.001, 0.5, 0, 0, 10), behind=(0.4, 0.1, 0, 0, 10))
    header, *rows = (line.replace("GPU ", "GPU_") for line in render(tree.top_down(), 200).splitlines()[-4:])
    end = header.index("busy") + len("busy")
    assert {row.split()[-1]: row[:end].split()[-1] for row in rows} == {
        "small": "20.0%",
        "queued": "100.0%",
        "behind": "100.0%",
    }


@pytest.mark.parametrize(
    ("idle", "launches", "is_bound"), [(0.8, 100_000, True), (0.0, 100_000, False), (0.8, 100, False)]
)
def test_launch_bound_needs_an_idle_device_and_a_host_that_only_launches(idle, launches, is_bound):
    sentence = (
        "update is launch-bound: the GPU is busy for 20.0% of its 1.000 s. Its 100,000 launches come 10.00 us apart "
        "and run for 2.000 us each. Fuse them, or replay them as a graph."
    )
    assert findings(run(update=(1, 0.2, idle, 0, launches))) == ([sentence] if is_bound else [])


@pytest.mark.parametrize("metric", [None, "gpu"])
def test_two_engines_are_never_mixed_unseen(metric):
    diff = calltree.diff(run("events", r=(1, 2)), run("cupti", r=(1, 1)), metric=metric)
    assert "different engines" in str(diff)
    with pytest.raises(calltree.CalltreeError, match="different engines"):
        diff.gate(10)


@pytest.mark.parametrize("view", ["top_down", "bottom_up", "flat"])
def test_gpu_time_that_was_not_measured_is_not_zero(view):
    tree = run(kernel=(1, 2), idle=(1, 0), load=(1, nan))
    table = getattr(tree.on_gpu(), view)().to_dataframe().set_index("name")
    assert table.exclusive_s.dropna().to_dict() == {"kernel": 2, "idle": 0}
    assert table.calls["load"] == 1
    changes = getattr(calltree.diff(tree, tree, metric="gpu"), view)().to_dataframe().set_index("name")
    assert changes.delta_exclusive_s.dropna().to_dict() == {"kernel": 0, "idle": 0}


@pytest.mark.parametrize("metric", [None, "gpu"])
def test_a_timer_that_stops_measuring_hides_no_regression(metric):
    base, new = run(solve=(1, 2), copy=(1, 1)), run(solve=(1, 3), copy=(1, nan))
    diff = calltree.diff(base, new, metric=metric, names=["old", "now"])
    assert "GPU time of copy was measured in old but not in now" in " ".join(str(diff).split())
    with pytest.raises(calltree.CalltreeError, match="copy was measured in old but not in now"):
        diff.gate(10)
    assert diff.gate(10, focus="solve").outcome == "failed"
    assert calltree.diff(base, run(solve=(1, 2)), metric=metric).gate(10)


def test_a_gate_rests_on_host_time_or_on_one_engine_but_on_no_detail():
    assert calltree.diff(run("events", r=(1, 1)), run("cupti", r=(1, 2)), metric="host").gate(10)
    assert calltree.diff(run(r=(1, 1, 0.1, 0.1, 1)), run(r=(1, 1, 0.9, 0.9, 9))).gate(10)
    assert not calltree.diff(run(r=(1, 1)), run(r=(1, 2))).gate(10)


@pytest.mark.parametrize(("name", "engine"), [("numpy", None), ("cupy", "events"), ("cupy_kernels", "cupti")])
def test_the_engine_of_a_file_of_version_1(name, engine):
    assert calltree.load(SAMPLE_LOGS / f"jacobi_{name}.calltree.json").info.labels.get("engine") == engine


def test_kernels_of_one_template_keep_the_word_that_tells_them_apart():
    def kernel(depth, functor, operator):
        arguments = f"at::TensorListMetadata<{depth}>, at::{functor}<float, {depth}, 0>, std::{operator}<float>"
        return f"void at::native::multi_tensor_apply_kernel<{arguments} >({arguments})"

    names = [
        kernel(1, "BinaryOpScalarFunctor", "plus"),
        kernel(1, "BinaryOpScalarFunctor", "multiplies"),
        kernel(3, "PointwiseOpScalarFunctor", "multiplies"),
        kernel(3, "PointwiseOpScalarListFunctor", "divides"),
    ]
    hints = [name.partition(" ‹")[2] for name in shorten_all(names, [36] * 4)]
    assert hints == ["plus›", "multiplies›", "PointwiseScalar›", "divides›"]


def test_a_narrow_diff_never_shows_the_gpu_time_of_base_alone():
    name = "a_timer_with_a_name_that_needs_much_room"
    diff = calltree.diff(run(**{name: (5, 1)}), run(**{name: (6, 2)}))
    shown = {("GPU base" in text, "GPU new" in text) for text in (render(diff, width) for width in range(50, 120))}
    assert shown == {(False, False), (False, True), (True, True)}
