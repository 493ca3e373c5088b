"""Writing rows to a new workbook of one sheet."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import IO
from xml.etree.ElementTree import Element, SubElement

from openpyxl.utils import get_column_letter

from simplextune.app.tables.cells import Cell
from simplextune.app.tables.table import Table
from simplextune.app.tables.xlsx_output.inference import converter
from simplextune.app.tables.xlsx_output.markup import serialize
from simplextune.app.tables.xlsx_output.options import SheetOptions, Tint, Tints
from simplextune.app.tables.xlsx_output.package import Package
from simplextune.app.tables.xlsx_output.sheet import Sheet, height_for, width_for
from simplextune.app.tables.xlsx_output.styles import TEXT
from simplextune.app.tables.xlsx_output.values import (
    CellMaker,
    check_lengths,
    check_row_count,
    escape,
)

_NOT_IN_TITLES = re.compile(r"[\[\]:*?/\\]")
_TITLE_CHARACTERS = 31


class NewWorkbook:
    """Takes its columns from the first table, and keeps the rows in `spool` until it is saved."""

    def __init__(self, first: Table, options: SheetOptions, spool: IO[bytes]) -> None:
        self._options, self._spool, self._columns = options, spool, first.columns
        package = Package()
        # An OpenDocument sheet may have a title that Excel does not allow.
        title = _NOT_IN_TITLES.sub(" ", first.origin.sheet or "")[:_TITLE_CHARACTERS].strip("' ")
        part = package.add_sheet(escape(title) or "Sheet1")
        self._sheet, self._maker = Sheet(package, part, package.edit(part)), CellMaker(package)
        self._convert = _converter(first, options)
        self._rows = 0
        top = zip(first.columns, first.header, *first.rows[:100], strict=True)
        self._widths = [width_for([*cells, *options.choices.get(name, ())]) for name, *cells in top]
        self._lay_out()

        styles = self._maker.styles
        self._plain = styles.wrapped(0) if options.is_form else 0
        text, bold = styles.formatted(self._plain, TEXT), styles.bold(self._plain)
        self._styles = [text if name in options.as_text else self._plain for name in first.columns]
        asked = options.choices if options.is_form else ()
        header = [styles.tinted(bold, Tint.DOUBTFUL) if c in asked else bold for c in first.columns]
        check_lengths(first.origin, [(min(first.origin.header_rows, default=1), first.header)])
        self._append(first.header, header)

    def add(self, table: Table, tints: Tints) -> None:
        check_row_count(self._rows - 1 + len(table))
        check_lengths(table.origin, zip(table.lines, table.rows, strict=True))
        tinted = [(table.columns.index(name), column) for name, column in tints.items()]
        for index, row in enumerate(table.rows):
            # A number in a cell that is formatted as text would look like text.
            styles = [
                style if value is None or isinstance(value, str) else self._plain
                for value, style in zip(row, self._styles, strict=True)
            ]
            for position, column in tinted:
                styles[position] = self._maker.styles.tinted(styles[position], column[index])
            self._append(self._convert(row), styles)

    def save(self, path: Path, with_macros: bool) -> None:
        corner = f"{get_column_letter(len(self._columns) or 1)}{self._rows}"
        self._sheet.element("dimension").set("ref", f"A1:{corner}")
        for number, name in enumerate(self._columns, start=1):
            if (choices := self._options.choices.get(name)) and self._rows > 1:
                letter = get_column_letter(number)
                cells = f"{letter}2:{letter}{self._rows}"
                self._sheet.add_dropdown(cells, choices, self._maker, not self._options.several)
        self._sheet.set_rows(self._spool)
        self._sheet.package.save(path, with_macros)

    def _lay_out(self) -> None:
        """Set the columns' widths, and freeze the header."""
        for number, width in enumerate(self._widths, start=1):
            own = {"min": str(number), "max": str(number), "width": str(width)}
            SubElement(self._sheet.element("cols"), "col", own, customWidth="1")
        view = SubElement(self._sheet.element("sheetViews"), "sheetView", workbookViewId="0")
        pane = {"ySplit": "1", "topLeftCell": "A2", "activePane": "bottomLeft", "state": "frozen"}
        SubElement(view, "pane", pane)
        SubElement(view, "selection", pane="bottomLeft", activeCell="A2", sqref="A2")

    def _append(self, values: list[Cell], styles: list[int]) -> None:
        self._rows += 1
        row = Element("row", r=str(self._rows))
        if self._options.is_form:  # Not every spreadsheet fits a row to its wrapped text.
            row.set("ht", str(height_for(values, self._widths)))
        for column, (value, style) in enumerate(zip(values, styles, strict=True), start=1):
            if style or not (value is None or (isinstance(value, str) and not value)):
                row.append(self._maker.cell(self._rows, column, value, style))
        self._spool.write(serialize(row))


def _converter(first: Table, options: SheetOptions) -> Callable[[list[Cell]], list[Cell]]:
    """Only CSV needs its types inferred. Other formats say which of their values are text."""
    origin = first.origin
    if origin.delimiter is None:
        return list
    skip = [
        position
        for position, name in enumerate(first.columns)
        if name in options.as_text or name not in first.column_numbers
    ]
    is_whole = options.is_form or len(first) == origin.rows or not options.copy
    rows = first.rows if is_whole else (cells for _, cells in origin.records())
    return converter(rows, origin.delimiter == ";", skip)
