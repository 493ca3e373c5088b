"""An estimator's tokenisation, in a form that needs only the `tokenizers` library."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from tokenizers import Tokenizer, processors

from simplextune.backbones.backbone import Backbone
from simplextune.backbones.templates import template_tokens
from simplextune.tasks.texts import SLOT, Text, TextFormat


def serving_tokenizer(backbone: Backbone, max_length: int, template: str | None) -> Tokenizer:
    """A copy of the tokenizer that truncates, applies the template, and pads on the right."""
    stock = backbone.tokenizer
    tokenizer = Tokenizer.from_str(stock.backend_tokenizer.to_str())
    if template is not None:
        tokenizer.post_processor = _template_processor(backbone, template)
    tokenizer.enable_truncation(max_length, direction=stock.truncation_side)
    # Where an empty text has no token at all, the estimator reads this one in its place.
    padding = stock.pad_token_id if stock.num_special_tokens_to_add() else None
    padding = (stock.eos_token_id or 0) if padding is None else padding
    tokenizer.enable_padding(pad_id=padding, pad_token=tokenizer.id_to_token(padding))
    return tokenizer


def encode(tokenizer: Tokenizer, metadata: dict[str, Any], texts: Sequence[Text]) -> dict[str, Any]:
    """An ONNX graph's inputs, from an export's tokenizer and the content of its export.json."""
    text_format = TextFormat(
        metadata["prompts"], metadata["lower_case"], not metadata["compare"], metadata["max_length"]
    )
    encoded = tokenizer.encode_batch(text_format.inputs(texts))
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {
        name: np.array([getattr(each, field) for each in encoded], np.int64)
        for name, field in fields.items()
    }


def _template_processor(backbone: Backbone, template: str) -> processors.TemplateProcessing:
    """The template's words become special tokens, which are never truncated."""
    slots = {"text": "$A", "text_pair": "$B", "mask": backbone.tokenizer.mask_token_id}
    before, *between = template_tokens(backbone, template)
    pieces: list[Any] = before
    for (_, slot), words in zip(SLOT.findall(template), between, strict=True):
        pieces += [slots[slot], *words]
    special = [(f"<{each}>", each) for each in sorted({*pieces} - {"$A", "$B"})]
    names = [each if isinstance(each, str) else f"<{each}>" for each in pieces]
    if "$B" in names:
        return processors.TemplateProcessing("$A", names, special)
    return processors.TemplateProcessing(names, None, special)
