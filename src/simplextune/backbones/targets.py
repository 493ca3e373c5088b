"""Find the layers that an adapter acts on, from roles such as "query" or from module names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor, nn

from simplextune.backbones.families import (
    LINEAR_LAYERS,
    QKV,
    ROLES,
    block_layers,
    family_of,
    find,
    matches,
    type_of,
)
from simplextune.errors import InputError


@dataclass(frozen=True)
class Target:
    """A layer to adapt. In a fused qkv matrix, `block` selects "query", "key" or "value"."""

    path: str
    block: str | None = None


def find_targets(model: nn.Module, names: str | Sequence[str]) -> list[Target]:
    """Resolve targets, in the model's order. A name that matches no layer is an error."""
    names = [names] if isinstance(names, str) else names
    if not names:
        raise InputError("targets is empty. Name at least one role or module.")
    found = dict.fromkeys(target for name in names for target in _resolve(model, name))
    order = {path: index for index, (path, _) in enumerate(model.named_modules())}
    for target in found:
        if is_bypassed(model, target.path):
            raise InputError(
                f"{target.path} cannot be adapted: its parent reads its weights without calling "
                "it, so an adapter there would be ignored. Name other layers as targets."
            )
    # If a whole fused qkv matrix is a target, drop the targets for its separate blocks.
    kept = [each for each in found if each.block is None or Target(each.path) not in found]
    return sorted(kept, key=lambda target: order[target.path])


def is_bypassed(model: nn.Module, path: str) -> bool:
    """Whether a layer's parent uses its parameters directly."""
    return isinstance(model.get_submodule(path.rpartition(".")[0]), nn.MultiheadAttention)


def _resolve(model: nn.Module, name: str) -> list[Target]:
    layers, block = {}, None
    if name == "all":
        layers = block_layers(model)
    elif name == "embedding" and hasattr(model, "get_input_embeddings") and not _is_static(model):
        table = getattr(model, "get_input_embeddings")().weight  # noqa: B009
        # An encoder-decoder shares one table between several modules.
        layers = {
            path: module
            for path, module in model.named_modules()
            if isinstance(module, nn.Embedding) and module.weight is table
        }
        if len(layers) > 1:
            layers = {path: each for path, each in layers.items() if not matches("shared", path)}
    elif name in ROLES[:-1] and (family := family_of(model)):
        layers = find(model, getattr(family, name))
        block = name if family.fused_qkv and name in QKV else None
    layers = layers or find(model, re.escape(name))
    paths = [path for path, layer in layers.items() if _is_adaptable(layer)]
    if not paths:
        _refuse_unsupported(model, layers)
        leaves = {path.rpartition(".")[2] for path in block_layers(model)}
        known = ["all", *(ROLES if family_of(model) else ()), *sorted(leaves - set(ROLES))]
        raise InputError(
            f'This {type_of(model)} model has no linear layer or embedding "{name}". '
            f"Choose targets from: {', '.join(known[:30])}."
        )
    return [Target(path, block) for path in paths]


def embedding_scale(layer: nn.Embedding) -> float | None:
    """The factor by which an embedding layer scales its output, or None if it does anything else.

    Gemma, BART and others scale their embeddings, in a subclass with an `embed_scale`.
    """
    if type(layer).forward is nn.Embedding.forward:
        return 1.0
    if "Scaled" not in type(layer).__name__ or len(layer._parameters) > 1:
        return None
    # Gemma keeps the scale twice: as a number, and as a buffer that may be on the meta device.
    scale = getattr(layer, "scalar_embed_scale", getattr(layer, "embed_scale", None))
    return None if scale is None else float(scale)


def _is_static(model: nn.Module) -> bool:
    """Whether a model averages rows of a table, as model2vec's and StaticEmbedding do."""
    has_table = any(isinstance(each, nn.EmbeddingBag) for each in model.modules())
    return has_table and not block_layers(model)


def _refuse_unsupported(model: nn.Module, layers: dict[str, nn.Module]) -> None:
    """Raise if the layers that a target names exist, but are of a type that LoRA cannot adapt."""
    if _is_static(model):
        raise InputError(
            f"This {type_of(model)} is a static embedding model: it averages the rows of an "
            "EmbeddingBag, and has no linear layer to adapt. Train its table directly."
        )
    for path, layer in layers.items():
        if isinstance(weight := getattr(layer, "weight", None), Tensor):
            quantised = "" if weight.is_floating_point() else " with quantised weights"
            raise InputError(
                f"{path} cannot be adapted: its type is {type(layer).__name__}{quantised}, and "
                "LoRA needs a linear layer or a plain embedding table. Name other layers as "
                "targets, or put this one in also_train."
            )


def _is_adaptable(layer: nn.Module) -> bool:
    if isinstance(layer, nn.Embedding):
        return embedding_scale(layer) is not None
    return isinstance(layer, LINEAR_LAYERS) and layer.weight.is_floating_point()
