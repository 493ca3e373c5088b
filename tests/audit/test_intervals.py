import numpy as np
import pytest
from scipy import optimize, stats

from simplextune.audit.intervals import Sample, Z, number_residual, share_residual

LEVEL = 2 * stats.norm.cdf(Z) - 1
ROWS = 200_000  # so many that the finite-population correction vanishes


def sampled(truth, predicted, rows):
    return Sample(truth, predicted[rows], np.full(len(rows), len(predicted) / len(rows)))


def share_intervals(truth, predicted, rows):
    extremes = predicted.min(axis=0), predicted.max(axis=0)
    return predicted.mean(axis=0) + share_residual(sampled(truth, predicted, rows), *extremes)


def mean_intervals(truth, predicted, rows):
    return predicted.mean(axis=0) + number_residual(sampled(truth, predicted, rows))


def without_a_model(counts, n, rows=ROWS):
    """The intervals for a column of each count."""
    truth = (np.arange(n)[:, None] < np.array(counts)).astype(float)
    return share_intervals(truth, np.broadcast_to(0.0, (rows, len(counts))), np.arange(n))


@pytest.mark.parametrize("count", [0, 35, 50, 70, 100])
def test_without_a_model_the_interval_is_scipys_wilson_interval(count):
    wilson = stats.binomtest(count, 100).proportion_ci(LEVEL, "wilson")
    assert without_a_model([count], 100)[1:, 0] == pytest.approx(wilson, abs=6e-4)


@pytest.mark.parametrize("n", [50, 100])
def test_a_rare_class_is_covered_at_every_share(n):
    _, low, high = without_a_model(range(n + 1), n, rows=50_000)
    for share in np.linspace(0.001, 0.08, 200):
        chances = stats.binom.pmf(range(n + 1), n, share)
        assert chances[(low <= share) & (share <= high)].sum() >= 0.94


@pytest.mark.parametrize(("missed", "added"), [(0, 0), (1, 0), (3, 9), (12, 12)])
def test_with_hard_predictions_the_interval_is_tangos_for_paired_proportions(missed, added):
    n, predicted = 100, (np.arange(ROWS) % 2).astype(float)[:, None]
    truth = predicted[:n].copy()
    truth[: 2 * missed : 2], truth[1 : 2 * added : 2] = 1, 0

    def statistic(gap):
        b = -missed - added + (2 * n - missed + added) * gap
        rate = (np.sqrt(b * b + 8 * n * added * gap * (1 - gap)) - b) / (4 * n)
        return (missed - added - n * gap) / np.sqrt(n * (2 * rate + gap * (1 - gap)))

    seen = (missed - added) / n
    low = optimize.brentq(lambda gap: statistic(gap) - Z, -0.9, seen - 1e-6)
    high = optimize.brentq(lambda gap: statistic(gap) + Z, seen + 1e-6, 0.9)
    found = share_intervals(truth, predicted, np.arange(n))[:, 0]
    assert found == pytest.approx(0.5 + np.array([seen, low, high]), abs=1e-4)


def test_a_large_sample_gives_the_normal_interval_of_the_residuals():
    random, n = np.random.default_rng(0), 3000
    predicted = random.random((ROWS, 1))
    truth = (random.random((n, 1)) < predicted[:n] ** 2).astype(float)
    residuals = (truth - predicted[:n])[:, 0]
    normal = stats.ttest_1samp(residuals, 0).confidence_interval(LEVEL) + predicted.mean()
    for intervals in (share_intervals, mean_intervals):
        assert intervals(truth, predicted, np.arange(n))[1:, 0] == pytest.approx(normal, abs=5e-4)


def test_a_sample_of_every_row_leaves_no_doubt():
    truth, predicted = np.array([[1.0], [0], [0], [0]]), np.array([[0.2], [0.9], [0.5], [0.1]])
    assert mean_intervals(truth, predicted, np.arange(4))[:, 0] == pytest.approx([0.25] * 3)
