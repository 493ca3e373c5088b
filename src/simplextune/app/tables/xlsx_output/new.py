"""Writing rows to a new workbook of one sheet, with types for the numbers and dates of a CSV."""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import IO
from xml.etree.ElementTree import Element, SubElement

from openpyxl.utils import get_column_letter

from simplextune.app.tables.cells import Cell, is_blank
from simplextune.app.tables.table import Table
from simplextune.app.tables.xlsx_output import SheetOptions, Tint, Tints
from simplextune.app.tables.xlsx_output.package import Package, serialize
from simplextune.app.tables.xlsx_output.sheet import SheetXml, height_for, width_for
from simplextune.app.tables.xlsx_output.values import (
    DIGITS,
    GENERAL_DIGITS,
    TEXT,
    CellMaker,
    check_lengths,
    check_row_count,
    escape,
)

_NOT_IN_TITLES = re.compile(r"[\[\]:*?/\\]")
_TITLE_CHARACTERS = 31
_WHOLE = rf"0|-?[1-9][0-9]{{0,{GENERAL_DIGITS - 1}}}"
_NUMBER = re.compile(
    rf"(?P<whole>{_WHOLE})|(?P<decimal>(?:-0|{_WHOLE})\.[0-9]+)|-?[0-9](\.[0-9]+)?[eE][+-][0-9][0-9]?"
)
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,3})?)?)?")
_THOUSANDS = re.compile(r"-?[0-9]{1,3}\.[0-9]{3}")


class NewWorkbook:
    """Takes its columns from the first table, and keeps the rows in `spool` until it is saved."""

    def __init__(self, first: Table, options: SheetOptions, spool: IO[bytes]) -> None:
        self._options, self._spool, self._columns = options, spool, first.columns
        package = Package()
        # An OpenDocument sheet may have a title that Excel does not allow.
        title = _NOT_IN_TITLES.sub(" ", first.origin.sheet or "")[:_TITLE_CHARACTERS].strip("' ")
        part = package.add_sheet(escape(title) or "Sheet1")
        self._sheet, self._maker = SheetXml(package, part, package.edit(part)), CellMaker(package)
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


def _value_of(text: str, decimal_comma: bool) -> Cell:
    """Parse the text as a number or date if that is unambiguous, or else return the text."""
    if _DATE.fullmatch(text):
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    if decimal_comma and _THOUSANDS.fullmatch(text):
        return text
    plain = text.replace(",", ".") if decimal_comma else text
    if not (match := _NUMBER.fullmatch(plain)):
        return text
    if match["whole"]:
        return int(plain)
    if len(Decimal(plain).as_tuple().digits) > DIGITS:
        return float(plain) if repr(float(plain)) == plain else text
    return Decimal(plain) if match["decimal"] and plain.endswith("0") else float(plain)


def _converter(first: Table, options: SheetOptions) -> Callable[[list[Cell]], list[Cell]]:
    """A function that gives a CSV row's numbers and dates their types, in columns of mostly those.

    In a column that has an id such as 007, all whole numbers stay text, so that it sorts and
    matches as one. Other formats say which of their values are text.
    """
    if first.origin.delimiter is None:
        return list
    decimal_comma = first.origin.delimiter == ";"
    is_chunk = options.copy and len(first) < first.origin.rows
    rows = (cells for _, cells in first.origin.records()) if is_chunk else first.rows
    balance: Counter[int] = Counter()
    with_ids = set()
    for row in rows:
        for position, cell in enumerate(row):
            if isinstance(cell, str) and not is_blank(cell):
                is_text = isinstance(_value_of(cell, decimal_comma), str)
                if is_text and cell.isdecimal():
                    with_ids.add(position)
                else:
                    balance[position] += -1 if is_text else 1
    read = first.column_numbers.keys() - options.as_text
    positions = [p for p, lead in balance.items() if lead >= 0 and first.columns[p] in read]

    def convert(row: list[Cell]) -> list[Cell]:
        row = list(row)
        for position in positions:
            if isinstance(row[position], str):
                value = _value_of(row[position], decimal_comma)
                if not (isinstance(value, int) and position in with_ids):
                    row[position] = value
        return row

    return convert
