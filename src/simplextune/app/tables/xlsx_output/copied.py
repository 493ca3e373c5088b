"""Writing a table into a copy of the workbook that it was read from."""

import heapq
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import IO
from xml.etree.ElementTree import Element
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile

from openpyxl.formula.translate import Translator
from openpyxl.utils import get_column_letter
from openpyxl.utils.escape import unescape

from simplextune.app.tables.cells import Cell, is_blank, quote
from simplextune.app.tables.table import FileInfo, Table
from simplextune.app.tables.xlsx_output import SheetOptions, Tint, Tints
from simplextune.app.tables.xlsx_output.package import Package, is_true, serialize
from simplextune.app.tables.xlsx_output.placement import Area, Placement
from simplextune.app.tables.xlsx_output.sheet import SheetXml, width_for
from simplextune.app.tables.xlsx_output.values import GENERAL, TEXT, CellMaker, check_lengths
from simplextune.errors import OutputError, count, listing, notify


class CopiedWorkbook:
    """Collects the cells that differ from the input, and edits the sheet when it is saved."""

    def __init__(self, first: Table, options: SheetOptions, spool: IO[bytes], suffix: str) -> None:
        self._first, self._options, self._spool = first, options, spool
        self._package, self.losses = open_copy(first.origin, suffix)
        parts = self._package.sheets()
        parts = {unescape(title): part for title, part in parts.items()} | parts
        self._sheet = SheetXml(self._package, str(parts[str(first.origin.sheet)]))
        self._maker = CellMaker(self._package)
        self._placement = Placement(self._sheet, first)
        self._added = self._placement.columns
        self._last_read = max(first.column_numbers.values())
        self._numbers = {**first.column_numbers, **self._added}
        self._as_text = {self._added[name] for name in options.as_text if name in self._added}
        self._originals = dict(first.origin.records())
        # By row and then column, the values to write and the tints to set.
        self._values: dict[int, dict[int, Cell]] = {}
        self._tints: dict[int, dict[int, Tint | None]] = {}
        self._column_styles = self._sheet.column_styles()
        protection = self._sheet.root.iterfind("sheetProtection")
        self._is_protected = any(is_true(each, "sheet") for each in protection)
        self._shared_formulas: dict[str | None, Translator] = {}

    def add(self, table: Table, tints: Tints) -> None:
        numbers = [self._numbers[name] for name in table.columns]
        for index, (line, row) in enumerate(zip(table.lines, table.rows, strict=True)):
            old = self._originals[line]
            values = {
                numbers[position]: value
                for position, value in enumerate(row)
                if position >= len(old) or not _is_same(value, old[position])
            }
            check_lengths(table.origin, [(line, list(values.values()))])
            self._values[line] = values
            self._tints[line] = {self._numbers[name]: each[index] for name, each in tints.items()}

    def lay_out(self) -> None:
        """Edit all but the rows, with a notice for whatever changes besides the cells' values."""
        lines = sorted(self._values)
        changed = {column for values in self._values.values() for column in values}
        changed -= set(self._added.values())
        self._unmerge(lines, changed)
        for area in self._placement.arrays:  # Excel cannot change a part of an array formula.
            self._rewrite_if_changed(area, lines, changed)
        replaced = [
            f"{get_column_letter(column)}{line}"
            for line, columns in self._placement.formulas.items()
            for column in columns
            if column in self._values.get(line, ())
        ]
        if replaced:
            self._package.remove(self._package.workbook, "calcChain")  # Excel rebuilds it.
            notify(
                f"The output gets values in place of {count(len(replaced), 'formula')}: "
                f"{listing(replaced)}."
            )
        if changed and self._package.has_formulas():
            self._package.workbook_element("calcPr").set("fullCalcOnLoad", "1")
            notify(
                "Formulas that use the changed cells keep their old results until they are "
                "recalculated. Excel does that on opening. In LibreOffice, press Ctrl+Shift+F9."
            )
        self._lay_out_added_columns(lines)

    def save(self, path: Path, with_macros: bool) -> None:
        with damage_explained(self._first.origin):
            self.lay_out()
            self._edit_rows()
        self._package.save(path, with_macros)

    def _edit_rows(self) -> None:
        for number, row, cells in self._rows(sorted(self._values)):
            if number in self._first.origin.header_rows:
                self._write_header(number, cells)
            if number in self._values:
                self._write_row(number, row, cells)
            self._expand_shared_formulas(cells)
            row.attrib.pop("spans", None)  # An optional hint at the row's extent.
            row[:] = [*map(cells.__getitem__, sorted(cells)), *row.iterfind("extLst")]
            self._spool.write(serialize(row))
        self._sheet.set_rows(self._spool)

    def _rows(self, lines: list[int]) -> Iterator[tuple[int, Element, dict[int, Element]]]:
        """The sheet's rows in order, with an empty one for each of `lines` that it leaves out."""
        existing = SheetXml(self._package, self._sheet.part).read_rows()
        empty = ((line, Element("row", r=str(line)), dict[int, Element]()) for line in lines)
        merged = heapq.merge(existing, empty, key=lambda row: row[0])
        return (next(same) for _, same in groupby(merged, key=lambda row: row[0]))

    def _write_header(self, number: int, cells: dict[int, Element]) -> None:
        named = [
            column for column, cell in cells.items() if len(cell) and column <= self._last_read
        ]
        model = cells[max(named)] if named else Element("c")
        style = self._maker.styles.formatted(int(model.get("s", 0)), GENERAL)
        for name, column in self._added.items():
            text = name if number in self._placement.name_rows else None
            cells[column] = self._maker.cell(number, column, text, style)

    def _write_row(self, number: int, row: Element, cells: dict[int, Element]) -> None:
        styles, values, tints = self._maker.styles, self._values[number], self._tints[number]
        last = cells.get(self._last_read)
        for column in values.keys() | tints.keys():
            if (cell := cells.get(column)) is not None:
                style = int(cell.get("s", 0))
            elif is_true(row, "customFormat"):
                style = int(row.get("s", 0))
            else:
                style = self._column_styles.get(column, 0)
            before = style
            if column > self._last_read:
                style = styles.formatted(style, GENERAL)
                if self._is_protected:  # or the user could not type there
                    style = styles.unlocked(style)
                if last is not None:
                    style = styles.bordered_like(style, int(last.get("s", 0)))
            if column in tints:
                style = styles.tinted(style, tints[column])
            if column in values:
                value = values[column]
                is_text = value is None or isinstance(value, str)
                if column in self._as_text and is_text:
                    style = styles.formatted(style, TEXT)
                if cell is not None and (formula := cell.find("f")) is not None:
                    self._forget_formula(cell.attrib["r"], formula)
                cells[column] = self._maker.cell(number, column, value, style)
            elif style != before:
                cell = cells.setdefault(column, self._maker.cell(number, column, None))
                cell.set("s", str(style))

    def _forget_formula(self, reference: str, formula: Element) -> None:
        if formula.get("t") == "shared" and formula.text:
            self._shared_formulas[formula.get("si")] = Translator(f"={formula.text}", reference)

    def _expand_shared_formulas(self, cells: dict[int, Element]) -> None:
        """Write the formula out in each cell whose shared formula was in an overwritten cell."""
        for cell in cells.values() if self._shared_formulas else ():
            for formula in cell.iterfind("f[@t='shared']"):
                if source := self._shared_formulas.get(formula.get("si")):
                    formula.clear()
                    formula.text = source.translate_formula(cell.attrib["r"])[1:]

    def _unmerge(self, lines: list[int], changed: set[int]) -> None:
        """Split the merged ranges that are written to, since a range shows only its first cell."""
        for merges in self._sheet.root.findall("mergeCells"):
            split = [m for m in merges if self._rewrite_if_changed(Area.of(m), lines, changed)]
            if not split:
                continue
            notify(
                f"The output splits {count(len(split), 'merged range')}, to give each row its "
                f"own value: {listing(merge.attrib['ref'] for merge in split)}."
            )
            gone = set(split)
            merges[:] = [merge for merge in merges if merge not in gone]
            merges.set("count", str(len(merges)))
            if not len(merges):
                self._sheet.root.remove(merges)

    def _rewrite_if_changed(self, area: Area, lines: list[int], changed: set[int]) -> bool:
        """If any cell of the area changes, rewrite the rest with their values and return True."""
        rows = lines[bisect_left(lines, area.top) : bisect_right(lines, area.bottom)]
        columns = [column for column in changed if column in area.columns()]
        if not any(column in self._values[line] for column in columns for line in rows):
            return False
        for position, column in enumerate(self._first.column_numbers.values()):
            for line in rows if column in area.columns() else ():
                self._values[line].setdefault(column, self._originals[line][position])
        return True

    def _lay_out_added_columns(self, lines: list[int]) -> None:
        sheet = self._sheet
        for name, number in self._added.items():
            choices = self._options.choices.get(name, ())
            top = (self._values[line][number] for line in lines[:100])
            column = sheet.column(number)
            column.attrib.pop("hidden", None)
            column.attrib.update(width=str(width_for([name, *top, *choices])), customWidth="1")
            if not (choices and lines):
                continue
            cells = Area(number, lines[0], number, lines[-1])
            if self._placement.has_validation(cells):
                notify(f"{cells} keeps its own validation, so {quote(name)} has no dropdown.")
            else:
                sheet.add_dropdown(str(cells), choices, self._maker, not self._options.several)
        self._placement.extend_ranges()
        for dimension in sheet.root.iterfind("dimension"):
            # Exporters often declare too small a size, and some readers stop there.
            area = Area.of(dimension)
            right = max(area.right, *self._numbers.values())
            bottom = max(area.bottom, *self._first.origin.header_rows, *lines[-1:])
            dimension.set("ref", str(area._replace(right=right, bottom=bottom)))


def _is_same(new: Cell, old: Cell) -> bool:
    return (
        new is old or (is_blank(new) and is_blank(old)) or (type(new) is type(old) and new == old)
    )


def open_copy(origin: FileInfo, suffix: str) -> tuple[Package, list[str]]:
    """Open the workbook, remove what a `suffix` file cannot keep, and list those losses."""
    package, notices = Package(origin.workbook), []
    package.verify()
    if suffix != ".xlsm":
        if any(package.related(package.workbook, f"xl{k}Macrosheet") for k in ("", "Intl")):
            raise OutputError(f"{origin.name} has macro sheets. Write to an .xlsm file.")
        if package.related(package.workbook, "vbaProject"):
            package.remove(package.workbook, "vbaProject")
            notices.append(
                f"The macros of {origin.name} are left out, because an .xlsx file cannot hold "
                "them. Write to an .xlsm file to keep them."
            )
    if package.related("", "digital-signature/origin"):
        package.remove("", "digital-signature/origin")
        notices.append(
            f"The digital signature of {origin.name} is left out, because it would not match "
            "the copy. Sign the output again."
        )
    return package, notices


@contextmanager
def damage_explained(origin: FileInfo) -> Iterator[None]:
    """Raise `OutputError` for damage in workbook parts that only copying has to parse."""
    try:
        yield
    except (BadZipFile, zlib.error, EOFError, ExpatError, LookupError, ValueError) as error:
        raise OutputError(
            f"Cannot copy {origin.name}, because a part of it is damaged ({error}). Open it in a "
            "spreadsheet and save it again, or write to a .csv file."
        ) from error
