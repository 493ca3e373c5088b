"""`simplextune evaluate`."""

from typing import Any

import simplextune
from simplextune.cli.terminal import say, show_json
from simplextune.cli.wording import NO_REPORT
from simplextune.errors import InputError, listing
from simplextune.labelling import selection
from simplextune.labelling.examples import Examples, labelled_examples
from simplextune.labelling.options import DataOptions
from simplextune.report.saving import check_report, save_report
from simplextune.tables.cells import quote


def run(
    model_path: str, path: str, reading: DataOptions, as_json: bool, report: str | None
) -> None:
    """Print the model's scores beside the baseline's, and what it gets wrong."""
    if report is not None:
        check_report(report, model_path, [path])
    table = reading.read(path)

    # Only now is torch imported, so that a fault in the file is reported at once.
    from simplextune.cli import findings
    from simplextune.labelling.answers import classes_of, task_of
    from simplextune.report.evidence import from_evaluation
    from simplextune.report.page import render

    model = simplextune.load(model_path)
    task = task_of(model.manifest_)
    if task == "generate" and report is not None:
        raise InputError(NO_REPORT)
    chosen = selection.for_model(table, reading, model, labelled=True)
    classes = [str(label) for label in classes_of(model.manifest_)]
    examples = labelled_examples(
        [table], chosen.text, chosen.label, task, pair=chosen.pair, classes=classes
    )
    if task == "classify" and set(classes).isdisjoint(examples.labels):
        raise InputError(
            f"The column {quote(chosen.label[0])} of {table.name} holds none of the model's "
            f"classes: {listing(classes)}. Choose another with --label."
        )
    if task == "generate":
        _evaluate_generator(model, examples, as_json)
        return

    evidence = from_evaluation(model, examples)
    trained_on = findings.warn_of_training_rows(evidence.trained_on)
    if report is not None:  # First, since the reader of stdout may go away.
        save_report(report, render(evidence, model.manifest_, model_path, [table.name]))
        say(f"Wrote the report to {report}.")
    if as_json:
        _show_json(evidence.scores, len(evidence), trained_on, evidence.frozen_scores)
    else:
        findings.show_findings(evidence)


def _evaluate_generator(model: Any, examples: Examples, as_json: bool) -> None:
    from simplextune.cli import findings
    from simplextune.report.evidence import trained_on

    seen = findings.warn_of_training_rows(trained_on(model, examples.texts))
    scores = model.evaluate(examples.texts, examples.labels)
    if as_json:
        _show_json(scores, len(examples.texts), seen, None)
    else:
        findings.show_scores(len(examples.texts), {"model": scores})
        findings.show_writing(model, examples)


def _show_json(
    scores: dict[str, float], rows: int, trained_on: int, baseline: dict[str, float] | None
) -> None:
    show_json({**scores, "rows": rows, "trained_on": trained_on, "baseline": baseline})
