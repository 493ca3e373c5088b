"""A fitted estimator is pickled in its saved format, which names none of our internal classes."""

from typing import Any

from safetensors.torch import load, save
from torch import Tensor

from simplextune.backbone_spec import Checkpoint
from simplextune.errors import SavedModelError
from simplextune.store.storage import FORMAT_VERSION
from simplextune.tasks import Manifest

_NAME = "The pickled model"


def to_pickled(
    manifest: Manifest, tensors: dict[str, Tensor], checkpoint: Checkpoint
) -> dict[str, Any]:
    """A saved model as plain values and bytes. `checkpoint` is where its backbone is now."""
    return {
        "format_version": FORMAT_VERSION,
        "manifest": manifest.model_dump(mode="json"),
        "weights": save(tensors),
        "backbone": (checkpoint.id, checkpoint.revision),
    }


def from_pickled(state: dict[str, Any]) -> tuple[Manifest, dict[str, Tensor], Checkpoint] | None:
    """Take the fitted model out of an estimator's pickled state, if it was fitted."""
    if "_manifest" in state:  # Release 0.1 pickled the objects themselves.
        values = state.pop("_manifest")
        manifest = Manifest.read(values | {"recipe": values["recipe"].to_saved()}, _NAME)
        return manifest, state.pop("_tensors"), state.pop("_checkpoint")
    if (saved := state.pop("saved_model", None)) is None:
        return None
    if saved["format_version"] > FORMAT_VERSION:
        raise SavedModelError(
            f"{_NAME} is in format {saved['format_version']}, and this simplextune reads format "
            f"{FORMAT_VERSION}. Upgrade simplextune."
        )
    manifest = Manifest.read(saved["manifest"], _NAME)
    return manifest, load(saved["weights"]), Checkpoint(*saved["backbone"])
