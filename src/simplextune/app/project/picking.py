"""The choice of the next rows to label."""

import numpy as np

from simplextune.app.project.head import LiveHead, features_of
from simplextune.app.project.snapshot import Snapshot

# The queue is picked from this many unlabelled texts, so a larger file does not slow a refit.
WORKING_ROWS = 4000
QUEUE_LENGTH = 12
CANDIDATES = 300
# The share of the working rows, the most uncertain, that may be candidates.
UNCERTAIN_SHARE = 0.1
# Below this many labels per category, the head's uncertainty is unreliable and is not used.
TYPICAL_ROWS_PER_CATEGORY = 2
RECENT_DECISIONS = 1000


def pick_queue(
    snapshot: Snapshot, vectors: np.ndarray, ready: np.ndarray, head: LiveHead | None
) -> list[int]:
    """The texts to label next: uncertain, representative, and unlike those labelled or skipped."""
    rows = np.flatnonzero(snapshot.is_open & ready)[:WORKING_ROWS]
    if not len(rows):
        return []
    centre = head.centre if head else vectors[rows].mean(axis=0, dtype=np.float32)
    if head and len(snapshot.training) >= TYPICAL_ROWS_PER_CATEGORY * head.task.n_outputs:
        uncertainty = head.uncertainty(head.scores(features_of(vectors[rows], centre)))
        most = int(np.clip(UNCERTAIN_SHARE * len(rows), QUEUE_LENGTH, CANDIDATES))
        chosen = np.argsort(-uncertainty, kind="stable")[:most]
        rows, weights = rows[chosen], uncertainty[chosen]
    else:
        rows = rows[:CANDIDATES]
        weights = np.ones(len(rows))
    decided = [i for i in snapshot.decisions if ready[i] and i not in snapshot.audited]
    covering = features_of(vectors[decided[-RECENT_DECISIONS:]], centre)
    return rows[_cover(features_of(vectors[rows], centre), weights, covering)].tolist()


def _cover(features: np.ndarray, weights: np.ndarray, covering: np.ndarray) -> list[int]:
    """Greedy facility location: maximise the rows' weighted similarity to their nearest pick.

    The rows in `covering` count as already picked.
    """
    similarity = features @ features.T
    covered = (features @ covering.T).max(axis=1, initial=0)
    picks: list[int] = []
    for _ in range(min(QUEUE_LENGTH, len(features))):
        gains = np.maximum(similarity - covered, 0) @ weights.astype(np.float32)
        gains[picks] = -1
        picks.append(int(gains.argmax()))
        covered = np.maximum(covered, similarity[picks[-1]])
    return picks
