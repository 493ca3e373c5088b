import itertools
import json
import shutil
from functools import cache
from pathlib import Path

import pytest
import tiny
import torch
import transformers

from simplextune import LoRA, Recipe, TextClassifier
from simplextune.backbones.loading import load_backbone
from simplextune.store import storage

_load_backbone_once = cache(load_backbone)


@pytest.fixture(autouse=True)
def shared_backbones(monkeypatch):
    """Load each checkpoint once. Its key has the path and a digest, so an export's is new."""
    for module in ("base", "loading"):
        monkeypatch.setattr(f"simplextune.estimators.{module}.load_backbone", _load_backbone_once)


@pytest.fixture(scope="session")
def sentence_encoder(tmp_path_factory):
    """A tiny checkpoint that declares its pooling, a length, a prompt and lower case."""
    folder = Path(tiny.save("bert", tmp_path_factory.mktemp("encoder")))
    (folder / "pool").mkdir()
    for name, content in {
        "modules.json": [{"path": "pool", "type": "Pooling"}],
        "pool/config.json": {"pooling_mode": "mean"},
        "sentence_bert_config.json": {"max_seq_length": 9, "do_lower_case": True},
        "config_sentence_transformers.json": {
            "prompts": {"a": "HERE "},
            "default_prompt_name": "a",
        },
    }.items():
        (folder / name).write_text(json.dumps(content))
    return str(folder)


@pytest.fixture(scope="session")
def dense_encoder(sentence_encoder, tmp_path_factory):
    """The same with a Dense and a Normalize module, and a prompt that is not pooled."""
    folder = shutil.copytree(sentence_encoder, tmp_path_factory.mktemp("dense") / "encoder")
    (folder / "dense").mkdir()
    modules = [{"path": kind.lower(), "type": kind} for kind in ("Dense", "Normalize")]
    for name, content in {
        "modules.json": [{"path": "pool", "type": "Pooling"}, *modules],
        "pool/config.json": {"pooling_mode": "mean", "include_prompt": False},
        "dense/config.json": {"activation_function": "torch.nn.modules.activation.Tanh"},
    }.items():
        (folder / name).write_text(json.dumps(content))
    values = torch.randn(20, 33, generator=torch.Generator().manual_seed(0)) * 0.2
    weights = {"linear.weight": values[:, 1:], "linear.bias": values[:, 0]}
    torch.save(weights, folder / "dense" / "pytorch_model.bin")
    return str(folder)


@pytest.fixture(scope="session")
def masked_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("masked")
    return tiny.save("bert", folder, auto=transformers.AutoModelForMaskedLM)


@pytest.fixture(scope="session")
def fitted(tmp_path_factory):
    """Fit and save an estimator, then widen its adapters so that an error in them shows."""
    root, numbers = tmp_path_factory.mktemp("fitted"), itertools.count()

    def fit(backbone, adapter=None, kind=TextClassifier, data=None, recipe=None, **arguments):
        if "template" not in arguments and kind.type != "generator":
            arguments["recipe"] = Recipe.auto(**recipe or {})
        adapter = adapter or LoRA(2, alpha=3)
        model = kind(backbone, adapter=adapter, max_epochs=1, **{"n_vertices": 3} | arguments)
        model.fit(*data or tiny.task(18)).save(folder := root / str(next(numbers)))
        manifest, tensors = storage.read(folder)
        generator = torch.Generator().manual_seed(0)
        for name, tensor in tensors.items():
            if ".lora" in name or "prefix." in name:
                tensors[name] = torch.randn(tensor.shape, generator=generator) * 0.2
        storage.write(folder, manifest, tensors)
        return folder

    return fit


@pytest.fixture(scope="session")
def plain(fitted, folder_of):
    """A saved classifier, which no test may change."""
    return fitted(folder_of("bert"))
