"""A batched matrix product that is faster on the CPU when its result is large.

The result is allocated by NumPy, which requests huge pages from the operating system. PyTorch's
allocator uses ordinary pages, whose page faults take longer than the multiplication.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor


def _each_product(states: Tensor, weights: Tensor) -> Tensor:
    """states[i] @ weights[i] for every i."""
    shape = (*states.shape[:2], weights.shape[2])
    return torch.bmm(states, weights, out=torch.from_numpy(np.empty(shape, np.float32)))


class _Batched(torch.autograd.Function):
    """`_each_product` with gradients for both factors, since `out=` does not support autograd."""

    @staticmethod
    def forward(context: Any, states: Tensor, weights: Tensor) -> Tensor:
        context.save_for_backward(states, weights)
        return _each_product(states, weights)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        states, weights = context.saved_tensors
        gradient = gradient.contiguous()
        return _each_product(gradient, weights.mT), _each_product(states.mT, gradient)


def batched_product(states: Tensor, weights: Tensor) -> Tensor:
    """`states @ weights`, where `weights` is a few large matrices, (*batch, inputs, outputs)."""
    if not weights.is_cpu or weights.dtype != torch.float32 or torch.is_autocast_enabled("cpu"):
        return states @ weights
    batch = weights.shape[:-2]
    states = states.expand(*batch, -1, -1).flatten(0, -3)
    return _Batched.apply(states, weights.flatten(0, -3)).unflatten(0, batch)
