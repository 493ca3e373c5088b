"""The one training loop, for every adapter and every task."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import torch
from torch import Tensor

from simplextune.errors import TrainingError
from simplextune.progress import progress_bar
from simplextune.simplex import squared_cosine
from simplextune.training.model import Model
from simplextune.training.randomness import Randomness
from simplextune.training.recipe import Recipe


class Epoch(TypedDict):
    """An epoch's mean training loss, and its score on held-out rows where that was measured."""

    epoch: int
    loss: float
    validation_score: float | None


@dataclass
class TrainingResult:
    """The model's inference state, every epoch's record, and the epoch that the state is from."""

    state: dict[str, Tensor]
    history: list[Epoch]
    epoch: int

    @property
    def kept_epoch(self) -> Epoch:
        """The record of the epoch that the state is from."""
        return self.history[self.epoch - 1]

    @property
    def score(self) -> float | None:
        """That epoch's validation score."""
        return self.kept_epoch["validation_score"] if self.history else None


class Optimiser:
    """AdamW with clipped gradients, and a learning rate that decays linearly over `steps`."""

    def __init__(self, model: Model, recipe: Recipe, steps: int, random: Randomness) -> None:
        self.recipe, self.random = recipe, random
        self.parameters = [x for x in model.parameters() if x.requires_grad]
        self.vertices = [x for x in self.parameters if len(x) == recipe.n_vertices > 1]
        self.adamw = torch.optim.AdamW(
            self.parameters, recipe.rate, weight_decay=recipe.weight_decay, fused=True
        )
        warmup = round(recipe.warmup_share * steps)
        self.schedule = torch.optim.lr_scheduler.LambdaLR(
            self.adamw,
            lambda step: min((step + 1) / (warmup + 1), (steps - step) / max(steps - warmup, 1)),
        )

    def step(self, loss: Tensor) -> Tensor:
        """Take one step. The loss is returned as a tensor, to avoid a device synchronisation."""
        total = loss
        if self.recipe.cosine_penalty and self.vertices:
            pair = self.random.extras.choice(self.recipe.n_vertices, 2, replace=False).tolist()
            total = loss + self.recipe.cosine_penalty * squared_cosine(self.vertices, *pair)
        total.backward()
        torch.nn.utils.clip_grad_norm_(self.parameters, self.recipe.max_gradient_norm)
        self.adamw.step()
        self.adamw.zero_grad()
        self.schedule.step()
        return loss.detach()


def train(
    model: Model,
    n_rows: int,
    loss_of: Callable[[np.ndarray], Tensor],
    validate: Callable[[], float] | None,
    recipe: Recipe,
    random: Randomness,
    verbose: bool | None = None,
) -> TrainingResult:
    """Minimise `loss_of(rows)` over batches of indices. `validate` scores each epoch."""
    batches_per_epoch = math.ceil(n_rows / recipe.batch_size)
    epochs = recipe.epochs(n_rows)
    steps = epochs * batches_per_epoch
    optimiser = Optimiser(model, recipe, steps, random)

    history: list[Epoch] = []
    best: TrainingResult | None = None
    best_score = -math.inf
    with random.dropout_for(model), progress_bar("Training", steps, verbose) as advance:
        for epoch in range(1, epochs + 1):
            model.set_training(recipe.backbone_dropout)
            order, losses = random.rows.permutation(n_rows), []
            for start in range(0, n_rows, recipe.batch_size):
                with torch.enable_grad():
                    losses.append(optimiser.step(loss_of(order[start : start + recipe.batch_size])))
                advance(1)
            model.eval()
            loss = _finite(torch.stack(losses).mean().item(), recipe)
            score = _finite(validate(), recipe) if validate else None
            history.append({"epoch": epoch, "loss": loss, "validation_score": score})
            if score is None or recipe.patience is None:
                continue
            if best is None or score > best_score:  # a tie keeps the earlier epoch
                best, best_score = TrainingResult(model.inference_state(), history, epoch), score
            elif epoch - best.epoch >= recipe.patience:
                break
    result = best or TrainingResult(model.inference_state(), history, epochs)
    _finite(sum(tensor.sum().item() for tensor in result.state.values()), recipe)
    return result


def _finite(value: float, recipe: Recipe) -> float:
    if not math.isfinite(value):
        raise TrainingError(
            f"Training diverged: the loss is not finite. Lower the learning rate ({recipe.rate:g})."
        )
    return value
