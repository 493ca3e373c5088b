"""Who gave each row its label: the user, or a model that filled it in.

`--fill` adds three columns for this. `label_source` says "user" or "model". `COL_as_filled` records
what the model wrote, so that a correction shows as a difference from it. The user marks
`COL_checked` where the model's label is right. Where a label alone does not show which question it
answers or what it means, as with the codes 1 to 5, `COL_filled_by` records both.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Self

from simplextune.app.parsing.label_cells import is_marked, label_key, marks_for, unpack
from simplextune.app.parsing.labels import LABEL_COLUMNS
from simplextune.app.parsing.numeric import values_of
from simplextune.app.parsing.tool_exports import declined_rows
from simplextune.app.tables import Table
from simplextune.app.tables.cells import Cell, clean, fold, is_blank, is_void
from simplextune.app.tables.names import name_key
from simplextune.tasks import Classes, Task

MODEL, USER, CHECKED = "model", "user", "yes"
NO_ANSWER = "no answer"  # What is predicted for a text such as "n/a".
AS_GUESSED = "_as_guessed"  # Ends the name of the column that records guessed sentiments.
FILLED_BY = "_filled_by"
LLM_LABEL = "llm_label"  # The column that `ask` adds.
CODED_BY = "coded_by_"  # Starts the name of each coder's column in a sheet of rows to settle.

_SOURCE, _RECORD, _CHECKED = "label_source", "_as_filled", "_checked"
_SEVERAL = "labels"  # Stands for COL where the labels are in several columns.
_APPROVALS = {"ok", "okay", "right", "correct", "checked", "good", "ja", "oui", "si", "sí"}


class LabelSource(Enum):
    """Where a row's label came from."""

    NONE = auto()  # The row has no label.
    USER = auto()  # The user gave it, corrected it or marked it as checked.
    MODEL = auto()
    UNKNOWN = auto()  # Its source says "model", and there is no record to show a correction.
    DECLINED = auto()  # The user skipped or rejected it in the tool that exported the file.


@dataclass(frozen=True)
class SourceColumns:
    """The names of a label column's source, as-filled and checked columns, which may not exist."""

    source: str
    record: str
    checked: str

    @classmethod
    def find(cls, table: Table, label: Sequence[str]) -> Self:
        """The columns to read."""
        stem = stem_of_label(label)
        record, own = table.spelling(stem + _RECORD), f"{stem}_{_SOURCE}"
        # `label_source` belongs to the first label column that was filled.
        is_second = record not in table.columns and bool(filled_stems(table))
        source = table.spelling(own if is_second or table.matching(own) else _SOURCE)
        return cls(source, record, [stem + _CHECKED, *_checked_columns(table, stem)][-1])

    @classmethod
    def for_filling(cls, table: Table, label: Sequence[str]) -> Self:
        """The columns to write. A column of the user's own with one of these names is avoided."""
        found, stem = cls.find(table, label), stem_of_label(label)
        source, checked = found.source, found.checked
        if _would_overwrite(table, label, found):
            source = table.spelling(f"{stem}_{_SOURCE}")
        if found.record not in table.columns:
            checked = table.free_name(stem + _CHECKED)
        return cls(source, found.record, checked)


@dataclass(frozen=True)
class Filling:
    """A cell of `COL_filled_by`: the text columns that a model read, and what its label means."""

    text: tuple[str, ...]
    meanings: tuple[str, ...]

    @property
    def cell(self) -> str:
        return f"{' + '.join(self.text)} -> {'|'.join(self.meanings)}".strip()


def filled_by(table: Table, column: str) -> list[Filling]:
    """The different records of the models that filled a label column."""
    cells = table.column(column + FILLED_BY) if table.matching(column + FILLED_BY) else []
    parts = (cell.partition(" ->") for cell in dict.fromkeys(map(clean, cells)) if cell)
    return [
        Filling(tuple(text.split(" + ")), tuple(filter(None, meanings.strip().split("|"))))
        for text, _, meanings in parts
    ]


def is_settlement(table: Table) -> bool:
    """Whether the table lists rows on which coders disagree, for someone to settle."""
    coders = [table.column(name) for name in table.columns if name.startswith(CODED_BY)]
    return len(coders) > 1 and all(len(set(map(fold, x))) > 1 for x in zip(*coders, strict=True))


def added_columns(table: Table) -> set[str]:
    """The columns that `--fill` and `--sentiment` added, other than `label_source`."""
    added = {name for name in table.columns if name.endswith(AS_GUESSED)}
    added |= {x for name in added for x in table.matching(name.removesuffix(AS_GUESSED))}
    for stem in filled_stems(table):
        for ending in (_RECORD, FILLED_BY, f"_{_SOURCE}"):
            added.update(table.matching(stem + ending))
        added.update(_checked_columns(table, stem)[-1:])
    return added


def label_sources(
    table: Table, label: Sequence[str], kind: type[Task] = Classes
) -> list[LabelSource]:
    """The source of each row's label cells. Reading them may yet find that they hold no label."""
    names = SourceColumns.find(table, label)
    table = table.with_blank_columns([*label, names.source, names.record, names.checked])
    more = LABEL_COLUMNS[kind].read_with(table, label[0]) if len(label) == 1 else []
    declined = declined_rows(table, label[0])

    def source_of(row: int, source: Cell, record: Cell, checked: Cell, *cells: Cell) -> LabelSource:
        if row in declined:
            return LabelSource.DECLINED
        if all(map(is_void, cells)):
            return LabelSource.NONE
        if not says_model(source) or is_checked(checked):
            return LabelSource.USER
        if is_blank(record):
            return LabelSource.UNKNOWN
        if len(label) > 1:
            is_same = list(map(is_marked, cells)) == marks_for(str(record).split("|"), label)
        else:
            is_same = _is_same(cells[0], record) and all(map(is_void, cells[1:]))
        return LabelSource.MODEL if is_same else LabelSource.USER

    read = (names.source, names.record, names.checked, *label, *more)
    return list(map(source_of, range(len(table)), *map(table.column, read)))


def says_model(source: Cell) -> bool:
    return fold(source) == MODEL


def is_checked(cell: Cell) -> bool:
    """Whether a cell of the `COL_checked` column says that the row's label is right."""
    return is_marked(cell) or label_key(cell) in _APPROVALS


def _is_same(cell: Cell, record: Cell) -> bool:
    """A spreadsheet may have saved a number with another decimal mark."""
    is_number = isinstance(record, float) and record in values_of(cell)
    return is_number or label_key(cell) == label_key(record)


def stem_of_label(label: Sequence[str]) -> str:
    return label[0] if len(label) == 1 else _SEVERAL


def filled_stems(table: Table) -> list[str]:
    """The label columns that a model has filled, in the order in which it did."""
    stems = {name_key(stem + _RECORD): stem for stem in (_SEVERAL, *table.columns)}
    return [stems[key] for key in map(name_key, table.columns) if key in stems]


def _checked_columns(table: Table, stem: str) -> list[str]:
    """`COL_checked`, `COL_checked_2` and so on. The last is ours, and any others are the user's."""
    pattern = re.compile(re.escape(name_key(stem + _CHECKED)) + r"\d*")
    return sorted((x for x in table.columns if pattern.fullmatch(name_key(x))), key=name_key)


def _would_overwrite(table: Table, label: Sequence[str], names: SourceColumns) -> bool:
    """Whether the source column holds the user's own data.

    In a file filled before, a note beside a label does not count, since filling keeps that note.
    """
    if names.source not in table.columns:
        return False
    source = table.columns.index(names.source)
    was_filled = names.record in table.columns
    labels = [table.columns.index(name) for name in label if name in table.columns and was_filled]
    return any(
        fold(row[source]) not in ("", MODEL, USER)
        and all(is_void(row[index]) or unpack(row[index]) == [] for index in labels)
        for row in table.rows
    )
