"""Faster replacements for layers in a `Runner`'s copy of a backbone, with the same results."""

from typing import Any

from torch import Tensor, nn

from simplextune.backbones.context import ForwardContext


class Dropout(nn.Dropout):
    """Dropout that takes its random numbers from a `ForwardContext`."""

    def __init__(self, rate: float, context: ForwardContext) -> None:
        super().__init__(rate)
        self.context = context

    def forward(self, input: Tensor) -> Tensor:
        return self.context.dropout(input, self.p) if self.training else input


class FirstTokensOnly:
    """Runs the last block on each text's first token only, for first-token pooling.

    Keys and values still need every token. The query, and all that follows attention, do not.
    """

    def __init__(
        self, query: nn.Module, after_attention: nn.Module, context: ForwardContext
    ) -> None:
        self.context = context
        query.register_forward_pre_hook(self.select)
        query.register_forward_hook(self.put_back)
        after_attention.register_forward_pre_hook(self.select)

    def select(self, _: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return tuple(each.index_select(1, self.context.packs[0].first_tokens) for each in inputs)

    def put_back(self, _: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        pack = self.context.packs[0]
        all_tokens = output.new_zeros(1, pack.tokens, output.shape[-1])
        return all_tokens.index_copy(1, pack.first_tokens, output)


class PackedPositionBias:
    """Builds the relative position bias for a pack's longest text, not for its total length."""

    def __init__(self, build: Any, context: ForwardContext) -> None:
        self.build, self.context = build, context

    def __call__(self, *inputs: Any, **options: Any) -> Tensor:
        if self.context.packs:
            longest = max(int(pack.lengths.max()) for pack in self.context.packs)
            # MPNet passes the hidden states, and T5 two lengths.
            inputs = tuple(
                each[:, :longest] if isinstance(each, Tensor) else min(each, longest)
                for each in inputs
            )
        return self.build(*inputs, **options)
