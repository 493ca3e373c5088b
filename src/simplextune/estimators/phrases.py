"""What the user has said of each category: its name, a description and examples."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from simplextune.errors import InputError, listing, notify
from simplextune.tasks import Label, LabelTask
from simplextune.tasks.inputs import as_list
from simplextune.tasks.texts import Text, text_key
from simplextune.training.recipe import Recipe

MOST_EXAMPLES = 10_000
# The most by which a category's phrases are weighted up for being few.
_HIGHEST_FACTOR = 5.0
# Label names that work as a template's label words, but do not describe a text's topic.
_ANSWERS = {"yes", "no", "true", "false"}
# Names that say only that a text fits no other category.
_CATCH_ALL = re.compile(
    r"others?|none of (these|the above)|out of scope|off topic|sonstiges?|andere|autres?"
    r"|otr[oa]s?|outr[oa]s?|altro|overige?|inne|övrigt|другое|其他|その他"
)


@dataclass(frozen=True)
class Phrase:
    """A text that stands for the label with this code."""

    code: int
    text: str
    is_example: bool = False

    def weight(self, recipe: Recipe) -> float:
        return recipe.example_weight if self.is_example else recipe.name_weight


def catch_all_of(task: LabelTask) -> int | None:
    """The code of the class for texts that fit no other: the declared one, or one named as such."""
    if task.other_code is not None or not task.is_exclusive or task.n_outputs < 3:
        return task.other_code
    named = [code for code, x in enumerate(task.labels) if _CATCH_ALL.fullmatch(_words(x))]
    return named[0] if len(named) == 1 else None


def phrases_of(task: LabelTask, descriptions: Any, examples: Any) -> list[Phrase]:
    """The labels' names, unless they are codes such as "c1", their descriptions and examples."""
    labels, catch_all = task.labels, catch_all_of(task)
    names = {code: _words(label) for code, label in enumerate(labels) if code != catch_all}
    if set(names.values()) <= _ANSWERS or not _have_meaning(list(names.values())):
        names = {}
    phrases = [Phrase(code, name) for code, name in names.items() if name]
    described = _by_code(labels, _descriptions(descriptions), "label_descriptions")
    phrases += [Phrase(code, text) for code, text in described.items() if code != catch_all]
    for code, texts in _by_code(labels, examples_of(examples), "label_examples").items():
        phrases += [Phrase(code, text, is_example=True) for text in dict.fromkeys(texts)]
    return phrases


def without_copies(phrases: list[Phrase], labelled: Iterable[Text]) -> list[Phrase]:
    """The phrases that are no labelled row's text. Such a copy would flatter the score."""
    own = set(map(text_key, labelled))
    return [each for each in phrases if text_key(each.text) not in own]


def phrase_weights(phrases: list[Phrase], recipe: Recipe, catch_all: int | None) -> np.ndarray:
    """Each phrase's weight, with about the same total for every category but the catch-all.

    How much the user wrote of a category says nothing of how common it is.
    """
    codes = np.array([each.code for each in phrases], int)
    weights = np.array([each.weight(recipe) for each in phrases], float)
    if (named := codes != catch_all).any():
        totals = np.bincount(codes[named], weights[named])
        weights[named] *= np.minimum(
            totals[totals > 0].mean() / totals[codes[named]], _HIGHEST_FACTOR
        )
    return weights


def label_words(labels: list[Label], descriptions: Any) -> list[str]:
    """For a template, each label's description, or else its name."""
    described = _by_code(labels, _descriptions(descriptions), "label_descriptions")
    words = [described.get(code) or _words(label) for code, label in enumerate(labels)]
    bare = [label for code, label in enumerate(labels) if code not in described]
    if bare and not (all(words) and _have_meaning(words)):
        lacking = next((label for label in bare if not _words(label)), bare[0])
        raise InputError(
            f"A template needs a word for each label, and {lacking!r} has none. Give them in "
            'label_descriptions, such as {1: "great", 0: "terrible"}.'
        )
    return words


def examples_of(given: Any) -> dict[Label, list[str]]:
    """`label_examples`, checked. One string stands for a list of one."""
    if not isinstance(given, Mapping | None):
        raise InputError("label_examples is not a dict from each label to a list of texts.")
    examples = {}
    for label, texts in (given or {}).items():
        texts = [texts] if isinstance(texts, str) else as_list(texts, f"label_examples[{label!r}]")
        for text in texts:
            if not isinstance(text, str) or not text.strip():
                raise InputError(f"An example of {label!r} is {text!r:.40}, which is not a text.")
        examples[label] = texts
    if (count := sum(map(len, examples.values()))) > MOST_EXAMPLES:
        raise InputError(
            f"There are {count:,} examples, and the limit is {MOST_EXAMPLES:,}. "
            "Give real rows as labelled rows."
        )
    return examples


def _descriptions(given: Any) -> Mapping[Label, str]:
    if not isinstance(given, Mapping | None):
        raise InputError("label_descriptions is not a dict from each label to a phrase.")
    for label, phrase in (given or {}).items():
        if not isinstance(phrase, str) or not phrase.strip():
            raise InputError(f"The description of {label!r} is {phrase!r}, not a phrase.")
    return given or {}


def _by_code(labels: list[Label], given: Mapping[Label, Any], name: str) -> dict[int, Any]:
    """A dict's values under the labels' codes. A cross-validation fold may lack some labels."""
    found = {code: given[label] for code, label in enumerate(labels) if label in given}
    if given and not found:
        raise InputError(
            f"{name} describes {next(iter(given))!r}, and none of the labels, "
            f"such as {labels[0]!r}."
        )
    if name == "label_examples" and (unknown := [repr(x) for x in given if x not in labels]):
        notify(f"The examples of {listing(unknown)} are not used. List each class in classes.")
    return found


def _have_meaning(phrases: Iterable[str]) -> bool:
    """Whether most of the phrases differ in their words, and not only in their numbers."""
    # Without their digits, "class 1" and "class 2" are the same.
    stems = [re.sub(r"\b[a-zA-Z]\b|[a-zA-Z]*\d\w*|[\W_]", "", each) for each in phrases]
    # Some phrase must have over two letters: "up" and "down" are words, "AA" and "AB" are codes.
    has_word = any(len(stem) > 2 or not stem.isascii() for stem in stems)
    return has_word and len(set(stems) - {""}) > len(stems) / 2


def _words(label: Label) -> str:
    if not isinstance(label, str):
        return ""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label)
    return " ".join(re.sub(r"[_/|-]", " ", spaced).lower().split()) or label
