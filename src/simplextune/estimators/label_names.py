"""Labels in plain words. Their meaning is evidence that costs no labelling."""

import re
from collections.abc import Mapping
from typing import Any

from simplextune.errors import InputError
from simplextune.estimators.targets import Label


def phrases_of(labels: list[Label], descriptions: Any, needed: bool) -> list[str] | None:
    """A phrase for each label, or None where the labels are codes that say nothing."""
    descriptions = {} if descriptions is None else descriptions
    if not isinstance(descriptions, Mapping):
        raise InputError("label_descriptions is not a dict from each label to a phrase.")
    for label, phrase in descriptions.items():
        if not isinstance(phrase, str) or not phrase.strip():
            raise InputError(f"The description of {label!r} is {phrase!r}, not a phrase.")
    # A fold of a cross-validation may lack a class, so a spare description is no mistake.
    if descriptions and not any(label in descriptions for label in labels):
        raise InputError(
            f"label_descriptions describes {next(iter(descriptions))!r}, and none of the labels, "
            f"such as {labels[0]!r}."
        )
    phrases = [descriptions.get(label) or _words(label) for label in labels]
    # What is left of "class 1" and "class 2" without their digits is the same.
    stems = [re.sub(r"[\W\d_]+|\b[a-zA-Z]\b", "", phrase) for phrase in phrases]
    telling = {stem for stem in stems if len(stem) > 2 or not stem.isascii()}
    if len(telling) > len(labels) / 2 or all(label in descriptions for label in labels):
        return phrases
    if needed:
        raise InputError(
            "A template needs a word for each label. Give them in label_descriptions, "
            'such as {1: "great", 0: "terrible"}.'
        )
    return None


def _words(label: Label) -> str:
    if not isinstance(label, str):
        return ""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label)
    return " ".join(re.sub(r"[_/|-]", " ", spaced).lower().split())
