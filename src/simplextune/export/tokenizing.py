"""An estimator's way from texts to token ids, in a form that needs only `tokenizers`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from tokenizers import Tokenizer, processors

from simplextune.backbones.backbone import Backbone, Text
from simplextune.backbones.templates import _ids
from simplextune.tasks.manifest import Manifest
from simplextune.tasks.texts import SLOT


def leads(backbone: Backbone, manifest: Manifest) -> list[str]:
    """What is put before a text, or before each text of a pair, when it is tokenised."""
    assert manifest.readout is not None
    prompt, added = backbone.conventions.prompt, backbone.tokenizer.num_special_tokens_to_add
    if template := manifest.readout.template:
        spaces = {slot: space for space, slot in SLOT.findall(template)}
        return [spaces[slot] for slot in ("text", "text_pair") if slot in spaces]
    if not manifest.pairs:
        return [prompt]
    if manifest.readout.head.compare:
        return [prompt, prompt]
    return [prompt, "" if added(pair=True) > added(pair=False) else "\n"]


def serving_tokenizer(backbone: Backbone, max_length: int, template: str | None) -> Tokenizer:
    """A copy of the tokenizer that cuts, sets a text into its template, and pads on the right."""
    stock = backbone.tokenizer
    tokenizer = Tokenizer.from_str(stock.backend_tokenizer.to_str())
    if template is not None:
        tokenizer.post_processor = _around_texts(backbone, template)
    tokenizer.enable_truncation(max_length, direction=stock.truncation_side)
    # Where an empty text has no token at all, the estimator reads this one in its place.
    padding = stock.pad_token_id if stock.num_special_tokens_to_add() else None
    padding = (stock.eos_token_id or 0) if padding is None else padding
    tokenizer.enable_padding(pad_id=padding, pad_token=tokenizer.id_to_token(padding))
    return tokenizer


def encode(tokenizer: Tokenizer, side: dict[str, Any], texts: Sequence[Text]) -> dict[str, Any]:
    """Token ids, by the steps that the manual gives a server. `side` is the side file."""
    rows: list[Any] = []
    for text in texts:
        sides = zip(side["prompts"], [text] if isinstance(text, str) else text, strict=True)
        row = [(lead + x).lower() if side["lower_case"] else lead + x for lead, x in sides]
        rows += [tuple(row)] if side["pairs"] and not side["compare"] else row
    encoded = tokenizer.encode_batch(rows)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {
        name: np.array([getattr(each, field) for each in encoded], np.int64)
        for name, field in fields.items()
    }


def _around_texts(backbone: Backbone, template: str) -> processors.TemplateProcessing:
    """The template's words become special tokens, which truncation never cuts."""
    stock, parts = backbone.tokenizer, SLOT.split(template)  # words, space, slot, words...
    first, *_, last = stock("a")["input_ids"]
    slots = {"text": ["$A"], "text_pair": ["$B"], "mask": [stock.mask_token_id]}
    pieces: list[Any] = [first, *_ids(backbone, parts[0])]
    for slot, words in zip(parts[2::3], parts[3::3], strict=True):
        pieces += [*slots[slot], *_ids(backbone, words)]
    pieces.append(last)
    special = [(f"<{each}>", each) for each in sorted({*pieces} - {"$A", "$B"})]
    names = [each if isinstance(each, str) else f"<{each}>" for each in pieces]
    if "$B" in names:
        return processors.TemplateProcessing("$A", names, special)
    return processors.TemplateProcessing(names, None, special)
