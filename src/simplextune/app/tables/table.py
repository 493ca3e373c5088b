"""A user's table, with what is needed to point at a row and to write it back as it came."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from simplextune.app.tables import limits
from simplextune.app.tables.cells import Cell, clean, quote
from simplextune.app.tables.names import name_key
from simplextune.errors import InputError, listing

Record = tuple[int, list[Cell]]  # A row's line number and its cells.


@dataclass(frozen=True)
class FileInfo:
    """The file that a table came from, and where in it the table is."""

    name: str
    unit: str = "line"  # What the file's rows are counted in: "line", "row" or "record".
    delimiter: str | None = None
    sheet: str | None = None
    sheets: tuple[str, ...] = ()  # The titles of all of a workbook's sheets.
    rows: int = 0  # In the whole file, of which a table may be one chunk.
    arrow_types: Mapping[str, Any] = field(default_factory=dict)
    format: str = "csv"  # Or "xlsx", "xls", "ods", "json", "jsonl", "parquet".
    header_rows: tuple[int, ...] = ()  # Their numbers in the file. JSON and Parquet have none.
    set_aside: tuple[Record, ...] = ()  # Totals and footers. They are in no table's rows.
    workbook: bytes | None = field(default=None, repr=False)  # An xlsx file, as it was read.
    # Iterates over the whole file again. For a text file or Parquet, only while it is open.
    records: Callable[[], Iterator[Record]] = field(
        default=lambda: iter(()), compare=False, repr=False
    )

    def where(self, *lines: int) -> str:
        """A location for a message, such as "tickets.csv, line 12"."""
        return f"{self.name}, {self.unit}{'s' if len(lines) > 1 else ''} {listing(lines)}"

    def check_cells(self, line: int, cells: Iterable[Cell]) -> None:
        if any(isinstance(cell, str) and len(cell) > limits.CELL_CHARACTERS.most for cell in cells):
            raise limits.CELL_CHARACTERS.error(self.where(line))


@dataclass(frozen=True)
class ReadOptions:
    """The arguments of `read_table`, for the reader of each format."""

    sheet: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    expected_columns: tuple[str, ...] = ()
    is_streamed: bool = False  # The rows will not all be held in memory.

    def check_size(self, origin: FileInfo, n_cells: int) -> None:
        if not self.is_streamed:
            limits.CELLS_IN_MEMORY.check(n_cells, origin.name)


@dataclass(frozen=True)
class Table:
    """Rows of cells, with their values as the file had them.

    Attributes
    ----------
    origin : FileInfo
    header : list of str
        The column names as typed.
    columns : list of str
        The same names, trimmed, with blank and repeated ones made unique.
    rows : list of list
    lines : list of int
        Each row's number in its sheet, or the line of the file on which it starts, from 1.
    column_numbers : dict
        Each column's number in its sheet or line, from 1. Columns added later have none.
    headings : dict
        For a header of several rows, the other name that it gives to a column: a heading that
        spans several columns, or the wording of a survey's question.
    """

    origin: FileInfo
    header: list[str]
    columns: list[str]
    rows: list[list[Cell]]
    lines: list[int]
    column_numbers: Mapping[str, int] = field(default_factory=dict)
    headings: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, origin: FileInfo, header: list[str], rows: Sequence[list[Cell]] = ()) -> Self:
        """A table under a header of one row. A reader gives no rows, and `origin.records`."""
        return cls(origin, header, unique_names(header), [*rows], [*range(2, len(rows) + 2)])

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def name(self) -> str:
        return self.origin.name

    def where(self, *indices: int) -> str:
        """The file name and line numbers of some rows, for a message."""
        return self.origin.where(*(self.lines[index] for index in indices))

    def spelling(self, name: str) -> str:
        """The name as the table spells it if it has that column, and else as given."""
        return next(iter(self.matching(name)), name)

    def matching(self, name: str) -> list[str]:
        """The column of exactly this name, else those that differ only in case, spaces, _ or -."""
        if name in self.columns:
            return [name]
        return [column for column in self.columns if name_key(column) == name_key(name)]

    def repeats(self, column: str) -> list[str]:
        """The columns that have the same name as this one in the file's header, itself included."""
        typed = name_key(self.header[self.columns.index(column)])
        same = zip(self.columns, map(name_key, self.header), strict=True)
        return [other for other, key in same if key == typed] if typed else [column]

    def under(self, heading: str) -> list[str]:
        """The columns that a header of several rows puts under this heading."""
        key = name_key(heading)
        return [column for column, above in self.headings.items() if name_key(above) == key]

    def find(self, name: str, flag: str | None = None) -> str:
        """The one column that `name` means. The error suggests the command-line `flag`."""
        found = self.matching(name) or self.under(name)
        if len(found) == 1:
            return found[0]
        fault = "more than one column like" if found else "no column"
        advice = f" Choose one with {flag}." if flag else ""
        raise InputError(f"{self.name} has {fault} {quote(name)}. {self.list_columns()}{advice}")

    def list_columns(self) -> str:
        return f"Its columns are: {listing((quote(name)[1:-1] for name in self.columns), 30)}."

    def column(self, name: str) -> list[Cell]:
        position = self.columns.index(self.find(name))
        return [row[position] for row in self.rows]

    def take(self, indices: Iterable[int]) -> Self:
        """The given rows, in the given order."""
        chosen = list(indices)
        return replace(
            self, rows=[self.rows[i] for i in chosen], lines=[self.lines[i] for i in chosen]
        )

    def whole(self) -> Self:
        """Every row of the file of which this is a chunk, while the file is still open."""
        return self.with_records(self.origin.records())

    def with_records(self, records: Iterable[Record]) -> Self:
        """The same columns, with these rows."""
        listed = list(records)
        return replace(self, rows=[row for _, row in listed], lines=[line for line, _ in listed])

    def free_name(self, name: str) -> str:
        """`name` if no column has it, else the first of `name_2`, `name_3`... that none has."""
        free, number = name, 1
        while self.matching(free):
            number += 1
            free = f"{name}_{number}"
        return free

    def without_columns(self, names: Iterable[str]) -> Self:
        """A copy without these columns."""
        gone = set(names)
        kept = [index for index, name in enumerate(self.columns) if name not in gone]
        header, columns, *rows = (
            [row[index] for index in kept] for row in (self.header, self.columns, *self.rows)
        )
        return replace(self, header=header, columns=columns, rows=rows)

    def with_blank_columns(self, names: Iterable[str]) -> Self:
        """The table with an empty column for each name that it lacks."""
        absent = {name: [None] * len(self) for name in names if name not in self.columns}
        return self.with_columns(absent) if absent else self

    def with_columns(self, columns: Mapping[str, Sequence[Cell]]) -> Self:
        """A copy with these columns added on the right. One that exists is replaced in place."""
        added = [name for name in columns if name not in self.columns]
        names = self.columns + added
        rows = [row + [None] * len(added) for row in self.rows]
        for name, cells in columns.items():
            position = names.index(name)
            for row, cell in zip(rows, cells, strict=True):
                row[position] = cell.tolist() if hasattr(cell, "tolist") else cell
        types = {name: t for name, t in self.origin.arrow_types.items() if name not in columns}
        origin = replace(self.origin, arrow_types=types)
        return replace(self, origin=origin, header=self.header + added, columns=names, rows=rows)


def unique_names(header: Sequence[str]) -> list[str]:
    """A name for each column: "topic", "topic (2)" for its repeat, "column 3" for a blank."""
    names: dict[str, None] = {}
    uses: Counter[str] = Counter()
    for position, typed in enumerate(header, start=1):
        name = stem = " ".join(clean(typed).split()) or f"column {position}"
        while name in names:
            uses[stem] += 1
            name = f"{stem} ({uses[stem] + 1})"
        names[name] = None
    return list(names)
