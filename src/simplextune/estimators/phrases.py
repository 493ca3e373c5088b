"""A phrase for each label: the user's description, or else its name if that is not a code."""

import re
from collections.abc import Mapping
from typing import Any

from simplextune.errors import InputError, notify
from simplextune.tasks import Label

# Label names that work as a template's label words, but do not describe a text's topic.
_ANSWERS = {"yes", "no", "true", "false"}


def phrases_of(labels: list[Label], descriptions: Any, needed: bool) -> list[str] | None:
    """A phrase for each label, or None if the labels are meaningless codes such as "c1".

    With `needed`, such labels are an error.
    """
    descriptions = {} if descriptions is None else descriptions
    if not isinstance(descriptions, Mapping):
        raise InputError("label_descriptions is not a dict from each label to a phrase.")
    for label, phrase in descriptions.items():
        if not isinstance(phrase, str) or not phrase.strip():
            raise InputError(f"The description of {label!r} is {phrase!r}, not a phrase.")
    # A cross-validation fold may lack a class, so descriptions of unknown labels are allowed.
    if descriptions and not any(label in descriptions for label in labels):
        raise InputError(
            f"label_descriptions describes {next(iter(descriptions))!r}, and none of the labels, "
            f"such as {labels[0]!r}."
        )
    phrases = [descriptions.get(label) or _words(label) for label in labels]
    if not (needed or descriptions) and set(phrases) <= _ANSWERS:
        return None
    bare = [label for label in labels if label not in descriptions]
    if all(phrases) and (not bare or _have_meaning(phrases)):
        return phrases
    lacking = next((label for label in bare if not _words(label)), bare[0])
    if needed:
        raise InputError(
            f"A template needs a word for each label, and {lacking!r} has none. Give them in "
            'label_descriptions, such as {1: "great", 0: "terrible"}.'
        )
    if descriptions:
        notify(f"label_descriptions is not used, since {lacking!r} has no phrase. Give each one.")
    return None


def _have_meaning(phrases: list[str]) -> bool:
    """Whether most of the phrases differ in their words, and not only in their numbers."""
    # Without their digits, "class 1" and "class 2" are the same.
    stems = {re.sub(r"\b[a-zA-Z]\b|[a-zA-Z]*\d\w*|[\W_]", "", each) for each in phrases} - {""}
    # Some phrase must have over two letters: "up" and "down" are words, "AA" and "AB" are codes.
    has_word = any(len(stem) > 2 or not stem.isascii() for stem in stems)
    return has_word and len(stems) > len(phrases) / 2


def _words(label: Label) -> str:
    if not isinstance(label, str):
        return ""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label)
    return " ".join(re.sub(r"[_/|-]", " ", spaced).lower().split()) or label
