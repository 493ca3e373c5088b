"""Scores of predictions against the truth, and how they are written for a reader.

Higher is better, except for errors and losses.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

Metric = Callable[[np.ndarray, np.ndarray], float]

_BINS = 10
_SHARES = {"accuracy", "macro_f1", "micro_f1", "f1", "calibration_error", "exact_match"}
_ERRORS = {"mean_absolute_error", "root_mean_squared_error"}


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over bins of equal width (ECE)."""
    bin_of_row = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    gaps = np.bincount(bin_of_row, weights=confidence - correct)
    return float(np.abs(gaps).sum() / len(confidence))


def log_loss(codes: np.ndarray, probabilities: np.ndarray) -> float:
    """The mean of -log p(true class). A class that the model does not know has code -1."""
    true = np.where(codes >= 0, probabilities[np.arange(len(codes)), codes], 0.0)
    return float(-np.log(np.clip(true, 1e-12, 1.0)).mean())


def _sklearn(name: str, truth: np.ndarray, predicted: np.ndarray, **options: Any) -> float:
    return float(getattr(import_module("sklearn.metrics"), name)(truth, predicted, **options))


def _accuracy(truth: np.ndarray, predicted: np.ndarray) -> float:
    return _sklearn("accuracy_score", truth, predicted)


def _f1(average: str) -> Metric:
    return lambda truth, predicted: _sklearn(
        "f1_score", truth, predicted, average=average, zero_division=0
    )


def _label_f1(axis: int | None) -> Metric:
    """F1 of 0/1 indicator matrices: micro-averaged with `axis=None`, macro-averaged with 0."""

    def score(truth: np.ndarray, predicted: np.ndarray) -> float:
        # scikit-learn would read a matrix of one column as two classes, and score the zeros too.
        hits, marked = (truth * predicted).sum(axis), truth.sum(axis) + predicted.sum(axis)
        return float(np.mean(2 * hits / np.maximum(marked, 1)))

    return score


def _matthews(truth: np.ndarray, predicted: np.ndarray) -> float:
    if len(np.unique(truth)) < 2:
        return 0.0
    return _sklearn("matthews_corrcoef", truth, predicted)


def _correlation(name: str) -> Metric:
    def score(truth: np.ndarray, predicted: np.ndarray) -> float:
        if np.ptp(truth) == 0 or np.ptp(predicted) == 0:
            return 0.0  # the correlation with a constant is undefined
        return float(getattr(import_module("scipy.stats"), name)(truth, predicted).statistic)

    return score


def _r2(truth: np.ndarray, predicted: np.ndarray) -> float:
    return _sklearn("r2_score", truth, predicted) if len(truth) > 1 else 0.0


# The first of each table is its task's default.
CLASS_METRICS: dict[str, Metric] = {
    "accuracy": _accuracy,
    "macro_f1": _f1("macro"),
    "f1": _f1("binary"),
    "matthews": _matthews,
}
LABEL_SET_METRICS: dict[str, Metric] = {
    "micro_f1": _label_f1(None),
    "macro_f1": _label_f1(0),
    "accuracy": _accuracy,
}
NUMBER_METRICS: dict[str, Metric] = {
    "spearman": _correlation("spearmanr"),
    "pearson": _correlation("pearsonr"),
    "r2": _r2,
}


def class_scores(codes: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    """Score probabilities of shape (rows, classes) against each row's class code."""
    predicted = probabilities.argmax(axis=1)
    return {
        "accuracy": _accuracy(codes, predicted),
        "macro_f1": CLASS_METRICS["macro_f1"](codes, predicted),
        "log_loss": log_loss(codes, probabilities),
        "calibration_error": calibration_error(probabilities.max(axis=1), predicted == codes),
    }


def label_set_scores(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """Score one 0/1 matrix of shape (rows, labels) against another."""
    return {name: metric(truth, predicted) for name, metric in LABEL_SET_METRICS.items()}


def number_scores(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """Score predicted numbers. The two errors are in the target's units."""
    return {
        **{name: metric(truth, predicted) for name, metric in NUMBER_METRICS.items()},
        "mean_absolute_error": float(np.abs(truth - predicted).mean()),
        "root_mean_squared_error": float(np.sqrt(np.square(truth - predicted).mean())),
    }


def metric_name(metric: str) -> str:
    return metric.replace("_", " ").replace("f1", "F1")


def format_score(metric: str, value: float) -> str:
    if metric in _ERRORS:
        return format_number(value)
    return f"{value:.1%}" if metric in _SHARES else f"{value:,.3f}"


def format_number(value: float) -> str:
    """A quantity in the user's units, which may be of any size."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value + 0.0:.4g}"
