"""Self-training: one more epoch for the simplex, on the pool with its guessed labels.

The guesses come from the stack, and from any teacher. The student then has only a share of the
vote, and keeps the stack's mean and spread for each label, so it cannot collapse onto a few.
"""

from dataclasses import replace

import numpy as np
from torch import Tensor

from simplextune.methods.directions import fit_directions, set_head
from simplextune.methods.evidence import UNLABELLED, Evidence
from simplextune.methods.head import FittedHead, distil
from simplextune.methods.objective import Objective
from simplextune.methods.problem import Dataset, Problem
from simplextune.methods.validation import restore
from simplextune.tasks import LabelTask
from simplextune.tasks.calibration import TeacherWeights
from simplextune.training.loop import shuffled_batches, train

# One row in this many stays out of the training, to show how the model treats a new text.
_UNSEEN_EVERY = 6
_FEWEST_POOL_ROWS = 180
_MOST_REPEATS = 3
# The head counts all the rows as this many, so that it cannot memorise the guesses.
_ROWS_FOR_HEAD = 100
_RATE_SHARE, _WARMUP_SHARE = 0.5, 0.3


def unseen_rows(problem: Problem) -> np.ndarray:
    """Which rows of the pool are never trained on."""
    return np.arange(len(problem.unlabelled)) % _UNSEEN_EVERY == 0


def with_pseudo_labels(
    problem: Problem, evidence: Evidence, found: FittedHead, trust: TeacherWeights | None
) -> Dataset | None:
    """The evidence's texts, with the surest rows of each guessed label now at the weight 1.

    None where those rows would teach too little.
    """
    task, pool, share = problem.task, problem.unlabelled, problem.recipe.pseudo_label_share
    if not isinstance(task, LabelTask) or evidence.compares_pairs or len(pool) < _FEWEST_POOL_ROWS:
        return None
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
    is_sure &= ~unseen_rows(problem)
    if is_sure.sum() <= len(problem.labelled):
        return None
    texts = problem.labelled + problem.validation + pool + problem.described
    texts.weights, in_pool = evidence.weights.copy(), evidence.sources == UNLABELLED
    texts.targets[in_pool], texts.weights[in_pool] = targets, is_sure
    return texts


def train_student(
    problem: Problem, state: dict[str, Tensor], texts: Dataset, features: np.ndarray
) -> dict[str, Tensor]:
    """Train on from `state`, under a new head that is fitted to the `texts` and their features."""
    first = len(problem.labelled) + len(problem.validation)
    used = np.flatnonzero(texts.weights)
    own = used[(used < first) | (used >= first + len(problem.unlabelled))]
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
    epochs = shuffled_batches(len(data), recipe.batch_size, 1, random.rows)
    objective = Objective(problem, model, data)
    return train(model, epochs, objective, None, schedule, random, problem.verbose).state


def with_student(
    found: FittedHead, evidence: Evidence, features: np.ndarray, outputs: np.ndarray, share: float
) -> FittedHead:
    """A head on the student's `features`, in which its `outputs` have this share of the vote.

    They are first brought to the mean and the spread of the stack's, whose calibration then holds.
    """
    pool = evidence.pieces_of(UNLABELLED)

    def spread(values: np.ndarray) -> float:
        centred = values[pool] - values[pool].mean(axis=0)
        if evidence.task.is_exclusive:  # what all of a row's logits share has no effect
            centred -= centred.mean(axis=1, keepdims=True)
        return float(centred.std()) + 1e-9

    weight = share * spread(found.outputs) / spread(outputs)
    own = weight * outputs
    verdict = (1 - share) * found.outputs + own
    verdict += found.outputs[pool].mean(axis=0) - verdict[pool].mean(axis=0)
    head = distil(features, verdict - own)
    found = replace(found, head=head, adapted_weight=weight, outputs=head(features) + own)
    if found.agreement is not None:  # a student is surer of its guesses, which proves nothing
        sheet = found.outputs[evidence.from_sheet]
        found.calibration = evidence.task.calibrate_unlabelled(sheet, found.agreement)
    return found
