"""Numeric targets, as people and spreadsheets write them."""

import math
import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal

from simplextune.app.tables.cells import Cell, clean, is_blank, is_void, quote
from simplextune.app.tables.table import Table
from simplextune.errors import InputError, notify

_MISSING = {"na", "n/a", "nan", "null", "none", "-"}
_PARTS = re.compile(
    r"(?P<sign>[+-]?)(?P<before>[$€£¥]?) ?(?P<inner>-?)(?P<digits>[\d.,' ]*\d[.,]?)"
    r"(?P<exponent>[eE][+-]?\d{1,3})? ?(?P<after>[$€£¥%]?)(?P<trailing>-?)"
)


@dataclass(frozen=True)
class _Readings:
    """A cell's value under each decimal mark ("." or ",") that it can be read with."""

    values: dict[str, float]
    unit: str = ""


def looks_numeric(column: list[Cell]) -> bool:
    """Whether the column holds quantities rather than classes. Whole numbers are classes."""
    cells = [cell for cell in column if not is_missing(cell)]
    readings = [values for cell in cells if (values := _read(cell).values)]
    fractional = any(not value.is_integer() for values in readings for value in values.values())
    # A few cells that are not numbers are typing mistakes, which `numbers` reports.
    return fractional and len(readings) >= 0.8 * len(cells)


def numbers(table: Table, column: str) -> list[float | None]:
    """Each row's number, or None if it has none. The whole column decides the decimal mark."""
    column = table.find(column, "--label")
    cells = table.column(column)
    readings = {i: _read(cell) for i, cell in enumerate(cells) if not is_missing(cell)}

    def cite(index: int) -> str:
        return f"{quote(cells[index])} ({table.where(index)})"

    for index, reading in readings.items():
        if not reading.values:
            raise InputError(
                f"{table.where(index)}: {quote(cells[index])} in the column {quote(column)} is not "
                "a number. Correct it, or leave the cell empty."
            )
    units = {reading.unit: index for index, reading in readings.items() if reading.unit}
    if "%" in units:
        units = {reading.unit: index for index, reading in readings.items()}
    if len(units) > 1:
        raise InputError(
            f"The column {quote(column)} mixes units: {' and '.join(map(cite, units.values()))}. "
            "Write every number in one unit."
        )
    marks = {next(iter(r.values)): i for i, r in readings.items() if len(r.values) == 1}
    if len(marks) > 1:
        raise InputError(
            f"The column {quote(column)} mixes decimal points and commas: "
            f"{cite(marks['.'])} and {cite(marks[','])}. Use one of them throughout."
        )
    for index, reading in readings.items():
        # CSV files with semicolons come from countries where 1.234 may mean 1234.
        doubtful = "," in clean(cells[index]) or table.origin.delimiter == ";"
        if not marks and doubtful and len(set(reading.values.values())) > 1:
            small, large = sorted(reading.values.values(), key=abs)
            raise InputError(
                f"{table.where(index)}: {quote(cells[index])} could be {small:g} or {large:g}. "
                "Remove the thousands separators, or add a 0 after the decimals of one number."
            )
    if named := [i for i, cell in enumerate(cells) if i not in readings and not is_blank(cell)]:
        notify(f"{table.where(*named)}: {quote(cells[named[0]])} is taken as not labelled.")
    mark = next(iter(marks), ".")
    return [readings[i].values[mark] if i in readings else None for i in range(len(cells))]


def is_missing(cell: Cell) -> bool:
    """Whether a cell is blank, a formula error, or a missing-value marker such as "n/a"."""
    return is_void(cell) or clean(cell).casefold() in _MISSING


def could_be(cell: Cell, number: float) -> bool:
    """Whether the cell is this number, under either decimal mark."""
    return number in _read(cell).values.values()


def _read(cell: Cell) -> _Readings:
    if isinstance(cell, int | float | Decimal) and not isinstance(cell, bool):
        value = float(str(cell))
        return _Readings(dict.fromkeys(".,", value) if math.isfinite(value) else {})
    text = unicodedata.normalize("NFKC", clean(cell))
    text = re.sub(r"[\u2212\u2013]", "-", text).replace("\u2019", "'")
    text = re.sub(r"^\((.*)\)$", r"-\1", text)  # Accountants write -3 as (3).
    parts = _PARTS.fullmatch(text) if len(text) < 100 else None
    sign = parts["sign"] + parts["inner"] + parts["trailing"] if parts else ""
    if parts is None or len(sign) > 1:
        return _Readings({})
    values = {}
    for mark, other in (".,", ",."):
        grouped = (
            rf"[1-9]\d{{0,2}}(?:[{other}' ]\d{{3}})+|[1-9]\d?(?:[{other}]\d\d)+[{other}]\d{{3}}"
        )
        if found := re.fullmatch(rf"(\d*|{grouped})(?:[{mark}](\d*))?", parts["digits"]):
            whole = re.sub(r"\D", "", found[1])
            value = float(f"{sign}0{whole}.{found[2] or 0}{parts['exponent'] or ''}")
            if math.isfinite(value):
                values[mark] = value / 100 if parts["after"] == "%" else value
    return _Readings(values, parts["before"] + parts["after"])
