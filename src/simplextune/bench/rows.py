"""The rows that a fit reads, and a digest by which its record names them."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any


def digest_of(value: Any) -> str:
    """A short digest of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


@dataclass
class Rows:
    """Texts or pairs, each with its target."""

    X: list[Any]
    y: list[Any]

    def __len__(self) -> int:
        return len(self.X)

    def __add__(self, other: "Rows") -> "Rows":
        return Rows(self.X + other.X, self.y + other.y)

    def at(self, indices: Iterable[int]) -> "Rows":
        indices = list(indices)
        return Rows([self.X[index] for index in indices], [self.y[index] for index in indices])

    @cached_property
    def digest(self) -> str:
        return digest_of([self.X, self.y])
