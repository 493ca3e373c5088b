"""The model's own tensors that are saved with an adapter, such as a classification head."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from simplextune.adapters.base import owner_of, parameters_named
from simplextune.attaching.half_cast import HalfCast
from simplextune.errors import InputError


def is_within(name: str, owner: str) -> bool:
    """Whether the dotted `name` contains `owner`, as "bert.pooler.bias" contains "pooler"."""
    return f".{owner}." in f".{name}."


class AlsoTrained:
    """The tensors that `also_train` names, batch-norm statistics, and the `frozen` parameters.

    While installed, the model works on copies of them, so the originals can be restored.

    Attributes
    ----------
    aliases : dict
        Maps the name under which each tensor is saved (its first in the state dict) to all of its
        names. Tied weights have several names, unless `untied` lists them.
    """

    _casts: Mapping[str, HalfCast] = {}  # by first name, while installed

    def __init__(
        self,
        model: nn.Module,
        names: Sequence[str],
        untied: Sequence[str] = (),
        frozen: Sequence[str] = (),
    ) -> None:
        self.model = model
        parameters = parameters_named(model)
        for name in names:
            if not any(is_within(each, name) for each in parameters):
                owners = dict.fromkeys(".".join(each.split(".")[:-1][:2]) for each in parameters)
                raise InputError(
                    f'also_train names "{name}", and the model has no such module or parameter. '
                    f"Its modules include: {', '.join(list(filter(None, owners))[-12:])}."
                )
        # Running statistics change in training mode even where every parameter is frozen.
        statistics = [
            f"{path}.{name}".lstrip(".")
            for path, module in model.named_modules()
            if getattr(module, "track_running_stats", False)
            for name, _ in module.named_buffers(recurse=False)
        ]
        state = model.state_dict(keep_vars=True)
        trained = {each for each in state if any(is_within(each, name) for name in names)}
        wanted = {*trained, *statistics, *frozen}
        ties: dict[int | str, list[str]] = {}
        for name, tensor in state.items():
            if isinstance(tensor, Tensor):
                ties.setdefault(name if name in untied else id(tensor), []).append(name)
        self.aliases = {group[0]: group for group in ties.values() if wanted.intersection(group)}
        self._spare: dict[str, Tensor] = {}
        for first, group in self.aliases.items():
            copy = state[first].detach().clone()
            if first in parameters:
                trainable = copy.is_floating_point() and not trained.isdisjoint(group)
                copy = nn.Parameter(copy, trainable)
                copy.data = copy.data.to(_training_dtype(copy, copy.dtype))
            self._spare[first] = copy

    def tensors(self) -> dict[str, Tensor]:
        """The tensors that are in the model now, by their first names."""
        # Not through getattr, which gives the float16 cast during a forward pass.
        owners: dict[str, Any] = {name: owner_of(self.model, name) for name in self.aliases}
        return {name: (x._parameters | x._buffers)[leaf] for name, (x, leaf) in owners.items()}

    def spare(self) -> dict[str, Tensor]:
        """The tensors not in the model now: the originals while installed, else the copies."""
        return dict(self._spare)

    def install(self) -> None:
        """Put the copies into the model."""
        originals = self.tensors()
        self._exchange({x: _training_dtype(self._spare[x], originals[x].dtype) for x in originals})
        self._casts = {
            first: HalfCast(self.model, self.aliases[first])
            for first, copy in self.tensors().items()
            if copy.dtype != originals[first].dtype
        }

    def uninstall(self) -> None:
        """Put the originals back."""
        dtypes = {first: copy.dtype for first, copy in self.tensors().items()}
        self._exchange(dtypes | {first: cast.remove() for first, cast in self._casts.items()})
        self._casts = {}

    def _exchange(self, dtypes: Mapping[str, torch.dtype]) -> None:
        current = self.tensors()
        for first, group in self.aliases.items():
            # The model may have been moved or converted while this tensor was set aside.
            tensor = self._spare[first]
            tensor.data = tensor.data.to(current[first].device, dtypes[first])
            for name in group:
                setattr(*owner_of(self.model, name), tensor)
        self._spare = current


def _training_dtype(copy: Tensor, dtype: torch.dtype) -> torch.dtype:
    # GradScaler refuses float16 gradients, and Adam's epsilon rounds to zero in float16.
    return torch.float32 if copy.requires_grad and dtype == torch.float16 else dtype
