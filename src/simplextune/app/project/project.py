"""A project: opening it, editing it, and rereading its file when that changes."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from simplextune.app.project import edits
from simplextune.app.project.browsing import Browser
from simplextune.app.project.learner import Learner
from simplextune.app.project.results import Results
from simplextune.app.project.rows import Rows, guess_columns
from simplextune.app.project.snapshot import Snapshot
from simplextune.app.project.state import Change, ConflictError, State
from simplextune.app.project.store import FILE_NAME, Store
from simplextune.app.project.teacher import Teacher
from simplextune.app.tables import Table
from simplextune.app.tables.cells import is_void
from simplextune.app.workflow.code_book import Category, CodeBook
from simplextune.app.workflow.options import DataOptions
from simplextune.errors import InputError, Notice, SimplextuneError, collect_notices, count
from simplextune.store.files import StrPath, expand

FOLDER_SUFFIX = ".simplextune"
_READING = ("sheet", "encoding", "header_row")


class Project:
    """A file of texts, with the categories and labels that the user has given to it.

    Every edit is on disk when its method returns, and `undo` takes back the last one. Any thread
    may call any method. The file itself is never written.

    Parameters
    ----------
    path : str or path
        The file.
    folder : str or path, optional
        Where the work is kept. By default it is the file's name with ".simplextune" added.
    options : DataOptions, optional
        How to read the file. A project remembers these.
    classes : CodeBook, or sequence of str
        Categories that the user has in mind. They help to find a column of labels.
    backbone : str, optional
        By default it is chosen from the texts. A project remembers the one that has loaded.

    Attributes
    ----------
    browse : Browser
        Rows to label and to review.
    results : Results
        The audit's figures, and the output files.
    learner : Learner
        After `learner.start()`, threads embed and refit, and another process trains whenever that
        is due. Until then each call does its own work, and only `train` trains.
    teacher : Teacher
        Asks a language model about the texts.
    notices : list of str
        What the user should know about the file.
    """

    snapshot: Snapshot

    def __init__(
        self,
        path: StrPath,
        folder: StrPath | None = None,
        options: DataOptions | None = None,
        *,
        classes: CodeBook | Sequence[str] = (),
        backbone: str | None = None,
    ) -> None:
        if str(path) == "-":
            raise InputError("label needs a file that it can read again, and not standard input.")
        self.path = expand(path)
        self.folder = expand(f"{self.path}{FOLDER_SUFFIX}" if folder is None else folder)
        self.notices: list[str] = []
        self._lock, self._unreadable = threading.RLock(), ""
        expected = classes if isinstance(classes, CodeBook) else CodeBook().including(classes)
        # A new project's folder is made only when its file has proved readable.
        store = Store(self.folder) if (self.folder / FILE_NAME).exists() else None
        try:
            state = store.state if store else State()
            self._expected, self._stamp = expected, _stamp_of(self.path)
            settings, table = self._read_settings(state.settings, options or DataOptions())
            rows = self._rows_of(table, replace(state, settings=state.settings | settings))
            self._store = store = store or Store(self.folder)
            changed = {name: x for name, x in settings.items() if state.settings.get(name) != x}
            self._adopt(rows, Change(settings=changed))
        except BaseException:
            if store:
                store.close()
            raise
        if backbone is not None and expand(backbone).is_dir():
            backbone = str(expand(backbone).resolve())
        self.learner = Learner(
            self.folder, backbone, lambda: self.snapshot, self._remember, self.note
        )
        self.teacher = Teacher(self.folder, lambda: self.snapshot, self._remember, self.note)
        self.browse = Browser(lambda: self.snapshot, self.learner)
        self.results = Results(self.path, lambda: self.snapshot, self.learner)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.teacher.stop()
        self.learner.stop()
        with self._lock:
            self._store.close()

    def choose_columns(self, text: Sequence[str], label: str, multilabel: bool) -> None:
        """Before `start`: the columns to read, and the column of labels, which may be new."""
        with self._lock:
            self._check_not_started()
            if is_void(label):
                raise InputError("The column of labels needs a name.")
            table = self.snapshot.rows.table
            text = [table.find(name) for name in dict.fromkeys(text)]
            settings = {"text": text, "label": table.spelling(label), "multilabel": multilabel}
            rows = self._rows_of(table, State(settings))
            if text != self.snapshot.rows.columns.text:  # They may be in another language.
                settings["backbone"] = None
            self._adopt(rows, Change(settings=settings))

    def start(self, classes: CodeBook | Mapping[str, str], other: str | None = None) -> None:
        """End the set-up with these categories: a code book, or names with a description or "".

        `other` names the category for texts that fit none. Labels in the file are taken too.
        """
        if not isinstance(classes, CodeBook):
            classes = CodeBook(tuple(Category(name, description=x) for name, x in classes.items()))
        with self._lock:
            self._check_not_started()
            state, rows = self.snapshot.state, self.snapshot.rows
            if not len(rows):
                raise InputError("Choose a column that holds the texts.")
            self._expected = classes  # They may change how the file's labels are read.
            if (again := self._rows_of(rows.table, state)).file_labels != rows.file_labels:
                rows = again
            self._adopt(
                rows, edits.start(state, rows, classes, None if state.multilabel else other)
            )
        self.learner.catch_up()

    def label(self, decisions: edits.Decisions, seen: edits.Decisions | None = None) -> None:
        """Give each text, by its key, a list of category ids. None skips it.

        `seen` has the labels that the caller believes the texts to have. If it is given, a text
        that has another label by now raises `ConflictError`, and nothing is saved.
        """
        self._edit(lambda state: edits.label(self.snapshot, decisions, seen))

    def unskip(self) -> None:
        """Put the skipped texts back in the queue."""
        self._edit(edits.unskip)

    def add_category(
        self, name: str, description: str = "", is_other: bool = False, examples: Sequence[str] = ()
    ) -> str:
        """Returns the new category's id."""
        fields: dict[str, Any] = {"description": description, "examples": examples}
        change = self._edit(lambda state: edits.add_category(state, name, is_other, **fields))
        return next(iter(change.categories))

    def edit_category(
        self,
        id: str,
        name: str | None = None,
        description: str | None = None,
        examples: Sequence[str] | None = None,
    ) -> None:
        """Change what is given, and keep the rest."""
        fields = {"name": name, "description": description, "examples": examples}
        self._edit(lambda state: edits.edit_category(state, id, **fields))

    def describe(self, code_book: CodeBook) -> None:
        """Take a code book's descriptions and examples, and add the categories that are new."""
        self._edit(lambda state: edits.describe(state, code_book))

    def remove_category(self, id: str, merge_into: str | None = None) -> None:
        """Delete a category. Its rows go to `merge_into`, or else lose that label."""
        self._edit(lambda state: edits.remove_category(state, id, merge_into))

    def draw_audit(self, size: int, seed: int | None = None) -> None:
        """Draw rows at random, or more of them. No model learns their labels until `end_audit`."""
        self._edit(lambda state: edits.draw_audit(self.snapshot, size, seed))

    def end_audit(self) -> None:
        """Let models learn from the audited rows, which ends the audit's figures."""
        self._edit(lambda state: edits.end_audit())

    def give_up_audit(self) -> None:
        """Drop the rows that were last drawn. An audit that was finished before them stays."""
        self._edit(edits.give_up_audit)

    def forget_answers(self) -> None:
        """Stop learning from the language model's answers."""
        self._edit(edits.forget_answers)

    def undo(self, step_id: int | None = None) -> Change:
        """Take back the last edit, which must be `step_id` if that is given."""
        with self._lock:
            change = self._store.undo(step_id)
            self.snapshot = Snapshot(self._store.state, self.snapshot.rows)
        self.learner.catch_up()
        return change

    def train(self) -> None:
        """Train on the current labels. After `learner.start()`, this returns at once."""
        self._check_started()
        self.learner.train()

    def refresh(self) -> None:
        """Read the file again if it has changed. If that fails, keep the rows read before."""
        if (stamp := _stamp_of(self.path)) == self._stamp:
            return
        settings = self.snapshot.state.settings
        try:
            with collect_notices():
                table = _options_of(settings).read(self.path, settings["text"])
            with self._lock:
                if stamp == self._stamp:  # Another thread has read it meanwhile.
                    return
                # Only now, so that a file that was locked, as while Excel saves, is tried again.
                self._stamp = stamp
                rows = self._rows_of(table, self.snapshot.state)
                self._say_unreadable("")
                self.note(Notice(f"{self.path.name} has changed, and was read again."))
                self._adopt(rows, Change())
        except SimplextuneError as error:
            self._say_unreadable(f"Going on with {self.path.name} as it was last read. {error}")

    def _remember(self, change: Change) -> None:
        """Save what the work in the background has found. It is no step to undo."""
        with self._lock:
            self._commit(change)

    def note(self, notice: Notice) -> None:
        """Add to `notices`, once."""
        if str(notice) not in self.notices:
            self.notices.append(str(notice))

    def _say_unreadable(self, message: str) -> None:
        """Replace the notice of why the file could not be read. "" removes it."""
        kept = [each for each in self.notices if each != self._unreadable]
        self.notices, self._unreadable = [*kept, message] if message else kept, message

    def _edit(self, make: Callable[[State], Change]) -> Change:
        with self._lock:
            self._check_started()
            change = make(self.snapshot.state)
            self._commit(change)
        self.learner.catch_up()
        return change

    def _commit(self, change: Change) -> None:
        if change:
            self._store.commit(change)
            self.snapshot = Snapshot(self._store.state, self.snapshot.rows)

    def _adopt(self, rows: Rows, change: Change) -> None:
        """Switch to newly read rows, and import any labels that were edited in the file."""
        store = self._store
        if change:
            store.commit(change)
        if store.state.is_started and (edited := edits.read_file_labels(store.state, rows)):
            store.commit(edited)
        self.snapshot = Snapshot(store.state, rows)
        labels = store.state.labels.items()
        if lost := sum(x.categories is not None and key not in rows.indices for key, x in labels):
            self.note(
                Notice(
                    f"{rows.table.name} no longer has the text of {count(lost, 'labelled row')}. "
                    "Such labels are kept, and count again if their texts come back."
                )
            )

    def _read_settings(
        self, saved: dict[str, Any], options: DataOptions
    ) -> tuple[dict[str, Any], Table]:
        """The file, and its settings: those given, else those saved, else those guessed."""
        settings = {name: getattr(options, name) or saved.get(name) for name in _READING}
        options = replace(options, **settings)
        with collect_notices() as notices:
            table = options.read(self.path, saved.get("text", ()))
        self.notices += map(str, notices)
        if not len(table):
            raise InputError(f"{table.name} has no rows to label.")
        if saved.get("started") or all(map(table.matching, saved.get("text") or [""])):
            text, label = options.text or saved["text"], options.label or [saved["label"]]
            options = replace(options, text=text, label=label)
            if saved.get("started") or label == [saved["label"]]:
                settings["multilabel"] = saved["multilabel"]
        with collect_notices():  # These notices name CLI flags, and the page asks for columns.
            return guess_columns(table, options, self._expected) | settings, table

    def _rows_of(self, table: Table, state: State) -> Rows:
        with collect_notices() as notices:
            rows = Rows(table, state, state.code_book if state.is_started else self._expected)
        for notice in notices:
            self.note(notice)
        return rows

    def _check_started(self) -> None:
        if not self.snapshot.state.is_started:
            raise InputError("The project has no categories yet. Finish its set-up first.")

    def _check_not_started(self) -> None:
        if self.snapshot.state.is_started:
            raise ConflictError("The project has been set up already, perhaps in another tab.")


def _options_of(settings: dict[str, Any]) -> DataOptions:
    return DataOptions(**{name: settings.get(name) for name in _READING})


def _stamp_of(path: Path) -> tuple[int, int] | None:
    """A value that changes when the file is saved. None if the file is gone."""
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_mtime_ns, found.st_size
