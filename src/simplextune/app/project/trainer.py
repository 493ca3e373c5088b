"""Training the simplex on a project's labels, here or in another process."""

import json
import logging
import multiprocessing
import os
import signal
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self

import numpy as np

from simplextune.app.project.snapshot import Snapshot
from simplextune.app.workflow.examples import Examples
from simplextune.app.workflow.model_info import Columns
from simplextune.app.workflow.training import TrainingData, train
from simplextune.errors import InputError, SimplextuneError, collect_notices
from simplextune.store.files import atomic_folder
from simplextune.tasks import Classes, LabelSets

FOLDER = "trained"
MODEL, JOB, ARRAYS = "model", "job.json", "rows.npz"
ASSESSED = ("confidence", "uncertainty", "novelty", "unfamiliar")

_TEXTS_PER_REPORT = 256
_LOWER_PRIORITY = 10


@dataclass
class Job:
    """What a model is trained on. `labels` has a name, or a list of names, for each text's key."""

    backbone: str | None
    multilabel: bool
    descriptions: dict[str, str]
    other: str | None
    labels: dict[str, Any]

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        categories, keys = snapshot.categories.values(), snapshot.rows.keys
        return cls(
            backbone=snapshot.state.settings.get("backbone"),
            multilabel=snapshot.state.multilabel,
            descriptions={each.name: each.description for each in categories if not each.is_other},
            other=next((each.name for each in categories if each.is_other), None),
            labels={keys[index]: snapshot.names(ids) for index, ids in snapshot.training.items()},
        )


def run(
    job: Job,
    texts: dict[str, str],
    columns: Columns,
    folder: Path,
    report: Callable[[float], None] = lambda share: None,
) -> None:
    """Train a model, run it once on every text, and replace the project's last model with it.

    `report` gets the share of the texts that have been scored.
    """
    if job.multilabel and not any(job.labels.values()):
        raise InputError("With several labels a row, training needs some labelled rows.")
    examples = Examples(
        texts=[texts[key] for key in job.labels],
        labels=list(job.labels.values()),
        unlabelled=[text for key, text in texts.items() if key not in job.labels],
    )
    arguments = {
        "classes": list(job.descriptions),
        "other_label": job.other,
        "label_descriptions": {name: x for name, x in job.descriptions.items() if x} or None,
    }
    # With these, `predict --fill` on the original file keeps the labels that were given here.
    columns = columns.model_copy(update={"later_labels": job.labels})
    kind = LabelSets if job.multilabel else Classes
    data = TrainingData(kind, columns, examples, None, Counter(), arguments)
    with collect_notices():
        model = train(data, backbone=job.backbone, random_state=0, verbose=False).model
        arrays = _assess(model, list(texts.values()), report)
    with atomic_folder(folder / FOLDER) as draft:
        model.save(draft / MODEL)
        np.savez(draft / ARRAYS, keys=np.array(list(texts)), **arrays)
        (draft / JOB).write_text(json.dumps(asdict(job)), encoding="utf-8")


def _assess(model: Any, texts: list[str], report: Callable[[float], None]) -> dict[str, Any]:
    arrays: dict[str, np.ndarray] = {}
    for start in range(0, len(texts), _TEXTS_PER_REPORT):
        report(start / len(texts))
        found = model.assess(texts[start : start + _TEXTS_PER_REPORT], embed=True)
        parts = {name: getattr(found, name) for name in ASSESSED} | {
            "scores": found.scores.astype(np.float32),
            "targets": model.task_.encode(found.predictions)[0].astype(np.int16),
            "embeddings": found.embeddings.astype(np.float16),
        }
        for name, part in parts.items():
            if name not in arrays:
                arrays[name] = np.empty((len(texts), *part.shape[1:]), part.dtype)
            arrays[name][start : start + len(part)] = part
    return arrays


class TrainingProcess:
    """`run` in a process of low priority, which ends when this one does, however that happens.

    Attributes
    ----------
    scored : float or None
        The share of the texts that the new model has scored. None while it is still training.
    error : str or None
        Why it failed, once it has ended.
    """

    def __init__(self, job: Job, texts: dict[str, str], columns: Columns, folder: Path) -> None:
        context = multiprocessing.get_context("spawn")
        self._messages, sender = context.Pipe(duplex=False)
        self.process = context.Process(
            target=_run_as_child, args=(sender, job, texts, columns, folder), daemon=True
        )
        self.scored: float | None = None
        self.error: str | None = None
        with sender:
            self.process.start()

    def has_ended(self) -> bool:
        """Read what the process has reported, without waiting."""
        alive = self.process.is_alive()
        try:
            while self._messages.poll():
                name, value = self._messages.recv()
                setattr(self, name, value)
        except (EOFError, OSError):
            pass
        if not alive and self.process.exitcode and self.error is None:
            self.error = (
                f"The training process was stopped (exit status {self.process.exitcode}). It may "
                "have run out of memory."
            )
        return not alive

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self._messages.close()


def _run_as_child(messages: Connection, *arguments: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(_LOWER_PRIORITY)
    try:
        run(*arguments, report=lambda share: messages.send(("scored", share)))  # type: ignore[misc]
    except Exception as error:
        messages.send(("error", describe(error)))


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def describe(error: Exception) -> str:
    """A background failure as a message for the user. An unexpected error is also logged."""
    if isinstance(error, SimplextuneError):
        return str(error)
    logging.getLogger(__name__).error("The work in the background failed.", exc_info=error)
    return f"{type(error).__name__}: {error}"
