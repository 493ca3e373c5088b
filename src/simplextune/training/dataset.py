"""Tokenised rows with their targets."""

from dataclasses import dataclass

import numpy as np

from simplextune.training.model import Row


@dataclass
class Dataset:
    """Rows, each with a target in its task's form and a weight in the loss."""

    rows: list[Row]
    targets: np.ndarray
    weights: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, places: np.ndarray) -> "Dataset":
        places = np.arange(len(self))[places] if places.dtype == bool else places
        rows = [self.rows[place] for place in places]
        return Dataset(rows, self.targets[places], self.weights[places])

    def __add__(self, other: "Dataset") -> "Dataset":
        targets = np.concatenate([self.targets, other.targets])
        return Dataset(self.rows + other.rows, targets, np.r_[self.weights, other.weights])


def copies_of(rows: list[Row]) -> np.ndarray:
    """A number for each row, shared by the rows that the backbone cannot tell apart."""
    numbers: dict[tuple[bytes, ...], int] = {}
    keys = (tuple(text.ids.tobytes() for text in row) for row in rows)
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])
