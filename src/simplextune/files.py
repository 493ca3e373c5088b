"""Atomic writing: whatever interrupts it, a path holds the old thing or the new one."""

import ctypes
import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from simplextune.errors import OutputError

StrPath = str | os.PathLike[str]

_AT_FDCWD = -100
_SWAP = 2  # RENAME_EXCHANGE on Linux and RENAME_SWAP on macOS have the same value.
_NO_EXCHANGE = {errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EXDEV}


def expand(path: StrPath) -> Path:
    """The path with "~" resolved. `Path.expanduser` fails on a name such as "~$book.xlsx"."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def atomic_file(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path to write to, and move that file to `path` if the block succeeds.

    Missing parent folders are made. An `OSError` in the block becomes an `OutputError`.
    """
    with _staged(path, folder=False) as (draft, target):
        draft.touch()
        yield draft
        _settle(draft, target)
        draft.replace(target)


@contextmanager
def atomic_folder(path: StrPath) -> Iterator[Path]:
    """Yield an empty temporary folder, and move it to `path` if the block succeeds.

    Any folder at `path` is replaced whole, so the caller checks first that it may be.
    """
    with _staged(path, folder=True) as (draft, target):
        draft.mkdir()
        yield draft
        for entry in draft.rglob("*"):
            _flush(entry)
        _settle(draft, target)
        if not target.exists():
            draft.rename(target)
        elif not _exchange(draft, target):
            _replace_in_two_steps(draft, target)


def check_writable(path: StrPath, *, folder: bool | None = None) -> None:
    """Raise `OutputError` if `path` could not be written. Nothing is left on the disk.

    `folder` says whether a folder or a file will be written; `None` allows either.
    """
    with _explained(path):
        target = _target(path, folder)
        nearest = next(parent for parent in target.parents if parent.exists())
        if not nearest.is_dir():
            raise OutputError(f"Cannot write {path}: {nearest} is a file. Choose another path.")
        Path(tempfile.mkdtemp(prefix=".", dir=nearest)).rmdir()


@contextmanager
def _staged(path: StrPath, folder: bool) -> Iterator[tuple[Path, Path]]:
    """Yield (draft, target). The draft has the target's name, in a hidden folder beside it."""
    check_writable(path, folder=folder)
    with _explained(path):
        target = _target(path, folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(
            prefix=f".{target.name[:40]}.", dir=target.parent, ignore_cleanup_errors=True
        ) as stage:
            yield Path(stage, target.name), target
        _flush(target.parent)


@contextmanager
def _explained(path: StrPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            advice = "Free some space, or choose a path on another disk."
        else:
            advice = "Choose another path, or close the program that has this one open."
        raise OutputError(f"Cannot write {path}: {error.strerror or error}. {advice}") from error


def _target(path: StrPath, folder: bool | None) -> Path:
    """The real location of `path`: a link stays a link, and what it points to is replaced."""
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


def _settle(draft: Path, target: Path) -> None:
    """Put the draft on the disk. What the user had made private stays private."""
    _flush(draft)
    if target.exists():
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


def _replace_in_two_steps(draft: Path, target: Path) -> None:
    """Only a kill between the two renames leaves the old folder aside, in the hidden one."""
    aside = draft.with_name(draft.name + ".old")
    try:
        target.rename(aside)
        draft.rename(target)
    finally:
        if not target.exists():
            aside.rename(target)
