"""Stacking (Wolpert, 1992): weigh several models by their outputs on held-out rows."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from simplextune.tasks import HeadTask

# The standard deviations of the normal priors for a label's own term, and for the shift of all.
LABEL_PRIOR, _SHIFT_PRIOR = 0.7, 5.0
FOLDS = 6


@dataclass
class Stack:
    """outputs = sum_m weights[m] * members[m] + bias + slopes * marks.

    `members` are models' outputs, (members, rows, outputs). `marks`, (rows, outputs), is one more
    input, which has a weight for each label.
    """

    weights: np.ndarray
    bias: np.ndarray
    slopes: np.ndarray

    def __call__(self, members: np.ndarray, marks: np.ndarray | float = 0) -> np.ndarray:
        return np.tensordot(self.weights, members, 1) + self.bias + self.slopes * marks


def fit_stack(
    task: HeadTask,
    members: np.ndarray,
    prior: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    marks: np.ndarray | float = 0,
    label_prior: float = LABEL_PRIOR,
) -> Stack:
    """The maximum a posteriori stack.

    `prior`, (members, 2), has the mean and the standard deviation of each member's weight.
    """
    members, sizes = members.astype(float), [len(prior), 1, task.n_outputs, task.n_outputs]
    means = np.r_[prior[:, 0], np.zeros(sum(sizes[1:]))]
    spreads = np.r_[prior[:, 1], _SHIFT_PRIOR, np.full(2 * task.n_outputs, label_prior)]

    def stack_of(values: np.ndarray) -> Stack:
        own, shift, bias, slopes = np.split(values, np.cumsum(sizes[:-1]))
        return Stack(own, shift + bias, slopes)

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        losses, slope = task.loss(stack_of(values)(members, marks), targets)
        slope, offsets = slope * weights[:, None], (values - means) / spreads
        by_member = np.tensordot(members, slope, 2)
        gradient = np.r_[by_member, slope.sum(), slope.sum(axis=0), (slope * marks).sum(axis=0)]
        return losses @ weights + offsets @ offsets / 2, gradient + offsets / spreads

    bounds = [(0, None)] * len(prior) + [(None, None)] * sum(sizes[1:])
    return stack_of(minimize(objective, means, jac=True, bounds=bounds, tol=1e-7).x)
