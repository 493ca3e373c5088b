"""Token-level similarity features for a pair of texts: each text's "coverage" by the other.

The two coverages are the recall and the precision of BERTScore (Zhang et al., 2020). Pooled
embeddings do not show which text contains the other, and a few rows are too few to learn that.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from simplextune.backbones.backbone import Backbone

COVERAGES = 2  # one for each text of a pair


@dataclass
class Aligner:
    """Computes each text's coverage: its tokens' mean cosine to their best match in the other text.

    Special tokens are left out. With `apart`, texts 2i and 2i + 1 are pair i. Otherwise each text
    holds a whole pair, with a separator token between.
    """

    apart: bool
    separator: int
    special_ids: list[int]

    @classmethod
    def of(cls, backbone: Backbone, apart: bool) -> "Aligner":
        tokenizer = backbone.tokenizer
        special_ids = set(tokenizer.all_special_ids) - {tokenizer.unk_token_id}
        separator = -1 if tokenizer.sep_token_id is None else tokenizer.sep_token_id
        return cls(apart, separator, sorted(special_ids))

    def __call__(self, states: Tensor, ids: Tensor, real: Tensor) -> Tensor:
        """Padded states (texts, length, width) to the coverage of each side, (pairs, 2)."""
        words = real & (ids[..., None] != ids.new_tensor([-1, *self.special_ids])).all(dim=-1)
        states = functional.normalize(states.float(), dim=-1)
        if self.apart:
            first, second = states.reshape(-1, 2, *states.shape[1:]).unbind(dim=1)
            in_first, in_second = words.reshape(-1, 2, words.shape[1]).unbind(dim=1)
        else:
            first = second = states
            later = ids.eq(self.separator).long().cumsum(dim=1) > 0
            in_first, in_second = words & ~later, words & later
        cosines = (first @ second.mT).relu() * (in_first[:, :, None] & in_second[:, None])
        sums = torch.stack([cosines.amax(dim=2).sum(dim=1), cosines.amax(dim=1).sum(dim=1)], dim=1)
        counts = torch.stack([in_first.float().sum(dim=1), in_second.float().sum(dim=1)], dim=1)
        return sums / counts.clamp_min(1)
