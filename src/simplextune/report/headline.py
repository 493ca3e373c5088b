"""The one score that sums a model up, how far it can be trusted, and what it beats."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

from simplextune.report.evidence import Answers, Evidence
from simplextune.report.wording import BASELINE, metric_name, score

METRICS = {"classify": "accuracy", "multilabel": "micro_f1", "regress": "spearman"}
Z = 1.959964  # 95% of a normal distribution lies within this many standard deviations
SWAPS = 999


@dataclass
class Headline:
    """The model's score with its 95% interval, and the scores of two simpler ways."""

    metric: str
    value: float
    low: float
    high: float
    guess: float
    guess_name: str
    frozen: float | None
    frozen_gap_is_clear: bool
    on_new_rows: float | None  # the score without the rows that were trained on, if some were

    @property
    def summary(self) -> str:
        value, low, high = (score(self.metric, x) for x in (self.value, self.low, self.high))
        name = metric_name(self.metric)
        return f"{name[0].upper()}{name[1:]} is {value} (95% interval: {low} to {high})."

    @property
    def verdicts(self) -> list[str]:
        found = [self._beside(self.guess_name, self.guess, not self.low <= self.guess <= self.high)]
        if self.frozen is not None:
            found.append(self._beside(BASELINE, self.frozen, self.frozen_gap_is_clear))
        return found

    def _beside(self, name: str, other: float, clear: bool) -> str:
        rival = f"{name} ({score(self.metric, other)})"
        if score(self.metric, other) == score(self.metric, self.value):
            return f"The model is level with {rival}."
        if clear:
            return f"The model {'beats' if self.value > other else 'is worse than'} {rival}."
        side = "ahead of" if self.value > other else "behind"
        return f"The model is {side} {rival}, by a gap that could be chance."


def headline(evidence: Evidence) -> Headline:
    task, metric = evidence.task, METRICS[evidence.task]
    value, frozen = evidence.scores[metric], evidence.frozen_scores.get(metric)
    terms, new = _terms(evidence, evidence.answers.predicted), ~evidence.trained_on
    low, high = _interval(task, value, terms)
    if isinstance(evidence.frozen, Answers):
        clear = _p_value(task, terms, _terms(evidence, evidence.frozen.predicted)) < 0.05
    else:
        clear = frozen is not None and not low <= frozen <= high
    on_new_rows = _value(task, terms[new]) if new.any() and not new.all() else None
    return Headline(metric, value, low, high, *_guess(evidence), frozen, clear, on_new_rows)


def wilson(share: float, rows: int) -> tuple[float, float]:
    """Wilson's 95% interval of a share. Unlike a bootstrap's, it has a width at 0% and 100%."""
    centre = share * rows + Z**2 / 2
    reach = Z * math.sqrt(rows * share * (1 - share) + Z**2 / 4)
    return max((centre - reach) / (rows + Z**2), 0.0), min((centre + reach) / (rows + Z**2), 1.0)


def _terms(evidence: Evidence, predicted: np.ndarray) -> np.ndarray:
    """Each row's part in the score, (rows, 2): a numerator and a denominator, or two numbers."""
    truth = evidence.truth
    if evidence.task == "classify":
        return np.c_[truth == predicted, np.ones(len(truth))]
    if evidence.task == "multilabel":
        return np.c_[2 * (truth * predicted).sum(axis=1), (truth + predicted).sum(axis=1)]
    return np.c_[truth, predicted]


def _value(task: str, terms: np.ndarray, ranked: bool = False) -> float:
    if task != "regress":
        return float(terms[:, 0].sum() / max(terms[:, 1].sum(), 1))
    if not np.ptp(terms, axis=0).all():
        return 0.0
    return float(np.corrcoef((terms if ranked else stats.rankdata(terms, axis=0)).T)[0, 1])


def _interval(task: str, value: float, terms: np.ndarray) -> tuple[float, float]:
    rows = len(terms)
    if task == "classify":
        return wilson(value, rows)
    if task == "multilabel":
        # F1 = 2J / (1 + J), where J is the share of hits among the labels given or predicted. A
        # row's labels tend to fail together, so each row that has any counts as one trial.
        low, high = wilson(value / (2 - value), int(np.count_nonzero(terms[:, 1])))
        return 2 * low / (1 + low), 2 * high / (1 + high)
    if rows < 4:
        return -1.0, 1.0
    # Fisher's z, with the wider error of ranks. A perfect order is taken for one swap short of it.
    most = 1 - 12 / (rows**3 - rows)
    centre = math.atanh(min(max(value, -most), most))
    reach = Z * math.sqrt((1 + value**2 / 2) / (rows - 3))
    return min(math.tanh(centre - reach), value), max(math.tanh(centre + reach), value)


def _p_value(task: str, ours: np.ndarray, theirs: np.ndarray) -> float:
    """How often swapping two models' answers in random rows leaves as wide a gap between them."""
    if task == "regress":
        ours, theirs = stats.rankdata(ours, axis=0), stats.rankdata(theirs, axis=0)

    def gap(swapped: np.ndarray) -> float:
        first, second = np.where(swapped, theirs, ours), np.where(swapped, ours, theirs)
        return abs(_value(task, first, ranked=True) - _value(task, second, ranked=True))

    random, seen = np.random.default_rng(0), gap(np.array(False))
    as_wide = sum(gap(random.random((len(ours), 1)) < 0.5) >= seen - 1e-12 for _ in range(SWAPS))
    return (as_wide + 1) / (SWAPS + 1)


def _guess(evidence: Evidence) -> tuple[float, str]:
    """The score of giving every row the same answer, and what to call that."""
    truth = evidence.truth
    if evidence.task == "classify":
        return np.bincount(truth).max() / len(truth), "always guessing the commonest class"
    if evidence.task == "multilabel":
        hits = truth.sum(axis=0).max()
        return 2 * hits / (len(truth) + truth.sum()), "always guessing the commonest label"
    return 0.0, "always guessing the same number"
