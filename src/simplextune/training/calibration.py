"""From held-out rows to probabilities, thresholds and errors that can be taken at their word."""

import math

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from simplextune.settings import Saved
from simplextune.training.dataset import Dataset
from simplextune.training.tasks import Classes, LabelSets, Numbers, Task

# How far the log of the scale, and a shift, are expected to lie from zero. Few rows move them less.
SCALE_SPREAD = 1.0
SHIFT_SPREAD = 1.0
# A head of class directions has a length that was chosen to be about right.
DIRECTIONS_SPREAD = 0.5


class Calibration(Saved):
    """outputs * scale + shift. `error` is the root mean square of a number's held-out errors."""

    scale: float = 1.0
    shift: float = 0.0
    thresholds: list[float] | None = None
    error: float = 1.0

    def __call__(self, outputs: Tensor) -> Tensor:
        return outputs.double() * self.scale + self.shift


def calibrate(
    task: Task, outputs: Tensor, held: Dataset, adjust: bool, spread: float = SCALE_SPREAD
) -> Calibration:
    """Fit to held-out rows. Without `adjust`, the outputs stay as they are."""
    found = Calibration()
    if isinstance(task, LabelSets):
        found.thresholds = [0.5] * task.n_outputs
    if not len(held):
        return found
    if adjust:
        found.scale, found.shift = _scale_and_shift(task, outputs.double(), held, spread)
    if adjust and isinstance(task, LabelSets):
        probabilities = task.activate(found(outputs)).numpy()
        found.thresholds = [_best_threshold(probabilities, held.targets)] * task.n_outputs
    if isinstance(task, Numbers):
        found.error = task.loss(found(outputs), torch.tensor(held.targets)).mean().sqrt().item()
    return found


def _scale_and_shift(
    task: Task, outputs: Tensor, held: Dataset, spread: float
) -> tuple[float, float]:
    targets, weights = torch.tensor(held.targets), torch.tensor(held.weights / held.weights.mean())

    @torch.enable_grad()
    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        both = torch.tensor(values, requires_grad=True)
        log_scale, shift = both
        total = task.loss(outputs * log_scale.exp() + shift, targets) @ weights
        total = total + ((log_scale / spread) ** 2 + (shift / SHIFT_SPREAD) ** 2) / 2
        return total.item(), torch.autograd.grad(total, both)[0].numpy()

    log_scale, shift = minimize(cost, np.zeros(2), jac=True, bounds=[(-5, 5), (-20, 20)]).x
    return math.exp(log_scale), 0.0 if isinstance(task, Classes) else float(shift)


def _best_threshold(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """One threshold for all labels, for micro F1. A label has too few rows for one of its own."""

    def f1(threshold: float) -> float:
        chosen = probabilities >= threshold
        return 2 * (chosen * truth).sum() / max(chosen.sum() + truth.sum(), 1)

    # For true probabilities the best threshold is half the best F1, so never above one half.
    return max((step / 40 for step in range(20, 1, -1)), key=f1)
