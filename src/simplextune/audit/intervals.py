"""95% intervals for a mean over a file, from a random sample of its rows and a model's predictions.

This is prediction-powered inference (Angelopoulos et al., 2023):

    mean(truth) over the file = mean(prediction) over the file + mean(truth - prediction).

The first term is known. The second is estimated on the sample, and its interval is narrow where the
predictions are good. It is valid however poor they are.
"""

import numpy as np
from scipy import special

# Two standard errors rather than 1.96. The margin pays for the parameters that are fitted on the
# sample, and for counts being whole numbers.
Z = 2.0
_BISECTIONS = 20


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
    high = known + _score_bound(residuals, 1 - predicted.min(axis=0), z_squared)
    low = known - _score_bound(-residuals, predicted.max(axis=0), z_squared)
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
    below, above = (_score_bound(each, largest, z_squared) for each in (-residuals, residuals))
    return np.stack(
        [estimate, estimate - np.maximum(below, margin), estimate + np.maximum(above, margin)]
    )


def _unsampled_share(n: int, total: int) -> float:
    """The finite-population correction: a sample of the whole file leaves no variance."""
    return (total - n) / max(total - 1, 1)


def _score_bound(values: np.ndarray, largest: np.ndarray, z_squared: float) -> np.ndarray:
    """The upper end of the score interval for each column's mean, where no value exceeds `largest`.

    A normal interval uses the sample's variance, which is zero when the sample happens to hold no
    mistake. A score interval uses the variance under each mean that it tests: that of the most
    likely distribution with this mean, which may put weight on `largest`. For values of 0 and 1
    this is Wilson's interval, and for -1, 0 and 1 it is Tango's.

    That distribution weighs a value by 1 / (1 - t * (value - mean)), and the test rejects once the
    weights average 1 + z² / n or t reaches 1 / (largest - mean).
    """
    n, mean = len(values), values.mean(axis=0)
    reach = np.maximum(largest - mean, 1e-300)
    scaled = np.minimum((values - mean) / reach, 1)
    low, high = np.zeros_like(mean), np.ones_like(mean)  # t, in units of 1 / reach
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        rejects = (1 / (1 - middle * scaled)).sum(axis=0) > n + z_squared
        low, high = np.where(rejects, low, middle), np.where(rejects, middle, high)
    return mean + z_squared / (n + z_squared) * reach / high


def _small_count_margin(count: np.ndarray, n: int) -> np.ndarray:
    """How far Wilson's lower end lies above the exact one-sided 95% bound, at counts up to 10.

    Without it, a class that is expected once in the sample is covered 92% of the time (Brown, Cai
    and DasGupta, 2001).
    """
    wilson = (count + Z**2 / 2 - Z * np.sqrt(count * (n - count) / n + Z**2 / 4)) / (n + Z**2)
    exact = special.betaincinv(np.maximum(count, 1), n - count + 1, 0.05)
    return np.where(count < n / 2, np.maximum(wilson - exact, 0), 0)
