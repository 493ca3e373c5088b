"""Whose label a row holds: a person's, or one that a model filled in."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import Any

from simplextune.labelling.labels import is_marked, label_key, lists_labels
from simplextune.labelling.numeric import could_be, is_missing
from simplextune.tables.cells import Cell, fold, is_blank, is_void
from simplextune.tables.names import name_key
from simplextune.tables.table import Table

COLUMN = "label_source"
MODEL, USER = "model", "user"
_RECORD, _SEVERAL = "_as_filled", "labels"


class Giver(Enum):
    NOBODY = auto()
    PERSON = auto()
    MODEL = auto()
    UNKNOWN = auto()  # The source says "model", and there is no record to show a correction.


def column_in(table: Table, label: Sequence[str]) -> str:
    """The name of the column of these labels' sources, as the table spells it if it has one.

    Labels that are filled after another column of the same file get sources of their own.
    """
    own = f"{_stem(label)}_{COLUMN}"
    keys = set(map(name_key, table.columns))
    filled = any(name_key(stem + _RECORD) in keys for stem in (*table.columns, _SEVERAL))
    is_second = filled and record_in(table, label) not in table.columns
    return table.spelling(own if is_second or table.matching(own) else COLUMN)


def record_in(table: Table, label: Sequence[str]) -> str:
    """The name of the column in which `--fill` records the labels that it wrote."""
    return table.spelling(_stem(label) + _RECORD)


def _stem(label: Sequence[str]) -> str:
    return label[0] if len(label) == 1 else _SEVERAL


def says_model(source: Cell) -> bool:
    return fold(source) == MODEL


def givers(table: Table, label: Sequence[str], task: str) -> list[Giver]:
    """Who gave each row its label.

    People correct a label and leave its source alone. Such a label differs from its record.
    """
    is_empty = is_missing if task == "regress" else is_void

    def giver(source: Cell, record: Cell, *cells: Cell) -> Giver:
        if all(map(is_empty, cells)):
            return Giver.NOBODY
        if not says_model(source):
            return Giver.PERSON
        if is_blank(record):
            return Giver.UNKNOWN
        written = str(record).split("|") if len(label) > 1 else record
        return Giver.MODEL if holds(cells, written, label) else Giver.PERSON

    beside = [
        table.column(name) if name in table.columns else [None] * len(table)
        for name in (column_in(table, label), record_in(table, label))
    ]
    labels = [table.column(table.find(name, "--label")) for name in label]
    return list(map(giver, *beside, *labels))


def holds(cells: Sequence[Cell], value: Any, label: Sequence[str]) -> bool:
    """Whether a row's label cells say this class, list of labels, number or text."""
    if len(label) > 1:
        return list(map(is_marked, cells)) == marks(value, label)
    if isinstance(value, list):
        return lists_labels(cells[0], value)
    if isinstance(value, float) and could_be(cells[0], value):
        return True
    return label_key(cells[0]) == label_key(value)


def marks(labels: Sequence[str], columns: Sequence[str]) -> list[int]:
    """The 0/1 cell of each column for a row with these labels."""
    keys = set(map(name_key, labels))
    return [int(name_key(column) in keys) for column in columns]
