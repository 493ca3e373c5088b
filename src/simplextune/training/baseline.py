"""The baseline: ridge regression on frozen embeddings, which shows what the adapters add."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from simplextune.backbones.backbone import Backbone
from simplextune.tasks import HeadSettings, HeadTask
from simplextune.training.dataset import Dataset
from simplextune.training.head_init import LinearHead, ridge_map
from simplextune.training.heads import centre_of, features_of
from simplextune.training.model import Model
from simplextune.training.splits import NO_FOLD
from simplextune.training.validation import Split, ValidationStrategy

# The baseline's tensors in a saved model.
BASELINE_TENSORS = tuple(f"baseline.{name}" for name in LinearHead._fields)


def baseline_head(head: HeadSettings) -> HeadSettings:
    """The settings of the baseline's head, for a model with this head."""
    return replace(head, n_vertices=1, cosine=True, hidden=False)


def fit_baseline(
    task: HeadTask, head: HeadSettings, validation: ValidationStrategy, trained_on: Dataset
) -> tuple[dict[str, Tensor], np.ndarray]:
    """The baseline's tensors, and its outputs on the rows that the model holds out.

    If there are no labelled rows, it is fitted to `trained_on`, the pseudo-labelled seed rows.
    """
    if not validation.n_training:
        folds = np.r_[np.full(len(trained_on), NO_FOLD), validation.folds]
        validation = Split(trained_on + validation.rows, folds, len(trained_on))
    data, folds, settings = validation.rows, validation.folds, baseline_head(head)
    assert data.embeddings is not None
    own = np.arange(validation.n_training)
    centre = centre_of(settings, data.embeddings[own])
    features = features_of(settings, data.embeddings, centre)

    def fit_to(rows: np.ndarray) -> tuple[Tensor, Tensor]:
        return ridge_map(task, features[rows], data.targets[rows], data.weights[rows])

    outputs = torch.zeros(len(data), task.n_outputs)
    for fold in np.unique(folds[validation.held_out]):
        weight, bias = fit_to(folds != fold)
        outputs[folds == fold] = features[folds == fold] @ weight.T + bias
    weight, bias = fit_to(own)
    tensors = dict(zip(BASELINE_TENSORS, (weight[None], bias[None], centre), strict=True))
    return tensors, outputs[validation.held_out].numpy()


def restore_baseline(
    backbone: Backbone, head: HeadSettings, tensors: Mapping[str, Tensor]
) -> Model:
    """The baseline as a model, from the tensors of a saved model."""
    state = {
        name.replace("baseline.", "head."): tensor
        for name, tensor in tensors.items()
        if name.startswith("baseline.")
    }
    return Model.restore(backbone, [], 1, baseline_head(head), state)
