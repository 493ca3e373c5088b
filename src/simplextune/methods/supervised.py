"""Training the simplex on the labelled rows, with some held out: by folds, or by a split."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from simplextune.methods.objective import Objective
from simplextune.methods.problem import Dataset, Problem
from simplextune.simplex import Fixed, centroid
from simplextune.training.loop import TrainingResult, shuffled_batches, train
from simplextune.training.model import Model
from simplextune.training.splits import NO_FOLD, assign_folds, duplicate_groups, hold_out

# Sets a new model's head. Its second argument says which vertices may learn from each labelled row.
InitHead = Callable[[Model, np.ndarray], None]


@dataclass
class Trained(TrainingResult):
    """A trained simplex, with its embeddings and outputs for each piece of the held-out rows."""

    embeddings: Tensor
    outputs: np.ndarray


@dataclass
class Holdout:
    """Which of the user's rows are held out, and from what.

    With `by_vertex`, one run is a whole cross-validation: vertex i trains without fold i and then
    predicts it, while the centroid has learnt from every row. Otherwise there is one fold, which no
    vertex trains on. It scores each epoch, and so decides when to stop.

    Attributes
    ----------
    data
        The labelled rows, followed by the validation rows.
    folds
        Each row's fold, or `NO_FOLD` for a row that is never held out.
    """

    problem: Problem
    data: Dataset
    folds: np.ndarray
    by_vertex: bool = False

    @classmethod
    def of(cls, problem: Problem) -> "Holdout":
        """The user's own split if there is one, and otherwise what the recipe asks for."""
        rows, recipe, random = problem.labelled, problem.recipe, problem.random.rows
        if problem.validation or not rows:
            folds = np.repeat([NO_FOLD, 0], [len(rows), len(problem.validation)])
            given = replace(problem.validation, weights=np.zeros(len(problem.validation)))
            return cls(problem, rows + given, folds)
        strata = problem.task.strata(rows.targets)
        groups = _groups(rows)
        if recipe.hold_out_faces and min(recipe.adapter_vertices, recipe.head_vertices) > 1:
            folds = assign_folds(strata, groups, recipe.n_vertices, random)
            if problem.head.cosine and np.mean(folds == NO_FOLD) < 0.5:
                # A category's only row is scored too. It stands for the categories with no row.
                folds = np.where(folds == NO_FOLD, groups % recipe.n_vertices, folds)
            return cls(problem, rows, folds, by_vertex=True)
        held = hold_out(strata, groups, recipe.validation_share, random)
        return cls(problem, rows, np.where(held, 0, NO_FOLD))

    @property
    def held_out(self) -> np.ndarray:
        """The indices of the rows that are scored out of sample."""
        return np.flatnonzero(self.folds != NO_FOLD)

    @property
    def held_groups(self) -> np.ndarray:
        """A number for each held-out row, which is the same for copies of a text."""
        return _groups(self.data[self.held_out])

    @property
    def positions(self) -> np.ndarray:
        """`held_out`, as indices into the user's validation rows if there are any."""
        return self.held_out - (len(self.problem.labelled) if self.problem.validation else 0)


def _groups(rows: Dataset) -> np.ndarray:
    return duplicate_groups([sum(pieces, ()) for pieces in rows.pieces])


def train_simplex(holdout: Holdout, init_head: InitHead) -> Trained:
    """Train a model, and run it on the held-out rows."""
    problem = holdout.problem
    held, n = holdout.data[holdout.held_out], problem.recipe.n_vertices
    folds = holdout.folds[: len(problem.labelled), None]
    allowed = folds != np.arange(n) if holdout.by_vertex else np.tile(folds == NO_FOLD, n)
    result = _train(problem, init_head, allowed, None if holdout.by_vertex else held)
    model = restore(problem, result.state)
    vertices = torch.eye(n, device=model.device)[holdout.folds[holdout.held_out][held.owners]]
    embeddings, outputs = model.infer(
        held.rows, lambda batch: Fixed(vertices[batch]) if holdout.by_vertex else None
    )
    if held and problem.recipe.hold_out_faces and not (holdout.by_vertex or problem.validation):
        # With one vertex, a second run learns from every row, for as many epochs.
        again = replace(problem, recipe=problem.recipe.for_epochs(result.epoch))
        result.state = _train(again, init_head, np.ones_like(allowed), None).state
    return Trained(**vars(result), embeddings=embeddings, outputs=outputs.numpy())


def new_model(problem: Problem) -> Model:
    """A model whose adapters and head are newly initialised."""
    recipe, generator = problem.recipe, problem.random.init
    return Model(
        problem.backbone, recipe.adapters, recipe.adapter_vertices, problem.head, generator
    )


def restore(problem: Problem, state: dict[str, Tensor]) -> Model:
    """The frozen model that training produced."""
    adapters, n_vertices = problem.recipe.adapters, problem.recipe.adapter_vertices
    return Model.restore(problem.backbone, adapters, n_vertices, problem.head, state)


def at_centroid(
    problem: Problem, state: dict[str, Tensor], texts: Dataset
) -> tuple[Tensor, Tensor]:
    """A trained simplex's embeddings and outputs for each piece."""
    model = restore(problem, state).merge(centroid(problem.recipe.adapter_vertices))
    return model.infer(texts.rows)


def _train(
    problem: Problem, init_head: InitHead, allowed: np.ndarray, held: Dataset | None
) -> TrainingResult:
    """Train a new model. Each row runs at a random point of the vertices that it is `allowed`."""
    recipe, random, model = problem.recipe, problem.random, new_model(problem)
    init_head(model, allowed)
    used = np.flatnonzero(allowed.any(axis=1))
    data, n_rows = problem.labelled[used] + problem.described, len(used)
    allowed = np.r_[allowed[used], np.ones((len(problem.described), allowed.shape[1]), bool)]
    objective = Objective(problem, model, data, allowed)

    def loss_of(batch: np.ndarray) -> Tensor:
        described = random.extras.permutation(len(problem.described))[: recipe.described_per_step]
        return objective(np.r_[batch, n_rows + described])

    epochs = shuffled_batches(n_rows, recipe.batch_size, recipe.epochs(n_rows), random.rows)
    validate = (lambda: _score(problem, model, held)) if held else None
    return train(model, epochs, loss_of, validate, recipe.schedule, random, problem.verbose)


def _score(problem: Problem, model: Model, data: Dataset) -> float:
    """The validation metric on each text's first piece: at the centroid, or stochastic.

    Stochastic validation repeats the rows, runs each copy at its own random point, and computes one
    score over all copies.
    """
    recipe, rows, targets = problem.recipe, [text[0] for text in data.pieces], data.targets
    if recipe.validate_on_centroid or recipe.n_vertices == 1:
        outputs = model.infer(rows)[1]
    else:
        repeats, recipe = recipe.validation_repeats, recipe.checked(draw_per_example=True)
        targets = np.concatenate([targets] * repeats)
        outputs = model.infer(rows * repeats, lambda _: recipe.draws(problem.random.points))[1]
    return problem.task.score(problem.metric, targets, problem.task.activate(outputs.numpy()))
