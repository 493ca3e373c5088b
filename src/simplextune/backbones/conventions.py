"""sentence-transformers' conventions: pooling, length, prompt, and the modules after pooling.

This reads and writes their config files. E5's prompt is in its model card and in no config file,
so those models are recognised instead.
"""

import hashlib
import json
import re
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import BaseModel, PositiveFloat, PositiveInt, TypeAdapter
from safetensors.torch import save_file
from torch import nn

from simplextune.backbone_spec import Activation, Checkpoint, Conventions, Dense, Pooling
from simplextune.backbones.checkpoints import read_json
from simplextune.backbones.families import BERT, find
from simplextune.backbones.projection import WEIGHTS, read_dense_weights, weights_digest
from simplextune.errors import notify

# The names of the poolings in sentence-transformers' configs: the newer one, then the older one.
_POOLING_NAMES: dict[Pooling, tuple[str, str]] = {
    "first": ("cls", "cls_token"),
    "mean": ("mean", "mean_tokens"),
    "max": ("max", "max_tokens"),
    "last": ("lasttoken", "lasttoken"),
}
_POOLINGS = {name: pooling for pooling, names in _POOLING_NAMES.items() for name in names}
_MODULES, _TRANSFORMER, _GENERAL = (
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
)
_NO_LIMIT = 1e9  # a tokenizer without a maximum length declares 1e30
_PLAIN_TEXT = {"method": "forward", "method_output_name": "last_hidden_state"}
# Arguments that sentence-transformers passes on to the model, its config or its tokenizer.
_OVERRIDES = re.compile(r"(model|config|tokenizer|processor|processing)_(kw)?args")
STATIC_EMBEDDINGS = (
    "it is a static-embedding model: a table of token vectors, with no transformer layers for "
    'adapters to train. Choose a transformer, such as "fast".'
)
E5_PROMPT = "query: "

_NAME = re.compile(r"(?<![a-z\d])e5[-_](small|base|large)(?![a-z]|[-_]instruct)", re.IGNORECASE)
_MODEL_CARD = b'should start with "query: "'
# The `fingerprint` of each of these checkpoints, for a copy with another name and no model card.
_FINGERPRINTS = {
    "039a257004145458": "intfloat/e5-small",
    "bf39d2173a48b129": "intfloat/e5-small-v2",
    "e0ccc429d4e61b58": "intfloat/e5-base-v2",
}


class _Module(BaseModel):
    type: str
    path: str

    @property
    def kind(self) -> str:
        """The module's class name, or its full path if it is not from sentence-transformers."""
        return re.sub(r"^sentence_transformers\..*?(?=\w+$)", "", self.type)


class _PoolingConfig(BaseModel, extra="allow"):
    pooling_mode: str | list[str] | None = None
    include_prompt: bool = True

    @property
    def modes(self) -> list[str]:
        if isinstance(self.pooling_mode, str):
            return [self.pooling_mode]
        flags = [name for name, chosen in (self.model_extra or {}).items() if chosen is True]
        older = [name.partition("pooling_mode_")[2] for name in flags]
        return self.pooling_mode or [mode for mode in older if mode] or ["mean"]


class _DenseConfig(BaseModel):
    activation_function: str = "torch.nn.Tanh"
    use_residual: bool = False
    module_input_name: str = "sentence_embedding"
    module_output_name: str | None = None


class _TransformerConfig(BaseModel, extra="allow"):
    max_seq_length: PositiveInt | None = None
    do_lower_case: bool | None = None
    transformer_task: str = "feature-extraction"
    modality_config: dict[str, dict[str, Any]] | None = None


class _TokenizerConfig(BaseModel):
    model_max_length: PositiveFloat | None = None


class _GeneralConfig(BaseModel):
    prompts: dict[str, str | None] | None = None
    default_prompt_name: str | None = None
    truncate_dim: PositiveInt | None = None

    @property
    def prompt(self) -> str:
        """The prompt for classification, or else the default one."""
        prompts = self.prompts or {}
        names = [name for name in prompts if name.lower() == "classification" and prompts[name]]
        return prompts.get(names[0] if names else self.default_prompt_name or "") or ""


def read_conventions(checkpoint: Checkpoint) -> Conventions:
    """Read sentence-transformers' config files, where the checkpoint has them.

    Raises `ValueError` for a setting that changes the embeddings and that we do not implement.
    """
    try:
        modules = _read(checkpoint, _MODULES, list[_Module], [])
    except ConnectionError:
        # transformers never requests modules.json, so it may be missing from the cache even though
        # the model is cached.
        notify(
            f'The Hub cannot be reached to ask whether "{checkpoint.id}" declares a pooling, a '
            "length or a prompt, so none is used. If it is a sentence encoder, connect once."
        )
        return Conventions()
    kinds = [module.kind for module in modules]
    if "StaticEmbedding" in kinds:
        raise ValueError(STATIC_EMBEDDINGS)
    if not any(kind.endswith("Pooling") for kind in kinds):
        return Conventions()
    at = kinds.index("Pooling") if "Pooling" in kinds else len(kinds)
    unknown = [kind for kind in kinds[:at] if kind not in ("Transformer", "Dropout")]
    unknown += [kind for kind in kinds[at + 1 :] if kind not in ("Dense", "Normalize", "Dropout")]
    if unknown:
        raise _unsupported(f"a {unknown[0]} module")

    config = _read_module(checkpoint, modules[at], _PoolingConfig)
    modes = config.modes
    pooling: Pooling = next((_POOLINGS[mode] for mode in modes if mode in _POOLINGS), "mean")
    if len(modes) > 1 or modes[0] not in _POOLINGS:
        notify(
            f'"{checkpoint.id}" declares the pooling {" + ".join(modes)}, which simplextune does '
            f'not have. It uses "{pooling}".'
        )
    transformer = _read(checkpoint, _TRANSFORMER, _TransformerConfig, {})
    _check_transformer(transformer)
    general = _read(checkpoint, _GENERAL, _GeneralConfig, {})
    # Normalize alone only changes an embedding's length, which the default head normalises anyway.
    later = modules[at + 1 :] if "Dense" in kinds else []
    return Conventions(
        pooling=pooling,
        max_length=transformer.max_seq_length or _tokenizer_length(checkpoint),
        prompt=general.prompt,
        lower_case=bool(transformer.do_lower_case),
        include_prompt=config.include_prompt,
        projection=tuple(_projection_step(checkpoint, x) for x in later if x.kind != "Dropout"),
        truncate_dim=general.truncate_dim,
    )


def write_conventions(
    conventions: Conventions, checkpoint: Checkpoint, width: int, folder: Path
) -> None:
    """Write the files that `read_conventions` reads, with the checkpoint's Dense weights."""
    assert conventions.pooling is not None
    pooling = {
        "word_embedding_dimension": width,
        "pooling_mode": _POOLING_NAMES[conventions.pooling][0],
        "include_prompt": conventions.include_prompt,
    }
    modules = [("Transformer", ""), ("Pooling", "1_Pooling")]
    _write(folder / "1_Pooling" / "config.json", pooling)
    for step in conventions.projection:
        if not isinstance(step, Dense):
            modules.append(("Normalize", f"{len(modules)}_Normalize"))
            continue
        modules.append(("Dense", step.path))
        weights = read_dense_weights(checkpoint, step.path)
        outputs, inputs = weights["linear.weight"].shape
        config = {
            "in_features": inputs,
            "out_features": outputs,
            "bias": "linear.bias" in weights,
            "activation_function": f"torch.nn.{step.activation}",
        }
        residual = {"use_residual": True} if step.residual else {}  # older readers lack the key
        _write(folder / step.path / "config.json", config | residual)
        save_file(weights, folder / step.path / WEIGHTS)
    entries = [
        {"idx": n, "name": str(n), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for n, (kind, path) in enumerate(modules)
    ]
    _write(folder / _MODULES, entries)
    text = {"max_seq_length": conventions.max_length, "do_lower_case": conventions.lower_case}
    _write(folder / _TRANSFORMER, text)
    prompt = {"prompts": {"default": conventions.prompt}, "default_prompt_name": "default"}
    general = {"truncate_dim": conventions.truncate_dim}
    _write(folder / _GENERAL, general | (prompt if conventions.prompt else {}))


def _check_transformer(config: _TransformerConfig) -> None:
    """Raise unless the Transformer module runs the stock model on plain text."""
    modalities = config.modality_config or {}
    if "message" in modalities:
        raise _unsupported('a chat template ("message" in modality_config)')
    if config.transformer_task != "feature-extraction":
        raise _unsupported(f'the transformer_task "{config.transformer_task}"')
    if not modalities.get("text", _PLAIN_TEXT).items() >= _PLAIN_TEXT.items():
        raise _unsupported("an output other than last_hidden_state (in modality_config)")
    for name, arguments in (config.model_extra or {}).items():
        if _OVERRIDES.fullmatch(name) and set(arguments or ()) - {"trust_remote_code"}:
            raise _unsupported(f"{name} (in {_TRANSFORMER})")


def _projection_step(checkpoint: Checkpoint, module: _Module) -> Dense | Literal["normalize"]:
    if module.kind == "Normalize":
        return "normalize"
    config = _read_module(checkpoint, module, _DenseConfig)
    if {config.module_input_name, config.module_output_name} - {"sentence_embedding", None}:
        raise _unsupported("a Dense module on something other than the sentence embedding")
    activation: Any = re.sub(r"^torch\..*\.", "", config.activation_function)
    if activation not in get_args(Activation):
        raise _unsupported(f"a Dense module with the activation {activation}")
    digest = weights_digest(read_dense_weights(checkpoint, module.path))
    return Dense(module.path, activation, config.use_residual, digest)


def _unsupported(feature: str) -> ValueError:
    return ValueError(
        f"its embeddings need {feature}, which simplextune does not apply. Choose another backbone."
    )


def _tokenizer_length(checkpoint: Checkpoint) -> int | None:
    """Newer versions of sentence-transformers save the length with the tokenizer."""
    length = _read(checkpoint, "tokenizer_config.json", _TokenizerConfig, {}).model_max_length
    return int(length) if length and length < _NO_LIMIT else None


def _read_module(checkpoint: Checkpoint, module: _Module, form: Any) -> Any:
    if not re.fullmatch(r"\w[\w-]*", module.path):
        raise ValueError(f'its {module.kind} module is in "{module.path}", not in a subfolder.')
    # A missing file fails the validation: a default could silently be the wrong pooling.
    return _read(checkpoint, f"{module.path}/config.json", form, None)


def _read(checkpoint: Checkpoint, name: str, form: Any, default: Any) -> Any:
    try:
        content = read_json(checkpoint, name)
        return TypeAdapter(form).validate_python(default if content is None else content)
    except ValueError as error:
        raise ValueError(
            f"its {name} is missing, or not as sentence-transformers writes it."
        ) from error


def _write(path: Path, content: Any) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content, indent=1) + "\n", "utf-8")


def is_e5(checkpoint: Checkpoint, model: nn.Module) -> bool:
    """Whether a checkpoint's name, its model card or its weights are those of an E5 model."""
    path = Path(checkpoint.id)
    # A snapshot in the Hub's cache is at models--owner--name/snapshots/commit.
    if _NAME.search(path.parents[1].name if path.parent.name == "snapshots" else path.name):
        return True
    card = path / "README.md"
    if checkpoint.is_local and card.is_file() and _MODEL_CARD in card.read_bytes():
        return True
    return fingerprint(model) in _FINGERPRINTS


def fingerprint(model: nn.Module) -> str | None:
    """A hash of the signs of BERT's first query matrix, which are the same in any dtype."""
    for layer in find(model, BERT.query).values():
        signs = layer.get_parameter("weight").signbit()
        return hashlib.sha256(signs.cpu().numpy().tobytes()).hexdigest()[:16]
    return None
