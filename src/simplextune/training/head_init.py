"""Linear maps in closed form: where a cosine head starts and ends, and the baseline."""

import math

import numpy as np
import torch
from sklearn.linear_model import Ridge
from torch import Tensor
from torch.nn import functional

from simplextune.training.dataset import Dataset
from simplextune.training.label_names import Names
from simplextune.training.model import Model
from simplextune.training.recipe import Recipe
from simplextune.training.tasks import Classes, Numbers, Task

# A name has the recipe's weight beside this many rows, and fades as the rows' mean gets surer.
ROWS_BESIDE_A_NAME = 8
CLASSES_AT_THE_SCALE = 6
RIDGE_PENALTY = 1.0
# Least squares gives about 0 or 1 for a label. This turns that range into logits.
RIDGE_TO_LOGITS = 6.0


@torch.no_grad()
def start_head(
    model: Model,
    recipe: Recipe,
    task: Task,
    data: Dataset,
    embeddings: Tensor,
    seen: np.ndarray,
    names: Names,
) -> None:
    """Start each vertex of the head from the rows that `seen`, (rows, n), lets it see.

    `embeddings` are those of the rows, then of any unlabelled texts.
    """
    named = names.meanings(model) if names.rows else None
    head = model.head.cpu()
    if head.settings.cosine:
        head.centre_on(embeddings)
    features = head.features(embeddings)
    for vertex, column in enumerate(seen.T):
        rows = np.flatnonzero(column)
        if names.words is not None:
            # Some words are likelier than others whatever the text, so centre their logits.
            found = names.words, -names.words @ features.mean(dim=0)
        elif isinstance(task, Numbers) or head.settings.relates:
            found = ridge_map(task, features[rows], data[rows])
        else:
            found = prototype_map(recipe, task, features[rows], data[rows], named)
        head.weight[vertex], head.bias[vertex] = found
    head.to(model.device).weight.requires_grad_(False)


def halfway_biases(
    task: Task, weights: Tensor, features: Tensor, data: Dataset, seen: np.ndarray
) -> Tensor:
    """Biases (n, classes) that score a text by how far it is past halfway to each class's mean.

    Training draws a class along its direction, and some get less far than others. The directions
    stay: refitted ones would tell a vertex of its own fold, which has shaped the embeddings.
    """
    biases = []
    for weight, column in zip(weights, seen.T, strict=True):
        rows = np.flatnonzero(column)
        means, share = _means(task, features[rows], data[rows])
        biases.append(share.log() - (weight * (means + means.mean(dim=0))).sum(dim=1) / 2)
    return torch.stack(biases)


def ridge_map(task: Task, features: Tensor, data: Dataset) -> tuple[Tensor, Tensor]:
    """Weight (outputs, features) and bias (outputs,), by penalised least squares."""
    ridge = Ridge(RIDGE_PENALTY).fit(
        features.double().numpy(), task.matrix(data.targets).numpy(), data.weights
    )
    weight = torch.tensor(ridge.coef_, dtype=torch.float32).view(task.n_outputs, -1)
    bias = torch.tensor(np.atleast_1d(ridge.intercept_), dtype=torch.float32)
    if isinstance(task, Numbers):
        return weight, bias
    return RIDGE_TO_LOGITS * weight, RIDGE_TO_LOGITS * (bias - 0.5)


def prototype_map(
    recipe: Recipe, task: Task, features: Tensor, data: Dataset, names: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Each label's direction: from the mean of all to its own mean, and toward its name."""
    means, share = _means(task, features, data)
    exclusive = isinstance(task, Classes)
    middle = means.mean(dim=0) if exclusive else features.mean(dim=0)
    directions = means - middle
    if names is not None:
        counts = task.matrix(data.targets).sum(dim=0).clamp_min(1)
        trust = recipe.name_weight * (ROWS_BESIDE_A_NAME / counts).sqrt()
        directions += trust[:, None] * (names - names.mean(dim=0))
    # A softmax needs logits that grow with the log of its classes to single one out.
    growth = math.log(task.n_outputs, CLASSES_AT_THE_SCALE) if exclusive else 1
    weight = recipe.head_scale * growth * functional.normalize(directions, dim=-1)
    if exclusive:
        return weight, share.log() - weight @ middle
    return weight, share.logit() - 1 - weight @ middle


def _means(task: Task, features: Tensor, data: Dataset) -> tuple[Tensor, Tensor]:
    """Each label's mean, and its share of the rows, both by the rows' weights."""
    members = task.matrix(data.targets) * torch.tensor(data.weights, dtype=torch.float32)[:, None]
    mass = members.sum(dim=0)
    means = members.T @ features / mass.clamp_min(1e-9)[:, None]
    return means, (mass + 0.5) / (float(data.weights.sum()) + 1)
