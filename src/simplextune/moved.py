"""To be deleted with its last callers."""

from typing import Any


def with_current_names(state: dict[str, Any]) -> dict[str, Any]:
    return state
