"""Texts set into a sentence with a blank, for a masked language model to fill in."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from simplextune.backbones.backbone import Backbone, Text
from simplextune.backbones.packing import Tokens
from simplextune.errors import InputError
from simplextune.tasks.texts import SLOT


def fill_template(
    backbone: Backbone, template: str, texts: Sequence[Text], max_length: int
) -> tuple[list[Tokens], int]:
    """Tokenise texts inside a template, which is never cut. Also return how many texts were."""
    tokenizer = backbone.tokenizer
    parts = SLOT.split(template)  # words, space, slot, words, space, slot, words
    words = [_ids(backbone, each) for each in parts[::3]]
    first, *_, last = tokenizer("a")["input_ids"]
    words[0], words[-1] = [first, *words[0]], [*words[-1], last]
    room = max_length - sum(map(len, words)) - 1
    if room < 2:
        raise InputError(f"The template leaves no room for text in {max_length} tokens.")

    slots: list[list[np.ndarray]] = []
    for space, name in zip(parts[1::3], parts[2::3], strict=True):
        if name == "mask":
            slots.append([np.array([tokenizer.mask_token_id])] * len(texts))
            continue
        side = [space + (x if isinstance(x, str) else x[name == "text_pair"]) for x in texts]
        tokens = [text.ids for text in backbone.tokenize(side, room + 1, special_tokens=False)[0]]
        # A text that spells out the mask token must not open a second blank.
        slots.append([ids[ids != tokenizer.mask_token_id] for ids in tokens])

    filled, cut = [], 0
    for row in zip(*slots, strict=True):
        lengths = sorted(map(len, row))
        cut += sum(lengths) - 1 > room
        longest = room if len(row) == 2 else max(room // 2, room - lengths[1])
        pieces = [words[0]]
        for ids, after in zip(row, words[1:], strict=True):
            pieces += [ids[:longest].tolist(), after]
        filled.append(Tokens(np.array([token for piece in pieces for token in piece], np.int32)))
    return filled, cut


def word_map(backbone: Backbone, phrases: Sequence[str]) -> Tensor:
    """The language model's own output vector for each phrase: the mean over its tokens."""
    assert backbone.lm_head is not None
    ids = [_ids(backbone, f" {phrase}") or [0] for phrase in phrases]
    return torch.stack([backbone.lm_head.weight[row].float().mean(dim=0) for row in ids]).cpu()


def _ids(backbone: Backbone, text: str) -> list[int]:
    return backbone.tokenize([text], 512, special_tokens=False)[0][0].ids.tolist() if text else []
