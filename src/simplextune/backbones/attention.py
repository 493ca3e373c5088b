"""An attention function that keeps packed texts apart, and adds prefixes to keys and values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import sdpa_mask

from simplextune.backbones.context import ForwardContext
from simplextune.backbones.families import Family, find, matches
from simplextune.backbones.packing import PaddedGroup

NAME = "simplextune"


@dataclass
class Site:
    """What `attention` needs to know about one attention module. `Routing` stores it there."""

    context: ForwardContext
    # The indices in `context.packs` of the texts that the queries and the keys come from.
    query_pack: int
    key_pack: int
    causal: bool
    # Maps a batch size to keys and values of shape (rows or 1, heads, length, head size).
    prefix: Callable[[int], tuple[Tensor, Tensor]] | None = None


def attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    scaling: float | None = None,
    dropout: float = 0.0,
    position_bias: Tensor | None = None,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """Scaled dot-product attention, in the form that transformers' `AttentionInterface` calls.

    Inputs are (batch, heads, length, head size). The output is (batch, length, heads, head size).
    """
    # The implementation is set for a whole config, so a module without a `Site` may call it too.
    site = vars(module).get("simplex_site") or Site(ForwardContext(), 0, 0, causal=False)
    attend = partial(_attend, site.context, scaling or query.shape[-1] ** -0.5, dropout)
    if not site.context.packs:
        prefix = site.prefix(len(query)) if site.prefix else None
        return attend(query, key, value, prefix, attention_mask, position_bias).contiguous(), None
    if not (query.is_cpu and torch.is_autocast_enabled("cpu")):
        return _packed(site, attend, query, key, value, position_bias, sliding_window), None
    # On the CPU, attention's backward pass is several times slower in bfloat16 than in float32.
    with torch.autocast("cpu", enabled=False):
        query, key, value = query.float(), key.float(), value.float()
        return _packed(site, attend, query, key, value, position_bias, sliding_window), None


def _packed(
    site: Site,
    attend: Callable[..., Tensor],
    query: Tensor,
    key: Tensor,
    value: Tensor,
    position_bias: Tensor | None,
    sliding_window: int | None,
) -> Tensor:
    """Attention on packed texts, one group of similar lengths at a time."""
    pack = site.context.packs[site.query_pack]
    query_groups, key_groups = pack.groups, site.context.packs[site.key_pack].groups
    prefixes: list[Any] = [None] * len(query_groups)
    if site.prefix:
        sizes = [group.rows for group in query_groups]
        halves = (half.expand(pack.rows, -1, -1, -1) for half in site.prefix(pack.rows))
        prefixes = list(zip(*(half.split(sizes) for half in halves), strict=True))
    outputs = []
    for queries, keys, q, k, v, prefix in zip(
        query_groups,
        key_groups,
        _by_group(query, query_groups),
        _by_group(key, key_groups),
        _by_group(value, key_groups),
        prefixes,
        strict=True,
    ):
        mask = _group_mask(keys, site.causal, sliding_window, query.device)
        # A relative position bias depends only on distances, so its top-left block fits any length.
        bias = None if position_bias is None else position_bias[..., : q.shape[2], : k.shape[2]]
        outputs.append(queries.unpad(attend(q, k, v, prefix, mask, bias)))
    return torch.cat(outputs)[None]


def _by_group(states: Tensor, groups: list[PaddedGroup]) -> list[Tensor]:
    """Split packed (1, heads, tokens, head size) into padded (rows, heads, width, head size)."""
    pieces = states.squeeze(0).transpose(0, 1).split([group.tokens for group in groups])
    return [group.pad(piece).transpose(1, 2) for group, piece in zip(groups, pieces, strict=True)]


def _group_mask(
    keys: PaddedGroup, causal: bool, window: int | None, device: torch.device
) -> Tensor | None:
    """The attention mask of a group, or None if every query attends to every key."""
    mask = None if keys.real is None else keys.real[:, None, None, :]
    if causal or (window is not None and window < keys.width):
        positions = torch.arange(keys.width, device=device)
        distance = positions[:, None] - positions
        near = distance.abs() < (window or keys.width)
        near = (near & (distance >= 0) if causal else near)[None, None]
        mask = near if mask is None else mask & near
    return mask


def _attend(
    context: ForwardContext,
    scale: float,
    dropout: float,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    prefix: tuple[Tensor, Tensor] | None,
    mask: Tensor | None,
    bias: Tensor | None,
) -> Tensor:
    """softmax(Q [P_k; K]^T) [P_v; V] on a padded batch."""
    if mask is not None:
        if mask.dtype == torch.bool:
            # Not -inf: a padding token may see no key at all, and must not turn into NaN.
            masked = torch.finfo(query.dtype).min / 2
            mask = torch.zeros_like(mask, dtype=query.dtype).masked_fill(~mask, masked)
        bias = mask if bias is None else bias + mask
    if prefix is not None:
        key, value = (
            torch.cat([first.to(own.dtype).expand(own.shape[0], -1, -1, -1), own], dim=2)
            for first, own in zip(prefix, (key, value), strict=True)
        )
        if bias is not None:
            bias = functional.pad(bias, (prefix[0].shape[2], 0))  # every query sees the prefix
    if (repeats := query.shape[1] // key.shape[1]) > 1:
        key, value = (states.repeat_interleave(repeats, dim=1) for states in (key, value))
    if dropout and (query.is_cpu or query.is_mps):
        # Neither device has a fused kernel with dropout, and MPS raises an error if it is asked.
        scores = (query @ key.mT).mul_(scale)
        scores = scores if bias is None else scores.add_(bias)
        output = context.dropout(scores.softmax(dim=-1), dropout) @ value
    else:
        bias = None if bias is None else bias.to(query.dtype)
        output = functional.scaled_dot_product_attention(
            query, key, value, bias, dropout, scale=scale
        )
    return output.transpose(1, 2)


def _explicit_mask(*args: Any, **kwargs: Any) -> Tensor | None:
    """A padded batch's mask. It is always explicit, because a prefix shifts the causal diagonal."""
    return sdpa_mask(*args, **{**kwargs, "allow_is_causal_skip": False})


AttentionInterface.register(NAME, attention)
AttentionMaskInterface.register(NAME, _explicit_mask)


class InterfaceAttention(nn.Module):
    """Replaces an attention module that does not use `AttentionInterface` (MPNet's)."""

    def __init__(self, original: Any) -> None:
        super().__init__()
        self.q, self.k, self.v, self.o = original.q, original.k, original.v, original.o
        self.dropout = original.dropout
        self.heads = original.num_attention_heads
        self.train(original.training)

    def forward(
        self, states: Tensor, mask: Tensor | None = None, bias: Tensor | None = None, **_: Any
    ) -> tuple[Tensor, None]:
        query, key, value = (
            layer(states).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for layer in (self.q, self.k, self.v)
        )
        rate = self.dropout.p if self.training else 0.0
        output = attention(self, query, key, value, mask, dropout=rate, position_bias=bias)[0]
        return self.o(output.flatten(2)), None


def site_of(module: nn.Module) -> Site:
    """The `Site` that `Routing` gave to an attention module."""
    return vars(module)["simplex_site"]


class Routing:
    """Sends a model's attention through `attention`, until `undo` is called."""

    def __init__(self, model: nn.Module, family: Family, context: ForwardContext) -> None:
        self.model = model
        self.originals = find(model, family.attention)
        # T5 gives each of its stacks a config of its own.
        configs = [vars(each)["config"] for each in model.modules() if "config" in vars(each)]
        if family.replace_attention:
            configs = []  # the replacements call `attention` directly, and need the stock masks
        self.before = [(config, config._attn_implementation) for config in configs]
        for path, module in self.originals.items():
            if family.replace_attention:
                module = InterfaceAttention(module)
                model.set_submodule(path, module)
            decoder, cross = matches(family.decoder, path), matches(family.cross_attention, path)
            causal = not cross and (decoder or bool(getattr(module, "is_causal", family.causal)))
            vars(module)["simplex_site"] = Site(context, decoder, decoder and not cross, causal)
        for config in configs:
            config._attn_implementation = NAME

    def undo(self) -> None:
        for path, module in self.originals.items():
            module.train(self.model.get_submodule(path).training)
            vars(module).pop("simplex_site", None)
            self.model.set_submodule(path, module)
        for config, name in self.before:
            config._attn_implementation = name
