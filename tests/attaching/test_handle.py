"""The handle: merging, removing, saving, loading and switching."""

import copy
import json
import pickle
from pathlib import Path
from unittest.mock import Mock

import pytest
import tiny
import torch
from adapters.common import CLASSIFIER, KINDS, batch, close, differ, run, snapshot, trained
from safetensors.torch import load_file
from torch import nn
from transformers import AutoModel

from simplextune import LoRA, SimplextuneError, attach
from simplextune.attaching.saved import read_adapter
from simplextune.errors import SimplextuneWarning
from simplextune.store import storage

SAVED = Path(__file__).parents[1] / "saved" / "adapter-1"


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("family", ["gpt2", "t5"])
def test_removing_after_a_merge_restores_every_bit_and_every_tie(family, dtype):
    model, inputs = tiny.model(family).to(dtype), batch(family)
    next(model.parameters()).requires_grad_(False)
    frozen = run(model, inputs)
    before = snapshot(model)
    lora = LoRA(2, targets=["query", "value", "embedding"], bias="all")
    adapter = trained(model, [lora, *KINDS["prefix"]], 3, also_train="lm_head")
    expected = run(model, inputs)
    for _ in range(2):
        adapter.merge()
        adapter.merge()
        assert adapter.merged
        adapter.unmerge()
        assert torch.equal(run(model, inputs), expected)
    adapter.merge()
    adapter.remove()
    assert snapshot(model) == before
    assert torch.equal(run(model, inputs), frozen)
    with pytest.raises(SimplextuneError, match="removed"):
        adapter.merge()


def test_a_merged_adapter_saves_what_it_would_unmerged(tmp_path):
    model, inputs = tiny.model("gpt2"), batch("gpt2")
    lora = LoRA(2, targets=["query", "value", "embedding"])
    adapter = trained(model, [lora, *KINDS["prefix"]], 2, also_train=["wte", "c_attn"])
    expected = run(model, inputs)
    adapter.merge()
    close(run(model, inputs), expected, 1e-4)
    adapter.save(tmp_path)
    close(run(attach(tiny.model("gpt2"), tmp_path).model, inputs), expected)


@pytest.mark.parametrize("family", ["gpt2", "t5", "bert"])
def test_a_merged_model_saves_as_a_plain_checkpoint(family, tmp_path):
    model, inputs = tiny.model(family), batch(family)
    adapter = trained(model, LoRA(2, targets=["query", "embedding"]), 2)
    model.save_pretrained(tmp_path)
    adapter.merge()
    model.save_pretrained(tmp_path)
    close(run(type(model).from_pretrained(tmp_path), inputs), run(model, inputs))
    adapter.unmerge()
    with pytest.raises(SimplextuneError, match="holds a whole model"):
        model.save_pretrained(tmp_path)


def test_unmerging_follows_a_conversion_of_the_merged_model():
    model, inputs = tiny.model("gpt2"), batch("gpt2")
    adapter = trained(model, "lora")
    expected = run(model, inputs)
    adapter.merge()
    model.double()
    adapter.unmerge()
    close(run(model, inputs).float(), expected, 1e-4)


def test_a_prefix_cannot_be_merged():
    with pytest.raises(SimplextuneError, match="Only LoRA"):
        attach(tiny.model("bert"), KINDS["prefix"]).merge()


@pytest.mark.parametrize("merged", [False, True])
def test_switching_between_saved_adapters(merged, tmp_path):
    model, inputs = tiny.model("bert", CLASSIFIER), batch("bert")
    before, expected = snapshot(model), {}
    tasks = {"a": ("lora", 1, ["classifier"]), "b": ("both", 3, ["pooler"]), "c": ("lora", 2, [])}
    for seed, (name, (kind, n, also_train)) in enumerate(tasks.items()):
        adapter = trained(model, KINDS[kind], n, also_train, seed)
        expected[name] = run(model, inputs)
        adapter.save(tmp_path / name)
        adapter.remove()
    trained(tiny.model("bert", CLASSIFIER, hidden_size=16), "lora").save(tmp_path / "narrow")

    adapter = attach(model, str(tmp_path / "a"))
    if merged:
        adapter.merge()
    for name in "bcab":
        adapter.switch(tmp_path / name)
        assert adapter.merged == merged
        close(run(model, inputs), expected[name])
    with pytest.raises(SimplextuneError, match="do not fit"):
        adapter.switch(tmp_path / "narrow")
    close(run(model, inputs), expected["b"])
    adapter.remove()
    assert snapshot(model) == before


def test_a_new_head_is_trained_counted_and_saved(tmp_path):
    model, inputs = tiny.model("bert", CLASSIFIER), batch("bert")
    adapter = trained(model, LoRA(2), 3, also_train=["classifier"])
    assert adapter.n_trained_parameters == 3 * 4 * 2 * (32 + 32) + 2 * (32 + 1)
    adapter.save(tmp_path)
    other = tiny.model("bert", CLASSIFIER)
    nn.init.normal_(other.classifier.weight)
    more = attach(other, tmp_path, also_train="pooler.dense.bias")
    assert more.n_trained_parameters == adapter.n_trained_parameters + 32
    close(run(other, inputs), run(model, inputs))


def test_new_tokens_are_saved_once_and_stay_tied(tmp_path):
    model, other, ids = tiny.model("gpt2"), tiny.model("gpt2"), torch.tensor([[7, 38, 39]])
    model.resize_token_embeddings(40, mean_resizing=False)
    trained(model, "lora", also_train=["wte"]).save(tmp_path)
    assert [name for name in read_adapter(tmp_path)[1] if "lora" not in name] == [
        "transformer.wte.weight"
    ]
    with pytest.raises(SimplextuneError, match=r"wte.weight is \(40, 32\), not \(33, 32\)"):
        attach(other, tmp_path)
    other.resize_token_embeddings(40, mean_resizing=False)
    attach(other, tmp_path)
    assert other.lm_head.weight is other.transformer.wte.weight
    close(other(ids).logits, model(ids).logits)


def test_running_statistics_are_saved_and_restored(tmp_path):
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(16, 2))
    images, before = torch.randn(5, 3, 4, 4), snapshot(model.eval())
    adapter = trained(model, LoRA(2, targets="all", bias="all"), 2)
    first = model(images)
    model.train()(images + 3)
    expected = model.eval()(images)
    assert differ(first, expected)
    adapter.save(tmp_path)
    adapter.remove()
    assert snapshot(model) == before
    attach(model, tmp_path).merge()
    close(model(images), expected)


def test_saving_refuses_to_leave_out_a_trainable_parameter(tmp_path):
    model = tiny.model("bert", CLASSIFIER)
    adapter = attach(model, "lora")
    model.classifier.requires_grad_(True)
    for save in (adapter.save, model.save_pretrained):
        with pytest.raises(SimplextuneError, match=r"classifier\.weight.*also_train"):
            save(tmp_path / "task")
    assert not (tmp_path / "task").exists()


def test_the_folder_describes_the_adapter_and_holds_no_mlp(folder_of, tmp_path):
    model = CLASSIFIER.from_pretrained(folder_of("bert"))
    attach(model, KINDS["both"], 3, "classifier").save(tmp_path)
    description, tensors = read_adapter(tmp_path)
    assert description.backbone.id == folder_of("bert")
    assert description.backbone.model_class == "BertForSequenceClassification"
    assert (description.n_vertices, description.also_train) == (3, ["classifier"])
    assert description.adapters[0].alpha == 3
    assert [name for name in tensors if "prefix" in name] == ["bert.prefix.vertices"]

    with pytest.warns(SimplextuneWarning, match="was trained on"):
        attach(CLASSIFIER.from_pretrained(tiny.save("bert", tmp_path / "other", seed=1)), tmp_path)


def drop_tensor(manifest, tensors):
    tensors.pop("classifier.bias")


def add_tensor(manifest, tensors):
    tensors["bert.pooler.dense.bias"] = torch.zeros(32)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (drop_tensor, "classifier.bias is missing"),
        (add_tensor, "pooler.dense.bias is not expected"),
        (lambda manifest, _: manifest.update(n_vertices=3), r"is \(2, 2, 32\), not \(3, 2, 32\)"),
        (lambda manifest, _: manifest.pop("also_train"), "damaged.*also_train"),
        (lambda manifest, _: manifest["adapters"][0].update(dora=True), "damaged.*dora"),
        (lambda manifest, _: manifest.update(type="classifier"), "simplextune.load"),
        (lambda manifest, _: manifest["backbone"].update(model_type="electra"), "electra"),
    ],
)
def test_a_folder_that_does_not_fit_raises_and_changes_nothing(damage, message, tmp_path):
    attach(tiny.model("bert", CLASSIFIER), KINDS["both"], 2, "classifier").save(tmp_path)
    manifest, tensors = storage.read(tmp_path)
    damage(manifest, tensors)
    storage.write(tmp_path, manifest, tensors)
    model = tiny.model("bert", CLASSIFIER)
    before = snapshot(model)
    with pytest.raises(SimplextuneError, match=message):
        attach(model, tmp_path)
    assert snapshot(model) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["lorra"], "no adapter.*lora, prefix"),
        ([LoRA(0)], "rank=0"),
        ([LoRA], "no adapter"),
        (["lora", 0], "n_vertices=0"),
        (["lora", 2.5], "n_vertices=2.5"),
        (["lora", 1, ["head"]], '"head".*classifier'),
        (["lora", 1, [nn.Identity()]], "takes names"),
        (["lora", 1, nn.Identity()], "takes names"),
        (["lora", 1, 0], "takes names"),
    ],
)
def test_a_bad_argument_raises_and_changes_nothing(arguments, message):
    model = tiny.model("bert", CLASSIFIER)
    before = snapshot(model)
    with pytest.raises(ValueError, match=message):
        attach(model, *arguments)
    assert snapshot(model) == before


def test_also_train_may_be_none():
    assert attach(tiny.model("bert"), LoRA(2), also_train=None).n_trained_parameters == 4 * 2 * 64


def test_a_name_that_the_model_uses_is_not_taken_over():
    model = tiny.model("bert")
    model.prefix = nn.Linear(2, 2)
    before = snapshot(model)
    with pytest.raises(SimplextuneError, match="needs the name prefix"):
        attach(model, KINDS["both"])
    assert snapshot(model) == before


def test_a_model_takes_one_adapter_at_a_time():
    model = tiny.model("bert")
    attach(model, "lora").merge()
    with pytest.raises(SimplextuneError, match="switch or remove"):
        attach(model, "prefix")


def test_a_folder_named_like_a_kind_is_not_taken_for_a_new_adapter(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    attach(tiny.model("bert"), "lora", 2).save("lora")
    with pytest.raises(SimplextuneError, match=r'"\./lora"'):
        attach(tiny.model("bert"), "lora")
    with pytest.raises(SimplextuneError, match="saved with n_vertices=2"):
        attach(tiny.model("bert"), "./lora", n_vertices=3)
    assert "n_vertices=2" in repr(attach(tiny.model("bert"), "./lora"))


def test_loading_uses_none_of_the_users_random_numbers(tmp_path):
    attach(tiny.model("bert"), KINDS["both"], 2).save(tmp_path)
    state = torch.get_rng_state()
    attach(tiny.model("bert"), tmp_path)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_of_the_model_has_an_adapter_of_its_own(clone, tmp_path):
    model, inputs = tiny.model("bert", CLASSIFIER), batch("bert")
    trained(model, KINDS["both"], 2, "classifier")
    run(model.train(), inputs)
    twin = tiny.randomise(clone(model.eval()), seed=1)
    assert differ(run(twin, inputs), run(model, inputs))
    twin.save_pretrained(tmp_path)
    model.simplex_adapter.switch(tmp_path)
    close(run(model, inputs), run(twin, inputs))


def test_an_adapter_of_format_1_gives_the_outputs_that_it_gave():
    model = CLASSIFIER.from_pretrained(SAVED / "backbone")
    inputs = load_file(SAVED / "replay.safetensors")
    expected = inputs.pop("logits")
    assert json.loads((SAVED / "adapter" / storage.MANIFEST).read_text())["format_version"] == 1
    assert differ(model(**inputs).logits, expected)
    attach(model, SAVED / "adapter")
    close(model(**inputs).logits, expected)


def test_a_merge_that_runs_out_of_memory_is_undone(monkeypatch):
    model = tiny.model("bert")
    adapter = trained(model, "lora")
    expected = run(model, batch("bert"))
    monkeypatch.setattr(adapter.installed.parts[-1], "change", Mock(side_effect=MemoryError))
    with pytest.raises(MemoryError):
        adapter.merge()
    assert not adapter.merged
    assert torch.equal(run(model, batch("bert")), expected)


@pytest.mark.slow
def test_a_merged_sentence_transformer_saves_itself(folder_of, tmp_path):
    from sentence_transformers import SentenceTransformer

    model, texts = SentenceTransformer(folder_of("bert"), device="cpu"), ["a big owl", "the saw"]
    adapter = trained(model, LoRA(2), 2)
    expected = model.encode(texts)
    model.save_pretrained(path=str(tmp_path))
    assert all(".lora." in name for name in read_adapter(tmp_path)[1])
    with pytest.raises(SimplextuneError, match="would load without the adapter"):
        model.save(str(tmp_path / "whole"))
    adapter.merge()
    model.save_pretrained(str(tmp_path), "tuned", create_model_card=False)
    close(SentenceTransformer(str(tmp_path), device="cpu").encode(texts), expected)

    adapter.remove()
    trained(model[0].auto_model, LoRA(2), 2)
    expected = model.encode(texts)
    model.save(str(tmp_path / "inner"), create_model_card=False)
    with pytest.raises((OSError, ValueError)):  # It has the adapter, and no model.
        SentenceTransformer(str(tmp_path / "inner"), device="cpu")
    fresh = SentenceTransformer(folder_of("bert"), device="cpu")
    attach(fresh[0].auto_model, tmp_path / "inner")
    close(fresh.encode(texts), expected)


def test_a_model_around_the_adapted_one_keeps_the_adapter_or_refuses_to_save(tmp_path):
    model, inputs = tiny.model("bert", CLASSIFIER), batch("bert")
    adapter = trained(model.bert, LoRA(2), 2)
    expected = run(model.eval(), inputs)
    for options in ({}, {"state_dict": model.state_dict()}):
        with pytest.raises(SimplextuneError, match="would load without the adapter"):
            model.save_pretrained(tmp_path, **options)
    assert not list(tmp_path.iterdir())
    adapter.merge()
    model.save_pretrained(tmp_path)
    close(run(CLASSIFIER.from_pretrained(tmp_path), inputs), expected, 1e-4)


@pytest.mark.parametrize(
    ("adapter", "also_train", "named"),
    [("lora", (), r"h\.1\.attn"), (LoRA(targets="0.attn.c_attn"), "1.ln_1", r"h\.1\.ln_1")],
)
def test_layers_that_are_offloaded_to_disk_are_refused(
    adapter, also_train, named, folder_of, tmp_path
):
    devices = dict.fromkeys(["wte", "wpe", "drop", "h.0", "ln_f"], "cpu") | {"h.1": "disk"}
    model = AutoModel.from_pretrained(
        folder_of("gpt2"), device_map=devices, offload_folder=tmp_path
    )
    frozen = run(model, batch("gpt2"))
    with pytest.raises(SimplextuneError, match=f"offloads.*{named}"):
        attach(model, adapter, also_train=also_train)
    assert torch.equal(run(model, batch("gpt2")), frozen)
    trained(model, LoRA(targets="0.attn.c_attn"))
    assert differ(run(model, batch("gpt2")), frozen)
