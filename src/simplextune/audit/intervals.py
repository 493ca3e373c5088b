"""95% intervals for a mean over a file, from a random sample of its rows and a model's predictions.

This is prediction-powered inference (Angelopoulos et al., 2023):

    mean(truth) over the file = mean(prediction) over the file + mean(truth - prediction).

The first term is known. The second is estimated on the sample, and its interval is narrow where the
predictions are good. It is valid however poor they are.
"""

import numpy as np
from scipy import special

# Two standard errors rather than 1.96. The margin allows for the parameters that are fitted on the
# sample, and for counts being whole numbers.
Z = 2.0
_BISECTIONS = 16


def share_intervals(truth: np.ndarray, predicted: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Estimate the share of ones in each column of a file.

    Parameters
    ----------
    truth : (sampled rows, columns) of 0 or 1
    predicted : (all rows, columns) of numbers from 0 to 1
    sample : the indices of the sampled rows

    Returns
    -------
    The estimates, the lower ends and the upper ends, (3, columns).
    """
    n, total = len(sample), len(predicted)
    z_squared = Z**2 * _unsampled_share(n, total)
    residuals, known = truth - predicted[sample], predicted.mean(axis=0)
    # An unsampled row may be a one with the lowest prediction, or a zero with the highest.
    extremes = -predicted.max(axis=0), 1 - predicted.min(axis=0)
    low, high = known + _score_interval(residuals, *extremes, z_squared)
    ones = truth.sum(axis=0)
    low -= _small_count_margin(ones, n)
    high += _small_count_margin(n - ones, n)
    # The sampled rows themselves are certain.
    bounds = np.stack([known + residuals.mean(axis=0), low, high])
    return bounds.clip(ones / total, 1 - (n - ones) / total)


def mean_intervals(truth: np.ndarray, predicted: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Like `share_intervals`, for numbers of any size. It takes at least three sampled rows."""
    n, total = len(sample), len(predicted)
    z_squared = special.stdtrit(n - 2, special.ndtr(Z)) ** 2 * _unsampled_share(n, total)
    residuals = truth - predicted[sample]
    estimate = predicted.mean(axis=0) + residuals.mean(axis=0)
    residuals -= residuals.mean(axis=0)
    # Nothing bounds a number, so an unsampled row may err as far as any sampled one, either way.
    largest = np.abs(residuals).max(axis=0)
    margin = np.sqrt(z_squared * residuals.var(axis=0, ddof=1) / n)
    low, high = _score_interval(residuals, -largest, largest, z_squared)
    return estimate + np.stack([0 * low, np.minimum(low, -margin), np.maximum(high, margin)])


def _unsampled_share(n: int, total: int) -> float:
    """The finite-population correction: a sample of the whole file leaves no variance."""
    return (total - n) / max(total - 1, 1)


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


def _small_count_margin(count: np.ndarray, n: int) -> np.ndarray:
    """How far Wilson's lower end lies above the exact one-sided 96% bound, at small counts.

    Without it, a class that is expected once in the sample is covered 92% of the time (Brown, Cai
    and DasGupta, 2001). With it, the exact coverage of a rare class is at least 94%.
    """
    wilson = (count + Z**2 / 2 - Z * np.sqrt(count * (n - count) / n + Z**2 / 4)) / (n + Z**2)
    exact = special.betaincinv(np.maximum(count, 1), n - count + 1, 0.04)
    return np.where(count < n / 2, np.maximum(wilson - exact, 0), 0)
