"""Which folders an export may replace, and the side file by which an export is known."""

import json
import shutil
from pathlib import Path

from simplextune import storage
from simplextune.errors import OutputError
from simplextune.export.source import Source
from simplextune.files import check_writable, unrelated_entries

SIDE_FILE = "export.json"
_MAKER = "simplextune"
_BUNDLE = {storage.MANIFEST, storage.WEIGHTS, storage.BUNDLED_BACKBONE}


def check_apart(output: Path, kept: Path, name: str) -> None:
    """Raise if writing `output` would replace the folder `kept`, or add to it."""
    output, kept = output.resolve(), kept.resolve()
    if output.is_relative_to(kept) or kept.is_relative_to(output):
        raise OutputError(
            f"An export to {output} would change {name}, {kept}. Choose another folder."
        )


def check_replaceable(output: Path) -> set[str]:
    """Raise unless `output` is a fit place for an export. Return an earlier export's entries."""
    check_writable(output, folder=True)
    earlier = _exported(output) if output.exists() else set()
    if others := unrelated_entries(output, earlier):
        raise OutputError(
            f"{output} holds {others[0]}, which is not part of an export, so it is left alone. "
            "Choose another folder."
        )
    return earlier


def finish(folder: Path, to: str, source: Source) -> int:
    """Add the side file. Return the size of the export, in bytes."""
    # A bundle is a saved model, which has no other files.
    own = folder / (storage.MANIFEST if to == "bundle" else SIDE_FILE)
    if to != "bundle":
        files = sorted({*_names(folder), SIDE_FILE})
        side = {"exported_by": _MAKER, "format": to, **source.described(), "files": files}
        own.write_text(json.dumps(side, indent=1) + "\n", "utf-8")
    written = [path for path in folder.rglob("*") if path.is_file()]
    for path in written:
        shutil.copymode(own, path)  # safetensors makes files that a server's user could not read
    return sum(path.stat().st_size for path in written)


def _names(folder: Path) -> set[str]:
    return {entry.name for entry in folder.iterdir()} - {".DS_Store"}


def _exported(folder: Path) -> set[str]:
    """The names in a folder that an export wrote."""
    if _names(folder) >= _BUNDLE:
        return _BUNDLE
    try:
        side = json.loads((folder / SIDE_FILE).read_bytes())
        return set(side["files"]) if side["exported_by"] == _MAKER else set()
    except (OSError, ValueError, KeyError, TypeError):
        return set()
