"""The figures of a file and of its groups of rows, and which groups differ beyond chance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypedDict

import numpy as np
from scipy import special

from simplextune.audit.estimates import Estimator, ScoredRows, Shares
from simplextune.audit.threshold import RISK, AutoAccept, Thresholds


class Interval(TypedDict):
    """An estimate with its 95% interval. Without an audit it is a guess, and the ends are None."""

    estimate: float
    low: float | None
    high: float | None


@dataclass
class Figures:
    """What is known of a file, or of one group of its rows.

    Attributes
    ----------
    rows, known, audited : int
        All of the rows, those that the user had labelled, and the audited ones of the rest.
    means, counts : list of Interval
        Each category's share and number of rows. A number has one mean, and no counts.
    accuracy, auto_accept : Interval, AutoAccept or None
        Both cover only the rows that are not known.
    """

    rows: int
    known: int
    audited: int
    means: list[Interval]
    counts: list[Interval]
    accuracy: Interval | None = None
    auto_accept: AutoAccept | None = None

    @property
    def is_guess(self) -> bool:
        """Whether no audit backs the figures, so that they have no interval."""
        return self.means[0]["low"] is None

    @property
    def is_exact(self) -> bool:
        """Whether every row has a label of the user's."""
        return self.known + self.audited == self.rows

    def to_json(self, labels: Sequence[Any]) -> dict[str, Any]:
        values = {x: getattr(self, x) for x in ("rows", "known", "audited", "is_guess")}
        if not labels:
            return values | {"mean": self.means[0]}
        return values | {
            "accuracy": self.accuracy,
            "shares": dict(zip(labels, self.means, strict=True)),
            "counts": dict(zip(labels, self.counts, strict=True)),
            "auto_accept": self.auto_accept,
        }


@dataclass
class Grouping:
    """Groups of a file's rows, which may overlap.

    Attributes
    ----------
    by : list of str
        The names of the columns that make the groups.
    members : dict
        A mask of each group's rows, by the group's name.
    previous : dict or None
        For months, the group that each is compared with. Otherwise each is compared with the rest.
    values : dict
        With several columns, each group's value in each of them.
    """

    by: list[str]
    members: dict[str, np.ndarray]
    previous: dict[str, str] | None = None
    values: dict[str, list[str]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return " / ".join(self.by)

    @property
    def is_months(self) -> bool:
        return self.previous is not None and len(self.by) == 1

    def within(self, rows: slice) -> "Grouping":
        """The groups that some of the rows have."""
        members = {name: x[rows] for name, x in self.members.items() if x[rows].any()}
        return Grouping(self.by, members)

    @cached_property
    def splits_the_rows(self) -> bool:
        """Whether each row is in exactly one group."""
        return bool((np.sum(list(self.members.values()), axis=0, dtype=np.int16) == 1).all())


@dataclass
class Change:
    """A difference beyond chance in one column, with the figures that the groups are given."""

    group: str
    compared_with: str | None  # the month before, or None for all other rows
    column: int
    before: float
    after: float

    @property
    def size(self) -> float:
        return abs(self.after - self.before)


@dataclass
class Breakdown:
    """The figures of a grouping's groups."""

    grouping: Grouping
    groups: dict[str, Figures]
    changes: list[Change] = field(default_factory=list)

    @property
    def differs(self) -> bool | None:
        """Whether the groups differ beyond chance, or None if the audit cannot tell.

        Finding no difference shows that there is none only where every row has a label.
        """
        if self.changes or all(group.is_exact for group in self.groups.values()):
            return bool(self.changes)
        return None

    def direction(self, group: str, column: int) -> int:
        """1 or -1 if a group's figure is higher or lower beyond chance, and otherwise 0."""
        found = (x for x in self.changes if (x.group, x.column) == (group, column))
        return next((1 if x.after > x.before else -1 for x in found), 0)


@dataclass
class Level:
    """The figures of one set of columns, such as the categories or their parents."""

    names: list[Any]  # empty for a number
    whole: Figures
    breakdowns: list[Breakdown]

    @property
    def order(self) -> list[int]:
        """The columns, from the largest to the smallest."""
        means = self.whole.means
        return sorted(range(len(means)), key=lambda index: -means[index]["estimate"])

    def figures(self, breakdown: int | None = None, group: str = "") -> Figures:
        """Those of the file, or of a group in the breakdown with this index."""
        return self.whole if breakdown is None else self.breakdowns[breakdown].groups[group]


class Accuracy:
    """How often a classifier's answers are wholly right, on rows that the user had not labelled."""

    def __init__(
        self, rows: ScoredRows, predicted: np.ndarray, confidence: np.ndarray, target: float
    ) -> None:
        self.rows, self.confidence, self.target = rows, confidence, target
        # A disputed row counts as partly right if one of its labels is the model's.
        self.right = 1 - np.abs(rows.truth - predicted).max(axis=1)
        marked = replace(rows, scores=confidence[:, None], truth=self.right[:, None])
        self._shares = Shares(marked, exclusive=False)

    def interval(self, part: np.ndarray) -> Interval | None:
        rest = part & ~self.rows.known
        if not rest.any() or (found := self._shares.interval(rest)) is None:
            return None
        return _intervals(found[0], found[1:])[0]

    def auto_accept(self, part: np.ndarray) -> AutoAccept | None:
        found = self._thresholds(part)
        return found.loosest_safe(self.target) if found else None

    def more_rows_needed(self) -> int | None:
        """If the file has no safe threshold: how many more audited rows should give one, if any."""
        found = self._thresholds(np.ones(len(self.rows), bool))
        if found is None or found.loosest_safe(self.target):
            return None
        return found.rows_needed(self.target, int((~self.rows.known).sum()))

    def _thresholds(self, part: np.ndarray) -> Thresholds | None:
        """The tests need a uniform sample, so each stratum's audit is thinned to the sparsest."""
        rest = part & ~self.rows.known
        strata, stands_for = self.rows.strata[rest], self._shares.stands_for
        present = stands_for[np.bincount(strata).nonzero()]
        if not rest.any() or not present.all():
            return None
        sample = np.flatnonzero(self.rows.audited[rest])
        luck = np.random.default_rng(0).random(len(sample))
        sample = sample[luck < stands_for[strata[sample]] / present.max()]
        if not len(sample):
            return None
        return Thresholds.count(self.confidence[rest], sample, self.right[rest][sample] == 1)


def whole_figures(estimator: Estimator, accuracy: Accuracy | None) -> Figures:
    """The figures of all of the rows."""
    everything = Grouping([], {"": np.ones(len(estimator.rows), bool)})
    return _figures(estimator, accuracy, everything, estimator.totals(), None)[""]


def breakdowns(
    estimator: Estimator, accuracy: Accuracy | None, groupings: Sequence[Grouping]
) -> list[Breakdown]:
    """The figures of each grouping. They agree with each other, and with those of the whole.

    Their `changes` are left to `find_changes`.
    """
    if not groupings:
        return []
    whole = estimator.totals()
    totals = estimator.totals(np.array([x for each in groupings for x in each.members.values()]))
    ends = np.cumsum([len(each.members) for each in groupings])
    return [
        Breakdown(grouping, _figures(estimator, accuracy, grouping, own, whole))
        for grouping, own in zip(groupings, np.split(totals, ends[:-1], axis=1), strict=True)
    ]


def find_changes(levels: Sequence[tuple[Estimator, Level]]) -> None:
    """Give each breakdown its changes. In a grouping, all of the levels share one `RISK`."""
    columns = sum(len(level.whole.means) for _, level in levels)
    for estimator, level in levels:
        for breakdown in level.breakdowns:
            breakdown.changes = list(_changes(estimator, breakdown, level.whole, columns))


def estimates_of(intervals: Sequence[Interval]) -> np.ndarray:
    return np.array([each["estimate"] for each in intervals])


def _figures(
    estimator: Estimator,
    accuracy: Accuracy | None,
    grouping: Grouping,
    totals: np.ndarray,
    whole: np.ndarray | None,
) -> dict[str, Figures]:
    """`totals` and `whole` are what `Estimator.totals` gives for the groups and for the file."""
    rows, found = estimator.rows, {}
    counts = _counts(estimator, grouping, totals, whole) if isinstance(estimator, Shares) else None
    for index, (name, part) in enumerate(grouping.members.items()):
        size, bounds = int(part.sum()), estimator.interval(part)
        ends = None if bounds is None else bounds[1:]
        mean = totals[:, index].sum(axis=0) / size
        row_ends = None if ends is None else np.rint(ends * size).astype(int)
        found[name] = Figures(
            rows=size,
            known=int(rows.known[part].sum()),
            audited=int(rows.audited[part].sum()),
            means=_intervals(mean, ends),
            counts=[] if counts is None else _intervals(counts[index], row_ends),
            accuracy=accuracy.interval(part) if accuracy else None,
            auto_accept=accuracy.auto_accept(part) if accuracy else None,
        )
    return found


def _counts(
    shares: Shares, grouping: Grouping, totals: np.ndarray, whole: np.ndarray | None
) -> np.ndarray:
    """Whole numbers of rows, (groups, categories). Each stratum's are rounded on their own."""
    members, found = np.array(list(grouping.members.values())), np.zeros(totals.shape[1:], int)
    for index, stratum in enumerate(shares.strata):
        sizes, size = members[:, stratum].sum(axis=1), stratum.sum(keepdims=True)
        present = np.flatnonzero(sizes)
        own = totals[index, present], sizes[present]
        if whole is None:
            found[present] += shares.counts(*own)
        elif grouping.splits_the_rows:
            found[present] += shares.counts(*own, shares.counts(whole[index], size)[0])
        else:
            found[present] += np.minimum(shares.counts(*own), shares.counts(whole[index], size))
    return found


def _changes(
    estimator: Estimator, breakdown: Breakdown, whole: Figures, columns: int
) -> Iterator[Change]:
    """The differences that neither the audit's margins nor chance can explain.

    The margins of the two sides are added in quadrature (Newcombe, 1998). Bonferroni's correction
    keeps the chance of any false claim under `RISK`.
    """
    grouping, groups, members = breakdown.grouping, breakdown.groups, breakdown.grouping.members
    pairs = dict.fromkeys(members) if grouping.previous is None else grouping.previous
    # Two groups that split the rows make the same comparison twice.
    tests = 1 if len(members) == 2 and grouping.splits_the_rows else max(len(pairs), 1)
    z = -special.ndtri(RISK / 2 / (tests * columns))
    totals = whole.rows * estimates_of(whole.means)
    for name, other in pairs.items():
        part, after = members[name], estimates_of(groups[name].means)
        others = ~part if other is None else members[other]
        if not others.any() or (ours := _with_margins(estimator, part, z)) is None:
            continue
        if other is None:
            before = (totals - part.sum() * after) / others.sum()
        else:
            before = estimates_of(groups[other].means)
        rose = (after > before) & (ours[0] - before > ours[1])
        fell = (after < before) & (before - ours[0] > ours[2])
        if not (rose | fell).any() or (theirs := _with_margins(estimator, others, z)) is None:
            continue
        rose &= ours[0] - theirs[0] > np.hypot(ours[1], theirs[2])
        fell &= theirs[0] - ours[0] > np.hypot(ours[2], theirs[1])
        for column in np.flatnonzero(rose | fell).tolist():
            yield Change(name, other, column, float(before[column]), float(after[column]))


def _with_margins(estimator: Estimator, part: np.ndarray, z: float) -> np.ndarray | None:
    """A part's mean, and its margins below and above from the audit and from chance."""
    if (found := estimator.interval(part, z)) is None:
        return None
    chance = estimator.chance_margins(part, found[0], z)
    return np.vstack([found[0], np.hypot(found[1:] - found[0], chance)])


def _intervals(estimates: np.ndarray, ends: np.ndarray | None) -> list[Interval]:
    """An interval is widened if need be, since a group's estimate also draws on other rows."""
    if ends is None:
        return [Interval(estimate=x, low=None, high=None) for x in estimates.tolist()]
    return [
        Interval(estimate=x, low=min(x, low), high=max(x, high))
        for x, low, high in zip(estimates.tolist(), *ends.tolist(), strict=True)
    ]
