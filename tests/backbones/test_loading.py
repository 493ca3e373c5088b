import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import tiny
import torch
import transformers
from backbones.folders import declare_pooling, edit
from numpy.testing import assert_allclose

from simplextune import TextClassifier
from simplextune.backbone_spec import Conventions
from simplextune.backbones import families, loading
from simplextune.backbones.checkpoints import locate
from simplextune.backbones.loading import load_backbone, resolve_device
from simplextune.backbones.pretrained import load_model
from simplextune.errors import BackboneError, InputError, SimplextuneWarning

X, Y = tiny.task(9)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("model.safetensors", None),
        ("model.safetensors", "cut"),
        ("tokenizer*", None),
        ("tokenizer.json", "{}"),
        ("tokenizer.json", '{"added_tokens": [], "model": 1}'),
        ("config.json", "{"),
        ("config.json", '{"model_type": "bert", "num_attention_heads": 0}'),
        ("config.json", "[]"),
        ("config.json", '{"model_type": "abacus"}'),
        ("config.json", '{"model_type": "vit"}'),
        ("config.json", '{"model_type": "bert", "hidden_size": "wide"}'),
        ("modules.json", "[1]"),
        ("1_Pooling/config.json", None),
        ("sentence_bert_config.json", '{"max_seq_length": "long"}'),
    ],
)
def test_a_broken_checkpoint_is_one_message(folder, name, content):
    declare_pooling(folder)
    for path in folder.glob(name):
        path.unlink() if content is None else path.write_text(content)
    with pytest.raises(BackboneError, match=r"cannot be loaded: [^\n]+$"):
        load_backbone(locate(str(folder)))


@pytest.mark.parametrize("change", [{"num_hidden_layers": 3}, {"intermediate_size": 50}])
def test_weights_that_a_checkpoint_lacks_are_not_initialised_at_random(folder, change):
    edit(folder / "config.json", **change)
    with pytest.raises(BackboneError):
        load_backbone(locate(str(folder)))


def test_a_checkpoints_own_code_is_not_run(folder):
    (folder / "custom.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    edit(folder / "config.json", model_type="custom", auto_map={"AutoConfig": "custom.Config"})
    with pytest.raises(BackboneError, match="custom code"):
        load_backbone(locate(str(folder)))
    assert not (folder / "ran").exists()


def test_a_bfloat16_checkpoint_with_no_pooler_loads_in_float32_and_gets_none(folder, capfd):
    stock = tiny.model("bert").bfloat16()
    stock.pooler = None
    stock.save_pretrained(folder)
    capfd.readouterr()
    backbone = load_backbone(locate(str(folder)))
    assert (backbone.model.dtype, backbone.resolve_pooling("pooler")) == (torch.float32, "first")
    assert capfd.readouterr() == ("", "")


def test_packing_is_checked_to_the_precision_that_the_program_multiplies_in(
    folder_of, monkeypatch, request
):
    # Rounding BERT-base's factors to TF32 moves its outputs by this much.
    padded = loading._padded
    monkeypatch.setattr(loading, "_padded", lambda *arguments: 1.002 * padded(*arguments))
    with pytest.warns(SimplextuneWarning, match="gives other outputs"):
        assert load_backbone(locate(folder_of("bert"))).family is None
    request.getfixturevalue("tf32")
    assert load_backbone(locate(folder_of("bert"))).family is families.BERT


def test_a_family_that_packs_wrongly_is_padded_and_takes_no_prefix(folder_of, monkeypatch):
    monkeypatch.setitem(families.FAMILIES, "roberta", families.BERT)  # its positions start at two
    with pytest.warns(SimplextuneWarning, match="roberta model gives other outputs"):
        backbone = load_backbone(locate(folder_of("roberta")))
    model = TextClassifier(backbone, max_epochs=1).fit(X, Y)
    assert_allclose(model.predict_proba(X)[:1], model.predict_proba(X[:1]), atol=1e-5)
    with pytest.raises(InputError, match="roberta model takes no prefix"):
        model.set_params(adapter="prefix").fit(X, Y)


JINA = {
    "AutoConfig": "x/y--configuration_bert.JinaBertConfig",
    "AutoModel": "x/y--modeling_bert.JinaBertModel",
}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"position_embedding_type": "alibi"}, "ALiBi"),
        ({"alibi_starting_size": 512}, "ALiBi"),
        ({"position_embedding_type": "relative_key"}, "relative_key"),
        ({"auto_map": JINA}, "JinaBertModel, in auto_map"),
        ({"auto_map": {"AutoModel": "modeling_bert.BertModel"}}, "auto_map"),
        ({"model_type": "model2vec"}, "static-embedding"),
    ],
)
def test_a_model_that_is_not_the_stock_one_is_refused_by_name(folder, change, reason):
    edit(folder / "config.json", **change)
    with pytest.raises(BackboneError, match=reason):
        load_backbone(locate(str(folder)))


def test_a_saved_models_backbone_is_not_refused_for_its_config(folder):
    edit(folder / "config.json", position_embedding_type="alibi", auto_map=JINA)
    assert load_backbone(locate(str(folder)), conventions=Conventions()).family is families.BERT


def test_custom_code_that_transformers_has_since_added_is_not_needed(folder):
    code = {"AutoConfig": "configuration_bert.BertConfig", "AutoModel": "modeling_bert.BertModel"}
    edit(folder / "config.json", auto_map=code, position_embedding_type="absolute")
    assert load_backbone(locate(str(folder))).family is families.BERT


def test_the_default_device_on_a_mac_is_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("mps"))
    assert resolve_device(None) == torch.device("cpu")


def test_a_backbone_is_pickled_without_its_weights(backbone_of):
    backbone = backbone_of("bert").with_prompt("the ")
    data = pickle.dumps(backbone)
    assert len(data) < 2000
    copy = pickle.loads(data)
    assert (copy.checkpoint, copy.conventions) == (backbone.checkpoint, backbone.conventions)


def test_backbones_that_load_in_two_threads_are_built_in_turn(folder_of):
    build, inside, overlaps = transformers.AutoModel.from_pretrained, [], []

    def slowly(*arguments, **options):
        inside.append(1)
        time.sleep(0.2)
        overlaps.append(len(inside) > 1)
        inside.pop()
        return build(*arguments, **options)

    loader, checkpoint = SimpleNamespace(from_pretrained=slowly), locate(str(folder_of("bert")))
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(load_model, [loader] * 2, [checkpoint] * 2))
    assert overlaps == [False, False]
