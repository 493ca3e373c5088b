"""A project's store and its file, kept in step through edits, undo, and changes to the file."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from simplextune.app.parsing.code_book import CodeBook
from simplextune.app.parsing.options import DataOptions
from simplextune.app.project import edits, reading
from simplextune.app.project.rows import Rows, hash_of
from simplextune.app.project.snapshot import Snapshot
from simplextune.app.project.state import COLUMNS, READING, Change, State, Step
from simplextune.app.project.store import FILE_NAME, Store
from simplextune.app.tables import Table
from simplextune.app.tables.cells import is_void
from simplextune.errors import InputError, Notice, SimplextuneError, collect_notices, handle_notices
from simplextune.store.files import StrPath, expand

FOLDER_SUFFIX = ".simplextune"


class Document:
    """The part of a `Project` that needs no model. Each change replaces `snapshot` whole."""

    snapshot: Snapshot

    def __init__(
        self, path: StrPath, folder: StrPath | None, options: DataOptions | None, expected: CodeBook
    ) -> None:
        if str(path) == "-":
            raise InputError("label needs a file that it can read again, and not standard input.")
        self.path, self.folder = expand(path), folder_of(path, folder)
        self.notices: list[str] = []
        self._lock, self._unreadable = threading.RLock(), ""
        self._expected, self._stamp = expected, reading.stamp_of(self.path)
        self.other_files = reading.OtherFiles(self.folder)
        # A new project's folder is made only when its file has proved readable.
        store = Store(self.folder) if (self.folder / FILE_NAME).exists() else None
        try:
            found = self._open(store.state if store else State(), self.path, options)
            self._store = store = store or Store(self.folder)
            self._adopt(*found)
        except BaseException:
            if store:
                store.close()
            raise

    def close(self) -> None:
        with self._lock:
            self._store.close()

    def open_file(self, path: StrPath, options: DataOptions | None = None) -> None:
        """Go on with another file, such as next month's, or with one that was open before.

        The categories, the labels and the model are the project's. Each file has its own audit.
        """
        with self._lock:
            self.notices = []
            self._adopt(*self._open(self.snapshot.state, expand(path), options))
            self.path = expand(path)

    def choose_reading(
        self, sheet: str | None, header_row: int | None, encoding: str | None
    ) -> None:
        """Read the file in another way. What is None is found from the file."""
        settings = {"sheet": sheet, "header_row": header_row, "encoding": encoding}
        with self._lock:
            state, self.notices = self.snapshot.state, []
            table = self._read(self.path, state.settings | settings)
            settings |= self._columns_for(table, state, DataOptions())
            self._reread(table, Change("Read the file in another way", settings))

    def choose_columns(self, text: Sequence[str], label: str, multilabel: bool) -> None:
        """The columns to read, and the column of labels, which may be new. Rows keep their labels.

        Another text ends the audit. With one category a row, a label of several is set aside.
        """
        with self._lock:
            state, table = self.snapshot.state, self.snapshot.rows.table
            if is_void(label):
                raise InputError("The column of labels needs a name.")
            if state.is_started and not text:
                raise InputError("Choose a column that holds the texts.")
            text, label = [table.find(x) for x in dict.fromkeys(text)], table.spelling(label)
            if not state.is_started and text != state.settings["text"]:
                label = reading.label_column_for(table, text, label)
            settings = {"text": text, "label": label, "multilabel": multilabel}
            change = Change("Changed the columns", settings | {"chosen_columns": [text, label]})
            if state.is_started and multilabel != state.multilabel:
                change |= reading.change_kind(state, multilabel)
            self._reread(table, change)

    def choose_files(self, left_out: Sequence[str]) -> None:
        """The files to leave out of the report, by their names in `State.files`."""
        change = Change("Changed the report's files", {"left_out": list(left_out)})
        with self._lock:
            state, table = self.snapshot.state, self.snapshot.rows.table
            self._adopt(self._rows_of(table, state.after(change)), change)

    def undo(self, step_id: int | None = None) -> tuple[Change, int]:
        """Take back the last edit, or the one of `state.steps` with this id.

        What has been changed since stays. Returns the change, and how many such things there are.
        """
        return self._flip(step_id, undone=False)

    def redo(self, step_id: int | None = None) -> tuple[Change, int]:
        """Make an edit again that `undo` took back."""
        return self._flip(step_id, undone=True)

    def refresh(self) -> None:
        """Read the file again if it has changed. If that fails, keep the rows read before."""
        with self._lock:
            state, rows = self.snapshot.state, self.snapshot.rows
            if self.other_files.rows(state) != rows.others:
                self._adopt(self._rows_of(rows.table, state), Change())
        before = self.snapshot
        if (stamp := reading.stamp_of(self.path)) == self._stamp:
            return
        try:
            with collect_notices():
                table = reading.read(self.path, before.state.settings)
            with self._lock:
                if before.rows is not self.snapshot.rows:  # Another thread has read it meanwhile.
                    return
                # Only now, so that a file that was locked, as while Excel saves, is tried again.
                self._stamp = stamp
                rows = self._rows_of(table, self.snapshot.state)
                self._say_unreadable("")
                self.note(Notice(f"{self.path.name} has changed, and was read again."))
                self._adopt(rows, Change())
        except SimplextuneError as error:
            self._say_unreadable(f"Going on with {self.path.name} as it was last read. {error}")

    def note(self, notice: Notice) -> None:
        """Add to `notices`, once."""
        if str(notice) not in self.notices:
            self.notices.append(str(notice))

    def _remember(self, change: Change) -> None:
        """Save what the work in the background has found. It is no step to undo."""
        with self._lock:
            self._commit(change)

    def _say_unreadable(self, message: str) -> None:
        """Replace the notice of why the file could not be read. "" removes it."""
        kept = [each for each in self.notices if each != self._unreadable]
        self.notices, self._unreadable = [*kept, message] if message else kept, message

    def _flip(self, step_id: int | None, undone: bool) -> tuple[Change, int]:
        with self._lock:
            state = self.snapshot.state
            step = state.to_redo if undone else state.to_undo
            if step_id is not None:
                step = next((each for each in state.steps if each.id == step_id), None)
            if step is None or bool(step.undone) != undone:
                raise InputError(f"There is nothing to {'redo' if undone else 'undo'}.")
            change, kept = self._store.reversal(step)
            if change.settings.keys() & {*READING, *COLUMNS, "left_out"}:
                table = self._read(self.path, (after := state.after(change)).settings)
                self._adopt(self._rows_of(table, after), change, step)
            else:
                self._commit(change, step)
        return replace(change, description=step.description), kept

    def _commit(self, change: Change, flipped: Step | None = None) -> None:
        if change or flipped:
            self._store.commit(change, flipped)
            self.snapshot = Snapshot(self._store.state, self.snapshot.rows)

    def _adopt(self, rows: Rows, change: Change, flipped: Step | None = None) -> None:
        """Switch to newly read rows, and import any labels that were edited in the file."""
        store, before = self._store, self._store.state.settings
        store.commit(change, flipped)
        try:
            is_same_file = before.get("file") == store.state.settings.get("file")
            if is_same_file and rows.columns.text != before.get("text"):
                store.commit(Change(settings={"backbone": None}))  # The language may be another.
            if store.state.is_started and (edited := edits.read_file_labels(store.state, rows)):
                store.commit(edited)
        finally:
            self.snapshot = Snapshot(store.state, rows)

    def _reread(self, table: Table, change: Change) -> None:
        """Take up other settings. After the set-up that is one step, which moves the labels too."""
        state = self.snapshot.state
        rows = self._rows_of(table, after := state.after(change))
        if state.is_started:
            change |= reading.carry_labels(self.snapshot, after, rows)
            rows = self._rows_of(table, after := state.after(change))
            change |= edits.read_file_labels(after, rows)
        self._adopt(rows, change if state.is_started else replace(change, description=None))

    def _open(self, state: State, path: Path, options: DataOptions | None) -> tuple[Rows, Change]:
        """Read a file with the settings that are given, else those saved, else those guessed."""
        name, options = reading.name_of(path, self.folder), options or DataOptions()
        last, same = state.settings.get("file", name), Change(settings={"file": name})
        if not state.is_started or name == last:
            return self._open_after(state, same, path, options)
        if name not in state.files and not reading.path_of(last, self.folder).exists():
            # The last file has been moved or renamed, unless this one lacks its audit's texts.
            rows, change = self._open_after(state, same, path, options)
            audited = state.settings.get("audit", {}).get("keys", [])
            if 2 * sum(hash_of(key) in rows.hashes for key in audited) >= len(audited):
                return rows, change
        return self._open_after(state, state.switch_file(name), path, options)

    def _open_after(
        self, state: State, change: Change, path: Path, options: DataOptions
    ) -> tuple[Rows, Change]:
        state, stamp = state.after(change), reading.stamp_of(path)
        given = {x: getattr(options, x) or state.settings.get(x) for x in READING}
        table = self._read(path, state.settings | given, options)
        change.settings |= given | self._columns_for(table, state, options)
        rows, self._stamp = self._rows_of(table, state.after(change)), stamp
        return rows, change

    def _read(self, path: Path, settings: dict, options: DataOptions | None = None) -> Table:
        with handle_notices(self.note):
            return reading.read(path, settings, options)

    def _rows_of(self, table: Table, state: State) -> Rows:
        with handle_notices(self.note):
            code_book = state.code_book if state.is_started else self._expected
            return Rows(table, state, code_book, self.other_files.rows(state))

    def _columns_for(self, table: Table, state: State, options: DataOptions) -> dict:
        with handle_notices(self.note):
            return reading.columns_for(table, state, options, self._expected)


def folder_of(path: StrPath, folder: StrPath | None) -> Path:
    return expand(f"{expand(path)}{FOLDER_SUFFIX}" if folder is None else folder)
