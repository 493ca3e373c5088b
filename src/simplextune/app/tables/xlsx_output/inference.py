"""The numbers and dates among a CSV file's cells, which are all text when they are read."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from datetime import datetime
from decimal import Decimal

from simplextune.app.tables.cells import Cell, is_blank
from simplextune.app.tables.xlsx_output.values import DIGITS, GENERAL_DIGITS

_WHOLE = rf"0|-?[1-9][0-9]{{0,{GENERAL_DIGITS - 1}}}"
_NUMBER = re.compile(
    rf"(?P<whole>{_WHOLE})|(?P<decimal>(?:-0|{_WHOLE})\.[0-9]+)|-?[0-9](\.[0-9]+)?[eE][+-][0-9][0-9]?"
)
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,3})?)?)?")
_THOUSANDS = re.compile(r"-?[0-9]{1,3}\.[0-9]{3}")


def value_of(text: str, decimal_comma: bool) -> Cell:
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


def converter(
    rows: Iterable[list[Cell]], decimal_comma: bool, skip: Collection[int]
) -> Callable[[list[Cell]], list[Cell]]:
    """A function that converts a row's numbers and dates, in the columns where they are common.

    In a column that has an id such as 007, all whole numbers stay text, so that it sorts and
    matches as one. Columns in `skip` are not converted.
    """
    balance: Counter[int] = Counter()
    with_ids = set()
    for row in rows:
        for position, cell in enumerate(row):
            if isinstance(cell, str) and not is_blank(cell):
                is_text = isinstance(value_of(cell, decimal_comma), str)
                if is_text and cell.isdecimal():
                    with_ids.add(position)
                else:
                    balance[position] += -1 if is_text else 1
    positions = [p for p, lead in balance.items() if lead >= 0 and p not in skip]

    def convert(row: list[Cell]) -> list[Cell]:
        row = list(row)
        for position in positions:
            if isinstance(row[position], str):
                value = value_of(row[position], decimal_comma)
                if not (isinstance(value, int) and position in with_ids):
                    row[position] = value
        return row

    return convert
