"""The groups that `--by` makes of a table's rows: one for each value, or for each month."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import reduce
from itertools import chain, pairwise

import numpy as np
import pandas as pd
from dateutil import parser

from simplextune.app.parsing.label_cells import NO_LABEL
from simplextune.app.parsing.labels import guess_kind, read_labels
from simplextune.app.tables import Table
from simplextune.app.tables.cells import Cell, clean, fold, quote, spell
from simplextune.app.tables.names import name_key
from simplextune.app.tables.table import FileInfo
from simplextune.audit.figures import Grouping
from simplextune.errors import InputError, collect_notices, count, listing, notify
from simplextune.tasks import LabelSets

MOST_GROUPS = 200
BLANK, NO_DATE = "(blank)", "(no date)"
FILE = "file"

_TIME = re.compile(r"(?:T|,? (?:at )?)\d{1,2}:\d\d.*")
_YEAR_LAST = re.compile(r"(?:[^\W\d]+,? )?(\d{1,2})([-/.])(\d{1,2})\2(?:\d{4}|\d{2})")
# Forms that dateutil misreads, such as a spreadsheet's Mar-24, which is no 24th of March.
_RESPELLINGS = {
    r"([A-Za-z]+)[-/ ]?'?(\d\d)": r"\1 20\2",
    r"((?:19|20)\d\d)(\d\d)(?:[0-3]\d)?": r"\1-\2",
    r"(\d\d)\.(\d{4})": r"\2-\1",
    r"(\d{4}) ?\u5e74 ?(\d+) ?\u6708.*": r"\1-\2",
}
_LONGEST_DATE = 40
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
        with suppress(InputError), collect_notices():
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
    cells, sizes = [_TIME.sub("", clean(x)) for x in table.column(column)], np.bincount(codes)
    year_last = [match for cell in set(cells) if (match := _YEAR_LAST.fullmatch(cell))]
    # Whether 03/04/2024 is the 3rd of April goes by the other dates. With dots it always is.
    day_first = any(int(date[1]) > 12 or date[2] == "." for date in year_last)
    months = _months(set(cells), day_first)
    if not months or sizes @ [x in months for x in cells] < _DATES * sizes @ [*map(bool, cells)]:
        return None
    open_dates = [date[0] for date in year_last if int(date[1]) != int(date[3])]
    if open_dates and day_first == any(int(date[3]) > 12 for date in year_last):
        raise InputError(
            f"The dates in the column {quote(column)} of {table.name}, such as "
            f"{quote(min(open_dates))}, could have the day or the month first. Format them as "
            "2024-03-31."
        )
    if unread := [index for index, cell in enumerate(cells) if cell and cell not in months]:
        notify(
            f"Put {count(sizes[unread].sum(), 'row')} under {NO_DATE}, since the column "
            f"{quote(column)} of {table.name} has {listing(quote(cells[x]) for x in unread)} there."
        )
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


def _months(values: set[str], day_first: bool) -> dict[str, str]:
    """The month of each value that is a date."""
    found = {x: month for x in values if (month := _month(x, day_first))}
    # Among dates, such a number is one that has lost its format.
    for value in filter(_DAY_NUMBER.fullmatch, values if found else ()):
        found[value] = f"{pd.to_datetime(float(value), unit='D', origin='1899-12-30'):%Y-%m}"
    return found


def _month(value: str, day_first: bool) -> str | None:
    """None unless the value gives both a year and a month, which two defaults then agree on."""
    for form, spelling in _RESPELLINGS.items():
        value = match.expand(spelling) if (match := re.fullmatch(form, value)) else value
    if len(value) > _LONGEST_DATE or value.isdecimal():
        return None
    day_first &= bool(_YEAR_LAST.fullmatch(value))  # dateutil would apply it to 2024-03-04 too.
    try:
        one, other = (
            parser.parse(value, default=datetime(2000 + x, x, 1), dayfirst=day_first, ignoretz=True)
            for x in (1, 3)
        )
    except (ValueError, ArithmeticError):
        return None
    return f"{one:%Y-%m}" if one == other and one.year >= 1900 else None
