import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from simplextune import summarize
from simplextune.errors import InputError, SimplextuneWarning

SHARES = [0.5, 0.3, 0.19, 0.01]
NAMES = np.array(["a", "b", "c", "d"])


def audit_of(truth, n=100, seed=0):
    rows = np.random.default_rng(seed).choice(len(truth), n, replace=False)
    return {row: truth[row] for row in rows}


def holds(interval, value):
    return interval["low"] <= value <= interval["high"]


def width(interval):
    return interval["high"] - interval["low"]


def test_the_result_is_plain_values_and_the_shares_add_up(classified):
    probabilities, truth = classified(SHARES, 3)
    found = summarize(probabilities, NAMES, audit_of(NAMES[truth], 300))
    assert json.loads(json.dumps(found)) == found
    assert list(found) == ["accuracy", "shares", "auto_accept"]
    assert list(found["shares"]) == ["a", "b", "c", "d"]
    assert sum(each["estimate"] for each in found["shares"].values()) == pytest.approx(1)
    assert holds(found["accuracy"], np.mean(probabilities.argmax(axis=1) == truth))
    kept = probabilities.max(axis=1) >= found["auto_accept"]["min_confidence"]
    assert found["auto_accept"]["share"] == kept.mean() > 0.5


@pytest.mark.parametrize("flaw", ["biased", "overconfident", "backwards", "one-hot"])
def test_the_intervals_hold_however_poor_the_model(classified, flaw):
    probabilities, truth = classified(SHARES, 2, rows=1000)
    probabilities = {
        "biased": probabilities * [0.1, 1, 1, 30],
        "overconfident": probabilities**20,
        "backwards": probabilities[:, ::-1],
        "one-hot": np.eye(4)[probabilities.argmax(axis=1)],
    }[flaw]
    probabilities = probabilities / probabilities.sum(axis=1, keepdims=True)
    runs = [summarize(probabilities, range(4), audit_of(truth, 50, seed)) for seed in range(60)]
    held = [holds(run["shares"][k], np.mean(truth == k)) for run in runs for k in range(4)]
    assert np.mean(held) > 0.92


def test_a_good_model_narrows_the_intervals_even_if_its_probabilities_are_flat(classified):
    probabilities, truth = classified(SHARES, 3)
    flat = probabilities**0.1 / (probabilities**0.1).sum(axis=1, keepdims=True)
    useless, audit = np.full_like(flat, 0.25), audit_of(truth, 200)
    good, timid, alone = (
        width(summarize(each, range(4), audit)["shares"][0])
        for each in (probabilities, flat, useless)
    )
    assert timid == pytest.approx(good, rel=0.1)
    assert good < 0.6 * alone


def test_lists_of_labels_give_each_labels_share():
    random = np.random.default_rng(0)
    probabilities = random.beta([0.05, 0.2, 0.2, 0.6], 0.2, (2000, 4))
    truth = random.random((2000, 4)) < probabilities
    found = summarize(probabilities, NAMES, audit_of([list(NAMES[row]) for row in truth], 300))
    shares = [each["estimate"] for each in found["shares"].values()]
    assert shares == pytest.approx(truth.mean(axis=0), abs=0.035)
    assert holds(found["accuracy"], (truth == (probabilities >= 0.5)).all(axis=1).mean())


def test_numbers_give_a_mean_without_the_models_bias():
    random = np.random.default_rng(0)
    truth = random.normal(50, 10, 2000)
    found = summarize(truth + 5 + random.normal(0, 2, 2000), None, audit_of(truth))
    assert holds(found["mean"], truth.mean())
    assert width(found["mean"]) < 1.2  # 4 from the audit alone


def test_without_an_audit_the_shares_are_a_guess_with_no_interval():
    found = summarize([[0.9, 0.1], [0.6, 0.4], [0.8, 0.2], [0.3, 0.7]], "xy", {})
    assert found["shares"]["x"] == {"estimate": 0.75, "low": None, "high": None}
    assert found["accuracy"] is found["auto_accept"] is None


def test_a_label_that_the_model_lacks_is_a_mistake_and_has_a_share():
    with pytest.warns(SimplextuneWarning, match="'z'"):
        found = summarize([[1, 0], [0, 1]], "xy", pd.Series(["x", "z"]))
    assert found["accuracy"]["estimate"] == found["shares"]["z"]["estimate"] == 0.5


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"audit": {2: "x"}}, "rows are 0 to 1"),
        ({"audit": {-1: "x"}}, "rows are 0 to 1"),
        ({"audit": ["x", "y"]}, "must map"),
        ({"audit": {0: "x", 1: pd.NA}}, "no label for row 1"),
        ({"audit": {0: "x", 1: float("nan")}}, "no label for row 1"),
        ({"audit": {0: "x", 1: ["y"]}}, "mixes"),
        ({"audit": {0: 0}}, "None of the given labels"),
        ({"audit": pd.Series(["x", "x"], [0, 0])}, "more than once"),
        ({"classes": "xyz"}, "2 different classes"),
        ({"classes": None}, "one number a row"),
        ({"probabilities": [[2, -1], [0, 1]]}, "not logits"),
        ({"probabilities": [[np.nan, 1], [0, 1]]}, "missing"),
        ({"probabilities": [[0.9, 0.9], [0, 1]]}, "add up"),
        ({"probabilities": [0.2, 0.9]}, "shape"),
        ({"target_accuracy": 95}, "such as 0.95"),
    ],
)
def test_bad_arguments_are_named(changed, message):
    given = {"probabilities": [[1, 0], [0, 1]], "classes": "xy", "audit": {0: "x"}}
    with pytest.raises(InputError, match=message):
        summarize(**given | changed)


def test_torch_is_not_imported():
    code = "import sys; from simplextune import summarize; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
