"""`simplextune train`."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from simplextune.app.cli import options
from simplextune.app.cli.options import optional
from simplextune.app.cli.terminal import say, show_table
from simplextune.errors import InputError, count, listing

if TYPE_CHECKING:
    from simplextune.app.parsing.options import DataOptions
    from simplextune.app.workflow.training import TrainingData

# By the names of the estimator's arguments, which have the defaults.
_ARGUMENTS = {
    "backbone": optional(
        str, "ID", "fast, balanced, accurate, multilingual, a Hub id or a folder."
    ),
    "adapter": optional(str, "NAME", "Such as lora, prefix or lora+prefix."),
    "n_vertices": optional(
        int, "N", "The number of vertices. 1 is ordinary tuning.", "--vertices", least=1
    ),
    "recipe": optional(Literal["auto", "paper"], None, "Our best settings, or the prefix paper's."),
    "random_state": optional(int, "N", "The same seed gives the same model.", "--seed", least=0),
    "template": optional(str, "TEXT", 'Classify by filling a blank: "{text} It was {mask}."'),
    "prompt": optional(
        str, "TEXT", "Put this before each text, in place of the backbone's prompt."
    ),
    "class_weight": optional(
        Literal["none", "balanced"], None, "Weigh each row equally, or each category."
    ),
    "max_length": optional(int, "N", "The number of tokens at which a text is truncated."),
    "learning_rate": optional(float, "RATE", "Such as 0.0005. Lower it if training diverges."),
    "batch_size": optional(int, "N", "Rows in a step. Lower it if memory runs out.", least=1),
    "device": options.DEVICE,
}


@options.reads_data()
@options.passes_on(_ARGUMENTS)
def train(
    arguments: dict[str, Any],
    reading: "DataOptions",
    data: Annotated[
        list[str],
        Argument(
            metavar="DATA",
            help=f"{options.FORMATS} files. For the same text, a later file's label wins.",
        ),
    ],
    output: Annotated[
        str, Option("--output", "-o", metavar="MODEL", help="The folder to save the model in.")
    ],
    task: Annotated[
        options.TaskName | None, Option(help="What to learn. Without it, as the labels suggest.")
    ] = None,
    classes: Annotated[
        str | None,
        Option(
            metavar="LIST|FILE",
            help='The categories, as "a, b, c" or a code book. With these, DATA needs no labels.',
        ),
    ] = None,
    other: options.Other = None,
    teacher: Annotated[
        str | None,
        Option(metavar="COL", help="A column of earlier guesses to learn from, such as llm_label."),
    ] = None,
    validation: Annotated[
        str | None, Option(metavar="FILE", help="Rows to score on, in place of held-out ones.")
    ] = None,
    report: options.Report = None,
    label_descriptions: Annotated[
        str | None, Option(metavar="FILE", help="Each label, with a phrase in plain words.")
    ] = None,
) -> None:
    """Train a model on DATA: its labels, a code book, a teacher's answers, or any mix."""
    from simplextune.app.report.pages import check_report, save_report
    from simplextune.store.files import check_writable
    from simplextune.store.storage import check_destination

    start = time.monotonic()
    paths = [path for name in data for path in options.matching_files(name)]
    check_writable(output, folder=True)
    check_destination(output)
    if report is not None:
        check_report(report, output, filter(None, [*paths, validation, label_descriptions]))
    reading = replace(reading, teacher=teacher)
    tables = reading.read_all(paths)
    held_out = None if validation is None else reading.read_another(validation, tables[0])

    # These imports take a second, so a fault in the files is reported before them.
    from simplextune.app.parsing.code_book import CodeBook
    from simplextune.app.workflow import training
    from simplextune.tasks import TASKS

    prepared = training.prepare_training(
        tables,
        reading,
        kind=TASKS[task.value] if task else None,
        validation=held_out,
        code_book=None if classes is None else CodeBook.parse(classes),
        other=other,
        descriptions_file=label_descriptions,
    )
    training.check_has_labels(prepared.kind, "--class-weight", arguments.get("class_weight"))
    training.check_has_labels(prepared.kind, "--template", arguments.get("template"))
    if report is not None:
        prepared.kind.check_has_head("--report", options.INSTEAD_OF_REPORT)
        if not (prepared.validation or prepared.examples).texts:
            raise InputError("--report needs labelled rows to score the model on. Leave it out.")

    model = training.train(prepared, **arguments)
    model.save(output)
    if report is not None:
        from simplextune.app.report.evidence import from_fit
        from simplextune.app.report.model_report import render

        names = [table.name for table in (tables if held_out is None else [held_out])]
        evidence = from_fit(model, prepared.examples, prepared.validation)
        save_report(report, render(evidence, model.manifest_, output, names))
    seconds = time.monotonic() - start
    lines = _summary(model, prepared) | {
        "Time": f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min",
        "Model": output,
        "Report": report,
    }
    show_table((name, line) for name, line in lines.items() if line)
    if doubt := training.doubt_about_score(prepared, model.manifest_):
        say(
            f"{doubt} For a figure that you can quote, audit a random sample of your file: "
            "simplextune sample, and then simplextune summarize --audit."
        )


def _summary(model: Any, data: "TrainingData") -> dict[str, str | None]:
    from simplextune.app.parsing.sheet import is_same_label
    from simplextune.app.report.wording import validation_line

    examples, counts = data.examples, data.class_counts
    rows = {"not labelled": len(examples.unlabelled), "with no answer": examples.non_answers}
    more_rows = "".join(f", {number:,} {what}" for what, number in rows.items() if number)
    sizes = (f"{name} ({size:,})" for name, size in counts.most_common())
    described = sum(bool(each.description) for each in data.code_book)
    shown = sum(len(each.examples) for each in data.code_book)
    book = f"{count(described, 'description')}, {count(shown, 'example')}"
    teacher = f'{count(len(data.teacher), "answer")} from the column "{data.columns.teacher}"'
    pairs = zip(examples.texts, examples.labels, strict=True)
    if agrees := [is_same_label(data.teacher[x], y) for x, y in pairs if x in data.teacher]:
        teacher += f". It agrees with {sum(agrees):,} of your {count(len(agrees), 'label')}"
    return {
        "Rows": f"{len(examples.texts):,} labelled{more_rows}",
        "Categories": f"{len(counts):,}: {listing(sizes, 8)}" if counts else None,
        "Code book": book if described or shown else None,
        "Teacher": teacher if data.teacher else None,
        "Validation": validation_line(model.manifest_.validation),
        "Backbone": model.manifest_.backbone.id,
        "Device": str(model.device_),
    }
