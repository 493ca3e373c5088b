"""The grid search, the bootstrap and the tables, on records with scores that the test chose."""

from itertools import product

import numpy as np
import pytest

from simplextune.bench import glue_report, plots, published
from simplextune.bench.e2e import E2E
from simplextune.bench.glue_data import TASKS
from simplextune.bench.glue_scores import Scores, clear_winner, differs, interval
from simplextune.bench.methods import ABLATIONS, METHODS, PAPER
from simplextune.bench.records import Record, Records


def record(method, choice, draw, test, validation=0.5, task="sst2", size=50):
    cuts = {"test_rows": None, "max_epochs": None, "changes": {}}
    data = {"task": task, "pool": TASKS[task].rows, "whole_test": 9, "test_rows": 9, "cuts": cuts}
    settings = {
        "place": {"task": task, "size": size, "draw": draw, "method": method, "choice": choice},
        "backbone": {"id": "google-bert/bert-base-cased", "revision": "0"},
        "data": data,
    }
    result = {"validation": validation, "test": test}
    return Record(settings=settings, result=result, versions={}, machine={}, seconds=1, finished="")


@pytest.fixture
def report(tmp_path, monkeypatch):
    monkeypatch.setattr(plots, "score_against_size", lambda *_: None)  # drawn in test_runs.py
    return lambda found: glue_report.report(found, Records(tmp_path), "plot")


def test_validation_picks_the_setting_and_an_unfinished_search_does_not_count():
    found = [
        record("lora", "b", 0, test=0.1, validation=0.8),
        record("lora", "a", 0, test=0.9, validation=0.7),
        record("lora", "b", 1, test=0.9),
        record("lora", "a", 1, test=0.2),  # a tie goes to the first of the grid
        record("lora", "a", 2, test=0.3),
    ]
    assert Scores(found, {"lora": ["a", "b"]}).of(["sst2"], 50, "lora") == {0: 0.1, 1: 0.2}


def test_a_wider_search_counts_once_it_has_as_many_draws_as_the_narrow_one():
    narrow = [record("lora", "a", draw, 0.1) for draw in range(2)]
    wide = [record("lora", "b", draw, 0.9, validation=1) for draw in range(2)]
    for found, searched in ((narrow, ["a"]), (wide, ["a", "b"])):
        for each in found:
            each.searched = searched
    begun, done = (Scores(narrow + x, {"lora": ["a", "b"]}) for x in (wide[:1], wide))
    assert (begun.of(["sst2"], 50, "lora"), begun.uncounted) == ({0: 0.1, 1: 0.1}, 1)
    assert (done.of(["sst2"], 50, "lora"), done.uncounted) == ({0: 0.9, 1: 0.9}, 0)


def test_ablations_take_their_own_tasks_and_uneven_cells_show_their_draws(report):
    made = report(
        [
            record("auto", "", 0, 0.5, task="rte"),
            record("prefix-simplex", "lr:0.0005", 0, 0.6),
            record("prefix-simplex", "lr:0.0005", 1, 0.8),
            record("line", "lr:0.0005", 0, 0.5),
        ]
    )
    ablations = made.tables[1]
    assert ablations.title == "Ablations: the average of SST-2 (partial)"
    assert ablations.rows[1] == ["prefix-simplex", "70.0 ±14.1 (2)"]
    assert ablations.rows[3:5] == [["line", "50.0 (1)"], ["  less prefix-simplex", "-10.0"]]


def test_means_and_paired_differences_have_students_intervals(report):
    scores = {"prefix": [0.6, 0.7, 0.8, 0.1], "line": [0.61, 0.72, 0.83], "lora": [0.5]}
    made = report(
        [
            record(method, "lr:0.0005", draw, score, validation=0.9)
            for method, each in scores.items()
            for draw, score in enumerate(each)
        ]
    )
    heading, lora, prefix, line = made.tables[-1].rows
    assert heading[3:] == ["Validation", "Test", "Less prefix"]
    # At 2 degrees of freedom, the margin is 4.303 standard errors.
    assert line[2:] == ["line", "90.0 ±0.0", "72.0 (44.7 to 99.3)", "+2.0 (-0.5 to +4.5)"]
    assert (lora[4:], prefix[5]) == (["50.0", "-10.0"], "-")


def test_the_average_over_tasks_has_an_interval_over_the_draws_that_all_have(report):
    scores = {"sst2": [0.6, 0.7, 0.8, 0.1], "rte": [0.4, 0.5, 0.6]}
    made = report(
        [
            record("prefix", "lr:0.0005", draw, score, task=task)
            for task, each in scores.items()
            for draw, score in enumerate(each)
        ]
    )
    average = made.tables[-1].rows[-1]
    assert (average[0], average[4]) == ("Average", "60.0 (35.2 to 84.8)")


def test_e2e_compares_each_method_with_lora_seed_by_seed(tmp_path):
    found = []
    for method, scores in {"lora": [0.4, 0.5, 0.6, 0.9], "prefix": [0.41, 0.52, 0.63]}.items():
        for seed, score in enumerate(scores):
            found.append(each := record(method, "", 0, score))
            each.place["seed"], each.result["signature"] = seed, ""
            each.settings.update(rows={"train": [9]}, arguments={"num_beams": 10})
    _, lora, prefix = E2E.report(found, Records(tmp_path), "").tables[0].rows
    assert (lora[3], lora[-1], prefix[-1]) == ("4", "-", "+2.0 (-0.5 to +4.5)")


def test_a_fit_with_no_validation_score_is_still_tabled(report):
    assert report([record("auto", "", 0, 0.5, validation=None)]).tables[-1].rows[1][3] == "-"


def test_the_fits_notices_are_said_beside_the_table(report):
    found = [record("lora", "lr:0.0005", draw, 0.5) for draw in range(4)]
    for draw, each in enumerate(found):
        each.result["notices"] = ["Texts were cut.", f"Notice {draw}."]
    notes = report(found).notes
    assert "Notice in 4 fits: Texts were cut." in notes
    assert "The records hold 2 other notices." in notes


def test_the_interval_is_that_of_a_plain_bootstrap():
    random = np.random.default_rng(1)
    gaps = random.normal(size=10)
    means = random.choice(gaps, (50_000, 10)).mean(axis=1)
    assert interval(gaps) == pytest.approx(np.quantile(means, [0.025, 0.975]), abs=0.03)
    assert differs(gaps + 2) and differs(gaps - 2) and not differs(gaps - gaps.mean())
    assert not differs(gaps[:3] + 9) and not differs(np.zeros(10))


def test_the_test_is_paired_and_a_winner_beats_every_other_method():
    base = dict(enumerate(np.linspace(0.2, 0.8, 10)))
    above = {draw: score + 0.01 + draw / 1000 for draw, score in base.items()}
    noisy = {draw: score + 0.1 * (-1) ** draw for draw, score in base.items()}
    assert clear_winner({"base": base, "above": above}) == "above"
    assert clear_winner({"base": base, "above": above, "noisy": noisy}) is None


def test_the_whole_grid_is_printed_beside_the_paper_and_is_not_partial(report):
    methods = dict.fromkeys(PAPER + ABLATIONS)
    grids = {method: list(METHODS[method].grid()) for method in methods}
    found = [
        record(method, choice, draw, 0.5 + draw / 100 + 0.02 * (method == PAPER[-1]), 1, task, size)
        for method, draw, task, size in product(methods, range(10), TASKS, published.SIZES)
        for choice in grids[method]
    ]
    made = report(found)
    first, ablations, _ = made.tables
    assert "artial" not in str(made) and "Cut" not in str(made)
    place = first.rows.index(["50", "prefix-simplex", *["56.5 ±3.0*"] * 9])
    assert " ".join(first.rows[place + 1][2:]) == "36.6 66.6 80.1 54.3 0.8 61.1 80.0 52.2 54.0"
    assert ["500", "prefix: gain of the simplex", *["+2.0*"] * 9] in first.rows
    place = ablations.rows.index(["centroid-validation", *["54.5 ±3.0"] * 4])
    assert ablations.rows[place + 1][1:] == ["-2.0*"] * 4
    assert ablations.rows[place + 2][1:] == ["49.5", "56.0", "61.4", "67.8"]
    assert "cells have 9 to 10 of the paper's 10 draws" in str(report(found[1:]).notes)
    found[0].settings["data"]["cuts"]["max_epochs"] = 1
    assert report(found).tables[0].title.endswith("(partial)")


def test_a_partial_grid_says_what_it_lacks(report):
    made = report([record("prefix", "lr:0.0005", 0, 0.6, task=task) for task in ("sst2", "rte")])
    assert made.tables[0].title.endswith("(partial)")
    assert made.tables[0].rows[2] == ["", "  paper", "74.9", "52.6", f"{(74.9 + 52.6) / 2:.1f}"]
    notes = "\n".join(made.notes)
    assert "not run: MNLI, QNLI, QQP, CoLA, STS-B, MRPC, K=100, K=200, K=500, full," in notes
    assert "prefix was searched over lr:0.0005 alone" in notes
