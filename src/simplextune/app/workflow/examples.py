"""The labelled rows of one or more tables, ready to train or to evaluate on."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

from simplextune.app.tables import Table
from simplextune.app.tables.cells import clean, is_void, quote
from simplextune.app.workflow.columns import joining_advice, model_inputs
from simplextune.app.workflow.label_columns import lists_in, plain_labels, repeats_of
from simplextune.app.workflow.label_lists import indicator_length, unpack
from simplextune.app.workflow.labels import (
    check_class_count,
    check_classes,
    class_labels,
    label_cells,
    label_sets,
)
from simplextune.app.workflow.numeric import looks_numeric, numbers
from simplextune.app.workflow.sources import LabelSource, SourceColumns, label_sources
from simplextune.errors import InputError, count, listing, notify
from simplextune.tasks import Classes, LabelSets, Numbers, Task, Text
from simplextune.tasks.texts import text_key


@dataclass
class Examples:
    """Labelled texts, and the texts that have no label.

    Attributes
    ----------
    texts, labels, places : list
        Each labelled row's text, label and place in its file, such as "tickets.csv, line 12".
    unlabelled : list
    from_first_table : int
        How many of the labelled rows, which are in the order of their tables, are from the first.
    """

    texts: list[Text] = field(default_factory=list)
    labels: list[Any] = field(default_factory=list)
    places: list[str] = field(default_factory=list)
    unlabelled: list[Text] = field(default_factory=list)
    from_first_table: int = 0


class _Row(NamedTuple):
    text: Text
    key: tuple[str, ...]
    label: Any
    place: str
    table: int


def guess_task(tables: Sequence[Table], label: Sequence[str]) -> type[Task]:
    """`LabelSets` for several columns or lists, `Numbers` for fractions, and else `Classes`."""
    if len(label) > 1:
        return LabelSets
    cells: list[Any] = []
    for table in tables:
        column = table.find(label[0], "--label")
        own = table.take(_unfilled_rows(label_sources(table, label, LabelSets)))
        if indicator_length(list(map(unpack, own.column(column)))):
            return LabelSets
        cells += lists_in(own, column)
    lengths = {len(cell) for cell in cells if isinstance(cell, list)}
    if lengths - {1}:
        return LabelSets
    if looks_numeric([cell[0] if isinstance(cell, list) else cell for cell in cells]):
        return Numbers
    if lengths:
        notify(
            "Each row lists one label, so the labels are read as classes. "
            "If a text can have several, use --task multilabel."
        )
    return Classes


def labelled_examples(
    tables: Sequence[Table],
    text: Sequence[str],
    label: Sequence[str],
    kind: type[Task],
    *,
    pair: str | None = None,
    classes: Iterable[str] | None = None,
    named: Sequence[str] = (),
) -> Examples:
    """Gather the rows that have a text and the user's label, with notices about the others.

    Parameters
    ----------
    tables : sequence of Table
        For the same text, a later table's label wins.
    text, label, pair
        Column names.
    kind : type of Task
    classes : iterable of str, optional
        A model's labels, to evaluate it. Labels take their spelling, and the checks that only
        matter for training are skipped.
    named : sequence of str
        Classes that the user named for training. Labels take their spelling, and it is no error
        if no row is labelled.
    """
    if len(label) > 1 and kind is not LabelSets:
        raise InputError("Several --label columns are 0/1 codes, and need --task multilabel.")
    known = dict.fromkeys(named if classes is None else classes)
    rows: list[_Row] = []
    unlabelled: list[Text] = []
    for number, table in enumerate(tables):
        inputs = model_inputs(table, text, pair)
        labels = user_labels(table, label, kind, list(known))
        if kind is Classes:
            if classes is None:
                check_classes(table, label[0], labels, known)
            known.update(dict.fromkeys(name for name in labels if name is not None))
        elif kind is LabelSets:
            known.update(dict.fromkeys(name for names in labels for name in names or ()))
        check_class_count(table, label[0], len(known))

        if empty := [index for index, x in enumerate(inputs) if x is None]:
            skipped = f"Skipped {count(len(empty), 'row')} with no text: {table.where(*empty)}."
            advice = "" if pair else joining_advice(table.take(empty), text, label)
            notify(f"{skipped} {advice}".strip())
        new, in_earlier_tables = [], set(map(text_key, unlabelled))
        for index, (x, y) in enumerate(zip(inputs, labels, strict=True)):
            if x is not None and y is not None:
                new.append(_Row(x, text_key(x), y, table.where(index), number))
            elif x is not None and text_key(x) not in in_earlier_tables:
                unlabelled.append(x)
        if not new and len(tables) > 1 and (number or not named):
            notify(
                f"{table.name} adds no labelled row. If you labelled it, check that it is saved "
                f"and that the labels are in the column {quote(label[0])}."
            )
        rows = _not_superseded(rows, new, table.name) + new

    if not rows and not (named and unlabelled):
        advice = "To train with no labels, name the classes with --classes."
        raise InputError(
            f"{listing(table.name for table in tables)}: no row has both a text and a label. "
            f"Fill in the column {quote(label[0])}, or choose another with --label."
            + (f" {advice}" if classes is None and not named else "")
        )
    if kind.has_labels:
        _report_conflicts(rows)
        _report_equal_numbers(known)
    if kind is Classes and classes is None:
        _report_single_rows(rows, named)
    labelled = {row.key for row in rows}
    return Examples(
        texts=[row.text for row in rows],
        labels=[row.label for row in rows],
        places=[row.place for row in rows],
        unlabelled=[x for x in unlabelled if text_key(x) not in labelled],
        from_first_table=sum(row.table == 0 for row in rows),
    )


def user_labels(
    table: Table, label: Sequence[str], kind: type[Task], known: Sequence[str] = ()
) -> list[Any]:
    """Each row's label, or None if it has none or a model filled it in.

    A label that is in `known`, whatever its case and spacing, is spelled as it is there.
    """
    sources = label_sources(table, label, kind)
    _report_ignored(table, label, kind, sources)
    kept = _unfilled_rows(sources)
    own = plain_labels(table.take(kept), label, kind, known)
    labels: Sequence[Any]
    if kind is Classes:
        labels = class_labels(own, label[0], known)
    elif kind is LabelSets:
        labels = label_sets(own, label, known)
    elif kind is Numbers:
        labels = numbers(own, label[0])
    else:
        labels = [clean(cell) or None for cell in label_cells(own, label[0])]
    by_row = dict(zip(kept, labels, strict=True))
    return [by_row.get(index) for index in range(len(table))]


def _unfilled_rows(sources: list[LabelSource]) -> list[int]:
    filled = (LabelSource.MODEL, LabelSource.UNKNOWN)
    return [row for row, source in enumerate(sources) if source not in filled]


def _report_ignored(
    table: Table, label: Sequence[str], kind: type[Task], sources: list[LabelSource]
) -> None:
    names = SourceColumns.find(table, label)
    if unknown := sources.count(LabelSource.UNKNOWN):
        notify(
            f'Ignored the labels of {count(unknown, "row")} of {table.name} marked "model". With '
            f"nothing in {quote(names.record)}, corrections among them cannot "
            f'be told: set {names.source} to "user" where a label is yours.'
        )
    if filled := sources.count(LabelSource.MODEL):
        how = f'type "yes" in its {names.checked}'
        how = how if names.checked in table.columns else f"clear its {names.source}"
        notify(
            f"Ignored the labels of {count(filled, 'row')} of {table.name}: a model gave them. "
            f"To use one, correct it or {how} cell."
        )
    if declined := sources.count(LabelSource.DECLINED):
        notify(
            f"Ignored the labels of {count(declined, 'row')} of {table.name} whose answer is "
            '"ignore" or "reject".'
        )
    repeats = repeats_of(table, table.find(label[0], "--label")) if kind is Classes else []
    if used := [name for name in repeats if not all(map(is_void, table.column(name)))]:
        notify(
            f"Ignored the column {quote(used[0])} of {table.name}. "
            "If it holds more labels, use --task multilabel."
        )


def _comparable(label: Any) -> Any:
    return frozenset(label) if isinstance(label, list) else label


def _not_superseded(old: list[_Row], new: list[_Row], name: str) -> list[_Row]:
    latest = {row.key: _comparable(row.label) for row in new}
    changed = [latest[row.key] != _comparable(row.label) for row in old if row.key in latest]
    if changed:
        notify(
            f"{name} labels {count(len(changed), 'row')} of an earlier file again "
            f"({sum(changed):,} differently). Its labels are the ones used."
        )
    return [row for row in old if row.key not in latest]


def _report_conflicts(rows: list[_Row]) -> None:
    first: dict[tuple[str, ...], _Row] = {}
    conflicts = {}
    for row in rows:
        earlier = first.setdefault(row.key, row)
        if _comparable(earlier.label) != _comparable(row.label):
            conflicts[row.key] = (
                f"{quote(row.text)} is {quote(earlier.label)} ({earlier.place}) and "
                f"{quote(row.label)} ({row.place})"
            )
    if conflicts:
        notify(
            f"Found {count(len(conflicts), 'text')} under different labels, and kept every row: "
            f"{listing(conflicts.values(), 3)}."
        )


def _report_equal_numbers(classes: Iterable[str]) -> None:
    by_value = defaultdict(list)
    for name in classes:
        if re.fullmatch(r"[+-]?\d+(\.\d+)?", name):
            by_value[Decimal(name)].append(quote(name))
    if equal := [" and ".join(names) for names in by_value.values() if len(names) > 1]:
        notify(
            f"Kept {listing(equal)} as different labels. If a spreadsheet dropped the zeros, "
            "format the column as text and type them again."
        )


def _report_single_rows(rows: list[_Row], named: Sequence[str]) -> None:
    """A label that only one row has may be a typing mistake, unless the user named that class."""
    counts = Counter(row.label for row in rows)
    single = [row for row in rows if counts[row.label] == 1 and row.label not in named]
    if found := [f"{quote(row.label)} ({row.place})" for row in single]:
        notify(
            f"Only one row has the label {listing(found)}. Check for a slip, or label more rows."
        )
