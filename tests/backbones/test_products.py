import os
import runpy

import pytest
import tiny
import torch
from torch.nn import functional

from simplextune import TextClassifier
from simplextune.backbones import products
from simplextune.backbones.checkpoints import locate
from simplextune.backbones.loading import load_backbone
from simplextune.backbones.products import HAS_ONEDNN, GatedLowRank, batched_product, linear

pytestmark = pytest.mark.skipif(not HAS_ONEDNN, reason="the plain path is the only one here")


@pytest.fixture(autouse=True)
def onednn_on_any_processor(monkeypatch):
    monkeypatch.setattr(products, "PREFERS_ONEDNN", True)


def drawn(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).requires_grad_() for shape in shapes]


def assert_same_values_and_gradients(found, expected, inputs):
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    pull = torch.randn(expected.shape[::-1]).permute(*range(expected.ndim)[::-1])  # not contiguous
    ours, plain = (torch.autograd.grad(each, inputs, pull) for each in (found, expected))
    torch.testing.assert_close(ours, plain, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("rows", [1, 7])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_frozen_layer_equals_pytorchs_and_keeps_no_input(rows, transposed):
    states, weight, bias = drawn((1, rows, 5), (5, 9) if transposed else (9, 5), (9,))
    weight, bias = (weight.T if transposed else weight).detach(), bias.detach()
    found = linear(states, weight, bias)
    assert found.grad_fn.saved_tensors == ()
    assert_same_values_and_gradients(found, functional.linear(states, weight, bias), [states])


@pytest.mark.parametrize(("rows", "rank"), [(1, 1), (7, 1), (7, 6)])
def test_the_fused_low_rank_step_equals_its_formula(rows, rank):
    inputs = output, states, down, up = drawn((1, rows, 9), (1, rows, 5), (rank, 5), (rank, 9))
    gates = torch.rand(rows, rank)
    found = GatedLowRank.apply(output, states, down, up, gates)
    assert_same_values_and_gradients(found, output + (states @ down.T * gates) @ up, inputs)


@pytest.mark.parametrize("length", [1, 4])
@pytest.mark.parametrize("sides", [1, 2])
@pytest.mark.parametrize("onednn", [False, True])
def test_a_batched_product_equals_pytorchs(length, sides, onednn, monkeypatch):
    monkeypatch.setattr(products, "PREFERS_ONEDNN", onednn)
    inputs = states, weights = drawn((3, sides, length, 5), (3, 2, 5, 9))
    assert_same_values_and_gradients(batched_product(states, weights), states @ weights, inputs)


def test_a_whole_fit_is_the_same_with_either_library(backbone_of, monkeypatch):
    texts, labels = tiny.task(12)

    def probabilities():
        model = TextClassifier(
            backbone_of("bert"), adapter="lora+prefix", recipe="paper", max_epochs=2
        )
        return model.fit(texts, labels).predict_proba(texts)

    with_onednn = probabilities()
    monkeypatch.setattr(products, "PREFERS_ONEDNN", False)
    assert with_onednn == pytest.approx(probabilities(), abs=1e-4)


def test_only_loading_a_backbone_sets_the_cache_sizes(folder_of, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    capabilities = {"cpu_name": "AMD EPYC", "avx512_f": True}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities, raising=False)
    assert runpy.run_path(products.__file__)["PREFERS_ONEDNN"]
    assert os.environ == {}
    load_backbone(locate(folder_of("bert")))
    assert "ONEDNN_PRIMITIVE_CACHE_CAPACITY" in os.environ
