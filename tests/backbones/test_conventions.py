"""Sentence encoders, compared with sentence-transformers' `encode`."""

import json
import shutil

import pytest
import tiny
import torch
import transformers
from backbones.folders import declare_pooling, edit
from numpy.testing import assert_allclose, assert_array_equal
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules as st

from simplextune import TextClassifier, load
from simplextune.backbones.checkpoints import locate
from simplextune.backbones.conventions import _FINGERPRINTS, fingerprint
from simplextune.backbones.loading import load_backbone
from simplextune.errors import BackboneError, InputError, SimplextuneWarning

pytestmark = pytest.mark.filterwarnings("ignore:.*longer than")

X, Y = tiny.task(9)


def encoder(folder, *later, mode="mean", include_prompt=True, safetensors=True, **options):
    """Turn a checkpoint into a sentence encoder, as sentence-transformers saves one."""
    pooling = st.Pooling(32, mode, include_prompt=include_prompt)
    modules = [st.Transformer(str(folder), max_seq_length=7), pooling, *later]
    model = SentenceTransformer(modules=modules, device="cpu", **options)
    model.save(str(saved := folder.with_name("encoder")), create_model_card=False)
    if not safetensors:
        (saved / "2_Dense/model.safetensors").unlink()
        torch.save(later[0].state_dict(), saved / "2_Dense/pytorch_model.bin")
    return model, saved


def untrained(backbone, **arguments):
    model = TextClassifier(backbone, learning_rate=1e-12, max_epochs=1, n_vertices=1, **arguments)
    return model.fit(X, Y)


def conventions_of(folder):
    return load_backbone(locate(str(folder))).conventions


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("include_prompt", [True, False])
@pytest.mark.parametrize("mode", ["cls", "mean", "max", "lasttoken"])
def test_embed_equals_encode_for_each_pooling(folder, mode, include_prompt):
    prompt = {"prompts": {"query": "the old "}, "default_prompt_name": "query"}
    reference, saved = encoder(folder, mode=mode, include_prompt=include_prompt, **prompt)
    model = untrained(saved)
    assert model.recipe_.max_length == 7
    assert_allclose(model.embed(X), reference.encode(X), atol=1e-5)


def test_embed_equals_encode_with_the_older_config_files(folder):
    reference, _ = encoder(folder, mode="max")
    declare_pooling(folder)
    assert_allclose(untrained(folder).embed(X), reference.encode(X), atol=1e-5)


@pytest.mark.parametrize(
    ("modules", "options"),
    [
        (lambda: [st.Dense(32, 20)], {"safetensors": False}),
        (lambda: [st.Dense(32, 48, False, None), st.Dense(48, 16, False), st.Normalize()], {}),
        (lambda: [st.Normalize(), st.Dropout(0.5), st.Dense(32, 32, use_residual=True)], {}),
        (lambda: [st.Dense(32, 20, True, torch.nn.GELU(), use_residual=True)], {"truncate_dim": 9}),
    ],
)
def test_dense_modules_are_applied_before_and_after_saving(folder, tmp_path, modules, options):
    reference, saved = encoder(folder, *modules(), **options)
    model = untrained(saved)
    assert_allclose(model.embed(X), reference.encode(X), atol=1e-5)
    model.save(tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").embed(X), model.embed(X))


def test_adapters_train_through_dense_modules_which_stay_frozen(folder):
    reference, saved = encoder(folder, st.Dense(32, 20))
    model = TextClassifier(saved, learning_rate=0.05, max_epochs=2).fit(X, Y)
    assert abs(model.embed(X) - reference.encode(X)).max() > 0.01
    ours = model.backbone_.projection("mean").layers[0].linear
    assert torch.equal(ours.weight, reference[2].linear.weight)


def test_another_pooling_than_the_declared_one_gets_no_dense_modules(folder):
    backbone = load_backbone(locate(str(encoder(folder, st.Dense(32, 20))[1])))
    assert [backbone.projection(pooling).width for pooling in ("mean", "first")] == [20, 32]


def test_changed_dense_weights_are_noticed(folder, tmp_path):
    untrained(encoder(folder, st.Dense(32, 20))[1]).save(tmp_path / "model")
    st.Dense(32, 20).save(str(tmp_path / "encoder" / "2_Dense"))
    with pytest.raises(BackboneError, match="has changed since"):
        load(tmp_path / "model")


def test_a_model_saved_before_dense_modules_were_applied_keeps_its_answers(folder, tmp_path):
    _, saved = encoder(folder, st.Dense(32, 32))
    modules = json.loads((saved / "modules.json").read_text())
    (saved / "modules.json").write_text(json.dumps(modules[:2]))
    (model := untrained(saved)).save(old := tmp_path / "model")
    (saved / "modules.json").write_text(json.dumps(modules))
    released = {"pooling": "mean", "max_length": 7, "prompt": "", "lower_case": False}
    edit(old / "simplextune.json", conventions=released)
    for backbone in (None, load_backbone(locate(str(saved)))):
        assert_array_equal(load(old, backbone=backbone).predict_proba(X), model.predict_proba(X))


@pytest.mark.slow
def test_the_prompt_is_the_users_or_else_the_one_for_classification(folder, tmp_path):
    prompts = {"query": "the ", "Classification": "one big "}
    reference, saved = encoder(folder, prompts=prompts, default_prompt_name="query")
    backbone = saved
    for given, used in [("red ", "red "), (None, "one big "), ("", "")]:
        untrained(backbone, prompt=given).save(tmp_path / "model")
        model = load(tmp_path / "model")
        assert_allclose(model.embed(X), reference.encode(X, prompt=used), atol=1e-5)
        backbone = model.backbone_  # sharing a backbone does not pass a prompt on


def test_a_prompt_must_be_a_string_and_does_not_go_with_a_template(backbone_of, tmp_path):
    with pytest.raises(InputError, match="Give a string"):
        backbone_of("bert").with_prompt(3)
    masked = tiny.save("bert", tmp_path, auto=transformers.AutoModelForMaskedLM)
    with pytest.raises(InputError, match="Put it into the template"):
        TextClassifier(masked, template="{text} is {mask}", prompt="the ").fit(X, Y)


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_a_causal_model_is_pooled_as_sentence_transformers_pools_it(folder_of, family):
    reference = SentenceTransformer(folder_of(family), device="cpu")
    reference.tokenizer.pad_token = "[PAD]"
    expected = reference.encode(X, batch_size=1)
    assert_allclose(untrained(folder_of(family)).embed(X), expected, atol=1e-5)


def test_a_pooling_that_we_lack_gets_a_notice(folder):
    declare_pooling(folder)
    edit(folder / "1_Pooling/config.json", pooling_mode="weightedmean")
    with pytest.warns(SimplextuneWarning, match='weightedmean.* uses "mean"'):
        assert load_backbone(locate(str(folder))).conventions.pooling == "mean"


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("sentence_bert_config.json", {"modality_config": {"message": {}}}, "chat template"),
        ("sentence_bert_config.json", {"transformer_task": "fill-mask"}, "fill-mask"),
        ("sentence_bert_config.json", {"config_args": {"is_causal": False}}, "config_args"),
        (
            "sentence_bert_config.json",
            {"modality_config": {"text": {"method": "get_text_features"}}},
            "other than last_hidden_state",
        ),
        ("2_Dense/config.json", {"activation_function": "my.Tanh"}, "activation my.Tanh"),
        ("2_Dense/config.json", {"module_input_name": "token_embeddings"}, "Dense module on"),
        ("1_Pooling/config.json", {}, "a LayerNorm module"),
    ],
)
def test_a_setting_that_we_do_not_apply_is_refused_by_name(folder, name, change, reason):
    _, saved = encoder(folder, st.Dense(32, 20) if change else st.LayerNorm(32))
    edit(saved / name, **change)
    with pytest.raises(BackboneError, match=reason):
        conventions_of(saved)


def test_a_static_embedding_model_is_refused_by_name(tmp_path):
    static = st.StaticEmbedding(tiny.tokenizer("bert"), embedding_dim=8)
    SentenceTransformer(modules=[static], device="cpu").save(str(tmp_path), create_model_card=False)
    with pytest.raises(BackboneError, match="static-embedding model"):
        TextClassifier(tmp_path).fit(X, Y)


@pytest.mark.parametrize(
    ("name", "prompt"),
    [
        ("e5-small-v2", "query: "),
        ("intfloat_multilingual-E5-base_copy", "query: "),
        ("models--intfloat--e5-large/snapshots/abc", "query: "),
        ("multilingual-e5-large-instruct", ""),
        ("e5-small-trials/minilm", ""),
    ],
)
def test_e5_is_recognised_by_its_name(folder, tmp_path, name, prompt):
    assert conventions_of(shutil.copytree(folder, tmp_path / name)).prompt == prompt


def test_e5_under_another_name_is_recognised_by_its_model_card(folder):
    (folder / "README.md").write_text('A text should start with "query: ".')
    assert conventions_of(folder).prompt == "query: "


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_e5_with_no_model_card_is_recognised_by_its_weights(folder, monkeypatch, dtype):
    monkeypatch.setitem(_FINGERPRINTS, fingerprint(tiny.model("bert")), "tiny")
    assert load_backbone(locate(str(folder)), dtype=dtype).conventions.prompt == "query: "
    tiny.save("bert", folder, seed=1)
    assert conventions_of(folder).prompt == ""
