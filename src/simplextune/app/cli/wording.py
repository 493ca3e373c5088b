"""Lines that several commands print."""

from collections.abc import Mapping
from typing import Any

from simplextune.app.report.wording import BASELINE, metric_name, score
from simplextune.errors import count

NO_REPORT = (
    "--report is for classes and numbers, and this model writes text. Leave it out: "
    "evaluate prints the scores, and predict shows what the model writes."
)


def validation_line(validation: Mapping[str, Any]) -> str:
    """A manifest's validation score, beside the baseline's."""
    metric, baseline = validation["metric"], validation["baseline_score"]
    if validation["score"] is None:
        return (
            "no score: no row could be held out. To get one, label a few rows of each class and "
            "train again, or use sample and summarize"
        )
    rows = count(validation["rows"], "held-out row")
    # A loss is saved negated, so that a higher score is always better.
    value = abs(validation["score"]) if metric == "loss" else validation["score"]
    line = f"{metric_name(metric)} {score(metric, value)} on {rows}"
    if gain := validation["centroid_gain"]:
        line = (
            f"accuracy about {score(metric, value)}, from {score(metric, value - gain)} on {rows}"
        )
    return line if baseline is None else f"{line} ({BASELINE}: {score(metric, baseline)})"
