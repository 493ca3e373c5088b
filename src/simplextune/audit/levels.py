"""Shares that follow from the categories': those of their parents, and of their sentiments.

Each is a yes or no for a row, so it gets an interval of its own, as a category does. Its estimate
is then made to agree with the categories', so that a reader can check one against the other.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from simplextune.audit.estimates import Shares
from simplextune.audit.figures import (
    Figures,
    Interval,
    Level,
    breakdowns,
    estimates_of,
    whole_figures,
)

# From a level's own estimates and those of the level below it, the ones to give.
Agree = Callable[[np.ndarray, np.ndarray], np.ndarray]
_ROUNDING = 3  # rows


@dataclass
class AnyOf:
    """Columns that a row has if it has any of their members, so that it counts once in each."""

    members: np.ndarray  # (columns below, columns) of booleans. A member has one column at most.
    exclusive: bool  # whether a row has exactly one of the columns below

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """From probabilities, or from 0 and 1. Several categories are taken as independent."""
        if self.exclusive:
            return np.minimum(scores @ self.members.astype(float), 1)
        return np.stack([1 - (1 - scores[:, x]).prod(axis=1) for x in self.members.T], axis=1)

    def agree(self, own: np.ndarray, below: np.ndarray) -> np.ndarray:
        """At least the largest member, and at most their sum."""
        each = below[:, None] * self.members
        return each.sum(axis=0) if self.exclusive else own.clip(each.max(axis=0), each.sum(axis=0))


def split(own: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Share out each column below among as many adjacent columns. Whole numbers stay whole."""
    weights = own.reshape(len(below), -1) + 1e-12
    ends = below[:, None] * weights.cumsum(axis=1) / weights.sum(axis=1, keepdims=True)
    ends = np.rint(ends).astype(int) if below.dtype.kind == "i" else ends
    return np.diff(ends, axis=1, prepend=0).ravel()


def derived_level(names: Sequence[Any], shares: Shares, below: Level, agree: Agree) -> Level:
    """The figures of `shares`, for the same groups as the level below."""
    groupings = [each.grouping for each in below.breakdowns]
    level = Level(list(names), whole_figures(shares, None), breakdowns(shares, None, groupings))
    _make_agree(level.whole, below.whole, agree)
    for ours, theirs in zip(level.breakdowns, below.breakdowns, strict=True):
        for name, figures in ours.groups.items():
            _make_agree(figures, theirs.groups[name], agree)
    return level


def _make_agree(figures: Figures, below: Figures, agree: Agree) -> None:
    means = agree(estimates_of(figures.means), estimates_of(below.means))
    rows = figures.rows * means
    # Many small counts below, each rounded, must not add up to one that belies its share.
    counts = agree(rows, estimates_of(below.counts)).clip(rows - _ROUNDING, rows + _ROUNDING)
    _move(figures.means, means)
    _move(figures.counts, np.rint(counts).astype(int))


def _move(intervals: list[Interval], estimates: np.ndarray) -> None:
    """An interval only ever widens, so it keeps its coverage."""
    for each, estimate in zip(intervals, estimates.tolist(), strict=True):
        each["estimate"] = estimate
        if each["low"] is not None and each["high"] is not None:
            each["low"], each["high"] = min(each["low"], estimate), max(each["high"], estimate)
