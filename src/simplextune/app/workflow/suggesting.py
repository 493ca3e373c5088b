"""Picking the rows that are most worth labelling next, as a sheet to fill in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from simplextune.app.tables import Table
from simplextune.app.tables.cells import spell
from simplextune.app.tables.xlsx_output.values import CELL_CHARACTERS, utf16_length
from simplextune.app.workflow import selection
from simplextune.app.workflow.answers import AnswerColumns, predict_rows
from simplextune.app.workflow.columns import model_inputs
from simplextune.app.workflow.model_info import Columns, ModelInfo
from simplextune.app.workflow.options import DataOptions
from simplextune.app.workflow.results import Result, keeps_notices
from simplextune.app.workflow.sources import LabelSource, SourceColumns, label_sources, says_model
from simplextune.errors import InputError, collect_notices, count, notify
from simplextune.tasks import Generation, Text
from simplextune.tasks.texts import text_key


@dataclass
class Candidates(Result):
    """The texts that the user has not labelled, by their row's index in `table`."""

    table: Table
    columns: Columns
    texts: dict[int, Text]


@dataclass
class Suggestions(Result):
    """The indices of the picked rows, and those rows with an empty label and the model's guess."""

    rows: list[int]
    form: Table


@keeps_notices
def prepare_suggestions(
    info: ModelInfo, table: Table, options: DataOptions, *, for_xlsx: bool = False
) -> Candidates:
    """Find the rows to pick from. With `for_xlsx`, leave out those that xlsx cannot hold."""
    if info.kind is Generation:
        raise InputError("suggest needs a model of classes or numbers, and this one writes text.")
    columns = selection.columns_to_fill(table, options, info)
    table = table.with_blank_columns(columns.label)
    inputs = model_inputs(table, columns.text, columns.pair)
    texts = {row: text for row, text in enumerate(inputs) if text is not None}
    sources = label_sources(table, columns.label, info.kind)
    decided = (LabelSource.USER, LabelSource.DECLINED)
    done = {text_key(text) for row, text in texts.items() if sources[row] in decided}
    texts = {row: text for row, text in texts.items() if text_key(text) not in done}
    if for_xlsx and (too_long := [row for row in texts if _is_too_long(table.rows[row])]):
        notify(
            f"Left out {count(len(too_long), 'row')} with a cell of more than {CELL_CHARACTERS:,} "
            f"characters, which xlsx cannot hold: {table.where(*too_long)}. Write to a .csv file "
            "to include them."
        )
        texts = {row: text for row, text in texts.items() if not _is_too_long(table.rows[row])}
    if not texts:
        raise _nothing_to_suggest(table)
    return Candidates(table, columns, texts)


@keeps_notices
def suggest(model: Any, candidates: Candidates, count: int) -> Suggestions:
    """Pick up to `count` rows, skipping duplicates and texts that the model was trained on."""
    from simplextune.estimators import suggesting

    table, columns, indices = candidates.table, candidates.columns, list(candidates.texts)
    rows = [indices[i] for i in suggesting.suggest(model, list(candidates.texts.values()), count)]
    if not rows:
        raise _nothing_to_suggest(table)
    with collect_notices():  # Picking has already given any notices about these texts.
        answers = predict_rows(model, [candidates.texts[row] for row in rows])
    form = blank_form(table, rows, columns)
    added = AnswerColumns(form, model.task_, columns)
    return Suggestions(rows, form.with_columns(added.cells(answers)))


def blank_form(table: Table, rows: Sequence[int], columns: Columns) -> Table:
    """Some rows with empty label cells. Whatever is typed there counts as the user's label."""
    names = SourceColumns.find(table, columns.label)
    form, cleared = table.take(rows), list(columns.label)
    if names.record in table.columns:
        cleared.append(names.record)
        form = form.without_columns([names.checked])  # There is no filled label left to check.
    if names.source in table.columns:
        kept = [None if says_model(cell) else cell for cell in form.column(names.source)]
        form = form.with_columns({names.source: kept})
    return form.with_columns({name: [None] * len(form) for name in cleared})


def _is_too_long(row: Sequence[Any]) -> bool:
    return any(utf16_length(spell(cell)) > CELL_CHARACTERS for cell in row)


def _nothing_to_suggest(table: Table) -> InputError:
    return InputError(
        f"Every text of {table.name} has a label or was trained on, so there is nothing to "
        "suggest. Give a file with rows that are not labelled."
    )
