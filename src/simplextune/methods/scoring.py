"""The score of the held-out rows, with its interval."""

import numpy as np
from scipy.stats import binomtest, mannwhitneyu
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from simplextune.methods.evidence import UNLABELLED, Evidence
from simplextune.tasks import HeadTask
from simplextune.tasks.calibration import Calibration
from simplextune.tasks.manifest import ValidationScores

# Labelled rows count as picked, and not as random, if chance would make them this hard less often.
_PICKED_BELOW = 0.02
_HIGHEST_WEIGHT = 10.0
_RESAMPLES = 200
_COPIES_PER_WEIGHT = 20


def weights_for_pool(evidence: Evidence, outputs: np.ndarray) -> np.ndarray:
    """Importance weights with which the held-out rows are as hard as the pool's.

    Rows that were picked for labelling are those that a model found hard, so their plain score is
    too low. `outputs` are a model's that saw neither kind of row, and a row is hard where its two
    highest lie close. Rows that may have been drawn at random all get the weight 1.
    """
    held, pool = evidence.held_out, np.flatnonzero(evidence.sources == UNLABELLED)
    if not (len(held) and evidence.has_pool and evidence.task.n_outputs > 1):
        return np.ones(len(held))
    first_pieces = np.searchsorted(evidence.owners, np.r_[held, pool])  # the pool has no others
    tops = np.sort(outputs[first_pieces], axis=1)
    margins = scale((tops[:, -1:] - tops[:, -2:-1]).astype(float))
    ours, theirs = np.split(margins[:, 0], [len(held)])
    if not mannwhitneyu(ours, theirs, alternative="less").pvalue < _PICKED_BELOW:
        return np.ones(len(held))
    in_pool = np.arange(len(margins)) >= len(held)
    odds = np.exp(LogisticRegression().fit(margins, in_pool).decision_function(margins[~in_pool]))
    return (odds / odds.mean()).clip(max=_HIGHEST_WEIGHT)


def measure(
    task: HeadTask,
    metric: str,
    targets: np.ndarray,
    scores: np.ndarray,
    calibration: Calibration,
    weights: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> ValidationScores:
    """The metric of held-out rows' calibrated scores, with a 95% interval.

    The interval is Wilson's for accuracy, and otherwise the bootstrap's. Unequal weights widen it,
    as they leave fewer effective rows. So do copies of a text, which share a number in `groups`.
    """
    if not len(targets):
        return ValidationScores(metric=metric, score=None, rows=0)
    weights = np.ones(len(targets)) if weights is None else weights
    predicted = task.decide(scores, calibration.thresholds)

    def score_of(rows: np.ndarray) -> float:
        return task.metrics[metric](targets[rows], predicted[rows])

    copies = np.rint(weights * _COPIES_PER_WEIGHT).astype(int) if np.ptp(weights) else 1
    score = score_of(np.repeat(np.arange(len(targets)), copies))
    by_text = weights if groups is None else np.bincount(groups, weights)
    effective = round(by_text.sum() ** 2 / (by_text @ by_text))
    if metric == "accuracy":
        low, high = binomtest(round(score * effective), effective).proportion_ci(method="wilson")
    else:
        size, shares = (_RESAMPLES, effective), weights / weights.sum()
        samples = np.random.default_rng(0).choice(len(targets), size, p=shares)
        low, high = np.quantile(list(map(score_of, samples)), [0.025, 0.975])
    interval = (min(low, score), max(high, score))
    return ValidationScores(metric=metric, score=score, rows=len(targets), interval=interval)
