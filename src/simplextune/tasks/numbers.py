"""Regression: one number for each row."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field

from simplextune.errors import InputError
from simplextune.tasks.base import HeadTask, Label
from simplextune.tasks.calibration import Calibration
from simplextune.tasks.inputs import as_numbers
from simplextune.tasks.metrics import NUMBER_METRICS, number_scores

MOST_STRATA = 8
ROWS_PER_STRATUM = 6


class Numbers(HeadTask):
    """One number a row. The targets, of shape (rows,), are standardised: (y - mean) / spread."""

    name = "regress"
    estimator = "regressor"
    metrics = NUMBER_METRICS
    activation = None

    form: Literal["numbers"] = "numbers"
    mean: float
    spread: Annotated[float, Field(gt=0)]

    @classmethod
    def from_y(cls, y: Any, used: np.ndarray) -> Self:
        """The task with the mean and the standard deviation of the rows that `used` marks."""
        values = as_numbers(y, "y")[used]
        if np.ptp(values) == 0 or values.std() == 0:
            raise InputError(f"Every row has the number {values[0]:g}, so nothing can be learnt.")
        return cls(mean=values.mean(), spread=values.std())

    @property
    def labels(self) -> list[Label]:
        return []

    @property
    def n_outputs(self) -> int:
        return 1

    def encode(self, y: Any, name: str = "y") -> tuple[np.ndarray, list[Label]]:
        return (as_numbers(y, name) - self.mean) / self.spread, []

    def decode(self, targets: np.ndarray, index: Any = None) -> np.ndarray:
        return self.in_units(targets)

    def activate(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def decide(self, scores: np.ndarray, thresholds: list[float] | None = None) -> np.ndarray:
        return scores[:, 0]

    def direction(self, scores: np.ndarray, thresholds: list[float] | None) -> np.ndarray:
        """That of the distance from the mean of the training targets."""
        return np.sign(scores)

    def in_units(self, scores: Any) -> Any:
        return scores * self.spread + self.mean

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """A row's quantile."""
        count = np.clip(len(targets) // ROWS_PER_STRATUM, 1, MOST_STRATA)
        return targets.argsort(kind="stable").argsort() * count // len(targets)

    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        errors = outputs - targets[:, None]
        return np.square(errors[:, 0]), 2 * errors

    def calibrate(
        self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray, adjust: bool = True
    ) -> Calibration:
        found = super().calibrate(outputs, targets, weights, adjust)
        if len(targets):
            found.error = float(np.sqrt(self.loss(found(outputs), targets)[0].mean()))
        return found

    def evaluate(
        self, truth: np.ndarray, predicted: np.ndarray, scores: np.ndarray
    ) -> dict[str, float]:
        return number_scores(truth, predicted)

    def confidence(self, scores: np.ndarray, calibration: Calibration) -> None:
        return None

    def uncertainty(
        self,
        scores: np.ndarray,
        novelty: np.ndarray,
        calibration: Calibration,
        unfamiliar_above: float = 0,
    ) -> np.ndarray:
        """The root mean squared error to expect, in the units of y."""
        return calibration.error * self.spread * np.sqrt((1 + novelty) / 2)
