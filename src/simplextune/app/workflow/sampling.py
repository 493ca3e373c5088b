"""Drawing a uniform random sample of rows, for the user to label without seeing predictions."""

import re
from collections.abc import Sequence

import numpy as np

from simplextune.app.parsing import questions, selection
from simplextune.app.parsing.columns import choose_columns, model_inputs
from simplextune.app.parsing.label_cells import label_key
from simplextune.app.parsing.model_info import Columns, ModelInfo
from simplextune.app.parsing.options import DataOptions
from simplextune.app.parsing.sentiments import check_has_sentiment
from simplextune.app.parsing.sources import SourceColumns
from simplextune.app.tables import Table
from simplextune.app.tables.cells import Cell, clean, is_void
from simplextune.app.tables.names import LABEL_NAMES, name_key
from simplextune.app.workflow.coders import Form, blind_form
from simplextune.errors import InputError, collect_notices, count, notify

DEFAULT_ROWS = 100
_MOST_CHOICES = 200
# Mixed into the seed, so that the draw is unrelated to any other that used the same number.
_STREAM = 1_806_341
# A row's own id, and not a person's: a report must not print an "NHS number" or a "Customer ID".
_ROW_ID = re.compile(
    r"(row|record|response|submission|ticket|issue|workitem|case|comment|review|feedback|message)?"
    r"(id|uuid|key|ref|reference|no\.?|nr\.?|number|#)"
)


def draw_sample(
    table: Table,
    options: DataOptions,
    size: int = DEFAULT_ROWS,
    seed: int = 0,
    info: ModelInfo | None = None,
    sentiment: bool = False,
) -> Form:
    """Draw `size` of the rows that have a text, without replacement and in a random order.

    With the same seed, a larger sample starts with the rows of a smaller one. `info` gives the
    columns and the dropdown of a model, which are otherwise found from the table. With `sentiment`,
    the form asks for that too.
    """
    if info is not None:
        info.task.check_has_head("An audit")
        if sentiment:
            check_has_sentiment(info.task, info.pairs)
    columns = selection.columns_to_fill(table, options, info) if info else _columns(table, options)
    texts = model_inputs(table, columns.text, columns.pair)
    present = [row for row, text in enumerate(texts) if text is not None]
    if not present:
        raise InputError(f"No row of {table.name} has a text. Choose another column with --text.")
    if size > len(present):
        notify(f"{table.name} has only {count(len(present), 'row')} with a text, so all are taken.")
    rows = np.random.default_rng([seed, _STREAM]).permutation(present)[:size].tolist()

    layout = (
        columns.form(info.kind, info.labels)
        if info
        else {"choices": _choices(table, columns.label)}
    )
    form = Form(blind_form(table, columns, rows), columns.label, layout)
    return form.with_sentiment() if sentiment else form


def row_ids(table: Table) -> list[str]:
    """What finds each row again: its cell in a column of ids, or else its place, as "line 12"."""
    column = next((x for x in table.columns if _ROW_ID.fullmatch(name_key(x))), None)
    cells = map(clean, table.column(column)) if column else [""] * len(table)
    return [x or f"{table.origin.unit} {line}" for x, line in zip(cells, table.lines, strict=True)]


def sample_label_columns(table: Table, texts: Sequence[str], pair: str | None) -> list[str]:
    """The label column for a sample of this table, when neither the user nor a model names one.

    This is a column that `--fill` filled, has a usual label name, or is mostly blank. A full column
    with another name, such as "region", is not used. The fallback is a column called "label".
    """
    if own := questions.own_label_column(table, texts):
        return [own]
    others, new = (
        questions.columns_of_others(table, texts),
        questions.new_label_column(table, texts),
    )
    names = [name for name in table.columns if name not in others]
    for name in names:
        if table.matching(SourceColumns.find(table, [name]).record):
            return [name]
    usual = [name for name in names if name_key(name) in LABEL_NAMES[0] | LABEL_NAMES[1]]
    try:
        with collect_notices():
            label = choose_columns(table, texts, (), [pair or "", *others])[1]
    except InputError:
        return usual[:1] or [new]
    is_open = sum(map(is_void, table.column(label[0]))) > len(table) / 2
    return label if label[0] in usual or is_open else [new]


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
