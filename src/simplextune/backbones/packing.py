"""Sequence packing: a batch's texts are concatenated into one row of tokens, with no padding.

Only attention needs the texts separated. There they are padded, in groups of similar length.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

# On the CPU, one more call to attention costs about as much as this many padding tokens.
PADDING_PER_GROUP = 24


@dataclass
class Tokens:
    """One text, tokenised. `types` holds a pair's token type ids, if the model uses them."""

    ids: np.ndarray
    types: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def key(self) -> bytes:
        """Equal for texts of the same tokens."""
        return self.ids.tobytes()


def _to_device(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(array).to(device, non_blocking=device.type == "cuda")


class PaddedGroup:
    """Neighbouring texts of a pack, padded to one width."""

    def __init__(self, lengths: np.ndarray, device: torch.device) -> None:
        self.rows, self.width, self.tokens = len(lengths), int(lengths.max()), int(lengths.sum())
        # True for each token that is not padding, (rows, width). None if there is no padding.
        self.real: Tensor | None = None
        if self.tokens < self.rows * self.width:
            real = np.arange(self.width) < lengths[:, None]
            self.real = _to_device(real, device)
            self._sources = _to_device(np.maximum(real.cumsum() - 1, 0), device)
            self._real_indices = _to_device(np.flatnonzero(real), device)

    def pad(self, packed: Tensor) -> Tensor:
        """(tokens, ...) to (rows, width, ...). Padding repeats a text's last token."""
        if self.real is not None:
            packed = packed.index_select(0, self._sources)
        return packed.unflatten(0, (self.rows, self.width))

    def unpad(self, padded: Tensor) -> Tensor:
        """(rows, width, ...) to (tokens, ...)."""
        packed = padded.flatten(0, 1)
        return packed if self.real is None else packed.index_select(0, self._real_indices)


class Pack:
    """Texts concatenated into one row. Any order works, and sorted by length is the fastest.

    A decoder's pack takes the encoder's as `like`, so that their groups hold the same rows.
    """

    def __init__(
        self, texts: Sequence[Tokens], device: torch.device, like: "Pack | None" = None
    ) -> None:
        self.texts, self.device = texts, device
        self.lengths = np.array([len(text) for text in texts])
        self.rows, self.tokens = len(texts), int(self.lengths.sum())
        self.bounds: list[int] = like.bounds if like else self._group_bounds()
        starts = self.lengths.cumsum() - self.lengths
        row_of_token = np.repeat(np.arange(self.rows), self.lengths)
        self.ids = _to_device(np.concatenate([text.ids for text in texts], dtype=np.int64), device)
        types = [text.types for text in texts if text.types is not None]
        self.types = _to_device(np.concatenate(types, dtype=np.int64), device) if types else None
        self.positions = _to_device(np.arange(self.tokens) - starts[row_of_token], device)
        self.row_of_token = _to_device(row_of_token, device)
        self.first_tokens = _to_device(starts, device)

    @cached_property
    def groups(self) -> list[PaddedGroup]:
        return [PaddedGroup(self.lengths[a:b], self.device) for a, b in pairwise(self.bounds)]

    @cached_property
    def whole(self) -> PaddedGroup:
        """All texts as one padded batch."""
        return PaddedGroup(self.lengths, self.device)

    def _group_bounds(self) -> list[int]:
        if self.device.type != "cpu":
            return [0, self.rows]  # on a GPU, kernel launches cost more than padding
        bounds, width, tokens = [0], 0, 0
        for row, length in enumerate(self.lengths.tolist()):
            width, tokens = max(width, length), tokens + length
            if width * (row + 1 - bounds[-1]) - tokens > PADDING_PER_GROUP:
                bounds.append(row)
                width = tokens = length
        return [*bounds, self.rows]


def by_token_budget(lengths: Sequence[int], budget: int) -> Iterator[np.ndarray]:
    """Split rows into batches of similar length, longest first, of at most `budget` tokens."""
    order = np.argsort(-np.asarray(lengths), kind="stable")
    start = 0
    while start < len(order):
        rows = max(1, budget // lengths[order[start]])
        yield order[start : start + rows]
        start += rows
