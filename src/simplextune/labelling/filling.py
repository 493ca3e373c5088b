"""`predict --fill`: the user's labels stay, and the blanks get the model's."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from simplextune.errors import listing, notify
from simplextune.labelling import sources
from simplextune.labelling.answers import Answer, label_cell
from simplextune.labelling.selection import Columns
from simplextune.labelling.sources import Giver
from simplextune.tables import Table, is_blank
from simplextune.tables.cells import Cell, count, quote
from simplextune.tasks.texts import text_hash


@dataclass
class Filler:
    """Fills a file a chunk at a time, and then says what it did."""

    chosen: Columns
    task: str
    _tally: Counter[str] = field(default_factory=Counter)
    _disputed: list[str] = field(default_factory=list)

    def filled(self, table: Table, texts: list[Any], answers: list[Answer]) -> Table:
        """The table with its labels, each label's source, and a record of those filled in."""
        label = self.chosen.label
        names = [*label, sources.column_in(table, label), sources.record_in(table, label)]
        table = table.with_blank_columns(names)
        rows = [list(row) for row in zip(*map(table.column, names), strict=True)]
        for index, giver in enumerate(sources.givers(table, label, self.task)):
            *cells, source, _ = rows[index]
            later, predicted = self._given_later(texts[index]), answers[index].label
            if giver in (Giver.PERSON, Giver.UNKNOWN):
                self._tally["kept" if giver is Giver.PERSON else "unknown"] += 1
                if later is not None and not sources.holds(cells, later, label):
                    place = f"{table.origin.unit} {table.lines[index]}"
                    self._disputed.append(f"{quote(label_cell(later, {}))} for {place}")
                if giver is Giver.PERSON and (is_blank(source) or sources.says_model(source)):
                    rows[index] = [*cells, sources.USER, None]
            elif later is not None:
                self._tally["carried"] += 1
                rows[index] = [*self._cells(later), sources.USER, None]
            elif predicted is not None:
                self._tally["filled"] += 1
                record = label_cell(predicted, self.chosen.typed_classes)
                rows[index] = [*self._cells(predicted), sources.MODEL, record]
            elif sources.says_model(source):
                rows[index] = [None] * len(names)  # This model does not back the earlier one.
        return table.with_columns({name: [row[i] for row in rows] for i, name in enumerate(names)})

    def summarise(self, table: Table) -> None:
        tally = self._tally
        carried = f", copied {tally['carried']:,} from your later files" if tally["carried"] else ""
        notify(f"Kept {count(tally['kept'], 'label')}{carried} and filled in {tally['filled']:,}.")
        if tally["unknown"]:
            record = quote(sources.record_in(table, self.chosen.label))
            source = sources.column_in(table, self.chosen.label)
            notify(
                f'Left {count(tally["unknown"], "label")} marked "model" unchanged: with nothing '
                f"in {record}, a correction cannot be told from a model's label. Set "
                f'{source} to "user" where a label is yours, and clear the other labels '
                "to have them filled again."
            )
        if self._disputed:
            notify(
                f"Kept the label of {count(len(self._disputed), 'row')} of {table.name} that a "
                f"later training file labels differently: {listing(self._disputed, 20)}. Where "
                "that file is right, correct the output before you use it or train on it."
            )

    def _given_later(self, text: Any) -> Any:
        if text is None or not self.chosen.later_labels:
            return None
        return self.chosen.later_labels.get(text_hash(text))

    def _cells(self, label: Any) -> list[Cell]:
        if len(self.chosen.label) == 1:
            return [label_cell(label, self.chosen.typed_classes)]
        return [*sources.marks(label, self.chosen.label)]
