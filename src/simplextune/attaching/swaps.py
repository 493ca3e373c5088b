"""Reversible changes to a model: untied weights, a head of another size, and no compiled wrappers.

`torch.compile`'s wrapper keeps a module as its child `_orig_mod`, which shows in every path below
it. Adapters use the paths of the plain model, so that one saved from either loads into the other.
"""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig

from simplextune.adapters.base import owner_of, parameters_named

Change = tuple[Any, str, Any]  # an object, the name of one of its attributes, and a new value


class Swap:
    """New values for some attributes. Each `toggle` exchanges them with the current ones."""

    def __init__(self, changes: Iterable[Change] = ()) -> None:
        self.changes = list(changes)

    def toggle(self) -> None:
        current = [(owner, name, getattr(owner, name)) for owner, name, _ in self.changes]
        for (owner, name, new), (_, _, old) in zip(self.changes, current, strict=True):
            setattr(owner, name, moved_like(new, old) if isinstance(new, Tensor) else new)
        self.changes = current


def moved_like(tensor: Tensor, model_tensor: Tensor) -> Tensor:
    """Give `tensor` the device and dtype of `model_tensor`, in case the model has been moved."""
    tensor.data = tensor.data.to(model_tensor)
    return tensor


def untie_weights(model: nn.Module) -> Swap:
    """The changes that turn off weight tying in the config, if a merge has untied some weights.

    A config ties all of a model's shared weights or none, so those still tied get their own copies.
    """
    changes: list[Change] = []
    seen: set[nn.Module] = set()
    for outer in model.modules():
        if outer in seen or not (ties := vars(outer).get("all_tied_weights_keys")):
            continue
        seen.update(outer.modules())
        tensors = outer.state_dict(keep_vars=True)
        if all(tensors.get(name) is tensors.get(source) for name, source in ties.items()):
            continue
        for each in outer.modules():
            if "all_tied_weights_keys" in vars(each):
                changes.append((each, "all_tied_weights_keys", {}))
                if getattr(each.config, "tie_word_embeddings", False):
                    changes.append((each.config, "tie_word_embeddings", False))
        first_names, tied = dict(outer.named_parameters()), {*ties, *ties.values()}
        for name, parameter in parameters_named(outer).items():
            if name in tied and name not in first_names:
                changes.append((*owner_of(outer, name), _frozen(parameter.detach().clone())))
    return Swap(changes)


def resize_head(model: nn.Module, saved: Mapping[str, Tensor], labels: Sequence[str]) -> Swap:
    """The changes that resize a model's last layer, and set its labels, to match a saved head."""
    config: Any = getattr(model, "config", None)
    classes = config.num_labels if isinstance(config, PreTrainedConfig) else None
    linear = {path: each for path, each in model.named_modules() if isinstance(each, nn.Linear)}
    vocabulary = getattr(model, "get_output_embeddings", lambda: None)()
    heads = [path for path, layer in linear.items() if layer.out_features == classes]
    for path in heads[-1:] or list(linear)[-1:]:
        layer, weight = linear[path], saved.get(f"{path}.weight".lstrip("."))
        if weight is None or weight.ndim != 2 or layer is vocabulary:
            continue
        size, changes = len(weight), list[Change]()
        if resized := size != layer.out_features:
            changes.append((layer, "out_features", size))
            for name, old in layer.named_parameters(recurse=False):
                changes.append((layer, name, _frozen(old.new_zeros(size, *old.shape[1:]))))
        if heads and (resized or len(labels) == size):
            names = labels if len(labels) == size else default_labels(size)
            changes.append((config, "id2label", dict(enumerate(names))))
            changes.append((config, "label2id", {name: i for i, name in enumerate(names)}))
        if heads and resized:
            changes += [(x, "num_labels", size) for x in model.modules() if "num_labels" in vars(x)]
            if hasattr(config, "problem_type"):  # inferred again from the next labels
                changes.append((config, "problem_type", None))
        return Swap(changes)
    return Swap()


def default_labels(classes: int) -> list[str]:
    """The names that transformers gives to classes that have none."""
    return [f"LABEL_{index}" for index in range(classes)]


def _frozen(tensor: Tensor) -> nn.Parameter:
    return nn.Parameter(tensor, requires_grad=False)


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
