"""From a Python value to a sheet's cell."""

import math
import re
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from xml.etree.ElementTree import Element, SubElement

from openpyxl.utils import get_column_letter
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, to_excel

from simplextune.app.tables.cells import Cell, is_formula, spell
from simplextune.app.tables.limits import SHEET_ROWS
from simplextune.app.tables.table import FileInfo, Record
from simplextune.app.tables.xlsx_output.markup import is_true
from simplextune.app.tables.xlsx_output.package import Package
from simplextune.app.tables.xlsx_output.styles import Styles
from simplextune.errors import OutputError

CELL_CHARACTERS = 32_767
DIGITS = 15  # A spreadsheet keeps no more of a number.
GENERAL_DIGITS = 11  # The General format shows a longer whole number as 1.23E+11.
# Excel takes 1900 for a leap year, so spreadsheets disagree about the days before this one.
_FIRST_DAY = date(1900, 3, 1)
_XML_UNSAFE = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})"
)


def check_row_count(rows: int) -> None:
    if rows >= SHEET_ROWS:
        raise OutputError(
            f"An xlsx sheet holds {SHEET_ROWS:,} rows, with its header. Write to a .csv file."
        )


def check_lengths(origin: FileInfo, records: Iterable[Record]) -> None:
    for line, cells in records:
        for text in map(spell, cells):
            # A spreadsheet counts in UTF-16, where an emoji is two characters.
            if 2 * len(text) > CELL_CHARACTERS and utf16_length(text) > CELL_CHARACTERS:
                raise OutputError(
                    f"{origin.where(line)} has a cell of more than {CELL_CHARACTERS:,} characters, "
                    "which xlsx cannot hold. Write to a .csv file."
                )


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def escape(text: str) -> str:
    """The text with the characters that XML cannot hold written as _xHHHH_."""
    return _XML_UNSAFE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)


class CellMaker:
    """Makes cells for one workbook, and adds the styles that they need."""

    def __init__(self, package: Package) -> None:
        self.styles = Styles(package)
        properties = package.read(package.workbook).iterfind("workbookPr")
        from_1904 = any(is_true(each, "date1904") for each in properties)
        self._epoch = MAC_EPOCH if from_1904 else WINDOWS_EPOCH
        self._first_day = MAC_EPOCH.date() if from_1904 else _FIRST_DAY

    def cell(self, row: int, column: int, value: Cell, style: int = 0) -> Element:
        """A cell that holds the value. A text is never a formula, whatever it starts with."""
        cell = Element("c", r=f"{get_column_letter(column)}{row}")
        if isinstance(value, bool):
            cell.set("t", "b")
            SubElement(cell, "v").text = str(int(value))
        elif found := self._number(value):
            number, code = found
            SubElement(cell, "v").text = str(number)
            if code and self.styles.is_general(style):
                style = self.styles.formatted(style, code)
        elif text := spell(value):
            cell.set("t", "inlineStr")
            space = {"xml:space": "preserve"} if text != text.strip() or "\n" in text else {}
            SubElement(SubElement(cell, "is"), "t", space).text = escape(text)
            if is_formula(text):
                style = self.styles.quoted(style)
        if style:
            cell.set("s", str(style))
        return cell

    def _number(self, value: Cell) -> tuple[object, str | None] | None:
        """The number that stands for the value and its format, or None if it must be a text."""
        if isinstance(value, float):
            return (value, None) if math.isfinite(value) else None
        if isinstance(value, int):
            code = "0" if abs(value) >= 10**GENERAL_DIGITS else None
            return (value, code) if abs(value) < 10**DIGITS else None
        if isinstance(value, Decimal):
            _, digits, exponent = value.as_tuple()
            if not isinstance(exponent, int) or len(digits) > DIGITS or not -30 <= exponent <= 0:
                return None
            return f"{value:f}", f"0.{'0' * -exponent}".rstrip(".")  # 12.50 keeps its zero.
        if not isinstance(value, date | time | timedelta) or getattr(value, "tzinfo", None):
            return None
        if isinstance(value, timedelta):
            return (to_excel(value), "[h]:mm:ss") if value >= timedelta() else None
        if isinstance(value, time):
            return to_excel(value), "h:mm:ss"
        day = value.date() if isinstance(value, datetime) else value
        has_time = isinstance(value, datetime) and value.time() != time()
        if day < self._first_day or (has_time and day == date.max):
            return None
        return to_excel(value, self._epoch), "yyyy-mm-dd hh:mm:ss" if has_time else "yyyy-mm-dd"
