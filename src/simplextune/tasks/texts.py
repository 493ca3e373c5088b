"""Texts before they are tokenised: finding duplicates, checking templates, adding prompts."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from simplextune.errors import InputError, notify
from simplextune.tasks.cleaning import message_of

# One text, or a pair of texts.
Text = str | tuple[str, str]

# A template's placeholder, with the space before it.
SLOT = re.compile(r"( ?)\{(text|text_pair|mask)\}")
# No token is longer than this, so the rest of a huge text need not be tokenised.
CHARACTERS_PER_TOKEN = 100


def text_key(text: Text) -> tuple[str, ...]:
    """Two texts are the same text if their keys are equal. Case and spacing do not count."""
    return tuple(" ".join(side.casefold().split()) for side in sides_of(text))


def text_hash(text: Text) -> str:
    """A short digest of `text_key`, by which a saved model recognises a text."""
    return hashlib.sha256(json.dumps(text_key(text)).encode()).hexdigest()[:12]


def cleaned(texts: Sequence[Text]) -> list[Text]:
    """What each text's writer wrote: no quoted reply, signature or HTML."""
    return [
        message_of(x) if isinstance(x, str) else (message_of(x[0]), message_of(x[1])) for x in texts
    ]


def check_template(template: object, pairs: bool) -> None:
    """Raise unless the template has each placeholder that it needs, once."""
    wanted = ["mask", "text", "text_pair"] if pairs else ["mask", "text"]
    found = SLOT.findall(template) if isinstance(template, str) else []
    if sorted(name for _, name in found) != wanted:
        example = "{text}? {mask}, {text_pair}" if pairs else "{text} It was {mask}."
        slots = ", ".join(f"{{{name}}}" for name in wanted)
        raise InputError(f'The template needs each of {slots} once, as in "{example}".')


@dataclass(frozen=True)
class TextFormat:
    """How texts are prepared for a tokenizer, in training and in an export alike.

    Parameters
    ----------
    prompts
        What is put before a text, or before each text of a pair.
    lower_case
        Whether the texts are lower-cased.
    joined
        Whether the two texts of a pair are one input of the tokenizer, or two inputs.
    max_length
        The number of tokens at which the tokenizer will truncate.
    """

    prompts: Sequence[str]
    lower_case: bool
    joined: bool
    max_length: int

    def inputs(self, texts: Sequence[Text]) -> list[Text]:
        """The batch to give to the tokenizer."""
        batch: list[Text] = []
        for text in texts:
            sides = [
                self._prepare(*each) for each in zip(self.prompts, sides_of(text), strict=True)
            ]
            batch += [(sides[0], sides[1])] if self.joined and len(sides) == 2 else sides
        return batch

    def _prepare(self, prompt: str, text: str) -> str:
        text = prompt + text[: self.max_length * CHARACTERS_PER_TOKEN]
        text = text.encode(errors="replace").decode()  # tokenizers refuse a lone surrogate
        return text.lower() if self.lower_case else text


def report_truncated(count: int, total: int, max_length: int) -> None:
    """Tell the user how many texts were truncated, if any were."""
    if count:
        notify(
            f"texts are longer than {max_length} tokens, and were cut. "
            "Train with a higher maximum length, or read_length, to read more of them.",
            count=count,
            total=total,
        )


def sides_of(text: Text) -> Sequence[str]:
    """The one or two strings of a text."""
    return [text] if isinstance(text, str) else text
