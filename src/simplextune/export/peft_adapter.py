"""`peft`: the centroid as one adapter in PEFT's files. PEFT itself is not needed to write them."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional
from transformers.pytorch_utils import Conv1D

from simplextune.adapters.base import Update
from simplextune.adapters.lora import BiasShift, LowRank
from simplextune.analysis import product_svd
from simplextune.attaching import peft_format
from simplextune.attaching.handle import attach
from simplextune.backbones.families import type_of
from simplextune.errors import InputError
from simplextune.export.source import ELSEWHERE, ExportSource
from simplextune.simplex import mix
from simplextune.store.sharing import shared_name

# B, (outputs, rank), and A, (rank, inputs), with the scale folded in, by their layer's path.
Factors = dict[str, tuple[Tensor, Tensor]]

_TASK_TYPES = {
    "ForSequenceClassification": "SEQ_CLS",
    "ForTokenClassification": "TOKEN_CLS",
    "ForCausalLM": "CAUSAL_LM",
    "LMHeadModel": "CAUSAL_LM",
    "ForConditionalGeneration": "SEQ_2_SEQ_LM",
    "Model": "FEATURE_EXTRACTION",
}
# For a classifier PEFT copies every module whose path ends so, and expects all of its tensors.
_HEADS = ("classifier", "score")
_REFUSED = {
    "bottleneck": f"PEFT has no bottleneck adapters. {ELSEWHERE}",
    "unipelt": f"PEFT has neither UniPELT's gates nor its bottlenecks. {ELSEWHERE}",
    "full": "Every weight of this model was trained, so it is no adapter. Export to merged.",
}


def write(source: ExportSource, folder: Path, rank: int | None) -> list[str]:
    source.refuse(_REFUSED)
    writer = PeftWriter(source, folder)
    if source.prefixes:
        return writer.write_prefix(rank)
    factors = writer.factors()
    full = max(len(down) for _, down in factors.values())
    writer.write_lora(factors)
    lines = [f"The centroid is a LoRA of rank {full}.", *writer.finish()]
    if rank is not None and rank < full:
        compressed, error = compress(factors, rank)
        writer.write_lora(compressed)
        moved = source.errors(source.runner(writer.read_back(), folder))
        lines += [
            f"Then compressed to rank {rank} by SVD, which changes the update by {error:.1%}, and "
            f"those outputs by {moved.mean():.2g} on average and {moved.max():.2g} at most."
        ]
    elif rank is not None:
        lines += [f"That is within rank {rank}, so nothing was compressed."]
    return lines


def compress(factors: Factors, rank: int) -> tuple[Factors, float]:
    """The nearest updates of a lower rank, and their relative error in the Frobenius norm."""
    compressed, lost, total = {}, 0.0, 0.0
    for path, pair in factors.items():
        u, values, vt = product_svd(*pair)
        root = values[:rank].sqrt()  # shared evenly, so that neither factor underflows in float16
        compressed[path] = ((u[:, :rank] * root).float(), (root[:, None] * vt[:rank]).float())
        lost += float(values[rank:].square().sum())
        total += float(values.square().sum())
    return compressed, (lost / total) ** 0.5 if total else 0.0


class PeftWriter:
    """Writes PEFT's config and tensors."""

    def __init__(self, source: ExportSource, folder: Path) -> None:
        self.source, self.folder, self.model = source, folder, source.stock()
        name = source.model_class.__name__
        self.task = next((task for end, task in _TASK_TYPES.items() if name.endswith(end)), None)
        has_head = self.task in ("SEQ_CLS", "TOKEN_CLS")
        paths = [path for path, _ in self.model.named_modules()]
        self.heads = [path for path in paths if has_head and path.endswith(_HEADS)]

    def _in_head(self, name: str) -> bool:
        return any(f"{name}.".startswith(f"{head}.") for head in self.heads)

    def factors(self) -> Factors:
        """B and A for each matrix. The blocks of a fused matrix are stacked along the rank."""
        pairs = defaultdict(list)
        for part in self.source.parts:
            if isinstance(part, LowRank) and not self._in_head(part.path):
                pairs[part.path].append(part.factors(self.source.point))
        if not pairs:
            raise InputError("PEFT cannot hold a LoRA of the head alone. Export to merged.")
        return {
            path: (torch.cat([up for up, _ in each], dim=1), torch.cat([down for _, down in each]))
            for path, each in pairs.items()
        }

    def write_lora(self, factors: Factors) -> None:
        rank, tensors = max(len(down) for _, down in factors.values()), {}
        layers = {path: self.model.get_submodule(path) for path in factors}
        for path, (up, down) in factors.items():
            is_table = isinstance(layers[path], nn.Embedding)
            a, b = peft_format.TABLE_FACTORS if is_table else peft_format.LINEAR_FACTORS
            # Zeros give every layer the same rank, since few servers read PEFT's rank patterns.
            tensors[f"{path}.{a}"] = functional.pad(down, (0, 0, 0, rank - len(down)))
            tensors[f"{path}.{b}"] = functional.pad(up, (0, rank - len(down)))
        for name, tensor in self._replaced_tensors().items():
            path, _, leaf = name.rpartition(".")
            tensors[f"{path}.base_layer.{leaf}" if path in factors else name] = tensor
        shifted = {part.path for part in self.source.parts if isinstance(part, BiasShift)}
        config = {
            "r": rank,
            "lora_alpha": rank,
            "lora_dropout": 0.0,
            "target_modules": self._shortest(list(factors)),
            "fan_in_fan_out": any(isinstance(layer, Conv1D) for layer in layers.values()),
            "bias": "all" if shifted - factors.keys() else "lora_only" if shifted else "none",
        }
        self._write("LORA", config, tensors)

    def write_prefix(self, rank: int | None) -> list[str]:
        part, *_ = self.source.prefixes
        family = type_of(self.model)
        if rank is not None:
            raise InputError("A rank compresses LoRA, and this model has a prefix. Leave it out.")
        if any(isinstance(each, Update) for each in self.source.parts):
            raise InputError(f"PEFT cannot run LoRA and a prefix together. {ELSEWHERE}")
        if family not in peft_format.PREFIX_MODEL_TYPES or self.task is None:
            raise InputError(f"PEFT runs no prefix on a {type(self.model).__name__}. {ELSEWHERE}")
        if reason := peft_format.window_conflict(self.model):
            raise InputError(f"{reason} {ELSEWHERE}")
        if not part.shift:
            raise InputError(
                "PEFT starts a text's positions after the prefix, and this prefix was trained "
                "without that. Export to onnx or bundle, or train with "
                "Prefix(shift_positions=True)."
            )
        _, layers, _, heads, length, size = part.shape
        # (layers, keys and values, heads, length, head size) to (length, all the others).
        embeddings = mix(self.source.point, part.outputs()).movedim(3, 0).flatten(1)
        config = {
            "num_virtual_tokens": length,
            "num_layers": layers,
            "num_attention_heads": heads,
            "token_dim": heads * size,
            "encoder_hidden_size": heads * size,
            "num_transformer_submodules": 1,
            "prefix_projection": False,
        }
        self._write(
            "PREFIX_TUNING", config, self._replaced_tensors(), {peft_format.PREFIX_KEY: embeddings}
        )
        return [f"The centroid is a prefix of length {length}.", *self.finish()]

    def _replaced_tensors(self) -> dict[str, Tensor]:
        """The tensors that replace the backbone's: a head, trained modules and shifted biases."""
        own = self.model.state_dict() | self.source.trained
        replaced = {name: each for name, each in own.items() if self._in_head(name)}
        replaced |= self.source.trained
        for part in self.source.parts:
            # PEFT puts no LoRA into a head that it copies, so that one is merged.
            if isinstance(part, BiasShift) or (
                isinstance(part, LowRank) and self._in_head(part.path)
            ):
                name = f"{part.path}.{part.parameter}"
                replaced[name] = replaced.get(name, own[name]) + part.change(self.source.point)
        return replaced

    def _shortest(self, paths: list[str]) -> list[str]:
        """The last parts of the paths, which servers prefer, unless those match other layers."""
        leaves = {path.rpartition(".")[2] for path in paths}
        named = {x for x, _ in self.model.named_modules() if x.rpartition(".")[2] in leaves}
        return sorted(leaves) if named == set(paths) else paths

    def _write(
        self,
        kind: str,
        settings: dict[str, Any],
        in_model: dict[str, Tensor],
        others: dict[str, Tensor] | None = None,
    ) -> None:
        model_class, (name, revision) = self.source.model_class, self.source.origin
        config = {
            "peft_type": kind,
            "task_type": self.task,
            "base_model_name_or_path": shared_name(name),
            "revision": revision,
            "auto_mapping": {
                "base_model_class": model_class.__name__,
                "parent_library": model_class.__module__,
            },
            "inference_mode": True,
            "modules_to_save": list(_HEADS) if self.heads else None,
            **settings,
        }
        (self.folder / peft_format.CONFIG).write_text(json.dumps(config, indent=1) + "\n", "utf-8")
        tensors = {peft_format.ROOTS[kind] + key: x for key, x in in_model.items()} | (others or {})
        # Copies, since safetensors refuses tied tensors.
        copies = {key: x.clone(memory_format=torch.contiguous_format) for key, x in tensors.items()}
        save_file(copies, self.folder / peft_format.WEIGHTS, metadata={"format": "pt"})

    def read_back(self) -> nn.Module:
        return attach(self.source.stock(), self.folder).model

    def finish(self) -> list[str]:
        """Add the tokenizer and the head, and check all that is in the folder."""
        source = self.source
        source.write_tokenizer(self.folder)
        resize = f"Call resize_token_embeddings({source.resized_to}) on that model first."
        return [
            f"PEFT loads it onto {source.model_class.__name__}"
            + (f" from {source.origin[0]}." if source.origin[0] else "."),
            *([resize] if source.resized_to else []),
            *source.write_head(self.folder),
            source.check(source.runner(self.read_back(), self.folder)),
        ]
