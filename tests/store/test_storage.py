import json
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from threading import Barrier, Event

import pytest
import torch
from safetensors.torch import load_file

from simplextune.errors import OutputError, SavedModelError
from simplextune.store import files, storage
from simplextune.store.migrations import MODEL_FORMAT

TENSORS = {"a": torch.arange(6.0).view(2, 3).T, "b": torch.ones(2, requires_grad=True)}


@pytest.fixture
def saved(tmp_path):
    storage.write(tmp_path / "model", {"labels": ["größe", 1]}, TENSORS)
    return tmp_path / "model"


def test_a_folder_is_plain_json_and_safetensors(saved):
    manifest, tensors = storage.read(saved)
    assert manifest == {"labels": ["größe", 1]}
    assert json.loads((saved / storage.MANIFEST).read_text())["format_version"] == MODEL_FORMAT
    for found in (tensors, load_file(saved / storage.WEIGHTS)):
        torch.testing.assert_close(found, TENSORS)


@pytest.mark.parametrize(
    "content",
    [b"", b"[]", b"null", b"{}", b"\xff\xfe{", b'{"format_version": 1}', b"[" * 200_000],
    ids=lambda content: repr(content[:24]),
)
def test_an_unreadable_manifest_is_called_damaged(saved, content):
    (saved / storage.MANIFEST).write_bytes(content)
    with pytest.raises(SavedModelError, match="is damaged"):
        storage.read(saved)


def test_weights_that_were_changed_cut_swapped_or_lost_are_refused(saved):
    weights = (saved / storage.WEIGHTS).read_bytes()
    for content in (weights[:-1] + b"\x01", weights[:-4], pickle.dumps({})):
        (saved / storage.WEIGHTS).write_bytes(content)
        with pytest.raises(SavedModelError, match="not the file that was saved"):
            storage.read(saved)
    (saved / storage.WEIGHTS).unlink()
    with pytest.raises(SavedModelError, match="cannot be read"):
        storage.read(saved)


def test_a_later_format_asks_for_an_upgrade(saved):
    (saved / storage.MANIFEST).write_text('{"format_version": 99}')
    with pytest.raises(SavedModelError, match="Upgrade simplextune"):
        storage.read(saved)


def test_what_is_no_model_is_named_as_such(tmp_path):
    with pytest.raises(SavedModelError, match="There is no saved model"):
        storage.read(tmp_path / "absent")
    with pytest.raises(SavedModelError, match="is not a saved model"):
        storage.read(tmp_path)


def test_only_a_model_is_replaced(saved):
    storage.write(saved, {"second": True}, {})
    assert storage.read(saved) == ({"second": True}, {})
    (saved / "notes.txt").write_text("mine")
    for path in (saved, saved.parent, saved / "notes.txt"):
        with pytest.raises(OutputError, match="Choose another"):
            storage.write(path, {}, {})
    assert (saved / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", [storage.WEIGHTS, "config.json"])
def test_a_transformers_checkpoint_is_not_taken_for_a_model(tmp_path, name):
    (tmp_path / ".git").mkdir()
    (tmp_path / name).write_text("theirs")
    with pytest.raises(OutputError, match="not part of a saved model"):
        storage.write(tmp_path, {}, {})


def numbered(path, number):
    storage.write(path, {"number": number}, {"number": torch.tensor([number])})


def number_in(path):
    manifest, tensors = storage.read(path)
    assert manifest["number"] == tensors["number"].item()
    return manifest["number"]


def test_a_clone_is_saved_into_and_keeps_its_other_files(tmp_path):
    others = [".git/HEAD", ".gitattributes", "README.md", "figures/plot.png"]
    for name in others:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    for number in (1, 2):
        numbered(tmp_path, number)
        assert number_in(tmp_path) == number
    assert [(tmp_path / name).read_text() for name in others] == others
    assert len(list(tmp_path.iterdir())) == len(others) + 2


def test_a_backbone_in_the_folder_is_replaced_only_by_another_bundles(saved, tmp_path):
    inside = saved / storage.BUNDLED_BACKBONE
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        (tmp_path / name / name).touch()
        storage.write(saved, {}, {}, backbone=tmp_path / name)
        storage.write(saved, {}, {}, backbone=inside)
        numbered(saved, 1)
        assert [entry.name for entry in inside.iterdir()] == [name]


@pytest.mark.parametrize("step", range(6))
def test_a_save_killed_at_any_step_leaves_the_old_model_or_the_new(tmp_path, monkeypatch, step):
    folder, killed = tmp_path / "model", tmp_path / "killed"
    numbered(folder, 1)
    (folder / "README.md").touch()
    rename, steps = Path.replace, iter(range(99))

    def copy_then_rename(source, target):  # The copy is what a kill would leave.
        if next(steps) == step:
            shutil.copytree(folder, killed)
        rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copy_then_rename)
        numbered(folder, 2)
    if step == 5:
        assert not killed.exists(), "A save has more steps than this test tries."
        return
    assert number_in(killed) == (2 if step else 1)
    numbered(killed, 3)
    assert number_in(killed) == 3
    assert len(list(killed.iterdir())) == 3


@pytest.mark.skipif(sys.platform == "win32", reason="an open file cannot be renamed")
@pytest.mark.parametrize("clone", [False, True])
def test_reading_while_two_others_save_gives_a_whole_model(tmp_path, clone):
    folder = tmp_path / "model"
    numbered(folder, 0)
    if clone:
        (folder / ".git").mkdir()
    with ThreadPoolExecutor(2) as pool:
        saves = [pool.submit(numbered, folder, number) for number in range(1, 30)]
        seen = {number_in(folder)}
        while not all(save.done() for save in saves):
            seen.add(number_in(folder))
    assert [save.result() for save in saves] and seen | {number_in(folder)} <= set(range(30))


def test_saves_that_all_find_no_folder_all_succeed(tmp_path, monkeypatch):
    (tmp_path / "bert").mkdir()
    (tmp_path / "bert" / "config.json").touch()
    drafted, write_files = Barrier(4), storage.write_files

    def write_then_wait(*arguments):
        write_files(*arguments)
        drafted.wait(30)

    def save(folder, number):
        tensors = {"number": torch.tensor([number])}
        storage.write(folder, {"number": number}, tensors, backbone=tmp_path / "bert", card="Hi")

    monkeypatch.setattr(storage, "write_files", write_then_wait)
    for attempt in range(5):
        folder = tmp_path / "new" / str(attempt)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(save, [folder] * 4, range(4)))
        assert number_in(folder) in range(4)
    assert not list(tmp_path.rglob(".*"))


def test_a_slow_save_is_waited_for_and_not_undone(saved, monkeypatch):
    replace, halfway, go_on = Path.replace, Event(), Event()

    def stall_once(source, target):
        replace(source, target)
        if target.name == files.PENDING and not halfway.is_set():
            halfway.set()
            go_on.wait(30)

    monkeypatch.setattr(Path, "replace", stall_once)
    with ThreadPoolExecutor(2) as pool:
        slow = pool.submit(numbered, saved, 1)
        halfway.wait(30)
        later = pool.submit(numbered, saved, 2)
        assert not wait([later], 0.3).done
        go_on.set()
    assert slow.result() is later.result() is None and number_in(saved) == 2


def test_a_save_between_reading_the_two_files_is_not_called_damage(saved, monkeypatch):
    read_bytes, saves = Path.read_bytes, [7]

    def save_first(path):
        if path == saved / storage.WEIGHTS and saves:
            numbered(saved, saves.pop())
        return read_bytes(path)

    monkeypatch.setattr(Path, "read_bytes", save_first)
    assert number_in(saved) == 7


def test_files_that_cannot_be_opened_or_were_not_pulled_are_not_called_damaged(saved, monkeypatch):
    (saved / storage.WEIGHTS).write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(SavedModelError, match="git lfs pull"):
        storage.read(saved)

    def denied(path):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(Path, "read_bytes", denied)
    with pytest.raises(SavedModelError, match=r"^Cannot read .*: Permission denied\.$"):
        storage.read(saved)


def test_a_folder_is_checked_without_torch(saved):
    script = (
        "import sys; from simplextune.store import storage; "
        "storage.check_destination(sys.argv[1]); "
        "print(*storage.read_manifest(sys.argv[1]), 'torch' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script, saved], capture_output=True, text=True)
    assert done.stdout.split() == ["labels", "False"]


def test_each_bad_tensor_is_named():
    expected = dict.fromkeys("abcd", torch.ones(2))
    found = {"b": torch.ones(3), "c": torch.ones(2) / 0, "d": torch.ones(2), "e": torch.ones(2)}
    message = r"a is missing; b is \(3,\), not \(2,\); c holds .* not finite; e is not expected\.$"
    with pytest.raises(SavedModelError, match=message):
        storage.check_tensors(expected, found)
