"""A project's settings, categories and labels, as values that are never changed in place."""

from dataclasses import dataclass, field
from typing import Any

from simplextune.errors import SimplextuneError


class ConflictError(SimplextuneError):
    """An edit was based on a state that has since changed, as in a second tab."""


@dataclass(frozen=True)
class Category:
    """A class. Labels refer to it by its id, so its name can change."""

    name: str
    description: str = ""
    position: int = 0
    is_other: bool = False


@dataclass(frozen=True)
class Label:
    """The user's decision on one text.

    Attributes
    ----------
    categories : list of str, or None
        The ids of its categories, sorted. None means that the text was skipped.
    text : str
        Kept so that the label still means something if the text leaves the file.
    order : int
        Higher for a text that was first labelled later.
    checked : bool
        Whether the user has looked at it a second time.
    """

    categories: list[str] | None
    text: str
    order: int = 0
    checked: bool = False


@dataclass(frozen=True)
class Step:
    """An edit that can be undone."""

    id: int
    description: str


@dataclass(frozen=True)
class State:
    """The tables of a project. Texts are keyed by `text_hash`.

    `file_labels` has the labels that were last read from the file, by name, to tell which of them
    were edited there since.
    """

    settings: dict[str, Any] = field(default_factory=dict)
    categories: dict[str, Category] = field(default_factory=dict)
    labels: dict[str, Label] = field(default_factory=dict)
    file_labels: dict[str, list[str]] = field(default_factory=dict)
    last_step: Step | None = None

    @property
    def step_id(self) -> int:
        return self.last_step.id if self.last_step else 0

    @property
    def is_started(self) -> bool:
        """Whether the set-up is done."""
        return bool(self.settings.get("started"))

    @property
    def multilabel(self) -> bool:
        return bool(self.settings.get("multilabel"))


@dataclass
class Change:
    """New values for each table, where None deletes. With a description, it can be undone."""

    description: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    categories: dict[str, Category | None] = field(default_factory=dict)
    labels: dict[str, Label | None] = field(default_factory=dict)
    file_labels: dict[str, list[str] | None] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.settings or self.categories or self.labels or self.file_labels)
