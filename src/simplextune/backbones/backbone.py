"""A frozen pretrained model with its tokenizer. Nothing changes it, so models can share one."""

import re
import threading
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import nn

from simplextune.backbone_spec import Checkpoint, Conventions, Pooling
from simplextune.backbones.checks import checked_family
from simplextune.backbones.families import family_of
from simplextune.backbones.packing import Tokens
from simplextune.backbones.runner import Runner, first_position

Text = str | tuple[str, str]
# The states of tokens, the states from which a masked word is told, or the next word's logits.
Purpose = Literal["encode", "fill", "generate"]

# Tokenising the whole of a huge text only to cut it would take time for nothing.
_CHARACTERS_PER_TOKEN = 100
_TEXTS_PER_CALL = 1024
_LARGEST_ENGLISH_VOCABULARY = 70_000
# An English tokenizer breaks up about a tenth of English words, and most of any other language's.
_BROKEN_WORDS = 0.4


class Backbone:
    """A stock model, frozen, and what we have learnt about it.

    Attributes
    ----------
    model
        The stock transformers model. Work on `runner()` or on `share_weights(model)`.
    pooler
        BERT's pretrained pooler, taken out of the model, where the checkpoint has one.
    words
        A masked language model's last layer, from states to words, taken out of the model.
    family
        Its row of the table if it runs on packed tokens, else None.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        model: Any,
        tokenizer: Any,
        conventions: Conventions,
        purpose: Purpose,
        pooler: nn.Module | None = None,
        words: nn.Linear | None = None,
    ) -> None:
        self.checkpoint, self.conventions = checkpoint, conventions
        self.model, self.pooler, self.tokenizer = model, pooler, tokenizer
        self.purpose, self.words = purpose, words
        self.device: torch.device = model.device
        self.family = checked_family(model, writes=purpose == "generate")
        self._tokenizing = threading.Lock()  # a tokenizer keeps its truncation between calls

    def runner(self, first_tokens_only: bool = False) -> Runner:
        """A private copy to put adapters in. It costs no memory for weights."""
        return Runner(self.model, self.family, first_tokens_only)

    @property
    def width(self) -> int:
        """The size of a token's last state."""
        return self.model.config.hidden_size if self.words is None else self.words.in_features

    @property
    def length_limit(self) -> int | None:
        """The most tokens that the model has positions for."""
        positions = getattr(self.model.config, "max_position_embeddings", None)
        if positions is None or positions < 0:  # XLNet has -1 for no limit
            return None
        limit = positions - first_position(self.model, family_of(self.model))
        # A family that we do not know may skip positions too, and then its tokenizer says so.
        return limit if self.family else min(limit, self.tokenizer.model_max_length)

    def resolve_pooling(self, wanted: Pooling | None) -> Pooling:
        """The pooling to use: the wanted one, or the nearest that this model can give."""
        if wanted == "mask":
            wanted = None  # without a template there is no blank
        if wanted in ("pooler", "first"):
            if self.tokenizer.cls_token is None or (self.family and self.family.causal):
                wanted = None  # the first token stands for nothing, or sees nothing
            elif self.pooler is None:
                return "first"
        return wanted or self.conventions.pooling or "mean"

    def tokenize(
        self, texts: Sequence[Text], max_length: int, special_tokens: bool = True
    ) -> tuple[list[Tokens], int]:
        """Tokenise texts or pairs. Also return how many were cut at `max_length`."""
        tokens: list[Tokens] = []
        for start in range(0, len(texts), _TEXTS_PER_CALL):
            some = texts[start : start + _TEXTS_PER_CALL]
            tokens += self._tokenize(some, max_length + 1, special_tokens)
        cut = [row for row, text in enumerate(tokens) if len(text) > max_length]
        for row in cut:
            (tokens[row],) = self._tokenize([texts[row]], max_length, special_tokens)
        return tokens, len(cut)

    def seems_foreign(self, texts: Sequence[Text]) -> bool:
        """Whether an English vocabulary lacks most of the words of some texts."""
        if self.tokenizer.vocab_size > _LARGEST_ENGLISH_VOCABULARY:
            return False
        sample = texts[:: max(1, len(texts) // 200)]
        joined = " ".join((text if isinstance(text, str) else text[0])[:500] for text in sample)
        words = [f" {word}" for word in re.findall(r"[^\W\d_]{3,}", joined.lower())[:2000]]
        unknown = self.tokenizer.unk_token_id
        tokens = self.tokenize(words, 8, special_tokens=False)[0]
        broken = sum(len(word) > 1 or word.ids[0] == unknown for word in tokens)
        return len(words) >= 20 and broken > _BROKEN_WORDS * len(words)

    def __deepcopy__(self, _: Any) -> "Backbone":
        return self

    def __reduce__(self) -> tuple:
        from simplextune.backbones.loading import load_backbone

        options = (self.device.type, self.model.dtype, self.purpose, self.conventions)
        return load_backbone, (self.checkpoint, *options)

    def _tokenize(self, texts: Sequence[Text], length: int, special_tokens: bool) -> list[Tokens]:
        def prepare(lead: str, text: str) -> str:
            text = lead + text[: length * _CHARACTERS_PER_TOKEN]
            text = text.encode(errors="replace").decode()  # a lone surrogate stops a tokenizer
            return text.lower() if self.conventions.lower_case else text

        prompt = self.conventions.prompt if special_tokens else ""
        if isinstance(texts[0], str):
            sides = [[prepare(prompt, str(text)) for text in texts]]
        else:
            added = self.tokenizer.num_special_tokens_to_add
            joint = "" if added(pair=True) > added(pair=False) else "\n"
            sides = [[prepare(prompt, pair[0]) for pair in texts]]
            sides += [[prepare(joint, pair[1]) for pair in texts]]
        with self._tokenizing:
            encoded = self.tokenizer(
                *sides,
                truncation=True,
                max_length=length,
                add_special_tokens=special_tokens,
                return_attention_mask=False,
            )
        has_types = len(sides) == 2 and getattr(self.model.config, "type_vocab_size", 0) > 1
        types = encoded.get("token_type_ids") if has_types else None
        # Without special tokens an empty text has no token at all, and could not be scored.
        blank = [self.tokenizer.eos_token_id or 0]
        return [
            Tokens(
                np.array(ids or blank, np.int32), np.array(types[row], np.int8) if types else None
            )
            for row, ids in enumerate(encoded["input_ids"])
        ]
