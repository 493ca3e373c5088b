"""Cloze templates: each text goes into a sentence with a mask token for the model to fill."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from simplextune.backbones.backbone import Backbone
from simplextune.backbones.packing import Tokens
from simplextune.errors import InputError
from simplextune.tasks.texts import SLOT, Text


def template_tokens(backbone: Backbone, template: str) -> list[list[int]]:
    """The template's token ids before, between and after its placeholders, with special tokens."""
    words = [_ids(backbone, each) for each in SLOT.split(template)[::3]]
    first, *_, last = backbone.tokenizer("a")["input_ids"]
    words[0], words[-1] = [first, *words[0]], [*words[-1], last]
    return words


def fill_template(
    backbone: Backbone, template: str, texts: Sequence[Text], max_length: int
) -> tuple[list[Tokens], int]:
    """Tokenise texts inside a template, and count the truncated ones. The template stays whole."""
    tokenizer, words = backbone.tokenizer, template_tokens(backbone, template)
    room = max_length - sum(map(len, words)) - 1
    if room < 2:
        raise InputError(f"The template leaves no room for text in {max_length} tokens.")

    slots: list[list[np.ndarray]] = []
    for space, name in SLOT.findall(template):
        if name == "mask":
            slots.append([np.array([tokenizer.mask_token_id])] * len(texts))
            continue
        side = [space + (x if isinstance(x, str) else x[name == "text_pair"]) for x in texts]
        tokens = [text.ids for text in backbone.tokenize(side, room + 1, special_tokens=False)[0]]
        # A text that spells out the mask token must not add a second mask.
        slots.append([ids[ids != tokenizer.mask_token_id] for ids in tokens])

    filled, truncated = [], 0
    for row in zip(*slots, strict=True):
        lengths = sorted(map(len, row))
        truncated += sum(lengths) - 1 > room
        longest = room if len(row) == 2 else max(room // 2, room - lengths[1])
        pieces = [words[0]]
        for ids, after in zip(row, words[1:], strict=True):
            pieces += [ids[:longest].tolist(), after]
        filled.append(Tokens(np.array([token for piece in pieces for token in piece], np.int32)))
    return filled, truncated


def label_word_vectors(backbone: Backbone, phrases: Sequence[str]) -> Tensor:
    """For each phrase, the mean of its tokens' rows in the masked-LM head, (phrases, width)."""
    assert backbone.lm_head is not None
    ids = [_ids(backbone, f" {phrase}") or [0] for phrase in phrases]
    return torch.stack([backbone.lm_head.weight[row].float().mean(dim=0) for row in ids]).cpu()


def _ids(backbone: Backbone, text: str) -> list[int]:
    return backbone.tokenize([text], 512, special_tokens=False)[0][0].ids.tolist() if text else []
