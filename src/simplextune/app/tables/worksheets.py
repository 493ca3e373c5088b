"""The rows of a workbook's sheets: xlsx through openpyxl, xls and ods through calamine."""

import io
import re
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.cell.text import Text
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import get_column_letter, range_boundaries
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import fromstring, iterparse
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from simplextune.app.tables import limits
from simplextune.app.tables.cells import Cell, ErrorValue, is_blank, quote

SparseRow = tuple[int, dict[int, Cell]]  # A row's number, and its cells by column number.
# Such as SUM(B2:B9). A running total, such as SUM(B$2:B9), does not match.
_SUM = re.compile(r"(?:SUM|SUBTOTAL|AVERAGE|COUNTA?)\((?:\d+, ?)?([A-Z]+)\d+:\1(\d+)\)")
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


class Worksheet(ABC):
    """One sheet. What it records of its rows is complete once `rows` has run to its end."""

    def __init__(self, title: str, is_visible: bool) -> None:
        self.title = title
        self.is_visible = is_visible
        self.merged: list[tuple[int, int, int]] = []  # First column, first row and last row.
        self.hidden_rows: set[int] = set()
        self.summed_rows: set[int] = set()  # Where a formula or a table adds up the cells above.

    def rows(self) -> Iterator[SparseRow]:
        """The rows that are not blank."""
        return (row for row in self._rows() if not all(map(is_blank, row[1].values())))

    @abstractmethod
    def _rows(self) -> Iterator[SparseRow]: ...


def xlsx_sheets(content: bytes) -> list[Worksheet]:
    reader = _XlsxReader(io.BytesIO(content), read_only=True, keep_links=False)
    reader.read()
    return [_XlsxSheet(sheet) for sheet in reader.wb.worksheets]


def ods_sheets(content: bytes, name: str) -> list[Worksheet]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive, archive.open("content.xml") as xml:
        layouts = read_layouts(xml)
    # calamine holds the empty cells too, and ends the process if it cannot have the memory.
    sizes = {title: layout.last_row * layout.last_column for title, layout in layouts.items()}
    title = max(sizes, key=sizes.__getitem__)
    bottom, right = layouts[title].last_row, layouts[title].last_column
    corner = f"Its sheet {quote(title)} reaches row {bottom:,} and column {right:,}. "
    limits.ODS_CELLS.check(sum(sizes.values()), name, corner)
    sheets = calamine_sheets(content)
    for sheet in sheets:
        layout = layouts[sheet.title]
        sheet.merged = layout.merged
        for rows in layout.hidden_rows:
            sheet.hidden_rows.update(rows[: max(layout.last_row + 1 - rows.start, 0)])
    return sheets


def calamine_sheets(content: bytes) -> list[Worksheet]:
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    worksheets = (sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet)
    return [
        _CalamineSheet(book, sheet.name, sheet.visible == SheetVisibleEnum.Visible)
        for sheet in worksheets
    ]


class _XlsxReader(ExcelReader):
    def read_strings(self) -> None:
        """Keep the strings' escapes. openpyxl undoes `_x005F_` alone, which garbles the others."""
        if (part := self.package.find(SHARED_STRINGS)) is not None:
            with self.archive.open(part.PartName[1:]) as xml:
                for _, element in iterparse(xml):
                    if element.tag == f"{{{SHEET_MAIN_NS}}}si":
                        self.shared_strings.append(Text.from_tree(element).content)
                        element.clear()


class _XlsxParser(WorkSheetParser):
    summed_rows: set[int]

    def parse_cell(self, element: Any) -> dict[str, Any]:
        """A formula gives its saved result, or its own text if it was never computed."""
        cell = super().parse_cell(element)
        if (formula := element.find(FORMULA_TAG)) is None:
            return cell
        match = _SUM.fullmatch(formula.text or "")
        if match and match[1] == get_column_letter(cell["column"]) and int(match[2]) < cell["row"]:
            self.summed_rows.add(cell["row"])
        if cell["value"] is None and cell["data_type"] == "n":
            text = self.parse_formula(element)
            cell["value"] = getattr(text, "text", text)  # An array formula is an object.
        return cell


class _XlsxSheet(Worksheet):
    """Read by openpyxl's parser, because `iter_rows` pads each row out to its last formatted cell,
    and gives neither merged cells nor hidden rows unless the whole workbook is loaded.
    """

    def __init__(self, sheet: Any) -> None:
        super().__init__(sheet.title, sheet.sheet_state == "visible")
        self._sheet = sheet

    def _rows(self) -> Iterator[SparseRow]:
        book = self._sheet.parent
        with self._sheet._get_source() as xml:
            parser = _XlsxParser(
                xml,
                self._sheet._shared_strings,
                data_only=True,
                epoch=book.epoch,
                date_formats=book._date_formats,
                timedelta_formats=book._timedelta_formats,
            )
            parser.summed_rows = self.summed_rows
            for number, cells in parser.parse():
                if parser.row_dimensions.pop(str(number), {}).get("hidden") in ("1", "true"):
                    self.hidden_rows.add(number)
                yield number, {c["column"]: self._value(c) for c in cells if c["value"] is not None}
        ranges = parser.merged_cells.mergeCell if parser.merged_cells else []
        corners = (range_boundaries(merged.ref) for merged in ranges)
        self.merged = [(left, top, bottom) for left, top, _, bottom in corners]
        self.summed_rows.update(self._totals_of_tables())

    def _totals_of_tables(self) -> Iterator[int]:
        archive, index = self._sheet.parent._archive, get_rels_path(self._sheet._worksheet_path)
        parts = set(archive.namelist())
        for link in get_dependents(archive, index) if index in parts else ():
            if link.Type.endswith("/table") and link.target in parts:
                table = fromstring(archive.read(link.target))
                if table.get("totalsRowCount", "0") != "0":
                    yield range_boundaries(table.get("ref"))[3]

    def _value(self, cell: dict[str, Any]) -> Cell:
        value = cell["value"]
        if cell["data_type"] == "e":
            return ErrorValue(value)
        if isinstance(value, str) and "_x" in value:
            # An emoji may be escaped as the two halves of its UTF-16 form.
            return unescape(value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        if type(value) is int and cell["style_id"]:
            shown = ReadOnlyCell(self._sheet, **cell).number_format
            if len(shown) > 1 and not shown.strip("0"):
                return f"{value:0{len(shown)}}"  # An id that the sheet shows as 007.
        return value


class _CalamineSheet(Worksheet):
    def __init__(self, book: CalamineWorkbook, title: str, is_visible: bool) -> None:
        super().__init__(title, is_visible)
        self._book = book

    def _rows(self) -> Iterator[SparseRow]:
        sheet = self._book.get_sheet_by_name(self.title)
        if ranges := sheet.merged_cell_ranges:
            self.merged = [(left + 1, top + 1, bottom + 1) for (top, left), (bottom, _) in ranges]
        for number, cells in enumerate(sheet.to_python(skip_empty_area=False), start=1):
            numbered = enumerate(cells, start=1)
            yield number, {column: _whole(cell) for column, cell in numbered if cell != ""}


def _whole(cell: Cell) -> Cell:
    """7 for 7.0, as the sheet shows it. These formats store every number as a float."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15 else cell


@dataclass
class OdsLayout:
    """A sheet's last filled row and column, its merged cells and its hidden rows."""

    last_row: int = 0
    last_column: int = 0
    merged: list[tuple[int, int, int]] = field(default_factory=list)
    hidden_rows: list[range] = field(default_factory=list)


def read_layouts(content_xml: IO[bytes]) -> dict[str, OdsLayout]:
    """The layout of each sheet, by its title."""
    layouts, layout, top = {}, OdsLayout(), 1
    for _, element in iterparse(content_xml):
        if element.tag == f"{_TABLE}table":
            layouts[element.get(f"{_TABLE}name", "")] = layout
            layout, top = OdsLayout(), 1
        elif element.tag == f"{_TABLE}table-row":
            rows = range(top, top + int(element.get(f"{_TABLE}number-rows-repeated", 1)))
            if element.get(f"{_TABLE}visibility") in ("collapse", "filter"):
                layout.hidden_rows.append(rows)
            column = 1
            for cell in element:
                after = column + int(cell.get(f"{_TABLE}number-columns-repeated", 1))
                if _VALUE_TYPE in cell.attrib:
                    layout.last_row = rows.stop - 1
                    layout.last_column = max(layout.last_column, after - 1)
                if (height := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
                    layout.merged.append((column, top, top + height - 1))
                column = after
            top = rows.stop
            element.clear()
    return layouts
