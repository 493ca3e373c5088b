"""The files of an ONNX export, and the manifest that describes its model."""

import json
from pathlib import Path
from typing import Any

from simplextune.errors import SavedModelError
from simplextune.store import storage
from simplextune.store.files import StrPath, expand
from simplextune.store.migrations import EXPORT_FORMAT, MODEL_FORMAT, migrate_export
from simplextune.store.sharing import shared_manifest
from simplextune.tasks import Manifest

METADATA_FILE = storage.EXPORT_METADATA
GRAPH = "model.onnx"
# The weights of a graph that is too large for one file.
GRAPH_DATA = "model.onnx.data"
TOKENIZER = "tokenizer.json"
CLASS_MEANS = "class_means.safetensors"
RUNTIME_VERSION = EXPORT_FORMAT


def is_export(path: StrPath) -> bool:
    """Whether a folder holds an export for other tools, and not a saved model."""
    folder = expand(path)
    try:
        return (folder / METADATA_FILE).is_file() and not (folder / storage.MANIFEST).exists()
    except OSError:
        return False


def read_metadata(path: StrPath) -> dict[str, Any]:
    """The content of export.json. Raises unless that is a classifier's or a regressor's graph."""
    folder = expand(path)
    if (folder / storage.MANIFEST).is_file():
        raise SavedModelError(
            f"{path} is a saved model, not an export. Open it with simplextune.load, or run: "
            f"simplextune export {path} --to onnx -o FOLDER"
        )
    if not folder.exists():
        raise SavedModelError(f"There is no export at {path}.")
    try:
        metadata = json.loads(read_file(folder, METADATA_FILE))
        kind = metadata["format"]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise damaged(path, f"{METADATA_FILE} cannot be read ({error})") from None
    if kind != "onnx":
        raise SavedModelError(
            f"{path} is a {kind} export, which is for other tools. "
            "Use the saved model, or export it with --to onnx."
        )
    if metadata.get("type") not in ("classifier", "regressor"):
        raise SavedModelError(
            f"{path} is the export of an attached adapter, which has no labels. "
            f"Run its {GRAPH} with onnxruntime."
        )
    return metadata


def read_file(folder: Path, name: str) -> bytes:
    """The content of one of an export's files."""
    if (content := storage.read_bytes(folder / name)) is None:
        raise SavedModelError(f"{folder} is not a whole export: it has no {name}.")
    return content


def damaged(path: StrPath, reason: str) -> SavedModelError:
    """The error for an export that cannot be used."""
    return SavedModelError(f"{path} is damaged: {reason}. Export the model again.")


def exported_manifest(manifest: Manifest) -> dict[str, Any]:
    """A model's manifest for export.json, without what only describes its training."""
    values = {"format_version": MODEL_FORMAT} | shared_manifest(manifest.model_dump(mode="json"))
    return values | {"arguments": {}, "history": []}


def manifest_of(metadata: dict[str, Any], path: StrPath) -> Manifest:
    """The checked manifest of an export. `path` names the export in an error."""
    try:
        return Manifest.read(migrate_export(metadata, path)["manifest"], path)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise damaged(path, f"{METADATA_FILE} is incomplete ({error})") from None
