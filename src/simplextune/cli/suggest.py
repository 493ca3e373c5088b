"""`simplextune suggest`."""

from typing import Any

import simplextune
from simplextune.cli.destination import Destination
from simplextune.cli.terminal import say
from simplextune.errors import InputError, collect_notices, listing
from simplextune.labelling import selection, sources
from simplextune.labelling.columns import model_inputs
from simplextune.labelling.options import DataOptions
from simplextune.labelling.selection import Columns
from simplextune.tables import Table
from simplextune.tables.cells import count, quote


def run(
    model_path: str, path: str, reading: DataOptions, destination: Destination, most: int
) -> None:
    """Write the rows to label next, with their label cells empty."""
    table = reading.read(path)

    # Only now is torch imported, so that a fault in the file is reported at once.
    from simplextune.estimators.suggesting import suggest
    from simplextune.labelling.answers import AddedColumns, answer, classes_of, task_of

    model = simplextune.load(model_path)
    if (task := task_of(model.manifest_)) == "generate":
        raise InputError("suggest needs a model of classes or numbers, and this one writes text.")
    chosen = selection.for_model(table, reading, model)
    chosen = selection.to_label(table, reading, chosen, task, classes_of(model.manifest_))
    table = table.with_blank_columns(chosen.label)
    texts = model_inputs(table, chosen.text, chosen.pair)
    open_texts = _open_texts(table, chosen, texts, task)
    open_rows = list(open_texts)
    places = suggest(model, list(open_texts.values()), most) if open_rows else []
    if not places:
        raise InputError(
            f"Every text of {table.name} has a label or was trained on, so there is nothing to "
            "suggest. Give a file with rows that are not labelled."
        )
    rows = [open_rows[place] for place in places]
    with collect_notices():  # Said above.
        answers = answer(model, [open_texts[row] for row in rows])

    # A label that still said "model" beside it would be ignored in training.
    beside = sources.column_in(table, chosen.label), sources.record_in(table, chosen.label)
    cleared = [*chosen.label, *(name for name in beside if name in table.columns)]
    picks = table.take(rows).with_columns({name: [None] * len(rows) for name in cleared})
    added = AddedColumns(picks, model.manifest_, chosen.typed_classes, probabilities=False)
    with destination.open(chosen.typed_as_text(task)) as write:
        write(picks.with_columns(added.cells(answers)))
    say(
        f"Wrote {count(len(rows), 'row')} to {destination.name}. Fill in "
        f"{listing(map(quote, chosen.label))}, and train again with this file after the others."
    )
    say("These rows are harder than the rest, so with them the validation score will read low.")


def _open_texts(table: Table, chosen: Columns, texts: list[Any], task: str) -> dict[int, Any]:
    """By row, the texts that no person has labelled, in that row or in another."""
    rows = zip(texts, sources.givers(table, chosen.label, task), strict=True)
    settled = {None, *(text for text, giver in rows if giver is sources.Giver.PERSON)}
    return {row: text for row, text in enumerate(texts) if text not in settled}
