"""How good a model is: its score, what it gets wrong, and which answers to trust."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from simplextune.app.report import charts
from simplextune.app.report.charts import Axis, Plot
from simplextune.app.report.evidence import Evidence, Outputs, wilson
from simplextune.app.report.pages import render_template
from simplextune.app.report.wording import BASELINE, without_folder
from simplextune.store.files import expand
from simplextune.tasks import Manifest, Text
from simplextune.tasks.metrics import format_number, format_score, metric_name

MOST_MISTAKES = 20
MOST_MIX_UPS = 10
MOST_IN_TABLE = 10  # More categories than this make a matrix too wide for a phone.
OVER_PREDICTED_RATIO = 1.25
THRESHOLDS = (0.0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
SHARES = (0.5, 0.8, 0.9, 1.0)
ROWS_PER_BIN = 20
MOST_BINS = 10


@dataclass
class Headline:
    """The model's score with its 95% interval, and the scores of the two baselines."""

    metric: str
    value: float
    low: float
    high: float
    guess: float
    guess_name: str
    frozen: float | None
    frozen_gap_is_clear: bool
    on_new_rows: float | None  # the score without the rows that were trained on, if some were

    @property
    def summary(self) -> str:
        value, low, high = (format_score(self.metric, x) for x in (self.value, self.low, self.high))
        name = metric_name(self.metric)
        return f"{name[0].upper()}{name[1:]} is {value} (95% interval: {low} to {high})."

    @property
    def verdicts(self) -> list[str]:
        found = [
            self._compare(self.guess_name, self.guess, not self.low <= self.guess <= self.high)
        ]
        if self.frozen is not None:
            found.append(self._compare(BASELINE, self.frozen, self.frozen_gap_is_clear))
        return found

    def _compare(self, name: str, other: float, clear: bool) -> str:
        baseline = f"{name} ({format_score(self.metric, other)})"
        if format_score(self.metric, other) == format_score(self.metric, self.value):
            return f"The model is level with {baseline}."
        if clear:
            return f"The model {'beats' if self.value > other else 'is worse than'} {baseline}."
        side = "ahead of" if self.value > other else "behind"
        return f"The model is {side} {baseline}, by a gap that could be chance."


@dataclass
class LabelResult:
    """How many rows have a label, how many the model gave it to, and how many are both."""

    name: str
    rows: int
    predicted: int
    hits: int

    @property
    def precision(self) -> float | None:
        return self.hits / self.predicted if self.predicted else None

    @property
    def recall(self) -> float | None:
        return self.hits / self.rows if self.rows else None

    @property
    def missed(self) -> int:
        return self.rows - self.hits

    @property
    def added(self) -> int:
        return self.predicted - self.hits


@dataclass
class Mistake:
    """A wrongly predicted row. `size` is the model's confidence or, for a number, the error."""

    place: str
    text: Text
    label: str
    prediction: str
    size: str


@dataclass
class ConfidenceGroup:
    """The rows at some confidence: their share of all rows, and their accuracy's 95% interval."""

    confidence: float
    rows: int
    share: float
    accuracy: float
    low: float
    high: float


def render(evidence: Evidence, manifest: Manifest, folder: str, files: list[str]) -> str:
    """The page for the model saved in `folder`, scored on rows of `files`."""
    validated = metric_name(manifest.validation.metric)
    return render_template(
        "model.html",
        name=expand(folder).absolute().name,
        files=list(map(without_folder, files)),
        evidence=evidence,
        manifest=manifest,
        loss=charts.by_epoch(manifest.history, "loss", "Training loss"),
        validation=charts.by_epoch(manifest.history, "validation_score", f"Held-out {validated}"),
        **(_findings(evidence) if len(evidence) else {}),
    )


def headline(evidence: Evidence) -> Headline:
    """The task's main metric, compared with always guessing and with frozen embeddings."""
    metric = evidence.metric
    low, high = evidence.validated[1:] if evidence.validated else evidence.interval()
    value, frozen = evidence.scores[metric], evidence.frozen_scores.get(metric)
    if isinstance(evidence.frozen, Outputs):
        clear = evidence.p_value(evidence.frozen.predicted) < 0.05
    else:
        clear = frozen is not None and not low <= frozen <= high
    new, on_new_rows = ~evidence.trained_on, None
    if new.any() and not new.all():
        on_new_rows = evidence.measure(evidence.answers, new)[metric]
    guess = evidence.guess(), evidence.guess_name
    return Headline(metric, value, low, high, *guess, frozen, clear, on_new_rows)


def by_label(evidence: Evidence) -> list[LabelResult]:
    """The categories with no scored rows, and then the others from the lowest F1 to the highest."""
    counts = [each.tolist() for each in evidence.label_counts()]
    return sorted(
        map(LabelResult, evidence.labels, *counts),
        key=lambda x: (x.hits / (x.rows + x.predicted) if x.rows else -1, -x.rows, -x.added),
    )


def over_predicted(evidence: Evidence) -> LabelResult | None:
    """The label with the most excess predictions, if McNemar's exact test shows a clear excess."""
    worst = max(by_label(evidence), key=lambda x: x.predicted - x.rows)
    if worst.predicted <= OVER_PREDICTED_RATIO * worst.rows:
        return None
    test = stats.binomtest(worst.added, worst.added + worst.missed, alternative="greater")
    return worst if test.pvalue < 0.05 / len(evidence.labels) else None


def mix_ups(matrix: np.ndarray) -> list[tuple[int, int, int]]:
    """(label, prediction, rows) for each kind of mistake, the commonest first."""
    cells = [(i, j, int(matrix[i, j])) for i, j in np.argwhere(matrix).tolist() if i != j]
    return sorted(cells, key=lambda cell: -cell[2])


def most_confused(matrix: np.ndarray, most: int) -> list[int]:
    """Up to `most` categories, taken in pairs from the commonest confusions."""
    chosen: dict[int, None] = {}
    for label, prediction, _ in mix_ups(matrix):
        if len(chosen.keys() | {label, prediction}) <= most:
            chosen |= {label: None, prediction: None}
    return list(chosen)


def worst_mistakes(evidence: Evidence, most: int) -> list[Mistake]:
    """The most confident mistakes, or the largest errors."""
    truth, predicted = evidence.truth, evidence.answers.predicted
    confidence = evidence.answers.confidence
    sizes = np.abs(truth - predicted) if confidence is None else confidence
    wrong = np.flatnonzero(~evidence.right)
    return [
        Mistake(
            without_folder(evidence.places[row]),
            evidence.texts[row],
            evidence.spell(truth[row]),
            evidence.spell(predicted[row]),
            format_number(sizes[row]) if confidence is None else f"{sizes[row]:.0%}",
        )
        for row in wrong[np.argsort(-sizes[wrong], kind="stable")[:most]]
    ]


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


def _findings(evidence: Evidence) -> dict[str, Any]:
    truth, answers = evidence.truth, evidence.answers
    found: dict[str, Any] = {
        "headline": headline(evidence),
        "trained_on": int(evidence.trained_on.sum()),
        "wrong": int((~evidence.right).sum()),
        "mistakes": worst_mistakes(evidence, MOST_MISTAKES),
    }
    if answers.confidence is None:
        return found | {
            "scatter": charts.scatter(truth, answers.predicted),
            "tolerances": tolerances(truth, answers.predicted),
        }
    bins = reliability(answers.confidence, evidence.right)
    kept = coverage(answers.confidence, evidence.right)
    axes = Axis.of_shares("The model's confidence"), Axis.of_shares("How often it was right")
    found |= {
        "results": by_label(evidence),
        "over_predicted": over_predicted(evidence),
        "coverage": kept,
        "example_threshold": example_threshold(kept),
        "bins": bins,
        "reliability": Plot(*axes, [(each.confidence, each.accuracy) for each in bins]),
    }
    matrix = evidence.confusion()
    return found if matrix is None else found | _confusion(matrix)


def _confusion(matrix: np.ndarray) -> dict[str, Any]:
    everything = range(len(matrix))
    confused = most_confused(matrix, MOST_IN_TABLE)
    return {
        "matrix": matrix,
        "totals": matrix.sum(axis=1),
        "filled_cells": np.argwhere(matrix).tolist(),
        "mix_ups": mix_ups(matrix)[:MOST_MIX_UPS],
        "tabled": everything if len(matrix) <= MOST_IN_TABLE else confused,
    }
