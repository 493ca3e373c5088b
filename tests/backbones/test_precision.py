"""Mixed precision against float32. The tests force it on, whatever the processor."""

import os

import pytest
import tiny
import torch

from simplextune import LoRA, Prefix, Recipe, TextClassifier
from simplextune.backbones import precision
from simplextune.tasks import HeadSettings
from simplextune.training.model import Model

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="no oneDNN")


@pytest.fixture
def on_any_processor(monkeypatch):
    monkeypatch.setattr(precision, "HAS_BFLOAT16", True)
    monkeypatch.setattr(precision, "NARROWEST_MODEL", 0)


def embeddings_and_gradient(backbone):
    adapters = [LoRA(2, targets="all"), Prefix(3, hidden_size=8)]
    head = HeadSettings(outputs=2, n_vertices=3, pooling="mean")
    model = Model(backbone, adapters, 3, head, torch.Generator().manual_seed(0))
    tiny.randomise(model)
    embeddings = model.embed([(x,) for x in backbone.tokenize(tiny.task(6)[0], 20)[0]])
    (embeddings * torch.arange(embeddings.shape[-1]).cos()).sum().backward()
    gradients = [x.grad.flatten() for part in model.parts for x in part.parameters()]
    return embeddings, torch.cat(gradients)


@pytest.mark.parametrize("family", tiny.PREFIX_FAMILIES)
def test_outputs_and_gradients_are_close_to_float32s(family, backbone_of, on_any_processor):
    plain = backbone_of(family)
    mixed = embeddings_and_gradient(plain.with_mixed_precision())
    for found, expected in zip(mixed, embeddings_and_gradient(plain), strict=True):
        assert found.dtype == torch.float32
        assert 0 < (found - expected).norm() < 0.1 * expected.norm()


@pytest.mark.parametrize("adapter", ["lora", "prefix", "bottleneck", "unipelt", "full"])
def test_a_fit_differs_little_and_predicts_in_float32(adapter, backbone_of, on_any_processor):
    texts, labels = tiny.task(18)
    mixed, plain = (
        TextClassifier(
            backbone_of("bert"), adapter=adapter, recipe=Recipe.auto(mixed_precision=x, max_steps=2)
        ).fit(texts, labels)
        for x in (True, False)
    )
    assert 0 < abs(mixed.predict_proba(texts) - plain.predict_proba(texts)).mean() < 0.05
    assert mixed.embed(texts[:1])[0] == pytest.approx(mixed.embed(texts)[0], abs=1e-5)


def test_a_processor_without_the_instructions_stays_in_float32(backbone_of, monkeypatch):
    monkeypatch.setattr(precision, "HAS_BFLOAT16", False)
    monkeypatch.setattr(precision, "NARROWEST_MODEL", 0)
    monkeypatch.setattr(os, "environ", {})
    assert backbone_of("bert").with_mixed_precision() is backbone_of("bert")
    assert os.environ == {}
