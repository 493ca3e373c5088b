"""Other columns, another reading and next month's file: each row keeps its label."""

import pytest
from projects import CLASSES, TRUTH, answer_audit, first, give, labels_of, read_csv, write_csv

from simplextune.app.http.page.status import preview_of, status_of
from simplextune.app.project.state import ConflictError
from simplextune.errors import InputError

A, B, C = first(3)


def test_labels_follow_their_rows_to_other_columns_and_back(file, open_project):
    rows = [(A, "one", "fruit", "birds"), (B, "two", "", "birds"), (C, "three", "", "birds")]
    project = open_project(write_csv(file, rows, ["message", "title", "topic", "second"]))
    project.choose_columns(["message"], "topic", multilabel=False)
    project.start(CLASSES)
    give(project, {A: "tools", B: "tools"})
    project.choose_columns(["title"], "topic", multilabel=False)
    assert labels_of(project) == {"one": "tools", "two": "tools"}
    project.choose_columns(["title"], "second", multilabel=False)
    project.close()
    project = open_project()
    assert labels_of(project) == {"one": "tools", "two": "tools", "three": "birds"}
    project.undo()
    project.undo()
    assert labels_of(project) == {A: "tools", B: "tools"}
    with pytest.raises(InputError, match="Choose a column"):
        project.choose_columns([], "topic", multilabel=False)


def test_no_label_is_lost_between_one_category_a_row_and_several(open_project):
    project = open_project()
    project.start(CLASSES, other="None of these")
    give(project, {A: "fruit", B: "None of these"})
    project.choose_columns(["message"], "label", multilabel=True)
    give(project, {C: ["fruit", "birds"]})
    several = {A: ["fruit"], B: [], C: ["fruit", "birds"]}
    assert labels_of(project) == several
    project.choose_columns(["message"], "label", multilabel=False)
    assert labels_of(project) == {A: "fruit", B: "None of these"}
    assert preview_of(project)["set_aside"] == 1
    project.choose_columns(["message"], "label", multilabel=True)
    assert labels_of(project) == several


def test_labels_follow_their_rows_to_another_encoding(file, open_project):
    file.write_bytes("message\ncafé au lait\nthé vert\n".encode())
    project = open_project()
    project.choose_reading(None, None, "cp1252")
    project.start(CLASSES)
    give(project, {"cafÃ© au lait": "fruit"})
    project.choose_reading(None, None, "utf-8")
    assert labels_of(project) == {"café au lait": "fruit"}


def test_next_months_file_is_filled_by_the_same_model(project, open_project, file, tmp_path):
    give(project, first(12))
    project.draw_audit(10)
    audited = answer_audit(project)
    project.train()
    model, accuracy = project.learner.trained, project.results.summary().whole.accuracy
    project.close()

    texts = [f"{text} again" for text in first(20)]
    later = write_csv(tmp_path / "later.csv", [*texts, audited[0]], ["comment"])
    project = open_project(later, folder=project.folder)
    project.train()
    assert project.learner.trained.files["model.safetensors"] == model.files["model.safetensors"]
    project.results.save_table(tmp_path / "out.csv")
    filled = [row["label"] for row in read_csv(tmp_path / "out.csv")]
    assert filled == [*model.estimator.predict(texts), TRUTH[audited[0]]]
    assert (status_of(project)["audit"]["texts"], project.browse.next_row().copies) == (0, 1)

    with pytest.raises(ConflictError, match=r"made to t\.csv"):
        project.undo(project.snapshot.state.steps[1].id)  # the drawing of its audit
    project.open_file(file)
    project.train()
    assert project.results.summary().whole.accuracy == pytest.approx(accuracy, abs=1e-4)
    project.open_file(later)
    give(project, {texts[0]: "fruit"})
    project.train()
    assert project.learner.trained.manifest_.rows == 13  # Both months' labels, and not the audit's.
