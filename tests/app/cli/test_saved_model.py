"""The commands that tell of a saved model: `evaluate`, `inspect` and `export`."""

import json
import shutil
from pathlib import Path
from unittest.mock import patch

import pytest
import tiny
from sklearn import metrics

from simplextune import load
from simplextune.analysis import describe_updates

ADAPTER = Path(__file__).parents[2] / "saved" / "adapter-1" / "adapter"


def test_json_scores_agree_with_scikit_learn(run, files, model):
    files.tickets("t.csv", 30, labelled=24, seed=1)
    result, loaded = run(f"evaluate {model} t.csv --json"), load(model)
    scores, (texts, labels) = json.loads(result.out), tiny.task(24, seed=1)
    predicted = loaded.predict(texts)
    assert scores["accuracy"] == metrics.accuracy_score(labels, predicted)
    assert scores["macro_f1"] == pytest.approx(metrics.f1_score(labels, predicted, average="macro"))
    assert scores["log_loss"] == pytest.approx(
        metrics.log_loss(labels, loaded.predict_proba(texts))
    )
    assert 0 <= scores["calibration_error"] <= 1
    assert scores["baseline"] == pytest.approx(loaded.evaluate(texts, labels, baseline=True))
    assert (scores["rows"], scores["trained_on"], result.err) == (24, 0, "")


def test_rows_that_were_trained_on_are_pointed_out(run, files, model):
    files.write("t.csv", files.tickets("t.csv")[:4] + files.tickets("t.csv", 6, seed=1))
    assert "4 of these 10 rows were trained on" in run(f"evaluate {model} t.csv").err


def test_mistakes_are_shown_with_their_lines(run, files, model):
    rows = files.tickets("t.csv", 6, seed=1)
    for row, predicted in zip(rows, load(model).predict(tiny.task(6, 1)[0]), strict=True):
        row["topic"] = predicted
    rows[2]["topic"] = "fish"
    files.write("t.csv", rows)
    result = run(f"evaluate {model} t.csv")
    assert "83.3%" in result.out and "frozen embeddings" in result.out
    assert result.out.splitlines()[-1].startswith("t.csv, line 4  fish")
    assert result.err.count("not trained on") == 1


def test_column_of_other_labels_is_not_scored(run, model):
    Path("t.csv").write_text("message,sentiment\nowl,good\nsaw,bad\n")
    assert "none of the model's categories" in run(f"evaluate {model} t.csv", 2).err


def test_inspect_needs_no_backbone(run, model):
    with patch("simplextune.estimators.loading.load_backbone", side_effect=AssertionError):
        facts, text = json.loads(run(f"inspect {model} --json").out), run(f"inspect {model}").out
    assert (facts["task"], facts["labels"], facts["rows"]) == ("classify", sorted(tiny.TOPICS), 18)
    assert facts["columns"] == {
        "text": ["message"],
        "pair": None,
        "label": ["topic"],
        "teacher": None,
    }
    assert facts["updates"] == describe_updates(model)
    assert "birds, fruit, tools" in text
    assert all(update["layer"] in text for update in facts["updates"])


def test_inspect_takes_an_attached_adapter(run):
    facts = json.loads(run(f"inspect {ADAPTER} --json").out)
    assert (facts["type"], facts["n_vertices"]) == ("adapter", 2)
    assert "Also trained  classifier" in run(f"inspect {ADAPTER}").out


@pytest.mark.parametrize("line", ["inspect m", "predict m t.csv", "export m --to bundle -o b"])
def test_damaged_model_is_one_message(run, files, model, line):
    files.tickets("t.csv")
    shutil.copytree(model, "m")
    Path("m/model.safetensors").write_bytes(b"cut")
    [message] = run(line, 2).err.splitlines()
    assert message.startswith("Error: m is damaged")


def test_exported_bundle_predicts_as_the_model_does(run, files, model):
    files.tickets("t.csv", 6, seed=1)
    assert "bundle" in run(f"export {model} --to bundle -o b").out
    assert run("predict b t.csv").out == run(f"predict {model} t.csv").out
