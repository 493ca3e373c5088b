import pytest
import torch
from torch.nn import functional

from simplextune.backbones.products import HAS_ONEDNN, GatedLowRank, batched_product, linear

pytestmark = pytest.mark.skipif(not HAS_ONEDNN, reason="the plain path is the only one here")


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
def test_a_batched_product_equals_pytorchs(length, sides):
    inputs = states, weights = drawn((3, sides, length, 5), (3, 2, 5, 9))
    assert_same_values_and_gradients(batched_product(states, weights), states @ weights, inputs)
