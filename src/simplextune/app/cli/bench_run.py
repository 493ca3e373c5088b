"""`simplextune bench`: run the fits that have no saved result yet, and print the report."""

from datetime import timedelta
from typing import Any

from simplextune.app.cli.terminal import say, show, show_table
from simplextune.bench import runner
from simplextune.bench.e2e import E2E
from simplextune.bench.experiment import Experiment, Report
from simplextune.bench.extras import require
from simplextune.bench.glue import Glue
from simplextune.bench.ranks import Ranks
from simplextune.bench.records import Record, Records
from simplextune.bench.triangle import Triangle
from simplextune.errors import InputError, TrainingError
from simplextune.store.files import check_writable, expand

EXPERIMENTS: dict[str, type[Experiment]] = {x.name: x for x in (Glue, Ranks, E2E, Triangle)}


def run(
    name: str,
    out: str,
    dry_run: bool,
    device: str | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> None:
    experiment = EXPERIMENTS[name](**options)
    if dry_run:
        show(f"{experiment.count()} run{'s' * (experiment.count() != 1)}")
        return
    require(*experiment.packages, *(["distributed"] if scheduler is not None else []))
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


def rebuild(out: str) -> None:
    records = Records(expand(out))
    if not (everything := records.everything()):
        raise InputError(f"{out} has no records. Give the --out folder of an earlier run.")
    require("matplotlib")
    for name, experiment in EXPERIMENTS.items():
        own = [record for record in everything if record.settings["experiment"] == name]
        for found, older in experiment.studies(own):
            report = experiment.report(found, records, experiment.stem(found[0]))
            if older:
                report.notes.append(f"Records left out for their older settings: {older:,}.")
            _show(report)
            show()


def _show(report: Report) -> None:
    for table in report.tables:
        show(table.title)
        show_table(table.rows)
        show()
    for line in (*report.notes, *(f"Plot: {path}" for path in report.plots)):
        show(line)
