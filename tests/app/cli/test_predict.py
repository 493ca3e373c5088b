import io
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny
from openpyxl import load_workbook

from simplextune import TextClassifier, load
from simplextune.app.tables import read_chunks

pytestmark = pytest.mark.filterwarnings("ignore::simplextune.errors.SimplextuneWarning")


def test_every_row_comes_back_with_the_models_own_answer(run, files, model):
    given = files.tickets("t.csv", 9, labelled=2, seed=1)
    result = run(f"predict {model} t.csv --probabilities")
    frame, loaded = pd.DataFrame(result.rows), load(model)
    found = loaded.assess(frame["message"])
    assert frame.iloc[:, :3].to_dict("records") == given
    assert list(frame.columns[3:6]) == ["prediction", "confidence", "uncertainty"]
    assert list(frame.columns[6:]) == [f"probability_{name}" for name in loaded.classes_]
    assert list(frame["prediction"]) == list(found.predictions)
    expected = np.column_stack([found.confidence, found.uncertainty, found.scores])
    np.testing.assert_allclose(frame.iloc[:, 4:].astype(float), expected, atol=1e-5)
    assert f"({found.unfamiliar.sum()}) look unlike" in result.err.splitlines()[-1]


def test_chunks_are_written_as_they_come_and_their_counts_said_once(run, files, model, monkeypatch):
    written = []

    def watched(*arguments, **options):
        for chunk in read_chunks(*arguments, rows=3, **options):
            written.append(sys.stdout.buffer.getvalue().count(b"\n"))
            yield chunk

    monkeypatch.setattr("simplextune.app.parsing.options.read_chunks", watched)
    files.write("t.csv", [{"id": 1, "message": text} for text in ["owl " * 30, "", "saw"] * 3])
    result = run(f"predict {model} t.csv")
    assert written == [0, 4, 7]
    assert [bool(row["prediction"]) for row in result.rows] == [True, False, True] * 3
    assert result.err.count("were cut") == 1
    assert "3 texts are longer" in result.err and "3 rows had no text" in result.err


def test_doubtful_rows_are_left_blank(run, files, model):
    files.tickets("t.csv", 9, labelled=0, seed=1)
    bar = sorted(float(row["confidence"]) for row in run(f"predict {model} t.csv").rows)[4]
    result = run(f"predict {model} t.csv --min-confidence {bar} --fill")
    for row in result.rows:
        blank = {not row[name] for name in ("prediction", "topic", "label_source")}
        assert blank == {float(row["confidence"]) < bar}
    assert "Left 4 predictions blank" in result.err


def test_existing_prediction_is_kept_and_the_new_name_announced(run, files, model):
    files.write("t.csv", [{"message": "owl", "prediction": "mine"}])
    result = run(f"predict {model} t.csv")
    assert result.rows[0]["prediction"] == "mine" and result.rows[0]["prediction_2"] in tiny.TOPICS
    assert '"prediction_2"' in result.err


def test_stdin_is_read_and_stdout_is_utf8_in_any_locale(run, model, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("text\nowl 日本\n".encode())))
    result = run(f"predict {model} -")
    assert result.rows[0]["text"] == "owl 日本"
    assert 'no column "message". The text column is "text"' in result.err


def test_file_with_no_rows_gives_a_header(run, model):
    Path("t.csv").write_text("id,message\n")
    assert run(f"predict {model} t.csv").out == "id,message,prediction,confidence,uncertainty\n"


def test_formulas_stay_text(run, files, model):
    files.write("t.csv", [{"id": "007", "message": "=owl"}])
    assert run(f"predict {model} t.csv").rows[0]["message"] == "'=owl"
    assert run(f"predict {model} t.csv --verbatim").rows[0]["message"] == "=owl"
    run(f"predict {model} t.csv -o out.xlsx")
    cells = load_workbook("out.xlsx").active[2][:2]
    assert [(cell.value, cell.data_type) for cell in cells] == [("007", "s"), ("=owl", "s")]


@pytest.mark.parametrize("command", ["predict", "suggest"])
def test_file_is_replaced_only_by_force_and_the_input_never(run, files, model, command):
    given = files.tickets("t.csv", 6, labelled=0, seed=1)
    Path("out.csv").write_text("an hour of labelling")
    attempt = partial(run, status=2)
    assert "--force" in attempt(f"{command} {model} t.csv -o out.csv").err
    assert "is the input" in attempt(f"{command} {model} t.csv -o t.csv --force").err
    assert "no saved model" in attempt(f"{command} missing t.csv -o out.csv --force").err
    assert (Path("out.csv").read_text(), files.read("t.csv")) == ("an hour of labelling", given)
    run(f"{command} {model} t.csv -o out.csv --force")
    assert len(files.read("out.csv")) == 6


def test_missing_text_column_lists_the_others(run, model):
    Path("t.csv").write_text("id,size\n1,2\n")
    result = run(f"predict {model} t.csv", 2)
    assert "Its columns are: id, size. Choose one with --text." in result.err


@pytest.mark.parametrize(
    ("y", "cells"),
    [
        ([1, 2, 10] * 4, {"1", "2", "10"}),
        (pd.DataFrame({"a": [0, 1] * 6, "b": [1, 1, 0] * 4}), {"none", "a", "b", "a|b"}),
    ],
)
def test_model_from_python_works_with_its_own_kind_of_labels(run, files, backbone_of, y, cells):
    texts, _ = tiny.task(12)
    TextClassifier(backbone_of("bert"), max_epochs=1).fit(texts, y).save("m")
    files.write("t.csv", [{"text": text} for text in texts])
    rows = run("predict m t.csv --fill").rows
    assert {row["label"] for row in rows} <= cells
    files.write("t.csv", [{"text": row["text"], "label": row["label"]} for row in rows])
    assert '"accuracy": 1.0' in run("evaluate m t.csv --json").out.split("baseline")[0]
