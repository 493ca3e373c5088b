"""What a model gets wrong: by label, by pair of classes, and row by row."""

from dataclasses import dataclass

import numpy as np

from simplextune.backbones.backbone import Text
from simplextune.labelling.labels import join_labels
from simplextune.report.evidence import Evidence
from simplextune.report.wording import number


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
    """One row. Its `weight` is the model's confidence or, for a number, the size of the error."""

    place: str
    text: Text
    label: str
    prediction: str
    weight: str


def by_label(evidence: Evidence) -> list[LabelResult]:
    """The labels from the lowest F1 to the highest, and then those that nothing tests."""
    truth, predicted = evidence.truth, evidence.answers.predicted
    if evidence.task == "classify":
        matrix = confusion(evidence)
        counts = matrix.sum(axis=1), matrix.sum(axis=0), matrix.diagonal()
    else:
        counts = truth.sum(axis=0), predicted.sum(axis=0), (truth * predicted).sum(axis=0)
    results = map(LabelResult, evidence.labels, *(each.tolist() for each in counts))
    return sorted(
        results,
        key=lambda x: (x.hits / (x.rows + x.predicted) if x.rows + x.predicted else 1, -x.rows),
    )


def confusion(evidence: Evidence) -> np.ndarray:
    """The number of rows with each (label, prediction)."""
    matrix = np.zeros((len(evidence.labels),) * 2, np.int64)
    np.add.at(matrix, (evidence.truth, evidence.answers.predicted), 1)
    return matrix


def mix_ups(matrix: np.ndarray) -> list[tuple[int, int, int]]:
    """(label, prediction, rows) for each kind of mistake, the commonest first."""
    cells = [(i, j, int(matrix[i, j])) for i, j in np.argwhere(matrix).tolist() if i != j]
    return sorted(cells, key=lambda cell: -cell[2])


def most_confused(matrix: np.ndarray, most: int) -> list[int]:
    """The classes of the commonest mistakes, with the two of each mistake side by side."""
    chosen: dict[int, None] = {}
    for label, prediction, _ in mix_ups(matrix):
        if len(chosen.keys() | {label, prediction}) <= most:
            chosen |= {label: None, prediction: None}
    return list(chosen)


def worst_mistakes(evidence: Evidence, most: int) -> list[Mistake]:
    """The most confident mistakes, or the largest errors."""
    truth, predicted = evidence.truth, evidence.answers.predicted
    confidence = evidence.answers.confidence
    weights = np.abs(truth - predicted) if confidence is None else confidence
    wrong = np.flatnonzero(~evidence.right)
    return [
        Mistake(
            evidence.places[row],
            evidence.texts[row],
            _spelled(evidence, truth[row]),
            _spelled(evidence, predicted[row]),
            number(weights[row]) if confidence is None else f"{weights[row]:.0%}",
        )
        for row in wrong[np.argsort(-weights[wrong], kind="stable")[:most]]
    ]


def _spelled(evidence: Evidence, answer: np.ndarray) -> str:
    if evidence.task == "multilabel":
        return join_labels([evidence.labels[code] for code in np.flatnonzero(answer)])
    return number(float(answer)) if evidence.task == "regress" else evidence.labels[int(answer)]
