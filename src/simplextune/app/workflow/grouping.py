"""The groups that `--by` makes of a table's rows: one for each value, or for each month."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from itertools import chain, pairwise

import numpy as np
import pandas as pd

from simplextune.app.parsing.label_cells import NO_LABEL
from simplextune.app.parsing.labels import guess_kind, read_labels
from simplextune.app.tables import Table
from simplextune.app.tables.cells import Cell, clean, fold, quote, spell
from simplextune.app.tables.names import name_key
from simplextune.app.tables.table import FileInfo
from simplextune.audit.figures import Grouping
from simplextune.errors import InputError, collect_notices, listing, notify
from simplextune.tasks import LabelSets

MOST_GROUPS = 200
BLANK, NO_DATE = "(blank)", "(no date)"
FILE = "file"

_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d{1,2})(?:[-/.]\d{1,2}(?:[T ].*)?)?")
_COMPACT = re.compile(r"((?:19|20)\d\d)(0[1-9]|1[0-2])[0-3]\d")
_YEAR_LAST = re.compile(r"(\d{1,2})([-/.])(\d{1,2})\2(\d{4}|\d{2})(?:[T ,].*)?")
_MONTH_YEAR = re.compile(r"(\d{1,2})[-/](\d{4})")
_MONTH_NAME = re.compile(r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b", re.I)
# A column holds dates if at least this share of its values are dates.
_DATES = 0.9
_GLANCE = 200  # This many rows show whether a column is worth reading for dates.
# Spreadsheets store a date as a count of days, and these are the years 2009 to 2036.
_DAY_NUMBER = re.compile(r"4\d{4}(?:\.\d+)?")


def group_files(tables: Sequence[Table], by: Sequence[str]) -> list[Grouping]:
    """`group_rows` for the rows of one table after another.

    Unless a column has that name, `FILE` groups by file. So do several files with no other `by`.
    """
    columns: dict[str, list[Cell]] = {}
    for name in by or [FILE] * (len(tables) > 1):
        if not by or (name_key(name) == FILE and not any(x.matching(name) for x in tables)):
            columns[FILE] = [table.name for table in tables for _ in table.rows]
        else:
            cells = (table.column(table.find(name, "--by")) for table in tables)
            columns[tables[0].find(name, "--by")] = list(chain.from_iterable(cells))
    if not columns:
        return []
    names, rows = list(columns), list(map(list, zip(*columns.values(), strict=True)))
    lines = [line for table in tables for line in table.lines]
    origin = FileInfo(listing((table.name for table in tables), 3))
    return group_rows(Table(origin, names, names, rows, lines), names)


def group_rows(table: Table, by: Sequence[str]) -> list[Grouping]:
    """A grouping for each column and, if there are several, one for their combinations."""
    columns = dict.fromkeys(table.find(name, "--by") for name in by)
    distinct = (_distinct(table, column) for column in columns)
    found = [_by_month(*each) or _by_value(*each) for each in distinct]
    if len(found) < 2:
        return found
    if math.prod(len(each.members) for each in found) > MOST_GROUPS:
        notify(
            f"{' and '.join(map(quote, columns))} have over {MOST_GROUPS} combinations, so each "
            "column is summarised alone."
        )
        return found
    # With the months last, each group's months are listed together.
    return [*found, reduce(_cross, sorted(found, key=lambda each: each.previous is not None))]


def month_groupings(table: Table) -> list[Grouping]:
    """The months of each column that plainly holds dates."""
    found, some = [], table.take(range(0, len(table), max(len(table) // _GLANCE, 1)))
    for column in table.columns:
        with suppress(InputError):
            if _by_month(*_distinct(some, column)) and (
                months := _by_month(*_distinct(table, column))
            ):
                found.append(months)
    return found


def _distinct(table: Table, column: str) -> tuple[Table, np.ndarray]:
    """A table of the column's different cells alone, and each row's index in it."""
    cells = table.column(column)
    codes = pd.factorize(np.array(list(map(spell, cells)), object))[0]
    first = np.unique(codes, return_index=True)[1].tolist()
    rows, lines = [[cells[row]] for row in first], [table.lines[row] for row in first]
    return Table(table.origin, [column], [column], rows, lines), codes


def _by_month(table: Table, codes: np.ndarray) -> Grouping | None:
    """Months in order, named like "2024-03", or None if the column does not hold dates."""
    (column,) = table.columns
    cells, sizes = list(map(clean, table.column(column))), np.bincount(codes)
    months = _months(table, column, set(filter(None, cells)))
    if not months or sizes @ [x in months for x in cells] < _DATES * sizes @ [*map(bool, cells)]:
        return None
    names = sorted(set(months.values()))
    values = [[months.get(cell, NO_DATE)] for cell in cells]
    members = _members(table, codes, values, [*names, NO_DATE])
    return Grouping([column], members, {after: before for before, after in pairwise(names)})


def _by_value(table: Table, codes: np.ndarray) -> Grouping:
    """Values as they first appear, or numbers in order. A cell may hold several."""
    (column,) = table.columns
    cells = list(map(clean, table.column(column)))
    if any(cells) and all(map(_DAY_NUMBER.fullmatch, filter(None, cells))):
        notify(
            f"The column {quote(column)} of {table.name} holds numbers such as "
            f"{next(filter(None, cells))}. If they are dates, format them as dates to get months."
        )
    spellings: dict[str, str] = {}
    values = [
        [spellings.setdefault(fold(x), x) for x in each if x] or [BLANK]
        for each in _several_values(table, column) or [[cell] for cell in cells]
    ]
    names = list(spellings.values())
    if all(map(str.isdecimal, names)):
        names.sort(key=lambda name: (len(name), name))
    return Grouping([column], _members(table, codes, values, [*names, BLANK]))


def _several_values(table: Table, column: str) -> list[list[str]] | None:
    """Each row's values, if `train` would read the column as several labels a row."""
    with collect_notices(), suppress(InputError):
        has_bars = any("|" in clean(cell) for cell in table.column(column))
        if has_bars or guess_kind(table, [column]) is LabelSets:
            rows = read_labels(table, [column], LabelSets)
            return [[NO_LABEL] if row == [] else row or [] for row in rows]
    return None


def _members(
    table: Table, codes: np.ndarray, values: list[list[str]], order: list[str]
) -> dict[str, np.ndarray]:
    """A mask of the rows that have each value."""
    present = set(chain.from_iterable(values))
    if len(present) > MOST_GROUPS:
        raise InputError(
            f"The column {quote(table.columns[0])} of {table.name} makes {len(present):,} groups, "
            f"and the limit is {MOST_GROUPS}. Give --by a column of dates, or of a few values."
        )
    members = {name: np.zeros(len(values), bool) for name in order if name in present}
    for row, names in enumerate(values):
        for name in names:
            members[name][row] = True
    return {name: mask[codes] for name, mask in members.items()}


def _cross(outer: Grouping, inner: Grouping) -> Grouping:
    """Each group of `outer`, split by `inner`. A month is compared with that group's last one."""
    members: dict[str, np.ndarray] = {}
    previous: dict[str, str] = {}
    values: dict[str, list[str]] = {}
    for first, rows in outer.members.items():
        own = {name: both for name, x in inner.members.items() if (both := rows & x).any()}
        members |= {f"{first} / {name}": both for name, both in own.items()}
        values |= {f"{first} / {name}": [*outer.values.get(first, [first]), name] for name in own}
        months = [f"{first} / {name}" for name in own if name != NO_DATE]
        previous |= {after: before for before, after in pairwise(months)}
    by = [*outer.by, *inner.by]
    return Grouping(by, members, None if inner.previous is None else previous, values)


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
