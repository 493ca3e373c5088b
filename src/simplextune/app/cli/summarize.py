"""`simplextune summarize`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

import simplextune
from simplextune.app.cli import options
from simplextune.app.cli.terminal import say, show, show_json, show_table
from simplextune.errors import InputError

if TYPE_CHECKING:
    from simplextune.app.report.summary_report import Sentences
    from simplextune.audit.figures import Breakdown, Figures

_MARKS = {1: "higher *", -1: "lower *", 0: ""}


def summarize(
    model: options.Model,
    data: options.Data,
    audit: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="A sheet from sample, filled in. Repeat it for several."),
    ] = None,
    by: Annotated[
        list[str] | None,
        Option(metavar="COL", help="Also by each value or month of this column. It can repeat."),
    ] = None,
    target_accuracy: Annotated[
        float | None,
        Option(metavar="P", help="The accuracy that unchecked rows must have, if not 0.95."),
    ] = None,
    as_json: options.Json = False,
    report: Annotated[
        str | None, Option(metavar="FILE.html", help="Also write a page to pass on or print.")
    ] = None,
    text: options.Text = None,
    pair: options.Pair = None,
    label: options.Label = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    header_row: options.HeaderRow = None,
) -> None:
    """Estimate each category's share of DATA, and the model's accuracy on it."""
    from simplextune.app.report.pages import check_report, save_report
    from simplextune.app.workflow.options import DataOptions

    paths = [data, *(audit or ())]
    if paths.count("-") > 1:
        raise InputError("Only one file can come from stdin. Give the other by its name.")
    if report is not None:
        check_report(report, model, paths)

    from simplextune.app.workflow import summarizing
    from simplextune.app.workflow.audits import read_audits
    from simplextune.app.workflow.model_info import ModelInfo
    from simplextune.audit.summary import check_target

    target = summarizing.DEFAULT_TARGET if target_accuracy is None else target_accuracy
    check_target(target, "--target-accuracy")
    info, by = ModelInfo.read(model), by or []
    reading = DataOptions(text, pair, label, sheet, encoding, header_row)
    table = reading.read(data, [*info.column_names, *by])
    parsed = summarizing.read_for_summary(info, table, reading)
    checked = read_audits(audit or [], parsed, info, reading)
    prepared = summarizing.prepare_summary(parsed, checked, by, target)

    # Everything has been checked, so torch is imported now.
    from simplextune.app.report.summary_report import Sentences, render_summary

    loaded = simplextune.load(model)
    summary = summarizing.summarize_file(loaded, prepared)
    if report is not None:  # Save before printing, which fails on a closed pipe.
        save_report(
            report, render_summary(summary, loaded.manifest_.backbone.id, loaded.manifest_.rows)
        )
        say(f"Wrote the report to {report}.")
    if as_json:
        show_json(summary.to_json())
    else:
        _show(Sentences(summary))
    if summary.whole.is_guess:
        say(
            "For figures that you can quote, draw an audit with simplextune sample, fill it in, "
            "and add --audit."
        )


def _show(sentences: "Sentences") -> None:
    from simplextune.app.tables.cells import quote
    from simplextune.app.workflow.audits import spell_labels
    from simplextune.tasks.texts import Text, sides_of

    def quoted(text: Text) -> str:
        return " / ".join(map(quote, sides_of(text)))

    summary = sentences.summary
    show("\n".join(filter(None, [f"{summary.file_name}, {sentences.basis}", sentences.unchecked])))
    show()
    _show_means(sentences, summary.whole, {})
    if lines := [x for x in (sentences.accuracy, sentences.threshold) if x]:
        show("\n".join(["", *lines]))
    if safe := summary.whole.auto_accept:
        show(f"To leave the others blank: predict --min-confidence {safe['min_confidence']}")
    for breakdown in summary.breakdowns:
        _show_groups(sentences, breakdown)
    if summary.disagreements:
        show(f"\n{sentences.disagreements}")
        show_table([x.place, spell_labels(x.labels), quoted(x.text)] for x in summary.disagreements)
    show(f"\n{sentences.whats_new}")
    for theme in summary.themes:
        show(f"\n{theme.share:.1%} of the rows: {', '.join(theme.key_words) or 'no key words'}")
        for text in theme.examples:
            show(f"  {quoted(text)}")


def _show_groups(sentences: "Sentences", breakdown: "Breakdown") -> None:
    for name, group in breakdown.groups.items():
        line = (
            f"\n{breakdown.grouping.name} {name}: {group.rows:,} rows, {group.audited:,} audited."
        )
        if found := group.accuracy:
            line += f" Accuracy {found['estimate']:.1%} ({sentences.span(found)})."
        if safe := group.auto_accept:
            line += f" {safe['share']:.0%} can go unchecked, from confidence"
            line += f" {safe['min_confidence']}."
        show(line)
        marks = {x: _MARKS[breakdown.direction(name, x)] for x in range(len(group.means))}
        _show_means(sentences, group, marks)
    show(f"\n{sentences.verdict(breakdown)}")
    for change in breakdown.changes:
        show(f"* {sentences.change(change)}")


def _show_means(sentences: "Sentences", figures: "Figures", marks: dict[int, str]) -> None:
    labels = sentences.summary.labels
    kind = "share" if labels else "mean"
    header = [f"{kind} (the model's guess)", ""] if figures.is_guess else [kind, "95% interval"]
    lines = [["category", *header, "rows", header[1], ""] if labels else [*header, ""]]
    for index in sentences.summary.order:
        mean = figures.means[index]
        line = [sentences.spell(mean["estimate"]), sentences.span(mean)]
        if labels:
            rows = figures.counts[index]
            ends = "" if figures.is_guess else f"{rows['low']:,} to {rows['high']:,}"
            line = [labels[index], *line, f"{rows['estimate']:,}", ends]
        lines.append([*line, marks.get(index, "")])
    show_table(lines)
