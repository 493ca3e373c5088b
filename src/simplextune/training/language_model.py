"""Learning to write: the loss on a target's tokens given its source, and a fit that lowers it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from simplextune.backbones.backbone import Backbone
from simplextune.backbones.packing import Pack, Tokens, by_token_budget
from simplextune.simplex import Point, Reordered
from simplextune.training.dataset import copies_of
from simplextune.training.loop import Trained, train
from simplextune.training.model import Model, Row, lengths_of
from simplextune.training.randomness import Randomness
from simplextune.training.recipe import Recipe
from simplextune.training.splits import hold_out

# A target's token has a logit for every word, so scoring takes small batches on any device.
TOKENS_PER_SCORING_BATCH = 1024


def target_losses(
    model: Model, rows: Sequence[Row], point: Point | None = None, smoothing: float = 0.0
) -> Tensor:
    """-log p(target | source) for each row of (source, target), summed over the target's tokens."""
    order = np.argsort([-length for length in lengths_of(rows)], kind="stable")
    sources, targets = zip(*(rows[place] for place in order), strict=True)
    places = torch.from_numpy(order).to(model.device)
    wanted = Pack(targets, model.device)
    with model.at(point and Reordered(point, len(rows), places)):
        logits = _target_logits(model, sources, targets)
    losses = functional.cross_entropy(
        logits.float(), wanted.ids, reduction="none", label_smoothing=smoothing
    )
    return losses.new_zeros(len(rows)).index_add(0, places[wanted.row_of_token], losses)


def _target_logits(model: Model, sources: Sequence[Tokens], targets: Sequence[Tokens]) -> Tensor:
    """The logits from which each token of the targets is told, (target tokens, vocabulary)."""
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
    places = torch.from_numpy(kept).to(device)
    if model.runner.family is None:
        return model.runner(pack)[places]  # in a padded batch each row's places differ
    return model.runner(pack, logits_to_keep=places)


@torch.no_grad()
def loss_per_token(
    model: Model, rows: Sequence[Row], next_point: Callable[[], Point | None] = lambda: None
) -> float:
    """The mean of -log p over all the targets' tokens. `next_point` is asked once a batch."""
    total = sum(
        target_losses(model, [rows[place] for place in batch], next_point()).sum().item()
        for batch in by_token_budget(lengths_of(rows), TOKENS_PER_SCORING_BATCH)
    )
    return total / sum(len(target) for _, target in rows)


@dataclass
class WritingFit:
    """One fit of a language model's adapters."""

    backbone: Backbone
    recipe: Recipe
    seed: int | None
    verbose: bool | None

    def run(
        self, rows: list[Row], weights: np.ndarray, held: list[Row]
    ) -> tuple[Trained, list[Row]]:
        """Train, and also return the rows that were scored: `held`, or else some of `rows`."""
        recipe, device = self.recipe, self.backbone.device
        random = Randomness(self.seed, device)
        if not held:
            sources = copies_of([row[:1] for row in rows])
            out = hold_out(np.zeros(len(rows), int), sources, recipe.validation_share, random.rows)
            held = [rows[place] for place in np.flatnonzero(out)]
            rows, weights = [rows[place] for place in np.flatnonzero(~out)], weights[~out]
        model = Model(self.backbone, recipe.adapters, recipe.adapter_vertices, None, random.start)
        shares = torch.tensor(weights / weights.mean(), dtype=torch.float32)

        def loss_of(places: np.ndarray) -> Tensor:
            batch = [rows[place] for place in places]
            losses = target_losses(model, batch, random.draws(recipe), recipe.label_smoothing)
            return losses @ shares[places].to(device) / sum(len(target) for _, target in batch)

        def validate() -> float:
            if recipe.validate_on_centroid or recipe.adapter_vertices == 1:
                return -loss_per_token(model, held)
            repeated = held * recipe.validation_repeats
            draws = recipe.checked(draw_per_example=True)
            return -loss_per_token(model, repeated, lambda: random.draws(draws))

        scoring = validate if held else None
        return train(model, len(rows), loss_of, scoring, recipe, random, self.verbose), held
