"""Load a checkpoint as a frozen backbone, or say in one message why that cannot be done.

Loading also checks for faults that would give wrong outputs and raise no error.
"""

import copyreg
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from simplextune.backbone_spec import Checkpoint, Conventions
from simplextune.backbones import pretrained
from simplextune.backbones.backbone import Backbone, Purpose
from simplextune.backbones.checkpoints import as_backbone_error, read_json
from simplextune.backbones.conventions import E5_PROMPT, STATIC_EMBEDDINGS, is_e5, read_conventions
from simplextune.backbones.families import Family, family_of, type_of
from simplextune.backbones.packing import Pack, Tokens
from simplextune.backbones.precision import float32_products
from simplextune.backbones.runner import Runner, padded_inputs
from simplextune.errors import BackboneError, InputError, notify

_FOR_TEMPLATES = "A template needs a masked language model, such as FacebookAI/roberta-base."
_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}
# How far two runs of a model may differ, by what the factors of its products are rounded to.
_TOLERANCES = {"float32": 1e-3, "tf32": 1e-2, "bf16": 5e-2}
_FAILURES = (RuntimeError, TypeError, ValueError, AttributeError, IndexError)
# The test batch: two rows, each with the slices of eight token ids that are its source and target.
_ROWS = ((slice(0, 5), slice(0, 2)), (slice(5, 8), slice(2, 6)))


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


def check_architecture(config: Any) -> None:
    """Raise `ValueError` if a config describes a model other than its `model_type`'s stock one.

    For custom code or an unsupported position encoding, transformers would silently load the
    weights into the stock model.
    """
    for name, value in vars(config).items():
        is_position = name == "position_embedding_type" and value != "absolute"
        if value and (is_position or "alibi" in name) and not hasattr(type(config), name):
            feature = "ALiBi" if "alibi" in f"{name}{value}" else "another position encoding"
            raise ValueError(
                f"it uses {feature} ({name}={value!r}), which transformers' {config.model_type} "
                "model does not implement. Choose another backbone."
            )
    auto_map = getattr(config, "auto_map", None) or {}
    for auto_class, code in auto_map.items():
        module, _, name = str(code).rpartition("--")[2].rpartition(".")
        # A model that began as custom code keeps its auto_map after transformers has added it.
        added = module == f"modeling_{config.model_type}" and "AutoConfig" in auto_map
        if auto_class.startswith("AutoModel") and not (added and hasattr(transformers, name)):
            raise ValueError(
                f"it needs custom code ({code}, in auto_map), which simplextune never runs. "
                f"Choose another backbone, or, if transformers' {config.model_type} model gives "
                "the same outputs, remove auto_map from config.json in a copy."
            )


@torch.no_grad()
def checked_family(model: Any, generates: bool) -> Family | None:
    """The model's family if it runs correctly on packed tokens, or None if only on padded ones."""
    family = family_of(model)
    if family is not None and family.attention is not None:
        packs = _packs(model, generates, _ROWS)
        expected = _padded(model, *packs)
        try:
            if _agree(Runner(model, family)(*packs), expected):
                return family
            reason = "gives other outputs"
        except _FAILURES as error:
            reason = f"fails ({error})"
        notify(
            f"This {type_of(model)} model {reason} on packed tokens, "
            "so it runs on padded batches, more slowly, and takes no prefix."
        )
    try:
        alone = torch.cat([_padded(model, *_packs(model, generates, (row,))) for row in _ROWS])
        if _agree(_padded(model, *_packs(model, generates, _ROWS)), alone):
            return None
        reason = "reads its padding, so a text's answer would depend on the rest of its batch"
    except _FAILURES as error:
        reason = f"does not run as a backbone ({error})"
    raise BackboneError(f"This {type_of(model)} model {reason}. Choose another backbone.")


def _packs(model: Any, generates: bool, rows: tuple) -> tuple[Pack, Pack | None]:
    ids = np.arange(5, 13) % model.get_input_embeddings().num_embeddings
    pack = Pack([Tokens(ids[source]) for source, _ in rows], model.device)
    if not (generates and model.config.is_encoder_decoder):
        return pack, None
    return pack, Pack([Tokens(ids[target]) for _, target in rows], model.device, like=pack)


def _padded(model: Any, pack: Pack, target: Pack | None) -> Tensor:
    return (target or pack).whole.unpad(model(**padded_inputs(pack, target))[0])


def _agree(found: Tensor, expected: Tensor) -> bool:
    products = float32_products(expected.device) if expected.dtype == torch.float32 else "bf16"
    tolerance = _TOLERANCES[products]
    return bool((found - expected).float().norm() <= tolerance * expected.float().norm())
