"""The column that holds a sentiment for each of a row's labels, and whose sentiments they are.

A cell lists them in the labels' order, as "positive|negative". A model's guess is repeated in
`sentiment_as_guessed`, so a cell that differs from that one is the user's.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from simplextune.app.parsing import sources
from simplextune.app.parsing.labels import names_in
from simplextune.app.parsing.sources import AS_GUESSED, LabelSource
from simplextune.app.tables import Table
from simplextune.app.tables.cells import Cell, fold, is_void, quote
from simplextune.errors import InputError, count
from simplextune.tasks import Task

SENTIMENTS = ("positive", "negative", "neutral", "mixed")
SENTIMENT = "sentiment"

Sentiments = dict[str, str]  # A row's, by category.

_SPELLINGS = {spelling: name for name in SENTIMENTS for spelling in (name, name[:3])}


def check_has_sentiment(task: Task, pairs: bool) -> None:
    task.check_has_labels("Sentiment")
    if pairs:
        raise InputError(
            "Sentiment is for the categories of a text, and this model reads pairs of texts."
        )


def sentiment_column(table: Table, label: Sequence[str]) -> str:
    """The column for the sentiments of these labels, which may be new.

    It is `sentiment`, or `COL_sentiment` if that holds anything else.
    """
    stem, filled = sources.stem_of_label(label), sources.filled_stems(table)
    shared, own = table.spelling(SENTIMENT), table.spelling(f"{stem}_{SENTIMENT}")
    if own in table.columns or shared in (*label, *filled) or filled[:1] not in ([], [stem]):
        return own
    if table.matching(shared + AS_GUESSED):  # In a file that was not filled, of the predictions.
        return shared if filled else own
    if shared not in table.columns:
        return shared
    rows = zip(table.column(shared), sources.label_sources(table, label), strict=True)
    fits = [source is LabelSource.USER and bool(_parsed(x)) for x, source in rows if not is_void(x)]
    return shared if 2 * sum(fits) >= len(fits) else own


def read_sentiments(table: Table, column: str, labels: Sequence[Any]) -> list[Sentiments]:
    """The user's sentiments for each row's labels. One word stands for all of them."""
    found: list[Sentiments] = [{} for _ in labels]
    for row, cell in _typed(table, column).items():
        if not (names := names_in(labels[row])):
            continue
        words = _parsed(cell)
        if len(words) not in (1, len(names)):
            raise InputError(
                f"{table.where(row)} has {count(len(names), 'label')}, and {quote(cell)} in the "
                f"column {quote(column)}. Give each label one of {', '.join(SENTIMENTS)}, in the "
                'labels\' order and joined by "|".'
            )
        found[row] = dict(zip(names, words * (len(names) // len(words)), strict=True))
    return found


def corrected_rows(table: Table, label: Sequence[str]) -> list[int]:
    """The rows in which the user has changed a guess."""
    if not any(name.endswith(AS_GUESSED) for name in table.columns):
        return []
    column = sentiment_column(table, label)
    guesses = _cells(table, column + AS_GUESSED)
    return [row for row in _typed(table, column) if not is_void(guesses[row])]


def with_typed(table: Table, column: str, cells: Mapping[int, Cell]) -> Table:
    """As if the user had typed these cells, by row."""
    table = _updated(table, column, cells)
    record = table.spelling(column + AS_GUESSED)
    return _updated(table, record, dict.fromkeys(cells)) if record in table.columns else table


def with_guesses(table: Table, column: str, cells: Mapping[int, Cell]) -> Table:
    """With these guesses in the rows that have nothing of the user's. None removes a guess."""
    typed = _typed(table, column)
    table = _updated(table, column, {row: x for row, x in cells.items() if row not in typed})
    guesses = {row: None if row in typed else cell for row, cell in cells.items()}
    return _updated(table, table.spelling(column + AS_GUESSED), guesses)


def without_guesses(table: Table, label: Sequence[str], rows: Sequence[int]) -> Table:
    """Remove the guesses of some rows, since they were for other labels."""
    column = sentiment_column(table, label)
    has_guesses = table.matching(column + AS_GUESSED)
    return with_guesses(table, column, dict.fromkeys(rows)) if has_guesses else table


def _typed(table: Table, column: str) -> dict[int, Cell]:
    rows = enumerate(zip(_cells(table, column), _cells(table, column + AS_GUESSED), strict=True))
    return {row: x for row, (x, guess) in rows if not is_void(x) and fold(x) != fold(guess)}


def _parsed(cell: Cell) -> list[str]:
    """The cell's sentiments, or none if it holds anything else."""
    words = [word for word in re.split(r"[\s|;,/]+", fold(cell).rstrip(".")) if word]
    return [_SPELLINGS[word] for word in words] if _SPELLINGS.keys() >= set(words) else []


def _cells(table: Table, column: str) -> list[Cell]:
    return table.column(column) if table.matching(column) else [None] * len(table)


def _updated(table: Table, column: str, cells: Mapping[int, Cell]) -> Table:
    old = enumerate(_cells(table, column))
    return table.with_columns({column: [cells.get(row, cell) for row, cell in old]})
