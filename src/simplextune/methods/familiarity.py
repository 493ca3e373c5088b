"""What a fit saves to tell unfamiliar texts: class means, and sketches of the pool."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from simplextune.errors import SavedModelError
from simplextune.methods.problem import Problem
from simplextune.runtime.outputs import sketch
from simplextune.tasks import HeadSettings, novelty
from simplextune.tasks.novelty import FEWEST_USUAL_ROWS, MOST_USUAL_ROWS
from simplextune.training.heads import without_coverage

USUAL_TENSORS = ("usual.centre", "usual.sketches")


@dataclass
class UsualRows:
    """The mean frozen embedding of some unlabelled rows, and a sketch of each.

    A sketch has one bit for each feature: whether it lies above the mean. The share of bits that
    two sketches have in common grows with the cosine similarity of their embeddings. A sketch is
    1/32 of an embedding's size, and reveals less about the text. The embeddings come from the
    frozen backbone, because adapters would treat their training rows differently from later rows.
    """

    centre: np.ndarray  # (features,)
    sketches: np.ndarray  # uint8, (rows, features / 8)

    @classmethod
    def saved_in(cls, tensors: Mapping[str, Tensor]) -> Self | None:
        """Read them from a model's tensors. None if it was fitted with too few unlabelled rows."""
        centre, sketches = map(tensors.get, USUAL_TENSORS)
        if centre is None or sketches is None:
            return None
        return cls(centre.float().numpy(), sketches.numpy())

    @staticmethod
    def check(tensors: Mapping[str, Tensor], features: int) -> None:
        """Raise unless a loaded model has both tensors in the right shape, or neither."""
        centre, sketches = map(tensors.get, USUAL_TENSORS)
        if centre is None and sketches is None:
            return
        if (
            centre is None
            or sketches is None
            or (centre.shape, sketches.shape[1:]) != ((features,), (-(-features // 8),))
            or sketches.dtype != torch.uint8
            or not FEWEST_USUAL_ROWS <= len(sketches) <= MOST_USUAL_ROWS
        ):
            raise SavedModelError(f"{' or '.join(USUAL_TENSORS)} is missing or misshapen")

    def sketch(self, embeddings: np.ndarray) -> np.ndarray:
        """The sketch of each row of frozen embeddings."""
        return sketch(embeddings.reshape(len(embeddings), -1), self.centre)


def usual_tensors(head: HeadSettings, pool: Tensor) -> dict[str, Tensor]:
    """The tensors to save for the pool's frozen embeddings, or none if they are too few."""
    if len(pool) < FEWEST_USUAL_ROWS:
        return {}
    vectors = without_coverage(head, pool[:MOST_USUAL_ROWS]).flatten(1).numpy()
    centre = vectors.mean(axis=0)
    arrays = centre, UsualRows(centre, np.zeros(0)).sketch(vectors)
    return dict(zip(USUAL_TENSORS, map(torch.from_numpy, arrays), strict=True))


def measure_novelty(
    problem: Problem, embeddings: Tensor, targets: np.ndarray, pool: Tensor | None = None
) -> tuple[Tensor, tuple[float, float]]:
    """The class means, and the median and the 95th percentile of the distances to the nearest one.

    The distances are those of the `pool`'s embeddings. Without them, they are the leave-one-out
    distances of the rows that gave the means.
    """
    task, vectors = problem.task, without_coverage(problem.head, embeddings).numpy()
    strata = task.strata(targets)
    # The texts of a catch-all have no meaningful mean, and should count as novel.
    kept = (strata != task.other_code) | (strata == task.other_code).all()
    vectors, strata = vectors[kept], strata[kept]
    means = torch.from_numpy(novelty.class_means(vectors, strata))
    if pool is not None:
        found = novelty.distances(without_coverage(problem.head, pool).numpy(), means.numpy())
        median, far = np.quantile(found.clip(1e-6), [0.5, 0.95])
        return means, (float(median), float(far))
    # A text's duplicates would put it nearer to its class mean than a new text can be.
    distinct = np.unique(vectors.reshape(len(vectors), -1).round(3), return_index=True, axis=0)[1]
    return means, novelty.usual_distances(vectors[distinct], strata[distinct])
