import numpy as np
import pytest
import tiny
import torch
from numpy.testing import assert_allclose

from simplextune import TextClassifier, TextGenerator, load
from simplextune.backbones.checkpoints import locate
from simplextune.backbones.loading import load_backbone

pytestmark = pytest.mark.gpu

X, Y = tiny.task(24)
LEARN = {"adapter": "lora+prefix", "max_epochs": 6, "learning_rate": 0.01, "device": "cuda"}


@pytest.mark.parametrize("recipe", ["auto", "paper"])
@pytest.mark.parametrize("family", ["bert", "mpnet", "modernbert", "llama", "t5"])
def test_a_classifier_trained_on_cuda_answers_the_same_on_the_cpu(
    folder_of, tmp_path, family, recipe
):
    model = TextClassifier(folder_of(family), recipe=recipe, **LEARN).fit(X, Y)
    model.save(tmp_path)
    assert model.history_[-1]["loss"] < model.history_[0]["loss"]
    for point in ("centroid", "ensemble"):
        expected = load(tmp_path, device="cpu").predict_proba(X, point=point)
        assert_allclose(model.predict_proba(X, point=point), expected, atol=1e-3)


@pytest.mark.parametrize("family", ["gpt2", "t5"])
def test_a_generator_trained_on_cuda_writes_the_same_on_the_cpu(folder_of, tmp_path, family):
    model = TextGenerator(folder_of(family), num_beams=2, **LEARN).fit(X, Y)
    model.save(tmp_path)
    on_cpu = load(tmp_path, device="cpu")
    assert model.score(X, Y) == pytest.approx(on_cpu.score(X, Y), abs=1e-3)
    assert model.predict(X) == on_cpu.predict(X)


@pytest.mark.pretrained
def test_a_real_backbone_still_takes_a_prefix_where_products_are_in_tf32(tf32):
    assert load_backbone(locate("google-bert/bert-base-cased"), "cuda").family is not None


def test_a_seed_fixes_a_fit_on_cuda_and_leaves_its_generator_alone(folder_of):
    def fit():
        torch.rand(3, device="cuda")
        before = torch.cuda.get_rng_state()
        model = TextClassifier(folder_of("bert"), recipe="paper", **LEARN).fit(X, Y)
        assert torch.equal(torch.cuda.get_rng_state(), before)
        return [epoch["loss"] for epoch in model.history_]

    assert np.allclose(fit(), fit(), atol=1e-3)
