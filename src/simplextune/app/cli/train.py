"""`simplextune train`."""

import time
from typing import TYPE_CHECKING, Any

from simplextune.app.cli.terminal import say, show_table
from simplextune.app.cli.wording import NO_REPORT, validation_line
from simplextune.app.report.pages import check_report, save_report
from simplextune.app.workflow.options import DataOptions
from simplextune.errors import InputError, listing
from simplextune.store.files import check_writable
from simplextune.store.storage import check_destination

if TYPE_CHECKING:
    from simplextune.app.workflow.training import TrainingData


def run(
    paths: list[str],
    options: DataOptions,
    output: str,
    arguments: dict[str, Any],
    *,
    task: str | None,
    validation: str | None,
    classes: str | None,
    other_label: str | None,
    descriptions: str | None,
    report: str | None,
) -> None:
    """Train and save a model. `arguments` are the estimator arguments that the user gave."""
    start = time.monotonic()
    check_writable(output, folder=True)
    check_destination(output)
    if report is not None:
        check_report(report, output, filter(None, [*paths, validation, descriptions]))
    tables = [options.read(paths[0])]
    tables += [options.read_another(path, tables[0]) for path in paths[1:]]
    held_out = None if validation is None else options.read_another(validation, tables[0])

    # These imports take a second, so a fault in the files is reported before them.
    from simplextune.app.workflow.class_files import parse_classes
    from simplextune.app.workflow.evaluation import doubt_about_score
    from simplextune.app.workflow.training import check_has_labels, prepare_training, train
    from simplextune.tasks import TASKS, Generation

    data = prepare_training(
        tables,
        options,
        kind=TASKS[task] if task else None,
        validation=held_out,
        classes=None if classes is None else parse_classes(classes),
        other_label=other_label,
        descriptions_file=descriptions,
    )
    check_has_labels(data.kind, "--class-weight", arguments.get("class_weight"))
    check_has_labels(data.kind, "--template", arguments.get("template"))
    if report is not None and data.kind is Generation:
        raise InputError(NO_REPORT)
    if report is not None and not (data.validation or data.examples).texts:
        raise InputError("--report needs labelled rows to score the model on. Leave it out.")

    model = train(data, **arguments).model
    model.save(output)
    if report is not None:
        from simplextune.app.report.evidence import from_fit
        from simplextune.app.report.model_report import render

        names = [table.name for table in (tables if held_out is None else [held_out])]
        evidence = from_fit(model, data.examples, data.validation)
        save_report(report, render(evidence, model.manifest_, output, names))
    _summarise(model, data, time.monotonic() - start, output, report)
    if doubt := doubt_about_score(data, model.manifest_):
        say(
            f"{doubt} For a figure that you can quote, audit a random sample of your file: "
            "simplextune sample, and then simplextune summarize --audit."
        )


def _summarise(
    model: Any, data: "TrainingData", seconds: float, output: str, report: str | None
) -> None:
    rows = f"{len(data.examples.texts):,} labelled"
    if data.examples.unlabelled:
        rows += f", {len(data.examples.unlabelled):,} not labelled"
    summary = {"Rows": rows}
    if data.class_counts:
        sizes = (f"{name} ({size:,})" for name, size in data.class_counts.most_common())
        summary["Classes"] = f"{len(data.class_counts):,}: {listing(sizes, 8)}"
    summary["Validation"] = validation_line(model.manifest_.validation.model_dump())
    summary["Device"] = str(model.device_)
    summary["Time"] = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
    summary["Model"] = output
    if report is not None:
        summary["Report"] = report
    show_table(summary.items())
