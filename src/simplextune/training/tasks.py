"""What a head can be trained for: classes, sets of labels, and numbers."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from simplextune.errors import InputError
from simplextune.tasks import metrics


@dataclass
class Task:
    """How outputs of shape (rows, n_outputs) are trained, read and scored."""

    name: ClassVar[str]
    measures: ClassVar[dict[str, metrics.Metric]]
    n_outputs: int

    def loss(self, outputs: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
        """Each row's loss."""
        raise NotImplementedError

    def activate(self, outputs: Tensor) -> Tensor:
        """Outputs to probabilities, or to numbers."""
        raise NotImplementedError

    def decide(self, scores: np.ndarray, thresholds: list[float] | None = None) -> np.ndarray:
        """What `activate` gave, to predictions in the form of the targets."""
        raise NotImplementedError

    def matrix(self, targets: np.ndarray) -> Tensor:
        """The targets as floats of shape (rows, n_outputs)."""
        return torch.tensor(targets, dtype=torch.float32).view(len(targets), -1)

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """A small whole number for each row. Every fold gets its share of each."""
        raise NotImplementedError

    def resolve_metric(self, name: str | None) -> str:
        """The name of the validation metric: the one given if it fits, or the default."""
        allowed = [each for each in self.measures if each != "f1" or self.n_outputs == 2]
        if name is not None and name not in allowed:
            raise InputError(
                f"validation_metric={name!r} does not fit this task. Use: {', '.join(allowed)}."
            )
        return name or allowed[0]

    def score(
        self,
        metric: str,
        targets: np.ndarray,
        outputs: Tensor,
        thresholds: list[float] | None = None,
    ) -> float:
        """One metric of some outputs. Outputs that are not finite have no score."""
        if not outputs.isfinite().all():
            return float("nan")
        predicted = self.decide(self.activate(outputs).numpy(), thresholds)
        return self.measures[metric](targets, predicted)


class Classes(Task):
    """One class a row. The targets are codes, (rows,)."""

    name = "classify"
    measures = metrics.CLASS_METRICS

    def loss(self, outputs: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
        return functional.cross_entropy(
            outputs, targets, reduction="none", label_smoothing=smoothing
        )

    def activate(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(dim=-1)

    def decide(self, scores: np.ndarray, thresholds: list[float] | None = None) -> np.ndarray:
        return scores.argmax(axis=1)

    def matrix(self, targets: np.ndarray) -> Tensor:
        return functional.one_hot(torch.tensor(targets), self.n_outputs).float()

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return targets


class LabelSets(Task):
    """Any number of labels a row. The targets are zeros and ones, (rows, labels)."""

    name = "multilabel"
    measures = metrics.LABEL_SET_METRICS

    def loss(self, outputs: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
        smoothed = targets.to(outputs.dtype) * (1 - smoothing) + smoothing / 2
        each = functional.binary_cross_entropy_with_logits(outputs, smoothed, reduction="none")
        return each.sum(dim=-1)

    def activate(self, outputs: Tensor) -> Tensor:
        return outputs.sigmoid()

    def decide(self, scores: np.ndarray, thresholds: list[float] | None = None) -> np.ndarray:
        return (scores >= np.array(thresholds or 0.5)).astype(np.int64)

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """A row's rarest label. Rows with no label are a stratum of their own."""
        rarity = targets / np.maximum(targets.sum(axis=0), 1)
        return np.where(targets.any(axis=1), rarity.argmax(axis=1), self.n_outputs)


class Numbers(Task):
    """One number a row. The targets, (rows,), have mean zero and variance one."""

    name = "regress"
    measures = metrics.NUMBER_METRICS
    MOST_STRATA = 8

    def loss(self, outputs: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
        return (outputs[:, 0] - targets.to(outputs.dtype)).square()

    def activate(self, outputs: Tensor) -> Tensor:
        return outputs

    def decide(self, scores: np.ndarray, thresholds: list[float] | None = None) -> np.ndarray:
        return scores[:, 0]

    def strata(self, targets: np.ndarray) -> np.ndarray:
        count = np.clip(len(targets) // 6, 1, self.MOST_STRATA)
        return targets.argsort(kind="stable").argsort() * count // len(targets)


TASKS: dict[str, type[Task]] = {task.name: task for task in (Classes, LabelSets, Numbers)}
