"""Runs kept as lines of JSON, so that a benchmark makes only those that are missing."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from simplextune import Recipe

FOLDER = Path(__file__).parent / "records"


def recipe_key(recipe: Recipe) -> str:
    """A recipe as text. The precision is left out, since the processor decides it."""
    return repr(recipe.checked(mixed_precision=False))


def recorded(path: Path, key: dict, run: Callable[[], Any]) -> Any:
    """The scores that `path` has under `key`. If it has none, `run` makes them."""
    path.touch()
    for line in path.read_text("utf-8").splitlines():
        if key.items() <= (record := json.loads(line)).items():
            return record["scores"]
    scores = run()
    with path.open("a", encoding="utf-8") as file:
        print(json.dumps(key | {"scores": scores}), file=file)
    return scores
