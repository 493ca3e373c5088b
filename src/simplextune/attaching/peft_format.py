"""PEFT's saved adapters: its names for tensors, its layout of a prefix, and its options."""

import json
import re
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load
from torch import Tensor, nn

from simplextune.adapters.base import Adapter
from simplextune.adapters.lora import LoRA
from simplextune.adapters.prefix import Prefix
from simplextune.attaching.also_trained import is_within
from simplextune.attaching.saved import AdapterConfig, BackboneInfo
from simplextune.attaching.swaps import plain_name
from simplextune.backbones.families import find, key_shape, type_of
from simplextune.errors import SavedModelError
from simplextune.store import storage
from simplextune.store.files import StrPath, expand

CONFIG = storage.PEFT_CONFIG
WEIGHTS = "adapter_model.safetensors"

# PEFT's prefix to a module's path, by `peft_type`.
ROOTS = {"LORA": "base_model.model.", "PREFIX_TUNING": "base_model."}
# Its suffixes for A, (r, inputs), and for B, (outputs, r).
LINEAR_FACTORS = ("lora_A.weight", "lora_B.weight")
TABLE_FACTORS = ("lora_embedding_A", "lora_embedding_B")
PREFIX_KEY = "prompt_embeddings"
# PEFT passes a prefix as a key-value cache, which other encoders ignore and T5 reads differently.
PREFIX_MODEL_TYPES = (
    *("bert", "electra", "roberta", "xlm-roberta", "camembert"),
    *("gpt2", "llama", "mistral", "qwen2", "qwen3"),
)

# Options that we read, that the saved tensors imply, or that only matter with another option.
# Any other option must be off, so that one from a later version of PEFT is refused too.
_UNDERSTOOD = {
    *("peft_type", "peft_version", "task_type", "auto_mapping", "inference_mode"),
    *("base_model_name_or_path", "revision", "modules_to_save"),
    *("r", "lora_alpha", "lora_dropout", "use_rslora", "bias", "fan_in_fan_out"),
    *("target_modules", "exclude_modules", "layers_to_transform", "layers_pattern"),
    *("megatron_core", "qalora_group_size", "eva_config", "runtime_config"),
    *("num_virtual_tokens", "token_dim", "num_attention_heads", "num_layers"),
    *("num_transformer_submodules", "encoder_hidden_size", "prefix_projection", "init_weights"),
}
# Initialisations that leave the base weights unchanged, unlike PiSSA, OLoRA, CorDA, Astra, LoftQ
# and LoRA-GA.
_PLAIN_INITIALISATIONS = ("true", "gaussian", "orthogonal", "eva", "nora", "mica")
_WRITER_PAUSE = 0.25  # seconds


def prefix_from_peft(embeddings: Tensor, heads: int, size: int) -> Tensor:
    """PEFT's (length, features) as one vertex, (layers, 2, heads, length, head size)."""
    return embeddings.unflatten(1, (-1, 2, heads, size)).permute(1, 2, 3, 0, 4)


def window_conflict(model: Any) -> str | None:
    """Why PEFT's prefix differs from ours, if a layer of this model has a sliding window."""
    window = getattr(model.config, "sliding_window", None)
    layer_types = getattr(model.config, "layer_types", None) or ["sliding_attention"]
    if window is None or "sliding_attention" not in layer_types:
        return None
    return (
        f"This model has sliding_window={window}. PEFT's prefix slides out of that window, and "
        "simplextune's stays in view of every token."
    )


def is_peft_folder(path: StrPath) -> bool:
    """Whether PEFT saved an adapter in this folder."""
    return (expand(path) / CONFIG).is_file()


def read_peft(path: StrPath, model: nn.Module) -> tuple[AdapterConfig, dict[str, Tensor]]:
    """Read PEFT's adapter as a simplex of one vertex. Tensors get their names in `model`."""
    folder = expand(path)
    if not (folder / WEIGHTS).exists() and (folder / "adapter_model.bin").exists():
        raise SavedModelError(
            f"{folder} keeps its weights in a pickle, which could run code when read. "
            "Save it again from PEFT with safe_serialization=True."
        )
    before = _file_versions(folder)
    try:
        config = json.loads((folder / CONFIG).read_bytes())
        _check_options(folder, config)
        root = ROOTS[config["peft_type"]]
        saved = {
            _name_in_model(model, plain_name(key).removeprefix(root)): tensor
            for key, tensor in load((folder / WEIGHTS).read_bytes()).items()
            # With bias="all" PEFT also writes a head's bias under the names of its inner copies.
            if not re.search(r"\.(modules_to_save|original_module)\.", key)
        }
        take = _take_lora if config["peft_type"] == "LORA" else _take_prefix
        adapter, tensors = take(model, config, saved)
        origin = BackboneInfo(id=config.get("base_model_name_or_path") or None)
    except KeyError as error:
        raise storage.damaged(folder, f"{error} is missing") from None
    except (FileNotFoundError, SafetensorError, ValueError, TypeError, AttributeError) as error:
        time.sleep(_WRITER_PAUSE)  # PEFT writes in place, so a file may be half written
        if _file_versions(folder) != before:
            raise SavedModelError(
                f"{folder} is being saved by another program. Load it when that save has ended."
            ) from None
        raise storage.damaged(folder, f"it cannot be read ({error})") from None
    except OSError as error:  # no permission or no memory, which says nothing about the files
        raise SavedModelError(f"Cannot read {folder}: {error.strerror}.") from None
    known = model.state_dict().keys()
    # PEFT lists every name that a head may have, whether or not the model has it.
    heads = [each for each in config.get("modules_to_save") or [] if _any_within(known, [each])]
    whole, untied = _whole_tensors(model, heads, saved)
    others = [name for name in whole if name in known and not _any_within([name], heads)]
    return AdapterConfig([adapter], 1, heads + others, untied, origin), tensors | whole


def _file_versions(folder: Path) -> list[tuple[int, int]]:
    """The size and the time of the last change of each of PEFT's files that exists."""
    found = [path.stat() for path in (folder / CONFIG, folder / WEIGHTS) if path.exists()]
    return [(each.st_size, each.st_mtime_ns) for each in found]


def _any_within(names: Iterable[str], owners: list[str]) -> bool:
    return any(is_within(name, owner) for name in names for owner in owners)


def _check_options(folder: Path, config: dict[str, Any]) -> None:
    refused = {name: value for name, value in config.items() if value and name not in _UNDERSTOOD}
    if str(config.get("init_lora_weights")).lower() in _PLAIN_INITIALISATIONS:
        refused.pop("init_lora_weights", None)
    if config["peft_type"] not in ROOTS:
        refused = {"peft_type": config["peft_type"]}
    if refused:
        options = ", ".join(f"{name}={value!r}" for name, value in refused.items())
        raise SavedModelError(
            f"{folder} uses PEFT's {options}, which simplextune does not implement. "
            "Load this adapter with PEFT."
        )


def _name_in_model(model: nn.Module, key: str) -> str:
    """A tensor's name in `model`. An adapter of the base model also fits a model with a head."""
    key = key.replace(".base_layer.", ".")
    base = getattr(model, "base_model_prefix", "")
    first = key.partition(".")[0]
    is_bare = not hasattr(model, first) and hasattr(getattr(model, base, None), first)
    return f"{base}.{key}" if is_bare else key


def _take_lora(
    model: nn.Module, config: dict[str, Any], saved: dict[str, Tensor]
) -> tuple[Adapter, dict[str, Tensor]]:
    """Pop the factors from `saved`. The targets are read from their names, not the config."""
    paths, tensors = [], {}
    for down, up in (LINEAR_FACTORS, TABLE_FACTORS):
        for key in [key for key in saved if key.endswith(f".{down}")]:
            paths.append(path := key.removesuffix(f".{down}"))
            tensors[f"{path}.lora.down"] = saved.pop(key)[None]
            tensors[f"{path}.lora.up"] = saved.pop(f"{path}.{up}").transpose(0, 1)[None]
    paths += _missing_targets(model, config, paths)
    rank = config["r"]
    # Rank-stabilised LoRA scales by alpha / sqrt(r).
    alpha = config["lora_alpha"] * (rank**0.5 if config.get("use_rslora") else 1)
    adapter = LoRA(rank, alpha=alpha, targets=paths, dropout=config.get("lora_dropout", 0.0))
    return adapter.checked(), tensors


def _missing_targets(model: nn.Module, config: dict[str, Any], paths: list[str]) -> list[str]:
    """Layers that the config targets and the file lacks, as when the model has more blocks."""
    names = config.get("target_modules")
    narrowed = config.get("exclude_modules") or config.get("layers_to_transform") is not None
    if narrowed or not isinstance(names, list):
        return []
    patterns = {re.sub(r"\d+", "", path) for path in paths}
    found = find(model, "|".join(map(re.escape, names)))
    return [path for path in found if path not in paths and re.sub(r"\d+", "", path) in patterns]


def _take_prefix(
    model: nn.Module, config: dict[str, Any], saved: dict[str, Tensor]
) -> tuple[Adapter, dict[str, Tensor]]:
    """Pop the prefix from `saved`. PEFT saves the output of its MLP, where it has one."""
    if type_of(model) not in PREFIX_MODEL_TYPES:
        raise SavedModelError(
            f"PEFT's prefix on a {type_of(model)} model is not one that simplextune implements. "
            f"It reads those of: {', '.join(PREFIX_MODEL_TYPES)}."
        )
    if reason := window_conflict(model):
        raise SavedModelError(f"{reason} Load this adapter with PEFT.")
    embeddings, (heads, size) = saved.pop(PREFIX_KEY), key_shape(model)
    if config["num_attention_heads"] != heads or embeddings.shape[-1] % (2 * heads * size):
        raise SavedModelError(
            f"This prefix is another model's: this one has {heads} key heads of size {size}."
        )
    adapter = Prefix(config["num_virtual_tokens"], shift_positions=True, hidden_size=None)
    base = getattr(model, "base_model", model)
    path = next(path for path, module in model.named_modules() if module is base)
    name = f"{path}.prefix.vertices".lstrip(".")
    return adapter.checked(), {name: prefix_from_peft(embeddings, heads, size)[None]}


def _whole_tensors(
    model: nn.Module, modules_to_save: list[str], saved: dict[str, Tensor]
) -> tuple[dict[str, Tensor], list[str]]:
    """The heads, biases and embeddings that PEFT saved in full, and the names that it untied."""
    own = model.state_dict(keep_vars=True)
    # PEFT trains a copy of each of these modules, which unties it from other modules.
    copied = [name for name in saved if _any_within([name], modules_to_save)]
    names: dict[int, list[str]] = {}
    for name, tensor in own.items():
        names.setdefault(id(tensor), []).append(name)
    untied = [name for name in copied if name in own and len(names[id(own[name])]) > 1]
    whole = {}
    for name, tensor in saved.items():
        if name in copied or name not in own:
            whole[name] = tensor
        # PEFT also saves a frozen table that LoRA acts on. Skip it if it is unchanged.
        elif name.endswith("bias") or not torch.equal(tensor.to(own[name]), own[name]):
            whole[next(each for each in names[id(own[name])] if each not in untied)] = tensor
    return whole, untied
