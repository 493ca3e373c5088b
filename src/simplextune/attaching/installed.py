"""One adapter fitted to one model. Each step that changes the model has an exact inverse."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from simplextune import storage
from simplextune.adapters.base import AdapterModule, Update, inference_state, parameters_named
from simplextune.adapters.full import Full
from simplextune.attaching.also_trained import AlsoTrained, moved_like
from simplextune.attaching.hooks import UncalledLayerCheck
from simplextune.attaching.saved import AdapterConfig
from simplextune.backbones.scope import ForwardContext
from simplextune.errors import InputError, listing
from simplextune.simplex import centroid


class InstalledAdapter:
    """The parts and the copies of one adapter. Building them leaves the model alone.

    With `tensors` they are loaded. `more` names what is trained beyond the description's own.
    """

    def __init__(
        self,
        model: nn.Module,
        scope: ForwardContext,
        description: AdapterConfig,
        tensors: Mapping[str, Tensor] | None = None,
        more: Sequence[str] = (),
    ) -> None:
        if any(isinstance(each, Full) for each in description.adapters):
            raise InputError(
                '"full" trains the model\'s own weights, so there is nothing to attach. '
                "Train the model as it is, or name some of its modules in also_train."
            )
        self.model = model
        names = list(dict.fromkeys([*description.also_train, *more]))
        self.description = replace(description, also_train=names)
        # Values that are about to be overwritten should not use up the user's random numbers.
        generator = None if tensors is None else torch.Generator(torch.get_default_device())
        self.parts = [
            part
            for adapter in description.adapters
            for part in adapter.build(model, scope, description.n_vertices, generator)
        ]
        for part in self.parts:
            if hasattr(model.get_submodule(part.path), part.name):
                raise InputError(f"The adapter needs the name {part.key}, which the model uses.")
            self._move(part)  # memory runs out now, if at all, and not halfway through `install`
        self.also_trained = AlsoTrained(model, names, description.untied)
        self.unmerged: list[tuple[Update, nn.Parameter]] = []  # each host's former parameter
        self._watch = UncalledLayerCheck()
        if tensors is not None:
            saved = self.also_trained
            if more:
                saved = AlsoTrained(model, description.also_train, description.untied)
            spare = self.also_trained.spare()
            own = self._vertices() | {name: spare[name] for name in saved.aliases}
            storage.check_tensors(own, tensors)
            with torch.no_grad():
                for name, tensor in tensors.items():
                    own[name].copy_(tensor)

    def install(self) -> None:
        self.also_trained.swap()
        for part in self.parts:
            self._connect(part)
        self._report = self.model.register_forward_hook(self._watch.report)

    def uninstall(self) -> None:
        self._report.remove()
        self.unmerge()
        for part in reversed(self.parts):
            part.disconnect(self.model)
        self.also_trained.swap()

    def _connect(self, part: AdapterModule) -> None:
        self._move(part).connect(self.model)
        if isinstance(part, Update):
            self._watch.follow(self.model, part)

    def _move(self, part: AdapterModule) -> AdapterModule:
        return part.to(next(self.model.get_submodule(part.path).parameters()).device)

    @property
    def updates(self) -> list[Update]:
        return [part for part in self.parts if isinstance(part, Update)]

    def merge(self) -> None:
        if not self.unmerged:
            for part in self.updates:
                old = part.merge(self.model, centroid(self.description.n_vertices))
                part.disconnect(self.model)
                self.unmerged.append((part, old))

    def unmerge(self) -> None:
        # Last first, since the blocks of a fused matrix were merged one upon the other.
        for part, old in reversed(self.unmerged):
            host = self.model.get_submodule(part.path)
            setattr(host, part.parameter, moved_like(old, host.get_parameter(part.parameter)))
        for part, _ in self.unmerged:
            self._connect(part)
        self.unmerged = []

    def _vertices(self) -> dict[str, Tensor]:
        return {
            f"{part.key}.{name}": parameter
            for part in self.parts
            for name, parameter in part.named_parameters()
        }

    def _also_trained(self) -> dict[str, Tensor]:
        before = {
            f"{part.path}.{part.parameter}".lstrip("."): old
            for part, old in reversed(self.unmerged)
        }
        return {name: before.get(name, each) for name, each in self.also_trained.tensors().items()}

    def state(self) -> dict[str, Tensor]:
        """The very tensors that training changes, by their names in the unmerged model."""
        return self._vertices() | self._also_trained()

    def for_inference(self) -> tuple[AdapterConfig, dict[str, Tensor]]:
        """What is kept once training is over."""
        adapters = [adapter.for_inference() for adapter in self.description.adapters]
        tensors = inference_state(self.parts) | self._also_trained()
        return replace(self.description, adapters=adapters), tensors

    def check_complete(self) -> None:
        """Raise if the model trains a parameter that would not be saved."""
        kept = {id(tensor) for tensor in self.state().values()}
        left_out = [
            name
            for name, parameter in parameters_named(self.model).items()
            if parameter.requires_grad and id(parameter) not in kept
        ]
        if left_out:
            raise InputError(
                f"Saving would leave out trainable parameters: {listing(left_out, 3)}. "
                "Name them in also_train when you attach, or freeze them."
            )
