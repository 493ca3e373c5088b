"""`load`: from a saved folder to the estimator that wrote it."""

from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from torch import Tensor

from simplextune import storage
from simplextune.backbones.backbone import Backbone
from simplextune.backbones.checkpoints import locate
from simplextune.backbones.loading import load_backbone, suits
from simplextune.errors import BackboneError, InputError, SavedModelError
from simplextune.estimators.base import Estimator, positions_for_text, purpose_of
from simplextune.estimators.classifier import TextClassifier
from simplextune.estimators.generator import TextGenerator
from simplextune.estimators.regressor import TextRegressor
from simplextune.files import StrPath
from simplextune.tasks.manifest import Manifest

ESTIMATORS: dict[str, type[Estimator]] = {
    each.type: each for each in (TextClassifier, TextRegressor, TextGenerator)
}


def read_saved(path: StrPath) -> tuple[Manifest, dict[str, Tensor]]:
    """A saved estimator's checked manifest, and its tensors. No backbone is loaded."""
    values, tensors = storage.read(path)
    if values.get("type") == "adapter":
        raise SavedModelError(f"{path} is an adapter. Open it with attach(model, path).")
    try:
        return Manifest.model_validate(values), tensors
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "its manifest"
        raise storage.damaged(path, f"{place} is wrong ({first['msg'].rstrip('.')})") from None
    except (KeyError, TypeError) as error:
        raise storage.damaged(path, f"its recipe cannot be read ({error})") from None


def load(
    path: StrPath,
    *,
    backbone: StrPath | Backbone | None = None,
    device: str | torch.device | None = None,
    dtype: str | torch.dtype | None = None,
) -> Any:
    """Open a saved model.

    Parameters
    ----------
    path : str or Path
        The folder that `save` wrote.
    backbone : optional
        Another model's `backbone_`, to share it in memory, or the new place of a local backbone
        that has moved. It must be the very backbone that the model was trained on.
    device, dtype : optional
        As in the estimators.
    """
    manifest, tensors = read_saved(path)
    loaded = _backbone(Path(path).expanduser(), manifest, backbone, device, dtype)
    if not manifest.bundled:
        manifest.backbone, manifest.recipe.backbone = loaded.checkpoint, loaded.checkpoint.id
    try:
        storage.check_tensors({name: each.float() for name, each in tensors.items()}, tensors)
        _check_length(manifest, loaded)
        model = _unfitted(manifest)
        model.set_params(device=device, dtype=dtype)._adopt(manifest, tensors, loaded)._check()
    except (InputError, SavedModelError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise storage.damaged(path, str(error).rstrip(".")) from None
    return model


def _check_length(manifest: Manifest, backbone: Backbone) -> None:
    limit = positions_for_text(backbone, manifest.recipe)
    if limit is not None and limit < (manifest.recipe.max_length or 0):
        raise SavedModelError(f"its maximum length is beyond the backbone's {limit} positions")


def _unfitted(manifest: Manifest) -> Estimator:
    model = ESTIMATORS[manifest.type]._from_arguments(manifest.recipe, manifest.arguments)
    # These would override the recipe in a later fit.
    never_saved = set(Estimator._get_param_names()) - set(model._arguments())
    if stray := sorted(never_saved & set(manifest.arguments)):
        raise SavedModelError(f"its arguments hold {stray[0]}, which is never saved there")
    return model


def _backbone(path: Path, manifest: Manifest, given: Any, device: Any, dtype: Any) -> Backbone:
    saved, purpose = manifest.backbone, purpose_of(manifest)
    if isinstance(given, Backbone):
        same = given.checkpoint.revision in (saved.revision, manifest.bundled)
        if not same or given.purpose != purpose or given.conventions != manifest.conventions:
            raise BackboneError(f'{path} was trained on "{saved.id}", not on the backbone given.')
        if suits(given, device, dtype):
            return given
        device, dtype = device or given.device, dtype or given.model.dtype
        return load_backbone(given.checkpoint, device, dtype, purpose, manifest.conventions)
    if manifest.bundled:
        checkpoint = locate(str(path / storage.BUNDLED_BACKBONE), manifest.bundled)
    else:
        checkpoint = locate(str(given or saved.id), saved.revision)
    return load_backbone(checkpoint, device, dtype, purpose, manifest.conventions)
