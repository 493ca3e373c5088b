"""How far coders agree with each other, and a model with them. Alpha is NLTK's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations
from statistics import fmean
from typing import Any

from simplextune.app.parsing.labels import names_in
from simplextune.app.parsing.model_info import ModelInfo
from simplextune.app.parsing.sheet import Sheet
from simplextune.app.workflow.coders import Codings, disputed_rows, labels_by_row
from simplextune.app.workflow.predicting import answer_rows
from simplextune.errors import InputError
from simplextune.tasks import Classes, HeadTask, Task, text_hash

# Alpha's cost grows with the square of this number.
MOST_DISTINCT_LABELS = 5000


@dataclass
class Score:
    """The agreement on some rows.

    Attributes
    ----------
    rows : int
        The rows that were compared or, for one category, those of them that anyone gave it.
    agreement : float
        The chance that two coders gave a row the same label. For one category, that both gave it
        or neither did.
    alpha : float or None
        Krippendorff's alpha: 1 is perfect and 0 is chance. None if every label is the same.
    categories : dict
        Each category's own score.
    """

    rows: int
    agreement: float
    alpha: float | None
    categories: dict[str, "Score"] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        categories = {name: each.to_json() for name, each in self.categories.items()}
        values = {name: getattr(self, name) for name in ("rows", "agreement", "alpha")}
        return values | ({"categories": categories} if categories else {})


@dataclass(kw_only=True)
class Agreement(Score):
    """The coders' score, the rows that they disagree on, and the model's score with a coder."""

    coders: list[str]
    disputed: list[Any]
    model: Score | None
    sentiment: "Agreement | None" = None  # Its rows are each a row's category that two coders gave.

    def to_json(self) -> dict[str, Any]:
        more = {"coders": self.coders, "disagreements": len(self.disputed)}
        parts = {"model": self.model, "sentiment": self.sentiment}
        return super().to_json() | more | {x: y and y.to_json() for x, y in parts.items()}


def measure_agreement(
    codings: Codings, kind: type[Task], predictions: Mapping[Any, Any] | None = None
) -> Agreement:
    """Compare the rows that at least two coders have labelled.

    `predictions` are a model's, for rows that it was not trained on. It is paired with each coder
    in turn, so that its score is on the scale of the coders' own.
    """
    if not issubclass(kind, HeadTask):
        raise InputError("Agreement is for categories and numbers, and these labels are texts.")
    if not (rows := labels_by_row(codings)):
        raise InputError(
            "No row has a label from two coders. Give them the same rows, with the texts unchanged."
        )
    guesses = {row: x for row, x in (predictions or {}).items() if row in rows and x is not None}
    paired = [[[guess, label] for label in rows[row]] for row, guess in guesses.items()]
    people = _score([[labels] for labels in rows.values()], kind)
    return Agreement(
        **vars(people),
        coders=list(codings),
        disputed=disputed_rows(codings),
        model=_score(paired, kind) if paired else None,
    )


def sentiment_agreement(felt: Codings, sheet: Sheet, model: Any = None) -> Agreement | None:
    """Compare the sentiments wherever two coders gave a row the same category, if they ever did."""
    if not (places := list(labels_by_row(felt))):
        return None
    guesses = {}
    if model is not None:
        from simplextune.app.workflow.sentiment_model import guess_sentiments

        found = guess_sentiments(model, [sheet.texts[x] for x, _ in places], [x for _, x in places])
        guesses = {place: each[place[1]] for place, each in zip(places, found, strict=True)}
    return measure_agreement(felt, Classes, guesses)


def unseen_predictions(model: Any, sheet: Sheet, info: ModelInfo) -> dict[int, Any]:
    """By row, the model's own label for each text that it was not trained on."""
    rows = [
        x for x, text in enumerate(sheet.texts) if text and text_hash(text) not in info.text_hashes
    ]
    # With no labels, since a non-answer would otherwise be given the first coder's.
    unseen = replace(sheet.take(rows), labels=[None] * len(rows))
    return {row: x.label for row, x in zip(rows, answer_rows(model, unseen), strict=True)}


def _score(rows: Sequence[Sequence[Sequence[Any]]], kind: type[Task]) -> Score:
    """Each row has one or more units: labels that are compared with each other."""
    from nltk.metrics.distance import binary_distance, interval_distance, masi_distance

    def measure(size: int, value: Callable[[Any], Any], distance: Callable) -> Score:
        units = [list(map(value, unit)) for row in rows for unit in row]
        agreement = fmean(fmean(a == b for a, b in combinations(unit, 2)) for unit in units)
        return Score(size, agreement, _alpha(units, distance))

    if not kind.has_labels:
        return measure(len(rows), float, interval_distance)
    # For sets of one, MASI is the nominal distance. It is undefined for two empty sets.
    whole = measure(len(rows), _as_set, lambda a, b: a != b and masi_distance(a, b))
    used = [{name for unit in row for label in unit for name in _as_set(label)} for row in rows]
    for name in sorted(set().union(*used)):
        size = sum(name in names for names in used)
        whole.categories[name] = measure(size, partial(_has, name), binary_distance)
    return whole


def _has(name: str, label: Any) -> bool:
    return name in _as_set(label)


def _as_set(label: Any) -> frozenset[str]:
    """A model from Python may have numbers for labels."""
    return frozenset(map(str, names_in(label)))


def _alpha(units: Sequence[Sequence[Any]], distance: Callable) -> float | None:
    from nltk.metrics.agreement import AnnotationTask

    distinct = len({value for unit in units for value in unit})
    if distinct > MOST_DISTINCT_LABELS:
        raise InputError(
            f"The coders gave {distinct:,} different labels, and the limit is "
            f"{MOST_DISTINCT_LABELS:,}. Compare fewer rows."
        )
    data = [(coder, item, x) for item, unit in enumerate(units) for coder, x in enumerate(unit)]
    return float(AnnotationTask(data, distance).alpha()) if distinct > 1 else None
