"""A project's settings, categories and labels, as values that are never changed in place."""

from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from simplextune.app.parsing import code_book as code_books
from simplextune.audit.threshold import USUAL_TARGET
from simplextune.errors import SimplextuneError
from simplextune.tasks import Classes, LabelSets, Task

TABLES = ("settings", "categories", "labels", "file_labels", "teacher", "codings")
READING = ("sheet", "encoding", "header_row")
COLUMNS = ("text", "label", "multilabel")
# The settings that each of a project's files has of its own.
OF_A_FILE = (*READING, "text", "label", "audit")
# Who is editing, such as one tab of the page. Each undoes its own steps, and those of nobody.
AUTHOR: ContextVar[str] = ContextVar("author", default="")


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
    by : str
        Who gave it: a colleague's name, or "" for the user.
    sentiments : dict
        The user's sentiment for some of its categories, by id.
    """

    categories: list[str] | None
    text: str
    order: int = 0
    checked: bool = False
    by: str = ""
    sentiments: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Step:
    """An edit that can be undone. `undone` is 0, or higher for a step that was undone later."""

    id: int
    description: str
    of_categories: bool = False
    undone: int = 0
    author: str = ""  # It is not saved, since no tab outlasts the command.


@dataclass(frozen=True)
class State:
    """The tables of a project. Texts are keyed as in `Rows`.

    `file_labels` has the labels that were last read from the file, by name, to tell which of them
    were edited there since. `teacher` has a language model's answers, as category ids, and
    `codings` each colleague's, by name. `revision` grows with each change.
    """

    settings: dict[str, Any] = field(default_factory=dict)
    categories: dict[str, Category] = field(default_factory=dict)
    labels: dict[str, Label] = field(default_factory=dict)
    file_labels: dict[str, list[str]] = field(default_factory=dict)
    teacher: dict[str, list[str]] = field(default_factory=dict)
    codings: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    steps: tuple[Step, ...] = field(default=(), compare=False)
    revision: int = field(default=0, compare=False)

    def after(self, change: "Change") -> "State":
        """The tables once a change is made."""
        tables: dict[str, Any] = {}
        for table in TABLES:
            if edits := getattr(change, table):
                tables[table] = values = dict(getattr(self, table))
                for key, value in edits.items():
                    values.pop(key, None)
                    values.update({} if value is None else {key: value})
        return replace(self, **tables)

    def switch_file(self, name: str) -> "Change":
        """Put the present file's settings and audit aside, and take up those of the file `name`."""
        own = {each: self.settings.get(each) for each in OF_A_FILE}
        aside = {self.settings["file"]: {"settings": own, "file_labels": self.file_labels}}
        # Next month's file is likely to have the same columns, but its sheet has another name.
        new = {"settings": dict.fromkeys([*READING, "audit"]), "file_labels": {}}
        files = self.files | aside
        other: dict[str, Any] = files.get(name) or new
        return Change(
            settings=other["settings"] | {"file": name, "files": files | {name: None}},
            file_labels=dict.fromkeys(self.file_labels) | other["file_labels"],
        )

    @property
    def files(self) -> dict[str, dict[str, Any] | None]:
        """What `switch_file` put aside for each file, the earliest first. The open one has None."""
        aside = self.settings.get("files", {"": None})  # The open one may have been renamed.
        return {name if each else self.settings["file"]: each for name, each in aside.items()}

    @property
    def step_id(self) -> int:
        return self.steps[-1].id if self.steps else 0

    @property
    def to_undo(self) -> Step | None:
        """The last step that this `AUTHOR` may undo."""
        authors = ("", AUTHOR.get())
        return next((x for x in reversed(self.steps) if not x.undone and x.author in authors), None)

    @property
    def to_redo(self) -> Step | None:
        authors = ("", AUTHOR.get())
        undone = (each for each in self.steps if each.undone and each.author in authors)
        return max(undone, key=lambda each: each.undone, default=None)

    @property
    def is_started(self) -> bool:
        """Whether the set-up is done."""
        return bool(self.settings.get("started"))

    @property
    def multilabel(self) -> bool:
        return bool(self.settings.get("multilabel"))

    def suits(self, ids: list[str]) -> bool:
        """Whether a label has as many categories as a row may have now."""
        return self.kind.suits(ids)

    @property
    def has_sentiment(self) -> bool:
        return bool(self.settings.get("sentiment"))

    @property
    def target_accuracy(self) -> float:
        """The accuracy that the rows which go unchecked must have."""
        return self.settings.get("target_accuracy", USUAL_TARGET)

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
    codings: dict[str, dict[str, list[str]] | None] = field(default_factory=dict)

    def __or__(self, later: "Change") -> "Change":
        tables = {table: getattr(self, table) | getattr(later, table) for table in TABLES}
        return Change(self.description, **tables)

    def __bool__(self) -> bool:
        return any(getattr(self, table) for table in TABLES)
