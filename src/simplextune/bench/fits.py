"""A planned fit as plain data, which can be sent to a worker and hashed into a record's key."""

import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import torch

from simplextune.adapters import adapter_from_json, adapter_to_json
from simplextune.backbone_spec import Checkpoint
from simplextune.backbones.backbone import Backbone, Purpose
from simplextune.backbones.checkpoints import locate
from simplextune.backbones.loading import load_backbone
from simplextune.estimators.loading import ESTIMATORS
from simplextune.training.model import Model
from simplextune.training.recipe import Recipe


def digest_of(value: Any) -> str:
    """A short digest of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


@dataclass
class Rows:
    """Texts or pairs, each with its target."""

    X: list[Any]
    y: list[Any]

    def __len__(self) -> int:
        return len(self.X)

    def __add__(self, other: "Rows") -> "Rows":
        return Rows(self.X + other.X, self.y + other.y)

    def at(self, indices: Iterable[int]) -> "Rows":
        indices = list(indices)
        return Rows([self.X[index] for index in indices], [self.y[index] for index in indices])

    @cached_property
    def digest(self) -> str:
        return digest_of([self.X, self.y])


@dataclass
class PlannedFit:
    """Everything that decides one result.

    Attributes
    ----------
    experiment, place
        The experiment's name, and the cell and repetition of its tables that the result is for.
    measure
        A function of the fitted estimator, `rows` and `place` that returns the result as a dict.
        Its "arrays" may hold NumPy arrays, and all else is JSON.
    estimator, arguments
        The estimator's type, and its arguments beyond the recipe.
    rows
        "train", "test" and perhaps "validation".
    data
        Facts about the data for the notes of a table, and the "cuts".
    searched
        The names of all settings in the grid search that the fit belongs to. They are not in the
        key, so that a wider search reuses the record.
    """

    experiment: str
    place: dict[str, Any]
    measure: Callable[[Any, dict[str, Rows], dict[str, Any]], dict[str, Any]]
    backbone: Checkpoint
    recipe: Recipe
    estimator: str
    seed: int
    rows: dict[str, Rows]
    data: dict[str, Any]
    arguments: dict[str, Any] = field(default_factory=dict)
    searched: list[str] = field(default_factory=list)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The fit as JSON, with every default spelt out, and the rows by their digests."""
        return {
            "experiment": self.experiment,
            "place": self.place,
            "backbone": {"id": self.backbone.id, "revision": self.backbone.revision},
            "estimator": self.estimator,
            "recipe": _as_json(self.recipe) | {"backbone": self.backbone.id},
            "arguments": self.arguments,
            "seed": self.seed,
            "data": self.data,
            "rows": {name: [len(rows), rows.digest] for name, rows in self.rows.items()},
        }

    @cached_property
    def key(self) -> str:
        """A record with the same key is reused, and the fit not run."""
        return key_of(self.settings)

    @property
    def title(self) -> str:
        return " ".join(f"{name}={value}" for name, value in self.place.items() if value != "")

    @property
    def cost(self) -> int:
        """Roughly the rows that go through the backbone, for the estimate of the time left."""
        return self.recipe.max_epochs * len(self.rows["train"]) + len(self.rows["test"])


def key_of(settings: dict[str, Any]) -> str:
    """A digest of a fit's settings, which survives the addition or removal of a recipe's field."""
    return digest_of(settings | {"recipe": current_recipe(settings)})


def current_recipe(settings: dict[str, Any]) -> dict[str, Any]:
    """A fit's recipe with today's fields. One that its record lacks has the paper's value."""
    recipe = {name: settings["recipe"].get(name, x) for name, x in _papers_recipe().items()}
    # An adapter's newer settings are None unless they are used.
    adapters = [
        {name: x for name, x in each.items() if x is not None} for each in recipe["adapter"]
    ]
    return recipe | {"adapter": adapters}


@cache
def _papers_recipe() -> dict[str, Any]:
    return _as_json(Recipe.paper())


def _as_json(recipe: Recipe) -> dict[str, Any]:
    values = recipe.get_params(deep=False)
    del values["presets"]  # The adapters below have every setting of their own.
    adapters = [adapter_to_json(each) for each in recipe.adapters]
    return values | {"adapter": adapters, "learning_rate": recipe.rate}


def train(settings: dict[str, Any], rows: dict[str, Rows], device: str | None) -> Any:
    """Fit an estimator built only from `settings`, so that its record fully describes it."""
    arguments = dict(settings["arguments"])
    for name in arguments.keys() & {"label_descriptions", "class_weight"}:
        arguments[name] = dict(enumerate(arguments[name]))
    model: Any = ESTIMATORS[settings["estimator"]](
        _backbone(settings, device),
        recipe=_recipe(settings),
        random_state=settings["seed"],
        **arguments,
    )
    held = rows.get("validation")
    return model.fit(rows["train"].X, rows["train"].y, validation=held and (held.X, held.y))


def check(fits: Iterable[PlannedFit]) -> None:
    """Raise now, and not after hours, if a backbone cannot take one of the adapters."""
    backbones: dict[tuple, Backbone] = {}
    distinct = {(_purpose(x.settings), x.backbone, str(x.recipe.adapters)): x for x in fits}
    for (*which, _), fit in distinct.items():
        if tuple(which) not in backbones:
            backbones[tuple(which)] = _backbone(fit.settings, "cpu")
        with torch.device("meta"):
            Model(backbones[tuple(which)], fit.recipe.adapters, 1, None, connected=False)


def _recipe(settings: dict[str, Any]) -> Recipe:
    adapters = [adapter_from_json(each) for each in settings["recipe"]["adapter"]]
    return Recipe.parse(settings["recipe"] | {"adapter": adapters})


def _purpose(settings: dict[str, Any]) -> Purpose:
    if settings["estimator"] == "generator":
        return "generate"
    return "fill" if "template" in settings["arguments"] else "encode"


def _backbone(settings: dict[str, Any], device: str | None) -> Backbone:
    checkpoint = locate(settings["backbone"]["id"], settings["backbone"]["revision"])
    return load_backbone(checkpoint, device, None, _purpose(settings))
