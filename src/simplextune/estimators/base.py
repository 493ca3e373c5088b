"""What the estimators share: their arguments, their fitted state, saving and pickling."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from numbers import Integral
from os import PathLike
from tempfile import TemporaryDirectory
from typing import Any, ClassVar, Self

import numpy as np
import safetensors.torch
import torch
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from torch import Tensor

from simplextune import hub
from simplextune.adapters import AdapterChoice, Prefix
from simplextune.adapters.full import ONE_VERTEX, Full
from simplextune.backbone_spec import Checkpoint
from simplextune.backbones.backbone import Backbone, Purpose
from simplextune.backbones.checkpoints import locate
from simplextune.backbones.loading import has_device_and_dtype, load_backbone
from simplextune.backbones.names import BY_LANGUAGE, choose_backbone
from simplextune.errors import InputError, SimplextuneError
from simplextune.simplex import Fixed, centroid
from simplextune.store import storage
from simplextune.store.files import StrPath
from simplextune.store.migrations import MODEL_FORMAT, migrate_model, migrate_pickle
from simplextune.tasks import Manifest, Task, Text, text_hash
from simplextune.tasks.inputs import as_numbers
from simplextune.training.environment import torch_defaults
from simplextune.training.model import Model
from simplextune.training.recipe import Recipe

DEFAULT_MAX_LENGTH = 256
# The arguments that override the recipe's settings of the same names.
_OVERRIDES = ("adapter", "n_vertices", "learning_rate", "max_epochs", "batch_size", "max_length")

# Attributes that are built on first use, and so are not pickled.
_CACHED = ("_backbone", "_centroid", "_simplex", "_baseline")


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


class NotFitted(SimplextuneError, NotFittedError):
    """An estimator was used before `fit`."""


class Estimator(EstimatorArguments):
    """Once fitted, an estimator is a manifest and some tensors. Its models are built from those."""

    type: ClassVar[str]
    # Tensors that are saved beside the model's own.
    _extra_tensors: ClassVar[tuple[str, ...]] = ()
    _checkpoint: Checkpoint

    def save(self, path: StrPath) -> None:
        """Write the model and its card as a folder, atomically.

        It replaces only a saved model, and keeps a README.md that someone wrote or edited.
        """
        manifest = self._manifest_to_save()
        bundled = self._checkpoint.id if manifest.bundled else None
        values = manifest.model_dump(mode="json")
        storage.write(path, values, self._tensors, backbone=bundled, card=hub.model_card(values))

    def push_to_hub(
        self,
        repo_id: str,
        *,
        private: bool | None = None,
        revision: str | None = None,
        commit_message: str | None = None,
        token: str | None = None,
    ) -> str:
        """Upload the model and its card to the Hugging Face Hub, and return the commit's hash.

        Parameters
        ----------
        repo_id : str
            "user/name". The repository is created if it does not exist.
        private : bool, optional
            A new repository is private unless this is False. An existing one keeps its
            visibility, and True refuses one that is public.
        revision : str, optional
            The branch, which is created if it does not exist. By default the main branch.
        commit_message : str, optional
        token : str, optional
            By default, the token of `hf auth login` or of HF_TOKEN.
        """
        with TemporaryDirectory() as folder:
            self.save(folder)
            return hub.push(
                folder,
                repo_id,
                private=private,
                revision=revision,
                commit_message=commit_message,
                token=token,
            )

    @property
    def manifest_(self) -> Manifest:
        """All that `save` writes, except for the tensors."""
        if "_manifest" not in vars(self):
            raise NotFitted(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._manifest

    @property
    def task_(self) -> Task:
        """What the model predicts."""
        return self.manifest_.task

    @property
    def backbone_(self) -> Backbone:
        """The loaded backbone. Pass it as another model's `backbone`, and the two share it."""
        manifest = self.manifest_
        if "_backbone" not in vars(self):  # a pickle leaves it out
            checkpoint = locate(self._checkpoint.id, self._checkpoint.revision)
            with torch_defaults():
                self._backbone = load_backbone(
                    checkpoint, self.device, self.dtype, purpose_of(manifest), manifest.conventions
                )
        return self._backbone

    @property
    def device_(self) -> torch.device:
        """The device on which the model runs."""
        return self.backbone_.device

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The column names of X, if it was a DataFrame of pairs."""
        if (names := self.manifest_.feature_names) is None:
            raise AttributeError("X had no feature names: it was not a DataFrame of pairs.")
        return np.array(names, dtype=object)

    @torch_defaults()
    def build_model(self) -> Model:
        """A new model with every vertex, which the caller may change."""
        readout, recipe = self.manifest_.readout, self.recipe_
        state = {name: x for name, x in self._tensors.items() if name not in self._extra_tensors}
        head = readout.head if readout else None
        return Model.restore(self.backbone_, recipe.adapters, recipe.adapter_vertices, head, state)

    def simplex_model(self) -> Model:
        """The model with every vertex, built once."""
        return self._simplex

    def centroid_model(self) -> Model:
        """The model at the centroid, with LoRA merged, built once."""
        return self._centroid

    @cached_property
    def _simplex(self) -> Model:
        return self.build_model()

    @cached_property
    @torch_defaults()
    def _centroid(self) -> Model:
        return self.build_model().merge(centroid(self.recipe_.adapter_vertices))

    def _points(self, point: Any) -> list[np.ndarray | None]:
        """The simplex points whose predictions are averaged, as weights. None is the centroid."""
        n_vertices = self.manifest_.recipe.n_vertices
        if isinstance(point, str):
            if point not in ("centroid", "ensemble"):
                raise InputError(
                    f'point={point!r} is not allowed. Use "centroid", "ensemble" or '
                    f"{n_vertices} weights."
                )
            return [None] if point == "centroid" else list(np.eye(n_vertices))
        weights = as_numbers(point, "point")
        if len(weights) != n_vertices or (weights < 0).any() or not np.isclose(weights.sum(), 1):
            raise InputError(f"point needs {n_vertices} weights, none negative, that sum to 1.")
        return [weights]

    def _model_at(self, weights: np.ndarray | None) -> tuple[Model, Fixed | None]:
        """The model to run for one of `_points`, and the point to run it at."""
        if weights is None:
            return self._centroid, None
        return self._simplex, Fixed(self._simplex.to_device(weights.astype(np.float32)))

    # From a fit or a saved folder to a fitted estimator

    def _saved_arguments(self) -> dict[str, Any]:
        """The constructor's arguments that are saved beside the recipe and the seed, as JSON."""
        return {"prompt": self.prompt}

    @classmethod
    def _from_arguments(cls, recipe: Recipe, arguments: dict[str, Any]) -> Self:
        return cls(recipe=recipe, **arguments)

    def _new_manifest(
        self, backbone: Backbone, recipe: Recipe, seed: int | None, texts: list[Text], **more: Any
    ) -> Manifest:
        """The manifest of a fit on `texts`. `more` has the remaining fields."""
        return Manifest(
            type=self.type,  # type: ignore[arg-type]
            backbone=backbone.checkpoint,
            conventions=backbone.conventions,
            recipe=recipe.to_saved(),
            arguments={"random_state": seed} | self._saved_arguments(),
            rows=len(texts),
            text_hashes=sorted(set(map(text_hash, texts))),
            **more,
        )

    def _set_fitted(
        self, manifest: Manifest, tensors: dict[str, Tensor], backbone: Backbone | Checkpoint
    ) -> Self:
        """Set the fitted state. If `backbone` is a `Checkpoint`, it is loaded on first use."""
        for name in (*_CACHED, "held_out_"):
            self.__dict__.pop(name, None)
        if isinstance(backbone, Backbone):
            self._backbone, backbone = backbone, backbone.checkpoint
        self._manifest, self._checkpoint = manifest, backbone
        self._tensors = {name: each.cpu().contiguous() for name, each in tensors.items()}
        self.recipe_ = Recipe.from_saved(manifest.recipe)
        self.history_, self.columns_ = manifest.history, manifest.columns
        score = manifest.validation.score
        self.validation_score_ = float("nan") if score is None else score
        return self

    def _check_loaded(self) -> None:
        """Raise unless the tensors are exactly those that the manifest describes."""
        self.centroid_model()

    def _manifest_to_save(self) -> Manifest:
        """The manifest, updated with attributes that can be set after `fit`, such as `columns_`."""
        return self.manifest_.model_copy(update={"columns": self.columns_})

    def __getstate__(self) -> dict[str, Any]:
        """The fitted model goes in its saved format, which names none of our internal classes."""
        state = {name: x for name, x in super().__getstate__().items() if name not in _CACHED}
        if "_manifest" in state:
            backbone = state.pop("_checkpoint")  # where it is now
            state["saved_model"] = {
                "format_version": MODEL_FORMAT,
                "manifest": state.pop("_manifest").model_dump(mode="json"),
                "weights": safetensors.torch.save(state.pop("_tensors")),
                "backbone": (backbone.id, backbone.revision),
            }
            del state["recipe_"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        migrate_pickle(state)
        if saved := state.pop("saved_model", None):
            name, tensors = "The pickled model", safetensors.torch.load(saved["weights"])
            values = migrate_model(saved["manifest"], saved["format_version"], name)
            self._set_fitted(Manifest.read(values, name), tensors, Checkpoint(*saved["backbone"]))
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.target_tags.required = True
        return tags


def purpose_of(manifest: Manifest) -> Purpose:
    """What a saved model needs its backbone to output."""
    if manifest.readout is None:
        return "generate"
    return "encode" if manifest.readout.template is None else "fill"
