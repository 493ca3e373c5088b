"""The one training loop, for every adapter, every task and every method."""

import math
from collections.abc import Callable, Sequence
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


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """How the loop optimises. `Recipe` describes the fields of the same names."""

    learning_rate: float
    warmup_share: float = 0.0
    weight_decay: float = 0.0
    max_gradient_norm: float = 1.0
    cosine_penalty: float = 0.0
    backbone_dropout: bool = False
    patience: int | None = None
    keep_last_tie: bool = False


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

    def __init__(self, model: Model, schedule: Schedule, steps: int, random: Randomness) -> None:
        self.schedule, self.random = schedule, random
        self.parameters = [x for x in model.parameters() if x.requires_grad]
        self.vertices = [x for x in self.parameters if len(x) == model.n_vertices > 1]
        self.adamw = torch.optim.AdamW(
            self.parameters, schedule.learning_rate, weight_decay=schedule.weight_decay, fused=True
        )
        warmup = round(schedule.warmup_share * steps)
        self.decay = torch.optim.lr_scheduler.LambdaLR(
            self.adamw,
            lambda step: min((step + 1) / (warmup + 1), (steps - step) / max(steps - warmup, 1)),
        )

    def step(self, loss: Tensor) -> Tensor:
        """Take one step. The loss is returned as a tensor, to avoid a device synchronisation."""
        total = loss
        if self.schedule.cosine_penalty and self.vertices:
            pair = self.random.extras.choice(len(self.vertices[0]), 2, replace=False).tolist()
            total = loss + self.schedule.cosine_penalty * squared_cosine(self.vertices, *pair)
        total.backward()
        torch.nn.utils.clip_grad_norm_(self.parameters, self.schedule.max_gradient_norm)
        self.adamw.step()
        self.adamw.zero_grad()
        self.decay.step()
        return loss.detach()


def shuffled_batches(
    rows: int, batch_size: int, epochs: int, random: np.random.Generator
) -> list[list[np.ndarray]]:
    """For each epoch, batches of indices that hold every row once."""
    cuts = range(batch_size, rows, batch_size)
    return [np.split(random.permutation(rows), cuts) for _ in range(epochs)]


def train(
    model: Model,
    epochs: Sequence[Sequence[np.ndarray]],
    loss_of: Callable[[np.ndarray], Tensor],
    validate: Callable[[], float] | None,
    schedule: Schedule,
    random: Randomness,
    verbose: bool | None = None,
) -> TrainingResult:
    """Minimise `loss_of(batch)` over the batches of each epoch. `validate` scores each epoch."""
    steps = sum(map(len, epochs))
    optimiser = Optimiser(model, schedule, steps, random)

    history: list[Epoch] = []
    best: TrainingResult | None = None
    best_score, last_rise = -math.inf, 0
    with random.dropout_for(model), progress_bar("Training", steps, verbose) as advance:
        for epoch, batches in enumerate(epochs, start=1):
            model.set_training(schedule.backbone_dropout)
            losses = []
            for batch in batches:
                with torch.enable_grad():
                    losses.append(optimiser.step(loss_of(batch)))
                advance(1)
            model.eval()
            loss = _finite(torch.stack(losses).mean().item(), schedule)
            score = _finite(validate(), schedule) if validate else None
            history.append({"epoch": epoch, "loss": loss, "validation_score": score})
            if score is None or schedule.patience is None:
                continue
            if score > best_score:
                best_score, last_rise = score, epoch
            if epoch == last_rise or (schedule.keep_last_tie and score == best_score):
                best = TrainingResult(model.inference_state(), history, epoch)
            if epoch - last_rise >= schedule.patience:
                break
    result = best or TrainingResult(model.inference_state(), history, len(epochs))
    _finite(sum(tensor.sum().item() for tensor in result.state.values()), schedule)
    return result


def _finite(value: float, schedule: Schedule) -> float:
    if not math.isfinite(value):
        raise TrainingError(
            "Training diverged: the loss is not finite. "
            f"Lower the learning rate ({schedule.learning_rate:g})."
        )
    return value
