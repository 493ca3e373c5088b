"""The page on how good a model is, which `train` and `evaluate` write."""

from typing import Any

import numpy as np

from simplextune.app.report import breakdown, charts, trust, wording
from simplextune.app.report.charts import Axis, Plot
from simplextune.app.report.evidence import Evidence
from simplextune.app.report.headline import headline
from simplextune.app.report.templating import render_template
from simplextune.store.files import expand
from simplextune.tasks import Classes
from simplextune.tasks.manifest import Manifest

MOST_MISTAKES = 20
MOST_MIX_UPS = 10
MOST_IN_TABLE = 10  # More classes than this make a matrix too wide for a phone.


def render(evidence: Evidence, manifest: Manifest, folder: str, files: list[str]) -> str:
    """The page for the model saved in `folder`, scored on rows of `files`."""
    validated = wording.metric_name(manifest.validation.metric)
    return render_template(
        "page.html",
        name=expand(folder).absolute().name,
        files=files,
        evidence=evidence,
        manifest=manifest,
        loss=charts.by_epoch(manifest.history, "loss", "Training loss"),
        validation=charts.by_epoch(manifest.history, "validation_score", f"Held-out {validated}"),
        **(_findings(evidence) if len(evidence) else {}),
    )


def _findings(evidence: Evidence) -> dict[str, Any]:
    truth, answers = evidence.truth, evidence.answers
    found: dict[str, Any] = {
        "headline": headline(evidence),
        "trained_on": int(evidence.trained_on.sum()),
        "wrong": int((~evidence.right).sum()),
        "mistakes": breakdown.worst_mistakes(evidence, MOST_MISTAKES),
    }
    if answers.confidence is None:
        return found | {
            "scatter": charts.scatter(truth, answers.predicted),
            "tolerances": trust.tolerances(truth, answers.predicted),
        }
    bins = trust.reliability(answers.confidence, evidence.right)
    coverage = trust.coverage(answers.confidence, evidence.right)
    axes = Axis.of_shares("The model's confidence"), Axis.of_shares("How often it was right")
    found |= {
        "results": breakdown.by_label(evidence),
        "over_predicted": breakdown.over_predicted(evidence),
        "coverage": coverage,
        "example_threshold": trust.example_threshold(coverage),
        "bins": bins,
        "reliability": Plot(*axes, [(each.confidence, each.accuracy) for each in bins]),
    }
    return found | (_confusion(evidence) if evidence.kind is Classes else {})


def _confusion(evidence: Evidence) -> dict[str, Any]:
    matrix = breakdown.confusion(evidence)
    everything = range(len(matrix))
    confused = breakdown.most_confused(matrix, MOST_IN_TABLE)
    return {
        "matrix": matrix,
        "totals": matrix.sum(axis=1),
        "filled_cells": np.argwhere(matrix).tolist(),
        "mix_ups": breakdown.mix_ups(matrix)[:MOST_MIX_UPS],
        "tabled": everything if len(matrix) <= MOST_IN_TABLE else confused,
    }
