"""From a backbone's token states to a task's outputs: pooling, then a simplex of linear maps."""

import torch
from torch import Generator, Tensor, nn
from torch.nn import functional

from simplextune.adapters.base import normal, zeros
from simplextune.backbones.backbone import Backbone
from simplextune.backbones.runner import share_weights
from simplextune.tasks import HeadSettings
from simplextune.training.alignment import COVERAGES, Aligner

INITIAL_STD = 0.02
# A pair's cosine and coverage features are multiplied by this, to weigh more than the others.
COSINE_GAIN = 8.0


class Head(nn.Module):
    """outputs = sum_i a_i (W_i x + b_i), where x is the features or the hidden layer's output.

    The hidden layer is x = tanh(sum_i a'_i (U_i features + c_i)), with its own mixing weights a'.
    """

    centre: Tensor

    def __init__(
        self, backbone: Backbone, settings: HeadSettings, generator: Generator | None
    ) -> None:
        super().__init__()
        self.settings = settings
        pooler = backbone.pooler if settings.pooling == "pooler" else None
        self.pooler = None if pooler is None else share_weights(pooler)
        self.mask_id = backbone.tokenizer.mask_token_id
        self.unpooled_tokens = backbone.unpooled_tokens(settings.pooling)
        self.projection = backbone.projection(settings.pooling)
        width = self.projection.width
        features = 4 * width + 1 if settings.compare else width
        features += COVERAGES * settings.align
        self.aligner = Aligner.of(backbone, settings.compare) if settings.align else None
        shape = (settings.n_vertices, settings.outputs)
        self.weight, self.bias = normal((*shape, features), INITIAL_STD, generator), zeros(*shape)
        if settings.hidden:
            shape = (settings.n_vertices, features)
            self.hidden_weight = normal((*shape, features), INITIAL_STD, generator)
            self.hidden_bias = zeros(*shape)
        self.register_buffer("centre", torch.zeros(width))

    def own_state(self) -> dict[str, Tensor]:
        """The head's tensors, without the backbone's pooler and Dense modules."""
        return dict(self.named_parameters(recurse=False)) | {"centre": self.centre}

    def pool(self, states: Tensor, ids: Tensor, real: Tensor) -> Tensor:
        """States (texts, length, width), padded on the right, to float32 (texts, width).

        `ids` are the tokens, and `real` is False for padding. Both are (texts, length).
        No step branches on the data, so that an export can trace it.
        """
        pooling, skipped = self.settings.pooling, self.unpooled_tokens
        if skipped and pooling != "last":
            # Leave out the prompt. A text that has no other token is pooled at its last one.
            positions = torch.arange(ids.shape[1], device=ids.device)
            start = (real.long().sum(dim=1, keepdim=True) - 1).clamp_max(skipped)
            real = real & (positions == start if pooling == "first" else positions >= start)
            pooling = "mean" if pooling == "first" else pooling
        if pooling in ("pooler", "first"):
            return (states[:, 0] if self.pooler is None else self.pooler(states)).float()
        states = states.float()
        if pooling == "max":
            return states.masked_fill(~real[..., None], -torch.inf).amax(dim=1)
        lengths, pooled = real.long().sum(dim=1, keepdim=True), real
        if pooling == "last":
            pooled = torch.arange(ids.shape[1], device=ids.device) == lengths - 1
        elif pooling == "mask":
            pooled = real & (ids == self.mask_id)
        sums = (pooled.float()[:, None] @ states)[:, 0]
        return sums / lengths if pooling == "mean" else sums

    def embed(self, states: Tensor, ids: Tensor, real: Tensor) -> Tensor:
        """Pool and project token states into embeddings of shape (rows, texts of a row, width).

        With `settings.compare`, texts 2i and 2i + 1 belong to row i. With `settings.align`, the
        pair's two coverage features (see `alignment.py`) are appended to each embedding.
        """
        pooled = self.projection(self.pool(states, ids, real))
        embeddings = pooled.reshape(-1, 1 + self.settings.compare, pooled.shape[1])
        if self.aligner is None:
            return embeddings
        coverage = self.aligner(states, ids, real)[:, None].expand(-1, embeddings.shape[1], -1)
        return torch.cat([embeddings, coverage], dim=-1)

    def features(self, embeddings: Tensor) -> Tensor:
        """The input of the head's first layer, (rows, features)."""
        return features_of(self.settings, embeddings, self.centre)

    def hidden_layer(self, features: Tensor, weights: Tensor) -> Tensor:
        """Apply the tanh layer, mixing its vertices by `weights`, of shape (rows or 1, n)."""
        return _mixed_linear(features, self.hidden_weight, self.hidden_bias, weights).tanh()

    def forward(self, features: Tensor, weights: Tensor) -> Tensor:
        """The output layer at a point (rows or 1, n), from (rows, features) to (rows, outputs)."""
        return _mixed_linear(features, self.weight, self.bias, weights)


def without_coverage(settings: HeadSettings, embeddings: Tensor) -> Tensor:
    """The embeddings without the coverage features that `settings.align` appends."""
    return embeddings[..., :-COVERAGES] if settings.align else embeddings


def centre_of(settings: HeadSettings, embeddings: Tensor) -> Tensor:
    """The mean embedding, (width,), which a cosine head subtracts."""
    return without_coverage(settings, embeddings).mean(dim=(0, 1))


def features_of(settings: HeadSettings, embeddings: Tensor, centre: Tensor) -> Tensor:
    """Embeddings (rows, texts of a row, width) to the input of a head, (rows, features)."""
    pooled = without_coverage(settings, embeddings)
    if settings.cosine:
        pooled = functional.normalize(pooled - centre, dim=-1)
    if settings.compare:
        u, v = pooled[:, 0], pooled[:, 1]
        cosine = functional.cosine_similarity(u, v)[:, None]
        features = torch.cat([COSINE_GAIN * cosine, u * v, (u - v).abs(), u / 2, v / 2], dim=-1)
    else:
        features = pooled[:, 0]
    if settings.align:
        features = torch.cat([features, COSINE_GAIN * embeddings[:, 0, -COVERAGES:]], dim=-1)
    return features


def _mixed_linear(inputs: Tensor, weight: Tensor, bias: Tensor, weights: Tensor) -> Tensor:
    each = functional.linear(inputs, weight.flatten(0, 1), bias.flatten())
    return (each.unflatten(-1, bias.shape) * weights[..., None]).sum(dim=1)
