"""What every estimator shares: its arguments, its backbone, saving and pickling."""

import shutil
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from torch import Tensor

from simplextune import storage
from simplextune.adapters import AdapterChoice, Prefix
from simplextune.adapters.full import ONE_VERTEX, Full
from simplextune.backbone_spec import Checkpoint
from simplextune.backbones.backbone import Backbone, Purpose
from simplextune.backbones.checkpoints import locate
from simplextune.backbones.loading import load_backbone, suits
from simplextune.errors import InputError, SimplextuneError, notify
from simplextune.files import StrPath, atomic_folder
from simplextune.simplex import centroid
from simplextune.tasks.inputs import as_numbers
from simplextune.tasks.manifest import Manifest
from simplextune.training.model import Model
from simplextune.training.recipe import Recipe

DEFAULT_MAX_LENGTH = 256
# The arguments that override the recipe's settings of the same names.
_OVERRIDES = ("adapter", "n_vertices", "learning_rate", "max_epochs", "batch_size", "max_length")
# Tensors that are saved beside the model's own.
_EXTRAS = ("baseline.weight", "baseline.bias", "baseline.centre", "landmarks")


class NotFitted(SimplextuneError, NotFittedError):
    """An estimator was used before `fit`."""


@dataclass(eq=False, repr=False)
class Estimator(BaseEstimator):
    """Once fitted, an estimator is a manifest and some tensors. Its models are built from those."""

    type: ClassVar[str]

    backbone: StrPath | Backbone | None = None
    _: KW_ONLY
    adapter: AdapterChoice | None = None
    n_vertices: int | None = None
    recipe: str | Recipe = "auto"
    learning_rate: float | None = None
    max_epochs: int | None = None
    batch_size: int | None = None
    max_length: int | None = None
    random_state: int | None = 0
    device: str | torch.device | None = None
    dtype: str | torch.dtype | None = None
    verbose: bool | None = None

    def save(self, path: StrPath) -> None:
        """Write the model as a folder, whole or not at all. It replaces only a saved model."""
        manifest = self._to_save()
        storage.check_destination(path)
        with atomic_folder(path) as folder:
            storage.write_files(folder, manifest.model_dump(mode="json"), self._tensors)
            if manifest.bundled:
                shutil.copytree(self._checkpoint.id, folder / storage.BUNDLED_BACKBONE)

    # Before training

    def _named_recipe(self, name: str) -> Recipe:
        return Recipe.auto() if name == "auto" else Recipe.paper()

    def resolve_recipe(self) -> Recipe:
        """The recipe, checked, with the constructor's arguments in it."""
        recipe = self.recipe
        if isinstance(recipe, str) and recipe in ("auto", "paper"):
            recipe = self._named_recipe(recipe)
        if not isinstance(recipe, Recipe):
            raise InputError(f'recipe={recipe!r} is not allowed. Use "auto", "paper" or a Recipe.')
        seed = self.random_state
        if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
            raise InputError(f"random_state={seed!r} is not allowed. Use a whole number from 0.")
        given = {name: value for name in _OVERRIDES if (value := getattr(self, name)) is not None}
        recipe = recipe.checked(**given)
        if "max_epochs" in given:
            recipe = recipe.for_epochs(recipe.max_epochs)
        if _is_full(recipe):
            if self.n_vertices not in (None, 1):
                raise InputError(ONE_VERTEX)
            recipe.n_vertices = 1
        return recipe.checked(adapter=recipe.adapters, presets=(), learning_rate=recipe.rate)

    def _prepare(self, recipe: Recipe, purpose: Purpose) -> tuple[Backbone, Recipe]:
        """Load the backbone, and settle what the recipe leaves to it."""
        backbone = recipe.backbone if self.backbone is None else self.backbone
        if isinstance(backbone, str | Path):
            backbone = load_backbone(locate(str(backbone)), self.device, self.dtype, purpose)
        if not isinstance(backbone, Backbone):
            raise InputError(
                f"backbone is a {type(backbone).__name__}. Give a Hub id or a folder, "
                "or use attach for a model that you have loaded."
            )
        if backbone.purpose != purpose or not suits(backbone, self.device, self.dtype):
            device, dtype = self.device or backbone.device, self.dtype or backbone.model.dtype
            backbone = load_backbone(backbone.checkpoint, device, dtype, purpose)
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
        return backbone, recipe.checked(backbone=backbone.checkpoint.id, max_length=length)

    def _arguments(self) -> dict[str, Any]:
        """The arguments to save, beyond the recipe, as JSON."""
        return {"random_state": None if self.random_state is None else int(self.random_state)}

    @classmethod
    def _from_arguments(cls, recipe: Recipe, arguments: dict[str, Any]) -> Self:
        return cls(recipe=recipe, **arguments)

    # After training

    def _adopt(self, manifest: Manifest, tensors: dict[str, Tensor], backbone: Backbone) -> Self:
        """Become the fitted model that these describe. `fit` and `load` both end here."""
        for name in ("_centroid", "_simplex", "_baseline", "held_out_"):
            self.__dict__.pop(name, None)
        self._manifest, self._tensors = (
            manifest,
            {name: each.cpu().contiguous() for name, each in tensors.items()},
        )
        self._checkpoint: Checkpoint = backbone.checkpoint
        self._backbone = backbone
        self.recipe_, self.history_ = manifest.recipe, manifest.history
        self.columns_ = manifest.columns
        score = manifest.validation.score
        self.validation_score_ = float("nan") if score is None else score
        return self

    def _to_save(self) -> Manifest:
        """The manifest, with what may have been set since the fit."""
        return self.manifest_.model_copy(update={"columns": self.columns_})

    def _check(self) -> None:
        """Raise unless the tensors are exactly those that the manifest describes."""
        self.centroid_model()

    @property
    def manifest_(self) -> Manifest:
        if "_manifest" not in vars(self):
            raise NotFitted(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._manifest

    @property
    def backbone_(self) -> Backbone:
        """The loaded backbone. Pass it as another model's `backbone`, and the two share it."""
        manifest = self.manifest_
        if "_backbone" not in vars(self):  # a pickle leaves it out
            checkpoint = locate(self._checkpoint.id, self._checkpoint.revision)
            self._backbone = load_backbone(
                checkpoint, self.device, self.dtype, purpose_of(manifest), manifest.conventions
            )
        return self._backbone

    def build_model(self) -> Model:
        """A new model with every vertex in it."""
        recipe, readout = self.manifest_.recipe, self.manifest_.readout
        extras = _EXTRAS if readout else ()
        state = {name: each for name, each in self._tensors.items() if name not in extras}
        head = readout.head if readout else None
        return Model.restore(self.backbone_, recipe.adapters, recipe.adapter_vertices, head, state)

    @cached_property
    def _simplex(self) -> Model:
        return self.build_model()

    @cached_property
    def _centroid(self) -> Model:
        return self.build_model().merge(centroid(self.manifest_.recipe.adapter_vertices))

    def simplex_model(self) -> Model:
        """The model with every vertex, built once."""
        return self._simplex

    def centroid_model(self) -> Model:
        """The model at the centroid, with LoRA merged, built once."""
        return self._centroid

    def _points(self, point: Any) -> list[Tensor | None]:
        """The weights whose answers are averaged. None is the centroid, with LoRA merged."""
        n_vertices = self.manifest_.recipe.n_vertices
        if isinstance(point, str):
            if point not in ("centroid", "ensemble"):
                raise InputError(
                    f'point={point!r} is not allowed. Use "centroid", "ensemble" or '
                    f"{n_vertices} weights."
                )
            if point == "centroid":
                return [None]
            return list(torch.eye(n_vertices, device=self.backbone_.device))
        weights = as_numbers(point, "point")
        if len(weights) != n_vertices or (weights < 0).any() or not np.isclose(weights.sum(), 1):
            raise InputError(f"point needs {n_vertices} weights, none negative, that sum to 1.")
        return [torch.tensor(weights, dtype=torch.float32, device=self.backbone_.device)]

    def __getstate__(self) -> dict[str, Any]:
        rebuilt = ("_backbone", "_centroid", "_simplex", "_baseline")
        return {name: each for name, each in super().__getstate__().items() if name not in rebuilt}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.target_tags.required = True
        return tags


def _is_full(recipe: Recipe) -> bool:
    return any(isinstance(each, Full) for each in recipe.adapters)


def report_cut(cut: int, total: int, max_length: int | None) -> None:
    """Tell the user how many texts were cut, if any were."""
    if cut:
        notify(
            f"texts are longer than {max_length} tokens, and were cut. "
            "Train with a higher maximum length to read more of them.",
            count=cut,
            total=total,
        )


def positions_for_text(backbone: Backbone, recipe: Recipe) -> int | None:
    """The backbone's positions, less those that a prefix takes. None where there is no limit."""
    if backbone.length_limit is None:
        return None
    prefixes = [each for each in recipe.adapters if isinstance(each, Prefix)]
    return backbone.length_limit - sum(each.length for each in prefixes if each.shift_positions)


def purpose_of(manifest: Manifest) -> Purpose:
    """The form in which a saved model needs its backbone."""
    if manifest.readout is None:
        return "generate"
    return "fill" if manifest.readout.head.pooling == "mask" else "encode"
