"""How a generator's sources and targets are laid out as tokens.

A causal model reads the source, a separator and the target as one sequence. An encoder-decoder
reads the source and the target as two.
"""

import numpy as np

from simplextune.backbones.backbone import Backbone
from simplextune.backbones.packing import Tokens
from simplextune.errors import BackboneError, InputError, notify
from simplextune.estimators.base import positions_for_text
from simplextune.estimators.tokenizing import RowTokenizer
from simplextune.tasks import Text
from simplextune.training.model import Row
from simplextune.training.recipe import Recipe

SEPARATOR = "\n"
LONGEST_TARGET = 1024
SHORTEST_SOURCE = 4


class SequenceLayout:
    """Tokenises sources and targets, the same way in `fit` and `predict`."""

    def __init__(self, backbone: Backbone, recipe: Recipe) -> None:
        if backbone.tokenizer.eos_token_id is None:
            raise BackboneError(
                f'The backbone "{backbone.checkpoint.id}" has no end token. Choose another.'
            )
        self.backbone, self.end = backbone, backbone.tokenizer.eos_token_id
        self.causal = not backbone.model.config.is_encoder_decoder
        self.separator = self._tokenize([SEPARATOR], 4)[0].ids if self.causal else np.zeros(0, int)
        self.positions = positions_for_text(backbone, recipe)
        self.max_length = recipe.max_length or 0

    def room(self, source: int) -> int | None:
        """How many target tokens fit after a source of this length. None if there is no limit."""
        if self.positions is None or not self.causal:
            return self.positions
        return self.positions - source - len(self.separator)

    def tokens_for(self, targets: list[Text]) -> int:
        """The default of `max_new_tokens`: 1.5 times the longest target, if there is room."""
        longest = max(map(len, self._tokenize(targets, LONGEST_TARGET))) + 1
        wanted, positions = longest * 3 // 2, self.room(0)
        if positions is None:
            return wanted
        # The limit is at most three quarters of the positions. It exceeds the longest target only
        # as far as a source still has room for `max_length` tokens, or for half of the positions.
        spare = self.room(min(self.max_length, positions // 2)) or 0
        return min(max(longest, min(wanted, spare)), positions * 3 // 4)

    def make_room(self, new_tokens: int) -> None:
        """Lower `max_length` until a target of this length fits after any source."""
        room = self.room(self.max_length)
        if room is None or room >= new_tokens:
            return
        self.max_length -= new_tokens - room
        if not self.causal or self.max_length < SHORTEST_SOURCE:
            raise InputError(
                f"This backbone has {self.positions} positions, and {new_tokens} new tokens "
                "leave no room for a source. Lower max_new_tokens."
            )

    def sources(self, texts: list[Text]) -> list[Tokens]:
        """The model's input before it generates: each source, and the separator."""
        tokenize = RowTokenizer(self.backbone, self.max_length)
        rows = tokenize(texts)
        tokenize.report()
        return [Tokens(np.r_[text.ids, self.separator]) for (text,) in rows]

    def rows(self, sources: list[Text], targets: list[Text], new_tokens: int) -> list[Row]:
        """(source, target) in tokens. A truncated target gets no end token."""
        tokens = self._tokenize(targets, new_tokens)
        if truncated := sum(len(text) == new_tokens for text in tokens):
            notify(
                f"{truncated:,} of {len(targets):,} targets are longer than {new_tokens} tokens, "
                "and were cut. Raise max_new_tokens to use all of them."
            )
        ended = [Tokens(np.r_[text.ids, self.end][:new_tokens]) for text in tokens]
        return list(zip(self.sources(sources), ended, strict=True))

    def _tokenize(self, texts: list[Text], length: int) -> list[Tokens]:
        return self.backbone.tokenize(texts, length, special_tokens=False)[0]
