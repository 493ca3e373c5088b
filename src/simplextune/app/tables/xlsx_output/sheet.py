"""One sheet's XML. Its rows are read and written one at a time, and the rest is held in memory."""

import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import IO
from xml.etree.ElementTree import Element, SubElement

from openpyxl.utils import column_index_from_string, get_column_letter
from rich.cells import cell_len

from simplextune.app.tables.cells import Cell, spell
from simplextune.app.tables.xlsx_output.package import (
    DECLARATION,
    Package,
    append_counted,
    child,
    parse_in_steps,
    serialize,
)
from simplextune.app.tables.xlsx_output.values import CellMaker, utf16_length

COLUMNS = 16_384
_ORDER = (  # The schema's, as far as the last element that is ever added.
    *("sheetPr", "dimension", "sheetViews", "sheetFormatPr", "cols", "sheetData", "sheetCalcPr"),
    *("sheetProtection", "protectedRanges", "scenarios", "autoFilter", "sortState"),
    *("dataConsolidate", "customSheetViews", "mergeCells", "phoneticPr", "conditionalFormatting"),
    "dataValidations",
)
_NARROWEST, _WIDEST = 12, 60
_LINE_POINTS, _TALLEST = 15, 409  # The second is Excel's limit.
_LIST_CHARACTERS = 255  # Excel's limit on a list of choices that is written in the rule itself.
_PLAIN_CHOICE = re.compile(r"[^\W\d_]([^\W_]|[ .&/()-]|_(?!x))*(?<! )")


def width_for(values: Iterable[Cell]) -> int:
    """A column's width in characters. A date in too narrow a column shows as ####."""
    longest = max(cell_len(spell(value)[:_WIDEST]) for value in values)
    return min(max(longest + 3, _NARROWEST), _WIDEST)


def height_for(values: Iterable[Cell], widths: Iterable[int]) -> int:
    """A row's height in points, with room for the words that do not fit at the end of a line."""
    lines = (
        sum(math.ceil(1.1 * cell_len(line) / width) or 1 for line in spell(value).splitlines())
        for value, width in zip(values, widths, strict=True)
    )
    return min(_LINE_POINTS * max([1, *lines]), _TALLEST)


class SheetXml:
    """`root` has all of the sheet but its rows. For an existing sheet, `read_rows` fills it."""

    def __init__(self, package: Package, part: str, root: Element | None = None) -> None:
        self.package, self.part = package, part
        self.root = Element("worksheet") if root is None else root

    def element(self, tag: str) -> Element:
        return child(self.root, tag, _ORDER)

    def read_rows(self) -> Iterator[tuple[int, Element, dict[int, Element]]]:
        """Yield each row's number, its element, and its cells by column."""
        number = 0
        for row in self._row_elements():
            # A row or cell may leave out its position, and then follows the one before it.
            number = int(float(row.get("r", number + 1)))
            row.set("r", str(number))
            cells, column = {}, 0
            for cell in row.findall("c"):
                if reference := cell.get("r"):
                    column = column_index_from_string(reference.rstrip("0123456789"))
                else:
                    column += 1
                    cell.set("r", f"{get_column_letter(column)}{number}")
                cells[column] = cell
            yield number, row, cells

    def _row_elements(self) -> Iterator[Element]:
        with self.package.open(self.part) as stream:
            for root in parse_in_steps(stream):
                self.root = root
                if (rows := self.root.find("sheetData")) is not None:
                    yield from rows[:-1]  # The last may be incomplete.
                    del rows[:-1]
        rows = self.element("sheetData")
        yield from rows
        rows.clear()

    def set_rows(self, rows: IO[bytes]) -> None:
        """Put the sheet into its package, with these serialized rows. Call it last."""
        self.element("sheetData").clear()
        head, _, tail = serialize(self.root).partition(b"<sheetData />")
        before, after = DECLARATION + head + b"<sheetData>", b"</sheetData>" + tail
        self.package.replace(self.part, [io.BytesIO(before), rows, io.BytesIO(after)])

    def column_styles(self) -> dict[int, int]:
        """By column, the style of the cells that the sheet does not list."""
        return {
            number: int(each.attrib["style"])
            for each in self.root.iterfind("cols/col[@style]")
            for number in range(int(each.attrib["min"]), min(int(each.attrib["max"]), COLUMNS) + 1)
        }

    def column(self, number: int) -> Element:
        """The settings of one column, split off from any range of columns that shares them."""
        columns = self.element("cols")
        own = Element("col")
        for shared in list(columns):
            first, last = int(shared.attrib["min"]), int(shared.attrib["max"])
            if first <= number <= last:
                columns.remove(shared)
                own = Element("col", shared.attrib)
                for low, high in ((first, number - 1), (number + 1, last)):
                    if low <= high:
                        SubElement(columns, "col", shared.attrib, min=str(low), max=str(high))
        own.attrib.update(min=str(number), max=str(number))
        columns[:] = sorted([*columns, own], key=lambda each: int(each.attrib["min"]))
        return own

    def add_dropdown(
        self, cells: str, choices: Sequence[Cell], maker: CellMaker, warn: bool = True
    ) -> None:
        """Add a dropdown to a range. Other values are allowed, after a prompt if `warn`."""
        rule = Element("dataValidation", type="list", allowBlank="1", sqref=cells)
        if warn:
            rule.attrib.update(
                errorStyle="warning",
                showErrorMessage="1",
                errorTitle="Not in the list",
                error="This is not one of the choices. Keep it anyway?",
            )
        SubElement(rule, "formula1").text = self._list_formula(choices, maker)
        append_counted(self.element("dataValidations"), rule)

    def _list_formula(self, choices: Sequence[Cell], maker: CellMaker) -> str:
        """The dropdown's formula: a short plain list inline, or else a range on a hidden sheet."""
        joined = ",".join(map(spell, choices))
        are_plain = all(isinstance(c, str) and _PLAIN_CHOICE.fullmatch(c) for c in choices)
        if are_plain and utf16_length(joined) <= _LIST_CHARACTERS:
            return f'"{joined}"'
        taken = {title.casefold() for title in self.package.sheets()}
        titles = (f"Choices_{number}" for number in count(1))
        title = next(each for each in titles if each.casefold() not in taken)
        part = self.package.add_sheet(title, "hidden")
        rows = SubElement(self.package.edit(part), "sheetData")
        for number, choice in enumerate(choices, start=1):
            SubElement(rows, "row", r=str(number)).append(maker.cell(number, 1, choice))
        return f"{title}!$A$1:$A${len(choices)}"
