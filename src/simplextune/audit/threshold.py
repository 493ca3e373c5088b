"""The confidence above which rows can go unchecked, by Learn-then-Test (Angelopoulos et al., 2021).

Each candidate threshold gets an exact binomial test of "the rows at or above it miss the target".
The candidates, their order and their shares of the risk depend on the file's confidences and on the
size of the audit, and on no label. The chance that any false claim passes is then at most `RISK`.
Nor do they depend on the target, so a lower target never accepts fewer rows.
"""

import math
from dataclasses import dataclass
from typing import Self, TypedDict

import numpy as np
from scipy import special

RISK = 0.05
USUAL_TARGET = 0.95
_CANDIDATES = 50
_FEWEST_TO_PROJECT = 10


class AutoAccept(TypedDict):
    """A threshold, and the share of the rows whose confidence is at or above it."""

    min_confidence: float
    share: float


@dataclass
class Thresholds:
    """Candidate thresholds from strict to loose, with counts of the rows at or above each."""

    values: np.ndarray
    shares: np.ndarray  # of the file
    audited: np.ndarray
    mistakes: np.ndarray  # among the audited rows

    @classmethod
    def count(cls, confidence: np.ndarray, sample: np.ndarray, right: np.ndarray) -> Self:
        """`confidence` has an entry for each row of the file, and `right` for each of `sample`."""
        ordered = np.sort(confidence)
        picked = ordered[np.arange(_CANDIDATES) * len(ordered) // _CANDIDATES]
        values = np.unique([_round_down(value) for value in picked.tolist()])[::-1]
        above = confidence[sample] >= values[:, None]
        shares = (len(ordered) - np.searchsorted(ordered, values)) / len(ordered)
        return cls(values, shares, above.sum(axis=1), (above & ~right).sum(axis=1))

    def loosest_safe(self, target: float) -> AutoAccept | None:
        """The loosest threshold that passes its test.

        This is the fallback procedure (Wiens, 2003): a test that passes hands its share of the risk
        to the next one. With one starting point it is fixed-sequence testing.
        """
        p_values = special.bdtr(self.mistakes, self.audited, 1 - target)
        level, found = 0.0, None
        for index, added in enumerate(self._starting_levels()):
            level += added
            if level and p_values[index] <= level:
                found = index
            else:
                level = 0.0
        if found is None:
            return None
        return {"min_confidence": float(self.values[found]), "share": float(self.shares[found])}

    def rows_needed(self, target: float, file_rows: int) -> int | None:
        """About how many more audited rows would find a threshold, at the error rates seen so far.

        None if no audit of this file would, because even the most confident rows err too often.
        """
        n = size = int(self.audited[-1])
        # A threshold with few audited rows borrows the error rate of the first that has enough.
        first = np.argmax(self.audited >= min(_FEWEST_TO_PROJECT, n))
        rates = self.mistakes / np.maximum(self.audited, 1)
        rates[:first] = rates[first]
        while size < file_rows:
            size = min(size + max(10, size // 100 * 10), file_rows)
            audited = np.rint(self.shares * size).astype(int)
            mistakes = np.ceil(rates * audited - 1e-9).astype(int)
            if type(self)(self.values, self.shares, audited, mistakes).loosest_safe(target):
                return size - n
        return None

    def _starting_levels(self) -> np.ndarray:
        """Split `RISK` equally among starting thresholds, spaced evenly on a logarithmic scale.

        The first is the strictest that is likely to have enough audited rows to show the usual
        target. One early mistake would end a single sequence there, and a higher target needs more
        rows, so a larger audit has more starting points, of which the last is the whole file.
        """
        n = int(self.audited[-1])
        starts = 1 + max(0, int(math.log2(n / fewest_rows(USUAL_TARGET))))
        needed = fewest_rows(USUAL_TARGET, RISK / starts)
        likely_enough = special.bdtr(min(needed - 1, n), n, self.shares) < 0.1
        first = self.shares[likely_enough.argmax()] if likely_enough.any() else 1.0
        indices = np.searchsorted(self.shares, np.geomspace(first, 1, starts))
        return np.bincount(indices, minlength=len(self.shares)) * RISK / starts


def fewest_rows(target: float, risk: float = RISK) -> int:
    """The fewest audited rows that can show the target accuracy if none is wrong: 59 for 95%."""
    return math.ceil(math.log(risk) / math.log(target))


def _round_down(confidence: float) -> float:
    """A threshold that is easy to type, with two digits after any leading nines: 0.87, 0.9962."""
    if confidence >= 1:
        return 1.0
    scale = 10 ** min(1 - math.floor(math.log10(1 - confidence) - 1e-9), 12)
    steps = round(confidence * scale)
    return (steps if steps / scale <= confidence else steps - 1) / scale
