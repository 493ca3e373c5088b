"""The few-shot method's head: several models vote, and one linear head learns their verdict.

The same function serves a fit, its frozen baseline and the labelling page. It needs no backbone.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.metrics import r2_score
from sklearn.preprocessing import normalize

from simplextune.methods import scoring
from simplextune.methods.calibrating import calibrate, score_held_out
from simplextune.methods.evidence import UNLABELLED, Evidence
from simplextune.methods.linear import (
    LinearHead,
    fit_linear,
    fit_prototypes,
    propagate,
    ridge,
    with_neighbours,
)
from simplextune.methods.stacking import FOLDS, LABEL_PRIOR, Stack, fit_stack
from simplextune.tasks.calibration import Calibration
from simplextune.tasks.pieces import combine_pieces
from simplextune.training.recipe import Recipe
from simplextune.training.splits import NO_FOLD

# The mean and the standard deviation of a linear member's weight, before any label has spoken.
_LINEAR_PRIOR = (0.6, 0.4)
_PROTOTYPE_SPREAD = 0.2
_DISTILLATION_PENALTY = 0.1
_LOWEST_FIDELITY = 0.5


@dataclass
class Member:
    """A model's outputs for every piece, and the same from models that held the piece out."""

    outputs: np.ndarray
    held: np.ndarray
    prior: tuple[float, float]


@dataclass
class FittedHead:
    """The outputs of a model are `head(features) + adapted_weight * adapted.outputs`.

    Attributes
    ----------
    outputs
        Those outputs for each piece.
    held_scores
        The calibrated scores of the held-out texts, from members and stacks that never saw them.
    held_weights
        How much each held-out text counts, for them to stand for the pool.
    agreement
        With no label and no teacher, the mean confidence: how often the views agree.
    """

    head: LinearHead
    adapted_weight: float
    calibration: Calibration
    outputs: np.ndarray
    held_scores: np.ndarray
    held_weights: np.ndarray
    agreement: float | None


def fit_head(
    evidence: Evidence,
    recipe: Recipe,
    views: Sequence[np.ndarray],
    features: np.ndarray,
    adapted: Member | None = None,
) -> FittedHead:
    """Stack linear models on the `views` with the adapted model, and distil them onto `features`.

    A view is one kind of frozen features, such as an encoder's, and the first is the backbone's.
    """
    task, held = evidence.task, evidence.held_out
    joined = _joined(evidence, recipe, views)
    members = _linear_members(evidence, recipe, joined, views[0])
    held_weights = scoring.weights_for_pool(evidence, members[0].held)
    voters = [*members, adapted] if adapted else members
    stack, held_outputs = _stack(evidence, voters)
    verdict = stack(np.array([each.outputs for each in voters]))
    in_pool = evidence.pieces_of(UNLABELLED)
    if recipe.propagation and evidence.has_pool and evidence.is_balanced:
        # Neighbours would outvote a rare category, so this is only for when none is known to be.
        both = normalize(np.hstack([features, views[0]])[in_pool])
        verdict[in_pool] = propagate(verdict[in_pool], both, recipe.propagation)

    if len(views) > 1 and len(held) and _fidelity(features, verdict) < _LOWEST_FIDELITY:
        # The other views see something that the backbone cannot, so the score would be theirs.
        return fit_head(evidence, recipe, views[:1], features, adapted)

    # The adapted model's own head stays. What the rest adds to it is learnt by least squares.
    adapted_weight = float(stack.weights[-1]) if adapted else 0.0
    own = adapted_weight * adapted.outputs if adapted else 0
    head = distil(features, verdict - own)
    outputs = head(features) + own

    owners = np.searchsorted(held, evidence.owners[np.isin(evidence.owners, held)])
    held_outputs = task.outputs_of(combine_pieces(task.activate(held_outputs), owners, task))
    if len(held) or (evidence.teacher and in_pool.any()):
        agreement = None
        calibration = calibrate(evidence, recipe, held_outputs, outputs[in_pool])
    else:
        agreement = _agreement(evidence, recipe, views)
        calibration = task.calibrate_unlabelled(outputs[evidence.from_sheet], agreement)
    held_scores = score_held_out(evidence, recipe, held_outputs, outputs[in_pool], calibration)
    return FittedHead(
        head, adapted_weight, calibration, outputs, held_scores, held_weights, agreement
    )


def distil(features: np.ndarray, outputs: np.ndarray) -> LinearHead:
    """The linear head that best gives these outputs."""
    return ridge(features, outputs, np.ones(len(features)), _DISTILLATION_PENALTY)


def _joined(evidence: Evidence, recipe: Recipe, views: Sequence[np.ndarray]) -> np.ndarray:
    """The views side by side, at unit length, and mixed with their neighbours in the pool."""
    joined = np.hstack(views)
    if evidence.compares_pairs:  # such features say little of what a text is about
        return joined
    joined = normalize(joined, copy=False)
    if not (evidence.has_pool and recipe.neighbour_weight):
        return joined
    return with_neighbours(joined, joined[evidence.pieces_of(UNLABELLED)], recipe)


def _linear_members(
    evidence: Evidence, recipe: Recipe, joined: np.ndarray, backbone: np.ndarray
) -> list[Member]:
    """A head on the labelled and described texts, the prototypes, and a head on the teacher."""
    task, texts, n_texts = evidence.task, evidence.by_text(joined), len(evidence.sources)

    def member(fit: Callable[..., LinearHead], weights: np.ndarray, folds: np.ndarray) -> Member:
        outputs = fit(weights)(joined)
        held = outputs.copy()
        for fold in np.unique(folds[folds != NO_FOLD]):
            own = folds[evidence.owners] == fold
            held[own] = fit(weights * (folds != fold))(joined[own])
        return Member(outputs, held, _LINEAR_PRIOR)

    # The pool's rows are dealt among the folds too, so that they compare with the held-out rows.
    folds, in_pool = evidence.folds.copy(), evidence.sources == UNLABELLED
    if len(evidence.held_out):
        folds[in_pool] = np.resize(folds[evidence.held_out], in_pool.sum())
    members = [member(lambda w: fit_linear(evidence, recipe, texts, w), evidence.weights, folds)]
    if recipe.prototype_weight and (prototypes := fit_prototypes(evidence, backbone)):
        outputs = prototypes(backbone)
        members.append(Member(outputs, outputs, (recipe.prototype_weight, _PROTOTYPE_SPREAD)))
    if teacher := evidence.teacher:
        answers = np.resize(task.matrix(teacher.targets), (n_texts, task.n_outputs))
        weights = np.pad(teacher.answered, (0, n_texts - len(teacher.answered))).astype(float)
        # Its answer for a row is nearly that row's label, so the two are held out together.
        weights[evidence.held_out] *= evidence.weights[evidence.held_out] > 0
        members.append(
            member(
                lambda w: ridge(texts, task.output_range * answers, w, 2 * recipe.ridge_penalty),
                weights,
                np.where(evidence.folds == NO_FOLD, np.arange(n_texts) % FOLDS, evidence.folds),
            )
        )
    return members


def _stack(evidence: Evidence, members: list[Member]) -> tuple[Stack, np.ndarray]:
    """The members' stack, and the held-out pieces' outputs from stacks that never saw them.

    The user's labels decide it. Without any, the teacher's answers do, or else the prior stands.
    """
    task, rows, teacher = evidence.task, evidence.held_out, evidence.teacher
    prior = np.array([each.prior for each in members])
    targets, weights = evidence.targets[rows], evidence.held_weights
    if teacher and not len(rows):
        rows = np.flatnonzero(teacher.answered)
        targets, weights = teacher.targets[rows], np.ones(len(rows))
    by_text = np.array([evidence.by_text(each.held)[rows] for each in members])

    label_prior = evidence.label_prior(LABEL_PRIOR)
    fit = partial(fit_stack, task, by_text, prior, targets, label_prior=label_prior)

    pieces = np.flatnonzero(np.isin(evidence.owners, evidence.held_out))
    by_piece = np.array([each.held[pieces] for each in members])
    outputs = np.zeros((len(pieces), task.n_outputs))
    if len(pieces):
        folds = task.strata(targets).argsort(kind="stable").argsort() % FOLDS
        for fold in np.unique(folds):
            own = folds[np.searchsorted(rows, evidence.owners[pieces])] == fold
            without = fit(weights * (folds != fold))
            outputs[own] = without(by_piece[:, own])
    return fit(weights), outputs


def _fidelity(features: np.ndarray, verdict: np.ndarray) -> float:
    """The share of a verdict's variance that a distilled head gives for rows that are new to it."""
    is_new = np.arange(len(features)) % FOLDS == 0
    head = ridge(features, verdict, ~is_new * 1.0, 1.0)
    return r2_score(verdict[is_new], head(features[is_new]), multioutput="variance_weighted")


def _agreement(evidence: Evidence, recipe: Recipe, views: Sequence[np.ndarray]) -> float:
    """How often a head on one view gives the same answer as a head on the others.

    With no label, this is the only evidence of how often the model is right.
    """
    if len(views) == 1:
        views = np.array_split(views[0], 2, axis=1)
    own = evidence.sources == UNLABELLED
    own = own if own.any() else ~own

    def answers(some: Sequence[np.ndarray]) -> np.ndarray:
        texts = evidence.by_text(normalize(np.hstack(some)))
        return fit_linear(evidence, recipe, texts, evidence.weights)(texts[own]).argmax(axis=1)

    pairs = (([view], [*views[:index], *views[index + 1 :]]) for index, view in enumerate(views))
    return float(np.mean([answers(one) == answers(others) for one, others in pairs]))
