"""Exports in transformers' text-classification pipeline: the model's answers, or an error."""

import pytest
import torch
import transformers
from export import served
from export.served import CLASSIFIER, TEXTS, close

from simplextune import Prefix, SimplextuneError, TextRegressor, load
from simplextune.export import export

pytestmark = pytest.mark.filterwarnings("ignore::simplextune.errors.SimplextuneWarning")

POOLER = {"pooling": "pooler", "head": "linear"}


def assert_pipeline_matches(saved, folder, rows=TEXTS):
    model = served.truncating(saved)
    classify = transformers.pipeline("text-classification", str(folder), truncation=True, device=-1)
    inputs = [x if isinstance(x, str) else {"text": x[0], "text_pair": x[1]} for x in rows]
    found = [{x["label"]: x["score"] for x in row} for row in classify(inputs, top_k=None)]
    labels = model.task_.labels or ["value"]
    close([[row[label] for label in labels] for row in found], model.assess(rows).scores, 1e-4)


@pytest.mark.parametrize(
    ("family", "recipe", "arguments"),
    [
        ("bert", POOLER, {"data": served.PAIR_DATA}),
        ("bert", {"pooling": "first", "head": "mlp"}, {"data": served.SET_DATA}),
        ("roberta", POOLER, {"data": served.NUMBER_DATA, "kind": TextRegressor}),
        ("xlm-roberta", {"pooling": "first", "head": "linear"}, {"max_length": 8}),
    ],
)
def test_a_merged_head_on_the_first_token_runs(
    family, recipe, arguments, fitted, folder_of, tmp_path
):
    saved = fitted(folder_of(family), recipe=recipe, **arguments)
    assert "It runs in transformers.pipeline" in " ".join(export(saved, "merged", tmp_path))
    assert_pipeline_matches(saved, tmp_path, served.PAIRS if load(saved).manifest_.pairs else TEXTS)


def test_a_merged_checkpoint_without_a_head_raises_and_can_still_get_a_new_one(plain, tmp_path):
    export(plain, "merged", tmp_path)
    with pytest.raises(
        ValueError, match=r"no classifier for a pipeline\. Export with --to pipeline"
    ):
        transformers.pipeline("text-classification", str(tmp_path), device=-1)("owl")
    model = CLASSIFIER.from_pretrained(tmp_path, num_labels=4)
    assert model(torch.tensor([[0, 7, 2]])).logits.shape == (1, 4)


def test_the_default_head_runs_with_its_prompt_case_and_length(fitted, sentence_encoder, tmp_path):
    saved = fitted(sentence_encoder)
    export(saved, "pipeline", tmp_path)
    assert_pipeline_matches(saved, tmp_path)


def test_the_manuals_example_runs(plain, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    export(plain, "pipeline", "tickets-pipeline")
    exec(served.PIPELINE_EXAMPLE, {})
    expected = load(plain).predict(["I was billed twice"])[0]
    assert capsys.readouterr().out.startswith(f"[{{'label': '{expected}'")


def test_the_mean_layer_allows_for_the_gain_of_the_last_layer_norm(fitted, folder_of, tmp_path):
    backbone = transformers.AutoModel.from_pretrained(folder_of("roberta"))
    backbone.encoder.layer[-1].output.LayerNorm.weight.data = torch.linspace(-1.3, 2, 32)
    backbone.save_pretrained(tmp_path / "backbone")
    transformers.AutoTokenizer.from_pretrained(folder_of("roberta")).save_pretrained(
        tmp_path / "backbone"
    )
    saved = fitted(str(tmp_path / "backbone"))
    export(saved, "pipeline", tmp_path / "out")
    assert_pipeline_matches(saved, tmp_path / "out")


@pytest.mark.parametrize(
    ("family", "arguments", "reason"),
    [
        ("mpnet", {}, "a mpnet model"),
        ("bert", {"recipe": {"pooling": "max"}}, 'on "max" pooling'),
        ("bert", {"data": served.PAIR_DATA}, "each text of a pair"),
        ("bert", {"adapter": Prefix(2, hidden_size=None)}, "no weights to be merged"),
    ],
)
def test_what_the_stock_class_cannot_compute_is_refused(
    family, arguments, reason, fitted, folder_of, tmp_path
):
    with pytest.raises(SimplextuneError, match=reason):
        export(fitted(folder_of(family), **arguments), "pipeline", tmp_path)
    assert not list(tmp_path.iterdir())
