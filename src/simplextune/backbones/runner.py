"""A copy of a backbone that runs on packed tokens."""

import copy
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from simplextune.backbones.attention import Routing
from simplextune.backbones.context import ForwardContext
from simplextune.backbones.families import Family, block_layers, find
from simplextune.backbones.layers import (
    CachedBlocks,
    Dropout,
    FirstTokensOnly,
    PackedPositionBias,
    StateCache,
)
from simplextune.backbones.packing import Pack
from simplextune.backbones.precision import Precision


def share_weights(model: nn.Module) -> Any:
    """A deep copy of a model that shares its parameters."""
    copies: dict[int, Any] = {id(tensor): tensor for tensor in model.parameters()}
    # Each module has a dozen empty tables of hooks, which would take most of deepcopy's time.
    values = (value for module in model.modules() for value in vars(module).values())
    copies |= {id(x): OrderedDict() for x in values if type(x) is OrderedDict and not x}
    return copy.deepcopy(model, copies)


def first_position(model: Any, family: Family | None) -> int:
    """The position of a text's first token."""
    if family is None or not family.positions_follow_padding:
        return 0
    return model.base_model.embeddings.padding_idx + 1


def padded_inputs(pack: Pack, target: Pack | None = None) -> dict[str, Tensor]:
    """The arguments with which a stock model runs on a pack's texts, padded on the right."""
    inputs = {}
    for side, texts in (("", pack), ("decoder_", target)):
        if texts is not None:
            ids, real = texts.whole.pad(texts.ids), texts.whole.real
            inputs[f"{side}input_ids"] = ids
            inputs[f"{side}attention_mask"] = torch.ones_like(ids) if real is None else real.long()
    if pack.types is not None:
        inputs["token_type_ids"] = pack.whole.pad(pack.types)
    return inputs


class Runner(nn.Module):
    """Runs a copy of a transformers model on a `Pack`. Adapters go into `model`.

    With `family=None` the texts are padded instead, which is slower but works for any model.
    With `first_tokens_only`, the output may hold each text's first token and no others.
    With `precision`, its products are cheaper. With `cache`, its first blocks run once a text.
    """

    def __init__(
        self,
        stock: nn.Module,
        family: Family | None,
        first_tokens_only: bool = False,
        precision: Precision | None = None,
        cache: StateCache | None = None,
    ) -> None:
        super().__init__()
        self.model = share_weights(stock)
        self.family, self.precision = family, precision
        self.context = ForwardContext()
        for path, module in list(self.model.named_modules()):
            if type(module) is nn.Dropout:
                self.model.set_submodule(path, Dropout(module.p, self.context))
        for layer in block_layers(self.model).values():
            if precision and type(layer).__name__ in ("Linear", "Conv1D"):  # not a subclass
                layer.forward = partial(precision.linear, layer)
        if family is not None:
            self._prepare_for_packs(family, first_tokens_only)
        if family is not None and cache is not None:
            CachedBlocks(list(find(self.model, family.blocks).values()), cache, self.context)
        self.eval()

    def _prepare_for_packs(self, family: Family, first_tokens_only: bool) -> None:
        Routing(self.model, family, self.context)
        if name := family.relative_bias:
            for module in self.model.modules():
                if hasattr(module, name):
                    setattr(module, name, PackedPositionBias(getattr(module, name), self.context))
        if first_tokens_only and family.after_attention:
            *_, query = find(self.model, family.query).values()
            *_, after_attention = find(self.model, family.after_attention).values()
            FirstTokensOnly(query, after_attention, self.context)

    def forward(self, pack: Pack, target: Pack | None = None, **options: Any) -> Tensor:
        """The model's first output, (tokens, features): hidden states, or logits.

        An encoder-decoder reads `pack`, and gives an output for each token of `target`.
        """
        if self.precision is None:
            return self._run(pack, target, **options)
        with self.precision.scope():
            return self._run(pack, target, **options).float()

    def _run(self, pack: Pack, target: Pack | None, **options: Any) -> Tensor:
        if hasattr(self.model.config, "use_cache"):
            options["use_cache"] = False
        if self.family is None:
            self.context.batch_size = pack.rows
            output = self.model(**padded_inputs(pack, target), **options)[0]
            return (target or pack).whole.unpad(output)

        # transformers passes a 4D mask on unchanged, so it builds no (tokens, tokens) mask.
        no_mask = torch.ones(1, 1, 1, 1, dtype=torch.bool, device=pack.device)
        inputs = {"input_ids": pack.ids[None], "attention_mask": no_mask}
        if self.family.positions:
            inputs["position_ids"] = pack.positions[None] + first_position(self.model, self.family)
        if pack.types is not None:
            inputs["token_type_ids"] = pack.types[None]
        if target is not None:
            inputs |= {"decoder_input_ids": target.ids[None], "decoder_attention_mask": no_mask}
        with self._packed((pack,) if target is None else (pack, target)):
            return self.model(**inputs, **options)[0].squeeze(0)

    @contextmanager
    def _packed(self, packs: tuple[Pack, ...]) -> Iterator[None]:
        self.context.packs = packs
        try:
            yield
        finally:
            self.context.packs = ()
