"""Which unlabelled rows are trained on, and with which label."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import product

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize

SEED_ROWS = 8
NEIGHBOURS = 8
# An edge's weight is this power of its cosine, so that distant rows cannot outvote a rare class.
SIMILARITY_POWER = 3
# In each round of propagation, a row takes this share of its logits from its neighbours.
NEIGHBOURS_WEIGHT = 0.8
PROPAGATION_ROUNDS = 10
# EM's estimate of the class shares drifts where a model is biased, so it is stopped early.
SHARE_ROUNDS = 3
# Each class counts as if it had this many more rows, so that no share is zero.
SHARE_PRIOR_ROWS = 2.0
SCALING_ROUNDS = 50


def most_confident(logits: np.ndarray, code: int, count: int) -> np.ndarray:
    """The indices of up to `count` rows that are predicted as `code`, by the widest margin."""
    margins = margin_of(logits, code)
    best = np.argsort(-margins, kind="stable")[:count]
    return best[margins[best] >= 0]


def seed_rows(
    logits: np.ndarray, codes: Iterable[int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The most confident unlabelled rows for each of `codes`, as examples of those classes.

    `logits` have the shape (vertices, rows, classes). Each vertex chooses by its own logits, so its
    held-out fold does not leak into it. Returns the rows' indices, classes and vertex mask.
    """
    masks: dict[tuple[int, int], np.ndarray] = defaultdict(lambda: np.zeros(len(logits), bool))
    for code, (vertex, own) in product(codes, enumerate(logits)):
        for index in most_confident(own, code, SEED_ROWS):
            masks[index, code][vertex] = True
    indices, classes = np.array(list(masks), int).reshape(-1, 2).T
    return indices, classes, np.array(list(masks.values()), bool).reshape(-1, len(logits))


def margin_of(logits: np.ndarray, code: int) -> np.ndarray:
    """Each row's logit for a class, less the highest of its other logits."""
    return logits[:, code] - np.delete(logits, code, axis=1).max(axis=1)


def propagate(logits: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Label propagation (Zhou et al., 2004) of logits over the rows' nearest neighbours.

    Averaging shrinks the logits, so they are scaled back to their mean confidence.
    """
    count = min(NEIGHBOURS, len(features) - 1)
    graph = kneighbors_graph(features, count, mode="distance", metric="cosine")
    graph.data = (1 - graph.data).clip(1e-3) ** SIMILARITY_POWER
    graph = normalize(graph + graph.T, norm="l1")
    smoothed = logits
    for _ in range(PROPAGATION_ROUNDS):
        smoothed = (1 - NEIGHBOURS_WEIGHT) * logits + NEIGHBOURS_WEIGHT * (graph @ smoothed)
    return scale_for_confidence(smoothed, mean_confidence(logits)) * smoothed


def choose_pseudo_labels(logits: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the most confident `share` of each class's rows, and their classes."""
    codes = logits.argmax(axis=1)
    chosen = [
        most_confident(logits, code, round(share * count))
        for code, count in enumerate(np.bincount(codes))
    ]
    indices = np.concatenate(chosen)
    return indices, codes[indices]


def log_share_offsets(logits: np.ndarray) -> np.ndarray:
    """Logit offsets that adapt a model trained on balanced classes to these rows' class shares.

    `logits` are calibrated. The shares come from expectation maximisation (Saerens et al., 2002).
    """
    offsets = np.zeros(logits.shape[1])
    for _ in range(SHARE_ROUNDS):
        counts = softmax(logits + offsets, axis=1).sum(axis=0) + SHARE_PRIOR_ROWS
        offsets = np.log(counts / counts.mean())
    return offsets


def offsets_for_shares(logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Logit offsets that make `shares` the mean of the rows' probabilities (iterative scaling)."""
    offsets, tiny = np.zeros(logits.shape[1]), 1e-12
    for _ in range(SCALING_ROUNDS):
        offsets += np.log((shares + tiny) / (softmax(logits + offsets, axis=1).mean(axis=0) + tiny))
    return offsets


def offset_for_share(logits: np.ndarray, code: int, share: float) -> float:
    """What to add to one class's logit, so that it is predicted for `share` of these rows."""
    return -float(np.quantile(margin_of(logits, code), 1 - share))


def mean_confidence(logits: np.ndarray) -> float:
    """The mean of the rows' top probabilities."""
    return float(softmax(logits, axis=1).max(axis=1).mean())


def scale_for_confidence(logits: np.ndarray, confidence: float) -> float:
    """The factor on `logits` that makes their mean top probability `confidence`. 1 if none does."""

    def gap(factor: float) -> float:
        return mean_confidence(factor * logits) - confidence

    low, high = 0.02, 50.0
    return brentq(gap, low, high) if gap(low) < 0 < gap(high) else 1.0
