"""The classes and attributes that older pickles name, and what they are called today.

A pickle names a class by its module, so each module that is gone has a stand-in in `sys.modules`.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

# Old module -> old name -> today's module and name, all under `simplextune`.
MOVED = {
    "estimators.manifest": dict.fromkeys(("Manifest", "Readout", "Validation"), "moved.Fields"),
    "estimators.targets": dict.fromkeys(("Labels", "Scale"), "moved.Fields"),
    "training.calibration": {"Calibration": "moved.Fields"},
    "heads": {"HeadSettings": "tasks.HeadSettings"},
    "adapters.attaching": {"AttachedAdapter": "attaching.handle.AttachedAdapter"},
    "adapters.also_trained": {"AlsoTrained": "attaching.also_trained.AlsoTrained"},
    "adapters.fitting": {"Fitting": "attaching.installed.InstalledAdapter"},
    "adapters.saved": {
        "Description": "attaching.saved.AdapterConfig",
        "Origin": "attaching.saved.BackboneInfo",
    },
    "adapters.watching": {
        "BypassWatch": "attaching.hooks.UncalledLayerCheck",
        "WatchingScope": "attaching.hooks.AttachedContext",
        "_reach_checkpoints": "attaching.hooks._require_input_grad",
    },
}
# Old name -> today's name, for the objects that `attach` leaves in a user's model.
RENAMED_ATTRIBUTES = {"scope": "context"}


def with_current_names(state: dict[str, Any]) -> dict[str, Any]:
    """A pickled object's attributes, under the names that they have today."""
    return {RENAMED_ATTRIBUTES.get(name, name): value for name, value in state.items()}


class Fields(dict):
    """A pickled part of a manifest, read as a dict. It is then checked like a saved one."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.update(state["__dict__"])


class _MovedModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        names = MOVED[self.__name__.removeprefix("simplextune.")]
        if name not in names:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        module, _, name = names[name].rpartition(".")
        return getattr(import_module(f"simplextune.{module}"), name)


def register() -> None:
    """Let `pickle` find the modules that are gone. This imports nothing."""
    for old in MOVED:
        sys.modules.setdefault(f"simplextune.{old}", _MovedModule(f"simplextune.{old}"))
