"""Starting from the names of the classes, with no labels."""

import json
from pathlib import Path
from unittest.mock import patch

import pytest
import tiny

from simplextune import TextClassifier, load
from simplextune.app.parsing.model_info import ModelInfo


@pytest.fixture
def unlabelled(files):
    texts, _ = tiny.task(24)
    files.write("t.csv", [{"message": x, "region": "ns"[i % 2]} for i, x in enumerate(texts)])


@pytest.mark.slow
def test_names_alone_give_a_model_that_suggests_learns_and_fills(run, train, files, unlabelled):
    Path("classes.txt").write_text("fruit: apple\ntools: saw\nbirds\n")
    result = train("t.csv --classes classes.txt -o m")
    assert "0 labelled, 24 not labelled" in result.out and "To get one" in result.out
    assert load("m").label_descriptions == {"fruit": "apple", "tools": "saw"}

    picks = run("suggest m t.csv -n 4").rows
    assert [row["label"] for row in picks] == [""] * 4
    files.write("round.csv", [row | {"label": "Birds"} for row in picks])
    assert "birds (4)" in train("t.csv round.csv --classes classes.txt -o m").out

    rows = run("predict m t.csv --fill").rows
    assert {row["label"] for row in rows} <= set(tiny.TOPICS)
    assert [row["label"] for row in rows if row["label_source"] == "user"] == ["birds"] * 4


def test_other_class_and_class_weight_reach_the_model(train, unlabelled):
    train("t.csv --classes 'fruit, tools' --other 'None of these' --class-weight none -o m")
    model = load("m")
    assert set(model.classes_) == {"fruit", "tools", "None of these"}
    assert (model.other_label, model.class_weight) == ("None of these", "none")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--classes 'a, b' --report r.html", "--report needs labelled rows"),
        ("--classes 'a, b' --task regress", "--classes is for categories"),
        ("--classes missing.txt", "There is no file missing.txt"),
    ],
)
def test_option_that_cannot_work_is_refused(run, unlabelled, options, message):
    assert message in run(f"train t.csv -o m {options}", 2).err


def test_code_books_examples_reach_the_model_and_several_labels_need_no_rows(
    run, train, unlabelled
):
    book = {"fruit": {"examples": ["apple pear"]}, "tools": {"code": "2", "parent": "things"}}
    Path("book.json").write_text(json.dumps(book))
    with patch.object(TextClassifier, "fit", autospec=True, side_effect=TextClassifier.fit) as fit:
        assert "1 example" in train("t.csv --classes book.json --task multilabel -o m").out
    assert fit.call_args.args[0].label_examples == {"fruit": ["apple pear"]}
    assert ModelInfo.read("m").code_book.to_json()["tools"] == book["tools"]
    cells = {row["label"] for row in run("predict m t.csv --fill").rows}
    assert cells <= {"none", "fruit", "tools", "fruit|tools"}


def test_teachers_column_is_weighed_where_a_file_has_it_and_is_never_the_users(run, train, files):
    texts, topics = tiny.task(30)
    rows = [{"message": x, "llm_label": y} for x, y in zip(texts, topics, strict=True)]
    files.write("t.csv", rows)
    summary = train("t.csv --teacher llm_label -o m").out
    assert "0 labelled" in summary and 'answers from the column "llm_label"' in summary
    assert "no score" in summary
    assert "no obvious label column" in run("evaluate m t.csv", 2).err

    files.write("t.csv", [*rows, wrong := {"message": "owl wren crow", "llm_label": "tools"}])
    model, texts = load("m"), [*texts, wrong["message"]]
    teacher = dict(zip(texts, [*topics, "tools"], strict=True))
    filled = run("predict m t.csv --fill").rows
    assert [row["label"] for row in filled] == list(model.predict(texts, teacher=teacher))
    assert {row["label_source"] for row in filled} == {"model"}
    [pick] = run("suggest m t.csv -n 1").rows
    assert pick["prediction"] != pick["llm_label"] and not pick["label"]

    files.write("next.csv", [{"message": text} for text in texts])
    alone = [row["prediction"] for row in run("predict m next.csv").rows]
    assert alone == list(model.predict(texts))
