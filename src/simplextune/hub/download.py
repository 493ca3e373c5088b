"""From a model's name to its folder: a local one, or a download in the Hub's cache."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from simplextune.backbone_spec import COMMIT
from simplextune.errors import InputError, SavedModelError, notify
from simplextune.store.files import StrPath, expand
from simplextune.store.storage import BUNDLED_BACKBONE, EXPORT_METADATA, MANIFEST, WEIGHTS

SCHEME = "hf://"
REPO_ID = r"[A-Za-z0-9][\w.-]*/\w[\w.-]*"
_NAME = re.compile(f"({SCHEME})?({REPO_ID})(?:@(.+))?", re.ASCII)
# How long the first request may take. It is not repeated, so that a mistyped name fails quickly.
_TIMEOUT_SECONDS = 10


def find_model(name: StrPath, revision: str | None = None, token: str | None = None) -> Path:
    """The folder of a saved model or of an export, which is downloaded if it is on the Hub.

    Parameters
    ----------
    name : str or Path
        A folder, or "user/name" or "user/name@revision" on the Hub. A `Path` is always a folder.
        So is "user/name" if there is a folder "user", unless it is given as "hf://user/name".
    revision : str, optional
        A branch, a tag or a commit. By default the newest commit of the main branch.
    token : str, optional
        By default, the token of `hf auth login` or of HF_TOKEN.
    """
    parts, folder = _NAME.fullmatch(name) if isinstance(name, str) else None, expand(name)
    if parts is None and str(name).startswith(SCHEME):
        raise InputError(f"{name} is not a model on the Hub. Give {SCHEME}user/name.")
    if parts is None or (not parts[1] and folder.exists()):
        if revision is not None:
            raise InputError(f"A revision is for a model on the Hub, and {name} names a folder.")
        return folder
    scheme, repo_id, suffix = parts.groups()
    if suffix and revision not in (None, suffix):
        raise InputError(f"{name} already names a revision. Leave out revision={revision!r}.")
    revision = suffix or revision
    if not (scheme or revision) and folder.parent.is_dir():
        raise SavedModelError(
            f"There is no saved model at {name}. For the Hub's model of that name, "
            f"give {SCHEME}{name}."
        )
    return _download(repo_id, revision, token)


def _download(repo_id: str, revision: str | None, token: str | None) -> Path:
    from huggingface_hub import HfApi

    # A commit never changes, so the Hub need not be asked.
    if re.fullmatch(COMMIT, revision or "") and (folder := _cached(repo_id, revision)):
        return folder
    api = HfApi(token=token)
    try:
        info = api.model_info(repo_id, revision=revision, timeout=_TIMEOUT_SECONDS)
    except Exception as error:  # The HTTP client's own errors pass through huggingface_hub.
        if _is_refusal(error) or not (folder := _cached(repo_id, revision)):
            raise _not_found(repo_id, revision, error) from None
        notify(f"The Hub cannot be reached, so this is the copy of {repo_id} in the cache.")
        return folder
    index = index_of([file.rfilename for file in info.siblings or []])
    if index is None:
        raise SavedModelError(
            f"{repo_id} is on the Hub, but is not a saved model: it has no {MANIFEST}. "
            "To train a model on it, give it as the backbone."
        )
    try:
        path = Path(api.hf_hub_download(repo_id, index, revision=revision))
        patterns = _patterns(entries(index, read_index(path, repo_id)))
        # The folder's name is its commit, so a push during the download cannot mix two models.
        api.snapshot_download(repo_id, revision=path.parent.name, allow_patterns=patterns)
    except SavedModelError:
        raise
    except Exception as error:
        if _is_refusal(error):
            raise _not_found(repo_id, revision, error) from None
        raise SavedModelError(
            f"{repo_id} cannot be downloaded ({reason_of(error)}). Try again."
        ) from None
    return path.parent


def _cached(repo_id: str, revision: str | None) -> Path | None:
    """The folder of an earlier download, if that was completed."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    for index in (MANIFEST, EXPORT_METADATA):
        with suppress(OSError, ValueError, SavedModelError):
            if not isinstance(path := try_to_load_from_cache(repo_id, index, None, revision), str):
                continue
            folder, values = Path(path).parent, read_index(Path(path), repo_id)
            # This raises if a file is missing, where the client has cached the list of files.
            snapshot_download(
                repo_id,
                revision=folder.name,
                allow_patterns=_patterns(entries(index, values)),
                local_files_only=True,
            )
            if not first_missing(folder, index, values):
                return folder
    return None


def _patterns(entries: list[str]) -> list[str]:
    return [pattern for entry in entries for pattern in (entry, f"{entry}/*")]


def _is_refusal(error: Exception) -> bool:
    """Whether the Hub rejected the request (400, 401, 403 or 404), or the name is invalid."""
    return status_of(error) in (400, 401, 403, 404) or type(error).__name__ == "HFValidationError"


def _not_found(repo_id: str, revision: str | None, error: Exception) -> SavedModelError:
    from huggingface_hub.errors import GatedRepoError, RevisionNotFoundError

    if isinstance(error, RevisionNotFoundError):
        return SavedModelError(f'{repo_id} has no branch, tag or commit "{revision}" on the Hub.')
    if isinstance(error, GatedRepoError):
        return SavedModelError(
            f"{repo_id} is gated. Accept its terms on the Hub, and run `hf auth login`."
        )
    if _is_refusal(error):
        return SavedModelError(
            f"There is no saved model at {repo_id}, as a folder or on the Hugging Face Hub. "
            "Check its spelling. If it is private, run `hf auth login`."
        )
    return SavedModelError(
        f"There is no saved model at {repo_id} on this machine, and the Hugging Face Hub cannot "
        f"be reached ({reason_of(error)}). Check its spelling, or connect once to download it."
    )


# Pushing shares the rest: which files belong to a model, and why a request failed.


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
