"""Normalising the many layouts of label columns to the plain layout that `labels` reads.

In the plain layout a cell holds one value or a list of labels, and a 0/1 column holds marks.
"""

import re
from collections.abc import Iterable, Sequence

from simplextune.app.tables import Table
from simplextune.app.tables.cells import Cell, clean, fold, is_void, quote
from simplextune.app.workflow import tool_exports
from simplextune.app.workflow.label_lists import indicator, indicator_length, unpack
from simplextune.app.workflow.labels import holds_marks, label_key, split_at_hashes
from simplextune.errors import InputError
from simplextune.tasks import Generation, LabelSets, Task


def plain_labels(
    table: Table, label: Sequence[str], kind: type[Task], known: Iterable[str] = ()
) -> Table:
    """A copy of the table with its label columns in the plain layout.

    Parameters
    ----------
    table : Table
    label : sequence of str
        The label columns.
    kind : type of Task
        Unless it is `LabelSets`, a list of one label becomes that label, and an empty list None.
    known : iterable of str
        Labels that are known to exist, which help to tell where one label ends.
    """
    names = [table.find(name, "--label") for name in label]
    if len(names) > 1:
        return table.with_columns({name: _marks(table, name) for name in names})
    cells = tool_exports.exported_labels(table, names[0], kind is LabelSets)
    if kind is LabelSets:
        cells = _with_repeats(table, names[0], _as_lists(table, names[0], cells))
        cells = _split_hashes(table, cells, known, is_certain=True)
        cells = tool_exports.ticked_options(table, cells)
    elif kind is not Generation or tool_exports.is_doccano(table):
        cells = list(map(_single, cells, _as_lists(table, names[0], cells)))
    return table.with_columns({names[0]: cells})


def lists_in(table: Table, column: str) -> list[Cell]:
    """The column's cells, with those that clearly hold several labels converted to lists."""
    cells = _as_lists(table, column, tool_exports.exported_labels(table, column, False))
    merged = _with_repeats(table, column, cells)
    # Jira's repeated columns never repeat a label in a row. Two annotators' columns often do.
    if all(len(x) == len(set(map(label_key, x))) for x in merged if isinstance(x, list)):
        cells = merged
    return tool_exports.ticked_options(table, _split_hashes(table, cells, (), is_certain=False))


def repeats_of(table: Table, column: str) -> list[str]:
    """The other columns of the same name. Jira exports one for each label of an issue."""
    numbered = re.compile(rf"{re.escape(column)} \(\d+\)")
    same = table.repeats(column)
    if same[0] != column:  # The user chose one of the repeats, and means that one alone.
        return []
    return [name for name in table.columns if name in same[1:] or numbered.fullmatch(name)]


def marks_own_name(table: Table, column: str, cells: Iterable[Cell]) -> bool:
    """Whether each cell names its own column, which is how surveys export a ticked option."""
    heading = fold(table.headings.get(column, ""))
    return all(fold(x) == fold(column) or heading.endswith(f"- {fold(x)}") for x in cells)


def _marks(table: Table, column: str) -> list[Cell]:
    return [
        1 if not holds_marks([cell]) and marks_own_name(table, column, [cell]) else cell
        for cell in tool_exports.exported_labels(table, column, True)
    ]


def _as_lists(table: Table, column: str, cells: list[Cell]) -> list[Cell]:
    """Unpack lists and objects. A 0/1 list becomes the positions of its 1s, from 0."""
    lists = list(map(unpack, cells))
    length = indicator_length(lists)
    for row, items in enumerate(lists):
        if not items:
            continue
        if any(isinstance(item, list | tuple | dict) for item in items):
            raise InputError(
                f"{table.where(row)}: {quote(cells[row])} in the column {quote(column)} is not a "
                "list of labels. Labels must apply to a whole text, and not to spans of it."
            )
        if not length:
            continue
        marks = indicator(items)
        if marks is None or len(marks) != length:
            raise InputError(
                f"{table.where(row)}: the column {quote(column)} holds {quote(cells[row])}, and "
                f"other rows hold a 0 or a 1 for each of {length} labels. Make the rows alike."
            )
        lists[row] = [str(position) for position, mark in enumerate(marks) if mark]
    return [cell if items is None else items for cell, items in zip(cells, lists, strict=True)]


def _single(cell: Cell, unpacked: Cell) -> Cell:
    """Unwrap a list of one label. Leave longer lists for `check_classes` to report."""
    if not isinstance(unpacked, list) or len(unpacked) > 1:
        return cell
    return unpacked[0] if unpacked else None


def _with_repeats(table: Table, column: str, cells: list[Cell]) -> list[Cell]:
    """Add to each cell the labels in the other columns of the same name."""
    cells = list(cells)
    for name in repeats_of(table, column):
        for row, extra in enumerate(table.column(name)):
            if not is_void(extra):
                first = cells[row]
                if not isinstance(first, list):
                    first = [] if is_void(first) else clean(first).split("|")
                cells[row] = [*first, extra]
    return cells


def _split_hashes(
    table: Table, cells: list[Cell], known: Iterable[str], is_certain: bool
) -> list[Cell]:
    """Split cells such as "billing#login", which is how doccano's CSV joins labels.

    A "#" may also be part of a label, so split only if some cell's parts also occur alone. One
    such part is enough if the task is known to be multi-label (`is_certain`). Otherwise all must.
    """
    whole = set(map(label_key, known))
    joined = {
        row: parts
        for row, cell in enumerate(cells)
        if isinstance(cell, str) and len(parts := split_at_hashes(cell)) > 1
        if label_key(cell) not in whole and not re.search("[|;]", cell)
    }
    if not joined:
        return cells
    alone = whole.union(map(label_key, cells))
    enough = any if is_certain else all
    evident = (enough(label_key(part) in alone for part in parts) for parts in joined.values())
    if not tool_exports.is_doccano(table) and not any(evident):
        return cells
    return [joined.get(row, cell) for row, cell in enumerate(cells)]
