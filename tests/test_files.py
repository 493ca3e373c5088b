import errno
import os
import subprocess
import sys

import pytest

from simplextune import files
from simplextune.errors import OutputError
from simplextune.files import atomic_file, atomic_folder, check_writable


@pytest.fixture(params=["file", "folder", "folder without exchange"])
def kind(request, monkeypatch):
    if request.param == "folder without exchange":
        monkeypatch.setattr(files, "_exchange", lambda first, second: False)
    return request.param.split()[0]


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
        "import os; from simplextune.files import atomic_file, atomic_folder\n"
        "with atomic_file('file') as file, atomic_folder('folder') as folder:\n"
        "    file.write_text('half'); (folder / 'half').write_text('half'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 9
    assert read(tmp_path / "file") == read(tmp_path / "folder") == "old"


def test_interruption_between_two_renames_puts_the_old_folder_back(tmp_path, monkeypatch):
    write("folder", tmp_path / "out", "old")
    rename = type(tmp_path).rename

    def interrupted(source, target):
        if (source / "new.txt").exists():
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(files, "_exchange", lambda first, second: False)
    monkeypatch.setattr(type(tmp_path), "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write("folder", tmp_path / "out", "new")
    assert read(tmp_path / "out") == "old"


def test_link_stays_and_its_target_is_replaced(kind, tmp_path):
    write(kind, tmp_path / "real", "old")
    (tmp_path / "link").symlink_to("real")
    write(kind, tmp_path / "link", "new")
    assert (tmp_path / "link").is_symlink()
    assert read(tmp_path / "real") == "new"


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
