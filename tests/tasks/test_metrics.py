import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as reference

from simplextune.tasks import metrics


def test_class_scores_of_a_worked_example():
    probabilities = np.array([[0.95, 0.05], [0.95, 0.05], [0.25, 0.75], [0.0, 1.0]])
    codes = np.array([0, 1, 1, 1])
    assert metrics.class_scores(codes, probabilities) == pytest.approx(
        {
            "accuracy": 3 / 4,
            "macro_f1": (2 / 3 + 4 / 5) / 2,
            "log_loss": reference.log_loss(codes, probabilities),
            # The top bin is 2.9 sure and right twice. The other is 0.75 sure and right once.
            "calibration_error": (0.9 + 0.25) / 4,
        }
    )


def test_a_class_that_the_model_lacks_is_a_costly_mistake():
    scores = metrics.class_scores(np.array([-1]), np.array([[0.1, 0.9]]))
    assert scores["accuracy"] == 0
    assert 10 < scores["log_loss"] < np.inf


def test_confidence_that_is_true_has_no_calibration_error():
    random = np.random.default_rng(0)
    confidence = random.uniform(0.2, 1, 100_000)
    right = random.random(len(confidence)) < confidence
    assert metrics.calibration_error(confidence, right) < 0.01
    assert metrics.calibration_error(confidence - 0.2, right) == pytest.approx(0.2, abs=0.01)


def test_label_set_scores_of_a_worked_example():
    truth, predicted = np.array([[1, 0], [1, 1], [1, 0]]), np.array([[1, 0], [1, 0], [1, 1]])
    expected = {"micro_f1": 6 / 8, "macro_f1": 1 / 2, "accuracy": 1 / 3}
    assert metrics.label_set_scores(truth, predicted) == pytest.approx(expected)


def test_a_single_label_that_is_never_found_has_no_f1():
    truth = np.array([[1], [0], [0], [0]])
    expected = {"micro_f1": 0, "macro_f1": 0, "accuracy": 3 / 4}
    assert metrics.label_set_scores(truth, np.zeros_like(truth)) == expected


def test_number_scores_match_pandas_and_scikit_learn():
    truth, predicted = np.array([1.0, 2, 2, 7, 4]), np.array([0.5, 3, 1, 4, 4.5])
    frame = pd.DataFrame([truth, predicted]).T
    assert metrics.number_scores(truth, predicted) == pytest.approx(
        {
            "spearman": frame.corr("spearman").iat[0, 1],
            "pearson": frame.corr().iat[0, 1],
            "r2": 1 - np.mean((truth - predicted) ** 2) / truth.var(),
            "mean_absolute_error": reference.mean_absolute_error(truth, predicted),
            "root_mean_squared_error": reference.root_mean_squared_error(truth, predicted),
        }
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("truth", [[1], [1, 1], [0, 1]])
def test_one_row_or_a_constant_gives_a_finite_score_and_no_warning(truth):
    for metric in (metrics.CLASS_METRICS | metrics.NUMBER_METRICS).values():
        assert np.isfinite(metric(np.array(truth), np.ones(len(truth), int)))
