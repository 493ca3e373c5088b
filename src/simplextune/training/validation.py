"""Two ways to get out-of-sample outputs from a fit: held-out folds, and a split."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from simplextune.simplex import Fixed
from simplextune.tasks import Classes
from simplextune.training.dataset import Dataset, duplicate_groups
from simplextune.training.pseudo_labels import mean_confidence, scale_for_confidence
from simplextune.training.splits import NO_FOLD, assign_folds, hold_out
from simplextune.training.trainer import Trainer, TrainerResult

# The temperature is fitted on single vertices, which are less accurate than the centroid, so it
# leaves the centroid underconfident. The centroid's logits are multiplied by this.
CENTROID_LOGIT_SCALE = 1.2


def centroid_gain(logits: np.ndarray, accuracy: float, logit_scale: float) -> float:
    """Estimate the centroid's accuracy minus that of the single vertices that gave `logits`.

    A calibrated model's accuracy equals its mean confidence. So the logits are first scaled until
    their mean confidence is `accuracy`. The estimate is the rise in mean confidence when they are
    then multiplied by `logit_scale`. It is 0 if the accuracy is at chance level.
    """
    matched = scale_for_confidence(logits, accuracy) * logits
    if not np.isclose(mean_confidence(matched), accuracy):
        return 0.0
    return max(mean_confidence(logit_scale * matched) - accuracy, 0.0)


@dataclass
class Validated:
    """A trained model, and what its validation strategy measured.

    Attributes
    ----------
    outputs
        The head's outputs for the held-out rows, before calibration.
    embeddings, embedded
        `embedded` holds the rows from which the class means are computed, and `embeddings` holds
        their embeddings after training.
    score
        The stochastic validation score, if there is one. Otherwise `outputs` are scored.
    centroid_logit_scale
        The factor by which a calibration of `outputs` must be scaled for the centroid.
    """

    result: TrainerResult
    outputs: np.ndarray
    embeddings: Tensor
    embedded: Dataset
    score: float | None = None
    centroid_logit_scale: float = 1.0


@dataclass
class ValidationStrategy(ABC):
    """Which rows are held out, and how a model is trained without them.

    Attributes
    ----------
    rows
        The training rows, followed by any validation rows that the user gave.
    folds
        Each row's fold, or `NO_FOLD` for a row that is never held out.
    n_training
        The number of training rows.
    """

    rows: Dataset
    folds: np.ndarray
    n_training: int

    @property
    def held_out(self) -> np.ndarray:
        """The indices of the rows that are scored out of sample."""
        return np.flatnonzero(self.folds != NO_FOLD)

    @abstractmethod
    def run(self, trainer: Trainer) -> Validated:
        """Train a model, and run it on the held-out rows."""


class HeldOutFolds(ValidationStrategy):
    """Cross-validation in one run: vertex i trains without fold i, and is evaluated on it.

    The centroid averages all vertices, so it has learnt from every row.
    """

    def run(self, trainer: Trainer) -> Validated:
        recipe, held_out = trainer.recipe, self.held_out
        mask = self.folds[:, None] != np.arange(recipe.n_vertices)
        result = trainer.train(replace(self.rows, vertex_mask=mask))
        model = trainer.restore(result)
        vertices = torch.eye(recipe.n_vertices, device=model.device)[self.folds[held_out]]
        embeddings, outputs = model.infer(self.rows[held_out].rows, lambda i: Fixed(vertices[i]))
        validated = Validated(result, outputs.numpy(), embeddings, self.rows[held_out])
        if recipe.calibrate and isinstance(trainer.task, Classes):
            validated.centroid_logit_scale = CENTROID_LOGIT_SCALE
        return validated


@dataclass
class Split(ValidationStrategy):
    """No vertex trains on the held-out rows, which score each epoch and decide when to stop.

    With `refit`, a second model then trains on every row for the same number of epochs.
    """

    refit: bool = False

    def run(self, trainer: Trainer) -> Validated:
        held, training = self.rows[self.held_out], np.arange(self.n_training)
        result = trainer.train(self.rows[self.folds == NO_FOLD], held)
        outputs = trainer.restore(result).infer(held.rows)[1]
        stochastic = None if trainer.recipe.validate_on_centroid else result.score
        if self.refit and held:
            whole = trainer.train(self.rows[training], epochs=result.epoch)
            result.state, result.rows = whole.state, whole.rows
        embedded = self.rows[training] or result.rows
        embeddings = trainer.restore(result).infer(embedded.rows)[0]
        return Validated(result, outputs.numpy(), embeddings, embedded, stochastic)


def choose_validation(trainer: Trainer, rows: Dataset, n_training: int) -> ValidationStrategy:
    """The strategy for the trainer's recipe. Rows past `n_training` are the user's own split."""
    if n_training < len(rows) or not rows:
        return Split(rows, np.where(np.arange(len(rows)) < n_training, NO_FOLD, 0), n_training)
    recipe, random = trainer.recipe, trainer.random.rows
    strata, groups = trainer.task.strata(rows.targets), duplicate_groups(rows.rows)
    if recipe.hold_out_faces and min(recipe.adapter_vertices, recipe.head_vertices) > 1:
        folds = assign_folds(strata, groups, recipe.n_vertices, random)
        return (Split if (folds == NO_FOLD).all() else HeldOutFolds)(rows, folds, n_training)
    folds = np.where(hold_out(strata, groups, recipe.validation_share, random), 0, NO_FOLD)
    return Split(rows, folds, n_training, refit=recipe.hold_out_faces)
