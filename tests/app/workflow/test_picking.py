import numpy as np
import pytest

from simplextune.app.workflow.picking import doubt_of, pick_rows


def clusters(count=4, rows=40):
    """Row i is near axis i % count."""
    features = np.eye(count)[np.arange(rows) % count]
    features = features + np.random.default_rng(0).normal(0, 0.1, features.shape)
    return features / np.linalg.norm(features, axis=1, keepdims=True)


def test_with_no_doubts_each_kind_of_text_is_picked_once_and_none_that_is_decided():
    features = clusters()
    assert {row % 4 for row in pick_rows(features, None, features[:0], 4)} == {0, 1, 2, 3}
    assert {row % 4 for row in pick_rows(features, None, features[:2], 2)} == {2, 3}


def test_doubtful_rows_come_first_and_disputed_ones_before_them():
    features, rows = clusters(), np.arange(40)
    doubt = np.where(rows % 4 == 1, 0.9, 0.01)
    assert pick_rows(features, doubt, features[:0], 1)[0] % 4 == 1
    picks = pick_rows(features, doubt, features[:0], 3, disputed=np.isin(rows, [2, 3]))
    assert set(picks[:2]) == {2, 3} and picks[2] % 4 == 1


@pytest.mark.parametrize("count", [0, 7, 40, 99])
def test_no_row_is_picked_twice(count):
    features = np.ones((40, 1))
    picks = pick_rows(features, np.zeros(40), features[:0], count)
    assert len(picks) == len(set(picks)) == min(count, 40)


def test_picks_are_those_of_the_plain_greedy_search():
    features, doubt = clusters(6), np.random.default_rng(1).random(40)
    similarity, expected = features @ features.T, []

    def worth(rows):
        return doubt @ similarity[:, rows].max(axis=1, initial=0)

    for _ in range(8):
        expected.append(max(set(range(40)) - {*expected}, key=lambda x: worth([*expected, x])))
    assert pick_rows(features, doubt, features[:0], 8) == expected


def test_doubt_about_a_category_with_few_labels_counts_most():
    scores = np.array([[0.5, 0, 0.5], [0.5, 0.5, 0], [0.9, 0.1, 0], [1, 0, 0]])
    doubt = doubt_of(scores, labelled=np.array([20, 20, 1]))
    assert doubt[0] > doubt[1] > doubt[2] > doubt[3] == 0
