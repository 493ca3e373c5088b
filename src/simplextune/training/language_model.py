"""A language model's loss on a target given its source, and the fit of its adapters."""

from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from simplextune.backbones.backbone import Backbone
from simplextune.backbones.packing import Pack, Tokens, by_token_budget
from simplextune.simplex import Point, Reordered
from simplextune.training.loop import TrainingResult, shuffled_batches, train
from simplextune.training.model import Model, Row, lengths_of
from simplextune.training.randomness import Randomness
from simplextune.training.recipe import Recipe
from simplextune.training.splits import duplicate_groups, hold_out

# Each target token has vocabulary-sized logits, so scoring uses small batches to limit memory.
TOKENS_PER_SCORING_BATCH = 1024


def target_losses(
    model: Model, rows: Sequence[Row], point: Point | None = None, smoothing: float = 0.0
) -> Tensor:
    """-log p(target | source) for each row of (source, target), summed over the target's tokens."""
    order = np.argsort([-length for length in lengths_of(rows)], kind="stable")
    sources, targets = zip(*(rows[index] for index in order), strict=True)
    indices = model.to_device(order)
    wanted = Pack(targets, model.device)
    with model.at(point and Reordered(point, len(rows), indices)):
        logits = _target_logits(model, sources, targets)
    losses = functional.cross_entropy(
        logits.float(), wanted.ids, reduction="none", label_smoothing=smoothing
    )
    return losses.new_zeros(len(rows)).index_add(0, indices[wanted.row_of_token], losses)


def _target_logits(model: Model, sources: Sequence[Tokens], targets: Sequence[Tokens]) -> Tensor:
    """The logits that predict each token of the targets, (target tokens, vocabulary)."""
    stock, device = model.runner.model, model.device
    if stock.config.is_encoder_decoder:
        start = stock.generation_config.decoder_start_token_id
        pack = Pack(sources, device)
        shifted = [Tokens(np.r_[start, target.ids[:-1]]) for target in targets]
        return model.runner(pack, Pack(shifted, device, like=pack))
    pairs = zip(sources, targets, strict=True)
    pack = Pack([Tokens(np.r_[source.ids, target.ids[:-1]]) for source, target in pairs], device)
    ends = zip(pack.lengths.cumsum(), targets, strict=True)
    kept = np.concatenate([np.arange(end - len(target), end) for end, target in ends])
    indices = model.to_device(kept)
    if model.runner.family is None:
        return model.runner(pack)[indices]  # in a padded batch each row's indices differ
    return model.runner(pack, logits_to_keep=indices)


@torch.no_grad()
def loss_per_token(
    model: Model, rows: Sequence[Row], next_point: Callable[[], Point | None] = lambda: None
) -> float:
    """The mean of -log p over all the targets' tokens. `next_point` is called once a batch."""
    total = sum(
        target_losses(model, [rows[index] for index in batch], next_point()).sum().item()
        for batch in by_token_budget(lengths_of(rows), TOKENS_PER_SCORING_BATCH)
    )
    return total / sum(len(target) for _, target in rows)


def fit_language_model(
    backbone: Backbone,
    recipe: Recipe,
    rows: list[Row],
    weights: np.ndarray,
    held: list[Row],
    seed: int | None,
    verbose: bool | None,
) -> tuple[TrainingResult, list[Row]]:
    """Train adapters. Also return the rows that were scored: `held`, or else some of `rows`."""
    random = Randomness(seed, backbone.device)
    if not held:
        sources = duplicate_groups([row[:1] for row in rows])
        out = hold_out(np.zeros(len(rows), int), sources, recipe.validation_share, random.rows)
        held = list(compress(rows, out))
        rows, weights = list(compress(rows, ~out)), weights[~out]
    model = Model(backbone, recipe.adapters, recipe.adapter_vertices, None, random.init)
    weights = (weights / weights.mean()).astype(np.float32)

    def loss_of(indices: np.ndarray) -> Tensor:
        batch = [rows[index] for index in indices]
        losses = target_losses(model, batch, recipe.draws(random.points), recipe.label_smoothing)
        return losses @ model.to_device(weights[indices]) / sum(len(target) for _, target in batch)

    def validate() -> float:
        if recipe.validate_on_centroid or recipe.adapter_vertices == 1:
            return -loss_per_token(model, held)
        repeated = held * recipe.validation_repeats
        per_example = recipe.checked(draw_per_example=True)
        return -loss_per_token(model, repeated, lambda: per_example.draws(random.points))

    scoring = validate if held else None
    epochs = shuffled_batches(len(rows), recipe.batch_size, recipe.epochs(len(rows)), random.rows)
    return train(model, epochs, loss_of, scoring, recipe.schedule, random, verbose), held
