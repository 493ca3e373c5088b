"""Parse and check the command-line options that the experiments share."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from simplextune.errors import InputError
from simplextune.training.recipe import Recipe

# Recipe settings that `--set` may not change: the experiment fixes them, or has its own option.
_DECIDED = (
    "adapter",
    "presets",
    "backbone",
    "n_vertices",
    "learning_rate",
    "validation_metric",
    "max_epochs",
)


def names(
    text: str, known: Collection[str], what: str, groups: Mapping[str, Sequence[str]] | None = None
) -> list[str]:
    """The names in "a,b", each once and in the order of `known`. A group stands for its names."""
    groups, chosen = groups or {}, set()
    for word in (each.strip().lower() for each in text.split(",")):
        if word not in known and word not in groups:
            raise InputError(
                f'There is no {what} "{word}". Choose from: {", ".join([*known, *groups])}.'
            )
        chosen |= set(groups.get(word, [word]))
    return [name for name in known if name in chosen]


def name(text: str, known: Collection[str], what: str) -> str:
    """Like `names`, for an option that takes exactly one."""
    first, *others = names(text, known, what)
    if others:
        raise InputError(f'This experiment takes one {what}, not "{text}".')
    return first


def counts(text: str, what: str) -> list[int]:
    """The whole numbers in "1,2", sorted and without duplicates."""
    words = [each.strip() for each in text.split(",")]
    if not all(word.isdecimal() and len(word) <= 6 and int(word) > 0 for word in words):
        raise InputError(
            f'The {what} are whole numbers from 1 to 999999 with commas between, not "{text}".'
        )
    return sorted(set(map(int, words)))


def cuts(
    test_rows: int | None,
    max_epochs: int | None,
    changes: Sequence[str],
    papers_epochs: int = Recipe.max_epochs,
) -> dict[str, Any]:
    """The options that shorten or change the paper's protocol, as a record holds them.

    Each of `changes` is "name=value" for a setting of the recipe, with JSON or a word as the value.
    """
    changed = {}
    for change in changes:
        setting, equals, value = change.partition("=")
        if not equals:
            raise InputError(f'--set takes NAME=VALUE, as in pooling=mean, not "{change}".')
        if setting in _DECIDED:
            raise InputError(f"The experiment decides {setting}, so --set cannot. See --help.")
        try:
            changed[setting] = json.loads(value)
        except ValueError:
            changed[setting] = value
    Recipe.paper(**changed)
    if max_epochs is not None and max_epochs >= papers_epochs:
        max_epochs = None
    return {"test_rows": test_rows, "max_epochs": max_epochs, "changes": changed}


def with_cuts(recipe: Recipe, cuts: dict[str, Any]) -> Recipe:
    """The recipe, changed and shortened as `cuts` say."""
    epochs = min(recipe.max_epochs, cuts["max_epochs"] or recipe.max_epochs)
    return recipe.checked(max_epochs=epochs, **cuts["changes"])
