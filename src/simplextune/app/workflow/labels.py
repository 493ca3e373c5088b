"""Labels as people type them: one class a row, several in a cell, or a 0/1 column for each."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from simplextune.app.tables.cells import Cell, clean, fold, is_error, is_void, quote, spell
from simplextune.app.tables.limits import MAX_CLASSES
from simplextune.app.tables.names import name_key
from simplextune.app.tables.table import Table
from simplextune.app.workflow.label_lists import split_bracketed, unpack
from simplextune.errors import InputError, count, listing, notify

NO_LABEL = "none"

_BARS, _COMMAS, _EITHER = r"[|;\n]", r"[,\n]", r"[|;,\n]"
_NONE = {NO_LABEL, "(none)"}
_YES = {"1", "true", "yes", "y", "x", "✓", "✔", "☑", "✅"}
# A "#" that ends a label, as in "C#", is part of it.
_HASH = re.compile(r"(?<=\S)#(?=\w)")
_NO = {"0", "false", "no", "n"}


def label_cells(table: Table, column: str) -> list[Cell]:
    """The column's cells, with None for each that is blank or a spreadsheet error."""
    cells = table.column(table.find(column, "--label"))
    if errors := [index for index, cell in enumerate(cells) if is_error(cell)]:
        notify(f"{table.where(*errors)}: {quote(cells[errors[0]])} is taken as not labelled.")
    return [None if is_void(cell) else cell for cell in cells]


def class_labels(table: Table, column: str, known: Iterable[str] = ()) -> list[str | None]:
    """Each row's class as text, or None if it is not labelled.

    Spellings that differ in case or spacing become one: that in `known`, else the commonest.
    """
    typed = [None if cell is None else _as_label(cell) for cell in label_cells(table, column)]
    spelling = _unify_spellings(table, [label for label in typed if label is not None], known)
    return [None if label is None else spelling[label] for label in typed]


def label_sets(
    table: Table, columns: Sequence[str], known: Sequence[str] = ()
) -> list[list[str] | None]:
    """Each row's labels: [] if none applies, None if the row is not labelled.

    One column holds the labels in its cells. Of several, each is a label, marked with 0 or 1.
    """
    if len(columns) > 1:
        typed = _marked_labels(table, columns)
    else:
        cells = label_cells(table, columns[0])
        # A comma may be part of a label, so it separates only where nothing else does.
        separator = _BARS if any(re.search(r"[|;]", spell(c)) for c in cells) else _COMMAS
        typed = _resolve_commas([_split(cell, separator) for cell in cells], cells, known)
    spelling = _unify_spellings(table, [label for row in typed for label in row or ()], known)
    return [
        None if row is None else list(dict.fromkeys(map(spelling.__getitem__, row)))
        for row in typed
    ]


def typed_classes(table: Table, column: str) -> dict[str, Cell]:
    """Each class that the file holds as a number or a boolean, with that value."""
    return {
        _as_label(cell): cell
        for cell in table.column(column)
        if isinstance(cell, int | float) and math.isfinite(cell)
    }


def is_marked(cell: Cell) -> bool:
    """Whether a cell of a 0/1 column says that its label applies."""
    return label_key(cell) in _YES


def holds_marks(cells: Iterable[Cell]) -> bool:
    """Whether these filled cells could be those of a 0/1 column."""
    return set(map(label_key, cells)) <= _YES | _NO


def marks_for(labels: Sequence[str], columns: Sequence[str]) -> list[int]:
    """The 0/1 cell of each column, for a row with these labels."""
    keys = set(map(name_key, labels))
    return [int(name_key(column) in keys) for column in columns]


def split_at_hashes(text: str) -> list[str]:
    """Split labels joined by #. "a#b" gives "a" and "b", and "C##Java" gives "C#" and "Java"."""
    return _HASH.split(clean(text))


def lists_labels(cell: Cell, labels: Sequence[str]) -> bool:
    """Whether the cell holds exactly these labels, under any of the separators."""
    readings = (_split(cell, separator) or () for separator in (_BARS, _COMMAS, _EITHER))
    return any(set(map(label_key, each)) == set(map(label_key, labels)) for each in readings)


def names_class(cell: Cell, keys: set[str]) -> bool:
    """Whether the cell is, or lists, one of the classes that have these `label_key`s."""
    parts = unpack(cell) or _split(cell, f"{_EITHER}|{_HASH.pattern}") or ()
    return not keys.isdisjoint(map(label_key, [cell, *parts]))


def join_labels(labels: Sequence[str]) -> str:
    """The cell that `label_sets` reads as these labels."""
    return "|".join(labels) or NO_LABEL


def check_classes(
    table: Table, column: str, labels: Sequence[str | None], known: Iterable[str]
) -> None:
    """Before training on `labels`: refuse ids and free text, and point out likely mistakes."""
    counts = Counter(label for label in labels if label is not None)
    rows, subject = counts.total(), f"The column {quote(column)} of {table.name}"
    # A round of suggestions may well hold one row each of many classes that are already known.
    if rows >= 20 and len(counts.keys() - set(known)) > 0.9 * rows:
        words = sum(len(label.split()) for label in counts) / len(counts)
        advice = ", or use --task generate to learn to write it" if words > 3 else ""
        if all(re.fullmatch(r"[-+\d.,]+", label) for label in counts):
            advice = ", or use --task regress if these are quantities"
        raise InputError(
            f"{subject} looks like {'free text' if words > 3 else 'an id'}, not like labels: it "
            f"has {len(counts):,} different values in {rows:,} rows. {table.list_columns()} "
            f"Choose another with --label{advice}."
        )
    check_class_count(table, column, len(counts))
    if several := [label for label in counts if _holds_several(label, counts)]:
        notify(
            f"{subject} has cells such as {quote(several[0])}, each read as one class. "
            "If they hold several labels, use --task multilabel."
        )
    if column in counts and len(counts) > 2:
        notify(f"{subject} is named like one of its labels. Add a header if the file has none.")


def check_class_count(table: Table, column: str, classes: int) -> None:
    if classes > MAX_CLASSES:
        raise InputError(
            f"The column {quote(column)} of {table.name} has {classes:,} different labels, and "
            f"the limit is {MAX_CLASSES:,}. Merge the rare ones, or choose another with --label."
        )


def _holds_several(label: str, labels: Counter[str]) -> bool:
    parts = [part.strip() for part in re.split(f",|{_HASH.pattern}", label)]
    listed = len(parts) > 1 and any(part in labels for part in parts)
    return listed or bool(unpack(label) or re.search(r"\w\s*[|;]\s*\w", label))


def _as_label(cell: Cell) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else spell(cell)


def label_key(label: Cell) -> str:
    """A key that is equal for two spellings of one label.

    It ignores case, spacing and a final full stop. 1.0 is 1, because pandas saves whole numbers
    that way in a column with blanks.
    """
    return re.sub(r"^(-?\d+)[.,]0$|(?<=\w{2})\.$", r"\1", fold(_as_label(label)))


def _unify_spellings(table: Table, labels: list[str], known: Iterable[str]) -> dict[str, str]:
    """Map each label as typed to the one spelling that is used for it."""
    variants: dict[str, Counter[str]] = defaultdict(Counter)
    for label, rows in Counter(labels).items():
        variants[label_key(label)][label] = rows
    known = list(known)
    preferred = {label_key(label): label for label in known}
    spelling, merges = {}, []
    for key, typed in variants.items():
        commonest = max(typed, key=lambda label: (typed[label], label == fold(label)))
        chosen = preferred.get(key, " ".join(clean(commonest).split()))
        for label, rows in typed.items():
            spelling[label] = label if label in known else chosen
            if label != spelling[label] and (len(typed) > 1 or clean(label) != chosen):
                merges.append(f'"{label[:60]}" as {quote(chosen)} ({count(rows, "row")})')
    if merges:
        notify(f"{table.name} spells some labels in several ways. Read {listing(merges)}.")
    return spelling


def _split(cell: Cell, separator: str) -> list[str] | None:
    text = clean(_as_label(cell))
    if isinstance(cell, list):
        parts = [_as_label(item) for item in cell]
    elif not text:
        return None
    elif text.startswith("[") and text.endswith("]"):
        parts = split_bracketed(text)
    else:
        parts = re.split(separator, text)
    labels = [clean(part) for part in parts if clean(part)]
    return [] if len(labels) == 1 and fold(labels[0]) in _NONE else labels


def _resolve_commas(
    rows: list[list[str] | None], cells: list[Cell], known: Sequence[str]
) -> list[list[str] | None]:
    """Keep a known label with a comma whole, and split "a, b" if a and b also occur alone."""
    whole = set(map(label_key, known))
    alone = whole | {label_key(label) for row in rows for label in row or ()}

    def parts(label: str) -> list[str]:
        pieces = [piece.strip() for piece in label.split(",")]
        is_list = label_key(label) not in whole and alone.issuperset(map(label_key, pieces))
        return pieces if is_list else [label]

    rows = [
        [clean(cell)] if row and label_key(cell) in whole else row
        for row, cell in zip(rows, cells, strict=True)
    ]
    return [row and [part for label in row for part in parts(label)] for row in rows]


def _marked_labels(table: Table, columns: Sequence[str]) -> list[list[str] | None]:
    """Read 0/1 columns. A row of blanks is not labelled, and in any other row a blank is a 0."""
    rows: list[list[str] | None] = [None] * len(table)
    for name in columns:
        for index, cell in enumerate(label_cells(table, name)):
            if cell is None:
                continue
            mark = label_key(cell)
            if mark not in _YES and mark not in _NO:
                raise InputError(
                    f"{table.where(index)}: the column {quote(name)} holds {quote(cell)}. With "
                    "several --label columns, each holds 1 where its label applies and 0 where not."
                )
            rows[index] = (rows[index] or []) + ([name] if mark in _YES else [])
    return rows
