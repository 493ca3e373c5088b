"""From a backbone's token states to a task's outputs: pooling, then a simplex of linear maps."""

from dataclasses import dataclass

import torch
from torch import Generator, Tensor, nn
from torch.nn import functional

from simplextune.adapters.base import normal, zeros
from simplextune.backbone_spec import Pooling
from simplextune.backbones.backbone import Backbone
from simplextune.backbones.packing import Pack
from simplextune.backbones.runner import share_weights
from simplextune.settings import Count, Settings
from simplextune.training.alignment import COVERAGES, Aligner

INITIAL_STD = 0.02
# How much more a pair's cosine, or a coverage, counts than any other feature of the pair.
COSINE_GAIN = 8.0


@dataclass(repr=False, kw_only=True)
class HeadSettings(Settings):
    """A head's shape.

    With `cosine`, embeddings are centred and scaled to length one. With `compare`, the two texts of
    a pair are embedded apart, as a sentence encoder expects. With `align`, each embedding of a
    pair ends in two more numbers: how much of each text the other covers. With `hidden`, a tanh
    layer as wide as the features comes before the output layer.
    """

    outputs: Count
    n_vertices: Count
    pooling: Pooling
    cosine: bool = False
    compare: bool = False
    align: bool = False
    hidden: bool = False

    @property
    def relates(self) -> bool:
        """Whether the features tell how two texts relate, and not what a text is about."""
        return self.compare or self.align


class Head(nn.Module):
    """outputs = sum_i a_i (W_i x + b_i), where x is the features or the hidden layer's output.

    The hidden layer is x = tanh(sum_i a'_i (U_i features + c_i)), at a point a' of its own.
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
        features = 4 * backbone.width + 1 if settings.compare else backbone.width
        features += COVERAGES * settings.align
        self.aligner = Aligner.of(backbone, settings.compare) if settings.align else None
        shape = (settings.n_vertices, settings.outputs)
        self.weight, self.bias = normal((*shape, features), INITIAL_STD, generator), zeros(*shape)
        if settings.hidden:
            shape = (settings.n_vertices, features)
            self.hidden_weight = normal((*shape, features), INITIAL_STD, generator)
            self.hidden_bias = zeros(*shape)
        self.register_buffer("centre", torch.zeros(backbone.width))

    def own_state(self) -> dict[str, Tensor]:
        """The head's tensors, without the backbone's pooler."""
        return dict(self.named_parameters(recurse=False)) | {"centre": self.centre}

    def pool(self, states: Tensor, pack: Pack) -> Tensor:
        """(tokens, width) to one embedding a text, (texts, width), in float32."""
        pooling = self.settings.pooling
        if pooling in ("pooler", "first"):
            first = states if len(states) == pack.rows else states[pack.first_tokens]
            return (first if self.pooler is None else self.pooler(first[:, None])).float()
        if pooling == "last":
            return states[pack.last_tokens].float()
        states = states.float()
        if pooling == "max":
            return pack.whole.pad(states).amax(dim=1)  # padding repeats a real token
        if pooling == "mask":
            states = states * (pack.ids == self.mask_id)[:, None]
        sums = states.new_zeros(pack.rows, states.shape[1]).index_add(0, pack.row_of_token, states)
        return (
            sums
            if pooling == "mask"
            else sums / (pack.last_tokens - pack.first_tokens + 1)[:, None]
        )

    def with_coverage(
        self, embeddings: Tensor, states: Tensor, ids: Tensor, real: Tensor
    ) -> Tensor:
        """Lengthen each embedding by its pair's coverages. The texts are padded, and in order."""
        assert self.aligner is not None
        coverage = self.aligner(states, ids, real)[:, None].expand(-1, embeddings.shape[1], -1)
        return torch.cat([embeddings, coverage], dim=-1)

    def pooled(self, embeddings: Tensor) -> Tensor:
        """The embeddings without any coverages."""
        return embeddings[..., : len(self.centre)]

    def centre_on(self, embeddings: Tensor) -> None:
        self.centre.copy_(self.pooled(embeddings).mean(dim=(0, 1)))

    def features(self, embeddings: Tensor) -> Tensor:
        """(rows, texts of a row, width) to what the linear maps read, (rows, features)."""
        features = self._of_pooled(self.pooled(embeddings))
        if not self.settings.align:
            return features
        return torch.cat([features, COSINE_GAIN * embeddings[:, 0, -COVERAGES:]], dim=-1)

    def _of_pooled(self, embeddings: Tensor) -> Tensor:
        if self.settings.cosine:
            embeddings = functional.normalize(embeddings - self.centre, dim=-1)
        if not self.settings.compare:
            return embeddings[:, 0]
        u, v = embeddings[:, 0], embeddings[:, 1]
        cosine = functional.cosine_similarity(u, v)[:, None]
        return torch.cat([COSINE_GAIN * cosine, u * v, (u - v).abs(), u / 2, v / 2], dim=-1)

    def hidden_layer(self, features: Tensor, weights: Tensor) -> Tensor:
        """The hidden layer's output at a point (rows or 1, n), as (rows, features)."""
        return _mixed_linear(features, self.hidden_weight, self.hidden_bias, weights).tanh()

    def forward(self, features: Tensor, weights: Tensor) -> Tensor:
        """The output layer at a point (rows or 1, n), from (rows, features) to (rows, outputs)."""
        return _mixed_linear(features, self.weight, self.bias, weights)


def _mixed_linear(inputs: Tensor, weight: Tensor, bias: Tensor, weights: Tensor) -> Tensor:
    each = functional.linear(inputs, weight.flatten(0, 1), bias.flatten())
    return (each.unflatten(-1, bias.shape) * weights[..., None]).sum(dim=1)
