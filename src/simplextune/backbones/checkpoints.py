"""Find a backbone's files, and pin their version: by a Hub commit, or a local folder's digest."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import (
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
    LocalEntryNotFoundError,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)

from simplextune.backbone_spec import Checkpoint
from simplextune.backbones.names import NAMED_BACKBONES
from simplextune.errors import BackboneError
from simplextune.store.sharing import remembered_backbone

_MODEL_FILES = (
    "config.json",
    "model*.safetensors",
    "pytorch_model*.bin",
    "tokenizer*",
    "vocab.*",
    "merges.txt",
    "*.model",
)
# A static-embedding model has only modules.json. It is located too, so that loading can explain why
# such a model is not supported.
_CONFIGS = ("config.json", "modules.json")


def locate(name: str, revision: str | None = None) -> Checkpoint:
    """Find a backbone by name, id or folder. Cached files are used without asking the Hub."""
    name = NAMED_BACKBONES.get(name, name)
    folder = Path(name).expanduser()
    if revision and name.startswith("./"):  # as a pushed model names a folder
        folder = folder if _has_config(folder) else remembered_backbone(revision) or folder
    has_config = _has_config(folder)
    if revision is None:
        local = has_config or (folder.is_dir() and "/" not in name)
        local = local or folder.is_absolute() or name.startswith(".")
    else:
        local = revision.startswith("sha256:")
    if not local:
        return Checkpoint(name, _commit(name, revision))
    if not has_config:
        advice = " If it is elsewhere, give its path as the backbone." if revision else ""
        raise BackboneError(
            f"There is no backbone at {folder}: no folder with a config.json.{advice}"
        )
    found = Checkpoint(str(folder.resolve()), folder_digest(folder))
    if revision not in (None, found.revision):
        raise changed_error(folder)
    return found


def _has_config(folder: Path) -> bool:
    return any((folder / config).is_file() for config in _CONFIGS)


def cached_folder(checkpoint: Checkpoint) -> Path | None:
    """The folder that holds what has been downloaded of a checkpoint on the Hub."""
    found = (
        try_to_load_from_cache(checkpoint.id, x, revision=checkpoint.revision) for x in _CONFIGS
    )
    return next((Path(path).parent for path in found if isinstance(path, str)), None)


def changed_error(folder: Path | str) -> BackboneError:
    """The error for a local backbone whose files differ from those that a model was trained on."""
    return BackboneError(
        f"The backbone in {folder} has changed since this model was trained. "
        "Restore its files, or train again."
    )


def folder_digest(folder: Path) -> str:
    """A digest of the files that decide what a local backbone computes."""
    digest = hashlib.sha256()
    for path in sorted({path for pattern in _MODEL_FILES for path in folder.glob(pattern)}):
        if path.is_file():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return f"sha256:{digest.hexdigest()}"


def fetch(checkpoint: Checkpoint, name: str) -> Path | None:
    """The path of one of a checkpoint's files, or None if it has no such file.

    Raises
    ------
    PermissionError
        If the Hub denies access, which does not show that the file is absent.
    ConnectionError
        If the file is not cached and the Hub cannot be reached.
    """
    if checkpoint.is_local:
        return file if (file := Path(checkpoint.id, name)).is_file() else None
    try:
        path = _download(checkpoint.id, name, checkpoint.revision)
    except Exception as error:  # the HTTP client's own errors pass through huggingface_hub
        if denial := _access_denied(error):
            raise PermissionError(denial) from error
        raise ConnectionError(f"its {name} {_not_downloaded(error)}") from error
    if path is None and name != "model.safetensors" and (folder := cached_folder(checkpoint)):
        # huggingface_hub notes that a file is absent only if the answer names the commit, and a
        # mirror's does not. The weights get no note, so that one wrong answer does not last.
        note = folder.parents[1] / ".no_exist" / folder.name / name
        with suppress(OSError):
            note.parent.mkdir(parents=True, exist_ok=True)
            note.touch()
    return path


def read_json(checkpoint: Checkpoint, name: str) -> Any:
    """The content of one of a checkpoint's JSON files, or None if it has no such file."""
    path = fetch(checkpoint, name)
    return path and json.loads(path.read_bytes())


@contextmanager
def as_backbone_error(checkpoint: Checkpoint) -> Iterator[None]:
    """Turn any failure to read a checkpoint into a `BackboneError` of one line."""
    try:
        yield
    except (BackboneError, MemoryError):
        raise
    except Exception as error:  # for a broken file the libraries raise any type, even Exception
        reason = re.sub(r":\s*\n\s*", ": ", str(error).strip()).partition("\n")[0] or repr(error)
        if type(error).__name__ == "ProxyError":  # the HTTP library varies with huggingface_hub
            reason = f"its files {_not_downloaded(error)}"
        reason = _access_denied(error) or reason
        raise BackboneError(f'The backbone "{checkpoint.id}" cannot be loaded: {reason}') from error


def _access_denied(error: BaseException) -> str | None:
    """A hint to log in, if the Hub's refusal of a request caused this error."""
    refusal = _http_error(error)
    if refusal is None or not (
        refusal.response.status_code in (401, 403) or isinstance(refusal, RepositoryNotFoundError)
    ):
        return None
    return (
        f"the Hub denies access to its {refusal.response.url.path.rpartition('/')[2]} "
        f"(HTTP {refusal.response.status_code}). Run `hf auth login` with an account that may "
        "read it."
    )


def _download(repository: str, name: str, revision: str | None) -> Path | None:
    # The cache also remembers which files do not exist.
    if cached := try_to_load_from_cache(repository, name, revision=revision):
        return Path(cached) if isinstance(cached, str) else None
    try:
        return Path(hf_hub_download(repository, name, revision=revision))
    except OSError as error:
        # A mirror answers with a bare 404, which huggingface_hub takes for a failed connection.
        answer = _http_error(error)
        if answer is None or answer.response.status_code != 404:
            raise
        if isinstance(answer, RepositoryNotFoundError | RevisionNotFoundError):
            raise
        return None


def _commit(name: str, revision: str | None) -> str:
    wanted = f'"{name}"' + (f" at revision {revision}" if revision else "")
    try:
        for config in _CONFIGS:
            if path := _download(name, config, revision):
                return path.parent.name
    except GatedRepoError:
        raise BackboneError(
            f"The backbone {wanted} is gated. Accept its terms on the Hub, and run `hf auth login`."
        ) from None
    except Exception as error:
        answer = _http_error(error)
        rejected = answer is not None and answer.response.status_code in (400, 401, 403, 404)
        if not rejected and not isinstance(error, HFValidationError):
            raise BackboneError(f"The backbone {wanted} {_not_downloaded(error)}") from None
    raise BackboneError(
        f"There is no backbone {wanted}, as a folder or on the Hugging Face Hub. "
        f"Check its spelling, or choose one of: {', '.join(NAMED_BACKBONES)}. "
        "If it is private, run `hf auth login`."
    )


def _not_downloaded(error: Exception) -> str:
    """The end of a sentence that says why a download failed, and what to do."""
    # When it cannot connect, huggingface_hub 1.x closes its client and then retries with it.
    has_closed = "client has been closed" in str(error)
    if has_closed or isinstance(error, LocalEntryNotFoundError | HfHubHTTPError):
        return (
            "is not on this machine, and the Hugging Face Hub cannot be reached. "
            "Connect once to download it, or give a local folder."
        )
    reason = str(error).strip().partition("\n")[0].rstrip(".")
    if "proxy" in repr(error).lower():
        return (
            f"cannot be downloaded through this machine's proxy ({reason}). "
            "Check HTTPS_PROXY and ALL_PROXY, or give a local folder."
        )
    return f"cannot be downloaded ({reason or repr(error)}). Try again, or give a local folder."


def _http_error(error: BaseException) -> HfHubHTTPError | None:
    return next((each for each in _causes(error) if isinstance(each, HfHubHTTPError)), None)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__
