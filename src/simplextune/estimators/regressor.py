"""`TextRegressor`: one number for each text."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from simplextune.estimators.readout import ReadoutEstimator
from simplextune.tasks import Numbers, inputs


class TextRegressor(RegressorMixin, ReadoutEstimator):
    """Learn to give texts, or pairs of texts, a number from a few examples.

    It takes the arguments of `TextClassifier` from `backbone` to `verbose`.
    `predict_uncertainty` is the error to expect (its root mean square), in the units of y.

    Attributes
    ----------
    validation_score_ : float
        The recipe's metric, Spearman's correlation by default, on rows that were held out.
    history_, recipe_, device_
        As in `TextClassifier`.
    """

    type: ClassVar[str] = "regressor"

    def evaluate(self, X: Any, y: Any, *, baseline: bool = False) -> dict[str, float]:
        """Scores on labelled rows. `baseline` scores a linear map on frozen embeddings instead."""
        truth = inputs.as_numbers(y, "y")
        found = self.assess(self._texts_to_score(X, truth), baseline=baseline)
        return self.task_.evaluate(truth, found.predictions, found.scores)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R^2."""
        truth = inputs.as_numbers(y, "y")
        texts, weights = self._texts_to_score(X, truth), inputs.as_weights(sample_weight, truth)
        return float(r2_score(truth, self.predict(texts), sample_weight=weights))

    def _task_of(self, y: Any, used: np.ndarray) -> Numbers:
        return Numbers.from_y(y, used)
