"""The report's main findings, for a terminal."""

from typing import Any

import numpy as np

from simplextune.app.cli.terminal import say, show, show_table
from simplextune.app.report import breakdown
from simplextune.app.report.evidence import Evidence
from simplextune.app.report.headline import headline
from simplextune.app.report.wording import BASELINE, metric_name, score
from simplextune.app.tables.cells import quote
from simplextune.app.workflow.examples import Examples
from simplextune.errors import count
from simplextune.tasks import Classes, LabelSets, Numbers

_SHOWN = 5


def warn_of_training_rows(trained_on: np.ndarray) -> int:
    """Say how many of the scored rows were trained on, if any were, and return that."""
    if seen := int(trained_on.sum()):
        say(
            f"{seen:,} of these {count(len(trained_on), 'row')} were trained on, so the scores "
            "are better than new rows would get. Evaluate on rows that were kept out of training."
        )
    return seen


def show_findings(evidence: Evidence) -> None:
    found = headline(evidence)
    show("\n".join([found.summary, *found.verdicts]))
    if evidence.labels and (label := breakdown.over_predicted(evidence)):
        show(
            f"The model gives {quote(label.name)} too often: to {label.predicted:,} rows, where "
            f"{label.rows:,} have it."
        )
    show()
    show_scores(len(evidence), {"model": evidence.scores, BASELINE: evidence.frozen_scores})
    if evidence.kind is Classes:
        pairs = breakdown.mix_ups(breakdown.confusion(evidence))
        lines = [[f"{n:,}", evidence.labels[i], evidence.labels[j]] for i, j, n in pairs]
        _show_list("The commonest mistakes", ["rows", "label", "prediction"], lines)
    elif evidence.kind is LabelSets:
        weak = [each for each in breakdown.by_label(evidence) if each.missed or each.added]
        lines = [[x.name, f"{x.rows:,}", f"{x.missed:,}", f"{x.added:,}"] for x in weak]
        _show_list("The weakest labels", ["label", "rows", "missed", "added wrongly"], lines)
    title, weight = "The most confident mistakes", "confidence"
    if evidence.kind is Numbers:
        title, weight = "The largest errors", "error"
    mistakes = breakdown.worst_mistakes(evidence, _SHOWN)
    _show_list(
        f"{title}, where the label may be what is wrong",
        ["place", "label", "prediction", weight, "text"],
        [[x.place, x.label, x.prediction, x.size, quote(x.text)] for x in mistakes],
    )


def show_scores(rows: int, scores: dict[str, dict[str, float]]) -> None:
    lines = [
        [metric_name(metric), *(score(metric, each[metric]) for each in scores.values())]
        for metric in scores["model"]
    ]
    show_table([[count(rows, "row"), *scores], *lines])


def show_outputs(model: Any, examples: Examples) -> None:
    """Show the first few generated texts, since one can differ from its target and be right."""
    written = model.predict(examples.texts[:_SHOWN])
    rows = zip(examples.places, examples.labels, written, strict=False)
    lines = [[place, quote(target), quote(text)] for place, target, text in rows]
    _show_list("What it writes for the first rows", ["place", "label", "prediction"], lines)


def _show_list(title: str, header: list[str], lines: list[list[str]]) -> None:
    if lines:
        show(f"\n{title}:")
        show_table([header, *lines[:_SHOWN]])
