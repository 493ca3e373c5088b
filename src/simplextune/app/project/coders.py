"""Colleagues' labels: handing out a sheet, taking it back, and how far the coders agree."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from simplextune.app.parsing.labels import names_in
from simplextune.app.project.browsing import Browser, Row
from simplextune.app.project.edits import MAX_NAME_CHARACTERS, new_label
from simplextune.app.project.snapshot import Snapshot
from simplextune.app.project.state import Change, State
from simplextune.app.tables import read_table, write_form
from simplextune.app.tables.cells import quote
from simplextune.app.workflow.agreement import Agreement, measure_agreement
from simplextune.app.workflow.coders import hand_out, take_back
from simplextune.errors import InputError, count
from simplextune.store.files import StrPath

# In `State.codings`: the user's label, and the model's guess, from before any colleague's came.
USER, MODEL = "You", ""


class Coders:
    """A label that all of a text's coders give becomes its label, unless the user has given one."""

    def __init__(
        self,
        current: Callable[[], Snapshot],
        edit: Callable[[Callable[[State], Change]], Change],
        browse: Browser,
    ) -> None:
        self._current, self._edit, self._browse = current, edit, browse

    def hand_out(self, path: StrPath, size: int) -> None:
        """Write random rows with no label or guess. Every sheet starts with the same ones."""
        snapshot = self._current()
        rows, sheet = snapshot.rows, snapshot.sheet(())
        texts = dict.fromkeys(rows.of_row[rows.random_order("coders")].tolist())
        form = hand_out(sheet, rows.first_row[list(texts)[:size]].tolist())
        write_form(form, path, **sheet.columns.form(sheet.kind, sheet.code_book.names))

    def take_back(self, path: str | Path, name: str) -> None:
        """Read a colleague's filled sheet. It replaces what they gave the same texts before."""
        name, snapshot = " ".join(name.split())[:MAX_NAME_CHARACTERS], self._current()
        if name.casefold() in (MODEL, USER.casefold()):
            raise InputError("Give the name of the colleague who filled in the sheet.")
        sheet, rows = snapshot.sheet(()), snapshot.rows
        table = read_table(path, expected_columns=sheet.table.columns)
        ids, given = {each.name: id for id, each in snapshot.categories.items()}, {}
        for row, label in take_back(table, sheet).items():
            if unknown := [each for each in names_in(label) if each not in ids]:
                raise InputError(
                    f"{table.name} has the label {quote(unknown[0])}, which is not a category. "
                    "Correct it there, or add the category."
                )
            given[rows.keys[rows.of_row[row]]] = sorted(ids[each] for each in names_in(label))
        guesses = {
            row.key: row.guess for row in self._browse.rows(list(given)) if row.label is None
        }
        self._edit(lambda state: _take(self._current(), name, given, guesses))

    def agreement(self) -> Agreement | None:
        """None until some text has two coders."""
        snapshot = self._current()
        codings: dict[str, dict[int, object]] = {}
        for index, given in snapshot.codings.items():
            for name, ids in given.items():
                codings.setdefault(name, {})[index] = snapshot.names(ids)
        guesses = codings.pop(MODEL, None)
        if not any(len(_of_people(given)) > 1 for given in snapshot.codings.values()):
            return None
        return measure_agreement(codings, snapshot.state.kind, guesses)

    def counts(self) -> dict[str, int]:
        """How many texts each colleague has labelled."""
        names = (name for given in self._current().codings.values() for name in given)
        return Counter(name for name in names if name not in (USER, MODEL))

    def to_settle(self) -> list[tuple[Row, dict[str, list[str]]]]:
        """The texts that the coders disagree on and the user has not decided since."""
        snapshot, found = self._current(), {}
        for index, given in snapshot.codings.items():
            is_open = index not in snapshot.labels or (
                USER in given and not snapshot.decisions[index].checked
            )
            if is_open and _differ(given):
                found[snapshot.rows.keys[index]] = _of_people(given)
        return list(zip(self._browse.rows(list(found)), found.values(), strict=True))


def _take(
    snapshot: Snapshot, name: str, given: dict[str, list[str]], guesses: dict[str, list[str] | None]
) -> Change:
    state, rows = snapshot.state, snapshot.rows
    change = Change(f"Took {count(len(given), 'label')} from {name}")
    for key, ids in given.items():
        label = state.labels[key] if rows.index_of(key) in snapshot.labels else None
        before = {MODEL: guesses.get(key), USER: label and not label.by and label.categories}
        first = {who: x for who, x in before.items() if isinstance(x, list)}
        change.codings[key] = every = state.codings.get(key, first) | {name: ids}
        if label and not label.by:
            if ids != label.categories:  # It stands, and is listed to be settled.
                change.labels[key] = replace(label, checked=False)
        elif _differ(every):
            change.labels[key] = None
        else:
            by = " and ".join(_of_people(every))
            change.labels[key] = replace(new_label(state, rows, key, ids), by=by, checked=False)
    return change


def _of_people(given: dict[str, list[str]]) -> dict[str, list[str]]:
    return {name: ids for name, ids in given.items() if name != MODEL}


def _differ(given: dict[str, list[str]]) -> bool:
    return len(set(map(tuple, _of_people(given).values()))) > 1
