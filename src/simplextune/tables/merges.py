"""Cells of an xlsx sheet that are merged down a column, and so stand for several rows."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import partial
from typing import Any

from openpyxl.utils import column_index_from_string, get_column_letter

from simplextune.errors import InputError, listing, notify
from simplextune.tables.cells import is_blank
from simplextune.tables.grid import find_header
from simplextune.tables.limits import MAX_CELLS_IN_MEMORY
from simplextune.tables.table import Record

_MERGE = re.compile(rb"""[<:]mergeCell\s+ref=["']([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})["']""")


def fill_down(records: list[Record], sheet: Any, name: str) -> None:
    """Copy each merged cell below the header into the other rows that it spans."""
    if not records:
        return
    lines = [line for line, _ in records]
    header = lines[find_header(records)]
    total = sum(len(cells) for _, cells in records)
    done, copied = (0, 0), []
    for position, top, bottom in sorted(set(_ranges(sheet))):
        start = bisect_right(lines, top)
        if top <= header or lines[start - 1] != top or (position, top) <= done:
            continue
        first, done = records[start - 1][1], (position, bottom)
        below = records[start : bisect_right(lines, bottom)]
        if not below or position >= len(first) or is_blank(first[position]):
            continue
        total += sum(max(position + 1 - len(cells), 0) for _, cells in below)
        if total > MAX_CELLS_IN_MEMORY:
            raise InputError(
                f"With its merged cells, {name} has more than {MAX_CELLS_IN_MEMORY:,} cells, "
                "which is the limit. Save a copy with the rows and columns that you need."
            )
        for _, cells in below:
            cells += [None] * (position + 1 - len(cells))
            cells[position] = first[position]
        letter = get_column_letter(position + 1)
        copied.append(f"{letter}{top}:{letter}{bottom}")
    if copied:
        notify(f"{name} has merged cells, read as the value of each row: {listing(copied)}.")


def _ranges(sheet: Any) -> Iterator[tuple[int, int, int]]:
    """Each range's first column from 0, and its first and last row. Some may come twice."""
    # openpyxl gives the ranges only of a sheet that it loads whole, at many times the memory.
    with sheet._get_source() as xml:
        tail = b""
        for block in iter(partial(xml.read, 1 << 20), b""):
            if b"mergeCell" in (text := tail + block):
                for letters, top, bottom in _MERGE.findall(text):
                    yield column_index_from_string(letters.decode()) - 1, int(top), int(bottom)
            tail = text[-200:]
