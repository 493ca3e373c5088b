"""`Predictor`, on stored exports. tests/export/test_onnx.py compares new ones with their models."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny
from numpy.testing import assert_allclose

from simplextune.errors import InputError, SavedModelError, SimplextuneWarning
from simplextune.runtime import Predictor, predictor

TEXTS = [*tiny.task(150, seed=3)[0], ""]
MANUAL = Path(__file__).parents[2] / "docs" / "runtime.md"


def test_an_export_of_format_1_answers_as_its_model_did(export, replay):
    model, then = Predictor(export), replay["classes"]
    assert model.predict(then["texts"]).tolist() == then["predictions"]
    assert model.classes_.tolist() == ["birds", "fruit", "tools"]
    assert_allclose(model.predict_proba(then["texts"]), then["scores"], atol=0.01)
    assert model.has_novelty and np.isfinite(model.assess(then["texts"]).novelty).all()


@pytest.mark.parametrize("name", ["classes", "label-sets", "numbers"])
def test_an_export_of_release_0_1_answers_as_its_model_did(saved, replay, name):
    model, then = Predictor(saved / "release-0.1" / "onnx" / name), replay[name]
    found = model.assess(then["texts"])
    assert_allclose(found.scores, then["scores"], atol=0.01 if name == "classes" else 1e-4)  # int8
    assert not model.has_novelty and np.isnan(found.novelty).all() and not found.unfamiliar.any()
    if name == "numbers":
        assert_allclose(found.predictions, then["predictions"], atol=1e-4)
        with pytest.raises(SavedModelError, match="Export the model again"):
            model.predict_uncertainty(then["texts"])
        with pytest.raises(InputError, match="Call predict"):
            model.predict_proba(then["texts"])
    else:
        assert list(found.predictions) == then["predictions"]
        assert np.isfinite(model.predict_uncertainty(then["texts"])).all()


@pytest.mark.parametrize("folder", ["export-1", "release-0.1/onnx/classes"])
@pytest.mark.parametrize("threads", [1, 2])
def test_int8_answers_a_text_alike_alone_and_in_any_batch(saved, folder, threads, monkeypatch):
    model = Predictor(saved / folder, threads)
    alone = np.concatenate([model.predict_proba([text]) for text in TEXTS])
    assert_allclose(model.predict_proba(TEXTS), alone, atol=1e-6)
    monkeypatch.setattr(predictor, "TEXTS_PER_CHUNK", 40)
    assert_allclose(model.predict_proba(TEXTS[::-1])[::-1], alone, atol=1e-6)


def test_threads_may_share_a_predictor(export):
    model = Predictor(export)
    parts = [TEXTS[start::7] for start in range(7)] * 6
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(model.predict_proba, parts))
    for part, probabilities in zip(parts, found, strict=True):
        assert_allclose(probabilities, model.predict_proba(part), atol=1e-6)


def test_a_pickle_needs_no_folder(export):
    model = Predictor(export, threads=1)
    expected, pickled = model.predict_uncertainty(TEXTS), pickle.dumps(model)
    shutil.rmtree(export)
    copy = pickle.loads(pickled)
    assert copy.threads == 1
    assert copy.predict_uncertainty(TEXTS).tolist() == expected.tolist()


@pytest.mark.slow
def test_the_manuals_dask_example_runs_on_a_local_cluster(export, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.chdir(export.parent)
    export.rename("tickets-onnx")
    Path("tickets").mkdir()
    rows = pd.DataFrame({"id": range(len(TEXTS) + 1), "message": [*TEXTS, None]})
    for part in range(4):
        rows[part::4].to_parquet(f"tickets/{part}.parquet", index=False)
    example = MANUAL.read_text("utf-8").split("```python\n")[-1].partition("```")[0]
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    with distributed.LocalCluster(n_workers=2, **options) as cluster, distributed.Client(cluster):
        exec(example, {})
    found = pd.read_parquet("labelled").sort_values("id")
    assert found.prediction.tolist() == Predictor("tickets-onnx").predict([*TEXTS, ""]).tolist()


@pytest.mark.slow
def test_predict_needs_only_the_packages_that_the_manual_installs(export):
    absent = ["torch", "transformers", "sklearn", "scipy", "pandas", "pyarrow", "onnx", "jinja2"]
    script = f"""
import os, sys
sys.modules.update(dict.fromkeys({absent}))
before = dict(os.environ)
from simplextune.app.cli import main
assert dict(os.environ) == before
assert main(["predict", "export", "rows.csv", "--text", "message", "-o", "labelled.csv"]) == 0
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
"""
    pd.DataFrame({"message": TEXTS[:20]}).to_csv(export.parent / "rows.csv", index=False)
    variables = {name: value for name, value in os.environ.items() if not name.startswith("ORT_")}
    subprocess.run([sys.executable, "-c", script], cwd=export.parent, env=variables, check=True)
    found = pd.read_csv(export.parent / "labelled.csv").prediction
    assert found.tolist() == Predictor(export).predict(TEXTS[:20]).tolist()


def test_no_texts_long_texts_and_what_is_no_text(export):
    model = Predictor(export)
    assert model.predict_proba([]).shape == (0, 3) and len(model.predict([])) == 0
    with pytest.warns(SimplextuneWarning, match="40 tokens"):
        assert model.assess(["plum", "big red plum " * 50]).cut == 1
    with pytest.raises(InputError, match="Row 1 of X has no text"):
        model.predict(["plum", None])
    with pytest.raises(InputError, match="threads=0"):
        Predictor(export, threads=0)


@pytest.mark.parametrize(
    "name", ["export.json", "model.onnx", "tokenizer.json", "class_means.safetensors"]
)
def test_a_damaged_or_missing_file_is_named(export, name):
    (export / name).write_bytes((export / name).read_bytes()[:50])
    with pytest.raises(SavedModelError, match=f"damaged: {name} cannot be read"):
        Predictor(export)
    (export / name).unlink()
    with pytest.raises(SavedModelError, match=f"it has no {name}"):
        Predictor(export)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": "peft"}, "export it with --to onnx"),
        ({"runtime_version": 99}, "Upgrade simplextune"),
        ({"type": "adapter"}, "has no labels"),
    ],
)
def test_another_kind_of_export_is_refused(export, change, message):
    path = export / "export.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | change))
    with pytest.raises(SavedModelError, match=message):
        Predictor(export)


def test_a_saved_model_is_told_from_an_export(saved):
    with pytest.raises(SavedModelError, match="is a saved model, not an export"):
        Predictor(saved / "estimators-1" / "classes")
