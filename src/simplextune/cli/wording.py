"""Scores as people read them."""

from collections.abc import Mapping
from typing import Any

from simplextune.tables.cells import count

BASELINE = "frozen embeddings"

_SHARES = {"accuracy", "macro_f1", "micro_f1", "f1", "calibration_error", "exact_match"}


def metric_name(metric: str) -> str:
    return metric.replace("_", " ").replace("f1", "F1")


def score(metric: str, value: float) -> str:
    return f"{value:.1%}" if metric in _SHARES else f"{value:,.3f}"


def validation_line(validation: Mapping[str, Any]) -> str:
    """A manifest's validation score, beside the baseline's."""
    metric, baseline = validation["metric"], validation["baseline_score"]
    if validation["score"] is None:
        return "no score: no row could be held out"
    rows = count(validation["rows"], "held-out row")
    # A loss is saved with a minus, so that higher is better.
    value = abs(validation["score"]) if metric == "loss" else validation["score"]
    line = f"{metric_name(metric)} {score(metric, value)} on {rows}"
    return line if baseline is None else f"{line} ({BASELINE}: {score(metric, baseline)})"
