"""`simplextune bench`. The experiments import torch, so they are imported only when one runs."""

from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from simplextune.app.cli.options import DEVICE, optional, passes_on
from simplextune.app.cli.terminal import say, show, show_table
from simplextune.errors import InputError, TrainingError

if TYPE_CHECKING:
    from simplextune.bench.reports import Report

bench = Typer(
    name="bench",
    help="Run the experiments of the two papers.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

OUT = "bench-results"

_GLUE = {
    "data": optional(str, "DIR", "GLUE as TASK/train.parquet and so on. Without it, from the Hub.")
}
_ONE_TASK = _GLUE | {
    "task": optional(str, "NAME", "A task of GLUE."),
    "size": optional(int, "K", "The number of labelled rows."),
    "learning_rate": optional(float, "RATE", "The learning rate."),
}
_SEEDS = {"seeds": optional(int, "N", "How many seeds to train with.", least=1)}
# Every experiment has these, unless its own options replace one.
_SHARED = {
    "backbone": optional(str, "ID", "A Hub id or a folder. Without it, the paper's."),
    "test_rows": optional(int, "N", "Cut the test set to N rows.", least=2),
    "max_epochs": optional(int, "N", "Train for at most N epochs.", least=1),
    "changes": optional(
        list[str], "NAME=VALUE", "Change the paper's recipe, as in pooling=mean.", "--set"
    ),
    "device": DEVICE,
    "scheduler": optional(str, "ADDRESS", "Run the fits on this Dask scheduler's workers."),
}


def _listed(what: str) -> Any:
    return optional(str, "A,B", f"{what}, with commas between them.")


def _add_experiment(name: str, summary: str, **own: Any) -> None:
    """The options that are typed become the fields of the experiment's class."""

    @bench.command(name, help=summary)
    @passes_on(_SHARED | own)
    def run(
        typed: dict[str, Any],
        out: Annotated[
            str, Option(metavar="DIR", help="The folder for the records and the plots.")
        ] = OUT,
        dry_run: Annotated[
            bool, Option("--dry-run", help="Print the number of runs, and stop.")
        ] = False,
    ) -> None:
        _run(name, out, dry_run, **typed)


_add_experiment(
    "glue",
    "The prefix paper's Table 1 and ablations: few-shot GLUE.",
    **_GLUE,
    tasks=_listed("Tasks, such as sst2 and rte"),
    sizes=_listed("Numbers of labelled rows"),
    methods=_listed("Methods, or paper, ablations or all"),
    draws=optional(int, "N", "Draws of rows for each task and size.", least=1),
    grid=optional(int, "N", "Cut each method's grid to N settings.", least=1),
)
_add_experiment(
    "ranks",
    "The LoRA paper's Table 6, rank by adapted matrices, and its subspace similarities.",
    **_ONE_TASK,
    **_SEEDS,
    ranks=_listed("Ranks"),
    matrices=_listed("Sets of matrices, such as q and qkvo"),
    backbone=optional(str, "ID", "A Hub id or a folder. Without it, BERT-base."),
)
_add_experiment(
    "e2e",
    "The LoRA paper's GPT-2 on E2E: LoRA beside prefix tuning, by BLEU.",
    data=optional(str, "DIR", "E2E's trainset.csv, devset.csv and testset_w_refs.csv."),
    **_SEEDS,
    methods=_listed("Of lora, prefix, lora-simplex, prefix-simplex"),
    share=optional(float, "P", "Cut the training and validation rows to a share."),
    test_rows=optional(int, "N", "Cut the test set to N inputs.", least=1),
    beams=optional(int, "N", "The number of beams.", least=1),
)
_add_experiment(
    "triangle",
    "Draw the loss over a triangle of three trained vertices.",
    **_ONE_TASK,
    adapter=optional(str, "NAME", "prefix, lora, bottleneck or unipelt."),
    steps=optional(int, "N", "Measure in N steps along each edge.", least=2),
)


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
    name: str, out: str, dry_run: bool, device: Any = None, scheduler: Any = None, **fields: Any
) -> None:
    """Run the fits that have no record yet, and print the report."""
    from simplextune.bench import runner
    from simplextune.bench.records import Record, Records
    from simplextune.store.files import check_writable, expand

    experiment = _experiments()[name](**fields)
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
