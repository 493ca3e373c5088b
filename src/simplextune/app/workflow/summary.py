"""What is known of one file or several, as the command, the reports and the page show it."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from simplextune.app.parsing.sentiments import SENTIMENTS
from simplextune.app.workflow.quotes import Quotes, Row, Rows
from simplextune.app.workflow.summary_data import Disagreement
from simplextune.audit.figures import Breakdown, Figures, Interval, Level
from simplextune.errors import listing
from simplextune.tasks import Text
from simplextune.tasks.novelty import Novelty

MARGIN = 0.05  # An audit is large enough when each share is known to within this.


@dataclass
class NewTheme:
    """Similar rows of a kind that is new or unfamiliar."""

    share: float  # of the file
    key_words: list[str]
    examples: list[Text]


@dataclass
class AuditPlan:
    """A file, or a month that was audited apart, and the size of audit that it needs."""

    name: str
    rows: int
    known: int
    audited: int
    rows_needed: int | None  # in all, for shares within `MARGIN`. None for numbers

    @property
    def is_guess(self) -> bool:
        return not self.audited and self.known < self.rows


@dataclass(eq=False)
class Column:
    """One thing that has a share: a category, a parent, a sentiment, or a category with one."""

    kind: str
    level: Level
    index: int

    @property
    def name(self) -> Any:
        return self.level.names[self.index] if self.level.names else "The mean"

    def mean(self, breakdown: int | None = None, group: str = "") -> Interval:
        return self.level.figures(breakdown, group).means[self.index]

    def count(self, breakdown: int | None = None, group: str = "") -> Interval:
        return self.level.figures(breakdown, group).counts[self.index]

    def direction(self, breakdown: int, group: str) -> int:
        return self.level.breakdowns[breakdown].direction(group, self.index)


@dataclass
class FileSummary:
    """Everything that `simplextune summarize` prints or puts in its report.

    Attributes
    ----------
    categories, parents : Level
        Each category's share of the rows, or the mean of a number, and each parent's share.
    sentiments, category_sentiments : Level
        The share of the rows that have a sentiment on any category, and on each one. The columns
        of the second are (category, sentiment), in the order of `labels` and of `SENTIMENTS`.
    more_rows_needed : int or None
        With an audit but no safe threshold: how many more rows should give one, if any would.
    non_answers : int
        These are not among the rows of `whole`.
    unaudited : int
        Rows with no label, in a part that no audit was drawn from.
    unaudited_sentiments : int
        Likewise, rows whose sentiments nobody gave or audited.
    doubts : list of str
        Reasons why the audit may not hold.
    """

    file_names: list[str]
    exclusive: bool  # whether a row has exactly one category
    target_accuracy: float
    categories: Level
    parents: Level | None
    sentiments: Level | None
    category_sentiments: Level | None
    parent_of: dict[str, str]
    codes: dict[str, str]
    audits: list[AuditPlan]
    more_rows_needed: int | None
    non_answers: int
    unaudited: int
    unaudited_sentiments: int
    disagreements: Sequence[Disagreement]
    doubts: list[str]
    rows: Rows
    quotes: Quotes
    novelty: Novelty
    themes: list[NewTheme] = field(default_factory=list)

    @property
    def file_name(self) -> str:
        return listing(self.file_names, 3)

    @property
    def labels(self) -> list[str]:
        """The categories. A number has none."""
        return self.categories.names

    @property
    def whole(self) -> Figures:
        return self.categories.whole

    @property
    def breakdowns(self) -> list[Breakdown]:
        return self.categories.breakdowns

    @property
    def compared(self) -> dict[str, Level]:
        """The levels whose groups are tested for differences, by what a column is."""
        found = {"parent": self.parents, "category": self.categories, "sentiment": self.sentiments}
        return {kind: level for kind, level in found.items() if level}

    @property
    def outline(self) -> list[Column]:
        """Each parent and then its categories, the largest first. Those with none come last."""
        columns = [Column("category", self.categories, x) for x in self.categories.order]
        if not self.parents:
            return columns
        found = []
        for index in self.parents.order:
            found.append(parent := Column("parent", self.parents, index))
            found += [each for each in columns if self.parent_of.get(each.name) == parent.name]
        return found + [each for each in columns if each.name not in self.parent_of]

    @property
    def present(self) -> list[Column]:
        """The `outline`, without what is thought to be in no row."""
        return [x for x in self.outline if not self.labels or x.count()["estimate"]]

    @property
    def sentiment_columns(self) -> list[Column]:
        level = self.sentiments
        return [Column("sentiment", level, x) for x in range(len(level.names))] if level else []

    def by_sentiment(self, category: Column) -> list[Column]:
        """A category's part with each of the `SENTIMENTS`."""
        level, first = self.category_sentiments, category.index * len(SENTIMENTS)
        if level is None or category.kind != "category":
            return []
        return [Column("category and sentiment", level, first + x) for x in range(len(SENTIMENTS))]

    def differs(self, breakdown: int) -> bool | None:
        """Whether a grouping's groups differ at any level, or None if the audit cannot tell."""
        found = [level.breakdowns[breakdown].differs for level in self.compared.values()]
        return any(found) or (None if None in found else False)

    def all_quotes(self) -> Iterator[tuple[str, str | None, Row]]:
        """Each quoted `Row`, after its category and its sentiment."""
        for name in (x.name for x in self.outline if self.labels and x.kind == "category"):
            for sentiment in SENTIMENTS if self.sentiments else [None]:
                yield from ((name, sentiment, row) for row in self.quotes.of(name, sentiment))

    def to_json(self) -> dict[str, Any]:
        """Plain values, with the keys of `simplextune.summarize` among them."""
        values = self._figures_json()
        if self.labels:
            values["target_accuracy"] = self.target_accuracy
            values["more_rows_needed"] = self.more_rows_needed
            values["parents"] = self.parent_of
            flags = "is_labelled", "sentiment_is_guess"
            values["quotes"] = [
                {"category": category, "sentiment": sentiment}
                | {x: getattr(row, x) for x in ("id", "file", "groups", "text", *flags)}
                for category, sentiment, row in self.all_quotes()
            ]
        values["audits"] = list(map(asdict, self.audits))
        values["non_answers"], values["unaudited"] = self.non_answers, self.unaudited
        values["disagreements"] = list(map(asdict, self.disagreements))
        values["warnings"] = self.doubts
        if found := list(map(self._breakdown_json, range(len(self.breakdowns)))):
            values |= found[-1] | ({"breakdowns": found} if len(found) > 1 else {})
        values["novelty"] = {
            "is_new": self.novelty.is_new,
            "too_few": self.novelty.too_few,
            "unfamiliar_share": self.novelty.unfamiliar_share,
            "themes": list(map(asdict, self.themes)),
        }
        return values

    def _figures_json(self, breakdown: int | None = None, group: str = "") -> dict[str, Any]:
        values = self.categories.figures(breakdown, group).to_json(self.labels)
        if self.labels:
            values["parent_shares"], values["parent_counts"] = {}, {}
        for prefix, level in (("parent", self.parents), ("sentiment", self.sentiments)):
            if level:
                own = level.figures(breakdown, group).to_json(level.names)
                values |= {f"{prefix}_{key}": own[key] for key in ("shares", "counts")}
        if level := self.category_sentiments:
            own = level.figures(breakdown, group).to_json(level.names)
            values["sentiment_is_guess"] = own["is_guess"]
            for key in ("shares", "counts"):
                values[f"category_sentiment_{key}"] = {
                    label: {x: own[key][label, x] for x in SENTIMENTS} for label in self.labels
                }
        return values

    def _breakdown_json(self, index: int) -> dict[str, Any]:
        breakdown = self.breakdowns[index]
        values: dict[str, Any] = {
            "by": breakdown.grouping.name,
            "groups": {name: self._figures_json(index, name) for name in breakdown.groups},
            "groups_differ": self.differs(index),
        }
        for kind, level in self.compared.items():
            changes = list(map(asdict, level.breakdowns[index].changes))
            for change in changes:
                change["label"] = [*level.names, None][change.pop("column")]
            values["changes" if level is self.categories else f"{kind}_changes"] = changes
        return values
