"""Where new columns go in a user's sheet, and the filter or table that grows to include them."""

import re
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple, Self
from xml.etree.ElementTree import Element

from openpyxl.utils import get_column_letter, range_boundaries

from simplextune.app.tables.limits import SHEET_ROWS
from simplextune.app.tables.table import Table
from simplextune.app.tables.xlsx_output.package import append_counted, is_true
from simplextune.app.tables.xlsx_output.sheet import COLUMNS, SheetXml
from simplextune.app.tables.xlsx_output.values import escape
from simplextune.errors import OutputError, notify

# Drawings are measured in EMU, 9,525 to a pixel. A character is 7 pixels wide, and a row 20 high.
_CHARACTER_EMU, _ROW_EMU = 7 * 9_525, 20 * 9_525
_DEFAULT_WIDTH = 9.14
_TABLE_NAME_CHARACTERS = 255


class Area(NamedTuple):
    """A rectangle of cells, counted from 1 and with its edges included."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def of(cls, element: Element) -> Self:
        left, top, right, bottom = range_boundaries(element.attrib["ref"])
        return cls(left or 1, top or 1, right or COLUMNS, bottom or SHEET_ROWS.most)

    def __str__(self) -> str:
        left, right = get_column_letter(self.left), get_column_letter(self.right)
        return f"{left}{self.top}:{right}{self.bottom}"

    def columns(self) -> range:
        return range(self.left, self.right + 1)


class Placement:
    """Reads the sheet once, and finds free columns for the table's added ones.

    Attributes
    ----------
    columns : dict
        The number of the sheet's column for each added column.
    name_rows : set of int
        The header rows that get the added columns' names.
    arrays : list of Area
        The cells that array formulas fill.
    formulas : dict
        By row, the columns whose cell holds a formula.
    """

    def __init__(self, sheet: SheetXml, table: Table) -> None:
        self._sheet, self._table = sheet, table
        self._header = table.origin.header_rows
        self._last = max(table.column_numbers.values())
        self.arrays: list[Area] = []
        self.formulas: dict[int, list[int]] = {}
        for number, _, cells in sheet.read_rows():
            for column, cell in cells.items():
                formula = cell.find("f")
                is_used = formula is not None or any(map(str.strip, cell.itertext()))
                if is_used and number >= self._header[0]:
                    self._last = max(self._last, column)
                if formula is not None:
                    self.formulas.setdefault(number, []).append(column)
                if formula is not None and formula.get("t") == "array" and formula.get("ref"):
                    self.arrays.append(Area.of(formula))

        package = sheet.package
        parts = package.related(sheet.part, "table").values()
        self._tables = {part: Area.of(package.read(part)) for part in parts}
        self.name_rows = {self._header[0]}

        added = [name for name in table.columns if name not in table.column_numbers]
        self.columns = dict(zip(added, count(self._first_free(len(added)))))

    def extend_ranges(self) -> None:
        """Widen the data's filter or table, so that sorting it moves the new cells too."""
        if not self.columns:
            return
        first, last = min(self.columns.values()), max(self.columns.values())
        ours = {part: area for part, area in self._tables.items() if self._is_ours(area)}
        own_filter = self._sheet.root.find("autoFilter[@ref]")
        if ours:
            joined = any(self._extend_table(part, area) for part, area in ours.items())
        elif own_filter is not None and self._is_ours(Area.of(own_filter)):
            joined = self._extend_filter(own_filter, last)
        else:
            joined = first == max(self._table.column_numbers.values()) + 1
        if not joined:
            notify(
                f"The new columns start at column {get_column_letter(first)} of the sheet, and "
                "are apart from your table or filter. Select them too when you sort its rows."
            )

    def has_validation(self, cells: Area) -> bool:
        """Whether the sheet has a rule for any of these cells. Excel allows a cell only one."""
        rules = (each for each in self._sheet.root.iter() if each.tag.endswith("dataValidation"))
        for rule in rules:
            # Excel 2010's kind of rule has its ranges in a child.
            inner = [each.text or "" for each in rule if each.tag.endswith("sqref")]
            for ref in " ".join([rule.get("sqref", ""), *inner]).split():
                area = Area.of(Element("range", ref=ref))
                if (
                    cells.left in area.columns()
                    and area.top <= cells.bottom
                    and cells.top <= area.bottom
                ):
                    return True
        return False

    def _is_ours(self, area: Area) -> bool:
        """Whether a table or filter starts at the header, over a column that was read."""
        columns = self._table.column_numbers.values()
        return area.top in self._header and any(column in area.columns() for column in columns)

    def _extend_table(self, part: str, area: Area) -> bool:
        package, last = self._sheet.package, max(self.columns.values())
        root = package.read(part)
        names = [each.attrib["name"].casefold() for each in root.iter("tableColumn")]
        names += [escape(name).casefold() for name in self.columns]
        if (
            area.right + 1 != min(self.columns.values())
            or root.get("tableType", "worksheet") != "worksheet"  # A query defines its columns.
            or root.get("headerRowCount") == "0"
            or len(set(names)) < len(names)
            or max(map(len, self.columns)) > _TABLE_NAME_CHARACTERS
        ):
            return False
        root = package.edit(part)
        for element in (root, *root.iterfind("autoFilter[@ref]"), *root.iter("sortState")):
            element.set("ref", str(Area.of(element)._replace(right=last)))
        [columns] = root.iterfind("tableColumns")
        first_id = 1 + max(int(each.attrib["id"]) for each in columns)
        for identifier, name in enumerate(self.columns, start=first_id):
            escaped = re.sub("[\t\n\r]", lambda match: f"_x{ord(match[0]):04x}_", escape(name))
            append_counted(columns, Element("tableColumn", id=str(identifier), name=escaped))
        self.name_rows.add(area.top)
        return True

    def _extend_filter(self, element: Element, last: int) -> bool:
        area = Area.of(element)
        beside = (other for other in self._tables.values() if other.top <= area.bottom)
        if area.right < self._last or any(other.right > area.right for other in beside):
            return False
        area = area._replace(right=max(area.right, last))
        element.set("ref", str(area))
        # The workbook repeats the filter's range under a hidden name.
        package = self._sheet.package
        index = list(package.sheets().values()).index(self._sheet.part)
        path = f"definedNames/definedName[@name='_xlnm._FilterDatabase'][@localSheetId='{index}']"
        if package.read(package.workbook).find(path) is not None:
            for name in package.edit(package.workbook).iterfind(path):
                cells = re.sub(r"([A-Z]+|\d+)", r"$\1", str(area))
                name.text = f"{(name.text or '').rpartition('!')[0]}!{cells}"
        return True

    def _first_free(self, width: int) -> int:
        first, root = self._last + 1, self._sheet.root
        if not width:
            return first
        ranges = (*root.iterfind("mergeCells/mergeCell"), *root.iterfind("hyperlinks/hyperlink"))
        taken = [*map(Area.of, ranges), *self._tables.values(), *self.arrays, *self._drawings()]
        for area in sorted(taken):
            if area.bottom >= self._header[0] and area.left < first + width:
                first = max(first, area.right + 1)
        if first + width - 1 > COLUMNS:
            raise OutputError(
                f"The sheet of {self._table.name} is in use up to column "
                f"{get_column_letter(first - 1)}, which leaves no room for new columns. "
                "Clear its last columns, or write to a .csv file."
            )
        return first

    def _drawings(self) -> Iterator[Area]:
        """The cells under each chart, image and shape."""
        package = self._sheet.package
        widths = [_DEFAULT_WIDTH] * COLUMNS
        for each in self._sheet.root.iterfind("cols/col"):
            low, high = int(each.attrib["min"]), min(int(each.attrib["max"]), COLUMNS)
            width = 0 if is_true(each, "hidden") else float(each.get("width", _DEFAULT_WIDTH))
            widths[low - 1 : high] = [width] * (high - low + 1)
        for part in package.related(self._sheet.part, "drawing").values():
            for anchor in package.read(part).iter():
                if anchor.tag.endswith("Anchor"):
                    yield _covered(anchor, widths)


def _covered(anchor: Element, widths: Sequence[float]) -> Area:
    """A drawing has two corner cells, or a corner cell and a size, or a position and a size."""

    def number(path: str, attribute: str | None = None) -> int:
        element = anchor.find(path)
        text = None if element is None else element.get(attribute) if attribute else element.text
        return int(text) if text and text.strip().isdecimal() else 0

    def column_at(column: int, offset: float) -> int:
        while column < COLUMNS and (offset := offset - widths[column - 1] * _CHARACTER_EMU) > 0:
            column += 1
        return column

    left, top = number("from/col") + 1, number("from/row") + 1
    if anchor.find("to") is not None:
        return Area(left, top, number("to/col") + 1, number("to/row") + 1)
    x, y = number("from/colOff") + number("pos", "x"), number("from/rowOff") + number("pos", "y")
    right, bottom = column_at(left, x + number("ext", "cx")), (y + number("ext", "cy")) // _ROW_EMU
    return Area(column_at(left, x), top + y // _ROW_EMU, right, top + bottom)
