"""A classifier or a regressor on padded batches, with nothing in it that depends on the data."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from simplextune.backbones.pretrained import remove_lm_head
from simplextune.training.heads import Head


class Scorer(nn.Module):
    """From token ids, padded on the right, to scores. It takes over the stock model it is given.

    Where the head compares two texts, rows 2i and 2i + 1 are pair i.
    """

    def __init__(self, model: Any, head: Head, scores_of: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.model, self.head, self.scores_of = model, head, scores_of
        if getattr(model, "pooler", None) is not None:
            model.pooler = None  # the head has its own
        if head.settings.pooling == "mask":
            remove_lm_head(model)
        self.options = _without_cache(model)
        self.eval()

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None
    ) -> Tensor:
        # A text of no tokens is read as one padding token.
        real = (attention_mask != 0) | (torch.arange(input_ids.shape[1]) == 0)
        types = {} if token_type_ids is None else {"token_type_ids": token_type_ids}
        with _FreeBatch():
            states = self.model(input_ids, attention_mask=real.long(), **types, **self.options)[0]
        embeddings = self.head.embed(states, input_ids, real)
        return self.scores_of(self.head.features(embeddings)).float()


class Logits(nn.Module):
    """Someone's own sequence classifier, with one tensor as its output."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model, self.options = model, _without_cache(model)
        self.eval()

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None
    ) -> Tensor:
        types = {} if token_type_ids is None else {"token_type_ids": token_type_ids}
        with _FreeBatch():
            return self.model(input_ids, attention_mask=attention_mask, **types, **self.options)[0]


class _FreeBatch(TorchFunctionMode):
    """Keeps `len(states)` in our attention and parts from fixing a traced graph's batch size.

    That number only says how many points to draw, and the centroid's one serves every row.
    """

    def __torch_function__(
        self, function: Callable, types: Any, args: Any = (), kwargs: dict | None = None
    ) -> Any:
        is_states = function is Tensor.__len__ and args[0].ndim >= 3
        if is_states and isinstance(args[0].shape[0], torch.SymInt):
            return 1
        return function(*args, **kwargs or {})


def _without_cache(model: Any) -> dict[str, bool]:
    return {"use_cache": False} if hasattr(model.config, "use_cache") else {}
