"""The model's own tensors that are saved with an adapter: a head, and the random layers.

Parameters that the checkpoint did not supply get new random values at each load, so they must be
saved with an adapter that was trained beside them.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache
from torch import Tensor, nn
from transformers import PreTrainedModel

from simplextune.adapters.base import owner_of, parameters_named
from simplextune.errors import InputError


def is_within(name: str, owner: str) -> bool:
    """Whether the dotted `name` contains `owner`, as "bert.pooler.bias" contains "pooler"."""
    return f".{owner}." in f".{name}."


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


def random_parameters(model: nn.Module) -> tuple[list[str], list[str]]:
    """The names of the parameters that are certainly random, and of those that may be.

    Both lists are empty unless transformers loaded the model, or a part of it, from a checkpoint.
    """
    loaded: set[int] = set()
    missing: set[int] = set()
    seen: set[nn.Module] = set()
    for module in model.modules():
        if module in seen or not (isinstance(module, PreTrainedModel) and module.name_or_path):
            continue
        seen.update(module.modules())
        parameters = {id(each): each for each in module.parameters()}
        # from_pretrained marks each parameter that it loads. A deep copy loses the marks.
        marked = {key for key, each in parameters.items() if hasattr(each, "_is_hf_initialized")}
        grown = _grown_tables(module)
        loaded |= (marked or _usually_loaded(module)) - grown
        missing |= grown | (parameters.keys() - marked if marked else set())
    others = {
        name: id(each)
        for name, each in model.named_parameters()
        if seen and id(each) not in loaded and not each.is_meta
    }
    certain = [name for name, key in others.items() if key in missing]
    return certain, [name for name, key in others.items() if key not in missing]


def _ids(*modules: Any) -> set[int]:
    return {id(x) for each in modules if isinstance(each, nn.Module) for x in each.parameters()}


def _usually_loaded(model: Any) -> set[int]:
    """The `id` of each parameter of the base model and the LM head, except the pooler's."""
    base = model.base_model
    return _ids(base, model.get_output_embeddings()) - _ids(getattr(base, "pooler", None))


def _grown_tables(model: Any) -> set[int]:
    """The `id`s of the embedding parameters, if the vocabulary has grown since loading.

    Their new rows are random, although transformers still marks the parameters as loaded.
    """
    tokens, name = getattr(model.config, "vocab_size", None), model.name_or_path
    with suppress(OSError, ValueError, KeyError, TypeError, NotImplementedError):
        config: Any = Path(name, "config.json")
        if not config.is_file():
            config = try_to_load_from_cache(name, "config.json")
        if tokens > json.loads(Path(config).read_bytes())["vocab_size"]:
            return _ids(model.get_input_embeddings(), model.get_output_embeddings())
    return set()
