"""Classification: one class for each row."""

from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from simplextune.tasks.base import Label
from simplextune.tasks.calibration import Calibration, solve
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

# Novelty up to this value does not predict mistakes, so it does not raise the uncertainty.
ORDINARY_NOVELTY = 1.5
_SCALING_ROUNDS = 60
# Offsets are fitted to a softmax this cold, which counts almost as the predictions do.
_COUNTING_TEMPERATURE = 0.2


class Classes(LabelTask):
    """One class a row. The targets are the classes' codes, of shape (rows,)."""

    name = "classify"
    metrics = CLASS_METRICS
    activation = "softmax"
    is_exclusive = True
    unknown_labels = "count as mistakes"

    form: Literal["classes"] = "classes"
    # The class for texts that fit no other. It is one of `labels`.
    other: Label | None = None
    # Models of format 1 have an uncertainty from the entropy, which ranks mistakes less well.
    uncertainty_from: Literal["entropy", "top probability"] = "entropy"

    @classmethod
    def from_y(
        cls, y: Any, used: np.ndarray, listed: Sequence[Label] = (), other: Label | None = None
    ) -> Self:
        """The task with the classes of those rows of y that `used` marks, and the listed ones."""
        rows = [*compress(label_rows(as_list(y, "y"), "y", several=False), used), list(listed)]
        # One class is enough beside labelled rows of the catch-all.
        fewest = 1 if other is not None and [other] in rows[:-1] else 2
        in_scope = check_label_count([x for x in distinct_labels(rows) if x != other], fewest)
        extra = [] if other is None else [other]
        labels = check_label_count(distinct_labels([in_scope, extra]), 2)
        return cls(labels=labels, other=other, uncertainty_from="top probability")

    @classmethod
    def categories_in(cls, labels: Iterable[Any]) -> list[Any]:
        return [label for label in labels if label is not None]

    @model_validator(mode="after")
    def _has_other(self) -> Self:
        if self.other is not None and self.other not in self.labels:
            raise ValueError("the class for other texts is not one of its labels")
        return self

    @property
    def other_code(self) -> int | None:
        return None if self.other is None else self.labels.index(self.other)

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
        # Not scipy's: `predict` starts without it, and an export's install has none.
        powers = np.exp(outputs - outputs.max(axis=1, keepdims=True))
        return powers / powers.sum(axis=1, keepdims=True)

    def outputs_of(self, scores: np.ndarray) -> np.ndarray:
        return np.log(scores.clip(1e-30))

    def prior_bias(self, means: np.ndarray) -> np.ndarray:
        return np.zeros_like(means)

    def calibrate_to_shares(
        self,
        outputs: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        *,
        sheet: np.ndarray,
        shares: np.ndarray,
        strength: float,
        adjust: bool = True,
    ) -> Calibration:
        offsets, half_row = np.zeros(self.n_outputs), 0.5 / len(sheet)
        for _ in range(_SCALING_ROUNDS * adjust):  # iterative proportional fitting
            predicted = self.activate((sheet + offsets) / _COUNTING_TEMPERATURE).mean(axis=0)
            offsets += _COUNTING_TEMPERATURE * np.log((shares + half_row) / (predicted + half_row))
        found = self.calibrate(outputs + strength * offsets, targets, weights, adjust)
        found.offsets = (found.scale * strength * offsets).tolist()
        return found

    def as_sure(self, found: Calibration, outputs: np.ndarray, like: np.ndarray) -> Calibration:
        def confidence(logits: np.ndarray) -> float:
            return float(self.activate(logits).max(axis=1).mean())

        factor = solve(lambda x: confidence(x * found(outputs)), confidence(found(like)), 0.1, 10)
        offsets = found.offsets and [factor * each for each in found.offsets]
        return found.model_copy(update={"scale": factor * found.scale, "offsets": offsets})

    def decide(self, scores: np.ndarray, thresholds: list[float] | None = None) -> np.ndarray:
        return scores.argmax(axis=1)

    def direction(self, scores: np.ndarray, thresholds: list[float] | None) -> np.ndarray:
        """That of the predicted class's log-odds."""
        top = self.matrix(self.decide(scores))
        return top - self.activate(np.where(top, -np.inf, np.log(scores + 1e-300)))

    def matrix(self, targets: np.ndarray) -> np.ndarray:
        return (targets[:, None] == np.arange(self.n_outputs)).astype(np.float32)

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        from scipy.special import log_softmax

        logs = log_softmax(outputs, axis=1)
        return -logs[np.arange(len(targets)), targets], np.exp(logs) - self.matrix(targets)

    def evaluate(
        self, truth: np.ndarray, predicted: np.ndarray, scores: np.ndarray
    ) -> dict[str, float]:
        return class_scores(truth, scores)

    def confidence(self, scores: np.ndarray, calibration: Calibration) -> np.ndarray:
        return scores.max(axis=1)

    def uncertainty(
        self,
        scores: np.ndarray,
        novelty: np.ndarray,
        calibration: Calibration,
        unfamiliar_above: float = 0,
    ) -> np.ndarray:
        if self.uncertainty_from == "entropy":
            entropy = -(scores * np.log(np.where(scores > 0, scores, 1))).sum(axis=1)
            return uncertainty_of(1 - entropy / np.log(self.n_outputs), novelty)
        excess = 2 * np.maximum(novelty - max(ORDINARY_NOVELTY, unfamiliar_above), 0)
        return uncertainty_of(self.confidence(scores, calibration), excess)
