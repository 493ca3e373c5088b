"""Load a checkpoint as a frozen backbone, or say in one message why that cannot be done."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
import transformers
from transformers.utils import logging

from simplextune.backbone_spec import Checkpoint, Conventions
from simplextune.backbones.backbone import Backbone, Purpose
from simplextune.backbones.conventions import read_conventions
from simplextune.errors import BackboneError, InputError

_FOR_TEMPLATES = "A template needs a masked language model, such as FacebookAI/roberta-base."
_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}


def resolve_device(device: str | torch.device | None) -> torch.device:
    """The device asked for. By default CUDA or MPS where present, else the CPU."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if device is None:
        device = accelerator if accelerator and accelerator.type in ("cuda", "mps") else "cpu"
    try:
        probe = torch.empty(1, device=device)
        probe.cpu()  # "meta" makes tensors, but holds no numbers
        return probe.device
    except (RuntimeError, AssertionError, TypeError, ImportError):
        here = "cpu" if accelerator is None else f"cpu or {accelerator.type}"
        raise InputError(f'This machine has no device "{device}". Use {here}.') from None


def resolve_dtype(dtype: str | torch.dtype | None) -> torch.dtype:
    """The backbone's precision: float32 unless asked otherwise, whatever the checkpoint holds."""
    name = str(dtype or "float32").removeprefix("torch.")
    if name not in _DTYPES:
        raise InputError(f"dtype={dtype!r} is not allowed. Use {' or '.join(_DTYPES)}.")
    return _DTYPES[name]


def suits(
    backbone: Backbone, device: str | torch.device | None, dtype: str | torch.dtype | None
) -> bool:
    """Whether a loaded backbone has the device and the precision asked for, if any were."""
    on_device = device is None or resolve_device(device) == backbone.device
    return on_device and (dtype is None or resolve_dtype(dtype) == backbone.model.dtype)


def load_backbone(
    checkpoint: Checkpoint,
    device: str | torch.device | None = None,
    dtype: str | torch.dtype | None = None,
    purpose: Purpose = "encode",
    conventions: Conventions | None = None,
) -> Backbone:
    """Load and freeze a model. A saved model passes the `conventions` that it was trained with."""
    device, dtype = resolve_device(device), resolve_dtype(dtype)
    try:
        # Weights that a checkpoint lacks are drawn from the global generator.
        with _quietly(), torch.random.fork_rng(devices=[]):
            config = _pretrained(transformers.AutoConfig, checkpoint)
            loader = _model_class(config, purpose)
            model, report = _pretrained(loader, checkpoint, dtype=dtype, output_loading_info=True)
            tokenizer = _tokenizer(checkpoint)
        if conventions is None:
            conventions = read_conventions(checkpoint) if purpose == "encode" else Conventions()
    except Exception as error:  # for a broken file the libraries raise any type, even the bare one
        reason = re.sub(r":\s*\n\s*", ": ", str(error).strip()).partition("\n")[0] or repr(error)
        raise BackboneError(f'The backbone "{checkpoint.id}" cannot be loaded: {reason}') from error

    missing = sorted(report["missing_keys"])
    if lacking := [name for name in missing if not name.startswith("pooler.")]:
        raise BackboneError(
            f'The backbone "{checkpoint.id}" lacks {len(lacking)} weights of a '
            f"{type(model).__name__}, such as {lacking[0]}. "
            + (_FOR_TEMPLATES if purpose == "fill" else "Choose another backbone.")
        )
    model.requires_grad_(False).eval().to(device)
    pooler = getattr(model, "pooler", None)
    if pooler is not None:
        model.pooler = None
    usable = hasattr(pooler, "dense") and not missing  # a random pooler differs at each load
    words = _take_words(model) if purpose == "fill" else None
    return Backbone(
        checkpoint, model, tokenizer, conventions, purpose, pooler if usable else None, words
    )


def _take_words(model: Any) -> Any:
    """Take the last layer out of a masked language model, which then gives that layer's input."""
    words = model.get_output_embeddings()
    path = next(path for path, module in model.named_modules() if module is words)
    model.set_submodule(path, torch.nn.Identity())
    return words


def _model_class(config: Any, purpose: Purpose) -> Any:
    kind = type(config)
    if purpose == "generate":
        if kind in transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING:
            return transformers.AutoModelForSeq2SeqLM
        is_encoder = kind in transformers.MODEL_FOR_MASKED_LM_MAPPING
        if kind in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and not is_encoder:
            return transformers.AutoModelForCausalLM
        raise ValueError(f"a {config.model_type} model does not write text. Try gpt2 or t5-small.")
    if purpose == "fill":
        if kind in transformers.MODEL_FOR_MASKED_LM_MAPPING and not config.is_encoder_decoder:
            return transformers.AutoModelForMaskedLM
        raise ValueError(f"a {config.model_type} model fills no blanks. {_FOR_TEMPLATES}")
    if kind in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING:
        return transformers.AutoModelForTextEncoding  # of T5, the encoder alone
    if config.is_encoder_decoder or not hasattr(config, "vocab_size"):
        raise ValueError(f"a {config.model_type} model is not a text encoder that we can use.")
    return transformers.AutoModel


def _pretrained(loader: Any, checkpoint: Checkpoint, cached: bool = True, **options: Any) -> Any:
    """Load from this machine if the files are here, so that no network is waited for."""
    options["trust_remote_code"] = False
    if checkpoint.is_local:
        return loader.from_pretrained(checkpoint.id, **options)
    options["revision"] = checkpoint.revision
    if cached:
        with suppress(OSError, ValueError):
            return loader.from_pretrained(checkpoint.id, local_files_only=True, **options)
    return loader.from_pretrained(checkpoint.id, **options)


def _tokenizer(checkpoint: Checkpoint) -> Any:
    for cached in (True, False):
        tokenizer = _pretrained(transformers.AutoTokenizer, checkpoint, cached)
        # Without its files a tokenizer still loads, and reads every word as unknown.
        if tokenizer.vocab_size > len(tokenizer.all_special_tokens) + 1:
            return tokenizer
    raise ValueError("it has no tokenizer files.")


@contextmanager
def _quietly() -> Iterator[None]:
    """Hide transformers' report on the heads that we leave out, and its bar for loading weights."""
    level = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(hook)
        logging.set_verbosity(level)
