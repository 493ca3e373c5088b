"""The report's figures, against scikit-learn, SciPy and simulation."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics
from sklearn.dummy import DummyClassifier

from simplextune.app.report import model_report as report
from simplextune.app.report.charts import Axis
from simplextune.app.report.evidence import wilson
from simplextune.app.report.model_report import headline, render

TASKS = ["classify", "multilabel", "regress"]


def sample(task, rows, noise, seed=0):
    """A truth, and predictions of which about a share `noise` are drawn afresh."""
    random = np.random.default_rng(seed)
    truth, other = {
        "classify": lambda: random.choice(4, (2, rows), p=[0.5, 0.2, 0.2, 0.1]),
        "multilabel": lambda: (random.random((2, rows, 4)) < [0.5, 0.3, 0.2, 0.1]).astype(int),
        "regress": lambda: random.normal(size=(2, rows)),
    }[task]()
    return truth, np.where(random.random(rows) < noise, other.T, truth.T).T


@pytest.mark.parametrize(("right", "rows"), [(0, 1), (0, 9), (7, 10), (50, 50), (811, 1000)])
def test_interval_of_a_share_is_scipys(right, rows):
    expected = stats.binomtest(right, rows).proportion_ci(method="wilson")
    assert wilson(right, rows) == pytest.approx(tuple(expected), abs=1e-6)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.slow
def test_interval_holds_the_true_score_and_is_not_idly_wide(evidence_of, task):
    def of(rows, seed):
        return headline(evidence_of(*sample(task, rows, 0.4, seed), frozen={}))

    true, found = of(20_000, 0).value, [of(60, seed) for seed in range(1, 121)]
    assert np.mean([each.low <= true <= each.high for each in found]) >= 0.88
    needed = 2 * 1.96 * np.std([each.value for each in found])
    assert np.mean([each.high - each.low for each in found]) < 1.4 * needed


@pytest.mark.parametrize("task", TASKS)
def test_perfect_score_on_few_rows_is_not_called_certain(evidence_of, task):
    found = headline(evidence_of(*sample(task, 8, 0)))
    assert found.value == pytest.approx(1) and found.low < 0.95


def test_guesses_score_as_constant_predictions_do(evidence_of):
    truth, predicted = sample("classify", 50, 0.3)
    expected = DummyClassifier().fit(truth, truth).score(truth, truth)
    assert headline(evidence_of(truth, predicted)).guess == expected
    truth, predicted = sample("multilabel", 50, 0.3)
    expected = metrics.f1_score(truth, [[1, 0, 0, 0]] * 50, average="micro")
    assert headline(evidence_of(truth, predicted)).guess == pytest.approx(expected)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    ("ours", "theirs", "verdict"),
    [
        (0.1, 0.7, "beats frozen"),
        (0.7, 0.1, "is worse than frozen"),
        (0.3, 0.3, "is level with frozen"),
    ],
)
def test_only_a_clear_gap_is_called_a_win_or_a_loss(evidence_of, task, ours, theirs, verdict):
    (truth, predicted), frozen = sample(task, 100, ours, 1), sample(task, 100, theirs, 1)[1]
    paired = evidence_of(truth, predicted, frozen)
    assert verdict in headline(paired).verdicts[1]
    assert verdict in headline(evidence_of(truth, predicted, paired.frozen_scores)).verdicts[1]


@pytest.mark.parametrize("task", TASKS)
def test_gap_of_one_row_could_be_chance(evidence_of, task):
    truth, frozen = sample(task, 60, 0.4)
    worst = np.abs(truth - frozen).reshape(60, -1).sum(axis=1).argmax()
    predicted = frozen.copy()
    predicted[worst] = truth[worst]
    paired = evidence_of(truth, predicted, frozen)
    for evidence in (paired, evidence_of(truth, predicted, paired.frozen_scores)):
        verdict = headline(evidence).verdicts[1]
        assert "is ahead of frozen" in verdict and "could be chance" in verdict


@pytest.mark.parametrize(("won", "lost"), [(4, 0), (8, 0), (12, 6), (20, 5)])
def test_gap_is_clear_where_the_sign_test_says_so(evidence_of, won, lost):
    ours, theirs = [0] * won + [1] * lost + [0] * 70, [1] * won + [0] * lost + [0] * 70
    found = headline(evidence_of([0] * len(ours), ours, theirs))
    assert found.frozen_gap_is_clear == (stats.binomtest(won, won + lost).pvalue < 0.05)


@pytest.mark.parametrize("task", TASKS)
def test_score_without_the_training_rows_is_that_of_the_rest(evidence_of, task):
    truth, predicted = sample(task, 40, 0.5)
    found = headline(evidence_of(truth, predicted, trained_on=np.arange(40) < 15))
    assert found.on_new_rows == pytest.approx(
        headline(evidence_of(truth[15:], predicted[15:])).value
    )


@pytest.mark.parametrize("task", ["classify", "multilabel"])
def test_labels_have_scikit_learns_figures_and_the_weakest_is_first(evidence_of, task):
    truth, predicted = sample(task, 80, 0.4)
    precision, recall, f1, rows = metrics.precision_recall_fscore_support(truth, predicted)
    found = [
        (x.name, x.precision, x.recall, x.rows)
        for x in report.by_label(evidence_of(truth, predicted))
    ]
    assert found == [(f"label {i}", precision[i], recall[i], rows[i]) for i in f1.argsort()]


def test_class_without_rows_or_predictions_has_no_figure(evidence_of):
    results = report.by_label(evidence_of([1, 1, 2], [1, 1, 1], labels=["a", "b", "c"]))
    found = [(each.name, each.precision, each.recall) for each in results]
    assert found == [("a", None, None), ("c", None, 0), ("b", 2 / 3, 1)]


def test_only_a_clear_excess_of_a_label_is_named(evidence_of, manifest):
    truth = [0] * 10 + [1] * 30
    excess, slight = (evidence_of(truth, [0] * n + [1] * (40 - n)) for n in (25, 13))
    assert report.over_predicted(excess).name == "label 0"
    assert report.over_predicted(slight) is None
    top = render(excess, manifest, "m", ["t.csv"]).partition('id="score"')[0]
    assert "label 0</bdi> too often" in top and "62% of these rows" in top


@pytest.mark.parametrize(("highest", "advised"), [(0.95, ["0.8"]), (0.55, ["0.5"]), (0.25, [])])
def test_advised_threshold_is_one_that_some_row_reaches(evidence_of, manifest, highest, advised):
    evidence = evidence_of([0, 1] * 10, [0] * 20, confidence=np.linspace(0.1, highest, 20))
    assert re.findall(r"min-confidence ([\d.]+)", render(evidence, manifest, "m", [])) == advised


def test_most_confused_classes_come_in_whole_pairs(evidence_of):
    truth, predicted = [5, 5, 5, 0, 0, 2, 1], [2, 2, 2, 1, 1, 3, 1]
    matrix = evidence_of(truth, predicted).confusion()
    assert (matrix == metrics.confusion_matrix(truth, predicted, labels=range(6))).all()
    assert report.mix_ups(matrix) == [(5, 2, 3), (0, 1, 2), (2, 3, 1)]
    assert report.most_confused(matrix, 3) == [5, 2, 3]


def test_worst_mistakes_are_the_surest_or_the_largest(evidence_of):
    def worst(*arguments, **options):
        mistakes = report.worst_mistakes(evidence_of(*arguments, **options), 2)
        return [(each.text, each.label, each.prediction, each.size) for each in mistakes]

    assert worst([0, 0, 1, 1], [1, 0, 0, 0], confidence=[0.6, 0.99, 0.9, 0.7]) == [
        ("text 2", "label 1", "label 0", "90%"),
        ("text 3", "label 1", "label 0", "70%"),
    ]
    assert worst([[1, 1], [0, 1]], [[0, 0], [0, 1]]) == [
        ("text 0", "label 0|label 1", "none", "55%")
    ]
    assert worst([1.0, 2.0, 3.0], [1.5, 2.0, 0.0])[0] == ("text 2", "3", "0", "3")


def test_each_line_of_coverage_is_what_that_threshold_keeps():
    confidence, right = np.array([0.55, 0.65, 0.8, 0.85]), np.array([False, True, False, True])
    found = [(x.confidence, x.share, x.accuracy) for x in report.coverage(confidence, right)]
    assert found == [(0, 1, 0.5), (0.6, 0.75, 2 / 3), (0.7, 0.5, 0.5)]


def test_honest_confidence_lies_on_the_diagonal_and_inflated_below_it():
    confidence, luck = np.random.default_rng(0).uniform([[0.3], [0]], 1, (2, 20_000))
    honest, inflated = (report.reliability(confidence, luck < confidence - x) for x in (0, 0.2))
    assert sum(group.rows for group in honest) == 20_000
    assert all(abs(group.accuracy - group.confidence) < 0.04 for group in honest)
    assert all(group.high < group.confidence for group in inflated)


def test_tolerance_holds_for_its_share_of_the_rows():
    truth, predicted = sample("regress", 50, 1)
    for share, ours, guess in report.tolerances(truth, predicted):
        assert np.mean(abs(truth - predicted) <= ours) == share
        assert np.mean(abs(truth - np.median(truth)) <= guess) == share


@given(st.integers(-(10**6), 10**6), st.integers(0, 10**4), st.integers(-9, 9))
def test_axis_takes_in_both_ends_with_few_distinct_ticks(start, length, power):
    low, high = start * 10.0**power, (start + length) * 10.0**power
    axis = Axis.around("", low, high)
    assert -1e-6 <= axis.along(low) <= axis.along(high) <= 1 + 1e-6
    assert 2 <= len(set(map(axis.spell, axis.ticks))) == len(axis.ticks) <= 7


def test_a_fits_report_shows_the_fits_own_score_and_interval(evidence_of, manifest):
    hard = evidence_of([0, 1] * 10, [0] * 20, frozen={}, validated=(0.7, 0.45, 0.88))
    assert headline(hard).summary == "Accuracy is 70.0% (95% interval: 45.0% to 88.0%)."
    assert "weighs them" in render(hard, manifest, "m", [])
    assert "weighs them" not in render(evidence_of([0, 1] * 10, [0] * 20), manifest, "m", [])
