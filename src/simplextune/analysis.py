"""Metrics of a trained adapter, such as those in section 7 of LoRA (Hu et al., 2021)."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from simplextune.adapters import LoRA, Prefix
from simplextune.adapters.prefix import PrefixMLPs
from simplextune.attaching.saved import is_adapter, read_adapter
from simplextune.backbones.families import QKV
from simplextune.errors import InputError
from simplextune.estimators.loading import load, read_saved
from simplextune.store.files import StrPath
from simplextune.training.recipe import Recipe

Matrix = Tensor | np.ndarray

# Adapters are trained in float32, so a singular value below this share of the largest is noise.
_NOISE = 1e-6
# Modules whose parameters are concatenated, and measured as one vector.
_VECTOR_MODULES = {
    "bottleneck": ("down", "down_bias", "up", "up_bias"),
    "gates": ("weight", "bias"),
}


def product_svd(left: Tensor, right: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The thin SVD (U, S, V^T) of `left @ right`, in float64, without forming that product."""
    (q_left, r_left), (q_right, r_right) = (torch.linalg.qr(x.double()) for x in (left, right.T))
    u, values, vt = torch.linalg.svd(r_left @ r_right.T, full_matrices=False)
    return q_left @ u, values, vt @ q_right.T


def describe_updates(model_path: StrPath) -> list[dict[str, Any]]:
    """Measure each adapted layer of a saved model or adapter. No backbone is loaded.

    Returns
    -------
    list of dict
        `layer` and `kind` ("lora", "bias", "prefix", "bottleneck" or "gates"). `size` is the
        Frobenius norm at the centroid. Full fine-tuning has no rows.
        `effective_rank` is exp(entropy) of LoRA's singular values, scaled to sum to one.
        `vertex_distance` is the mean distance between two vertices over a vertex's mean norm, and
        None for one vertex.
        A third of a fused matrix has a `layer` that ends in ".query", ".key" or ".value", and the
        prefix of attention layer N in "prefix.N". Prefix MLPs in a checkpoint have one row.
    """
    saved = _Saved.read(model_path)
    rows = [
        _row(name, "lora", each.gram(), _effective_rank(each.svd()[1]))
        for name, each in saved.loras(with_gated=True).items()
    ]
    for name, kind, vertices in saved.vectors():
        flat = vertices.flatten(1).double()
        rows.append(_row(name, kind, flat @ flat.T, None))
    return rows


def subspace_similarity(first: Matrix | StrPath, second: Matrix | StrPath) -> Any:
    """How far the top directions of two LoRAs' A matrices overlap, from 0 to 1.

    phi(i, j) = |U_i^T U'_j|_F^2 / min(i, j), with U_i the top i right singular vectors of one A,
    and U'_j the top j of the other.

    Parameters
    ----------
    first, second : matrices or folders
        Two matrices A, each (rank, inputs), or two saved models or adapters.

    Returns
    -------
    array or dict
        phi(i, j) at [i - 1, j - 1]. For folders, one such array for each layer that both adapt.
        A simplex's A is its vertices' stacked, (n * r, inputs).
    """
    if isinstance(first, str | PathLike) and isinstance(second, str | PathLike):
        ours, theirs = _loras_of(first), _loras_of(second)
        if not (shared := [name for name in ours if name in theirs]):
            raise InputError(f"{first} and {second} adapt no layer in common.")
        return {name: subspace_similarity(ours[name].a, theirs[name].a) for name in shared}
    one, other = (_top(*_svd(_matrix(each)))[2] for each in (first, second))
    if one.shape[1] != other.shape[1]:
        raise InputError(
            f"One A reads {one.shape[1]} inputs, and the other {other.shape[1]}. "
            "Give two matrices of shape (rank, inputs)."
        )
    overlap = (one @ other.T).square().cumsum(0).cumsum(1).numpy()
    return overlap / (np.minimum(*np.indices(overlap.shape)) + 1)


def amplification(
    update: Matrix | StrPath, frozen: Matrix | nn.Module | None = None, rank: int | None = None
) -> Any:
    """How much an update amplifies the frozen matrix's component in the update's directions.

    |dW|_F / |U^T W V|_F, with U and V the top singular vectors of dW.

    Parameters
    ----------
    update : matrix or folder
        dW, or a saved model or adapter.
    frozen : matrix or torch.nn.Module, optional
        W. If `update` is an adapter's folder, the unmerged model that it was trained on. Leave it
        out for a saved estimator, whose backbone is then loaded.
    rank : int, optional
        The number of singular vectors. By default the update's rank.

    Returns
    -------
    float or dict
        The factor, 0 for an update of zero. For a folder, one for each layer.
    """
    if rank is not None and not (isinstance(rank, Integral) and rank >= 1):
        raise InputError(f"rank={rank!r} is not allowed. Give a whole number from 1.")
    if not isinstance(update, str | PathLike):
        return _amplification(_svd(_matrix(update)), _matrix(frozen), rank)
    loras = _loras_of(update)
    if frozen is None and not is_adapter(update):
        frozen = load(update, device="cpu").backbone_.model
    if not isinstance(frozen, nn.Module):
        raise InputError(f"Give the model that {update} was trained on as the second argument.")
    return {
        name: _amplification(each.svd(), frozen_matrix(frozen, each.path, each.block), rank)
        for name, each in loras.items()
    }


def projected_norm(directions: Matrix, frozen: Matrix, rank: int | None = None) -> float:
    """|U^T W V|_F, with U and V the top singular vectors of `directions`."""
    return _projected_norm(_svd(_matrix(directions)), _matrix(frozen), rank)


def frozen_matrix(model: nn.Module, path: str, block: str | None) -> Tensor:
    """A layer's weight as (outputs, inputs). `block` names a third of a fused matrix."""
    try:
        base_layer = model.get_submodule(path)
        weight = _matrix(base_layer.get_parameter("weight"))
    except AttributeError:
        raise InputError(f"This {type(model).__name__} has no layer {path}.") from None
    weight = weight if isinstance(base_layer, nn.Linear) else weight.T
    return weight.chunk(3)[QKV.index(block)] if block else weight


@dataclass
class _Factors:
    """The LoRA factors of one layer, for all n vertices.

    `down` is A, (n, r, inputs). `up` is B^T times the scale alpha / r, (n, r, outputs).
    """

    path: str
    block: str
    down: Tensor
    up: Tensor

    @property
    def a(self) -> Tensor:
        """The centroid's A, (n * r, inputs)."""
        return self.down.flatten(0, 1)

    def svd(self) -> tuple[Tensor, Tensor, Tensor]:
        """The SVD of the centroid's update, (outputs, inputs)."""
        return product_svd(self.up.flatten(0, 1).T / len(self.up), self.a)

    def gram(self) -> Tensor:
        """<B_i A_i, B_j A_j> = sum((B_i^T B_j) * (A_i A_j^T)), of shape (n, n)."""
        up, (n, rank, _) = self.up.flatten(0, 1), self.up.shape
        return ((up @ up.T) * (self.a @ self.a.T)).view(n, rank, n, rank).sum(dim=(1, 3))


@dataclass
class _Saved:
    """A folder's tensors, sorted by layer number, and its LoRA's scale alpha / r."""

    tensors: dict[str, Tensor]
    scale: float

    @classmethod
    def read(cls, path: StrPath) -> "_Saved":
        if is_adapter(path):
            description, tensors = read_adapter(path)
            adapters = description.adapters
        else:
            manifest, tensors = read_saved(path)
            adapters = Recipe.from_saved(manifest.recipe).adapters
        names = sorted(tensors, key=lambda x: [w.zfill(9 * w.isdigit()) for w in x.split(".")])
        scale = next((each.scale for each in adapters if isinstance(each, LoRA)), 1.0)
        return cls({name: tensors[name] for name in names}, scale)

    def _owners(self, ending: str) -> list[str]:
        """The prefixes, with their final dot, of the tensor names that end in `ending`."""
        return [x.removesuffix(ending) for x in self.tensors if f".{x}".endswith(f".{ending}")]

    def loras(self, with_gated: bool = False) -> dict[str, _Factors]:
        """Each LoRA by its layer's name. UniPELT's are measured with their gates at 1."""
        found = {}
        parts = {"lora": ""} | {f"lora_{block}": block for block in QKV}
        gated = {f"gated_{x}.low_rank": f"gated_{x}" for x in QKV} if with_gated else {}
        for part, block in (parts | gated).items():
            for owner in self._owners(f"{part}.down"):
                down, up = (self.tensors[f"{owner}{part}.{x}"].double() for x in ("down", "up"))
                found[f"{owner}{part}.down"] = _Factors(owner[:-1], block, down, up * self.scale)
        in_order = [found[name] for name in self.tensors if name in found]
        return {f"{each.path}.{each.block}".strip("."): each for each in in_order}

    def vectors(self) -> Iterator[tuple[str, str, Tensor]]:
        """The name, kind and vertices of each module other than LoRA."""
        for kind, leaves in _VECTOR_MODULES.items():
            for owner in self._owners(f"{kind}.{leaves[0]}"):
                own = [self.tensors[f"{owner}{kind}.{leaf}"].flatten(1) for leaf in leaves]
                yield f"{owner}{kind}", kind, torch.cat(own, dim=1)
        for owner in self._owners("lora_bias.shift"):
            yield f"{owner}bias", "bias", self.tensors[f"{owner}lora_bias.shift"]
        for owner in self._owners("prefix.vertices"):
            for layer, vertices in enumerate(self.tensors[f"{owner}prefix.vertices"].unbind(1)):
                yield f"{owner}prefix.{layer}", "prefix", vertices
        # Trainer's checkpoints hold the MLPs, whose outputs only the model can split by layer.
        for owner in self._owners("prefix.mlps.embedding"):
            with torch.device("meta"):
                mlps = PrefixMLPs(1, Prefix(1), (1, 1, 1), None)
            state = {x: self.tensors[f"{owner}prefix.mlps.{x}"] for x in mlps.state_dict()}
            yield f"{owner}prefix", "prefix", torch.func.functional_call(mlps, state, ())


def _loras_of(path: StrPath) -> dict[str, _Factors]:
    if not (loras := _Saved.read(path).loras()):
        raise InputError(f"{path} has no LoRA, and this measure is one of low-rank updates.")
    return loras


def _row(layer: str, kind: str, gram: Tensor, effective_rank: float | None) -> dict[str, Any]:
    """One row of `describe_updates`. `gram` holds the vertices' inner products, (n, n)."""
    n, squares, distance = len(gram), gram.diagonal(), None
    if n > 1:
        apart = (squares[:, None] + squares - 2 * gram).clamp_min(0).sqrt().sum() / (n * (n - 1))
        distance = float(apart / squares.sqrt().mean()) if squares.any() else 0.0
    return {
        "layer": layer,
        "kind": kind,
        "size": float(gram.mean().clamp_min(0).sqrt()),
        "effective_rank": effective_rank,
        "vertex_distance": distance,
    }


def _effective_rank(values: Tensor) -> float:
    return float(torch.special.entr(values / values.sum()).sum().exp()) if values.any() else 0.0


def _matrix(value: Any) -> Tensor:
    if not isinstance(value, Matrix) or value.ndim != 2 or 0 in value.shape:
        found = f"shape {tuple(value.shape)}" if isinstance(value, Matrix) else f"{value!r:.40}"
        raise InputError(f"Expected a matrix, as a tensor or an array, and got {found}.")
    matrix = value.detach().cpu() if isinstance(value, Tensor) else torch.from_numpy(value.copy())
    if not matrix.isfinite().all():
        raise InputError("A matrix holds values that are not finite.")
    return matrix.double()


def _svd(matrix: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return torch.linalg.svd(matrix, full_matrices=False)


def _top(
    u: Tensor, values: Tensor, vt: Tensor, most: int | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Truncate an SVD to its numerical rank, or to `most` singular values if that is fewer."""
    rank = min(int((values > _NOISE * values[0]).sum()), most or len(values))
    return u[:, :rank], values[:rank], vt[:rank]


def _projected_norm(svd: tuple[Tensor, Tensor, Tensor], frozen: Tensor, rank: int | None) -> float:
    u, _, vt = _top(*svd, rank)
    if (shape := (len(u), vt.shape[1])) != frozen.shape:
        raise InputError(f"The update is {shape}, and the frozen matrix {tuple(frozen.shape)}.")
    return float((u.T @ frozen @ vt.T).norm())


def _amplification(svd: tuple[Tensor, Tensor, Tensor], frozen: Tensor, rank: int | None) -> float:
    size, projected = svd[1].norm(), _projected_norm(svd, frozen, rank)
    return float(size / projected) if size else 0.0
