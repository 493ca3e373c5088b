"""Adapters move between models that `torch.compile` has wrapped and plain ones."""

import pytest
import tiny
import torch
from adapters.common import CLASSIFIER, KINDS, batch, close, differ, run, snapshot, trained
from torch import nn

from simplextune import LoRA, attach
from simplextune.store import storage


def compiled(module):
    return torch.compile(module, backend="eager")


def whole():
    return compiled(tiny.model("bert", CLASSIFIER))


def blocks():
    model = tiny.model("bert", CLASSIFIER)
    layers = model.bert.encoder.layer
    layers[0], model.classifier = compiled(layers[0]), compiled(model.classifier)
    return model


@pytest.mark.parametrize("build", [whole, blocks])
@torch.compiler.set_stance("force_eager")  # the names matter here, and tracing is slow
def test_an_adapter_moves_both_ways(build, tmp_path):
    model, plain, inputs = build(), tiny.model("bert", CLASSIFIER), batch("bert")
    before = snapshot(model)
    adapter = trained(model, KINDS["both"], 2, "classifier")
    adapter.save(tmp_path / "saved")
    model.save_pretrained(tmp_path / "checkpoint")
    assert not adapter.model.load_state_dict(storage.read(tmp_path / "checkpoint")[1]).missing_keys
    other = attach(plain, tmp_path / "saved")
    close(run(plain, inputs), run(model, inputs))
    other.switch(tmp_path / "checkpoint")
    close(run(plain, inputs), run(model, inputs))
    tiny.randomise(plain, seed=1)
    other.save(tmp_path / "saved")
    adapter.switch(tmp_path / "saved")
    adapter.merge()
    close(run(model, inputs), run(plain, inputs), 1e-4)
    adapter.remove()
    assert snapshot(model) == before


def test_names_that_were_saved_with_the_wrapper_in_them_load(tmp_path):
    model, states = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 2)), torch.randn(3, 4)
    adapter = trained(model, LoRA(2, targets="0"), also_train="1")
    expected = model(states)
    adapter.save(tmp_path)
    adapter.remove()
    manifest, tensors = storage.read(tmp_path)
    manifest["also_train"], manifest["adapters"][0]["targets"] = ["_orig_mod.1"], ["_orig_mod.0"]
    storage.write(tmp_path, manifest, {f"_orig_mod.{x}": tensors[x] for x in tensors})
    close(attach(model, tmp_path).model(states), expected)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, states):
        return self.second(self.first(states))


@pytest.mark.slow
def test_a_graph_that_was_traced_earlier_follows_each_change(tmp_path):
    model, states = Block().eval().requires_grad_(False), torch.randn(3, 4)
    fast = compiled(model)
    frozen = fast(states)
    adapter = trained(fast, LoRA(2, targets="first"))
    assert differ(fast(states), frozen)
    adapter.save(tmp_path)
    for step in (
        adapter.merge,
        adapter.unmerge,
        adapter.remove,
        lambda: trained(fast, LoRA(2, alpha=5, targets="second"), seed=1),
        lambda: model.simplex_adapter.switch(tmp_path),
    ):
        step()
        close(fast(states), model(states))
