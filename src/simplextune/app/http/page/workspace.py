"""The project that the page has open, the recent ones, and the folders to choose a file from."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from simplextune.app.parsing.code_book import Category, CodeBook
from simplextune.app.parsing.options import DataOptions
from simplextune.app.project import Project
from simplextune.app.project.document import folder_of
from simplextune.app.project.questions import question_for
from simplextune.app.project.reading import path_of
from simplextune.app.project.state import ConflictError
from simplextune.app.project.store import FILE_NAME
from simplextune.errors import InputError, SimplextuneError
from simplextune.store.files import StrPath, atomic_file, expand

MOST_RECENT = 8
MOST_ENTRIES = 2000
_TABLES = {".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet"}
_TABLES |= {".json", ".jsonl", ".ndjson"}


@dataclass
class Draft:
    """The categories of a project that is being set up, and the one for texts that fit no other."""

    categories: list[Category] = field(default_factory=list)
    other: str | None = None

    def code_book(self, project: Project) -> CodeBook:
        """These categories, with repeats merged, and those that the file's labels add."""
        book, in_file = CodeBook.of(self.categories), project.snapshot.rows.file_labels.values()
        names = dict.fromkeys([*(name for names in in_file for name in names), self.other])
        return CodeBook.of([*book, *(Category(x) for x in names if x and not book.find(x))])


class Workspace:
    """Holds one project at a time, or none. `recent_file` lists those that were open before."""

    def __init__(
        self, recent_file: Path, draft: Draft | None = None, backbone: str | None = None
    ) -> None:
        self.project: Project | None = None
        self.draft = self._first_draft = draft or Draft()
        self._backbone = backbone
        self._recent_file, self._lock = recent_file, threading.Lock()

    def open(self, path: StrPath, folder: StrPath | None, options: DataOptions) -> Project:
        """The caller starts the project's learner.

        A file with no project of its own opens the recent one that it was added to, if any.
        Text columns that a project's question does not read make another question, if the file
        has the columns of both.
        """
        with self._lock:
            if self.project:
                raise ConflictError("A project is open already, perhaps in another tab.")
            self.draft = self._first_draft
            if folder is None and not (folder_of(path, None) / FILE_NAME).exists():
                wanted = str(expand(path).resolve())
                homes = (x["folder"] for x in self.recent() if wanted in x.get("files", ()))
                folder = next(homes, None)
            if options.text and (found := question_for(path, folder, options)):
                folder, options = found
            return self._open(path, folder, options)

    def open_question(self, place: int) -> None:
        """Go on with another question of the open file."""
        with self._lock:
            if not self.project or place not in self.project.questions.states:
                raise ConflictError("The project has no such question.")
            self._switch(self.project, *self.project.questions.existing(place))

    def add_question(self, text: list[str], same_categories: bool = False) -> None:
        """Set up a question for these columns of the open file."""
        with self._lock:
            if not (last := self.project) or last.questions.place_of(text) is not None:
                raise ConflictError("That column is a question already.")
            state, (folder, options) = last.snapshot.state, last.questions.new(text)
            other = next((x.name for x in state.categories.values() if x.is_other), None)
            book = [each for each in state.code_book if each.name != other]
            self.draft = Draft(book, other) if same_categories else Draft()
            new = self._switch(last, folder, options)
            if same_categories and not new.snapshot.rows.file_labels:
                new.choose_columns(text, new.snapshot.state.settings["label"], state.multilabel)

    def close(self) -> None:
        with self._lock:
            project, self.project = self.project, None
            if project:
                project.close()

    def _open(self, path: StrPath, folder: StrPath | None, options: DataOptions) -> Project:
        classes = CodeBook.of(self.draft.categories)
        self.project = Project(path, folder, options, classes=classes, backbone=self._backbone)
        self.remember(self.project)
        return self.project

    def _switch(self, last: Project, folder: Path, options: DataOptions) -> Project:
        """If the other question cannot be opened, the last one is opened again."""
        last.close()
        try:
            return self._open(last.path, folder, options)
        except SimplextuneError:
            self.project = None
            self._open(last.path, last.folder, DataOptions())
            raise
        finally:
            if self.project:
                self.project.learner.start()

    def recent(self) -> list[dict[str, Any]]:
        """The "file" and the "folder" of each project that is still there, the latest first."""
        try:
            listed = json.loads(self._recent_file.read_text("utf-8"))
            return [
                each
                for each in listed
                if Path(each["file"]).is_file() and Path(each["folder"], FILE_NAME).is_file()
            ]
        except (OSError, ValueError, TypeError, KeyError):  # The list is only a convenience.
            return []

    def remember(self, project: Project) -> None:
        folder, recent = str(project.questions.folders[0]), self.recent()
        states = project.questions.states.values()
        files = {str(path_of(name, project.folder)) for each in states for name in each.files}
        new = {"file": str(project.path.resolve()), "folder": folder}
        added = {"files": sorted(files)} if len(files) > 1 else {}
        listed = [new | added, *(each for each in recent if each["folder"] != folder)]
        with suppress(OSError, SimplextuneError):
            self._recent_file.parent.mkdir(0o700, parents=True, exist_ok=True)
            with atomic_file(self._recent_file) as draft:
                draft.write_text(json.dumps(listed[:MOST_RECENT]), "utf-8")


def list_folder(path: StrPath) -> dict:
    """A folder's own folders and tables, but for hidden ones, projects and Excel's lock files."""
    try:
        folder = expand(path).resolve()
        found = sorted(folder.iterdir(), key=lambda each: each.name.casefold())
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(f"Cannot look into {path}: {reason}.") from error
    entries: list[dict] = []
    for each in found:
        with suppress(OSError):
            is_shown = each.suffix != ".simplextune" and not each.name.startswith((".", "~$"))
            if is_shown and ((is_folder := each.is_dir()) or each.suffix.lower() in _TABLES):
                entries.append({"name": each.name, "path": str(each), "is_folder": is_folder})
    entries.sort(key=lambda each: each["is_folder"])
    parent = None if folder.parent == folder else str(folder.parent)
    return {"path": str(folder), "parent": parent, "entries": entries[:MOST_ENTRIES]}
