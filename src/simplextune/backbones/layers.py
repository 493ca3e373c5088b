"""Faster replacements for layers in a `Runner`'s copy of a backbone, with the same results."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from simplextune.backbones.context import ForwardContext
from simplextune.backbones.packing import Tokens

# 192 MB of float32: 125,000 tokens of a small encoder.
MOST_CACHED_VALUES = 48_000_000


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


class StateCache:
    """Texts' token states after a model's first `blocks` blocks. Once full, it takes no more."""

    def __init__(self, blocks: int) -> None:
        self.blocks, self.size = blocks, 0
        self._states: dict[bytes, Tensor] = {}

    def get(self, texts: Sequence[Tokens]) -> Tensor | None:
        """The packed states of these texts, (1, tokens, width), if it has all of them."""
        keys = [text.key for text in texts]
        if not all(key in self._states for key in keys):
            return None
        return torch.cat([self._states[key] for key in keys])[None]

    def put(self, texts: Sequence[Tokens], states: Tensor) -> None:
        for text, own in zip(texts, states[0].split(list(map(len, texts))), strict=True):
            if self.size < MOST_CACHED_VALUES and text.key not in self._states:
                self._states[text.key] = own.detach()
                self.size += own.numel()


class CachedBlocks:
    """Skips a model's first blocks, which have no adapter, for texts that have passed them once."""

    def __init__(self, blocks: list[nn.Module], cache: StateCache, context: ForwardContext) -> None:
        self.cache, self.context = cache, context
        self.known: Tensor | None = None
        for index, block in enumerate(blocks[: cache.blocks]):
            block.forward = partial(self.forward, index, block.forward)

    def forward(self, index: int, run: Callable, *inputs: Any, **options: Any) -> Tensor:
        texts = self.context.packs[0].texts
        if index == 0:
            self.known = self.cache.get(texts)
        if self.known is not None:
            return self.known
        states = run(*inputs, **options)
        if index == self.cache.blocks - 1:
            self.cache.put(texts, states)
        return states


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
