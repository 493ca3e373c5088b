"""Full fine-tuning: private copies of all the backbone's weights, as a simplex of one vertex."""

from dataclasses import dataclass
from typing import ClassVar

from torch import Generator, Tensor, nn

from simplextune.adapters.base import Adapter, AdapterModule, owner_of, parameters_named
from simplextune.backbones.context import ForwardContext
from simplextune.errors import InputError

ONE_VERTEX = (
    'adapter="full" has one vertex, as each further one would be another copy of the backbone. '
    "Leave n_vertices out, or choose another adapter."
)


@dataclass(repr=False)
class Full(Adapter):
    """Train every weight of the backbone. Users choose it by its name, "full"."""

    kind: ClassVar[str] = "full"
    alone: ClassVar[bool] = True

    def build(
        self,
        model: nn.Module,
        context: ForwardContext,
        n_vertices: int,
        generator: Generator | None,
    ) -> list[AdapterModule]:
        if n_vertices > 1:
            raise InputError(ONE_VERTEX)
        return [Weights(model, context)]


class Weights(AdapterModule):
    """Trainable copies of the backbone's parameters, with no vertex axis.

    While connected they replace the originals, which other models may share and which are never
    written to. Tied weights stay tied.
    """

    def __init__(self, model: nn.Module, context: ForwardContext) -> None:
        super().__init__("", "full", context)
        first = {id(tensor): name for name, tensor in model.named_parameters()}
        self.first_name = {name: first[id(x)] for name, x in parameters_named(model).items()}
        self.copies = {
            name: nn.Parameter(tensor.detach().clone()) for name, tensor in model.named_parameters()
        }
        self._originals: dict[str, nn.Parameter] = {}

    def by_every_name(self) -> dict[str, Tensor]:
        """The copies by parameter name. A tied parameter appears under each of its names."""
        return {name: self.copies[first] for name, first in self.first_name.items()}

    def inference_state(self) -> dict[str, Tensor]:
        return dict(self.copies)

    def load_frozen(self, name: str, tensor: Tensor) -> None:
        self.copies[name] = nn.Parameter(tensor.to(self.copies[name].dtype), requires_grad=False)

    def connect(self, model: nn.Module) -> None:
        self._originals = parameters_named(model)
        for name, tensor in self.by_every_name().items():
            setattr(*owner_of(model, name), tensor)

    def disconnect(self, model: nn.Module) -> None:
        for name, tensor in self._originals.items():
            setattr(*owner_of(model, name), tensor)
