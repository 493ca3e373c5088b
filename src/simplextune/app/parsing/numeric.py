"""Numeric targets, as people and spreadsheets write them."""

import math
import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal

from simplextune.app.tables.cells import Cell, clean, quote
from simplextune.app.tables.names import CATEGORY_NAMES, LABEL_NAMES, stem_of
from simplextune.app.tables.table import Table
from simplextune.errors import InputError, notify

_PARTS = re.compile(
    r"(?P<sign>[+-]?)(?P<before>[$€£¥]?) ?(?P<inner>-?)(?P<digits>[\d.,' ]*\d[.,]?)"
    r"(?P<exponent>[eE][+-]?\d{1,3})? ?(?P<after>[$€£¥%]?)(?P<trailing>-?)"
)


@dataclass(frozen=True)
class _Readings:
    """A cell's value under each decimal mark ("." or ",") that it can be read with."""

    values: dict[str, float]
    unit: str = ""


def are_quantities(table: Table, column: str, cells: list[Cell]) -> bool:
    """Whether these filled cells are numbers with decimals, and not codes. The name may say."""
    readings = [values for cell in cells if (values := values_of(cell))]
    slips = len(cells) - len(readings)  # A few are typing mistakes, which `numbers` reports.
    are_whole = all(value.is_integer() for values in readings for value in values)
    if are_whole or slips > max(len(cells) / 5, 1) or slips >= len(readings):
        return False
    name, (cell, reading, task) = stem_of(column), _as_codes(cells)
    subject = f"In the column {quote(column)} of {table.name}, {quote(cell)} could be"
    if name in CATEGORY_NAMES - {"sentiment"}:
        if task == "classify" and "," in cell:
            raise InputError(
                f"{subject} one code or two. Say which, with --task classify or --task multilabel."
            )
        return False
    if task and name not in LABEL_NAMES[2]:
        raise InputError(
            f"{subject} a quantity or {reading}. Say which, with --task regress or --task {task}."
        )
    notify("The labels are read as quantities. If they are categories, use --task classify.")
    return True


def _as_codes(cells: list[Cell]) -> tuple[str, str, str]:
    """If these numbers may well be codes: one such cell, its other reading, and the task for that.

    "1,3" may be two codes if most cells are whole numbers, and 1 and 3 are among them. "1.2" may be
    one code if values repeat, and no cell is 1. Halves and quarters are quantities.
    """
    texts = [clean(cell) for cell in cells]
    whole = [text.partition(".")[0] for text in texts if re.fullmatch(r"\d+(\.0)?", text)]
    parted = {x: re.split("[.,]", x) for x in texts if re.fullmatch(r"\d+([.,]0*[1-9]\d*)+", x)}
    if {parts[-1] for parts in parted.values()} <= {"5", "50", "25", "75"}:
        return "", "", ""
    alone = set(whole)
    lists = [text for text, parts in parted.items() if "," in text and alone.issuperset(parts)]
    if lists and 2 * len(whole) >= len(texts):
        return lists[0], "several codes", "multilabel"
    parents = {parts[0] for parts in parted.values()}
    if parents.isdisjoint({"0", *alone}) and len(set(texts)) < 0.8 * len(texts):
        return next(iter(parted)), "a category's code", "classify"
    return "", "", ""


def numbers(table: Table, column: str, cells: list[Cell]) -> list[float | None]:
    """Each cell's number, or None where it is None. The whole column decides the decimal mark."""
    readings = {i: _read(cell) for i, cell in enumerate(cells) if cell is not None}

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
    mark = next(iter(marks), ".")
    return [readings[i].values[mark] if i in readings else None for i in range(len(cells))]


def values_of(cell: Cell) -> set[float]:
    """The numbers that the cell may be, under either decimal mark."""
    return set(_read(cell).values.values())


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
