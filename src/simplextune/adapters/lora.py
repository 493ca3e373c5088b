"""LoRA (Hu et al., 2021) as a simplex: h = W0 x + (alpha / r) sum_i a_i B_i A_i x."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Literal

import torch
from torch import Generator, Tensor, nn
from torch.nn import functional

from simplextune.adapters.base import Adapter, AdapterModule, Update, normal, zeros
from simplextune.backbones.context import ForwardContext
from simplextune.backbones.families import (
    FAMILIES,
    LINEAR_LAYERS,
    QKV,
    block_of,
    count_blocks,
    features_of,
    matches,
    type_of,
)
from simplextune.backbones.targets import Target, embedding_scale, find_targets, is_bypassed
from simplextune.errors import InputError
from simplextune.schema import Count, Positive, Share
from simplextune.simplex import mix

# Layers whose last operation adds a bias along axis 1, the channel axis.
_CHANNELS_FIRST = (nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.BatchNorm1d, nn.BatchNorm2d, nn.GroupNorm)


@dataclass(repr=False)
class LoRA(Adapter):
    """Low-rank updates of frozen matrices.

    Parameters
    ----------
    rank : int
        The rank r of each vertex. The centroid of n vertices has rank n * r.
    alpha : float, optional
        The update is scaled by alpha / r. By default alpha is r.
    targets : str or list of str
        Roles ("query", "key", "value", "attention_output", "feed_forward", "embedding"), "all"
        for every linear layer of the blocks, or the ends of module paths.
    dropout : float
        Dropout on the input of the low-rank branch.
    bias : {"none", "adapted", "all"}
        Which biases are trained too: none, those of the adapted layers, or all.
    last_blocks : int, optional
        Adapt only the targets in this many of the model's last blocks. The backward pass then ends
        there, and a fit computes the states of the blocks below only once.
    """

    kind: ClassVar[str] = "lora"
    rank: Count = 8
    _: KW_ONLY
    alpha: Positive | None = None
    targets: str | Sequence[str] = ("query", "value")
    dropout: Share = 0.0
    bias: Literal["none", "adapted", "all"] = "none"
    last_blocks: Count | None = None

    @property
    def scale(self) -> float:
        return (self.alpha or self.rank) / self.rank

    def build(
        self,
        model: nn.Module,
        context: ForwardContext,
        n_vertices: int,
        generator: Generator | None,
    ) -> list[AdapterModule]:
        targets = find_targets(model, self.targets)
        if self.last_blocks:
            first = max(count_blocks(model) - self.last_blocks, 0)
            targets = [each for each in targets if block_of(each.path) >= first]
            if not targets:
                raise InputError("No target lies in the last blocks. Leave out last_blocks.")
        parts: list[AdapterModule] = [
            LowRank(model, target, self, context, n_vertices, generator) for target in targets
        ]
        adapted = {target.path for target in targets}
        for path, layer in model.named_modules():
            wanted = self.bias == "all" or (self.bias == "adapted" and path in adapted)
            if wanted and _adds_bias_last(layer) and not is_bypassed(model, path):
                parts.append(BiasShift(model, path, context, n_vertices))
        return parts

    def first_block(self, model: nn.Module) -> int:
        if self.last_blocks is None or self.bias == "all":
            return 0
        return max(count_blocks(model) - self.last_blocks, 0)


def _adds_bias_last(layer: nn.Module) -> bool:
    # A subclass of LayerNorm may permute the axes, as ConvNeXt's does.
    known = isinstance(layer, LINEAR_LAYERS + _CHANNELS_FIRST) or type(layer) is nn.LayerNorm
    return known and isinstance(layer.bias, Tensor) and layer.bias.ndim == 1


def _pack_of(model: nn.Module, path: str) -> int:
    """A layer's index in `ForwardContext.packs`: 1 in an encoder-decoder's decoder, and else 0."""
    family = FAMILIES.get(type_of(model))
    return int(family is not None and matches(family.decoder, path))


class LowRank(Update):
    """The LoRA factors of one layer. `down` is A, (n, r, inputs); `up` is B^T, (n, r, outputs)."""

    parameter = "weight"
    output_scale = 1.0  # the base layer's own output multiplier, as in Gemma's embedding

    def __init__(
        self,
        model: nn.Module,
        target: Target,
        settings: LoRA,
        context: ForwardContext,
        n_vertices: int,
        generator: Generator | None,
    ) -> None:
        super().__init__(target.path, f"lora_{target.block}" if target.block else "lora", context)
        base_layer = model.get_submodule(target.path)
        inputs, outputs = features_of(base_layer)
        self.scale, self.dropout = settings.scale, settings.dropout
        self.pack = _pack_of(model, target.path)
        self.is_table = isinstance(base_layer, nn.Embedding)
        if isinstance(base_layer, nn.Embedding):
            self.output_scale = embedding_scale(base_layer) or 1.0
        self.outputs_first = isinstance(base_layer, nn.Linear)
        # In a fused qkv matrix, the number of outputs before and after the adapted third.
        self.margins = (0, 0)
        if target.block:
            outputs //= 3
            index = QKV.index(target.block)
            self.margins = (index * outputs, (2 - index) * outputs)
        # One factor is initialised to zero, so the model's outputs are unchanged at first.
        shape = (n_vertices, settings.rank)
        if self.is_table:
            self.down, self.up = zeros(*shape, inputs), normal((*shape, outputs), 1.0, generator)
        else:
            # The variance of the Kaiming-uniform initialisation in the authors' code and in PEFT.
            std = (3 * inputs) ** -0.5
            self.down, self.up = normal((*shape, inputs), std, generator), zeros(*shape, outputs)

    def forward(self, states: Tensor, output: Tensor) -> Tensor:
        # sum_i a_i B_i A_i x is one LoRA of rank n * r, with vertex i's hidden units times a_i.
        down, up = self.down.flatten(0, 1), self.up.flatten(0, 1)
        weights = self.context.weights_like(output, self.down, self.training, self.pack)
        gates = (weights * self.scale).repeat_interleave(self.down.shape[1], dim=-1)
        if self.is_table:
            hidden = functional.embedding(states, down.T) * self.output_scale
        else:
            states = self.context.dropout(states, self.dropout if self.training else 0.0)
            if not (states.is_cpu and torch.is_autocast_enabled("cpu")):
                states = states.to(down.dtype)
            hidden = functional.linear(states, down)
        update = (hidden * gates.to(hidden.dtype)) @ up
        if any(self.margins):
            update = functional.pad(update, self.margins)
        return (output + update.view(output.shape)).to(output.dtype)

    def factors(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The update at the point `weights` as B A: B, (outputs, n * r), and A, (n * r, inputs)."""
        up = self.up * (self.scale * weights.to(self.up))[:, None, None]
        return functional.pad(up.flatten(0, 1), self.margins).T, self.down.flatten(0, 1)

    def change(self, weights: Tensor) -> Tensor:
        product = torch.matmul(*self.factors(weights))
        return product if self.outputs_first else product.T


class BiasShift(Update):
    """A trained bias, as one offset from the frozen bias for each vertex."""

    parameter = "bias"

    def __init__(
        self, model: nn.Module, path: str, context: ForwardContext, n_vertices: int
    ) -> None:
        super().__init__(path, "lora_bias", context)
        base_layer = model.get_submodule(path)
        self.pack = _pack_of(model, path)
        self.axis = 1 if isinstance(base_layer, _CHANNELS_FIRST) else -1
        self.shift = zeros(n_vertices, len(base_layer.get_parameter("bias")))

    def forward(self, states: Tensor, output: Tensor) -> Tensor:
        output = output.movedim(self.axis, -1)
        weights = self.context.weights_like(output, self.shift, self.training, self.pack)
        shifted = (output + mix(weights, self.shift)).view(output.shape)
        return shifted.to(output.dtype).movedim(-1, self.axis)

    def change(self, weights: Tensor) -> Tensor:
        return mix(weights.to(self.shift), self.shift)
