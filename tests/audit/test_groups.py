import numpy as np
import pytest

from simplextune.audit.estimates import ScoredRows, estimate
from simplextune.audit.groups import estimate_groups, find_changes

THIRDS = np.split(np.arange(1800), 3)


def scored(probabilities, truth, audited=(), known=()):
    onehot, rows = np.eye(probabilities.shape[1], dtype=bool), np.arange(len(truth))
    return ScoredRows(
        probabilities,
        onehot[probabilities.argmax(axis=1)],
        probabilities.max(axis=1),
        onehot[truth],
        np.isin(rows, audited),
        np.isin(rows, known),
        exclusive=True,
    )


@pytest.fixture
def rising(classified):
    """Three groups, with class 0 rising from a fifth to a half in the last."""
    shares = [[0.2, 0.4, 0.4], [0.2, 0.4, 0.4], [0.5, 0.1, 0.4]]
    parts = [classified(each, 2.5, rows=600, seed=seed) for seed, each in enumerate(shares)]
    return [np.concatenate(each) for each in zip(*parts, strict=True)]


def test_known_rows_count_exactly_and_narrow_the_interval(rising):
    probabilities, truth = rising
    known = np.flatnonzero(truth == 1)  # as far from a random sample as can be
    audited = np.flatnonzero(truth != 1)[::10]
    found = estimate(scored(probabilities, truth, audited, known)).means[1]
    assert found["low"] == pytest.approx(np.mean(truth == 1))
    assert found["high"] < np.mean(truth == 1) + 0.04
    everything = estimate(scored(probabilities, truth, known=range(1800)))
    assert set(everything.means[0].values()) == {np.mean(truth == 0)}
    assert everything.accuracy is None


def test_each_group_has_its_own_interval_or_none_without_audited_rows(rising):
    probabilities, truth = rising
    rows = scored(probabilities, truth, audited=np.arange(600, 1800, 8))
    first, *others = estimate_groups(rows, THIRDS, estimate(rows))
    assert first.means[0]["low"] is first.accuracy is None
    for figures, members in zip(others, THIRDS[1:], strict=True):
        share = figures.means[0]
        assert share["low"] < np.mean(truth[members] == 0) < share["high"] < share["low"] + 0.2
        assert sum(mean["estimate"] for mean in figures.means) == pytest.approx(1)


def test_a_real_change_is_found_in_its_group_and_classes(rising):
    changes = find_changes(scored(*rising), THIRDS, in_order=True)
    assert [(x.group, x.column, x.after > x.before) for x in changes] == [
        (2, 0, True),
        (2, 1, False),
    ]
    against_the_rest = find_changes(scored(*rising), THIRDS, in_order=False)
    assert (2, 0) in [(x.group, x.column) for x in against_the_rest]


def test_random_groups_rarely_differ_beyond_chance(rising):
    rows, random = scored(*rising), np.random.default_rng(0)
    splits = (np.split(random.permutation(1800), 4) for _ in range(60))
    assert sum(bool(find_changes(rows, members, in_order=True)) for members in splits) <= 5


def test_a_change_in_a_mean_is_found():
    numbers = np.random.default_rng(0).normal(size=(1800, 1)) + (np.arange(1800) >= 600)[:, None]
    nothing = np.zeros(1800, bool)
    rows = ScoredRows(numbers, numbers, None, numbers, nothing, nothing, exclusive=False)
    assert [change.group for change in find_changes(rows, THIRDS, in_order=True)] == [1]
