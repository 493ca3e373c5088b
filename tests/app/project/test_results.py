"""The figures and the files, against the saved model and the public functions."""

import shutil
from collections import Counter
from unittest.mock import Mock

import numpy as np
import openpyxl
import pytest
from projects import CLASSES, TRUTH, answer_audit, first, give, ids_of, read_csv, write_csv

from simplextune import load, summarize
from simplextune.app.parsing.code_book import CodeBook
from simplextune.app.project import encoder
from simplextune.app.project.state import ConflictError
from simplextune.app.tables import Tint
from simplextune.errors import OutputError
from simplextune.methods.evidence import DESCRIBED
from simplextune.tasks import text_hash


def downloaded_model(project, folder):
    project.results.save_model(folder / "model.zip")
    shutil.unpack_archive(folder / "model.zip", folder)
    return load(folder / "model")


def test_the_audit_is_not_trained_on_and_gives_the_figures_of_summarize(project, tmp_path):
    give(project, first(12))
    project.draw_audit(25)
    project.train()
    assert project.results.summary().whole.is_guess
    audited = answer_audit(project)
    project.train()
    model, rest = downloaded_model(project, tmp_path), list(TRUTH)[12:]
    assert set(model.manifest_.text_hashes) == set(map(text_hash, first(12)))
    audit = {rest.index(text): TRUTH[text] for text in audited}
    expected = summarize(model.predict_proba(rest), model.classes_, audit)
    assert project.results.summary().whole.accuracy == pytest.approx(expected["accuracy"], abs=1e-4)
    project.results.save_report(tmp_path / "report.html")
    assert "t.csv" in (tmp_path / "report.html").read_text("utf-8")

    project.end_audit()
    project.train()
    assert project.learner.trained.manifest_.rows == 37
    assert project.results.summary().whole.accuracy is None
    project.undo()  # The audit is back, and the model has seen its labels.
    with pytest.raises(ConflictError):
        project.results.summary()


def test_the_live_head_moves_to_the_trained_models_embeddings(project, tmp_path):
    give(project, first(12))
    project.train()
    rows = project.browse.screenful(ids_of(project)["fruit"])
    encoder, model = project.learner.ranking.encoder, downloaded_model(project, tmp_path)
    expected = model.embed(encoder.rows.texts)
    np.testing.assert_allclose(encoder.vectors, expected, atol=5e-3)
    np.testing.assert_allclose(encoder.embed(encoder.rows.texts[0]), expected[0], atol=1e-4)
    assert any(project.browse.reasons(row.key).key_words for row in rows)


@pytest.mark.parametrize("multilabel", [False, True])
def test_the_guesses_are_the_downloads_once_a_model_is_trained(project, tmp_path, multilabel):
    project.choose_columns(["message"], "label", multilabel)
    give(project, first(12) | ({list(TRUTH)[12]: []} if multilabel else {}))
    assert all(row.guess for row in project.browse.rows(project.snapshot.rows.keys))
    project.train()
    project.results.save_table(tmp_path / "out.csv")
    filled = {x["message"]: set(x["prediction"].split("|")) for x in read_csv(tmp_path / "out.csv")}
    rows, categories = project.browse.rows(project.snapshot.rows.keys), project.snapshot.categories
    assert {row.text: {categories[id].name for id in row.guess} for row in rows} == filled


def test_the_amber_rows_follow_the_audits_threshold(project, tmp_path):
    give(project, first(12))
    project.draw_audit(40)
    answer_audit(project)
    project.train()
    for target, expected in ((0.01, 0), (0.999, 38)):
        project.choose_target(target)
        project.results.save_table(tmp_path / "out.xlsx")
        sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
        colours = Counter(row[1].fill.fgColor.rgb[2:] for row in sheet.iter_rows(min_row=2))
        assert colours[Tint.DOUBTFUL.value[-6:]] == expected


def test_a_workbook_comes_back_whole_with_todays_labels(open_project, tmp_path):
    book, texts = openpyxl.Workbook(), list(TRUTH)
    book.active.append(["message", "topic", "length"])
    for row, text in enumerate([*texts, texts[10], None], start=2):
        book.active.append([text, TRUTH[text] if row < 8 else None, f"=LEN(A{row})"])
    book.create_sheet("Notes")["A1"] = "kept"
    book.save(tmp_path / "t.xlsx")
    project = open_project(tmp_path / "t.xlsx")
    project.start({"fish": ""})
    project.edit_category(ids_of(project)["fruit"], "food")
    project.remove_category(ids_of(project)["birds"])
    give(project, {texts[1]: "fish"})
    with pytest.raises(ConflictError):
        project.results.save_table(tmp_path / "out.xlsx")
    project.train()
    give(project, {texts[10]: "fish"})  # after the training
    project.results.save_table(tmp_path / "out.xlsx")
    with pytest.raises(OutputError, match="never replaced"):
        project.results.save_table(tmp_path / "t.xlsx")

    out = openpyxl.load_workbook(tmp_path / "out.xlsx")
    header, *cells = out.active.values
    rows = [dict(zip(header, each, strict=True)) for each in cells]
    own = {i: x["topic"] for i, x in enumerate(rows) if x["label_source"] == "user"}
    assert own == {0: "food", 1: "fish", 3: "food", 4: "tools", 10: "fish", len(texts): "fish"}
    predicted = downloaded_model(project, tmp_path).predict(texts)
    assert all(rows[i]["topic"] == predicted[i] for i in range(len(texts)) if i not in own)
    assert (rows[0]["length"], out["Notes"]["A1"].value) == ("=LEN(A2)", "kept")


def test_several_labels_a_row_go_from_the_page_to_the_files(open_project, tmp_path):
    project, (a, b, *_) = open_project(), TRUTH
    project.choose_columns(["message"], "tags", multilabel=True)
    project.start(CLASSES)
    assert len(project.browse.next_row().guess) == 1
    give(project, first(12) | {a: ["birds", "fruit"], b: []})
    assert project.browse.reasons(project.browse.next_row().key).similar
    assert project.browse.review()[1] == 12
    project.draw_audit(10)
    answer_audit(project)
    project.train()
    project.results.save_table(tmp_path / "out.csv")
    rows = read_csv(tmp_path / "out.csv")
    assert [x["tags"] for x in rows[:3]] == ["fruit|birds", "none", "birds"]
    assert project.results.summary().whole.audited == 10


def test_the_labels_alone_need_no_model_and_include_texts_that_are_gone(project, file, tmp_path):
    give(project, first(3))
    write_csv(file, list(TRUTH)[2:])
    project.refresh()
    project.results.save_labels(tmp_path / "labels.csv")
    assert {x["text"]: x["label"] for x in read_csv(tmp_path / "labels.csv")} == first(3)


def test_the_names_alone_are_enough_for_a_filled_file(open_project, tmp_path):
    project = open_project()
    project.start(CLASSES, other="None of these")
    project.train()
    project.results.save_table(tmp_path / "out.csv")
    assert {x["label"] for x in read_csv(tmp_path / "out.csv")} - {"None of these"} <= set(CLASSES)


@pytest.mark.parametrize("multilabel", [False, True])
def test_examples_alone_teach_the_page_and_the_model(open_project, tmp_path, multilabel):
    """The names say nothing, so only the examples can tell the categories apart."""
    names = dict(zip(CLASSES, ("first", "second", "third"), strict=True))
    examples = {x: [text for text in first(45) if TRUTH[text] == x] for x in CLASSES}
    project = open_project()
    project.choose_columns(["message"], "label", multilabel)
    project.start(CodeBook.from_json({names[x]: {"examples": examples[x]} for x in CLASSES}))
    ids, rows = ids_of(project), project.snapshot.rows
    guesses = dict(zip(rows.texts, (project.browse.row(x).guess for x in rows.keys), strict=True))
    assert np.mean([guesses[x] == [ids[names[y]]] for x, y in TRUTH.items()]) > 0.6
    project.train()
    project.results.save_table(tmp_path / "out.csv")
    filled = read_csv(tmp_path / "out.csv")
    assert np.mean([x["label"] == names[TRUTH[x["message"]]] for x in filled]) > 0.6
    assert (project.results.summary().whole.known, filled[0]["label_source"]) == (0, "model")


def test_the_page_leaves_out_an_example_that_copies_a_labelled_row(project, monkeypatch):
    give(project, first(12))
    monkeypatch.setattr(encoder, "fit_head", fit_head := Mock(wraps=encoder.fit_head))
    project.edit_category(ids_of(project)["fruit"], examples=[next(iter(first(12))), "a fig"])
    project.browse.next_row()
    evidence = fit_head.call_args.args[0]
    assert (evidence.sources == DESCRIBED).sum() == len([*CLASSES, "a fig"])


def test_non_answers_are_counted_apart_unless_the_user_labels_them(file, open_project, tmp_path):
    project = open_project(write_csv(file, ["n/a", "idk", "N/A", *first(12)]))
    project.start(CLASSES)
    give(project, {"idk": "tools"})
    project.train()
    project.results.save_table(tmp_path / "out.csv")
    labels = [x["label"] for x in read_csv(tmp_path / "out.csv")[:3]]
    assert labels == ["no answer", "tools", "no answer"]
    summary = project.results.summary()
    assert (summary.non_answers, summary.whole.rows) == (2, 13)
