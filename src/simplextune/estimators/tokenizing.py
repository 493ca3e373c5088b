"""From texts to the rows of tokens that a head reads, the same way in `fit` and `predict`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from simplextune.backbones.backbone import Backbone
from simplextune.backbones.packing import Tokens
from simplextune.backbones.templates import fill_template
from simplextune.methods.problem import Dataset
from simplextune.tasks import HeadSettings, Text
from simplextune.tasks.pieces import split_tokens
from simplextune.tasks.texts import cleaned, report_truncated
from simplextune.training.model import Row

_USUAL_CHARACTERS_PER_TOKEN = 4.5


@dataclass
class RowTokenizer:
    """Tokenises rows, and counts the texts that it has seen and that it has truncated.

    With `compare`, the two texts of a pair are tokenised separately. `read_length` and
    `clean_texts` are the recipe's, and only `read` applies them.
    """

    backbone: Backbone
    max_length: int
    compare: bool = False
    template: str | None = None
    read_length: int | None = None
    clean_texts: bool = False
    seen: int = 0
    truncated: int = 0

    @classmethod
    def of(cls, backbone: Backbone, recipe: Any, head: HeadSettings, template: str | None) -> Self:
        """The tokenizer for a resolved recipe, or a saved one."""
        reading = recipe.read_length, recipe.clean_texts
        return cls(backbone, recipe.max_length, head.compare, template, *reading)

    def __call__(self, texts: Sequence[Text], length: int | None = None) -> list[Row]:
        """A row for each text, truncated at `length` tokens, or else at `max_length`."""
        length = length or self.max_length
        if self.compare:
            texts = [side for pair in texts for side in pair]
        if self.template is None:
            tokens, truncated = self.backbone.tokenize(texts, length)
        else:
            tokens, truncated = fill_template(self.backbone, self.template, texts, length)
        self.seen += len(texts)
        self.truncated += truncated
        if self.compare:
            return list(zip(tokens[::2], tokens[1::2], strict=True))
        return [(text,) for text in tokens]

    def read(self, texts: Sequence[Text]) -> Dataset:
        """The texts in pieces of at most `max_length` tokens. The targets are placeholders."""
        texts = cleaned(texts) if self.clean_texts else texts
        pieces, strings = [[row] for row in self(texts, self._limit)], [[text] for text in texts]
        if self.read_length:
            frame = self.backbone.tokenize([""], self.max_length)[0][0].ids
            for index, (text, [(tokens,)]) in enumerate(zip(texts, pieces, strict=True)):
                if len(tokens) > self.max_length:
                    parts = split_tokens(tokens.ids, frame, self.max_length)
                    pieces[index] = [(Tokens(np.array(ids, np.int32)),) for ids in parts]
                    strings[index] = self._spans(str(text), len(tokens), len(parts))
        return Dataset(pieces, strings, np.zeros(len(texts)), np.zeros(len(texts)))

    def report(self) -> None:
        """Tell the user how many texts were truncated, if any were."""
        report_truncated(self.truncated, self.seen, self._limit)

    @property
    def _limit(self) -> int:
        return max(self.read_length or 0, self.max_length)

    def _spans(self, text: str, tokens: int, count: int) -> list[Text]:
        """Roughly the characters of each piece. The pieces have about the same number of tokens."""
        end = len(text)
        if tokens == self._limit:
            end = min(end, round(tokens * _USUAL_CHARACTERS_PER_TOKEN))
        return [text[a:b] for a, b in pairwise(np.linspace(0, end, count + 1, dtype=int))]
