"""`--report`, and what `evaluate` says without it."""

import json
import re
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import tiny

from simplextune import TextClassifier, load

LABELS = {
    "classify": lambda row: row["topic"],
    "multilabel": lambda row: row["topic"] + "|big" * ("big" in row["message"]),
    "regress": lambda row: len(row["message"]),
}


def words(path):
    """What a reader sees of the page."""
    body = Path(path).read_text(encoding="utf-8").partition("<body>")[2].replace("<wbr>", "")
    return " ".join(re.sub("<[^>]*>", " ", body).split())


def write(files, name, task, rows, seed=0):
    made = files.tickets(name, rows, seed=seed)
    return files.write(name, [row | {"topic": LABELS[task](row)} for row in made])


@pytest.mark.parametrize(
    ("task", "heading", "listed"),
    [
        ("classify", "What is taken for what?", "The commonest mistakes"),
        ("multilabel", "Added wrongly", "The weakest categories"),
        ("regress", "How far off is a prediction?", "The largest errors"),
    ],
)
def test_both_commands_report_their_own_scores(run, train, files, task, heading, listed):
    write(files, "t.csv", task, 18)
    summary = train(f"t.csv -o m --task {task} --report out/r.html").out
    printed = r"(\S+) \(95% interval (\S+) to (\S+)\) on \d+ held-out rows .*: (\S+)\)"
    ours, low, high, frozen = re.search(printed, summary).groups()
    page = words("out/r.html")
    assert f"between {low} and {high}" in page
    assert f"This model {ours} Frozen embeddings {frozen} Always guessing" in page
    assert heading in page and "Training loss" in page and "were trained on" not in page
    assert summary.splitlines()[-1].split() == ["Report", "out/r.html"]

    rows = write(files, "e.csv", task, 30, seed=1)
    shown = run("evaluate m e.csv").out
    assert "95% interval" in shown and listed in shown and "e.csv, line" in shown
    scores = json.loads(run("evaluate m e.csv --json --report out/r.html").out)
    texts, truth = [row["message"] for row in rows], [row["topic"] for row in rows]
    truth = [each.split("|") for each in truth] if task == "multilabel" else truth
    expected = load("m").evaluate(texts, truth)
    assert {metric: scores[metric] for metric in expected} == pytest.approx(expected)
    assert scores["baseline"] == pytest.approx(load("m").evaluate(texts, truth, baseline=True))
    summed_up, *verdicts = shown.splitlines()[:3]
    page = words("out/r.html")
    assert "between {} and {}".format(*re.search(r"(\S+) to (\S+)\)", summed_up).groups()) in page
    assert "frozen embeddings" in verdicts[1] and all(each in page for each in verdicts)


@pytest.mark.parametrize("recipe", ["", "--vertices 1"])
def test_mistakes_point_at_their_own_lines(train, files, recipe):
    rows = files.tickets("t.csv", 60)
    for place, row in enumerate(rows):
        row["topic"] = ["", "one", "two", "three", "four", "five", "six"][place % 7]
    files.write("t.csv", rows)
    train(f"t.csv -o m {recipe} --report r.html")
    page = words("r.html")
    lines = re.findall(r"t\.csv, line (\d+)", page)
    assert lines
    for line in lines:
        row = rows[int(line) - 2]
        assert f"{row['message']} t.csv, line {line} Your label {row['topic']} " in page


def test_rows_that_were_trained_on_are_warned_of(run, train, files):
    files.write("v.csv", files.tickets("t.csv")[:4] + files.tickets("v.csv", 6, seed=1))
    train("t.csv -o m --validation v.csv --report a.html")
    run("evaluate m v.csv --report b.html")
    rest = load("m").score(*tiny.task(6, seed=1))
    for page in map(words, ("a.html", "b.html")):
        assert "Scored on 10 rows of v.csv" in page and "had not seen" not in page
        assert "4 of these 10 rows were trained on" in page
        assert f"On the rest alone, accuracy is {rest:.1%}" in page


@pytest.mark.parametrize("task", LABELS)
def test_one_row_is_enough_for_a_report(run, train, files, task):
    files.write("e.csv", write(files, "t.csv", task, 9)[:1])
    train(f"t.csv -o m --task {task}")
    run("evaluate m e.csv --report r.html")
    assert "Scored on 1 row of" in words("r.html")
    assert not re.search(r"\b(nan|inf)\b", Path("r.html").read_text(encoding="utf-8"))


def test_report_says_when_no_row_could_be_held_out(train, files):
    files.tickets("t.csv", 3)
    train("t.csv -o m --report r.html")
    assert "No row could be held out" in words("r.html") and "%" not in words("r.html")


def test_class_that_the_model_lacks_is_listed_under_its_name(run, files, model):
    rows = files.tickets("t.csv", 6, seed=1)
    files.write("t.csv", [*rows, {"message": "owl", "topic": "fish"}])
    run(f"evaluate {model} t.csv --report r.html")
    assert "fish 1 \N{EN DASH} 0%" in words("r.html")


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, lambda y: y.argmax(axis=1)])
def test_model_from_python_is_scored_as_in_python(run, files, folder_of, form):
    texts, codes = tiny.task(12)[0], np.arange(12) % 3
    y = form(np.eye(3, dtype=int)[codes])
    model = TextClassifier(folder_of("bert"), max_epochs=1).fit(texts, y)
    model.save("m")
    files.write("t.csv", [{"text": x, "label": n} for x, n in zip(texts, codes, strict=True)])
    scores = json.loads(run("evaluate m t.csv --json --report r.html").out)
    assert scores["macro_f1"] == pytest.approx(model.evaluate(texts, y)["macro_f1"])


@pytest.mark.parametrize("command", ["train t.csv -o m", "evaluate m t.csv"])
@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("t.csv", "is an input"),
        ("link.html", "is an input"),
        ("notes.txt", "End its name with .html"),
        ("t.csv/r.html", "is a file"),
        (".", "is a folder"),
        ("m/r.html", "holds only the model"),
        ("mine.html", "is not a report"),
    ],
)
def test_unusable_path_is_refused_before_any_work(run, files, model, command, path, message):
    files.tickets("t.csv")
    Path("link.html").symlink_to("t.csv")
    Path("mine.html").write_text("<!doctype html>\n<p>My own page")
    if command.startswith("evaluate"):
        shutil.copytree(model, "m")
    before = {each: each.is_dir() or each.read_bytes() for each in Path().iterdir()}
    [error] = run(f"{command} --report {path}", 2).err.splitlines()
    assert message in error
    assert {each: each.is_dir() or each.read_bytes() for each in Path().iterdir()} == before


def test_generation_is_refused_before_training(train, files):
    files.tickets("t.csv")
    assert "writes text" in train("t.csv -o m --task generate --report r.html", 2).err
    assert [each.name for each in Path().iterdir()] == ["t.csv"]


def test_failed_write_keeps_the_old_report(run, files, model):
    files.tickets("t.csv", 6, seed=1)
    run(f"evaluate {model} t.csv --report r.html")
    before = Path("r.html").read_bytes()
    files.tickets("t.csv", 9, seed=2)
    with patch("os.fsync", side_effect=OSError(28, "No space left on device")):
        assert "No space left" in run(f"evaluate {model} t.csv --report r.html", 2).err
    assert Path("r.html").read_bytes() == before
