"""Bottleneck adapters as a simplex: A(y) = sum_i a_i (U_i relu(D_i y + b_i) + c_i)."""

from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Generator, Tensor, nn
from torch.nn import functional

from simplextune.adapters.base import Adapter, AdapterModule, normal, zeros
from simplextune.backbones.context import ForwardContext
from simplextune.backbones.families import family_of, find, matches, type_of
from simplextune.errors import InputError
from simplextune.schema import Count
from simplextune.simplex import mix

INITIAL_STD = 0.02


@dataclass(repr=False)
class Bottleneck(Adapter):
    """A small two-layer network after each feed-forward block.

    Outputs are mixed, so the centroid of n vertices is a bottleneck that is n times as wide.

    Parameters
    ----------
    reduction : int
        Each vertex has hidden_size // reduction hidden units, and at least one.
    """

    kind: ClassVar[str] = "bottleneck"
    reduction: Count = 16

    def build(
        self,
        model: nn.Module,
        context: ForwardContext,
        n_vertices: int,
        generator: Generator | None,
    ) -> list[AdapterModule]:
        return [
            BottleneckVertices(model, path, self.reduction, context, n_vertices, generator)
            for path in feed_forward_ends(model)
        ]


def feed_forward_ends(model: nn.Module) -> list[str]:
    """For each layer, the path of the module that ends its feed-forward block."""
    family = family_of(model)
    if not (paths := list(find(model, family.feed_forward_end if family else None))):
        raise InputError(
            f"We do not know where the feed-forward blocks of a {type_of(model)} model end, "
            "so it takes no bottleneck. Use LoRA instead."
        )
    return paths


class BottleneckVertices(AdapterModule):
    """One layer's vertices. `down` is D, and `up` is U^T, both (n, hidden units, width).

    With x the feed-forward block's input and h its output, a post-norm layer gives
    LayerNorm(s + A(LayerNorm(s))) for s = x + h. A pre-norm layer gives x + h + A(h).
    """

    def __init__(
        self,
        model: Any,
        path: str,
        reduction: int,
        context: ForwardContext,
        n_vertices: int,
        generator: Generator | None,
    ) -> None:
        super().__init__(path, "bottleneck", context)
        family, width = family_of(model), model.config.hidden_size
        self.pack = int(family is not None and matches(family.decoder, path))
        shape = (n_vertices, max(1, width // reduction), width)
        self.down, self.down_bias = normal(shape, INITIAL_STD, generator), zeros(*shape[:2])
        self.up, self.up_bias = normal(shape, INITIAL_STD, generator), zeros(n_vertices, width)

    def forward(self, states: Tensor) -> Tensor:
        # All vertices run as one wide network, with vertex i's hidden units times a_i.
        weights = self.context.weights_like(states, self.down, self.training, self.pack)
        down, bias = self.down.flatten(0, 1), self.down_bias.flatten()
        hidden = functional.linear(states.to(down.dtype), down, bias).relu()
        hidden = hidden * weights.repeat_interleave(self.down.shape[1], dim=-1).to(hidden.dtype)
        return (hidden @ self.up.flatten(0, 1) + mix(weights, self.up_bias)).to(states.dtype)

    def connect(self, model: nn.Module) -> None:
        super().connect(model)
        base_layer = model.get_submodule(self.path)
        if isinstance(base_layer, nn.LayerNorm):
            self.hooks.append(base_layer.register_forward_pre_hook(self._before_norm))
        else:
            self.hooks.append(base_layer.register_forward_hook(self._after_block))

    def _before_norm(self, norm: nn.Module, args: tuple) -> Tensor | None:
        # Calling `norm` here triggers this hook again. The input is passed by keyword, so `args` is
        # then empty and the recursion stops. `norm.forward` would skip the norm's other hooks,
        # which must run because LoRA may have trained its bias.
        return args[0] + self(norm(input=args[0])) if args else None

    def _after_block(self, _: nn.Module, args: tuple, output: Tensor) -> Tensor:
        return output + self(output)
