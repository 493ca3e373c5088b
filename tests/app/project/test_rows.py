"""One text in several rows of a file. Each row keeps the label that the user gave it."""

import pytest
from projects import CLASSES, TRUTH, give, ids_of, read_csv, write_csv

TEXT, *REST = list(TRUTH)[:9]


def save(file, *labels):
    rows = [(TEXT, label) for label in labels] + [(text, "") for text in REST]
    return write_csv(file, rows, ["message", "topic"])


def edit(project, *labels):
    save(project.path, *labels)
    project._stamp = None  # Two quick saves of one size can have the same time.
    project.refresh()


def labels_by_row(project):
    snapshot, of_row = project.snapshot, project.snapshot.rows.of_row[: -len(REST)]
    return [snapshot.names(snapshot.labels[i]) if i in snapshot.labels else None for i in of_row]


@pytest.fixture
def twice(file, open_project):
    project = open_project(save(file, "fruit", "tools"))
    project.start(CLASSES)
    return project


def test_through_a_rename_an_edit_a_deletion_and_a_restart(twice, open_project):
    ids, rows = ids_of(twice), twice.snapshot.rows
    twice.edit_category(ids["fruit"], "food")
    assert labels_by_row(twice) == ["food", "tools"]
    twice.label({rows.keys[rows.of_row[1]]: [ids["birds"]]})
    assert labels_by_row(twice) == ["food", "birds"]
    twice.remove_category(ids["fruit"])
    assert labels_by_row(twice) == [None, "birds"]
    twice.close()
    again = open_project()
    assert labels_by_row(again) == [None, "birds"]
    assert ["each row keeps its own" in each for each in again.notices] == [True]


@pytest.mark.parametrize(
    "saves",
    [
        [("tools", "fruit")],
        [("birds", "tools")],
        [("fruit", "birds"), ("fruit", "tools")],
        [("tools", "tools"), ("fruit", "tools")],
        [("fruit", "fruit"), ("birds", "fruit", "tools")],
    ],
)
def test_through_edits_of_the_file(twice, saves):
    for labels in saves:
        edit(twice, *labels)
        assert labels_by_row(twice) == list(labels)
        assert len(twice.snapshot.state.labels) == len(set(labels))


def test_a_label_typed_into_one_row_leaves_the_pages_label_on_the_other(file, open_project):
    project = open_project(save(file, "", ""))
    project.choose_columns(["message"], "topic", multilabel=False)
    project.start(CLASSES)
    give(project, {TEXT: "birds"})
    edit(project, "", "tools")
    assert labels_by_row(project) == ["birds", "tools"]


def test_in_the_download(twice, tmp_path):
    def downloaded():
        twice.train()
        twice.results.save_table(tmp_path / "out.csv")
        return [(x["topic"], x["label_source"]) for x in read_csv(tmp_path / "out.csv")[:2]]

    ids = ids_of(twice)
    twice.edit_category(ids["fruit"], "food")
    twice.edit_category(ids["tools"], "kit")
    assert downloaded() == [("food", "user"), ("kit", "user")]
    twice.remove_category(ids["fruit"])
    assert downloaded()[1] == ("kit", "user")
