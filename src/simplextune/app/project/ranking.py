"""The live head's guesses and queue, and "movement": the share of guesses new labels change."""

from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from simplextune.app.project.head import LiveHead, features_of
from simplextune.app.project.snapshot import Snapshot
from simplextune.app.workflow.picking import pick_rows
from simplextune.errors import collect_notices

if TYPE_CHECKING:
    from simplextune.app.project.encoder import Encoder

# The queue is picked from this many unlabelled texts, so a larger file does not slow a refit.
WORKING_ROWS = 4000
QUEUE_LENGTH = 12
# Below this many labels a category, and with no teacher, the head's doubts say little.
TYPICAL_ROWS_PER_CATEGORY = 2
RECENT_DECISIONS = 1000
# Movement is measured on this many texts.
PROBE_ROWS = 1000
# The guesses have settled when movement is below this, with this many labels a category.
SETTLED_BELOW = 0.05
SETTLED_AFTER = 5
_FEWEST_RECENT_LABELS = 10
_CURVE_POINTS = 12


def pick_queue(
    snapshot: Snapshot, encoder: "Encoder", ready: np.ndarray, head: LiveHead | None
) -> list[int]:
    """The texts to label next, among those that are `ready`."""
    rows, vectors = np.flatnonzero(snapshot.is_open & ready)[:WORKING_ROWS], encoder.vectors
    if not len(rows):
        return []
    doubt = disputed = None
    enough = TYPICAL_ROWS_PER_CATEGORY * len(snapshot.categories)
    if head and (snapshot.teacher or len(snapshot.training) >= enough):
        found = head.guess(rows)
        doubt, disputed = found.doubt, found.disputed
    centre = head.centre if head else vectors[rows].mean(axis=0, dtype=np.float32)
    decided = [i for i in snapshot.decisions if ready[i] and i not in snapshot.audited]
    features, covered = (
        features_of(vectors[x], centre) for x in (rows, decided[-RECENT_DECISIONS:])
    )
    return rows[pick_rows(features, doubt, covered, QUEUE_LENGTH, disputed)].tolist()


def recent_labels(labels: int, categories: int) -> int:
    """How many of the latest labels movement is measured over.

    The window grows with the labels. A fixed one would show convergence while the model improves.
    """
    return max(_FEWEST_RECENT_LABELS, categories, labels // 5)


@dataclass
class Ranking:
    """A head and a queue, with the snapshot and the encoder that they came from.

    Attributes
    ----------
    frozen : Encoder
        Movement is measured on this one. An adapted encoder has already learnt the latest labels,
        so leaving them out of its head would change too little.
    embedded : int
        The number of texts that had been embedded.
    movement : float or None
        The share of the guesses that the `recent_labels` changed, once measured.
    """

    snapshot: Snapshot
    encoder: "Encoder"
    frozen: "Encoder"
    head: LiveHead | None
    queue: list[int]
    embedded: int
    movement: float | None = None
    _is_measured: bool = False

    @property
    def is_settled(self) -> bool:
        enough = len(self.snapshot.training) >= SETTLED_AFTER * len(self.snapshot.categories)
        return enough and self.movement is not None and self.movement < SETTLED_BELOW

    def measure_movement(self) -> None:
        if not self._is_measured:
            self._is_measured = True
            self.movement = self._movement_at(len(self.snapshot.training))

    def movement_curve(self) -> list[tuple[int, float]]:
        """Pairs of (number of labels, movement), found by refitting, up to the current number."""
        last = len(self.snapshot.training)
        step = max(_FEWEST_RECENT_LABELS, last // _CURVE_POINTS)
        points = ((count, self._movement_at(count)) for count in range(last, 0, -step))
        return sorted((count, share) for count, share in points if share is not None)

    def _movement_at(self, count: int) -> float | None:
        if count < (recent := recent_labels(count, len(self.snapshot.categories))):
            return None
        probe = np.flatnonzero(self.frozen.ready)[:PROBE_ROWS]
        guesses = []
        for first in (count - recent, count):
            labels = dict(islice(self.snapshot.training.items(), first))
            with collect_notices():
                is_own = self.encoder is self.frozen and first == len(self.snapshot.training)
                head = self.head if is_own else self.frozen.fit_head(self.snapshot, labels)
            if head is None:
                return None
            guesses.append(head.guess(probe).marks)
        return float((guesses[0] != guesses[1]).any(axis=1).mean())
