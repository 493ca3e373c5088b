"""Which folders an export may be written to, and the export.json that describes an export."""

import json
import shutil
from pathlib import Path
from typing import Any

from simplextune.errors import OutputError
from simplextune.hub import model_card
from simplextune.runtime.folder import METADATA_FILE
from simplextune.store import card_file, storage
from simplextune.store.files import unrelated_entries

_MAKER = "simplextune"
_BUNDLE = {storage.MANIFEST, storage.WEIGHTS, storage.BUNDLED_BACKBONE}


def check_separate(output: Path, kept: Path, name: str) -> None:
    """Raise if `output` is the folder `kept`, contains it, or is inside it."""
    output, kept = output.resolve(), kept.resolve()
    if _contains(output, kept) or _contains(kept, output):
        raise OutputError(
            f"An export to {output} would change {name}, {kept}. Choose another folder."
        )


def replaceable_entries(output: Path) -> set[str]:
    """The names in `output` that an earlier export wrote. Raises if it has another purpose."""
    exported = _exported(output)
    others = unrelated_entries(output, exported)
    # Even in a clone, another model's files would be overwritten, or be loaded in place of ours.
    models = storage.MODEL_FILES - exported
    if others := others or sorted(name for name in models if (output / name).exists()):
        raise OutputError(
            f"{output} holds {others[0]}, which is not part of an export, so it is left alone. "
            "Choose another folder."
        )
    return exported | {*card_file.replaceable(card_file.existing(output))}


def finish(folder: Path, output: Path, to: str, metadata: dict[str, Any]) -> int:
    """Write export.json and a README for `output`. Return the size of the export in bytes."""
    # A bundle is a saved model, and its manifest describes it.
    own = folder / (storage.MANIFEST if to == "bundle" else METADATA_FILE)
    if to != "bundle":
        files = sorted({METADATA_FILE, *(entry.name for entry in folder.iterdir())})
        content = {"exported_by": _MAKER, "format": to, **metadata, "files": files}
        own.write_text(json.dumps(content, indent=1) + "\n", "utf-8")
    # The README is not among the files, since it is the user's once they edit it.
    if names := card_file.replaceable(card_file.existing(output)):
        card = model_card(storage.read_manifest(folder)) if to == "bundle" else _readme(content)
        (folder / names[0]).write_bytes(card_file.signed(card))
    written = [path for path in folder.rglob("*") if path.is_file()]
    for path in written:
        shutil.copymode(own, path)  # safetensors makes files that only their owner can read
    return sum(path.stat().st_size for path in written)


def _readme(content: dict[str, Any]) -> str:
    paragraphs = [
        f"# A simplextune model, exported to `{content['format']}`",
        f"`{METADATA_FILE}` describes its inputs and outputs.",
    ]
    if content["differences"]:
        paragraphs += ["## Where it differs from the model", *content["differences"]]
    return "\n\n".join(paragraphs) + "\n"


def _contains(outer: Path, inner: Path) -> bool:
    # Comparing paths is not enough: macOS ignores case, and a folder can be mounted twice.
    existing = [path for path in (inner, *inner.parents) if path.exists()]
    return outer.exists() and any(map(outer.samefile, existing))


def _exported(folder: Path) -> set[str]:
    try:
        if (folder / storage.BUNDLED_BACKBONE).is_dir():
            manifest = json.loads((folder / storage.MANIFEST).read_bytes())
            # A model that was trained on the folder of that name is no bundle.
            if manifest.get("bundled") or manifest["backbone"]["id"] is None:
                return _BUNDLE
        metadata = json.loads((folder / METADATA_FILE).read_bytes())
        return set(metadata["files"]) if metadata["exported_by"] == _MAKER else set()
    except (OSError, ValueError, KeyError, TypeError):
        return set()
