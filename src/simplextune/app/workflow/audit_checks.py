"""Matching a filled audit sheet to the rows of its file, and checking that it is a valid sample.

An audit's figures hold only if its rows are a uniformly random sample of the file that the model
was not trained on. Each check here looks for a sign that they are not.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from simplextune.app.tables import Table
from simplextune.app.tables.cells import fold, is_void, quote
from simplextune.app.workflow import selection
from simplextune.app.workflow.columns import answer_columns, model_inputs
from simplextune.app.workflow.examples import user_labels
from simplextune.app.workflow.model_info import Columns, ModelInfo
from simplextune.app.workflow.options import DataOptions
from simplextune.app.workflow.sampling import how_to_give_no_label, sample_label_columns
from simplextune.errors import InputError, collect_notices, count, listing, notify
from simplextune.tasks import LabelSets, Text
from simplextune.tasks.texts import text_key

# A p-value below this is taken for a sign that the audit is not random.
_SUSPICIOUS = 0.001
# Up to this share of an audit's texts may have been edited since it was drawn.
_MOST_UNMATCHED = 0.1
_DRAW_AGAIN = "Draw an audit with simplextune sample"


def read_audit(
    sheets: Sequence[Table],
    table: Table,
    texts: list[Text],
    columns: Columns,
    info: ModelInfo,
    options: DataOptions,
) -> dict[int, Any]:
    """The audit's labels, by row of `table`, whose rows all have a text. A later sheet wins."""
    rows_of = defaultdict(list)
    # In a random order, so that an audited text with many copies favours no part of the file.
    for row in np.random.default_rng(0).permutation(len(texts)).tolist():
        rows_of[text_key(texts[row])].append(row)
    labels: dict[int, Any] = {}
    for sheet in sheets:
        own = _columns(sheet, table, columns, info, options)
        given = user_labels(sheet, own.label, info.kind, info.labels)
        rows = _match(sheet, own, table, rows_of)
        _check_sheet(sheet, own, table, rows, given, info.kind is LabelSets)
        labels |= {x: given[i] for i, x in rows.items() if x is not None and given[i] is not None}
    return labels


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


def _match(
    sheet: Table, own: Columns, table: Table, rows_of: dict[tuple[str, ...], list[int]]
) -> dict[int, int | None]:
    """For each sheet row with a text, a row of the table with that text, or None if none is left.

    Among copies of a text, it is the one whose other cells, such as an id, agree best.
    """
    shared = [
        (position, table.columns.index(table.spelling(name)))
        for position, name in enumerate(sheet.columns)
        if table.matching(name) and name not in (*own.text, *own.label)
    ]

    def agreement(index: int, row: int) -> int:
        return sum(fold(sheet.rows[index][i]) == fold(table.rows[row][j]) for i, j in shared)

    found: dict[int, int | None] = {}
    taken: set[int | None] = set()
    for index, text in enumerate(model_inputs(sheet, own.text, own.pair)):
        if text is not None:
            free = (row for row in rows_of.get(text_key(text), ()) if row not in taken)
            found[index] = max(free, key=lambda row: agreement(index, row), default=None)
            taken.add(found[index])
    return found


def _check_sheet(
    sheet: Table,
    own: Columns,
    table: Table,
    rows: dict[int, int | None],
    given: list[Any],
    label_sets: bool,
) -> None:
    foreign = [index for index, row in rows.items() if row is None]
    if len(foreign) > _MOST_UNMATCHED * len(rows):
        raise InputError(
            f"{len(foreign):,} of the {count(len(rows), 'row')} of {sheet.name} are not in "
            f"{table.name}, or not that often ({sheet.where(*foreign)}). An audit speaks only for "
            f"the file that it was drawn from. {_DRAW_AGAIN} {table.name}."
        )
    if foreign:
        notify(
            f"Left out {count(len(foreign), 'audited row')} whose text is not in {table.name}, or "
            f"not that often: {sheet.where(*foreign)}."
        )
    blank = [index for index in rows if given[index] is None]
    if len(blank) == len(rows):
        raise InputError(
            f"No row of {sheet.name} has a label of yours in the column {quote(own.label[0])}. "
            f"{_DRAW_AGAIN}, and fill it in."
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
            + (f" {how_to_give_no_label(own.label)}" if label_sets else "")
        )
    if shown := sorted(answer_columns(sheet) - {*own.text, *own.label}):
        notify(
            f"{sheet.name} shows a model's answers ({listing(map(quote, shown), 2)}), so it is not "
            "a blind audit. If its rows were picked by suggest or by you, and not at random, the "
            f"figures do not hold. {_DRAW_AGAIN}."
        )


def check_not_trained_on(audited: np.ndarray, trained_on: np.ndarray) -> None:
    """Refuse an audit that has more training rows than a random draw would. Both are masks."""
    both = int((audited & trained_on).sum())
    if both and (both > audited.sum() / 2 or overlap_is_beyond_chance(audited, trained_on)):
        raise InputError(
            f"The model was trained on {both:,} of the {count(int(audited.sum()), 'audited row')}, "
            "so the audit would flatter it. Train again without the audit, or draw a new one with "
            "simplextune sample and another --seed."
        )
    if both:
        notify(
            f"The model was trained on {both:,} of the {count(int(audited.sum()), 'audited row')}. "
            "That is no more than a random draw from this file would hold."
        )


def overlap_is_beyond_chance(audited: np.ndarray, marked: np.ndarray) -> bool:
    """Whether the audit holds far more of the marked rows than their share of the file."""
    urn = len(marked), marked.sum(), audited.sum()
    return bool(stats.hypergeom.sf((audited & marked).sum() - 1, *urn) < _SUSPICIOUS)


def warn_unless_random(audited: np.ndarray, uncertainty: np.ndarray) -> None:
    """Compare the audited rows with the others, by position and by the model's uncertainty."""
    if audited.all() or not audited.any():
        return
    signs = {
        "come from only part of the file": np.arange(len(audited)),
        "are harder or easier for the model than the rest": uncertainty,
    }
    for sign, values in signs.items():
        if stats.ks_2samp(values[audited], values[~audited], method="asymp").pvalue < _SUSPICIOUS:
            notify(
                f"The audited rows {sign}, so they do not look randomly drawn, and the figures "
                f"may not hold. {_DRAW_AGAIN}."
            )
            return
