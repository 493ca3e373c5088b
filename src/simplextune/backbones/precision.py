"""Cheaper products with frozen weights on the CPU, for a fit: in bfloat16, or else in int8.

The adapters, their gradients and everything between the products stay in float32.
"""

import os
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional
from torch.utils.weak import WeakTensorKeyDictionary
from transformers.pytorch_utils import Conv1D

_PROCESSOR: Any = getattr(torch.cpu, "get_capabilities", dict)()
# Without these instructions, a product in that precision is far slower than in float32.
HAS_BFLOAT16 = bool(_PROCESSOR.get("avx512_bf16") or _PROCESSOR.get("amx_bf16"))
HAS_INT8 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
# In a narrower model, the conversions cost more than the products save.
NARROWEST_MODEL = 256

_TINY = 1e-30
# A float32 between 2^23 and 2^24 is a whole number, whose lowest byte is that of its bits.
_WHOLE = 2.0**23 + 256


class Precision:
    """How a backbone's frozen linear layers multiply. It keeps a converted copy of each weight."""

    def __init__(self) -> None:
        self.copies = WeakTensorKeyDictionary()

    def scope(self) -> AbstractContextManager:
        """What a whole forward pass runs in."""
        return nullcontext()

    def linear(self, layer: Any, states: Tensor) -> Tensor:
        """The forward pass of an `nn.Linear` or a `Conv1D`."""
        if any(each.requires_grad for each in layer.parameters(recurse=False)):
            return functional.linear(states, _matrix(layer), layer.bias)
        return self.frozen_linear(layer, states)

    def frozen_linear(self, layer: Any, states: Tensor) -> Tensor:
        raise NotImplementedError


def float32_products(device: torch.device) -> str:
    """What torch may round the factors of a float32 product to: "float32", "tf32" or "bf16".

    A program decides this for its whole process, as with `torch.set_float32_matmul_precision`.
    """
    backend: Any = {"cpu": torch.backends.mkldnn, "cuda": torch.backends.cuda}.get(device.type)
    setting = backend and backend.matmul.fp32_precision
    return setting if setting in ("tf32", "bf16") else "float32"


def fastest_precision(model: Any, width: int) -> Precision | None:
    """What makes this model faster than float32 on this machine, if anything does."""
    is_plain = model.device.type == "cpu" and model.dtype == torch.float32
    has_kernels = (HAS_BFLOAT16 or HAS_INT8) and torch.backends.mkldnn.is_available()
    if not (is_plain and has_kernels and width >= NARROWEST_MODEL):
        return None
    # oneDNN caches a kernel for each input shape, and packed batches rarely repeat a shape. At
    # their default sizes the caches grow by hundreds of megabytes. Only these environment
    # variables can limit them.
    os.environ.setdefault("LRU_CACHE_CAPACITY", "64")
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
    return Bfloat16() if HAS_BFLOAT16 else Int8() if int8_is_exact() else None


def _matrix(layer: Any) -> Tensor:
    """A layer's weights as (outputs, inputs)."""
    return layer.weight.T if isinstance(layer, Conv1D) else layer.weight


class Bfloat16(Precision):
    """Autocast, which on its own would convert the weights again in every pass."""

    def scope(self) -> AbstractContextManager:
        return torch.autocast("cpu", torch.bfloat16)

    def frozen_linear(self, layer: Any, states: Tensor) -> Tensor:
        if layer.weight not in self.copies:
            self.copies[layer.weight] = _matrix(layer).bfloat16()
        return functional.linear(states, self.copies[layer.weight], layer.bias)


class Int8(Precision):
    """Products of 8-bit integers, in the forward pass and in the backward pass."""

    def frozen_linear(self, layer: Any, states: Tensor) -> Tensor:
        return _Int8Linear.apply(states, layer, self.copies.setdefault(layer.weight, {}))


class _Int8Linear(torch.autograd.Function):
    """`copies` holds the layer's `Int8Matrix` for each pass, from when it is first needed."""

    @staticmethod
    def forward(context: Any, states: Tensor, layer: Any, copies: dict) -> Tensor:
        context.layer, context.copies = layer, copies
        if "forward" not in copies:
            copies["forward"] = Int8Matrix(_matrix(layer), states, centred=True)
        return copies["forward"].times(states, layer.bias)

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        copies = context.copies
        if "backward" not in copies:
            # Gradients shrink as training goes on, so their first mean says nothing of later ones.
            copies["backward"] = Int8Matrix(_matrix(context.layer).T, gradient, centred=False)
        return copies["backward"].times(gradient, None), None, None


class Int8Matrix:
    """A matrix (outputs, inputs) in int8, packed once for oneDNN.

    Each row of the input has a scale of its own, so nothing is clipped, and no row depends on its
    batch. A few of an encoder's features are far larger than the rest, and would leave those no
    precision. So each feature's mean in `sample` is multiplied in float32, and half of the
    difference in their spreads moves into the weights, as in SmoothQuant.
    """

    def __init__(self, matrix: Tensor, sample: Tensor, centred: bool) -> None:
        sample = sample.reshape(-1, sample.shape[-1])
        mean = sample.mean(dim=0) * centred
        smoothing = (_feature_sizes(sample - mean) / _feature_sizes(matrix)).sqrt()
        self.gain, self.shift, self.offset = 1 / smoothing, -mean / smoothing, matrix @ mean
        # The code for 0. An activation function's outputs need few codes under it.
        smooth = torch.addcmul(self.shift, sample, self.gain)
        below, above = -smooth.amin(dim=1).sum(), smooth.amax(dim=1).sum()
        self.zero = int((255 * below / (below + above)).nan_to_num(128).clamp(24, 231))
        codes, self.scales = quantize_rows(matrix * smoothing)
        self.packed = torch.ops.onednn.qlinear_prepack(codes.contiguous(), None)

    def times(self, inputs: Tensor, bias: Tensor | None) -> Tensor:
        """`inputs @ matrix.T + bias`."""
        rows = torch.addcmul(self.shift, inputs, self.gain).contiguous()
        low, high = rows.amin(dim=-1, keepdim=True), rows.amax(dim=-1, keepdim=True)
        step = torch.maximum(low / -self.zero, high / (255 - self.zero)).clamp_(min=_TINY)
        # This rounds, and is several times faster than a conversion from float32.
        codes = rows.mul_(1 / step).add_(_WHOLE + self.zero).view(torch.int32).to(torch.uint8)
        output = _product(codes, self.zero, self.packed, self.scales)
        offset = self.offset if bias is None else self.offset + bias
        return torch.addcmul(offset, output, step, out=output)


def _feature_sizes(rows: Tensor) -> Tensor:
    """Each column's length against the median one. A quiet feature may not stay so."""
    rows = rows / rows.abs().max().clamp(min=_TINY)
    sizes = rows.square().sum(dim=0).sqrt() + 1e-6
    return (sizes / sizes.median()).clamp(0.5, 1000)


def quantize_rows(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """int8 codes, and a scale for each row, of a matrix (outputs, inputs).

    An x86 processor without VNNI adds the products of inputs 2i and 2i + 1 in 16 bits, which
    overflow unless those two codes add up to 128 at most. Bounding that sum loses less precision
    than the usual remedy of 7-bit codes.
    """
    pair_sums = matrix[:, :-1:2] + matrix[:, 1::2]
    peaks = torch.cat([matrix, pair_sums], dim=1).abs_().amax(dim=1)
    scales = peaks.clamp_(min=_TINY) / 127
    return (matrix / scales[:, None]).round_().to(torch.int8), scales


def _product(codes: Tensor, zero: int, packed: Tensor, scales: Tensor) -> Tensor:
    """(codes - zero) @ weights.T * scales. PyTorch's compiler uses this operator for int8."""
    zeros = torch.zeros(len(scales), dtype=torch.int64)
    return torch.ops.onednn.qlinear_pointwise(
        codes, 1.0, zero, packed, scales, zeros, None, 1.0, 0, torch.float32, "none", [], ""
    )


@cache
def int8_is_exact() -> bool:
    """Whether this build of PyTorch has the operators, and they add the largest codes exactly."""
    pairs = torch.tensor([[127, 1], [-1, -127], [64, 64], [127, -127]], dtype=torch.int8)
    weights, codes = pairs.repeat(16, 128), torch.full((1, 64, 256), 255, dtype=torch.uint8)
    try:
        packed = torch.ops.onednn.qlinear_prepack(weights, None)
        found = _product(codes, 24, packed, torch.ones(len(weights)))
    except (AttributeError, RuntimeError):
        return False
    return torch.equal(found, (codes.float() - 24) @ weights.float().T)
