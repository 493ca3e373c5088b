"""Each format holds a bottleneck, UniPELT or full fine-tuning, or says why it cannot."""

import pytest
import tiny
import torch
import transformers
from export import served
from export.served import CLASSIFIER, TEXTS, attached, close

from simplextune import Bottleneck, SimplextuneError, TextClassifier, UniPELT, load
from simplextune.export import export

pytestmark = pytest.mark.filterwarnings("ignore::simplextune.errors.SimplextuneWarning")

UNIPELT = UniPELT(length=3, hidden_size=4, rank=2)


@pytest.fixture(scope="module")
def saved(folder_of, tmp_path_factory):
    """Classifiers trained at a rate so high that an export without their adapters would show."""
    root = tmp_path_factory.mktemp("baselines")
    for name, adapter in {"bottleneck": Bottleneck(4), "unipelt": UNIPELT, "full": "full"}.items():
        model = TextClassifier(folder_of("bert"), adapter=adapter, learning_rate=0.05, max_epochs=2)
        model.fit(*tiny.task(18)).save(root / name)
    return root


@pytest.mark.parametrize("name", ["bottleneck", "unipelt", "full"])
def test_a_bundle_holds_every_kind(name, saved, tmp_path):
    export(saved / name, "bundle", tmp_path)
    close(load(tmp_path).predict_proba(TEXTS), load(saved / name).predict_proba(TEXTS))


def test_full_fine_tuning_is_a_plain_checkpoint(saved, tmp_path):
    export(saved / "full", "merged", tmp_path)
    model = transformers.AutoModel.from_pretrained(tmp_path)
    found = served.scores_by_the_manual(model, tmp_path, TEXTS)
    close(found, served.truncating(saved / "full").predict_proba(TEXTS))


def test_a_template_keeps_the_words_that_full_fine_tuning_left_alone(masked_model, tmp_path):
    model = TextClassifier(masked_model, adapter="full", template="{text} is {mask}", max_epochs=1)
    model.fit(*tiny.task(12)).save(tmp_path / "model")
    export(tmp_path / "model", "merged", tmp_path / "out")
    ours, stock = map(
        transformers.AutoModelForMaskedLM.from_pretrained, (tmp_path / "out", masked_model)
    )
    assert torch.equal(ours.get_output_embeddings().weight, stock.get_output_embeddings().weight)
    assert not torch.equal(ours.get_input_embeddings().weight, stock.get_input_embeddings().weight)


@pytest.mark.parametrize(
    ("name", "to", "reason"),
    [
        ("bottleneck", "merged", "a layer that the stock model lacks"),
        ("bottleneck", "peft", "no bottleneck"),
        ("unipelt", "merged", "gates"),
        ("unipelt", "peft", "gates"),
        ("full", "peft", "Export to merged"),
    ],
)
def test_a_format_that_cannot_hold_a_kind_says_why(name, to, reason, saved, tmp_path):
    with pytest.raises(SimplextuneError, match=reason):
        export(saved / name, to, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_an_attached_unipelt_is_bundled_and_not_merged(folder_of, tmp_path):
    attached(folder_of("mpnet"), tmp_path / "adapter", UNIPELT, CLASSIFIER, ["classifier"])
    assert "Checked on" in export(tmp_path / "adapter", "bundle", tmp_path / "bundle")[-1]
    with pytest.raises(SimplextuneError, match="gates"):
        export(tmp_path / "adapter", "merged", tmp_path / "merged")
