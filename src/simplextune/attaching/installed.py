"""One adapter built for one model. Each step that changes the model has an exact inverse."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig

from simplextune.adapters.base import AdapterModule, Update, inference_state, parameters_named
from simplextune.adapters.full import Full
from simplextune.attaching.also_trained import AlsoTrained
from simplextune.attaching.hooks import UncalledLayerCheck, allow_attention_dropout_on_mps
from simplextune.attaching.saved import AdapterConfig
from simplextune.attaching.swaps import (
    Swap,
    default_labels,
    forget_traced_graphs,
    moved_like,
    untie_weights,
)
from simplextune.backbones.context import ForwardContext
from simplextune.errors import InputError, listing
from simplextune.simplex import centroid
from simplextune.store import storage


class InstalledAdapter:
    """An adapter's modules, and its copies of the model's own tensors.

    The model is unchanged until `install` is called.

    Parameters
    ----------
    description : AdapterConfig
        The adapters to build.
    tensors : dict, optional
        Saved values to load, which must be exactly those that `description` implies.
    also_train, frozen : list of str
        Names to add to the lists `description.also_train` and `description.frozen`.
    head : Swap, optional
        Changes to the model's head that this adapter needs.
    """

    _head = _untied = Swap()  # empty, so toggling it does nothing

    def __init__(
        self,
        model: nn.Module,
        context: ForwardContext,
        description: AdapterConfig,
        tensors: Mapping[str, Tensor] | None = None,
        also_train: Sequence[str] = (),
        frozen: Sequence[str] = (),
        head: Swap | None = None,
    ) -> None:
        if any(isinstance(each, Full) for each in description.adapters):
            raise InputError(
                '"full" trains the model\'s own weights, so there is nothing to attach. '
                "Train the model as it is, or name some of its modules in also_train."
            )
        self.model, self._head = model, head or Swap()
        # Each merged module, with the original parameter that it replaced.
        self.unmerged: list[tuple[Update, nn.Parameter]] = []
        self._watch = UncalledLayerCheck()
        self.description = replace(
            description,
            also_train=list(dict.fromkeys([*description.also_train, *also_train])),
            frozen=list(dict.fromkeys([*description.frozen, *frozen])),
        )
        self._head.toggle()
        try:
            self._build(context, is_new=tensors is None)
            if tensors is not None:
                self._load(description, tensors)
        finally:
            self._head.toggle()

    def _build(self, context: ForwardContext, is_new: bool) -> None:
        model, description = self.model, self.description
        # Values that are about to be overwritten should not use up the user's random numbers.
        generator = None if is_new else torch.Generator(torch.get_default_device())
        self.parts = [
            part
            for adapter in description.adapters
            for part in adapter.build(model, context, description.n_vertices, generator)
        ]
        for part in self.parts:
            if hasattr(model.get_submodule(part.path), part.name):
                raise InputError(f"The adapter needs the name {part.key}, which the model uses.")
            self._move(part)  # so that memory runs out here, and not halfway through `install`
        self.also_trained = self._copies(description)
        self._refuse_offloaded()
        copies = self.also_trained.spare()
        labels = description.labels or (_label_names(model) if copies else ())
        frozen = [x for x in description.frozen if x in copies and not copies[x].requires_grad]
        self.description = replace(description, frozen=frozen, labels=labels)

    def _copies(self, description: AdapterConfig) -> AlsoTrained:
        return AlsoTrained(
            self.model, description.also_train, description.untied, description.frozen
        )

    def _refuse_offloaded(self) -> None:
        """Raise if Accelerate has offloaded a needed weight, which leaves it on the meta device."""
        if not any("_hf_hook" in vars(each) for each in self.model.modules()):
            return
        empty = [part.path for part in self.parts if next(part.parameters()).is_meta]
        empty += [name for name, each in self.also_trained.spare().items() if each.is_meta]
        if empty:
            raise InputError(
                "The model's device_map offloads these to disk or to the CPU, so they cannot be "
                f"adapted or trained: {listing(filter(None, empty), 3) or 'its first layer'}. "
                "Load the model without offloading, or choose other layers."
            )

    def _load(self, saved: AdapterConfig, tensors: Mapping[str, Tensor]) -> None:
        copies = self.also_trained.spare()
        names = self._copies(saved).aliases
        targets = self._vertices() | {name: copies[name] for name in names}
        # Skip the saved `frozen` tensors of layers that this model lacks, such as a pooler.
        tensors = {x: each for x, each in tensors.items() if x in targets or x not in saved.frozen}
        storage.check_tensors(targets, tensors)
        with torch.no_grad():
            for name, tensor in tensors.items():
                targets[name].copy_(tensor)

    def install(self) -> None:
        """Put the adapter into the model."""
        self._head.toggle()
        self.also_trained.install()
        for part in self.parts:
            self._connect(part)
        self._report = self.model.register_forward_hook(self._watch.report)
        forget_traced_graphs()

    def uninstall(self) -> None:
        """Undo `install`, and `merge` too."""
        self._report.remove()
        self.unmerge()
        for part in reversed(self.parts):
            part.disconnect(self.model)
        self.also_trained.uninstall()
        self._head.toggle()

    def _connect(self, part: AdapterModule) -> None:
        self._move(part).connect(self.model)
        if isinstance(part, Update):
            self._watch.follow(self.model, part)
        # Register the hooks on the first module of each type. Merging disconnects the LoRA modules
        # and removes their hooks, and the other types still need theirs.
        if part is next(each for each in self.parts if type(each) is type(part)):
            part.hooks += allow_attention_dropout_on_mps(self.model)

    def _move(self, part: AdapterModule) -> AdapterModule:
        return part.to(next(self.model.get_submodule(part.path).parameters()).device)

    @property
    def updates(self) -> list[Update]:
        """The modules that can be merged."""
        return [part for part in self.parts if isinstance(part, Update)]

    def merge(self) -> None:
        """Add each update's centroid to its layer's weights: all of them, or none."""
        if self.unmerged:
            return
        try:
            for part in self.updates:
                old = part.merge(self.model, centroid(self.description.n_vertices))
                part.disconnect(self.model)
                self.unmerged.append((part, old))
            self._untied = untie_weights(self.model) if self.unmerged else Swap()
        except BaseException:  # the new weights need memory, which may run out
            self.unmerge()
            raise
        self._untied.toggle()

    def unmerge(self) -> None:
        """Undo `merge`."""
        self._untied.toggle()
        self._untied = Swap()
        # In reverse order, since the query, key and value updates of a fused qkv matrix were merged
        # into the same parameter one after another.
        for part, old in reversed(self.unmerged):
            base_layer = self.model.get_submodule(part.path)
            setattr(
                base_layer,
                part.parameter,
                moved_like(old, base_layer.get_parameter(part.parameter)),
            )
        for part, _ in self.unmerged:
            self._connect(part)
        if self.unmerged:
            forget_traced_graphs()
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
        """The tensors of a checkpoint, not copied, by their names in the unmerged model."""
        return self._vertices() | self._also_trained()

    def for_inference(self) -> tuple[AdapterConfig, dict[str, Tensor]]:
        """The config and the tensors that prediction needs, which leave out prefix MLPs."""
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


def _label_names(model: nn.Module) -> list[str]:
    """The names of the model's classes, or none if they are the defaults."""
    config: Any = getattr(model, "config", None)
    by_index = (config.id2label or {}) if isinstance(config, PreTrainedConfig) else {}
    names = [str(by_index[index]) for index in sorted(by_index)]
    return [] if names == default_labels(len(names)) else names
