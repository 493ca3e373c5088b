"""How far a single answer can be taken at its word."""

from dataclasses import dataclass

import numpy as np

from simplextune.report.headline import wilson

THRESHOLDS = (0.0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
SHARES = (0.5, 0.8, 0.9, 1.0)
ROWS_PER_BIN = 20
MOST_BINS = 10


@dataclass
class Group:
    """Some of the rows, their share of all rows, and their accuracy with its 95% interval."""

    confidence: float
    rows: int
    share: float
    accuracy: float
    low: float
    high: float


def reliability(confidence: np.ndarray, right: np.ndarray) -> list[Group]:
    """Groups of equal size, each with its mean confidence. Equal widths would leave most empty."""
    bins = np.clip(len(right) // ROWS_PER_BIN, 1, MOST_BINS)
    groups = np.array_split(np.argsort(confidence, kind="stable"), bins)
    return [_group(confidence[rows].mean(), right[rows], len(right)) for rows in groups]


def coverage(confidence: np.ndarray, right: np.ndarray) -> list[Group]:
    """The rows that each `--min-confidence` keeps. One that changes nothing is left out."""
    groups: dict[int, Group] = {}
    for least in THRESHOLDS:
        if len(kept := right[confidence >= least]):
            groups.setdefault(len(kept), _group(least, kept, len(right)))
    return list(groups.values())


def tolerances(truth: np.ndarray, predicted: np.ndarray) -> list[tuple[float, float, float]]:
    """For some shares of the rows, the error they stay within: the model's, and the median's."""
    errors = np.abs([truth - predicted, truth - np.median(truth)])
    within = np.quantile(errors, SHARES, axis=1, method="inverted_cdf")
    return [(share, ours, guess) for share, (ours, guess) in zip(SHARES, within, strict=True)]


def _group(confidence: float, right: np.ndarray, total: int) -> Group:
    accuracy, rows = float(right.mean()), len(right)
    return Group(float(confidence), rows, rows / total, accuracy, *wilson(accuracy, rows))
