"""Models on padded batches that never branch on the data, so that they can be traced."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from simplextune.backbones.pretrained import remove_lm_head
from simplextune.training.heads import Head, features_of, without_coverage

_ACTIVATIONS = {"softmax": nn.Softmax(dim=-1), "sigmoid": nn.Sigmoid(), None: nn.Identity()}


class FirstOutput(nn.Module):
    """A stock model that returns one tensor: its logits, or its last hidden states."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.options = {"use_cache": False} if hasattr(model.config, "use_cache") else {}
        self.eval()

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None
    ) -> Tensor:
        types = {} if token_type_ids is None else {"token_type_ids": token_type_ids}
        with _DynamicBatch():
            return self.model(input_ids, attention_mask=attention_mask, **types, **self.options)[0]


class Scorer(FirstOutput):
    """Maps token ids, padded on the right, to scores and embeddings. It modifies the stock model.

    `head` pools and makes the features. `tensors` are those of head.safetensors.
    """

    def __init__(
        self, model: Any, head: Head, tensors: dict[str, Tensor], activation: str | None
    ) -> None:
        super().__init__(model)
        self.head, self.tensors, self.activation = head, tensors, _ACTIVATIONS[activation]
        if getattr(model, "pooler", None) is not None:
            model.pooler = None  # the head has its own
        if head.settings.pooling == "mask":
            remove_lm_head(model)
        self.eval()

    def forward(  # type: ignore[override]
        self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        # A text of no tokens is read as one padding token.
        real = (attention_mask != 0) | (torch.arange(input_ids.shape[1]) == 0)
        states = super().forward(input_ids, real.long(), token_type_ids)
        tensors, embeddings = self.tensors, self.head.embed(states, input_ids, real)
        x = features_of(self.head.settings, embeddings, tensors["centre"])
        if self.head.settings.hidden:
            x = functional.linear(x, tensors["hidden_weight"], tensors["hidden_bias"]).tanh()
        scores = self.activation(functional.linear(x, tensors["weight"], tensors["bias"]))
        return scores, without_coverage(self.head.settings, embeddings)


class _DynamicBatch(TorchFunctionMode):
    """Keeps `len(states)` in our attention and adapters from fixing a traced graph's batch size.

    That number only says how many points to sample, and the centroid is the same for every row.
    """

    def __torch_function__(
        self, function: Callable, types: Any, args: Any = (), kwargs: dict | None = None
    ) -> Any:
        is_states = function is Tensor.__len__ and args[0].ndim >= 3
        if is_states and isinstance(args[0].shape[0], torch.SymInt):
            return 1
        return function(*args, **kwargs or {})
