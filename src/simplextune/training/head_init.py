"""Heads in closed form, from embeddings alone: class prototypes, or ridge regression."""

from typing import NamedTuple

import numpy as np
import torch
from sklearn.linear_model import Ridge
from torch import Tensor

from simplextune.tasks import Classes, HeadSettings, HeadTask
from simplextune.training.heads import centre_of, features_of
from simplextune.training.prototypes import label_means, prototype_map, prototypes_with_other
from simplextune.training.recipe import Recipe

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
        Embeddings of unlabelled rows, used for the centre and to refine the class prototypes.
    names
        An embedding for each label's name, (labels, width), toward which its prototype is moved.
        The off-topic class has none. If names are given, labelled rows are optional.
    """
    everything = embeddings if unlabelled is None else torch.cat([embeddings, unlabelled])
    centre = centre_of(settings, everything)
    features = features_of(settings, embeddings, centre)
    if vertex_mask is None:
        vertex_mask = np.ones((len(targets), settings.n_vertices), bool)
    pool = features_of(settings, everything[len(embeddings) :], centre)

    def fit_to(rows: np.ndarray) -> tuple[Tensor, Tensor]:
        labelled = features[rows], targets[rows], weights[rows]
        if not task.has_labels or settings.has_pair_features:
            return ridge_map(task, *labelled)
        if not isinstance(task, Classes) or task.other is None:
            return prototype_map(task, recipe, *labelled, names, pool)
        raw = torch.cat([embeddings[rows], everything[len(embeddings) :]])[:, 0]
        return prototypes_with_other(task, recipe, *labelled, names, pool, raw)

    maps = [fit_to(np.flatnonzero(column)) for column in vertex_mask.T]
    weight, bias = map(torch.stack, zip(*maps, strict=True))
    return LinearHead(weight, bias, centre)


def init_template_head(settings: HeadSettings, embeddings: Tensor, words: Tensor) -> LinearHead:
    """A head that gives a masked language model's logits for `words`, (labels, width)."""
    # Some words are likelier than others whatever the text, so centre their logits.
    bias = -words @ embeddings[:, 0].mean(dim=0)
    n = settings.n_vertices
    return LinearHead(words.expand(n, -1, -1), bias.expand(n, -1), torch.zeros(words.shape[1]))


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
    """Refit the biases, (n, classes), to the class means of the trained embeddings.

    A class's logit then equals its log prior at the midpoint between its own mean and the mean of
    all class means.

    Training moves each class's embeddings along its weight vector, but by different amounts. Only
    the biases are refitted: refitting the weights would leak a held-out fold into its vertex.
    """
    biases = []
    for weight, rows in zip(head_weight, map(np.flatnonzero, vertex_mask.T), strict=True):
        means, shares = label_means(task, features[rows], targets[rows], weights[rows])
        has_rows = torch.from_numpy(task.matrix(targets[rows]).any(axis=0))
        bias = shares.log() - (weight * (means + means[has_rows].mean(dim=0))).sum(dim=1) / 2
        biases.append(bias.where(has_rows, bias[has_rows].mean().nan_to_num()))
    return torch.stack(biases)
