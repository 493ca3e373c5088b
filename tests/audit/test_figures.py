from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simplextune.audit.estimates import Mean, ScoredRows, Shares
from simplextune.audit.figures import (
    Accuracy,
    Grouping,
    Level,
    breakdowns,
    find_changes,
    whole_figures,
)

THIRD = np.arange(1800) // 600


def scored(scores, truth, audited=(), known=(), strata=None):
    rows = np.arange(len(truth))
    truth = np.eye(scores.shape[1])[truth] if truth.ndim == 1 else truth.astype(float)
    strata = 0 * rows if strata is None else strata
    return ScoredRows(scores, truth, np.isin(rows, audited), np.isin(rows, known), strata, rows < 0)


def grouping(codes, in_order=False):
    names = np.unique(codes).tolist()
    previous = dict(zip(names[1:], names, strict=False)) if in_order else None
    return Grouping(["g"], {name: codes == name for name in names}, previous)


def compared(estimator, accuracy, groupings):
    level = Level(
        [], whole_figures(estimator, accuracy), breakdowns(estimator, accuracy, groupings)
    )
    find_changes([(estimator, level)])
    return level.whole, *level.breakdowns


def figures(rows, *groupings, exclusive=True):
    shares, top = Shares(rows, exclusive), rows.scores.max(axis=1)
    accuracy = Accuracy(rows, rows.scores == top[:, None], top, 0.8)
    return compared(shares, accuracy, groupings)


def estimates(intervals):
    return np.array([each["estimate"] for each in intervals])


def holds(intervals, values):
    return [x["low"] <= value <= x["high"] for x, value in zip(intervals, values, strict=True)]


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
    found = figures(scored(probabilities, truth, audited, known))[0].means[1]
    assert found["low"] == pytest.approx(np.mean(truth == 1))
    assert found["high"] < np.mean(truth == 1) + 0.04
    (everything,) = figures(scored(probabilities, truth, known=range(1800)))
    assert set(everything.means[0].values()) == {np.mean(truth == 0)}
    assert everything.accuracy is None


def test_a_stratum_keeps_the_figures_that_it_has_alone(rising):
    probabilities, truth = rising
    audited = np.r_[np.arange(0, 600, 5), np.arange(1200, 1800, 20)]
    whole, found = figures(scored(probabilities, truth, audited, strata=THIRD), grouping(THIRD))
    (alone,) = figures(scored(probabilities[:600], truth[:600], audited))
    first, second, _ = found.groups.values()
    assert first.counts == alone.counts and first.auto_accept == alone.auto_accept
    pairs = zip([*first.means, first.accuracy], [*alone.means, alone.accuracy], strict=True)
    assert all(ours == pytest.approx(theirs) for ours, theirs in pairs)
    # Nothing is known of the second third, so it might hold any category.
    assert second.is_guess and second.accuracy is whole.auto_accept is None
    assert all(x["high"] - x["low"] > 1 / 3 for x in whole.means)


def test_unequal_audits_are_weighed_by_the_rows_that_they_stand_for(rising):
    (_, truth), random, held = rising, np.random.default_rng(0), []
    useless, true = np.full((1800, 3), 1 / 3), np.bincount(truth) / 1800
    for _ in range(100):
        audited = [600 * i + random.permutation(600)[:n] for i, n in enumerate([20, 20, 160])]
        shares = Shares(scored(useless, truth, np.concatenate(audited), strata=THIRD), True)
        held += holds(whole_figures(shares, None).means, true)
    assert np.mean(held) >= 0.94


def test_a_groups_interval_holds_where_the_model_misses_its_category(rising):
    (probabilities, truth), random, held = rising, np.random.default_rng(0), []
    probabilities[1200:] = probabilities[:600]
    for _ in range(50):
        rows = scored(probabilities, truth, random.permutation(1800)[:100])
        for name, group in breakdowns(Shares(rows, True), None, [grouping(THIRD)])[
            0
        ].groups.items():
            held += holds(group.means, rows.truth[name == THIRD].mean(axis=0))
    assert np.mean(held) >= 0.94


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.integers(1, 80), st.integers(2, 6), st.booleans())
def test_counts_and_shares_add_up_over_groups_and_categories(seed, size, width, exclusive):
    random = np.random.default_rng(seed)
    scores = random.dirichlet(np.full(width, 0.3), size)
    truth = random.integers(width, size=size) if exclusive else random.random((size, width)) < 0.2
    use, codes = random.random(size) * 2 * random.random(), random.integers(4, size=(2, size))
    strata = np.unique(codes[0] * (seed % 2), return_inverse=True)[1]
    rows = scored(scores, truth, np.flatnonzero(use < 0.1), np.flatnonzero(use > 0.9), strata)
    overlapping = Grouping(["g"], {"all": use >= 0, "some": use >= np.median(use)})
    whole, *found = figures(rows, *map(grouping, codes), overlapping, exclusive=exclusive)
    for each in found[:2]:
        groups = each.groups.values()
        assert (sum(estimates(x.counts) for x in groups) == estimates(whole.counts)).all()
        totals = sum(x.rows * estimates(x.means) for x in groups)
        assert totals == pytest.approx(size * estimates(whole.means), abs=1e-3)
    for group in [whole, *(x for each in found for x in each.groups.values())]:
        counts = estimates(group.counts)
        assert (
            counts.min() >= 0 and (counts <= np.minimum(estimates(whole.counts), group.rows)).all()
        )
        assert group.is_guess or all(holds(group.means, estimates(group.means)))
    for group in [whole, *found[0].groups.values()] if exclusive else []:
        assert estimates(group.counts).sum() == group.rows
        assert estimates(group.means).sum() == pytest.approx(1, abs=1e-3)


def test_a_real_change_is_found_and_is_given_in_the_groups_own_figures(rising):
    rows = scored(*rising, audited=np.arange(0, 1800, 6))
    found = figures(rows, grouping(THIRD, in_order=True))[1]
    assert [(x.group, x.column, x.after > x.before) for x in found.changes] == [
        (2, 0, True),
        (2, 1, False),
    ]
    shown = [found.groups[name].means[0]["estimate"] for name in (1, 2)]
    assert [found.changes[0].before, found.changes[0].after] == shown
    assert figures(rows, grouping(THIRD))[1].direction(2, 0) == 1


def test_a_difference_that_the_model_misses_is_found_or_is_not_denied():
    service = np.arange(400) >= 103
    truth = np.isin(np.arange(400), [*range(12), *range(200, 205)]).astype(int)
    blind = np.tile([0.97, 0.03], (400, 1))

    def differs(**labelled):
        return figures(scored(blind, truth, **labelled), grouping(service))[1].differs

    assert differs(known=range(400)) is True
    assert differs(audited=range(0, 400, 4)) is differs() is None
    alike = scored(blind, np.arange(400) % 2, known=range(400))
    assert figures(alike, grouping(service))[1].differs is False


def test_a_difference_in_the_models_answers_alone_is_rarely_claimed(rising):
    random, claims = np.random.default_rng(0), 0
    for _ in range(60):
        truth = random.choice(3, 1800, p=[0.6, 0.37, 0.03])
        biased = np.eye(3)[np.where(THIRD == 2, 0, truth)]
        rows = scored(biased, truth, random.permutation(1800)[:300])
        claims += bool(compared(Shares(rows, True), None, [grouping(THIRD)])[1].changes)
    assert claims <= 5


def test_a_change_in_a_mean_is_found():
    numbers = np.random.default_rng(0).normal(size=(1800, 1)) + (THIRD > 0)[:, None]
    mean = Mean(scored(numbers + 3, numbers, audited=range(0, 1800, 20)))
    _, found = compared(mean, None, [grouping(THIRD, in_order=True)])
    assert [change.group for change in found.changes] == [1]
    assert found.groups[2].means[0]["estimate"] == pytest.approx(numbers[1200:].mean())


def test_with_no_audit_typical_labels_or_another_stratums_audit_correct_the_guess(classified):
    probabilities, truth = classified([0.35, 0.35, 0.3], 1.5)
    biased = probabilities * [6, 1, 1] / (probabilities @ [6, 1, 1])[:, None]
    trained = scored(np.r_[np.eye(3)[truth[:200]], biased[200:]], truth, known=range(200))
    beside = scored(biased, truth, audited=range(200), strata=(np.arange(2000) >= 400) * 1)

    def error(rows):
        return abs(figures(rows)[0].means[0]["estimate"] - np.mean(truth == 0))

    assert error(trained) > 0.15
    assert error(replace(trained, typical=trained.known)) < 0.05 > error(beside)
