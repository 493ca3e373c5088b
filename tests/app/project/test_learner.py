"""The backbone and the training process."""

import ctypes
import subprocess
import sys
from unittest.mock import Mock

import pytest
from projects import CLASSES, TRUTH, first, give, labels_of, wait_until, write_csv

from simplextune.app.http.page.status import status_of
from simplextune.app.project import training
from simplextune.backbones.names import NAMED_BACKBONES
from simplextune.errors import SimplextuneError, collect_notices

SAVE_AND_HANG = """
import sys
from simplextune.store.files import atomic_folder

with atomic_folder(sys.argv[1]) as draft:
    (draft / "half").write_text("a model")
    print("saving", flush=True)
    sys.stdin.read()
"""


@pytest.mark.slow
def test_labelling_goes_on_after_the_training_process_dies(project):
    give(project, first(6))
    learner = project.learner
    learner.start()
    project.train()
    wait_until(lambda: learner.process)
    learner.process.process.kill()
    wait_until(lambda: learner.training_error and not learner.process)
    assert "was stopped" in status_of(project)["training"]["error"]
    give(project, first(7))
    assert project.browse.next_row().guess
    assert labels_of(project) == first(7)


def test_labels_are_saved_although_the_backbone_cannot_be_loaded(open_project, tmp_path):
    (tmp_path / "empty").mkdir()
    project = open_project(backbone=str(tmp_path / "empty"))
    project.learner.start()
    project.start(CLASSES)
    wait_until(lambda: project.learner.error)
    row = project.browse.next_row()
    give(project, {row.text: "fruit"})
    assert row.guess is None
    assert labels_of(project) == {row.text: "fruit"}
    assert project.browse.search("owl")[1] == sum("owl" in x for x in TRUTH if x != row.text)


def test_the_backbone_follows_the_language_of_the_chosen_column(
    file, open_project, backbone_of, monkeypatch
):
    opened = Mock(return_value=backbone_of("bert"))
    monkeypatch.setattr("simplextune.app.project.encoder.open_backbone", opened)
    row = ("The parcel never came to my house", "Das Paket ist leider nie bei mir angekommen")
    rows = [[f"{text} {n}" for text in row] for n in range(5)]
    project = open_project(write_csv(file, rows, ["message", "original"]), backbone=None)
    project.browse.next_row()
    assert status_of(project)["backbone"] == NAMED_BACKBONES["balanced"]
    project.choose_columns(["original"], "label", multilabel=False)
    with collect_notices() as notices:
        project.start(CLASSES)
    assert notices == []
    assert opened.call_args.args == (project.snapshot.job.backbone,)
    assert status_of(project)["backbone"] == NAMED_BACKBONES["multilingual"]


def test_a_backbone_is_remembered_only_once_it_has_loaded(project, open_project, tmp_path):
    loaded = project.snapshot.state.settings["backbone"]
    project.close()
    (tmp_path / "mistyped").mkdir()
    with (
        open_project(backbone=str(tmp_path / "mistyped")) as wrong,
        pytest.raises(SimplextuneError),
    ):
        wrong.browse.next_row()
    again = open_project(backbone=None)
    assert again.browse.next_row().guess
    assert status_of(again)["backbone"] == loaded


@pytest.mark.parametrize("has_model", [False, True])
def test_a_training_that_was_killed_while_saving_leaves_nothing(open_project, has_model):
    (project := open_project()).close()
    if has_model:
        (project.folder / training.FOLDER).mkdir()
    before = set(project.folder.rglob("*"))
    command = [sys.executable, "-c", SAVE_AND_HANG, project.folder / training.FOLDER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        other.kill()
    assert set(project.folder.rglob("*")) > before
    open_project().close()
    assert set(project.folder.rglob("*")) == before


def test_training_has_a_low_priority_on_windows(monkeypatch):
    monkeypatch.setattr(ctypes, "windll", windll := Mock(), raising=False)
    with monkeypatch.context() as windows:
        windows.setattr(sys, "platform", "win32")
        training._lower_priority()
    process, priority = windll.kernel32.SetPriorityClass.call_args.args
    assert (ctypes.c_ssize_t(process.value).value, priority) == (-1, 0x4000)
