"""How outputs are calibrated: a temperature, a shift, and offsets or thresholds for the labels."""

import math
from collections.abc import Callable

import numpy as np

from simplextune.schema import Saved

# The standard deviations of normal priors, centred on zero, for log(scale) and for the shift.
SCALE_PRIOR = 0.7
SHIFT_PRIOR = 1.0


class Calibration(Saved):
    """Calibrated outputs are outputs * scale + shift + offsets.

    `offsets` has a number for each class, which makes rare ones predicted as often as they occur.
    `thresholds` has, for each label of a multi-label task, the lowest probability at which it is
    predicted. `error` is a regressor's root mean squared error on held-out rows, in standardised
    units.
    """

    scale: float = 1.0
    shift: float = 0.0
    offsets: list[float] | None = None
    thresholds: list[float] | None = None
    error: float = 1.0

    def __call__(self, outputs: np.ndarray) -> np.ndarray:
        return np.asarray(outputs, np.float64) * self.scale + self.shift + (self.offsets or 0)


class TeacherWeights(Saved):
    """With a teacher's 0/1 answers, outputs become model * outputs + trust * answers + bias."""

    model: float
    trust: list[float]
    bias: list[float]


def solve(rising: Callable[[float], float], value: float, low: float, high: float) -> float:
    """Where a rising function reaches `value`, or the bound that comes nearest."""
    from scipy.optimize import brentq

    if not rising(low) < value < rising(high):
        return low if rising(low) >= value else high
    return brentq(lambda x: rising(x) - value, low, high)


def fit_scale_and_shift(
    loss: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    outputs: np.ndarray,
    weights: np.ndarray,
) -> Calibration:
    """The maximum a posteriori scale and shift. `loss` gives each row's loss and gradient."""
    from scipy.optimize import minimize

    outputs, weights = np.asarray(outputs, np.float64), weights / weights.mean()
    priors = np.array([SCALE_PRIOR, SHIFT_PRIOR])

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = outputs * np.exp(values[0])
        losses, gradient = loss(scaled + values[1])
        slopes = weights @ np.c_[(gradient * scaled).sum(axis=1), gradient.sum(axis=1)]
        return losses @ weights + np.square(values / priors).sum() / 2, slopes + values / priors**2

    log_scale, shift = minimize(objective, np.zeros(2), jac=True, bounds=[(-5, 5), (-20, 20)]).x
    return Calibration.model_construct(scale=math.exp(log_scale), shift=float(shift))
