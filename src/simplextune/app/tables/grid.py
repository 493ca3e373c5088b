"""Extracting a table from a grid of cells that may have title rows, blank rows and columns."""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import dropwhile, islice, takewhile

from simplextune.app.tables.cells import Cell, is_blank, quote, spell
from simplextune.app.tables.footer import FOOTER_SEARCH_ROWS, footer_start, is_subtotal
from simplextune.app.tables.header import (
    HEADER_SEARCH_ROWS,
    Header,
    could_be_header,
    empty_between,
    filled,
    groups,
    is_detail,
    read_header,
    usual_names,
)
from simplextune.app.tables.table import FileInfo, ReadOptions, Record, RowStream
from simplextune.errors import InputError, count, notify


def grid_rows(
    origin: FileInfo,
    records: Callable[[], Iterator[Record]],
    header_row: int,
    options: ReadOptions,
    column_numbers: Sequence[int] | None = None,
    summed: Collection[int] = (),
) -> RowStream:
    """The table whose header starts at `header_row`, less blank rows and blank unnamed columns.

    `records` gives the rows that are not blank. It is run to its end here, so that any fault in
    the file is reported before work starts on it. If the records omit some of the sheet's columns,
    `column_numbers` gives the sheet's column number for each position in a record. `summed` is as
    for `footer_start`.
    """

    def from_header() -> Iterator[Record]:
        return dropwhile(lambda record: record[0] < header_row, records())

    top = list(islice(from_header(), HEADER_SEARCH_ROWS))
    if not top or top[0][0] != header_row:
        raise no_header(origin, options)
    header = _header(origin, records(), top, options)
    header_records = top[: header.n_rows]
    header_cells = [cells for _, cells in header_records]

    used, repeats = set(filled(header.names)), set()
    n_used = 0  # The positions before this one are all known to be used.
    last, n_rows, n_empty = header_records[-1], 0, 0
    aside: dict[int, list[Cell]] = {}
    tail: deque[Record] = deque(maxlen=FOOTER_SEARCH_ROWS)
    for record in islice(from_header(), header.n_rows, None):
        line, cells = record
        n_empty += empty_between(last, record, origin.unit)
        last, n_rows = record, n_rows + 1
        while n_used in used:
            n_used += 1
        used.update(p for p in range(n_used, len(cells)) if not is_blank(cells[p]))
        if cells in header_cells and len(used) > 1:
            repeats.add(line)
            continue
        tail.append(record)
        if is_subtotal(record, summed):
            aside[line] = cells
    aside.update(list(tail)[footer_start(list(tail), origin.unit, summed) :])
    origin.check_width(len(used))
    kept = sorted(used)

    if len(kept) == 1 and not usual_names(header.names) and options.header_row is None:
        name = quote(header.names[kept[0]])
        notify(f"{origin.where(header_row)} is the header, not a text: {name}.")
    if n_empty:
        notify(f"Skipped {count(n_empty, 'empty row')} of {origin.name}.")
    if repeats:
        notify(f"{origin.where(*sorted(repeats))}: skipped a repeat of the header.")
    if aside:
        first = quote(" ".join(map(spell, aside[min(aside)])))
        notify(f"{origin.where(*sorted(aside))}: totals or a footer, and not data, from {first}.")

    def pick(cells: Sequence[Cell]) -> list[Cell]:
        return [cells[position] if position < len(cells) else None for position in kept]

    def body() -> Iterator[Record]:
        for line, cells in islice(from_header(), header.n_rows, None):
            if line not in repeats and line not in aside:
                yield line, pick(cells)

    header_rows = tuple(line for line, _ in header_records)
    set_aside = tuple((line, pick(aside[line])) for line in sorted(aside))
    n_rows -= len(repeats) + len(aside)
    return RowStream(
        replace(origin, rows=n_rows, header_rows=header_rows, set_aside=set_aside),
        [name or "" for name in pick(header.names)],
        body,
        [column_numbers[position] if column_numbers else position + 1 for position in kept],
        {i: header.headings[p] for i, p in enumerate(kept) if p in header.headings},
    )


def no_header(origin: FileInfo, options: ReadOptions) -> InputError:
    """The error for a file that is empty, or has nothing where its header was said to be."""
    if options.header_row is None:
        return InputError(f"{origin.name} is empty. It needs a header and a row for each text.")
    return InputError(
        f"{origin.where(options.header_row)} is empty, so it cannot be the header. "
        f"Give --header-row the number of the {origin.unit} with the column names."
    )


def _has_second_header_row(rows: list[list[Cell]]) -> bool:
    has_names = usual_names(rows[1]) >= 2 and not usual_names(rows[0])
    return has_names or could_be_header(rows[1], rows[2:])


def _header(
    origin: FileInfo, records: Iterator[Record], top: list[Record], options: ReadOptions
) -> Header:
    """The header that starts at the first row of `top`, with notices of what surrounds it."""
    lines, rows = [line for line, _ in top], [cells for _, cells in top]
    is_given = options.header_row is not None
    header = read_header(rows, only_certain=is_given)
    above = [cells for _, cells in takewhile(lambda record: record[0] < lines[0], records)]
    if above:
        title = quote(" ".join(map(spell, above[0])))
        advice = "" if is_given else " If the header is elsewhere, use --header-row."
        notify(
            f"{origin.where(lines[0])} is the header. "
            f"Skipped {count(len(above), 'row')} above it, from {title}.{advice}"
        )
    if header.n_rows > 1:
        notify(
            f"{origin.where(*lines[: header.n_rows])} are all the header. "
            f"Skipped {count(header.n_rows - 1, 'row')} under the first, as not data."
        )
    elif len(rows) > 1 and rows[1] != rows[0] and _has_second_header_row(rows):
        notify(
            f"{origin.where(lines[1])} looks like a second header row. If it is, delete it, "
            f"or take its names with --header-row {lines[1]}."
        )
    if above and header.n_rows == 1 and not is_detail(above[-1]):
        is_title = filled(above[-1]) == filled(rows[0])[:1]
        return header if is_title else replace(header, headings=groups(above[-1], rows[0]))
    return header
