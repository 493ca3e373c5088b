"""What `summarize_file` returns."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

from simplextune.app.workflow.results import Result
from simplextune.audit.estimates import Figures, Interval, ScoredRows
from simplextune.audit.threshold import AutoAccept
from simplextune.tasks import Text
from simplextune.tasks.novelty import Novelty


@dataclass
class Summary:
    """The figures of a file, or of one group of its rows.

    Attributes
    ----------
    rows, known, audited : int
        The rows with a text, those that the user had labelled, and the audited ones of the rest.
    means : list of Interval
        Each label's share, or the mean of a number.
    accuracy : Interval or None
    auto_accept : AutoAccept or None
        Both this and `accuracy` cover only the rows that the user had not labelled.
    """

    rows: int
    known: int
    audited: int
    means: list[Interval]
    accuracy: Interval | None
    auto_accept: AutoAccept | None

    @classmethod
    def of(cls, rows: ScoredRows, figures: Figures, target_accuracy: float) -> Self:
        safe = figures.thresholds.loosest_safe(target_accuracy) if figures.thresholds else None
        known, audited = int(rows.known.sum()), int(rows.audited.sum())
        return cls(len(rows), known, audited, figures.means, figures.accuracy, safe)

    @property
    def is_guess(self) -> bool:
        """Whether the figures are only the model's counts, with no interval."""
        return self.means[0]["low"] is None

    @property
    def counts(self) -> list[dict[str, int | None]]:
        """Each label's share, as numbers of rows."""
        return [
            {end: round(x * self.rows) if isinstance(x, float) else None for end, x in mean.items()}
            for mean in self.means
        ]

    def to_json(self, labels: list[str]) -> dict[str, Any]:
        values = {"rows": self.rows, "known": self.known, "audited": self.audited}
        if not labels:
            return values | {"is_guess": self.is_guess, "mean": self.means[0]}
        return values | {
            "is_guess": self.is_guess,
            "accuracy": self.accuracy,
            "shares": dict(zip(labels, self.means, strict=True)),
            "counts": dict(zip(labels, self.counts, strict=True)),
            "auto_accept": self.auto_accept,
        }


@dataclass
class GroupChange:
    """A statistically significant difference in a label's predicted share, or in the mean."""

    group: str
    compared_with: str | None  # the month before, or None for all other rows
    label: str | None
    before: float
    after: float


@dataclass
class NewTheme:
    """Similar rows of a kind that is new or unfamiliar."""

    share: float  # of the file
    key_words: list[str]
    examples: list[Text]


@dataclass
class FileSummary(Result):
    """Everything that `simplextune summarize` prints or puts in its report."""

    file_name: str
    labels: list[str]  # empty for numbers
    exclusive: bool  # whether a row has exactly one label
    target_accuracy: float
    whole: Summary
    examples: dict[str, list[Text]]
    novelty: Novelty
    doubts: list[str]  # reasons why the audit may not hold
    themes: list[NewTheme] = field(default_factory=list)
    # If there is an audit but no safe threshold: how many more rows should give one, if any would.
    more_rows_needed: int | None = None
    by: str | None = None
    by_month: bool = False
    groups: dict[str, Summary] = field(default_factory=dict)
    changes: list[GroupChange] = field(default_factory=list)

    @property
    def order(self) -> list[int]:
        """The indices of `means`, from the largest to the smallest."""
        means = self.whole.means
        return sorted(range(len(means)), key=lambda index: -means[index]["estimate"])

    def direction(self, group: str, index: int) -> int:
        """1 or -1 if a group's figure is significantly higher or lower, and otherwise 0."""
        wanted = group, self.labels[index] if self.labels else None
        found = (x for x in self.changes if (x.group, x.label) == wanted)
        return next((1 if x.after > x.before else -1 for x in found), 0)

    def to_json(self) -> dict[str, Any]:
        """Plain values, with the keys of `simplextune.summarize` among them."""
        values = self.whole.to_json(self.labels)
        if self.labels:
            values["target_accuracy"] = self.target_accuracy
            values["more_rows_needed"] = self.more_rows_needed
        values["warnings"] = self.doubts
        if self.by is not None:
            values["by"] = self.by
            values["groups"] = {name: x.to_json(self.labels) for name, x in self.groups.items()}
            values["changes"] = list(map(asdict, self.changes))
        values["novelty"] = {
            "is_new": self.novelty.is_new,
            "unfamiliar_share": self.novelty.unfamiliar_share,
            "themes": list(map(asdict, self.themes)),
        }
        return values
