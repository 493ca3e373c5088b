"""The axes and the points of the charts, which the templates draw."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

if TYPE_CHECKING:
    from simplextune.app.workflow.summary import Column, FileSummary

MOST_DOTS = 2000
MOST_CHARTED = 6
MOST_TABLED = 24


@dataclass
class Axis:
    """A title, and evenly spaced ticks from one end of the axis to the other."""

    title: str
    ticks: list[float]
    spell: Callable[[float], str]

    @classmethod
    def of_shares(cls, title: str) -> Self:
        return cls(title, [0, 0.25, 0.5, 0.75, 1], "{:.0%}".format)

    @classmethod
    def around(cls, title: str, low: float, high: float, least_step: float = 0) -> Self:
        """An axis with at most seven round-numbered ticks, which covers `low` to `high`."""
        if low == high:
            high = low + (abs(low) or 1)
        rough = max((high - low) / 5, least_step)
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * each for each in (1, 2, 5, 10) if power * each >= rough)
        ticks = [step * i for i in range(math.floor(low / step), math.ceil(high / step) + 1)]
        return cls(title, ticks, _abbreviate)

    def clipped(self, value: float) -> float:
        """Like `along`, but never beyond an end."""
        return min(max(self.along(value), 0), 1)

    def along(self, value: float) -> float:
        """Where a value lies, from 0 at the first tick to 1 at the last."""
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


@dataclass
class Plot:
    """Two axes, in the units of an SVG's view box."""

    width: ClassVar = 400
    height: ClassVar = 290
    left: ClassVar = 66
    right: ClassVar = 378
    top: ClassVar = 12
    bottom: ClassVar = 244

    across: Axis
    up: Axis
    points: Sequence[tuple[float, float]]

    def x(self, value: float) -> float:
        return round(self.left + self.across.along(value) * (self.right - self.left), 1)

    def y(self, value: float) -> float:
        return round(self.bottom - self.up.along(value) * (self.bottom - self.top), 1)


def by_epoch(history: list[dict[str, float | None]], key: str, title: str) -> Plot | None:
    """A curve of one value of the training history, or None if no epoch has it."""
    points = [(i, y) for i, epoch in enumerate(history, 1) if (y := epoch.get(key)) is not None]
    if not points:
        return None
    values = [0, *(y for _, y in points)]
    across = Axis.around("Passes over the training rows", 0, len(history), least_step=1)
    return Plot(across, Axis.around(title, min(values), max(values)), points)


def scatter(truth: np.ndarray, predicted: np.ndarray) -> Plot:
    """Predictions against labels, on one scale. Large files are sampled."""
    both = np.c_[truth, predicted]
    ends = both.min(), both.max()
    sample = np.random.default_rng(0).permutation(both)[:MOST_DOTS]
    points = [(x, y) for x, y in sample.tolist()]
    return Plot(Axis.around("Your label", *ends), Axis.around("Prediction", *ends), points)


def charted(summary: "FileSummary", breakdown: int) -> list["Column"]:
    """What to chart by group: whatever differs, then negative sentiment and the largest shares."""
    shares = sorted(summary.outline, key=lambda x: (x.kind != "parent", -x.mean()["estimate"]))
    negative = [each for each in summary.sentiment_columns if each.name == "negative"]
    columns = negative + shares
    changed = [
        x
        for x in columns
        if any(y.column == x.index for y in x.level.breakdowns[breakdown].changes)
    ]
    chosen = list(dict.fromkeys(changed + columns))[:MOST_CHARTED]
    return sorted(chosen, key=columns.index)


def is_tabled_whole(summary: "FileSummary", breakdown: int) -> bool:
    """Whether a page has room for every category in each group, and not only the `charted`."""
    found = summary.breakdowns[breakdown]
    return bool(summary.labels) and len(found.grouping.by) == 1 and len(found.groups) <= MOST_TABLED


def _abbreviate(value: float) -> str:
    for least, size, suffix in ((1e9, 1e9, "B"), (1e6, 1e6, "M"), (1e4, 1e3, "k")):
        if least <= abs(value) < 1e12:
            return f"{value / size:g}{suffix}"
    return f"{value:g}"
