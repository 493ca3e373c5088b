"""The two commands of an audit: `sample` draws its rows, and `summarize` gives the figures."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from simplextune.app.cli import options
from simplextune.app.cli.terminal import say, show, show_json, show_table
from simplextune.errors import InputError, count, listing

if TYPE_CHECKING:
    from simplextune.app.parsing.options import DataOptions
    from simplextune.app.report.sentences import Sentences
    from simplextune.app.workflow.summary import Column
    from simplextune.audit.figures import Figures, Interval

_MARKS = {1: " higher *", -1: " lower *", 0: ""}
_GROUPS_ACROSS = 4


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


@options.reads_data()
def summarize(
    reading: "DataOptions",
    model: options.Model,
    data: Annotated[
        list[str],
        Argument(metavar="DATA...", help=f"{options.FORMATS} files, such as one for each month."),
    ],
    audit: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="A sheet from sample, filled in. Repeat it for several."),
    ] = None,
    by: Annotated[
        list[str] | None,
        Option(
            metavar="COL",
            help='Also by each value or month of this column, or by "file". It can repeat.',
        ),
    ] = None,
    sentiment: Annotated[
        bool, Option("--sentiment", help="Also split each category's share by sentiment.")
    ] = False,
    target_accuracy: Annotated[
        float | None,
        Option(metavar="P", help="The accuracy that unchecked rows must have, if not 0.95."),
    ] = None,
    as_json: options.Json = False,
    report: Annotated[
        list[str] | None,
        Option(
            metavar="FILE", help="Also write a page (.html) or a workbook (.xlsx). It can repeat."
        ),
    ] = None,
    skip_quote: Annotated[
        list[str] | None,
        Option(metavar="ID", help="Quote another row in place of this one. It can repeat."),
    ] = None,
) -> None:
    """Estimate each category's share of DATA, and the model's accuracy on it."""
    from simplextune.app.report.pages import check_report

    data, audit = (
        [x for y in each for x in options.matching_files(y)] for each in (data, audit or ())
    )
    paths = [*data, *audit]
    if paths.count("-") > 1:
        raise InputError("Only one file can come from stdin. Give the other by its name.")
    for path in report or ():
        check_report(path, model, paths, or_workbook=True)

    from simplextune.app.parsing.model_info import ModelInfo
    from simplextune.app.parsing.sentiments import check_has_sentiment
    from simplextune.app.workflow.audits import read_audits_of
    from simplextune.app.workflow.summary_data import SummaryData, read_for_summary
    from simplextune.audit.summary import check_target
    from simplextune.audit.threshold import USUAL_TARGET

    target = USUAL_TARGET if target_accuracy is None else target_accuracy
    check_target(target, "--target-accuracy")
    info, by = ModelInfo.read(model), by or []
    if sentiment:
        check_has_sentiment(info.task, info.pairs)
    tables = [reading.read(path, [*info.column_names, *by]) for path in data]
    sheets = [read_for_summary(info, table, reading) for table in tables]
    audits = read_audits_of(sheets, audit, info, reading, sentiment)
    prepared = SummaryData.of(list(zip(sheets, audits, strict=True)), by, target, sentiment)
    prepared.check_ids(skip_quote or ())

    from simplextune.app.report.sentences import Sentences
    from simplextune.app.report.summary_report import save_summary
    from simplextune.app.workflow.cached_model import open_cached
    from simplextune.app.workflow.summarizing import summarize_file

    loaded = open_cached(model)
    summary = summarize_file(loaded, prepared)
    summary.quotes.skipped.update(skip_quote or ())
    for path in report or ():  # Save before printing, which fails on a closed pipe.
        save_summary(path, summary, loaded.manifest_)
        say(f"Wrote the report to {path}.")
    sentences = Sentences(summary)
    if as_json:
        show_json(summary.to_json())
    else:
        _show(sentences)
    if sentences.next_audit:
        say(sentences.next_audit)
    if summary.whole.is_guess or sentences.unchecked_sentiment:
        say(
            "For figures that you can quote, draw an audit with simplextune sample"
            f"{' --sentiment' * sentiment}, fill it in, and add --audit."
        )


def _show(sentences: "Sentences") -> None:
    from simplextune.app.tables.cells import quote
    from simplextune.app.workflow.audits import spell_labels
    from simplextune.tasks.texts import Text, sides_of

    def quoted(text: Text) -> str:
        return " / ".join(map(quote, sides_of(text)))

    summary = sentences.summary
    notes = filter(None, [sentences.unchecked, sentences.unchecked_sentiment])
    show("\n".join([f"{summary.file_name}, {sentences.basis}", *notes, ""]))
    _show_means(sentences)
    if summary.sentiments:
        _show_sentiments(sentences)
    if lines := [x for x in (sentences.accuracy, sentences.threshold) if x]:
        show("\n".join(["", *lines]))
    if safe := summary.whole.auto_accept:
        show(f"To leave the others blank: predict --min-confidence {safe['min_confidence']}")
    for index in range(len(summary.breakdowns)):
        _show_groups(sentences, index)
    if summary.disagreements:
        show(f"\n{sentences.disagreements}")
        show_table([x.place, spell_labels(x.labels), quoted(x.text)] for x in summary.disagreements)
    show(f"\n{sentences.whats_new}")
    if summary.themes and not summary.novelty.is_new:
        show("The least familiar rows fall into these themes.")
    for theme in summary.themes:
        show(f"\n{theme.share:.1%} of the rows: {', '.join(theme.key_words) or 'no key words'}")
        for text in theme.examples:
            show(f"  {quoted(text)}")


def _show_groups(sentences: "Sentences", index: int) -> None:
    from simplextune.app.report.charts import charted, is_tabled_whole

    summary, groups = sentences.summary, sentences.summary.breakdowns[index].groups

    def cell(column: "Column", name: str) -> str:
        mark = _MARKS[column.direction(index, name)]
        return _with_span(sentences, column.mean(index, name), " (a guess)") + mark

    show(f"\nBy {sentences.by(index)}:")
    if not is_tabled_whole(summary, index):
        columns = charted(summary, index)
        lines = [["", "rows", "audited", *map(sentences.title, columns)]]
        for name, x in groups.items():
            lines.append([name, f"{x.rows:,}", f"{x.audited:,}", *(cell(y, name) for y in columns)])
        show_table(lines)
        if len(columns) < len(summary.outline):
            show("--json and --report FILE.xlsx have every category for these groups.")
    else:
        for name, group in groups.items():
            show(f"{name}: {_basis(sentences, group)}")
        for start in range(0, len(groups), _GROUPS_ACROSS):
            names = list(groups)[start:][:_GROUPS_ACROSS]
            lines = [["category", *names]]
            for column in [*summary.present, *summary.sentiment_columns]:
                lines.append([_indented(sentences, column), *(cell(column, x) for x in names)])
            show()
            show_table(lines)
    show(f"\n{sentences.verdict(index)}")
    for _, sentence in sentences.changes(index):
        show(f"* {sentence}")


def _basis(sentences: "Sentences", group: "Figures") -> str:
    line = f"{group.rows:,} rows, {group.audited:,} audited."
    if group.accuracy:
        line += f" Accuracy {_with_span(sentences, group.accuracy)}."
    if safe := group.auto_accept:
        line += f" {safe['share']:.0%} can go unchecked, from confidence {safe['min_confidence']}."
    return line


def _show_means(sentences: "Sentences") -> None:
    summary = sentences.summary
    labels, figures = summary.labels, summary.whole
    kind = "share" if labels else "mean"
    header = [f"{kind} (the model's guess)", ""] if figures.is_guess else [kind, "95% interval"]
    lines = [["category", *header, "rows", header[1]] if labels else header]
    for column in [*summary.outline, *summary.sentiment_columns]:
        line = [sentences.spell(column.mean()["estimate"]), sentences.span(column.mean())]
        if labels:
            rows = column.count()
            ends = "" if rows["low"] is None else f"{rows['low']:,} to {rows['high']:,}"
            line[1] = line[1] or "a guess" * (not figures.is_guess)
            line = [_indented(sentences, column), *line, f"{rows['estimate']:,}", ends]
        lines.append(line)
    show_table(lines)


def _show_sentiments(sentences: "Sentences") -> None:
    summary = sentences.summary
    basis = "the model's guess" if sentences.sentiment_is_guess else "95% interval"
    show(f"\nThe share of all rows with each category and sentiment ({basis}):")
    lines = [["category", *(column.name for column in summary.sentiment_columns)]]
    for column in summary.present:
        if parts := summary.by_sentiment(column):
            lines.append([column.name, *(_with_span(sentences, part.mean()) for part in parts)])
    show_table(lines)


def _with_span(sentences: "Sentences", mean: "Interval", otherwise: str = "") -> str:
    span = sentences.span(mean)
    return sentences.spell(mean["estimate"]) + (f" ({span})" if span else otherwise)


def _indented(sentences: "Sentences", column: "Column") -> str:
    has_parent = column.kind == "category" and column.name in sentences.summary.parent_of
    return "  " * has_parent + sentences.title(column)
