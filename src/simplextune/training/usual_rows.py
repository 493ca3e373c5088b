"""Compact sketches of a fit's unlabelled rows, saved to detect drift in later files."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from simplextune.errors import SavedModelError
from simplextune.tasks.novelty import FEWEST_USUAL_ROWS, MOST_USUAL_ROWS
from simplextune.training.heads import without_coverage
from simplextune.training.model import Model
from simplextune.training.pool import Pool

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
        return np.packbits(embeddings.reshape(len(embeddings), -1) > self.centre, axis=1)


def usual_tensors(pool: Pool, frozen: Model) -> dict[str, Tensor]:
    """The tensors to save for a fit's pool, or none if it is too small."""
    rows = pool.rows[:MOST_USUAL_ROWS]
    if len(rows) < FEWEST_USUAL_ROWS or pool.embeddings is None:
        return {}
    rest = frozen.infer(rows[len(pool.embeddings) :])[0]
    embeddings = torch.cat([pool.embeddings[: len(rows)], rest])
    vectors = without_coverage(frozen.head.settings, embeddings).flatten(1).numpy()
    centre = vectors.mean(axis=0)
    arrays = centre, UsualRows(centre, np.zeros(0)).sketch(vectors)
    return dict(zip(USUAL_TENSORS, map(torch.from_numpy, arrays), strict=True))
