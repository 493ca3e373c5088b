"""Mixed precision on the CPU: matrix products in bfloat16, and everything else in float32."""

import os
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.weak import WeakTensorKeyDictionary
from transformers.pytorch_utils import Conv1D

_PROCESSOR: Any = getattr(torch.cpu, "get_capabilities", dict)()
# Without these instructions, a product in bfloat16 is far slower than in float32.
HAS_BFLOAT16 = bool(_PROCESSOR.get("avx512_bf16") or _PROCESSOR.get("amx_bf16"))
# In a narrower model, the conversions cost more than the products save.
NARROWEST_MODEL = 256


def gains_from_bfloat16(model: Any, width: int) -> bool:
    """Whether mixed precision makes this model faster on this machine."""
    has_kernels = HAS_BFLOAT16 and torch.backends.mkldnn.is_available()
    is_plain = model.device.type == "cpu" and model.dtype == torch.float32
    return has_kernels and is_plain and width >= NARROWEST_MODEL


class Bfloat16Weights:
    """Copies of frozen weights in bfloat16. Autocast alone would convert them in every pass."""

    def __init__(self) -> None:
        self.copies = WeakTensorKeyDictionary()
        # oneDNN caches a kernel for each input shape, and packed batches rarely repeat a shape. At
        # their default sizes the caches grow by hundreds of megabytes. Only these environment
        # variables can limit them.
        os.environ.setdefault("LRU_CACHE_CAPACITY", "64")
        os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")

    def linear(self, layer: Any, states: Tensor) -> Tensor:
        """The forward pass of an `nn.Linear` or a `Conv1D`."""
        weight = layer.weight
        if torch.is_autocast_enabled("cpu") and not weight.requires_grad:
            if weight not in self.copies:
                self.copies[weight] = weight.bfloat16()
            weight = self.copies[weight]
        weight = weight.T if isinstance(layer, Conv1D) else weight
        return functional.linear(states, weight, layer.bias)
