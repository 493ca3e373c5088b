"""What pushing and loading share: which files belong to a model, and why a request failed."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from simplextune.errors import SavedModelError
from simplextune.store.storage import BUNDLED_BACKBONE, EXPORT_METADATA, MANIFEST, WEIGHTS


def index_of(names: Collection[str]) -> str | None:
    """The file that describes the model: a saved model's manifest, or else an export's metadata."""
    return next((name for name in (MANIFEST, EXPORT_METADATA) if name in names), None)


def read_index(path: Path, model: object) -> dict[str, Any]:
    """The content of the file that `index_of` named. `model` names the model in an error."""
    try:
        values = json.loads(path.read_bytes())
        if all(isinstance(entry, str) for entry in entries(path.name, values)):
            return values
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        pass
    raise SavedModelError(f"{model} has a {path.name} that simplextune cannot read.")


def entries(index: str, values: dict[str, Any]) -> list[str]:
    """The model's files and folders at the top level, given its index and that file's content."""
    if index == EXPORT_METADATA:
        return list(values["files"])
    # An adapter's bundle names no backbone.
    may_be_bundle = values.get("bundled") or not values["backbone"]["id"]
    return [MANIFEST, WEIGHTS, *[BUNDLED_BACKBONE] * bool(may_be_bundle)]


def first_missing(folder: Path, index: str, values: dict[str, Any]) -> str | None:
    """One of the model's entries that the folder lacks, if there is one."""
    names = {entry.name for entry in folder.iterdir()}
    if values.get("type") == "adapter":
        names.add(BUNDLED_BACKBONE)  # its manifest does not say whether it has one
    return next((entry for entry in entries(index, values) if entry not in names), None)


def within(names: Collection[str], top_level: Collection[str]) -> list[str]:
    """The paths among `names` that are in `top_level`, or are inside one of its folders."""
    return sorted(name for name in names if name.partition("/")[0] in top_level)


def status_of(error: BaseException | None) -> int | None:
    """The HTTP status of the response that caused this error, or None if there was none."""
    while error is not None:
        if (status := getattr(getattr(error, "response", None), "status_code", None)) is not None:
            return status
        error = error.__cause__
    return None


def reason_of(error: BaseException) -> str:
    """The Hub's own words if it sent any, and else the first line of the error."""
    text = getattr(error, "server_message", None) or str(error)
    return text.strip().partition("\n")[0].rstrip(".") or type(error).__name__
