"""Run the fits that have no record yet, here or on a Dask cluster."""

import platform
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import torch

from simplextune.backbones.precision import float32_products
from simplextune.bench.fits import PlannedFit, Rows, check, train
from simplextune.bench.records import Record, Records
from simplextune.errors import InputError, TrainingError, collect_notices, notify

_PACKAGES = ("simplextune", "torch", "transformers", "numpy", "scikit-learn")
_EXTRA_OF = {"matplotlib": "bench", "sacrebleu": "bench", "distributed": "cluster"}
CONNECTION_SECONDS = 30


@dataclass
class Step:
    """A fit that has just ended, with its record or with what stopped it."""

    fit: PlannedFit
    outcome: Record | Exception
    seconds_left: float


def require(*packages: str) -> None:
    """Raise, naming the extra to install, unless every package is here."""
    if missing := [name for name in packages if find_spec(name) is None]:
        extras = ",".join(sorted({_EXTRA_OF[name] for name in missing}))
        raise InputError(f'This needs {" and ".join(missing)}. Run: pip install ".[{extras}]"')


def execute(
    measure: Callable, settings: dict[str, Any], device: str | None, **rows: Rows
) -> Record:
    """One fit, in this process. Its notices go into the record, as a worker has no terminal."""
    start = time.perf_counter()
    with collect_notices() as caught:
        model = train(settings, rows, device)
        result = measure(model, rows, settings["place"])
    notices = map(str, caught)
    return Record(
        settings=settings,
        result=result | {"epochs": len(model.history_), "notices": list(dict.fromkeys(notices))},
        versions={"python": platform.python_version()} | {x: version(x) for x in _PACKAGES},
        machine=_machine(model.backbone_.device),
        seconds=round(time.perf_counter() - start, 2),
        finished=datetime.now(UTC).isoformat(),
    )


def _machine(device: torch.device) -> dict[str, Any]:
    return {
        "platform": f"{platform.system()} {platform.machine()}",
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else str(device),
        "threads": torch.get_num_threads(),
        "float32_products": float32_products(device),
    }


def run(
    fits: list[PlannedFit],
    records: Records,
    device: str | None = None,
    scheduler: str | None = None,
) -> Iterator[Step]:
    """Run fits, and write each record as it comes. A fit that diverges does not stop the rest."""
    if not fits:
        return
    check(fits)
    start, done, left = time.monotonic(), 0, sum(fit.cost for fit in fits)
    outcomes = _here(fits, device) if scheduler is None else _on_cluster(fits, device, scheduler)
    with closing(outcomes):  # type: ignore[type-var]
        for fit, outcome in outcomes:
            done, left = done + fit.cost, left - fit.cost
            if isinstance(outcome, Record):
                outcome = records.write(outcome.model_copy(update={"searched": fit.searched}))
            yield Step(fit, outcome, (time.monotonic() - start) * left / done)


def _here(
    fits: list[PlannedFit], device: str | None
) -> Iterator[tuple[PlannedFit, Record | Exception]]:
    for fit in fits:
        try:
            yield fit, execute(fit.measure, fit.settings, device, **fit.rows)
        except TrainingError as error:
            yield fit, error


def _on_cluster(
    fits: list[PlannedFit], device: str | None, address: str
) -> Iterator[tuple[PlannedFit, Record | Exception]]:
    """Submit one Dask task for each fit. Workers need no access to the data or output folders."""
    from distributed import Client, KilledWorker, as_completed

    try:
        client = Client(address, timeout=CONNECTION_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"There is no Dask scheduler at {address}: {error}") from None
    with client:
        if not client.nthreads():
            notify(f"The scheduler at {address} has no worker yet. The fits will wait for one.")
        # Rows are sent once, as a task. Data sent by `client.scatter` would die with its worker.
        distinct = {rows.digest: rows for fit in fits for rows in fit.rows.values()}
        sent = {key: client.submit(_same, x, key=f"rows-{key}") for key, x in distinct.items()}
        fit_of = {}
        for order, fit in enumerate(fits):
            rows: dict[str, Any] = {name: sent[each.digest] for name, each in fit.rows.items()}
            arguments = (execute, fit.measure, fit.settings, device)
            fit_of[client.submit(*arguments, key=f"fit-{fit.key}", priority=-order, **rows)] = fit
        for future in as_completed(fit_of, loop=client.loop):
            try:
                yield fit_of[future], future.result()
            except (TrainingError, KilledWorker) as error:
                yield fit_of[future], error
            except CancelledError:
                yield fit_of[future], TrainingError(f"the scheduler at {address} was lost")
                return
            future.release()  # otherwise Dask reruns the fit if its worker dies


def _same(rows: Rows) -> Rows:
    return rows
