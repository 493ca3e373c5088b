"""A project: opening it, editing it, and rereading its file when that changes."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from simplextune.app.project import edits
from simplextune.app.project.browsing import Browser
from simplextune.app.project.learner import Learner
from simplextune.app.project.results import Results
from simplextune.app.project.rows import Rows, file_stamp, guess_columns
from simplextune.app.project.snapshot import Snapshot
from simplextune.app.project.state import Change, ConflictError, State
from simplextune.app.project.store import FILE_NAME, Store
from simplextune.app.tables import Table
from simplextune.app.tables.cells import is_void
from simplextune.app.workflow.options import DataOptions
from simplextune.errors import InputError, Notice, SimplextuneError, collect_notices, count
from simplextune.store.files import StrPath, expand

FOLDER_SUFFIX = ".simplextune"
# An edit waits this long for the head to be refitted. After that, the previous queue is used.
_REFIT_SECONDS = 0.04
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
    classes : sequence of str
        Names that the user has in mind. They help to find a column of labels.
    backbone : str, optional
        A project remembers this too.

    Attributes
    ----------
    browse : Browser
        Rows to label and to review.
    results : Results
        The audit's figures, and the output files.
    learner : Learner
        After `learner.start()`, threads embed and refit, and another process trains whenever that
        is due. Until then each call does its own work, and only `train` trains.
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
        classes: Sequence[str] = (),
        backbone: str | None = None,
    ) -> None:
        if str(path) == "-":
            raise InputError("label needs a file that it can read again, and not standard input.")
        self.path = expand(path)
        self.folder = expand(f"{self.path}{FOLDER_SUFFIX}" if folder is None else folder)
        self.notices: list[str] = []
        self._lock = threading.RLock()
        # A new project's folder is made only when its file has proved readable.
        store = Store(self.folder) if (self.folder / FILE_NAME).exists() else None
        try:
            saved = store.state.settings if store else {}
            self._stamp = file_stamp(self.path)
            settings, table = self._read_settings(saved, options or DataOptions(), classes)
            rows = self._rows_of(table, settings)
            self._store = store = store or Store(self.folder)
            if backbone is not None:
                is_folder = expand(backbone).is_dir()
                settings["backbone"] = str(expand(backbone).resolve()) if is_folder else backbone
            if changed := {name: x for name, x in settings.items() if saved.get(name) != x}:
                store.commit(Change(settings=changed))
            self._adopt(rows)
        except BaseException:
            if store:
                store.close()
            raise
        self.learner = Learner(self.folder, lambda: self.snapshot, self.note)
        self.browse = Browser(lambda: self.snapshot, self.learner)
        self.results = Results(self.path, lambda: self.snapshot, self.learner)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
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
            rows = self._rows_of(table, settings)
            self._store.commit(Change(settings=settings))
            self._adopt(rows)

    def start(self, classes: Mapping[str, str], other: str | None = None) -> None:
        """End the set-up with these categories, each with a description or "".

        `other` names the category for texts that fit none. Labels in the file are taken too.
        """
        with self._lock:
            self._check_not_started()
            if not len(self.snapshot.rows):
                raise InputError("Choose a column that holds the texts.")
            self._commit(edits.start(self.snapshot.state, self.snapshot.rows, classes, other))
        self.learner.catch_up(_REFIT_SECONDS)

    def label(self, decisions: edits.Decisions, seen: edits.Decisions | None = None) -> None:
        """Give each text, by its key, a list of category ids. None skips it.

        `seen` has the labels that the caller believes the texts to have. If it is given, a text
        that has another label by now raises `ConflictError`, and nothing is saved.
        """
        self._edit(lambda state: edits.label(self.snapshot, decisions, seen))

    def unskip(self) -> None:
        """Put the skipped texts back in the queue."""
        self._edit(edits.unskip)

    def add_category(self, name: str, description: str = "", is_other: bool = False) -> str:
        """Returns the new category's id."""
        change = self._edit(lambda state: edits.add_category(state, name, description, is_other))
        return next(iter(change.categories))

    def edit_category(self, id: str, name: str, description: str = "") -> None:
        self._edit(lambda state: edits.edit_category(state, id, name, description))

    def remove_category(self, id: str, merge_into: str | None = None) -> None:
        """Delete a category. Its rows go to `merge_into`, or else lose that label."""
        self._edit(lambda state: edits.remove_category(state, id, merge_into))

    def draw_audit(self, size: int, seed: int | None = None) -> None:
        """Draw rows at random, or more of them. No model learns their labels until `end_audit`."""
        self._edit(lambda state: edits.draw_audit(self.snapshot, size, seed))

    def end_audit(self) -> None:
        """Let models learn from the audited rows, which ends the audit's figures."""
        self._edit(lambda state: edits.end_audit())

    def undo(self, step_id: int | None = None) -> Change:
        """Take back the last edit, which must be `step_id` if that is given."""
        with self._lock:
            change = self._store.undo(step_id)
            self.snapshot = Snapshot(self._store.state, self.snapshot.rows)
        self.learner.catch_up(_REFIT_SECONDS)
        return change

    def train(self) -> None:
        """Train on the current labels. After `learner.start()`, this returns at once."""
        self._check_started()
        self.learner.train()

    def refresh(self) -> None:
        """Read the file again if it has changed. If that fails, keep the rows read before."""
        if file_stamp(self.path) == self._stamp:
            return
        with self._lock:
            if (stamp := file_stamp(self.path)) == self._stamp:
                return
            self._stamp, settings = stamp, self.snapshot.state.settings
            try:
                with collect_notices():
                    table = _options_of(settings).read(self.path, settings["text"])
                rows = self._rows_of(table, settings)
                self.note(Notice(f"{self.path.name} has changed, and was read again."))
                self._adopt(rows)
            except SimplextuneError as error:
                self.note(Notice(f"Going on with {self.path.name} as it was last read. {error}"))

    def note(self, notice: Notice) -> None:
        """Add to `notices`, once."""
        if str(notice) not in self.notices:
            self.notices.append(str(notice))

    def _edit(self, make: Callable[[State], Change]) -> Change:
        with self._lock:
            self._check_started()
            change = make(self.snapshot.state)
            self._commit(change)
        self.learner.catch_up(_REFIT_SECONDS)
        return change

    def _commit(self, change: Change) -> None:
        if change:
            self._store.commit(change)
            self.snapshot = Snapshot(self._store.state, self.snapshot.rows)

    def _adopt(self, rows: Rows) -> None:
        """Switch to newly read rows, and import any labels that were edited in the file."""
        if self._store.state.is_started and (
            new := edits.read_file_labels(self._store.state, rows)
        ):
            self._store.commit(new)
        self.snapshot = Snapshot(self._store.state, rows)
        labels = self._store.state.labels.items()
        if lost := sum(x.categories is not None and key not in rows.indices for key, x in labels):
            self.note(
                Notice(
                    f"{rows.table.name} no longer has the text of {count(lost, 'labelled row')}. "
                    "Such labels are kept, and count again if their texts come back."
                )
            )

    def _read_settings(
        self, saved: dict[str, Any], options: DataOptions, classes: Sequence[str]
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
            return guess_columns(table, options, list(classes)) | settings, table

    def _rows_of(self, table: Table, settings: dict[str, Any]) -> Rows:
        with collect_notices() as notices:
            rows = Rows(table, settings["text"], settings["label"], settings["multilabel"])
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
