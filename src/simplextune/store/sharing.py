"""A model as `push` and `export` write it: with no local path, and no trace of a user's text.

A saved folder has both, since it stays on its owner's machine. A short text can be guessed from its
hash, and a path usually holds the user's name.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

from simplextune.store import storage
from simplextune.store.files import StrPath

# Within the manifest's sections, the keys that hold texts or are keyed by their hashes.
_PRIVATE_KEYS = {"columns": ("later_labels",), "arguments": ("label_examples",)}
# The sketches of the unlabelled rows, each of which is a hash of one text's embedding.
_PRIVATE_TENSORS = "usual."


def is_hub_name(backbone: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", backbone))


def shared_name(backbone: str | None) -> str | None:
    """A backbone's id on the Hub, or the last part of its folder's path, as "./name"."""
    if not backbone or is_hub_name(backbone):
        return backbone
    return f"./{PureWindowsPath(backbone).name}"  # That class splits at both kinds of slash.


def shared_manifest(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """An estimator's or an adapter's manifest without what is private. No prediction changes."""
    shared = dict(manifest)
    shared["backbone"] = manifest["backbone"] | {"id": shared_name(manifest["backbone"]["id"])}
    if manifest["type"] == "adapter":
        return shared
    recipe = manifest["recipe"]
    shared["recipe"] = recipe | {"backbone": shared_name(recipe["backbone"])}
    for section, private in _PRIVATE_KEYS.items():
        shared[section] = {k: x for k, x in manifest.get(section, {}).items() if k not in private}
    return shared | {"text_hashes": []}


def write_shared(source: StrPath, folder: Path, **changes: Any) -> None:
    """Write a saved model's two files into `folder`, with these changes to its manifest."""
    manifest, weights = storage.read_raw(source)
    if manifest["type"] != "adapter":  # whose tensors may be of a type that NumPy lacks
        from safetensors.numpy import load, save

        kept = {k: x for k, x in load(weights).items() if not k.startswith(_PRIVATE_TENSORS)}
        weights = save(kept, metadata={"format": "pt"})
    storage.write_raw(folder, shared_manifest(manifest) | changes, weights)


def remember_backbone(digest: str, folder: str) -> None:
    """Note on this machine where a local backbone is, so that its pushed model loads here."""
    with suppress(OSError):
        _note(digest).parent.mkdir(parents=True, exist_ok=True)
        _note(digest).write_text(folder, "utf-8")


def remembered_backbone(digest: str) -> Path | None:
    with suppress(OSError):
        return Path(_note(digest).read_text("utf-8"))
    return None


def _note(digest: str) -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_ASSETS_CACHE, "simplextune", "backbones", re.sub(r"\W", "-", digest))
