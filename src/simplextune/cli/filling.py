"""`predict --fill`: the user's labels stay, and the blanks get the model's."""

from collections import Counter
from typing import Any

from simplextune.cli.answers import Answer, label_cell
from simplextune.cli.columns import Columns
from simplextune.estimators.manifest import text_hash
from simplextune.tables import Table, is_blank, sources


def filled(
    table: Table, chosen: Columns, texts: list[Any], answers: list[Answer], tally: Counter[str]
) -> Table:
    """The table with its label columns filled, and with the source of each row's label."""
    source_column = sources.column_in(table)
    names = [*chosen.label, source_column]
    table = table.with_blank_columns(names)
    rows = [list(row) for row in zip(*map(table.column, names), strict=True)]
    by_person = sources.labelled_by_person(table, chosen.label)
    for row, kept, text, answer in zip(rows, by_person, texts, answers, strict=True):
        if kept:
            tally["kept"] += 1
            if is_blank(row[-1]) or sources.says_model(row[-1]):
                row[-1] = sources.USER
        elif (given := _given_elsewhere(text, chosen)) is not None:
            tally["carried"] += 1
            row[:] = [*_cells(given, chosen), sources.USER]
        elif answer.label is not None:
            tally["filled"] += 1
            row[:] = [*_cells(answer.label, chosen), sources.MODEL]
        elif sources.says_model(row[-1]):
            row[:] = [None] * len(names)  # An earlier model's label, which this one does not back.
    return table.with_columns({name: [row[i] for row in rows] for i, name in enumerate(names)})


def _given_elsewhere(text: Any, chosen: Columns) -> Any:
    if text is None or not chosen.later_labels:
        return None
    return chosen.later_labels.get(text_hash(text))


def _cells(label: Any, chosen: Columns) -> list[Any]:
    if len(chosen.label) == 1:
        return [label_cell(label, chosen.typed_classes)]
    return [*sources.marks(label, chosen.label)]
