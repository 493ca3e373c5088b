"""A fit of adapters and a head: hold rows out, start the head, train, validate and calibrate."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from simplextune.adapters.base import Update
from simplextune.backbones.backbone import Backbone, Text
from simplextune.simplex import Fixed
from simplextune.training.calibration import (
    DIRECTIONS_SPREAD,
    SCALE_SPREAD,
    Calibration,
    calibrate,
)
from simplextune.training.dataset import Dataset, copies_of
from simplextune.training.familiarity import landmarks_of, usual_distances
from simplextune.training.head_init import halfway_biases, ridge_map, start_head
from simplextune.training.heads import HeadSettings
from simplextune.training.label_names import Names
from simplextune.training.loop import Epoch, Trained, train
from simplextune.training.model import Model, Row
from simplextune.training.randomness import Randomness
from simplextune.training.recipe import Recipe
from simplextune.training.splits import NEVER, deal_folds, hold_out
from simplextune.training.tasks import Classes, Numbers, Task

NAMES_PER_STEP = 8
MOST_UNLABELLED = 256
# A lone vertex errs more than the centroid, so the scale that suits it leaves the centroid timid.
CENTROID_BOLDNESS = 1.2


@dataclass
class Fitted:
    """What a fit delivers.

    `held_out` are the places of the rows that were scored out of sample, among the validation rows
    if some were given, and `held_out_outputs` their outputs before calibration.
    """

    tensors: dict[str, Tensor]
    history: list[Epoch]
    calibration: Calibration
    baseline_calibration: Calibration
    usual_distances: tuple[float, float]
    score: float | None
    baseline_score: float | None
    held_out: np.ndarray
    held_out_outputs: Tensor


def baseline_head(head: HeadSettings) -> HeadSettings:
    """The head that reads the frozen backbone, to show what the adapters have added."""
    return replace(head, n_vertices=1, cosine=True, hidden=False)


@dataclass
class Fit:
    """One fit."""

    backbone: Backbone
    recipe: Recipe
    task: Task
    head: HeadSettings
    names: Names
    seed: int | None
    verbose: bool | None

    def sample_of(self, unlabelled: list[Text], labelled: int) -> list[Text]:
        """As many unlabelled texts as the fit has use for."""
        count = min(len(unlabelled), 2 * labelled, MOST_UNLABELLED) if self.head.cosine else 0
        chosen = np.random.default_rng(self.seed).choice(len(unlabelled), count, replace=False)
        return [unlabelled[place] for place in chosen]

    def run(self, data: Dataset, validation: Dataset | None, others: list[Row]) -> Fitted:
        recipe, self.random = self.recipe, Randomness(self.seed, self.backbone.device)
        self.metric = self.task.resolve_metric(recipe.validation_metric)
        self.frozen = Model(self.backbone, [], 1, baseline_head(self.head), self.random.start)
        everything = data if validation is None else data + validation
        embeddings = self.frozen.infer(everything.rows)[0]
        self.others, self.other_embeddings = others, embeddings[:0]
        if others:
            self.other_embeddings = self.frozen.infer(others)[0]
        folds, faces = self._folds(data, validation)
        places, own = np.flatnonzero(folds != NEVER), np.arange(len(data))
        held = everything[places]

        if faces:
            trained = self._train(data, embeddings, folds=folds)
            model = self._delivered(trained)
            vertices = torch.eye(recipe.n_vertices, device=model.device)[folds[places]]
            held_embeddings, outputs = model.infer(held.rows, lambda rows: Fixed(vertices[rows]))
        else:
            kept = np.flatnonzero(folds == NEVER)
            trained = self._train(everything[kept], embeddings[kept], held=held)
            held_embeddings, outputs = self._delivered(trained).infer(held.rows)
        spread = DIRECTIONS_SPREAD if self._has_directions else SCALE_SPREAD
        calibration = calibrate(self.task, outputs, held, recipe.calibrate, spread)
        score = self._score(held, outputs, calibration)
        if faces and recipe.calibrate and isinstance(self.task, Classes):
            calibration.scale *= CENTROID_BOLDNESS
            outputs = outputs / CENTROID_BOLDNESS  # the vertices' own probabilities stay calibrated
        if faces:
            trained.history[-1]["validation_score"] = score
        elif len(held) and not recipe.validate_on_centroid:
            score = trained.history[trained.epoch - 1]["validation_score"]
        if not faces and recipe.hold_out_faces and validation is None and len(held):
            trained.state = self._train(data, embeddings, epochs=trained.epoch).state

        if not faces:
            held_embeddings, places_seen = self._delivered(trained).infer(data.rows)[0], own
        else:
            places_seen = places
        held_embeddings = self.frozen.head.pooled(held_embeddings)
        strata = self.task.strata(data.targets)[places_seen]
        baseline, baseline_outputs = self._baseline(everything, embeddings, folds, own)
        baseline_calibration = calibrate(self.task, baseline_outputs, held, adjust=True)
        # A text's copies would make it seem nearer to its class than a new text can be.
        distinct = np.unique(copies_of(data.rows)[places_seen], return_index=True)[1]
        return Fitted(
            tensors=trained.state | baseline | {"landmarks": landmarks_of(held_embeddings, strata)},
            history=trained.history,
            calibration=calibration,
            baseline_calibration=baseline_calibration,
            usual_distances=usual_distances(held_embeddings[distinct], strata[distinct]),
            score=score,
            baseline_score=self._score(held, baseline_outputs, baseline_calibration),
            held_out=places if validation is None else places - len(data),
            held_out_outputs=outputs,
        )

    def _folds(self, data: Dataset, validation: Dataset | None) -> tuple[np.ndarray, bool]:
        """Each row's fold, the validation rows' too, and whether the folds are the vertices'."""
        if validation is not None:
            return np.r_[np.full(len(data), NEVER), np.zeros(len(validation), int)], False
        recipe, rows = self.recipe, (self.task.strata(data.targets), copies_of(data.rows))
        if recipe.hold_out_faces and min(recipe.adapter_vertices, recipe.head_vertices) > 1:
            folds = deal_folds(*rows, recipe.n_vertices, self.random.rows)
            return folds, bool((folds != NEVER).any())
        return np.where(hold_out(*rows, recipe.validation_share, self.random.rows), 0, NEVER), False

    def _train(
        self,
        data: Dataset,
        embeddings: Tensor,
        *,
        folds: np.ndarray | None = None,
        held: Dataset | None = None,
        epochs: int | None = None,
    ) -> Trained:
        """Train a new model. Vertex i never sees the rows of fold i."""
        recipe, random, names = self.recipe, self.random, self.names.rows
        if epochs is not None:
            recipe = recipe.for_epochs(epochs)
        model = Model(
            self.backbone, recipe.adapters, recipe.adapter_vertices, self.head, random.start
        ).to(self.backbone.device)
        seen = np.ones((len(data), self.head.n_vertices), bool)
        if folds is not None:
            seen = folds[:, None] != np.arange(recipe.n_vertices)
        if self.head.cosine or self.names.words is not None:
            embeddings = torch.cat([embeddings, self.other_embeddings])
            if not all(isinstance(part, Update) for part in model.parts):
                embeddings = model.infer(data.rows + self.others)[0]  # a prefix acts from the start
            start_head(model, recipe, self.task, data, embeddings, seen, self.names)

        lessons = data + self.names.lessons(self.task) if names else data
        taught = np.r_[seen, np.ones((len(lessons) - len(data), seen.shape[1]), bool)]
        targets, weights, faces = (
            torch.tensor(values, dtype=dtype, device=model.device)
            for values, dtype in (
                (lessons.targets, torch.float32 if isinstance(self.task, Numbers) else torch.long),
                (lessons.weights, torch.float32),
                (taught, torch.float32),
            )
        )

        def loss_of(rows: np.ndarray) -> Tensor:
            if names:
                rows = np.r_[
                    rows, len(data) + random.extras.permutation(len(names))[:NAMES_PER_STEP]
                ]
            places = torch.from_numpy(rows).to(
                model.device, non_blocking=model.device.type == "cuda"
            )
            point = random.draws(recipe, None if folds is None else faces[places])
            embedded = model.embed([lessons.rows[row] for row in rows], point)
            outputs = model.outputs(embedded, point, recipe.head_dropout)
            losses = self.task.loss(outputs, targets[places], recipe.label_smoothing)
            return (losses * weights[places]).mean()

        validate = (lambda: self._validate(model, held)) if held else None
        trained = train(model, len(data), loss_of, validate, recipe, random, self.verbose)
        if recipe.refit_bias and self._has_directions:
            self._refit_bias(trained, data, seen)
            if held:
                score = self._validate(self._delivered(trained), held)
                trained.history[trained.epoch - 1]["validation_score"] = score
        return trained

    @property
    def _has_directions(self) -> bool:
        return isinstance(self.task, Classes) and self.head.cosine and not self.head.relates

    def _refit_bias(self, trained: Trained, data: Dataset, seen: np.ndarray) -> None:
        model, state = self._delivered(trained), trained.state
        features = model.head.features(model.infer(data.rows)[0].to(model.device)).cpu()
        biases = halfway_biases(self.task, state["head.weight"].cpu(), features, data, seen)
        state["head.bias"] = biases.to(model.device)

    def _validate(self, model: Model, held: Dataset) -> float:
        """Stochastic validation: the rows repeated, each at its own point, under one metric."""
        if self.recipe.validate_on_centroid or self.recipe.n_vertices == 1:
            return self.task.score(self.metric, held.targets, model.infer(held.rows)[1])
        repeated = held[np.tile(np.arange(len(held)), self.recipe.validation_repeats)]
        draws = self.recipe.checked(draw_per_example=True)
        outputs = model.infer(repeated.rows, lambda _: self.random.draws(draws))[1]
        return self.task.score(self.metric, repeated.targets, outputs)

    def _baseline(
        self, data: Dataset, embeddings: Tensor, folds: np.ndarray, own: np.ndarray
    ) -> tuple[dict[str, Tensor], Tensor]:
        """A linear map on the frozen embeddings, and its outputs on the same held-out rows."""
        head = self.frozen.head.cpu()
        head.centre_on(embeddings[own])
        features = head.features(embeddings)
        outputs = torch.zeros(len(data), self.task.n_outputs)
        for fold in np.setdiff1d(folds, NEVER):
            weight, bias = ridge_map(self.task, features[folds != fold], data[folds != fold])
            outputs[folds == fold] = features[folds == fold] @ weight.T + bias
        weight, bias = ridge_map(self.task, features[own], data[own])
        state = {"weight": weight[None], "bias": bias[None], "centre": head.centre}
        return {f"baseline.{name}": each for name, each in state.items()}, outputs[folds != NEVER]

    def _delivered(self, trained: Trained) -> Model:
        adapters, vertices = self.recipe.adapters, self.recipe.adapter_vertices
        return Model.restore(self.backbone, adapters, vertices, self.head, trained.state)

    def _score(self, held: Dataset, outputs: Tensor, calibration: Calibration) -> float | None:
        if not len(held):
            return None
        return self.task.score(
            self.metric, held.targets, calibration(outputs), calibration.thresholds
        )
