"""95% intervals for a mean over a file, from a random sample of its rows and a model's predictions.

This is prediction-powered inference (Angelopoulos et al., 2023):

    mean(truth) over the file = mean(prediction) over the file + mean(truth - prediction).

The first term is known. The second is estimated on the sample, and its interval is narrow where the
predictions are good. It is valid however poor they are.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

# Two standard errors rather than 1.96. The margin allows for the parameters that are fitted on the
# sample, and for counts being whole numbers.
Z = 2.0
_BISECTIONS = 16


@dataclass
class Sample:
    """The sampled rows of a population. The matrices are (sampled rows, columns)."""

    truth: np.ndarray
    predicted: np.ndarray
    stands_for: np.ndarray  # how many of the population's rows each one stands for

    @property
    def weights(self) -> np.ndarray:
        return self.stands_for / self.stands_for.mean()

    @property
    def residuals(self) -> np.ndarray:
        """Weighted, so that their mean estimates the population's mean residual."""
        return self.weights[:, None] * (self.truth - self.predicted)

    @property
    def unsampled(self) -> float:
        """The finite-population correction: a sample of every row leaves no variance."""
        each, total = self.stands_for, self.stands_for.sum()
        return max(each @ (each - 1) / (each @ each) * total / max(total - 1, 1), 0)


def share_residual(sample: Sample, least: np.ndarray, most: np.ndarray, z: float = Z) -> np.ndarray:
    """The population's mean residual, its lower end and its upper end, (3, columns).

    The truth lies from 0 to 1, and the population's predictions from `least` to `most`.
    """
    n, residuals, heaviest = len(sample.truth), sample.residuals, sample.weights.max()
    # An unsampled row may be a one with the lowest prediction, or a zero with the highest.
    extremes = -most * heaviest, (1 - least) * heaviest
    low, high = _score_interval(residuals, *extremes, z**2 * sample.unsampled)
    ones = sample.truth.sum(axis=0)
    low -= heaviest * _small_count_margin(ones, n, z)
    high += heaviest * _small_count_margin(n - ones, n, z)
    return np.stack([residuals.mean(axis=0), low, high])


def number_residual(sample: Sample, z: float = Z) -> np.ndarray:
    """Like `share_residual`, for numbers of any size. It takes at least three sampled rows."""
    n, mean = len(sample.truth), sample.residuals.mean(axis=0)
    z_squared = special.stdtrit(n - 2, special.ndtr(z)) ** 2 * sample.unsampled
    residuals = sample.weights[:, None] * (sample.truth - sample.predicted - mean)
    # Nothing bounds a number, so an unsampled row may err as far as any sampled one, either way.
    largest = np.abs(residuals).max(axis=0)
    margin = np.sqrt(z_squared * residuals.var(axis=0, ddof=1) / n)
    low, high = _score_interval(residuals, -largest, largest, z_squared)
    return mean + np.stack([0 * low, np.minimum(low, -margin), np.maximum(high, margin)])


def clopper_pearson(count: np.ndarray, n: int, tail: float) -> np.ndarray:
    """The exact lower bound of a share that was seen `count` times in `n`."""
    return np.where(count > 0, special.betaincinv(np.maximum(count, 1e-9), n - count + 1, tail), 0)


def _score_interval(
    values: np.ndarray, least: np.ndarray, most: np.ndarray, z_squared: float
) -> np.ndarray:
    """The score interval for each column's mean, (2, columns), for values from `least` to `most`.

    A normal interval uses the sample's variance, which is zero when the sample happens to hold no
    mistake. A score interval uses the variance under each mean that it tests: that of the most
    likely distribution with this mean, which may put weight on an extreme. For values of 0 and 1
    this is Wilson's interval, and for -1, 0 and 1 it is Tango's.

    That distribution weighs a value by 1 / (1 - t * (value - mean) / (extreme - mean)), for some t
    from 0 to 1. The test rejects once the weights add up to n + z², or t reaches 1.
    """
    n, mean = len(values), values.mean(axis=0)
    reach = np.stack([np.minimum(least - mean, -1e-300), np.maximum(most - mean, 1e-300)])
    scaled = np.minimum((values - mean).T / reach[..., None], 1)  # (2, columns, n)
    t = np.ones_like(reach)
    for step in 0.5 ** np.arange(1, _BISECTIONS + 1):
        t -= step * ((1 / (1 - (t - step)[..., None] * scaled)).sum(axis=-1) > n + z_squared)
    return mean + z_squared / (n + z_squared) * reach / t


def _small_count_margin(count: np.ndarray, n: int, z: float) -> np.ndarray:
    """How far Wilson's lower end lies above the exact one-sided 96% bound, at small counts.

    Without it, a class that is expected once in the sample is covered 92% of the time (Brown, Cai
    and DasGupta, 2001). With it, the exact coverage of a rare class is at least 94%.
    """
    wilson = (count + z**2 / 2 - z * np.sqrt(count * (n - count) / n + z**2 / 4)) / (n + z**2)
    exact = clopper_pearson(count, n, 0.04 * special.ndtr(-z) / special.ndtr(-Z))
    return np.where(count < n / 2, np.maximum(wilson - exact, 0), 0)
