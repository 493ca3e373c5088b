"""`TextRegressor`: one number a text."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from simplextune.errors import InputError
from simplextune.estimators.readout import ReadoutEstimator
from simplextune.estimators.targets import Scale
from simplextune.tasks import inputs, metrics


class TextRegressor(RegressorMixin, ReadoutEstimator):
    """Learn to give texts, or pairs of texts, a number from a few examples.

    It takes the arguments of `TextClassifier`, but for the three about labels.
    `predict_uncertainty` is the error to expect (its root mean square), in the units of y.

    Attributes
    ----------
    validation_score_ : float
        The recipe's metric, Spearman's correlation by default, on rows that were held out.
    history_, recipe_
        As in `TextClassifier`.
    """

    type: ClassVar[str] = "regressor"

    def evaluate(self, X: Any, y: Any, *, baseline: bool = False) -> dict[str, float]:
        """Scores on labelled rows. `baseline` scores a linear map on frozen embeddings instead."""
        return metrics.number_scores(*self._against(X, y, baseline))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R^2."""
        truth, predicted = self._against(X, y, baseline=False)
        weights = inputs.as_weights(sample_weight, truth)
        return float(r2_score(truth, predicted, sample_weight=weights))

    def _against(self, X: Any, y: Any, baseline: bool) -> tuple[np.ndarray, np.ndarray]:
        texts = inputs.as_texts(X, empty=True, pairs=self.manifest_.pairs)
        truth = inputs.as_numbers(y, "y")
        inputs.check_lengths(texts, truth, "y")
        if not texts:
            raise InputError("X has no rows to score.")
        return truth, self.assess(texts, baseline=baseline).predictions

    @property
    def _scale(self) -> Scale:
        assert isinstance(self.task_, Scale)
        return self.task_

    def _read_targets(self, y: Any, used: np.ndarray) -> Scale:
        return Scale.of(y, used)

    def _in_units(self, scores: np.ndarray) -> np.ndarray:
        return self._scale.decode(scores)

    def _doubt(self, scores: np.ndarray, strangeness: np.ndarray) -> tuple[None, np.ndarray]:
        error = self._readout.calibration.error * self._scale.spread
        return None, error * np.sqrt((1 + strangeness) / 2)
