"""`simplextune predict` and `simplextune suggest`."""

from collections.abc import Iterable
from contextlib import ExitStack, closing
from itertools import chain
from typing import TYPE_CHECKING, Annotated

from typer import Option

from simplextune.app.cli import options
from simplextune.app.cli.terminal import say
from simplextune.errors import InputError, count, listing

if TYPE_CHECKING:
    from simplextune.app.parsing.model_info import ModelInfo
    from simplextune.app.parsing.options import DataOptions
    from simplextune.app.parsing.sheet import Sheet
    from simplextune.app.workflow.predicting import Predictions


@options.reads_data()
def predict(
    reading: "DataOptions",
    model: options.ModelOrExport,
    data: options.Data,
    output: options.Output = None,
    fill: Annotated[
        bool, Option("--fill", help="Also fill the label column's blanks, and add label_source.")
    ] = False,
    audit: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="Fill, keeping your labels from this sheet of sample's."),
    ] = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add a column for each label's probability.")
    ] = False,
    min_confidence: Annotated[
        float | None,
        Option(metavar="P", min=0, max=1, help="Leave less confident predictions blank."),
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="Add the runner-up, the key words and what is unfamiliar.")
    ] = False,
    sentiment: Annotated[
        bool, Option("--sentiment", help="Add a guess at the sentiment for each label.")
    ] = False,
    force: options.Force = False,
    verbatim: options.Verbatim = False,
) -> None:
    """Write every row of DATA with its prediction."""
    from simplextune.app.cli.destination import Destination

    destination = Destination.checked(output, data, force, verbatim, audit or ())

    from simplextune.app.parsing import selection
    from simplextune.app.parsing.model_info import ModelInfo
    from simplextune.app.parsing.sentiments import check_has_sentiment
    from simplextune.app.parsing.sheet import Sheet
    from simplextune.app.workflow import predicting
    from simplextune.app.workflow.cached_model import open_cached
    from simplextune.progress import progress_bar
    from simplextune.runtime import is_export

    info = ModelInfo.read(model)
    wanted = predicting.Output(
        info.task, fill or bool(audit), probabilities, min_confidence, explain, sentiment
    )
    if sentiment:
        check_has_sentiment(info.task, info.pairs)
    if (explain or sentiment) and is_export(model):
        raise InputError(
            f"{'--explain' if explain else '--sentiment'} needs the saved model, and {model} is "
            "an export. Give the folder that train wrote."
        )
    with ExitStack() as stack:
        if wanted.fill:  # Whose labels a column holds, and in what form, shows only in all of it.
            first, copied = _sheet_to_fill(data, audit or [], reading, info, sentiment)
            rest: Iterable[Sheet] = ()
        else:
            chunks = stack.enter_context(closing(reading.read_chunks(data, info.column_names)))
            table, copied = next(chunks), 0
            columns = selection.columns_for_model(table, reading, info).replace(label=[])
            is_workbook = table.origin.workbook is not None  # It is in memory already.
            first = Sheet.for_model(table.whole() if is_workbook else table, reading, info, columns)
            rest = (Sheet.for_model(x, reading, info, columns) for x in chunks if not is_workbook)
        destination.check(wanted.preview(first))

        loaded = open_cached(model, verbose=False)  # now that everything is checked
        verbose = False if destination.is_screen else None
        with (
            destination.open(**wanted.formats(first)) as write,
            progress_bar("Predicting", first.table.origin.rows, verbose) as advance,
        ):
            result = predicting.predict(loaded, wanted, chain([first], rest), write, advance)
    say(f"Wrote {count(result.rows['all'], 'row')} to {destination.name}.")
    if wanted.fill:
        say(
            f"Kept {count(result.rows['kept'] - copied, 'label')}"
            + f", copied {copied:,} from your other files" * bool(copied)
            + f" and filled in {result.rows['filled']:,}."
        )
    if teacher := first.columns.teacher:
        say(
            f'The model weighed the guesses in "{teacher}", and overruled '
            f"{result.rows['disputed']:,} of them."
        )
    if sentiment:
        say(
            "The sentiments are guesses, but for any that you typed. To measure them, use "
            "simplextune sample --sentiment, and then summarize --sentiment --audit."
        )
    _summarise(result, is_export(model))


def _sheet_to_fill(
    path: str, audits: list[str], reading: "DataOptions", info: "ModelInfo", sentiment: bool
) -> tuple["Sheet", int]:
    """The file with the user's labels from its audits and later training files, and how many."""
    from simplextune.app.parsing.sheet import Sheet
    from simplextune.app.workflow.predicting import copy_labels, later_labels

    table = reading.read(path, info.column_names)
    sheet = own = Sheet.for_model(table, reading, info)
    if audits:
        from simplextune.app.workflow.audits import read_audits

        audit = read_audits(audits, sheet, info, reading, sentiment)
        sheet = copy_labels(sheet, audit.labels, "the audit")
        sheet = sheet.with_sentiments(
            {x: y for x, y in audit.sentiments.items() if not own.sentiments[x]}
        )
    sheet = copy_labels(sheet, later_labels(sheet), "a later training file")
    return sheet, own.labels.count(None) - sheet.labels.count(None)


def _summarise(result: "Predictions", from_export: bool) -> None:
    from simplextune.app.report.wording import whats_new

    rows = result.rows
    if rows["empty"]:
        say(f"{count(rows['empty'], 'row')} had no text, and got no prediction.")
    if rows["no answer"]:
        say(
            f'Marked {count(rows["no answer"], "row")} such as "n/a" as "no answer". To put such '
            "a text in a category, label it once and train again."
        )
    if rows["withheld"]:
        say(f"Left {count(rows['withheld'], 'prediction')} blank, for too low a confidence.")
    if novelty := result.novelty:
        line = whats_new(novelty, rows["read"], can_retrain=not from_export)
        say(line + " simplextune summarize shows the themes." * bool(novelty.is_new))


@options.reads_data()
def suggest(
    reading: "DataOptions",
    model: options.Model,
    data: options.Data,
    most: Annotated[int, Option("-n", metavar="N", min=1, help="How many rows to pick.")] = 20,
    output: options.Output = None,
    force: options.Force = False,
    verbatim: options.Verbatim = False,
) -> None:
    """Pick the rows of DATA that are most worth labelling next."""
    from simplextune.app.cli.destination import Destination
    from simplextune.app.tables.cells import quote

    destination = Destination.checked(output, data, force, verbatim)

    from simplextune.app.parsing.model_info import ModelInfo
    from simplextune.app.parsing.sheet import Sheet
    from simplextune.app.workflow import picking
    from simplextune.app.workflow.cached_model import open_cached

    info = ModelInfo.read(model)
    parsed = Sheet.for_model(reading.read(data, info.column_names), reading, info)
    rows = picking.open_rows(parsed, destination.name.lower().endswith((".xlsx", ".xlsm")))
    form, columns = picking.suggest(open_cached(model), parsed, rows, most), parsed.columns
    destination.write_form(form, **columns.form(info.kind, info.task.labels))
    say(
        f"Wrote {count(len(form), 'row')} to {destination.name}. Fill in "
        f"{listing(map(quote, columns.label))}, and train again with this file after the others."
    )
