"""`simplextune evaluate`."""

from typing import Any

import simplextune
from simplextune.app.cli.terminal import say, show_json
from simplextune.app.cli.wording import NO_REPORT
from simplextune.app.report.saving import check_report, save_report
from simplextune.app.workflow.evaluation import prepare_evaluation
from simplextune.app.workflow.examples import Examples
from simplextune.app.workflow.model_info import ModelInfo
from simplextune.app.workflow.options import DataOptions
from simplextune.errors import InputError
from simplextune.tasks import Generation


def run(
    model_path: str, path: str, options: DataOptions, as_json: bool, report: str | None
) -> None:
    """Print the model's scores beside the baseline's, and what it gets wrong."""
    if report is not None:
        check_report(report, model_path, [path])
    info = ModelInfo.read(model_path)
    if info.kind is Generation and report is not None:
        raise InputError(NO_REPORT)
    table = options.read(path, info.column_names)
    examples = prepare_evaluation(info, table, options).examples

    # Everything has been checked, so torch is imported now.
    from simplextune.app.cli import findings
    from simplextune.app.report.evidence import from_evaluation
    from simplextune.app.report.page import render

    model = simplextune.load(model_path)
    if info.kind is Generation:
        _evaluate_generator(model, examples, as_json)
        return

    evidence = from_evaluation(model, examples)
    trained_on = findings.warn_of_training_rows(evidence.trained_on)
    if report is not None:  # Save before printing, which fails on a closed pipe.
        save_report(report, render(evidence, model.manifest_, model_path, [table.name]))
        say(f"Wrote the report to {report}.")
    if as_json:
        _show_json(evidence.scores, len(evidence), trained_on, evidence.frozen_scores)
    else:
        findings.show_findings(evidence)


def _evaluate_generator(model: Any, examples: Examples, as_json: bool) -> None:
    from simplextune.app.cli import findings
    from simplextune.app.report.evidence import trained_on

    seen = findings.warn_of_training_rows(trained_on(model, examples.texts))
    scores = model.evaluate(examples.texts, examples.labels)
    if as_json:
        _show_json(scores, len(examples.texts), seen, None)
    else:
        findings.show_scores(len(examples.texts), {"model": scores})
        findings.show_outputs(model, examples)


def _show_json(
    scores: dict[str, float], rows: int, trained_on: int, baseline: dict[str, float] | None
) -> None:
    show_json({**scores, "rows": rows, "trained_on": trained_on, "baseline": baseline})
