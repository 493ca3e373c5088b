"""Filling a label column: the user's labels stay, and the other rows get the model's."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from simplextune.app.tables import Table
from simplextune.app.tables.cells import Cell, is_blank, quote, spell
from simplextune.app.workflow import sources
from simplextune.app.workflow.label_columns import plain_labels
from simplextune.app.workflow.model_info import Columns
from simplextune.app.workflow.sources import LabelSource, SourceColumns
from simplextune.errors import count, listing, notify
from simplextune.tasks import Task, Text, text_hash


@dataclass
class Filler:
    """Fills one file, a chunk at a time.

    Attributes
    ----------
    counts : Counter
        The number of labels that were "kept", "copied" from a later training file, "filled" in by
        the model, and left alone because their source is "unknown" or the user "declined" them.
    """

    columns: Columns
    names: SourceColumns
    kind: type[Task]
    counts: Counter[str] = field(default_factory=Counter)
    _disagreements: list[str] = field(default_factory=list)

    def fill(
        self, table: Table, texts: Sequence[Text | None], predictions: Sequence[Any]
    ) -> tuple[Table, list[bool]]:
        """The filled table, and for each row whether its label was left for the model to fill."""
        label = self.columns.label
        table = table.with_blank_columns(label)
        found = sources.label_sources(table, label, self.kind)
        later_labels = list(map(self._later_label, texts))
        self._compare(table, found, later_labels)

        names = [*label, self.names.source, self.names.record]
        table = table.with_blank_columns(names)
        rows = [list(row) for row in zip(*map(table.column, names), strict=True)]
        rows = list(map(self._fill_row, rows, found, later_labels, predictions))
        is_open = [
            source in (LabelSource.NONE, LabelSource.MODEL) and later is None
            for source, later in zip(found, later_labels, strict=True)
        ]
        cells = {name: [row[index] for row in rows] for index, name in enumerate(names)}
        return table.with_columns(cells), is_open

    def with_checked_column(self, table: Table, is_open: Sequence[bool]) -> Table:
        """Add the `COL_checked` column, and clear old marks in the rows that the model filled."""
        name = self.names.checked
        marks = zip(table.with_blank_columns([name]).column(name), is_open, strict=True)
        cells = [None if new and sources.is_checked(mark) else mark for mark, new in marks]
        return table.with_columns({name: cells})

    def report(self, file_name: str) -> None:
        """Give notices about the labels that were left alone."""
        if unknown := self.counts["unknown"]:
            notify(
                f'Left {count(unknown, "label")} marked "model" unchanged: with nothing in '
                f"{quote(self.names.record)}, a correction cannot be told from a model's label. "
                f'Set {self.names.source} to "user" where a label is yours, and clear the other '
                "labels to have them filled again."
            )
        if declined := self.counts["declined"]:
            notify(f'Did not fill {count(declined, "row")} whose answer is "ignore" or "reject".')
        if self._disagreements:
            notify(
                f"Kept the label of {count(len(self._disagreements), 'row')} of {file_name} that a "
                f"later training file labels differently: {listing(self._disagreements, 20)}. "
                "Where that file is right, correct the output before you use it or train on it."
            )

    def _fill_row(
        self, row: list[Cell], found: LabelSource, later: Any, prediction: Any
    ) -> list[Cell]:
        """The new values of a row's label cells, its source cell and its as-filled cell."""
        *cells, source, record = row
        if found is LabelSource.DECLINED:
            self.counts["declined"] += 1
            return row
        if found is LabelSource.UNKNOWN:
            self.counts["unknown"] += 1
            return [*cells, source or sources.MODEL, record]
        if found is LabelSource.USER:
            self.counts["kept"] += 1
            is_note = not is_blank(source) and not sources.says_model(source)
            return row if is_note else [*cells, sources.USER, None]
        if later is not None:
            self.counts["copied"] += 1
            return [*self.columns.label_cells(later), sources.USER, None]
        if prediction is not None:
            self.counts["filled"] += 1
            cells = self.columns.label_cells(prediction)
            record = spell(cells[0]) if self.columns.indicator_length else None
            return [*cells, sources.MODEL, record or self.columns.prediction_cell(prediction)]
        # An earlier model's label is removed, because this model does not confirm it.
        is_stale = found is LabelSource.MODEL or sources.says_model(source)
        return [None] * len(row) if is_stale else row

    def _later_label(self, text: Text | None) -> Any:
        if text is None or not self.columns.later_labels:
            return None
        return self.columns.later_labels.get(text_hash(text))

    def _compare(self, table: Table, found: list[LabelSource], later_labels: list[Any]) -> None:
        """Record the rows whose kept label differs from the one in a later training file."""
        if not self.columns.later_labels:
            return
        label = self.columns.label
        rows = zip(*map(plain_labels(table, label, self.kind).column, label), strict=True)
        for line, cells, source, later in zip(table.lines, rows, found, later_labels, strict=True):
            stays = source in (LabelSource.USER, LabelSource.UNKNOWN)
            if stays and later is not None and not sources.holds(cells, later, label):
                cell = self.columns.prediction_cell(later)
                self._disagreements.append(f"{quote(cell)} for {table.origin.unit} {line}")
