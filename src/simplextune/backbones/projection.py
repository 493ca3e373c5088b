"""The modules that a sentence encoder applies after pooling: Dense and Normalize."""

import hashlib
import re

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from simplextune.backbone_spec import Checkpoint, Conventions, Dense
from simplextune.backbones.checkpoints import changed_error, fetch

WEIGHTS = "model.safetensors"


class DenseLayer(nn.Module):
    """activation(W x + b), plus an optional residual. Parameter names match the weights file."""

    def __init__(self, dense: Dense, weights: dict[str, Tensor]) -> None:
        super().__init__()
        outputs, inputs = weights["linear.weight"].shape
        self.linear = nn.Linear(inputs, outputs, "linear.bias" in weights, device="meta")
        self.activation = getattr(nn, dense.activation)()
        self.residual: nn.Module | None = nn.Identity() if dense.residual else None
        if dense.residual and inputs != outputs:
            self.residual = nn.Linear(inputs, outputs, bias=False, device="meta")
        self.load_state_dict(weights, assign=True)

    def forward(self, embeddings: Tensor) -> Tensor:
        output = self.activation(self.linear(embeddings))
        return output if self.residual is None else output + self.residual(embeddings)


class Normalize(nn.Module):
    def forward(self, embeddings: Tensor) -> Tensor:
        return functional.normalize(embeddings, dim=-1)


class Projection(nn.Module):
    """Maps pooled states (texts, inputs) to embeddings (texts, `width`), in float32."""

    def __init__(self, layers: list[nn.Module], inputs: int, truncate_dim: int | None) -> None:
        super().__init__()
        self.layers, self.width = nn.Sequential(*layers), inputs
        for linear in (layer.linear for layer in layers if isinstance(layer, DenseLayer)):
            if linear.in_features != self.width:
                raise ValueError(
                    f"one of its Dense modules takes {linear.in_features} features, and is given "
                    f"{self.width}."
                )
            self.width = linear.out_features
        self.width = min(self.width, truncate_dim or self.width)
        self.requires_grad_(False)

    def forward(self, pooled: Tensor) -> Tensor:
        return self.layers(pooled)[..., : self.width]


def load_projection(checkpoint: Checkpoint, conventions: Conventions, inputs: int) -> Projection:
    """Build the modules that `conventions` lists, from the checkpoint's files."""
    layers: list[nn.Module] = []
    for module in conventions.projection:
        if not isinstance(module, Dense):
            layers.append(Normalize())
            continue
        weights = read_dense_weights(checkpoint, module.path)
        if weights_digest(weights) != module.digest:
            raise changed_error(checkpoint.id)
        layers.append(DenseLayer(module, weights))
    return Projection(layers, inputs, conventions.truncate_dim)


def read_dense_weights(checkpoint: Checkpoint, folder: str) -> dict[str, Tensor]:
    """A Dense module's tensors in float32, from either file that sentence-transformers writes."""
    if not re.fullmatch(r"\w[\w-]*", folder):
        raise ValueError(f'its Dense module is in "{folder}", which is not a subfolder.')
    if path := fetch(checkpoint, f"{folder}/{WEIGHTS}"):
        weights = safetensors.torch.load(path.read_bytes())
    elif path := fetch(checkpoint, f"{folder}/pytorch_model.bin"):
        weights = torch.load(path, map_location="cpu", weights_only=True)
    else:
        raise ValueError(f"its Dense module has no weights in {folder}.")
    return {name: tensor.float().contiguous() for name, tensor in weights.items()}


def weights_digest(weights: dict[str, Tensor]) -> str:
    """A digest of the values, which is the same in either file format."""
    digest = hashlib.sha256()
    for name in sorted(weights):
        digest.update(weights[name].numpy().tobytes())
    return f"sha256:{digest.hexdigest()}"
