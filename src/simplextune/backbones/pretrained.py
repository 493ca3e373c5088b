"""Call transformers' `from_pretrained` on a checkpoint: quietly, and offline where possible."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any

import transformers
from torch import nn
from transformers.utils import logging

from simplextune.backbone_spec import Checkpoint
from simplextune.backbones.checkpoints import cached_folder, fetch

# transformers treats any failed request for a file as "the file does not exist", so we download
# these ourselves first. tokenizer.json comes last: once it is cached the tokenizer loads offline,
# and any file still missing would never be fetched.
_MODEL_FILES = ("generation_config.json", "model.safetensors")
_TOKENIZER_FILES = (
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "tokenizer.json",
)
# While it builds a model, transformers swaps some of its own and torch's functions. Two builds
# that overlap would leave them swapped for good, and no later model would tie its weights.
_BUILDING = threading.Lock()


def load_config(checkpoint: Checkpoint) -> Any:
    return _load(transformers.AutoConfig.from_pretrained, checkpoint, ())


def load_model(loader: Any, checkpoint: Checkpoint, **options: Any) -> tuple[Any, dict[str, Any]]:
    """A model, with transformers' report of its missing and mismatched weights."""

    def build(name: str, **options: Any) -> Any:
        with _BUILDING:
            return loader.from_pretrained(name, output_loading_info=True, **options)

    model, report = _load(build, checkpoint, _MODEL_FILES, **options)
    model.name_or_path = model.config.name_or_path = checkpoint.id
    if checkpoint.is_local:
        # The weights are memory-mapped, and Windows cannot rename a folder with a mapped file.
        for tensor in chain(model.parameters(), model.buffers()):
            tensor.data = tensor.data.clone()
    return model, report


def load_tokenizer(checkpoint: Checkpoint) -> Any:
    """The checkpoint's tokenizer. Raises `ValueError` if it has none."""
    return _load(_tokenizer, checkpoint, _TOKENIZER_FILES)


def remove_lm_head(model: Any) -> nn.Linear:
    """Remove and return a masked language model's output layer. It then outputs hidden states."""
    lm_head = model.get_output_embeddings()
    path = next(path for path, module in model.named_modules() if module is lm_head)
    model.set_submodule(path, nn.Identity())
    return lm_head


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide transformers' report on the heads that we leave out, and its progress bars."""
    level = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(hook)
        logging.set_verbosity(level)


def _load(load: Callable, checkpoint: Checkpoint, files: tuple[str, ...], **options: Any) -> Any:
    """Try the cache first, so that a cached backbone causes no request."""
    options["trust_remote_code"] = False
    if not checkpoint.is_local:
        # By its folder, since by its name even `local_files_only` lets huggingface_hub's telemetry
        # ask the Hub for a list.
        if folder := cached_folder(checkpoint):
            with suppress(OSError, ValueError):
                return load(str(folder), local_files_only=True, **options)
        options["revision"] = checkpoint.revision
        for name in files:
            fetch(checkpoint, name)
    return load(checkpoint.id, **options)


def _tokenizer(name: str, **options: Any) -> Any:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
    # Without its files a tokenizer still loads, and reads every word as unknown.
    if tokenizer.vocab_size <= len(tokenizer.all_special_tokens) + 1:
        raise ValueError("it has no tokenizer files.")
    return tokenizer
