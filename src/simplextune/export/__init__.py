"""`export`: a saved model in the formats of other tools, checked before it is put in place."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from numbers import Integral
from pathlib import Path

import torch

from simplextune import storage
from simplextune.backbones.pretrained import quiet_transformers
from simplextune.errors import InputError, collect_notices
from simplextune.export import bundle, merged, peft_adapter
from simplextune.export.adapter_source import AdapterSource
from simplextune.export.destination import check_apart, check_replaceable, finish
from simplextune.export.estimator_source import GeneratorSource, ReadoutSource
from simplextune.export.source import Source
from simplextune.files import StrPath, atomic_folder

FORMATS = ("peft", "merged", "onnx", "bundle")
_ONNX_EXTRA = ("onnx", "onnxruntime", "onnxscript")


def export(
    model_path: StrPath, to: str, output: StrPath, rank: int | None = None, int8: bool = False
) -> list[str]:
    """Write a saved model's centroid in another format, whole or not at all.

    Parameters
    ----------
    model_path : str or Path
        The folder of an estimator, or of an attached adapter.
    to : {"peft", "merged", "onnx", "bundle"}
    output : str or Path
        A new folder, an empty one, or an earlier export, which is replaced.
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
    path, target = Path(model_path).expanduser(), Path(output).expanduser()
    check_apart(target, path, "the model itself")
    earlier = check_replaceable(target)
    # Loading a stock model draws random numbers, and the check's own texts are no user's concern.
    with (
        quiet_transformers(),
        collect_notices(),
        torch.random.fork_rng(devices=[]),
        torch.no_grad(),
    ):
        source = _open(path)
        if source.checkpoint.is_local:
            check_apart(target, Path(source.checkpoint.id), "the model's backbone")
        with atomic_folder(target, earlier) as folder:
            lines = [*write(source, folder), *source.notes]
            size = finish(folder, to, source)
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
        return merged.write if to == "merged" else bundle.write
    if missing := [name for name in _ONNX_EXTRA if find_spec(name) is None]:
        raise InputError(
            f'An ONNX export needs {", ".join(missing)}. Run: pip install "simplextune[onnx]"'
        )
    from simplextune.export import onnx_graph

    return partial(onnx_graph.write, int8=int8)


def _open(path: Path) -> Source:
    kind = storage.read(path)[0].get("type")
    if kind == "adapter":
        return AdapterSource(path)
    return GeneratorSource(path) if kind == "generator" else ReadoutSource(path)
