"""The user's file as distinct texts. A text is known by its content, and not by its position."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np

from simplextune.app.parsing.code_book import CodeBook
from simplextune.app.parsing.label_cells import label_key
from simplextune.app.parsing.labels import check_categories, names_in
from simplextune.app.parsing.model_info import Columns
from simplextune.app.parsing.non_answers import is_non_answer
from simplextune.app.parsing.sheet import Sheet
from simplextune.app.project.state import ConflictError, State
from simplextune.app.tables import Table
from simplextune.app.tables.cells import quote
from simplextune.audit.themes import filler_words
from simplextune.errors import InputError
from simplextune.tasks import text_hash


class Rows:
    """A table's distinct texts, sorted by hash, so that the first N are a random sample.

    Copies of a text share a key, and so a label. A copy that the file labels differently has a
    key of its own, so that each row keeps the label that the user gave it. A text that
    the table lacks has an index too, and no row, if it is labelled or one of the `others` has it.

    Attributes
    ----------
    columns : Columns
        The text columns, and the label column, which may be new.
    keys, texts : list of str
        Each key, which starts with the `text_hash`, and its text. A position here is an "index".
    of_row : array
        For each row of the table, its index, or -1 if it has no text.
    first_row, copies, is_answer : array
        For each index: its first row, its number of rows, and False for a text such as "n/a".
        With no row they are -1, 0 and False.
    hashes : set of str
        Those of the table's own texts.
    file_labels : dict
        The labels that the user gave in the file, as names or codes, by key.
    others : dict
        The rows of the other files that are in the report, such as last month's, by name.
    """

    keys: list[str]
    texts: list[str]
    copies: np.ndarray

    def __init__(
        self,
        table: Table,
        state: State,
        code_book: CodeBook,
        others: Mapping[str, "Rows"] | None = None,
    ) -> None:
        text, label = state.settings["text"], state.settings["label"]
        if label in text:
            raise InputError(f"{quote(label)} cannot be both the text and the label.")
        self.table, self.columns = table, Columns(text=text, label=[label])
        every, given = _parse(table, self.columns, state, code_book)
        keys = _row_keys([each and text_hash(each) for each in every], given, state)
        self.hashes = set(map(hash_of, keys)) - {""}
        self.others = others or {}
        known = {key: x.text for key, x in state.labels.items() if x.categories is not None}
        for other in self.others.values():
            known |= {other.keys[i]: other.texts[i] for i in np.flatnonzero(other.copies).tolist()}
        earlier = {key: text for key, text in known.items() if hash_of(key) not in self.hashes}
        self.keys = sorted({*keys, *earlier} - {""})
        self.indices = {key: index for index, key in enumerate(self.keys)}
        self.of_row = np.array([self.indices.get(key, -1) for key in keys], int)
        found, first, copies = np.unique(self.of_row, return_index=True, return_counts=True)
        self.first_row, self.copies = np.full(len(self), -1), np.zeros(len(self), int)
        own = found >= 0
        self.first_row[found[own]], self.copies[found[own]] = first[own], copies[own]
        rows = zip(self.keys, self.first_row.tolist(), strict=True)
        self.texts = [earlier[key] if row < 0 else every[row] for key, row in rows]
        self.is_answer = np.array([not is_non_answer(each) for each in self.texts], bool)
        self.is_answer &= self.copies > 0
        pairs = zip(keys, given, strict=True)
        self.file_labels = {key: names for key, names in pairs if key and names is not None}
        self._orders: dict[str, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.keys)

    def index_of(self, key: str) -> int:
        if key not in self.indices:
            raise ConflictError(f"That text is no longer in {self.table.name}.")
        return self.indices[key]

    @cached_property
    def fillers(self) -> frozenset[str]:
        """Words such as "the" and "und", in the texts' language."""
        return filler_words(self.texts)

    def random_order(self, seed: str) -> np.ndarray:
        """Shuffle the rows that have an answer, in an order that sorting the file leaves alone."""
        if seed not in self._orders:
            rows, seen = np.flatnonzero(self.of_row >= 0), Counter[int]()
            rows, digests = rows[self.is_answer[self.of_row[rows]]], []
            for index in self.of_row[rows].tolist():
                seen[index] += 1
                name = f"{seed} {self.keys[index]} {seen[index]}"
                digests.append(hashlib.sha256(name.encode()).digest())
            self._orders[seed] = rows[sorted(range(len(rows)), key=digests.__getitem__)]
        return self._orders[seed]


def hash_of(key: str) -> str:
    """The `text_hash` of a key's text."""
    return key.partition("-")[0]


def fingerprint(names: Iterable[str] | None) -> str | None:
    """A value that is equal for two labels of the file that differ only in case and order."""
    return None if names is None else text_hash("|".join(sorted(map(label_key, names))))


def _row_keys(hashes: list[str], given: list[list[str] | None], state: State) -> list[str]:
    """Each row's key: its text's hash, and its label's fingerprint too if that is a second one."""
    labels = list(map(fingerprint, given))
    found = defaultdict(set)
    for text, label in zip(hashes, labels, strict=True):
        found[text].add(label)

    def first_label(text: str) -> str | None:
        """The label whose rows have the plain key, along with the rows that have no label."""
        earlier, own = fingerprint(state.file_labels.get(text)), state.labels.get(text)
        has_own = own is not None and own.categories is not None
        if earlier in found[text] and (earlier is not None or has_own):
            return earlier  # Some row is as it was, and keeps what the project has for it.
        new = (x for x in found[text] if x and f"{text}-{x}" not in state.file_labels)
        return min(new, default=None)

    firsts = {text: first_label(text) for text, each in found.items() if each != {None}}
    return [
        f"{text}-{label}" if text and label and label != firsts[text] else text
        for text, label in zip(hashes, labels, strict=True)
    ]


def _parse(
    table: Table, columns: Columns, state: State, code_book: CodeBook
) -> tuple[list[str], list[list[str] | None]]:
    """Each row's text or "", and the user's label as a list of names or codes, or None."""
    if not columns.text:
        return [""] * len(table), [None] * len(table)
    # Each spelling is read as itself, so that renaming a category does not look like an edit.
    read_before = (name for names in state.file_labels.values() for name in names)
    spellings = CodeBook().including([*code_book.spellings, *read_before])
    sheet = Sheet.parse(table, columns, state.kind, spellings)
    check_categories(table, columns.label[0], sheet.labels, code_book.spellings)
    sheet.report_conflicts()
    given = [None if label is None else sorted(names_in(label)) for label in sheet.labels]
    return [str(text or "") for text in sheet.texts], given
