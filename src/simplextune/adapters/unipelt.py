"""UniPELT (Mao et al., 2022): a prefix, LoRA and a bottleneck, each behind a learnt gate.

A gate is mean_t sigmoid(w x_t + b) over a text's tokens: one number for each text and layer.
Gates have vertices too: w and b are mixed, before the sigmoid.
"""

import threading
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from torch import Generator, Tensor, nn
from torch.nn import functional

from simplextune.adapters.base import Adapter, AdapterModule, normal, zeros
from simplextune.adapters.bottleneck import INITIAL_STD, BottleneckVertices, feed_forward_ends
from simplextune.adapters.lora import LoRA, LowRank
from simplextune.adapters.prefix import Prefix, PrefixVertices
from simplextune.backbones.context import ForwardContext
from simplextune.backbones.families import family_of, find, matches, type_of
from simplextune.backbones.targets import Target, find_targets
from simplextune.errors import InputError
from simplextune.schema import Count

GATED = ("prefix", "query", "value", "bottleneck")


@dataclass(repr=False, kw_only=True)
class UniPELT(Adapter):
    """A prefix, LoRA on query and value, and a bottleneck, each scaled by a gate.

    A gate depends on every token of the text, so this adapter works only with encoders, and cannot
    be merged.

    Parameters
    ----------
    length, hidden_size
        As in `Prefix`.
    rank : int
        As in `LoRA`. The gate takes the place of alpha / r.
    reduction : int
        As in `Bottleneck`.
    """

    kind: ClassVar[str] = "unipelt"
    alone: ClassVar[bool] = True
    reads_every_token: ClassVar[bool] = True
    length: Count = 10
    hidden_size: Count | None = 512
    rank: Count = 8
    reduction: Count = 16

    def build(
        self, model: Any, context: ForwardContext, n_vertices: int, generator: Generator | None
    ) -> list[AdapterModule]:
        family = family_of(model)
        if family is None or family.attention is None:
            raise InputError(
                f"A {type_of(model)} model takes no prefix, and so no UniPELT. Use LoRA instead."
            )
        layers = find(model, family.attention)
        if any(
            matches(family.decoder, path) or getattr(layer, "is_causal", family.causal)
            for path, layer in layers.items()
        ):
            raise InputError(
                f"UniPELT's gates read a whole text, which would show a {type_of(model)} model "
                "the words that it is to predict. Use LoRA, a prefix or a bottleneck."
            )
        vertices = (context, n_vertices, generator)
        gates = [Gates(path, model.config.hidden_size, *vertices) for path in layers]
        prefix = Prefix(self.length, hidden_size=self.hidden_size)
        with torch.device("meta"):
            (plain,) = prefix.build(model, context, 1, None)  # only for its path
        # The prefix is connected first, since it may replace the attention modules.
        parts: list[AdapterModule] = [
            GatedPrefix(gates, model, plain.path, family, prefix, *vertices)
        ]
        parts += gates
        for role in ("query", "value"):
            for layer, target in zip(gates, find_targets(model, role), strict=True):
                parts.append(GatedLoRA(layer, role, model, target, self.rank, *vertices))
        for layer, path in zip(gates, feed_forward_ends(model), strict=True):
            parts.append(GatedBottleneck(layer, model, path, self.reduction, *vertices))
        return parts

    def for_inference(self) -> Self:
        return self.checked(hidden_size=None)


class _Pass(threading.local):
    """Thread-local padding mask and gate values of one layer. Copying or pickling drops them."""

    real: Tensor | None  # (rows, length), or None where no token is padding
    values: dict[str, Tensor]

    def __reduce__(self) -> tuple:
        return type(self), ()


class Gates(AdapterModule):
    """One layer's gates, in the order of `GATED`. Their base layer is its attention module.

    The padding mask is read from the attention module's arguments, so it is still correct when
    gradient checkpointing reruns the layer.
    """

    def __init__(
        self,
        path: str,
        width: int,
        context: ForwardContext,
        n_vertices: int,
        generator: Generator | None,
    ) -> None:
        super().__init__(path, "gates", context)
        self.weight = normal((n_vertices, len(GATED), width), INITIAL_STD, generator)
        self.bias = zeros(n_vertices, len(GATED))
        self._pass = _Pass()

    def forward(self, name: str, states: Tensor) -> Tensor:
        """The value of the gate `name` for each text, (rows,)."""
        weight, bias = self.weight[:, GATED.index(name)], self.bias[:, GATED.index(name)]
        weights = self.context.weights_like(states, weight, self.training, 0)
        logits = functional.linear(states.to(weight.dtype), weight, bias)
        of_token = (logits * weights).sum(dim=-1).sigmoid()
        real = self._pass.real
        if self.context.packs:
            whole = self.context.packs[0].whole
            of_token, real = whole.pad(of_token[0]), whole.real
        if real is None:
            return of_token.mean(dim=1)
        return (of_token * real).sum(dim=1) / real.sum(dim=1).clamp_min(1)

    def take(self, name: str) -> Tensor:
        """Pop the value of a gate that was computed from the attention module's input."""
        return self._pass.values.pop(name)

    def scale(self, states: Tensor, gate: Tensor) -> Tensor:
        """Each token's state times its text's gate."""
        packs = self.context.packs
        of_token = gate[packs[0].row_of_token] if packs else gate[:, None]
        return states * of_token[..., None].to(states.dtype)

    def connect(self, model: nn.Module) -> None:
        super().connect(model)
        base_layer = model.get_submodule(self.path)
        self.hooks.append(base_layer.register_forward_pre_hook(self._read, with_kwargs=True))

    def _read(self, _: nn.Module, args: tuple, kwargs: dict[str, Any]) -> None:
        states = args[0] if args else kwargs["hidden_states"]
        mask = args[1] if len(args) > 1 else kwargs.get("attention_mask", kwargs.get("mask"))
        self._pass.real = None
        if mask is not None and not self.context.packs:
            # A token is not padding if any query attends to it, which an additive mask marks as 0.
            visible = mask if mask.dtype == torch.bool else mask == 0
            self._pass.real = visible[:, 0].long().amax(dim=1)
        self._pass.values = {name: self(name, states) for name in GATED[:-1]}


class GatedPrefix(PrefixVertices):
    """A prefix whose keys and values are both multiplied by its gate."""

    def __init__(self, gates: list[Gates], *arguments: Any) -> None:
        super().__init__(*arguments)
        self.layers = gates  # in a list, so that they do not become this module's children

    def forward(self, layer: int, rows: int) -> tuple[Tensor, Tensor]:
        keys, values = super().forward(layer, rows)
        gate = self.layers[layer].take("prefix")[:, None, None, None]
        return keys * gate, values * gate


class GatedLoRA(AdapterModule):
    """h = W0 x + gate * B A x. The gate differs by text, so this cannot be merged."""

    def __init__(
        self,
        gates: Gates,
        role: str,
        model: nn.Module,
        target: Target,
        rank: int,
        context: ForwardContext,
        n_vertices: int,
        generator: Generator | None,
    ) -> None:
        super().__init__(target.path, f"gated_{role}", context)
        self.role, self.take, self.scale = role, gates.take, gates.scale
        self.low_rank = LowRank(model, target, LoRA(rank), context, n_vertices, generator)

    def connect(self, model: nn.Module) -> None:
        super().connect(model)
        self.hooks.append(model.get_submodule(self.path).register_forward_hook(self._add))

    def _add(self, _: nn.Module, args: tuple, output: Tensor) -> Tensor:
        update = self.low_rank(args[0], torch.zeros_like(output))
        return output + self.scale(update, self.take(self.role))


class GatedBottleneck(BottleneckVertices):
    """A bottleneck whose output is multiplied by a gate computed from the bottleneck's input."""

    def __init__(self, gates: Gates, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.gate, self.scale = gates.forward, gates.scale

    def forward(self, states: Tensor) -> Tensor:
        return self.scale(super().forward(states), self.gate("bottleneck", states))
