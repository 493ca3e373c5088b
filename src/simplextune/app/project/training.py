"""Training on a project's labels, here or in another process, and the model that comes of it."""

import ctypes
import json
import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self

import numpy as np

import simplextune
from simplextune.app.project.rows import Rows, hash_of
from simplextune.app.project.snapshot import Job, Snapshot
from simplextune.app.workflow.examples import gather_examples
from simplextune.app.workflow.sentiment_model import score_sentiments
from simplextune.app.workflow.training import TrainingData, train
from simplextune.audit.novelty import Novelty
from simplextune.errors import SimplextuneError, collect_notices
from simplextune.store.files import atomic_folder, between_writes, remove_abandoned
from simplextune.tasks import Assessment, text_hash

FOLDER = "trained"
MODEL, JOB, ARRAYS = "model", "job.json", "rows.npz"
ASSESSED = ("confidence", "uncertainty", "novelty", "unfamiliar")

_TEXTS_PER_REPORT = 256
_NICENESS = 10
_BELOW_NORMAL_PRIORITY_CLASS = 0x4000


@dataclass
class Inputs:
    """All that a training needs, which can be sent to another process. `texts` are by hash.

    With no `data`, the project's last model is only run on the texts that are new to it.
    """

    job: Job
    data: TrainingData | None
    texts: dict[str, str]
    teacher: dict[Any, Any]
    sentiment: bool
    folder: Path

    @classmethod
    def of(cls, snapshot: Snapshot, folder: Path, kept: "TrainedModel | None" = None) -> Self:
        rows, job, first = snapshot.rows, snapshot.job, snapshot.rows.first_row
        texts = dict(zip(map(hash_of, rows.keys), rows.texts, strict=True))
        sentiment = snapshot.state.has_sentiment
        teacher = {rows.texts[i]: snapshot.names(ids) for i, ids in snapshot.teacher.items()}
        if kept:
            return cls(kept.job, None, texts, teacher, sentiment, folder)
        sheet = snapshot.sheet(snapshot.training).take(first[first >= 0].tolist())
        with collect_notices():
            examples = gather_examples([sheet], needs_no_labels=True)
        for index in (index for index in snapshot.training if first[index] < 0):
            examples.texts.append(rows.texts[index])
            examples.labels.append(job.labels[rows.keys[index]])
        columns = sheet.columns.replace(
            # With these, `predict --fill` on the original file keeps the labels given here.
            later_labels={key: x for key, x in job.labels.items() if key == hash_of(key)},
            non_answer_labels=sheet.non_answer_labels,
            no_is_an_answer=sheet.no_is_an_answer,
        )
        book, taught = sheet.code_book, sheet.teacher_answers()
        data = TrainingData(sheet.kind, columns, examples, book, job.other, taught)
        return cls(job, data, texts, teacher, sentiment, folder)


def run(inputs: Inputs, report: Callable[[float], None] = lambda share: None) -> None:
    """Train a model, run it once on every text, and replace the project's last model with it.

    `report` gets the share of the texts that have been scored.
    """
    job, data, texts, folder = inputs.job, inputs.data, inputs.texts, inputs.folder
    kept = _kept_arrays(inputs)
    known = set(kept["keys"].tolist() if kept else ())
    new = {key: text for key, text in texts.items() if key not in known}
    with collect_notices():
        if data is None:
            model = simplextune.load(folder / FOLDER / MODEL, backbone=job.backbone)
        else:
            model = train(data, backbone=job.backbone, random_state=0, verbose=False)
        arrays = _assess(model, replace(inputs, texts=new), report)
    arrays["keys"] = np.array(list(new))
    if kept:
        arrays = {x: np.concatenate([kept[x], arrays[x]]) for x in arrays} if new else kept
    with atomic_folder(folder / FOLDER) as draft:
        model.save(draft / MODEL)
        np.savez(draft / ARRAYS, **arrays)
        (draft / JOB).write_text(json.dumps(asdict(job)), encoding="utf-8")


def _kept_arrays(inputs: Inputs) -> dict[str, np.ndarray]:
    """What the same model said of earlier files, so that going back to one costs nothing."""
    if inputs.data is None:
        with np.load(inputs.folder / FOLDER / ARRAYS) as saved:
            if "sentiments" in saved or not inputs.sentiment:
                return dict(saved)
    return {}


def _assess(model: Any, inputs: Inputs, report: Callable[[float], None]) -> dict[str, Any]:
    texts, teacher = list(inputs.texts.values()), inputs.teacher
    arrays: dict[str, np.ndarray] = {}
    for start in range(0, len(texts), _TEXTS_PER_REPORT):
        report(start / len(texts))
        batch = texts[start : start + _TEXTS_PER_REPORT]
        taught = {text: teacher[text] for text in batch if text in teacher}
        found = model.assess(batch, embed=True, teacher=taught or None)
        parts = {name: getattr(found, name) for name in ASSESSED} | {
            "scores": found.scores.astype(np.float32),
            "targets": model.task_.encode(found.predictions)[0].astype(np.int16),
            "embeddings": found.embeddings.astype(np.float16),
        }
        if inputs.sentiment:
            parts["sentiments"] = score_sentiments(model, batch, model.task_.labels)
        for name, part in parts.items():
            if name not in arrays:
                arrays[name] = np.empty((len(texts), *part.shape[1:]), part.dtype)
            arrays[name][start : start + len(part)] = part
    return arrays


def remove_drafts(folder: Path) -> None:
    """Clear up after a training that was killed while it saved its model."""
    remove_abandoned(folder)
    if (folder / FOLDER).is_dir():
        with between_writes(folder / FOLDER):
            remove_abandoned(folder / FOLDER)


class TrainedModel:
    """Stands in for the estimator in the workflow's functions, and answers from the saved arrays.

    Attributes
    ----------
    estimator : TextClassifier
    job : Job
    rows : Rows
    is_complete : bool
        Whether it has scored every text of `rows`. The file may have gained texts since.
    files : dict
        The content of each file of the saved model, by name.
    """

    def __init__(self, folder: Path, rows: Rows, backbone: Any) -> None:
        folder = folder / FOLDER
        self.job = Job(**json.loads((folder / JOB).read_text(encoding="utf-8")))
        self.estimator = simplextune.load(folder / MODEL, backbone=backbone)
        self.task_, self.manifest_ = self.estimator.task_, self.estimator.manifest_
        self.columns_ = self.estimator.columns_
        self.files = {path.name: path.read_bytes() for path in sorted((folder / MODEL).iterdir())}
        with np.load(folder / ARRAYS) as saved:
            self._arrays = dict(saved)
        self._places = {key: place for place, key in enumerate(self._arrays.pop("keys").tolist())}
        self.rows, self.is_complete = rows, all(hash_of(x) in self._places for x in rows.keys)

    @property
    def embeddings(self) -> np.ndarray:
        """One for each text of `rows`."""
        return self._of_rows("embeddings")

    def answers(self, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Its scores and its choices for each text of `rows`, as arrays of (texts, names)."""
        columns = [self.task_.labels.index(name) for name in names]
        marks = self.task_.matrix(self._of_rows("targets").astype(int)) > 0
        return self._of_rows("scores")[:, columns], marks[:, columns]

    def _of_rows(self, name: str) -> np.ndarray:
        places, every = [self._places[hash_of(x)] for x in self.rows.keys], self._arrays[name]
        return every if places == list(range(len(every))) else every[places]

    def suits(self, snapshot: Snapshot) -> bool:
        """Whether it has the snapshot's categories and columns, and trained on no audited text."""
        trained = {name: name == self.job.other for name in self.job.code_book}
        return (
            self.rows is snapshot.rows
            and self.job.multilabel == snapshot.state.multilabel
            and self.job.columns == snapshot.state.settings.get("chosen_columns")
            and trained == {each.name: each.is_other for each in snapshot.categories.values()}
            and not any(snapshot.rows.keys[i] in self.job.labels for i in snapshot.held_out)
        )

    def fits(self, snapshot: Snapshot) -> bool:
        """Whether it `suits` the snapshot, and has an answer for each of its texts."""
        lacks = snapshot.state.has_sentiment and "sentiments" not in self._arrays
        return self.is_complete and not lacks and self.suits(snapshot)

    def is_current(self, snapshot: Snapshot) -> bool:
        """Whether training now would give the same model."""
        same_size = len(self.job.labels) == len(snapshot.training)
        return same_size and self.fits(snapshot) and self.job == snapshot.job

    def assess(self, texts: Sequence[str], **_: Any) -> Assessment:
        indices = self._indices(texts)
        return Assessment(
            predictions=self.task_.decode(self._arrays["targets"][indices]),
            scores=self._arrays["scores"][indices].astype(float),
            **{name: self._arrays[name][indices] for name in ASSESSED},
        )

    def saved_sentiments(self, texts: Sequence[str], categories: Sequence[str]) -> np.ndarray:
        """What `score_sentiments` gave. A name that is no category, as for a non-answer, gets 0."""
        scores = np.pad(self._arrays["sentiments"][self._indices(texts)], ((0, 0), (0, 1), (0, 0)))
        columns = {name: column for column, name in enumerate(self.task_.labels)}
        return scores[:, [columns.get(name, -1) for name in categories]]

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        return self._arrays["embeddings"][self._indices(texts)].astype(np.float32)

    def compare_with_usual(self, texts: Sequence[str], unfamiliar: np.ndarray) -> Novelty:
        """Skip the novelty test, since the model's usual rows come from this same file."""
        return Novelty.untested(np.asarray(unfamiliar))

    def _indices(self, texts: Sequence[str]) -> list[int]:
        return [self._places[text_hash(text)] for text in texts]


def last_model(folder: Path, snapshot: Snapshot, beside: TrainedModel) -> TrainedModel | None:
    """Another question's model, if it fits its snapshot. It shares a backbone where it can."""
    name = snapshot.state.settings.get("backbone")
    backbone = beside.estimator.backbone_ if name == beside.job.backbone else name
    try:
        model = TrainedModel(folder, snapshot.rows, backbone)
    except Exception:  # Whatever is wrong with it, opening that question makes it again.
        return None
    return model if model.fits(snapshot) else None


class TrainingProcess:
    """`run` in a process of low priority, which ends when this one does, however that happens.

    Attributes
    ----------
    scored : float or None
        The share of the texts that the new model has scored. None while it is still training.
    error : str or None
        Why it failed, once it has ended.
    """

    def __init__(self, inputs: Inputs) -> None:
        self.job, self._folder, self.only_scores = inputs.job, inputs.folder, inputs.data is None
        context = multiprocessing.get_context("spawn")
        self._messages, sender = context.Pipe(duplex=False)
        self.process = context.Process(target=_run_as_child, args=(sender, inputs), daemon=True)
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
        remove_drafts(self._folder)


def _run_as_child(messages: Connection, inputs: Inputs) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _lower_priority()
    try:
        run(inputs, lambda share: messages.send(("scored", share)))
    except Exception as error:
        messages.send(("error", describe(error)))


def _lower_priority() -> None:
    if sys.platform == "win32":
        this_process = ctypes.c_void_p(-1)  # what GetCurrentProcess returns
        ctypes.windll.kernel32.SetPriorityClass(this_process, _BELOW_NORMAL_PRIORITY_CLASS)
    else:
        os.nice(_NICENESS)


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
