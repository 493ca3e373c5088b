"""Who gave each row its label: the user, or a model that filled it in.

`--fill` adds three columns for this. `label_source` says "user" or "model". `COL_as_filled` records
what the model wrote, so that a correction shows as a difference from it. The user marks
`COL_checked` where the model's label is right.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Self

from simplextune.app.tables import Table
from simplextune.app.tables.cells import Cell, fold, is_blank, is_void
from simplextune.app.tables.names import name_key
from simplextune.app.workflow.label_columns import plain_labels, repeats_of
from simplextune.app.workflow.label_lists import unpack
from simplextune.app.workflow.labels import (
    is_marked,
    label_key,
    lists_labels,
    marks_for,
)
from simplextune.app.workflow.numeric import could_be, is_missing
from simplextune.app.workflow.tool_exports import declined_rows
from simplextune.tasks import LabelSets, Numbers, Task

MODEL, USER, CHECKED = "model", "user", "yes"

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
        stem = _stem(label)
        record, own = table.spelling(stem + _RECORD), f"{stem}_{_SOURCE}"
        # `label_source` belongs to the first label column that was filled.
        is_second = record not in table.columns and bool(_filled_stems(table))
        source = table.spelling(own if is_second or table.matching(own) else _SOURCE)
        return cls(source, record, [stem + _CHECKED, *_checked_columns(table, stem)][-1])

    @classmethod
    def for_filling(cls, table: Table, label: Sequence[str]) -> Self:
        """The columns to write. A column of the user's own with one of these names is avoided."""
        found, stem = cls.find(table, label), _stem(label)
        source, checked = found.source, found.checked
        if _would_overwrite(table, label, found):
            source = table.spelling(f"{stem}_{_SOURCE}")
        if found.record not in table.columns:
            checked = table.free_name(stem + _CHECKED)
        return cls(source, found.record, checked)


def added_columns(table: Table) -> set[str]:
    """The columns that `--fill` added to the table, other than `label_source`."""
    added: set[str] = set()
    for stem in _filled_stems(table):
        added.update(table.matching(stem + _RECORD), table.matching(f"{stem}_{_SOURCE}"))
        added.update(_checked_columns(table, stem)[-1:])
    return added


def label_sources(table: Table, label: Sequence[str], kind: type[Task]) -> list[LabelSource]:
    """The source of each row's label."""
    label = [table.find(name, "--label") for name in label]
    names = SourceColumns.find(table, label)
    is_empty = is_missing if kind is Numbers else is_void
    declined = declined_rows(table, label[0])
    written = zip(*map(table.column, label), strict=True)
    plain = zip(*map(plain_labels(table, label, kind).column, label), strict=True)
    repeats = [table.column(name) for name in repeats_of(table, label[0]) if kind is LabelSets]

    def source_of(
        row: int, cells: Sequence, labels: Sequence, source: Cell, record: Cell, checked: Cell
    ) -> LabelSource:
        if row in declined:
            return LabelSource.DECLINED
        if all(map(is_empty, labels)):
            return LabelSource.NONE
        if not says_model(source) or is_checked(checked):
            return LabelSource.USER
        if is_blank(record):
            return LabelSource.UNKNOWN
        recorded = str(record).split("|") if len(label) > 1 else record
        is_unchanged = holds(cells, recorded, label) and all(is_void(x[row]) for x in repeats)
        return LabelSource.MODEL if is_unchanged else LabelSource.USER

    beside = [
        table.column(name) if name in table.columns else [None] * len(table)
        for name in (names.source, names.record, names.checked)
    ]
    return list(map(source_of, range(len(table)), written, plain, *beside))


def says_model(source: Cell) -> bool:
    return fold(source) == MODEL


def is_checked(cell: Cell) -> bool:
    """Whether a cell of the `COL_checked` column says that the row's label is right."""
    return is_marked(cell) or label_key(cell) in _APPROVALS


def holds(cells: Sequence[Cell], value: Any, label: Sequence[str]) -> bool:
    """Whether a row's label cells hold this class, list of labels, number or text."""
    if len(label) > 1:
        return list(map(is_marked, cells)) == marks_for(value, label)
    if isinstance(value, list):
        return lists_labels(cells[0], value)
    if isinstance(value, float) and could_be(cells[0], value):
        return True
    return label_key(cells[0]) == label_key(value)


def _stem(label: Sequence[str]) -> str:
    return label[0] if len(label) == 1 else _SEVERAL


def _filled_stems(table: Table) -> list[str]:
    keys = set(map(name_key, table.columns))
    return [stem for stem in (*table.columns, _SEVERAL) if name_key(stem + _RECORD) in keys]


def _checked_columns(table: Table, stem: str) -> list[str]:
    """`COL_checked`, `COL_checked_2` and so on. The last is ours, and any others are the user's."""
    pattern = re.compile(re.escape(name_key(stem + _CHECKED)) + r"\d*")
    return sorted((x for x in table.columns if pattern.fullmatch(name_key(x))), key=name_key)


def _would_overwrite(table: Table, label: Sequence[str], names: SourceColumns) -> bool:
    """Whether the source column holds the user's own data, anywhere in the file.

    In a file filled before, a note beside a label does not count, since filling keeps that note.
    """
    if names.source not in table.columns:
        return False
    source = table.columns.index(names.source)
    was_filled = names.record in table.columns
    labels = [table.columns.index(name) for name in label if name in table.columns and was_filled]
    is_chunk = len(table) < table.origin.rows
    return any(
        fold(row[source]) not in ("", MODEL, USER)
        and all(is_void(row[index]) or unpack(row[index]) == [] for index in labels)
        for row in ((cells for _, cells in table.origin.records()) if is_chunk else table.rows)
    )
