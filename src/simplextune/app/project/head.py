"""A linear head on cached embeddings, and its guesses. Using it needs no torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from simplextune.tasks import LabelTask
from simplextune.tasks.calibration import Calibration, TeacherWeights

_ROWS_PER_CHUNK = 8192


@dataclass
class Guesses:
    """A head's answers for some texts.

    Attributes
    ----------
    scores, marks : array of shape (texts, categories)
        Each category's score, and whether the text is given it.
    disputed : bool array
        Whether the head alone would not give the teacher's answer.
    """

    categories: list[str]
    scores: np.ndarray
    marks: np.ndarray
    disputed: np.ndarray

    def ids(self, row: int) -> list[str]:
        """The sorted ids of the categories that a text is given."""
        return sorted(self.categories[column] for column in np.flatnonzero(self.marks[row]))


@dataclass
class LiveHead:
    """A cosine head on a file's `vectors`, whose task's labels are category ids.

    `teacher` has a language model's answers by index, and `trust` says how far to follow them.
    While a trained model knows every label, `trained` has its scores and marks for each text. They
    are then the guesses, so that the page and the download agree.
    """

    task: LabelTask
    weight: np.ndarray
    bias: np.ndarray
    centre: np.ndarray
    calibration: Calibration
    vectors: np.ndarray
    teacher: Mapping[int, list[str]]
    trust: TeacherWeights | None
    trained: tuple[np.ndarray, np.ndarray] | None = None

    def guess(self, indices: Sequence[int] | np.ndarray) -> Guesses:
        """For texts that are embedded, in bounded memory. It decides as a trained model does."""
        task, indices = self.task, np.asarray(indices, int)
        chunks = np.array_split(indices, 1 + len(indices) // _ROWS_PER_CHUNK)
        outputs = [features_of(self.vectors[x], self.centre) @ self.weight.T for x in chunks]
        scores = task.activate(self.calibration(np.concatenate(outputs) + self.bias))
        marks = self._decide(scores, self.calibration)
        disputed = np.zeros(len(indices), bool)
        if rows := [row for row, index in enumerate(indices.tolist()) if index in self.teacher]:
            answers = marks_of(task, [self.teacher[index] for index in indices[rows].tolist()])
            disputed[rows] = (marks[rows] != answers).any(axis=1)
            scores[rows] = task.with_teacher(scores[rows], task.from_matrix(answers), self.trust)
            marks[rows] = self._decide(scores[rows], Calibration())
        if self.trained:
            scores, marks = (each[indices] for each in self.trained)
        return Guesses(list(map(str, task.labels)), scores, marks, disputed)

    def _decide(self, scores: np.ndarray, calibration: Calibration) -> np.ndarray:
        return self.task.matrix(self.task.decide(scores, calibration.thresholds)) > 0


def marks_of(task: LabelTask, labels: Sequence[Sequence[str]]) -> np.ndarray:
    """Lists of category ids as a boolean array of shape (texts, categories)."""
    columns = {label: column for column, label in enumerate(task.labels)}
    marks = np.zeros((len(labels), task.n_outputs), bool)
    for row, ids in enumerate(labels):
        marks[row, [columns[id] for id in ids]] = True
    return marks


def features_of(embeddings: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Embeddings, centred and of length one."""
    centred = embeddings.astype(np.float32) - centre
    return centred / np.sqrt(np.einsum("ij,ij->i", centred, centred)).clip(1e-12)[:, None]
