"""`simplextune bench`. The experiments import torch, so they are imported only when one runs."""

from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from simplextune.app.cli.terminal import say, show, show_table
from simplextune.errors import InputError, TrainingError

if TYPE_CHECKING:
    from simplextune.bench.experiment import Report

bench = Typer(
    name="bench",
    help="Run the experiments of the two papers.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Out = Annotated[str, Option(metavar="DIR", help="The folder for the records and the plots.")]
Glue = Annotated[
    str | None,
    Option(metavar="DIR", help="GLUE as TASK/train.parquet and so on. Without it, from the Hub."),
]
Backbone = Annotated[
    str | None, Option(metavar="ID", help="A Hub id or a folder. Without it, the paper's.")
]
Task = Annotated[str | None, Option(metavar="NAME", help="A task of GLUE.")]
Size = Annotated[int | None, Option(metavar="K", help="The number of labelled rows.")]
Seeds = Annotated[int | None, Option(metavar="N", min=1, help="How many seeds to train with.")]
TestRows = Annotated[int | None, Option(metavar="N", min=2, help="Cut the test set to N rows.")]
MaxEpochs = Annotated[int | None, Option(metavar="N", min=1, help="Train for at most N epochs.")]
Changes = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Change the paper's recipe, as in pooling=mean."),
]
Rate = Annotated[float | None, Option(metavar="RATE", help="The learning rate.")]
Device = Annotated[str | None, Option(metavar="D", help="cpu, cuda, cuda:1 or mps.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run the fits on this Dask scheduler's workers.")
]
DryRun = Annotated[bool, Option("--dry-run", help="Print the number of runs, and stop.")]

OUT = "bench-results"


def _listed(what: str) -> Any:
    return Option(metavar="A,B", help=f"{what}, with commas between them.")


@bench.command()
def glue(
    data: Glue = None,
    out: Out = OUT,
    tasks: Annotated[str | None, _listed("Tasks, such as sst2 and rte")] = None,
    sizes: Annotated[str | None, _listed("Numbers of labelled rows")] = None,
    methods: Annotated[str | None, _listed("Methods, or paper, ablations or all")] = None,
    draws: Annotated[
        int | None, Option(metavar="N", min=1, help="Draws of rows for each task and size.")
    ] = None,
    backbone: Backbone = None,
    test_rows: TestRows = None,
    grid: Annotated[
        int | None, Option(metavar="N", min=1, help="Cut each method's grid to N settings.")
    ] = None,
    max_epochs: MaxEpochs = None,
    changes: Changes = None,
    device: Device = None,
    scheduler: Scheduler = None,
    dry_run: DryRun = False,
) -> None:
    """The prefix paper's Table 1 and ablations: few-shot GLUE."""
    _run("glue", **locals())


@bench.command()
def ranks(
    data: Glue = None,
    out: Out = OUT,
    task: Task = None,
    size: Size = None,
    ranks: Annotated[str | None, _listed("Ranks")] = None,
    matrices: Annotated[str | None, _listed("Sets of matrices, such as q and qkvo")] = None,
    seeds: Seeds = None,
    backbone: Annotated[
        str | None, Option(metavar="ID", help="A Hub id or a folder. Without it, BERT-base.")
    ] = None,
    learning_rate: Rate = None,
    test_rows: TestRows = None,
    max_epochs: MaxEpochs = None,
    changes: Changes = None,
    device: Device = None,
    scheduler: Scheduler = None,
    dry_run: DryRun = False,
) -> None:
    """The LoRA paper's Table 6, rank by adapted matrices, and its subspace similarities."""
    _run("ranks", **locals())


@bench.command()
def e2e(
    data: Annotated[
        str | None,
        Option(metavar="DIR", help="E2E's trainset.csv, devset.csv and testset_w_refs.csv."),
    ] = None,
    out: Out = OUT,
    methods: Annotated[str | None, _listed("Of lora, prefix, lora-simplex, prefix-simplex")] = None,
    seeds: Seeds = None,
    backbone: Backbone = None,
    share: Annotated[
        float | None, Option(metavar="P", help="Cut the training and validation rows to a share.")
    ] = None,
    test_rows: Annotated[
        int | None, Option(metavar="N", min=1, help="Cut the test set to N inputs.")
    ] = None,
    beams: Annotated[int | None, Option(metavar="N", min=1, help="The number of beams.")] = None,
    max_epochs: MaxEpochs = None,
    changes: Changes = None,
    device: Device = None,
    scheduler: Scheduler = None,
    dry_run: DryRun = False,
) -> None:
    """The LoRA paper's GPT-2 on E2E: LoRA beside prefix tuning, by BLEU."""
    _run("e2e", **locals())


@bench.command()
def triangle(
    data: Glue = None,
    out: Out = OUT,
    task: Task = None,
    size: Size = None,
    adapter: Annotated[
        str | None, Option(metavar="NAME", help="prefix, lora, bottleneck or unipelt.")
    ] = None,
    backbone: Backbone = None,
    steps: Annotated[
        int | None, Option(metavar="N", min=2, help="Measure in N steps along each edge.")
    ] = None,
    learning_rate: Rate = None,
    test_rows: TestRows = None,
    max_epochs: MaxEpochs = None,
    changes: Changes = None,
    device: Device = None,
    scheduler: Scheduler = None,
    dry_run: DryRun = False,
) -> None:
    """Draw the loss over a triangle of three trained vertices."""
    _run("triangle", **locals())


@bench.command()
def tables(
    out: Annotated[str, Argument(metavar="DIR", help="The --out of earlier runs.")] = OUT,
) -> None:
    """Make the tables and plots again, from the records alone."""
    from simplextune.bench.records import Records
    from simplextune.bench.runner import require
    from simplextune.store.files import expand

    records = Records(expand(out))
    if not (everything := records.everything()):
        raise InputError(f"{out} has no records. Give the --out folder of an earlier run.")
    require("matplotlib")
    for name, experiment in _experiments().items():
        own = [record for record in everything if record.settings["experiment"] == name]
        for found, older in experiment.studies(own):
            report = experiment.report(found, records, experiment.stem(found[0]))
            if older:
                report.notes.append(f"Records left out for their older settings: {older:,}.")
            _show(report)
            show()


def _experiments() -> dict[str, Any]:
    from simplextune.bench import e2e, glue, ranks, triangle

    return {each.name: each for each in (glue.Glue, ranks.Ranks, e2e.E2E, triangle.Triangle)}


def _run(
    name: str, out: str, dry_run: bool, device: str | None, scheduler: str | None, **options: Any
) -> None:
    """Run the fits that have no record yet, and print the report."""
    from simplextune.bench import runner
    from simplextune.bench.records import Record, Records
    from simplextune.store.files import check_writable, expand

    experiment = _experiments()[name](**{key: x for key, x in options.items() if x is not None})
    if dry_run:
        show(f"{experiment.count()} run{'s' * (experiment.count() != 1)}")
        return
    runner.require(*experiment.packages, *(["distributed"] if scheduler is not None else []))
    check_writable(out, folder=True)
    records, fits = Records(expand(out)), list(experiment.fits())
    known = [(fit, records.of(fit)) for fit in fits]
    found = [record for _, record in known if record]
    say(f"Runs: {len(fits):,}, of which {len(found):,} have a record in {out} already.")
    steps = runner.run([fit for fit, record in known if not record], records, device, scheduler)
    for number, step in enumerate(steps, len(found) + 1):
        if isinstance(step.outcome, Record):
            found.append(step.outcome)
            outcome = f"{100 * step.outcome.result['test']:.1f} in {step.outcome.seconds:.0f} s"
        else:
            outcome = f"failed ({step.outcome})"
        left = timedelta(seconds=round(step.seconds_left))
        say(f"[{number}/{len(fits)}] {step.fit.title}: {outcome}, {left} left")
    failed = len(fits) - len(found)
    if found:
        report = experiment.report(found, records, experiment.stem(found[0]))
        report.notes += [f"Partial: {failed:,} of {len(fits):,} runs failed."] if failed else []
        _show(report)
    if failed:
        raise TrainingError(
            f"{failed:,} of {len(fits):,} runs failed, and have no record. "
            "The same command tries them again."
        )


def _show(report: "Report") -> None:
    for table in report.tables:
        show(table.title)
        show_table(table.rows)
        show()
    for line in (*report.notes, *(f"Plot: {path}" for path in report.plots)):
        show(line)
