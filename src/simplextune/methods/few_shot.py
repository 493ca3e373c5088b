"""The default method, for few labels or none.

1. Embed every text with the frozen backbone, and in other ways (`views`).
2. Train the simplex on the labelled rows and the categories' examples (`supervised`).
3. Stack it with linear models on the frozen views, by their held-out outputs, and distil the stack
   into the simplex's head. Then calibrate that head (`head`).
4. Self-train the simplex on the pool, with the stack's and any teacher's answers (`self_training`).
5. Report how the stack of step 3 did on the held-out rows (`scoring`), since step 4 has learnt from
   them all. Rows that the user set aside for validation score the final model instead.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from simplextune.adapters.base import Update
from simplextune.methods import scoring
from simplextune.methods.baseline import fit_baseline
from simplextune.methods.directions import fit_directions, set_head
from simplextune.methods.evidence import DESCRIBED, LABELLED, UNLABELLED, Evidence
from simplextune.methods.familiarity import measure_novelty, usual_tensors
from simplextune.methods.head import Member, fit_head
from simplextune.methods.linear import fit_prototypes
from simplextune.methods.problem import CLASS_MEANS, Dataset, Fitted, Problem
from simplextune.methods.self_training import Learner, self_train
from simplextune.methods.supervised import Holdout, Trained, at_centroid, new_model, train_simplex
from simplextune.methods.teaching import fit_teacher
from simplextune.methods.views import other_views
from simplextune.tasks import Readout
from simplextune.tasks.pieces import combine_pieces
from simplextune.training.heads import centre_of, features_of
from simplextune.training.model import Model, frozen_model

# The adapted model's weight in the stack, and its standard deviation. Its head is short, and the
# held-out rows show only single vertices, which are less accurate than their centroid.
_ADAPTED_PRIOR = (2.5, 0.4)


@dataclass
class Adapted:
    """The simplex after training, and what it makes of each piece. With no labels, it is untrained.

    `held_embeddings` has, for the held-out rows, the embeddings from the vertex that left them out.
    """

    state: dict[str, Tensor]
    embeddings: Tensor
    held_embeddings: Tensor
    member: Member | None = None
    trained: Trained | None = None


def fit(problem: Problem) -> Fitted:
    """Fit a model with a cosine head to whatever the problem has."""
    task, recipe, settings = problem.task, problem.recipe, problem.head
    if not recipe.backbone_dropout:
        blocks = min(each.first_block(problem.backbone.model) for each in recipe.adapters)
        problem = replace(problem, backbone=problem.backbone.with_cache(blocks))
    holdout = Holdout.of(problem)
    evidence = Evidence.of(holdout)
    texts = holdout.data + problem.unlabelled + problem.described

    frozen = frozen_embeddings(problem, texts)
    centre = centre_of(settings, frozen[evidence.from_sheet])
    views = [features_of(settings, frozen, centre).numpy(), *other_views(problem, evidence, texts)]

    adapted = adapt(holdout, evidence, texts, frozen)

    features = features_of(settings, adapted.embeddings, adapted.state["head.centre"].cpu()).numpy()
    stacked = fit_head(evidence, recipe, views, features, adapted.member)
    teacher_weights = fit_teacher(evidence, stacked)

    # Half of the pool stays out of the class means, to show how far from them a new text lies.
    unseen = np.arange(len(problem.unlabelled)) % 2 == 0
    first = Learner(adapted.state, adapted.held_embeddings, stacked, unseen)
    final = self_train(problem, evidence, texts, first, features, teacher_weights) or first

    state, found = dict(final.state), final.head
    for name in ("weight", "bias"):
        own, added = state[f"head.{name}"].cpu(), torch.from_numpy(getattr(found.head, name))
        state[f"head.{name}"] = found.adapted_weight * own + added.float()

    held, held_scores, weights = evidence.held_out, found.held_scores, found.held_weights
    if problem.validation:  # these rows have only calibrated the model, so it can be scored itself
        scores = task.activate(found.calibration(found.outputs))
        held_scores, weights = (
            combine_pieces(scores, evidence.owners, task)[held],
            np.ones(len(held)),
        )
    measured = scoring.measure(
        task,
        problem.metric,
        evidence.targets[held],
        held_scores,
        found.calibration,
        weights,
        holdout.held_groups,
    )
    if adapted.trained:
        adapted.trained.kept_epoch["validation_score"] = measured.score
    baseline = fit_baseline(problem, evidence, frozen)
    measured.baseline_score = baseline.score

    class_means, usual_distances = _novelty(problem, evidence, final)
    usual = usual_tensors(settings, frozen[evidence.pieces_of(UNLABELLED)])
    return Fitted(
        tensors=state | baseline.tensors | usual | {CLASS_MEANS: class_means},
        readout=Readout(
            head=settings,
            targets=task,  # type: ignore[arg-type]
            calibration=found.calibration,
            baseline_calibration=baseline.calibration,
            usual_distances=usual_distances,
            teacher=teacher_weights,
        ),
        history=adapted.trained.history if adapted.trained else [],
        validation=measured,
        held_out=holdout.positions,
        held_out_scores=held_scores,
    )


def adapt(holdout: Holdout, evidence: Evidence, texts: Dataset, frozen: Tensor) -> Adapted:
    """Train the simplex, if any row is labelled, and run its centroid on every piece."""
    problem = holdout.problem
    init_head = partial(_init_head, problem, evidence, texts, frozen)
    if not problem.labelled:
        init_head(model := new_model(problem), np.zeros((0, problem.recipe.n_vertices), bool))
        embeddings = _embeddings_at_start(model, texts, frozen)
        return Adapted(model.inference_state(), embeddings, embeddings)
    trained = train_simplex(holdout, init_head)
    embeddings, outputs = at_centroid(problem, trained.state, texts)
    member = Member(outputs.numpy(), outputs.numpy().copy(), _ADAPTED_PRIOR)
    held, held_embeddings = np.isin(evidence.owners, evidence.held_out), embeddings.clone()
    member.held[held] = trained.outputs
    if holdout.by_vertex:  # at the centroid, a row lies nearer its class than a new one can
        held_embeddings[torch.from_numpy(held)] = trained.embeddings
    return Adapted(trained.state, embeddings, held_embeddings, member, trained)


def frozen_embeddings(problem: Problem, texts: Dataset) -> Tensor:
    """The backbone's own embedding of each piece."""
    return frozen_model(problem.backbone, problem.head).infer(texts.rows)[0]


def _embeddings_at_start(model: Model, texts: Dataset, frozen: Tensor) -> Tensor:
    """A new LoRA leaves the frozen embeddings as they are, and other adapters do not."""
    is_unchanged = all(isinstance(part, Update) for part in model.parts)
    return frozen if is_unchanged else model.infer(texts.rows)[0]


@torch.no_grad()
def _init_head(
    problem: Problem,
    evidence: Evidence,
    texts: Dataset,
    frozen: Tensor,
    model: Model,
    allowed: np.ndarray,
) -> None:
    """Fit each vertex's head to the described texts, and to the rows that it is `allowed`."""
    embeddings = _embeddings_at_start(model, texts, frozen)
    centre = centre_of(problem.head, embeddings[evidence.from_sheet])
    features = features_of(problem.head, embeddings, centre).numpy()
    prototypes = fit_prototypes(evidence, features) if problem.recipe.prototype_weight else None
    features, heads = evidence.by_text(features), []
    for vertex in range(problem.head.n_vertices):
        weights = evidence.weights.copy()
        weights[: len(allowed)] *= allowed[:, vertex]
        heads.append(fit_directions(problem, features, evidence.targets, weights, prototypes))
    set_head(model, heads)
    model.head.centre.copy_(centre)


def _novelty(
    problem: Problem, evidence: Evidence, final: Learner
) -> tuple[Tensor, tuple[float, float]]:
    """Measure novelty on the labelled rows, and on the pool with its predicted labels."""
    found, embeddings = final.head, final.embeddings
    task, in_pool = problem.task, evidence.pieces_of(UNLABELLED)
    targets = evidence.targets[evidence.owners]
    scores = task.activate(found.calibration(found.outputs[in_pool]))
    targets[in_pool] = task.decide(scores, found.calibration.thresholds)
    is_new = in_pool.copy()
    is_new[in_pool] = final.unseen
    known = evidence.pieces_of(LABELLED) | (in_pool & ~is_new & evidence.has_pool)
    known = known if known.any() else in_pool | evidence.pieces_of(DESCRIBED)
    pool = embeddings[is_new] if evidence.has_pool else None
    return measure_novelty(problem, embeddings[known], targets[known], pool)
