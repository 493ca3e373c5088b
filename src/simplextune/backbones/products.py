"""Matrix products, by the fastest library that PyTorch ships for the processor."""

import os
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

HAS_ONEDNN = torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")
# PyTorch sends float32 products to MKL, which does not use an AMD processor's AVX-512. oneDNN does.
# Without AVX-512, MKL is the faster of the two.
_PROCESSOR: Any = getattr(torch.cpu, "get_capabilities", dict)()
PREFERS_ONEDNN = bool(
    HAS_ONEDNN and "AMD" in _PROCESSOR.get("cpu_name", "") and _PROCESSOR.get("avx512_f")
)


def limit_onednn_caches() -> None:
    """Shrink oneDNN's two kernel caches. Call this before its first use, when it sizes them.

    Each pack has a new shape, so at their default sizes they grow by hundreds of megabytes in a
    fit. Only environment variables can set the sizes.
    """
    if PREFERS_ONEDNN:
        os.environ.setdefault("LRU_CACHE_CAPACITY", "64")
        os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")


def _is_cpu_float32(states: Tensor) -> bool:
    return states.is_cpu and states.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


def suits_onednn(states: Tensor) -> bool:
    """Whether oneDNN takes this tensor. `torch.backends.mkldnn.enabled = False` switches it off."""
    return PREFERS_ONEDNN and bool(torch.backends.mkldnn.enabled) and _is_cpu_float32(states)


def _product(states: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x W^T + b. W may be a transposed view, at no cost."""
    return torch.ops.mkldnn._linear_pointwise.default(states, weight, bias, "none", [], "")


def _outer(thin: Tensor, wide: Tensor) -> Tensor:
    """thin^T wide: the sum over all rows of their outer products."""
    return _product(thin.flatten(0, -2).T.contiguous(), wide.flatten(0, -2).contiguous().T)


class _Frozen(torch.autograd.Function):
    """x W^T + b for a frozen W and b. The backward pass needs nothing of x."""

    @staticmethod
    def forward(context: Any, states: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.weight = weight
        return _product(states, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _product(gradient, context.weight.T), None, None


def linear(states: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`functional.linear`, faster where the layer is frozen."""
    if weight.requires_grad or not suits_onednn(states):
        return functional.linear(states, weight, bias)
    return (_Frozen.apply if states.requires_grad else _product)(states, weight, bias)


class GatedLowRank(torch.autograd.Function):
    """output + ((x A^T) * gates) B, for A (k, inputs), B (k, outputs) and constant gates."""

    @staticmethod
    def forward(
        context: Any, output: Tensor, states: Tensor, down: Tensor, up: Tensor, gates: Tensor
    ) -> Tensor:
        hidden = _product(states, down).mul_(gates)
        context.save_for_backward(states, hidden, down, up, gates)
        return torch.ops.mkldnn._linear_pointwise.binary(hidden, output, up.T, None, "add")

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        states, hidden, down, up, gates = context.saved_tensors
        inner = _product(gradient, up).mul_(gates)
        to_states = _product(inner, down.T) if context.needs_input_grad[1] else None
        return gradient, to_states, _outer(inner, states), _outer(hidden, gradient), None


def _each_product(states: Tensor, weights: Tensor) -> Tensor:
    """states[i] @ weights[i] for every i."""
    # NumPy asks for huge pages. With small pages, the page faults cost more than the product.
    shape = (*states.shape[:2], weights.shape[2])
    products = torch.from_numpy(np.empty(shape, np.float32))
    if not suits_onednn(weights):
        return torch.bmm(states, weights, out=products)
    for product, rows, weight in zip(products, states, weights, strict=True):
        product.copy_(_product(rows.contiguous(), weight.T))
    return products


class _Batched(torch.autograd.Function):
    """A batched product whose two sides are both trained."""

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
    """`states @ weights`, for a few large matrices, (*batch, inputs, outputs)."""
    if not _is_cpu_float32(weights):
        return states @ weights
    batch = weights.shape[:-2]
    states = states.expand(*batch, -1, -1).flatten(0, -3)
    return _Batched.apply(states, weights.flatten(0, -3)).unflatten(0, batch)
