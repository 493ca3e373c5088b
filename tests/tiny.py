"""Tiny random backbones of every family, and a toy task for them. Nothing here needs a network."""

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

SPECIAL = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]"]
TOPICS = {
    "fruit": ["apple", "pear", "plum", "grape", "melon"],
    "tools": ["hammer", "saw", "drill", "nail", "wrench"],
    "birds": ["crow", "owl", "wren", "gull", "finch"],
}
FILLER = ["the", "a", "is", "on", "and", "one", "big", "red", "old", "here"]
WORDS = [*SPECIAL, *TOPICS, *(word for words in TOPICS.values() for word in words), *FILLER]
POSITIONS = 40

# Wide weights make a small error in the maths a large one in the output.
_COMMON = {"vocab_size": len(WORDS), "pad_token_id": 1, "initializer_range": 0.2}
_BLOCKS = {
    **_COMMON,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": POSITIONS,
}
_ENDS = {"bos_token_id": 0, "eos_token_id": 2}
CONFIGS = {
    "bert": _BLOCKS,
    "roberta": {**_BLOCKS, "type_vocab_size": 1},
    "xlm-roberta": {**_BLOCKS, "type_vocab_size": 1},
    "distilbert": {
        **_COMMON,
        "dim": 32,
        "hidden_dim": 48,
        "n_layers": 2,
        "n_heads": 4,
        "max_position_embeddings": POSITIONS,
    },
    "electra": {**_BLOCKS, "embedding_size": 16},
    "mpnet": _BLOCKS,
    "modernbert": {
        **_BLOCKS,
        **_ENDS,
        "cls_token_id": 0,
        "sep_token_id": 2,
        "local_attention": 4,
        "global_attn_every_n_layers": 2,
    },
    "deberta-v2": {
        **_BLOCKS,
        "relative_attention": True,
        "pos_att_type": ["p2c", "c2p"],
        "pooler_hidden_size": 32,
    },
    "gpt2": {**_COMMON, **_ENDS, "n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": POSITIONS},
    "llama": {**_BLOCKS, **_ENDS, "num_key_value_heads": 2},
    "qwen2": {**_BLOCKS, **_ENDS, "num_key_value_heads": 2},
    "qwen3": {**_BLOCKS, **_ENDS, "num_key_value_heads": 2, "head_dim": 16},
    "t5": {
        "vocab_size": len(WORDS),
        "pad_token_id": 1,
        "eos_token_id": 2,
        "decoder_start_token_id": 1,
        "d_model": 32,
        "d_kv": 12,
        "d_ff": 48,
        "num_layers": 2,
        "num_heads": 4,
    },
    # Not in our table of families.
    "ernie": _BLOCKS,
}
PADDED_FAMILIES = ["deberta-v2", "ernie"]
FAMILIES = list(CONFIGS)
PREFIX_FAMILIES = [family for family in FAMILIES if family not in PADDED_FAMILIES]
CAUSAL_FAMILIES = ["gpt2", "llama", "qwen2", "qwen3"]
WRITING_FAMILIES = [*CAUSAL_FAMILIES, "t5"]


def model(family, auto=None, seed=0, **changes):
    """A random model in eval mode. By default: a language model if it can write, else bare."""
    config = transformers.AutoConfig.for_model(family, **{**CONFIGS[family], **changes})
    if auto is None and family in WRITING_FAMILIES:
        auto = getattr(transformers, f"AutoModelFor{'Seq2Seq' if family == 't5' else 'Causal'}LM")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        built = (auto or transformers.AutoModel).from_config(config)
        for name, parameter in built.named_parameters():
            if name.endswith("bias") or (family == "modernbert" and parameter.ndim == 2):
                torch.nn.init.normal_(parameter, std=0.2)
    return built.eval()


def tokenizer(family):
    """A word-level tokenizer. A causal model's pads on the left, and has no padding token."""
    words = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "[UNK]"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    options = {"unk_token": "[UNK]", "eos_token": "[SEP]"}
    if family in CAUSAL_FAMILIES:
        options["padding_side"] = "left"
    elif family == "t5":
        options["pad_token"] = "[PAD]"
        words.post_processor = processors.TemplateProcessing(
            "$A [SEP]", "$A [SEP] $B [SEP]", [("[SEP]", 2)]
        )
    else:
        options |= {f"{name.strip('[]').lower()}_token": name for name in SPECIAL}
        words.post_processor = processors.TemplateProcessing(
            "[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1", [("[CLS]", 0), ("[SEP]", 2)]
        )
        if family in ("bert", "electra", "ernie"):
            options["model_input_names"] = ["input_ids", "token_type_ids", "attention_mask"]
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words, **options)


def save(family, folder, **options):
    model(family, **options).save_pretrained(folder)
    tokenizer(family).save_pretrained(folder)
    return str(folder)


def task(rows=30, seed=0):
    """Texts of varied length, whose class is the topic of their nouns."""
    random = np.random.default_rng(seed)
    labels = [list(TOPICS)[row % len(TOPICS)] for row in range(rows)]
    texts = []
    for label in labels:
        words = [*random.choice(TOPICS[label], 3), *random.choice(FILLER, random.integers(0, 6))]
        texts.append(" ".join(random.permutation(words)))
    return texts, labels


def randomise(module, seed=0, std=0.2):
    """Move every trainable parameter off its start, where an adapter does nothing."""
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for parameter in module.parameters():
            if parameter.requires_grad:
                parameter.copy_(torch.randn(parameter.shape, generator=generator) * std)
    return module


# The oldest transformers that we support has only this method's earlier name.
if not hasattr(_base := transformers.PreTrainedModel, "activation_checkpointing_enable"):
    _base.activation_checkpointing_enable = _base.gradient_checkpointing_enable
