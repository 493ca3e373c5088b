"""Calibrating a head to the labels' expected shares, without flattering its score."""

from dataclasses import replace

import numpy as np

from simplextune.methods.evidence import LABELLED, Evidence
from simplextune.tasks.calibration import Calibration
from simplextune.training.recipe import Recipe
from simplextune.training.splits import NO_FOLD

_POOL_ROWS_PER_HELD_ROW = 5


def calibrate(
    evidence: Evidence, recipe: Recipe, held_outputs: np.ndarray, pool: np.ndarray
) -> Calibration:
    """Make each label about as common as it is expected to be, and then fit a temperature.

    The likeliest label of each row is seldom a rare one, so the rare ones would go missing.
    """
    task, labelled = evidence.task, (evidence.sources == LABELLED) & (evidence.weights > 0)
    targets, weights = evidence.targets[evidence.held_out], evidence.held_weights
    counts = evidence.weights[labelled] @ task.matrix(evidence.targets[labelled])
    total = evidence.weights[labelled].sum()
    if evidence.shares_from_pool or not total:
        counts, total = counts + task.activate(pool).sum(axis=0), total + len(pool)
    if not total:  # there are only validation rows
        return task.calibrate(held_outputs, targets, weights, recipe.calibrate)
    return task.calibrate_to_shares(
        held_outputs,
        targets,
        weights,
        sheet=np.r_[held_outputs, pool],
        shares=(counts / total).clip(0, 1),
        strength=0 if evidence.is_balanced else recipe.share_matching,
        adjust=recipe.calibrate,
    )


def score_held_out(
    evidence: Evidence,
    recipe: Recipe,
    held_outputs: np.ndarray,
    pool: np.ndarray,
    calibration: Calibration,
) -> np.ndarray:
    """The held-out texts' scores, under offsets or thresholds that their own fold did not set.

    Otherwise their predictions would be matched to their own labels' counts. Beside a large pool,
    they have too little say for that.
    """
    task, held, outputs = evidence.task, evidence.held_out, calibration(held_outputs)
    folds = evidence.folds[held]
    if len(pool) >= _POOL_ROWS_PER_HELD_ROW * len(held) or len(np.unique(folds)) < 2:
        return task.activate(outputs)
    for fold in np.unique(folds):
        own = evidence.folds == fold
        rest = replace(
            evidence, folds=np.where(own, NO_FOLD, evidence.folds), weights=evidence.weights * ~own
        )
        theirs = calibrate(rest, recipe, held_outputs[folds != fold], pool)
        outputs[folds == fold] = theirs(held_outputs[folds == fold])
        if theirs.thresholds:  # a score then passes the model's threshold where it passed theirs
            limits = task.outputs_of(np.array([calibration.thresholds, theirs.thresholds]))
            outputs[folds == fold] += limits[0] - limits[1]
    return task.activate(outputs)
