"""From a table's label columns to typed labels, and which kind of task they make.

Each kind has a `LabelColumn`. `label_cells` takes one cell apart, and `numeric` one number.
"""

import re
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice, pairwise
from typing import Any

from simplextune.app.parsing import numeric, tool_exports
from simplextune.app.parsing.code_book import CodeBook
from simplextune.app.parsing.label_cells import (
    NO_LABEL,
    Splitter,
    as_label,
    holds_marks,
    indicator,
    indicator_length,
    is_marked,
    label_key,
    unpack,
)
from simplextune.app.tables import Table
from simplextune.app.tables.cells import Cell, clean, fold, is_blank, is_void, quote
from simplextune.app.tables.names import is_for_labels, stem_of
from simplextune.errors import InputError, collect_notices, count, listing, notify
from simplextune.tasks import Classes, Generation, LabelSets, Numbers, Task
from simplextune.tasks.labels import MOST_LABELS

# Each spelling of a label that is known to exist, with its name: `CodeBook.spellings`.
Known = Mapping[str, str]

# What programs and people write for a missing value. "None" is often a real category.
_MISSING = re.compile(r"<?n[./]?a>?|nan|null|\\n|-+|\?+|\.|[(\[](blank|empty|missing|null)[)\]]")
_NONE = {NO_LABEL, "(none)"}
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{1,3}|[^\W\d]{2}\S*")


def read_labels(
    table: Table, columns: Sequence[str], kind: type[Task], known: Known | None = None
) -> list[Any]:
    """Each row's category, list of labels, number or text, or None if it is not labelled."""
    columns = [table.find(name, "--label") for name in columns]
    if len(columns) == 1:
        return LABEL_COLUMNS[kind].read(table, columns[0], known or {})
    return LABEL_COLUMNS[kind].read_marks(table, columns, known or {})


def names_in(label: Any) -> list[str]:
    """The categories of a label: its one, its several, or none if the row is not labelled."""
    return label if isinstance(label, list) else [] if label is None else [label]


def guess_kind(
    table: Table, columns: Sequence[str], known: Known | None = None, earlier: Sequence[Cell] = ()
) -> type[Task]:
    """`LabelSets` if a row has several labels, `Numbers` for quantities, and else `Classes`.

    `earlier` are the label cells of the files that are read before this one.
    """
    if len(columns) > 1:
        return LabelSets
    column, known = table.find(columns[0], "--label"), known or {}
    if indicator_length(table.column(column)):
        return LabelSets
    with collect_notices():  # Reading the labels gives them.
        cells = _cells(table, column, known)
        if _continues_in_other_columns(table, column, known):
            return LabelSets
    lengths = {len(cell) for cell in cells if isinstance(cell, list)}
    if lengths - {1}:
        return LabelSets
    cells = [cell[0] if isinstance(cell, list) else cell for cell in cells if cell is not None]
    cells += [cell for cell in earlier if not is_missing(cell)]
    if not known and numeric.are_quantities(table, column, cells):
        return Numbers
    if not lengths and (cell := Splitter(map(_text, cells), known).evidence()):
        notify(
            f"The column {quote(column)} has cells such as {quote(cell)}, so a row can have "
            "several labels. If each cell is one category, use --task classify."
        )
        return LabelSets
    if lengths:
        notify(
            "Each row lists one label, so a row has one category. "
            "If a text can have several, use --task multilabel."
        )
    return Classes


def is_missing(cell: Cell) -> bool:
    """Whether a cell is blank, a formula's error, or a word for a missing value such as "NA"."""
    return is_void(cell) or bool(_MISSING.fullmatch(label_key(cell)))


def holds_sentences(cells: Iterable[Cell]) -> bool:
    """Whether a column's first cells are free text: of several words, and seldom the same."""
    filled = list(islice((x for x in cells if isinstance(x, str) and x.strip()), 1000))
    # A script without spaces has about three characters a word.
    words = [len(_WORD.findall(text[:200])) for text in set(filled)]
    return len(words) > len(filled) / 4 and sum(words) >= 2.5 * len(words)


def more_columns(table: Table, column: str) -> list[str]:
    """The columns that hold a row's further labels: "Code 2" after "Code 1", or Jira's repeats."""
    stem = stem_of(column)
    same = table.repeats(column)
    if len(same) == 1 and is_for_labels(column):
        same = [name for name in table.columns if stem_of(name) == stem]
        # A column that a model has filled in its own right answers another question.
        same = [x for x in same if x == column or not table.matching(f"{x}_as_filled")]
        if len(same) > 1 and holds_marks(x for y in same for x in table.column(y) if clean(x)):
            return []
    if same[0] != column:  # The user chose a later one, and means that one alone.
        return []
    left_of = {name: left for left, name in pairwise(table.columns) if not is_for_labels(left)}
    follow = (x in left_of and holds_sentences(table.column(left_of[x])) for x in same)
    if len(same) > 1 and all(follow):
        return []  # Each is for a question of its own.
    saved = re.compile(rf"{re.escape(column)} \(\d+\)")  # How a repeat is written to JSON.
    return [name for name in table.columns if name in same[1:] or saved.fullmatch(name)]


def _continues_in_other_columns(table: Table, column: str, known: Known) -> bool:
    """Whether `more_columns` hold further labels, and not a second opinion or a second level."""
    names = [column, *more_columns(table, column)]
    if len(names) == 1:
        return False
    rows = zip(*(_cells(table, name, known) for name in names), strict=True)
    keys = [[label_key(cell) for cell in row if cell is not None] for row in rows]
    keys = [row for row in keys if row]
    if any(len(set(row)) < len(row) for row in keys):
        return False
    firsts, others = {row[0] for row in keys}, {key for row in keys for key in row[1:]}
    return bool(others) and (any(len(row) == 1 for row in keys) or not firsts.isdisjoint(others))


class LabelColumn(ABC):
    """How a table holds one kind of label."""

    @abstractmethod
    def read(self, table: Table, column: str, known: Known) -> list[Any]:
        """Each row's label, or None."""

    def read_marks(self, table: Table, columns: Sequence[str], known: Known) -> list[Any]:
        """The same from a 0/1 column for each category."""
        raise InputError("Several --label columns are 0/1 codes, and need --task multilabel.")

    def read_with(self, table: Table, column: str) -> list[str]:
        """The other columns that are part of a row's label."""
        return []

    def style(self, cells: list[Cell], code_book: CodeBook) -> dict[str, Any]:
        """The fields of `Columns` that write labels as these cells do."""
        return {}

    def check(self, table: Table, column: str, labels: Sequence[Any], known: Known) -> None:  # noqa: B027
        """Refuse labels that cannot be trained on."""


class _ClassColumn(LabelColumn):
    def read(self, table: Table, column: str, known: Known) -> list[Any]:
        rows = [None if x is None else [as_label(x)] for x in _single_cells(table, column, known)]
        if used := _used(table, more_columns(table, column)):
            notify(
                f"Ignored the column {quote(used[0])} of {table.name}. "
                "If it holds more labels, use --task multilabel."
            )
        return [row and row[0] for row in _spelled(table, rows, known)]

    def style(self, cells: list[Cell], code_book: CodeBook) -> dict[str, Any]:
        written = code_book.written_like(cells)
        return {} if written is None else {"typed_classes": written}

    def check(self, table: Table, column: str, labels: Sequence[Any], known: Known) -> None:
        check_categories(table, column, labels, known)


class _LabelSetColumn(_ClassColumn):
    def read(self, table: Table, column: str, known: Known) -> list[list[str] | None]:
        """[] means that no label applies."""
        names = [column, *_used(table, more_columns(table, column))]
        if len(names) > 1:
            notify(
                f"A row's labels are read from {listing(map(quote, names))}. "
                "For the first alone, use --task classify."
            )
        columns = [_cells(table, name, known, several=True) for name in names]
        texts = [_text(x) for cells in columns for x in cells if not isinstance(x, list | None)]
        splitter = Splitter(texts, known)
        split = {text: splitter.split(text) for text in set(texts)}
        rows: list[list[str] | None] = []
        for cells in zip(*columns, strict=True):
            lists = [x if isinstance(x, list) else split[_text(x)] for x in cells if x is not None]
            labels = [_text(label) for each in lists for label in each]
            is_none = len(labels) == 1 and fold(labels[0]) in _NONE
            rows.append([] if is_none else labels if lists else None)
        return _spelled(table, rows, known)

    def read_marks(self, table: Table, columns: Sequence[str], known: Known) -> list[Any]:
        return _spelled(table, _marked_labels(table, columns), known)

    def read_with(self, table: Table, column: str) -> list[str]:
        return more_columns(table, column)

    def style(self, cells: list[Cell], code_book: CodeBook) -> dict[str, Any]:
        length = indicator_length(cells)
        return {"indicator_length": length} if length else super().style(cells, code_book)


class _NumberColumn(LabelColumn):
    def read(self, table: Table, column: str, known: Known) -> list[float | None]:
        cells = _without(
            table, _single_cells(table, column, {}), lambda cell: fold(cell) == NO_LABEL
        )
        return numeric.numbers(table, column, cells)


class _TextColumn(LabelColumn):
    def read(self, table: Table, column: str, known: Known) -> list[str | None]:
        cells = tool_exports.exported_labels(table, column, False)
        if tool_exports.is_doccano(table):
            cells = [items[0] if len(items := unpack(x) or []) == 1 else x for x in cells]
        return [clean(cell) or None for cell in _without(table, cells, is_void)]


LABEL_COLUMNS: dict[type[Task], LabelColumn] = {
    Classes: _ClassColumn(),
    LabelSets: _LabelSetColumn(),
    Numbers: _NumberColumn(),
    Generation: _TextColumn(),
}


def _cells(table: Table, column: str, known: Known, several: bool = False) -> list[Cell]:
    """The cells, with None for a missing value, and lists and objects unpacked.

    A 0/1 list becomes the positions of its 1s, from 0.
    """
    cells = tool_exports.exported_labels(table, column, several)
    kept = set(map(label_key, known)) | ({"-"} if "+" in cells else set())
    cells = _without(table, cells, lambda cell: is_missing(cell) and label_key(cell) not in kept)
    length = indicator_length(cells)
    for row, items in enumerate(map(unpack, cells)):
        if any(isinstance(item, list | tuple | dict) for item in items or ()):
            raise InputError(
                f"{table.where(row)}: {quote(cells[row])} in the column {quote(column)} is not a "
                "list of labels. Labels must apply to a whole text, and not to spans of it."
            )
        if items and length:
            if len(marks := indicator(items) or ()) != length:
                raise InputError(
                    f"{table.where(row)}: the column {quote(column)} holds {quote(cells[row])}, "
                    f"and other rows hold a 0 or a 1 for each of {length} labels. Make them alike."
                )
            items = [str(position) for position, mark in enumerate(marks) if mark]
        cells[row] = cells[row] if items is None else items
    return cells


def _single_cells(table: Table, column: str, known: Known) -> list[Cell]:
    """The cells, with a list of one label unwrapped. A longer list stays as it was written."""
    return [
        cell if not isinstance(cell, list) else written if len(cell) > 1 else next(iter(cell), None)
        for written, cell in zip(table.column(column), _cells(table, column, known), strict=True)
    ]


def _without(table: Table, cells: list[Cell], is_gone: Callable[[Cell], bool]) -> list[Cell]:
    """The cells with None for each that is missing, and a notice about those that say something."""
    missing = [is_blank(cell) or is_gone(cell) for cell in cells]
    if rows := [row for row, cell in enumerate(cells) if missing[row] and clean(cell)]:
        words = list(dict.fromkeys(quote(cells[row]) for row in rows))
        notify(
            f"{table.where(*rows)}: {listing(words)} {'is' if len(words) == 1 else 'are'} taken as "
            "not labelled."
            + " If one is a category, list it with --classes."
            * (not is_void(cells[rows[0]]))
        )
    return [None if gone else cell for cell, gone in zip(cells, missing, strict=True)]


def _used(table: Table, columns: Iterable[str]) -> list[str]:
    return [name for name in columns if not all(map(is_void, table.column(name)))]


def _text(cell: Cell) -> str:
    return clean(as_label(cell))


def _marked_labels(table: Table, columns: Sequence[str]) -> list[list[str] | None]:
    """Read 0/1 columns. A row of blanks is not labelled, and in any other row a blank is a 0."""
    rows: list[list[str] | None] = [None] * len(table)
    for name in columns:
        for index, cell in enumerate(_cells(table, name, {}, several=True)):
            if cell is None:
                continue
            is_mark = holds_marks([cell])
            if not is_mark and not marks_own_name(table, name, [cell]):
                raise InputError(
                    f"{table.where(index)}: the column {quote(name)} holds {quote(cell)}. With "
                    "several --label columns, each holds 1 where its label applies and 0 where "
                    'not. Columns that hold names must be called "Code 1", "Code 2" and so on.'
                )
            rows[index] = (rows[index] or []) + [name] * (is_marked(cell) or not is_mark)
    return rows


def marks_own_name(table: Table, column: str, cells: Iterable[Cell]) -> bool:
    """Whether each cell names its own column, which is how surveys export a ticked option."""
    heading = fold(table.headings.get(column, ""))
    return all(fold(x) == fold(column) or heading.endswith(f"- {fold(x)}") for x in cells)


def _spelled(table: Table, rows: list[list[str] | None], known: Known) -> list[list[str] | None]:
    """The rows with one spelling for each label: the known one, else the commonest."""
    variants: dict[str, Counter[str]] = defaultdict(Counter)
    for label, number in Counter(label for row in rows for label in row or ()).items():
        variants[label_key(label)][label] = number
    preferred = {label_key(spelling): spelling for spelling in known}
    names, merges = {}, []
    for key, typed in variants.items():
        commonest = max(typed, key=lambda label: (typed[label], label == fold(label)))
        chosen = preferred.get(key, " ".join(clean(commonest).split()))
        for label, number in typed.items():
            spelling = label if label in known else chosen
            names[label] = known.get(spelling, spelling)
            if label != spelling and (len(typed) > 1 or clean(label) != chosen):
                merges.append(f'"{label[:60]}" as {quote(chosen)} ({count(number, "row")})')
    if merges:
        notify(f"{table.name} spells some labels in several ways. Read {listing(merges)}.")
    return [row and list(dict.fromkeys(map(names.__getitem__, row))) for row in rows]


def check_categories(table: Table, column: str, labels: Sequence[Any], known: Known) -> None:
    """Before training on `labels`: refuse ids and free text, and point out likely mistakes."""
    counts = Counter(name for label in labels for name in names_in(label))
    rows, subject = counts.total(), f"The column {quote(column)} of {table.name}"
    # A round of suggestions may well hold one row each of many categories that are already known.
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
    if (total := len({*counts, *known.values()})) > MOST_LABELS:
        raise InputError(
            f"{subject} has {total:,} different labels, and the limit is {MOST_LABELS:,}. "
            "Merge the rare ones, or choose another with --label."
        )
    lists = (x for x in counts if unpack(x) or re.search(r"\w\s*[|;]\s*\w", x))
    if several := [label for label in lists if label not in known]:
        notify(
            f"{subject} has cells such as {quote(several[0])}, each read as one category. "
            "If they hold several labels, use --task multilabel."
        )
    if column in labels and len(counts) > 2:
        notify(f"{subject} is named like one of its labels. Add a header if the file has none.")
