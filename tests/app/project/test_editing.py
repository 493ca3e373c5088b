"""Categories, labels and undo."""

import random
from dataclasses import replace

import pytest
from projects import CLASSES, TRUTH, answer_audit, first, give, ids_of, labels_of, write_csv

from simplextune.app.http.page.status import preview_of, status_of
from simplextune.app.parsing.code_book import CodeBook
from simplextune.app.project.learner import Learner
from simplextune.app.project.state import ConflictError
from simplextune.errors import InputError, SimplextuneError


@pytest.fixture(autouse=True)
def no_model(monkeypatch):
    monkeypatch.setattr(Learner, "catch_up", lambda *_: None)


def test_labels_follow_a_rename_a_merge_and_a_deletion(project):
    give(project, first(3))
    (a, b, c), ids = first(3), ids_of(project)
    project.add_category("fish")
    project.edit_category(ids["fruit"], "food")
    project.remove_category(ids["tools"], merge_into=ids["birds"])
    assert labels_of(project) == {a: "food", b: "birds", c: "birds"}
    project.remove_category(ids["birds"])
    assert labels_of(project) == {a: "food"}
    with pytest.raises(InputError, match="at least two"):
        project.remove_category(ids["fruit"])
    with pytest.raises(ConflictError, match="no longer exists"):
        project.label({project.snapshot.rows.keys[0]: [ids["birds"]]})


@pytest.mark.parametrize("multilabel", [False, True])
def test_undo_walks_back_through_any_edits_also_after_a_restart(open_project, multilabel):
    project, draw = open_project(), random.Random(0)
    project.choose_columns(["message"], "label", multilabel)
    project.start(CLASSES)
    keys, states = project.snapshot.rows.keys[:8], []

    def category():
        return draw.choice(list(project.snapshot.categories))

    edits = [
        lambda: project.label({draw.choice(keys): [category(), category()][: 1 + multilabel]}),
        lambda: project.label({draw.choice(keys): None}),
        lambda: project.add_category(f"new {draw.random()}"),
        lambda: project.edit_category(category(), f"renamed {draw.random()}", "described"),
        lambda: project.remove_category(category(), draw.choice([None, category()])),
        lambda: project.draw_audit(2),
        project.end_audit,
        project.give_up_audit,
        project.unskip,
        lambda: project.split_category(category(), f"part {draw.random()}", draw.sample(keys, 4)),
    ]
    for _ in range(60):
        before = project.snapshot.state
        try:
            draw.choice(edits)()
        except SimplextuneError:
            assert project.snapshot.state == before
        if project.snapshot.state.step_id != before.step_id:
            states.append(before)
    project.close()
    project = open_project()
    assert len(states) > 40
    last = project.snapshot.state
    for state in reversed(states):
        project.undo()
        assert project.snapshot.state == state
    with pytest.raises(InputError, match="nothing to undo"):
        project.undo()
    for state in [*states[1:], last]:
        project.redo()
        assert project.snapshot.state == state


def test_one_merge_is_undone_and_what_followed_stays(project):
    (a, b, c, d, e), ids = first(5), ids_of(project)
    give(project, {a: "fruit", b: "fruit", c: "tools"})
    project.remove_category(ids["fruit"], merge_into=ids["tools"])
    merge = project.snapshot.state.step_id
    give(project, {b: "birds", d: "tools"})
    fish = project.add_category("Fruit")
    with pytest.raises(ConflictError, match="Rename it first"):
        project.undo(merge)
    project.edit_category(fish, "fish")
    give(project, {e: "fish"})
    assert project.undo(merge)[1] == 1
    assert labels_of(project) == {a: "fruit", b: "birds", c: "tools", d: "tools", e: "fish"}


def test_an_undo_leaves_no_label_without_its_category(project):
    a, b = first(2)
    fish, added = project.add_category("fish"), project.snapshot.state.step_id
    give(project, {a: "fish", b: "fish"})
    project.undo(added)
    assert labels_of(project) == {a: "fish", b: "fish"}
    give(project, {a: "fruit"})
    relabelled = project.snapshot.state.step_id
    project.remove_category(fish)
    project.undo(relabelled)
    assert labels_of(project) == {a: "fruit"}


@pytest.mark.parametrize(
    ("name", "message"), [(" ", "needs a name"), ("FRUIT ", "already"), ("x" * 201, "at most 200")]
)
def test_a_bad_name_changes_nothing(project, name, message):
    before = replace(project.snapshot.state)
    with pytest.raises(InputError, match=message):
        project.add_category(name)
    assert project.snapshot.state == before


def test_the_files_labels_are_taken_and_its_other_columns_are_not(file, open_project, tmp_path):
    rows = [(x, ["north", "south"][i % 2], TRUTH[x] * (i < 6)) for i, x in enumerate(TRUTH)]
    project = open_project(write_csv(file, rows, ["message", "region", "topic"]))
    assert dict(preview_of(project)["file_labels"]) == dict.fromkeys(CLASSES, 2)
    project.start({"Fruit": "", "fish": ""}, other="None of these")
    assert list(ids_of(project))[:2] == ["Fruit", "fish"]
    assert list(ids_of(project))[-1] == "None of these"
    assert {x: name.lower() for x, name in labels_of(project).items()} == first(6)
    bare = write_csv(tmp_path / "bare.csv", [x[:2] for x in rows], ["message", "region"])
    assert preview_of(open_project(bare))["file_labels"] == []


def test_a_skipped_row_is_not_offered_until_it_is_brought_back(project):
    row = project.browse.next_row()
    project.label({row.key: None})
    assert project.browse.next_row().key != row.key
    project.unskip()
    assert project.browse.next_row().key == row.key


def test_skipping_a_labelled_row_keeps_its_label(project):
    key = project.browse.next_row().key
    project.label({key: [ids_of(project)["fruit"]]})
    project.label({key: None})
    assert list(labels_of(project).values()) == ["fruit"]


def test_a_code_book_is_kept_whole_and_reads_the_files_codes(file, open_project):
    a, b, c = first(3)
    fruit = {"code": "1.1", "parent": "Food", "description": "sweet", "examples": ["a fig"]}
    book = CodeBook.from_json({"fruit": fruit, "tools": {"code": "2.1"}, "none of these": {}})
    header = ["message", "topic"]
    project = open_project(write_csv(file, [(a, "1.1"), (b, "2.1"), (c, "")], header), classes=book)
    project.start(book)
    assert project.snapshot.state.code_book == book
    assert project.snapshot.job.other == "none of these"
    assert labels_of(project) == {a: "fruit", b: "tools"}

    project.edit_category(ids_of(project)["fruit"], "food")
    give(project, {a: "tools"})
    write_csv(file, [(a, "1.1"), (b, "2.1"), (c, "1.1")], header)
    project.refresh()
    assert labels_of(project) == {a: "tools", b: "tools", c: "food"}
    project.describe(CodeBook.from_text("tools: sharp things\nbirds: they fly"))
    found = project.snapshot.state.code_book.to_json()
    assert (found["food"], found["tools"]) == (
        fruit,
        {"code": "2.1", "description": "sharp things"},
    )
    assert list(found) == ["food", "tools", "birds", "none of these"]


@pytest.mark.parametrize("other", [None, "None of these"])
@pytest.mark.parametrize("own", ["none of these", "None of the above", "NONE_OF_THESE"])
def test_the_files_own_none_of_these_is_the_catch_all(file, open_project, own, other, monkeypatch):
    monkeypatch.setattr(Learner, "catch_up", lambda _: None)
    rows = zip(first(3), ["fruit", "tools", own], strict=True)
    project = open_project(write_csv(file, rows, ["message", "label"]))
    project.start({}, other)
    assert (project.snapshot.job.other, len(project.snapshot.categories)) == (own, 3)


def test_a_non_answer_is_neither_offered_nor_audited_but_can_be_found(file, open_project):
    project = open_project(write_csv(file, ["n/a", ".", "N/A", "no comment", *first(3)]))
    project.start(CLASSES)
    project.draw_audit(10)
    snapshot = project.snapshot
    assert {snapshot.rows.texts[index] for index in snapshot.audited} == set(first(3))
    assert (project.browse.next_row(), status_of(project)["non_answers"]) == (None, 4)
    (row,), _ = project.browse.search("comment")
    give(project, {row.text: "tools"})
    assert (labels_of(project), status_of(project)["non_answers"]) == ({"no comment": "tools"}, 3)


def test_giving_up_a_larger_audit_keeps_the_finished_one(project):
    project.draw_audit(5)
    finished = answer_audit(project)
    project.draw_audit(5)
    project.give_up_audit()
    assert [project.snapshot.rows.texts[index] for index in project.snapshot.audited] == finished
