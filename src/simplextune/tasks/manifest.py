"""What a saved estimator's JSON holds. It is checked before any tensor is made."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError, field_validator, model_validator

from simplextune.backbone_spec import COMMIT, DIGEST, Checkpoint, Conventions
from simplextune.errors import SavedModelError
from simplextune.schema import Count, Saved
from simplextune.store import storage
from simplextune.store.files import StrPath
from simplextune.tasks.base import Task
from simplextune.tasks.generation import Generation
from simplextune.tasks.inputs import as_texts, check_pair_names
from simplextune.tasks.readout import Readout
from simplextune.tasks.texts import Text, check_template


class SavedRecipe(BaseModel, extra="allow"):
    """A recipe as plain values. `Recipe.from_saved` checks those that are not listed here."""

    backbone: str
    adapter: list[dict[str, Any]]
    n_vertices: Count
    max_length: Count
    single_head: bool = False
    single_adapter: bool = False
    read_length: Count | None = None
    clean_texts: bool = False


class ValidationScores(Saved):
    """How the model, and a linear map on frozen embeddings, scored on held-out rows.

    `interval` holds the score 95 times in 100. Models of formats 1 and 2 have none, and their
    `score` may include `centroid_gain`, a guess at how much the centroid gains on single vertices.
    """

    metric: str
    score: float | None
    rows: int
    interval: tuple[float, float] | None = None
    baseline_score: float | None = None
    centroid_gain: float = 0.0

    @property
    def measured(self) -> float | None:
        """The score to show. A loss is saved negated, so that a higher score is always better."""
        if self.score is None:
            return None
        return abs(self.score) if self.metric == "loss" else self.score - self.centroid_gain


class Manifest(Saved):
    """A fitted estimator without its tensors. Every setting in it is resolved."""

    type: Literal["classifier", "regressor", "generator"]
    backbone: Checkpoint
    # The digest of the copy of the backbone that the folder holds, if it holds one.
    bundled: Annotated[str, Field(pattern=f"^{DIGEST}$")] | None = None
    conventions: Conventions
    recipe: SavedRecipe
    pairs: bool
    # The column names of X, if it was a DataFrame of pairs.
    feature_names: tuple[str, str] | None = None
    readout: Readout | None = None
    # The estimator's constructor arguments that the recipe does not hold.
    arguments: dict[str, Any]
    # Which columns of a file the command line trained on.
    columns: dict[str, Any] = Field(default_factory=dict)
    rows: int
    validation: ValidationScores
    history: list[dict[str, int | float | None]]
    text_hashes: list[str]

    @classmethod
    def read(cls, values: dict[str, Any], path: StrPath) -> Self:
        """Check the values of a manifest. `path` names the model in an error."""
        if values.get("type") == "adapter":
            raise SavedModelError(f"{path} is an adapter. Open it with attach(model, path).")
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            key = ".".join(map(str, first["loc"])) or "its manifest"
            raise storage.damaged(path, f"{key} is wrong ({first['msg'].rstrip('.')})") from None

    @property
    def task(self) -> Task:
        """What the model predicts."""
        return self.readout.targets if self.readout else Generation()

    def read_texts(self, X: Any) -> list[Text]:
        """The texts of X, checked to be of the kind that the model was trained on."""
        check_pair_names(X, self.feature_names)
        return as_texts(X, empty=True, pairs=self.pairs)

    @field_validator("backbone")
    @classmethod
    def _is_pinned(cls, backbone: Checkpoint) -> Checkpoint:
        if not re.fullmatch(f"{COMMIT}|{DIGEST}", backbone.revision):
            raise ValueError("its revision is neither a commit nor a digest")
        return backbone

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.type != self.task.estimator:
            raise ValueError(f"its targets are not those of a {self.type}")
        if (readout := self.readout) is None:
            return self
        if readout.head.n_vertices != (1 if self.recipe.single_head else self.recipe.n_vertices):
            raise ValueError("its head and its recipe differ in their vertices")
        if readout.head.has_pair_features and not self.pairs:
            raise ValueError("its head compares pairs, and it reads single texts")
        if readout.template is not None:
            check_template(readout.template, self.pairs)
        return self
