"""How a checkpoint's makers mean it to be used: its pooling, its length and its prompt."""

import re
from typing import Any

from pydantic import BaseModel, PositiveFloat, PositiveInt, TypeAdapter

from simplextune.backbone_spec import Checkpoint, Conventions, Pooling
from simplextune.backbones.checkpoints import read_json
from simplextune.errors import notify

# The names in sentence-transformers' configs, in both of their spellings.
_POOLINGS: dict[str, Pooling] = {
    "cls": "first",
    "cls_token": "first",
    "mean": "mean",
    "mean_tokens": "mean",
    "max": "max",
    "max_tokens": "max",
    "lasttoken": "last",
}
_NO_LIMIT = 1e9  # a tokenizer without a maximum length declares 1e30


# The parts of sentence-transformers' files that we read.


class _Module(BaseModel):
    type: str
    path: str


class _Pooling(BaseModel, extra="allow"):
    pooling_mode: str | list[str] | None = None

    @property
    def modes(self) -> list[str]:
        if isinstance(self.pooling_mode, str):
            return [self.pooling_mode]
        flags = [name for name, chosen in (self.model_extra or {}).items() if chosen is True]
        older = [name.partition("pooling_mode_")[2] for name in flags]
        return self.pooling_mode or [mode for mode in older if mode] or ["mean"]


class _Text(BaseModel):
    max_seq_length: PositiveInt | None = None
    do_lower_case: bool | None = None


class _Tokenizer(BaseModel):
    model_max_length: PositiveFloat | None = None


class _Prompts(BaseModel):
    prompts: dict[str, str | None] | None = None
    default_prompt_name: str | None = None


def read_conventions(checkpoint: Checkpoint) -> Conventions:
    """Read sentence-transformers' config files, where the checkpoint has them."""
    try:
        modules = _read(checkpoint, "modules.json", list[_Module], [])
    except ConnectionError:
        # Most checkpoints have no such file, and transformers never asks for it.
        notify(
            f'The Hub cannot be reached to ask whether "{checkpoint.id}" declares a pooling, a '
            "length or a prompt, so none is used. If it is a sentence encoder, connect once."
        )
        return Conventions()
    folders = [module.path for module in modules if module.type.endswith("Pooling")]
    if not folders or not re.fullmatch(r"\w+", folders[0]):
        return Conventions()
    modes = _read(checkpoint, f"{folders[0]}/config.json", _Pooling, {}).modes
    pooling: Pooling = next((_POOLINGS[mode] for mode in modes if mode in _POOLINGS), "mean")
    if len(modes) > 1 or modes[0] not in _POOLINGS:
        notify(
            f'"{checkpoint.id}" declares the pooling {" + ".join(modes)}, which simplextune does '
            f'not have. It uses "{pooling}".'
        )
    text = _read(checkpoint, "sentence_bert_config.json", _Text, {})
    return Conventions(
        pooling=pooling,
        max_length=text.max_seq_length or _tokenizers_length(checkpoint),
        prompt=_prompt(checkpoint),
        lower_case=bool(text.do_lower_case),
    )


def _tokenizers_length(checkpoint: Checkpoint) -> int | None:
    """Newer versions of sentence-transformers save the length with the tokenizer."""
    length = _read(checkpoint, "tokenizer_config.json", _Tokenizer, {}).model_max_length
    return int(length) if length and length < _NO_LIMIT else None


def _prompt(checkpoint: Checkpoint) -> str:
    general = _read(checkpoint, "config_sentence_transformers.json", _Prompts, {})
    if prompt := (general.prompts or {}).get(general.default_prompt_name):
        return prompt
    # E5 asks for its prompt in its model card alone.
    return "query: " if re.search(r"(^|[/-])e5-(small|base|large)(-v2)?$", checkpoint.id) else ""


def _read(checkpoint: Checkpoint, name: str, form: Any, absent: Any) -> Any:
    try:
        return TypeAdapter(form).validate_python(read_json(checkpoint, name) or absent)
    except ValueError as error:
        raise ValueError(f"its {name} is not as sentence-transformers writes it.") from error
