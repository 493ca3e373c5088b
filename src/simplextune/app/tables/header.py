"""Which rows of a sheet or CSV file are the header, and the column names that they give.

It starts at the first row, unless the rows above a later one are clearly titles or details of the
export. When in doubt the earlier row wins, because every row above the header is left out. Survey
tools and merged cells make headers of several rows.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from simplextune.app.tables.cells import Cell, is_blank, spell
from simplextune.app.tables.names import TEXT_NAMES, name_key, usual_names
from simplextune.app.tables.table import Record

HEADER_SEARCH_ROWS = 30
_LINE_BREAK = re.compile(r"\r\n?|\n")
_PHRASE = re.compile(r"\S+ [^?]+")  # Several words that are not a question.
_LONGEST_TITLE_BLOCK = 4  # Most title rows above a header that is found by its names alone.

Row = list[Cell]
_IMPORT_ID = re.compile(r"""\s*\{\s*["']ImportId["']\s*:""")  # Qualtrics' third row.
_QUESTION_ID = re.compile(r"Q\d+([._]\w+)*")  # Qualtrics' column names.
_ANSWER_KINDS = {"response", "openendedresponse"}  # SurveyMonkey's second row.


def find_header(records: Sequence[Record], unit: str, expected: Iterable[str] = ()) -> int:
    """The index of the header among a file's first rows, none of which is blank.

    `unit` is "line" or "row", as in `FileInfo`. A row with names from `expected` is preferred.
    """
    rows = [cells for _, cells in records]
    after_gap = [False, *(empty_between(a, b, unit) > 0 for a, b in pairwise(records))]
    header = 0
    for index in range(1, len(rows)):
        if usual_names(rows[header]) < 2 and _starts_table(rows, header, index, after_gap[index]):
            header = index

    keys = set(map(_key, expected)) - {""}

    def names_found(index: int) -> int:
        found = [p for p in filled(rows[index]) if _key(rows[index][p]) in keys]
        if index <= header or not found:
            return len(found)
        # Below the header, the name may only be a word in the data.
        is_near = after_gap[index] or index <= _LONGEST_TITLE_BLOCK
        if _is_widest(rows, index) or (is_near and not _is_data(rows, index)):
            return sum(not _recurs(rows, index, position) for position in found)
        return 0

    header = max([header, *range(len(rows))], key=names_found) if keys else header
    if header and continues_header(rows[header - 1], rows[header], rows[header + 1 :]):
        return header - 1
    return header


def empty_between(upper: Record, lower: Record, unit: str) -> int:
    """The number of empty rows between two rows. In a text file, a row may take several lines."""
    distance = lower[0] - upper[0] - 1
    if distance and unit == "line":
        distance -= sum(len(_LINE_BREAK.findall(cell)) for cell in upper[1] if cell)
    return max(distance, 0)


def is_detail(cells: Row) -> bool:
    """Whether a row is export metadata, such as "Date:, 2024-01-01" or "# A comment"."""
    words = [spell(cells[position]).strip() for position in filled(cells)[:2]]
    if len(words) == 1:
        return words[0].startswith("# ")
    return [word.endswith(":") for word in words] == [True, False]


def _starts_table(rows: list[Row], header: int, index: int, after_gap: bool) -> bool:
    """Whether the row at `index` is the header, so that the one at `header` is not."""
    row, above, below = rows[index], rows[:index], rows[index + 1 :]
    names = usual_names(row)
    is_widest = _is_widest(rows, index)
    if is_detail(row) or (_is_data(rows, index) and not (is_widest and names >= 2)):
        return False
    under_titles = all(_is_title(cells, row) or is_detail(cells) for cells in above)
    if under_titles and is_detail(above[-1]):
        return is_widest or after_gap or index > 1 or len(filled(above[-1])) == 1
    has_names = names > usual_names(rows[header]) and (under_titles or names >= 2)
    is_near = index <= _LONGEST_TITLE_BLOCK
    under_date = is_near and _has_lone_number(above, below)
    if not is_widest:
        if len(filled(row)) == 1:  # A title above a single column.
            is_plain = name_key(row[filled(row)[0]]) in TEXT_NAMES[0]
            under_phrase = index == 1 and _PHRASE.fullmatch(" ".join(map(spell, above[0])).strip())
            is_set_apart = bool(after_gap or is_plain or under_phrase)
            return under_titles and has_names and is_near and is_set_apart
        return (after_gap or under_date) and has_names and 2 * names > len(filled(row))

    most_filled, longest = max(len(filled(cells)) for cells in above), max(map(len, above))
    wide = sum(len(filled(cells)) > most_filled or len(cells) > longest for cells in below)
    widens = 2 * wide > len(below)
    signs = [
        has_names,  # The row has usual column names.
        after_gap,  # An empty row comes before it.
        widens,  # The rows under it are wider than those above it.
        under_date,  # The row above it is like "Date, 2024-01-01".
        any(numbers_under(below, position) for position in filled(row)),
        under_titles and (index == 1 or widens or (is_near and names >= 2)),
        under_titles and index == 2 and _is_short(row) and _has_sentences(below),
        index == 1 and _has_holes(above[0]) and _is_short(row),  # Headings over groups of columns.
    ]
    # One sign alone is also true of a data row with a note beside it.
    return sum(signs) >= 2


def _is_widest(rows: list[Row], index: int) -> bool:
    return all(len(filled(rows[index])) > len(filled(cells)) for cells in rows[:index])


def _is_title(cells: Row, header: Row) -> bool:
    """Whether a row is a one-cell title, and not a header whose first column is unnamed."""
    positions = filled(cells)
    return len(positions) == 1 and (positions[0] <= filled(header)[0] or len(filled(header)) > 2)


def _has_lone_number(above: list[Row], below: list[Row]) -> bool:
    """Whether the last row above has the only number or date of some column."""
    others = above[:-1] + below
    positions = (position for position, cell in enumerate(above[-1]) if is_number(cell))
    return any(not any(map(is_number, column(others, position))) for position in positions)


def _has_holes(row: Row) -> bool:
    positions = filled(row)
    return positions[-1] - positions[0] >= len(positions)


def _is_short(row: Row) -> bool:
    return all(len(spell(cell).split()) <= 2 for cell in row)


def _has_sentences(rows: list[Row]) -> bool:
    return 2 * sum(map(_is_short, rows)) < len(rows)


def _is_data(rows: list[Row], index: int) -> bool:
    """Whether a row has a number or a date, or a value that other rows have in the same column."""
    return any(is_number(rows[index][p]) or _recurs(rows, index, p) for p in filled(rows[index]))


def _recurs(rows: list[Row], index: int, position: int) -> bool:
    # The next row is left out, since a second header row often repeats some names.
    row, others = rows[index], rows[:index] + rows[index + 2 :]
    cell = row[position]
    return any(
        o[position : position + 1] == [cell] and o != row for o in others if len(filled(o)) > 1
    )


def _key(name: Cell) -> str:
    """`name_key` without separators, because a CSV's header is found before its separator."""
    return "" if is_blank(name) else re.sub("[,;|]", "", name_key(name))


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
