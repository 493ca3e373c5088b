import json
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest
import tiny

from simplextune import TextClassifier, load


def weights(folder):
    return Path(folder, "model.safetensors").read_bytes()


def test_summary_tells_what_was_trained_and_where_it_is(train, files):
    files.tickets("t.csv", 24, labelled=18)
    result = train("t.csv -o out/model")
    model = load("out/model")
    summary = dict(line.split(maxsplit=1) for line in result.out.splitlines())
    assert summary["Rows"] == "18 labelled, 6 not labelled"
    assert summary["Categories"] == "3: fruit (6), tools (6), birds (6)"
    low, high = model.validation_interval_
    figures = f"{model.validation_score_:.1%} (95% interval {low:.1%} to {high:.1%})"
    assert figures in summary["Validation"]
    assert "frozen embeddings" in summary["Validation"]
    assert (summary["Model"], summary["Device"]) == ("out/model", str(model.device_))
    assert 'text column is "message"' in result.err and 'label column is "topic"' in result.err
    assert model.columns_ == {"text": ["message"], "label": ["topic"]}


def test_estimator_gets_only_what_was_typed(run, files):
    files.tickets("t.csv")
    files.tickets("v.csv", 6, seed=1)
    Path("d.json").write_text('{"Fruit": "apple"}')
    with patch("simplextune.TextClassifier", create=True) as estimator:
        estimator.return_value.fit.side_effect = KeyboardInterrupt
        run("train t.csv -o m", 130)
        estimator.assert_called_with()
        run(
            "train t.csv -o m --backbone b --adapter prefix --vertices 2 --recipe paper --seed 0 "
            "--label-descriptions d.json --template '{text} {mask}' --class-weight balanced "
            "--max-length 9 --learning-rate 1e-4 --batch-size 4 --device cpu --validation v.csv "
            "--prompt 'query: '",
            130,
        )
    typed = estimator.call_args.kwargs
    assert typed == {
        "classes": ["fruit", "tools", "birds"],
        "backbone": "b",
        "adapter": "prefix",
        "n_vertices": 2,
        "recipe": "paper",
        "random_state": 0,
        "label_descriptions": {"fruit": "apple"},
        "template": "{text} {mask}",
        "class_weight": "balanced",
        "max_length": 9,
        "learning_rate": 1e-4,
        "batch_size": 4,
        "device": "cpu",
        "prompt": "query: ",
    }
    assert typed.keys() <= TextClassifier().get_params().keys()
    assert estimator.return_value.fit.call_args.kwargs["validation"] == tiny.task(6, 1)


@pytest.mark.slow
def test_every_way_of_saving_gives_the_same_model(train, files, model):
    frame = pd.DataFrame(files.tickets("clean.csv"))
    untidy = frame.rename(columns=str.upper).to_csv(index=False, sep=";", lineterminator="\r\n")
    Path("t.csv").write_bytes(f"March\r\n\r\n{untidy}".encode("utf-16"))
    frame.to_excel("t.xlsx", index=False, sheet_name="Tickets")
    frame.to_parquet("t.parquet")
    frame.to_json("t.jsonl", orient="records", lines=True)
    for name in ("t.csv", "t.xlsx --sheet tickets", "t.parquet", "t.jsonl"):
        train(f"{name} -o m --max-length 12")
        assert weights("m") == weights(model), name


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("missing.csv -o m", "There is no file missing.csv"),
        ("t.csv -o m --label Category", 'no column "Category". Its columns are: id, message'),
        ("t.csv -o m --label id", "looks like an id"),
        ("one.csv -o m", "at least two categories"),
        ("t.csv -o t.csv", "it is a file"),
        ("t.csv -o .", "not part of a saved model"),
        ("t.csv -o m --validation missing.csv", "There is no file"),
        ("t.csv -o m --task regress", "is not a number"),
        ("t.csv -o m --task generate --class-weight balanced", "--class-weight is for categories"),
        ("t.csv -o m --learning-rate 0", "learning_rate"),
        ("t.csv -o m --adapter dora", "There is no adapter 'dora'"),
        ("t.csv -o m --backbone ./nowhere", "There is no backbone"),
    ],
)
def test_mendable_fault_is_one_message_before_any_training(run, files, line, message):
    files.tickets("t.csv", 24)
    files.tickets("one.csv", labelled=1)
    result = run(f"train {line}", 2)
    assert result.err.count("Error: ") == 1
    assert message in result.err.splitlines()[-1]
    assert not result.out and not Path("m").exists()


def test_interrupted_training_is_quiet_and_keeps_the_old_model(train, files):
    files.tickets("t.csv")
    train("t.csv -o m")
    before = weights("m")
    with patch("torch.Tensor.backward", side_effect=KeyboardInterrupt):
        result = train("t.csv -o m --seed 1 --text message --label topic", 130)
    assert (result.out, result.err, weights("m")) == ("", "", before)


def test_numbers_are_learnt_where_the_labels_have_decimals(run, train):
    texts, _ = tiny.task(18)
    Path("t.csv").write_text("text;score\n" + "".join(f"{x};{len(x)},5\n" for x in texts))
    assert "read as quantities" in train("t.csv -o m").err
    rows = run("predict m t.csv").rows
    assert list(rows[0]) == ["text", "score", "prediction", "uncertainty"]
    assert [float(row["prediction"]) for row in rows] == pytest.approx(load("m").predict(texts))
    assert "mean absolute error" in run("evaluate m t.csv").out
    assert "is for categories" in run("predict m t.csv --min-confidence 0.5", 2).err


def test_columns_are_joined_and_paired_as_the_model_remembers(run, train, files):
    rows = [row | {"subject": "big", "reply": "old crow"} for row in files.tickets("t.csv")]
    files.write("t.csv", rows)
    train("t.csv -o m --text subject --text message --text-pair reply")
    expected = load("m").predict_proba([(f"big\n{row['message']}", "old crow") for row in rows])
    confidence = [float(row["confidence"]) for row in run("predict m t.csv").rows]
    assert confidence == pytest.approx(expected.max(axis=1), abs=1e-5)


def test_whole_numbers_are_classes_and_keep_their_type(run, train):
    texts, _ = tiny.task(18)
    pd.DataFrame({"text": texts, "label": [1, 2, 10] * 6}).to_parquet("t.parquet")
    train("t.parquet -o m")
    run("predict m t.parquet -o out.json")
    assert {row["prediction"] for row in json.loads(Path("out.json").read_text())} <= {1, 2, 10}


@pytest.mark.filterwarnings("ignore::simplextune.errors.SimplextuneWarning")
def test_generator_writes_only_predictions(run, train, files):
    texts = [row["message"] for row in files.tickets("t.csv", 6)]
    assert "Validation  loss " in train("t.csv -o m --task generate", family="gpt2").out
    rows = run("predict m t.csv --verbatim").rows
    assert list(rows[0]) == ["id", "message", "topic", "prediction"]
    assert [row["prediction"] for row in rows] == load("m").predict(texts)
    assert json.loads(run("evaluate m t.csv --json").out)["perplexity"] >= 1
    assert "What it writes" in run("evaluate m t.csv").out
    assert "writes text" in run("evaluate m t.csv --report r.html", 2).err
    assert "writes text" in run("suggest m t.csv", 2).err
    assert "generator" in run("inspect m").out


def test_subject_beside_the_body_is_offered_for_joining(train, files):
    rows = [{"subject": "hi", **row} for row in files.tickets("t.csv")]
    files.write("t.csv", [*rows, rows[0] | {"message": ""}])
    advice = 'The column "subject" also holds text. To join it, use --text subject --text message.'
    lines = train("t.csv -o m").err.splitlines()
    assert advice in lines and f"Skipped 1 row with no text: t.csv, line 20. {advice}" in lines
