"""The groups that `--by` makes of a table's rows: one for each value, or for each month."""

import re
from collections import defaultdict
from dataclasses import dataclass

import pandas as pd

from simplextune.app.tables import Table
from simplextune.app.tables.cells import clean, fold, quote
from simplextune.errors import InputError, notify

MOST_GROUPS = 200
BLANK, NO_DATE = "(blank)", "(no date)"

_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d{1,2})(?:[-/.]\d{1,2}(?:[T ].*)?)?")
_COMPACT = re.compile(r"((?:19|20)\d\d)(0[1-9]|1[0-2])[0-3]\d")
_YEAR_LAST = re.compile(r"(\d{1,2})([-/.])(\d{1,2})\2(\d{4}|\d{2})(?:[T ,].*)?")
_MONTH_YEAR = re.compile(r"(\d{1,2})[-/](\d{4})")
_MONTH_NAME = re.compile(r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b", re.I)
# A column holds dates if at least this share of its values are dates.
_DATES = 0.9
# Spreadsheets store a date as a count of days, and these are the years 2009 to 2036.
_DAY_NUMBER = re.compile(r"4\d{4}(?:\.\d+)?")


@dataclass
class Grouping:
    """The indices of each group's rows, by the group's name. Months are named like "2024-03"."""

    column: str
    members: dict[str, list[int]]
    by_month: bool


def group_rows(table: Table, column: str) -> Grouping:
    """Months come in order, and other values as they first appear. Blank cells come last."""
    column = table.find(column, "--by")
    cells = list(map(clean, table.column(column)))
    months = _months(table, column, set(filter(None, cells)))
    is_dated = sum(cell in months for cell in cells) >= _DATES * sum(map(bool, cells))
    by_month, members = bool(months) and is_dated, defaultdict(list)
    spellings: dict[str, str] = {}
    for row, cell in enumerate(cells):
        name = months.get(cell, "") if by_month else spellings.setdefault(fold(cell), cell)
        members[name].append(row)
    if any(cells) and all(map(_DAY_NUMBER.fullmatch, filter(None, cells))):
        notify(
            f"The column {quote(column)} of {table.name} holds numbers such as "
            f"{next(filter(None, cells))}. If they are dates, format them as dates to get months."
        )
    if len(members) > MOST_GROUPS:
        raise InputError(
            f"The column {quote(column)} of {table.name} makes {len(members):,} groups, and the "
            f"limit is {MOST_GROUPS}. Give --by a column of dates, or of a few values."
        )
    names = [name for name in members if name]
    if by_month or all(map(str.isdecimal, names)):
        names.sort(key=lambda name: (len(name), name))
    found = {name: members[name] for name in names}
    if "" in members:
        found.setdefault(NO_DATE if by_month else BLANK, []).extend(members[""])
    return Grouping(column, found, by_month)


def _months(table: Table, column: str, values: set[str]) -> dict[str, str]:
    """The month of each value that is a date."""
    found: dict[str, tuple[int, int]] = {}
    year_last = {value: match for value in values if (match := _YEAR_LAST.fullmatch(value))}
    for value in values - year_last.keys():
        if match := _YEAR_FIRST.fullmatch(value) or _COMPACT.fullmatch(value):
            found[value] = int(match[1]), int(match[2])
        elif match := _MONTH_YEAR.fullmatch(value):
            found[value] = int(match[2]), int(match[1])
    named = [x for x in values if len(x) < 50 and _MONTH_NAME.search(x) and re.search(r"\d\d", x)]
    for value in named:
        # Spreadsheets show a month as Mar-24, which pandas would take for the 24th of March.
        spelled = re.sub(r"^([A-Za-z]+)[-/ ](\d\d)$", r"\1 20\2", value)
        if not pd.isna(date := pd.to_datetime(spelled, errors="coerce", format="mixed")):
            found[value] = date.year, date.month
    if len(year_last) > len(values) * (1 - _DATES):
        month = 3 if _is_day_first(table, column, list(year_last.values())) else 1
        for value, match in year_last.items():
            found[value] = int(match[4]) + 2000 * (len(match[4]) == 2), int(match[month])
    return {x: f"{year:04}-{month:02}" for x, (year, month) in found.items() if 1 <= month <= 12}


def _is_day_first(table: Table, column: str, dates: list[re.Match[str]]) -> bool:
    """Whether 03/04/2024 is the 3rd of April, going by the other dates. With dots it always is."""
    day_first = any(int(date[1]) > 12 or date[2] == "." for date in dates)
    month_first = any(int(date[3]) > 12 for date in dates)
    if day_first == month_first and any(int(date[1]) != int(date[3]) for date in dates):
        example = min(date[0] for date in dates if int(date[1]) != int(date[3]))
        raise InputError(
            f"The dates in the column {quote(column)} of {table.name}, such as {quote(example)}, "
            "could have the day or the month first. Format them as 2024-03-31."
        )
    return day_first
