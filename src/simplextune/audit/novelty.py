"""Whether a file holds a kind of row that the user's earlier rows did not.

A text of a new class is only a little farther from the known classes than other texts are, so
counting far rows finds little. But texts of a new class resemble each other. So the file is pooled
with the "usual rows", a sample of the unlabelled texts at training time, and we look for rows whose
nearest neighbours nearly all come from the file.

It needs only NumPy, since `predict` runs it and scipy takes long to import.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from simplextune.tasks.novelty import ENOUGH_ROWS, MOST_USUAL_ROWS, USUALLY_UNFAMILIAR, Novelty
from simplextune.tasks.texts import Text, text_hash

_NEIGHBOURS = np.array([8, 16, 32, 64])
# A known kind of row may become this many times more common without counting as new.
_GROWTH = 2
_UNLIKELY = 0.03
_NEAREST = 3
_PERMUTATIONS = 199
# The two tests' chances of a false alarm, which add up to less than 5%.
_CLUSTER_RISK, _COUNT_RISK = 0.035, 0.005


def sample_rows(texts: Sequence[Text], trained_on: Iterable[str], n_usual: int) -> np.ndarray:
    """The indices of random texts to compare, chosen as the usual rows were.

    They are distinct, not blank, and not among the `text_hash` values of the labelled texts.
    """
    seen, rows = {*trained_on, text_hash(""), text_hash(("", ""))}, list[int]()
    for row in np.random.default_rng(0).permutation(len(texts)).tolist():
        if len(rows) == min(2 * n_usual, MOST_USUAL_ROWS):
            break
        if (digest := text_hash(texts[row])) not in seen:
            seen.add(digest)
            rows.append(row)
    return np.array(rows, int)


def compare(
    usual: np.ndarray, sketches: np.ndarray, sample: np.ndarray, unfamiliar: np.ndarray
) -> Novelty:
    """Test a sample of a file against the usual rows.

    `usual` and `sketches` are binary codes (packed bits) of the usual rows and the sampled rows.
    `sample` indexes the sampled rows in `unfamiliar`, a mask over the whole file. If nothing new
    is found among too few rows, `is_new` is None.
    """
    found = Novelty.untested(unfamiliar)
    if len(sample) < _NEIGHBOURS[1]:  # In so few, one odd row would be a large share.
        found.too_few = "file"
        return found
    clustered, p_value = _clusters(usual, sketches, np.random.default_rng(0))
    # Far rows that have nothing in common, such as junk or another language, form no cluster.
    far, p_far = _far_rows(usual, sketches)
    new = (clustered & (p_value <= _CLUSTER_RISK)) | (far & (p_far <= _COUNT_RISK))
    if new.any():
        found.is_new, found.rows, found.share = True, np.sort(sample[new]), float(new.mean())
    elif len(sample) < min(ENOUGH_ROWS, 2 * len(usual)):
        found.too_few = "file"
    elif len(usual) < ENOUGH_ROWS:
        found.too_few = "usual"
    else:
        found.is_new = False
    return found


def _signs(sketches: np.ndarray) -> np.ndarray:
    return np.unpackbits(sketches, axis=1).astype(np.float32) - 0.5


def _far_rows(usual: np.ndarray, sketches: np.ndarray) -> tuple[np.ndarray, float]:
    """A mask of the file's rows that are far from the usual rows, and a p-value for their number.

    Both sides are measured alike, by their nearest other usual rows. The model's `unfamiliar` will
    not do: its limit was fitted on the usual rows, so it is passed more often by any others.
    """
    similarity = _signs(np.r_[usual, sketches]) @ _signs(usual).T
    np.fill_diagonal(similarity, -np.inf)
    nearness = np.sort(similarity, axis=1)[:, -_NEAREST:].sum(axis=1)
    usually, far = np.split(
        nearness < np.quantile(nearness[: len(usual)], USUALLY_UNFAMILIAR), [len(usual)]
    )
    return far, hypergeometric_tail(int(far.sum()), len(far), int(usually.sum()), len(usually))


def hypergeometric_tail(ours: int, our_rows: int, theirs: int, their_rows: int) -> float:
    """Fisher's exact test: the chance that at least `ours` of the marked rows are among ours."""
    marked = ours + theirs
    splits = (
        math.comb(our_rows, x) * math.comb(their_rows, marked - x) for x in range(ours, marked + 1)
    )
    return sum(splits) / math.comb(our_rows + their_rows, marked)


def binomial_tails(trials: int, chance: float, most: int) -> np.ndarray:
    """The chance of at least each number of successes, from 0 to `most`."""
    counts = range(most + 1)
    each = [math.comb(trials, x) * chance**x * (1 - chance) ** (trials - x) for x in counts]
    return np.cumsum(each[::-1])[::-1]


def _clusters(
    usual: np.ndarray, sketches: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, float]:
    """A mask of the file's rows with unusually few usual neighbours, and a permutation p-value."""
    n, total = len(sketches), len(sketches) + len(usual)
    sizes = _NEIGHBOURS[total > _NEIGHBOURS]
    # In a random order, so that ties between neighbours favour neither side.
    order = random.permutation(total)
    signs = _signs(np.r_[sketches, usual][order])
    distances = -signs @ signs.T + np.arange(total, dtype=np.float32) / (2 * total)
    # All bits were cut at the usual rows' own mean. That gives two usual rows a correlation of
    # -1 / len(usual), and two of the file's +1 / len(usual), which would pass for a cluster.
    # Signs keep 2 / pi of a small correlation.
    side = np.where(order < n, 0.5, -0.5).astype(np.float32)
    distances += (side[:, None] + side) * (2 / np.pi * signs.shape[1] / 4 / len(usual))
    nearest = np.argpartition(distances, sizes[-1] - 1, axis=1)[:, : sizes[-1]]
    nearest = np.take_along_axis(nearest, np.take_along_axis(distances, nearest, 1).argsort(), 1)
    # The surprise of each count of file rows in a neighbourhood: log10(_UNLIKELY / p), at least 0.
    chance = _GROWTH * n / (_GROWTH * n + len(usual))
    tails = np.array([binomial_tails(size, chance, sizes[-1]) for size in sizes.tolist()])
    surprises = np.log10(_UNLIKELY / np.clip(tails, 1e-300, _UNLIKELY))

    def surprise(in_file: np.ndarray) -> np.ndarray:
        found = in_file[nearest[in_file]].cumsum(axis=1, dtype=np.uint8)[:, sizes - 1]
        return surprises[np.arange(len(sizes)), found].max(axis=1)

    in_file = order < n
    seen = surprise(in_file)
    by_chance = [surprise(random.permutation(in_file)).sum() for _ in range(_PERMUTATIONS)]
    # A row at a cluster's edge has usual neighbours too, but is near several surprising rows.
    core = np.flatnonzero(in_file)[seen > 0]
    clustered = np.bincount(nearest[core, : sizes[1]].ravel(), minlength=total) >= 3
    clustered[core] = True
    return clustered[order.argsort()[:n]], (1 + np.sum(by_chance >= seen.sum())) / (
        1 + _PERMUTATIONS
    )
