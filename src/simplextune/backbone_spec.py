"""What a saved model records about its backbone. This is plain data, and needs no torch."""

from dataclasses import dataclass
from typing import Literal

Pooling = Literal["pooler", "first", "mean", "max", "last", "mask"]

# The two forms of a revision.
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
class Conventions:
    """How a sentence encoder is meant to be used. Other checkpoints have the defaults."""

    pooling: Pooling | None = None
    max_length: int | None = None
    prompt: str = ""
    lower_case: bool = False
