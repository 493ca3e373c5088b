"""The trainable model: a backbone with adapters and a head, run at any point of the simplex."""

import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Self

import numpy as np
import torch
from torch import Generator, Tensor, nn

from simplextune.adapters import Prefix, UniPELT
from simplextune.adapters.base import Adapter, Update, inference_state
from simplextune.backbones.backbone import Backbone
from simplextune.backbones.families import type_of
from simplextune.backbones.packing import Pack, Tokens, by_token_budget
from simplextune.errors import InputError
from simplextune.simplex import Fixed, Point, Reordered, centroid
from simplextune.store.storage import check_tensors
from simplextune.tasks import HeadSettings
from simplextune.training.alignment import COVERAGES
from simplextune.training.heads import Head

# One example: a text, a pair tokenised as one text, or the two texts of a pair.
Row = tuple[Tokens, ...]

# Batches of this many tokens keep a processor busy, and their activations in its cache.
TOKENS_PER_BATCH = {"cpu": 1024}
TOKENS_PER_ACCELERATOR_BATCH = 16384


class Model(nn.Module):
    """A private copy of a backbone with new adapters in it. A language model has no head.

    `parts` are the adapters' modules. With `connected=False`, they are built but not attached.
    """

    def __init__(
        self,
        backbone: Backbone,
        adapters: Sequence[Adapter],
        n_vertices: int,
        head: HeadSettings | None,
        generator: Generator | None = None,
        connected: bool = True,
    ) -> None:
        super().__init__()
        if backbone.family is None and any(isinstance(x, Prefix | UniPELT) for x in adapters):
            raise InputError(
                f"A {type_of(backbone.model)} model takes no prefix. Use LoRA instead."
            )
        self.device = backbone.device
        self.tokens_per_batch = TOKENS_PER_BATCH.get(self.device.type, TOKENS_PER_ACCELERATOR_BATCH)
        self.n_vertices = max(n_vertices, head.n_vertices if head else 1)
        first_only = head is not None and head.pooling in ("pooler", "first") and not head.align
        first_only = first_only and not backbone.unpooled_tokens("first")
        first_only = first_only and not any(each.reads_every_token for each in adapters)
        first_block = min((each.first_block(backbone.model) for each in adapters), default=math.inf)
        self.runner = backbone.runner(first_only, first_block)
        self.context = self.runner.context
        self.parts = [
            part
            for adapter in adapters
            for part in adapter.build(self.runner.model, self.context, n_vertices, generator)
        ]
        if connected:
            self._connect()
        if head is not None:
            self.head = Head(backbone, head, generator)
        if connected:
            self.to(self.device)
        self._in_use = threading.RLock()
        self.eval()

    def _connect(self) -> None:
        for part in self.parts:
            part.connect(self.runner.model)

    @classmethod
    def restore(
        cls,
        backbone: Backbone,
        adapters: Sequence[Adapter],
        n_vertices: int,
        head: HeadSettings | None,
        state: Mapping[str, Tensor],
    ) -> Self:
        """The frozen model whose `inference_state` is `state`. It shares the given tensors."""
        # Build on the meta device, so that no memory is allocated before the shapes are checked.
        with torch.device("meta"):
            frozen = [each.for_inference() for each in adapters]
            model = cls(backbone, frozen, n_vertices, head, connected=False)
        check_tensors(model.inference_state(), state)
        tensors = {name: each.to(model.device, torch.float32) for name, each in state.items()}
        for part in model.parts:
            for name in part.inference_state():
                part.load_frozen(name, tensors[f"{part.key}.{name}"])
        for name, empty in (model.head.own_state() if head else {}).items():
            tensor, is_parameter = tensors[f"head.{name}"], isinstance(empty, nn.Parameter)
            setattr(model.head, name, nn.Parameter(tensor, False) if is_parameter else tensor)
        model._connect()
        return model

    def inference_state(self) -> dict[str, Tensor]:
        """Copies of all that training has changed, and that prediction needs."""
        own = self.head.own_state() if hasattr(self, "head") else {}
        head = {f"head.{name}": tensor.detach().clone() for name, tensor in own.items()}
        return inference_state(self.parts) | head

    def set_training(self, backbone_dropout: bool) -> None:
        """Enter training mode, with the backbone's own dropout or without."""
        self.train(backbone_dropout)
        for part in self.parts:
            part.train()

    def merge(self, weights: Tensor) -> Self:
        """Fold each LoRA, at one point, into a private copy of its matrix."""
        for part in [part for part in self.parts if isinstance(part, Update)]:
            part.merge(self.runner.model, weights)
            part.disconnect(self.runner.model)
            self.parts.remove(part)
        return self

    @contextmanager
    def at(self, point: Point | None) -> Iterator[None]:
        """Run the backbone at a point, one thread at a time. None is the centroid."""
        with self._in_use:
            self.context.point = point
            try:
                yield
            finally:
                self.context.point = None

    def embed(self, rows: Sequence[Row], point: Point | None = None) -> Tensor:
        """The pooled embeddings, (rows, texts of a row, width), plus any coverage features."""
        texts = [text for row in rows for text in row]
        order = np.argsort([-len(text) for text in texts], kind="stable")
        pack = Pack([texts[index] for index in order], self.device)
        with self.at(point and Reordered(point, len(rows), self.to_device(order // len(rows[0])))):
            states = self.runner(pack)
        # The head reads padded texts in their original order. Padding repeats a text's last token.
        restored = order.argsort()
        lengths = pack.lengths[restored, None]
        if len(states) < pack.tokens:  # the runner has kept only each text's first token
            tokens, real = restored[:, None], np.ones((len(texts), 1), bool)
        else:
            positions, ends = np.arange(lengths.max()), pack.lengths.cumsum()[restored, None]
            tokens, real = np.minimum(ends - lengths + positions, ends - 1), positions < lengths
        indices = self.to_device(tokens.ravel())
        states, ids = (
            x.index_select(0, indices).unflatten(0, real.shape) for x in (states, pack.ids)
        )
        return self.head.embed(states, ids, self.to_device(real))

    def to_device(self, array: np.ndarray) -> Tensor:
        """An array as a tensor on the model's device. On CUDA this does not wait for the copy."""
        return torch.from_numpy(array).to(self.device, non_blocking=self.device.type == "cuda")

    def outputs(self, embeddings: Tensor, point: Point | None = None, dropout: float = 0) -> Tensor:
        """The head's outputs, (rows, outputs)."""
        head, n_vertices = self.head, len(self.head.weight)
        if point is None or n_vertices == 1:
            point = Fixed(centroid(n_vertices, self.device))
        states = head.features(embeddings)
        for layer in (head.hidden_layer, head) if head.settings.hidden else (head,):
            states = layer(self.context.dropout(states, dropout), point.weights(len(states)))
        return states

    @torch.no_grad()
    def infer(
        self, rows: Sequence[Row], point_of: Callable[[np.ndarray], Point | None] = lambda _: None
    ) -> tuple[Tensor, Tensor]:
        """The embeddings and the outputs of any number of rows, on the CPU.

        `point_of` gives the point for a batch, from its rows' indices. By default the centroid.
        """
        width = len(self.head.centre) + COVERAGES * self.head.settings.align
        embeddings = torch.empty(len(rows), 1 + self.head.settings.compare, width)
        outputs = torch.empty(len(rows), self.head.settings.outputs)
        for batch in self.batches(lengths_of(rows)):
            point = point_of(batch)
            embedded = self.embed([rows[index] for index in batch], point)
            embeddings[batch], outputs[batch] = embedded.cpu(), self.outputs(embedded, point).cpu()
        return embeddings, outputs

    def batches(self, lengths: Sequence[int]) -> Iterator[np.ndarray]:
        """The indices of rows of these lengths, in batches of a good size for inference."""
        return by_token_budget(lengths, self.tokens_per_batch)


def frozen_model(backbone: Backbone, head: HeadSettings) -> Model:
    """A model without adapters, whose `infer` gives the frozen embeddings that a head reads."""
    return Model(backbone, [], 1, head.as_baseline(), Generator())


def lengths_of(rows: Sequence[Row]) -> list[int]:
    """The number of tokens in each row."""
    return [sum(map(len, row)) for row in rows]
