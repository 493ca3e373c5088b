"""A saved folder: one JSON manifest beside one safetensors file, written atomically.

Only the functions that take or return tensors import torch.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from simplextune.errors import OutputError, SavedModelError
from simplextune.store import card_file
from simplextune.store.files import (
    PENDING,
    StrPath,
    atomic_folder,
    between_writes,
    check_writable,
    expand,
    unrelated_entries,
)
from simplextune.store.migrations import MODEL_FORMAT, migrate_model

if TYPE_CHECKING:
    from torch import Tensor

MANIFEST = "simplextune.json"
WEIGHTS = "model.safetensors"
BUNDLED_BACKBONE = "backbone"
EXPORT_METADATA = "export.json"
PEFT_CONFIG = "adapter_config.json"
# A folder or a repository with one of these holds a model: ours, transformers' or PEFT's.
MODEL_FILES = frozenset({MANIFEST, WEIGHTS, "config.json", PEFT_CONFIG})

_Result = TypeVar("_Result")


def check_destination(path: StrPath) -> None:
    """Raise unless saving at `path` would work, and would replace nothing but a saved model."""
    path = expand(path)
    if path.exists() and not path.is_dir():
        raise OutputError(f"{path} is a file, and a model is a folder. Choose another name.")
    check_writable(path, folder=True)
    if not path.exists():
        return
    with between_writes(path):
        others = unrelated_entries(path, {MANIFEST, WEIGHTS, BUNDLED_BACKBONE})
        # Refuse a folder that holds a transformers checkpoint, even a git clone: our weights file
        # would overwrite the checkpoint's, or be loaded instead of it.
        if not (path / MANIFEST).exists():
            others += [name for name in (WEIGHTS, "config.json") if (path / name).exists()]
    if others:
        raise OutputError(
            f"{path} holds {others[0]}, which is not part of a saved model, "
            "so it is left alone. Choose another folder."
        )


def write(
    path: StrPath,
    manifest: Mapping[str, Any],
    tensors: Mapping[str, "Tensor"],
    *,
    backbone: StrPath | None = None,
    shared_folder: bool = False,
    card: str | None = None,
) -> None:
    """Save at `path`, atomically. An earlier model is replaced, and other files are kept.

    `card` is the text of a model card, which replaces only a card that no one has edited.
    `backbone` is the folder of a backbone to copy in, for a bundle. Without it, a backbone that was
    bundled earlier is kept. `shared_folder` allows unrelated files in `path`, for a folder that
    another program, such as Trainer, also writes to.
    """
    if not shared_folder:
        check_destination(path)
    inside = expand(path) / BUNDLED_BACKBONE
    if backbone is not None and inside.exists() and inside.samefile(backbone):
        backbone = None
    card_names = card_file.replaceable(card_file.existing(expand(path)))

    def replaces(folder: Path) -> set[str]:
        has_bundle = backbone is not None and (folder / MANIFEST).exists()
        return {MANIFEST, WEIGHTS, *card_names, *[BUNDLED_BACKBONE] * has_bundle}

    with atomic_folder(path, replaces) as folder:
        write_files(folder, manifest, tensors)
        if card is not None and card_names:
            (folder / card_names[0]).write_bytes(card_file.signed(card))
        if backbone is not None:
            shutil.copytree(backbone, folder / BUNDLED_BACKBONE)


def write_files(folder: Path, manifest: Mapping[str, Any], tensors: Mapping[str, "Tensor"]) -> None:
    """Write the two files into a folder that exists. This alone is not atomic."""
    from safetensors.torch import save

    on_cpu = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_raw(folder, manifest, save(on_cpu, metadata={"format": "pt"}))


def write_raw(folder: Path, manifest: Mapping[str, Any], weights: bytes) -> None:
    """As `write_files`, with the content of the weights' file."""
    header = {"format_version": MODEL_FORMAT, "sha256": hashlib.sha256(weights).hexdigest()}
    (folder / WEIGHTS).write_bytes(weights)
    (folder / MANIFEST).write_text(json.dumps({**header, **manifest}, indent=1) + "\n", "utf-8")


def read_manifest(path: StrPath) -> dict[str, Any]:
    """Return the manifest that `write` was given, without reading the weights."""
    return _between_saves(_read_manifest, expand(path))[0]


def read_raw(path: StrPath) -> tuple[dict[str, Any], bytes]:
    """Return the manifest, and the content of the weights' file that was saved with it."""
    return _between_saves(_read_both, expand(path))


def read(path: StrPath) -> tuple[dict[str, Any], dict[str, "Tensor"]]:
    """Return the manifest and the tensors that `write` was given."""
    manifest, weights = read_raw(path)
    return manifest, tensors_of(weights, path)


def tensors_of(weights: bytes, path: StrPath) -> dict[str, "Tensor"]:
    """The tensors in the content of a weights' file. `path` names the model in an error."""
    from safetensors import SafetensorError
    from safetensors.torch import load

    try:
        return load(weights)
    except SafetensorError as error:
        raise damaged(path, f"{WEIGHTS} cannot be read ({error})") from None


def _between_saves(read: Callable[[Path], _Result], path: Path) -> _Result:
    """Call `read`. A lock is taken only if a save is under way, or may have got in its way."""
    if not os.path.exists(path / PENDING):  # noqa: PTH110 (`Path.exists` raises if access is denied)
        with suppress(SavedModelError):
            return read(path)
    with between_writes(path):
        return read(path)


def read_bytes(file: Path) -> bytes | None:
    """The content of one of a model's files. None if it is missing."""
    try:
        content = file.read_bytes()
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None
    except OSError as error:  # No permission, or no memory: the model itself may be sound.
        raise SavedModelError(f"Cannot read {file}: {error.strerror}.") from None
    if content.startswith(b"version https://git-lfs"):
        raise SavedModelError(
            f"{file} is a Git LFS pointer, and not the file itself. "
            "Install Git LFS, and run `git lfs pull` in that folder."
        )
    return content


def _read_manifest(path: Path) -> tuple[dict[str, Any], str]:
    """The manifest in today's format and without its header, and the checksum of the weights."""
    content = read_bytes(path / MANIFEST)
    if content is None and not path.exists():
        raise SavedModelError(f"There is no saved model at {path}.")
    if content is None:
        raise SavedModelError(f"{path} is not a saved model: it has no {MANIFEST}.")
    try:
        manifest = json.loads(content)
        version, checksum = manifest.pop("format_version"), manifest.pop("sha256", None)
        return migrate_model(manifest, version, path), checksum
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise damaged(path, f"{MANIFEST} cannot be read ({error})") from None


def _read_both(path: Path) -> tuple[dict[str, Any], bytes]:
    manifest, checksum = _read_manifest(path)
    weights = read_bytes(path / WEIGHTS)
    if weights is None:
        raise damaged(path, f"{WEIGHTS} cannot be read (it is missing)")
    if hashlib.sha256(weights).hexdigest() != checksum:
        raise damaged(path, f"{WEIGHTS} is not the file that was saved")
    return manifest, weights


def damaged(path: StrPath, reason: str) -> SavedModelError:
    """The error for a saved folder that cannot be used."""
    return SavedModelError(f"{path} is damaged: {reason}. Restore it from a copy, or train again.")


def check_tensors(expected: Mapping[str, "Tensor"], found: Mapping[str, "Tensor"]) -> None:
    """Raise, naming the bad tensors, unless `found` has the expected names, shapes and kinds."""
    problems = [f"{name} is missing" for name in expected if name not in found]
    for name, tensor in found.items():
        if name not in expected:
            problems.append(f"{name} is not expected")
        elif tensor.shape != expected[name].shape:
            problems.append(f"{name} is {tuple(tensor.shape)}, not {tuple(expected[name].shape)}")
        elif tensor.is_floating_point() != expected[name].is_floating_point():
            problems.append(f"{name} is {tensor.dtype}, not {expected[name].dtype}")
        elif not tensor.isfinite().all():
            problems.append(f"{name} holds values that are not finite")
    if problems:
        more = f"; and {len(problems) - 8} more" if len(problems) > 8 else ""
        raise SavedModelError(
            f"The saved tensors do not fit the model: {'; '.join(problems[:8])}{more}."
        )
