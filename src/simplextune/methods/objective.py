"""What a training step minimises: the weighted loss of a batch, each row at its own point."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from simplextune.methods.problem import Dataset, Problem
from simplextune.tasks import HeadTask
from simplextune.tasks.pieces import training_weights
from simplextune.training.model import Model, Row, lengths_of


@dataclass
class Objective:
    """The loss of some rows of `data`. `allowed`, (rows, n), has the vertices that each may use."""

    problem: Problem
    model: Model
    data: Dataset
    allowed: np.ndarray | None = None

    def __post_init__(self) -> None:
        to_device, allowed = self.model.to_device, self.allowed
        self._targets = to_device(self.problem.task.matrix(self.data.targets))
        self._weights = to_device(self.data.weights.astype(np.float32))
        is_masked = allowed is not None and not allowed.all()
        self._mask = to_device(np.asarray(allowed, np.float32)) if is_masked else None

    def __call__(self, batch: np.ndarray) -> Tensor:
        rows = [self._one_piece(self.data.pieces[index]) for index in batch]
        # A batch of long texts runs in parts, whose gradients add up. That bounds the memory.
        parts = -(-sum(lengths_of(rows)) // self.model.tokens_per_batch)
        parts = min(parts, len(rows)) if self.problem.head.cosine else 1
        done = torch.zeros((), device=self.model.device)
        for first in range(1, parts):
            loss = self._summed_loss(batch[first::parts], rows[first::parts]) / len(batch)
            loss.backward()
            done += loss.detach()
        return done + self._summed_loss(batch[::parts], rows[::parts]) / len(batch)

    def _summed_loss(self, batch: np.ndarray, rows: list[Row]) -> Tensor:
        problem, recipe, model = self.problem, self.problem.recipe, self.model
        indices = model.to_device(batch)
        mask = None if self._mask is None else self._mask[indices]
        point = recipe.draws(problem.random.points, mask)
        outputs = model.outputs(model.embed(rows, point), point, recipe.head_dropout)
        losses = row_losses(problem.task, outputs, self._targets[indices], recipe.label_smoothing)
        return losses @ self._weights[indices]

    def _one_piece(self, pieces: list[Row]) -> Row:
        """A step reads one piece of a long text, so its cost does not grow with the text."""
        if len(pieces) == 1:
            return pieces[0]
        chances = training_weights(len(pieces))
        return pieces[self.problem.random.extras.choice(len(pieces), p=chances)]


def row_losses(task: HeadTask, outputs: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
    """Each row's loss, for hard or soft targets of shape (rows, outputs)."""
    if task.activation == "softmax":
        return functional.cross_entropy(
            outputs, targets, reduction="none", label_smoothing=smoothing
        )
    if task.activation == "sigmoid":
        smoothed = targets * (1 - smoothing) + smoothing / 2
        each = functional.binary_cross_entropy_with_logits(outputs, smoothed, reduction="none")
        return each.sum(dim=-1)
    return (outputs - targets).square()[:, 0]
