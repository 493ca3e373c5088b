"""The live head's queue, and its learning curve."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from simplextune.app.project.head import LiveHead, features_of, marks_of
from simplextune.app.project.snapshot import Snapshot
from simplextune.app.workflow.picking import doubt_of, pick_rows
from simplextune.errors import collect_notices

if TYPE_CHECKING:
    from simplextune.app.project.encoder import Encoder

# The queue is picked from this many unlabelled texts, so a larger file does not slow a refit.
WORKING_ROWS = 4000
QUEUE_LENGTH = 12
RECENT_DECISIONS = 1000
FEWEST_FOR_CURVE = 20
_CURVE_FOLDS = 4
_CURVE_SHARES = (0, 0.25, 0.5, 1)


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
