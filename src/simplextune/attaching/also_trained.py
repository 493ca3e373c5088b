"""The model's own tensors that change along with an adapter, and so are saved with it."""

from collections.abc import Sequence

from torch import Tensor, nn

from simplextune.adapters.base import parameters_named
from simplextune.errors import InputError


def is_within(name: str, owner: str) -> bool:
    """Whether `owner` is the end of a tensor's name, or of the path of a module that holds it."""
    return f".{owner}." in f".{name}."


class AlsoTrained:
    """The tensors that `also_train` names, and the running statistics of batch normalisation.

    The model works on copies of them, and gets the untouched originals back.
    """

    def __init__(self, model: nn.Module, names: Sequence[str], untied: Sequence[str] = ()) -> None:
        self.model = model
        parameters = parameters_named(model)
        for name in names:
            if not any(is_within(each, name) for each in parameters):
                owners = dict.fromkeys(".".join(each.split(".")[:-1][:2]) for each in parameters)
                raise InputError(
                    f'also_train names "{name}", and the model has no such module or parameter. '
                    f"Its modules include: {', '.join(list(filter(None, owners))[-12:])}."
                )
        # Statistics move in training mode even where every parameter is frozen.
        statistics = [
            f"{path}.{name}".lstrip(".")
            for path, module in model.named_modules()
            if getattr(module, "track_running_stats", False)
            for name, _ in module.named_buffers(recurse=False)
        ]
        wanted = {*statistics}
        own = model.state_dict(keep_vars=True)
        wanted |= {each for each in own if any(is_within(each, name) for name in names)}
        ties: dict[int | str, list[str]] = {}
        for name, tensor in own.items():
            if isinstance(tensor, Tensor):
                ties.setdefault(name if name in untied else id(tensor), []).append(name)
        # Each tensor is saved once, under the first of its names.
        self.aliases = {group[0]: group for group in ties.values() if wanted.intersection(group)}
        self._spare: dict[str, Tensor] = {}
        for first in self.aliases:
            copy = own[first].detach().clone()
            is_parameter = first in parameters
            self._spare[first] = (
                nn.Parameter(copy, copy.is_floating_point()) if is_parameter else copy
            )

    def tensors(self) -> dict[str, Tensor]:
        """What the model holds under the saved names now."""
        return {name: getattr(*self._place(name)) for name in self.aliases}

    def spare(self) -> dict[str, Tensor]:
        """What the next `swap` puts into the model."""
        return dict(self._spare)

    def swap(self) -> None:
        """Exchange the originals for the copies, or back."""
        held = self.tensors()
        for first, group in self.aliases.items():
            tensor = moved_like(self._spare[first], held[first])
            for name in group:
                setattr(*self._place(name), tensor)
        self._spare = held

    def _place(self, name: str) -> tuple[nn.Module, str]:
        path, _, leaf = name.rpartition(".")
        return self.model.get_submodule(path), leaf


def moved_like(tensor: Tensor, model_tensor: Tensor) -> Tensor:
    """Let a tensor that was kept aside follow a `model.to(...)` that it has missed."""
    tensor.data = tensor.data.to(model_tensor)
    return tensor
