"""Atomic writing: whatever interrupts it, a path holds the old content or the new."""

import ctypes
import errno
import os
import shutil
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from secrets import token_hex

from simplextune.errors import OutputError, SimplextuneError

StrPath = str | os.PathLike[str]

# While a folder's files are replaced one by one, the new ones wait in this subfolder.
PENDING = ".simplextune-pending"
_STAGE_PREFIX = ".simplextune-"
_ABANDONED_AFTER_SECONDS = 3
_HARMLESS_NAMES = {"readme", "license", "licence", "notice", "thumbs", "desktop"}

_AT_FDCWD = -100
_SWAP = 2  # RENAME_EXCHANGE on Linux and RENAME_SWAP on macOS have the same value.
_NO_EXCHANGE = {errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EXDEV}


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
            draft.replace(target)


@contextmanager
def atomic_folder(
    path: StrPath, replaces: Collection[str] | None = None, *, in_place: bool = False
) -> Iterator[Path]:
    """Yield an empty temporary folder, whose content goes to `path` if the block succeeds.

    `replaces` names the entries of an existing folder that are replaced or deleted. The others
    are kept, and writing one of their names is an error. With None, nothing is kept.

    If possible, the whole folder is swapped in one atomic rename. Otherwise, or with `in_place`,
    the new entries are moved to its subfolder `PENDING`, and from there into place one by one.
    """
    check_writable(path, folder=True)
    with write_errors(path):
        target = _target(path, folder=True)
        in_place = target.exists() and (in_place or not _can_swap(target, replaces))
        with _stage(target if in_place else target.parent) as stage:
            draft = stage / "new"
            draft.mkdir()
            _copy_mode(target, draft)
            yield draft
            for entry in (*draft.rglob("*"), draft):
                _flush(entry)
            if not target.exists():
                draft.rename(target)
            elif in_place or _kept(target, replaces) or not _exchange(draft, target):
                _replace_entries(draft, target, replaces)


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
        probe = _new_folder(nearest)
        with suppress(FileNotFoundError):  # another writer may have replaced its parent
            probe.rmdir()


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


def _new_folder(parent: Path) -> Path:
    """A new hidden folder, with the permissions and access list that `parent` passes on.

    `tempfile.mkdtemp` would make it owner-only, which on Windows its files keep when they move.
    It also retries almost for ever in a Windows folder that denies access (cpython#66305).
    """
    folder = parent / (_STAGE_PREFIX + token_hex(6))
    folder.mkdir()
    return folder


@contextmanager
def _stage(parent: Path) -> Iterator[Path]:
    """A hidden folder in `parent`, which is deleted afterwards."""
    parent.mkdir(parents=True, exist_ok=True)
    stage = _new_folder(parent)
    try:
        yield stage
    finally:
        shutil.rmtree(stage, ignore_errors=True)
    _flush(parent)


def _kept(folder: Path, replaces: Collection[str] | None) -> set[str]:
    """The names in `folder` that a write must leave alone."""
    names = _names(folder)
    return set() if replaces is None else names - set(replaces)


def _names(folder: Path) -> set[str]:
    return {entry.name for entry in folder.iterdir() if not entry.name.startswith(_STAGE_PREFIX)}


def _can_swap(folder: Path, replaces: Collection[str] | None) -> bool:
    """Whether the whole folder can be replaced: it can be moved, and has no file to keep."""
    with suppress(FileNotFoundError):  # The working directory may have been deleted.
        if Path.cwd().is_relative_to(folder):
            return False
    movable = not os.path.ismount(folder) and os.access(folder.parent, os.W_OK)
    return sys.platform != "win32" and movable and not _kept(folder, replaces)


def _replace_entries(draft: Path, target: Path, replaces: Collection[str] | None) -> None:
    """Move the old entries of `target` out and those of `draft` in. An error undoes it all.

    If the process is killed, each new entry is intact, either in `PENDING` or in `target`.
    """
    new, aside, pending = _names(draft), draft.with_name("old"), target / PENDING
    if clashes := new & _kept(target, replaces):
        raise OutputError(
            f"{target} holds {min(clashes)}, which would be overwritten, so it is left alone. "
            "Move it, or choose another folder."
        )
    aside.mkdir()
    with ExitStack() as undo:
        undo.callback(_move_back, draft, pending)
        _take_turn(draft, pending)
        for name in new:  # only now, since until then another writer may be moving the old entries
            _copy_mode(target / name, pending / name)
        old = _names(target) if replaces is None else _names(target) & {*replaces, *new}
        moves = [(target / name, aside / name) for name in sorted(old)]
        moves += [(pending / name, target / name) for name in sorted(new)]
        for source, destination in moves:
            undo.callback(_move_back, source, destination)
            source.rename(destination)
        undo.pop_all()
    with suppress(OSError):  # another writer may already be using `pending`
        pending.rmdir()


def _move_back(source: Path, destination: Path) -> None:
    """Undo a move, if it took place."""
    if not os.path.lexists(source):
        destination.rename(source)


def _take_turn(draft: Path, pending: Path) -> None:
    """Rename `draft` to `pending`, waiting for other writers. That folder acts as a lock."""
    deadline = time.monotonic() + _ABANDONED_AFTER_SECONDS
    while time.monotonic() < deadline:
        try:
            draft.rename(pending)
            return
        except OSError:  # Another write is under way or, on Windows, a scanner has a file open.
            time.sleep(0.02)
    shutil.rmtree(pending, ignore_errors=True)  # left by a process that was killed
    draft.rename(pending)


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


def _exchange(first: Path, second: Path) -> bool:
    """Swap two paths in one step. Return False where the system cannot."""
    if sys.platform == "win32":
        return False
    libc = ctypes.CDLL(None, use_errno=True)
    if hasattr(libc, "renameat2"):
        failed = libc.renameat2(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _SWAP)
    elif hasattr(libc, "renamex_np"):
        failed = libc.renamex_np(bytes(first), bytes(second), _SWAP)
    else:
        return False
    if failed and (code := ctypes.get_errno()) not in _NO_EXCHANGE:
        raise OSError(code, os.strerror(code))
    return not failed
