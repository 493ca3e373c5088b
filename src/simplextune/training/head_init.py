"""Heads in closed form, from embeddings alone: class prototypes, or ridge regression."""

import math
from typing import NamedTuple

import numpy as np
import torch
from sklearn.linear_model import Ridge
from torch import Tensor
from torch.nn import functional

from simplextune.tasks import Classes, HeadSettings, HeadTask
from simplextune.training.heads import centre_of, features_of
from simplextune.training.recipe import Recipe

# A label's name has the weight `recipe.name_weight` when the label has this many rows.
ROWS_AT_NAME_WEIGHT = 8
# A head's weights have the length `recipe.head_scale` when there are this many classes.
CLASSES_AT_HEAD_SCALE = 6
RIDGE_PENALTY = 1.0
# Least squares gives about 0 or 1 for a label. This turns that range into logits.
RIDGE_TO_LOGITS = 6.0


class LinearHead(NamedTuple):
    """A head's tensors: weight (n, outputs, features), bias (n, outputs) and centre (width,)."""

    weight: Tensor
    bias: Tensor
    centre: Tensor


def init_head(
    task: HeadTask,
    recipe: Recipe,
    settings: HeadSettings,
    embeddings: Tensor,
    targets: np.ndarray,
    weights: np.ndarray,
    *,
    vertex_mask: np.ndarray | None = None,
    unlabelled: Tensor | None = None,
    names: Tensor | None = None,
) -> LinearHead:
    """Fit each vertex of a cosine head to embeddings. This needs no backbone.

    Parameters
    ----------
    embeddings, targets, weights
        The labelled rows. Embeddings have the shape (rows, texts of a row, width).
    vertex_mask
        Which rows each vertex is fitted to, (rows, n). By default all.
    unlabelled
        More embeddings, which count toward the centre.
    names
        An embedding for each label's name, (labels, width), toward which its prototype is moved.
    """
    everything = embeddings if unlabelled is None else torch.cat([embeddings, unlabelled])
    centre = centre_of(settings, everything)
    features = features_of(settings, embeddings, centre)
    if vertex_mask is None:
        vertex_mask = np.ones((len(targets), settings.n_vertices), bool)
    maps = [
        prototype_map(task, recipe, features[rows], targets[rows], weights[rows], names)
        if task.has_labels and not settings.has_pair_features
        else ridge_map(task, features[rows], targets[rows], weights[rows])
        for rows in map(np.flatnonzero, vertex_mask.T)
    ]
    weight, bias = map(torch.stack, zip(*maps, strict=True))
    return LinearHead(weight, bias, centre)


def init_template_head(settings: HeadSettings, embeddings: Tensor, words: Tensor) -> LinearHead:
    """A head that gives a masked language model's logits for `words`, (labels, width)."""
    # Some words are likelier than others whatever the text, so centre their logits.
    bias = -words @ embeddings[:, 0].mean(dim=0)
    n = settings.n_vertices
    return LinearHead(words.expand(n, -1, -1), bias.expand(n, -1), torch.zeros(words.shape[1]))


def prototype_map(
    task: HeadTask,
    recipe: Recipe,
    features: Tensor,
    targets: np.ndarray,
    weights: np.ndarray,
    names: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """Weight and bias, where a label's weight points from the overall mean to its own mean."""
    means, shares = _label_means(task, features, targets, weights)
    exclusive = isinstance(task, Classes)
    middle = means.mean(dim=0) if exclusive else features.mean(dim=0)
    directions = means - middle
    if names is not None:
        # The name counts less as the mean of the rows gets more precise.
        counts = torch.from_numpy(task.matrix(targets)).sum(dim=0).clamp_min(1)
        name_weights = recipe.name_weight * (ROWS_AT_NAME_WEIGHT / counts).sqrt()
        directions += name_weights[:, None] * (names - names.mean(dim=0))
    # For the same top probability, a softmax needs logits that grow with the log of its classes.
    growth = math.log(task.n_outputs, CLASSES_AT_HEAD_SCALE) if exclusive else 1
    weight = recipe.head_scale * growth * functional.normalize(directions, dim=-1)
    if exclusive:
        return weight, shares.log() - weight @ middle
    return weight, shares.logit() - 1 - weight @ middle


def ridge_map(
    task: HeadTask, features: Tensor, targets: np.ndarray, weights: np.ndarray
) -> tuple[Tensor, Tensor]:
    """Weight (outputs, features) and bias (outputs,), by ridge regression."""
    ridge = Ridge(RIDGE_PENALTY).fit(features.double().numpy(), task.matrix(targets), weights)
    weight = torch.tensor(ridge.coef_, dtype=torch.float32).view(task.n_outputs, -1)
    bias = torch.tensor(np.atleast_1d(ridge.intercept_), dtype=torch.float32)
    if not task.has_labels:
        return weight, bias
    return RIDGE_TO_LOGITS * weight, RIDGE_TO_LOGITS * (bias - 0.5)


def halfway_biases(
    task: HeadTask,
    head_weight: Tensor,
    features: Tensor,
    targets: np.ndarray,
    weights: np.ndarray,
    vertex_mask: np.ndarray,
) -> Tensor:
    """Biases (n, classes) that put each class's zero halfway between its mean and the overall mean.

    Training moves each class along its weight vector, and some classes move less far than others.
    Only the biases are refitted: refitting the weights would leak a held-out fold into its vertex.
    """
    biases = []
    for weight, rows in zip(head_weight, map(np.flatnonzero, vertex_mask.T), strict=True):
        means, shares = _label_means(task, features[rows], targets[rows], weights[rows])
        biases.append(shares.log() - (weight * (means + means.mean(dim=0))).sum(dim=1) / 2)
    return torch.stack(biases)


def _label_means(
    task: HeadTask, features: Tensor, targets: np.ndarray, weights: np.ndarray
) -> tuple[Tensor, Tensor]:
    """Each label's weighted mean, and its smoothed share of the total weight."""
    members = torch.from_numpy(task.matrix(targets) * weights.astype(np.float32)[:, None])
    mass = members.sum(dim=0)
    means = members.T @ features / mass.clamp_min(1e-9)[:, None]
    return means, (mass + 0.5) / (float(weights.sum()) + 1)
