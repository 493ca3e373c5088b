"""The user's file as distinct texts. A text is known by its content, and not by its position."""

import hashlib
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from simplextune.app.project.state import ConflictError
from simplextune.app.tables import Table
from simplextune.app.tables.cells import quote
from simplextune.app.tables.names import LABEL_NAMES, name_key
from simplextune.app.workflow import selection
from simplextune.app.workflow.columns import choose_columns, choose_text_columns, texts
from simplextune.app.workflow.examples import guess_task, user_labels
from simplextune.app.workflow.labels import check_class_count, check_classes
from simplextune.app.workflow.options import DataOptions
from simplextune.errors import InputError, count, notify
from simplextune.tasks import Classes, LabelSets, text_hash


class Rows:
    """A table's distinct texts, sorted by hash, so that the first N are a random sample.

    Attributes
    ----------
    keys, texts : list of str
        Each distinct text's `text_hash`, and the text. Other modules call a position here an index.
    of_row : array
        For each row of the table, its text's index, or -1 if it has no text.
    first_row, copies : array
        For each text, the first row that has it, and the number of rows that do.
    file_labels : dict
        The names of the labels that the user gave in the file, by key.
    """

    def __init__(self, table: Table, text: list[str], label: str, multilabel: bool) -> None:
        if label in text:
            raise InputError(f"{quote(label)} cannot be both the text and the label.")
        self.table, self.text_columns, self.label_column = table, text, label
        every = texts(table, text) if text else [""] * len(table)
        hashes = [each and text_hash(each) for each in every]
        self.keys = sorted(set(hashes) - {""})
        self.indices = {key: index for index, key in enumerate(self.keys)}
        self.of_row = np.array([self.indices.get(key, -1) for key in hashes], int)
        found, first, copies = np.unique(self.of_row, return_index=True, return_counts=True)
        self.first_row, self.copies = first[found >= 0], copies[found >= 0]
        self.texts = [every[row] for row in self.first_row]
        self.file_labels = _file_labels(table, label, multilabel, hashes)
        self._orders: dict[str, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.keys)

    def index_of(self, key: str) -> int:
        if key not in self.indices:
            raise ConflictError(f"That text is no longer in {self.table.name}.")
        return self.indices[key]

    def random_order(self, seed: str) -> np.ndarray:
        """Shuffle the rows that have a text, in an order that is the same if the file is sorted."""
        if seed not in self._orders:
            rows, seen = np.flatnonzero(self.of_row >= 0), Counter[int]()
            digests = []
            for index in self.of_row[rows].tolist():
                seen[index] += 1
                name = f"{seed} {self.keys[index]} {seen[index]}"
                digests.append(hashlib.sha256(name.encode()).digest())
            self._orders[seed] = rows[sorted(range(len(rows)), key=digests.__getitem__)]
        return self._orders[seed]


def guess_columns(table: Table, options: DataOptions, classes: list[str]) -> dict[str, Any]:
    """The settings "text", "label" and "multilabel". "text" is empty if none is obvious."""
    if options.pair or len(options.label or ()) > 1:
        raise InputError("label reads single texts, and writes one label column.")
    label = [table.spelling(name) for name in options.label or ()]
    text = [table.find(name, "--text") for name in options.text or ()]
    with suppress(InputError):  # The user chooses on the page.
        text = text or choose_text_columns(table, exclude=label)
        if not label and len(classes) > 1:
            label = selection.columns_for_training([table], DataOptions(text), None, classes).label
        elif not label:
            found = choose_columns(table, text)[1]
            label = [name for name in found if name_key(name) in LABEL_NAMES[0] | LABEL_NAMES[1]]
    name = label[0] if len(label) == 1 else table.free_name(selection.DEFAULT_LABEL)
    multilabel = name in table.columns and guess_task([table], [name]) is LabelSets
    return {"text": text, "label": name, "multilabel": multilabel}


def file_stamp(path: Path) -> tuple[int, int] | None:
    """A value that changes when the file is saved. None if the file is gone."""
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_mtime_ns, found.st_size


def _file_labels(
    table: Table, column: str, multilabel: bool, hashes: list[str]
) -> dict[str, list[str]]:
    if column not in table.columns:
        return {}
    given = user_labels(table, [column], LabelSets if multilabel else Classes)
    if not multilabel:
        check_classes(table, column, given, ())
    found: dict[str, set[tuple[str, ...]]] = {}
    for key, label in zip(hashes, given, strict=True):
        if key and label is not None:
            found.setdefault(key, set()).add(tuple(sorted(label)) if multilabel else (label,))
    names = {name for labels in found.values() for label in labels for name in label}
    check_class_count(table, column, len(names))
    if mixed := sum(len(labels) > 1 for labels in found.values()):
        notify(
            f"{table.name} has {count(mixed, 'text')} under different labels. The model learns "
            "one of them, and each row keeps its own in the output."
        )
    return {key: list(min(labels)) for key, labels in found.items()}
