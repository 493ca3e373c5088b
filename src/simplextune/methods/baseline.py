"""The baseline: the linear head on the frozen backbone alone, which shows what the rest adds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from simplextune.backbones.backbone import Backbone
from simplextune.methods import scoring
from simplextune.methods.evidence import Evidence
from simplextune.methods.head import fit_head
from simplextune.methods.problem import BASELINE_TENSORS, Problem
from simplextune.tasks import HeadSettings
from simplextune.tasks.calibration import Calibration
from simplextune.training.heads import centre_of, features_of
from simplextune.training.model import Model


@dataclass
class Baseline:
    """Its tensors in a saved model, and its score on the rows that the model held out."""

    tensors: dict[str, Tensor]
    calibration: Calibration
    score: float | None


def fit_baseline(problem: Problem, evidence: Evidence, embeddings: Tensor) -> Baseline:
    """Fit the baseline to the frozen embeddings of the evidence's pieces."""
    settings, recipe = problem.head.as_baseline(), problem.recipe.checked(calibrate=True)
    centre = centre_of(settings, embeddings[evidence.from_sheet])
    features = features_of(settings, embeddings, centre).numpy()
    found = fit_head(replace(evidence, teacher=None), recipe, [features], features)
    targets, held = evidence.targets[evidence.held_out], found.held_scores
    measured = scoring.measure(
        problem.task, problem.metric, targets, held, found.calibration, found.held_weights
    )
    weight, bias = (torch.from_numpy(x).float()[None] for x in (found.head.weight, found.head.bias))
    tensors = dict(zip(BASELINE_TENSORS, (weight, bias, centre), strict=True))
    return Baseline(tensors, found.calibration, measured.score)


def restore_baseline(
    backbone: Backbone, head: HeadSettings, tensors: Mapping[str, Tensor]
) -> Model:
    """The baseline as a model, from the tensors of a saved model."""
    state = {
        name.replace("baseline.", "head."): tensor
        for name, tensor in tensors.items()
        if name.startswith("baseline.")
    }
    return Model.restore(backbone, [], 1, head.as_baseline(), state)
