"""A project's trained model, with its answers for every text of the file already computed."""

import io
import json
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import simplextune
from simplextune.app.project.rows import Rows
from simplextune.app.project.snapshot import Snapshot
from simplextune.app.project.trainer import ARRAYS, ASSESSED, FOLDER, JOB, MODEL, Job
from simplextune.audit.novelty import Novelty
from simplextune.tasks import Assessment, text_hash


class TrainedModel:
    """Stands in for the estimator in `labelling`'s steps, and answers from the saved arrays.

    Attributes
    ----------
    estimator : TextClassifier
    job : Job
    rows : Rows
    is_complete : bool
        Whether it has scored every text of `rows`. The file may have gained texts since.
    archive : bytes
        The saved model, as a zip file.
    """

    def __init__(self, folder: Path, rows: Rows, backbone: Any) -> None:
        folder = folder / FOLDER
        self.job = Job(**json.loads((folder / JOB).read_text(encoding="utf-8")))
        self.estimator = simplextune.load(folder / MODEL, backbone=backbone)
        self.task_, self.manifest_ = self.estimator.task_, self.estimator.manifest_
        self.columns_, self.archive = self.estimator.columns_, _zip(folder / MODEL)
        with np.load(folder / ARRAYS) as saved:
            self._arrays = dict(saved)
        keys = self._arrays.pop("keys").tolist()
        self.rows, self.is_complete = rows, set(keys).issuperset(rows.keys)
        if self.is_complete and keys != rows.keys:
            kept = [key in rows.indices for key in keys]  # Both are sorted.
            self._arrays = {name: each[kept] for name, each in self._arrays.items()}

    @property
    def embeddings(self) -> np.ndarray:
        return self._arrays["embeddings"]

    def fits(self, snapshot: Snapshot) -> bool:
        """Whether it covers the snapshot's texts and categories, and trained on no audited text."""
        trained = dict.fromkeys(self.job.descriptions, False)
        trained |= {} if self.job.other is None else {self.job.other: True}
        return (
            self.is_complete
            and self.rows is snapshot.rows
            and trained == {each.name: each.is_other for each in snapshot.categories.values()}
            and not any(snapshot.rows.keys[index] in self.job.labels for index in snapshot.audited)
        )

    def is_current(self, snapshot: Snapshot) -> bool:
        """Whether training now would give the same model."""
        same_size = len(self.job.labels) == len(snapshot.training)
        return same_size and self.fits(snapshot) and self.job == Job.of(snapshot)

    def assess(self, texts: Sequence[str], **_: Any) -> Assessment:
        indices = self._indices(texts)
        return Assessment(
            predictions=self.task_.decode(self._arrays["targets"][indices]),
            scores=self._arrays["scores"][indices].astype(float),
            **{name: self._arrays[name][indices] for name in ASSESSED},
        )

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        return self.embeddings[self._indices(texts)].astype(np.float32)

    def compare_with_usual(self, texts: Sequence[str], unfamiliar: np.ndarray) -> Novelty:
        """Skip the novelty test, since the model's usual rows come from this same file."""
        return Novelty.untested(np.asarray(unfamiliar))

    def _indices(self, texts: Sequence[str]) -> list[int]:
        return [self.rows.indices[text_hash(text)] for text in texts]


def _zip(folder: Path) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", strict_timestamps=False) as archive:
        for path in sorted(folder.iterdir()):
            archive.write(path, path.name)
    return buffer.getvalue()
