"""A cosine head's class directions, from labelled rows, the labels' names and unlabelled rows."""

import math

import numpy as np
import torch
from sklearn.linear_model import Ridge
from torch import Tensor
from torch.nn import functional

from simplextune.tasks import Classes, HeadTask
from simplextune.training.recipe import Recipe

# A label's name has the weight `recipe.name_weight` when the label has this many rows.
ROWS_AT_NAME_WEIGHT = 8
# With several labels a row, a label's mean is mixed with its companions', so its name weighs more.
LABEL_SET_NAME_FACTOR = 2.0
# A head's weights have the length `recipe.head_scale` when there are this many classes.
CLASSES_AT_HEAD_SCALE = 6

K_MEANS_ROUNDS = 5
# Soft k-means assigns rows by logits that are scaled to this standard deviation.
K_MEANS_SHARPNESS = 5.0
# With fewer unlabelled rows per class than this, the clusters' means would be noise.
FEWEST_ROWS_PER_CLUSTER = 5

# A row is off-topic where its novelty is this many robust standard deviations above the median.
OFF_TOPIC_Z = 1.7
# Labelled off-topic examples move `OFF_TOPIC_Z` toward their own novelty. With this many examples,
# it moves halfway.
EXAMPLES_AT_HALF_WEIGHT = 4
OFF_TOPIC_SHARES = (0.01, 0.35)  # the lower and upper limits of the estimated share
OFF_TOPIC_RIDGE_PENALTY = 10.0
# The off-topic logit's standard deviation over rows, as a multiple of the top class logit's.
OFF_TOPIC_GAIN = 2.0


def prototype_map(
    task: HeadTask,
    recipe: Recipe,
    features: Tensor,
    targets: np.ndarray,
    weights: np.ndarray,
    names: Tensor | None,
    unlabelled: Tensor,
) -> tuple[Tensor, Tensor]:
    """A head's weight and bias. A label's weight vector is its mean minus the overall mean, scaled.

    A label without rows uses its name's embedding instead. `unlabelled` holds the pool's features.
    """
    means, shares = label_means(task, features, targets, weights)
    counts = torch.from_numpy(task.matrix(targets)).sum(dim=0)
    exclusive, has_rows = isinstance(task, Classes), counts > 0
    middle = means.mean(dim=0) if exclusive else features.mean(dim=0)
    if exclusive and not has_rows.all():
        middle = torch.zeros_like(middle)  # the features are centred on all rows
        shares[~has_rows] = shares[has_rows].mean() if has_rows.any() else 1
    directions = (means - middle) * has_rows[:, None]
    if names is not None:
        # The name counts less as the mean of the rows gets more precise.
        name_weights = recipe.name_weight * (ROWS_AT_NAME_WEIGHT / counts.clamp_min(1)).sqrt()
        name_weights *= 1 if exclusive else LABEL_SET_NAME_FACTOR
        directions += name_weights[:, None] * (names - names.mean(dim=0))
    directions = functional.normalize(directions, dim=-1)
    if not exclusive:
        weight = recipe.head_scale * directions
        return weight, shares.logit() - 1 - weight @ middle
    if len(unlabelled) >= FEWEST_ROWS_PER_CLUSTER * task.n_outputs:
        anchors = 1 + (counts / ROWS_AT_NAME_WEIGHT).sqrt()
        directions = soft_k_means(directions, anchors, unlabelled)
    # For the same top probability, a softmax needs logits that grow with the log of its classes.
    weight = recipe.head_scale * math.log(task.n_outputs, CLASSES_AT_HEAD_SCALE) * directions
    return weight, shares.log() - weight @ middle


def prototypes_with_other(
    task: Classes,
    recipe: Recipe,
    features: Tensor,
    targets: np.ndarray,
    weights: np.ndarray,
    names: Tensor | None,
    unlabelled: Tensor,
    embeddings: Tensor,
) -> tuple[Tensor, Tensor]:
    """A head with `prototype_map` for the ordinary classes, and `off_topic_map` for `task.other`.

    `embeddings` are those of the labelled rows and then the unlabelled ones, before centring.
    """
    other = task.labels.index(task.other)  # type: ignore[arg-type]
    keep, codes = targets != other, np.where(targets == other, -1, targets - (targets > other))
    weight, bias = prototype_map(
        task.in_scope, recipe, features[keep], codes[keep], weights[keep], names, unlabelled
    )
    rows, padding = torch.cat([features, unlabelled]), (0, len(unlabelled))
    codes, is_example = np.pad(codes, padding, constant_values=-1), np.pad(~keep, padding)
    extra = off_topic_map(embeddings, rows, rows @ weight.T + bias, codes, is_example)
    weight, bias = (
        torch.cat([each[:other], row[None], each[other:]])
        for each, row in zip((weight, bias), extra, strict=True)
    )
    return weight, bias


def soft_k_means(start: Tensor, anchors: Tensor, features: Tensor) -> Tensor:
    """Refine unit class directions (classes, width) by soft k-means on `features`.

    Class c's direction becomes normalise(anchors[c] * start[c] + its cluster's direction). The
    clusters are not forced to be of equal size, since the classes may be imbalanced.
    """
    directions = start
    for _ in range(K_MEANS_ROUNDS):
        members = _soft_assignments(features @ directions.T)
        means = members.T @ features / (members.sum(dim=0)[:, None] + FEWEST_ROWS_PER_CLUSTER)
        clusters = functional.normalize(means - means.mean(dim=0), dim=-1)
        directions = functional.normalize(anchors[:, None] * start + clusters, dim=-1)
    return directions


def off_topic_map(
    embeddings: Tensor, features: Tensor, logits: Tensor, codes: np.ndarray, is_example: np.ndarray
) -> tuple[Tensor, Tensor]:
    """The weight (width,) and the bias of the off-topic class.

    Off-topic texts are not one cluster, so their mean is no use. Each row's novelty is its
    distance to the nearest class mean, and the weight is the linear map that best predicts it.
    The head thus stays linear, and every export can hold it.

    Parameters
    ----------
    embeddings, features, logits
        For the labelled and unlabelled rows: the raw embeddings, the centred and normalised ones,
        and the logits of the in-scope classes.
    codes
        Each row's class, as a column of `logits`. It is -1 for an unlabelled or off-topic row.
    is_example
        The rows that the user has labelled as off-topic.
    """
    unit, example = functional.normalize(embeddings, dim=-1), torch.from_numpy(is_example)
    known = torch.from_numpy(codes[:, None] == np.arange(logits.shape[1])).float()
    unlabelled = torch.from_numpy(codes < 0) & ~example
    predicted = _soft_assignments(logits) * unlabelled[:, None]
    # Use two sets of class means. Those that include the unlabelled rows have less variance, and
    # those of the labelled rows alone include no misclassified rows.
    memberships = [known + predicted, known] if known.any(dim=0).all() else [known + predicted]
    cosines = [unit @ functional.normalize(each.T @ unit, dim=-1).T for each in memberships]
    novelty = _robust_z(torch.stack([_robust_z(-each.amax(dim=1)) for each in cosines]).sum(dim=0))

    share = off_topic_share(novelty, example, int((~unlabelled).sum()))
    novelty[example] = novelty[example].clamp_min(2 * OFF_TOPIC_Z)
    ridge = Ridge(OFF_TOPIC_RIDGE_PENALTY).fit(features.double().numpy(), novelty.numpy())
    weight, highest = torch.from_numpy(ridge.coef_).float(), logits.amax(dim=1)
    weight *= OFF_TOPIC_GAIN * highest.std() / (features @ weight).std().clamp_min(1e-6)
    return weight, (highest - features @ weight).quantile(share)


def off_topic_share(novelty: Tensor, is_example: Tensor, n_labelled: int) -> float:
    """The share of the rows to predict as off-topic, from their novelty as z-scores."""
    share = (novelty > OFF_TOPIC_Z).float().mean()
    if n_examples := int(is_example.sum()):
        typical = novelty[is_example].quantile(0.5).clamp(0.5, 2.5)
        weight = n_examples / (n_examples + EXAMPLES_AT_HALF_WEIGHT)
        above = (novelty > OFF_TOPIC_Z + weight * (typical - OFF_TOPIC_Z)) | is_example
        # Examples that resemble ordinary texts lower the threshold a long way. Do not let that
        # make the class more common than it is among the labelled rows.
        share = above.float().mean().minimum(share.clamp_min(n_examples / n_labelled))
    return float(share.clamp(*OFF_TOPIC_SHARES))


def label_means(
    task: HeadTask, features: Tensor, targets: np.ndarray, weights: np.ndarray
) -> tuple[Tensor, Tensor]:
    """Each label's weighted mean, and its smoothed share of the total weight."""
    members = torch.from_numpy(task.matrix(targets) * weights.astype(np.float32)[:, None])
    mass = members.sum(dim=0)
    means = members.T @ features / mass.clamp_min(1e-9)[:, None]
    return means, (mass + 0.5) / (float(weights.sum()) + 1)


def _soft_assignments(logits: Tensor) -> Tensor:
    centred = logits - logits.mean(dim=1, keepdim=True)
    return (K_MEANS_SHARPNESS * centred / centred.std().clamp_min(1e-9)).softmax(dim=1)


def _robust_z(values: Tensor) -> Tensor:
    """Robust z-scores: (x - median) / (1.4826 * median absolute deviation)."""
    deviations = values - values.median()
    return deviations / (1.4826 * deviations.abs().median()).clamp_min(1e-6)
