"""peft and merged exports, loaded by PEFT and by stock transformers."""

import json
import re
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import peft
import pytest
import tiny
import torch
import transformers
from export import served
from export.served import CLASSIFIER, TEXTS, attached, close, side_of, token_batch
from safetensors.torch import load_file

from simplextune import LoRA, Prefix, SimplextuneError, TextGenerator, TextRegressor, load
from simplextune.errors import collect_notices
from simplextune.export import export
from simplextune.store import storage

pytestmark = pytest.mark.filterwarnings(
    "ignore::UserWarning:peft", "ignore::simplextune.errors.SimplextuneWarning"
)

# transformers gives Qwen2 a tokenizer class of its own, which finds no word of the tiny vocabulary.
FAMILIES = [family for family in tiny.FAMILIES if family != "qwen2"]
BOTH = ["peft", "merged"]
CAUSAL, BARE = transformers.AutoModelForCausalLM, transformers.AutoModel
EVERYWHERE = LoRA(2, alpha=3, targets=["query", "value", "feed_forward", "embedding"], bias="all")
SHIFTED = Prefix(3, shift_positions=True, hidden_size=4)


def beside_backbone(saved):
    """An export names a local backbone by the last part of its path."""
    return chdir(Path(storage.read_manifest(saved)["backbone"]["id"]).parent)


def opened(folder, saved, **options):
    side = side_of(folder)
    model_class = getattr(transformers, side["model_class"])
    if side["format"] == "merged":
        return model_class.from_pretrained(folder)
    with beside_backbone(saved):
        model = model_class.from_pretrained(
            side["backbone"], ignore_mismatched_sizes=True, **options
        )
    return peft.PeftModel.from_pretrained(model, folder).eval()


def assert_scores_match(saved, to, folder, rows=TEXTS):
    export(saved, to, folder)
    found = served.scores_by_the_manual(opened(folder, saved), folder, rows)
    close(found, served.truncating(saved).assess(rows).scores)


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_the_exported_centroid_is_the_one_in_memory(family, fitted, folder_of, tmp_path):
    saved = fitted(folder_of(family), EVERYWHERE)
    for to in BOTH:
        assert_scores_match(saved, to, tmp_path / to)


@pytest.mark.parametrize("family", ["bert", "roberta", "electra", "gpt2", "llama", "qwen3"])
def test_peft_runs_a_shifted_prefix(family, fitted, folder_of, tmp_path):
    assert_scores_match(fitted(folder_of(family), SHIFTED), "peft", tmp_path)


@pytest.mark.parametrize(
    ("recipe", "arguments"),
    [
        ({"pooling": "pooler", "head": "linear"}, {}),
        ({"pooling": "first", "head": "mlp"}, {}),
        ({"pooling": "first", "single_head": True}, {}),
        ({"pooling": "max", "single_adapter": True}, {"data": served.SET_DATA}),
        ({"pooling": "last"}, {"data": served.NUMBER_DATA, "kind": TextRegressor}),
    ],
)
def test_export_json_describes_each_head(recipe, arguments, fitted, folder_of, tmp_path):
    saved = fitted(folder_of("bert"), recipe=recipe, **arguments)
    assert_scores_match(saved, "merged", tmp_path)
    readout = json.loads((saved / "simplextune.json").read_text())["readout"]
    assert readout["calibration"]["scale"] != 1
    assert side_of(tmp_path)["thresholds"] == readout["calibration"]["thresholds"]
    assert side_of(tmp_path)["labels"] == readout["targets"].get("labels")


@pytest.mark.parametrize("compare", [False, True])
def test_pairs_are_read_together_or_apart(compare, fitted, folder_of, sentence_encoder, tmp_path):
    saved = fitted(sentence_encoder if compare else folder_of("bert"), data=served.PAIR_DATA)
    assert_scores_match(saved, "peft", tmp_path, served.PAIRS)
    assert side_of(tmp_path)["compare"] == compare


@pytest.mark.slow
def test_dense_modules_and_the_prompt_are_exported(fitted, dense_encoder, tmp_path):
    from sentence_transformers import SentenceTransformer

    saved = fitted(dense_encoder, prompt="THE OLD ")
    for to in BOTH:
        assert_scores_match(saved, to, tmp_path / to)
        with beside_backbone(saved):
            encoder = SentenceTransformer(str(tmp_path / to), device="cpu")
        close(encoder.encode(TEXTS), load(saved).embed(TEXTS))


@pytest.mark.parametrize("to", BOTH)
def test_a_template_keeps_its_masked_language_model(to, fitted, masked_model, tmp_path):
    saved = fitted(masked_model, EVERYWHERE, template="{text} is a {mask}")
    assert_scores_match(saved, to, tmp_path, TEXTS[:-1])


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gpt2", "t5"])
def test_a_generator_writes_the_same_texts(family, fitted, folder_of, tmp_path):
    adapter = LoRA(2, alpha=30, targets=["all", "embedding"])
    saved = fitted(folder_of(family), adapter, TextGenerator, max_new_tokens=6, prompt="the ")
    expected = load(saved).predict(TEXTS[:3])
    assert any(expected)
    for folder in (tmp_path / to for to in BOTH):
        export(saved, folder.name, folder)
        side, model = side_of(folder), opened(folder, saved)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        for text, wanted in zip(TEXTS[:3], expected, strict=True):
            ids = torch.tensor(
                [tokenizer(side["prompts"][0] + text)["input_ids"] + side["separator_ids"]]
            )
            written = model.generate(input_ids=ids, **side["generate"])[0]
            written = written[0 if family == "t5" else ids.shape[1] :]
            assert tokenizer.decode(written, skip_special_tokens=True) == wanted


@pytest.mark.parametrize(
    ("family", "auto", "adapter", "also_train", "options"),
    [
        ("bert", CLASSIFIER, LoRA(2, bias="adapted"), ["classifier"], {"num_labels": 5}),
        ("bert", CLASSIFIER, SHIFTED, ["classifier", "pooler"], {}),
        ("roberta", CLASSIFIER, LoRA(2, targets="dense"), ["classifier"], {"num_labels": 1}),
        ("distilbert", CLASSIFIER, LoRA(2), ["classifier", "pre_classifier"], {}),
        ("gpt2", CLASSIFIER, LoRA(2), ["score"], {"num_labels": 3}),
        ("gpt2", CAUSAL, LoRA(2), ["wte"], {"new_tokens": 2}),
        ("llama", CAUSAL, LoRA(2, targets=["all", "lm_head"]), ["norm"], {}),
        ("modernbert", BARE, LoRA(2, targets=["key", "value", "attention_output"]), [], {}),
    ],
)
def test_an_attached_adapter_comes_with_all_that_was_trained(
    family, auto, adapter, also_train, options, folder_of, tmp_path
):
    model = attached(folder_of(family), tmp_path / "saved", adapter, auto, also_train, **options)
    sizes = {name: getattr(model.config, name) for name in ("num_labels", "vocab_size")}
    for to in ["peft"] if adapter is SHIFTED else BOTH:
        export(tmp_path / "saved", to, tmp_path / to)
        inputs = token_batch(family)
        close(opened(tmp_path / to, tmp_path / "saved", **sizes)(**inputs)[0], model(**inputs)[0])


@pytest.mark.parametrize("to", [*BOTH, "bundle"])
def test_the_chat_template_is_kept(to, folder_of, tmp_path):
    backbone = shutil.copytree(folder_of("llama"), tmp_path / "backbone")
    (backbone / "chat_template.jinja").write_text("the {{ messages[0].content }} is")
    attached(backbone, tmp_path / "saved", LoRA(2), CAUSAL)
    export(tmp_path / "saved", to, folder := tmp_path / "out")
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        folder / "backbone" if to == "bundle" else folder
    )
    chat = [{"role": "user", "content": "owl"}]
    assert tokenizer.apply_chat_template(chat, tokenize=False) == "the owl is"


def updates_in(folder):
    tensors = load_file(folder / "adapter_model.safetensors")
    names = [name for name in tensors if "lora_A" in name]
    return [(tensors[name.replace("lora_A", "lora_B")] @ tensors[name]).numpy() for name in names]


def test_a_lower_rank_is_the_truncated_svd_and_its_errors_are_reported(plain, tmp_path):
    assert "a LoRA of rank 6." in " ".join(export(plain, "peft", tmp_path / "full"))
    summary = " ".join(export(plain, "peft", tmp_path / "low", rank=4))
    lost = total = 0
    for full, low in zip(updates_in(tmp_path / "full"), updates_in(tmp_path / "low"), strict=True):
        u, values, vt = np.linalg.svd(full)
        close(low, u[:, :4] * values[:4] @ vt[:4])
        lost, total = lost + np.sum((full - low) ** 2), total + np.sum(full**2)
    assert f"changes the update by {(lost / total) ** 0.5:.1%}" in summary
    model = opened(tmp_path / "low", plain)
    config = model.peft_config["default"]
    assert (config.r, config.target_modules) == (4, {"query", "value"})
    found = served.scores_by_the_manual(model, tmp_path / "low", TEXTS).numpy()
    moved = np.abs(found - load(plain).predict_proba(TEXTS)).max()
    assert moved / 5 < float(re.search(r"(\S+) at most", summary)[1]) < moved * 5


def test_a_rank_that_is_high_enough_changes_nothing(plain, tmp_path):
    assert "nothing was compressed" in export(plain, "peft", tmp_path, rank=6)[-1]
    assert np.linalg.matrix_rank(updates_in(tmp_path)[0], 1e-5) == 6


@pytest.mark.parametrize(
    ("family", "adapter", "to", "rank", "reason"),
    [
        ("bert", SHIFTED, "merged", None, "no weights to be merged"),
        ("bert", SHIFTED, "peft", 2, "A rank compresses LoRA"),
        ("bert", Prefix(3, hidden_size=None), "peft", None, "shift_positions=True"),
        ("bert", [LoRA(2), SHIFTED], "peft", None, "LoRA and a prefix together"),
        ("mpnet", SHIFTED, "peft", None, "no prefix on a MPNetModel"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(
    family, adapter, to, rank, reason, folder_of, tmp_path
):
    attached(folder_of(family), tmp_path / "saved", adapter, BARE)
    with pytest.raises(SimplextuneError, match=reason):
        export(tmp_path / "saved", to, tmp_path / "out", rank)
    assert [path.name for path in tmp_path.iterdir()] == ["saved"]


def test_the_manuals_peft_example_runs_as_written(plain, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    export(plain, "peft", "tickets-peft")
    shutil.copytree(
        storage.read_manifest(plain)["backbone"]["id"], side_of(Path("tickets-peft"))["backbone"]
    )
    exec(served.PEFT_EXAMPLE, names := {})
    texts = [*TEXTS, "", " ".join(TEXTS * 4)]
    assert len(load(plain).row_tokenizer().read(texts[-1:]).rows) > 2
    close(torch.stack(list(map(names["predict"], texts))), load(plain).predict_proba(texts))


@pytest.mark.parametrize("to", ["peft", "merged", "pipeline"])
def test_a_checkpoint_says_what_it_cannot_do(to, plain, tmp_path):
    with collect_notices() as notices:
        export(plain, to, tmp_path)
    pieces, cleaning = (notice.text for notice in notices)
    assert f"over {load(plain).recipe_.max_length} tokens in pieces" in pieces
    assert "quoted replies" in cleaning
    assert f"{pieces}\n\n{cleaning}" in (tmp_path / "README.md").read_text("utf-8")


def test_a_model_that_reads_texts_as_they_are_needs_no_notice(fitted, folder_of, tmp_path):
    saved = fitted(folder_of("bert"), recipe={"clean_texts": False, "read_length": None})
    with collect_notices() as notices:
        export(saved, "merged", tmp_path)
    assert not notices and "differs" not in (tmp_path / "README.md").read_text("utf-8")
    texts = [f"<p>{TEXTS[0]}</p>", " ".join(TEXTS * 4)]
    found = served.scores_by_the_manual(opened(tmp_path, saved), tmp_path, texts)
    close(found, load(saved).predict_proba(texts))
