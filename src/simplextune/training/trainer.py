"""Training one model with a head. A validation strategy decides which rows it is given."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from simplextune.adapters.base import Update
from simplextune.backbones.backbone import Backbone
from simplextune.simplex import centroid
from simplextune.tasks import Classes, HeadSettings, HeadTask, LabelSets
from simplextune.training.dataset import Dataset
from simplextune.training.head_init import halfway_biases, init_head, init_template_head
from simplextune.training.heads import features_of
from simplextune.training.label_names import LabelNames
from simplextune.training.loop import TrainingResult, train
from simplextune.training.losses import row_losses
from simplextune.training.model import Model
from simplextune.training.pool import Pool
from simplextune.training.pseudo_labels import scale_for_confidence, seed_rows
from simplextune.training.randomness import Randomness
from simplextune.training.recipe import Recipe

# The number of label names that are added to each batch as extra training rows.
NAMES_PER_STEP = 8
# A model fitted to class names alone has no labelled rows to be calibrated on. Its mean confidence
# is set to chance + ASSUMED_SKILL * (1 - chance).
ASSUMED_SKILL = 0.55
# A new Adam takes full-size steps however small the gradients are, which can wreck a converged
# model. So further training warms up over this share of its steps, and uses a lower rate.
FURTHER_WARMUP_SHARE = 0.3
FURTHER_RATE_SHARE = 0.5
# Several labels a row are learnt more slowly than one, and get this many times the steps.
LABEL_SET_STEP_FACTOR = 2


def has_prototypes(task: HeadTask, head: HeadSettings) -> bool:
    """Whether a head has one fixed direction for each class."""
    return isinstance(task, Classes) and head.cosine and not head.has_pair_features


@dataclass(kw_only=True)
class TrainerResult(TrainingResult):
    """A `TrainingResult` with its training rows, and the pool's estimated off-topic share."""

    rows: Dataset
    off_topic_share: float


@dataclass
class Trainer:
    """Holds the settings and data that one fit's training runs share. A fit may need several.

    Attributes
    ----------
    names
        The labels' names. They help to initialise the head, and are also used as training rows.
    pool
        The unlabelled rows.
    estimate_shares
        Whether the classes are trained with equal weights, and their shares taken from the pool.
    """

    backbone: Backbone
    recipe: Recipe
    task: HeadTask
    head: HeadSettings
    random: Randomness
    names: LabelNames = field(default_factory=LabelNames)
    verbose: bool | None = None
    estimate_shares: bool = False
    pool: Pool = field(default_factory=Pool)

    @property
    def metric(self) -> str:
        """The name of the validation metric."""
        return self.task.resolve_metric(self.recipe.validation_metric)

    @property
    def has_prototypes(self) -> bool:
        """Whether the head has one fixed direction for each class."""
        return has_prototypes(self.task, self.head)

    def train(
        self, data: Dataset, validation: Dataset | None = None, epochs: int | None = None
    ) -> TrainerResult:
        """Build a model, initialise its head and train it. `validation` scores each epoch."""
        recipe = self.recipe if epochs is None else self.recipe.for_epochs(epochs)
        if isinstance(self.task, LabelSets) and (steps := recipe.steps_per_root_row):
            recipe = recipe.checked(steps_per_root_row=LABEL_SET_STEP_FACTOR * steps)
        model = Model(
            self.backbone, recipe.adapters, recipe.adapter_vertices, self.head, self.random.init
        )
        off_topic_share, has_labelled_rows = 0.0, bool(data)
        if self.head.cosine or self.names.words is not None:
            pool_logits = self.init_head(model, data)
            if self.has_prototypes and self.pool.rows:
                data = self._with_seed_rows(data, pool_logits)
                off_topic_share = float(np.mean(pool_logits.argmax(-1) == self.task.other_code))
        if not has_labelled_rows:
            # Training on pseudo-labels that come from names alone repeats the names' mistakes.
            state = _with_assumed_confidence(model.inference_state(), pool_logits.mean(axis=0))
            return TrainerResult(state, [], 0, rows=data, off_topic_share=off_topic_share)
        found = self.optimise(model, data, validation, recipe)
        result = TrainerResult(**vars(found), rows=data, off_topic_share=off_topic_share)
        if recipe.refit_bias and self.has_prototypes:
            self._refit_bias(result, data)
            if validation:
                result.kept_epoch["validation_score"] = self.score(self.restore(result), validation)
        return result

    def train_further(self, result: TrainingResult, data: Dataset) -> dict[str, Tensor]:
        """Train one more epoch on `data`, with the head's weights frozen. Returns the new state."""
        model = self.restore(replace(result, state={k: x.clone() for k, x in result.state.items()}))
        adapters = (tensor for part in model.parts for tensor in part.inference_state().values())
        for tensor in (*adapters, model.head.bias):
            tensor.requires_grad_(True)
        recipe = self.recipe.for_epochs(1).checked(
            learning_rate=FURTHER_RATE_SHARE * self.recipe.rate, warmup_share=FURTHER_WARMUP_SHARE
        )
        return self.optimise(model, data, None, recipe).state

    @torch.no_grad()
    def init_head(self, model: Model, data: Dataset) -> np.ndarray:
        """Set the model's head in closed form, and freeze its weights. Its bias still trains.

        Returns each vertex's outputs for the pool's embedded rows, (vertices, rows, outputs).
        """
        embeddings, unlabelled = data.embeddings, self.pool.embeddings
        # A newly initialised LoRA leaves the embeddings unchanged, so the frozen ones can be
        # reused. Other adapters, such as a prefix, change them from the start.
        frozen = all(isinstance(part, Update) for part in model.parts)
        if embeddings is None or unlabelled is None or not frozen:
            count = 0 if unlabelled is None else len(unlabelled)
            embedded = model.infer(data.rows + self.pool.rows[:count])[0]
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
        features = features_of(self.head, unlabelled, tensors.centre)
        return (features @ tensors.weight.mT + tensors.bias[:, None]).numpy()

    def _with_seed_rows(self, data: Dataset, pool_logits: np.ndarray) -> Dataset:
        """Add the pool's most confident rows for classes without examples, and for off-topic."""
        mass = np.bincount(data.targets, data.weights, self.head.outputs)
        other = self.task.other_code
        wanted = [code for code, each in enumerate(mass) if not each or code == other]
        first = self.pool.n_reference
        indices, codes, mask = seed_rows(pool_logits[:, first:], wanted)
        if not len(indices):
            return data
        seeds = self.pool.labelled(first + indices, codes)
        seeds.vertex_mask = None if data.vertex_mask is None else mask
        if data:  # give each seeded class the mean total weight of a labelled class
            seeds.weights *= mass[mass > 0].mean() / np.bincount(codes)[codes]
        return data + seeds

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

        Stochastic validation repeats the rows, runs each copy at its own random point, and computes
        one score over all copies.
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

    def at_centroid(self, result: TrainingResult) -> Model:
        """The trained model with LoRA merged at the centroid, which is faster on many rows."""
        return self.restore(result).merge(centroid(self.recipe.adapter_vertices))

    def _refit_bias(self, result: TrainingResult, data: Dataset) -> None:
        weight, centre = (result.state[f"head.{name}"].cpu() for name in ("weight", "centre"))
        features = features_of(self.head, self.restore(result).infer(data.rows)[0], centre)
        result.state["head.bias"] = halfway_biases(
            self.task, weight, features, data.targets, data.weights, data.mask(len(weight))
        )


def _with_assumed_confidence(state: dict[str, Tensor], logits: np.ndarray) -> dict[str, Tensor]:
    chance = 1 / logits.shape[1]
    return scale_head(state, scale_for_confidence(logits, chance + ASSUMED_SKILL * (1 - chance)))


def scale_head(state: dict[str, Tensor], factor: float) -> dict[str, Tensor]:
    """The state whose head gives outputs `factor` times as large."""
    return state | {name: factor * state[name] for name in ("head.weight", "head.bias")}
