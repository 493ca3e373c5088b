"""A fitted estimator is pickled in its saved format, which names none of our internal classes."""

from typing import Any

from safetensors.torch import load, save
from torch import Tensor

from simplextune.backbone_spec import Checkpoint
from simplextune.store.migrations import MODEL_FORMAT, migrate_model, migrate_pickle
from simplextune.tasks import Manifest

_NAME = "The pickled model"


def to_pickled(
    manifest: Manifest, tensors: dict[str, Tensor], checkpoint: Checkpoint
) -> dict[str, Any]:
    """A saved model as plain values and bytes. `checkpoint` is where its backbone is now."""
    return {
        "format_version": MODEL_FORMAT,
        "manifest": manifest.model_dump(mode="json"),
        "weights": save(tensors),
        "backbone": (checkpoint.id, checkpoint.revision),
    }


def from_pickled(state: dict[str, Any]) -> tuple[Manifest, dict[str, Tensor], Checkpoint] | None:
    """Take the fitted model out of an estimator's pickled state, if it was fitted."""
    migrate_pickle(state)
    if (saved := state.pop("saved_model", None)) is None:
        return None
    values = migrate_model(saved["manifest"], saved["format_version"], _NAME)
    return Manifest.read(values, _NAME), load(saved["weights"]), Checkpoint(*saved["backbone"])
