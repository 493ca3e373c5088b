"""Runs kept as lines of JSON, so that a benchmark makes only those that are missing."""

import json
from collections.abc import Callable
from pathlib import Path


def recorded(path: Path, key: dict, run: Callable[[], dict] | None) -> dict | None:
    """The record that `path` has under `key`. If it has none, `run` makes its scores."""
    path.parent.mkdir(exist_ok=True)
    path.touch()
    for line in path.read_text("utf-8").splitlines():
        if key.items() <= (record := json.loads(line)).items():
            return record
    if run is None:
        return None
    record = key | {name: round(float(value), 4) for name, value in run().items()}
    with path.open("a", encoding="utf-8") as file:
        print(json.dumps(record), file=file)
    return record
