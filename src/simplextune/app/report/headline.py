"""A model's main score, its confidence interval, and how it compares with two baselines."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from simplextune.app.report.evidence import Evidence, Outputs
from simplextune.app.report.wording import BASELINE, metric_name, score
from simplextune.tasks import Classes, LabelSets

PERMUTATIONS = 999


@dataclass
class Headline:
    """The model's score with its 95% interval, and the scores of the two baselines."""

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
        found = [
            self._compare(self.guess_name, self.guess, not self.low <= self.guess <= self.high)
        ]
        if self.frozen is not None:
            found.append(self._compare(BASELINE, self.frozen, self.frozen_gap_is_clear))
        return found

    def _compare(self, name: str, other: float, clear: bool) -> str:
        baseline = f"{name} ({score(self.metric, other)})"
        if score(self.metric, other) == score(self.metric, self.value):
            return f"The model is level with {baseline}."
        if clear:
            return f"The model {'beats' if self.value > other else 'is worse than'} {baseline}."
        side = "ahead of" if self.value > other else "behind"
        return f"The model is {side} {baseline}, by a gap that could be chance."


def headline(evidence: Evidence) -> Headline:
    """The task's default metric, compared with always guessing and with frozen embeddings."""
    kind, metric = evidence.kind, next(iter(evidence.kind.metrics))
    truth, predicted = evidence.truth, evidence.answers.predicted
    value, frozen = evidence.scores[metric], evidence.frozen_scores.get(metric)
    low, high = _interval(evidence, value)
    if isinstance(evidence.frozen, Outputs):
        clear = _p_value(evidence, evidence.frozen.predicted) < 0.05
    else:
        clear = frozen is not None and not low <= frozen <= high
    new, on_new_rows = ~evidence.trained_on, None
    if new.any() and not new.all():
        on_new_rows = kind.metrics[metric](truth[new], predicted[new])
    return Headline(metric, value, low, high, *_guess(evidence), frozen, clear, on_new_rows)


def wilson(hits: float, rows: int) -> tuple[float, float]:
    """Wilson's 95% interval of hits / rows. It is interpolated if `hits` is not a whole number."""
    whole, part = divmod(float(hits), 1)
    ends = (
        stats.binomtest(int(min(x, rows)), rows).proportion_ci(method="wilson")
        for x in (whole, whole + 1)
    )
    low, high = np.average(list(ends), axis=0, weights=[1 - part, part])
    return float(low), float(high)


def _interval(evidence: Evidence, value: float) -> tuple[float, float]:
    rows = len(evidence)
    if evidence.kind is Classes:
        return wilson(evidence.right.sum(), rows)
    if evidence.kind is LabelSets:
        # F1 = 2J / (1 + J), where J is the share of hits among the labels given or predicted. A
        # row's labels tend to fail together, so each row that has any counts as one trial.
        trials = int((evidence.truth + evidence.answers.predicted).any(axis=1).sum())
        low, high = wilson(trials * value / (2 - value), trials) if trials else (0, 1)
        return 2 * low / (1 + low), 2 * high / (1 + high)
    if rows < 4:
        return -1.0, 1.0
    # Fisher's z, with Bonett and Wright's variance for ranks. A perfect correlation would have no
    # width, so it is capped at that of a perfect ranking with two neighbours swapped.
    most = 1 - 12 / (rows**3 - rows)
    centre, variance = np.arctanh(np.clip(value, -most, most)), (1 + value**2 / 2) / (rows - 3)
    low, high = np.tanh(stats.norm.interval(0.95, centre, np.sqrt(variance))).tolist()
    return min(low, value), max(high, value)


def _p_value(evidence: Evidence, others: np.ndarray) -> float:
    """A paired test of the gap between the model's score and that of other predictions."""
    truth, ours = evidence.truth, evidence.answers.predicted
    if evidence.kind is Classes:  # McNemar's exact test
        won = evidence.right[evidence.right != (others == truth)]
        return stats.binomtest(int(won.sum()), len(won)).pvalue if len(won) else 1.0
    if len(truth) < 2:
        return 1.0
    both = np.r_[ours, others]
    if evidence.kind is LabelSets:
        twice = np.r_[truth, truth]
        hits, marks = (twice * both).sum(axis=1), (twice + both).sum(axis=1)

        def score_of(rows: np.ndarray) -> np.ndarray:
            return 2 * hits[rows].sum(axis=-1) / np.maximum(marks[rows].sum(axis=-1), 1)

    else:
        ranks = np.r_[stats.rankdata(ours), stats.rankdata(others)] - (len(truth) + 1) / 2
        true_ranks = stats.rankdata(truth) - (len(truth) + 1) / 2

        def score_of(rows: np.ndarray) -> np.ndarray:  # proportional to the rank correlation
            return ranks[rows] @ true_ranks / np.maximum(ranks[rows].std(axis=-1), 1e-9)

    # The samples are indices into `both`, so that a permutation swaps whole predictions.
    return stats.permutation_test(
        np.split(np.arange(len(both)), 2),
        lambda a, b, axis: np.abs(score_of(a.astype(int)) - score_of(b.astype(int))),
        permutation_type="samples",
        alternative="greater",
        n_resamples=PERMUTATIONS,
        batch=50,
        rng=0,
    ).pvalue


def _guess(evidence: Evidence) -> tuple[float, str]:
    """The score of giving every row the same answer, and what to call that."""
    truth = evidence.truth
    if evidence.kind is Classes:
        return np.bincount(truth).max() / len(truth), "always guessing the commonest class"
    if evidence.kind is LabelSets:
        hits = truth.sum(axis=0).max()
        return 2 * hits / (len(truth) + truth.sum()), "always guessing the commonest label"
    return 0.0, "always guessing the same number"
