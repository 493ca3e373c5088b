"""A planned fit as plain data, which can be sent to a worker and hashed into a record's key."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch

from simplextune.adapters import adapter_from_json, adapter_to_json
from simplextune.backbone_spec import Checkpoint
from simplextune.backbones.backbone import Backbone, Purpose
from simplextune.backbones.checkpoints import locate
from simplextune.backbones.loading import load_backbone
from simplextune.bench.rows import Rows, digest_of
from simplextune.estimators.loading import ESTIMATORS
from simplextune.training.model import Model
from simplextune.training.recipe import Recipe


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
        recipe = self.recipe.get_params(deep=False) | {
            "adapter": [adapter_to_json(each) for each in self.recipe.adapters],
            "learning_rate": self.recipe.rate,
            "backbone": self.backbone.id,
        }
        del recipe["presets"]
        # Benchmarks use no unlabelled rows, so this setting has no effect. Leaving it out keeps the
        # keys of existing records valid.
        del recipe["pseudo_label_share"]
        if not recipe["mixed_precision"]:  # also to keep the keys of older records valid
            del recipe["mixed_precision"]
        return {
            "experiment": self.experiment,
            "place": self.place,
            "backbone": {"id": self.backbone.id, "revision": self.backbone.revision},
            "estimator": self.estimator,
            "recipe": recipe,
            "arguments": self.arguments,
            "seed": self.seed,
            "data": self.data,
            "rows": {name: [len(rows), rows.digest] for name, rows in self.rows.items()},
        }

    @cached_property
    def key(self) -> str:
        """A digest of the settings. A record with the same key is reused, and the fit not run."""
        return digest_of(self.settings)

    @property
    def title(self) -> str:
        return " ".join(f"{name}={value}" for name, value in self.place.items() if value != "")

    @property
    def cost(self) -> int:
        """Roughly the rows that go through the backbone, for the estimate of the time left."""
        return self.recipe.max_epochs * len(self.rows["train"]) + len(self.rows["test"])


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
