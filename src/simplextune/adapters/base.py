"""What every adapter kind is made of: its settings, and the parts that it puts into a model."""

from collections.abc import Iterable
from typing import Any, ClassVar, Self

import torch
from torch import Generator, Tensor, nn
from torch.utils.hooks import RemovableHandle

from simplextune.backbones.scope import ForwardContext
from simplextune.settings import Settings


class AdapterModule(nn.Module):
    """An adapter's vertices at one place in a model. Each parameter's first axis is the vertex.

    While connected, a part is the child `name` of the module at `path`, its host, and acts through
    hooks. So the model's own modules and weights keep their names and their types.
    """

    def __init__(self, path: str, name: str, scope: ForwardContext) -> None:
        super().__init__()
        self.path, self.name, self.scope = path, name, scope
        self.hooks: list[RemovableHandle] = []

    @property
    def key(self) -> str:
        """The part's own path in the model."""
        return f"{self.path}.{self.name}".lstrip(".")

    def connect(self, model: nn.Module) -> None:
        host = model.get_submodule(self.path)
        host.add_module(self.name, self.train(host.training))

    def disconnect(self, model: nn.Module) -> None:
        while self.hooks:
            self.hooks.pop().remove()
        delattr(model.get_submodule(self.path), self.name)

    def inference_state(self) -> dict[str, Tensor]:
        """What is kept of the vertices once training is over."""
        return dict(self.named_parameters())

    def load_frozen(self, name: str, tensor: Tensor) -> None:
        """Take one of the `delivered` tensors back, frozen, before the part is connected."""
        setattr(*owner_of(self, name), nn.Parameter(tensor, requires_grad=False))


class Update(AdapterModule):
    """A part that adds to its host's output, and so can be merged into one of its parameters."""

    parameter: ClassVar[str]

    def connect(self, model: nn.Module) -> None:
        super().connect(model)
        host = model.get_submodule(self.path)
        self.hooks.append(host.register_forward_hook(self._add, prepend=True, with_kwargs=True))

    def _add(self, _: nn.Module, args: tuple, kwargs: dict[str, Any], output: Tensor) -> Tensor:
        states = args[0] if args else next(iter(kwargs.values()))
        if output.is_nested:  # nn.TransformerEncoder drops the padding when it only predicts
            rows = zip(states.unbind(), output.unbind(), strict=True)
            return torch.nested.as_nested_tensor([self.forward(*row) for row in rows])
        return self.forward(states, output)

    def change(self, weights: Tensor) -> Tensor:
        """What the point `weights`, of shape (n,), adds to the host's parameter."""
        raise NotImplementedError

    @torch.no_grad()
    def merge(self, model: nn.Module, weights: Tensor) -> nn.Parameter:
        """Give the host a new parameter with the change in it. Return the old one, untouched."""
        host = model.get_submodule(self.path)
        old = host.get_parameter(self.parameter)
        new = (old + self.change(weights).to(old.device)).to(old.dtype)
        setattr(host, self.parameter, nn.Parameter(new, requires_grad=False))
        return old


class Adapter(Settings):
    """The settings of one kind of adapter."""

    kind: ClassVar[str]
    alone: ClassVar[bool] = False  # it takes no other kind beside it
    reads_every_token: ClassVar[bool] = False  # also those that the last layer could skip

    def build(
        self, model: nn.Module, scope: ForwardContext, n_vertices: int, generator: Generator | None
    ) -> list[AdapterModule]:
        """New parts for a model, in float32 on PyTorch's default device, not yet connected."""
        raise NotImplementedError

    def for_inference(self) -> Self:
        """The settings whose modules hold the tensors that `inference_state` returns."""
        return self


def inference_state(parts: Iterable[AdapterModule]) -> dict[str, Tensor]:
    """Copies of the parts' delivered tensors, by their names in the model."""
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
    if not tensor.is_meta:  # there a draw gives no numbers, and is slow
        tensor.normal_(std=std, generator=generator)
    return nn.Parameter(tensor)


def zeros(*shape: int) -> nn.Parameter:
    """A parameter that starts at zero."""
    return nn.Parameter(torch.zeros(shape))
