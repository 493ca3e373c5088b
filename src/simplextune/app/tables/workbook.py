"""Reading a workbook as a table: which sheet, where its header is, and its merged cells."""

import warnings
import zipfile
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from openpyxl.utils import get_column_letter

from simplextune.app.tables import limits
from simplextune.app.tables.cells import fold, is_blank, quote
from simplextune.app.tables.grid import no_header, table_in
from simplextune.app.tables.header import HEADER_SEARCH_ROWS, find_header
from simplextune.app.tables.table import FileInfo, ReadOptions, Record, Table
from simplextune.app.tables.worksheets import (
    SparseRow,
    Worksheet,
    calamine_sheets,
    ods_sheets,
    xlsx_sheets,
)
from simplextune.app.tables.xlsx_output.package import in_usual_form
from simplextune.errors import InputError, count, listing, notify


def read_workbook(path: Path, name: str, is_zip: bool, options: ReadOptions) -> Table:
    """Read a zip archive, which is xlsx or ods, or else an xls file."""
    with _library_errors(name, is_zip):
        kind = _zipped_format(path, name) if is_zip else "xls"
        limits.WORKBOOK_MB.check(path.stat().st_size / 10**6, name)
        content = path.read_bytes()
        if kind == "xlsx":
            sheets = xlsx_sheets(content := in_usual_form(content))
        else:
            sheets = ods_sheets(content, name) if kind == "ods" else calamine_sheets(content)
        sheet = _choose(sheets, name, options.sheet)
        workbook = content if kind == "xlsx" else None
        titles = tuple(each.title for each in sheets)
        origin = FileInfo(
            name, "row", sheet=sheet.title, sheets=titles, format=kind, workbook=workbook
        )
        records, column_numbers = _dense(_checked_rows(sheet, origin))
    if not records:
        raise no_header(origin, options)
    top = records[:HEADER_SEARCH_ROWS]
    header_row = options.header_row or top[find_header(top, "row", options.expected_columns)][0]
    if copied := _fill_down(records, column_numbers, sheet, header_row):
        notify(f"{name} has merged cells, read as the value of each row: {listing(copied)}.")
    summed = sheet.summed_rows
    table = table_in(origin, lambda: iter(records), header_row, options, column_numbers, summed)
    first = table.origin.header_rows[-1]
    if hidden := [line for line, _ in records if line > first and line in sheet.hidden_rows]:
        notify(
            f"Read {count(len(hidden), 'hidden row')} with the rest ({origin.where(*hidden)}). "
            "To leave out rows that are hidden or filtered, delete them."
        )
    return table


@contextmanager
def _library_errors(name: str, is_zip: bool) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            # openpyxl warns of styles and extensions that it would lose on saving.
            warnings.filterwarnings("ignore", module="openpyxl")
            yield
    except (InputError, Warning, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # From zipfile, an XML parser, openpyxl or a panic in calamine.
        cause = "is not a workbook" if is_zip else "has a password"
        raise InputError(
            f"{name} is damaged, or {cause} ({error}). "
            "Open it in a spreadsheet and save it again as xlsx or CSV, without a password."
        ) from error


def _zipped_format(path: Path, name: str) -> str:
    with zipfile.ZipFile(path) as archive:
        limits.WORKBOOK_MB.check(sum(part.file_size for part in archive.infolist()) / 10**6, name)
        members = archive.namelist()
    if "content.xml" in members:
        return "ods"
    if "[Content_Types].xml" not in members:
        raise InputError(
            f"{name} is a zip archive of {listing(members) or 'nothing'}, not a workbook. "
            "Unpack it, and name a file in it."
        )
    return "xlsx"


def _choose(sheets: list[Worksheet], name: str, wanted: str | None) -> Worksheet:
    """The sheet with the `wanted` name or number.

    By default, the first sheet that has all the columns of the longest visible sheet.
    """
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
    if len(sheets) == 1:
        return sheets[0]

    def size_and_names(sheet: Worksheet) -> tuple[tuple[bool, int], set[str]]:
        top, _ = _dense(list(islice(sheet.rows(), HEADER_SEARCH_ROWS)))
        names = set(map(fold, top[find_header(top, "row")][1])) - {""} if top else set()
        return (sheet.is_visible, len(top)), names

    sizes, headers = zip(*map(size_and_names, sheets), strict=True)
    longest = sizes.index(max(sizes))
    # Skip a short sheet of notes, but not a short sheet with the same columns.
    alike = (i for i in range(longest) if sizes[i] > (True, 1) and headers[i] >= headers[longest])
    chosen = sheets[next(alike, longest)]
    if sum(visible and rows > 0 for visible, rows in sizes) > 1:
        notify(
            f"Read the sheet {quote(chosen.title)} of {name}. Its sheets are: {titles}. "
            "Choose another with --sheet."
        )
    return chosen


def _checked_rows(sheet: Worksheet, origin: FileInfo) -> list[SparseRow]:
    rows: list[SparseRow] = []
    columns: set[int] = set()
    for number, cells in sheet.rows():
        columns.update(cells)
        limits.SHEET_ROWS.check(number, origin.name)
        limits.COLUMNS.check(len(columns), origin.name)
        limits.CELLS_IN_MEMORY.check(len(rows) * len(columns), origin.name)  # It is held whole.
        origin.check_cells(number, cells.values())
        rows.append((number, cells))
    return rows


def _dense(rows: list[SparseRow]) -> tuple[list[Record], list[int]]:
    """The rows as lists over the columns in use, and the numbers of those columns."""
    columns = sorted({column for _, cells in rows for column in cells})
    return [(number, list(map(cells.get, columns))) for number, cells in rows], columns


def _fill_down(
    records: list[Record], column_numbers: list[int], sheet: Worksheet, header_row: int
) -> list[str]:
    """Copy each merged cell below the header into the rows that it spans. Return the ranges."""
    lines = [line for line, _ in records]
    positions = {column: position for position, column in enumerate(column_numbers)}
    done, copied = (0, 0), []
    for column, top, bottom in sorted(sheet.merged):
        start, position = bisect_right(lines, top), positions.get(column)
        if top <= header_row or position is None or lines[start - 1] != top:
            continue
        if (column, top) <= done:  # Ranges overlap only in a damaged file.
            continue
        value, done = records[start - 1][1][position], (column, bottom)
        below = records[start : bisect_right(lines, bottom)]
        if below and not is_blank(value):
            for _, cells in below:
                cells[position] = value
            letter = get_column_letter(column)
            copied.append(f"{letter}{top}:{letter}{bottom}")
    return copied
