"""The live head's guesses and queue, and "movement": the share of guesses new labels change."""

from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from simplextune.app.project.head import LiveHead
from simplextune.app.project.snapshot import Snapshot
from simplextune.errors import collect_notices

if TYPE_CHECKING:
    from simplextune.app.project.encoder import Encoder

# Movement is measured on this many texts.
PROBE_ROWS = 1000
# The guesses have settled when movement is below this, with this many labels a category.
SETTLED_BELOW = 0.05
SETTLED_AFTER = 5
_FEWEST_RECENT_LABELS = 10
_CURVE_POINTS = 12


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
            scores = self.frozen.scores(head, probe)
            guesses.append(head.guesses(scores))
        return float((guesses[0] != guesses[1]).any(axis=1).mean())
