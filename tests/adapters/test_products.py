import pytest
import torch

from simplextune.adapters.prefix import batched_product


@pytest.mark.parametrize("length", [1, 4])
@pytest.mark.parametrize("sides", [1, 2])
def test_a_batched_product_equals_pytorchs(length, sides):
    generator = torch.Generator().manual_seed(0)
    shapes = (3, sides, length, 5), (3, 2, 5, 9)
    inputs = [torch.randn(shape, generator=generator).requires_grad_() for shape in shapes]
    found, expected = batched_product(*inputs), torch.matmul(*inputs)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    pull = torch.randn(expected.shape[::-1]).permute(*range(expected.ndim)[::-1])  # not contiguous
    ours, plain = (torch.autograd.grad(each, inputs, pull) for each in (found, expected))
    torch.testing.assert_close(ours, plain, atol=1e-4, rtol=1e-4)
