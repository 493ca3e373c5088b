"""Layers that a checkpoint lacks are random at each load, so they are saved with the adapter."""

import copy
import warnings

import pytest
import torch
import transformers
from adapters.common import CLASSIFIER, batch, close, run, snapshot, trained
from torch import nn

from simplextune import LoRA, attach
from simplextune.attaching.saved import read_adapter
from simplextune.errors import SimplextuneWarning
from simplextune.store import storage

pytestmark = pytest.mark.filterwarnings("error::simplextune.errors.SimplextuneWarning")


@pytest.mark.parametrize("deep_copy", [False, True])
@pytest.mark.parametrize(
    ("family", "also_train", "frozen"),
    [
        ("distilbert", ["classifier"], {"pre_classifier"}),
        ("modernbert", ["classifier"], {"head"}),
        ("deberta-v2", ["classifier"], {"pooler"}),
        ("gpt2", [], {"score"}),
    ],
)
def test_a_reloaded_classifier_gives_the_same_logits(
    family, also_train, frozen, deep_copy, folder_of, tmp_path
):
    model, inputs = CLASSIFIER.from_pretrained(folder_of(family)), batch(family)
    model = copy.deepcopy(model) if deep_copy else model
    before = snapshot(model)
    adapter = trained(model, LoRA(2), also_train=also_train)
    expected = run(model, inputs)
    adapter.save(tmp_path / "saved")
    model.save_pretrained(tmp_path / "checkpoint")
    for name in ("saved", "checkpoint"):
        assert {each.split(".")[0] for each in read_adapter(tmp_path / name)[0].frozen} == frozen
        again = attach(CLASSIFIER.from_pretrained(folder_of(family)), tmp_path / name)
        close(run(again.model, inputs), expected)
        assert again.n_trained_parameters == adapter.n_trained_parameters
    assert not any(x.requires_grad for name in frozen for x in getattr(model, name).parameters())
    adapter.remove()
    assert snapshot(model) == before


def test_nothing_that_the_checkpoint_holds_is_saved(folder_of, tmp_path):
    attach(transformers.AutoModelForCausalLM.from_pretrained(folder_of("llama")), "lora").save(
        tmp_path
    )
    assert all(".lora." in name for name in read_adapter(tmp_path)[1])


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_the_rows_of_new_tokens_are_saved(family, folder_of, tmp_path):
    models = [transformers.AutoModelForCausalLM.from_pretrained(folder_of(family)) for _ in "ab"]
    for model in models:
        model.resize_token_embeddings(40, mean_resizing=False)
    trained(models[0], "lora").save(tmp_path)
    attach(models[1], tmp_path)
    close(*(model(torch.tensor([[7, 38, 39]])).logits for model in models))


def test_the_users_own_layers_around_a_pretrained_model_are_saved(folder_of, tmp_path):
    def build():
        encoder = transformers.AutoModel.from_pretrained(folder_of("bert"))
        return nn.ModuleDict({"encoder": encoder, "projection": nn.Linear(32, 4)})

    model = build()
    attach(model, "lora").save(tmp_path)
    close(attach(build(), tmp_path).model.state_dict(), model.state_dict())


def test_a_model_may_lack_the_random_pooler_that_was_saved(folder_of, tmp_path):
    load, inputs = transformers.BertModel.from_pretrained, batch("bert")
    load(folder_of("bert"), add_pooling_layer=False).save_pretrained(tmp_path / "bert")
    adapter = trained(load(tmp_path / "bert"), "lora")
    adapter.save(tmp_path / "task")
    assert "pooler.dense.weight" in read_adapter(tmp_path / "task")[1]
    without = attach(load(tmp_path / "bert", add_pooling_layer=False), tmp_path / "task").model
    close(run(without, inputs), run(adapter.model, inputs))


def test_an_adapter_that_lacks_a_random_layer_gets_a_notice(folder_of, tmp_path):
    def fresh():
        return CLASSIFIER.from_pretrained(folder_of("distilbert"))

    attach(fresh(), "lora", also_train="classifier").save(tmp_path)
    manifest, tensors = storage.read(tmp_path)
    frozen = manifest.pop("frozen")
    storage.write(tmp_path, manifest, {x: tensors[x] for x in tensors if x not in frozen})
    with pytest.warns(SimplextuneWarning, match=r"holds pre_classifier\.weight.*random"):
        attach(fresh(), tmp_path)
    with warnings.catch_warnings(action="error", category=SimplextuneWarning):
        attach(fresh(), tmp_path, also_train="pre_classifier")
