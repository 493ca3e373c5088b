"""`agree`, and `predict --sentiment`."""

import json

import pandas as pd
import pytest


@pytest.fixture
def coders(files):
    """Two sheets of 12 rows that the model has not seen, which differ in the first two."""
    rows = files.tickets("first.csv", 12, seed=5)
    other = [row | {"topic": rows[2]["topic"].upper()} for row in rows[:2]] + rows[2:]
    files.write("second.csv", other[::-1])
    return rows


def test_disagreements_are_written_settled_and_trained_on(run, train, coders):
    found = json.loads(run("agree first.csv second.csv -o settle.xlsx --json").out)
    assert (found["rows"], found["agreement"]) == (12, pytest.approx(10 / 12))
    assert 0.5 < found["alpha"] < 10 / 12 and len(found["categories"]) == 3
    form = pd.read_excel("settle.xlsx", dtype=str, engine="openpyxl")
    assert list(form.id) == ["000", "001"] and form.topic.isna().all()
    form.assign(topic=[form.coded_by_first[0], None]).to_excel("settle.xlsx", index=False)
    assert "no coder's own sheet" in run("agree first.csv second.csv settle.xlsx", 2).err
    assert "11 labelled" in train("first.csv second.csv settle.xlsx -o m --max-length 6").out


def test_models_agreement_is_shown_beside_the_coders(run, model, coders):
    guesses = [row["prediction"] for row in run(f"predict {model} first.csv").rows]
    given = [
        pd.read_csv(x).sort_values("id").topic.str.lower() for x in ("first.csv", "second.csv")
    ]
    expected = sum((each == guesses).sum() for each in given) / 24
    assert f"{expected:.1%}" in run(f"agree first.csv second.csv --model {model}").out


def test_sentiments_are_compared_and_settled(run, files, model):
    rows = [x | {"sentiment": "positive"} for x in files.tickets("t.csv", 12, seed=5)]
    files.write("t.csv", [{"id": x["id"], "message": x["message"]} for x in rows])
    files.write("a.csv", rows)
    rows[:3] = [x | {"sentiment": "Neg"} for x in rows[:3]]
    rows[0]["topic"] = rows[1]["topic"]
    files.write("b.csv", rows[:-1][::-1])
    result = run(f"agree a.csv b.csv --model {model} -o s.csv --json")
    found = json.loads(result.out)
    assert "Left out 1 row that only one" in result.err and found["disagreements"] == 1
    assert (found["sentiment"]["rows"], found["sentiment"]["agreement"]) == (10, 0.8)
    assert found["sentiment"]["model"]["rows"] == 10
    assert "cases" in run("agree a.csv b.csv").out
    form = files.read("s.csv")
    assert [x["topic"] for x in form] == ["", rows[1]["topic"], rows[2]["topic"]]
    assert {(x["sentiment"], x["coded_by_b_sentiment"]) for x in form} == {("", "negative")}

    files.write("s.csv", [x | {"topic": x["coded_by_a"], "sentiment": "mixed"} for x in form])
    audits = "--audit s.csv --audit a.csv --audit b.csv"
    found = json.loads(run(f"summarize {model} t.csv {audits} --sentiment --json").out)
    assert [x["estimate"] for x in found["sentiment_counts"].values()] == [9, 0, 0, 3]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("first.csv", "at least two files"),
        ("first.csv ./first.csv", "each only once"),
        ("first.csv other.csv", "No row has a label from two coders"),
        ("first.csv blank.csv", "No row of blank.csv has a person's label"),
        ("first.csv second.csv -o second.csv --force", "is the input"),
    ],
)
def test_sheets_that_cannot_be_compared_are_refused(run, files, coders, line, message):
    files.write("other.csv", [{"message": "another text", "topic": "x"}])
    files.tickets("blank.csv", 12, labelled=0, seed=5)
    assert message in run(f"agree {line}", 2).err


def test_predict_adds_a_sentiment_and_calls_it_a_guess(run, model, coders):
    result = run(f"predict {model} first.csv --sentiment")
    assert {x["sentiment"] for x in result.rows} <= {"positive", "negative", "neutral", "mixed"}
    assert "guesses" in result.err
