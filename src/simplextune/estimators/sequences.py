"""A language model's sequences: how sources and targets are laid out, and how outputs are decoded.

A causal model reads the source, a separator and the target as one sequence. An
encoder-decoder reads the source and the target as two.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig, NoRepeatNGramLogitsProcessor

from simplextune.backbones.backbone import Backbone
from simplextune.backbones.packing import Tokens, by_token_budget
from simplextune.errors import BackboneError, InputError, notify
from simplextune.estimators.arguments import positions_for_text
from simplextune.estimators.tokenizing import RowTokenizer
from simplextune.schema import Count
from simplextune.settings import Settings
from simplextune.simplex import Point
from simplextune.tasks import Text
from simplextune.training.model import Model, Row
from simplextune.training.recipe import Recipe

SEPARATOR = "\n"
LONGEST_TARGET = 1024
SHORTEST_SOURCE = 4
# The most tokens in the key-value cache, over all rows and beams of a batch.
CACHED_TOKENS = 8192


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


@dataclass(repr=False, kw_only=True)
class Decoding(Settings):
    """The decoding settings. `TextGenerator` describes each."""

    num_beams: Annotated[int, Field(ge=1, le=CACHED_TOKENS)] = 1
    max_new_tokens: Count = 256
    length_penalty: float = 1.0
    no_repeat_ngram_size: Annotated[int, Field(ge=0)] = 0


def generate(
    model: Model, sources: Sequence[Tokens], point: Point | None, decoding: Decoding, end: int
) -> Iterator[tuple[int, list[int]]]:
    """Yield each source's index and the tokens generated for it, with `end` if it was reached."""
    stock = model.runner.model
    encoder_decoder = stock.config.is_encoder_decoder
    beams = {"length_penalty": decoding.length_penalty} if decoding.num_beams > 1 else {}
    config = GenerationConfig(
        num_beams=decoding.num_beams,
        max_new_tokens=decoding.max_new_tokens,
        eos_token_id=end,
        pad_token_id=end,
        decoder_start_token_id=stock.generation_config.decoder_start_token_id,
        use_cache=True,
        **beams,
    )
    side = "right" if encoder_decoder else "left"
    lengths = [len(source) + decoding.max_new_tokens for source in sources]
    for batch in by_token_budget(lengths, CACHED_TOKENS // decoding.num_beams):
        texts = [torch.from_numpy(sources[index].ids.astype(np.int64)) for index in batch]
        ids = pad_sequence(texts, True, end, side).to(model.device)
        mask = pad_sequence([torch.ones_like(text) for text in texts], True, 0, side).to(ids)
        start = 1 if encoder_decoder else ids.shape[1]
        size = decoding.no_repeat_ngram_size
        rules = [partial(_forbid_repeats, size, start)] if size else []
        with model.at(point):
            # Otherwise the checkpoint's own settings would add sampling and penalties.
            stock.generation_config = config
            output = stock.generate(input_ids=ids, attention_mask=mask, logits_processor=rules)
        for index, tokens in zip(batch.tolist(), output[:, start:].tolist(), strict=True):
            yield index, tokens[: tokens.index(end) + 1] if end in tokens else tokens


def _forbid_repeats(size: int, start: int, ids: Tensor, scores: Tensor) -> Tensor:
    """Forbid repeated n-grams among the new tokens only, so that an output may quote its source."""
    return NoRepeatNGramLogitsProcessor(size)(ids[:, start:], scores)
