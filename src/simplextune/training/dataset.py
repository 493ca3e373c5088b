"""Tokenised rows with their targets."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from simplextune.training.model import Row


@dataclass
class Dataset:
    """Rows to train or to score on. Index it with an array, and join two with `+`.

    Attributes
    ----------
    rows, targets, weights
        Each row's tokens, its target in the task's form, and its weight in the loss.
    embeddings
        The rows' frozen embeddings, once they are computed.
    vertex_mask
        Booleans of shape (rows, vertices): which vertices may train on each row. With None, all.
    """

    rows: list[Row]
    targets: np.ndarray
    weights: np.ndarray
    embeddings: Tensor | None = None
    vertex_mask: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, indices: np.ndarray) -> "Dataset":
        indices = np.flatnonzero(indices) if indices.dtype == bool else indices
        return Dataset(
            [self.rows[index] for index in indices],
            self.targets[indices],
            self.weights[indices],
            None if self.embeddings is None else self.embeddings[indices],
            None if self.vertex_mask is None else self.vertex_mask[indices],
        )

    def __add__(self, other: "Dataset") -> "Dataset":
        joined = Dataset(
            self.rows + other.rows,
            np.concatenate([self.targets, other.targets]),
            np.r_[self.weights, other.weights],
        )
        if self.embeddings is not None and other.embeddings is not None:
            joined.embeddings = torch.cat([self.embeddings, other.embeddings])
        if masks := [x.vertex_mask for x in (self, other) if x.vertex_mask is not None]:
            joined.vertex_mask = np.r_[self.mask(masks[0].shape[1]), other.mask(masks[0].shape[1])]
        return joined

    def mask(self, n_vertices: int) -> np.ndarray:
        """`vertex_mask`, or all True where there is none."""
        if self.vertex_mask is None:
            return np.ones((len(self), n_vertices), bool)
        return self.vertex_mask


def duplicate_groups(rows: list[Row]) -> np.ndarray:
    """A group id for each row. Rows with the same tokens have the same id."""
    numbers: dict[tuple[bytes, ...], int] = {}
    keys = (tuple(text.ids.tobytes() for text in row) for row in rows)
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], int)
