"""A frozen pretrained model with its tokenizer. It never changes, so models can share one."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import nn

from simplextune.backbone_spec import Checkpoint, Conventions, Pooling
from simplextune.backbones.checkpoints import as_backbone_error
from simplextune.backbones.families import Family, family_of
from simplextune.backbones.layers import StateCache
from simplextune.backbones.packing import Tokens
from simplextune.backbones.precision import Precision, fastest_precision
from simplextune.backbones.projection import Projection, load_projection
from simplextune.backbones.runner import Runner, first_position, share_weights
from simplextune.errors import InputError
from simplextune.tasks.texts import Text, TextFormat

# What the model outputs: hidden states, the input of its masked-LM head, or next-token logits.
Purpose = Literal["encode", "fill", "generate"]

_TEXTS_PER_CALL = 1024
_LONGEST_PROMPT = 8192


@dataclass(eq=False, repr=False)
class Backbone:
    """A frozen transformers model with its tokenizer. `load_backbone` makes one.

    Attributes
    ----------
    model
        The stock transformers model. Add adapters to `runner()`, which is a copy.
    family
        The model's entry in `FAMILIES` if it runs on packed tokens, and otherwise None.
    pooler
        BERT's pretrained pooler, taken out of the model, where the checkpoint has one.
    lm_head
        A masked language model's last layer, from states to logits, taken out of the model.
    conventions
        The pooling, length, prompt and Dense modules of a sentence encoder.
    """

    checkpoint: Checkpoint
    purpose: Purpose
    model: Any
    tokenizer: Any
    family: Family | None
    pooler: nn.Module | None
    lm_head: nn.Linear | None
    conventions: Conventions = field(default_factory=Conventions)
    _projection: Projection | None = None
    _precision: Precision | None = None
    _cache: StateCache | None = None
    # A tokenizer's truncation settings are shared state, so calls to it hold this lock.
    _tokenizing: threading.Lock = field(default_factory=threading.Lock)

    def with_conventions(self, conventions: Conventions) -> Self:
        """A backbone with other conventions, which shares this one's weights."""
        if conventions == self.conventions:
            return self
        projection = None
        if conventions.projection or conventions.truncate_dim:
            with as_backbone_error(self.checkpoint):
                projection = load_projection(self.checkpoint, conventions, self.width)
            projection.to(self.device)
        return replace(self, conventions=conventions, _projection=projection)

    def with_prompt(self, prompt: str | None) -> Self:
        """A backbone that puts `prompt` before each text. None means the checkpoint's own."""
        if not isinstance(prompt, str | None):
            raise InputError(f'prompt={prompt!r} is not allowed. Give a string, such as "query: ".')
        if prompt and self.purpose == "fill":
            raise InputError("A prompt cannot be used with a template. Put it into the template.")
        old = self.conventions
        default = old.prompt if old.default_prompt is None else old.default_prompt
        if prompt is None or prompt == default:
            return self.with_conventions(replace(old, prompt=default, default_prompt=None))
        return self.with_conventions(replace(old, prompt=prompt, default_prompt=default))

    def with_mixed_precision(self) -> Self:
        """A backbone whose products are in bfloat16 or int8, or this one if neither is faster."""
        precision = fastest_precision(self.model, self.width) if self.family else None
        return replace(self, _precision=precision) if precision else self

    def with_cache(self, blocks: int) -> Self:
        """A backbone that remembers each text's states after its first `blocks` blocks."""
        if not blocks or (self._cache and self._cache.blocks == blocks):
            return self
        return replace(self, _cache=StateCache(blocks))

    def projection(self, pooling: Pooling) -> Projection:
        """The checkpoint's Dense modules if `pooling` is the one it declares, and else none."""
        if self._projection is None or pooling != self.conventions.pooling:
            return Projection([], self.width, None)
        return share_weights(self._projection)

    def unpooled_tokens(self, pooling: Pooling) -> int:
        """How many tokens at the start of each text `pooling` skips: the prompt's, or none."""
        conventions = self.conventions
        if conventions.include_prompt or not conventions.prompt or pooling != conventions.pooling:
            return 0
        ids = self.tokenize([""], _LONGEST_PROMPT)[0][0].ids
        return len(ids) - int(ids[-1] in self.tokenizer.all_special_ids)

    def runner(self, first_tokens_only: bool = False, first_block: float = 0) -> Runner:
        """A copy to put adapters in, from the block `first_block` on. It shares the weights."""
        cache = self._cache if self._cache and self._cache.blocks <= first_block else None
        return Runner(self.model, self.family, first_tokens_only, self._precision, cache)

    @property
    def device(self) -> torch.device:
        return self.model.device

    @property
    def width(self) -> int:
        """The size of a token's last state."""
        return self.model.config.hidden_size if self.lm_head is None else self.lm_head.in_features

    @property
    def length_limit(self) -> int | None:
        """The most tokens that the model has positions for."""
        positions = getattr(self.model.config, "max_position_embeddings", None)
        if positions is None or positions < 0:  # XLNet has -1 for no limit
            return None
        limit = positions - first_position(self.model, family_of(self.model))
        # An unlisted family may also reserve positions. Its tokenizer then has the true limit.
        return limit if self.family else min(limit, self.tokenizer.model_max_length)

    def resolve_pooling(self, wanted: Pooling | None) -> Pooling:
        """The pooling to use: `wanted` if this model supports it, and otherwise a fallback."""
        if wanted == "mask":
            wanted = None  # without a template there is no mask token to pool
        if wanted in ("pooler", "first"):
            if self.tokenizer.cls_token is None or (self.family and self.family.causal):
                wanted = None  # there is no [CLS] token, or it cannot attend to the text
            elif self.pooler is None:
                return "first"
        # As in sentence-transformers. In a causal model only the last token sees the whole text.
        config = self.model.config
        is_causal_lm = (config.architectures or [""])[0].endswith("ForCausalLM")
        default: Pooling = "last" if is_causal_lm and getattr(config, "is_causal", True) else "mean"
        return wanted or self.conventions.pooling or default

    def prompts(self, pairs: bool) -> list[str]:
        """The strings to put before a text: one, or for `pairs` one before each of the two."""
        if not pairs:
            return [self.conventions.prompt]
        added = self.tokenizer.num_special_tokens_to_add
        has_separator = added(pair=True) > added(pair=False)
        return [self.conventions.prompt, "" if has_separator else "\n"]

    def tokenize(
        self, texts: Sequence[Text], max_length: int, special_tokens: bool = True
    ) -> tuple[list[Tokens], int]:
        """Tokenise texts or pairs. Also return how many were truncated to `max_length`."""
        tokens: list[Tokens] = []
        for start in range(0, len(texts), _TEXTS_PER_CALL):
            some = texts[start : start + _TEXTS_PER_CALL]
            tokens += self._tokenize(some, max_length + 1, special_tokens)
        truncated = [row for row, text in enumerate(tokens) if len(text) > max_length]
        for row in truncated:
            (tokens[row],) = self._tokenize([texts[row]], max_length, special_tokens)
        return tokens, len(truncated)

    def token_spans(self, texts: list[str], max_length: int) -> list[list[tuple[int, int, int]]]:
        """For each text, the id of each token, with where it starts and ends in the text."""
        if not self.tokenizer.is_fast:
            raise InputError(
                f"The tokenizer of {self.checkpoint.id} cannot locate its tokens in a text, so "
                "key words cannot be shown. Predict without explaining, or use another backbone."
            )
        lower_case = self.conventions.lower_case
        inputs = TextFormat([""], lower_case, False, max_length).inputs(texts)
        with self._tokenizing:
            encoded = self.tokenizer(
                inputs,
                truncation=True,
                max_length=max_length,
                add_special_tokens=False,
                return_offsets_mapping=True,
            )
        return [
            [(token, *span) for token, span in zip(ids, spans, strict=True)]
            for ids, spans in zip(encoded["input_ids"], encoded["offset_mapping"], strict=True)
        ]

    def __deepcopy__(self, _: Any) -> "Backbone":
        return self

    def _tokenize(self, texts: Sequence[Text], length: int, special_tokens: bool) -> list[Tokens]:
        pairs = not isinstance(texts[0], str)
        prompts = self.prompts(pairs) if special_tokens else [""]
        inputs = TextFormat(prompts, self.conventions.lower_case, True, length).inputs(texts)
        sides = [list(side) for side in zip(*inputs, strict=True)] if pairs else [inputs]
        with self._tokenizing:
            encoded = self.tokenizer(
                *sides,
                truncation=True,
                max_length=length,
                add_special_tokens=special_tokens,
                return_attention_mask=False,
            )
        has_types = pairs and getattr(self.model.config, "type_vocab_size", 0) > 1
        types = encoded.get("token_type_ids") if has_types else None
        # Without special tokens an empty text has no token at all, and could not be scored.
        blank = [self.tokenizer.eos_token_id or 0]
        return [
            Tokens(
                np.array(ids or blank, np.int32), np.array(types[row], np.int8) if types else None
            )
            for row, ids in enumerate(encoded["input_ids"])
        ]
