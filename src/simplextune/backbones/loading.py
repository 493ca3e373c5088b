"""Load a checkpoint as a frozen backbone, or say in one message why that cannot be done."""

import copyreg
from dataclasses import replace
from typing import Any

import torch
import transformers

from simplextune.backbone_spec import Checkpoint, Conventions
from simplextune.backbones import pretrained
from simplextune.backbones.backbone import Backbone, Purpose
from simplextune.backbones.checkpoints import as_backbone_error, read_json
from simplextune.backbones.checks import check_architecture, checked_family
from simplextune.backbones.conventions import STATIC_EMBEDDINGS, read_conventions
from simplextune.backbones.e5 import E5_PROMPT, is_e5
from simplextune.errors import BackboneError, InputError

_FOR_TEMPLATES = "A template needs a masked language model, such as FacebookAI/roberta-base."
_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}


def resolve_device(device: str | torch.device | None) -> torch.device:
    """The device asked for. The default is CUDA where it is present, and otherwise the CPU.

    Apple's MPS is used only on request: small batches may run more slowly there than on the CPU.
    """
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if device is None:
        device = accelerator if accelerator and accelerator.type == "cuda" else "cpu"
    try:
        probe = torch.empty(1, dtype=torch.float32, device=device)
        probe.cpu()  # the "meta" device makes tensors, but holds no numbers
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


def has_device_and_dtype(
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
    """Load and freeze a model.

    A saved model passes the `conventions` that it was trained with. They are used as they are, and
    the checkpoint's config is not checked again, so that the model's predictions do not change.
    """
    device, dtype = resolve_device(device), resolve_dtype(dtype)
    try:
        torch.empty(1, dtype=dtype, device=device)
    except (TypeError, RuntimeError):  # MPS has no bfloat16 before macOS 14
        raise InputError(f'The device "{device}" has no {dtype}. Use dtype="float32".') from None
    is_new = conventions is None
    # Fork the global generator, since transformers uses it to initialise missing weights.
    with (
        as_backbone_error(checkpoint),
        pretrained.quiet_transformers(),
        torch.random.fork_rng(devices=[]),
    ):
        if conventions is None:
            conventions = read_conventions(checkpoint) if purpose == "encode" else Conventions()
        config = _load_config(checkpoint)
        if is_new:
            check_architecture(config)
        # MPS refuses fused attention with dropout unless an input needs a gradient.
        options = {"attn_implementation": "eager"} if device.type == "mps" else {}
        loader = _model_class(config, purpose)
        model, report = pretrained.load_model(loader, checkpoint, dtype=dtype, **options)
        tokenizer = pretrained.load_tokenizer(checkpoint)
        if is_new and purpose == "encode" and not conventions.prompt and is_e5(checkpoint, model):
            conventions = replace(conventions, prompt=E5_PROMPT)

    missing = sorted(report["missing_keys"])
    if lacking := [name for name in missing if not name.startswith("pooler.")]:
        raise BackboneError(
            f'The backbone "{checkpoint.id}" lacks {len(lacking)} weights of a '
            f"{type(model).__name__}, such as {lacking[0]}. "
            + (_FOR_TEMPLATES if purpose == "fill" else "Choose another backbone.")
        )
    model.requires_grad_(False).eval().to(device)
    _reuse_freed_memory()
    pooler = getattr(model, "pooler", None)
    if pooler is not None:
        model.pooler = None
    if missing or not hasattr(pooler, "dense"):
        pooler = None  # a randomly initialised pooler would differ at each load
    lm_head = pretrained.remove_lm_head(model) if purpose == "fill" else None
    family = checked_family(model, generates=purpose == "generate")
    backbone = Backbone(checkpoint, purpose, model, tokenizer, family, pooler, lm_head)
    return backbone.with_conventions(conventions)


def _reuse_freed_memory() -> None:
    """Allocate a large block and free it, which saves the page faults of every later batch.

    glibc returns freed memory to the system above a threshold, which follows the largest block
    freed so far, up to 32 MB (see M_MMAP_THRESHOLD in mallopt(3)). Elsewhere this does nothing.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")


def _reduce(backbone: Backbone) -> tuple:
    """A backbone is pickled as the arguments that load it again."""
    options = (backbone.device.type, backbone.model.dtype, backbone.purpose, backbone.conventions)
    return load_backbone, (backbone.checkpoint, *options)


copyreg.pickle(Backbone, _reduce)


def _load_config(checkpoint: Checkpoint) -> Any:
    values = read_json(checkpoint, "config.json")
    if values is None:
        raise ValueError("it has no config.json, so it is not a transformers model.")
    if isinstance(values, dict) and values.get("model_type") == "model2vec":
        raise ValueError(STATIC_EMBEDDINGS)
    return pretrained.load_config(checkpoint)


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
        return transformers.AutoModelForTextEncoding  # for T5, the encoder alone
    if config.is_encoder_decoder or not hasattr(config, "vocab_size"):
        raise ValueError(f"a {config.model_type} model is not a text encoder that we can use.")
    return transformers.AutoModel
