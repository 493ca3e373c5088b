"""Where a backbone's files come from: the Hub at one revision, or a folder with one content."""

import hashlib
import json
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import (
    EntryNotFoundError,
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
)

from simplextune.backbone_spec import Checkpoint
from simplextune.errors import BackboneError

NAMED_BACKBONES = {
    "fast": "sentence-transformers/all-MiniLM-L6-v2",
    "accurate": "sentence-transformers/all-mpnet-base-v2",
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
_MODEL_FILES = (
    "config.json",
    "model*.safetensors",
    "pytorch_model*.bin",
    "tokenizer*",
    "vocab.*",
    "merges.txt",
    "*.model",
)


def read_json(checkpoint: Checkpoint, name: str) -> Any:
    """The content of one of the checkpoint's JSON files, or None if it has no such file.

    Raises `ConnectionError` where only the Hub could tell, and it cannot be reached.
    """
    path: Any = Path(checkpoint.id, name)
    if not checkpoint.is_local:
        # The cache also remembers which files do not exist.
        path = try_to_load_from_cache(checkpoint.id, name, revision=checkpoint.revision)
        try:
            path = path or hf_hub_download(checkpoint.id, name, revision=checkpoint.revision)
        except (EntryNotFoundError, HfHubHTTPError) as error:
            if _refused(error):
                return None
            raise ConnectionError(
                f"its {name} is not on this machine, and the Hub cannot be reached."
            ) from error
    if isinstance(path, str | Path) and Path(path).is_file():
        return json.loads(Path(path).read_bytes())
    return None


def locate(name: str, revision: str | None = None) -> Checkpoint:
    """Find a backbone by name, id or folder. What is cached is used without asking the Hub."""
    name = NAMED_BACKBONES.get(name, name)
    folder = Path(name).expanduser()
    if revision is None:
        local = (folder / "config.json").is_file() or (folder.is_dir() and "/" not in name)
        local = local or folder.is_absolute() or name.startswith(".")
    else:
        local = revision.startswith("sha256:")
    if not local:
        return Checkpoint(name, _commit(name, revision))
    if not (folder / "config.json").is_file():
        raise BackboneError(f"There is no backbone at {folder}: no folder with a config.json.")
    found = Checkpoint(str(folder.resolve()), folder_digest(folder))
    if revision not in (None, found.revision):
        raise BackboneError(
            f"The backbone in {folder} has changed since this model was trained. "
            "Restore its files, or train again."
        )
    return found


def folder_digest(folder: Path) -> str:
    """A digest of the files that decide what a local backbone computes."""
    digest = hashlib.sha256()
    for path in sorted({path for pattern in _MODEL_FILES for path in folder.glob(pattern)}):
        if path.is_file():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return f"sha256:{digest.hexdigest()}"


def _commit(name: str, revision: str | None) -> str:
    wanted = f'"{name}"' + (f" at revision {revision}" if revision else "")
    try:
        config = try_to_load_from_cache(name, "config.json", revision=revision)
        if not isinstance(config, str):
            config = hf_hub_download(name, "config.json", revision=revision)
    except GatedRepoError:
        raise BackboneError(
            f"The backbone {wanted} is gated. Accept its terms on the Hub, and run `hf auth login`."
        ) from None
    except (HFValidationError, HfHubHTTPError, EntryNotFoundError) as error:
        if not isinstance(error, HFValidationError) and not _refused(error):
            raise BackboneError(
                f"The backbone {wanted} is not on this machine, and the Hugging Face Hub cannot be "
                "reached. Connect once to download it, or give a local folder."
            ) from None
        raise BackboneError(
            f"There is no backbone {wanted}, as a folder or on the Hugging Face Hub. "
            f"Check its spelling, or choose one of: {', '.join(NAMED_BACKBONES)}."
        ) from None
    return Path(config).parent.name


def _refused(error: Exception) -> bool:
    """Whether the Hub answered that it has no such file. A mirror's answer is the error's cause."""
    return any(
        isinstance(each, HfHubHTTPError) and each.response.status_code in (400, 401, 403, 404)
        for each in (error, error.__cause__)
    )
