"""From a model's predictions for a file, and the labels of some rows, to totals over its rows.

A total is a category's number of rows, or the sum of a number. Labelled rows count as they are.
Every other row counts as its prediction, corrected by the mean residual of the audit.

A stratum is a part of the file that was audited at one rate, such as a month with its own audit.
Each is fitted on its own audited rows, so its figures do not depend on the other strata.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import sparse, special

from simplextune.audit.intervals import Sample, Z, clopper_pearson, number_residual, share_residual

# A group's own correction is shrunk, as if this many more of its rows had no residual.
_PRIOR_ROWS = 10
# A classifier may be badly calibrated, so the best of these is chosen on the audited rows.
_INVERSE_TEMPERATURES = [1, 0.5, 2, 0.25, 4, 8, 16]
_RAKING_STEPS = 300
# Fewer audited rows say too little about a model's errors to plan another audit by.
FEWEST_TO_PLAN = 30


@dataclass
class ScoredRows:
    """Every row of a file. The matrices have a column for each category, or one for a number."""

    scores: np.ndarray  # probabilities, or the predicted number
    truth: np.ndarray  # 0 or 1, or a number, where labelled. A disputed row has its labels' mean
    audited: np.ndarray  # True for a uniformly random sample of each stratum's rows not `known`
    known: np.ndarray  # True for rows that the user labelled, however they were chosen
    strata: np.ndarray  # each row's stratum, from 0
    typical: np.ndarray  # True for known rows that look like a random sample of their stratum

    def __len__(self) -> int:
        return len(self.scores)

    @cached_property
    def labelled(self) -> np.ndarray:
        return self.audited | self.known


class Estimator(ABC):
    """The totals of a file's rows. Each kind of target has a subclass.

    Attributes
    ----------
    fitted : (rows, columns)
        The predictions, as the audit of each row's stratum rescaled them.
    offsets : (strata, columns)
        The correction that is added to them.
    stands_for : (strata,)
        How many rows an audited row stands for, or 0 in a stratum with no audit.
    is_covered : (rows,)
        Whether an audit stands for the row.
    """

    fewest_audited: ClassVar[int]

    def __init__(self, rows: ScoredRows) -> None:
        self.rows, self.fitted = rows, rows.scores.astype(float)
        self.strata = [rows.strata == each for each in range(rows.strata.max() + 1)]
        self.offsets = np.zeros((len(self.strata), rows.scores.shape[1]))
        self.stands_for = np.zeros(len(self.strata))
        for index, stratum in enumerate(self.strata):
            rest, sample = stratum & ~rows.known, stratum & rows.audited
            if sample.sum() >= self.fewest_audited:
                self.fitted[rest] = self._fit(
                    rows.scores[rest], rows.scores[sample], rows.truth[sample]
                )
                self.offsets[index] = (rows.truth[sample] - self.fitted[sample]).mean(axis=0)
                self.stands_for[index] = rest.sum() / sample.sum()
            elif rest.any():
                self.offsets[index] = self._guessed_offset(stratum)
        self.is_covered = ~rows.known & (self.stands_for > 0)[rows.strata]
        self._total = self.fitted.sum(axis=0)

    @property
    def unaudited(self) -> int:
        """How many rows have no label, and no audit that stands for them."""
        return int((~self.rows.labelled & ~self.is_covered).sum())

    def totals(self, groups: np.ndarray | None = None) -> np.ndarray:
        """The totals of each group, (strata, groups, columns), from a mask of (groups, rows).

        By default the whole file is the one group. Groups that split the file add up to it.
        """
        groups = np.ones((1, len(self.rows)), bool) if groups is None else groups
        return np.stack([self._stratum_totals(i, groups) for i in range(len(self.strata))])

    def interval(self, part: np.ndarray, z: float = Z) -> np.ndarray | None:
        """The mean of the rows in a mask and its two ends, (3, columns), or None with no audit.

        It rests on the part's own audited rows alone, since a model may err more there.
        """
        rows = self.rows
        if rows.labelled[part].all():
            return np.tile(rows.truth[part].mean(axis=0), (3, 1))
        covered = part & self.is_covered
        drawn = np.flatnonzero(covered & rows.audited)
        if len(drawn) < self.fewest_audited:
            return None
        stands_for = self.stands_for[rows.strata[drawn]]
        stands_for *= np.count_nonzero(covered) / stands_for.sum()
        sample = Sample(rows.truth[drawn], self.fitted[drawn], stands_for)
        found = self._covered_totals(sample, covered, z)
        if (guessed := part & ~covered & ~rows.labelled).any():
            if (bounds := self._guessed_totals(guessed)) is None:
                return None
            found += bounds
        return (rows.truth[part & ~covered & rows.labelled].sum(axis=0) + found) / part.sum()

    def _fitted_total(self, part: np.ndarray) -> np.ndarray:
        """The sum of `fitted` over a mask. It reads at most half of the rows."""
        if 2 * np.count_nonzero(part) < len(part):
            return self.fitted[part].sum(axis=0)
        return self._total - self.fitted[~part].sum(axis=0)

    def _guessed_offset(self, stratum: np.ndarray) -> np.ndarray:
        """With no audit, go by the stratum's typical known rows, and by other strata's audits."""
        rows = self.rows
        # The model may have been trained on a known row, so its own score would hide any bias.
        known = rows.truth[stratum & rows.typical] - rows.scores[stratum & ~rows.known].mean(axis=0)
        residuals = np.r_[known, rows.truth[rows.audited] - rows.scores[rows.audited]]
        total, noise = residuals.sum(axis=0), (residuals**2).sum()
        # James and Stein's shrinkage leaves nothing of an offset that chance would explain.
        return (
            total / len(residuals) * (1 - noise / (total @ total))
            if total @ total > noise
            else 0 * total
        )

    def _stratum_totals(self, index: int, groups: np.ndarray) -> np.ndarray:
        """Share the stratum's totals out among its cells, which are rows with the same groups."""
        rows, stratum = self.rows, self.strata[index]
        labelled, rest = stratum & rows.labelled, stratum & ~rows.labelled
        totals = groups[:, labelled] @ rows.truth[labelled]
        if not rest.any():
            return totals
        members = groups[:, rest].T
        bits = np.ascontiguousarray(np.packbits(members, axis=1))
        keys = bits.view(f"V{bits.shape[1]}").ravel()
        _, first, cell_of, sizes = np.unique(keys, True, True, True)
        places = cell_of, np.flatnonzero(rest)
        in_cell = sparse.csr_array((np.ones(len(keys)), places), (len(sizes), len(rows)))
        means = in_cell @ self.fitted / sizes[:, None] + self.offsets[index]
        # Ridge regression on the audit gives each group its own correction, the more fully the
        # more audited rows it has.
        sample = stratum & rows.audited
        design = groups[:, sample].astype(float)
        residuals = rows.truth[sample] - self.fitted[sample] - self.offsets[index]
        gram = design @ design.T + _PRIOR_ROWS * np.eye(len(design))
        effects = members[first] @ np.linalg.solve(gram, design @ residuals)
        cells = self._scale_to(sizes @ means / sizes.sum(), means + effects, sizes)
        return totals + members[first].T @ (sizes[:, None] * cells)

    @abstractmethod
    def _fit(self, scores: np.ndarray, sampled: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """The scores, rescaled so that the sampled ones leave the smallest residuals."""

    @abstractmethod
    def _covered_totals(self, sample: Sample, covered: np.ndarray, z: float) -> np.ndarray:
        """The totals of the rows that a sample was drawn from, with their two ends."""

    @abstractmethod
    def _guessed_totals(self, guessed: np.ndarray) -> np.ndarray | None:
        """Likewise for rows that no audit covers, or None if nothing bounds them."""

    @abstractmethod
    def _scale_to(self, mean: np.ndarray, cells: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """The cells' means, adjusted so that together they have this mean."""

    @abstractmethod
    def chance_margins(self, part: np.ndarray, mean: np.ndarray, z: float) -> np.ndarray:
        """How far below and above a part's mean that of its source may lie, (2, columns)."""


class Shares(Estimator):
    """Categories. If they are `exclusive`, each row has exactly one."""

    fewest_audited = 1

    def __init__(self, rows: ScoredRows, exclusive: bool) -> None:
        self.exclusive = exclusive
        super().__init__(rows)
        self._least = np.stack(
            [self.fitted[x & ~rows.known].min(0, initial=1) for x in self.strata]
        )
        self._most = np.stack([self.fitted[x & ~rows.known].max(0, initial=0) for x in self.strata])

    def _fit(self, scores: np.ndarray, sampled: np.ndarray, truth: np.ndarray) -> np.ndarray:
        fits = [_fit_weight(truth, self._sharpen(sampled, x), 1) for x in _INVERSE_TEMPERATURES]
        best = max(range(len(fits)), key=lambda index: fits[index][1])
        return fits[best][0] * self._sharpen(scores, _INVERSE_TEMPERATURES[best])

    def _sharpen(self, probabilities: np.ndarray, inverse_temperature: float) -> np.ndarray:
        powers = probabilities**inverse_temperature
        if self.exclusive:
            return powers / powers.sum(axis=1, keepdims=True)
        return powers / (powers + (1 - probabilities) ** inverse_temperature)

    def _covered_totals(self, sample: Sample, covered: np.ndarray, z: float) -> np.ndarray:
        strata, size = np.bincount(self.rows.strata[covered]).nonzero(), covered.sum()
        extremes = self._least[strata].min(axis=0), self._most[strata].max(axis=0)
        totals = self._fitted_total(covered) + size * share_residual(sample, *extremes, z)
        ones = sample.truth.sum(axis=0)  # The sampled rows themselves are certain.
        return totals.clip(ones, ones + size - len(sample.truth))

    def _guessed_totals(self, guessed: np.ndarray) -> np.ndarray:
        guess = self._fitted_total(guessed)
        return np.stack([guess, 0 * guess, np.full_like(guess, guessed.sum())])

    def _scale_to(self, mean: np.ndarray, cells: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Raking: scale the columns to the mean and the rows to one, in turn."""
        wanted = self._as_choices(mean.clip(0, 1))
        wanted /= wanted.sum(axis=-1, keepdims=True)
        table = self._as_choices(cells.clip(1e-4, 1 - 1e-4))
        for _ in range(_RAKING_STEPS):
            table /= table.sum(axis=-1, keepdims=True)
            found = np.average(table, axis=0, weights=sizes)
            if np.abs(found - wanted).max() < 1e-12:
                break
            table *= wanted / np.maximum(found, 1e-300)
        return self._as_columns(table).clip(0, 1)

    def chance_margins(self, part: np.ndarray, mean: np.ndarray, z: float) -> np.ndarray:
        shares, n = np.stack([mean, 1 - mean]).clip(0, 1), part.sum()
        return shares - clopper_pearson(n * shares, n, special.ndtr(-z))

    def rows_needed(self, size: int, margin: float) -> int:
        """How many of `size` rows to audit, for every share to lie within about `margin`.

        It goes by how much the model erred in the audits so far. With none, it takes the worst.
        """
        residuals = self.rows.truth[self.rows.audited] - self.fitted[self.rows.audited]
        variance = residuals.var(axis=0).max() if len(residuals) >= FEWEST_TO_PLAN else 0.25
        # A score interval allows for unseen mistakes, which add about `margin` to the variance.
        n = Z**2 * min(variance + margin, 0.25) / margin**2
        return min(10 * math.ceil(n * size / (n + size) / 10), size)

    def counts(
        self, totals: np.ndarray, sizes: np.ndarray, wanted: np.ndarray | None = None
    ) -> np.ndarray:
        """The totals of groups of these sizes as whole numbers, (groups, categories).

        Exclusive counts add up to each group's size. All add up to the `wanted` counts, if given.
        """
        table = self._as_choices(totals, sizes[:, None])
        counts = np.floor(table + 1e-6).astype(int)
        rows_left = sizes[:, None] - counts.sum(axis=-1)
        columns_left = np.full(table.shape[1:], sizes.sum())
        if wanted is not None:
            columns_left = self._as_choices(wanted, sizes.sum()) - counts.sum(axis=0)
        # What rounding down left over goes to the largest remainders that have room for it.
        order = np.argsort(counts - table, axis=None, kind="stable")
        places = np.transpose(np.unravel_index(order, table.shape)).tolist()
        while places := [x for x in places if rows_left[*x[:2]] > 0 < columns_left[*x[1:]]]:
            for group, choice, option in places:
                if rows_left[group, choice] > 0 < columns_left[choice, option]:
                    counts[group, choice, option] += 1
                    rows_left[group, choice] -= 1
                    columns_left[choice, option] -= 1
        return self._as_columns(counts)

    def _as_choices(self, values: np.ndarray, total: np.ndarray | int = 1) -> np.ndarray:
        """(..., choices, options): one choice among the categories, or a yes or no for each."""
        return values[..., None, :] if self.exclusive else np.stack([values, total - values], -1)

    def _as_columns(self, choices: np.ndarray) -> np.ndarray:
        return choices[..., 0, :] if self.exclusive else choices[..., 0]


class Mean(Estimator):
    """A number."""

    fewest_audited = 3

    def _fit(self, scores: np.ndarray, sampled: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return _fit_weight(truth, sampled, most=2)[0] * scores

    def _covered_totals(self, sample: Sample, covered: np.ndarray, z: float) -> np.ndarray:
        return self._fitted_total(covered) + covered.sum() * number_residual(sample, z)

    def _guessed_totals(self, guessed: np.ndarray) -> None:
        return None

    def _scale_to(self, mean: np.ndarray, cells: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return cells + mean - np.average(cells, axis=0, weights=sizes)

    def chance_margins(self, part: np.ndarray, mean: np.ndarray, z: float) -> np.ndarray:
        seen = self.rows.truth[part & self.rows.labelled]
        if len(seen) < 2:
            return np.full((2, 1), np.inf)
        t = special.stdtrit(len(seen) - 1, special.ndtr(z))
        return np.tile(t * seen.std(axis=0, ddof=1) / np.sqrt(part.sum()), (2, 1))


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
