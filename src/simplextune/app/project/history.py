"""Undoing or redoing one step, and leaving alone what has been changed since."""

from typing import Any

from simplextune.app.parsing.label_cells import label_key
from simplextune.app.project.state import Change, ConflictError, State
from simplextune.app.tables.cells import quote

# For each table, some of its keys with their values. None means that the key is absent.
Values = dict[str, dict[str, Any]]


def restore(state: State, wanted: Values, expected: Values) -> tuple[Change, int]:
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
