"""Accuracy by confidence, and for numbers the size of the errors."""

from dataclasses import dataclass

import numpy as np

from simplextune.app.report.headline import wilson

THRESHOLDS = (0.0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
SHARES = (0.5, 0.8, 0.9, 1.0)
ROWS_PER_BIN = 20
MOST_BINS = 10


@dataclass
class ConfidenceGroup:
    """The rows at some confidence: their share of all rows, and their accuracy's 95% interval."""

    confidence: float
    rows: int
    share: float
    accuracy: float
    low: float
    high: float


def reliability(confidence: np.ndarray, right: np.ndarray) -> list[ConfidenceGroup]:
    """A reliability diagram's bins, with equal counts, since equal widths leave most empty."""
    bins = np.clip(len(right) // ROWS_PER_BIN, 1, MOST_BINS)
    groups = np.array_split(np.argsort(confidence, kind="stable"), bins)
    return [_group(confidence[rows].mean(), right[rows], len(right)) for rows in groups]


def coverage(confidence: np.ndarray, right: np.ndarray) -> list[ConfidenceGroup]:
    """Coverage and accuracy at each threshold, except one that keeps the same rows as the last."""
    groups: dict[int, ConfidenceGroup] = {}
    for least in THRESHOLDS:
        if len(kept := right[confidence >= least]):
            groups.setdefault(len(kept), _group(least, kept, len(right)))
    return list(groups.values())


def example_threshold(groups: list[ConfidenceGroup]) -> float | None:
    """Of the thresholds in `coverage`, which all keep some rows, the one nearest to 80%."""
    thresholds = [group.confidence for group in groups if group.confidence]
    return min(thresholds, key=lambda threshold: abs(threshold - 0.8), default=None)


def tolerances(truth: np.ndarray, predicted: np.ndarray) -> list[tuple[float, float, float]]:
    """Quantiles of the absolute error, as (share of rows, the model's, a constant guess's)."""
    errors = np.abs([truth - predicted, truth - np.median(truth)])
    within = np.quantile(errors, SHARES, axis=1, method="inverted_cdf")
    return [(share, ours, guess) for share, (ours, guess) in zip(SHARES, within, strict=True)]


def _group(confidence: float, right: np.ndarray, total: int) -> ConfidenceGroup:
    accuracy, rows = float(right.mean()), len(right)
    return ConfidenceGroup(
        float(confidence), rows, rows / total, accuracy, *wilson(right.sum(), rows)
    )
