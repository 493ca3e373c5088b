"""Training one model with a head. A validation strategy decides which rows it is given."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from simplextune.adapters.base import Update
from simplextune.backbones.backbone import Backbone
from simplextune.tasks import Classes, HeadSettings, HeadTask
from simplextune.training.dataset import Dataset
from simplextune.training.head_init import halfway_biases, init_head, init_template_head
from simplextune.training.heads import features_of
from simplextune.training.label_names import LabelNames
from simplextune.training.loop import TrainingResult, train
from simplextune.training.losses import row_losses
from simplextune.training.model import Model, Row
from simplextune.training.randomness import Randomness
from simplextune.training.recipe import Recipe

# The number of labels' names that join each batch.
NAMES_PER_STEP = 8


@dataclass
class Trainer:
    """What stays the same for every model that one fit trains.

    Attributes
    ----------
    names
        The labels in plain words. They help to initialise the head, and are trained on as rows.
    unlabelled, unlabelled_embeddings
        Rows that only count toward a cosine head's centre, and their frozen embeddings.
    """

    backbone: Backbone
    recipe: Recipe
    task: HeadTask
    head: HeadSettings
    random: Randomness
    names: LabelNames = field(default_factory=LabelNames)
    verbose: bool | None = None
    unlabelled: list[Row] = field(default_factory=list)
    unlabelled_embeddings: Tensor | None = None

    @property
    def metric(self) -> str:
        """The name of the validation metric."""
        return self.task.resolve_metric(self.recipe.validation_metric)

    @property
    def has_prototypes(self) -> bool:
        """Whether the head has one fixed direction for each class."""
        head = self.head
        return isinstance(self.task, Classes) and head.cosine and not head.has_pair_features

    def train(
        self, data: Dataset, validation: Dataset | None = None, epochs: int | None = None
    ) -> TrainingResult:
        """Build a model, initialise its head and train it. `validation` scores each epoch."""
        recipe = self.recipe if epochs is None else self.recipe.for_epochs(epochs)
        model = Model(
            self.backbone, recipe.adapters, recipe.adapter_vertices, self.head, self.random.init
        )
        if self.head.cosine or self.names.words is not None:
            self.init_head(model, data)
        result = self.optimise(model, data, validation, recipe)
        if recipe.refit_bias and self.has_prototypes:
            self._refit_bias(result, data)
            if validation:
                result.kept_epoch["validation_score"] = self.score(self.restore(result), validation)
        return result

    @torch.no_grad()
    def init_head(self, model: Model, data: Dataset) -> None:
        """Set the model's head in closed form, and freeze its weights. Its bias still trains."""
        embeddings, unlabelled = data.embeddings, self.unlabelled_embeddings
        # A new LoRA changes nothing, but a new prefix does, so frozen embeddings would not fit it.
        if embeddings is None or not all(isinstance(part, Update) for part in model.parts):
            embedded = model.infer(data.rows + self.unlabelled)[0]
            embeddings, unlabelled = embedded[: len(data)], embedded[len(data) :]
        if self.names.words is not None:
            tensors = init_template_head(self.head, embeddings, self.names.words)
        else:
            tensors = init_head(
                self.task,
                self.recipe,
                self.head,
                embeddings,
                data.targets,
                data.weights,
                vertex_mask=data.vertex_mask,
                unlabelled=unlabelled,
                names=self.names.embed(model) if self.names.rows else None,
            )
        for name, tensor in tensors._asdict().items():
            getattr(model.head, name).copy_(tensor)
        model.head.weight.requires_grad_(False)

    def optimise(
        self, model: Model, data: Dataset, validation: Dataset | None, recipe: Recipe
    ) -> TrainingResult:
        """Run the training loop. Each row runs at a random point of the vertices in its mask."""
        random, n_names = self.random, len(self.names.rows)
        rows = data + self.names.dataset(self.task) if n_names else data

        def on_device(values: np.ndarray, dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.tensor(values, dtype=dtype, device=model.device)

        targets = on_device(rows.targets, torch.long if self.task.has_labels else torch.float32)
        weights = on_device(rows.weights)
        mask = None if rows.vertex_mask is None else on_device(rows.vertex_mask)

        def loss_of(batch: np.ndarray) -> Tensor:
            if n_names:
                names = random.extras.permutation(n_names)[:NAMES_PER_STEP]
                batch = np.r_[batch, len(data) + names]
            indices = model.to_device(batch)
            point = random.draws(recipe, None if mask is None else mask[indices])
            embeddings = model.embed([rows.rows[index] for index in batch], point)
            outputs = model.outputs(embeddings, point, recipe.head_dropout)
            losses = row_losses(self.task, outputs, targets[indices], recipe.label_smoothing)
            return (losses * weights[indices]).mean()

        validate = (lambda: self.score(model, validation)) if validation else None
        return train(model, len(data), loss_of, validate, recipe, random, self.verbose)

    def score(self, model: Model, data: Dataset) -> float:
        """The validation metric at the centroid, or by stochastic validation.

        Stochastic validation repeats the rows, runs each at its own point, and scores them as one.
        """
        if self.recipe.validate_on_centroid or self.recipe.n_vertices == 1:
            outputs = model.infer(data.rows)[1]
        else:
            data = data[np.tile(np.arange(len(data)), self.recipe.validation_repeats)]
            recipe = self.recipe.checked(draw_per_example=True)
            outputs = model.infer(data.rows, lambda _: self.random.draws(recipe))[1]
        return self.task.score(self.metric, data.targets, outputs.numpy())

    def restore(self, result: TrainingResult) -> Model:
        """The frozen model that training produced."""
        adapters, n_vertices = self.recipe.adapters, self.recipe.adapter_vertices
        return Model.restore(self.backbone, adapters, n_vertices, self.head, result.state)

    def _refit_bias(self, result: TrainingResult, data: Dataset) -> None:
        weight, centre = (result.state[f"head.{name}"].cpu() for name in ("weight", "centre"))
        features = features_of(self.head, self.restore(result).infer(data.rows)[0], centre)
        result.state["head.bias"] = halfway_biases(
            self.task, weight, features, data.targets, data.weights, data.mask(len(weight))
        )
