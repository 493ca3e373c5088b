"""A record of each finished fit, found again by a digest of its settings."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from simplextune.bench.fits import PlannedFit
from simplextune.bench.rows import digest_of
from simplextune.errors import InputError, OutputError, notify
from simplextune.store.files import atomic_file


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
    """The records under an output folder: `records/EXPERIMENT.jsonl`, with a line for each fit.

    Earlier releases wrote a file for each fit, `records/EXPERIMENT/KEY.json`. Those are read too.
    """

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
        line = json.dumps({"key": record.key} | record.model_dump())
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
        self._by_key[record.key] = Record.model_validate_json(line)
        return self._by_key[record.key]

    def arrays(self, record: Record) -> dict[str, np.ndarray]:
        path = self._arrays_path(record)
        try:
            return load_file(path)
        except (OSError, SafetensorError):
            raise InputError(
                f"{path} is missing or damaged. Delete the record with the key {record.key}, "
                "and run again."
            ) from None

    def _arrays_path(self, record: Record) -> Path:
        return self.out / "records" / record.settings["experiment"] / f"{record.key}.safetensors"

    @cached_property
    def _by_key(self) -> dict[str, Record]:
        found = {}
        for source, text, file_key in self._texts():
            try:
                values = json.loads(text)
                record = Record.model_validate(values)
            except ValueError:
                record = None
            if record and record.key == (file_key or values.get("key")):
                found[record.key] = record
            else:
                notify(f"{source} is damaged or was edited, so it is not used.")
        return found

    def _texts(self) -> Iterator[tuple[str, bytes, str | None]]:
        """Each record's location and JSON, and its key where that is the name of its file."""
        for path in sorted(self.out.glob("records/*/*.json")):
            yield str(path), path.read_bytes(), path.stem
        for path in sorted(self.out.glob("records/*.jsonl")):
            for number, line in enumerate(path.read_bytes().splitlines(), 1):
                if line.strip():
                    yield f"Line {number} of {path}", line, None
