"""A linear head on cached embeddings."""

from dataclasses import dataclass

import numpy as np

from simplextune.app.workflow.picking import doubt_of
from simplextune.tasks import LabelTask
from simplextune.tasks.calibration import Calibration


@dataclass
class LiveHead:
    """A cosine head whose task's labels are category ids."""

    task: LabelTask
    weight: np.ndarray
    bias: np.ndarray
    centre: np.ndarray
    calibration: Calibration

    def scores(self, features: np.ndarray) -> np.ndarray:
        """(rows, categories), from the result of `features_of`."""
        return self.task.activate(self.calibration(features @ self.weight.T + self.bias))

    def guesses(self, scores: np.ndarray) -> np.ndarray:
        """Whether each row is given each category."""
        return self.task.matrix(self.task.decide(scores, self.calibration.thresholds)) > 0

    def uncertainty(self, scores: np.ndarray) -> np.ndarray:
        """How much a label for each row would teach, as `suggest` counts it."""
        confidence = self.task.confidence(scores, self.calibration)
        assert confidence is not None
        return doubt_of(self.task, scores, 1 - confidence)


def features_of(embeddings: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Embeddings, centred and of length one."""
    centred = embeddings.astype(np.float32) - centre
    return centred / np.sqrt(np.einsum("ij,ij->i", centred, centred)).clip(1e-12)[:, None]
