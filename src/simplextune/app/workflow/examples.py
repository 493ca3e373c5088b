"""The labelled rows of one or more sheets, ready to train or to evaluate on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from simplextune.app.parsing import selection
from simplextune.app.parsing.columns import joining_advice
from simplextune.app.parsing.model_info import ModelInfo
from simplextune.app.parsing.options import DataOptions
from simplextune.app.parsing.sheet import Sheet, is_same_label
from simplextune.app.parsing.sources import LabelSource, SourceColumns, is_settlement
from simplextune.app.tables import Table
from simplextune.app.tables.cells import quote
from simplextune.errors import InputError, count, listing, notify
from simplextune.tasks import Text
from simplextune.tasks.texts import text_key


@dataclass
class Examples:
    """Labelled texts, and the texts that have no label.

    Attributes
    ----------
    texts, labels, places : list
        Each labelled row's text, label and place in its file, such as "tickets.csv, line 12".
    unlabelled : list
    non_answers : int
        The number of rows with no label that are not in `unlabelled`, as they say nothing.
    from_first_table : int
        How many of the labelled rows, which are in the order of their tables, are from the first.
    """

    texts: list[Text] = field(default_factory=list)
    labels: list[Any] = field(default_factory=list)
    places: list[str] = field(default_factory=list)
    unlabelled: list[Text] = field(default_factory=list)
    non_answers: int = 0
    from_first_table: int = 0


def gather_examples(sheets: Sequence[Sheet], needs_no_labels: bool = False) -> Examples:
    """The rows that have a text and the user's label. For one text, a later sheet's label wins."""
    rows: list[tuple[Sheet, Text, Any, str]] = []
    unlabelled: list[Text] = []
    non_answers, column = 0, quote(sheets[0].columns.label[0])
    for sheet in sheets:
        _report_left_out(sheet)
        sheet.report_conflicts()
        new, in_earlier_sheets = [], set(map(text_key, unlabelled))
        for row, (text, label) in enumerate(zip(sheet.texts, sheet.labels, strict=True)):
            if text is not None and label is not None:
                new.append((sheet, text, label, sheet.table.where(row)))
            elif row in sheet.set_apart:
                non_answers += 1
            elif text is not None and text_key(text) not in in_earlier_sheets:
                unlabelled.append(text)
        if not new and len(sheets) > 1 and (sheet is not sheets[0] or not needs_no_labels):
            notify(
                f"{sheet.table.name} adds no labelled row. If you labelled it, check that it is "
                f"saved and that the labels are in the column {column}."
            )
        latest = {text_key(text): label for _, text, label, _ in new}
        again = [(y, latest[text_key(x)]) for _, x, y, _ in rows if text_key(x) in latest]
        if again:
            notify(
                f"{sheet.table.name} labels {count(len(again), 'row')} of an earlier file again "
                f"({sum(not is_same_label(*both) for both in again):,} differently). Its labels "
                "are the ones used."
            )
        replaced = set(latest)
        if is_settlement(sheet.table):
            replaced = {text_key(text) for text in sheet.texts if text is not None}
            if unsettled := len(replaced) - len(latest):
                notify(
                    f"Left out {count(unsettled, 'row')} that the coders disagree on, and that "
                    f"{sheet.table.name} does not settle."
                )
        rows = [row for row in rows if text_key(row[1]) not in replaced] + new

    if not rows and not (needs_no_labels and unlabelled):
        advice = " To train with no labels, name the categories with --classes."
        raise InputError(
            f"{listing(sheet.table.name for sheet in sheets)}: no row has both a text and a label. "
            f"Fill in the column {column}, or choose another with --label."
            + advice
            * (not sheets[0].code_book)
        )
    labelled = {text_key(text) for _, text, _, _ in rows}
    return Examples(
        texts=[text for _, text, _, _ in rows],
        labels=[label for _, _, label, _ in rows],
        places=[place for _, _, _, place in rows],
        unlabelled=[text for text in unlabelled if text_key(text) not in labelled],
        non_answers=non_answers,
        from_first_table=sum(sheet is sheets[0] for sheet, _, _, _ in rows),
    )


def rows_to_score(
    info: ModelInfo, table: Table, options: DataOptions
) -> tuple[Examples, dict[Text, Any]]:
    """The rows that the user labelled, and the answers of the model's teacher if it has one."""
    columns = selection.columns_for_model(table, options, info, labelled=True)
    sheet = Sheet.for_model(table, options, info, columns)
    examples = gather_examples([sheet])
    sheet.check_has_categories_of(info)
    return examples, sheet.teacher_answers()


def _report_left_out(sheet: Sheet) -> None:
    table, columns = sheet.table, sheet.columns
    names = SourceColumns.find(table, columns.label)
    how = f'type "yes" in its {names.checked}'
    how = how if names.checked in table.columns else f"clear its {names.source}"
    reasons = {
        LabelSource.UNKNOWN: f' marked "model". With nothing in {quote(names.record)}, corrections '
        f'among them cannot be told: set {names.source} to "user" where a label is yours.',
        LabelSource.MODEL: f": a model gave them. To use one, correct it or {how} cell.",
        LabelSource.DECLINED: ' whose answer is "ignore" or "reject".',
    }
    for source, reason in reasons.items():
        if rows := sheet.sources.count(source):
            notify(f"Ignored the labels of {count(rows, 'row')} of {table.name}{reason}")
    if empty := [row for row, text in enumerate(sheet.texts) if text is None]:
        skipped = f"Skipped {count(len(empty), 'row')} with no text: {table.where(*empty)}."
        advice = joining_advice(table.take(empty), columns.text, columns.label)
        notify(f"{skipped} {'' if columns.pair else advice}".strip())
