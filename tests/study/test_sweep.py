from itertools import product

import numpy as np
import pytest

import calltree
from tests.study.runs import noisy, run, text_of, write_log


def program(skin, every):
    return {"loop": 0.1, "loop/pair": 1 + skin, "loop/neigh": 10 / every, "loop/io": 0.3}


def grid(repeats=3, noise=0.02, seed=0, settings=None):
    random = np.random.default_rng(seed)
    return [
        run(noisy(program(skin, every), random, noise), skin=skin, every=every, rep=repeat)
        for skin, every in settings or product((0.6, 0.1, 0.3), (20, 5))
        for repeat in range(repeats)
    ]


def moved(study):
    forest = study.runs.forest
    return {label: [forest.name_of(n) for n in np.flatnonzero(each.is_moved)] for label, each in study.effects.items()}


def test_the_table_has_the_means_of_each_setting_in_the_order_of_numbers():
    trees = grid()
    frame = calltree.sweep(trees, by=["skin", "every"]).to_dataframe().query("name == 'loop'")
    assert frame[["skin", "every", "runs"]].to_numpy().tolist() == [[s, e, 3] for s in (0.1, 0.3, 0.6) for e in (5, 20)]
    totals = [tree.total for tree in trees[:3]]
    assert frame.iloc[-1][["inclusive_s", "spread_s"]].tolist() == pytest.approx(
        [np.mean(totals), np.std(totals, ddof=1)]
    )


def test_the_best_setting_and_what_each_parameter_moves():
    study = calltree.sweep(grid())
    assert study.by == ("skin", "every")
    assert study.best == {"skin": "0.1", "every": "20"}
    assert "The next, skin=0.3, every=20, takes" in text_of(study)
    assert "more than noise" in text_of(study)
    assert moved(study) == {"skin": ["pair"], "every": ["neigh"]}
    assert study.effects["every"].change[2] == pytest.approx(-1.5, rel=0.03)


def test_equal_settings_seldom_have_a_winner_or_an_effect():
    random, winners, effects = np.random.default_rng(0), 0, 0
    for _ in range(100):
        study = calltree.sweep([run(noisy(program(1, 1), random), block=n % 4) for n in range(12)])
        winners += study.against_best(study.whole())[study.ranking(study.whole())[1]] < 0.02
        effects += bool(moved(study)["block"])
    assert winners <= 3
    assert effects <= 9


def test_without_repeats_noise_is_unknown_but_a_grid_still_shows_effects():
    study = calltree.sweep(grid(repeats=1, noise=0.005))
    assert "Whether that is noise is unknown" in text_of(study)
    assert moved(study) == {"skin": ["pair"], "every": ["neigh"]}
    assert "may be noise" in text_of(calltree.sweep(grid(repeats=1, settings=[(0.1, 5), (0.6, 5)])))


def test_a_grid_with_holes_blames_no_parameter_for_the_other():
    study = calltree.sweep(grid(settings=[(0.1, 5), (0.3, 5), (0.3, 20), (0.6, 20)]))
    assert moved(study) == {"skin": ["pair"], "every": ["neigh"]}
    assert study.effects["skin"].change[1] == pytest.approx(0.5, rel=0.15)


def test_parameters_that_change_together_cannot_be_told_apart():
    assert "only changes together with another" in text_of(calltree.sweep(grid(settings=[(0.1, 5), (0.6, 20)])))


def test_a_parameter_that_is_left_out_is_named():
    assert "differ in every (5 and 20) are taken for repeats" in text_of(calltree.sweep(grid(), by="skin"))
    assert "taken for repeats" not in text_of(calltree.sweep(grid()))


def test_words_and_numbers_as_settings():
    trees = [run({"a": 1}, solver=name, tol=tol) for name in ("gmres10", "gmres9") for tol in ("0.5", "0.5", "1e-3")]
    frame = calltree.sweep(trees).to_dataframe()
    assert frame[["solver", "tol", "runs"]].to_numpy().tolist() == [
        ["gmres9", 0.001, 1], ["gmres9", 0.5, 2], ["gmres10", 0.001, 1], ["gmres10", 0.5, 2],
    ]  # fmt: skip


def test_many_settings_and_nodes_fit_two_screens():
    random, own = np.random.default_rng(0), {f"n{n}": 1 + n for n in range(300)}
    trees = [run(noisy(own, random), a=a, b=b) for a in range(20) for b in range(8)]
    assert len(str(calltree.sweep(trees)).splitlines()) < 70


@pytest.mark.parametrize("texts", [("3.1", "3.10"), ("0110", "110"), ("9007199254740992", "9007199254740993")])
def test_labels_that_are_one_number_stay_two_settings(texts):
    study = calltree.sweep([run({"a": 2}, build=texts[0]), run({"a": 1}, build=texts[1])])
    assert study.best == {"build": texts[1]}
    assert study.to_dataframe().build.tolist() == list(texts)


def test_the_stated_steps_are_work_and_no_parameter(tmp_path):
    for name, seconds, steps in (("k1_r1", 1, 100), ("k1_r2", 2, 200), ("k2_r1", 1.5, 300), ("k2_r2", 2, 400)):
        write_log(tmp_path / f"{name}.log", {"Pair": seconds}, steps=steps)
    study = calltree.sweep(tmp_path, params="k{k}_r{rep}.log")
    assert study.best == {"k": "2"}
    assert study.to_dataframe().query("depth == 0").inclusive_s.tolist() == pytest.approx([0.01, 0.005])
    assert "differ in steps" not in text_of(study)
    assert calltree.sweep(tmp_path).by == ("steps",)


def test_a_run_that_timed_nothing_is_not_the_best():
    study = calltree.sweep([run({"a": time}, f"k{k}", k=k) for k, time in enumerate((2, 1, 0))])
    assert study.best == {"k": "1"}
    assert "Set aside, as empty: k2" in text_of(study)


@pytest.mark.parametrize(
    ("fastest", "is_doubted"),
    [
        ({"set up": 1.0}, True),
        ({"set up": 1.0, "solve": 2.0}, False),
        ({"set up": 1.0, "solve": 2.0, "write": 0.1}, False),
    ],
)
def test_a_best_setting_that_may_have_stopped_early_is_doubted(fastest, is_doubted):
    others = [run({"set up": 1.0, "solve": seconds, "write": 0.1}, block=int(seconds)) for seconds in (8.0, 9.0)]
    text = text_of(calltree.sweep([*others, run(fastest, block=64)]))
    assert "Best: block=64" in text
    assert ("The best leads by never entering solve" in text) == is_doubted
