"""The prefix paper's method: the head and the adapters train together, on labelled rows alone."""

import numpy as np
import torch

from simplextune.methods import scoring
from simplextune.methods.baseline import fit_baseline
from simplextune.methods.evidence import Evidence
from simplextune.methods.familiarity import measure_novelty
from simplextune.methods.problem import CLASS_MEANS, Fitted, Problem
from simplextune.methods.supervised import Holdout, restore, train_simplex
from simplextune.tasks import Readout
from simplextune.training.model import Model, frozen_model


def fit(problem: Problem) -> Fitted:
    """Train the simplex, and score and calibrate it on the rows that it held out."""
    task, recipe, holdout = problem.task, problem.recipe, Holdout.of(problem)
    trained = train_simplex(holdout, lambda model, allowed: _init_head(problem, model, allowed))

    held = holdout.data[holdout.held_out]
    calibration = task.calibrate(
        trained.outputs, held.targets, np.where(held.weights, held.weights, 1), recipe.calibrate
    )
    scores = task.activate(calibration(trained.outputs))
    measured = scoring.measure(
        task, problem.metric, held.targets, scores, calibration, groups=holdout.held_groups
    )
    if trained.score is not None and not recipe.validate_on_centroid:
        measured.score = trained.score  # that of stochastic validation
        if recipe.n_vertices > 1:
            measured.interval = None  # which is the centroid's
    elif trained.score is None:
        trained.kept_epoch["validation_score"] = measured.score

    frozen = frozen_model(problem.backbone, problem.head).infer(holdout.data.rows)[0]
    baseline = fit_baseline(problem, Evidence.of(holdout), frozen)
    measured.baseline_score = baseline.score
    if holdout.by_vertex and held:
        embeddings, targets = trained.embeddings, held.targets
    else:
        embeddings = restore(problem, trained.state).infer(problem.labelled.rows)[0]
        targets = problem.labelled.targets
    class_means, usual_distances = measure_novelty(problem, embeddings, targets)
    return Fitted(
        tensors=trained.state | baseline.tensors | {CLASS_MEANS: class_means},
        readout=Readout(
            head=problem.head,
            targets=task,  # type: ignore[arg-type]
            calibration=calibration,
            baseline_calibration=baseline.calibration,
            usual_distances=usual_distances,
            template=problem.template,
        ),
        history=trained.history,
        validation=measured,
        held_out=holdout.positions,
        held_out_scores=scores,
    )


@torch.no_grad()
def _init_head(problem: Problem, model: Model, allowed: np.ndarray) -> None:
    """A head starts at random. With a template, it is the logits of the labels' words instead."""
    if problem.label_words is None:
        return
    embeddings = model.infer(problem.labelled[np.flatnonzero(allowed.any(axis=1))].rows)[0]
    model.head.weight.copy_(problem.label_words).requires_grad_(False)
    # Some words are likelier than others whatever the text, so centre their logits.
    model.head.bias.copy_(-problem.label_words @ embeddings[:, 0].mean(dim=0))
