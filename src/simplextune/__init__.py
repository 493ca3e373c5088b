"""Train a simplex of adapters on a frozen transformer, and predict with its centroid."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from simplextune.errors import SimplextuneError

if TYPE_CHECKING:
    from simplextune.adapters import Bottleneck, LoRA, Prefix, UniPELT
    from simplextune.attaching.handle import attach
    from simplextune.audit.summary import summarize
    from simplextune.estimators.classifier import TextClassifier
    from simplextune.estimators.generator import TextGenerator
    from simplextune.estimators.loading import load
    from simplextune.estimators.regressor import TextRegressor
    from simplextune.training.recipe import Recipe

__all__ = [
    "Bottleneck",
    "LoRA",
    "Prefix",
    "Recipe",
    "SimplextuneError",
    "TextClassifier",
    "TextGenerator",
    "TextRegressor",
    "UniPELT",
    "attach",
    "load",
    "summarize",
]

# Each name is imported on first use, so that the command line starts without torch.
_HOMES = {
    "Bottleneck": "adapters",
    "LoRA": "adapters",
    "Prefix": "adapters",
    "Recipe": "training.recipe",
    "TextClassifier": "estimators.classifier",
    "TextGenerator": "estimators.generator",
    "TextRegressor": "estimators.regressor",
    "UniPELT": "adapters",
    "attach": "attaching.handle",
    "load": "estimators.loading",
    "summarize": "audit.summary",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
