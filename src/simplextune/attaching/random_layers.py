"""Find the parameters that a model's checkpoint did not supply.

They get new random values at each load, so they must be saved with an adapter trained beside them.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import try_to_load_from_cache
from torch import nn
from transformers import PreTrainedModel


def random_parameters(model: nn.Module) -> tuple[list[str], list[str]]:
    """The names of the parameters that are certainly random, and of those that may be.

    Both lists are empty unless transformers loaded the model, or a part of it, from a checkpoint.
    """
    loaded: set[int] = set()
    missing: set[int] = set()
    seen: set[nn.Module] = set()
    for module in model.modules():
        if module in seen or not (isinstance(module, PreTrainedModel) and module.name_or_path):
            continue
        seen.update(module.modules())
        parameters = {id(each): each for each in module.parameters()}
        # from_pretrained marks each parameter that it loads. A deep copy loses the marks.
        marked = {key for key, each in parameters.items() if hasattr(each, "_is_hf_initialized")}
        grown = _grown_tables(module)
        loaded |= (marked or _usually_loaded(module)) - grown
        missing |= grown | (parameters.keys() - marked if marked else set())
    others = {
        name: id(each)
        for name, each in model.named_parameters()
        if seen and id(each) not in loaded and not each.is_meta
    }
    certain = [name for name, key in others.items() if key in missing]
    return certain, [name for name, key in others.items() if key not in missing]


def _ids(*modules: Any) -> set[int]:
    return {id(x) for each in modules if isinstance(each, nn.Module) for x in each.parameters()}


def _usually_loaded(model: Any) -> set[int]:
    """The `id` of each parameter of the base model and the LM head, except the pooler's."""
    base = model.base_model
    return _ids(base, model.get_output_embeddings()) - _ids(getattr(base, "pooler", None))


def _grown_tables(model: Any) -> set[int]:
    """The `id`s of the embedding parameters, if the vocabulary has grown since loading.

    Their new rows are random, although transformers still marks the parameters as loaded.
    """
    tokens, name = getattr(model.config, "vocab_size", None), model.name_or_path
    with suppress(OSError, ValueError, KeyError, TypeError, NotImplementedError):
        config: Any = Path(name, "config.json")
        if not config.is_file():
            config = try_to_load_from_cache(name, "config.json")
        if tokens > json.loads(Path(config).read_bytes())["vocab_size"]:
            return _ids(model.get_input_embeddings(), model.get_output_embeddings())
    return set()
