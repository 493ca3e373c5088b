"""From a Python value to a sheet's cell, and the styles that cells need."""

import math
import re
from collections.abc import Iterable
from copy import deepcopy
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from xml.etree.ElementTree import Element, SubElement, fromstring

from openpyxl.styles.numbers import BUILTIN_FORMATS_REVERSE
from openpyxl.utils import get_column_letter
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, to_excel

from simplextune.app.tables.cells import Cell, is_formula, spell
from simplextune.app.tables.limits import SHEET_ROWS
from simplextune.app.tables.table import FileInfo, Record
from simplextune.app.tables.xlsx_output import Tint
from simplextune.app.tables.xlsx_output.package import (
    Package,
    append_counted,
    child,
    is_true,
    serialize,
)
from simplextune.errors import OutputError

GENERAL, TEXT = "General", "@"
_FIRST_CUSTOM_FORMAT = 164
_XF = '<xf numFmtId="0" fontId="0" fillId="0" borderId="0"{}/>'
_REQUIRED = {  # In the schema's order. Excel reserves the first two fills.
    "fonts": ['<font><sz val="11"/><name val="Calibri"/><family val="2"/></font>'],
    "fills": [f'<fill><patternFill patternType="{kind}"/></fill>' for kind in ("none", "gray125")],
    "borders": ["<border><left/><right/><top/><bottom/><diagonal/></border>"],
    "cellStyleXfs": [_XF.format("")],
    "cellXfs": [_XF.format(' xfId="0"')],
    "cellStyles": ['<cellStyle name="Normal" xfId="0" builtinId="0"/>'],
}
_ORDER = ("numFmts", *_REQUIRED)
CELL_CHARACTERS = 32_767
DIGITS = 15  # A spreadsheet keeps no more of a number.
GENERAL_DIGITS = 11  # The General format shows a longer whole number as 1.23E+11.
# Excel takes 1900 for a leap year, so spreadsheets disagree about the days before this one.
_FIRST_DAY = date(1900, 3, 1)
_XML_UNSAFE = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})"
)


class Styles:
    """Each method takes the index of a style, and returns that of a variant of it.

    Existing styles are never changed, and one that is already there is not added again.
    """

    def __init__(self, package: Package) -> None:
        parts = list(package.related(package.workbook, "styles").values())
        self._root = package.edit(
            parts[0] if parts else package.add("styles", "styles", "styleSheet")[0]
        )
        for tag, defaults in _REQUIRED.items():
            for default in defaults[len(self._list(tag)) :]:
                append_counted(self._list(tag), fromstring(default))
        self._indices: dict[str, dict[bytes, int]] = {}
        # These are called for every cell, with few different arguments.
        self.formatted = cache(self._formatted)
        self.tinted = cache(self._tinted)
        self.quoted = cache(self._quoted)
        self.unlocked = cache(self._unlocked)
        self.bordered_like = cache(self._bordered_like)

    def is_general(self, style: int) -> bool:
        return self._style(style).get("numFmtId", "0") == "0"

    def bold(self, style: int) -> int:
        font = deepcopy(self._list("fonts")[int(self._style(style).get("fontId", 0))])
        font.insert(0, Element("b"))
        return self._variant(style, fontId=self._index("fonts", font), applyFont=1)

    def wrapped(self, style: int) -> int:
        return self._with_child(style, "alignment", vertical="top", wrapText="1")

    def _formatted(self, style: int, code: str) -> int:
        number = BUILTIN_FORMATS_REVERSE.get(code)
        if number is None:
            formats = self._list("numFmts")
            known = {each.get("formatCode"): int(each.attrib["numFmtId"]) for each in formats}
            if (number := known.get(code)) is None:
                # Conditional formats define number formats too, under ids of the same series.
                taken = (int(each.attrib["numFmtId"]) + 1 for each in self._root.iter("numFmt"))
                number = max([_FIRST_CUSTOM_FORMAT, *taken])
                append_counted(formats, Element("numFmt", numFmtId=str(number), formatCode=code))
        if self._style(style).get("numFmtId", "0") == str(number):
            return style
        return self._variant(style, numFmtId=number, applyNumberFormat=1)

    def _tinted(self, style: int, tint: Tint | None) -> int:
        """Set the background. None removes a tint from an earlier run, but no other colour."""
        if tint is None:
            fill = int(self._style(style).get("fillId", 0))
            colours = (
                c.get("rgb") for f in self._list("fills")[fill:][:1] for c in f.iter("fgColor")
            )
            is_tint = any(colour == each.value for colour in colours for each in Tint)
            return self._variant(style, fillId=0) if is_tint else style
        pattern = SubElement(solid := Element("fill"), "patternFill", patternType="solid")
        SubElement(pattern, "fgColor", rgb=tint.value)
        SubElement(pattern, "bgColor", indexed="64")
        return self._variant(style, fillId=self._index("fills", solid), applyFill=1)

    def _quoted(self, style: int) -> int:
        """The style of a text that stays a text when someone edits its cell."""
        return self._variant(style, quotePrefix=1)

    def _unlocked(self, style: int) -> int:
        return self._with_child(style, "protection", locked="0")

    def _bordered_like(self, style: int, other: int) -> int:
        border = self._style(other).get("borderId", "0")
        return style if border == "0" else self._variant(style, borderId=border, applyBorder=1)

    def _list(self, tag: str) -> Element:
        return child(self._root, tag, _ORDER)

    def _style(self, style: int) -> Element:
        styles = self._list("cellXfs")
        return styles[style if style < len(styles) else 0]

    def _variant(self, style: int, **attributes: object) -> int:
        variant = deepcopy(self._style(style))
        variant.attrib.update({name: str(value) for name, value in attributes.items()})
        return self._index("cellXfs", variant)

    def _with_child(self, style: int, tag: str, **attributes: str) -> int:
        variant = deepcopy(self._style(style))
        variant.set(f"apply{tag.title()}", "1")
        child(variant, tag, ["alignment", "protection"]).attrib.update(attributes)
        return self._index("cellXfs", variant)

    def _index(self, tag: str, element: Element) -> int:
        entries = self._list(tag)
        if tag not in self._indices:
            self._indices[tag] = {serialize(each): i for i, each in enumerate(entries)}
        known, key = self._indices[tag], serialize(element)
        if key not in known:
            known[key] = append_counted(entries, element)
        return known[key]


def check_row_count(rows: int) -> None:
    if rows >= SHEET_ROWS.most:
        raise OutputError(
            f"An xlsx sheet holds {SHEET_ROWS.most:,} rows, with its header. Write to a .csv file."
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
