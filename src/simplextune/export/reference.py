"""The texts on which an export is compared with its model."""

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


@dataclass
class ReferenceBatch:
    """A batch: its texts, its padded token ids, and the saved model's outputs."""

    texts: list[Text]
    inputs: dict[str, Tensor]
    expected: Tensor


def reference_texts(tokenizer: Any, longest: int, pairs: bool = False) -> list[list[Text]]:
    """Batches of 1, 2, 5 and 12 texts, from one token to more than `longest`."""
    random = np.random.default_rng(0)
    ordinary = np.setdiff1d(np.arange(tokenizer.vocab_size), tokenizer.all_special_ids)

    # Our sentences may be all unknown tokens to a tokenizer, so also sample its own vocabulary.
    def random_text(tokens: int) -> str:
        return tokenizer.decode(random.choice(ordinary, tokens).tolist())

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
