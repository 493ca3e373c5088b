"""One JSON file for each finished fit, named by a digest of its settings."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from simplextune.bench.fits import Fit
from simplextune.bench.rows import digest_of
from simplextune.errors import InputError, notify
from simplextune.files import atomic_file


class Record(BaseModel):
    """A fit's settings, its result, and what it ran on."""

    settings: dict[str, Any]
    result: dict[str, Any]
    versions: dict[str, str]
    machine: dict[str, Any]
    seconds: float
    finished: str
    searched: list[str] = []

    @property
    def place(self) -> dict[str, Any]:
        return self.settings["place"]

    @property
    def key(self) -> str:
        return digest_of(self.settings)


@dataclass
class Records:
    """The records under an output folder."""

    out: Path

    def of(self, fit: Fit) -> Record | None:
        """The record that was made with exactly this fit's settings, if there is one."""
        path = self._path(fit.experiment, fit.key)
        return self._read(path) if path.exists() else None

    def everything(self) -> list[Record]:
        """Every record, the oldest first."""
        found = filter(None, map(self._read, sorted(self.out.glob("records/*/*.json"))))
        return sorted(found, key=lambda record: record.finished)

    def write(self, record: Record) -> Record:
        """Write a record, whole or not at all. Its arrays go into a file beside it, and first."""
        path = self._path(record.settings["experiment"], record.key)
        if arrays := record.result.pop("arrays", None):
            with atomic_file(path.with_suffix(".safetensors")) as draft:
                draft.write_bytes(save(arrays))
        text = json.dumps(record.model_dump(), indent=1) + "\n"
        with atomic_file(path) as draft:
            draft.write_text(text)
        return Record.model_validate_json(text)

    def arrays(self, record: Record) -> dict[str, np.ndarray]:
        path = self._path(record.settings["experiment"], record.key)
        try:
            return load_file(path.with_suffix(".safetensors"))
        except (OSError, SafetensorError):
            raise InputError(
                f"The arrays beside {path} are missing or damaged. Delete it, and run again."
            ) from None

    def _path(self, experiment: str, key: str) -> Path:
        return self.out / "records" / experiment / f"{key}.json"

    def _read(self, path: Path) -> Record | None:
        try:
            record = Record.model_validate_json(path.read_bytes())
            if record.key == path.stem:
                return record
        except (OSError, ValidationError):
            pass
        notify(f"{path} is damaged or was edited, so it is not used.")
        return None
