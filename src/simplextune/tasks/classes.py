"""Classification: one class for each row."""

from itertools import compress
from typing import Any, Literal, Self

import numpy as np
from scipy.special import log_softmax, softmax
from scipy.stats import entropy

from simplextune.tasks.base import Label
from simplextune.tasks.calibration import Calibration
from simplextune.tasks.inputs import as_list
from simplextune.tasks.labels import (
    UNKNOWN,
    LabelTask,
    check_label_count,
    distinct_labels,
    label_rows,
    uncertainty_of,
)
from simplextune.tasks.metrics import CLASS_METRICS, class_scores


class Classes(LabelTask):
    """One class a row. The targets are the classes' codes, of shape (rows,)."""

    name = "classify"
    metrics = CLASS_METRICS
    activation = "softmax"
    unknown_labels = "count as mistakes"

    form: Literal["classes"] = "classes"

    @classmethod
    def from_y(cls, y: Any, used: np.ndarray) -> Self:
        """The task with the classes of those rows of y that `used` marks."""
        rows = label_rows(as_list(y, "y"), "y", several=False)
        return cls(labels=check_label_count(distinct_labels(compress(rows, used)), 2))

    @property
    def metric_names(self) -> list[str]:
        return [name for name in self.metrics if name != "f1" or self.n_outputs == 2]

    def encode(self, y: Any, name: str = "y") -> tuple[np.ndarray, list[Label]]:
        labels = [label for (label,) in label_rows(as_list(y, name), name, several=False)]
        codes = self.codes_of(labels)
        unknown = [label for label, code in codes.items() if code == UNKNOWN]
        return np.array([codes[label] for label in labels], np.int64), unknown

    def decode(self, targets: np.ndarray, index: Any = None) -> np.ndarray:
        return self.classes[targets]

    def activate(self, outputs: np.ndarray) -> np.ndarray:
        return softmax(outputs, axis=1)

    def decide(self, scores: np.ndarray, thresholds: list[float] | None = None) -> np.ndarray:
        return scores.argmax(axis=1)

    def matrix(self, targets: np.ndarray) -> np.ndarray:
        return (targets[:, None] == np.arange(self.n_outputs)).astype(np.float32)

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logs = log_softmax(outputs, axis=1)
        return -logs[np.arange(len(targets)), targets], np.exp(logs) - self.matrix(targets)

    def evaluate(
        self, truth: np.ndarray, predicted: np.ndarray, scores: np.ndarray
    ) -> dict[str, float]:
        return class_scores(truth, scores)

    def confidence(self, scores: np.ndarray, calibration: Calibration) -> np.ndarray:
        return scores.max(axis=1)

    def uncertainty(
        self, scores: np.ndarray, novelty: np.ndarray, calibration: Calibration
    ) -> np.ndarray:
        # Entropy tells texts of unseen classes better than the top probability does.
        return uncertainty_of(1 - entropy(scores, base=self.n_outputs, axis=1), novelty)
