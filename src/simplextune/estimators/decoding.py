"""Decoding a generator's outputs, greedily or by beam search."""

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

from simplextune.backbones.packing import Tokens, by_token_budget
from simplextune.schema import Count
from simplextune.settings import Settings
from simplextune.simplex import Point
from simplextune.training.model import Model

# The most tokens in the key-value cache, over all rows and beams of a batch.
CACHED_TOKENS = 8192


@dataclass(repr=False, kw_only=True)
class Decoding(Settings):
    """The decoding settings. `TextGenerator` describes each."""

    num_beams: Annotated[int, Field(ge=1, le=CACHED_TOKENS)] = 1
    max_new_tokens: Count = 256
    length_penalty: float = 1.0
    no_repeat_ngram_size: Annotated[int, Field(ge=0)] = 0


PAPER_DECODING = Decoding(num_beams=10, length_penalty=0.9, no_repeat_ngram_size=4)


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
