"""The rows behind a summary's figures, and the few of them that are quoted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TypeVar

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer

from simplextune.app.parsing.sentiments import SENTIMENTS
from simplextune.app.workflow.summary_data import SummaryData
from simplextune.errors import InputError, listing
from simplextune.tasks import Text
from simplextune.tasks.texts import cleaned, sides_of, text_key

QUOTES = {None: 2, "positive": 2, "negative": 2, "neutral": 1, "mixed": 1}  # for each category
_CANDIDATES = 20
_SURE = 0.5  # A text is quoted for a guessed sentiment only if that is likelier than not.
# In characters. A quote is never cut, so others are used only for want of better, up to a limit.
_GOOD_LENGTHS, _LONGEST = (25, 280), 1500
_VARIETY = 0.7  # How much a likeness to an earlier quote counts against a text.
_TRIGRAMS = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 3), alternate_sign=False)
_Value = TypeVar("_Value")


@dataclass
class Row:
    """One row of a summary, with the user's label if it has one, and else the model's."""

    id: str  # from the file's column of ids, or else such as "line 12"
    file: str
    sheet: int  # the index in `SummaryData.sheets`
    row: int  # the index in that sheet
    text: Text  # without a quoted reply, a signature or HTML
    groups: dict[str, str]  # by the column's name
    categories: list[str]
    sentiments: dict[str, str]
    is_labelled: bool
    sentiment_is_guess: bool

    @property
    def unchecked(self) -> str:
        """What a quote of the row must own up to, if anything."""
        return "sentiment unchecked" * self.sentiment_is_guess if self.is_labelled else "unchecked"


@dataclass
class Rows:
    """Every row of a summary. The matrices are (rows, categories).

    Attributes
    ----------
    has : bool
        Whether the user gave the row a category or, if they gave it none, the model did.
    likelihood : float
        The model's probability, with 1 more where the user gave the category.
    sentiment, sentiment_likelihood : int and float, or None
        An index of `SENTIMENTS`, the user's or else the model's, and its likelihood.
    """

    data: SummaryData
    labels: Sequence[str]
    parent_of: Mapping[str, str]
    has: np.ndarray
    likelihood: np.ndarray
    sentiment: np.ndarray | None = None
    sentiment_likelihood: np.ndarray | None = None

    def __getitem__(self, index: int) -> Row:
        data, columns = self.data, np.flatnonzero(self.has[index]).tolist()
        sheet, row = data.places[index].tolist()
        felt = (
            ()
            if self.sentiment is None
            else zip(columns, self.sentiment[index, columns], strict=True)
        )
        return Row(
            id=data.ids[sheet][row],
            file=data.sheets[sheet].table.name,
            sheet=sheet,
            row=row,
            text=cleaned([data.texts[index]])[0],
            groups={
                each.name: ", ".join(name for name, x in each.members.items() if x[index])
                for each in data.groupings
                if len(each.by) == 1
            },
            categories=[self.labels[column] for column in columns],
            sentiments={self.labels[column]: SENTIMENTS[code] for column, code in felt},
            is_labelled=index in data.labels,
            sentiment_is_guess=data.sentiments is not None and index not in data.sentiments,
        )

    def behind(
        self,
        category: str | None = None,
        parent: str | None = None,
        sentiment: str | None = None,
        group: tuple[str, str] | None = None,
    ) -> list[int]:
        """The rows behind a figure: those that the user labelled, and then the likeliest.

        `group` is a grouping's name and a group's. The rows are only about as many as the figure
        says, since that also corrects the model's mistakes.
        """
        chosen = np.ones(len(self.has), bool)
        if group is not None:
            members = _named("grouping", group[0], {x.name: x.members for x in self.data.groupings})
            chosen = _named("group", group[1], members)
        if category is parent is sentiment is None:
            return np.flatnonzero(chosen).tolist()
        columns = list(range(len(self.labels)))
        if category is not None:
            columns = [_named("category", category, dict(zip(self.labels, columns, strict=True)))]
        if parent is not None:
            _named("parent", parent, dict.fromkeys(self.parent_of.values()))
            columns = [x for x in columns if self.parent_of.get(self.labels[x]) == parent]
        rows = np.flatnonzero(chosen & self.has[:, columns].any(axis=1))
        cells = np.ix_(rows, np.array(columns, int))
        has, likelihood = self.has[cells], self.likelihood[cells]
        if sentiment is not None:
            if self.sentiment is None or self.sentiment_likelihood is None:
                raise InputError("This summary has no sentiments.")
            code = _named("sentiment", sentiment, {x: i for i, x in enumerate(SENTIMENTS)})
            has = has & (self.sentiment[cells] == code)
            likelihood = likelihood * self.sentiment_likelihood[cells]
        order = np.argsort(-(likelihood * has).max(axis=1, initial=0), kind="stable")
        return rows[order[has.any(axis=1)[order]]].tolist()


def _named(kind: str, name: str, choices: Mapping[str, _Value]) -> _Value:
    if name not in choices:
        raise InputError(f'This summary has no {kind} "{name}". It has: {listing(choices)}.')
    return choices[name]


@dataclass
class Quotes:
    """Typical, varied and whole texts. Add a row's id to `skipped` to swap it for the next."""

    rows: Rows
    counts: Mapping[tuple[str, str | None], float]  # No more are quoted than are thought to exist.
    skipped: set[str] = field(default_factory=set)
    _ranked: dict[tuple[str, str | None], list[int]] = field(default_factory=dict, repr=False)

    def of(self, category: str, sentiment: str | None = None) -> list[Row]:
        if (key := (category, sentiment)) not in self._ranked:
            behind = np.array(self.rows.behind(category, sentiment=sentiment), int)
            if sentiment and (likelihood := self.rows.sentiment_likelihood) is not None:
                behind = behind[likelihood[behind, self.rows.labels.index(category)] >= _SURE]
            self._ranked[key] = self._rank(behind.tolist())
        found = (self.rows[index] for index in self._ranked[key])
        wanted = int(min(QUOTES[sentiment], self.counts.get(key, 0)))
        return list(islice((row for row in found if row.id not in self.skipped), wanted))

    def _rank(self, behind: list[int]) -> list[int]:
        """Distinct texts, by maximal marginal relevance (Carbonell and Goldstein, 1998).

        A text is the more relevant the likelier it is, the more it resembles the other candidates,
        and the fewer other categories it has.
        """
        distinct: dict[tuple[str, ...], tuple[int, str]] = {}
        for index in behind:
            (text,) = cleaned([self.rows.data.texts[index]])
            if len(joined := " ".join(sides_of(text))) <= _LONGEST:
                distinct.setdefault(text_key(text), (index, joined))
            if len(distinct) == 2 * _CANDIDATES:
                break
        if not distinct:
            return []
        least, most = _GOOD_LENGTHS
        found = sorted(distinct.values(), key=lambda each: not least <= len(each[1]) <= most)
        indices, texts = map(list, zip(*found[:_CANDIDATES], strict=True))
        vectors = _TRIGRAMS.transform(texts)
        alike = (vectors @ vectors.T).toarray()
        relevance = (
            alike.mean(axis=1)
            - 0.01 * np.arange(len(texts))
            - 0.1 * self.rows.has[indices].sum(axis=1)
            + [index in self.rows.data.labels for index in indices]
            - 2 * np.array([not least <= len(text) <= most for text in texts])
        )
        order: list[int] = []
        for _ in texts:
            worth = relevance - _VARIETY * alike[:, order].max(axis=1, initial=0)
            worth[order] = -np.inf
            order.append(int(worth.argmax()))
        return [indices[each] for each in order] + [index for index, _ in found[_CANDIDATES:]]
