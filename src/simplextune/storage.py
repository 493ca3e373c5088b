"""A saved folder: one JSON manifest beside one safetensors file, written whole or not at all."""

import hashlib
import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from simplextune.errors import OutputError, SavedModelError
from simplextune.files import atomic_folder, check_writable

FORMAT_VERSION = 1
MANIFEST = "simplextune.json"
WEIGHTS = "model.safetensors"
BUNDLED_BACKBONE = "backbone"


def check_destination(path: str | PathLike[str]) -> None:
    """Raise unless saving at `path` would work, and would replace nothing but a saved model."""
    path = Path(path).expanduser()
    if path.is_dir():
        names = {entry.name for entry in path.iterdir()} - {".DS_Store"}
        ours = {MANIFEST, WEIGHTS, BUNDLED_BACKBONE} if MANIFEST in names else set()
        if others := sorted(names - ours):
            raise OutputError(
                f"{path} holds {others[0]}, which is not part of a saved model, "
                "so it is left alone. Choose another folder."
            )
    elif path.exists():
        raise OutputError(f"{path} is a file, and a model is a folder. Choose another name.")
    check_writable(path, folder=True)


def write_files(folder: Path, manifest: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
    """Write the two files into a folder that exists."""
    on_cpu = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    weights = save(on_cpu, metadata={"format": "pt"})
    header = {"format_version": FORMAT_VERSION, "sha256": hashlib.sha256(weights).hexdigest()}
    (folder / WEIGHTS).write_bytes(weights)
    (folder / MANIFEST).write_text(json.dumps({**header, **manifest}, indent=1) + "\n")


def write(
    path: str | PathLike[str], manifest: Mapping[str, Any], tensors: Mapping[str, Tensor]
) -> None:
    """Save at `path`, atomically."""
    check_destination(path)
    with atomic_folder(path) as folder:
        write_files(folder, manifest, tensors)


def read(path: str | PathLike[str]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Return the manifest and the tensors that `write` was given."""
    path = Path(path).expanduser()
    if not path.exists():
        raise SavedModelError(f"There is no saved model at {path}.")
    if not (path / MANIFEST).is_file():
        raise SavedModelError(f"{path} is not a saved model: it has no {MANIFEST}.")
    try:
        manifest = json.loads((path / MANIFEST).read_bytes())
        version = manifest.pop("format_version")
        if version != FORMAT_VERSION:
            raise SavedModelError(
                f"{path} is in format {version}, and this simplextune reads format "
                f"{FORMAT_VERSION}. Upgrade simplextune."
            )
        checksum = manifest.pop("sha256")
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise damaged(path, f"{MANIFEST} cannot be read ({error})") from None
    try:
        weights = (path / WEIGHTS).read_bytes()
        if hashlib.sha256(weights).hexdigest() != checksum:
            raise damaged(path, f"{WEIGHTS} is not the file that was saved")
        return manifest, load(weights)
    except (OSError, SafetensorError) as error:
        raise damaged(path, f"{WEIGHTS} cannot be read ({error})") from None


def damaged(path: str | PathLike[str], reason: str) -> SavedModelError:
    """The error for a saved folder that cannot be used."""
    return SavedModelError(f"{path} is damaged: {reason}. Restore it from a copy, or train again.")


def check_tensors(expected: Mapping[str, Tensor], found: Mapping[str, Tensor]) -> None:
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
