"""A long text is read in pieces. This splits its tokens, and joins the pieces' scores."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from simplextune.tasks.base import HeadTask

# A piece's weight is this power of its top probability, so a clear passage outweighs filler.
DECISIVENESS = 5


def split_tokens(ids: Iterable[int], frame: Iterable[int], length: int) -> list[list[int]]:
    """Split a text's tokens into the fewest pieces of at most `length`, of about equal size.

    `frame` has the tokens of an empty text: the special ones, and any prompt. Each piece gets them.
    """
    ids, frame = list(ids), list(frame)
    if len(ids) <= length:
        return [ids]
    before = shared_start(ids, frame)
    after = shared_start(ids[::-1], frame[before:][::-1])
    start, body, end = ids[:before], ids[before : len(ids) - after], ids[len(ids) - after :]
    count = -(-len(body) // max(length - before - after, 1))
    return [(start + part.tolist() + end)[:length] for part in np.array_split(body, count)]


def shared_start(first: list[int], second: list[int]) -> int:
    return int(np.cumprod([a == b for a, b in zip(first, second, strict=False)]).sum())


def training_weights(pieces: int) -> np.ndarray:
    """How much each piece of a text stands for its label. The topic tends to come first."""
    weights = 1 / np.arange(1, pieces + 1)
    return weights / weights.sum()


def combine_pieces(scores: np.ndarray, owners: np.ndarray, task: "HeadTask") -> np.ndarray:
    """Each text's scores, from those of its pieces. `owners` has each piece's text, in order."""
    weights = scores.max(axis=1) ** DECISIVENESS + 1e-30 if task.has_labels else None
    return mean_of_pieces(scores, owners, weights)


def mean_of_pieces(
    values: np.ndarray, owners: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """The mean over each text's pieces, along the first axis."""
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    if len(starts) == len(values):
        return values
    weights = np.ones(len(values), values.dtype) if weights is None else weights
    weights = weights.reshape(-1, *[1] * (values.ndim - 1))
    return np.add.reduceat(values * weights, starts) / np.add.reduceat(weights, starts)
