"""Mixed precision for the `also_train` parameters of a float16 model."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from simplextune.adapters.base import owner_of


class HalfCast:
    """Casts one float32 parameter, which has the given names, to float16 in each forward pass.

    The float16 tensor is set as an instance attribute, which shadows the parameter in the module's
    own code. `parameters()` and `state_dict()` still give the float32 parameter, and gradients flow
    back to it.
    """

    def __init__(self, model: nn.Module, names: Sequence[str]) -> None:
        self.owners: list[tuple[Any, str]] = [owner_of(model, name) for name in names]
        # An empty buffer follows `model.to(...)`, and so always has the dtype to cast to.
        module, leaf = self.owners[0]
        self.marker = (module, f"simplex_dtype_of_{leaf}")
        empty = module.get_parameter(leaf).new_empty(0, dtype=torch.float16)
        module.register_buffer(self.marker[1], empty, persistent=False)
        self.caller: nn.Module | None = None  # the outermost hooked module that is running
        self.hooks = []
        # A module's parent may read the parameter too, as T5's blocks do for its dtype.
        paths = {".".join(name.split(".")[:-up]) for name in names for up in (1, 2)}
        for each in map(model.get_submodule, paths):
            self.hooks.append(each.register_forward_pre_hook(self._enter, prepend=True))
            self.hooks.append(each.register_forward_hook(self._leave, always_call=True))

    def _enter(self, caller: nn.Module, _: tuple) -> None:
        # The same caller enters twice after a KeyboardInterrupt, which skips the forward hooks.
        if self.caller is None or self.caller is caller:
            self.caller = caller
            for module, leaf in self.owners:
                vars(module)[leaf] = module._parameters[leaf].to(getattr(*self.marker).dtype)

    def _leave(self, caller: nn.Module | None, *_: Any) -> None:
        if self.caller is caller:
            self.caller = None
            for module, leaf in self.owners:
                vars(module).pop(leaf, None)

    def remove(self) -> torch.dtype:
        """Stop casting, and return the dtype that the model has now."""
        self._leave(self.caller)
        for hook in self.hooks:
            hook.remove()
        dtype = getattr(*self.marker).dtype
        delattr(*self.marker)
        return dtype
