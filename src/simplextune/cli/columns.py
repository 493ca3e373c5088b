"""Which columns a command reads: those typed, else those the model remembers, else the obvious."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, ValidationError

from simplextune.cli.options import Reading
from simplextune.cli.terminal import say
from simplextune.errors import InputError, SavedModelError
from simplextune.tables import Table, choose_columns, choose_text_columns
from simplextune.tables.cells import listing, quote


class Columns(BaseModel):
    """What a model remembers of the files that it was trained on. One from Python has none."""

    text: list[str] = []
    pair: str | None = None
    label: list[str] = []
    # The classes that the file held as numbers or truth values, to write them back as such.
    typed_classes: dict[str, bool | int | float] = {}
    # The labels from the second and later files, by `text_hash`, for `--fill` to put in the first.
    later_labels: dict[str, str | float | list[str]] = {}


def remembered(saved: dict[str, Any]) -> Columns:
    try:
        return Columns.model_validate(saved)
    except ValidationError:
        raise SavedModelError("The model's columns are damaged. Train it again.") from None


def for_training(table: Table, reading: Reading, task: str | None) -> Columns:
    text, label = choose_columns(
        table, reading.text or (), reading.label or (), reading.pair, task == "multilabel"
    )
    if not reading.text:
        _announce(table, "text", text)
    if not reading.label:
        _announce(table, "label", label)
    pair = table.find(reading.pair) if reading.pair else None
    return Columns(text=text, pair=pair, label=label)


def for_model(table: Table, reading: Reading, model: Any, *, labelled: bool = False) -> Columns:
    """The model's columns as this table names them. Unless `labelled`, it may lack the labels'."""
    saved = remembered(model.columns_)
    pair = reading.pair or saved.pair
    if model._fitted.pairs and not pair:
        raise InputError("This model reads pairs of texts. Name the second with --text-pair.")
    if pair and not model._fitted.pairs:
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
    say(f"{lack}The {role} {verb} {listing(map(quote, names))}. Choose {other} with --{role}.")


def to_label(table: Table, chosen: Columns, task: str) -> Columns:
    """The columns, with a place for labels that overwrites no text."""
    label = chosen.label
    if not label:  # The model came from Python.
        label = table.matching("label")[:1] or ["label"]
        _announce(table, "label", label)
    if len(label) > 1 and task != "multilabel":
        raise InputError(f"This model's task is {task}, which takes one --label column.")
    if both := [name for name in label if name in (*chosen.text, chosen.pair)]:
        raise InputError(f"{quote(both[0])} cannot be both the text and the label.")
    if absent := [name for name in label if name not in table.columns]:
        say(f"{table.name} has no column {listing(map(quote, absent))}, so it is added.")
    return chosen.model_copy(update={"label": label})
