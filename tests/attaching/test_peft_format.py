"""PEFT as the reference: its saved adapters give its outputs, and its gradients."""

import errno
import json
from pathlib import Path
from unittest.mock import Mock

import peft
import pytest
import tiny
import torch
import transformers
from adapters.common import CLASSIFIER, batch, close, differ, loss_of, run, snapshot
from safetensors.torch import load_file, save_file

from simplextune import SimplextuneError, attach
from simplextune.attaching.peft_format import CONFIG, WEIGHTS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")

PREFIX_FAMILIES = ["bert", "electra", "roberta", "xlm-roberta", *tiny.CAUSAL_FAMILIES]


def task_of(family):
    return "CAUSAL_LM" if family in tiny.CAUSAL_FAMILIES else "FEATURE_EXTRACTION"


def saved_by_peft(model, config, folder):
    theirs = tiny.randomise(peft.get_peft_model(model, config)).eval()
    theirs.save_pretrained(folder)
    return theirs


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_lora_has_pefts_outputs_and_gradients(family, tmp_path):
    config = peft.LoraConfig(r=2, lora_alpha=1, target_modules="all-linear")
    theirs, inputs = saved_by_peft(tiny.model(family), config, tmp_path), batch(family)
    ours = attach(tiny.model(family), tmp_path).model
    found, expected = run(ours, inputs), run(theirs, inputs)
    close(found, expected)
    (loss_of(found) + loss_of(expected)).backward()
    parts = [part for part in ours.simplex_adapter.installed.parts if "pooler" not in part.path]
    assert len(parts) >= 8
    for part in parts:
        layer = theirs.base_model.model.get_submodule(part.path)
        close(part.down.grad[0], layer.lora_A.default.weight.grad)
        close(part.up.grad[0].T, layer.lora_B.default.weight.grad)


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("family", PREFIX_FAMILIES)
def test_prefix_has_pefts_outputs_and_gradients(family, side, tmp_path):
    config = peft.PrefixTuningConfig(num_virtual_tokens=3, task_type=task_of(family))
    theirs, inputs = saved_by_peft(tiny.model(family), config, tmp_path), batch(family, side)
    ours = attach(tiny.model(family), tmp_path).model
    found, expected = run(ours, inputs), run(theirs, inputs)
    close(found, expected)
    (loss_of(found) + loss_of(expected)).backward()
    gradient = ours.base_model.prefix.vertices.grad[0].movedim(3, 0).flatten(1)
    assert gradient.any()
    close(gradient, theirs.prompt_encoder.default.embedding.weight.grad, 1e-6)


def lora(**options):
    return peft.LoraConfig(r=2, lora_alpha=3, **options)


def prefix(**options):
    return peft.PrefixTuningConfig(num_virtual_tokens=3, **options)


@pytest.mark.parametrize(
    ("family", "config"),
    [
        ("bert", lora(task_type="SEQ_CLS", lora_dropout=0.1)),
        ("bert", lora(task_type="SEQ_CLS", bias="lora_only")),
        ("bert", lora(task_type="SEQ_CLS", bias="all")),
        ("bert", lora(task_type="SEQ_CLS", target_modules=["word_embeddings", "key"])),
        ("roberta", lora(task_type="SEQ_CLS", use_rslora=True, layers_to_transform=0)),
        ("distilbert", lora(task_type="SEQ_CLS", target_modules=r".*\.1\..*[qv]_lin")),
        ("bert", prefix(task_type="SEQ_CLS")),
        ("roberta", prefix(task_type="SEQ_CLS", prefix_projection=True)),
        ("gpt2", lora(modules_to_save=["lm_head"])),
        ("gpt2", lora(modules_to_save=["wte"])),
        ("gpt2", lora(modules_to_save=["wte", "lm_head"], init_lora_weights="gaussian")),
        *(("llama", lora(init_lora_weights=name)) for name in ("nora", "mica", "orthogonal")),
        ("llama", lora(target_modules=["embed_tokens", "lm_head"])),
        ("llama", lora(target_modules=["q_proj"], exclude_modules=["0.self_attn.q_proj"])),
    ],
)
def test_pefts_options_and_heads_are_loaded_and_can_be_saved_again(family, config, tmp_path):
    auto, inputs = CLASSIFIER if config.task_type else None, batch(family)
    expected = run(saved_by_peft(tiny.model(family, auto), config, tmp_path / "peft"), inputs)
    model = tiny.model(family, auto)
    before = snapshot(model)
    adapter = attach(model, tmp_path / "peft")
    close(run(model, inputs), expected)
    adapter.save(tmp_path / "ours")
    adapter.switch(tmp_path / "ours")
    close(run(model, inputs), expected)
    adapter.remove()
    assert snapshot(model) == before


def test_a_saved_table_is_loaded_only_where_it_differs(tmp_path):
    model, inputs = tiny.model("llama"), batch("llama")
    torch.nn.init.normal_(model.model.embed_tokens.weight)
    theirs = saved_by_peft(model, lora(target_modules=["embed_tokens", "lm_head"]), tmp_path)
    adapter = attach(tiny.model("llama"), tmp_path)
    close(run(adapter.model, inputs), run(theirs, inputs))
    assert adapter.installed.description.also_train == ["model.embed_tokens.weight"]


def test_an_adapter_of_the_base_model_fits_one_with_a_head(tmp_path):
    inputs, model = batch("bert"), tiny.model("bert", CLASSIFIER)
    theirs = saved_by_peft(tiny.model("bert", CLASSIFIER).bert, lora(), tmp_path)
    attach(model, tmp_path)
    close(run(model.bert, inputs), run(theirs, inputs))


@pytest.mark.parametrize("config", [lora, prefix])
def test_generation_is_pefts(config, tmp_path):
    theirs = saved_by_peft(tiny.model("gpt2"), config(task_type="CAUSAL_LM"), tmp_path)
    options = {"max_new_tokens": 5, "output_logits": True, "return_dict_in_generate": True}
    model, inputs = tiny.model("gpt2"), batch("gpt2", "left") | options
    expected = theirs.generate(**inputs).logits
    assert differ(model.generate(**inputs).logits[0], expected[0])
    close(attach(model, tmp_path).model.generate(**inputs).logits, expected)


@pytest.mark.parametrize(
    "option",
    [
        {"use_dora": True},
        {"rank_pattern": {"query": 4}},
        {"alpha_pattern": {"query": 4}},
        *({"init_lora_weights": name} for name in ("pissa", "olora", "astra", "lora_ga")),
        {"lora_bias": True},
        {"trainable_token_indices": [5]},
        {"layer_replication": [[0, 2]]},
        {"alora_invocation_tokens": [5]},
        {"ensure_weight_tying": True},
        {"peft_type": "IA3"},
        {"an_option_of_next_year": 2},
    ],
    ids=lambda option: next(iter(option)),
)
def test_an_option_that_we_do_not_implement_is_refused_by_name(option, tmp_path):
    lora().save_pretrained(tmp_path)
    (tmp_path / CONFIG).write_text(json.dumps(json.loads((tmp_path / CONFIG).read_text()) | option))
    with pytest.raises(SimplextuneError, match=f"{next(iter(option))}=.*not implement"):
        attach(tiny.model("bert"), tmp_path)


def test_pefts_prefix_on_t5_is_refused(tmp_path):
    saved_by_peft(tiny.model("t5"), prefix(task_type="SEQ_2_SEQ_LM"), tmp_path)
    with pytest.raises(SimplextuneError, match="prefix on a t5 model"):
        attach(tiny.model("t5"), tmp_path)


@pytest.mark.parametrize("full_layers", [0, 1, 2])
def test_pefts_prefix_is_refused_where_a_window_slides(full_layers, tmp_path):
    window = {"use_sliding_window": True, "sliding_window": 6, "max_window_layers": full_layers}
    theirs = saved_by_peft(tiny.model("qwen2", **window), prefix(task_type="CAUSAL_LM"), tmp_path)
    model, inputs = tiny.model("qwen2", **window), batch("qwen2")
    if full_layers == 2:
        close(run(attach(model, tmp_path).model, inputs), run(theirs, inputs))
    else:
        with pytest.raises(SimplextuneError, match="sliding_window=6"):
            attach(model, tmp_path)


def test_pefts_prefix_is_refused_on_a_mistral_with_a_window(tmp_path):
    config = transformers.MistralConfig(**tiny.CONFIGS["llama"], sliding_window=6)
    saved_by_peft(transformers.MistralForCausalLM(config), prefix(task_type="CAUSAL_LM"), tmp_path)
    with pytest.raises(SimplextuneError, match="sliding_window=6"):
        attach(transformers.MistralForCausalLM(config), tmp_path)


@pytest.mark.parametrize("lost", ["classifier.weight", "1.attention.self.query", "lora_B"])
def test_a_missing_tensor_raises(lost, tmp_path):
    saved_by_peft(tiny.model("bert", CLASSIFIER), lora(task_type="SEQ_CLS"), tmp_path)
    kept = {key: each.clone() for key, each in load_file(tmp_path / WEIGHTS).items()}
    save_file({key: each for key, each in kept.items() if lost not in key}, tmp_path / WEIGHTS)
    with pytest.raises(SimplextuneError, match=f"{lost}.* is missing"):
        attach(tiny.model("bert", CLASSIFIER), tmp_path)


@pytest.mark.parametrize("config", [lora, prefix])
@pytest.mark.parametrize(
    "changes",
    [
        {"num_hidden_layers": 3},
        {"num_hidden_layers": 1},
        {"hidden_size": 16},
        {"num_labels": 3},
        {"auto": transformers.AutoModel},
    ],
)
def test_another_model_raises_and_is_left_alone(config, changes, tmp_path):
    saved_by_peft(tiny.model("bert", CLASSIFIER), config(task_type="SEQ_CLS"), tmp_path)
    model = tiny.model("bert", **{"auto": CLASSIFIER} | changes)
    before = snapshot(model)
    with pytest.raises(SimplextuneError, match="Cannot attach"):
        attach(model, tmp_path)
    assert snapshot(model) == before


def test_a_pickle_or_a_truncated_file_is_not_read(tmp_path):
    peft.get_peft_model(tiny.model("bert"), lora()).save_pretrained(tmp_path, False)
    with pytest.raises(SimplextuneError, match="pickle"):
        attach(tiny.model("bert"), tmp_path)
    (tmp_path / WEIGHTS).write_bytes(b"cut")
    with pytest.raises(SimplextuneError, match="damaged"):
        attach(tiny.model("bert"), tmp_path)


def test_a_lack_of_memory_or_a_save_in_progress_is_not_called_damage(tmp_path, monkeypatch):
    saved_by_peft(tiny.model("bert"), lora(), tmp_path)
    model, whole = tiny.model("bert"), (tmp_path / WEIGHTS).read_bytes()
    with monkeypatch.context() as patch:
        error = OSError(errno.ENOMEM, "Cannot allocate memory")
        patch.setattr(Path, "read_bytes", Mock(side_effect=error))
        with pytest.raises(SimplextuneError, match=r"^Cannot read .*allocate memory\.$"):
            attach(model, tmp_path)
    (tmp_path / WEIGHTS).write_bytes(whole[:100])
    monkeypatch.setattr("time.sleep", lambda _: (tmp_path / WEIGHTS).write_bytes(whole[:200]))
    with pytest.raises(SimplextuneError, match="being saved by another program"):
        attach(model, tmp_path)
