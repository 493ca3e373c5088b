"""No label is lost, whatever happens to the process, the disk or the file."""

import errno
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from projects import CLASSES, TRUTH, first, give, ids_of, labels_of, write_csv

from simplextune.app.http.page.status import status_of
from simplextune.app.parsing.options import DataOptions
from simplextune.app.project.encoder import Encoder
from simplextune.app.project.state import ConflictError
from simplextune.errors import InputError, OutputError, collect_notices

LABEL_AND_HANG = """
import sys
from simplextune.app.project import Project
from simplextune.app.project.learner import Learner

Learner.catch_up = lambda *_: None  # so that torch is not imported
project = Project(sys.argv[1])
project.start({"fruit": "", "tools": ""})
for key in project.snapshot.rows.keys[:5]:
    project.label({key: [next(iter(project.snapshot.categories))]})
print("saved", flush=True)
sys.stdin.read()
"""


@pytest.mark.slow
def test_a_project_is_locked_while_open_and_whole_after_a_kill(file, open_project):
    command = [sys.executable, "-c", LABEL_AND_HANG, file]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        try:
            assert other.stdout.readline().strip() == b"saved"
            with pytest.raises(InputError, match="already open"):
                open_project()
        finally:
            other.kill()
    project = open_project()
    assert list(labels_of(project).values()) == ["fruit"] * 5
    project.undo()
    assert len(labels_of(project)) == 4


def test_a_restart_neither_embeds_nor_trains_again(project, open_project, monkeypatch):
    give(project, first(9))
    project.train()
    before, row = status_of(project), project.browse.next_row()
    project.close()
    monkeypatch.delattr(Encoder, "embed_rows")
    again = open_project(backbone=None)
    assert again.browse.next_row() == row
    assert status_of(again) | {"revision": 0} == before | {"revision": 0}
    assert before["training"]["current"]


@pytest.mark.parametrize("name", ["embeddings.sqlite", "trained/rows.npz"])
def test_damage_to_what_can_be_computed_again_costs_no_label(project, open_project, name):
    give(project, first(9))
    project.train()
    project.close()
    (project.folder / name).write_bytes(b"damaged" * 100)
    again = open_project()
    with collect_notices():
        assert again.browse.next_row().guess
    assert labels_of(again) == first(9)


def test_a_full_disk_refuses_the_edit_and_keeps_the_rest(project, open_project):
    give(project, first(2))
    database = project._store._db
    database.execute("PRAGMA max_page_count = 1")  # SQLite then reports a full disk.
    with pytest.raises(OutputError, match=r"not saved.*full"):
        give(project, TRUTH)
    assert labels_of(project) == first(2)
    database.execute("PRAGMA max_page_count = 100000")
    give(project, first(3))
    project.close()
    assert labels_of(open_project()) == first(3)


def test_a_full_disk_keeps_the_last_model_and_only_delays_the_embeddings(
    project, file, monkeypatch
):
    give(project, first(6))
    project.train()

    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    def connect(path, connect=sqlite3.connect):
        database = connect(path)
        database.execute("PRAGMA max_page_count = 1")
        return database

    monkeypatch.setattr(np, "savez", fail)
    monkeypatch.setattr(sqlite3, "connect", connect)
    give(project, first(7))
    with pytest.raises(OutputError, match="No space left"):
        project.train()
    write_csv(file, [*TRUTH, *(f"a new owl {n}" for n in range(200))])
    project.refresh()
    with collect_notices() as notices:
        assert project.browse.search("new owl")[0][0].guess
    assert "will read some rows again" in str(notices[-1])
    assert len(project.learner.trained.job.labels) == 6


def test_a_project_of_format_1_opens_with_its_labels_audit_and_history(open_project, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[2] / "saved/project-1", tmp_path / "old")
    project = open_project(folder / "texts.csv", folder=folder)
    snapshot = project.snapshot
    assert list(ids_of(project)) == ["fruit", "tools", "birds", "None of these"]
    assert snapshot.categories[ids_of(project)["tools"]].description == "things to work with"
    assert [snapshot.rows.texts[i] for i in snapshot.audited] == ["a small wren", "a cold day"]
    labels = {"a ripe pear": "fruit", "a heavy hammer": "tools", "an owl at night": "birds"}
    assert labels_of(project) == labels
    project.undo()
    assert labels_of(project) == labels | {"an owl at night": "owls"}
    project.edit_category(ids_of(project)["fruit"], examples=["a fig"])
    project.close()
    state = open_project(folder / "texts.csv", folder=folder).snapshot.state
    assert (state, state.code_book.find("fruit").examples) == (project.snapshot.state, ("a fig",))


def test_a_newer_or_damaged_database_is_refused_and_left_alone(project, open_project):
    project.close()
    path = project.folder / "project.sqlite"
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (2,)
        database.execute("PRAGMA user_version = 3")
    with pytest.raises(InputError, match="Upgrade simplextune"):
        open_project()
    path.write_bytes(b"damaged" * 100)
    with pytest.raises(InputError, match="damaged"):
        open_project()
    assert path.read_bytes() == b"damaged" * 100


def test_no_project_is_made_among_other_files_or_for_an_unreadable_file(open_project, tmp_path):
    with pytest.raises(OutputError, match="not a project"):
        open_project(folder=tmp_path)
    with pytest.raises(InputError):
        open_project(tmp_path / "absent.csv")
    assert [each.name for each in tmp_path.iterdir()] == ["t.csv"]


def test_a_second_tab_cannot_overwrite_what_it_has_not_seen(project):
    key, ids = project.browse.next_row().key, ids_of(project)
    project.label({key: [ids["fruit"]]}, seen={key: None})
    step = project.snapshot.state.step_id
    project.label({key: [ids["fruit"]]}, seen={key: None})  # The same answer is no conflict.
    assert project.snapshot.state.step_id == step
    with pytest.raises(ConflictError, match='"fruit" in another tab'):
        project.label({key: [ids["tools"]]}, seen={key: None})
    assert list(labels_of(project).values()) == ["fruit"]


def test_labels_and_the_audit_follow_their_texts_when_the_file_is_sorted(project, file):
    give(project, first(6))
    project.draw_audit(10)
    audited = project.browse.next_audit_row(), list(project.snapshot.audited)
    write_csv(file, [(x, "") for x in sorted(TRUTH)], ["message", "note"])
    project.refresh()
    assert labels_of(project) == first(6)
    assert list(project.snapshot.audited) == audited[1]
    assert project.browse.next_audit_row().line == 2 + sorted(TRUTH).index(audited[0].text)


def test_the_label_of_a_text_that_left_the_file_comes_back_with_it(project, file):
    give(project, first(3))
    write_csv(file, [*list(TRUTH)[1:], "a new owl here"])
    project.refresh()
    assert (status_of(project)["labelled"], status_of(project)["earlier_labels"]) == (2, 1)
    assert project.browse.search("new owl")[0][0].guess
    write_csv(file, TRUTH)
    project.refresh()
    assert labels_of(project) == first(3)


def test_a_file_that_is_gone_or_has_lost_its_column_leaves_the_last_reading(
    project, file, open_project
):
    give(project, first(3))
    for change in (file.unlink, lambda: write_csv(file, TRUTH, ["renamed"])):
        change()
        project.refresh()
        assert "as it was last read" in project.notices.pop()
        assert labels_of(project) == first(3)
    project.close()
    assert labels_of(open_project()) == first(3)


def test_a_file_that_was_locked_for_a_moment_is_read_afterwards(project, file, monkeypatch):
    def locked(*_, **__):
        raise InputError("Cannot read t.csv: Permission denied.")

    write_csv(file, [*TRUTH, "a new owl"])
    with monkeypatch.context() as excel:
        excel.setattr(DataOptions, "read", locked)
        project.refresh()
        project.refresh()
    assert ["as it was last read" in each for each in project.notices] == [True]
    project.refresh()
    assert "a new owl" in project.snapshot.rows.texts
    assert project.notices == ["t.csv has changed, and was read again."]


def test_a_label_edited_in_the_file_is_taken_and_an_old_one_is_not(file, open_project):
    a, b, c = first(3)
    write_csv(file, [(a, "fruit"), (b, "tools"), (c, "")], ["message", "topic"])
    project = open_project()
    project.start(CLASSES)
    give(project, {a: "birds"})
    write_csv(file, [(a, "fruit"), (b, "fish"), (c, "birds")], ["message", "topic"])
    project.refresh()
    assert labels_of(project) == {a: "birds", b: "fish", c: "birds"}
