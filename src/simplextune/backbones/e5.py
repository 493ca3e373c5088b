"""Recognise the E5 models, whose prompt is in their model card and in no config file."""

import hashlib
import re
from pathlib import Path

from torch import nn

from simplextune.backbone_spec import Checkpoint
from simplextune.backbones.families import BERT, find

E5_PROMPT = "query: "

_NAME = re.compile(r"(?<![a-z\d])e5[-_](small|base|large)(?![a-z]|[-_]instruct)", re.IGNORECASE)
_MODEL_CARD = b'should start with "query: "'
# The `fingerprint` of each of these checkpoints, for a copy with another name and no model card.
_FINGERPRINTS = {
    "039a257004145458": "intfloat/e5-small",
    "bf39d2173a48b129": "intfloat/e5-small-v2",
    "e0ccc429d4e61b58": "intfloat/e5-base-v2",
}


def is_e5(checkpoint: Checkpoint, model: nn.Module) -> bool:
    """Whether a checkpoint's name, its model card or its weights are those of an E5 model."""
    path = Path(checkpoint.id)
    # A snapshot in the Hub's cache is at models--owner--name/snapshots/commit.
    if _NAME.search(path.parents[1].name if path.parent.name == "snapshots" else path.name):
        return True
    card = path / "README.md"
    if checkpoint.is_local and card.is_file() and _MODEL_CARD in card.read_bytes():
        return True
    return fingerprint(model) in _FINGERPRINTS


def fingerprint(model: nn.Module) -> str | None:
    """A hash of the signs of BERT's first query matrix, which are the same in any dtype."""
    for layer in find(model, BERT.query).values():
        signs = layer.get_parameter("weight").signbit()
        return hashlib.sha256(signs.cpu().numpy().tobytes()).hexdigest()[:16]
    return None
