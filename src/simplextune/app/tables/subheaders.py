"""Headers of several rows, as survey tools and merged cells make them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from simplextune.app.tables.cells import Cell, is_blank, spell
from simplextune.app.tables.names import name_key

Row = list[Cell]

_IMPORT_ID = re.compile(r"""\s*\{\s*["']ImportId["']\s*:""")  # Qualtrics' third row.
_QUESTION_ID = re.compile(r"Q\d+([._]\w+)*")  # Qualtrics' column names.
_ANSWER_KINDS = {"response", "openendedresponse"}  # SurveyMonkey's second row.


@dataclass(frozen=True)
class Header:
    """The column names that one or more rows give."""

    names: list[str]
    n_rows: int = 1
    headings: dict[int, str] = field(default_factory=dict)  # By position. See `Table.headings`.


def read_header(rows: list[Row], only_certain: bool) -> Header:
    """The header that starts at the first of these rows.

    With `only_certain`, a further row is part of it only if a survey tool's own words mark it.
    """
    top = [spell(cell) for cell in rows[0]]
    import_ids = [n for n in (1, 2) if n < len(rows) and _has_import_ids(rows[n])]
    if import_ids == [1] or len(rows) == 1:
        return Header(top, 1 + len(import_ids))
    second, data = rows[1], rows[2:]
    if import_ids or _has_questions(top, second, data, only_certain):
        questions = {position: spell(second[position]) for position in filled(second)}
        return Header(top, 3 if import_ids else 2, questions)
    if _has_answer_kinds(top, second) or (not only_certain and _names_groups(top, second, data)):
        return _join(top, second)
    return Header(top)


def continues_header(top: Row, second: Row, data: list[Row]) -> bool:
    """Whether `second` is the second row of a header that starts at `top`."""
    is_title = len(filled(top)) == 1
    return (
        not is_title
        and not any(map(_has_import_ids, data[1:2]))
        and (read_header([top, second, *data], only_certain=False).n_rows > 1)
    )


def groups(top: Row, second: Row) -> dict[int, str]:
    """For each column in a group of two or more, the cell of `top` that spans the group."""
    spans: list[list[int]] = []
    for position in range(max(len(top), len(second))):
        name = _at(top, position)
        if spans and (not name or name == _at(top, spans[-1][0])):
            spans[-1] += [position] if _at(second, position) else []
        elif name:
            spans.append([position])
    return {position: _at(top, span[0]) for span in spans if len(span) > 1 for position in span}


def could_be_header(second: Row, data: list[Row]) -> bool:
    """Whether a row has no number, and has words or units above a column of numbers."""
    has_digit = any(character.isdigit() for cell in second for character in spell(cell))
    return not has_digit and any(numbers_under(data, position) for position in filled(second))


def filled(cells: Sequence[Cell]) -> list[int]:
    """The positions that hold something."""
    return [position for position, cell in enumerate(cells) if not is_blank(cell)]


def is_number(cell: Cell) -> bool:
    """Whether a cell has digits and no letters, as numbers, dates and times do."""
    text = spell(cell)
    return not any(map(str.isalpha, text)) and any(map(str.isdigit, text))


def numbers_under(rows: list[Row], position: int) -> bool:
    """Whether a column of these rows is mostly filled, and only with numbers."""
    cells = column(rows, position)
    return len(cells) >= max(3, len(rows) / 2) and all(map(is_number, cells))


def _at(row: Row, position: int) -> str:
    return spell(row[position]).strip() if position < len(row) else ""


def column(rows: list[Row], position: int) -> list[str]:
    """The cells of a column that hold something, as text."""
    return [cell for row in rows if (cell := _at(row, position))]


def _has_import_ids(row: Row) -> bool:
    return any(isinstance(cell, str) and _IMPORT_ID.match(cell) for cell in row)


def _has_questions(top: Row, second: Row, data: list[Row], only_certain: bool) -> bool:
    """Whether a row is Qualtrics' second: "Start Date" under StartDate, a question under Q1."""
    repeated = [
        position
        for position in filled(second)
        if name_key(second[position]) == name_key(_at(top, position))
        and _at(second, position) not in column(data, position)
    ]
    if len(repeated) == len(filled(second)) or any(map(is_number, second)):
        return False  # A plain repeat of the header, or data.
    if any(name_key(second[position]) in ("startdate", "responseid") for position in repeated):
        return True
    questions = [p for p in filled(top) if _QUESTION_ID.fullmatch(_at(top, p))]
    asked = [p for p in questions if _at(second, p).endswith("?")]
    is_alone = not any(cell.endswith("?") for p in asked for cell in column(data, p))
    is_likely = bool(questions and repeated) or (bool(asked) and is_alone)
    return is_likely and not only_certain


def _has_answer_kinds(top: Row, second: Row) -> bool:
    kinds = {name_key(cell) for cell in second}
    is_export = name_key(_at(top, 0)) == "respondentid" and not _at(second, 0)
    return "openendedresponse" in kinds or (is_export and not any(map(is_number, second)))


def _names_groups(top: Row, second: Row, data: list[Row]) -> bool:
    """Whether `second` names the columns under `top`'s headings, and adds no other names."""
    grouped = groups(top, second)
    others = [position for position in filled(top) if position not in grouped]
    if not grouped or not others:
        return False
    if any(_at(second, p) not in ("", _at(top, p)) for p in others):
        return False
    # Survey tools mark a ticked option by repeating its column's name. A name that occurs among
    # other values in its column is data, not a header.
    columns = [(_at(second, p), set(column(data, p))) for p in grouped]
    if any(is_number(name) or (name in values and len(values) > 1) for name, values in columns):
        return False
    return any(values for _, values in columns[1:]) and any(column(data, p) for p in others)


def _join(top: Row, second: Row) -> Header:
    """Merge two header rows. Grouped columns are named by `second`, and the others by `top`."""
    grouped = groups(top, second)
    names, headings = [], {}
    for position in range(max(len(top), len(second))):
        upper, lower = _at(top, position), _at(second, position)
        if not lower or (upper and name_key(lower) in _ANSWER_KINDS):
            names.append(upper)
        elif position in grouped:
            names.append(lower)
            headings[position] = grouped[position]
        else:
            names.append(upper or lower)
    return Header(names, 2, headings)
