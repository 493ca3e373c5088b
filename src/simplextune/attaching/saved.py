"""The manifest of a saved adapter: what `save` writes, and `attach` reads."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import HFValidationError
from pydantic import BaseModel, ConfigDict
from torch import Tensor, nn

from simplextune.adapters import LoRA, adapter_from_json, adapter_to_json
from simplextune.adapters.base import Adapter
from simplextune.attaching.swaps import plain_name
from simplextune.errors import SavedModelError, notify
from simplextune.schema import Count
from simplextune.store import storage
from simplextune.store.files import StrPath
from simplextune.store.sharing import shared_name

TYPE = "adapter"


class BackboneInfo(BaseModel):
    """The model that an adapter was trained on, as far as it is known."""

    model_config = ConfigDict(extra="forbid", protected_namespaces=())

    id: str | None = None  # on the Hub, or a folder's absolute path
    revision: str | None = None
    model_type: str | None = None
    model_class: str | None = None

    @classmethod
    def of(cls, model: nn.Module) -> Self:
        config = getattr(model, "config", None)
        name = getattr(config, "name_or_path", None) or None
        is_folder = name is not None and Path(name).is_dir()
        return cls(
            id=str(Path(name).resolve()) if name and is_folder else name,
            revision=_only_cached_revision(name) if name and not is_folder else None,
            model_type=getattr(config, "model_type", None),
            model_class=type(model).__name__,
        )

    def check(self, other: "BackboneInfo") -> None:
        """Raise or warn if `other` is another model, even though the tensors might fit it."""
        if self.model_type and other.model_type and self.model_type != other.model_type:
            raise SavedModelError(
                f"This adapter was trained on a {self.model_type} model, and does not fit a "
                f"{other.model_type} model. Load {self.id or 'the model it was trained on'}."
            )
        # Only a notice, as one checkpoint may go by several names.
        for then, now in ((self.id, other.id), (self.revision, other.revision)):
            if then and now and then not in (now, shared_name(now)):
                notify(f"This adapter was trained on {then}, and is being attached to {now}.")
                break


def _only_cached_revision(name: str) -> str | None:
    """The revision, if the cache holds only one. A loaded model does not record its own."""
    try:
        config = try_to_load_from_cache(name, "config.json")
    except HFValidationError:
        return None
    snapshots = list(Path(config).parents[1].iterdir()) if isinstance(config, str) else []
    return snapshots[0].name if len(snapshots) == 1 else None


@dataclass
class AdapterConfig:
    """Everything about an attached adapter but its tensors.

    Attributes
    ----------
    untied : list of str
        Parameters of `also_train` that the model ties to others, but that are trained separately.
    frozen : list of str
        Parameters that are saved though not trained, since the model's checkpoint lacks them.
    labels : list of str
        The names of the classes, if the model has any.
    """

    adapters: list[Adapter]
    n_vertices: int = 1
    also_train: list[str] = field(default_factory=list)
    untied: list[str] = field(default_factory=list)
    backbone: BackboneInfo = field(default_factory=BackboneInfo)
    frozen: Sequence[str] = ()
    labels: Sequence[str] = ()

    def uncompiled(self) -> Self:
        """This config with the paths of the plain model, where it has a compiled model's."""

        def plain(adapter: Adapter) -> Adapter:
            if not isinstance(adapter, LoRA) or "_orig_mod" not in str(adapter.targets):
                return adapter
            targets = [adapter.targets] if isinstance(adapter.targets, str) else adapter.targets
            return adapter.checked(targets=list(map(plain_name, targets)))

        return replace(
            self,
            adapters=list(map(plain, self.adapters)),
            also_train=list(map(plain_name, self.also_train)),
            untied=list(map(plain_name, self.untied)),
        )

    def manifest(self) -> dict[str, Any]:
        """The contents of the folder's JSON file."""
        optional = {"frozen": list(self.frozen), "labels": list(self.labels)}
        return {
            "type": TYPE,
            "backbone": self.backbone.model_dump(),
            "adapters": [adapter_to_json(adapter) for adapter in self.adapters],
            "n_vertices": self.n_vertices,
            "also_train": self.also_train,
            "untied": self.untied,
            **{key: value for key, value in optional.items() if value},
        }


class _Manifest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    backbone: BackboneInfo
    adapters: list[dict[str, Any]]
    n_vertices: Count
    also_train: list[str]
    untied: list[str]
    frozen: list[str] = []
    labels: list[str] = []


def is_adapter(path: StrPath) -> bool:
    """Whether a saved folder holds an attached adapter, and not an estimator."""
    return storage.read_manifest(path).get("type") == TYPE


def read_adapter(path: StrPath) -> tuple[AdapterConfig, dict[str, Tensor]]:
    """Read what `save` or `save_pretrained` wrote. Tensors have their names in the model."""
    manifest, tensors = storage.read(path)
    if (kind := manifest.pop("type", None)) != TYPE:
        raise SavedModelError(
            f"{path} holds a whole model ({kind}), not an attached adapter. "
            "Open it with simplextune.load."
        )
    try:
        fields = dict(_Manifest.model_validate(manifest))
        fields["adapters"] = [adapter_from_json(each) for each in fields["adapters"]]
    except (ValueError, TypeError) as error:
        reason = " ".join(str(error).splitlines()[:3])
        raise storage.damaged(path, f"{storage.MANIFEST} cannot be read ({reason})") from None
    return AdapterConfig(**fields).uncompiled(), {plain_name(x): tensors[x] for x in tensors}
