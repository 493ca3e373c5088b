"""Which columns a command reads: those typed, else those the model remembers, else the obvious."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ValidationError

from simplextune.errors import InputError, SavedModelError, listing, notify
from simplextune.labelling import sources
from simplextune.labelling.columns import choose_columns, choose_text_columns, joining_advice
from simplextune.labelling.labels import label_key, names_class
from simplextune.labelling.options import DataOptions
from simplextune.tables import Table
from simplextune.tables.cells import is_void, quote
from simplextune.tables.names import LABEL_NAMES, name_key


class Columns(BaseModel):
    """What a model remembers of the files that it was trained on. One from Python has none."""

    text: list[str] = []
    pair: str | None = None
    label: list[str] = []
    # The classes that the file held as numbers or truth values, to write them back as such.
    typed_classes: dict[str, bool | int | float] = {}
    # The labels from the second and later files, by `text_hash`, for `--fill` to put in the first.
    later_labels: dict[str, str | float | list[str]] = {}

    def typed_as_text(self, task: str) -> list[str]:
        """The label column, if what people type there must not be turned into a number."""
        is_text = task != "regress" and len(self.label) == 1 and not self.typed_classes
        return self.label if is_text else []


def remembered(saved: dict[str, Any]) -> Columns:
    try:
        return Columns.model_validate(saved)
    except ValidationError:
        raise SavedModelError("The model's columns are damaged. Train it again.") from None


def for_training(table: Table, reading: DataOptions, task: str | None) -> Columns:
    text, label = choose_columns(
        table, reading.text or (), reading.label or (), reading.pair, task == "multilabel"
    )
    pair = table.find(reading.pair) if reading.pair else None
    if not reading.text:
        _announce(table, "text", text)
        if not pair and (advice := joining_advice(table, text, label)):
            notify(advice)
    if not reading.label:
        _announce(table, "label", label)
    return Columns(text=text, pair=pair, label=label)


def like_first(table: Table, first: Table, chosen: Columns) -> Table:
    """Another file for training, with its text and label columns named as in the first."""
    wanted = [*chosen.text, *chosen.label, *filter(None, [chosen.pair])]
    if not (absent := [name for name in wanted if not table.matching(name)]):
        return table
    renamed = {}
    with suppress(InputError):
        named = _usable(table, chosen.text), _usable(table, chosen.label)
        text, label = choose_columns(table, *named, chosen.pair)
        own = zip([*text, *label], [*chosen.text, *chosen.label], strict=True)
        # A column that the first file has too means something else.
        renamed = {old: new for old, new in own if new in absent and not first.matching(old)}
    if lost := [name for name in absent if name not in renamed.values()]:
        raise InputError(
            f"{table.name} has no column {quote(lost[0])}. {table.list_columns()} "
            f"Give it the column names of {first.name}."
        )
    for old, new in renamed.items():
        notify(f"{table.name} has no column {quote(new)}, so its {quote(old)} is taken.")
    renamed[sources.record_in(table, label)] = sources.record_in(table, chosen.label)
    return replace(table, columns=[renamed.get(name, name) for name in table.columns])


def for_model(table: Table, reading: DataOptions, model: Any, *, labelled: bool = False) -> Columns:
    """The model's columns as this table names them. Unless `labelled`, it may lack the labels'."""
    saved = remembered(model.columns_)
    pair = reading.pair or saved.pair
    if model.manifest_.pairs and not pair:
        raise InputError("This model reads pairs of texts. Name the second with --text-pair.")
    if pair and not model.manifest_.pairs:
        raise InputError("This model reads one text a row. Leave out --text-pair.")
    pair = pair and table.find(pair, "--text-pair")
    label = [
        table.find(name, "--label") if table.matching(name) else name
        for name in reading.label or saved.label
    ]
    text = reading.text or _usable(table, saved.text)
    chosen = choose_text_columns(table, text, exclude=[*label, pair or ""])
    if not text:
        _announce(table, "text", chosen, saved.text)
    if labelled:
        named = reading.label or _usable(table, saved.label)
        label = choose_columns(table, chosen, named, pair)[1]
        if not named:
            _announce(table, "label", label, saved.label)
    return saved.model_copy(update={"text": chosen, "pair": pair, "label": label})


def _usable(table: Table, names: list[str]) -> list[str]:
    """One column may go by another name in a new file. Of several, none may be missing."""
    return [] if len(names) == 1 and not table.matching(names[0]) else names


def _announce(table: Table, role: str, names: list[str], missing: Sequence[str] = ()) -> None:
    lack = f"{table.name} has no column {quote(missing[0])}. " if missing else ""
    verb, other = ("column is", "another") if len(names) == 1 else ("columns are", "others")
    notify(f"{lack}The {role} {verb} {listing(map(quote, names))}. Choose {other} with --{role}.")


def to_label(
    table: Table, reading: DataOptions, chosen: Columns, task: str, classes: list[Any]
) -> Columns:
    """The columns, with a place for labels that overwrites no text."""
    label = chosen.label
    if (
        not reading.label
        and not _usable(table, label)
        and (own := _own_labels(table, chosen, classes))
    ):
        _announce(table, "label", own, label)
        label = own
    if not label:  # The model came from Python.
        label = [table.spelling("label")]
        _announce(table, "label", label)
    if len(label) > 1 and task != "multilabel":
        raise InputError(f"This model's task is {task}, which takes one --label column.")
    if both := [name for name in label if name in (*chosen.text, chosen.pair)]:
        raise InputError(f"{quote(both[0])} cannot be both the text and the label.")
    if absent := [name for name in label if name not in table.columns]:
        notify(f"{table.name} has no column {listing(map(quote, absent))}, so it is added.")
    return chosen.model_copy(update={"label": label})


def _own_labels(table: Table, chosen: Columns, classes: list[Any]) -> list[str]:
    """The table's obvious label column, unless it holds something other than the model's labels."""
    try:
        [name] = choose_columns(table, chosen.text, (), chosen.pair)[1]
    except InputError:
        return []
    cells = [cell for cell in table.column(name) if not is_void(cell)]
    if not cells or not classes:
        return [name] if name_key(name) in LABEL_NAMES[0] else []
    keys = set(map(label_key, classes))
    return [name] if sum(names_class(cell, keys) for cell in cells) >= len(cells) / 2 else []
