"""Linear maps in closed form, on frozen features: where a cosine head starts, and the baseline."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
from sklearn.linear_model import Ridge
from torch import Tensor
from torch.nn import functional

from simplextune.backbones.backbone import Backbone
from simplextune.backbones.templates import word_map
from simplextune.heads import HeadSettings
from simplextune.model import Model, Row
from simplextune.training.dataset import Dataset
from simplextune.training.tasks import Classes, Numbers, Task

LONGEST_NAME = 32
SCALE = 14.0
NAME_WEIGHT = 0.5
RIDGE_PENALTY = 1.0
# Least squares gives about 0 or 1 for a label. This turns that range into logits.
RIDGE_TO_LOGITS = 6.0


@dataclass
class Names:
    """The labels in plain words: as a row each, or as a masked language model's linear map."""

    rows: list[Row] = field(default_factory=list)
    words: Tensor | None = None

    @classmethod
    def of(
        cls, backbone: Backbone, phrases: list[str] | None, head: HeadSettings, pairs: bool
    ) -> Self:
        if phrases and head.pooling == "mask":
            return cls(words=word_map(backbone, phrases))
        if phrases and head.cosine and not pairs:
            return cls([(text,) for text in backbone.tokenize(phrases, LONGEST_NAME)[0]])
        return cls()

    def lessons(self, task: Task) -> Dataset:
        """The names as rows to train on, each with its own label."""
        count = len(self.rows)
        targets = np.arange(count) if isinstance(task, Classes) else np.eye(count, dtype=np.int64)
        return Dataset(self.rows, targets, np.ones(count))


@torch.no_grad()
def start_head(
    model: Model, task: Task, data: Dataset, embeddings: Tensor, seen: np.ndarray, names: Names
) -> None:
    """Start each vertex of the head from the rows that `seen`, (rows, n), lets it see.

    `embeddings` are those of the rows, then of any unlabelled texts.
    """
    named = functional.normalize(model.infer(names.rows)[0][:, 0], dim=-1) if names.rows else None
    head = model.head.cpu()
    if head.settings.cosine:
        head.centre.copy_(embeddings.mean(dim=(0, 1)))
    features = head.features(embeddings)
    for vertex, column in enumerate(seen.T):
        rows = np.flatnonzero(column)
        if names.words is not None:
            # Some words are likelier than others whatever the text, so centre their logits.
            found = names.words, -names.words @ features.mean(dim=0)
        elif isinstance(task, Numbers) or head.settings.compare:
            found = ridge_map(task, features[rows], data[rows])
        else:
            found = prototype_map(task, features[rows], data[rows], named)
        head.weight[vertex], head.bias[vertex] = found
    head.to(model.device).weight.requires_grad_(False)


def ridge_map(task: Task, features: Tensor, data: Dataset) -> tuple[Tensor, Tensor]:
    """Weight (outputs, features) and bias (outputs,), by penalised least squares."""
    ridge = Ridge(RIDGE_PENALTY).fit(
        features.double().numpy(), task.matrix(data.targets).numpy(), data.weights
    )
    weight = torch.tensor(ridge.coef_, dtype=torch.float32).view(task.n_outputs, -1)
    bias = torch.tensor(np.atleast_1d(ridge.intercept_), dtype=torch.float32)
    if isinstance(task, Numbers):
        return weight, bias
    return RIDGE_TO_LOGITS * weight, RIDGE_TO_LOGITS * (bias - 0.5)


def prototype_map(
    task: Task, features: Tensor, data: Dataset, names: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Each label's direction: from the mean of all to its own mean, and toward its name."""
    members = task.matrix(data.targets) * torch.tensor(data.weights, dtype=torch.float32)[:, None]
    mass = members.sum(dim=0)
    means = members.T @ features / mass.clamp_min(1e-9)[:, None]
    exclusive = isinstance(task, Classes)
    middle = means.mean(dim=0) if exclusive else features.mean(dim=0)
    directions = means - middle
    if names is not None:
        directions += NAME_WEIGHT * (names - names.mean(dim=0))
    weight = SCALE * functional.normalize(directions, dim=-1)
    share = (mass + 0.5) / (float(data.weights.sum()) + 1)
    if exclusive:
        return weight, share.log() - weight @ middle
    return weight, share.logit() - 1 - weight @ middle
