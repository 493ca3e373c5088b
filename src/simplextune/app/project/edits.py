"""The user's edits. Each checks its arguments against the state, and returns a change to commit."""

import re
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from simplextune.app.project.rows import Rows
from simplextune.app.project.snapshot import Snapshot
from simplextune.app.project.state import Category, Change, ConflictError, Label, State
from simplextune.app.tables.cells import clean, is_void, quote
from simplextune.app.tables.limits import MAX_CLASSES
from simplextune.app.workflow.labels import NO_LABEL, label_key
from simplextune.errors import InputError, count

MAX_NAME_CHARACTERS = 200
MAX_DESCRIPTION_CHARACTERS = 1000

# Category ids for each text's key. None skips the text.
Decisions = Mapping[str, Sequence[str] | None]


def start(state: State, rows: Rows, classes: Mapping[str, str], other: str | None) -> Change:
    """End the set-up: create the categories, and import the file's labels."""
    categories: dict[str, Category] = {}
    other = None if state.multilabel else other
    is_listed = other is not None and label_key(other) in map(label_key, classes)
    for name in [*classes, *([] if other is None or is_listed else [other])]:
        is_other = other is not None and label_key(name) == label_key(other)
        so_far = replace(state, categories=categories)
        categories |= _new_category(so_far, name, classes.get(name, ""), is_other)
    change = read_file_labels(replace(state, categories=categories), rows)
    change.categories = {**categories, **change.categories}
    _check_enough(change.categories.values())
    return replace(change, description=None, settings={"started": True})


def read_file_labels(state: State, rows: Rows) -> Change:
    """Import the labels that were added or changed in the file since it was last read."""
    change = Change()
    ids = {label_key(each.name): id for id, each in state.categories.items()}
    for key, names in rows.file_labels.items():
        if state.file_labels.get(key) == names:
            continue
        change.file_labels[key] = names
        for name in names:
            if label_key(name) not in ids:
                position = _next_position(state) + len(change.categories)
                ids[label_key(name)] = id = secrets.token_hex(4)
                change.categories[id] = Category(name, position=position)
        categories = sorted({ids[label_key(name)] for name in names})
        if key not in state.labels or state.labels[key].categories != categories:
            change.labels[key] = _label(state, rows, key, categories)
    if change.labels:
        change.description = f"Read {count(len(change.labels), 'label')} from {rows.table.name}"
    return change


def label(snapshot: Snapshot, decisions: Decisions, seen: Decisions | None) -> Change:
    """Label or skip texts. `seen` has the labels that the caller believes them to have."""
    state, rows, change = snapshot.state, snapshot.rows, Change()
    for key, given in decisions.items():
        if rows.index_of(key) in snapshot.audited and given is None:
            raise InputError("An audit's row cannot be skipped, as that would bias its figures.")
        ids = None if given is None else sorted(set(given))
        for id in ids or ():
            _category(state, id)
        if ids is not None and len(ids) != 1 and not state.multilabel:
            raise InputError("This project has one label a row. Give exactly one category.")
        now = state.labels[key].categories if key in state.labels else None
        if seen is not None and now is not None and now != seen.get(key):
            if now == ids:
                continue
            raise ConflictError(
                f"That row was labelled {_names(state, now)} in another tab, and stays so."
            )
        change.labels[key] = _label(state, rows, key, ids)
    if change.labels:
        kinds = {_names(state, each.categories) for each in change.labels.values() if each}
        which = count(len(change.labels), "row")
        change.description = f"Labelled {which}" + (f" {kinds.pop()}" if len(kinds) == 1 else "")
        if all(given is None for given in decisions.values()):
            change.description = f"Skipped {which}"
    return change


def unskip(state: State) -> Change:
    """Put the skipped texts back in the queue."""
    keys = [key for key, each in state.labels.items() if each.categories is None]
    return Change(f"Brought back {count(len(keys), 'skipped row')}", labels=dict.fromkeys(keys))


def add_category(state: State, name: str, description: str, is_other: bool) -> Change:
    if is_other and (state.multilabel or any(x.is_other for x in state.categories.values())):
        raise InputError("There is already a way to say that a text fits no category.")
    added = _new_category(state, name, description, is_other)
    return Change(f"Added {quote(name)}", categories={**added})


def edit_category(state: State, id: str, name: str, description: str) -> Change:
    old = _category(state, id)
    new = replace(old, name=_name(state, name, id), description=_description(description))
    did = f"Renamed {quote(old.name)} to" if new.name != old.name else "Described"
    return Change(f"{did} {quote(new.name)}", categories={id: new})


def remove_category(state: State, id: str, merge_into: str | None) -> Change:
    """Delete a category. Its rows go to `merge_into`, or else lose that label."""
    name = quote(_category(state, id).name)
    if merge_into == id:
        raise InputError("A category cannot be merged into itself.")
    _check_enough(each for other, each in state.categories.items() if other != id)
    change = Change(f"Deleted {name}", categories={id: None})
    if merge_into is not None:
        change.description = f"Merged {name} into {quote(_category(state, merge_into).name)}"
    for key, each in state.labels.items():
        if each.categories and id in each.categories:
            ids = sorted({*each.categories, merge_into or id} - {id})
            change.labels[key] = replace(each, categories=ids) if ids else None
    return change


def draw_audit(snapshot: Snapshot, size: int, seed: int | None) -> Change:
    """Start an audit, or add `size` rows to the one that there is. See `Snapshot.audit_rows`."""
    if size < 1:
        raise InputError("An audit needs at least one row.")
    state, rows = snapshot.state, snapshot.rows
    known = rows.copies[list(snapshot.labelled_before_audit)].sum()
    if not (size := min(size, int(rows.copies.sum() - known) - len(snapshot.audit_rows))):
        raise InputError("Every row has a label or is in the audit, so there is none to draw.")
    audit = state.settings.get("audit") or {
        "seed": secrets.token_hex(8) if seed is None else str(seed),
        "after_step": state.step_id + 1,
        "size": 0,
    }
    audit = audit | {"size": len(snapshot.audit_rows) + size}
    return Change(f"Drew {count(size, 'row')} for the audit", settings={"audit": audit})


def end_audit() -> Change:
    return Change("Moved the audited rows to training", settings={"audit": None})


def _label(state: State, rows: Rows, key: str, ids: list[str] | None) -> Label:
    old = state.labels.get(key)
    if old is None or old.categories is None:
        return Label(ids, rows.texts[rows.index_of(key)], order=state.step_id + 1)
    return replace(old, categories=ids, checked=True)


def _category(state: State, id: str) -> Category:
    if id not in state.categories:
        raise ConflictError("That category no longer exists. It was deleted or merged.")
    return state.categories[id]


def _new_category(state: State, name: str, description: str, is_other: bool) -> dict[str, Category]:
    if len(state.categories) >= MAX_CLASSES:
        raise InputError(f"A project can have at most {MAX_CLASSES:,} categories.")
    new = Category(_name(state, name), _description(description), _next_position(state), is_other)
    return {secrets.token_hex(4): new}


def _next_position(state: State) -> int:
    return 1 + max((each.position for each in state.categories.values()), default=0)


def _name(state: State, typed: str, own_id: str | None = None) -> str:
    """Normalise a category's name. Raise if it is empty, too long, taken or ambiguous."""
    name = " ".join(clean(typed).split())
    if is_void(name):
        raise InputError("A category needs a name.")
    if len(name) > MAX_NAME_CHARACTERS:
        raise InputError(f"A category's name can have at most {MAX_NAME_CHARACTERS} characters.")
    if state.multilabel and (re.search("[|;]", name) or label_key(name).strip("()") == NO_LABEL):
        raise InputError(
            f'With several labels a row, a name cannot hold | or ; or be "{NO_LABEL}", '
            f"as {quote(name)} does."
        )
    for id, each in state.categories.items():
        if id != own_id and label_key(each.name) == label_key(name):
            raise InputError(f"There is already a category {quote(each.name)}.")
    return name


def _description(typed: str) -> str:
    if len(typed) > MAX_DESCRIPTION_CHARACTERS:
        raise InputError(
            f"A description can have at most {MAX_DESCRIPTION_CHARACTERS:,} characters."
        )
    return " ".join(typed.split())


def _names(state: State, ids: list[str] | None) -> str:
    return " and ".join(quote(state.categories[id].name) for id in ids or ()) or "with no category"


def _check_enough(categories: Iterable[Category | None]) -> None:
    if sum(each is not None and not each.is_other for each in categories) < 2:
        raise InputError("A project needs at least two categories to choose between.")
