import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from simplextune.training.splits import NO_FOLD, assign_folds, hold_out

# (stratum, text). Copies of a text may disagree on their stratum, as labels in real files do.
ROWS = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 9)), min_size=1, max_size=30)
COUNTS = st.lists(st.integers(2, 30), min_size=1, max_size=5)
FOLDS, SHARES = st.integers(2, 7), st.floats(0.05, 0.95)
RANDOM = st.integers(0, 1000).map(np.random.default_rng)


def distinct_rows(counts):
    return np.repeat(np.arange(len(counts)), counts), np.arange(sum(counts))


@settings(max_examples=200)
@given(ROWS, FOLDS, RANDOM)
@example([(0, 0), (0, 1), (0, 2), (1, 0), (1, 2)], 2, np.random.default_rng(1))
@example([(1, 0), (0, 0), (0, 1), (1, 2)], 2, np.random.default_rng(0))
def test_folds_keep_copies_together_and_hide_no_stratum_from_a_vertex(rows, n_folds, random):
    strata, copies = np.array(rows).T
    folds = assign_folds(strata, copies, n_folds, random)
    assert set(folds) <= {NO_FOLD, *range(n_folds)}
    assert len(set(zip(copies, folds, strict=True))) == len(set(copies))
    for fold in range(n_folds):
        assert set(strata[folds != fold]) == set(strata)


@given(COUNTS, FOLDS, RANDOM)
def test_folds_are_even_in_all_and_in_each_stratum(counts, n_folds, random):
    strata, copies = distinct_rows(counts)
    folds = assign_folds(strata, copies, n_folds, random)
    for members in (folds, *(folds[strata == each] for each in range(len(counts)))):
        assert np.ptp(np.bincount(members, minlength=n_folds)) <= 1


@settings(max_examples=200)
@given(ROWS, SHARES, RANDOM)
def test_a_split_keeps_copies_together_and_trains_on_every_stratum(rows, share, random):
    strata, copies = np.array(rows).T
    held = hold_out(strata, copies, share, random)
    assert set(copies[held]).isdisjoint(copies[~held])
    assert set(strata[~held]) == set(strata)


@given(COUNTS, st.floats(0.05, 0.5), RANDOM)
def test_a_split_holds_out_its_share_of_each_stratum(counts, share, random):
    strata, copies = distinct_rows(counts)
    held = hold_out(strata, copies, share, random)
    assert held.sum() == pytest.approx(share * len(held), abs=0.501)
    assert np.bincount(strata, held) == pytest.approx(share * np.array(counts), abs=1)


def test_the_seed_decides_which_rows_are_held_out():
    rows = distinct_rows([20, 20])
    first, again, other = (hold_out(*rows, 0.3, np.random.default_rng(seed)) for seed in (0, 0, 1))
    assert first.tolist() == again.tolist() != other.tolist()
