"""The frozen head under which the few-shot method trains its adapters.

Each label has a direction, and the adapters must move each text toward its label's. The head's
weights are short, so the loss falls only as each label's texts come together.
"""

import math

import numpy as np
import torch
from sklearn.preprocessing import normalize

from simplextune.methods.linear import LinearHead, ridge
from simplextune.methods.problem import Problem
from simplextune.training.model import Model

# A head's weights have the length `recipe.head_scale` when there are this many classes.
_CLASSES_AT_HEAD_SCALE = 6
# With so high a penalty, a ridge regression points nearly at the mean of a label's rows.
_DIRECTION_PENALTY = 5.0
# With more rows than this, a label's direction relies less on its prototype than on the rows.
_ROWS_PER_PROTOTYPE = 8


def fit_directions(
    problem: Problem,
    features: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    prototypes: LinearHead | None = None,
) -> LinearHead:
    """The head for these rows. For numbers and for pairs, it is a plain ridge regression."""
    task, recipe, marks = problem.task, problem.recipe, problem.task.matrix(targets)
    if not task.has_labels or problem.head.has_pair_features:
        head = ridge(features, marks, weights, recipe.ridge_penalty)
        bias = head.bias - (0.5 if task.has_labels else 0)  # a logit of 0 lies between 0 and 1
        return LinearHead(task.output_range * head.weight, task.output_range * bias)
    head = ridge(features, marks, weights, _DIRECTION_PENALTY)
    directions = normalize(head.weight)
    if prototypes:
        rows = np.maximum(weights @ marks, _ROWS_PER_PROTOTYPE)[:, None]
        directions += np.sqrt(_ROWS_PER_PROTOTYPE / rows) * normalize(prototypes.weight)
    # For the same top probability, logits must grow with the log of the number of classes.
    length = recipe.head_scale * math.log(max(task.n_outputs, 3), _CLASSES_AT_HEAD_SCALE)
    return LinearHead(
        length * normalize(directions), task.prior_bias(task.output_range * head.bias)
    )


@torch.no_grad()
def set_head(model: Model, heads: list[LinearHead]) -> None:
    """Give the vertices these heads, or all the same one. Only the biases go on to train."""
    model.head.weight.copy_(torch.from_numpy(np.array([each.weight for each in heads], np.float32)))
    model.head.bias.copy_(torch.from_numpy(np.array([each.bias for each in heads], np.float32)))
    model.head.weight.requires_grad_(False)
    model.head.bias.requires_grad_(True)
