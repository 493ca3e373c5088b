"""Lines that several commands print."""

from collections.abc import Mapping
from typing import Any

from simplextune.app.report.wording import BASELINE, metric_name, score
from simplextune.errors import count

NO_REPORT = "Leave it out: evaluate prints the scores, and predict shows what the model writes."


def validation_line(validation: Mapping[str, Any]) -> str:
    """A manifest's validation score with its interval, beside the baseline's."""
    metric, baseline = validation["metric"], validation["baseline_score"]
    if validation["score"] is None:
        return (
            "no score: no row could be held out. To get one, label a few rows of each category and "
            "train again, or use sample and summarize"
        )
    # A loss is saved negated, so that a higher score is always better.
    value = abs(validation["score"]) if metric == "loss" else validation["score"]
    value -= validation.get("centroid_gain", 0)  # An older model's score includes this guess.
    line = f"{metric_name(metric)} {score(metric, value)}"
    if interval := validation.get("interval"):
        line += f" (95% interval {' to '.join(score(metric, end) for end in interval)})"
    line += f" on {count(validation['rows'], 'held-out row')}"
    return line if baseline is None else f"{line} ({BASELINE}: {score(metric, baseline)})"
