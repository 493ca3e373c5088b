"""A project's two SQLite files: its state, and a cache of embeddings."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from simplextune.app.parsing.label_cells import label_key
from simplextune.app.project.state import (
    AUTHOR,
    OF_A_FILE,
    TABLES,
    Category,
    Change,
    ConflictError,
    Label,
    State,
    Step,
)
from simplextune.app.tables.cells import quote
from simplextune.errors import InputError, OutputError, notify
from simplextune.store.files import unrelated_entries, write_errors
from simplextune.store.migrations import PROJECT_FORMAT, migrate_project

FILE_NAME = "project.sqlite"
EMBEDDINGS_FILE = "embeddings.sqlite"
QUESTIONS = "questions"  # In it, each question after the first has a project of its own.

# For each table, some of its keys with their values. None means that the key is absent.
Values = dict[str, dict[str, Any]]

_RECORDS: dict[str, type] = {"categories": Category, "labels": Label}
_SCHEMA = (
    *(f"CREATE TABLE {name} (key TEXT PRIMARY KEY, value TEXT NOT NULL)" for name in TABLES),
    "CREATE TABLE history (id INTEGER PRIMARY KEY AUTOINCREMENT, description TEXT, undo TEXT, "
    "redo TEXT, of_categories INTEGER NOT NULL DEFAULT 0, undone INTEGER NOT NULL DEFAULT 0)",
    f"PRAGMA user_version = {PROJECT_FORMAT}",
)


class Store:
    """Opens a project's database, or creates it, and locks it against every other connection.

    The lock is SQLite's own, which the operating system releases however the process ends. Each
    edit is one transaction, on disk before it is in `state`. Any thread may read `state`. The
    caller lets one thread at a time edit.
    """

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        if not self.path.exists():
            _create_folder(folder)
        try:
            self._db = sqlite3.connect(self.path, 0, isolation_level=None, check_same_thread=False)
        except sqlite3.Error as error:
            raise OutputError(f"Cannot open {self.path}: {error}.") from error
        try:
            self.state = self._open()
        except BaseException:
            self._db.close()
            raise

    def commit(self, change: Change, flipped: Step | None = None) -> None:
        """Save a change. If that fails, the database and `state` stay as they were.

        `flipped` is the step that the change undoes or redoes.
        """
        with self._transaction():
            steps = self.state.steps
            if flipped:
                steps = self._flip(flipped)
            elif change.description:
                steps = self._add_step(change)
            for table in TABLES:
                for key, value in getattr(change, table).items():
                    self._db.execute(f"DELETE FROM {table} WHERE key = ?", (key,))
                    if value is not None:
                        self._db.execute(f"INSERT INTO {table} VALUES (?, ?)", (key, _dump(value)))
        self.state = replace(
            self.state.after(change), steps=steps, revision=self.state.revision + 1
        )

    def reversal(self, step: Step) -> tuple[Change, int]:
        """What undoes a step, or redoes one that is undone. See `_restore`."""
        query = self._db.execute("SELECT undo, redo FROM history WHERE id = ?", (step.id,))
        before, after = (text and _values(text) for text in query.fetchone())
        if after is None:  # Format 1 did not keep what a step wrote.
            after = self._present(before)
            with self._transaction():
                update = "UPDATE history SET redo = ? WHERE id = ?"
                self._db.execute(update, (_dump(after), step.id))
        return _restore(self.state, *((after, before) if step.undone else (before, after)))

    def _present(self, values: Values) -> Values:
        """The values that the same keys have now."""
        return {x: {key: getattr(self.state, x).get(key) for key in values[x]} for x in values}

    def _add_step(self, change: Change) -> tuple[Step, ...]:
        """Record a step. Its author can then no longer redo what they have undone."""
        # Undoing an import must not make the file's labels look new. With other columns they are.
        tables = [x for x in TABLES if x != "file_labels" or change.settings]
        after = {table: edits for table in tables if (edits := getattr(change, table))}
        if change.settings.keys() & set(OF_A_FILE):  # It can be undone only on that file.
            after["settings"] = change.settings | {"file": self.state.settings.get("file")}
        values = map(_dump, (change.description, self._present(after), after))
        added = self._db.execute(
            "INSERT INTO history (description, undo, redo, of_categories) VALUES (?, ?, ?, ?)",
            (*values, bool(change.categories)),
        )
        assert added.lastrowid
        assert change.description
        new = Step(added.lastrowid, change.description, bool(change.categories), 0, AUTHOR.get())
        gone = {x.id for x in self.state.steps if x.undone and x.author in ("", new.author)}
        self._db.executemany("DELETE FROM history WHERE id = ?", [(id,) for id in gone])
        return (*(step for step in self.state.steps if step.id not in gone), new)

    def _flip(self, step: Step) -> tuple[Step, ...]:
        undone = 0 if step.undone else 1 + max(each.undone for each in self.state.steps)
        self._db.execute("UPDATE history SET undone = ? WHERE id = ?", (undone, step.id))
        new = replace(step, undone=undone, author=AUTHOR.get())
        return tuple(new if each is step else each for each in self.state.steps)

    def close(self) -> None:
        self._db.close()

    def _open(self) -> State:
        try:
            self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            if version > PROJECT_FORMAT:
                raise InputError(
                    f"{self.path} has format {version}, and this simplextune reads format "
                    f"{PROJECT_FORMAT}. Upgrade simplextune to open it."
                )
            for setting in ("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON"):
                self._db.execute(f"PRAGMA {setting}")
            self._db.execute("BEGIN EXCLUSIVE")
            for statement in () if version else _SCHEMA:
                self._db.execute(statement)
            if version:
                migrate_project(self._db, version)
            self._db.execute("COMMIT")
            tables: dict[str, Any] = {table: dict(self._read(table)) for table in TABLES}
            query = "SELECT id, description, of_categories, undone FROM history ORDER BY id"
            found = self._db.execute(query)
            steps = (Step(id, json.loads(text), bool(x), y) for id, text, x, y in found)
            return State(**tables, steps=tuple(steps))
        except (sqlite3.Error, ValueError, TypeError) as error:
            if isinstance(error, InputError):
                raise
            raise self._cannot_open(error) from error

    def _cannot_open(self, error: Exception) -> Exception:
        code = getattr(error, "sqlite_errorname", "")
        if code.startswith("SQLITE_BUSY"):
            return InputError(
                f"The project {self.path.parent} is already open. Use the address that the other "
                "simplextune label printed, or stop it first."
            )
        if code.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN")):
            return OutputError(f"Cannot open {self.path}: {error}.")
        return InputError(
            f"{self.path} is damaged, or is not a project: {error}. It was left as it is. Restore "
            "a copy, or choose another folder with --project."
        )

    def _read(self, table: str) -> Iterator[tuple[str, Any]]:
        for key, value in self._db.execute(f"SELECT key, value FROM {table} ORDER BY rowid"):
            yield key, _record(table, json.loads(value))

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            with self._db:  # Commits, or rolls back.
                self._db.execute("BEGIN")
                yield
        except sqlite3.Error as error:
            raise OutputError(
                f"That was not saved, because {self.path} cannot be written: {error}. Your earlier "
                "work is safe. Free some disk space, and try again."
            ) from error


def _restore(state: State, wanted: Values, expected: Values) -> tuple[Change, int]:
    """Give each key its `wanted` value, if it still has the `expected` one.

    Also returns the number of labels and categories that stay as they are.
    """
    if state.files.get(file := expected.get("settings", {}).get("file", "")):
        raise ConflictError(f"That change was made to {file}. Go back to that file first.")
    change = Change()
    for table, values in wanted.items():
        now = getattr(state, table)
        same = {key: x for key, x in values.items() if now.get(key) == expected[table][key]}
        setattr(change, table, same)
    # A category that has gained labels stays, and no label comes back for one that has gone.
    used = {id for each in state.after(change).labels.values() for id in each.categories or ()}
    change.categories = {id: x for id, x in change.categories.items() if x or id not in used}
    categories = state.after(change).categories
    change.labels = {
        key: each
        for key, each in change.labels.items()
        if each is None or set(each.categories or ()) <= categories.keys()
    }
    names: set[str] = set()
    for each in categories.values():
        if label_key(each.name) in names:
            raise ConflictError(f"There is another category {quote(each.name)}. Rename it first.")
        names.add(label_key(each.name))
    if sum(not each.is_other for each in categories.values()) < 2:
        raise ConflictError("That would leave fewer than two categories. Add another first.")
    asked = len(wanted.get("labels", ())) + len(wanted.get("categories", ()))
    return change, asked - len(change.labels) - len(change.categories)


class EmbeddingCache:
    """An SQLite cache of embeddings. Its errors are not fatal, since it can be recomputed.

    `encoder` is the `Encoder.name`. Embeddings that another encoder stored are not returned.
    """

    def __init__(self, folder: Path, encoder: str) -> None:
        self._path, self._encoder = folder / EMBEDDINGS_FILE, encoder

    def read(self) -> Iterator[tuple[str, np.ndarray]]:
        """Each key and its embedding. A damaged cache is deleted."""
        try:
            with closing(self._connect()) as db:
                query = "SELECT key, vector FROM embeddings WHERE encoder = ?"
                for key, vector in db.execute(query, (self._encoder,)):
                    yield key, np.frombuffer(vector, "<f2")
        except sqlite3.Error as error:
            if error.sqlite_errorname in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                with suppress(OSError):
                    self._path.unlink()

    def add(self, keys: Sequence[str], vectors: np.ndarray) -> None:
        rows = zip(keys, vectors.astype("<f2"), strict=True)
        try:
            with closing(self._connect()) as db, db:
                values = ((self._encoder, key, vector.tobytes()) for key, vector in rows)
                db.executemany("INSERT INTO embeddings VALUES (?, ?, ?)", values)
        except sqlite3.Error as error:
            notify(f"Cannot write {self._path}: {error}. The next start will read some rows again.")

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(self._path)
        try:
            db.execute("CREATE TABLE IF NOT EXISTS embeddings (encoder, key, vector)")
        except sqlite3.Error:
            db.close()
            raise
        return db


def top_folder(folder: Path) -> Path:
    """The folder of a project's first question, from that of any."""
    folder = folder.resolve()
    is_inside = folder.parent.name == QUESTIONS and (folder.parent.parent / FILE_NAME).exists()
    return folder.parent.parent if is_inside else folder


def _create_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or unrelated_entries(folder, ())):
        raise OutputError(
            f"{folder} exists and is not a project. Choose a new or empty folder with --project."
        )
    with write_errors(folder):
        folder.mkdir(0o700, parents=True, exist_ok=True)


def _dump(value: Any) -> str:
    return json.dumps(value, default=asdict)


def _values(text: str) -> Values:
    tables = json.loads(text).items()
    return {table: {key: _record(table, x) for key, x in each.items()} for table, each in tables}


def _record(table: str, value: Any) -> Any:
    return _RECORDS[table](**value) if table in _RECORDS and value is not None else value
