"""Checks of a model at load, for faults that would give wrong outputs and raise no error."""

from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from simplextune.backbones.families import Family, family_of, type_of
from simplextune.backbones.packing import Pack, Tokens
from simplextune.backbones.runner import Runner, padded_inputs
from simplextune.errors import BackboneError, notify

_FAILURES = (RuntimeError, TypeError, ValueError, AttributeError, IndexError)
# The test batch: two rows, each with the slices of eight token ids that are its source and target.
_ROWS = ((slice(0, 5), slice(0, 2)), (slice(5, 8), slice(2, 6)))


def check_architecture(config: Any) -> None:
    """Raise `ValueError` if a config describes a model other than its `model_type`'s stock one.

    For custom code or an unsupported position encoding, transformers would silently load the
    weights into the stock model.
    """
    for name, value in vars(config).items():
        is_position = name == "position_embedding_type" and value != "absolute"
        if value and (is_position or "alibi" in name) and not hasattr(type(config), name):
            feature = "ALiBi" if "alibi" in f"{name}{value}" else "another position encoding"
            raise ValueError(
                f"it uses {feature} ({name}={value!r}), which transformers' {config.model_type} "
                "model does not implement. Choose another backbone."
            )
    auto_map = getattr(config, "auto_map", None) or {}
    for auto_class, code in auto_map.items():
        module, _, name = str(code).rpartition("--")[2].rpartition(".")
        # A model that began as custom code keeps its auto_map after transformers has added it.
        added = module == f"modeling_{config.model_type}" and "AutoConfig" in auto_map
        if auto_class.startswith("AutoModel") and not (added and hasattr(transformers, name)):
            raise ValueError(
                f"it needs custom code ({code}, in auto_map), which simplextune never runs. "
                f"Choose another backbone, or, if transformers' {config.model_type} model gives "
                "the same outputs, remove auto_map from config.json in a copy."
            )


@torch.no_grad()
def checked_family(model: Any, generates: bool) -> Family | None:
    """The model's family if it runs correctly on packed tokens, or None if only on padded ones."""
    family = family_of(model)
    if family is not None and family.attention is not None:
        packs = _packs(model, generates, _ROWS)
        expected = _padded(model, *packs)
        try:
            if _agree(Runner(model, family)(*packs), expected):
                return family
            reason = "gives other outputs"
        except _FAILURES as error:
            reason = f"fails ({error})"
        notify(
            f"This {type_of(model)} model {reason} on packed tokens, "
            "so it runs on padded batches, more slowly, and takes no prefix."
        )
    try:
        alone = torch.cat([_padded(model, *_packs(model, generates, (row,))) for row in _ROWS])
        if _agree(_padded(model, *_packs(model, generates, _ROWS)), alone):
            return None
        reason = "reads its padding, so a text's answer would depend on the rest of its batch"
    except _FAILURES as error:
        reason = f"does not run as a backbone ({error})"
    raise BackboneError(f"This {type_of(model)} model {reason}. Choose another backbone.")


def _packs(model: Any, generates: bool, rows: tuple) -> tuple[Pack, Pack | None]:
    ids = np.arange(5, 13) % model.get_input_embeddings().num_embeddings
    pack = Pack([Tokens(ids[source]) for source, _ in rows], model.device)
    if not (generates and model.config.is_encoder_decoder):
        return pack, None
    return pack, Pack([Tokens(ids[target]) for _, target in rows], model.device, like=pack)


def _padded(model: Any, pack: Pack, target: Pack | None) -> Tensor:
    return (target or pack).whole.unpad(model(**padded_inputs(pack, target))[0])


def _agree(found: Tensor, expected: Tensor) -> bool:
    tolerance = 1e-3 if expected.dtype == torch.float32 else 5e-2
    return bool((found - expected).float().norm() <= tolerance * expected.float().norm())
