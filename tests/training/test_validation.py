"""The estimate of the centroid's accuracy, and the logit offsets that keep class shares."""

import numpy as np
import pytest
from scipy.special import expit, logit, softmax

from simplextune.training.pseudo_labels import offsets_for_shares
from simplextune.training.validation import centroid_gain

LOGITS = np.random.default_rng(0).normal(size=(200, 4))


def test_the_gain_is_the_confidence_that_the_centroids_scale_adds():
    gain = centroid_gain(np.array([[3.0, 0.0], [0.0, 3.0]]), 0.8, 1.2)
    assert 0.8 + gain == pytest.approx(expit(1.2 * logit(0.8)))


@pytest.mark.parametrize("accuracy", [0.1, 0.25, 1.0])
def test_there_is_no_gain_at_chance_or_without_a_mistake(accuracy):
    assert centroid_gain(LOGITS, accuracy, 1.2) == 0


def test_offsets_give_the_wanted_shares():
    shares = np.array([0.7, 0.2, 0.1, 0.0])
    found = softmax(LOGITS + offsets_for_shares(LOGITS, shares), axis=1).mean(axis=0)
    assert found == pytest.approx(shares, abs=1e-4)
