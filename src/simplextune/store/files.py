"""Atomic writing: whatever interrupts it, a path holds the old content or the new."""

import errno
import os
import shutil
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from secrets import token_hex

from simplextune.errors import OutputError, SimplextuneError

StrPath = str | os.PathLike[str]

# The names of our temporary entries start with this.
_HIDDEN = ".simplextune-"
# While a folder's entries are replaced one by one, the new ones wait in this subfolder.
PENDING = f"{_HIDDEN}pending"
_WINDOWS_PATH_CHARACTERS = 248  # for a folder, which must leave room for a short name in it
_HARMLESS_NAMES = {"readme", "license", "licence", "notice", "thumbs", "desktop"}


def expand(path: StrPath) -> Path:
    """The path with "~" resolved. `Path.expanduser` fails on a name such as "~$book.xlsx"."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def atomic_file(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path to write to, and move that file to `path` if the block succeeds.

    Missing parent folders are made. A failure to write in the block becomes an `OutputError`.
    """
    check_writable(path, folder=False)
    with write_errors(path):
        target = _target(path, folder=False)
        with _stage(target.parent) as stage:
            draft = stage / target.name
            draft.touch()
            _copy_mode(target, draft)
            yield draft
            _copy_mode(target, draft)  # again, since some writers replace the file
            _flush(draft)
            _move(draft, target)


@contextmanager
def atomic_folder(
    path: StrPath, replaces: Callable[[Path], Collection[str]] | None = None
) -> Iterator[Path]:
    """Yield an empty temporary folder, whose content goes to `path` if the block succeeds.

    A new folder appears in one rename. An existing one stays in place, and its entries are
    replaced under a lock. `replaces(folder)` then names those that may be replaced or deleted. The
    others are kept, and writing one of their names is an error. With None, nothing is kept.
    """
    check_writable(path, folder=True)
    with write_errors(path):
        target = _target(path, folder=True)
        with _stage(target if target.exists() else target.parent) as stage:
            draft = stage / "new"
            draft.mkdir()
            _copy_mode(target, draft)
            yield draft
            for entry in (*draft.rglob("*"), draft):
                _flush(entry)
            if not _create(draft, target):
                with between_writes(target):
                    _replace_entries(draft, target, (replaces or _names)(target))


@contextmanager
def between_writes(folder: Path) -> Iterator[None]:
    """Wait for a write to `folder` to end, finish one that was killed, and hold off the next.

    In a folder that is read-only for us, this can only wait a moment.
    """
    with ExitStack() as stack:
        try:
            _probe(folder)  # On Windows, filelock takes "access denied" for a lock that is held.
            with suppress(OSError):  # Some network mounts have no locks.
                stack.enter_context(_lock(folder / PENDING))
            if (folder / PENDING).is_dir():
                for entry in list((folder / PENDING).iterdir()):
                    shutil.rmtree(folder / entry.name, ignore_errors=True)
                    _move(entry, folder / entry.name)
                (folder / PENDING).rmdir()
        except OSError:
            time.sleep(0.1 if folder.is_dir() else 0)
        yield


def remove_abandoned(folder: Path) -> None:
    """Delete the drafts that killed processes left in `folder`. A live process locks its draft."""
    for stage in {entry.with_suffix("") for entry in folder.glob(f"{_HIDDEN}*")}:
        if stage.name != PENDING:
            with suppress(OSError), _lock(stage, wait=False):
                shutil.rmtree(stage)


def unrelated_entries(folder: Path, own: Collection[str]) -> list[str]:
    """The entries which suggest that `folder` has another purpose, and was named by mistake.

    Hidden files, a README and a licence do not count, nor does anything in a git or Hub clone.
    """
    names = {entry.name for entry in folder.iterdir()} if folder.is_dir() else set()
    if names & {".git", ".gitattributes"}:
        return []
    return sorted(
        name
        for name in names - set(own)
        if not name.startswith(".") and name.partition(".")[0].lower() not in _HARMLESS_NAMES
    )


def check_writable(path: StrPath, *, folder: bool | None = None) -> None:
    """Raise `OutputError` if `path` could not be written. Nothing is left on the disk.

    `folder` says whether a folder or a file will be written; `None` allows either.
    """
    with write_errors(path):
        target = _target(path, folder)
        nearest = next(each for each in (target, *target.parents) if each.exists())
        if nearest == target and not target.is_dir():
            nearest = target.parent
        if not nearest.is_dir():
            raise OutputError(f"Cannot write {path}: {nearest} is a file. Choose another path.")
        _probe(nearest)


@contextmanager
def write_errors(path: StrPath) -> Iterator[None]:
    """Turn a failure to write `path` into an `OutputError` that says what to do."""
    try:
        yield
    except SimplextuneError:
        raise
    except Exception as error:
        if reason := _lack_of_space(error):
            advice = "Free some space, or choose a path on another disk."
        elif isinstance(error, OSError):
            reason = error.strerror or str(error)
            advice = "Choose another path, or close the program that has this one open."
            if sys.platform == "win32" and len(str(error.filename)) >= _WINDOWS_PATH_CHARACTERS:
                advice = "Windows limits a path to 260 characters. Choose a shorter one."
        else:
            raise
        raise OutputError(f"Cannot write {path}: {reason}. {advice}") from error


def _lack_of_space(error: BaseException | None) -> str | None:
    """The system's message if a full disk or a size limit caused `error`, and otherwise None."""
    # safetensors, tokenizers, ONNX Runtime and lxml report the system's error only as text.
    while error is not None:
        for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            signs = [os.strerror(code), f"IO_{errno.errorcode[code]}"]
            if code == errno.ENOSPC:
                signs.append("not enough space on the disk")  # Windows
            if isinstance(error, OSError) and error.errno == code:
                return error.strerror or signs[0]
            if any(sign in str(error) for sign in signs):
                return signs[0]
        error = error.__cause__ or error.__context__
    return None


@contextmanager
def _lock(entry: Path, wait: bool = True) -> Iterator[None]:
    """Hold the lock of one of our hidden entries. The system releases it if the process dies."""
    from filelock import FileLock  # It imports asyncio, which is slow.

    file = entry.with_suffix(".lock")
    with FileLock(file, timeout=-1 if wait else 0):
        try:
            yield
        finally:
            with suppress(OSError):  # On Windows, filelock deletes it once it is closed.
                file.unlink()


def _probe(folder: Path) -> None:
    """Raise `OSError` unless an entry can be made in `folder`."""
    probe = folder / (_HIDDEN + token_hex(6))
    probe.mkdir()
    with suppress(OSError):  # Another writer may have taken it for abandoned.
        probe.rmdir()


@contextmanager
def _stage(parent: Path) -> Iterator[Path]:
    """A hidden folder in `parent`, which is deleted afterwards.

    `tempfile.mkdtemp` would make it owner-only, which on Windows its files keep when they move.
    It also retries almost for ever in a Windows folder that denies access (cpython#66305).
    """
    parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned(parent)
    stage = parent / (_HIDDEN + token_hex(6))
    with ExitStack() as stack:
        with suppress(OSError):  # Some network mounts have no locks.
            stack.enter_context(_lock(stage))
        stack.callback(shutil.rmtree, stage, ignore_errors=True)
        stage.mkdir()
        yield stage
    _flush(parent)


def _names(folder: Path) -> set[str]:
    return {entry.name for entry in folder.iterdir() if not entry.name.startswith(_HIDDEN)}


def _create(draft: Path, target: Path) -> bool:
    """Rename `draft` to `target`, unless that exists or another writer creates it first."""
    if target.exists():
        return False
    try:
        _move(draft, target)
    except OSError:
        if target.is_dir():
            return False
        raise
    return True


def _replace_entries(draft: Path, target: Path, replaces: Collection[str]) -> None:
    """Move the old entries of `target` out and those of `draft` in. An error undoes it all.

    Once the draft is `PENDING` the write counts as made, so `between_writes` can finish it.
    """
    new, old, aside, pending = _names(draft), _names(target), draft.parent / "old", target / PENDING
    if clashes := new & old - set(replaces):
        raise OutputError(
            f"{target} holds {min(clashes)}, which would be overwritten, so it is left alone. "
            "Move it, or choose another folder."
        )
    for name in new:
        _copy_mode(target / name, draft / name)
    aside.mkdir()
    moves = [(draft, pending)]
    moves += [(target / name, aside / name) for name in sorted(old & set(replaces))]
    moves += [(pending / name, target / name) for name in sorted(new)]
    with ExitStack() as undo:
        for source, destination in moves:
            undo.callback(_move_back, source, destination)
            _move(source, destination)
        undo.pop_all()
    pending.rmdir()


def _move(source: Path, destination: Path) -> None:
    """Rename. Windows refuses while a virus scanner or a reader has a file open, so wait for it."""
    for _ in range(40 if sys.platform == "win32" else 0):
        with suppress(PermissionError):
            source.replace(destination)
            return
        time.sleep(0.05)
    source.replace(destination)


def _move_back(source: Path, destination: Path) -> None:
    """Undo a move, if it took place."""
    if not os.path.lexists(source):
        _move(destination, source)


def _target(path: StrPath, folder: bool | None) -> Path:
    """Resolve symlinks, so that a write replaces a link's target. Raise if it is not writable."""
    target = Path(os.path.realpath(expand(path)))
    if not target.exists():
        return target
    if not target.name or not (target.is_dir() or target.is_file()):
        fault = "it is not an ordinary file or folder"
    elif folder is not None and target.is_dir() != folder:
        fault = "it is a file, not a folder" if folder else "it is a folder, not a file"
    elif not os.access(target, os.W_OK):
        fault = "it is read-only"
    else:
        return target
    raise OutputError(f"Cannot write {path}: {fault}. Choose another path.")


def _copy_mode(target: Path, draft: Path) -> None:
    """Give the draft the permissions of what it replaces, so that a private file stays private."""
    if target.exists() and target.is_dir() == draft.is_dir():
        shutil.copymode(target, draft)


def _flush(path: Path) -> None:
    if path.is_symlink() or (sys.platform == "win32" and path.is_dir()):
        return
    descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some network mounts have no fsync.
            raise
    finally:
        os.close(descriptor)
