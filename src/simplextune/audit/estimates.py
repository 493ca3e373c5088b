"""From a model's predictions for a file, and the labels of some rows, to the file's figures."""

from dataclasses import dataclass, fields, replace
from typing import Self, TypedDict

import numpy as np
from scipy import special

from simplextune.audit.intervals import mean_intervals, share_intervals
from simplextune.audit.threshold import Thresholds

# A classifier may be badly calibrated, so the best of these is chosen on the audited rows.
_INVERSE_TEMPERATURES = 2.0 ** np.array([0, -1, 1, -2, 2, 3, 4])
_FEWEST_NUMBERS = 3


class Interval(TypedDict):
    """An estimate with its 95% interval. Without an audit it is a guess, and the ends are None."""

    estimate: float
    low: float | None
    high: float | None


@dataclass
class ScoredRows:
    """Every row of a file. The matrices have a column for each label, or one for a number."""

    scores: np.ndarray  # probabilities, or the predicted number
    predicted: np.ndarray  # True for each label that the model gives, or the predicted number
    confidence: np.ndarray | None  # the probability that a row is wholly right; None for numbers
    truth: np.ndarray  # like `predicted`, and meaningful only where `audited` or `known`
    audited: np.ndarray  # True for a uniformly random sample of the rows that are not `known`
    known: np.ndarray  # True for rows that the user labelled, however they were chosen
    exclusive: bool  # whether each row has exactly one label

    def __len__(self) -> int:
        return len(self.scores)

    def take(self, chosen: np.ndarray) -> Self:
        """The rows that an index array or a mask picks."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays = {name: x[chosen] for name, x in values.items() if isinstance(x, np.ndarray)}
        return replace(self, **arrays)


@dataclass
class Figures:
    """What an audit shows about a file, or about a group of its rows."""

    means: list[Interval]  # each label's share, or the mean of a number
    accuracy: Interval | None  # on the rows that are not known; None without an audit
    thresholds: Thresholds | None  # likewise


def estimate(rows: ScoredRows) -> Figures:
    """Count the labels of known rows exactly, and estimate the other rows from the audit."""
    rest = rows.take(~rows.known) if rows.known.any() else rows
    sample, certain = np.flatnonzero(rest.audited), rows.truth[rows.known].sum(axis=0)
    if not len(rest):
        return Figures(_intervals(np.tile(certain / len(rows), (3, 1))), None, None)
    if len(sample) < (_FEWEST_NUMBERS if rest.confidence is None else 1):
        guesses = (certain + rest.predicted.sum(axis=0)) / len(rows)
        return Figures(
            [Interval(estimate=x, low=None, high=None) for x in guesses.tolist()], None, None
        )

    truth = rest.truth[sample].astype(float)
    if rest.confidence is None:
        weight = _fit_weight(truth, rest.scores[sample], most=2)[0]
        bounds = mean_intervals(truth, weight * rest.scores, sample)
        return Figures(_intervals((certain + len(rest) * bounds) / len(rows)), None, None)

    bounds = _shares(truth, rest.scores, sample, rest.exclusive)
    right = (rest.truth[sample] == rest.predicted[sample]).all(axis=1)
    accuracy = _shares(right[:, None].astype(float), rest.confidence[:, None], sample, False)
    return Figures(
        _intervals((certain + len(rest) * bounds) / len(rows)),
        _intervals(accuracy)[0],
        Thresholds.count(rest.confidence, sample, right),
    )


def _shares(
    truth: np.ndarray, probabilities: np.ndarray, sample: np.ndarray, exclusive: bool
) -> np.ndarray:
    """Intervals from the temperature and the weight that leave the smallest residuals."""
    fits = [
        _fit_weight(truth, _rescale(probabilities[sample], inverse, exclusive), most=1)
        for inverse in _INVERSE_TEMPERATURES
    ]
    best = max(range(len(fits)), key=lambda index: fits[index][1])
    predicted = fits[best][0] * _rescale(probabilities, _INVERSE_TEMPERATURES[best], exclusive)
    bounds = share_intervals(truth, predicted, sample)
    if exclusive:
        # The estimates add up to one, unless a rare class's fell below zero and was clipped.
        bounds[0] = (bounds[0] / bounds[0].sum()).clip(bounds[1], bounds[2])
    return bounds


def _rescale(probabilities: np.ndarray, inverse_temperature: float, exclusive: bool) -> np.ndarray:
    if inverse_temperature == 1:
        return probabilities
    if not exclusive:
        return special.expit(special.logit(probabilities) * inverse_temperature)
    powers = probabilities**inverse_temperature
    return powers / powers.sum(axis=1, keepdims=True)


def _fit_weight(truth: np.ndarray, predicted: np.ndarray, most: float) -> tuple[float, float]:
    """The least-squares weight of the predictions, and the sum of squares that it removes.

    The weight is zero for a useless model, which leaves the audit's own interval (PPI++,
    Angelopoulos et al., 2023). All columns share it, because a rare class has too few rows to fit
    its own.
    """
    centred = predicted - predicted.mean(axis=0)
    covariance, variance = (centred * (truth - truth.mean(axis=0))).sum(), (centred**2).sum()
    weight = min(max(covariance / variance, 0), most) if variance > 1e-20 else 0.0
    return weight, weight * (2 * covariance - weight * variance)


def _intervals(bounds: np.ndarray) -> list[Interval]:
    return [Interval(estimate=x, low=low, high=high) for x, low, high in bounds.T.tolist()]
