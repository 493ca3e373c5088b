"""A record of each finished fit, found again by a digest of its settings."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from simplextune.bench.fits import PlannedFit, digest_of, key_of
from simplextune.errors import InputError, OutputError, notify
from simplextune.store.files import atomic_file
from simplextune.store.migrations import separate_records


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
    def digest(self) -> str:
        """Of the settings as they were written. It shows an edit, and names the arrays' file."""
        return digest_of(self.settings)


@dataclass
class Records:
    """The records under an output folder: `records/EXPERIMENT.jsonl`, with a line a fit."""

    out: Path

    def of(self, fit: PlannedFit) -> Record | None:
        """The record that was made with exactly this fit's settings, if there is one."""
        return self._by_key.get(fit.key)

    def everything(self) -> list[Record]:
        """Every record, the oldest first."""
        return sorted(self._by_key.values(), key=lambda record: record.finished)

    def write(self, record: Record) -> Record:
        """Append a record. Its arrays go into a file of their own, which is written first."""
        if arrays := record.result.pop("arrays", None):
            with atomic_file(self._arrays_path(record)) as draft:
                draft.write_bytes(save(arrays))
        line = json.dumps({"key": record.digest} | record.model_dump())
        path = self.out / "records" / f"{record.settings['experiment']}.jsonl"
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab+", buffering=0) as file:
                # An interrupted write leaves part of a line, which must not swallow this one.
                file.seek(max(file.tell() - 1, 0))
                start = "" if file.read(1) in b"\n" else "\n"
                file.write(f"{start}{line}\n".encode())
        except OSError as error:
            raise OutputError(f"Cannot write {path}: {error.strerror}.") from error
        self._by_key[key_of(record.settings)] = written = Record(**json.loads(line))
        return written

    def arrays(self, record: Record) -> dict[str, np.ndarray]:
        path = self._arrays_path(record)
        try:
            return load_file(path)
        except (OSError, SafetensorError):
            raise InputError(
                f"{path} is missing or damaged. Delete the record with the key {record.digest}, "
                "and run again."
            ) from None

    def _arrays_path(self, record: Record) -> Path:
        folder = self.out / "records" / record.settings["experiment"]
        return folder / f"{record.digest}.safetensors"

    @cached_property
    def _by_key(self) -> dict[str, Record]:
        lines = dict(separate_records(self.out))
        for path in sorted(self.out.glob("records/*.jsonl")):
            numbered = enumerate(path.read_bytes().splitlines(), 1)
            lines |= {f"Line {number} of {path}": x for number, x in numbered if x.strip()}
        found = {}
        for source, line in lines.items():
            try:
                record = Record.model_validate(values := json.loads(line))
            except ValueError:
                record = None
            if record and record.digest == values.get("key"):
                found[key_of(record.settings)] = record
            else:
                notify(f"{source} is damaged or was edited, so it is not used.")
        return found
