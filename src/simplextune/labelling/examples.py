"""The labelled rows of one or more tables, ready to train or to evaluate on."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from simplextune.errors import InputError, listing, notify
from simplextune.labelling import sources
from simplextune.labelling.columns import Text, joining_advice, model_inputs
from simplextune.labelling.labels import (
    check_class_count,
    check_classes,
    class_labels,
    label_cells,
    label_sets,
)
from simplextune.labelling.numeric import looks_numeric, numbers
from simplextune.labelling.sources import Giver
from simplextune.tables.cells import clean, count, quote
from simplextune.tables.table import Table


@dataclass
class Examples:
    """Labelled texts, each with its place in a file, and the texts that have no label."""

    texts: list[Text] = field(default_factory=list)
    labels: list[Any] = field(default_factory=list)
    places: list[str] = field(default_factory=list)
    unlabelled: list[Text] = field(default_factory=list)
    from_first_table: int = 0  # The texts are in the order of their tables.


def guess_task(tables: Sequence[Table], label: Sequence[str]) -> str:
    """Several columns are "multilabel", fractions are "regress" and the rest is "classify"."""
    cells: list[Any] = []
    for table in tables:
        givers = sources.givers(table, label, "classify")
        own = table.take(row for row, giver in enumerate(givers) if giver is Giver.PERSON)
        cells += own.column(own.find(label[0], "--label"))
    if len(label) > 1 or any(isinstance(cell, list) for cell in cells):
        return "multilabel"
    return "regress" if looks_numeric(cells) else "classify"


def labelled_examples(
    tables: Sequence[Table],
    text: Sequence[str],
    label: Sequence[str],
    task: str,
    *,
    pair: str | None = None,
    classes: Iterable[str] | None = None,
) -> Examples:
    """Gather the rows that have a text and a person's label, with a notice for the others.

    `task` is "classify", "multilabel", "regress" or "generate". For the same text, a later
    table's label wins. Give a model's `classes` to evaluate it: labels then take their spelling,
    and the checks that only matter for training are left out.
    """
    if len(label) > 1 and task != "multilabel":
        raise InputError("Several --label columns are 0/1 codes, and need --task multilabel.")
    known = dict.fromkeys(() if classes is None else classes)
    rows: list[tuple[Text, Any, str]] = []
    from_first = 0
    unlabelled: list[Text] = []
    for table in tables:
        inputs = model_inputs(table, text, pair)
        labels = _persons_labels(table, label, task, list(known))
        if task == "classify":
            if classes is None:
                check_classes(table, label[0], labels, known)
            known.update(dict.fromkeys(name for name in labels if name is not None))
        elif task == "multilabel":
            known.update(dict.fromkeys(name for names in labels for name in names or ()))
        check_class_count(table, label[0], len(known))

        if empty := [index for index, x in enumerate(inputs) if x is None]:
            skipped = f"Skipped {count(len(empty), 'row')} with no text: {table.where(*empty)}."
            advice = "" if pair else joining_advice(table.take(empty), text, label)
            notify(f"{skipped} {advice}".strip())
        new, counted = [], set(unlabelled)
        for index, (x, y) in enumerate(zip(inputs, labels, strict=True)):
            if x is not None and y is not None:
                new.append((x, y, table.where(index)))
            elif x is not None and x not in counted:
                unlabelled.append(x)
        if not new and len(tables) > 1:
            notify(
                f"{table.name} adds no labelled row. If you labelled it, check that it is saved "
                f"and that the labels are in the column {quote(label[0])}."
            )
        again = {x for x, _, _ in new}
        from_first -= sum(x in again for x, _, _ in rows[:from_first])
        from_first += len(new) if table is tables[0] else 0
        rows = _not_superseded(rows, new, table.name) + new

    if not rows:
        raise InputError(
            f"{listing(table.name for table in tables)}: no row has both a text and a label. "
            f"Fill in the column {quote(label[0])}, or choose another with --label."
        )
    if task in ("classify", "multilabel"):
        _report_conflicts(rows)
        _report_equal_numbers(known)
    if task == "classify" and classes is None:
        _report_lone_classes(rows)
    labelled = {x for x, _, _ in rows}
    xs, ys, places = map(list, zip(*rows, strict=True))
    return Examples(xs, ys, places, [x for x in unlabelled if x not in labelled], from_first)


def _persons_labels(table: Table, label: Sequence[str], task: str, known: list[str]) -> list[Any]:
    """Each row's label, or None where it has none or a model filled it in."""
    givers, source = sources.givers(table, label, task), sources.column_in(table, label)
    if unknown := givers.count(Giver.UNKNOWN):
        notify(
            f'Ignored the labels of {count(unknown, "row")} of {table.name} marked "model". With '
            f"nothing in {quote(sources.record_in(table, label))}, corrections among them cannot "
            f'be told: set {source} to "user" where a label is yours.'
        )
    if filled := givers.count(Giver.MODEL):
        notify(
            f"Ignored the labels of {count(filled, 'row')} of {table.name}: a model gave them. "
            f"To use one, correct it or clear its {source} cell."
        )
    kept = [row for row, giver in enumerate(givers) if giver in (Giver.PERSON, Giver.NOBODY)]
    own = table.take(kept)
    labels: Sequence[Any]
    if task == "classify":
        labels = class_labels(own, label[0], known)
    elif task == "multilabel":
        labels = label_sets(own, label, known)
    elif task == "regress":
        labels = numbers(own, label[0])
    else:
        labels = [clean(cell) or None for cell in label_cells(own, label[0])]
    by_row = dict(zip(kept, labels, strict=True))
    return [by_row.get(index) for index in range(len(table))]


def _comparable(label: Any) -> Any:
    return frozenset(label) if isinstance(label, list) else label


def _not_superseded(
    old: list[tuple[Text, Any, str]], new: list[tuple[Text, Any, str]], name: str
) -> list[tuple[Text, Any, str]]:
    latest = {x: _comparable(y) for x, y, _ in new}
    changed = [latest[x] != _comparable(y) for x, y, _ in old if x in latest]
    if changed:
        notify(
            f"{name} labels {count(len(changed), 'row')} of an earlier file again "
            f"({sum(changed):,} differently). Its labels are the ones used."
        )
    return [row for row in old if row[0] not in latest]


def _report_conflicts(rows: list[tuple[Text, Any, str]]) -> None:
    first: dict[Text, tuple[Any, str]] = {}
    conflicts = {}
    for x, y, place in rows:
        earlier, earlier_place = first.setdefault(x, (y, place))
        if _comparable(earlier) != _comparable(y):
            conflicts[x] = (
                f"{quote(x)} is {quote(earlier)} ({earlier_place}) and {quote(y)} ({place})"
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


def _report_lone_classes(rows: list[tuple[Text, Any, str]]) -> None:
    counts = Counter(y for _, y, _ in rows)
    if lone := [f"{quote(y)} ({place})" for _, y, place in rows if counts[y] == 1]:
        notify(f"Only one row has the label {listing(lone)}. Check for a slip, or label more rows.")
