"""The model that an export builds again from an attached adapter's folder."""

import json

import pytest
import tiny
import transformers
from export.served import CLASSIFIER, attached, close, drop_random_layers, token_batch

from simplextune import LoRA, Prefix, SimplextuneError, attach
from simplextune.export import export

pytestmark = pytest.mark.filterwarnings("ignore::simplextune.errors.SimplextuneWarning")

CAUSAL, MASKED = transformers.AutoModelForCausalLM, transformers.AutoModelForMaskedLM
TOKENS = len(tiny.WORDS)


def assert_exports_match(model, family, folder):
    inputs = token_batch(family)
    inputs["input_ids"][:, 2] = model.config.vocab_size - 1
    inputs["input_ids"][:, -1] = tiny.WORDS.index("[SEP]")
    if isinstance(model, transformers.T5ForSequenceClassification):
        del inputs["decoder_input_ids"]
    for to in ("merged", "bundle"):
        export(folder / "saved", to, folder / to)
        copy = type(model).from_pretrained(folder / to / ("backbone" if to == "bundle" else ""))
        if to == "bundle":
            attach(copy, folder / to)
        close(copy(**inputs)[0], model(**inputs)[0], 1e-4)


@pytest.mark.parametrize("mean", [True, False])
@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "modernbert"])
def test_a_resized_masked_model_keeps_its_output_bias(family, mean, tmp_path):
    model = MASKED.from_pretrained(tiny.save(family, tmp_path / "backbone", auto=MASKED))
    model.resize_token_embeddings(TOKENS + 2, mean_resizing=mean)
    table = "tok_embeddings" if family == "modernbert" else "word_embeddings"
    adapter = attach(model, LoRA(2), also_train=table)
    tiny.randomise(model)
    adapter.save(tmp_path / "saved")
    assert_exports_match(model, family, tmp_path)


@pytest.mark.parametrize(
    ("family", "auto", "also_train"),
    [
        ("bert", MASKED, ["word_embeddings", "predictions.bias"]),
        ("llama", CAUSAL, ["embed_tokens", "lm_head"]),
        ("llama", CAUSAL, []),
        ("t5", transformers.AutoModelForSeq2SeqLM, ["shared"]),
    ],
)
def test_new_tokens_that_were_saved_come_along(family, auto, also_train, tmp_path):
    backbone = tiny.save(family, tmp_path / "backbone", auto=auto)
    model = attached(backbone, tmp_path / "saved", LoRA(2), auto, also_train, new_tokens=2)
    assert_exports_match(model, family, tmp_path)


@pytest.mark.parametrize("to", ["merged", "bundle", "peft"])
@pytest.mark.parametrize(
    ("saved", "lost"), [("embed_tokens", "lm_head"), ("lm_head", "embed_tokens")]
)
def test_new_rows_that_were_not_saved_are_refused(saved, lost, to, folder_of, tmp_path):
    attached(folder_of("llama"), tmp_path / "saved", LoRA(2), CAUSAL, [saved], new_tokens=2)
    drop_random_layers(tmp_path / "saved")
    with pytest.raises(SimplextuneError, match=f"rows of .*{lost}.weight are neither.*also_train"):
        export(tmp_path / "saved", to, tmp_path / "out")


def test_a_random_layer_that_was_not_trained_is_exported(folder_of, tmp_path):
    model = attached(folder_of("distilbert"), tmp_path / "saved", LoRA(2), CLASSIFIER, "classifier")
    assert_exports_match(model, "distilbert", tmp_path)
    export(tmp_path / "saved", "peft", tmp_path / "peft")
    copy = attach(CLASSIFIER.from_pretrained(folder_of("distilbert")), tmp_path / "peft").model
    close(*(each(**token_batch("distilbert")).logits for each in (copy, model)), 1e-4)


def test_half_of_a_head_of_another_size_is_refused(tmp_path):
    backbone = tiny.save("bert", tmp_path / "backbone", auto=CLASSIFIER)
    options = {"num_labels": 3, "ignore_mismatched_sizes": True}
    attached(backbone, tmp_path / "saved", LoRA(2), CLASSIFIER, ["classifier.bias"], **options)
    drop_random_layers(tmp_path / "saved")
    with pytest.raises(SimplextuneError, match=r"classifier\.weight is neither"):
        export(tmp_path / "saved", "merged", tmp_path / "out")


def test_the_summary_says_where_table_and_tokenizer_disagree(folder_of, tmp_path):
    saved, out, tokenizer = tmp_path / "saved", tmp_path / "out", tiny.tokenizer("gpt2")
    tokenizer.add_tokens(["kiwi", "lime"])
    attached(folder_of("gpt2"), saved, LoRA(2), CAUSAL, ["wte"], new_tokens=2)
    summary = " ".join(export(saved, "peft", out))
    assert f'tokenizer.save_pretrained("{saved}")' in summary
    assert f"resize_token_embeddings({TOKENS + 2})" in summary

    tokenizer.save_pretrained(saved)
    assert "tokenizer" not in " ".join(export(saved, "peft", out)[2:])
    assert transformers.AutoTokenizer.from_pretrained(out)("lime")["input_ids"] == [TOKENS + 1]

    attached(folder_of("gpt2"), saved := tmp_path / "frozen", LoRA(2), CAUSAL, new_tokens=2)
    drop_random_layers(saved)
    tokenizer.save_pretrained(saved)
    assert "only if also_train names the table" in export(saved, "peft", out)[-1]


def test_a_t5_classifier_is_checked_on_texts_with_their_end_token(folder_of, tmp_path):
    heads = ["classification_head"]
    model = attached(folder_of("t5"), tmp_path / "saved", LoRA(2), CLASSIFIER, heads)
    assert_exports_match(model, "t5", tmp_path)
    assert json.loads((tmp_path / "merged" / "tokenizer.json").read_text())["truncation"] is None


def test_a_model_that_takes_no_plain_texts_is_left_to_the_user(folder_of, tmp_path):
    auto = transformers.AutoModelForMultipleChoice
    attached(folder_of("bert"), tmp_path / "saved", LoRA(2), auto, ["classifier"])
    with pytest.raises(SimplextuneError, match=r"BertForMultipleChoice.*call merge\(\)"):
        export(tmp_path / "saved", "merged", tmp_path / "out")


def test_the_names_of_an_adapters_labels_are_exported(folder_of, tmp_path):
    names = {0: "billing", 1: "login", 2: "bug"}
    saved = tmp_path / "saved"
    attached(folder_of("bert"), saved, LoRA(2), CLASSIFIER, "classifier", id2label=names)
    export(saved, "merged", tmp_path / "out")
    assert CLASSIFIER.from_pretrained(tmp_path / "out").config.id2label == names


def test_a_prefix_under_a_sliding_window_is_not_given_to_peft(tmp_path):
    window = {"use_sliding_window": True, "sliding_window": 6, "max_window_layers": 0}
    backbone = tiny.save("qwen3", tmp_path / "backbone", **window)
    attached(backbone, tmp_path / "saved", Prefix(3, shift_positions=True, hidden_size=4), CAUSAL)
    with pytest.raises(SimplextuneError, match=r"sliding_window=6.*bundle"):
        export(tmp_path / "saved", "peft", tmp_path / "out")
