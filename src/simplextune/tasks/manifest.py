"""What a saved estimator's JSON holds. Loading checks all of it before any tensor is made."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_serializer, field_validator, model_validator

from simplextune.adapters import adapter_from_json, adapter_to_json
from simplextune.backbone_spec import COMMIT, DIGEST, Checkpoint, Conventions
from simplextune.estimators.targets import Labels, Scale
from simplextune.settings import Saved
from simplextune.tasks.texts import check_template
from simplextune.training.calibration import Calibration
from simplextune.training.heads import HeadSettings
from simplextune.training.recipe import Recipe
from simplextune.training.tasks import LabelSets


class Validation(Saved):
    """How the model, and a linear map on frozen embeddings, scored on held-out rows."""

    metric: str
    score: float | None
    rows: int
    baseline_score: float | None = None


class Readout(Saved):
    """A classifier's or a regressor's way from embeddings to answers."""

    head: HeadSettings
    targets: Annotated[Labels | Scale, Field(discriminator="form")]
    calibration: Calibration
    baseline_calibration: Calibration
    # The median and the 95th percentile of the training rows' distances to a landmark.
    usual_distances: tuple[Annotated[float, Field(gt=0)], float]
    template: str | None = None

    @model_validator(mode="after")
    def _agree(self) -> Self:
        outputs, task = self.head.outputs, self.targets.task
        wanted = outputs if isinstance(task, LabelSets) else 0
        counts = {
            len(each.thresholds or ()) for each in (self.calibration, self.baseline_calibration)
        }
        if task.n_outputs != outputs or counts != {wanted}:
            raise ValueError("its labels, its thresholds and its head differ in number")
        if (self.template is None) == (self.head.pooling == "mask"):
            raise ValueError("its template and its pooling do not go together")
        return self


class Manifest(Saved):
    """A fitted estimator, but for its tensors. Every setting in it is resolved."""

    type: Literal["classifier", "regressor", "generator"]
    backbone: Checkpoint
    # The digest of the copy of the backbone that the folder holds, if it holds one.
    bundled: Annotated[str, Field(pattern=f"^{DIGEST}$")] | None = None
    conventions: Conventions
    recipe: Recipe
    pairs: bool
    readout: Readout | None = None
    # The constructor's arguments that are not the recipe's.
    arguments: dict[str, Any]
    # The command line's columns.
    columns: dict[str, Any] = Field(default_factory=dict)
    rows: int
    validation: Validation
    history: list[dict[str, int | float | None]]
    text_hashes: list[str]

    @field_validator("backbone")
    @classmethod
    def _is_pinned(cls, backbone: Checkpoint) -> Checkpoint:
        if not re.fullmatch(f"{COMMIT}|{DIGEST}", backbone.revision):
            raise ValueError("its revision is neither a commit nor a digest")
        return backbone

    @field_validator("recipe", mode="before")
    @classmethod
    def _read_recipe(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        adapters = [adapter_from_json(each) for each in value["adapter"]]
        return Recipe.parse({**value, "adapter": adapters})

    @model_validator(mode="after")
    def _agree(self) -> Self:
        form = self.readout.targets.form if self.readout else None
        if self.type != {None: "generator", "numbers": "regressor"}.get(form, "classifier"):
            raise ValueError(f"its targets are not those of a {self.type}")
        if self.readout and self.readout.head.n_vertices != self.recipe.head_vertices:
            raise ValueError("its head and its recipe differ in their vertices")
        if self.readout and self.readout.head.relates and not self.pairs:
            raise ValueError("its head compares pairs, and it reads single texts")
        if self.readout and self.readout.template is not None:
            check_template(self.readout.template, self.pairs)
        if self.recipe.max_length is None:
            raise ValueError("it has no maximum length")
        return self

    @field_serializer("recipe")
    def _write_recipe(self, recipe: Recipe) -> dict[str, Any]:
        settings = recipe.get_params(deep=False)
        del settings["presets"]
        return {**settings, "adapter": [adapter_to_json(each) for each in recipe.adapters]}
