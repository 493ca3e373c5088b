"""The table of what differs between families of transformers."""

import re
from dataclasses import dataclass, replace

from torch import nn
from transformers.pytorch_utils import Conv1D

LINEAR_LAYERS = (nn.Linear, Conv1D)
QKV = ("query", "key", "value")
ROLES = (*QKV, "attention_output", "feed_forward", "embedding")


@dataclass(frozen=True)
class Family:
    """Where a family's layers are. Each pattern matches the end of a module's path."""

    query: str
    key: str
    value: str
    attention_output: str
    feed_forward: str
    # The modules that call the attention function. With None, packing and prefixes are off.
    attention: str | None
    # The module that is given token positions. None where positions are relative.
    positions: str | None = None
    # Positions count from the padding token's id plus one, not from zero.
    positions_follow_padding: bool = False
    # The method that builds a bias from relative positions.
    relative_bias: str | None = None
    # The attention modules do not use AttentionInterface, so ours take their place.
    replace_attention: bool = False
    # The module of a block after which tokens no longer interact. It takes (states, residual).
    after_attention: str | None = None
    # Where a bottleneck goes: the LayerNorm after the feed-forward block, or else that block.
    feed_forward_end: str | None = None
    # The repeated blocks, if each takes token states and returns nothing else.
    blocks: str | None = None
    # The layers of an encoder-decoder that are given the target's tokens.
    decoder: str | None = None
    cross_attention: str | None = None
    causal: bool = False

    @property
    def fused_qkv(self) -> bool:
        """Whether query, key and value are thirds of one matrix."""
        return self.query == self.key


BERT = Family(
    query=r"attention\.self\.query",
    key=r"attention\.self\.key",
    value=r"attention\.self\.value",
    attention_output=r"attention\.output\.dense",
    feed_forward=r"\d+\.(intermediate|output)\.dense",
    attention=r"attention\.self",
    positions=r"embeddings\.position_embeddings",
    after_attention=r"attention\.output",
    feed_forward_end=r"\d+\.output\.LayerNorm",
    blocks=r"encoder\.layer\.\d+",
)
ROBERTA = replace(BERT, positions_follow_padding=True)
DISTILBERT = Family(
    query=r"q_lin",
    key=r"k_lin",
    value=r"v_lin",
    attention_output=r"out_lin",
    feed_forward=r"ffn\.lin[12]",
    attention=r"\d+\.attention",
    positions=BERT.positions,
    feed_forward_end=r"output_layer_norm",
)
MPNET = Family(
    query=r"attn\.q",
    key=r"attn\.k",
    value=r"attn\.v",
    attention_output=r"attn\.o",
    feed_forward=BERT.feed_forward,
    attention=r"attention\.attn",
    positions=BERT.positions,
    positions_follow_padding=True,
    relative_bias="compute_position_bias",
    replace_attention=True,
    feed_forward_end=BERT.feed_forward_end,
)
MODERNBERT = Family(
    query=r"attn\.Wqkv",
    key=r"attn\.Wqkv",
    value=r"attn\.Wqkv",
    attention_output=r"attn\.Wo",
    feed_forward=r"mlp\.W[io]",
    attention=r"\d+\.attn",
    positions=r"rotary_emb",
    feed_forward_end=r"\d+\.mlp",
)
DEBERTA = Family(
    query=r"self\.query_proj",
    key=r"self\.key_proj",
    value=r"self\.value_proj",
    attention_output=BERT.attention_output,
    feed_forward=BERT.feed_forward,
    attention=None,
    feed_forward_end=BERT.feed_forward_end,
)
GPT2 = Family(
    query=r"attn\.c_attn",
    key=r"attn\.c_attn",
    value=r"attn\.c_attn",
    attention_output=r"attn\.c_proj",
    feed_forward=r"mlp\.c_(fc|proj)",
    attention=r"\d+\.attn",
    positions=r"wpe",
    causal=True,
    feed_forward_end=r"\d+\.mlp",
)
LLAMA = Family(
    query=r"q_proj",
    key=r"k_proj",
    value=r"v_proj",
    attention_output=r"(o|out)_proj",
    feed_forward=r"(gate|up|down)_proj|fc[12]",
    attention=r"\d+\.self_attn",
    positions=r"rotary_emb",
    causal=True,
    feed_forward_end=r"\d+\.mlp",
)
T5 = Family(
    query=r"\w+Attention\.q",
    key=r"\w+Attention\.k",
    value=r"\w+Attention\.v",
    attention_output=r"\w+Attention\.o",
    feed_forward=r"DenseReluDense\.w(i|i_0|i_1|o)",
    attention=r"(Self|EncDec)Attention",
    relative_bias="compute_bias",
    decoder=r"decoder\.(?!.*EncDecAttention\.[kv]$).*",
    cross_attention=r"EncDecAttention",
    feed_forward_end=r"DenseReluDense",
)

FAMILIES = {
    "bert": BERT,
    "electra": BERT,
    "roberta": ROBERTA,
    "xlm-roberta": ROBERTA,
    "camembert": ROBERTA,
    "distilbert": DISTILBERT,
    "mpnet": MPNET,
    "modernbert": MODERNBERT,
    "deberta-v2": DEBERTA,
    "gpt2": GPT2,
    "llama": LLAMA,
    "mistral": LLAMA,
    "qwen2": LLAMA,
    "qwen3": LLAMA,
    "t5": T5,
}


def matches(pattern: str | None, path: str) -> bool:
    """Whether a regular expression matches the last whole components of a module's dotted path."""
    return pattern is not None and re.search(rf"(^|\.)({pattern})$", path) is not None


def find(model: nn.Module, pattern: str | None) -> dict[str, nn.Module]:
    """The modules that match a pattern, by path, in the model's order."""
    return {path: module for path, module in model.named_modules() if matches(pattern, path)}


def type_of(model: nn.Module) -> str:
    """A model's `model_type`, or else its class's name, for messages."""
    return getattr(getattr(model, "config", None), "model_type", None) or type(model).__name__


def family_of(model: nn.Module) -> Family | None:
    """The model's entry in `FAMILIES`.

    For a model that is not listed, this is a `Family` with only the layer patterns of the first
    family that matches its query and value layers, or None if none matches. Such a model runs on
    padded batches and does not support a prefix.
    """
    if type_of(model) in FAMILIES:
        return FAMILIES[type_of(model)]
    for family in FAMILIES.values():
        # Skip families with a fused qkv matrix: another model may order its parts differently.
        if not family.fused_qkv and find(model, family.query) and find(model, family.value):
            return Family(**{role: getattr(family, role) for role in ROLES[:-1]}, attention=None)
    return None


def block_layers(model: nn.Module) -> dict[str, nn.Module]:
    """Every linear layer of the repeated blocks, or of the whole model where it has none."""
    layers = {
        path: module for path, module in model.named_modules() if isinstance(module, LINEAR_LAYERS)
    }
    if not hasattr(model, "config"):
        return layers
    in_blocks = {path: layer for path, layer in layers.items() if block_of(path) >= 0}
    return in_blocks or layers


def block_of(path: str) -> int:
    """The index of the repeated block that holds the module at `path`, or -1 if none does."""
    found = re.search(r"\.(\d+)\.", f".{path}")
    return int(found[1]) if found else -1


def count_blocks(model: nn.Module) -> int:
    """The number of repeated blocks."""
    return 1 + max(map(block_of, block_layers(model)), default=-1)


def features_of(layer: nn.Module) -> tuple[int, int]:
    """(inputs, outputs) of a linear layer or an embedding table."""
    rows, columns = layer.get_parameter("weight").shape
    return (columns, rows) if isinstance(layer, nn.Linear) else (rows, columns)


def key_shape(model: nn.Module) -> tuple[int, int]:
    """(heads, head size) of the keys and values, which may have fewer heads than the queries."""
    config = getattr(model, "config")  # noqa: B009
    heads = config.num_attention_heads
    size = getattr(config, "head_dim", None) or getattr(config, "d_kv", None)
    key_heads = getattr(config, "num_key_value_heads", None) or heads
    return key_heads, size or config.hidden_size // heads
