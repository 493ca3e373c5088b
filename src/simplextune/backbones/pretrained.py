"""Call transformers' `from_pretrained` on a checkpoint: quietly, and offline where possible."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any

import transformers
from torch import nn
from transformers.utils import logging

from simplextune.backbone_spec import Checkpoint
from simplextune.backbones.checkpoints import fetch

# transformers takes any failed request for one of these to mean that there is no such file.
# The vocabulary comes last: once it is cached, the Hub is not asked again.
_OPTIONAL_TOKENIZER_FILES = (
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "tokenizer.json",
)


def from_pretrained(loader: Any, checkpoint: Checkpoint, **options: Any) -> Any:
    """Load a config or a model. Cached files are tried first, so that no network is waited for."""
    with suppress(*(() if checkpoint.is_local else (OSError, ValueError))):
        return _load(loader, checkpoint, local_files_only=True, **options)
    return _load(loader, checkpoint, **options)


def load_model(loader: Any, checkpoint: Checkpoint, **options: Any) -> tuple[Any, dict[str, Any]]:
    """A model, with transformers' report of its missing and mismatched weights."""
    model, report = from_pretrained(loader, checkpoint, output_loading_info=True, **options)
    if checkpoint.is_local:
        # The weights are memory-mapped, and Windows cannot rename a folder with a mapped file.
        for tensor in chain(model.parameters(), model.buffers()):
            tensor.data = tensor.data.clone()
    return model, report


def load_tokenizer(checkpoint: Checkpoint) -> Any:
    """The checkpoint's tokenizer. Raises `ValueError` if it has none."""
    with suppress(*(() if checkpoint.is_local else (OSError, ValueError))):
        return _with_vocabulary(checkpoint, local_files_only=True)
    for name in _OPTIONAL_TOKENIZER_FILES:
        fetch(checkpoint, name)
    return _with_vocabulary(checkpoint)


def remove_lm_head(model: Any) -> nn.Linear:
    """Remove and return a masked language model's last layer. The model then gives its input."""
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


def _load(loader: Any, checkpoint: Checkpoint, **options: Any) -> Any:
    if not checkpoint.is_local:
        options["revision"] = checkpoint.revision
    return loader.from_pretrained(checkpoint.id, trust_remote_code=False, **options)


def _with_vocabulary(checkpoint: Checkpoint, **options: Any) -> Any:
    tokenizer = _load(transformers.AutoTokenizer, checkpoint, **options)
    # Without its files a tokenizer still loads, and reads every word as unknown.
    if tokenizer.vocab_size <= len(tokenizer.all_special_tokens) + 1:
        raise ValueError("it has no tokenizer files.")
    return tokenizer
