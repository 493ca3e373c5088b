"""Mixed precision against float32. The tests force each kind on, whatever the processor."""

import os
from types import SimpleNamespace

import pytest
import tiny
import torch

from simplextune import LoRA, Prefix, Recipe, TextClassifier
from simplextune.backbones import precision
from simplextune.backbones.checkpoints import locate
from simplextune.backbones.loading import load_backbone
from simplextune.tasks import HeadSettings
from simplextune.training.model import Model, frozen_model

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="no oneDNN")


needs_int8 = pytest.mark.skipif(
    not (precision.HAS_INT8 and torch.backends.mkldnn.is_available()), reason="no AVX2"
)


@pytest.fixture(params=["bfloat16", pytest.param("int8", marks=needs_int8)])
def on_any_processor(request, monkeypatch):
    monkeypatch.setattr(precision, "HAS_BFLOAT16", request.param == "bfloat16")
    monkeypatch.setattr(precision, "NARROWEST_MODEL", 0)


@pytest.fixture
def only_int8(monkeypatch):
    monkeypatch.setattr(precision, "HAS_BFLOAT16", False)
    monkeypatch.setattr(precision, "NARROWEST_MODEL", 0)
    precision.int8_is_exact.cache_clear()
    yield
    precision.int8_is_exact.cache_clear()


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


def error(found, expected):
    """The largest of the rows' relative errors."""
    return ((found - expected).norm(dim=-1) / expected.norm(dim=-1)).max()


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


@needs_int8
@pytest.mark.parametrize("inputs", [64, 257, 1536])
@pytest.mark.parametrize("rows", [1, 7, 300])
def test_int8_does_not_overflow_on_the_largest_codes(inputs, rows):
    matrix, states = torch.ones(48, inputs), torch.ones(rows, inputs)
    found = precision.Int8Matrix(matrix, states, centred=False).times(states, None)
    assert error(found, states @ matrix.T) < 0.01


@needs_int8
def test_int8_keeps_small_features_beside_outliers():
    matrix, sample, states = normal(32, 256), normal(100, 256, seed=1), normal(50, 256, seed=2)
    matrix[:, 3] /= 100
    for each in (sample, states):
        each[:, 3] *= 100
        each[:, 7] += 200
    bias = -200 * matrix[:, 7]
    found = precision.Int8Matrix(matrix, sample, centred=True).times(states, bias)
    assert error(found, states @ matrix.T + bias) < 0.03


@needs_int8
@pytest.mark.parametrize("sample", [normal(9, 64), normal(1, 64), torch.zeros(3, 64)])
def test_int8_takes_rows_of_any_size_whatever_it_saw_first(sample):
    matrix, states = normal(32, 64, seed=1), normal(4, 64, seed=2)
    sizes = torch.tensor([[1e-20], [1e-6], [1], [1e6]])
    product = precision.Int8Matrix(matrix, sample, centred=False)
    found = product.times(states * sizes, None)
    assert error(found / sizes, states @ matrix.T) < 0.05
    assert torch.equal(product.times(states[2:3], None), found[2:3])
    assert not product.times(0 * states, None).any()
    assert product.times(states * torch.nan, None).isnan().all()


@pytest.mark.pretrained
@needs_int8
def test_int8_keeps_a_real_encoders_embeddings(only_int8):
    plain = load_backbone(locate("sentence-transformers/all-MiniLM-L6-v2"), "cpu")
    rows = [(x,) for x in plain.tokenize(tiny.task(12)[0], 32)[0]]
    head = HeadSettings(outputs=1, n_vertices=1, pooling="mean")
    found, expected = (
        frozen_model(each, head).infer(rows)[0] for each in (plain.with_mixed_precision(), plain)
    )
    assert 0 < error(found, expected) < 0.1


@pytest.mark.parametrize("fault", ["no oneDNN", "no operator", "no kernel", "wrong sums"])
def test_a_build_without_int8_stays_in_float32(fault, backbone_of, only_int8, monkeypatch):
    def refuse(*_):
        raise RuntimeError("could not create a primitive descriptor")

    product = precision._product
    changes = {
        "no oneDNN": (torch.backends.mkldnn, "is_available", lambda: False),
        "no operator": (torch.ops, "onednn", object()),
        "no kernel": (precision, "_product", refuse),
        "wrong sums": (precision, "_product", lambda *x: product(*x).clamp(max=2**15)),
    }
    monkeypatch.setattr(*changes[fault])
    assert backbone_of("bert").with_mixed_precision() is backbone_of("bert")


def test_a_gpu_stays_in_float32(only_int8):
    on_gpu = SimpleNamespace(device=torch.device("cuda"), dtype=torch.float32)
    assert precision.fastest_precision(on_gpu, 768) is None


def test_a_processor_such_as_arm_stays_in_float32(backbone_of, only_int8, monkeypatch):
    monkeypatch.setattr(precision, "HAS_INT8", False)
    monkeypatch.setattr(os, "environ", {})
    assert backbone_of("bert").with_mixed_precision() is backbone_of("bert")
    assert os.environ == {}
