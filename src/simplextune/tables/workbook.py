"""Reading one sheet of an xlsx workbook."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from openpyxl import load_workbook
from openpyxl.utils.escape import unescape

from simplextune.errors import InputError, listing, notify
from simplextune.tables.cells import Cell, fold, quote
from simplextune.tables.grid import HEADER_SEARCH_ROWS, filled, find_header, grid_rows
from simplextune.tables.limits import MAX_CELLS_IN_MEMORY, MAX_UNPACKED_BYTES, SHEET_ROWS
from simplextune.tables.merges import fill_down
from simplextune.tables.table import FileInfo, HeaderHint, Record, RowStream


class _Formula(str):
    """A formula's own text, which stands in until its result is read."""


def read_workbook(path: Path, name: str, sheet: str | None, hint: HeaderHint) -> RowStream:
    try:
        _check_unpacked_size(path, name)
        with path.open("rb") as file, warnings.catch_warnings():
            # openpyxl warns of styles and extensions that it would lose on saving.
            warnings.filterwarnings("ignore", module="openpyxl")
            with closing(load_workbook(file, read_only=True)) as book:
                chosen = _choose(book.worksheets, name, sheet)
                records = list(_records(chosen, name))
                if any(type(cell) is _Formula for _, cells in records for cell in cells):
                    with closing(load_workbook(file, read_only=True, data_only=True)) as results:
                        records = list(_with_results(records, results[chosen.title]))
                fill_down(records, chosen, name)
    except (InputError, Warning):
        raise
    except Exception as error:  # A damaged workbook fails in zipfile, the XML parser or openpyxl.
        raise InputError(
            f"{name} is damaged, or is not an xlsx workbook ({error}). "
            "Open it in a spreadsheet and save it again as xlsx or CSV."
        ) from error
    return grid_rows(
        FileInfo(name, unit="row", sheet=chosen.title, format="xlsx", workbook=path.read_bytes()),
        lambda: iter(records),
        hint,
    )


def _check_unpacked_size(path: Path, name: str) -> None:
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{name} unpacks to {size // 10**6:,} MB, and the limit is "
            f"{MAX_UNPACKED_BYTES // 10**6:,} MB. Save the sheet that you need as CSV."
        )


def _choose(sheets: list[Any], name: str, wanted: str | None) -> Any:
    """The sheet of that name or number, else the first with the columns of the longest."""
    titles = listing((sheet.title for sheet in sheets), 30)
    if wanted is not None:
        numbered = {str(number): sheet for number, sheet in enumerate(sheets, start=1)}
        known = numbered | {fold(sheet.title): sheet for sheet in sheets}
        if fold(wanted) not in known:
            raise InputError(
                f"{name} has no sheet {quote(wanted)}. Its sheets are: {titles}. "
                "Choose one with --sheet."
            )
        return known[fold(wanted)]

    def outline(sheet: Any) -> tuple[tuple[bool, int], set[str]]:
        top = list(islice(_records(sheet, name), HEADER_SEARCH_ROWS))
        header = set(map(fold, top[find_header(top)][1])) - {""} if top else set()
        return (sheet.sheet_state == "visible", len(top)), header

    sizes, headers = zip(*map(outline, sheets), strict=True)
    longest = sizes.index(max(sizes))
    # A short sheet of notes is passed over, but not a short part of the same table.
    alike = (i for i in range(longest) if sizes[i] > (True, 1) and headers[i] >= headers[longest])
    chosen = sheets[next(alike, longest)]
    if sum(visible and rows > 0 for visible, rows in sizes) > 1:
        notify(
            f"Read the sheet {quote(chosen.title)} of {name}. Its sheets are: {titles}. "
            "Choose another with --sheet."
        )
    return chosen


def _records(sheet: Any, name: str) -> Iterator[Record]:
    sheet.reset_dimensions()  # Exporters often declare a wrong size.
    total = 0
    for number, row in enumerate(sheet.iter_rows(), start=1):
        total += len(row)
        if total > MAX_CELLS_IN_MEMORY or number > SHEET_ROWS:
            raise InputError(
                f"The sheet {quote(sheet.title)} of {name} spans more than {SHEET_ROWS:,} rows or "
                f"{MAX_CELLS_IN_MEMORY:,} cells, which is the limit. Save it as CSV."
            )
        cells = [_value(cell) for cell in row]
        if filled(cells):
            while cells[-1] is None:
                cells.pop()
            yield number, cells


def _with_results(records: list[Record], results: Any) -> Iterator[Record]:
    """Each formula as its result. One that was never computed is a text that starts with "="."""

    def settled(typed: Cell, result: Any) -> Cell:
        if type(typed) is not _Formula:
            return typed
        return str(typed) if result.value is None and result.data_type == "n" else _value(result)

    results.reset_dimensions()
    typed = dict(records)
    for number, row in enumerate(results.iter_rows(), start=1):
        cells = list(map(settled, typed.get(number, ()), row))
        if filled(cells):
            yield number, cells


def _value(cell: Any) -> Cell:
    value = cell.value
    if cell.data_type == "f":
        return _Formula(getattr(value, "text", value))  # An array formula is an object.
    if isinstance(value, str):
        return unescape(value)
    if type(value) is int and re.fullmatch("00+", cell.number_format):
        return f"{value:0{len(cell.number_format)}}"  # An id that the sheet shows as 007.
    return value
