"""`simplextune train`."""

import time
from collections import Counter
from typing import Any

import simplextune
from simplextune.cli.terminal import say, show_table
from simplextune.cli.wording import NO_REPORT, validation_line
from simplextune.errors import InputError, listing
from simplextune.files import check_writable
from simplextune.labelling import selection
from simplextune.labelling.descriptions import read_descriptions
from simplextune.labelling.examples import Examples, guess_task, labelled_examples
from simplextune.labelling.labels import typed_classes
from simplextune.labelling.options import DataOptions
from simplextune.labelling.selection import Columns
from simplextune.report.saving import check_report, save_report
from simplextune.tables import Table
from simplextune.tables.cells import quote

_ESTIMATORS = {
    "classify": "TextClassifier",
    "multilabel": "TextClassifier",
    "regress": "TextRegressor",
    "generate": "TextGenerator",
}
_FOR_CLASSES = ("class_weight", "label_descriptions", "template")


def run(
    paths: list[str],
    reading: DataOptions,
    output: str,
    task: str | None,
    validation: str | None,
    report: str | None,
    arguments: dict[str, Any],
) -> None:
    """Train and save. `arguments` are the estimator's, but `label_descriptions` is a path."""
    start = time.monotonic()
    check_writable(output, folder=True)
    if report is not None:
        inputs = [*paths, validation, arguments.get("label_descriptions")]
        check_report(report, output, filter(None, inputs))
    tables = [reading.read(path) for path in paths]
    chosen = selection.for_training(tables[0], reading, task)
    tables[1:] = [selection.like_first(table, tables[0], chosen) for table in tables[1:]]
    task = task or _guessed_task(tables, chosen)
    _check_arguments(task, arguments, report)
    examples = labelled_examples(tables, chosen.text, chosen.label, task, pair=chosen.pair)
    classes = _count_classes(examples, task, chosen)
    extras: dict[str, Any] = {} if task == "generate" else {"unlabeled": examples.unlabelled}
    held, scored = None, tables
    if validation is not None:
        table = reading.read(validation)
        scored = [selection.like_first(table, tables[0], chosen)]
        held = labelled_examples(
            scored, chosen.text, chosen.label, task, pair=chosen.pair, classes=classes
        )
        extras["validation"] = (held.texts, held.labels)
    if (path := arguments.get("label_descriptions")) is not None:
        arguments = arguments | {"label_descriptions": read_descriptions(path, list(classes))}

    # Only now is torch imported, so that a fault in the files is reported at once.
    from simplextune.storage import check_destination

    check_destination(output)
    model = getattr(simplextune, _ESTIMATORS[task])(**arguments)
    model.fit(examples.texts, examples.labels, **extras)
    model.columns_ = _to_remember(chosen, tables, examples, task).model_dump(exclude_defaults=True)
    model.save(output)
    if report is not None:
        from simplextune.report.evidence import from_fit
        from simplextune.report.page import render

        names = [table.name for table in scored]
        save_report(report, render(from_fit(model, examples, held), model.manifest_, output, names))
    _summarise(model, examples, classes, time.monotonic() - start, output, report)


def _guessed_task(tables: list[Table], chosen: Columns) -> str:
    task = guess_task(tables, chosen.label)
    if task == "regress":
        say("The labels are read as quantities. If they are classes, use --task classify.")
    return task


def _check_arguments(task: str, arguments: dict[str, Any], report: str | None) -> None:
    if task == "generate" and report is not None:
        raise InputError(NO_REPORT)
    for name in _FOR_CLASSES:
        if name in arguments and task not in ("classify", "multilabel"):
            raise InputError(
                f"--{name.replace('_', '-')} is for classes, and the task is {task}. "
                "Leave it out, or use --task classify."
            )


def _count_classes(examples: Examples, task: str, chosen: Columns) -> Counter[str]:
    if task == "multilabel":
        return Counter(name for names in examples.labels for name in names)
    classes = Counter(examples.labels if task == "classify" else ())
    if len(classes) == 1:
        raise InputError(
            f"Every labelled row has {quote(examples.labels[0])} in the column "
            f"{quote(chosen.label[0])}. Label rows of at least two classes, or choose another "
            "column with --label."
        )
    return classes


def _to_remember(chosen: Columns, tables: list[Table], examples: Examples, task: str) -> Columns:
    from simplextune.tasks.texts import text_hash

    if task == "classify":
        chosen.typed_classes = typed_classes(tables[0], chosen.label[0])
    if task != "generate":  # Its targets are training text, which a saved model never holds.
        rows = list(zip(examples.texts, examples.labels, strict=True))[examples.from_first_table :]
        chosen.later_labels = {text_hash(text): label for text, label in rows}
    return chosen


def _summarise(
    model: Any,
    examples: Examples,
    classes: Counter[str],
    seconds: float,
    output: str,
    report: str | None,
) -> None:
    rows = f"{len(examples.texts):,} labelled"
    if examples.unlabelled:
        rows += f", {len(examples.unlabelled):,} not labelled"
    summary = {"Rows": rows}
    if classes:
        sizes = (f"{name} ({size:,})" for name, size in classes.most_common())
        summary["Classes"] = f"{len(classes):,}: {listing(sizes, 8)}"
    summary["Validation"] = validation_line(model.manifest_.validation.model_dump())
    summary["Time"] = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
    summary["Model"] = output
    if report is not None:
        summary["Report"] = report
    show_table(summary.items())
