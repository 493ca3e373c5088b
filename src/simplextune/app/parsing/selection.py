"""Which columns a step reads: those the user named, else the model's, else the obvious ones.

`columns` judges a table by itself, and `questions` keeps apart a sheet's several label columns.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import astuple, replace

from simplextune.app.parsing.code_book import CodeBook
from simplextune.app.parsing.columns import (
    candidate_columns,
    choose_columns,
    choose_text_columns,
    joining_advice,
    named_label_columns,
    obvious_label_columns,
)
from simplextune.app.parsing.label_cells import holds_marks, possible_labels
from simplextune.app.parsing.model_info import Columns, ModelInfo
from simplextune.app.parsing.options import DataOptions
from simplextune.app.parsing.questions import (
    DEFAULT_LABEL,
    column_of_own,
    columns_of_others,
    named_for,
    new_label_column,
    own_label_column,
)
from simplextune.app.parsing.sources import LLM_LABEL, SourceColumns
from simplextune.app.tables import Table
from simplextune.app.tables.cells import Cell, is_void, quote, spell
from simplextune.app.tables.names import LABEL_NAMES, is_for_labels, name_key
from simplextune.errors import InputError, listing, notify
from simplextune.tasks import LabelSets


def text_columns(table: Table, options: DataOptions) -> Columns:
    """The text columns, where there is no model. The other columns are only those named."""
    pair = table.find(options.pair, "--text-pair") if options.pair else None
    teacher = table.find(options.teacher, "--teacher") if options.teacher else None
    columns = Columns(pair=pair, teacher=teacher, label=_named_or_new(table, options.label or ()))
    columns.text = choose_text_columns(table, options.text or (), columns.label + columns.inputs)
    _check_distinct(columns)
    if not options.text:
        _announce(table, "text", columns.text)
    return columns


def columns_for_training(
    tables: Sequence[Table], options: DataOptions, code_book: CodeBook
) -> Columns:
    """The first table's columns. With a code book or a teacher, it may lack the label column."""
    table = tables[0]
    columns = text_columns(table, options)
    if not columns.teacher and (asked := set(table.matching(LLM_LABEL)) - {*columns.label}):
        notify(f"To learn from the language model's answers, add --teacher {min(asked)}.")
    if len(code_book) > 1 or columns.teacher:
        if not code_book and columns.teacher:
            cells = set(map(spell, table.column(columns.teacher)))
            code_book = code_book.including(x for cell in cells for x in possible_labels(cell) if x)
        columns.label = columns.label or _label_column_for(tables, columns, code_book)
    elif options.label:
        columns.label = named_label_columns(table, options.label)
    else:
        columns.label = _obvious_label(table, columns, tables[1:])
    advice = joining_advice(table, columns.text, [*columns.label, columns.teacher or ""])
    if advice and not options.text and not columns.pair:
        notify(advice)
    if not any(each.matching(columns.label[0]) for each in tables):
        notify(
            f"{table.name} has no column {quote(columns.label[0])}, so no row is labelled. predict "
            "--fill and suggest will add it. If the labels are in another column, use --label."
        )
    elif not options.label:
        _announce(table, "label", columns.label)
    return columns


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
        label = choose_columns(table, text, _if_present(table, columns.label), columns.inputs)[1]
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
    return replace(table, columns=[renamed.get(name, name) for name in table.columns])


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
    label = _named_or_new(table, options.label or saved.label)
    teacher = [x for x in table.matching(saved.teacher or "") if saved.teacher and x not in label]
    columns = saved.replace(
        text=[],
        pair=pair and table.find(pair, "--text-pair"),
        label=label,
        teacher=next(iter(teacher), None),
    )
    named_text = options.text or _if_present(table, saved.text)
    columns.text = choose_text_columns(table, named_text, label + columns.inputs)
    if not named_text:
        _announce(table, "text", columns.text, saved.text)
    if _is_another_question(table, columns, info):
        columns.teacher = None
    if labelled:
        others = columns_of_others(table, columns.text)
        named = options.label or [x for x in _if_present(table, label) if x not in others]
        columns.label = named_label_columns(table, named) or _obvious_label(table, columns)
        _check_distinct(columns)
        if not named:
            _announce(table, "label", columns.label, saved.label)
    return columns


def columns_to_fill(table: Table, options: DataOptions, info: ModelInfo) -> Columns:
    """The model's columns, with label columns that are safe to write in. They may be new."""
    columns = columns_for_model(table, options, info)
    others, its_own = columns_of_others(table, columns.text), own_label_column(table, columns.text)
    is_moved = _is_another_question(table, columns, info)
    if not options.label and (is_moved or set(columns.label) & set(others)):
        columns.label = [its_own or named_for(table, columns.text)]
        notify(
            f"The labels of {quote(columns.text[0])} go in {quote(columns.label[0])}, apart from "
            "those of the other question. Choose another column with --label."
        )
    elif not options.label and not _if_present(table, columns.label):
        with suppress(InputError):
            own, *more = _obvious_label(table, columns)
            share = _share_of_categories(table, own, info.code_book)
            is_meant = own == its_own or name_key(own) in LABEL_NAMES[0]
            if not more and (is_meant if share is None else share >= 0.5):
                _announce(table, "label", [own], columns.label)
                columns.label = [own]
    if not columns.label:  # The model was trained from Python.
        columns.label = [new_label_column(table, columns.text)]
        _announce(table, "label", columns.label)
    if len(columns.label) > 1 and info.kind is not LabelSets:
        raise InputError(f"This model's task is {info.task.name}, which takes one --label column.")
    _check_distinct(columns)
    if len(columns.label) == 1:
        columns.label = [column_of_own(table, columns, info, bool(options.label))]
    if absent := [name for name in columns.label if name not in table.columns]:
        notify(f"{table.name} has no column {listing(map(quote, absent))}, so it is added.")
    return columns


def _is_another_question(table: Table, columns: Columns, info: ModelInfo) -> bool:
    """Whether the table has the model's text column, and the user chose another."""
    trained = {found for name in info.columns.text for found in table.matching(name)}
    return bool(trained) and trained.isdisjoint(columns.text)


def _obvious_label(table: Table, columns: Columns, later: Sequence[Table] = ()) -> list[str]:
    """The question's own column, else the one that `suggest` added, else the obvious ones."""
    if own := own_label_column(table, columns.text):
        return [own]
    exclude = columns.inputs + columns_of_others(table, columns.text)
    names = candidate_columns(table, exclude)
    if later and LABEL_NAMES[0].isdisjoint(map(name_key, names)):
        new = new_label_column(table, columns.text)
        if any(all(map(each.matching, [*names, new])) for each in later):
            return [new]
    return obvious_label_columns(table, exclude)


def _label_column_for(tables: Sequence[Table], columns: Columns, code_book: CodeBook) -> list[str]:
    """The column that holds the categories, else one that is meant for labels, else a new one.

    A file with no labels yet often has a column such as "region", which must not be learnt.
    """
    first, text = tables[0], columns.text
    exclude = columns.inputs + columns_of_others(first, text)
    for table in tables:
        names = candidate_columns(table, exclude)
        marks = [x for x in names if code_book.find(x) and holds_marks(_filled(table.column(x)))]
        if len(marks) > 1:
            return marks
        shares = {name: _share_of_categories(table, name, code_book) for name in names}
        own = own_label_column(table, text)
        found = [own] if own and shares.get(own, 0) != 0 else []
        found = found or [name for name in names if shares[name] and is_for_labels(name)]
        found = found or [name for name in names if (shares[name] or 0) >= 0.5]
        if len(found := named_label_columns(table, found)) > 1:
            raise InputError(
                f"{table.name} has the categories in {' and '.join(map(quote, found[:5]))}. "
                "Choose one with --label."
            )
        if found:
            return [first.spelling(found[0])]
    new = new_label_column(first, text)
    for name in candidate_columns(first, exclude):
        is_usual = name_key(name) in LABEL_NAMES[0] and name_key(new) == DEFAULT_LABEL
        if is_usual or (is_for_labels(name) and not _filled(first.column(name))):
            return [name]
    return [first.free_name(new)]


def _share_of_categories(table: Table, column: str, code_book: CodeBook) -> float | None:
    """The share of the first filled cells that name a category. None if there are none of either.

    Codes count only under a name such as "category", since a rating holds 1, 2 and 3 too.
    """
    if not is_for_labels(column):
        code_book = CodeBook().including(code_book.names)
    cells = _filled(table.column(column))[:1000] if code_book else []
    return sum(map(code_book.is_named_in, cells)) / len(cells) if cells else None


def _filled(cells: Iterable[Cell]) -> list[Cell]:
    return [cell for cell in cells if not is_void(cell)]


def _named_or_new(table: Table, label: Sequence[str]) -> list[str]:
    """The label columns as the table names them, or as given if it lacks any."""
    if all(table.matching(name) or table.under(name) for name in label):
        return named_label_columns(table, label)
    return [table.spelling(name) for name in label]


def _if_present(table: Table, names: list[str]) -> list[str]:
    """The names, or [] if there is only one and the table lacks it, so that it can be guessed.

    Several names are always returned, so that a missing one is an error later.
    """
    return [] if len(names) == 1 and not table.matching(names[0]) else names


def _check_distinct(columns: Columns) -> None:
    if columns.teacher in [*columns.text, *columns.label]:
        raise InputError(
            f"{quote(columns.teacher)} cannot be both the teacher and the text or your labels."
        )
    if both := [name for name in columns.label if name in columns.inputs]:
        raise InputError(f"{quote(both[0])} cannot be both the text and the label.")


def _announce(table: Table, role: str, names: list[str], missing: Sequence[str] = ()) -> None:
    lack = f"{table.name} has no column {quote(missing[0])}. " if missing else ""
    verb, other = ("column is", "another") if len(names) == 1 else ("columns are", "others")
    notify(f"{lack}The {role} {verb} {listing(map(quote, names))}. Choose {other} with --{role}.")
