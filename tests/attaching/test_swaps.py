"""Tied weights after a merge, and switching to a head with other classes."""

import json

import pytest
import tiny
import torch
import transformers
from adapters.common import CLASSIFIER, batch, close, run, snapshot, trained
from torch import nn

from simplextune import LoRA, SimplextuneError, attach

MASKED = transformers.AutoModelForMaskedLM


@pytest.mark.parametrize(
    ("family", "auto", "target", "stays_tied"),
    [
        ("gpt2", None, "query", True),
        ("gpt2", None, "embedding", False),
        ("gpt2", None, "lm_head", False),
        ("bert", MASKED, "embedding", False),  # its output bias is tied too
        ("t5", None, "embedding", False),
        ("t5", None, "lm_head", False),
    ],
)
def test_a_merged_config_says_whether_weights_are_tied(family, auto, target, stays_tied, tmp_path):
    model, inputs = tiny.model(family, auto), batch(family)
    before = snapshot(model), model.config.to_dict(), dict(model.all_tied_weights_keys)
    adapter = trained(model, LoRA(2, targets=target), 2)
    expected = run(model, inputs)
    adapter.merge()
    model.tie_weights()
    close(run(model, inputs), expected, 1e-4)
    adapter.remove()
    assert (snapshot(model), model.config.to_dict(), model.all_tied_weights_keys) == before

    trained(model, LoRA(2, targets=target), 2).merge()
    model.save_pretrained(tmp_path)
    assert json.loads((tmp_path / "config.json").read_text())["tie_word_embeddings"] == stays_tied
    close(run(type(model).from_pretrained(tmp_path), inputs), expected, 1e-4)


@pytest.mark.parametrize("family", ["bert", "roberta", "gpt2"])
def test_switching_between_heads_with_other_classes(family, tmp_path):
    inputs, expected = batch(family), {}
    tasks = {
        "two": ({"id2label": {0: "bug", 1: "billing"}}, torch.tensor([0, 1, 1])),
        "three": ({"num_labels": 3}, torch.tensor([0, 1, 2])),
        "number": ({"num_labels": 1}, torch.tensor([0.5, 1, 2])),
    }
    head = "score" if family == "gpt2" else "classifier"
    lora = LoRA(2, targets=["query", "out_proj" if family == "roberta" else head])
    for seed, (name, (options, labels)) in enumerate(tasks.items()):
        model = tiny.model(family, CLASSIFIER)
        other = tiny.model(family, CLASSIFIER, **options)
        other.base_model.load_state_dict(model.base_model.state_dict())
        trained(other, lora, 2, head, seed).save(tmp_path / name)
        expected[name] = other(**inputs, labels=labels)[:2], other.config.id2label

    before = snapshot(model), model.config.to_dict()
    adapter = attach(model, tmp_path / "two")
    for name in ["three", "number", "two", "three"]:
        adapter.switch(tmp_path / name)
        close(model(**inputs, labels=tasks[name][1])[:2], expected[name][0])
        assert model.config.id2label == expected[name][1]
    adapter.merge()
    with pytest.raises(SimplextuneError):
        adapter.switch(tmp_path)
    model.save_pretrained(tmp_path / "merged")
    close(run(CLASSIFIER.from_pretrained(tmp_path / "merged"), inputs), expected["three"][0][1])
    adapter.remove()
    assert snapshot(model) == before[0]
    assert model.config.id2label == before[1]["id2label"]


def test_only_the_last_layer_of_a_plain_module_changes_size(tmp_path):
    def build(hidden, classes):
        torch.manual_seed(0)
        return nn.Sequential(nn.Linear(4, 4), nn.Linear(4, hidden), nn.Linear(hidden, classes))

    lora, states = LoRA(2, targets="0"), torch.randn(2, 4)
    three = trained(build(5, 3), lora, also_train=["1", "2"])
    three.save(tmp_path / "three")
    trained(build(6, 3), lora, also_train=["1", "2"]).save(tmp_path / "wider")
    adapter = attach(build(5, 2), lora)
    with pytest.raises(SimplextuneError, match="do not fit"):
        adapter.switch(tmp_path / "wider")
    assert adapter.model(states).shape == (2, 2)
    adapter.switch(tmp_path / "three")
    close(adapter.model(states), three.model(states))
