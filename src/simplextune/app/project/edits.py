"""The user's edits. Each checks its arguments against the state, and returns a change to commit."""

import re
import secrets
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import chain
from typing import Any

from simplextune.app.parsing.code_book import CodeBook
from simplextune.app.parsing.label_cells import NO_LABEL, label_key
from simplextune.app.parsing.sentiments import SENTIMENTS
from simplextune.app.project.rows import Rows, fingerprint, hash_of
from simplextune.app.project.snapshot import Snapshot
from simplextune.app.project.state import Category, Change, ConflictError, Label, State
from simplextune.app.tables.cells import clean, is_void, quote
from simplextune.errors import InputError, count, listing
from simplextune.tasks.labels import MOST_LABELS

MAX_NAME_CHARACTERS = 200
MAX_DESCRIPTION_CHARACTERS = 5000
MAX_EXAMPLES = 500
NONE_OF_THESE = "None of these"
# With no other named, a category of such a name is the one for texts that fit no other.
_CATCH_ALL = re.compile(r"\W*none[\W_]of[\W_](these|them|those|(the[\W_])?above)\W*", re.I)

# Category ids for each text's key. None skips the text.
Decisions = Mapping[str, Sequence[str] | None]
# For each text's key, a sentiment for some of its categories' ids.
Sentiments = Mapping[str, Mapping[str, str]]


def start(state: State, rows: Rows, code_book: CodeBook, other: str | None) -> Change:
    """End the set-up: create the categories, and import the file's labels."""
    in_file = (name for names in rows.file_labels.values() for name in names)
    if other in (None, NONE_OF_THESE):
        other = next(filter(_CATCH_ALL.fullmatch, chain(code_book.names, in_file)), other)
    if other is not None and not code_book.find(other):
        code_book = code_book.including([other])
    change = read_file_labels(state.after(added := describe(state, code_book)), rows)
    change.categories = added.categories | change.categories
    for id, each in change.categories.items():
        if each and other and label_key(each.name) == label_key(other) and not state.multilabel:
            change.categories[id] = replace(each, is_other=True)
    _check_enough(change.categories.values())
    return replace(change, description=None, settings={"started": True})


def describe(state: State, code_book: CodeBook) -> Change:
    """Give the categories every field that a code book has for them, and add its new ones."""
    change, ids = Change(), {each.name: id for id, each in state.categories.items()}
    for entry in state.code_book.updated(code_book):
        fields = asdict(entry)
        if entry.name in ids:
            one = edit_category(state.after(change), ids[entry.name], **fields)
        else:
            one = add_category(state.after(change), **fields)
        change.categories |= one.categories
    change.description = f"Described {len(change.categories):,} of the categories"
    return change


def read_file_labels(state: State, rows: Rows) -> Change:
    """Import the labels that were added or changed in the file since it was last read."""
    change, code_book = Change(), state.code_book
    ids = {label_key(each.name): id for id, each in state.categories.items()}

    def id_of(name: str) -> str:
        known = code_book.find(name)
        if (key := label_key(known.name if known else name)) not in ids:
            position = _next_position(state) + len(change.categories)
            ids[key] = secrets.token_hex(4)
            change.categories[ids[key]] = Category(name, position=position)
        return ids[key]

    for key, names in rows.file_labels.items():
        if fingerprint(state.file_labels.get(key)) != fingerprint(names):
            change.file_labels[key] = names
            categories = sorted(set(map(id_of, names)))
            if key not in state.labels or state.labels[key].categories != categories:
                change.labels[key] = new_label(state, rows, key, categories)
    # A text that has left the file keeps everything. One whose label was taken out of it does not.
    for key in state.file_labels:
        if hash_of(key) in rows.hashes and key not in rows.file_labels:
            change.file_labels[key] = None
            if key not in rows.indices and key in state.labels:
                change.labels[key] = None
    if change.labels:
        change.description = f"Read {count(len(change.labels), 'label')} from {rows.table.name}"
    return change


def label(
    snapshot: Snapshot, decisions: Decisions, seen: Decisions | None, sentiments: Sentiments
) -> Change:
    """Label or skip texts. `seen` has the labels that the caller believes them to have."""
    state, rows, change = snapshot.state, snapshot.rows, Change()
    for key, given in decisions.items():
        if rows.index_of(key) in snapshot.audited and given is None:
            raise InputError("An audit's row cannot be skipped, as that would bias its figures.")
        ids = None if given is None else sorted(set(given))
        for id in ids or ():
            _category(state, id)
        if ids is not None and not state.suits(ids):
            raise InputError("This project has one label a row. Give exactly one category.")
        now = snapshot.labels.get(rows.index_of(key))
        if ids is None and key in state.labels and state.labels[key].categories is not None:
            continue  # Skipping a row never takes its label away.
        if unknown := set(sentiments.get(key, {}).values()) - set(SENTIMENTS):
            raise InputError(f"{quote(unknown.pop())} is not one of {listing(SENTIMENTS)}.")
        if seen is not None and now is not None and now != seen.get(key):
            if now == ids:
                continue
            raise ConflictError(
                f"That row was labelled {_names(state, now)} in another tab, and stays so."
            )
        change.labels[key] = new_label(state, rows, key, ids, sentiments=sentiments.get(key))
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


def add_category(state: State, name: str, is_other: bool = False, **fields: Any) -> Change:
    if is_other and (state.multilabel or any(x.is_other for x in state.categories.values())):
        raise InputError("There is already a way to say that a text fits no category.")
    if len(state.categories) >= MOST_LABELS:
        raise InputError(f"A project can have at most {MOST_LABELS:,} categories.")
    new = Category(name, position=_next_position(state), is_other=is_other, **fields)
    new = _checked(replace(new, name=check_name(state, name)))
    return Change(f"Added {quote(new.name)}", categories={secrets.token_hex(4): new})


def edit_category(state: State, id: str, **fields: Any) -> Change:
    """Change the fields that are not None."""
    old = _category(state, id)
    new = _checked(replace(old, **{name: x for name, x in fields.items() if x is not None}))
    if new.name != old.name:
        new = replace(new, name=check_name(state, new.name, id))
    did = f"Renamed {quote(old.name)} to" if new.name != old.name else "Described"
    return Change(f"{did} {quote(new.name)}", categories={} if new == old else {id: new})


def remove_category(state: State, id: str, merge_into: str | None) -> Change:
    """Delete a category. Its rows go to `merge_into`, or else lose that label."""
    name = quote(_category(state, id).name)
    if merge_into == id:
        raise InputError("A category cannot be merged into itself.")
    _check_enough(each for other, each in state.categories.items() if other != id)
    change = Change(f"Deleted {name}", categories={id: None})
    if merge_into is not None:
        change.description = f"Merged {name} into {quote(_category(state, merge_into).name)}"
    return change | _move(state, id, merge_into, state.labels.keys() | state.codings.keys())


def split_category(state: State, id: str, name: str, keys: Collection[str]) -> Change:
    """Add a category beside another, and move some of that one's labelled texts to it."""
    old = _category(state, id)
    change = add_category(state, name, parent=old.parent)
    ((new_id, new),) = change.categories.items()
    assert new
    change |= _move(state, id, new_id, keys)
    change.description = f"Split {quote(new.name)} from {quote(old.name)}"
    # A language model could not choose between the two.
    change.teacher = dict.fromkeys(change.teacher)
    return change


def _move(state: State, id: str, to: str | None, keys: Collection[str]) -> Change:
    """Put one category for another, or for none, in these texts' labels and in every answer."""
    change = Change()

    def moved(ids: list[str]) -> list[str]:
        return sorted({*ids, to or id} - {id}) if id in ids else ids

    for key in keys:
        if (each := state.labels.get(key)) and each.categories and id in each.categories:
            ids = moved(each.categories)
            felt = {to or id: each.sentiments.get(id)} | each.sentiments
            kept = {x: y for x, y in felt.items() if x in ids and y}
            change.labels[key] = replace(each, categories=ids, sentiments=kept) if ids else None
        if any(id in ids for ids in state.codings.get(key, {}).values()):
            left = {x: moved(ids) for x, ids in state.codings[key].items() if ids != [id] or to}
            change.codings[key] = left or None
    change.teacher = {key: moved(ids) or None for key, ids in state.teacher.items() if id in ids}
    return change


def draw_audit(snapshot: Snapshot, size: int, seed: int | None, seen: int | None) -> Change:
    """Start an audit, or add `size` rows to the one that there is. See `Snapshot.audit_rows`."""
    if seen is not None and seen != len(snapshot.audited):
        raise ConflictError("Those rows have been drawn already.")
    if size < 1:
        raise InputError("An audit needs at least one row.")
    state, rows = snapshot.state, snapshot.rows
    can_be_drawn = rows.is_answer.copy()
    can_be_drawn[list(snapshot.labelled_before_audit)] = False
    if not (size := min(size, int(rows.copies[can_be_drawn].sum()) - len(snapshot.audit_rows))):
        raise InputError("Every row has a label or is in the audit, so there is none to draw.")
    audit = state.settings.get("audit") or {
        "seed": secrets.token_hex(8) if seed is None else str(seed),
        "after_step": state.step_id + 1,
        "size": 0,
    }
    drawn = len(snapshot.audit_rows)
    audit = audit | {"size": drawn + size} | ({} if snapshot.audit_to_do else {"finished": drawn})
    return _set_audit(snapshot, audit, f"Drew {count(size, 'row')} for the audit")


def _set_audit(snapshot: Snapshot, audit: dict[str, Any], description: str) -> Change:
    """The audit lists its texts too, to keep them from training while another file is open."""
    drawn = Snapshot(snapshot.state.after(Change(settings={"audit": audit})), snapshot.rows)
    return Change(description, settings={"audit": audit | {"keys": drawn.audited_keys}})


def end_audit() -> Change:
    return Change("Moved the audited rows to training", settings={"audit": None})


def give_up_audit(snapshot: Snapshot) -> Change:
    audit = snapshot.state.settings.get("audit") or {}
    if not audit.get("finished"):
        return end_audit()
    shorter = audit | {"size": audit["finished"]}
    return _set_audit(snapshot, shorter, "Gave up the rows that were added to the audit")


def swap_quote(state: State, id: str) -> Change:
    skipped = [*state.settings.get("skipped_quotes", ()), id]
    return Change(f"Swapped the quote from {id}", settings={"skipped_quotes": skipped})


def forget_answers(state: State) -> Change:
    return Change(
        "Removed the language model's answers",
        settings={"teacher": None},
        teacher=dict.fromkeys(state.teacher),
    )


def new_label(
    state: State,
    rows: Rows,
    key: str,
    ids: list[str] | None,
    sentiments: Mapping[str, str] | None = None,
) -> Label:
    """A text's label. It keeps the sentiments that it had for these categories."""
    old = state.labels.get(key)
    if old is None or old.categories is None or not state.suits(old.categories):
        new = Label(ids, rows.texts[rows.index_of(key)], order=state.step_id + 1)
    else:
        new = replace(old, categories=ids, checked=True, by=old.by if ids == old.categories else "")
    given = {**new.sentiments, **(sentiments or {})}
    return replace(new, sentiments={id: x for id, x in given.items() if id in (ids or ())})


def _category(state: State, id: str) -> Category:
    if id not in state.categories:
        raise ConflictError("That category no longer exists. It was deleted or merged.")
    return state.categories[id]


def _next_position(state: State) -> int:
    return 1 + max((each.position for each in state.categories.values()), default=0)


def check_name(state: State, typed: str, own_id: str | None = None) -> str:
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


def _checked(category: Category) -> Category:
    """Put a description and each example on one line. Raise if they are over the limits."""
    description, *lines = (" ".join(x.split()) for x in (category.description, *category.examples))
    examples, name = list(dict.fromkeys(filter(None, lines))), quote(category.name)
    if max(map(len, [description, *examples])) > MAX_DESCRIPTION_CHARACTERS:
        raise InputError(
            f"The description of {name}, and each of its examples, can have at most "
            f"{MAX_DESCRIPTION_CHARACTERS:,} characters."
        )
    if len(examples) > MAX_EXAMPLES:
        raise InputError(f"{name} has {len(examples):,} examples, and the limit is {MAX_EXAMPLES}.")
    parent = " ".join(category.parent.split())[:MAX_NAME_CHARACTERS]
    return replace(category, description=description, examples=examples, parent=parent)


def _names(state: State, ids: list[str] | None) -> str:
    return " and ".join(quote(state.categories[id].name) for id in ids or ()) or "with no category"


def _check_enough(categories: Iterable[Category | None]) -> None:
    if sum(each is not None and not each.is_other for each in categories) < 2:
        raise InputError("A project needs at least two categories to choose between.")
