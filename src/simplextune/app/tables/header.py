"""Which row of a sheet or CSV file is the header.

It is the first row, unless the rows above a later one are clearly titles or details of the export.
When in doubt the earlier row wins, because every row above the header is left out.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

from simplextune.app.tables.cells import Cell, is_blank, spell
from simplextune.app.tables.names import TEXT_NAMES, USUAL_NAMES, name_key
from simplextune.app.tables.subheaders import (
    column,
    continues_header,
    filled,
    is_number,
    numbers_under,
)
from simplextune.app.tables.table import Record

HEADER_SEARCH_ROWS = 30
_LINE_BREAK = re.compile(r"\r\n?|\n")
_PHRASE = re.compile(r"\S+ [^?]+")  # Several words that are not a question.
_LONGEST_TITLE_BLOCK = 4  # Most title rows above a header that is found by its names alone.

Row = list[Cell]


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


def usual_names(cells: Sequence[Cell]) -> int:
    """How many of the usual column names, such as "id" and "text", the cells hold."""
    short = (cell for cell in cells if isinstance(cell, str) and 0 < len(cell) < 30)
    return len(USUAL_NAMES.intersection(map(name_key, short)))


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
