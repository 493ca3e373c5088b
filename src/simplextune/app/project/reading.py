"""Which file a project reads and how, and what happens to its labels when that changes."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from simplextune.app.parsing import questions, selection
from simplextune.app.parsing.code_book import CodeBook
from simplextune.app.parsing.columns import choose_columns, choose_text_columns
from simplextune.app.parsing.labels import guess_kind
from simplextune.app.parsing.options import DataOptions
from simplextune.app.project import edits
from simplextune.app.project.rows import Rows
from simplextune.app.project.snapshot import Snapshot
from simplextune.app.project.state import READING, Category, Change, Label, State
from simplextune.app.project.store import top_folder
from simplextune.app.tables import Table
from simplextune.app.tables.cells import quote
from simplextune.app.tables.names import LABEL_NAMES, name_key
from simplextune.errors import InputError, collect_notices, listing, notify
from simplextune.tasks import LabelSets


def read(path: Path, settings: dict[str, Any], options: DataOptions | None = None) -> Table:
    """Read the file with the settings, which must have the last word on `READING`."""
    chosen = {name: settings.get(name) for name in READING}
    table = replace(options or DataOptions(), **chosen).read(path, settings.get("text") or ())
    # Reports are passed on, and a folder may name its owner.
    table = replace(table, origin=replace(table.origin, name=path.name))
    if not len(table):
        raise InputError(f"{table.name} has no rows to label.")
    return table


def columns_for(
    table: Table, state: State, options: DataOptions, code_book: CodeBook
) -> dict[str, Any]:
    """The settings of `COLUMNS`: those given, else any saved that fit, else a guess."""
    saved, fixed = state.settings, state.is_started
    if all(map(table.matching, saved.get("text") or [""])):
        text, label = options.text or saved["text"], options.label or [saved["label"]]
        options, fixed = (
            replace(options, text=text, label=label),
            fixed or label == [saved["label"]],
        )
    with collect_notices():  # The page asks for the columns.
        found = _guess_columns(table, options, code_book)
    if state.is_started and not options.text and found["text"]:
        notify(
            f"{table.name} has no column {listing(map(quote, saved['text']))}, so its texts are "
            f"read from {listing(map(quote, found['text']))}. You can change that under File."
        )
    return found | ({"multilabel": state.multilabel} if fixed else {})


def _guess_columns(table: Table, options: DataOptions, code_book: CodeBook) -> dict[str, Any]:
    """The settings "text", "label" and "multilabel". "text" is empty if none is obvious."""
    if options.pair or len(options.label or ()) > 1:
        raise InputError("label reads single texts, and writes one label column.")
    label = [table.spelling(name) for name in options.label or ()]
    text = [table.find(name, "--text") for name in options.text or ()]
    with suppress(InputError):  # The user chooses on the page.
        text = text or choose_text_columns(table, exclude=label)
        if not label and len(code_book) > 1:
            label = selection.columns_for_training([table], DataOptions(text), code_book).label
        elif not label:
            found = choose_columns(table, text)[1]
            label = [name for name in found if name_key(name) in LABEL_NAMES[0] | LABEL_NAMES[1]]
    name = label[0] if len(label) == 1 else free_label_column(table, text)
    name = name if options.label else label_column_for(table, text, name)
    settings = {"text": text, "label": name, "multilabel": False}
    with suppress(InputError):  # The column is new, or can be read in two ways.
        settings["multilabel"] = guess_kind(table, [name], code_book.spellings) is LabelSets
    return settings


def label_column_for(table: Table, text: Sequence[str], label: str) -> str:
    """`label`, unless that belongs to another question, or is a name that was made up for one."""
    is_made_up = label not in table.columns and label.endswith(questions.DEFAULT_LABEL)
    if text and (is_made_up or label in questions.columns_of_others(table, text)):
        return questions.own_label_column(table, text) or free_label_column(table, text)
    return label


def free_label_column(table: Table, text: Sequence[str]) -> str:
    """A name for a new label column, which tells one question's from another's."""
    name = questions.new_label_column(table, text) if text else questions.DEFAULT_LABEL
    return table.free_name(name)


def name_of(path: Path, folder: Path) -> str:
    """How a project remembers a file. One that is beside its folder can be moved along with it."""
    path, parent = path.resolve(), top_folder(folder).parent
    return (path.relative_to(parent) if path.is_relative_to(parent) else path).as_posix()


def path_of(name: str, folder: Path) -> Path:
    return top_folder(folder).parent / name


def stamp_of(path: Path) -> tuple[int, int] | None:
    """A value that changes when the file is saved. None if the file is gone."""
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_mtime_ns, found.st_size


class OtherFiles:
    """Reads the files that are in the report but not open. `errors` says why one is missing."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._read: dict[str, tuple[tuple, Rows]] = {}
        self.errors: dict[str, str] = {}

    def rows(self, state: State) -> dict[str, Rows]:
        """By name. A file is read again only if it has changed."""
        found, errors = {}, {}
        for name, aside in state.files.items():
            if aside is None or name in state.settings.get("left_out", ()):
                continue
            path = path_of(name, self._folder)
            version = (stamp_of(path), aside["settings"], state.multilabel)
            try:
                if name not in self._read or self._read[name][0] != version:
                    own = state.after(state.switch_file(name))
                    with collect_notices():  # They were given when the file was open.
                        self._read[name] = (
                            version,
                            Rows(read(path, own.settings), own, own.code_book),
                        )
                found[name] = self._read[name]
            except InputError as error:
                errors[name] = str(error)
        self._read, self.errors = found, errors
        return {name: rows for name, (_, rows) in found.items()}


def change_kind(state: State, multilabel: bool) -> Change:
    """With several labels a row, having none takes the place of the catch-all, and the reverse.

    With one, `Snapshot` leaves out the labels that have several categories.
    """
    change, labels = Change(), state.labels.items()
    other = next((id for id, each in state.categories.items() if each.is_other), None)
    if multilabel and other:
        change.categories[other] = None
        change.labels = {k: replace(x, categories=[]) for k, x in labels if x.categories == [other]}
    elif not multilabel and (empty := [(k, x) for k, x in labels if x.categories == []]):
        new = Category(edits.check_name(state, edits.NONE_OF_THESE), is_other=True)
        change.categories[other := secrets.token_hex(4)] = new
        change.labels = {key: replace(each, categories=[other]) for key, each in empty}
    change.settings["multilabel"] = multilabel
    for id, each in (after := state.after(change)).categories.items():
        edits.check_name(after, each.name, id)
    return change


def carry_labels(old: Snapshot, state: State, rows: Rows) -> Change:
    """Move each label in `state` from the text that its row had to the one that it has now.

    A label stays with its old text if its row is gone, or if the new text has another label.
    """
    change, before = Change(), old.rows
    places = {}
    if before.table.origin.sheet == rows.table.origin.sheet:
        places = dict(zip(rows.table.lines, rows.of_row.tolist(), strict=True))
    moved: dict[str, Label] = {}
    for line, index in zip(before.table.lines, before.of_row.tolist(), strict=True):
        if index < 0 or (place := places.get(line, -1)) < 0:
            continue
        key, new_key = before.keys[index], rows.keys[place]
        if (label := state.labels.get(key)) is None:
            continue
        if new_key not in moved or moved[new_key].categories is None:
            moved[new_key] = replace(label, text=rows.texts[place])
        if label.categories in (None, moved[new_key].categories):
            change.labels[key] = None
            if key in state.codings and key != new_key:
                change.codings |= {key: None, new_key: state.codings[key]}
    change.labels |= moved
    # The file's labels count only for the rows that have none, so the others are marked as read.
    change.file_labels = dict.fromkeys(state.file_labels) | {
        key: names
        for key, names in rows.file_labels.items()
        if key in moved and moved[key].categories is not None
    }
    if any(key not in rows.indices for key in old.audited_keys):
        change.settings["audit"] = None  # It was drawn from other texts.
    return change
