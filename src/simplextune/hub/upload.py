"""`push`: a saved model or an export to the Hub, in one commit."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from simplextune.errors import InputError, OutputError, SavedModelError, SimplextuneError, notify
from simplextune.hub import download
from simplextune.hub.card import export_card, has_local_backbone, model_card
from simplextune.hub.download import REPO_ID, SCHEME, reason_of, status_of
from simplextune.store import card_file, sharing, storage
from simplextune.store.files import StrPath, expand, write_errors

if TYPE_CHECKING:
    from huggingface_hub import HfApi


@dataclass(frozen=True)
class _Upload:
    """A model's files by their paths in the repository, its card, and its owner's own README."""

    index: str
    files: dict[str, Path]
    card: bytes
    readme: bytes | None


def push(
    path: StrPath,
    repo_id: str,
    *,
    private: bool | None = None,
    revision: str | None = None,
    commit_message: str | None = None,
    token: str | None = None,
) -> str:
    """Upload a saved model or an export with its model card, and return the commit's hash.

    Other files of the folder stay on this machine, except for a README.md of your own. So do the
    path of a local backbone, and the hashes of the training texts.

    Parameters
    ----------
    path : str or Path
        The folder of a saved model, of an attached adapter, or of an export.
    repo_id : str
        "user/name", or "user/name@branch". The repository is created if it does not exist.
    private : bool, optional
        A new repository is private unless this is False. An existing one keeps its visibility,
        and True refuses one that is public.
    revision : str, optional
        The branch, which is created if it does not exist. By default the main branch.
    commit_message : str, optional
    token : str, optional
        By default, the token of `hf auth login` or of HF_TOKEN.
    """
    repo_id, revision = _split(repo_id, revision)
    from huggingface_hub import HfApi

    with write_errors("the upload"), TemporaryDirectory() as scratch:
        upload = _read(path, repo_id, Path(scratch))
        with _push_errors(repo_id):
            return _commit(HfApi(token=token), upload, repo_id, private, revision, commit_message)


@contextmanager
def _push_errors(repo_id: str) -> Iterator[None]:
    try:
        yield
    except SimplextuneError:
        raise
    except Exception as error:  # The HTTP client's own errors pass through huggingface_hub.
        advice = {
            401: "Run `hf auth login`, with a token that may write.",
            403: "Use your own user name, and a token that may write (`hf auth login`).",
            412: "Someone else has just pushed to it. Try again.",
            None: "Check the name and the connection, and try again.",
        }.get(status_of(error), "Try again.")
        raise OutputError(f"Cannot push to {repo_id}: {reason_of(error)}. {advice}") from None


def _split(name: str, revision: str | None) -> tuple[str, str | None]:
    repo_id, _, suffix = str(name).removeprefix(SCHEME).partition("@")
    if not re.fullmatch(REPO_ID, repo_id, re.ASCII):
        raise InputError(f'"{name}" is not a name on the Hub. Give user/name, as in acme/tickets.')
    if suffix and revision not in (None, suffix):
        raise InputError(f"{name} already names a branch. Leave out revision={revision!r}.")
    return repo_id, suffix or revision


def _read(path: StrPath, repo_id: str, scratch: Path) -> _Upload:
    """Check the folder, before anything is created on the Hub. Edited files go into `scratch`."""
    folder = expand(path)
    index = download.index_of([entry.name for entry in folder.iterdir()] if folder.is_dir() else [])
    if index != storage.EXPORT_METADATA:
        index = storage.MANIFEST
        storage.read_raw(path)
    values, files = download.read_index(folder / index, path), {}
    if entry := download.first_missing(folder, index, values):
        raise SavedModelError(f"{path} is not whole: it has no {entry}. Export it again.")
    for entry in download.entries(index, values):
        for file in (folder / entry, *(folder / entry).rglob("*")):
            name = file.relative_to(folder).as_posix()
            if file.is_file() and "/." not in name:
                files[name] = file
    is_export = index != storage.MANIFEST
    try:
        if is_export:
            card = export_card(_share_export(folder, values, scratch), repo_id)
        else:
            sharing.write_shared(folder, scratch)
            card = model_card(storage.read_manifest(scratch), repo_id)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise storage.damaged(path, f"{index} is incomplete ({error})") from None
    files |= {file.name: file for file in scratch.iterdir()}
    if not is_export and not values.get("bundled") and has_local_backbone(values):
        backbone = values["backbone"]
        notify(
            f"The backbone is the folder {backbone['id']}, which is not uploaded. For a "
            "model that loads on any machine, export it to a bundle, and push that."
        )
        if backbone["revision"] and Path(backbone["id"]).is_absolute():
            sharing.remember_backbone(backbone["revision"], backbone["id"])
    readme = card_file.existing(folder).get(card_file.NAMES[0])
    is_own = readme and not card_file.is_unedited(readme)
    return _Upload(index, files, card_file.signed(card), readme if is_own else None)


def _share_export(folder: Path, values: dict[str, Any], scratch: Path) -> dict[str, Any]:
    """Leave out what an export of an earlier release holds. Return the new export.json."""
    shared: dict[str, Any] = values | {"backbone": sharing.shared_name(values.get("backbone"))}
    if "manifest" in values:
        shared["manifest"] = sharing.shared_manifest(values["manifest"])
    edited = {storage.EXPORT_METADATA: shared}
    if storage.PEFT_CONFIG in values["files"]:
        config = json.loads((folder / storage.PEFT_CONFIG).read_bytes())
        edited[storage.PEFT_CONFIG] = config | {"base_model_name_or_path": shared["backbone"]}
    for name, content in edited.items():
        (scratch / name).write_text(json.dumps(content, indent=1) + "\n", "utf-8")
    return shared


def _commit(
    api: "HfApi",
    upload: _Upload,
    repo_id: str,
    private: bool | None,
    branch: str | None,
    message: str | None,
) -> str:
    from huggingface_hub import CommitOperationAdd, CommitOperationDelete

    api.create_repo(repo_id, private=private is not False, exist_ok=True)
    info = api.model_info(repo_id)
    if private and not info.private:
        raise OutputError(
            f"{repo_id} is public, so nothing was pushed. Make it private on the Hub, or choose "
            "another name."
        )
    if private is False and info.private:
        notify(f"{repo_id} exists and stays private. Its settings on the Hub can make it public.")
    if branch is not None:
        api.create_branch(repo_id, branch=branch, exist_ok=True)
        info = api.model_info(repo_id, revision=branch)
    present = {file.rfilename for file in info.siblings or []}

    def fetch(name: str) -> Path:
        return Path(api.hf_hub_download(repo_id, name, revision=info.sha))

    earlier: list[str] = []
    if upload.index in present:
        values = download.read_index(fetch(upload.index), repo_id)
        earlier = download.within(present, download.entries(upload.index, values))
    if others := sorted(present & {storage.EXPORT_METADATA, *storage.MODEL_FILES} - {*earlier}):
        raise OutputError(
            f"{repo_id} holds {others[0]}, which belongs to another kind of model, so it is left "
            "alone. Choose another name."
        )
    cards = {name: fetch(name).read_bytes() for name in card_file.NAMES if name in present}
    added = upload.files | _cards_to_add(upload, cards, repo_id)
    earlier += [name for name in card_file.replaceable(cards) if name in cards]
    commit = api.create_commit(
        repo_id,
        [
            *(CommitOperationDelete(name, False) for name in earlier if name not in added),
            *(CommitOperationAdd(name, content) for name, content in added.items()),
        ],
        commit_message=message or "Upload a model with simplextune",
        revision=branch,
        # Fail if someone has pushed since the checks above.
        parent_commit=info.sha,
    )
    return commit.oid


def _cards_to_add(upload: _Upload, cards: dict[str, bytes], repo_id: str) -> dict[str, bytes]:
    """The user's README and the model card, under names that overwrite nothing a person wrote."""
    readme, free, added = card_file.NAMES[0], card_file.replaceable(cards), {}
    if upload.readme and readme in free:
        added[free.pop(0)] = upload.readme
    elif readme not in free and cards[readme] != upload.readme:
        place = f" The model card is in {free[0]}." if free else ""
        notify(f"{repo_id} has a {readme} of its own, which is kept.{place}")
    return added | ({free[0]: upload.card} if free else {})
