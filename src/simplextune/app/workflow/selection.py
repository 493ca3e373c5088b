"""Which columns a step reads: those the user named, else the model's, else the obvious ones."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple, replace
from itertools import islice

from simplextune.app.tables import Table
from simplextune.app.tables.cells import is_void, quote
from simplextune.app.tables.names import LABEL_NAMES, name_key
from simplextune.app.workflow.columns import (
    SAMPLE_ROWS,
    candidate_columns,
    choose_columns,
    choose_text_columns,
    joining_advice,
    named_label_columns,
)
from simplextune.app.workflow.labels import label_key, names_class
from simplextune.app.workflow.model_info import Columns, ModelInfo
from simplextune.app.workflow.options import DataOptions
from simplextune.app.workflow.sources import SourceColumns
from simplextune.errors import InputError, listing, notify
from simplextune.tasks import LabelSets, Task

DEFAULT_LABEL = "label"


def columns_for_training(
    tables: Sequence[Table], options: DataOptions, kind: type[Task] | None, classes: Sequence[str]
) -> Columns:
    """The first table's columns. If `classes` are named, it may lack the label column."""
    table = tables[0]
    pair = table.find(options.pair, "--text-pair") if options.pair else None
    if len(classes) > 1:
        label = _existing_or_new(table, options.label or ())
        text = choose_text_columns(table, options.text or (), exclude=[*label, pair or ""])
        _check_distinct(label, [*text, pair])
        label = label or _label_column_for(tables, [*text, pair or ""], classes, kind is LabelSets)
    elif not options.label and any(_adds_label_column(each, table) for each in tables[1:]):
        text = choose_text_columns(table, options.text or (), exclude=[pair or ""])
        label = [DEFAULT_LABEL]
    else:
        text, label = choose_columns(
            table, options.text or (), options.label or (), options.pair, kind is LabelSets
        )
    if not options.text:
        _announce(table, "text", text)
        if not pair and (advice := joining_advice(table, text, label)):
            notify(advice)
    if not any(each.matching(label[0]) for each in tables):
        notify(
            f"{table.name} has no column {quote(label[0])}, so no row is labelled. predict --fill "
            "and suggest will add it. If the labels are in another column, name it with --label."
        )
    elif not options.label:
        _announce(table, "label", label)
    return Columns(text=text, pair=pair, label=label)


def text_columns(table: Table, options: DataOptions) -> Columns:
    """The text columns, where there is no model. The label columns are only those named."""
    pair = table.find(options.pair, "--text-pair") if options.pair else None
    label = _existing_or_new(table, options.label or ())
    text = choose_text_columns(table, options.text or (), exclude=[*label, pair or ""])
    _check_distinct(label, [*text, pair])
    if not options.text:
        _announce(table, "text", text)
    return Columns(text=text, pair=pair, label=label)


def match_columns(
    table: Table, first: Table, columns: Columns, labels_are_optional: bool = False
) -> Table:
    """Another training table, with its text and label columns renamed to those of the first."""
    wanted = [*columns.text, *columns.label, *filter(None, [columns.pair])]
    if not (absent := [name for name in wanted if not table.matching(name)]):
        return table
    renamed: dict[str, str] = {}
    with suppress(InputError):
        text = choose_text_columns(table, _if_present(table, columns.text), columns.label)
        renamed.update(zip(text, columns.text, strict=False))
        label = choose_columns(table, text, _if_present(table, columns.label), columns.pair)[1]
        if len(label) == len(columns.label):
            renamed.update(zip(label, columns.label, strict=True))
    # Do not rename a column that the first file has under the same name.
    renamed = {
        old: new for old, new in renamed.items() if new in absent and not first.matching(old)
    }
    lost = [name for name in absent if name not in renamed.values()]
    if required := [name for name in lost if not labels_are_optional or name not in columns.label]:
        raise InputError(
            f"{table.name} has no column {quote(required[0])}. {table.list_columns()} "
            f"Give it the column names of {first.name}."
        )
    for old, new in list(renamed.items()):
        notify(f"{table.name} has no column {quote(new)}, so its {quote(old)} is taken.")
        if [new] == columns.label:
            names = astuple(SourceColumns.find(table, [old]))
            renamed |= {x: new + x[len(old) :] for x in names if name_key(x) != "labelsource"}
    table = replace(table, columns=[renamed.get(name, name) for name in table.columns])
    return table.with_blank_columns(lost)


def columns_for_model(
    table: Table, options: DataOptions, info: ModelInfo, *, labelled: bool = False
) -> Columns:
    """The model's columns as this table names them. Unless `labelled`, it may lack the labels."""
    saved = info.columns
    pair = options.pair or saved.pair
    if info.pairs and not pair:
        raise InputError("This model reads pairs of texts. Name the second with --text-pair.")
    if pair and not info.pairs:
        raise InputError("This model reads one text a row. Leave out --text-pair.")
    pair = pair and table.find(pair, "--text-pair")
    label = _existing_or_new(table, options.label or saved.label)
    named_text = options.text or _if_present(table, saved.text)
    text = choose_text_columns(table, named_text, exclude=[*label, pair or ""])
    if not named_text:
        _announce(table, "text", text, saved.text)
    if labelled:
        named = options.label or _if_present(table, saved.label)
        label = choose_columns(table, text, named, pair)[1]
        if not named:
            _announce(table, "label", label, saved.label)
    return saved.model_copy(update={"text": text, "pair": pair, "label": label})


def columns_to_fill(table: Table, options: DataOptions, info: ModelInfo) -> Columns:
    """The model's columns, with label columns that are safe to write in. They may be new."""
    columns = columns_for_model(table, options, info)
    label, texts = columns.label, [*columns.text, columns.pair]
    if not options.label and not _if_present(table, label):
        own = _obvious_label(table, columns)
        if own and _suits_labels(table, own, info.labels):
            _announce(table, "label", [own], label)
            label = [own]
    if not label:  # The model was trained from Python.
        label = [table.spelling(DEFAULT_LABEL)]
        _announce(table, "label", label)
    if len(label) > 1 and info.kind is not LabelSets:
        raise InputError(f"This model's task is {info.task.name}, which takes one --label column.")
    _check_distinct(label, texts)
    if absent := [name for name in label if name not in table.columns]:
        notify(f"{table.name} has no column {listing(map(quote, absent))}, so it is added.")
    return columns.model_copy(update={"label": label})


def _label_column_for(
    tables: Sequence[Table], exclude: Sequence[str], classes: Sequence[str], multilabel: bool
) -> list[str]:
    """The column that holds the named classes, else one that is meant for labels, else a new one.

    A file with no labels yet often has a column such as "region", which must not be learnt.
    """
    keys = set(map(label_key, classes))
    for table in tables:
        names = candidate_columns(table, exclude)
        if len(own := [name for name in names if label_key(name) in keys]) > 1 and multilabel:
            return own
        usual = [name for name in names if name_key(name) in LABEL_NAMES[0] | LABEL_NAMES[1]]
        shares = {name: _share_of_classes(table, name, keys) for name in names}
        found = [name for name in usual if shares[name]] or [
            name for name in names if (shares[name] or 0) >= 0.5
        ]
        if len(found) > 1:
            raise InputError(
                f"{table.name} has the classes in {' and '.join(map(quote, found[:5]))}. "
                "Choose one with --label."
            )
        if found:
            return [tables[0].spelling(found[0])]
    first = tables[0]
    for name in candidate_columns(first, exclude):
        is_empty = all(map(is_void, first.column(name)))
        if name_key(name) in LABEL_NAMES[0] or (is_empty and name_key(name) in LABEL_NAMES[1]):
            return [name]
    return [DEFAULT_LABEL]


def _adds_label_column(later: Table, first: Table) -> bool:
    """Whether `later` is a sheet that `suggest` made from a file with no label column."""
    names = candidate_columns(first, ())
    has_own = any(name_key(name) in LABEL_NAMES[0] for name in names)
    return not has_own and all(map(later.matching, [*names, DEFAULT_LABEL]))


def _obvious_label(table: Table, columns: Columns) -> str | None:
    try:
        label = choose_columns(table, columns.text, (), columns.pair)[1]
    except InputError:
        return None
    return label[0] if len(label) == 1 else None


def _suits_labels(table: Table, column: str, labels: Sequence[str]) -> bool:
    """Whether the column mostly holds the model's labels or, if unknown, is named like "label"."""
    share = _share_of_classes(table, column, set(map(label_key, labels))) if labels else None
    return name_key(column) in LABEL_NAMES[0] if share is None else share >= 0.5


def _share_of_classes(table: Table, column: str, keys: set[str]) -> float | None:
    """The share of the first filled cells that name one of the classes. None if all are empty."""
    filled = (cell for cell in table.column(column) if not is_void(cell))
    matches = [names_class(cell, keys) for cell in islice(filled, SAMPLE_ROWS)]
    return sum(matches) / len(matches) if matches else None


def _existing_or_new(table: Table, label: Sequence[str]) -> list[str]:
    """The label columns as the table names them, or as given if it lacks any."""
    if all(table.matching(name) or table.under(name) for name in label):
        return named_label_columns(table, label)
    return [table.spelling(name) for name in label]


def _if_present(table: Table, names: list[str]) -> list[str]:
    """The names, or [] if there is only one and the table lacks it, so that it can be guessed.

    Several names are always returned, so that a missing one is an error later.
    """
    return [] if len(names) == 1 and not table.matching(names[0]) else names


def _check_distinct(label: Sequence[str], texts: Sequence[str | None]) -> None:
    if both := [name for name in label if name in texts]:
        raise InputError(f"{quote(both[0])} cannot be both the text and the label.")


def _announce(table: Table, role: str, names: list[str], missing: Sequence[str] = ()) -> None:
    lack = f"{table.name} has no column {quote(missing[0])}. " if missing else ""
    verb, other = ("column is", "another") if len(names) == 1 else ("columns are", "others")
    notify(f"{lack}The {role} {verb} {listing(map(quote, names))}. Choose {other} with --{role}.")
