"""`attach` and its handle: adapters in the user's own model and training loop."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial, wraps
from inspect import signature
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

from torch import nn
from transformers import PreTrainedModel

from simplextune import hub
from simplextune.adapters import KINDS, AdapterChoice, resolve_adapters
from simplextune.adapters.base import AdapterModule, parameters_named
from simplextune.attaching.also_trained import random_parameters
from simplextune.attaching.hooks import AttachedContext
from simplextune.attaching.installed import InstalledAdapter
from simplextune.attaching.peft_format import is_peft_folder, read_peft
from simplextune.attaching.saved import AdapterConfig, BackboneInfo, read_adapter
from simplextune.attaching.swaps import plain_name, resize_head, uncompiled, unwrap
from simplextune.errors import InputError, OutputError, SavedModelError, listing, notify
from simplextune.store import storage
from simplextune.store.files import StrPath, expand

HANDLE = "simplex_adapter"


def attach(
    model: nn.Module,
    adapter: AdapterChoice | StrPath,
    n_vertices: int = 1,
    also_train: str | Sequence[str] | None = (),
) -> "AttachedAdapter":
    """Put an adapter into a model, in place, and freeze the rest of it.

    After `model.train()` each example runs at its own random point of the simplex. After
    `model.eval()` all run at the centroid. If this call raises, the model is as it was.

    Parameters
    ----------
    model : torch.nn.Module
        Any module with linear layers takes LoRA. The other kinds need a supported family.
    adapter : Adapter, list of them, str or path
        New adapters, a name such as "lora+prefix", or the folder of a saved one, ours or PEFT's.
    n_vertices : int
        1 is ordinary tuning. A saved adapter brings its own number.
    also_train : str or list of str, optional
        Names of modules or parameters, such as "classifier", that are trained in full and saved
        with the adapter: a new head, or an embedding table with new tokens. Layers that the model's
        checkpoint lacks are always saved, as they would be random at the next load.

    Returns
    -------
    AttachedAdapter
        The handle, which is also `model.simplex_adapter`.
    """
    if not isinstance(model, nn.Module):
        raise InputError(f"attach takes a torch.nn.Module first, not {type(model).__name__}.")
    model = unwrap(model)
    if any(isinstance(each, AdapterModule) or HANDLE in vars(each) for each in model.modules()):
        raise InputError("This model has an adapter already. Call its switch or remove method.")
    if not isinstance(n_vertices, Integral) or n_vertices < 1:
        raise InputError(f"n_vertices={n_vertices!r} is not allowed. Give a whole number from 1.")
    given = () if also_train is None else also_train
    names = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if not all(isinstance(name, str) for name in names):
        raise InputError('also_train takes names, such as ["classifier"].')

    context, names = AttachedContext(), list(map(plain_name, names))
    with uncompiled(model):
        if isinstance(adapter, PathLike) or (isinstance(adapter, str) and _is_folder(adapter)):
            installed = _load(model, context, adapter, names)
            if n_vertices not in (1, saved := installed.description.n_vertices):
                raise InputError(
                    f"{adapter} was saved with n_vertices={saved}. Leave n_vertices out."
                )
        else:
            adapters, backbone = resolve_adapters(adapter), BackboneInfo.of(model)
            description = AdapterConfig(adapters, int(n_vertices), names, backbone=backbone)
            certain, possible = random_parameters(model)
            installed = InstalledAdapter(
                model, context, description.uncompiled(), frozen=certain + possible
            )
        return AttachedAdapter(model, context, installed)


def _guard_save_pretrained() -> None:
    """Make transformers refuse to save a model whose adapter `from_pretrained` would drop.

    The module given to `attach` has a `save_pretrained` of ours. A module cannot reach those around
    it, so for them the class's method is wrapped, once. It is as before where no adapter is inside.
    """
    save = PreTrainedModel.save_pretrained
    if hasattr(save, "refuses_adapters"):
        return

    @wraps(save)
    def guarded(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        if any(isinstance(each, AdapterModule) for each in self.modules()):
            raise OutputError(
                f"This {type(self).__name__} holds an adapter that was attached to another module, "
                "so a checkpoint of it would load without the adapter. Call the adapter's save, or "
                "merge() a LoRA first. To save checkpoints, attach to the model that you save."
            )
        return save(self, *args, **kwargs)

    guarded.refuses_adapters = True  # type: ignore[attr-defined]
    PreTrainedModel.save_pretrained = guarded


def _is_folder(text: str) -> bool:
    is_name = all(word.strip() in KINDS for word in text.lower().split("+"))
    exists = expand(text).exists()
    if is_name and (Path(text, storage.MANIFEST).exists() or is_peft_folder(text)):
        raise InputError(
            f'"{text}" names a kind of adapter, and also a saved one. Write "./{text}" for the '
            f"saved one, or {text.split('+')!r} for a new one."
        )
    if not (is_name or exists):
        raise InputError(
            f'There is no adapter "{text}". Give the folder of a saved one, '
            f"or choose from: {', '.join(kind for kind in KINDS if kind != 'full')}, lora+prefix."
        )
    return not is_name


def _load(
    model: nn.Module,
    context: AttachedContext,
    path: StrPath,
    also_train: Sequence[str] = (),
    any_head: bool = False,
) -> InstalledAdapter:
    """Build a saved adapter for a model. With `any_head`, its number of classes may differ."""
    saved, tensors = read_peft(path, model) if is_peft_folder(path) else read_adapter(path)
    trained_on, backbone = saved.backbone, BackboneInfo.of(model)
    trained_on.check(backbone)
    head = resize_head(model, tensors, saved.labels) if any_head else None
    certain, possible = random_parameters(model)
    saved = replace(saved, backbone=backbone)
    try:
        installed = InstalledAdapter(
            model, context, saved, tensors, also_train, certain + possible, head
        )
    except (InputError, SavedModelError) as error:
        source = trained_on.model_class and f", which was saved from a {trained_on.model_class}"
        raise SavedModelError(f"Cannot attach {path}{source or ''}. {error}") from None
    if lacking := [x for x in certain if x in installed.description.frozen and x not in tensors]:
        notify(
            f"Neither the model's checkpoint nor {path} holds {listing(lacking, 4)}, so these "
            "are random, and the outputs may not be those of training. To train them, name them "
            "in also_train."
        )
    return installed


class AttachedAdapter:
    """The handle that `attach` returns.

    Attributes
    ----------
    model : torch.nn.Module
        The model that was given, without any `torch.compile` wrapper. A deep copy of it has a
        handle of its own.
    """

    def __init__(
        self, model: nn.Module, context: AttachedContext, installed: InstalledAdapter
    ) -> None:
        self.model, self.context = model, context
        self._current: InstalledAdapter | None = installed
        self._trainable = {name for name, each in model.named_parameters() if each.requires_grad}
        model.requires_grad_(False)
        installed.install()
        self._hooks = context.watch(model)
        self._hooks.append(model.register_load_state_dict_post_hook(self._accept_checkpoint))
        # Trainer writes its checkpoints through this method.
        self._own_save = vars(model).get("save_pretrained")
        if hasattr(model, "save_pretrained"):
            vars(model)["save_pretrained"] = self._save_pretrained
        _guard_save_pretrained()
        vars(model)[HANDLE] = self

    @property
    def installed(self) -> InstalledAdapter:
        """The adapter that is in the model now."""
        if self._current is None:
            raise InputError("This adapter has been removed. Call attach again.")
        return self._current

    @property
    def n_trained_parameters(self) -> int:
        """The number of values that training changes, those of `also_train` included."""
        with uncompiled(self.model):
            return sum(
                each.numel() for each in self.installed.state().values() if each.requires_grad
            )

    @property
    def merged(self) -> bool:
        """Whether LoRA is merged into the model's own weights."""
        return bool(self.installed.unmerged)

    def merge(self) -> None:
        """Add LoRA's centroid to the weights, for faster inference. Other kinds stay unmerged.

        A merged LoRA is not trained. The former weights are kept, for `unmerge` and `remove`.
        """
        if not self.installed.updates:
            raise InputError(
                "Only LoRA can be merged. A prefix, a bottleneck or a gate is not a change of the "
                "model's weights."
            )
        with uncompiled(self.model):
            self.installed.merge()

    def unmerge(self) -> None:
        """Undo `merge`, bit for bit."""
        with uncompiled(self.model):
            self.installed.unmerge()

    def save(self, path: StrPath) -> None:
        """Write the vertices and `also_train` to a folder, atomically. Prefix MLPs are left out."""
        with uncompiled(self.model):
            self.installed.check_complete()
            description, tensors = self.installed.for_inference()
        manifest = description.manifest()
        storage.write(path, manifest, tensors, card=hub.model_card(manifest))

    def switch(self, path: StrPath) -> None:
        """Replace the adapter by a saved one, ours or PEFT's. A merged model stays merged.

        The other adapter's head may have another number of classes. Unsaved training is lost. If
        the other adapter does not load, this one stays.
        """
        current, merged = self.installed, self.merged
        with uncompiled(self.model):
            current.uninstall()
            try:
                self._current = _load(self.model, self.context, path, any_head=True)
            finally:
                self.installed.install()
                if merged:
                    self.installed.merge()

    def remove(self) -> None:
        """Make the model what it was before `attach`, bit for bit, also after a merge."""
        with uncompiled(self.model):
            self.installed.uninstall()
        self._current = None
        while self._hooks:
            self._hooks.pop().remove()
        for name, parameter in self.model.named_parameters():
            parameter.requires_grad_(plain_name(name) in self._trainable)
        del vars(self.model)[HANDLE]
        vars(self.model).pop("save_pretrained", None)
        if self._own_save is not None:
            vars(self.model)["save_pretrained"] = self._own_save

    def _save_pretrained(self, *args: Any, **kwargs: Any) -> None:
        """Save only the adapter or, if the adapter is fully merged, the whole model."""
        # Each library has its own signature, whose first argument is the folder.
        own_save = self._own_save or partial(type(self.model).save_pretrained, self.model)  # type: ignore[attr-defined]
        names = list(signature(own_save).parameters)
        options = dict(zip(names, args, strict=False)) | kwargs
        if (given := options.get(names[0], options.get("save_directory"))) is None:
            raise InputError("save_pretrained takes a folder first.")
        installed, folder = self.installed, Path(given)
        is_main_process = options.get("is_main_process", True)
        if self.merged and len(installed.updates) == len(installed.parts):
            with uncompiled(self.model):
                own_save(*args, **kwargs)
            if is_main_process:
                (folder / storage.MANIFEST).unlink(missing_ok=True)  # of an earlier checkpoint
            return
        if options.get("push_to_hub"):
            raise InputError("Save the adapter to a folder, and upload that folder.")
        if not is_main_process:
            return
        with uncompiled(self.model):
            installed.check_complete()
            tensors = installed.state()
        if (folder / storage.WEIGHTS).exists() and not (folder / storage.MANIFEST).exists():
            raise OutputError(
                f"{folder} holds a whole model, which the adapter's file would replace. "
                "Choose another folder."
            )
        # Trainer loads a checkpoint by the model's present names, which compiling may have changed.
        present = {plain_name(name): name for name in self.model.state_dict()}
        tensors = {present.get(name, name): tensor for name, tensor in tensors.items()}
        if (state_dict := options.get("state_dict")) is not None and not self.merged:
            tensors = {name: state_dict[name] for name in tensors}  # gathered by the caller
        storage.write(folder, installed.description.manifest(), tensors, shared_folder=True)

    def _accept_checkpoint(self, model: nn.Module, keys: Any) -> None:
        """Do not report the frozen weights as missing from a state dict that has none of them."""
        with uncompiled(model):
            saved = self.installed.state()
            frozen = parameters_named(model).keys() - saved.keys()
        if frozen <= set(map(plain_name, keys.missing_keys)):
            keys.missing_keys[:] = [x for x in keys.missing_keys if plain_name(x) in saved]

    def __repr__(self) -> str:
        if self._current is None:
            return "AttachedAdapter(removed)"
        description = self.installed.description
        return (
            f"AttachedAdapter({description.adapters}, n_vertices={description.n_vertices}, "
            f"n_trained_parameters={self.n_trained_parameters:_}, merged={self.merged})"
        )
