"""A linear head on cached embeddings."""

from dataclasses import dataclass

import numpy as np

from simplextune.tasks import Classes, LabelTask


@dataclass
class LiveHead:
    """A cosine head whose task's labels are category ids. Its scores are not calibrated."""

    task: LabelTask
    weight: np.ndarray
    bias: np.ndarray
    centre: np.ndarray

    def scores(self, features: np.ndarray) -> np.ndarray:
        """(rows, categories), from the result of `features_of`."""
        return self.task.activate(features @ self.weight.T + self.bias)

    def guesses(self, scores: np.ndarray) -> np.ndarray:
        """Whether each row is given each category."""
        return self.task.matrix(self.task.decide(scores)) > 0

    def uncertainty(self, scores: np.ndarray) -> np.ndarray:
        """From 0 to 1: how close each row is to a decision boundary."""
        if not isinstance(self.task, Classes):
            return 1 - np.abs(2 * scores - 1).min(axis=1)
        top = np.partition(scores, -2, axis=1)[:, -2:]
        return 1 - (top[:, 1] - top[:, 0])


def features_of(embeddings: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Embeddings, centred and of length one."""
    centred = embeddings.astype(np.float32) - centre
    return centred / np.sqrt(np.einsum("ij,ij->i", centred, centred)).clip(1e-12)[:, None]
