import copy
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from simplextune import (
    LoRA,
    Prefix,
    Recipe,
    SimplextuneError,
    TextClassifier,
    TextGenerator,
    TextRegressor,
    load,
)
from simplextune.errors import BackboneError, OutputError, SavedModelError
from simplextune.store import storage

X, Y = tiny.task(9)
KINDS = {"lora": [LoRA(2, targets="all")], "prefix": [Prefix(3, hidden_size=8)]}
KINDS["lora+prefix"] = KINDS["lora"] + KINDS["prefix"]
MATRIX = [
    (kind, family, n_vertices)
    for kind in KINDS
    for family in (tiny.FAMILIES if kind == "lora" else tiny.PREFIX_FAMILIES)
    for n_vertices in (1, 3)
]
RELOAD = """
import json, sys, torch, simplextune
torch.manual_seed(99)
torch.set_num_threads(1)
texts, paths = json.load(sys.stdin)
models = (simplextune.load(path, device="cpu") for path in paths)
print(json.dumps([model.predict_proba(texts).tolist() for model in models]))
"""


@pytest.fixture
def saved(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize(("kind", "family", "n_vertices"), MATRIX)
def test_a_model_trains_saves_and_reloads(quick, tmp_path, kind, family, n_vertices):
    model = quick(family, adapter=KINDS[kind], n_vertices=n_vertices, learning_rate=0.02)
    model.fit(X, Y).save(tmp_path)
    loaded, probabilities = load(tmp_path, backbone=model.backbone_), model.predict_proba(X)
    assert_array_equal(loaded.predict_proba(X), probabilities)
    assert_array_equal(loaded.classes_[probabilities.argmax(axis=1)], loaded.predict(X))
    assert_allclose(loaded.predict_proba(X[4:5]), probabilities[4:5], atol=1e-5)
    assert all(tensor.any() for name, tensor in loaded._tensors.items() if name.endswith(".up"))


@pytest.mark.slow
def test_another_process_with_another_seed_gives_the_same_probabilities(quick, tmp_path):
    paths, expected = [str(tmp_path / family) for family in tiny.FAMILIES], []
    for family, path in zip(tiny.FAMILIES, paths, strict=True):
        adapter = KINDS["lora+prefix" if family in tiny.PREFIX_FAMILIES else "lora"]
        model = quick(family, recipe="paper", adapter=adapter, learning_rate=0.02).fit(X, Y)
        model.save(path)
        expected.append(model.predict_proba(X))
    run = subprocess.run(
        [sys.executable, "-c", RELOAD],
        input=json.dumps([X, paths]),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        env=os.environ | {"HF_HUB_OFFLINE": "1"},
    )
    assert_allclose(json.loads(run.stdout), expected, atol=1e-6, rtol=0)


def test_a_loaded_model_has_every_answer_and_fits_again_to_the_same(fitted, saved):
    loaded = load(saved, device="cpu")
    assert (loaded.history_, loaded.validation_score_) == (
        fitted.history_,
        fitted.validation_score_,
    )
    baseline = fitted.evaluate(X, Y, baseline=True)
    assert loaded.evaluate(X, Y, baseline=True) == pytest.approx(baseline, abs=1e-6)
    assert_array_equal(loaded.predict_uncertainty(X), fitted.predict_uncertainty(X))
    again = clone(loaded).fit(*tiny.task(30))
    for model in (loaded, again):
        expected = fitted.predict_proba(X, point="ensemble")
        assert_array_equal(model.predict_proba(X, point="ensemble"), expected)


def test_a_later_change_of_defaults_leaves_a_saved_model_alone(saved):
    recipe = json.loads((saved / storage.MANIFEST).read_text())["recipe"]
    assert set(recipe) == set(Recipe().get_params(deep=False)) - {"presets"}
    assert [set(each) - {"kind"} for each in recipe["adapter"]] == [
        set(each.get_params()) for each in (LoRA(), Prefix())
    ]
    assert None not in (recipe["max_length"], recipe["pooling"], recipe["validation_metric"])


def test_a_folder_holds_no_text_no_device_and_no_backbone(fitted, saved):
    names = {path.name for path in saved.iterdir()}
    assert names == {storage.MANIFEST, storage.WEIGHTS, "README.md"}
    written = (saved / storage.MANIFEST).read_text() + (saved / "README.md").read_text()
    assert not any(word in written for word in ("hammer", "device", '"cpu"'))
    assert set(storage.read(saved)[1]).isdisjoint(fitted.backbone_.model.state_dict())


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_model(quick, fitted, saved, monkeypatch, failure):
    def fail(*_, **__):
        raise failure

    other = quick().fit(X, Y[::-1])
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_text", fail)  # the weights are written by then
        with pytest.raises((OutputError, KeyboardInterrupt)):
            other.save(saved)
    assert list(saved.parent.iterdir()) == [saved]
    assert_array_equal(load(saved, backbone=fitted.backbone_).embed(X), fitted.embed(X))


def test_each_missing_extra_or_misshapen_tensor_is_an_error(quick, tmp_path):
    model = quick(adapter=[LoRA(1, targets="query"), Prefix(2)]).fit(X, Y)
    model.save(tmp_path)
    manifest, tensors = storage.read(tmp_path)
    damaged = [tensors | {name: torch.ones(1)} for name in ("extra", "baseline.extra")]
    for name, tensor in tensors.items():
        damaged.append({other: each for other, each in tensors.items() if other != name})
        damaged += [tensors | {name: each} for each in (tensor[..., 1:], tensor * torch.nan)]
        damaged.append(tensors | {name: tensor.long()})
    for each in damaged:
        storage.write_files(tmp_path, manifest, each)
        with pytest.raises(SavedModelError, match="is damaged"):
            load(tmp_path, backbone=model.backbone_)


def key_paths_in(value, keys=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 2)):
            yield (*keys, key)
            yield from key_paths_in(value[key], (*keys, key))


def edited(manifest, keys, value):
    inner = manifest = copy.deepcopy(manifest)
    for key in keys[:-1]:
        inner = inner[key]
    inner[keys[-1]] = value
    return manifest


@pytest.mark.filterwarnings("ignore::simplextune.errors.SimplextuneWarning")
@pytest.mark.parametrize("estimator", [TextClassifier, TextRegressor, TextGenerator])
@pytest.mark.slow
def test_any_edited_manifest_is_refused_or_still_works(backbone_of, tmp_path, estimator):
    writes = estimator is TextGenerator
    backbone = backbone_of("gpt2", "generate") if writes else backbone_of("bert")
    model = estimator(backbone, adapter=LoRA(1, targets="query"), n_vertices=2, max_epochs=1)
    model.fit(X, Y if writes else np.arange(len(X)) % 3).save(tmp_path)
    manifest, refused = json.loads((tmp_path / storage.MANIFEST).read_text()), 0
    # All three estimators read the recipe alike, and once is enough for most of it.
    key_paths = [
        keys
        for keys in key_paths_in(manifest)
        if estimator is TextClassifier or keys[0] != "recipe" or "max_length" in keys
    ]
    for keys in key_paths:
        # Any number of beams is a valid setting, which only the machine's memory limits.
        for value in (None, "x", -1, 12 if "num_beams" in keys else 10**12, [[]]):
            (tmp_path / storage.MANIFEST).write_text(json.dumps(edited(manifest, keys, value)))
            try:
                loaded = load(tmp_path, backbone=backbone)
            except SimplextuneError:
                refused += 1
            else:
                assert len(loaded.predict(["owl " * 50])) == 1, (keys, value)
    assert refused > 3 * len(key_paths)


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        (("type",), "regressor"),
        (("surprise",), 1),
        (("arguments", "backbone"), "someone/else"),
        (("backbone", "revision"), "main"),
        (("backbone", "revision"), "../../elsewhere"),
        (("bundled",), "main"),
        (("recipe", "adapter", 0, "rank"), 10**9),
        (("recipe", "adapter", 0, "kind"), "dora"),
        (("recipe", "adapter", 1, "length"), 10**9),
        (("recipe", "n_vertices"), 2),
        (("readout", "targets", "labels"), ["birds", "birds", "tools"]),
        (("readout", "targets", "labels"), ["birds", "tools"]),
        (("readout", "template"), "{text} is {mask}"),
        (("readout", "calibration", "scale"), float("nan")),
    ],
)
def test_a_manifest_that_disagrees_with_itself_is_damaged(saved, monkeypatch, keys, value):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    manifest = json.loads((saved / storage.MANIFEST).read_text())
    (saved / storage.MANIFEST).write_text(json.dumps(edited(manifest, keys, value)))
    with pytest.raises(SavedModelError, match="is damaged"):
        load(saved)


def test_a_local_backbone_may_move_but_not_change(folder_of, backbone_of, tmp_path):
    first, second = shutil.copytree(folder_of("bert"), tmp_path / "first"), tmp_path / "second"
    model = TextClassifier(first, max_epochs=1).fit(X, Y)
    model.save(tmp_path / "model")
    first.rename(second)
    with pytest.raises(BackboneError, match="There is no backbone at"):
        load(tmp_path / "model")
    load(tmp_path / "model", backbone=second).save(tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict_proba(X), model.predict_proba(X))
    tiny.save("bert", second, seed=1)
    with pytest.raises(BackboneError, match="has changed since"):
        load(tmp_path / "model")
    with pytest.raises(BackboneError, match="not on the backbone given"):
        load(tmp_path / "model", backbone=backbone_of("roberta"))


def test_saving_keeps_a_backbone_that_lies_inside_the_destination(fitted, folder_of, tmp_path):
    fitted.save(tmp_path)
    inside = shutil.copytree(folder_of("bert"), tmp_path / storage.BUNDLED_BACKBONE)
    model = TextClassifier(inside, max_epochs=1, device="cpu").fit(X, Y)
    model.save(tmp_path)
    assert_array_equal(load(tmp_path, device="cpu").predict_proba(X), model.predict_proba(X))
