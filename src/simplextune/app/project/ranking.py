"""The live head on cached embeddings: its guesses, its queue and its learning curve.

Using it needs no torch.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from simplextune.app.project.snapshot import Snapshot
from simplextune.app.workflow.picking import doubt_of, pick_rows
from simplextune.errors import collect_notices
from simplextune.tasks import LabelTask
from simplextune.tasks.calibration import Calibration, TeacherWeights

if TYPE_CHECKING:
    from simplextune.app.project.encoder import Encoder

_ROWS_PER_CHUNK = 8192

# The queue is picked from this many unlabelled texts, so a larger file does not slow a refit.
WORKING_ROWS = 4000
QUEUE_LENGTH = 12
RECENT_DECISIONS = 1000
FEWEST_FOR_CURVE = 20
_CURVE_FOLDS = 4
_CURVE_SHARES = (0, 0.25, 0.5, 1)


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


def pick_queue(
    snapshot: Snapshot, encoder: "Encoder", ready: np.ndarray, head: LiveHead | None
) -> list[int]:
    """The texts to label next, among those that are `ready`."""
    rows, vectors = np.flatnonzero(snapshot.is_open & ready)[:WORKING_ROWS], encoder.vectors
    if not len(rows):
        return []
    doubt = disputed = None
    categories, labels = snapshot.categories.values(), list(snapshot.training.values())
    # A head that knows little more than the categories' names has doubts that say little.
    is_taught = snapshot.teacher or any(each.examples for each in categories)
    if head and (is_taught or len(labels) >= 2 * len(categories)):
        found = head.guess(rows)
        doubt = doubt_of(found.scores, marks_of(head.task, labels).sum(axis=0))
        disputed = found.disputed
    centre = head.centre if head else vectors[rows].mean(axis=0, dtype=np.float32)
    decided = [i for i in snapshot.decisions if ready[i] and i not in snapshot.audited]
    features, covered = (
        features_of(vectors[x], centre) for x in (rows, decided[-RECENT_DECISIONS:])
    )
    return rows[pick_rows(features, doubt, covered, QUEUE_LENGTH, disputed)].tolist()


@dataclass
class Ranking:
    """A head and a queue, with the snapshot and the encoder that they came from."""

    snapshot: Snapshot
    encoder: "Encoder"
    head: LiveHead | None
    queue: list[int]
    embedded: int  # the number of texts that had been embedded


@dataclass
class Curve:
    """Pairs of (labels, micro-F1), all scored on the same `rows`, of the audit or else held out."""

    points: list[tuple[int, float]]
    rows: int
    is_audit: bool


def learning_curve(snapshot: Snapshot, frozen: "Encoder") -> Curve | None:
    """How well heads on the user's first labels do on rows that they have not seen.

    The embeddings are the frozen ones, since an adapted encoder has learnt every label.
    """
    labels = [index for index in snapshot.training if frozen.ready[index]]
    if len(labels) < FEWEST_FOR_CURVE:
        return None
    folds = [labels[start::_CURVE_FOLDS] for start in range(_CURVE_FOLDS)]
    if snapshot.is_audited:
        folds = [[index for index in snapshot.audited if frozen.ready[index]]]
    points = []
    for share in _CURVE_SHARES:
        hits = marked = used = 0
        for fold in folds:
            rest = sorted(set(labels) - set(fold), key=lambda i: (snapshot.decisions[i].order, i))
            first = {index: snapshot.labels[index] for index in rest[: round(share * len(rest))]}
            with collect_notices():
                if (head := frozen.fit_head(snapshot, first)) is None:
                    return None
            truth = marks_of(head.task, [snapshot.labels[index] for index in fold])
            guessed, used = head.guess(fold).marks, len(first)
            hits, marked = hits + (truth & guessed).sum(), marked + truth.sum() + guessed.sum()
        points.append((used, float(2 * hits / max(marked, 1))))
    return Curve(points, sum(map(len, folds)), snapshot.is_audited)
