"""How far a text lies from the training texts: its cosine distance to the nearest class mean.

Embeddings have the shape (rows, texts of a row, width). For label sets and numbers, the strata of
the task take the place of classes.
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

# The "usual rows" are a sample of a fit's unlabelled rows, which later files are compared with.
MOST_USUAL_ROWS = 1000
FEWEST_USUAL_ROWS = 50
# With fewer rows on either side, the tests too often miss a new topic to say that there is none.
ENOUGH_ROWS = 500
# The share of rows that count as unfamiliar without drift, as the limit is the 95th percentile.
USUALLY_UNFAMILIAR = 0.05


@dataclass
class Novelty:
    """Drift: how a file compares with the usual rows, which are a fit's unlabelled rows."""

    unfamiliar_share: float  # the share of rows that are far from every class mean
    is_new: bool | None  # whether drift is statistically significant; None if that cannot be told
    rows: np.ndarray  # the indices of the new rows that were found, or else of the unfamiliar ones
    share: float  # the estimated share of such rows in the file, as a large file is sampled
    too_few: Literal["file", "usual"] | None = None  # the rows that were too few for the test

    @classmethod
    def untested(cls, unfamiliar: np.ndarray) -> Self:
        """The result without a drift test, for a model fitted with too few unlabelled rows."""
        share = float(unfamiliar.sum() / max(len(unfamiliar), 1))
        return cls(share, None, np.flatnonzero(unfamiliar), share)


def class_means(embeddings: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """The mean direction of each stratum's embeddings, as unit vectors of shape (strata, width)."""
    return _unit(_sums(_unit(embeddings).mean(axis=1), strata)[0])


def distances(embeddings: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Each row's cosine distance to the nearest of the class means."""
    cosines = _directions(embeddings) @ means.T
    return np.maximum(1 - cosines.max(axis=1), 0).astype(np.float64)


def usual_distances(embeddings: np.ndarray, strata: np.ndarray) -> tuple[float, float]:
    """The median and 95th percentile of the rows' cosine distances to the nearest class mean.

    Each row is left out of its own class's mean.
    """
    directions = _directions(embeddings)
    sums, codes = _sums(directions, strata)
    cosines = directions @ _unit(sums).T
    cosines[np.arange(len(codes)), codes] = (directions * _unit(sums[codes] - directions)).sum(1)
    median, far = np.quantile(np.maximum(1 - cosines.max(axis=1), 1e-6), [0.5, 0.95])
    return float(median), float(far)


def _directions(embeddings: np.ndarray) -> np.ndarray:
    return _unit(_unit(embeddings).mean(axis=1))


def _sums(vectors: np.ndarray, strata: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sum of each stratum's vectors, and the index of each row's sum."""
    present, codes = np.unique(strata, return_inverse=True)
    sums = np.zeros((len(present), vectors.shape[1]), vectors.dtype)
    np.add.at(sums, codes, vectors)
    return sums, codes


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
