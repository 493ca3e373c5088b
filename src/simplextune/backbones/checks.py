"""What a model is held against at load, since a batch that it mishandles raises no error."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from simplextune.backbones.families import Family, family_of, type_of
from simplextune.backbones.packing import Pack, Tokens
from simplextune.backbones.runner import Runner, padded_inputs
from simplextune.errors import BackboneError, notify

_FAILURES = (RuntimeError, TypeError, ValueError, AttributeError, IndexError)
# The places of each row's source and target among eight tokens.
_ROWS = ((slice(0, 5), slice(0, 2)), (slice(5, 8), slice(2, 6)))


@torch.no_grad()
def checked_family(model: Any, writes: bool) -> Family | None:
    """The model's family if its packs are exact, or None if only its padded batches are."""
    family = family_of(model)
    if family is not None and family.attention is not None:
        packs = _packs(model, writes, _ROWS)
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
        alone = torch.cat([_padded(model, *_packs(model, writes, (row,))) for row in _ROWS])
        if _agree(_padded(model, *_packs(model, writes, _ROWS)), alone):
            return None
        reason = "reads its padding, so a text's answer would depend on the rest of its batch"
    except _FAILURES as error:
        reason = f"does not run as a backbone ({error})"
    raise BackboneError(f"This {type_of(model)} model {reason}. Choose another backbone.")


def _packs(model: Any, writes: bool, rows: tuple) -> tuple[Pack, Pack | None]:
    ids = np.arange(5, 13) % model.get_input_embeddings().num_embeddings
    pack = Pack([Tokens(ids[source]) for source, _ in rows], model.device)
    if not (writes and model.config.is_encoder_decoder):
        return pack, None
    return pack, Pack([Tokens(ids[target]) for _, target in rows], model.device, like=pack)


def _padded(model: Any, pack: Pack, target: Pack | None) -> Tensor:
    return (target or pack).whole.unpad(model(**padded_inputs(pack, target))[0])


def _agree(found: Tensor, expected: Tensor) -> bool:
    tolerance = 1e-3 if expected.dtype == torch.float32 else 5e-2
    return bool((found - expected).float().norm() <= tolerance * expected.float().norm())
