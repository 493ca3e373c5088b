"""What an adapter must learn from the calls to a model whose training loop is not ours."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from simplextune.adapters.base import AdapterModule
from simplextune.backbones.families import FAMILIES, type_of
from simplextune.backbones.scope import ForwardContext
from simplextune.errors import listing, notify


class AttachedContext(ForwardContext):
    """A scope that reads the batch size off the model's input.

    In the families that we know, every layer's first axis is the batch. Elsewhere a layer may be
    given flattened tokens or windows, and then draws once for the whole batch.
    """

    def __init__(self) -> None:
        super().__init__()
        self._running = False
        self._batch_size_at: dict[tuple[int, ...], int | None] = {}  # by a layer's first axis

    def watch(self, model: nn.Module) -> list[RemovableHandle]:
        hooks = [model.register_forward_pre_hook(_reach_checkpoints, with_kwargs=True)]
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
        # Checkpointing runs a layer again, perhaps after the model has seen another batch.
        if self._running:
            self._batch_size_at[states.shape[:1]] = self.batch_size
        else:
            self.batch_size = self._batch_size_at.get(states.shape[:1])
        return super().weights_like(states, *args, **kwargs)


class UncalledLayerCheck:
    """Tells of adapted layers that a training pass leaves uncalled while it calls their parents.

    Such a parent most likely reads the layer's weights itself, which only running it shows. An idle
    expert or a dropped block is skipped along with the parents of its layers, and gets no notice.
    """

    def __init__(self) -> None:
        self._due: dict[str, None] = {}  # hosts whose parents have run, in order
        self._settled: set[str] = set()  # hosts that have run, or have had their notice

    def follow(self, model: nn.Module, part: AdapterModule) -> None:
        """Watch a part's host for as long as the part is connected."""
        host, parent = map(model.get_submodule, (part.path, part.path.rpartition(".")[0]))
        if not isinstance(parent, nn.ModuleList | nn.ModuleDict):  # these choose among children
            part.hooks.append(host.register_forward_pre_hook(partial(self._host_runs, part.path)))
            part.hooks.append(parent.register_forward_pre_hook(partial(self._expect, part.path)))

    # A compiled pass is not watched, since each change of this state would compile it again.

    def _host_runs(self, path: str, *_: Any) -> None:
        if not torch.compiler.is_compiling():
            self._settled.add(path)

    def _expect(self, path: str, parent: nn.Module, _: tuple) -> None:
        if parent.training and not torch.compiler.is_compiling():
            self._due[path] = None

    def report(self, *_: Any) -> None:
        """The model's forward hook. Each layer is told of once."""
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


def _reach_checkpoints(model: Any, args: tuple, kwargs: dict[str, Any]) -> tuple[tuple, dict]:
    """A reentrant checkpoint gives no gradients unless its input needs one.

    Transformers sees to that where the input is token ids, but not for pixels or embeddings.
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
