"""Starting from the names of the classes, with no labels."""

from pathlib import Path

import pytest
import tiny

from simplextune import load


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
