"""Which file a project reads and how, and what happens to its labels when that changes."""

import secrets
from dataclasses import replace
from pathlib import Path
from typing import Any

from simplextune.app.parsing.code_book import CodeBook
from simplextune.app.parsing.options import DataOptions
from simplextune.app.project import edits
from simplextune.app.project.rows import Rows, guess_columns
from simplextune.app.project.snapshot import Snapshot
from simplextune.app.project.state import OF_A_FILE, READING, Category, Change, Label, State
from simplextune.app.tables import Table
from simplextune.errors import InputError, collect_notices


def read(path: Path, settings: dict[str, Any], options: DataOptions | None = None) -> Table:
    """Read the file with the settings, which must have the last word on `READING`."""
    chosen = {name: settings.get(name) for name in READING}
    table = replace(options or DataOptions(), **chosen).read(path, settings.get("text") or ())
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
        found = guess_columns(table, options, code_book)
    return found | ({"multilabel": state.multilabel} if fixed else {})


def name_of(path: Path, folder: Path) -> str:
    """How a project remembers a file. One that is beside its folder can be moved along with it."""
    path, parent = path.resolve(), folder.resolve().parent
    return (path.relative_to(parent) if path.is_relative_to(parent) else path).as_posix()


def path_of(name: str, folder: Path) -> Path:
    return folder.resolve().parent / name


def switch_file(state: State, name: str) -> Change:
    """Put the present file's settings and audit aside, and take up those of the file `name`."""
    files = dict(state.settings.get("files", {}))
    files[state.settings["file"]] = {
        "settings": {each: state.settings.get(each) for each in OF_A_FILE},
        "file_labels": state.file_labels,
    }
    # Next month's file is likely to have the same columns, but its sheet has another name.
    other = files.pop(
        name, {"settings": dict.fromkeys([*READING, "audit", "skipped_quotes"]), "file_labels": {}}
    )
    return Change(
        settings=other["settings"] | {"file": name, "files": files},
        file_labels=dict.fromkeys(state.file_labels) | other["file_labels"],
    )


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
