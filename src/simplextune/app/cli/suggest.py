"""`simplextune suggest`."""

import simplextune
from simplextune.app.cli.destination import Destination
from simplextune.app.cli.terminal import say
from simplextune.app.tables.cells import quote
from simplextune.app.workflow.model_info import ModelInfo
from simplextune.app.workflow.options import DataOptions
from simplextune.app.workflow.suggesting import prepare_suggestions, suggest
from simplextune.errors import count, listing
from simplextune.tasks import LabelSets


def run(
    model_path: str, path: str, options: DataOptions, destination: Destination, most: int
) -> None:
    """Write the rows to label next, with their label cells empty."""
    info = ModelInfo.read(model_path)
    table = options.read(path, info.column_names)
    for_xlsx = destination.name.lower().endswith((".xlsx", ".xlsm"))
    candidates = prepare_suggestions(info, table, options, for_xlsx=for_xlsx)
    form = suggest(simplextune.load(model_path), candidates, most).form

    columns = candidates.columns
    destination.write_form(
        form,
        columns.choices(info.task),
        several=info.kind is LabelSets and len(columns.label) == 1,
        as_text=columns.text_formatted(info.kind),
    )
    say(
        f"Wrote {count(len(form), 'row')} to {destination.name}. Fill in "
        f"{listing(map(quote, columns.label))}, and train again with this file after the others."
    )
    say("These rows are harder than the rest, so with them the validation score will read low.")
