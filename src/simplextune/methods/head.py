"""The few-shot method's head: several models vote, and one linear head learns their verdict.

The same function serves a fit, its frozen baseline and the labelling page. It needs no backbone.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.preprocessing import normalize

from simplextune.methods import scoring
from simplextune.methods.evidence import DESCRIBED, LABELLED, UNLABELLED, Evidence
from simplextune.methods.linear import (
    LinearHead,
    fit_linear,
    fit_prototypes,
    ridge,
    with_neighbours,
)
from simplextune.methods.stacking import FOLDS, Stack, fit_stack
from simplextune.tasks import LabelTask
from simplextune.tasks.calibration import Calibration, TeacherWeights
from simplextune.tasks.pieces import combine_pieces
from simplextune.training.recipe import Recipe
from simplextune.training.splits import NO_FOLD

# The weight of a member before any label has spoken. Two that agree make one calibrated model.
PRIOR_WEIGHT = 0.5
_DISTILLATION_PENALTY = 0.1


@dataclass
class Member:
    """A model's outputs for every piece, and the same from models that held the piece out."""

    outputs: np.ndarray
    held: np.ndarray
    prior: float = PRIOR_WEIGHT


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
    """

    head: LinearHead
    adapted_weight: float
    calibration: Calibration
    outputs: np.ndarray
    held_scores: np.ndarray
    held_weights: np.ndarray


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
    held_weights = scoring.weights_for_pool(evidence, [each.held for each in members])
    stack, held_outputs = _stack(evidence, [*members, adapted] if adapted else members)

    # The adapted model's own head stays. What the other members add is learnt by least squares.
    rest = np.tensordot(stack.weights[: len(members)], [each.outputs for each in members], 1)
    head = ridge(features, rest + stack.bias, np.ones(len(features)), _DISTILLATION_PENALTY)
    adapted_weight = 0.0 if adapted is None else float(stack.weights[-1])
    outputs = head(features) + (0 if adapted is None else adapted_weight * adapted.outputs)

    owners = np.searchsorted(held, evidence.owners[np.isin(evidence.owners, held)])
    held_outputs = task.outputs_of(combine_pieces(task.activate(held_outputs), owners, task))
    pool = outputs[evidence.pieces_of(UNLABELLED)]
    if len(held) or evidence.teacher:
        calibration = _calibrate(evidence, recipe, held_outputs, pool)
    else:
        agreement = _agreement(evidence, recipe, views)
        calibration = task.calibrate_unlabelled(outputs[evidence.from_sheet], agreement)
    held_scores = task.activate(calibration(held_outputs))
    return FittedHead(head, adapted_weight, calibration, outputs, held_scores, held_weights)


def fit_teacher(evidence: Evidence, held_scores: np.ndarray) -> TeacherWeights | None:
    """Learn from the user's labels how far to follow the teacher, and for which labels."""
    task, teacher, held = evidence.task, evidence.teacher, evidence.held_out
    if teacher is None or not isinstance(task, LabelTask) or not teacher.answered[held].any():
        return None
    rows, scores = held[teacher.answered[held]], held_scores[teacher.answered[held]]
    marks, prior = task.matrix(teacher.targets[rows]), TeacherWeights.untrained(task.n_outputs)
    members = task.teacher_members(scores, marks)
    weights = np.ones(len(rows))
    stack = fit_stack(
        task, members, np.array(prior.weights), evidence.targets[rows], weights, marks
    )
    return TeacherWeights(**{name: values.tolist() for name, values in vars(stack).items()})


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
        return Member(outputs, held)

    # The pool's rows are dealt among the folds too, so that they compare with the held-out rows.
    folds, in_pool = evidence.folds.copy(), evidence.sources == UNLABELLED
    if len(evidence.held_out):
        folds[in_pool] = np.resize(folds[evidence.held_out], in_pool.sum())
    members = [member(lambda w: fit_linear(evidence, recipe, texts, w), evidence.weights, folds)]
    if recipe.prototype_weight and (prototypes := fit_prototypes(evidence, backbone)):
        outputs = prototypes(backbone)
        members.append(Member(outputs, outputs, recipe.prototype_weight))
    if teacher := evidence.teacher:
        answers = np.resize(task.matrix(teacher.targets), (n_texts, task.n_outputs))
        weights = np.pad(teacher.answered, (0, n_texts - len(teacher.answered))).astype(float)
        members.append(
            member(
                lambda w: ridge(texts, task.output_range * answers, w, 2 * recipe.ridge_penalty),
                weights,
                np.arange(n_texts) % FOLDS,
            )
        )
    return members


def _stack(evidence: Evidence, members: list[Member]) -> tuple[Stack, np.ndarray]:
    """The members' stack, and the held-out pieces' outputs from stacks that never saw them.

    The user's labels decide it. Without any, the teacher's answers do, or else the prior stands.
    """
    task, rows, teacher = evidence.task, evidence.held_out, evidence.teacher
    prior = np.array([each.prior for each in members])
    targets, weights = evidence.targets[rows], _held_weights(evidence)
    if teacher and not len(rows):
        rows = np.flatnonzero(teacher.answered)
        targets, weights = teacher.targets[rows], np.ones(len(rows))
    by_text = np.array([evidence.by_text(each.held)[rows] for each in members])

    pieces = np.flatnonzero(np.isin(evidence.owners, evidence.held_out))
    by_piece = np.array([each.held[pieces] for each in members])
    outputs = np.zeros((len(pieces), task.n_outputs))
    if len(pieces):
        folds = task.strata(targets).argsort(kind="stable").argsort() % FOLDS
        for fold in np.unique(folds):
            own = folds[np.searchsorted(rows, evidence.owners[pieces])] == fold
            without = fit_stack(task, by_text, prior, targets, weights * (folds != fold))
            outputs[own] = without(by_piece[:, own])
    return fit_stack(task, by_text, prior, targets, weights), outputs


def _held_weights(evidence: Evidence) -> np.ndarray:
    """The held-out texts' weights in a loss. Validation rows, which have none, count alike."""
    weights = evidence.weights[evidence.held_out]
    return np.where(weights > 0, weights, 1)


def _calibrate(
    evidence: Evidence, recipe: Recipe, held_outputs: np.ndarray, pool: np.ndarray
) -> Calibration:
    """Make each label about as common as it is expected to be, and then fit a temperature.

    The likeliest label of each row is seldom a rare one, so the rare ones would go missing.
    """
    task, labelled = evidence.task, (evidence.sources == LABELLED) & (evidence.weights > 0)
    counts = evidence.weights[labelled] @ task.matrix(evidence.targets[labelled])
    total = evidence.weights[labelled].sum()
    if evidence.shares_from_pool or not total:
        counts, total = counts + task.activate(pool).sum(axis=0), total + len(pool)
    return task.calibrate_to_shares(
        held_outputs,
        evidence.targets[evidence.held_out],
        _held_weights(evidence),
        sheet=np.r_[held_outputs, pool],
        shares=counts / total,
        strength=recipe.share_matching,
        adjust=recipe.calibrate,
    )


def _agreement(evidence: Evidence, recipe: Recipe, views: Sequence[np.ndarray]) -> float:
    """How often a head on one view gives the same answer as a head on the others.

    With no label, this is the only evidence of how often the model is right.
    """
    if len(views) == 1:
        views = np.array_split(views[0], 2, axis=1)
    own = evidence.sources != DESCRIBED
    own = own if own.any() else ~own

    def answers(some: Sequence[np.ndarray]) -> np.ndarray:
        texts = evidence.by_text(_joined(evidence, recipe, some))
        return fit_linear(evidence, recipe, texts, evidence.weights)(texts[own]).argmax(axis=1)

    pairs = (([view], [*views[:index], *views[index + 1 :]]) for index, view in enumerate(views))
    return float(np.mean([answers(one) == answers(others) for one, others in pairs]))
