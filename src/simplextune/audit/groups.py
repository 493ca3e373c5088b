"""Estimates for each group of rows, and tests for significant differences between groups."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from simplextune.audit.estimates import Figures, ScoredRows, estimate
from simplextune.audit.threshold import RISK

# With this many audited rows, a group's estimate rests equally on its own audit and the whole one.
_POOLING_ROWS = 30


@dataclass
class Change:
    """A column in which the model's answers for a group differ from those for other rows."""

    group: int
    column: int
    before: float  # the model's share or mean in the previous group, or in all other rows
    after: float


def estimate_groups(rows: ScoredRows, members: list[np.ndarray], whole: Figures) -> list[Figures]:
    """Figures for each group, whose row indices are in `members`.

    A group's intervals rest on its own audited rows alone, since a model may err more in one group.
    A handful of rows would make the estimate jump about, so it is shrunk towards the model's count
    for the group, corrected as the whole file's was.
    """
    correction = np.array([mean["estimate"] for mean in whole.means]) - _counted(rows)
    found = []
    for indices in members:
        group = rows.take(indices)
        figures, audited = estimate(group), group.audited.sum()
        own = np.array([mean["estimate"] for mean in figures.means])
        pooled = own + (_counted(group) + correction - own) / (1 + audited / _POOLING_ROWS)
        for mean, value in zip(figures.means, pooled.tolist(), strict=True):
            if mean["low"] is not None and mean["high"] is not None:
                mean["estimate"] = min(max(value, mean["low"]), mean["high"])
        if rows.exclusive:
            _normalise(figures)
        found.append(figures)
    return found


def find_changes(rows: ScoredRows, members: list[np.ndarray], in_order: bool) -> list[Change]:
    """Compare each group with the one before if they are `in_order`, or else with all the rest.

    The tests use the model's answers for every row, since an audit has too few rows in a group to
    show any but the largest change. If the texts have not changed, neither have the answers,
    however poor the model. Bonferroni's correction keeps the chance of any false alarm under
    `RISK`.
    """
    if len(members) < 2:
        return []
    everything, tests = np.arange(len(rows)), []
    for group, indices in enumerate(members):
        if group or not in_order:
            others = members[group - 1] if in_order else np.delete(everything, indices)
            before, after = rows.predicted[others], rows.predicted[indices]
            tests.append((group, before.mean(axis=0), after.mean(axis=0), _p_values(before, after)))
    level = RISK / (len(tests) * rows.predicted.shape[1])
    return [
        Change(group, int(column), float(before[column]), float(after[column]))
        for group, before, after, p_values in tests
        for column in np.flatnonzero(p_values <= level)
    ]


def _p_values(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Two-sided, by column: Fisher's exact test for labels, and Welch's t-test for numbers."""
    if after.dtype == bool:
        count = after.sum(axis=0)
        urn = len(before) + len(after), before.sum(axis=0) + count, len(after)
        return 2 * np.minimum(stats.hypergeom.cdf(count, *urn), stats.hypergeom.sf(count - 1, *urn))
    if min(len(before), len(after)) < 2:
        return np.ones(after.shape[1])
    moments = [
        x for each in (before, after) for x in (each.mean(0), each.std(0, ddof=1), len(each))
    ]
    return stats.ttest_ind_from_stats(*moments, equal_var=False).pvalue


def _counted(rows: ScoredRows) -> np.ndarray:
    """The shares in the filled column: the user's label where there is one, or else the model's."""
    return np.where(rows.known[:, None], rows.truth, rows.predicted).mean(axis=0)


def _normalise(figures: Figures) -> None:
    total = sum(mean["estimate"] for mean in figures.means)
    for mean in figures.means:
        mean["estimate"] = min(max(mean["estimate"] / total, mean["low"] or 0), mean["high"] or 1)
