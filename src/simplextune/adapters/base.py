"""The base classes of an adapter kind: its settings, and the modules that it adds to a model."""

from collections.abc import Iterable
from typing import Any, ClassVar, Self

import torch
from torch import Generator, Tensor, nn
from torch.utils.hooks import RemovableHandle

from simplextune.backbones.context import ForwardContext
from simplextune.settings import Settings


class AdapterModule(nn.Module):
    """An adapter's parameters for one layer of a model. Their first axis is the vertex.

    While connected, this module is the child `name` of the base layer at `path`, and runs in that
    layer's hooks. So the model's own modules and weights keep their names and their types.
    """

    def __init__(self, path: str, name: str, context: ForwardContext) -> None:
        super().__init__()
        self.path, self.name, self.context = path, name, context
        self.hooks: list[RemovableHandle] = []

    @property
    def key(self) -> str:
        """This module's path in the model."""
        return f"{self.path}.{self.name}".lstrip(".")

    def connect(self, model: nn.Module) -> None:
        """Add this module to its base layer. Subclasses register their hooks here."""
        base_layer = model.get_submodule(self.path)
        base_layer.add_module(self.name, self.train(base_layer.training))

    def disconnect(self, model: nn.Module) -> None:
        """Undo `connect`."""
        while self.hooks:
            self.hooks.pop().remove()
        delattr(model.get_submodule(self.path), self.name)

    def inference_state(self) -> dict[str, Tensor]:
        """The tensors that prediction needs, by their names in this module."""
        return dict(self.named_parameters())

    def load_frozen(self, name: str, tensor: Tensor) -> None:
        """Set one tensor of `inference_state` as a frozen parameter. Call before `connect`."""
        setattr(*owner_of(self, name), nn.Parameter(tensor, requires_grad=False))


class Update(AdapterModule):
    """A linear addition to the base layer's output, which can be merged into its `parameter`."""

    parameter: ClassVar[str]

    def connect(self, model: nn.Module) -> None:
        super().connect(model)
        base_layer = model.get_submodule(self.path)
        self.hooks.append(
            base_layer.register_forward_hook(self._add, prepend=True, with_kwargs=True)
        )

    def _add(self, _: nn.Module, args: tuple, kwargs: dict[str, Any], output: Tensor) -> Tensor:
        states = args[0] if args else next(iter(kwargs.values()))
        if output.is_nested:  # nn.TransformerEncoder drops the padding at inference
            rows = zip(states.unbind(), output.unbind(), strict=True)
            return torch.nested.as_nested_tensor([self.forward(*row) for row in rows])
        return self.forward(states, output)

    def change(self, weights: Tensor) -> Tensor:
        """The change to the base layer's parameter at the point `weights`, of shape (n,)."""
        raise NotImplementedError

    @torch.no_grad()
    def merge(self, model: nn.Module, weights: Tensor) -> nn.Parameter:
        """Replace the base layer's parameter by a merged copy, and return the original."""
        base_layer = model.get_submodule(self.path)
        old = base_layer.get_parameter(self.parameter)
        new = (old + self.change(weights).to(old.device)).to(old.dtype)
        setattr(base_layer, self.parameter, nn.Parameter(new, requires_grad=False))
        return old


class Adapter(Settings):
    """The settings of one kind of adapter."""

    kind: ClassVar[str]
    alone: ClassVar[bool] = False  # it cannot be combined with another kind
    reads_every_token: ClassVar[bool] = False  # if True, `FirstTokensOnly` cannot be used

    def build(
        self,
        model: nn.Module,
        context: ForwardContext,
        n_vertices: int,
        generator: Generator | None,
    ) -> list[AdapterModule]:
        """New modules for a model, in float32 on PyTorch's default device, not yet connected."""
        raise NotImplementedError

    def first_block(self, model: nn.Module) -> int:
        """The index of the first of the model's blocks whose output these adapters can change."""
        return 0

    def for_inference(self) -> Self:
        """These settings with the training-only parts, such as a prefix's MLPs, turned off."""
        return self


def inference_state(parts: Iterable[AdapterModule]) -> dict[str, Tensor]:
    """Copies of the tensors that prediction needs, by their names in the model."""
    with torch.no_grad():
        return {
            f"{part.key}.{name}": tensor.clone(memory_format=torch.contiguous_format)
            for part in parts
            for name, tensor in part.inference_state().items()
        }


def parameters_named(model: nn.Module) -> dict[str, nn.Parameter]:
    """The parameters by name. A tied one appears under each of its names."""
    return dict(model.named_parameters(remove_duplicate=False))


def owner_of(model: nn.Module, name: str) -> tuple[nn.Module, str]:
    """The module that holds a parameter or buffer, and the tensor's name in that module."""
    path, _, leaf = name.rpartition(".")
    return model.get_submodule(path), leaf


def normal(shape: tuple[int, ...], std: float, generator: Generator | None) -> nn.Parameter:
    """A parameter drawn from N(0, std^2)."""
    tensor = torch.empty(shape)
    if not tensor.is_meta:  # sampling on the meta device is slow, and yields nothing
        tensor.normal_(std=std, generator=generator)
    return nn.Parameter(tensor)


def zeros(*shape: int) -> nn.Parameter:
    """A parameter initialised to zero."""
    return nn.Parameter(torch.zeros(shape))
