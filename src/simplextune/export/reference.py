"""The texts on which an export is compared with its model, and int8 is calibrated."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
from torch import Tensor

from simplextune.tasks.texts import Text

# Logits have a value for each token and each word of the vocabulary, so those texts are short.
LONGEST_FOR_LOGITS = 24

_SENTENCES = (
    "Thanks!",
    "My parcel has not arrived, and nobody answers the phone.",
    "How do I change the address on my account?",
    "The film was slow at first, but its last hour made up for that.",
    "Shares fell by 4% after the bank cut its forecast for the year.",
    "The page shows an error whenever I press Save.",
    "What a waste of money.",
    "She scored twice in the second half, and the home side won.",
    "Is this lamp safe to use outdoors?",
    "Please send me a copy of last month's invoice.",
    "Doctors advise rest and plenty of water.",
    "I would happily stay there again.",
)

# Other texts set int8's fixed scales, so that the check is made on texts that those never saw.
_CALIBRATION_SENTENCES = (
    "OK",
    "why?",
    "I can't log in!!! Reset link sent to j.doe@example.com, order #48213, 12/03/2021",
    "Who built the first bridge over the river, and in what year?",
    "Lovely staff and a spotless room, but the breakfast was awful :(",
    "LONDON (AP) -- Oil rose to $54.30 a barrel on Tuesday; talks with the union broke down.",
    "The patient's dose was halved to 2.5 mg, since the cells did not respond to the treatment.",
    "Die Lieferung kam zu spät. Je voudrais un remboursement. ¿Dónde está mi pedido?",
)
# Longer texts take more time, and have much the same ranges.
_LONGEST_FOR_CALIBRATION = 128


@dataclass
class ReferenceBatch:
    """A batch: its texts, its padded token ids, and the saved model's outputs."""

    texts: list[Text]
    inputs: dict[str, Tensor]
    expected: Tensor


def reference_texts(tokenizer: Any, longest: int, pairs: bool = False) -> list[list[Text]]:
    """Batches of 1, 2, 5 and 12 texts, from one token to more than `longest`."""
    random_text = _text_sampler(tokenizer, seed=0)
    batches: list[list[Any]] = [
        [random_text(1)],
        [random_text(3), random_text(longest + 8)],
        [random_text(tokens) for tokens in (9, 2, 14, 5, 6)],
        list(_SENTENCES),
    ]
    if not pairs:
        return batches
    seconds = cycle([random_text(2), random_text(1), random_text(3)])
    return [[(text, next(seconds)) for text in batch] for batch in batches]


def calibration_texts(tokenizer: Any, pairs: bool) -> list[Text]:
    """Texts of many kinds and lengths. A saved model holds none of the user's own."""
    random_text = _text_sampler(tokenizer, seed=1)
    texts: list[Any] = ["", *_CALIBRATION_SENTENCES, " ".join(_CALIBRATION_SENTENCES)]
    texts += [random_text(tokens) for tokens in (1, 2, 4, 8, 16, 32, 64, _LONGEST_FOR_CALIBRATION)]
    return list(zip(texts, reversed(texts), strict=True)) if pairs else texts


def _text_sampler(tokenizer: Any, seed: int) -> Callable[[int], str]:
    """Our sentences may be all unknown tokens to a tokenizer, so also sample its own vocabulary."""
    random = np.random.default_rng(seed)
    ordinary = np.setdiff1d(np.arange(tokenizer.vocab_size), tokenizer.all_special_ids)
    return lambda tokens: tokenizer.decode(random.choice(ordinary, tokens).tolist())
