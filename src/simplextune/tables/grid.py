"""Finding the table in a grid of cells as people lay it out: titles above, gaps within."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from simplextune.errors import InputError, notify
from simplextune.tables.cells import Cell, count, is_blank, quote, spell
from simplextune.tables.names import KNOWN_NAMES, name_key
from simplextune.tables.table import FileInfo, HeaderHint, Record, RowStream

HEADER_SEARCH_ROWS = 30
_BREAK = re.compile(r"\r\n?|\n")
_TOTAL = re.compile(r"\s*((grand |sub)?totals?|sum):?\s*", re.IGNORECASE)


def filled(cells: Sequence[Cell]) -> list[int]:
    """The positions that hold something."""
    return [position for position, cell in enumerate(cells) if not is_blank(cell)]


def known_names(cells: Sequence[Cell]) -> int:
    """How many of the usual column names the cells hold."""
    short = (cell for cell in cells if isinstance(cell, str) and 0 < len(cell) < 30)
    return len(KNOWN_NAMES.intersection(map(name_key, short)))


def find_header(records: Sequence[Record]) -> int:
    """The index of the header among a grid's first rows, none of which is blank."""
    header = 0
    rows = [cells for _, cells in records[:HEADER_SEARCH_ROWS]]
    for index in range(1, len(rows)):
        after_gap = records[index][0] > records[index - 1][0] + 1 + _breaks(records[index - 1][1])
        is_better = _is_better_header(rows[index], rows[header], after_gap, index - header)
        if is_better or _follows_details(rows, header, index, after_gap):
            header = index
    return header


def _follows_details(rows: list[list[Cell]], header: int, index: int, after_gap: bool) -> bool:
    """Whether the row at `index` is the header under a block such as "Report:, Tickets"."""
    lower, upper = rows[index], rows[header]
    below = filled(lower)
    if known_names(upper) >= 2 or len(below) < 2 or _is_detail(lower):
        return False
    if any(_is_figure(lower[position]) for position in below):
        return False
    is_wider = all(len(below) > len(filled(cells)) for cells in rows[:index])
    if _is_detail(upper) and _is_detail(rows[index - 1]):
        return is_wider or after_gap or index > 1
    return is_wider and any(_are_figures(rows[index + 1 :], position) for position in below)


def _is_detail(cells: list[Cell]) -> bool:
    colons = [spell(cells[position]).rstrip().endswith(":") for position in filled(cells)[:2]]
    return colons == [True, False]


def _are_figures(rows: list[list[Cell]], position: int) -> bool:
    cells = [row[position] for row in rows if position < len(row) and not is_blank(row[position])]
    return len(cells) >= max(3, len(rows) / 2) and all(map(_is_figure, cells))


def _breaks(cells: list[Cell]) -> int:
    return sum(len(_BREAK.findall(cell)) for cell in cells if isinstance(cell, str))


def _is_better_header(lower: list[Cell], upper: list[Cell], after_gap: bool, distance: int) -> bool:
    below, above = filled(lower), filled(upper)
    known_below, known_above = known_names(lower), known_names(upper)
    if known_below > known_above and known_below >= 2:
        return len(below) >= len(above)
    if known_below < known_above or any(_is_figure(lower[position]) for position in below):
        return False
    is_title = len(above) == 1 and above[0] <= below[0]
    if len(below) > len(above):
        return is_title or (known_above < 2 and (after_gap or known_below > known_above == 0))
    return is_title and known_below > known_above and distance <= 3


def _is_figure(cell: Cell) -> bool:
    return not any(character.isalpha() for character in spell(cell)) and cell != "#"


def grid_rows(
    origin: FileInfo, records: Callable[[], Iterator[Record]], hint: HeaderHint
) -> RowStream:
    """The table in a grid, less its blank rows and its blank unnamed columns.

    `records` gives the rows that are not blank. It is run to its end here, so that any fault in
    the file is reported before work starts on it.
    """
    top = list(islice(records(), HEADER_SEARCH_ROWS))
    if not top:
        raise InputError(f"{origin.name} is empty. It needs a header and a row for each text.")
    start = find_header(top)
    if hint.row is not None:
        start = next((i for i, (line, _) in enumerate(top) if line == hint.row), start)
    names = top[start][1]
    used = set(filled(names))
    repeats: list[int] = []
    last, rows, empty = top[start], 0, 0
    for line, cells in islice(records(), start + 1, None):
        empty += line - last[0] - 1 - (_breaks(last[1]) if origin.unit == "line" else 0)
        last, rows = (line, cells), rows + 1
        used.update(p for p, cell in enumerate(cells) if p not in used and not is_blank(cell))
        if cells == names and len(used) > 1:
            repeats.append(line)
    origin.check_width(len(used))
    kept = sorted(used)

    if start:
        title = quote(" ".join(map(spell, top[0][1])))
        notify(f"{origin.where(top[start][0])} is the header. Skipped what is above it: {title}.")
    elif len(kept) == 1 and not known_names(names):
        notify(f"{origin.where(top[0][0])} is the header, not a text: {quote(names[kept[0]])}.")
    if empty:
        notify(f"Skipped {count(empty, 'empty row')} of {origin.name}.")
    if repeats:
        notify(f"{origin.where(*repeats)}: skipped a repeat of the header.")
    if last is not top[start] and any(_TOTAL.fullmatch(spell(cell)) for cell in last[1]):
        notify(f"{origin.where(last[0])} looks like a row of totals. If it is one, delete it.")

    def pick(cells: list[Cell]) -> list[Cell]:
        return [cells[position] if position < len(cells) else None for position in kept]

    def body() -> Iterator[Record]:
        skipped = set(repeats)
        for line, cells in islice(records(), start + 1, None):
            if line not in skipped:
                yield line, pick(cells)

    origin = replace(origin, rows=rows - len(repeats), header_rows=(top[start][0],))
    return RowStream(origin, [spell(name) for name in pick(names)], body, [p + 1 for p in kept])
