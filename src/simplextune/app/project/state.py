"""A project's settings, categories and labels, as values that are never changed in place."""

from dataclasses import dataclass, field
from typing import Any

from simplextune.app.workflow import code_book as code_books
from simplextune.errors import SimplextuneError
from simplextune.tasks import Classes, LabelSets, Task

TABLES = ("settings", "categories", "labels", "file_labels", "teacher")


class ConflictError(SimplextuneError):
    """An edit was based on a state that has since changed, as in a second tab."""


@dataclass(frozen=True)
class Category:
    """A category. Labels refer to it by its id, so its name can change."""

    name: str
    description: str = ""
    position: int = 0
    is_other: bool = False
    examples: list[str] = field(default_factory=list)
    code: str = ""
    parent: str = ""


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
    """The tables of a project. Texts are keyed as in `Rows`.

    `file_labels` has the labels that were last read from the file, by name, to tell which of them
    were edited there since. `teacher` has a language model's answers, as category ids.
    """

    settings: dict[str, Any] = field(default_factory=dict)
    categories: dict[str, Category] = field(default_factory=dict)
    labels: dict[str, Label] = field(default_factory=dict)
    file_labels: dict[str, list[str]] = field(default_factory=dict)
    teacher: dict[str, list[str]] = field(default_factory=dict)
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

    @property
    def kind(self) -> type[Task]:
        return LabelSets if self.multilabel else Classes

    @property
    def ordered_categories(self) -> dict[str, Category]:
        """By id, in the user's order. The category for other texts comes last."""
        found = self.categories.items()
        return dict(sorted(found, key=lambda each: (each[1].is_other, each[1].position)))

    @property
    def code_book(self) -> code_books.CodeBook:
        return code_books.CodeBook(
            tuple(
                code_books.Category(x.name, x.code, x.parent, x.description, tuple(x.examples))
                for x in self.ordered_categories.values()
            )
        )


@dataclass
class Change:
    """New values for each table, where None deletes. With a description, it can be undone."""

    description: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    categories: dict[str, Category | None] = field(default_factory=dict)
    labels: dict[str, Label | None] = field(default_factory=dict)
    file_labels: dict[str, list[str] | None] = field(default_factory=dict)
    teacher: dict[str, list[str] | None] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return any(getattr(self, table) for table in TABLES)
