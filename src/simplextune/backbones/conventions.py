"""How a checkpoint's makers mean it to be used: its pooling, its length and its prompt."""

import re
from dataclasses import dataclass
from typing import Literal

from simplextune.backbones.checkpoints import Checkpoint

Pooling = Literal["pooler", "first", "mean", "max", "last", "mask"]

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


@dataclass(frozen=True)
class Conventions:
    """What a sentence encoder declares. Any other checkpoint declares nothing."""

    pooling: Pooling | None = None
    max_length: int | None = None
    prompt: str = ""
    lower_case: bool = False


def read_conventions(checkpoint: Checkpoint) -> Conventions:
    """Read sentence-transformers' config files, where the checkpoint has them."""
    modules = checkpoint.read_json("modules.json") or []
    folders = [module["path"] for module in modules if module["type"].endswith("Pooling")]
    if not folders or not re.fullmatch(r"\w+", folders[0]):
        return Conventions()
    pooling = checkpoint.read_json(f"{folders[0]}/config.json") or {}
    modes = pooling.get("pooling_mode") or [
        name.removeprefix("pooling_mode_") for name, chosen in pooling.items() if chosen is True
    ]
    modes = [modes] if isinstance(modes, str) else modes
    text = checkpoint.read_json("sentence_bert_config.json") or {}
    general = checkpoint.read_json("config_sentence_transformers.json") or {}
    prompt = (general.get("prompts") or {}).get(general.get("default_prompt_name"), "")
    # E5 asks for its prompt in its model card alone.
    if not prompt and re.search(r"(^|[/-])e5-(small|base|large)(-v2)?$", checkpoint.id):
        prompt = "query: "
    return Conventions(
        pooling=next((_POOLINGS[mode] for mode in modes if mode in _POOLINGS), "mean"),
        max_length=text.get("max_seq_length"),
        prompt=prompt,
        lower_case=bool(text.get("do_lower_case")),
    )
