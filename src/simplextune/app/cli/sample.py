"""`simplextune sample`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from simplextune.app.cli import options
from simplextune.app.cli.terminal import say
from simplextune.errors import count, listing

if TYPE_CHECKING:
    from simplextune.app.parsing.options import DataOptions


@options.reads_data()
def sample(
    reading: "DataOptions",
    data: options.Data,
    size: Annotated[
        int | None, Option("-n", metavar="N", min=1, help="How many rows to draw, if not 100.")
    ] = None,
    output: options.Output = None,
    seed: Annotated[
        int | None, Option(metavar="N", min=0, help="Another seed draws other rows.")
    ] = None,
    model: options.OptionalModel = None,
    sentiment: Annotated[
        bool, Option("--sentiment", help="Also ask for the sentiment of each category.")
    ] = False,
    force: options.Force = False,
    verbatim: options.Verbatim = False,
) -> None:
    """Draw random rows of DATA to label, as an audit for summarize."""
    from simplextune.app.cli.destination import Destination
    from simplextune.app.tables.cells import quote

    destination = Destination.checked(output, data, force, verbatim)

    from simplextune.app.parsing.model_info import ModelInfo
    from simplextune.app.workflow.sampling import draw_sample

    info = None if model is None else ModelInfo.read(model)
    table = reading.read(data, info.column_names if info else ())
    typed = {name: x for name, x in {"size": size, "seed": seed}.items() if x is not None}
    form = draw_sample(table, reading, info=info, sentiment=sentiment, **typed)
    destination.write_form(form.table, **form.layout)
    say(
        f"Wrote {count(len(form.table), 'random row')} to {destination.name}. Fill in "
        f"{listing(map(quote, form.label))} in every row, and give the file to summarize with "
        "--audit. Do not train on it before that."
    )
    for line in form.advice:
        say(line)
