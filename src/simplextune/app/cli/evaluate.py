"""`simplextune evaluate`."""

from typing import TYPE_CHECKING, Any

import simplextune
from simplextune.app.cli import options
from simplextune.app.cli.terminal import say, show, show_json, show_table
from simplextune.errors import count

if TYPE_CHECKING:
    from simplextune.app.parsing.options import DataOptions
    from simplextune.app.report.evidence import Evidence
    from simplextune.app.workflow.examples import Examples

_SHOWN = 5


@options.reads_data()
def evaluate(
    reading: "DataOptions",
    model: options.Model,
    data: options.Data,
    as_json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Score a model on the labelled rows of DATA."""
    from simplextune.app.parsing.model_info import ModelInfo
    from simplextune.app.report.pages import check_report, save_report
    from simplextune.app.workflow.audit_checks import warn_if_training_rows_are_unknown
    from simplextune.app.workflow.examples import rows_to_score

    if report is not None:
        check_report(report, model, [data])
    info = ModelInfo.read(model)
    if report is not None:
        info.task.check_has_head("--report", options.INSTEAD_OF_REPORT)
    table = reading.read(data, info.column_names)
    examples, teacher = rows_to_score(info, table, reading)

    # Everything has been checked, so torch is imported now.
    from simplextune.app.report.evidence import from_evaluation, trained_on
    from simplextune.app.report.model_report import render

    loaded, rows = simplextune.load(model), len(examples.texts)
    warn_if_training_rows_are_unknown(loaded.manifest_)
    if seen := int(trained_on(loaded, examples.texts).sum()):
        say(
            f"{seen:,} of these {count(rows, 'row')} were trained on, so the scores are better "
            "than new rows would get. Evaluate on rows that were kept out of training."
        )
    evidence = from_evaluation(loaded, examples, teacher)
    scores = evidence.scores if evidence else loaded.evaluate(examples.texts, examples.labels)
    if evidence and report is not None:  # Save before printing, which fails on a closed pipe.
        save_report(report, render(evidence, loaded.manifest_, model, [table.name]))
        say(f"Wrote the report to {report}.")
    if as_json:
        baseline = evidence.frozen_scores if evidence else None
        show_json({**scores, "rows": rows, "trained_on": seen, "baseline": baseline})
    elif evidence:
        _show_findings(evidence)
    else:
        _show_scores(rows, {"model": scores})
        _show_outputs(loaded, examples)


def _show_findings(evidence: "Evidence") -> None:
    from simplextune.app.report import model_report as report
    from simplextune.app.report.wording import BASELINE
    from simplextune.app.tables.cells import quote

    found, labels = report.headline(evidence), evidence.labels
    show("\n".join([found.summary, *found.verdicts]))
    if labels and (label := report.over_predicted(evidence)):
        show(
            f"The model gives {quote(label.name)} too often: to {label.predicted:,} rows, where "
            f"{label.rows:,} have it."
        )
    show()
    _show_scores(len(evidence), {"model": evidence.scores, BASELINE: evidence.frozen_scores})
    if (matrix := evidence.confusion()) is not None:
        lines = [[f"{n:,}", labels[i], labels[j]] for i, j, n in report.mix_ups(matrix)]
        _show_list("The commonest mistakes", ["rows", "label", "prediction"], lines)
    elif labels:
        weak = [each for each in report.by_label(evidence) if each.missed or each.added]
        lines = [[x.name, f"{x.rows:,}", f"{x.missed:,}", f"{x.added:,}"] for x in weak]
        _show_list("The weakest categories", ["category", "rows", "missed", "added wrongly"], lines)
    title = "The most confident mistakes" if labels else "The largest errors"
    mistakes = report.worst_mistakes(evidence, _SHOWN)
    _show_list(
        f"{title}, where the label may be what is wrong",
        ["place", "label", "prediction", "confidence" if labels else "error", "text"],
        [[x.place, x.label, x.prediction, x.size, quote(x.text)] for x in mistakes],
    )


def _show_scores(rows: int, scores: dict[str, dict[str, float]]) -> None:
    from simplextune.tasks.metrics import format_score, metric_name

    lines = [
        [metric_name(metric), *(format_score(metric, each[metric]) for each in scores.values())]
        for metric in scores["model"]
    ]
    show_table([[count(rows, "row"), *scores], *lines])


def _show_outputs(model: Any, examples: "Examples") -> None:
    """Show the first few generated texts, since one can differ from its target and be right."""
    from simplextune.app.tables.cells import quote

    written = model.predict(examples.texts[:_SHOWN])
    rows = zip(examples.places, examples.labels, written, strict=False)
    lines = [[place, quote(target), quote(text)] for place, target, text in rows]
    _show_list("What it writes for the first rows", ["place", "label", "prediction"], lines)


def _show_list(title: str, header: list[str], lines: list[list[str]]) -> None:
    if lines:
        show(f"\n{title}:")
        show_table([header, *lines[:_SHOWN]])
