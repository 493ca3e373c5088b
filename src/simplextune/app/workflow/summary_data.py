"""The rows of a summary, from one file or several: their groups, and whose label each one has.

Nothing here needs the model, so a mistake in a file or an audit is reported before it is loaded.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, combinations
from typing import Any, Self

import numpy as np

from simplextune.app.parsing import selection
from simplextune.app.parsing.labels import names_in
from simplextune.app.parsing.model_info import ModelInfo
from simplextune.app.parsing.options import DataOptions
from simplextune.app.parsing.sheet import Sheet, distinct_labels
from simplextune.app.parsing.sources import SourceColumns
from simplextune.app.tables import Table
from simplextune.app.tables.cells import is_blank, quote
from simplextune.app.workflow.audit_checks import (
    check_not_trained_on,
    find_strata,
    overlaps_beyond_chance,
)
from simplextune.app.workflow.audits import Audit, named_apart
from simplextune.app.workflow.grouping import group_files, month_groupings
from simplextune.app.workflow.predicting import later_labels
from simplextune.app.workflow.sampling import row_ids
from simplextune.audit.figures import Grouping
from simplextune.audit.threshold import USUAL_TARGET
from simplextune.errors import InputError, collect_notices, count, notify
from simplextune.tasks import Text, text_hash


@dataclass
class Disagreement:
    """A row that has different labels in different files. Each counts equally in the figures."""

    place: str
    text: Text
    labels: dict[str, Any]  # by the file's name


@dataclass
class SummaryData:
    """The rows that the shares are of, and the user's labels for some of them.

    Attributes
    ----------
    sheets, audits
        One for each file.
    places : (rows, 2)
        Each row's index in `sheets`, and in that sheet.
    labels : dict
        Each labelled row's label, or several if they disagree.
    sentiments : dict or None
        Likewise its sentiments by category, where each category has one. None if not asked for.
    audited, known, strata
        As in `ScoredRows`. `stratum_names` has the file or the month that each stratum is.
    drawn
        The rows of the audits, also those that are known.
    known_sentiments
        The known rows whose sentiments are in the file too.
    atypical
        Non-answers, and rows whose label corrects or confirms a model's.
    """

    sheets: list[Sheet]
    audits: list[Audit]
    places: np.ndarray
    texts: list[Text]
    labels: dict[int, list[Any]]
    sentiments: dict[int, list[dict[str, str]]] | None
    audited: np.ndarray
    known: np.ndarray
    drawn: np.ndarray
    known_sentiments: np.ndarray
    atypical: np.ndarray
    trained_on: np.ndarray
    strata: np.ndarray
    stratum_names: list[str]
    non_answers: int
    disagreements: list[Disagreement]
    groupings: list[Grouping] = field(default_factory=list)
    target_accuracy: float = USUAL_TARGET

    @classmethod
    def of(
        cls,
        files: Sequence[tuple[Sheet, Audit]],
        by: Sequence[str] = (),
        target_accuracy: float = USUAL_TARGET,
        sentiment: bool = False,
    ) -> Self:
        """From each file with its own audit, which may be empty. `by` may name "file"."""
        tables, audits = named_apart([sheet.table for sheet, _ in files]), [x for _, x in files]
        sheets = [replace(sheet, table=x) for (sheet, _), x in zip(files, tables, strict=True)]
        _check_distinct(sheets)
        kept = list(map(_counted_rows, sheets, audits))
        groupings = group_files([x.table.take(y) for x, y in zip(sheets, kept, strict=True)], by)
        starts, parts = np.cumsum([0, *map(len, kept)]).tolist(), []
        for index, rows in enumerate(map(slice, starts, starts[1:])):
            own = [each.within(rows) for each in groupings]
            parts.append(_of_file(sheets[index], audits[index], kept[index], own, sentiment))

        def joined(name: str) -> list[Any]:
            return list(chain.from_iterable(getattr(part, name) for part in parts))

        def by_row(name: str) -> dict[int, Any]:
            pairs = zip(starts, (getattr(part, name) for part in parts), strict=False)
            return {start + row: x for start, each in pairs for row, x in each.items()}

        firsts = np.cumsum([0, *(len(part.stratum_names) for part in parts)])
        masks = ("audited", "known", "drawn", "known_sentiments", "atypical", "trained_on")
        return cls(
            **{x: np.concatenate([getattr(part, x) for part in parts]) for x in masks},
            sheets=sheets,
            audits=audits,
            places=np.concatenate([np.add(x.places, [i, 0]) for i, x in enumerate(parts)]),
            texts=joined("texts"),
            labels=by_row("labels"),
            sentiments=by_row("sentiments") if sentiment else None,
            strata=np.concatenate([x.strata + firsts[i] for i, x in enumerate(parts)]),
            stratum_names=joined("stratum_names"),
            non_answers=sum(part.non_answers for part in parts),
            disagreements=joined("disagreements"),
            groupings=groupings,
            target_accuracy=target_accuracy,
        )

    @property
    def teacher(self) -> dict[Text, Any]:
        return {x: y for sheet in self.sheets for x, y in sheet.teacher_answers().items()}

    @cached_property
    def ids(self) -> list[list[str]]:
        """The `row_ids` of each sheet."""
        return [row_ids(sheet.table) for sheet in self.sheets]

    def check_ids(self, ids: Iterable[str]) -> None:
        for each in ids:
            if not any(each in own for own in self.ids):
                raise InputError(
                    f"No row has the id {quote(each)}. Give it as the report does, such as "
                    f"{quote(self.ids[0][0])}."
                )

    @property
    def has_audit_sheets(self) -> bool:
        return any(audit.from_files for audit in self.audits)


def read_for_summary(info: ModelInfo, table: Table, options: DataOptions) -> Sheet:
    """The table as `predict --fill` would read it, with the labels from later training files."""
    info.task.check_has_head("An audit")
    selection.columns_for_model(table, options, info)  # It says which column holds the texts.
    with collect_notices():  # These would speak of a column to write.
        columns = selection.columns_to_fill(table, options, info)
    sheet = Sheet.for_model(table, options, info, columns)
    return sheet.with_labels({x: y for x, y in later_labels(sheet).items() if sheet.is_open(x)})


def _check_distinct(sheets: Sequence[Sheet]) -> None:
    """An export often starts from the first month again. A row is known by its id and its text."""
    if len(sheets) < 2:
        return
    rows = [{x for x in zip(row_ids(s.table), s.texts, strict=True) if x[1]} for s in sheets]
    for (one, ours), (other, theirs) in combinations(zip(sheets, rows, strict=True), 2):
        if both := len(ours & theirs):
            fact = f"{one.table.name} and {other.table.name} have {count(both, 'row')} in common"
            if both > min(len(ours), len(theirs)) / 2:
                raise InputError(
                    f"{fact}, which would count twice. Give only the longer file, with the audits "
                    "of both, or remove those rows from one."
                )
            notify(f"{fact}, with the same id and text. Each counts in both.")


def _counted_rows(sheet: Sheet, audit: Audit) -> list[int]:
    """The rows that have a text which is an answer, or which the audit gives a category."""
    name, present = sheet.table.name, [row for row, x in enumerate(sheet.texts) if x is not None]
    if not (rows := [row for row in present if not sheet.no_answer[row] or row in audit.answers]):
        lack = "an answer" if present else "a text"
        raise InputError(f"No row of {name} has {lack}. Choose another column with --text.")
    if empty := len(sheet) - len(present):
        notify(f"Left out {count(empty, 'row')} with no text in {name}.")
    return rows


def _of_file(
    sheet: Sheet, audit: Audit, rows: list[int], groupings: list[Grouping], sentiment: bool
) -> SummaryData:
    table, kept = sheet.table, sheet.table.take(rows)
    texts = [text for row in rows if (text := sheet.texts[row]) is not None]
    strata, names = np.zeros(len(rows), int), [""]
    drawn = np.isin(rows, list(audit.answers))
    known = np.array([sheet.labels[row] is not None for row in rows])
    trained_on = np.zeros(len(rows), bool)
    if sheet.trained_on:
        trained_on[:] = [text_hash(text) in sheet.trained_on for text in texts]
    if audit.from_files:
        draws = [each[rows] for each in audit.draws(len(sheet))]
        strata, names = find_strata(draws, [*month_groupings(kept), *groupings], len(rows))
        check_not_trained_on(drawn, trained_on, strata)
        # Audited rows that the user has copied back into the file are still the audit.
        known &= trained_on | ~drawn | ~overlaps_beyond_chance(drawn, known, strata)
    # A non-answer that has a label counts under it, but stands for no other row.
    set_apart = np.isin(rows, list(sheet.set_apart))
    known |= set_apart
    if audit.answers and known[drawn].all() and not known.all():
        notify(f"Every audited row already has a label in {table.name}, so the audit adds nothing.")

    labels, sentiments, disagreements, known_sentiments = {}, {}, [], set_apart.copy()
    for index in np.flatnonzero(known | drawn).tolist():
        row = rows[index]
        own = {} if sheet.labels[row] is None else {table.name: sheet.labels[row]}
        given = own | audit.answers.get(row, {})
        labels[index] = distinct_labels(given.values()) or [sheet.set_apart[row]]
        if len(labels[index]) > 1:
            disagreements.append(Disagreement(table.where(row), texts[index], given))
        if sentiment:
            felt = {table.name: sheet.sentiments[row]} | audit.sentiment_answers.get(row, {})
            found = {name: _complete(label, felt.get(name, {})) for name, label in given.items()}
            known_sentiments[index] |= known[index] and found.get(table.name) is not None
            if complete := [each for each in found.values() if each is not None]:
                sentiments[index] = complete
            elif set_apart[index]:
                sentiments[index] = [dict.fromkeys(names_in(x), "neutral") for x in labels[index]]
    record = SourceColumns.find(kept, sheet.columns.label).record
    was_filled = [not is_blank(x) for x in kept.column(record)] if record in kept.columns else False
    return SummaryData(
        sheets=[sheet],
        audits=[audit],
        places=np.c_[np.zeros(len(rows), int), rows],
        texts=texts,
        labels=labels,
        sentiments=sentiments,
        audited=drawn & ~known,
        known=known,
        drawn=drawn,
        known_sentiments=known_sentiments,
        atypical=set_apart | was_filled,
        trained_on=trained_on,
        strata=strata,
        stratum_names=[f"{name} in {table.name}" if name else table.name for name in names],
        non_answers=len(sheet) - sheet.texts.count(None) - len(rows),
        disagreements=disagreements,
    )


def _complete(label: Any, sentiments: dict[str, str]) -> dict[str, str] | None:
    """The sentiment of each of a label's categories, or None if one has none."""
    names = names_in(label)
    return {x: sentiments[x] for x in names} if sentiments.keys() >= set(names) else None
