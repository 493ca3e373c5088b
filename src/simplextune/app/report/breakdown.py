"""What a model gets wrong: by label, by pair of classes, and row by row."""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from sklearn.metrics import confusion_matrix

from simplextune.app.report.evidence import Evidence
from simplextune.app.report.wording import number
from simplextune.app.workflow.labels import join_labels
from simplextune.tasks import Classes, LabelSets, Numbers, Text

OVER_PREDICTED_RATIO = 1.25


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


def by_label(evidence: Evidence) -> list[LabelResult]:
    """The labels with no scored rows, and then the others from the lowest F1 to the highest."""
    truth, predicted = evidence.truth, evidence.answers.predicted
    if evidence.kind is Classes:
        matrix = confusion(evidence)
        counts = matrix.sum(axis=1), matrix.sum(axis=0), matrix.diagonal()
    else:
        counts = truth.sum(axis=0), predicted.sum(axis=0), (truth * predicted).sum(axis=0)
    results = map(LabelResult, evidence.labels, *(each.tolist() for each in counts))
    return sorted(
        results,
        key=lambda x: (x.hits / (x.rows + x.predicted) if x.rows else -1, -x.rows, -x.added),
    )


def over_predicted(evidence: Evidence) -> LabelResult | None:
    """The label with the most excess predictions, if McNemar's exact test shows a clear excess."""
    worst = max(by_label(evidence), key=lambda x: x.predicted - x.rows)
    if worst.predicted <= OVER_PREDICTED_RATIO * worst.rows:
        return None
    test = stats.binomtest(worst.added, worst.added + worst.missed, alternative="greater")
    return worst if test.pvalue < 0.05 / len(evidence.labels) else None


def confusion(evidence: Evidence) -> np.ndarray:
    """The number of rows with each (label, prediction)."""
    codes = range(len(evidence.labels))
    return confusion_matrix(evidence.truth, evidence.answers.predicted, labels=codes)


def mix_ups(matrix: np.ndarray) -> list[tuple[int, int, int]]:
    """(label, prediction, rows) for each kind of mistake, the commonest first."""
    cells = [(i, j, int(matrix[i, j])) for i, j in np.argwhere(matrix).tolist() if i != j]
    return sorted(cells, key=lambda cell: -cell[2])


def most_confused(matrix: np.ndarray, most: int) -> list[int]:
    """Up to `most` classes, taken in pairs from the commonest confusions."""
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
            evidence.places[row],
            evidence.texts[row],
            _as_text(evidence, truth[row]),
            _as_text(evidence, predicted[row]),
            number(sizes[row]) if confidence is None else f"{sizes[row]:.0%}",
        )
        for row in wrong[np.argsort(-sizes[wrong], kind="stable")[:most]]
    ]


def _as_text(evidence: Evidence, answer: np.ndarray) -> str:
    if evidence.kind is LabelSets:
        return join_labels([evidence.labels[code] for code in np.flatnonzero(answer)])
    return number(float(answer)) if evidence.kind is Numbers else evidence.labels[int(answer)]
