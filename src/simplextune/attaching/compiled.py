"""Models that `torch.compile` has wrapped, whole or in part.

The wrapper keeps the module as its child `_orig_mod`, which shows in every path below it. Adapters
use the paths of the plain model, so that one saved from either loads into the other.
"""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn


def unwrap(module: nn.Module) -> nn.Module:
    """The module inside a `torch.compile` wrapper, or else the module itself."""
    inner = module._modules.get("_orig_mod")
    return module if inner is None else inner


def plain_name(name: str) -> str:
    """The path of a module or tensor in the uncompiled model."""
    return re.sub(r"(?<![^.])_orig_mod\.|\._orig_mod$", "", name)


@contextmanager
def uncompiled(model: nn.Module) -> Iterator[None]:
    """Take the wrappers off a model's submodules for the duration of the block."""
    wrapped = [
        (parent, name, child)
        for parent in model.modules()
        for name, child in parent._modules.items()
        if child is not None and unwrap(child) is not child
    ]
    for parent, name, child in wrapped:
        parent._modules[name] = unwrap(child)
    try:
        yield
    finally:
        for parent, name, child in wrapped:
            parent._modules[name] = child


def forget_traced_graphs() -> None:
    """Reset `torch.compile`'s cache, since compiled code ignores a layer's first new hook."""
    if "torch._dynamo" in sys.modules:  # or else nothing is compiled, and importing it is slow
        torch.compiler.reset()
