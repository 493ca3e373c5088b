import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simplextune.tasks import Classes, Numbers
from simplextune.tasks.pieces import combine_pieces, split_tokens


@given(
    st.lists(st.integers(10, 99), min_size=1, max_size=200),
    st.sampled_from([([], []), ([1], [2]), ([1, 5, 6], [2]), ([], [2])]),
    st.integers(6, 40),
)
def test_pieces_hold_every_token_once_each_in_its_frame(body, frame, length):
    start, end = frame
    pieces = split_tokens(start + body + end, start + end, length)
    inner = [piece[len(start) : len(piece) - len(end)] for piece in pieces]
    assert pieces == [start + each + end for each in inner]
    assert [token for each in inner for token in each] == body
    assert max(map(len, pieces)) <= length
    assert len(pieces) == -(-len(body) // (length - len(start + end)))


def test_one_clear_piece_outweighs_many_unclear_ones():
    scores = np.array([[0.2, 0.8], *[[0.55, 0.45]] * 9, [0.02, 0.98]])
    combined = combine_pieces(scores, np.r_[0, np.ones(10, int)], Classes(labels=[0, 1]))
    assert combined[0] == pytest.approx([0.2, 0.8]) and combined[1, 1] > 0.75
    assert scores[1:].mean(axis=0)[1] < 0.51


def test_the_number_of_a_text_is_the_mean_of_its_pieces():
    found = combine_pieces(
        np.array([[1.0], [-3], [5]]), np.array([0, 0, 1]), Numbers(mean=0, spread=1)
    )
    assert found.tolist() == [[-1], [5]]
