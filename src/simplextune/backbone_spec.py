"""What a saved model records about its backbone. This is plain data, and needs no torch."""

from dataclasses import dataclass
from typing import Literal

Pooling = Literal["pooler", "first", "mean", "max", "last", "mask"]
# Classes of torch.nn.
Activation = Literal["Identity", "Tanh", "ReLU", "GELU", "SiLU", "Sigmoid"]

# Patterns of the two forms of a revision: a commit on the Hub, and the digest of a local folder.
COMMIT, DIGEST = "[0-9a-f]{40}", "sha256:[0-9a-f]{64}"


@dataclass(frozen=True)
class Checkpoint:
    """A Hub id with a commit, or a folder's absolute path with a digest of its files."""

    id: str
    revision: str

    @property
    def is_local(self) -> bool:
        return self.revision.startswith("sha256:")


@dataclass(frozen=True)
class Dense:
    """A sentence encoder's Dense module: activation(W x + b), plus x if it has a residual."""

    path: str  # the checkpoint's subfolder that holds the weights
    activation: Activation
    residual: bool
    digest: str  # of the weights, which a folder's revision does not cover


@dataclass(frozen=True)
class Conventions:
    """The pooling, length, prompt and Dense modules that a sentence encoder's config files declare.

    A checkpoint that is not a sentence encoder gets the defaults. A field that an older saved model
    lacks also gets its default, so each default must leave the outputs unchanged.
    """

    pooling: Pooling | None = None
    max_length: int | None = None
    prompt: str = ""
    lower_case: bool = False
    # Whether the prompt's tokens are pooled.
    include_prompt: bool = True
    # The modules that follow the pooling, and how many of their output's features are kept.
    projection: tuple[Dense | Literal["normalize"], ...] = ()
    truncate_dim: int | None = None
    # The checkpoint's own prompt, where the user's has replaced it.
    default_prompt: str | None = None
