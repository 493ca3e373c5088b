import numpy as np
import pytest
from scipy.special import softmax


@pytest.fixture
def classified():
    """A function that makes a file's probabilities, which are calibrated, and its true classes."""

    def make(shares, separation, rows=2000, seed=0):
        random = np.random.default_rng(seed)
        truth = random.choice(len(shares), rows, p=shares)
        evidence = random.normal(size=(rows, len(shares))) + separation * np.eye(len(shares))[truth]
        return softmax(separation * evidence + np.log(shares), axis=1), truth

    return make
