"""Reading filled audit sheets, and matching them to their rows."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from simplextune.app.parsing import selection
from simplextune.app.parsing.columns import answer_columns, model_inputs
from simplextune.app.parsing.label_cells import join_labels
from simplextune.app.parsing.model_info import Columns, ModelInfo
from simplextune.app.parsing.options import DataOptions
from simplextune.app.parsing.sheet import Sheet, distinct_labels
from simplextune.app.parsing.sources import NO_ANSWER, is_settlement
from simplextune.app.tables import Table
from simplextune.app.tables.cells import is_void, quote
from simplextune.app.tables.table import unique_names
from simplextune.app.workflow.audit_checks import DRAW_AGAIN
from simplextune.app.workflow.coders import MOST_UNMATCHED, how_to_give_no_label, match_rows
from simplextune.app.workflow.sampling import row_ids, sample_label_columns
from simplextune.errors import InputError, collect_notices, count, listing, notify
from simplextune.tasks import LabelSets, Text
from simplextune.tasks.texts import text_key

_NO_CATEGORY = None, NO_ANSWER, [NO_ANSWER]  # what an audit may say of a non-answer


@dataclass
class Audit:
    """What the audit sheets say about a file's rows.

    Attributes
    ----------
    answers : dict
        For each audited row, its label in each sheet that has it, by the sheet's name.
    from_files : bool
        Whether the sheets came from the user, so that nothing vouches for how they were drawn.
    doubts : list of str
        Reasons why the sheets may not be a valid audit.
    sentiment_answers : dict
        Like `answers`, with the row's sentiments by category, if they were read.
    """

    answers: dict[int, dict[str, Any]] = field(default_factory=dict)
    from_files: bool = False
    doubts: list[str] = field(default_factory=list)
    sentiment_answers: dict[int, dict[str, dict[str, str]]] = field(default_factory=dict)

    @property
    def labels(self) -> dict[int, Any]:
        """The label of each row on which the sheets agree."""
        found = {row: distinct_labels(each.values()) for row, each in self.answers.items()}
        return {row: labels[0] for row, labels in found.items() if len(labels) == 1}

    @property
    def sentiments(self) -> dict[int, dict[str, str]]:
        """The sentiments of each row on which the sheets that give any agree."""
        found = {row: list(each.values()) for row, each in self.sentiment_answers.items()}
        return {row: x[0] for row, x in found.items() if x.count(x[0]) == len(x)}

    @property
    def disputed(self) -> list[int]:
        """The rows that the sheets label differently."""
        return sorted(self.answers.keys() - self.labels.keys())

    def draws(self, rows: int) -> list[np.ndarray]:
        """A mask of each sheet's rows, in a file of this many."""
        found: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(rows, bool))
        for row, answers in self.answers.items():
            for name in answers:
                found[name][row] = True
        return list(found.values())


def read_audits(
    paths: Sequence[str],
    sheet: Sheet,
    info: ModelInfo,
    options: DataOptions,
    sentiment: bool = False,
) -> Audit:
    """Read and merge the filled audit sheets of a whole file. Their order does not matter."""
    return read_audits_of([sheet], paths, info, options, sentiment)[0]


def read_audits_of(
    sheets: Sequence[Sheet],
    paths: Sequence[str],
    info: ModelInfo,
    options: DataOptions,
    sentiment: bool = False,
) -> list[Audit]:
    """The audit of each file. Each audit sheet goes to the file that has the most of its rows."""
    # `sample` writes a new file, so the worksheet and the encoding of DATA say nothing about it.
    plain = replace(options, sheet=None, encoding=None)
    forms: list[list[Table]] = [[] for _ in sheets]
    keys = [_keys(x.table, x.texts) for x in sheets] if paths and len(sheets) > 1 else []
    for path in paths:
        form, owner = plain.read_another(path, sheets[0].table), 0
        if keys:
            with collect_notices():
                columns = selection.columns_for_model(
                    form, DataOptions(options.text, options.pair), info
                )
            own = _keys(form, model_inputs(form, columns.text, columns.pair))
            owner = int(np.argmax([len(own & each) for each in keys]))
        forms[owner].append(form)
    return [
        _merge(own, sheet, info, options, sentiment) if own else Audit()
        for sheet, own in zip(sheets, forms, strict=True)
    ]


def _keys(table: Table, texts: Sequence[Text | None]) -> set[Any]:
    """Each text alone, and with its row's id, which decides between files with the same texts."""
    rows = [(x, text_key(text)) for x, text in zip(row_ids(table), texts, strict=True) if text]
    return {*rows, *(key for _, key in rows)}


def _merge(
    tables: list[Table], sheet: Sheet, info: ModelInfo, options: DataOptions, sentiment: bool
) -> Audit:
    table, forms = named_apart([sheet.table])[0], []
    # In an order of their own, with those that settle rows last.
    for each in named_apart(sorted(tables, key=lambda x: (is_settlement(x), x.name, repr(x.rows)))):
        columns = _columns(each, table, sheet.columns, info, options)
        forms.append(form := Sheet.parse(each, columns, sheet.kind, sheet.code_book))
        form.check_has_categories_of(info)
    answers: dict[int, dict[str, Any]] = defaultdict(dict)
    sentiments: dict[int, dict[str, dict[str, str]]] = defaultdict(dict)
    with collect_notices(forward=True) as doubts:
        for form in forms:
            rows = {
                index: row
                for index, row in match_rows(form, sheet).items()
                if row not in sheet.set_apart or form.labels[index] not in _NO_CATEGORY
            }
            given = {y: x for x, y in rows.items() if y is not None and form.labels[x] is not None}
            if not (settles := is_settlement(form.table)):
                _check_form(form, table, rows)
            elif undrawn := [given.pop(row) for row in sorted(given.keys() - answers.keys())]:
                notify(
                    f"Left out {count(len(undrawn), 'settled row')} that no audit has: "
                    f"{form.table.where(*undrawn)}. Give the coders' own sheets too."
                )
            for row, index in given.items():
                for whose in list(answers[row]) if settles else [form.table.name]:
                    answers[row][whose] = form.labels[index]
                    if sentiment and form.sentiments[index]:
                        sentiments[row][whose] = form.sentiments[index]
        audit = Audit(dict(sorted(answers.items())), True, sentiment_answers=dict(sentiments))
        if disputed := audit.disputed:
            cases = (f"{table.where(row)} is {spell_labels(answers[row])}" for row in disputed)
            notify(
                f"The audits disagree on {count(len(disputed), 'row')}: {listing(cases, 3)}. To "
                "settle them, fill in the sheet that simplextune agree writes, and add it with "
                "--audit."
            )
    return replace(audit, doubts=list(map(str, doubts)))


def spell_labels(labels: dict[str, Any]) -> str:
    """A row's label in each file, for a message."""
    return " and ".join(
        f"{quote(join_labels(label) if isinstance(label, list) else label)} in {name}"
        for name, label in labels.items()
    )


def named_apart(tables: Sequence[Table]) -> list[Table]:
    """The tables under their files' names, with one folder only where that tells them apart.

    A report is passed on, and the rest of a path may name its owner.
    """
    paths = [re.split(r"[\\/]", table.name) for table in tables]
    names = [path[-1] for path in paths]
    names = unique_names(["/".join(x[-min(names.count(x[-1]), 2) :]) for x in paths])
    return [
        replace(x, origin=replace(x.origin, name=y)) for x, y in zip(tables, names, strict=True)
    ]


def _columns(
    sheet: Table, table: Table, columns: Columns, info: ModelInfo, options: DataOptions
) -> Columns:
    """The sheet's text columns, and the first likely label column that has anything in it."""
    present = [name for name in columns.text if sheet.matching(name)]
    named = DataOptions(present if present == columns.text else None, columns.pair)
    with collect_notices():
        found = selection.columns_for_model(sheet, named, info)
    of_sample = sample_label_columns(table, columns.text, columns.pair)
    obvious = sample_label_columns(sheet, found.text, found.pair)
    candidates = [options.label] if options.label else [of_sample, columns.label, obvious]
    if not (candidates := [x for x in candidates if x != [columns.teacher]]):
        raise InputError(f"{quote(columns.teacher)} has a teacher's answers, and not your labels.")
    for names in candidates:
        own = [sheet.spelling(name) for name in names]
        if all(x in sheet.columns for x in own) and any(
            not is_void(cell) for name in own for cell in sheet.column(name)
        ):
            return found.model_copy(update={"label": own})
    empty = next((names[0] for names in candidates if sheet.matching(names[0])), candidates[0][0])
    raise InputError(
        f"No row of {sheet.name} has a label. Fill in the column {quote(empty)} and "
        "save the file, or choose another column with --label."
    )


def _check_form(form: Sheet, table: Table, rows: dict[int, int | None]) -> None:
    sheet, own = form.table, form.columns
    foreign = [index for index, row in rows.items() if row is None]
    if len(foreign) > MOST_UNMATCHED * len(rows):
        raise InputError(
            f"{len(foreign):,} of the {count(len(rows), 'row')} of {sheet.name} are not in "
            f"{table.name}, or not that often ({sheet.where(*foreign)}). An audit speaks only for "
            "the file that it was drawn from, so give summarize that file too. "
            f"{DRAW_AGAIN} {table.name}."
        )
    if foreign:
        notify(
            f"Left out {count(len(foreign), 'audited row')} whose text is not in {table.name}, or "
            f"not that often: {sheet.where(*foreign)}."
        )
    blank = [index for index in rows if form.labels[index] is None]
    if len(blank) == len(rows):
        raise InputError(
            f"No row of {sheet.name} has a label of yours in the column {quote(own.label[0])}. "
            f"{DRAW_AGAIN}, and fill it in."
        )
    if blank:
        stopped_early = blank == list(rows)[-len(blank) :]
        notify(
            f"{len(blank):,} of the {count(len(rows), 'audited row')} are blank, and are left out "
            f"({sheet.where(*blank)}). "
            + (
                "They are the last rows, so the audit is only smaller, unless you sorted the sheet."
                if stopped_early
                else "If they are the hard ones, the figures are biased. Label them all."
            )
            + (f" {how_to_give_no_label(own.label)}" if form.kind is LabelSets else "")
        )
    if shown := sorted(answer_columns(sheet) - {*own.text, *own.label}):
        notify(
            f"{sheet.name} shows a model's answers ({listing(map(quote, shown), 2)}), so it is not "
            "a blind audit. If its rows were picked by suggest or by you, and not at random, the "
            f"figures do not hold. {DRAW_AGAIN}."
        )
