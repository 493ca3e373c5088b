"""The arguments that every estimator takes, and how they become a recipe and a backbone."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from os import PathLike

import numpy as np
import torch
from sklearn.base import BaseEstimator

from simplextune.adapters import AdapterChoice, Prefix
from simplextune.adapters.full import ONE_VERTEX, Full
from simplextune.backbones.backbone import Backbone, Purpose
from simplextune.backbones.checkpoints import locate
from simplextune.backbones.loading import has_device_and_dtype, load_backbone
from simplextune.backbones.names import BY_LANGUAGE, choose_backbone
from simplextune.errors import InputError
from simplextune.store.files import StrPath
from simplextune.tasks import Text
from simplextune.training.recipe import Recipe

DEFAULT_MAX_LENGTH = 256
# The arguments that override the recipe's settings of the same names.
_OVERRIDES = ("adapter", "n_vertices", "learning_rate", "max_epochs", "batch_size", "max_length")


@dataclass(eq=False, repr=False)
class EstimatorArguments(BaseEstimator):
    """The constructor only stores these. `TextClassifier` describes each."""

    backbone: StrPath | Backbone | None = None
    _: KW_ONLY
    adapter: AdapterChoice | None = None
    n_vertices: int | None = None
    recipe: str | Recipe = "auto"
    learning_rate: float | None = None
    max_epochs: int | None = None
    batch_size: int | None = None
    max_length: int | None = None
    prompt: str | None = None
    random_state: int | np.random.RandomState | np.random.Generator | None = 0
    device: str | torch.device | None = None
    dtype: str | torch.dtype | None = None
    verbose: bool | None = None

    def resolve_recipe(self) -> Recipe:
        """The recipe that `fit` starts from: checked, and with the constructor's arguments."""
        recipe = self.recipe
        if isinstance(recipe, str) and recipe in ("auto", "paper"):
            recipe = self._named_recipe(recipe)
        if not isinstance(recipe, Recipe):
            raise InputError(f'recipe={recipe!r} is not allowed. Use "auto", "paper" or a Recipe.')
        given = {name: value for name in _OVERRIDES if (value := getattr(self, name)) is not None}
        recipe = recipe.checked(**given)
        if "max_epochs" in given:
            recipe = recipe.for_epochs(recipe.max_epochs)
        if "max_length" in given:
            recipe.read_length = None
        if _is_full(recipe):
            if self.n_vertices not in (None, 1):
                raise InputError(ONE_VERTEX)
            recipe.n_vertices = 1
        return recipe.checked(adapter=recipe.adapters, presets=(), learning_rate=recipe.rate)

    def _named_recipe(self, name: str) -> Recipe:
        return Recipe.auto() if name == "auto" else Recipe.paper()

    def _draw_seed(self) -> int | None:
        """The seed of one fit. As in scikit-learn, a NumPy generator gives a new one each time."""
        seed = self.random_state
        if isinstance(seed, np.random.RandomState | np.random.Generator):
            return int.from_bytes(seed.bytes(4))
        if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
            raise InputError(f"random_state={seed!r} is not allowed. Use a whole number from 0.")
        return None if seed is None else int(seed)

    def _load_backbone(
        self, recipe: Recipe, purpose: Purpose, texts: Sequence[Text]
    ) -> tuple[Backbone, Recipe]:
        """The backbone to train on, and the recipe with the settings that depend on it."""
        backbone = recipe.backbone if self.backbone is None else self.backbone
        if backbone == BY_LANGUAGE:
            backbone = choose_backbone(texts)
        if isinstance(backbone, str | PathLike):
            backbone = load_backbone(locate(str(backbone)), self.device, self.dtype, purpose)
        if not isinstance(backbone, Backbone):
            raise InputError(
                f"backbone is a {type(backbone).__name__}. Give a Hub id or a folder, "
                "or use attach for a model that you have loaded."
            )
        if backbone.purpose != purpose or not has_device_and_dtype(
            backbone, self.device, self.dtype
        ):
            device, dtype = self.device or backbone.device, self.dtype or backbone.model.dtype
            backbone = load_backbone(backbone.checkpoint, device, dtype, purpose)
        backbone = backbone.with_prompt(self.prompt)
        if _is_full(recipe) and backbone.model.dtype != torch.float32:
            raise InputError(
                'adapter="full" needs dtype="float32": in less precision its steps would be '
                "rounded away. The trained model loads in either."
            )
        length = recipe.max_length or backbone.conventions.max_length or DEFAULT_MAX_LENGTH
        if (limit := positions_for_text(backbone, recipe)) is not None:
            if limit < (self.max_length or 4):
                raise InputError(
                    f"This backbone has positions for {max(limit, 0)} tokens of text. "
                    "Lower max_length, or the length of a prefix that shifts positions."
                )
            length = min(length, limit)
        if (
            recipe.max_length
        ):  # the length of a piece is only ever chosen in place of the backbone's
            recipe = recipe.checked(piece_length=None)
        return backbone, recipe.checked(backbone=backbone.checkpoint.id, max_length=length)


def positions_for_text(backbone: Backbone, recipe: Recipe) -> int | None:
    """The most tokens that a text can have, after any shifted prefix. None if there is no limit."""
    if backbone.length_limit is None:
        return None
    prefixes = [each for each in recipe.adapters if isinstance(each, Prefix)]
    return backbone.length_limit - sum(each.length for each in prefixes if each.shift_positions)


def _is_full(recipe: Recipe) -> bool:
    return any(isinstance(each, Full) for each in recipe.adapters)
