"""All that a head is fitted to, as plain arrays with one row for each text."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from simplextune.tasks import HeadTask, Teacher
from simplextune.tasks.pieces import training_weights
from simplextune.training.splits import NO_FOLD

if TYPE_CHECKING:
    from simplextune.methods.supervised import Holdout

LABELLED, UNLABELLED, DESCRIBED = range(3)
# A smaller pool says too little about the texts' neighbours, clusters and shares.
FEWEST_POOL_ROWS = 50
_BALANCED_RATIO = 1.5


@dataclass(kw_only=True)
class Evidence:
    """The user's rows, then the pool, then the categories' names, descriptions and examples.

    Features and outputs have a row for each piece of each text.

    Attributes
    ----------
    sources
        `LABELLED`, `UNLABELLED` or `DESCRIBED`, for each text.
    targets, weights
        As in `Dataset`. The pool and any validation rows have the weight 0.
    folds
        The fold of each of the user's rows that is held out, and `NO_FOLD` for every other text.
    owners
        For each piece, the index of its text.
    teacher, catch_all, shares_from_pool
        As in `Problem`. The teacher's arrays leave out the described texts, which come last.
    """

    task: HeadTask
    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    folds: np.ndarray
    owners: np.ndarray
    teacher: Teacher | None = None
    catch_all: int | None = None
    shares_from_pool: bool = True
    compares_pairs: bool = False

    @classmethod
    def of(cls, holdout: "Holdout") -> "Evidence":
        problem = holdout.problem
        parts = [holdout.data, problem.unlabelled, problem.described]
        texts = parts[0] + parts[1] + parts[2]
        return cls(
            task=problem.task,
            sources=np.repeat([LABELLED, UNLABELLED, DESCRIBED], list(map(len, parts))),
            targets=texts.targets,
            weights=texts.weights,
            folds=np.r_[holdout.folds, np.full(len(texts) - len(parts[0]), NO_FOLD)],
            owners=texts.owners,
            teacher=problem.teacher,
            catch_all=problem.catch_all,
            shares_from_pool=problem.shares_from_pool,
            compares_pairs=problem.head.has_pair_features,
        )

    @property
    def held_out(self) -> np.ndarray:
        """The indices of the texts that are scored out of sample."""
        return np.flatnonzero(self.folds != NO_FOLD)

    @property
    def held_weights(self) -> np.ndarray:
        """The held-out texts' weights in a loss. Validation rows, which have none, count alike."""
        weights = self.weights[self.held_out]
        return np.where(weights > 0, weights, 1)

    def label_prior(self, usual: float) -> float:
        """The spread of a label's own term in a stack. Validation rows must teach no label."""
        return 1e-3 if len(self.held_out) and not self.weights[self.held_out].any() else usual

    @property
    def has_pool(self) -> bool:
        return (self.sources == UNLABELLED).sum() >= FEWEST_POOL_ROWS

    @property
    def is_balanced(self) -> bool:
        """Whether each class was given about as many rows, which then say nothing of the shares."""
        labelled = (self.sources == LABELLED) & (self.weights > 0)
        counts = self.task.matrix(self.targets[labelled]).sum(axis=0)
        return self.task.is_exclusive and bool(0 < counts.max() <= _BALANCED_RATIO * counts.min())

    @property
    def from_sheet(self) -> np.ndarray:
        """Which pieces are of the user's own texts. If none is, the described ones stand in."""
        own = ~self.pieces_of(DESCRIBED)
        return own if own.any() else ~own

    def pieces_of(self, source: int) -> np.ndarray:
        """Which pieces are of texts from one source."""
        return self.sources[self.owners] == source

    def by_text(self, values: np.ndarray) -> np.ndarray:
        """Values for each piece, as a weighted mean for each text."""
        return values if len(values) == len(self.sources) else self._mean_of_pieces @ values

    @cached_property
    def _mean_of_pieces(self) -> sparse.csr_array:
        weights = np.concatenate(list(map(training_weights, np.bincount(self.owners))))
        places = (self.owners, np.arange(len(weights)))
        return sparse.csr_array((weights.astype(np.float32), places))
