"""The default method, for few labels or none.

1. Embed every text with the frozen backbone, and in other ways (`views`).
2. Train the simplex on the labelled rows and the categories' examples (`validation`).
3. Stack it with linear models on the frozen views, by their held-out outputs, and distil the stack
   into the simplex's head. Then calibrate that head (`head`).
4. Measure the result on the held-out rows (`scoring`).

No gradient step is taken on a guessed label, so unlabelled rows cannot make the adapters drift.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from sklearn.preprocessing import normalize
from torch import Tensor

from simplextune.adapters.base import Update
from simplextune.methods import scoring
from simplextune.methods.baseline import fit_baseline
from simplextune.methods.evidence import DESCRIBED, LABELLED, UNLABELLED, Evidence
from simplextune.methods.familiarity import measure_novelty, usual_tensors
from simplextune.methods.head import FittedHead, Member, fit_head, fit_teacher
from simplextune.methods.linear import ridge
from simplextune.methods.problem import CLASS_MEANS, Dataset, Fitted, Problem
from simplextune.methods.validation import Validation, new_model, restore
from simplextune.methods.views import other_views
from simplextune.simplex import centroid
from simplextune.tasks import Readout
from simplextune.tasks.pieces import combine_pieces
from simplextune.training.heads import centre_of, features_of
from simplextune.training.model import Model, frozen_model

# A head's weights have the length `recipe.head_scale` when there are this many classes.
_CLASSES_AT_HEAD_SCALE = 6


def fit(problem: Problem) -> Fitted:
    """Fit a model with a cosine head to whatever the problem has."""
    task, recipe, settings = problem.task, problem.recipe, problem.head
    if not recipe.backbone_dropout:
        first = min(each.first_block(problem.backbone.model) for each in recipe.adapters)
        problem = replace(problem, backbone=problem.backbone.with_cache(first))
    validation = Validation.of(problem)
    evidence, texts = Evidence.of(validation), validation.rows + problem.unlabelled
    texts += problem.described

    frozen = frozen_embeddings(problem, texts)
    views = [
        features_of(settings, frozen, centre_of(settings, frozen[evidence.from_sheet])).numpy()
    ]
    strings = [text for text in texts.strings if isinstance(text, str)]
    if len(strings) == len(frozen):  # and not pairs
        views += other_views(problem, evidence, strings)

    init_head = partial(_init_head, problem, evidence, texts, frozen)
    trained = validation.train(init_head) if problem.labelled else None
    if trained is None:
        init_head(model := new_model(problem), np.zeros((0, recipe.n_vertices), bool))
        state, embeddings, adapted = model.inference_state(), frozen, None
        if not _starts_as_backbone(model):
            embeddings = model.infer(texts.rows)[0]
    else:
        state, model = trained.state, restore(problem, trained.state)
        embeddings, outputs = model.merge(centroid(recipe.adapter_vertices)).infer(texts.rows)
        adapted = Member(outputs.numpy(), outputs.numpy().copy())
        adapted.held[np.isin(evidence.owners, evidence.held_out)] = trained.outputs

    features = features_of(settings, embeddings, state["head.centre"].cpu()).numpy()
    found = fit_head(evidence, recipe, views, features, adapted)
    for name in ("weight", "bias"):
        own, added = state[f"head.{name}"].cpu(), torch.from_numpy(getattr(found.head, name))
        state[f"head.{name}"] = found.adapted_weight * own + added.float()

    held, held_scores = evidence.held_out, found.held_scores
    if problem.validation:  # no step has trained on these rows, so the model itself can be scored
        scores = task.activate(found.calibration(found.outputs))
        held_scores = combine_pieces(scores, evidence.owners, task)[held]
    weights = None if problem.validation else found.held_weights
    measured = scoring.measure(
        task, problem.metric, evidence.targets[held], held_scores, found.calibration, weights
    )
    if trained:
        trained.kept_epoch["validation_score"] = measured.score
        if validation.by_vertex:  # at the centroid, a row lies nearer its class than a new one can
            embeddings[torch.from_numpy(np.isin(evidence.owners, held))] = trained.embeddings
    baseline = fit_baseline(problem, evidence, frozen)
    measured.baseline_score = baseline.score
    class_means, usual_distances = _novelty(problem, evidence, found, embeddings)
    usual = usual_tensors(settings, frozen[evidence.pieces_of(UNLABELLED)])
    return Fitted(
        tensors=state | baseline.tensors | usual | {CLASS_MEANS: class_means},
        readout=Readout(
            head=settings,
            targets=task,  # type: ignore[arg-type]
            calibration=found.calibration,
            baseline_calibration=baseline.calibration,
            usual_distances=usual_distances,
            teacher=fit_teacher(evidence, held_scores),
        ),
        history=trained.history if trained else [],
        validation=measured,
        held_out=held - len(problem.labelled) * bool(problem.validation),
        held_out_scores=held_scores,
    )


def frozen_embeddings(problem: Problem, texts: Dataset) -> Tensor:
    """The backbone's own embedding of each piece."""
    return frozen_model(problem.backbone, problem.head).infer(texts.rows)[0]


def _starts_as_backbone(model: Model) -> bool:
    """Whether new adapters leave the embeddings unchanged. LoRA does, and a prefix does not."""
    return all(isinstance(part, Update) for part in model.parts)


@torch.no_grad()
def _init_head(
    problem: Problem,
    evidence: Evidence,
    texts: Dataset,
    frozen: Tensor,
    model: Model,
    allowed: np.ndarray,
) -> None:
    """Fit each vertex's head to the rows that it is `allowed`, and freeze its weights.

    The adapters must then move each text toward its category's direction. The weights are short,
    so the loss falls only as each category's texts come together.
    """
    task, recipe, settings = problem.task, problem.recipe, problem.head
    embeddings = frozen if _starts_as_backbone(model) else model.infer(texts.rows)[0]
    centre = centre_of(settings, embeddings[evidence.from_sheet])
    features = evidence.by_text(features_of(settings, embeddings, centre).numpy())
    targets = task.matrix(evidence.targets)
    for vertex in range(settings.n_vertices):
        weights = evidence.weights.copy()
        weights[: len(allowed)] *= allowed[:, vertex]
        head = ridge(features, targets, weights, recipe.ridge_penalty)
        weight, bias = task.output_range * head.weight, task.output_range * head.bias
        if task.has_labels and not settings.has_pair_features:
            # For the same top probability, logits must grow with the log of the number of classes.
            growth = math.log(max(task.n_outputs, 3), _CLASSES_AT_HEAD_SCALE)
            weight, bias = recipe.head_scale * growth * normalize(weight), task.prior_bias(bias)
        elif task.has_labels:
            bias -= task.output_range / 2
        model.head.weight[vertex], model.head.bias[vertex] = map(torch.from_numpy, (weight, bias))
    model.head.centre.copy_(centre)
    model.head.weight.requires_grad_(False)


def _novelty(
    problem: Problem, evidence: Evidence, found: FittedHead, embeddings: Tensor
) -> tuple[Tensor, tuple[float, float]]:
    """Measure novelty on the labelled rows, and on the pool with its predicted labels."""
    task, in_pool = problem.task, evidence.pieces_of(UNLABELLED)
    targets = evidence.targets[evidence.owners]
    scores = task.activate(found.calibration(found.outputs[in_pool]))
    targets[in_pool] = task.decide(scores, found.calibration.thresholds)
    known = evidence.pieces_of(LABELLED) | (in_pool & evidence.has_pool)
    known = known if known.any() else in_pool | evidence.pieces_of(DESCRIBED)
    pool = embeddings[in_pool] if evidence.has_pool else None
    return measure_novelty(problem, embeddings[known], targets[known], pool)
