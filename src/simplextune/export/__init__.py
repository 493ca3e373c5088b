"""`export`: a saved model in the formats of other tools, checked before it is put in place."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from pathlib import Path

import torch

from simplextune.backbones.checkpoints import folder_digest
from simplextune.backbones.pretrained import quiet_transformers
from simplextune.errors import InputError, collect_notices, notify
from simplextune.export import peft_adapter
from simplextune.export.adapter_source import AdapterSource
from simplextune.export.checkpoints import write_bundle, write_merged, write_pipeline
from simplextune.export.destination import check_separate, finish, replaceable_entries
from simplextune.export.estimator_source import open_estimator
from simplextune.hub import find_model
from simplextune.store import storage
from simplextune.store.files import StrPath, atomic_folder, between_writes, check_writable, expand

FORMATS = ("peft", "merged", "pipeline", "onnx", "bundle")


def export(
    model_path: StrPath, to: str, output: StrPath, rank: int | None = None, int8: bool = False
) -> list[str]:
    """Write a saved model's centroid in another format, whole or not at all.

    Where the format cannot answer as the model does, a warning and the export's README say so.

    Parameters
    ----------
    model_path : str or Path
        The folder of an estimator, or of an attached adapter, or its name on the Hub.
    to : {"peft", "merged", "pipeline", "onnx", "bundle"}
    output : str or Path
        A new or empty folder, a git or Hub clone, or an earlier export, which is replaced.
    rank : int, optional
        For "peft": compress LoRA to this rank.
    int8 : bool
        For "onnx": quantise the weights.

    Returns
    -------
    list of str
        What was written, and how far its outputs are from the model's.
    """
    write = _writer(to, rank, int8)
    path, target = find_model(model_path), expand(output)
    check_separate(target, path, "the model itself")
    check_writable(target, folder=True)
    if target.exists():
        with between_writes(target):
            replaceable_entries(target)
    manifest = storage.read_manifest(path)
    is_adapter = manifest.get("type") == "adapter"
    # Loading a stock model draws random numbers. Notices would be about the reference texts.
    with (
        quiet_transformers(),
        collect_notices(),
        torch.random.fork_rng(devices=[]),
        torch.no_grad(),
    ):
        source = AdapterSource(path) if is_adapter else open_estimator(path)
        if source.checkpoint.is_local:
            check_separate(target, Path(source.checkpoint.id), "the model's backbone")
        # A bundle knows the backbone that it was trained on only by its digest.
        if manifest.get("bundled") and folder_digest(target) == manifest["backbone"]["revision"]:
            check_separate(target, target, "the model's backbone")
        with atomic_folder(target, replaceable_entries) as folder:
            lines = [*write(source, folder), *source.notes]
            metadata = source.metadata() | (source.runtime_metadata() if to == "onnx" else {})
            differences = source.differences(to)
            size = finish(folder, target, to, metadata | {"differences": differences})
    for difference in differences:
        notify(difference)
    return [f"Exported {model_path} to {output} ({to}, {size / 1e6:,.1f} MB).", *lines]


def _writer(to: str, rank: int | None, int8: bool) -> Callable[..., list[str]]:
    if to not in FORMATS:
        raise InputError(f"There is no format {to!r}. Choose from: {', '.join(FORMATS)}.")
    if rank is not None and to != "peft":
        raise InputError(f"A rank is for the peft format alone. Leave it out for {to}.")
    if rank is not None and not (isinstance(rank, Integral) and rank >= 1):
        raise InputError(f"rank={rank!r} is not allowed. Give a whole number from 1.")
    if int8 and to != "onnx":
        raise InputError(f"int8 is for the onnx format alone. Leave it out for {to}.")
    if to == "peft":
        return partial(peft_adapter.write, rank=rank and int(rank))
    if to != "onnx":
        return {"merged": write_merged, "pipeline": write_pipeline, "bundle": write_bundle}[to]
    from simplextune.export import onnx_graph

    return partial(onnx_graph.write, int8=int8)
