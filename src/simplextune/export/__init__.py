"""`export`: a saved model in the formats of other tools, checked before it is put in place."""

import json
import shutil
from collections.abc import Callable
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import torch

from simplextune.backbones.checkpoints import folder_digest
from simplextune.backbones.pretrained import quiet_transformers
from simplextune.errors import InputError, OutputError, collect_notices, notify
from simplextune.export import peft_adapter
from simplextune.export.adapter_source import AdapterSource
from simplextune.export.checkpoints import write_bundle, write_merged, write_pipeline
from simplextune.export.estimator_source import open_estimator
from simplextune.hub import find_model
from simplextune.hub.card import export_card, model_card
from simplextune.runtime.folder import METADATA_FILE
from simplextune.store import card_file, storage
from simplextune.store.files import (
    StrPath,
    atomic_folder,
    between_writes,
    check_writable,
    expand,
    unrelated_entries,
)

FORMATS = ("peft", "merged", "pipeline", "onnx", "bundle")
_MAKER = "simplextune"
_BUNDLE = {storage.MANIFEST, storage.WEIGHTS, storage.BUNDLED_BACKBONE}


def export(
    model_path: StrPath, to: str, output: StrPath, rank: int | None = None, int8: bool = False
) -> list[str]:
    """Write a saved model's centroid in another format, whole or not at all.

    Where the format cannot answer as the model does, a warning and the export's README say so.

    Parameters
    ----------
    model_path : str or Path
        The folder of an estimator, or of an attached adapter, or its name on the Hub.
    to : {"peft", "merged", "pipeline", "onnx", "bundle"}
    output : str or Path
        A new or empty folder, a git or Hub clone, or an earlier export, which is replaced.
    rank : int, optional
        For "peft": compress LoRA to this rank.
    int8 : bool
        For "onnx": quantise the weights.

    Returns
    -------
    list of str
        What was written, and how far its outputs are from the model's.
    """
    write = _writer(to, rank, int8)
    path, target = find_model(model_path), expand(output)
    _check_separate(target, path, "the model itself")
    check_writable(target, folder=True)
    if target.exists():
        with between_writes(target):
            _replaceable_entries(target)
    manifest = storage.read_manifest(path)
    is_adapter = manifest.get("type") == "adapter"
    # Loading a stock model draws random numbers. Notices would be about the reference texts.
    with (
        quiet_transformers(),
        collect_notices(),
        torch.random.fork_rng(devices=[]),
        torch.no_grad(),
    ):
        source = AdapterSource(path) if is_adapter else open_estimator(path)
        if source.checkpoint.is_local:
            _check_separate(target, Path(source.checkpoint.id), "the model's backbone")
        # A bundle knows the backbone that it was trained on only by its digest.
        if manifest.get("bundled") and folder_digest(target) == manifest["backbone"]["revision"]:
            _check_separate(target, target, "the model's backbone")
        with atomic_folder(target, _replaceable_entries) as folder:
            lines = [*write(source, folder), *source.notes]
            metadata = source.metadata() | (source.runtime_metadata() if to == "onnx" else {})
            differences = source.differences(to)
            size = _finish(folder, target, to, metadata | {"differences": differences})
    for difference in differences:
        notify(difference)
    return [f"Exported {model_path} to {output} ({to}, {size / 1e6:,.1f} MB).", *lines]


def _writer(to: str, rank: int | None, int8: bool) -> Callable[..., list[str]]:
    if to not in FORMATS:
        raise InputError(f"There is no format {to!r}. Choose from: {', '.join(FORMATS)}.")
    if rank is not None and to != "peft":
        raise InputError(f"A rank is for the peft format alone. Leave it out for {to}.")
    if rank is not None and not (isinstance(rank, Integral) and rank >= 1):
        raise InputError(f"rank={rank!r} is not allowed. Give a whole number from 1.")
    if int8 and to != "onnx":
        raise InputError(f"int8 is for the onnx format alone. Leave it out for {to}.")
    if to == "peft":
        return partial(peft_adapter.write, rank=rank and int(rank))
    if to != "onnx":
        return {"merged": write_merged, "pipeline": write_pipeline, "bundle": write_bundle}[to]
    from simplextune.export import onnx_graph

    return partial(onnx_graph.write, int8=int8)


def _check_separate(output: Path, kept: Path, name: str) -> None:
    """Raise if `output` is the folder `kept`, contains it, or is inside it."""
    output, kept = output.resolve(), kept.resolve()
    if _contains(output, kept) or _contains(kept, output):
        raise OutputError(
            f"An export to {output} would change {name}, {kept}. Choose another folder."
        )


def _replaceable_entries(output: Path) -> set[str]:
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


def _finish(folder: Path, output: Path, to: str, metadata: dict[str, Any]) -> int:
    """Write export.json and a README for `output`. Return the size of the export in bytes."""
    # A bundle is a saved model, and its manifest describes it.
    own = folder / (storage.MANIFEST if to == "bundle" else METADATA_FILE)
    if to != "bundle":
        files = sorted({METADATA_FILE, *(entry.name for entry in folder.iterdir())})
        content = {"exported_by": _MAKER, "format": to, **metadata, "files": files}
        own.write_text(json.dumps(content, indent=1) + "\n", "utf-8")
    # The README is not among the files, since it is the user's once they edit it.
    if names := card_file.replaceable(card_file.existing(output)):
        card = model_card(storage.read_manifest(folder)) if to == "bundle" else export_card(content)
        (folder / names[0]).write_bytes(card_file.signed(card))
    written = [path for path in folder.rglob("*") if path.is_file()]
    for path in written:
        shutil.copymode(own, path)  # safetensors makes files that only their owner can read
    return sum(path.stat().st_size for path in written)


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
