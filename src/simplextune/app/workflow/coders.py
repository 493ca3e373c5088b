"""Several people's labels for the same rows: their sheets, and a sheet of what they disagree on."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import eq
from pathlib import PurePath
from typing import Any

import numpy as np

from simplextune.app.parsing import selection
from simplextune.app.parsing.columns import answer_columns
from simplextune.app.parsing.label_cells import NO_LABEL
from simplextune.app.parsing.labels import more_columns, names_in
from simplextune.app.parsing.model_info import Columns
from simplextune.app.parsing.sentiments import SENTIMENT, SENTIMENTS, sentiment_column
from simplextune.app.parsing.sheet import Sheet, distinct_labels
from simplextune.app.parsing.sources import CODED_BY, SourceColumns, filled_stems, is_settlement
from simplextune.app.tables import Table
from simplextune.app.tables.cells import fold, quote
from simplextune.errors import InputError, count, listing, notify
from simplextune.tasks.texts import text_key

# Each coder's labels by row, or sentiments by (row, category), under the coder's name.
Codings = Mapping[str, Mapping[Any, Any]]

# Up to this share of a sheet's texts may have been edited since it was handed out.
MOST_UNMATCHED = 0.1


@dataclass
class Form:
    """Rows for a person to fill in. `layout` has the other arguments of `write_form`."""

    table: Table
    label: list[str]
    layout: dict[str, Any]
    sentiment: str | None = None  # the column that asks for it

    def with_sentiment(self) -> "Form":
        column = sentiment_column(self.table, self.label)
        layout = self.layout | {"choices": {**self.layout["choices"], column: SENTIMENTS}}
        return Form(self.table.with_blank_columns([column]), self.label, layout, column)

    @property
    def advice(self) -> list[str]:
        """What its dropdowns leave unsaid."""
        has_sets = self.layout.get("several") or len(self.label) > 1
        return [how_to_give_no_label(self.label)] * bool(has_sets) + [
            f"In {quote(self.sentiment)}, give one of {listing(SENTIMENTS)}. If a row's categories "
            "differ in that, give one for each, in order: positive|negative."
        ] * bool(self.sentiment)


def how_to_give_no_label(label: Sequence[str]) -> str:
    """For label sets, where dropping the rows that were left empty would inflate every share."""
    return f"Where no label applies, type {quote(NO_LABEL) if len(label) == 1 else 0}."


def hand_out(sheet: Sheet, rows: Sequence[int]) -> Table:
    """Some rows for a colleague to label, with no label or guess in sight."""
    return blind_form(sheet.table, sheet.columns, rows)


def blind_form(table: Table, columns: Columns, rows: Sequence[int]) -> Table:
    """`hand_out`, for a table that is not parsed and may lack the label columns."""
    first = table.matching(columns.label[0])[:1]
    hidden = {*answer_columns(table), *(x for name in first for x in more_columns(table, name))}
    hidden |= {
        SourceColumns.find(table, columns.label).source,
        sentiment_column(table, columns.label),
    }
    hidden |= {name for name in table.columns if name.startswith(CODED_BY)}
    # Without their records, the labels that a model filled in elsewhere would pass for the user's.
    hidden |= {*filled_stems(table), columns.teacher or ""}
    form = table.take(rows).without_columns(hidden - {*columns.text, columns.pair, *columns.label})
    return form.with_columns({name: [None] * len(form) for name in columns.label})


def take_back(table: Table, sheet: Sheet) -> dict[int, Any]:
    """The labels in a form that was handed out, by their rows in `sheet`."""
    table = selection.match_columns(table, sheet.table, sheet.columns)
    known = sheet.code_book.including(sheet.categories)
    form = Sheet.parse(table, sheet.columns, sheet.kind, known)
    check_has_own_labels(form)
    rows = match_rows(form, sheet)
    if foreign := [index for index, row in rows.items() if row is None]:
        fault = f"{count(len(foreign), 'text')} of {table.name} not found in {sheet.table.name}"
        if len(foreign) > MOST_UNMATCHED * len(rows):
            raise InputError(f"{fault} ({table.where(*foreign)}). It may be from another file.")
        notify(f"Left out {fault}: {table.where(*foreign)}.")
    return _labels_by_row(form, rows)


def check_has_own_labels(sheet: Sheet) -> None:
    if all(label is None for label in sheet.labels):
        raise InputError(
            f"No row of {sheet.table.name} has a person's label in the column "
            f"{quote(sheet.columns.label[0])}. Fill it in and save the file."
        )


def match_rows(form: Sheet, sheet: Sheet) -> dict[int, int | None]:
    """For each of the form's texts, a row of the sheet that has it, or None if none is left.

    Among copies of a text, it is the one whose other cells, such as an id, agree best.
    """
    own = {*form.columns.text, *form.columns.label}
    shared = [name for name in form.table.columns if name not in own and sheet.table.matching(name)]
    ours, theirs = ([x.table.column(x.table.spelling(y)) for y in shared] for x in (form, sheet))
    texts = {index: text_key(text) for index, text in enumerate(form.texts) if text is not None}
    # By text, and then by the other cells, the rows that are not taken yet.
    free: dict[Any, dict[tuple, list[int]]] = {text: defaultdict(list) for text in texts.values()}
    # In a random order, so that a text with many copies favours no part of the file.
    for row in np.random.default_rng(0).permutation(len(sheet)).tolist():
        if (text := sheet.texts[row]) is not None and (key := text_key(text)) in free:
            free[key][tuple(fold(column[row]) for column in theirs)].append(row)
    cells = {index: tuple(fold(column[index]) for column in ours) for index in texts}
    found: dict[int, int | None] = dict.fromkeys(texts)
    for index in sorted(texts, key=lambda x: cells[x] not in free[texts[x]]):  # Exact ones first.
        copies, best = free[texts[index]], cells[index]
        if copies:
            if best not in copies:
                best = max(copies, key=lambda other: sum(map(eq, cells[index], other)))
            found[index] = copies[best].pop(0)
            if not copies[best]:
                del copies[best]
    return found


def merge_sheets(sheets: Sequence[Sheet]) -> tuple[Sheet, Codings, Codings]:
    """One sheet of the rows that any coder has labelled, and each one's labels and sentiments."""
    if settled := [sheet.table.name for sheet in sheets if is_settlement(sheet.table)]:
        raise InputError(
            f"{settled[0]} settles disagreements, and is no coder's own sheet. Leave it out here, "
            "and give it to train or summarize."
        )
    merged, codings, felt = sheets[0].take([]), {}, {}
    for name, sheet in zip(coder_names([x.table for x in sheets]), sheets, strict=True):
        check_has_own_labels(sheet)
        sheet = sheet.take(row for row, label in enumerate(sheet.labels) if label is not None)
        rows = match_rows(sheet, merged)
        new = [index for index, row in rows.items() if row is None]
        rows |= {index: row for row, index in enumerate(new, start=len(merged))}
        merged, codings[name] = _stacked(merged, sheet.take(new)), _labels_by_row(sheet, rows)
        given = rows.items() if sheet.kind.has_labels else ()
        felt[name] = {
            (row, x): y for index, row in given for x, y in sheet.sentiments[index].items()
        }
    return merged, codings, felt


def coder_names(tables: Sequence[Table]) -> list[str]:
    """The files' names without folder and extension, or whole where those are the same."""
    stems = [PurePath(table.name).stem for table in tables]
    return [
        x if stems.count(x) == 1 else table.name for x, table in zip(stems, tables, strict=True)
    ]


def labels_by_row(codings: Codings) -> dict[Any, list[Any]]:
    """The labels of each row that has at least two."""
    rows = defaultdict(list)
    for labels in codings.values():
        for row, label in labels.items():
            rows[row].append(label)
    return {row: labels for row, labels in sorted(rows.items()) if len(labels) > 1}


def disputed_rows(codings: Codings) -> list[Any]:
    return [row for row, given in labels_by_row(codings).items() if len(distinct_labels(given)) > 1]


def settlement_form(sheet: Sheet, codings: Codings, felt: Codings) -> Form:
    """The rows that the coders disagree on, with each one's answer and empty cells to fill in.

    Where they differ only in a sentiment, the label is filled in already.
    """
    columns, disputed, given = sheet.columns, set(disputed_rows(codings)), labels_by_row(codings)
    rows = sorted(disputed | {row for row, _ in disputed_rows(felt)})
    agreed = [columns.label_cells(None if row in disputed else given[row][0]) for row in rows]
    cells = {name: [each[index] for each in agreed] for index, name in enumerate(columns.label)}
    used = sheet.kind.categories_in(label for labels in given.values() for label in labels)
    layout = columns.form(sheet.kind, sheet.code_book.including(used).names)
    form = Form(hand_out(sheet, rows).with_columns(cells), columns.label, layout)
    form, shown = form.with_sentiment() if any(felt.values()) else form, {}
    for name, labels in codings.items():
        shown[CODED_BY + name] = [columns.prediction_cell(labels.get(row)) for row in rows]
        if own := felt[name]:
            each = ([own.get((row, x), "") for x in names_in(labels.get(row))] for row in rows)
            shown[f"{CODED_BY}{name}_{SENTIMENT}"] = [
                "|".join(filter(None, x)) or None for x in each
            ]
    return replace(form, table=form.table.with_columns(shown))


def with_settlements_after_coders(tables: Sequence[Table]) -> list[Table]:
    """The tables in their order, but with a sheet of settled rows after those that it settles."""
    columns = [CODED_BY + name for name in coder_names(tables)]

    def place(index: int) -> float:
        settled = (x + 0.5 for x, name in enumerate(columns) if name in tables[index].columns)
        return max([index, *settled])

    return [tables[index] for index in sorted(range(len(tables)), key=place)]


def _labels_by_row(form: Sheet, rows: Mapping[int, int | None]) -> dict[int, Any]:
    given = ((row, form.labels[index]) for index, row in rows.items())
    return {row: label for row, label in given if row is not None and label is not None}


def _stacked(first: Sheet, second: Sheet) -> Sheet:
    """The rows of both sheets, in the columns of the first."""
    names = [second.table.spelling(name) for name in first.table.columns]
    added = map(list, zip(*map(second.table.with_blank_columns(names).column, names), strict=True))
    rows, lines = [*first.table.rows, *added], first.table.lines + second.table.lines
    lists: dict[str, Any] = {x: getattr(first, x) + getattr(second, x) for x in Sheet.ROW_FIELDS}
    # The files' types for a column may differ.
    origin = replace(first.table.origin, arrow_types={})
    return replace(
        first, table=replace(first.table, origin=origin, rows=rows, lines=lines), **lists
    )
