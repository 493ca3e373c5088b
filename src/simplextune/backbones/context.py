"""What the layers of one model share during a forward pass."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from simplextune.backbones.packing import Pack
from simplextune.simplex import Point, centroid, sample_points


class ForwardContext:
    """The current point, the batch's layout and the random generator for dropout.

    A model does not pass keyword arguments down to its linear layers, so they read this instead.
    While training without a point, a layer samples one from PyTorch's generator, as dropout does.
    Gradient checkpointing replays that generator, and so samples the same points.
    """

    def __init__(self) -> None:
        self.point: Point | None = None
        self.packs: tuple[Pack, ...] = ()  # (source,) or (source, target); empty for a padded batch
        self.batch_size: int | None = None  # of a padded batch; None means the first axis
        self.noise: np.random.BitGenerator | None = None  # for dropout; None means PyTorch's

    def weights(self, rows: int, vertices: Tensor, training: bool) -> Tensor:
        """The weights with which to mix `vertices`, of shape (rows, n) or (1, n)."""
        n_vertices = len(vertices)
        if n_vertices > 1 and self.point is not None:
            return self.point.weights(rows)
        if n_vertices > 1 and training:
            return sample_points((rows,), n_vertices, device=vertices.device)
        return centroid(n_vertices, vertices.device)[None]

    def weights_like(self, states: Tensor, vertices: Tensor, training: bool, pack: int) -> Tensor:
        """Each example's weights, shaped to broadcast against `states` in all but the last axis.

        `pack` is the index in `packs` of the texts that `states` belong to.
        """
        if self.packs:
            layout = self.packs[pack]
            weights = self.weights(layout.rows, vertices, training)
            # With `FirstTokensOnly`, the last block's states have one row per text, not per token.
            per_token = len(weights) > 1 and states.shape[-2] == layout.tokens
            return weights[layout.row_of_token] if per_token else weights
        has_batch_axis = states.ndim > 1 and self.batch_size in (None, len(states))
        weights = self.weights(len(states) if has_batch_axis else 1, vertices, training)
        return weights.view(-1, *[1] * (states.ndim - 2), len(vertices))

    def dropout(self, states: Tensor, rate: float) -> Tensor:
        """`functional.dropout`, but faster on the CPU where `noise` is set."""
        if rate == 0:
            return states
        if self.noise is None or not states.is_cpu:
            return functional.dropout(states, rate)
        # PyTorch's CPU dropout spends a whole random number on each value. 16 bits are enough,
        # and the mask kept for the backward pass then takes one byte for each value.
        size, threshold = states.numel(), min(round(rate * 2**16), 2**16 - 1)
        bits = self.noise.random_raw(-(-size // 4)).view(np.uint16)[:size]
        keep = torch.from_numpy((bits >= threshold).view(np.uint8)).view(states.shape)
        return (states * keep).mul_(2**16 / (2**16 - threshold))
