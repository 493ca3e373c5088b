"""What earlier releases stored still opens, and answers as it did.

Those releases wrote the files in `saved`. Never write them again with later code.
"""

import csv
import hashlib
import io
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
import transformers
from numpy.testing import assert_allclose
from sklearn.base import clone

import simplextune
from simplextune import Bottleneck, LoRA, Prefix, Recipe, UniPELT, attach, load
from simplextune.app.cli import main
from simplextune.runtime import Predictor

SAVED = Path(__file__).parent / "saved"
RELEASE = SAVED / "release-0.1"
FORMAT_2 = SAVED / "format-2"
REPLAY_2 = json.loads((FORMAT_2 / "replay.json").read_bytes())
ANSWERS = json.loads((RELEASE / "pickles" / "replay.json").read_bytes())


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """A working directory with the backbones, which the stored files name by relative paths."""
    for name in ("bert", "gpt2", "classes"):
        shutil.copytree(SAVED / "estimators-1" / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)


def unpickle(name, release=RELEASE):
    return pickle.loads((release / "pickles" / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("name", ANSWERS)
def test_a_pickled_estimator_answers_as_it_did(workspace, name):
    if name == "indicator" and int(pd.__version__.partition(".")[0]) < 3:
        pytest.skip("the pickle holds an index that pandas 3 wrote")
    then, old = ANSWERS[name], unpickle(name)
    old.save("again")
    for model in (old, pickle.loads(pickle.dumps(old)), load("again")):
        assert_allclose(model.validation_score_, then["validation_score"])
        assert model.history_ == then["history"]
        assert model.recipe_.n_vertices == then["n_vertices"]
        assert model.backbone_ is not None
        predicted = model.predict(then["texts"])
        if name == "regressor":
            assert_allclose(predicted, then["predict"], rtol=1e-4)
        else:
            as_list = predicted if isinstance(predicted, list) else np.asarray(predicted).tolist()
            assert as_list == then["predict"]
        for method in then.keys() & {"predict_proba", "predict_uncertainty"}:
            assert_allclose(getattr(model, method)(then["texts"]), then[method], 1e-4, 1e-4)
        if "classes" in then:
            assert model.classes_.tolist() == then["classes"]
        if "score" in then:
            score = model.score(then["texts"], then["targets"])
            assert score == pytest.approx(then["score"], abs=1e-4)
    assert clone(old).get_params(deep=False).keys() == type(old)().get_params(deep=False).keys()


@pytest.mark.parametrize("name", ["other", "names", "two-layers", "other.pickle"])
def test_a_model_of_format_2_answers_as_it_did(workspace, name):
    path = SAVED / "estimators-2" / name
    model = load(path) if path.is_dir() else pickle.loads(path.read_bytes())
    then = json.loads(path.with_name("replay.json").read_bytes())[path.stem]
    assert model.predict(then["texts"]).tolist() == then["predictions"]
    assert_allclose(model.predict_proba(then["texts"]), then["scores"], atol=1e-4)
    assert_allclose(model.predict_uncertainty(then["texts"]), then["uncertainty"], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("classes", "classes"),
        ("label-sets", "label-sets"),
        ("numbers", "numbers"),
        ("bundle", "classes"),
        ("onnx", "label-sets"),
        ("fitted", "classes"),
        ("shared-backbone", "label-sets"),
        ("predictor", "label-sets"),
    ],
)
def test_each_way_to_store_format_2_answers_as_it_did(workspace, name, source):
    then, opener = REPLAY_2[source], Predictor if name == "onnx" else load
    model = opener(FORMAT_2 / name) if (FORMAT_2 / name).is_dir() else unpickle(name, FORMAT_2)
    for each in (model, pickle.loads(pickle.dumps(model))):
        found = each.assess(then["texts"])
        assert each.manifest_.validation.score == then["validation_score"]
        assert source == "numbers" or list(found.predictions) == then["predictions"]
        assert_allclose(found.scores, then["scores"], atol=1e-4)
        assert_allclose(found.uncertainty, then["uncertainty"], atol=1e-3)


def test_an_adapter_of_format_2_gives_the_states_that_it_gave(workspace):
    model, then = transformers.AutoModel.from_pretrained("bert"), REPLAY_2["adapter"]
    attach(model, FORMAT_2 / "adapter")
    states = model.eval()(torch.tensor(then["input_ids"]))[0]
    assert_allclose(states[0, 0].tolist(), then["first_state"], atol=1e-5)


@pytest.mark.parametrize("name", ["unfitted", "fitted"])
def test_a_pickled_recipe_of_format_2_still_trains(workspace, name):
    model = clone(unpickle(name, FORMAT_2)).fit(*tiny.task(12))
    assert (model.recipe_.n_vertices, model.recipe_.adapters[0].rank) == (2, 1)
    assert model.classes_.tolist() == ["birds", "fruit", "tools"]


def test_a_pickled_unfitted_estimator_trains_like_a_new_one(workspace):
    recipe = Recipe.auto(max_epochs=2, max_steps=None, n_vertices=2)
    adapters = [LoRA(rank=2), Prefix(length=3)]
    new = simplextune.TextClassifier("./bert", recipe=recipe, adapter=adapters, random_state=5)
    old = unpickle("unfitted")
    assert (old.backbone, old.adapter, old.random_state) == ("./bert", adapters, 5)
    assert (old.recipe.max_epochs, old.recipe.n_vertices) == (2, 2)
    new.set_params(recipe=old.recipe)  # `Recipe.auto` may have been improved since
    texts, labels = tiny.task(12)
    probabilities = [each.fit(texts, labels).predict_proba(texts) for each in (clone(old), new)]
    assert_allclose(*probabilities)


def test_pickled_recipes_and_adapters_equal_new_ones():
    recipe = Recipe.paper(n_vertices=3, pooling="pooler", head="linear")  # the head that it had
    expected = [recipe, LoRA(rank=2), Prefix(length=3), Bottleneck(), UniPELT()]
    assert unpickle("settings") == expected
    auto, paper, plain, *adapters = unpickle("settings", FORMAT_2)
    assert (paper, plain, adapters) == (Recipe.paper(), Recipe(), expected[1:])
    assert auto.checked().head == "cosine"


@pytest.mark.parametrize("name", ["filled.csv", "filled.xlsx"])
@pytest.mark.parametrize(
    ("release", "model"), [(RELEASE, "classes"), (FORMAT_2, FORMAT_2 / "classes")], ids=["1", "2"]
)
def test_a_filled_sheet_still_tells_the_users_labels_from_the_models(
    workspace, capsys, name, release, model
):
    sheet = release / "sheets" / name
    options = ["--text", "message", "--label", "topic", "--fill"]
    assert main(["predict", str(model), str(sheet), *options]) == 0
    printed = capsys.readouterr()
    assert "Kept 12 labels and filled in 6." in printed.err
    now = list(csv.DictReader(io.StringIO(printed.out)))
    then = list(
        csv.DictReader((release / "sheets" / "filled.csv").read_text("utf-8-sig").split("\n"))
    )
    for column in ("id", "message", "topic", "label_source", "topic_as_filled", "prediction"):
        assert [row[column] for row in now] == [row[column] for row in then]
    assert_allclose(
        [float(row["confidence_2"]) for row in now],
        [float(row["confidence"]) for row in then],
        atol=1e-4,
    )


@pytest.mark.slow
@pytest.mark.parametrize("release", [RELEASE, FORMAT_2], ids=["1", "2"])
def test_bench_records_give_the_same_table(workspace, capsys, release):
    shutil.copytree(release / "bench", "bench")
    assert main(["bench", "tables", "bench"]) == 0
    printed = capsys.readouterr()
    assert (
        printed.out.splitlines()[:4] == Path("bench/tables.txt").read_text("utf-8").split("\n")[:4]
    )
    assert "damaged" not in printed.err


@pytest.mark.slow
def test_a_bench_run_resumes_from_its_records(workspace, capsys):
    Path("bench/records/glue").mkdir(parents=True)
    for path in (RELEASE / "bench" / "records" / "glue").iterdir():
        # A record is named by a digest of its settings, which hold the backbone's absolute path.
        record = json.loads(path.read_bytes())
        settings = record["settings"]
        settings["backbone"]["id"] = settings["recipe"]["backbone"] = str(Path("bert").resolve())
        # A record of the linear head is rightly not reused for the paper's present recipe.
        settings["recipe"] |= {"head": "mlp", "pooling": "first"}
        for adapter in settings["recipe"]["adapter"]:
            adapter |= {"init": "pytorch"} if adapter["kind"] == "prefix" else {}
        key = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]
        Path(f"bench/records/glue/{key}.json").write_text(json.dumps(record), "utf-8")
    texts, topics = tiny.task(60)
    rows = pd.DataFrame({"sentence": texts, "label": [int(each == "fruit") for each in topics]})
    Path("glue/sst2").mkdir(parents=True)
    rows[:48].to_parquet("glue/sst2/train.parquet")
    rows[48:].to_parquet("glue/sst2/validation.parquet")
    command = (
        "bench glue --data glue --out bench --backbone ./bert --max-epochs 1 --tasks sst2 "
        "--sizes 20 --methods lora,prefix-simplex --draws 1 --grid 1"
    )
    assert main(command.split()) == 0
    assert "Runs: 2, of which 2 have a record" in capsys.readouterr().err
