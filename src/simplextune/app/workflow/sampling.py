"""Drawing a uniform random sample of rows, for the user to label without seeing predictions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simplextune.app.tables import Table
from simplextune.app.tables.cells import Cell, is_void, quote
from simplextune.app.tables.names import LABEL_NAMES, name_key
from simplextune.app.workflow import selection
from simplextune.app.workflow.columns import answer_columns, choose_columns, model_inputs
from simplextune.app.workflow.label_cells import NO_LABEL, label_key
from simplextune.app.workflow.model_info import Columns, ModelInfo
from simplextune.app.workflow.options import DataOptions
from simplextune.app.workflow.sources import SourceColumns
from simplextune.errors import InputError, collect_notices, count, notify
from simplextune.tasks import Generation, LabelSets

DEFAULT_ROWS = 100
NOT_FOR_TEXT = "An audit is for a model of categories or numbers, and this one writes text."
_MOST_CHOICES = 200
# Mixed into the seed, so that the draw is unrelated to any other that used the same number.
_STREAM = 1_806_341


@dataclass
class Sample:
    """The drawn rows' indices, and those rows with an empty label and no prediction.

    `choices`, `several` and `text_formatted` are the arguments of `write_form`.
    """

    rows: list[int]
    form: Table
    columns: Columns
    choices: dict[str, Sequence[Cell]]
    several: bool
    text_formatted: list[str]


def draw_sample(
    table: Table,
    options: DataOptions,
    size: int = DEFAULT_ROWS,
    seed: int = 0,
    info: ModelInfo | None = None,
) -> Sample:
    """Draw `size` of the rows that have a text, without replacement and in a random order.

    With the same seed, a larger sample starts with the rows of a smaller one. `info` gives the
    columns and the dropdown of a model, which are otherwise found from the table.
    """
    if info is not None and info.kind is Generation:
        raise InputError(NOT_FOR_TEXT)
    columns = selection.columns_to_fill(table, options, info) if info else _columns(table, options)
    texts = model_inputs(table, columns.text, columns.pair)
    present = [row for row, text in enumerate(texts) if text is not None]
    if not present:
        raise InputError(f"No row of {table.name} has a text. Choose another column with --text.")
    if size > len(present):
        notify(f"{table.name} has only {count(len(present), 'row')} with a text, so all are taken.")
    rows = np.random.default_rng([seed, _STREAM]).permutation(present)[:size].tolist()

    hidden = {*answer_columns(table), *table.matching(columns.teacher or "")}
    hidden -= {*columns.text, columns.pair, *columns.label}
    blank = {name: [None] * len(rows) for name in columns.label}
    form = table.take(rows).without_columns(hidden).with_columns(blank)
    if info is None:
        return Sample(rows, form, columns, _choices(table, columns.label), False, [])
    several = info.kind is LabelSets and len(columns.label) == 1
    return Sample(
        rows, form, columns, columns.choices(info.task), several, columns.text_formatted(info.kind)
    )


def how_to_give_no_label(label: Sequence[str]) -> str:
    """For label sets, where dropping the rows that were left empty would inflate every share."""
    return f"Where no label applies, type {quote(NO_LABEL) if len(label) == 1 else 0}."


def sample_label_columns(table: Table, texts: Sequence[str], pair: str | None) -> list[str]:
    """The label column for a sample of this table, when neither the user nor a model names one.

    This is a column that `--fill` filled, has a usual label name, or is mostly blank. A full column
    with another name, such as "region", is not used. The fallback is a column called "label".
    """
    for name in table.columns:
        if table.matching(SourceColumns.find(table, [name]).record):
            return [name]
    try:
        with collect_notices():
            label = choose_columns(table, texts, (), [pair or ""])[1]
    except InputError:
        usual = [x for x in table.columns if name_key(x) in LABEL_NAMES[0] | LABEL_NAMES[1]]
        return usual[:1] or [table.spelling(selection.DEFAULT_LABEL)]
    is_usual = name_key(label[0]) in LABEL_NAMES[0] | LABEL_NAMES[1]
    is_open = sum(map(is_void, table.column(label[0]))) > len(table) / 2
    return label if is_usual or is_open else [table.spelling(selection.DEFAULT_LABEL)]


def _columns(table: Table, options: DataOptions) -> Columns:
    columns = selection.text_columns(table, options)
    if not columns.label:
        columns.label = sample_label_columns(table, columns.text, columns.pair)
    return columns


def _choices(table: Table, label: list[str]) -> dict[str, Sequence[Cell]]:
    """The dropdown values: the table's existing labels, or 0 and 1 for several label columns."""
    if len(label) > 1:
        return dict.fromkeys(label, (0, 1))
    cells = table.column(label[0]) if label[0] in table.columns else []
    seen = {label_key(cell): cell for cell in reversed(cells) if not is_void(cell)}
    is_short_list = len(seen) <= _MOST_CHOICES and all(
        isinstance(cell, str) and "|" not in cell for cell in seen.values()
    )
    return {label[0]: [seen[key] for key in sorted(seen)] if is_short_list else []}
