import errno
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import filelock
import pytest

from simplextune.errors import OutputError
from simplextune.store import files
from simplextune.store.files import (
    atomic_file,
    atomic_folder,
    check_writable,
    remove_abandoned,
    unrelated_entries,
)

posix_only = pytest.mark.skipif(os.name != "posix", reason="POSIX permissions and links")


@pytest.fixture(params=["file", "folder"])
def kind(request):
    return request.param


def write(kind, path, text, then=None):
    with (atomic_file if kind == "file" else atomic_folder)(path) as draft:
        (draft if kind == "file" else draft / f"{text}.txt").write_text(text)
        if then:
            raise then


def read(path):
    return path.read_text() if path.is_file() else "".join(p.read_text() for p in path.iterdir())


def test_new_replaces_old_whole_and_leaves_nothing_beside_it(kind, tmp_path):
    path = tmp_path / "new" / "parents" / "out"
    write(kind, path, "old")
    write(kind, path, "new")
    assert read(path) == "new"
    assert list(path.parent.iterdir()) == [path]


def test_interruption_keeps_the_old(kind, tmp_path):
    write(kind, tmp_path / "out", "old")
    with pytest.raises(KeyboardInterrupt):
        write(kind, tmp_path / "out", "new", then=KeyboardInterrupt())
    assert read(tmp_path / "out") == "old"
    assert list(tmp_path.iterdir()) == [tmp_path / "out"]


def test_full_disk_is_explained_and_keeps_the_old(kind, tmp_path):
    write(kind, tmp_path / "out", "old")
    with pytest.raises(OutputError, match=r"out: No space left\. Free some space"):
        write(kind, tmp_path / "out", "new", then=OSError(errno.ENOSPC, "No space left"))
    assert read(tmp_path / "out") == "old"


def test_killed_process_keeps_the_old(tmp_path):
    write("file", tmp_path / "file", "old")
    write("folder", tmp_path / "folder", "old")
    script = (
        "import os; from simplextune.store.files import atomic_file, atomic_folder\n"
        "with atomic_file('file') as file, atomic_folder('folder') as folder:\n"
        "    file.write_text('half'); (folder / 'half').write_text('half'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 9
    assert read(tmp_path / "file") == read(tmp_path / "folder" / "old.txt") == "old"
    assert len(list(tmp_path.rglob("half"))) == 1
    write("file", tmp_path / "file", "new")
    remove_abandoned(tmp_path / "folder")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["file", "folder", "old.txt"]


def test_a_live_draft_is_not_taken_for_abandoned(tmp_path):
    with atomic_file(tmp_path / "slow") as draft:
        draft.write_text("slow")
        remove_abandoned(tmp_path)
        write("file", tmp_path / "quick", "quick")
    assert read(tmp_path / "slow") == "slow"


def test_a_mount_without_locks_is_still_written(kind, tmp_path, monkeypatch):
    def no_locks(*args, **kwargs):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(filelock.FileLock, "acquire", no_locks)
    for text in ("old", "new"):
        write(kind, tmp_path / "out", text)
    assert read(tmp_path / "out") == "new"


def test_on_windows_a_rename_waits_for_a_virus_scanner(tmp_path, monkeypatch):
    replace, refusals = Path.replace, [PermissionError(errno.EACCES, "Access is denied")] * 2

    def scanned(source, target):
        if refusals:
            raise refusals.pop()
        replace(source, target)

    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(Path, "replace", scanned)
    write("folder", tmp_path / "out", "new")
    assert read(tmp_path / "out") == "new"
    too_long = FileNotFoundError(errno.ENOENT, "The system cannot find the path", "d" * 270)
    with pytest.raises(OutputError, match="260 characters"):
        write("file", tmp_path / "file", "new", then=too_long)


@pytest.mark.parametrize("after_it", [False, True])
@pytest.mark.parametrize("step", range(3))
def test_interruption_at_any_rename_puts_the_old_files_back(tmp_path, monkeypatch, step, after_it):
    write("folder", tmp_path / "out", "old")
    rename, steps = Path.replace, iter(range(99))

    def interrupted(source, target):
        now = next(steps) == step
        if after_it or not now:
            rename(source, target)
        if now:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write("folder", tmp_path / "out", "new")
    assert read(tmp_path / "out") == "old"


@pytest.mark.parametrize(
    "error",
    [
        Exception("Error while serializing: I/O error: No space left on device (os error 28)"),
        Exception("There is not enough space on the disk. (os error 112)"),
        Exception("IO_EFBIG"),
        OSError(errno.EFBIG, "File too large"),
    ],
)
def test_a_full_disk_is_recognised_however_a_library_reports_it(tmp_path, error):
    with pytest.raises(OutputError, match="Free some space"):
        write("file", tmp_path / "out", "new", then=error)
    with pytest.raises(ZeroDivisionError):
        write("file", tmp_path / "out", "new", then=ZeroDivisionError())


@pytest.mark.parametrize("inside", [".", "kept"])
def test_the_working_directory_is_never_replaced(tmp_path, monkeypatch, inside):
    (tmp_path / inside).mkdir(exist_ok=True)
    monkeypatch.chdir(tmp_path / inside)
    before = tmp_path.stat().st_ino
    for text in ("old", "new"):
        with atomic_folder(os.path.relpath(tmp_path), lambda _: {"a"}) as draft:
            (draft / "a").write_text(text)
    assert Path.cwd().samefile(tmp_path / inside) and tmp_path.stat().st_ino == before
    assert (tmp_path / "a").read_text() == "new"
    assert {entry.name for entry in tmp_path.iterdir()} == {"a", inside} - {"."}


def test_only_the_named_entries_are_replaced_and_no_other_is_overwritten(tmp_path):
    for name in ("outdated", "mine"):
        (tmp_path / name).write_text("old")
    with (
        pytest.raises(OutputError, match="holds mine"),
        atomic_folder(tmp_path, lambda _: ()) as draft,
    ):
        (draft / "mine").write_text("new")
    with atomic_folder(tmp_path, lambda _: {"outdated"}) as draft:
        (draft / "added").write_text("new")
    found = {entry.name: entry.read_text() for entry in tmp_path.iterdir()}
    assert found == {"mine": "old", "added": "new"}


def test_a_folder_with_another_purpose_is_told_from_a_clone(tmp_path):
    for name in ("own", "README.md", "LICENSE", ".DS_Store", "Thumbs.db", "desktop.ini", "tax.pdf"):
        (tmp_path / name).touch()
    assert unrelated_entries(tmp_path, {"own"}) == ["tax.pdf"]
    (tmp_path / ".git").mkdir()
    assert unrelated_entries(tmp_path, {"own"}) == []


@posix_only
def test_drafts_are_made_in_an_ordinary_folder(kind, tmp_path):
    """Windows gives a file its folder's access list, and the file keeps it when it is moved."""
    (tmp_path / "ordinary").mkdir()
    with (atomic_file if kind == "file" else atomic_folder)(tmp_path / "out") as draft:
        assert draft.parent.stat().st_mode == (tmp_path / "ordinary").stat().st_mode


def test_a_folder_that_denies_access_is_tried_once(tmp_path, monkeypatch):
    tries = []

    def denied(path, *args, **kwargs):
        tries.append(path)
        raise PermissionError(errno.EACCES, "Access is denied")

    monkeypatch.setattr(os, "mkdir", denied)
    with pytest.raises(OutputError, match="Access is denied"):
        check_writable(tmp_path / "out")
    assert len(tries) == 1


@posix_only
def test_link_stays_and_its_target_is_replaced(kind, tmp_path):
    write(kind, tmp_path / "real", "old")
    (tmp_path / "link").symlink_to("real")
    write(kind, tmp_path / "link", "new")
    assert (tmp_path / "link").is_symlink()
    assert read(tmp_path / "real") == "new"


@posix_only
def test_permissions_follow_the_umask_then_the_old_path(kind, tmp_path):
    path = tmp_path / "out"
    before = os.umask(0o022)
    try:
        write(kind, path, "old")
    finally:
        os.umask(before)
    assert path.stat().st_mode & 0o777 == (0o644 if kind == "file" else 0o755)
    path.chmod(0o700)
    write(kind, path, "new")
    assert path.stat().st_mode & 0o777 == 0o700


def test_check_writable_leaves_no_trace(tmp_path):
    check_writable(tmp_path / "a" / "b")
    assert list(tmp_path.iterdir()) == []


def test_check_writable_names_what_is_in_the_way(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OutputError, match="file is a file"):
        check_writable(tmp_path / "file" / "out")
    with pytest.raises(OutputError, match="a file, not a folder"):
        check_writable(tmp_path / "file", folder=True)
    with pytest.raises(OutputError, match="a folder, not a file"):
        check_writable(tmp_path, folder=False)
