"""Several files in one report, and several questions in one sheet."""

import shutil
from contextlib import closing

import openpyxl
import pytest
from projects import CLASSES, TRUTH, answer_audit, first, give, labels_of, read_csv, write_csv

from simplextune.app.http.page.status import files_of
from simplextune.app.http.page.workspace import Workspace
from simplextune.app.parsing.options import DataOptions
from simplextune.app.project import training
from simplextune.app.project.learner import Learner
from simplextune.errors import InputError, collect_notices

TEXTS = list(TRUTH)
OTHER = {"early": "", "late": ""}


@pytest.fixture
def months(open_project, file, tmp_path):
    """A project with an audit of 20 on its first file, t.csv, that has later.csv open."""
    project = open_project(write_csv(file, TEXTS[:60]))
    project.start(CLASSES)
    give(project, first(12))
    project.draw_audit(20)
    answer_audit(project)
    project.train()
    project.open_file(write_csv(tmp_path / "later.csv", TEXTS[60:]))
    return project


def plans(project):
    project.train()
    return [(x.name, x.rows, x.known, x.audited) for x in project.results.report().summary.audits]


def test_each_file_of_the_report_has_its_own_audit_or_none(months, file, monkeypatch):
    scored, assess = [], training._assess
    monkeypatch.setattr(training, "_assess", lambda *x: scored.extend(x[1].texts) or assess(*x))
    assert plans(months) == [("t.csv", 60, 12, 20), ("later.csv", 30, 0, 0)]
    assert months.results.summary().file_names == ["later.csv"]
    months.draw_audit(10)
    answer_audit(months)
    months.open_file(file)
    assert plans(months) == [("t.csv", 60, 12, 20), ("later.csv", 30, 0, 10)]
    assert list(months.results.report().summary.breakdowns[0].groups) == ["t.csv", "later.csv"]

    months.choose_files(["later.csv"])
    assert plans(months) == [("t.csv", 60, 12, 20)]
    months.undo()
    assert len(plans(months)) == 2
    assert (len(scored), months.learner.trained.manifest_.rows) == (30, 12)


def test_a_row_of_another_file_is_listed_as_its_download_has_it_and_can_be_corrected(
    months, file, tmp_path
):
    months.train()
    months.results.save_table(tmp_path / "out.csv")
    months.open_file(file)
    months.train()
    for name in CLASSES:
        rows, *_ = months.results.rows_behind(99, category=name, group=("file", "later.csv"))
        filled = [x["message"] for x in read_csv(tmp_path / "out.csv") if x["label"] == name]
        assert {(row.text, row.file) for row in rows} == {(x, "later.csv") for x in filled}
    give(months, {TEXTS[60]: "birds"})
    assert plans(months)[1] == ("later.csv", 30, 1, 0)
    assert months.learner.trained.manifest_.rows == 13


def test_a_file_that_is_gone_is_left_out_and_one_that_has_changed_is_read_again(months, file):
    file.unlink()
    months.refresh()
    assert (len(plans(months)), "t.csv" in files_of(months)[0]["error"]) == (1, True)
    write_csv(file, [*TEXTS[:60], TEXTS[0]])
    months.refresh()
    assert plans(months)[0] == ("t.csv", 61, 13, 20)


def test_an_audit_follows_a_file_that_is_renamed_and_not_one_that_replaces_it(
    project, file, tmp_path
):
    project.draw_audit(20)
    audited = answer_audit(project)
    project.open_file(renamed := file.rename(tmp_path / "renamed.csv"))
    assert project.snapshot.is_audited
    renamed.unlink()
    project.open_file(write_csv(tmp_path / "later.csv", [f"{x} again" for x in audited]))
    assert (project.snapshot.audited, project.snapshot.training) == ({}, {})


@pytest.fixture
def workspace(tmp_path, folder_of, monkeypatch):
    """On a workbook with two questions, of which the first has labels in the file."""
    monkeypatch.setattr(Learner, "start", lambda _: None)
    book = openpyxl.Workbook()
    book.active.append(["Q1", "Q1 code", "Q2"])
    for place, text in enumerate(TEXTS[:30]):
        book.active.append([text, TRUTH[text] if place < 6 else None, TEXTS[30 + place]])
    (tmp_path / "work").mkdir()
    book.save(tmp_path / "work/t.xlsx")
    with closing(Workspace(tmp_path / "recent.json", None, folder_of("bert"))) as workspace:
        workspace.open(tmp_path / "work/t.xlsx", None, DataOptions(["Q1"]))
        yield workspace


def filled(project, path):
    with collect_notices() as notices:
        project.results.save_table(path)
    header, *rows = openpyxl.load_workbook(path).active.values
    return dict(zip(header, zip(*rows, strict=True), strict=True)), list(map(str, notices))


def test_each_question_has_its_own_categories_and_the_download_has_all(workspace, tmp_path):
    workspace.project.start(CLASSES)
    workspace.add_question(["Q2"])
    workspace.project.start(OTHER)
    give(workspace.project, {TEXTS[30]: "late"})
    workspace.project.choose_report([], sentiment=True)
    workspace.project.train()
    columns, notices = filled(workspace.project, tmp_path / "one.xlsx")
    assert (columns["Q1 code"].count(None), set(columns["Q2_label"]) <= set(OTHER)) == (24, True)
    assert 'leaves the question "Q1" as it was' in notices[0]

    workspace.close()
    moved = shutil.move(tmp_path / "work", tmp_path / "moved") / "t.xlsx"
    project = workspace.open(moved, None, DataOptions())
    assert labels_of(project) == first(6)
    project.choose_report([], sentiment=True)
    project.train()
    both = filled(project, tmp_path / "both.xlsx")[0]
    assert (both["Q2_label"], set(both["Q1 code"])) == (columns["Q2_label"], set(CLASSES))
    assert sum(name.endswith("sentiment") and all(cells) for name, cells in both.items()) == 2
    workspace.open_question(1)
    assert filled(workspace.project, tmp_path / "again.xlsx")[0] == both


def test_another_text_column_on_the_command_line_is_another_question(workspace):
    path = workspace.project.path
    workspace.project.start(CLASSES)
    for text, labels in {"Q2": {}, "Q1": first(6)}.items():
        workspace.close()
        project = workspace.open(path, None, DataOptions([text]))
        assert (project.snapshot.rows.columns.text, labels_of(project)) == ([text], labels)
    with pytest.raises(InputError, match="no column"):
        workspace.add_question(["Q3"])
    give(workspace.project, first(7))


def test_a_file_that_was_added_to_a_project_opens_that_project(workspace, tmp_path):
    workspace.project.start(CLASSES)
    later = [write_csv(tmp_path / name, TEXTS[60:], ["Q1"]) for name in ("may.csv", "june.csv")]
    for path in later:
        workspace.project.open_file(path)
    workspace.remember(workspace.project)
    workspace.close()
    assert labels_of(workspace.open(later[0], None, DataOptions())) == first(6)


def test_in_the_set_up_the_label_column_follows_the_question(workspace):
    project = workspace.project
    for text, label in {"Q2": "Q2_label", "Q1": "Q1 code"}.items():
        project.choose_columns([text], project.snapshot.rows.columns.label[0], multilabel=False)
        assert project.snapshot.rows.columns.label == [label]
