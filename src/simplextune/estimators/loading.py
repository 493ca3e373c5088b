"""`load`: from a saved folder to the estimator that wrote it."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from simplextune.backbones.backbone import Backbone
from simplextune.backbones.checkpoints import locate
from simplextune.backbones.loading import has_device_and_dtype, load_backbone
from simplextune.errors import BackboneError, InputError, SavedModelError
from simplextune.estimators.base import Estimator, positions_for_text, purpose_of
from simplextune.estimators.classifier import TextClassifier
from simplextune.estimators.generator import TextGenerator
from simplextune.estimators.regressor import TextRegressor
from simplextune.hub import find_model
from simplextune.store import storage
from simplextune.store.files import StrPath
from simplextune.tasks import Manifest
from simplextune.training.environment import memory_advice, torch_defaults
from simplextune.training.recipe import Recipe

ESTIMATORS: dict[str, type[Estimator]] = {
    each.type: each for each in (TextClassifier, TextRegressor, TextGenerator)
}
_MEMORY_ADVICE = "Close other programs, or load {} on a device with more memory."


def read_saved(path: StrPath) -> tuple[Manifest, dict[str, Tensor]]:
    """A saved estimator's checked manifest, and its tensors. No backbone is loaded."""
    values, tensors = storage.read(path)
    return _checked(values, path), tensors


def _checked(values: dict[str, Any], path: StrPath) -> Manifest:
    manifest = Manifest.read(values, path)
    try:
        Recipe.from_saved(manifest.recipe)
    except (InputError, TypeError) as error:
        raise storage.damaged(path, f"recipe is wrong ({str(error).rstrip('.')})") from None
    return manifest


def load(
    path: StrPath,
    *,
    backbone: StrPath | Backbone | None = None,
    device: str | torch.device | None = None,
    dtype: str | torch.dtype | None = None,
    revision: str | None = None,
    token: str | None = None,
) -> Any:
    """Open a saved model.

    Parameters
    ----------
    path : str or Path
        The folder that `save` wrote, or "user/name" on the Hugging Face Hub.
    backbone : optional
        Another model's `backbone_`, to share it in memory, or the new path of a local backbone that
        has moved. It must be the same checkpoint that the model was trained on.
    device, dtype : optional
        As in the estimators.
    revision : str, optional
        A branch, a tag or a commit on the Hub. By default the newest commit of the main branch.
    token : str, optional
        For a private model. By default, the token of `hf auth login` or of HF_TOKEN.
    """
    path = find_model(path, revision, token)
    with memory_advice(_MEMORY_ADVICE.format(path)):
        return restore(path, *storage.read_raw(path), backbone, device, dtype)


@torch_defaults()
def restore(
    path: Path,
    values: dict[str, Any],
    weights: bytes,
    backbone: StrPath | Backbone | None = None,
    device: str | torch.device | None = None,
    dtype: str | torch.dtype | None = None,
) -> Any:
    """The estimator of what `storage.read_raw(path)` gave, whatever the folder holds by now."""
    advice = _MEMORY_ADVICE.format(path)
    with memory_advice(advice):
        tensors, manifest = storage.tensors_of(weights, path), _checked(values, path)
        loaded = _backbone(path, manifest, backbone, device, dtype)
    if not manifest.bundled:
        manifest.backbone, manifest.recipe.backbone = loaded.checkpoint, loaded.checkpoint.id
    try:
        with memory_advice(advice):
            model = _unfitted(manifest).set_params(device=device, dtype=dtype)
            if manifest.bundled:  # the original may be a folder on another machine
                model.set_params(backbone=loaded.checkpoint.id)
            model._set_fitted(manifest, tensors, loaded)
            _check_length(model.recipe_, loaded)
            model._check_loaded()
    except (InputError, SavedModelError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise storage.damaged(path, str(error).rstrip(".")) from None
    return model


def _check_length(recipe: Recipe, backbone: Backbone) -> None:
    limit = positions_for_text(backbone, recipe)
    if limit is not None and limit < (recipe.max_length or 0):
        raise SavedModelError(f"its maximum length is beyond the backbone's {limit} positions")


def _unfitted(manifest: Manifest) -> Estimator:
    # These would override the recipe in a later fit.
    never_saved = set(Estimator._get_param_names()) - {"random_state", "prompt"}
    if stray := sorted(never_saved & set(manifest.arguments)):
        raise SavedModelError(f"its arguments hold {stray[0]}, which is never saved there")
    recipe = Recipe.from_saved(manifest.recipe)
    return ESTIMATORS[manifest.type]._from_arguments(recipe, manifest.arguments)


def _backbone(path: Path, manifest: Manifest, given: Any, device: Any, dtype: Any) -> Backbone:
    saved, purpose = manifest.backbone, purpose_of(manifest)
    if isinstance(given, Backbone):
        same = given.checkpoint.revision in (saved.revision, manifest.bundled)
        if not same or given.purpose != purpose:
            raise BackboneError(f'{path} was trained on "{saved.id}", not on the backbone given.')
        if has_device_and_dtype(given, device, dtype):
            return given.with_conventions(manifest.conventions)
        device, dtype = device or given.device, dtype or given.model.dtype
        return load_backbone(given.checkpoint, device, dtype, purpose, manifest.conventions)
    if manifest.bundled:
        checkpoint = locate(str(path / storage.BUNDLED_BACKBONE), manifest.bundled)
    else:
        checkpoint = locate(str(given or saved.id), saved.revision)
    return load_backbone(checkpoint, device, dtype, purpose, manifest.conventions)
