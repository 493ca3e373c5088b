"""`simplextune summarize`."""

from typing import Annotated

from typer import Option

import simplextune
from simplextune.app.cli import options
from simplextune.app.cli.terminal import say, show_json
from simplextune.errors import InputError


def summarize(
    model: options.Model,
    data: options.Data,
    audit: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="A sheet from sample, filled in. Repeat it for several."),
    ] = None,
    by: Annotated[
        str | None, Option(metavar="COL", help="Also by each value of this column, or each month.")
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
    """Estimate each class's share of DATA, and the model's accuracy on it."""
    from dataclasses import replace

    from simplextune.app.report.saving import check_report, save_report
    from simplextune.app.workflow.options import DataOptions

    paths = [data, *(audit or ())]
    if paths.count("-") > 1:
        raise InputError("Only one file can come from stdin. Give the other by its name.")
    if report is not None:
        check_report(report, model, paths)

    from simplextune.app.workflow.model_info import ModelInfo
    from simplextune.app.workflow.summarizing import prepare_summary, summarize_file

    info, reading = (
        ModelInfo.read(model),
        DataOptions(text, pair, label, sheet, encoding, header_row),
    )
    table = reading.read(data, [*info.column_names, *filter(None, [by])])
    # `sample` writes a new file, so the sheet and the encoding of DATA say nothing about it.
    plain = replace(reading, sheet=None, encoding=None)
    audits = [plain.read_another(path, table) for path in paths[1:]]
    typed = {} if target_accuracy is None else {"target_accuracy": target_accuracy}
    prepared = prepare_summary(info, table, reading, audits=audits, by=by, **typed)

    # Everything has been checked, so torch is imported now.
    from simplextune.app.cli.summary_tables import show_summary
    from simplextune.app.report.summary_page import render_summary

    loaded = simplextune.load(model)
    summary = summarize_file(loaded, prepared)
    if report is not None:  # Save before printing, which fails on a closed pipe.
        save_report(
            report, render_summary(summary, loaded.manifest_.backbone.id, loaded.manifest_.rows)
        )
        say(f"Wrote the report to {report}.")
    if as_json:
        show_json(summary.to_json())
    else:
        show_summary(summary)
    if summary.whole.is_guess:
        say(
            "For figures that you can quote, draw an audit with simplextune sample, fill it in, "
            "and add --audit."
        )
