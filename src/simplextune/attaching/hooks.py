"""Hooks on the forward pass of a model that runs in the user's own training loop."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from simplextune.adapters.base import AdapterModule
from simplextune.backbones.context import ForwardContext
from simplextune.backbones.families import FAMILIES, type_of
from simplextune.errors import listing, notify


class AttachedContext(ForwardContext):
    """A context that takes the batch size from the model's input.

    In the supported families, every layer's first axis is the batch. In other models a layer may be
    given flattened tokens or windows, and then draws one point for the whole batch.
    """

    def __init__(self) -> None:
        super().__init__()
        self._running = False
        # Keyed by a layer's states.shape[:1].
        self._batch_size_at: dict[tuple[int, ...], int | None] = {}

    def watch(self, model: nn.Module) -> list[RemovableHandle]:
        """Register the hooks that the model needs while it has an adapter."""
        hooks = [model.register_forward_pre_hook(_require_input_grad, with_kwargs=True)]
        if type_of(model) not in FAMILIES:
            hooks.append(model.register_forward_pre_hook(self._enter, with_kwargs=True))
            hooks.append(model.register_forward_hook(self._leave, always_call=True))
        return hooks

    def _enter(self, _: nn.Module, args: tuple, kwargs: dict[str, Any]) -> None:
        inputs = (each for each in (*args, *kwargs.values()) if isinstance(each, Tensor))
        self.batch_size = next((len(each) for each in inputs if each.ndim), None)
        self._running = True

    def _leave(self, *_: Any) -> None:
        self._running = False

    def weights_like(self, states: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        # Gradient checkpointing reruns a layer outside the model's forward pass, perhaps after
        # another batch. So the batch size is remembered for each size of the first axis.
        if self._running:
            self._batch_size_at[states.shape[:1]] = self.batch_size
        else:
            self.batch_size = self._batch_size_at.get(states.shape[:1])
        return super().weights_like(states, *args, **kwargs)


class UncalledLayerCheck:
    """Warns of adapted layers that a training pass did not call, though it called their parents.

    Such a parent probably reads the layer's weights directly, which bypasses the adapter. An unused
    mixture-of-experts branch or a block skipped by LayerDrop gets no warning, since the parents of
    its layers are not called either.
    """

    def __init__(self) -> None:
        self._due: dict[str, None] = {}  # layers whose parents have run, in order
        self._settled: set[str] = set()  # layers that have run, or have been reported

    def follow(self, model: nn.Module, part: AdapterModule) -> None:
        """Watch an adapted layer for as long as its adapter module is connected."""
        base_layer, parent = map(model.get_submodule, (part.path, part.path.rpartition(".")[0]))
        if not isinstance(parent, nn.ModuleList | nn.ModuleDict):  # containers are never called
            part.hooks.append(
                base_layer.register_forward_pre_hook(partial(self._settle, part.path))
            )
            part.hooks.append(parent.register_forward_pre_hook(partial(self._expect, part.path)))

    # A compiled pass is not watched, since each change of this state would compile it again.

    def _settle(self, path: str, *_: Any) -> None:
        if not torch.compiler.is_compiling():
            self._settled.add(path)

    def _expect(self, path: str, parent: nn.Module, _: tuple) -> None:
        if parent.training and not torch.compiler.is_compiling():
            self._due[path] = None

    def report(self, *_: Any) -> None:
        """The model's forward hook. Each layer is reported once."""
        if torch.compiler.is_compiling():
            return
        if idle := [path for path in self._due if path not in self._settled]:
            self._settled.update(idle)
            notify(
                f"A training pass ran the parent of {listing(idle, 3)}, but never called "
                "the layer, so the adapter there did nothing. If the parent reads the layer's "
                "weights itself, the adapter will not learn there, and merge() may change the "
                "outputs. Name other layers as targets, or put these in also_train."
            )


def allow_attention_dropout_on_mps(model: nn.Module) -> list[RemovableHandle]:
    """Make embeddings require a gradient while they train on MPS.

    MPS refuses fused attention with dropout if no input needs a gradient (pytorch#184126), which is
    the case in the frozen layers that come before the first adapted one.
    """
    tables = [each for each in model.modules() if isinstance(each, nn.Embedding)]
    return [each.register_forward_hook(_require_grad_on_mps) for each in tables]


def _require_grad_on_mps(table: nn.Module, _: tuple, output: Any) -> Tensor | None:
    on_mps = isinstance(output, Tensor) and output.is_mps
    if on_mps and table.training and torch.is_grad_enabled() and not output.requires_grad:
        # The model may modify it in place, which a leaf tensor forbids.
        return output.requires_grad_().clone()
    return None


def _require_input_grad(model: Any, args: tuple, kwargs: dict[str, Any]) -> tuple[tuple, dict]:
    """Make the model's input require a gradient, which reentrant gradient checkpointing needs.

    Transformers does this for token ids, but not for pixels or embeddings.
    """
    training = model.training and torch.is_grad_enabled() and hasattr(model, "main_input_name")
    if not (training and any(vars(each).get("gradient_checkpointing") for each in model.modules())):
        return args, kwargs

    def needing_gradient(value: Any) -> Any:
        frozen = isinstance(value, Tensor) and value.is_floating_point() and not value.requires_grad
        return value.detach().requires_grad_() if frozen else value

    names = kwargs.keys() & {model.main_input_name, "inputs_embeds"}
    changed = {name: needing_gradient(kwargs[name]) for name in names}
    return (*map(needing_gradient, args[:1]), *args[1:]), kwargs | changed
