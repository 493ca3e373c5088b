"""The report as one HTML page, with no script and nothing to fetch."""

import re
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from rich.cells import cell_len, set_cell_size

from simplextune.files import expand
from simplextune.report import breakdown, charts, trust, wording
from simplextune.report.charts import Axis, Plot
from simplextune.report.evidence import Evidence
from simplextune.report.headline import headline
from simplextune.report.saving import OPENING
from simplextune.tables.cells import count
from simplextune.tasks.manifest import Manifest

MOST_MISTAKES = 20
MOST_MIX_UPS = 10
MOST_IN_TABLE = 10  # More classes than this make a matrix too wide for a phone.


def render(evidence: Evidence, manifest: Manifest, folder: str, files: list[str]) -> str:
    """The page for the model saved in `folder`, scored on rows of `files`."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": "{:.0%}".format,
        "thousands": "{:,}".format,
        "counted": count,
        "number": wording.number,
        "metric_name": wording.metric_name,
        "cut": _cut,
        "ends": _ends,
        "breakable": _breakable,
    }
    environment.globals |= {"score": wording.score, "meanings": wording.MEANINGS}
    validated = wording.metric_name(manifest.validation.metric)
    page = environment.get_template("page.html").render(
        name=expand(folder).absolute().name,
        files=files,
        evidence=evidence,
        manifest=manifest,
        loss=charts.by_epoch(manifest.history, "loss", "Training loss"),
        validation=charts.by_epoch(manifest.history, "validation_score", f"Held-out {validated}"),
        **(_findings(evidence) if len(evidence) else {}),
    )
    return OPENING + page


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
    axes = Axis.of_shares("The model's confidence"), Axis.of_shares("How often it was right")
    found |= {
        "results": breakdown.by_label(evidence),
        "coverage": trust.coverage(answers.confidence, evidence.right),
        "bins": bins,
        "reliability": Plot(*axes, [(each.confidence, each.accuracy) for each in bins]),
    }
    return found | (_confusion(evidence) if evidence.task == "classify" else {})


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


def _cut(text: str, width: int) -> str:
    """The text in at most `width` columns, where a Chinese character takes two."""
    return text if cell_len(text) <= width else set_cell_size(text, width - 1).rstrip() + "…"


def _ends(label: str, width: int) -> str:
    """The label without its middle if it is too long, since long labels often start alike."""
    if cell_len(label) <= width:
        return label
    return _cut(label, width // 2 + 1) + set_cell_size(label[::-1], width // 2 - 1)[::-1]


def _breakable(label: str) -> Markup:
    """The label, escaped, and free to wrap between the words of a name such as card_arrival."""
    return Markup("<wbr>").join(re.split(r"(?<=[_|/])", label))
