"""Points of a simplex, and the mixing of its vertices, on plain tensors.

A tensor of vertices has the vertex as its first axis. A point is n weights that sum to one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Generator, Tensor


def sample_points(
    shape: tuple[int, ...],
    n_vertices: int,
    generator: Generator | None = None,
    device: torch.device | None = None,
) -> Tensor:
    """Draw points uniformly from the simplex, as weights of shape (*shape, n_vertices)."""
    # Normalised exponentials are Dirichlet(1); normalised uniforms would crowd the centre.
    draws = torch.empty(*shape, n_vertices, device=device).exponential_(generator=generator)
    return onto_simplex(draws.clamp_min_(1e-20))


def onto_simplex(weights: Tensor) -> Tensor:
    """Scale non-negative weights so that they sum to one along the last axis."""
    return weights / weights.sum(dim=-1, keepdim=True)


def narrow_to_vertices(mask: Tensor, share: float, generator: Generator) -> Tensor:
    """In about `share` of the rows of a vertex mask, keep just one of the vertices, at random.

    `mask` is (rows, n), with a one for each vertex that the row may use.
    """
    draws = torch.rand(len(mask), mask.shape[1] + 1, generator=generator, device=mask.device)
    chosen = (mask + draws[:, 1:]).argmax(dim=1, keepdim=True)
    return torch.where(draws[:, :1] < share, torch.zeros_like(mask).scatter(1, chosen, 1), mask)


def centroid(n_vertices: int, device: torch.device | None = None) -> Tensor:
    """The weights of the centre, 1/n each."""
    return torch.full((n_vertices,), 1 / n_vertices, device=device)


def mix(weights: Tensor, vertices: Tensor) -> Tensor:
    """sum_i a_i V_i, for weights (*rows, n) and vertices (n, *shape). Returns (*rows, *shape)."""
    mixed = weights.to(vertices.dtype) @ vertices.flatten(1)
    return mixed.unflatten(-1, vertices.shape[1:])


def squared_cosine(vertices: Sequence[Tensor], first: int, second: int) -> Tensor:
    """cos^2 between two vertices, each taken as all its parameters in one vector."""

    def dot(i: int, j: int) -> Tensor:
        return torch.stack([(tensor[i] * tensor[j]).sum() for tensor in vertices]).sum()

    return dot(first, second) ** 2 / (dot(first, first) * dot(second, second)).clamp_min(1e-12)


class Point(Protocol):
    """Supplies the mixing weights for a forward pass. Each layer calls `weights` when it runs."""

    def weights(self, rows: int) -> Tensor:
        """Weights of shape (rows, n), or (1, n) where all rows share them."""


@dataclass
class Fixed:
    """The same weights in every layer: shape (n,) for all rows, or (rows, n) for one per row."""

    point: Tensor

    def weights(self, rows: int) -> Tensor:
        if self.point.ndim == 1:
            return self.point[None]
        return self.point if len(self.point) == rows else self.point.mean(dim=0, keepdim=True)


@dataclass
class Draws:
    """Random points for one forward pass, drawn uniformly from the simplex.

    With a `vertex_mask` of shape (rows, n), a row's point mixes only the vertices marked with a 1.
    """

    n_vertices: int
    generator: Generator
    per_example: bool = True
    per_layer: bool = True
    vertex_mask: Tensor | None = None
    _drawn: dict[int, Tensor] = field(default_factory=dict)

    def weights(self, rows: int) -> Tensor:
        count = rows if self.per_example else 1
        if self.per_layer or count not in self._drawn:
            self._drawn[count] = sample_points(
                (count,), self.n_vertices, self.generator, self.generator.device
            )
        if self.vertex_mask is None or len(self.vertex_mask) != rows:
            return self._drawn[count]
        return onto_simplex(self._drawn[count] * self.vertex_mask)


@dataclass
class Reordered:
    """Reorders a point's weights to match a batch whose texts were sorted by length.

    `point` has weights for `rows` examples in their original order. Text i of the batch belongs to
    example `index[i]`. The two texts of a pair belong to the same example.
    """

    point: Point
    rows: int
    index: Tensor

    def weights(self, rows: int) -> Tensor:
        if rows != len(self.index):
            return self.point.weights(rows)
        weights = self.point.weights(self.rows)
        return weights if len(weights) == 1 else weights[self.index]
