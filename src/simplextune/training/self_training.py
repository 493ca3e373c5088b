"""Self-training: give some unlabelled rows pseudo-labels, and continue training with them.

The pseudo-labels come from the centroid, which was trained on every fold, so they leak the folds'
labels. The validation score therefore uses the held-out outputs from before self-training.
"""

from dataclasses import replace

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from simplextune.tasks.calibration import Calibration
from simplextune.training.dataset import Dataset
from simplextune.training.heads import features_of
from simplextune.training.pseudo_labels import (
    choose_pseudo_labels,
    log_share_offsets,
    mean_confidence,
    offset_for_share,
    offsets_for_shares,
    propagate,
    scale_for_confidence,
)
from simplextune.training.trainer import Trainer, TrainerResult, scale_head
from simplextune.training.validation import Validated

# The labelled rows are repeated up to this many times, so that pseudo-labels do not swamp them.
MOST_REPEATS = 3
ROWS_PER_MEAN = 24
# The weight of the frozen embeddings beside the trained ones, in finding neighbours.
FROZEN_WEIGHT = 0.6


def learn_from_pool(
    trainer: Trainer, validated: Validated, calibration: Calibration
) -> tuple[Validated, Tensor]:
    """Self-train a classifier, and fit its biases to the class shares of the unlabelled rows.

    `calibration` was fitted to `validated.outputs`, and remains valid for the returned model. Also
    returns the embeddings of the pool's reference rows.
    """
    pool, result = trainer.pool, validated.result
    scale = calibration.scale * validated.centroid_logit_scale
    embeddings, outputs = trainer.at_centroid(result).infer(pool.rows)
    logits = scale * outputs.double().numpy()
    offsets = _offsets(trainer, logits, result.off_topic_share)
    validated = replace(validated, outputs=validated.outputs + offsets / scale)

    # Self-training gains too little where the labelled rows outnumber the pseudo-labels.
    if trainer.recipe.pseudo_label_share * (len(pool.rows) - pool.n_reference) > len(result.rows):
        added = _pseudo_labelled(trainer, result, embeddings, logits)
        result.state = trainer.train_further(result, _training_set(result.rows, added))
        model, teacher = trainer.at_centroid(result), logits[: pool.n_reference]
        validated.embedded = _some_of_each_class(result.rows + added, trainer.random.extras)
        validated.embeddings = model.infer(validated.embedded.rows)[0]
        embeddings, outputs = model.infer(pool.reference)
        logits = scale * outputs.double().numpy()
        # Self-training makes a model overconfident, and no held-out rows remain for recalibration.
        # So adjust the head to match the teacher's mean confidence and predicted class shares.
        factor = scale_for_confidence(logits, mean_confidence(teacher))
        result.state, logits = scale_head(result.state, factor), factor * logits
        offsets = offsets_for_shares(logits, softmax(teacher + offsets, axis=1).mean(axis=0))
        if (other := trainer.task.other_code) is not None:
            offsets[other] += offset_for_share(logits + offsets, other, result.off_topic_share)
    add_to_bias(result, offsets / scale)
    return validated, embeddings[: pool.n_reference]


def add_to_bias(result: TrainerResult, offsets: np.ndarray) -> None:
    """Add one number for each class to the bias of every vertex."""
    bias = result.state["head.bias"]
    result.state["head.bias"] = bias + torch.from_numpy(offsets).float().to(bias.device)


def _pseudo_labelled(
    trainer: Trainer, result: TrainerResult, embeddings: Tensor, logits: np.ndarray
) -> Dataset:
    """The pool's pseudo-labelled rows. Neighbours are found by trained and frozen embeddings."""
    pool, first, centre = trainer.pool, trainer.pool.n_reference, result.state["head.centre"].cpu()
    assert pool.embeddings is not None
    trained, frozen = (features_of(trainer.head, x, centre) for x in (embeddings, pool.embeddings))
    logits = propagate(logits, torch.cat([trained, FROZEN_WEIGHT * frozen], dim=1).numpy())
    logits += _offsets(trainer, logits, result.off_topic_share)
    indices, codes = choose_pseudo_labels(logits[first:], trainer.recipe.pseudo_label_share)
    return pool.labelled(first + indices, codes)


def _some_of_each_class(data: Dataset, random: np.random.Generator) -> Dataset:
    """A random sample of each class's rows, large enough to estimate its mean embedding."""
    order = random.permutation(len(data))
    codes = data.targets[order]
    return data[np.concatenate([order[codes == x][:ROWS_PER_MEAN] for x in np.unique(codes)])]


def _offsets(trainer: Trainer, logits: np.ndarray, off_topic_share: float) -> np.ndarray:
    """Logit offsets that match predictions to the pool's estimated class and off-topic shares."""
    offsets, other = np.zeros(logits.shape[1]), trainer.task.other_code
    if trainer.estimate_shares:
        in_scope = np.arange(len(offsets)) != other
        offsets[in_scope] = log_share_offsets(logits[:, in_scope])
    if other is not None:
        offsets[other] = offset_for_share(logits + offsets, other, off_topic_share)
    return offsets


def _training_set(data: Dataset, added: Dataset) -> Dataset:
    """The labelled rows repeated, and the new ones. Each class keeps its share of the weight."""
    repeats = int(np.clip(len(added) / len(data), 1, MOST_REPEATS))
    both = data[np.tile(np.arange(len(data)), repeats)] + added
    before = np.bincount(data.targets, data.weights, both.targets.max() + 1)
    before[before == 0] = before.mean()
    both.weights *= before[both.targets] / np.bincount(both.targets, both.weights)[both.targets]
    both.weights /= both.weights.mean()
    return both
