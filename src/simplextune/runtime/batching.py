"""From texts to the batches that an exported graph reads."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from tokenizers import Tokenizer

from simplextune.tasks.manifest import SavedRecipe
from simplextune.tasks.pieces import split_tokens
from simplextune.tasks.texts import Text, TextFormat, cleaned

# A batch of about this many tokens keeps its activations in the processor's cache.
TOKENS_PER_BATCH = 256


@dataclass
class Tokenized:
    """The tokens of some inputs, and for each input whether it was truncated.

    A row is one input, or two for a pair that is compared. `owners` has the text of each row: a
    long text has a row for each of its pieces.
    """

    ids: list[list[int]]
    type_ids: list[list[int]]
    truncated: np.ndarray
    owners: np.ndarray


class Batcher:
    """Tokenises rows as the estimator does, and groups them. Threads may share one.

    Only rows of the same length share a batch. No time then goes into padding, and the arithmetic
    on a row does not depend on its neighbours, which int8's rounding would make visible.
    """

    def __init__(self, tokenizer: Tokenizer, metadata: dict[str, Any], recipe: SavedRecipe) -> None:
        self.tokenizer, self.padding = tokenizer, cast(dict, tokenizer.padding)["pad_id"]
        tokenizer.no_padding()
        self.tokens_per_batch = TOKENS_PER_BATCH
        # The two texts of a pair are two inputs if the head compares their embeddings.
        self.inputs_per_row = 2 if metadata["compare"] else 1
        self.recipe, self.limit = recipe, max(recipe.read_length or 0, recipe.max_length)
        self.format = TextFormat(
            metadata["prompts"], metadata["lower_case"], not metadata["compare"], self.limit
        )
        if recipe.read_length:
            side = cast(dict, tokenizer.truncation)["direction"]
            tokenizer.enable_truncation(self.limit, direction=side)
            self.frame = tokenizer.encode(self.format.inputs([""])[0]).ids

    def tokenize(self, texts: Sequence[Text]) -> Tokenized:
        texts = cleaned(texts) if self.recipe.clean_texts else texts
        encoded = self.tokenizer.encode_batch_fast(self.format.inputs(texts))
        truncated = np.array([bool(each.overflowing) for each in encoded])
        owners = np.arange(len(texts))
        if not self.recipe.read_length:
            ids, types = [x.ids for x in encoded], [x.type_ids for x in encoded]
            return Tokenized(ids, types, truncated, owners)
        pieces = [split_tokens(x.ids, self.frame, self.recipe.max_length) for x in encoded]
        ids = [piece for text in pieces for piece in text]
        owners = owners.repeat(list(map(len, pieces)))
        return Tokenized(ids, [[0] * len(piece) for piece in ids], truncated, owners)

    def batches(self, tokens: Tokenized) -> Iterator[tuple[list[int], dict[str, np.ndarray]]]:
        """The indices of each batch's rows, and the graph's inputs for them."""
        step, by_length = self.inputs_per_row, defaultdict(list)
        for row, start in enumerate(range(0, len(tokens.ids), step)):
            by_length[max(1, *map(len, tokens.ids[start : start + step]))].append(row)
        for length, rows in sorted(by_length.items(), reverse=True):
            # Equal parts, since a small remainder would read all the weights for few tokens.
            parts = round(len(rows) * length * step / self.tokens_per_batch)
            parts = min(max(parts, 1), len(rows))
            for some in (rows[part::parts] for part in range(parts)):
                indices = [row * step + side for row in some for side in range(step)]
                yield some, self.inputs(tokens, indices, length)

    def inputs(self, tokens: Tokenized, indices: list[int], length: int) -> dict[str, np.ndarray]:
        """The graph's inputs for some of the token lists, padded to `length`."""
        ids = np.full((len(indices), length), self.padding, np.int64)
        mask, types = np.zeros_like(ids), np.zeros_like(ids)
        for place, index in enumerate(indices):
            real = np.s_[place, : len(tokens.ids[index])]
            ids[real], mask[real], types[real] = tokens.ids[index], 1, tokens.type_ids[index]
        return {"input_ids": ids, "attention_mask": mask, "token_type_ids": types}
