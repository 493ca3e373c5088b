"""`simplextune agree`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from simplextune.app.cli import options
from simplextune.app.cli.terminal import say, show, show_json, show_table
from simplextune.errors import InputError, count, listing

if TYPE_CHECKING:
    from simplextune.app.parsing.options import DataOptions
    from simplextune.app.workflow.agreement import Agreement, Score


@options.reads_data()
def agree(
    reading: "DataOptions",
    files: Annotated[
        list[str], Argument(metavar="FILE FILE", help="Each coder's sheet of the same rows.")
    ],
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="FILE", help="Write the disagreements, to be settled."),
    ] = None,
    as_json: options.Json = False,
    model: options.OptionalModel = None,
    classes: Annotated[
        str | None,
        Option(metavar="LIST|FILE", help="A code book, so that a code and its name are one label."),
    ] = None,
    task: Annotated[
        options.TaskName | None, Option(help="The kind of label. Without it, as they suggest.")
    ] = None,
    force: options.Force = False,
    verbatim: options.Verbatim = False,
) -> None:
    """Measure how far coders agree, and with --model, how far the model agrees with them."""
    from simplextune.app.cli.destination import Destination
    from simplextune.store.files import expand

    paths = [path for name in files for path in options.matching_files(name)]
    if len({expand(path).resolve() for path in paths}) < max(len(paths), 2):
        raise InputError("Give one sheet from each coder: at least two files, and each only once.")
    if output == "-":
        raise InputError("The figures go to stdout. Give -o the name of a file.")
    destination = Destination.checked(output, paths[0], force, verbatim, paths[1:])
    tables = reading.read_all(paths)

    from simplextune.app.parsing import selection
    from simplextune.app.parsing.code_book import CodeBook
    from simplextune.app.parsing.model_info import ModelInfo
    from simplextune.app.parsing.sentiments import SENTIMENT
    from simplextune.app.tables.cells import quote
    from simplextune.app.workflow import agreement, training
    from simplextune.app.workflow.cached_model import open_cached
    from simplextune.app.workflow.coders import merge_sheets, settlement_form
    from simplextune.runtime import is_export
    from simplextune.tasks import TASKS

    book = CodeBook() if classes is None else CodeBook.parse(classes)
    if info := ModelInfo.read(model) if model else None:
        columns = selection.columns_for_model(tables[0], reading, info, labelled=True)
        sheets = training.parse_sheets(tables, columns, info.kind, info.code_book.updated(book))
    else:
        try:
            columns = selection.columns_for_training(tables, reading, book)
        except InputError:  # Beside another label column, this one is compared as its sentiments.
            without = [table.without_columns(table.matching(SENTIMENT)) for table in tables]
            columns = selection.columns_for_training(without, reading, book)
        sheets = training.parse_sheets(tables, columns, TASKS[task.value] if task else None, book)
    merged, codings, felt = merge_sheets(sheets)
    found, guesser = agreement.measure_agreement(codings, merged.kind), None
    if lone := len(merged) - found.rows:
        say(f"Left out {count(lone, 'row')} that only one coder labelled.")
    if model and info:  # This is the slow step, so the sheets are checked before it.
        loaded = open_cached(model, verbose=False)
        predictions = agreement.unseen_predictions(loaded, merged, info)
        found = agreement.measure_agreement(codings, merged.kind, predictions)
        guesser = None if info.pairs or is_export(model) else loaded
        if found.model is None:
            say("The model was trained on all of these rows, so its labels are not compared.")
    found.sentiment = agreement.sentiment_agreement(felt, merged, guesser)
    if output and len((form := settlement_form(merged, codings, felt)).table):
        destination.write_form(form.table, **form.layout)
        blank = listing(map(quote, filter(None, [*form.label, form.sentiment])))
        say(
            f"Wrote {count(len(form.table), 'row')} to settle to {destination.name}. Fill in "
            f"{blank}, and give the file beside the coders' sheets to train, or to summarize with "
            "--audit."
        )
    elif output:
        say(f"The coders agree on every row, so {output} is not written.")
    if as_json:
        show_json(found.to_json())
    else:
        _show(found)


def _show(found: "Agreement") -> None:
    show(
        f"{listing(found.coders)}: {count(found.rows, 'row')} with at least two labels, and "
        f"{count(len(found.disputed), 'disagreement')}.\n"
    )
    _show_scores(found, "rows")
    if felt := found.sentiment:
        show("\nThe sentiments, where two coders gave a row the same category:")
        _show_scores(felt, "cases")
    show("\nKrippendorff's alpha is 0 by chance and 1 at best. From 0.8 it is taken as reliable.")
    if found.categories:
        show("Go by alpha for a rare category, since leaving it out also counts as agreement.")
    if found.model:
        rows = count(found.model.rows, "row")
        show(f"The model's labels are compared with each coder's, on {rows} that it has not seen.")


def _show_scores(found: "Agreement", unit: str) -> None:
    def cells(score: "Score | None") -> list[str]:
        if score is None:
            return ["", ""]
        return [f"{score.agreement:.1%}", "" if score.alpha is None else f"{score.alpha:z.2f}"]

    model, lines = found.model, [["", unit, "agreement", "alpha", "model's agreement", "alpha"]]
    lines.append(["all", f"{found.rows:,}", *cells(found), *cells(model)])
    for name, score in sorted(found.categories.items(), key=lambda each: -each[1].rows):
        own = model and model.categories.get(name)
        lines.append([name, f"{score.rows:,}", *cells(score), *cells(own)])
    show_table(line if model else line[:4] for line in lines)
