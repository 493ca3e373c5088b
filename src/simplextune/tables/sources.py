"""Whose label a row holds: a person's, or one that a model filled in."""

import re
from collections.abc import Sequence

from simplextune.tables.cells import Cell, fold, is_blank
from simplextune.tables.labels import is_marked, label_key
from simplextune.tables.names import name_key
from simplextune.tables.table import Table

COLUMN = "label_source"
MODEL, USER = "model", "user"


def column_in(table: Table) -> str:
    """The name of the column of sources, as the table spells it if it has one."""
    return next(iter(table.matching(COLUMN)), COLUMN)


def says_model(source: Cell) -> bool:
    return fold(source) == MODEL


def labelled_by_person(table: Table, label: Sequence[str]) -> list[bool]:
    rows = zip(_label_cells(table, label), filled_by_model(table, label), strict=True)
    return [not by_model and not all(map(is_blank, cells)) for cells, by_model in rows]


def filled_by_model(table: Table, label: Sequence[str]) -> list[bool]:
    """Whether each row holds a model's label that nobody has changed.

    People correct a label and leave its source alone. Such a label differs from the prediction
    beside it. Of several columns of predictions, the one that filled the labels agrees with most.
    """
    if not table.matching(COLUMN):
        return [False] * len(table)
    claimed = list(map(says_model, table.column(column_in(table))))
    cells = _label_cells(table, label)
    unchanged = [
        [
            by_model and _unchanged(row, prediction, label)
            for by_model, row, prediction in zip(claimed, cells, table.column(name), strict=True)
        ]
        for name in reversed(table.columns)
        if re.fullmatch(r"prediction\d*", name_key(name)) and name not in label
    ]
    return max(unchanged, key=sum, default=claimed)


def marks(labels: Sequence[str], columns: Sequence[str]) -> list[int]:
    """The 0/1 cell of each column for a row with these labels."""
    keys = set(map(name_key, labels))
    return [int(name_key(column) in keys) for column in columns]


def _label_cells(table: Table, label: Sequence[str]) -> list[tuple[Cell, ...]]:
    return list(zip(*(table.column(table.find(name, "--label")) for name in label), strict=True))


def _unchanged(cells: Sequence[Cell], prediction: Cell, label: Sequence[str]) -> bool:
    if is_blank(prediction):
        return True  # There is nothing to compare with, so the source has the last word.
    if len(label) == 1:
        return label_key(cells[0]) == label_key(prediction)
    return list(map(is_marked, cells)) == marks(str(prediction).split("|"), label)
