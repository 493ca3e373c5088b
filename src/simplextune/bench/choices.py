"""Lists that the user typed, checked, and cuts that every experiment takes."""

from collections.abc import Collection, Mapping, Sequence

from simplextune.errors import InputError
from simplextune.training.recipe import Recipe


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
    """One name."""
    first, *others = names(text, known, what)
    if others:
        raise InputError(f'This experiment takes one {what}, not "{text}".')
    return first


def counts(text: str, what: str) -> list[int]:
    """The whole numbers in "1,2", each once and rising."""
    words = [each.strip() for each in text.split(",")]
    if not all(word.isdecimal() and int(word) > 0 for word in words):
        raise InputError(f'The {what} are whole numbers from 1 with commas between, not "{text}".')
    return sorted(set(map(int, words)))


def shortened(recipe: Recipe, max_epochs: int | None) -> Recipe:
    """The recipe, with at most this many epochs."""
    return recipe.checked(max_epochs=min(recipe.max_epochs, max_epochs or recipe.max_epochs))
