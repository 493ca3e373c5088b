"""Self-training: one more epoch for the simplex, on the pool with its guessed labels.

The guesses come from the stack, and from any teacher. The student then has only a share of the
vote, and keeps the stack's mean output for each label, so it cannot collapse onto a few.
"""

from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from simplextune.methods.directions import fit_directions, set_head
from simplextune.methods.evidence import UNLABELLED, Evidence
from simplextune.methods.head import FittedHead, distil
from simplextune.methods.objective import Objective
from simplextune.methods.problem import Dataset, Problem
from simplextune.methods.supervised import at_centroid, restore
from simplextune.tasks import LabelTask
from simplextune.tasks.calibration import TeacherWeights
from simplextune.training.heads import features_of
from simplextune.training.loop import shuffled_batches, train

# One row in this many stays out of the training, to show how the model treats a new text.
_UNSEEN_EVERY = 6
_FEWEST_POOL_ROWS = 180
_MOST_REPEATS = 3
# The head counts all the rows as this many, so that it cannot memorise the guesses.
_ROWS_FOR_HEAD = 100
_RATE_SHARE, _WARMUP_SHARE = 0.5, 0.3


@dataclass
class Learner:
    """A simplex, its embedding of each piece, and the head that is fitted to those.

    `unseen` marks rows of the pool that can stand for new texts.
    """

    state: dict[str, Tensor]
    embeddings: Tensor
    head: FittedHead
    unseen: np.ndarray


def self_train(
    problem: Problem,
    evidence: Evidence,
    texts: Dataset,
    first: Learner,
    features: np.ndarray,
    teacher_weights: TeacherWeights | None,
) -> Learner | None:
    """The student of `first`, whose head read `features`. None if it would learn too little."""
    in_pool = evidence.sources == UNLABELLED
    task, unseen = problem.task, np.arange(in_pool.sum()) % _UNSEEN_EVERY == 0
    if (
        not isinstance(task, LabelTask)
        or evidence.compares_pairs
        or len(unseen) < _FEWEST_POOL_ROWS
    ):
        return None
    guesses, is_sure = _guess(problem, task, evidence, first.head, teacher_weights)
    if (is_sure & ~unseen).sum() <= len(problem.labelled):
        return None
    guessed = replace(texts, targets=texts.targets.copy(), weights=texts.weights.copy())
    guessed.targets[in_pool], guessed.weights[in_pool] = guesses, is_sure & ~unseen

    state = train_student(problem, first.state, guessed, in_pool, evidence.by_text(features))
    embeddings, outputs = at_centroid(problem, state, texts)
    features = features_of(problem.head, embeddings, state["head.centre"].cpu()).numpy()
    head = _with_vote(first.head, evidence, features, outputs.numpy(), problem.recipe.student_share)
    return Learner(state, embeddings, head, unseen) if head else None


def _guess(
    problem: Problem,
    task: LabelTask,
    evidence: Evidence,
    found: FittedHead,
    trust: TeacherWeights | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The pool's guessed targets, and which are the surest of their label or have a teacher."""
    pool, share = problem.unlabelled, problem.recipe.pseudo_label_share
    scores = task.activate(found.calibration(found.outputs[evidence.pieces_of(UNLABELLED)]))
    targets = task.decide(scores, found.calibration.thresholds)
    confidence = task.confidence(scores, found.calibration)
    assert confidence is not None
    strata, is_sure = task.strata(targets), np.zeros(len(pool), bool)
    for stratum in np.unique(strata):
        rows = np.flatnonzero(strata == stratum)
        is_sure[rows[np.argsort(-confidence[rows])[: round(share * len(rows))]]] = True
    if share and (teacher := problem.teacher):
        answered, answers = teacher.answered[-len(pool) :], teacher.targets[-len(pool) :]
        joint = task.with_teacher(scores[answered], answers[answered], trust)
        targets[answered], is_sure[answered] = task.decide(joint), True
    return targets, is_sure


def train_student(
    problem: Problem,
    state: dict[str, Tensor],
    texts: Dataset,
    in_pool: np.ndarray,
    features: np.ndarray,
) -> dict[str, Tensor]:
    """Train on from `state`, under a new head that is fitted to the `texts` and their features."""
    used = np.flatnonzero(texts.weights)
    own = used[~in_pool[used]]
    # The user's rows are repeated, so that the guessed ones do not swamp them.
    repeats = np.clip(len(used) // max(len(own), 1) - 1, 1, _MOST_REPEATS)
    rows = np.r_[used, np.tile(own, repeats - 1)]
    data = texts[rows]
    # Halfway to equal weight for each label, so that the rare ones are learnt too.
    strata = problem.task.strata(data.targets)
    data.weights /= np.sqrt(np.bincount(strata)[strata])
    data.weights /= data.weights.mean()

    model = restore(problem, {name: tensor.clone() for name, tensor in state.items()})
    for part in model.parts:
        for tensor in part.inference_state().values():
            tensor.requires_grad_(True)
    weights = data.weights * _ROWS_FOR_HEAD / len(rows)
    set_head(model, [fit_directions(problem, features[rows], data.targets, weights)])
    recipe, random = problem.recipe, problem.random
    schedule = replace(
        recipe.schedule, learning_rate=_RATE_SHARE * recipe.rate, warmup_share=_WARMUP_SHARE
    )
    (batches,) = shuffled_batches(len(data), recipe.batch_size, 1, random.rows)
    epochs = [batches[: recipe.max_steps]]
    objective = Objective(problem, model, data)
    return train(model, epochs, objective, None, schedule, random, problem.verbose).state


def _with_vote(
    found: FittedHead, evidence: Evidence, features: np.ndarray, outputs: np.ndarray, share: float
) -> FittedHead | None:
    """A head on the student's `features`, in which its `outputs` have this share of the vote.

    They are first brought to the mean and the spread of the stack's, whose offsets then hold.
    None if they do not vary.
    """
    pool = evidence.pieces_of(UNLABELLED)

    def spread(values: np.ndarray) -> float:
        centred = values[pool] - values[pool].mean(axis=0)
        if evidence.task.is_exclusive:  # what all of a row's logits share has no effect
            centred -= centred.mean(axis=1, keepdims=True)
        return float(centred.std()) + 1e-9

    if (student_spread := spread(outputs)) < 1e-4:
        return None
    weight = share * spread(found.outputs) / student_spread
    own = weight * outputs
    verdict = (1 - share) * found.outputs + own
    verdict += found.outputs[pool].mean(axis=0) - verdict[pool].mean(axis=0)
    head = distil(features, verdict - own)
    outputs, task = head(features) + own, evidence.task
    # A student is surer of its guesses than the stack was, which proves nothing.
    if found.agreement is None:
        calibration = task.as_sure(found.calibration, outputs[pool], found.outputs[pool])
    else:
        calibration = task.calibrate_unlabelled(outputs[evidence.from_sheet], found.agreement)
    return replace(
        found, head=head, adapted_weight=weight, outputs=outputs, calibration=calibration
    )
