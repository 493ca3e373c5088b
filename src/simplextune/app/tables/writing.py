"""From tables to a file or a stream, whole or in chunks."""

import csv
import io
import json
import math
import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Protocol, TextIO, cast

from simplextune.app.tables.cells import Cell, guard, spell
from simplextune.app.tables.table import FileInfo, Table
from simplextune.app.tables.xlsx_output import Choices, SheetOptions, Tints
from simplextune.errors import OutputError, notify
from simplextune.store.files import StrPath, atomic_file, check_writable, expand

_WORKBOOKS = (".xlsx", ".xlsm")
_SUFFIXES = (".csv", ".tsv", *_WORKBOOKS, ".jsonl", ".ndjson", ".json", ".parquet")


class Write(Protocol):
    """Appends a table's rows. In a workbook, `tints` colours the cells of some columns."""

    def __call__(self, table: Table, tints: Tints | None = None) -> None: ...


def check_output(path: StrPath, *, inputs: Iterable[StrPath] = (), force: bool = False) -> None:
    """Refuse an output path with an unknown format, or that is one of the `inputs`.

    Without `force`, refuse any existing file too. Call this before doing any work.
    """
    target = expand(path)
    check_writable(path, folder=False)
    if target.suffix.lower() not in _SUFFIXES:
        raise OutputError(
            f"Cannot tell the format of {path}. End its name with one of: {', '.join(_SUFFIXES)}."
        )
    if not target.exists():
        return
    sources = map(expand, inputs)
    if any(source.exists() and source.samefile(target) for source in sources):
        raise OutputError(f"{path} is the input, which is never replaced. Choose another name.")
    if not force:
        raise OutputError(
            f"{path} already exists. Choose another name, or replace it with --force."
        )


def check_fits(table: Table, path: StrPath | None) -> None:
    """Before slow work, refuse a table that is too large for xlsx, and report what will be lost.

    Parameters
    ----------
    table : Table
        The file that will be written whole, or any chunk of it while the file is still open. For
        a workbook, the notices are about the columns added to it and the cells changed in it.
    path : path or None
        The output, or None for a stream.
    """
    origin, suffix = table.origin, Path(path or "").suffix.lower()
    if not is_workbook(path):
        return
    # These import openpyxl, which is slow.
    from simplextune.app.tables.xlsx_output.copied import CopiedWorkbook, damage_explained
    from simplextune.app.tables.xlsx_output.values import check_lengths, check_row_count

    if origin.workbook:
        with damage_explained(origin):
            book = CopiedWorkbook(table, SheetOptions(), io.BytesIO(), suffix)
            for notice in book.losses:
                notify(notice)
            book.add(table, {})
            book.lay_out()
        return
    check_row_count(origin.rows)
    is_whole = len(table) == origin.rows
    check_lengths(
        origin, zip(table.lines, table.rows, strict=True) if is_whole else origin.records()
    )
    if origin.sheet is not None:
        notify(
            f"{path} will hold only the values of this table. To keep the other sheets, formulas "
            f"and formats of {origin.name}, save it as xlsx first."
        )


def table_writer(
    target: StrPath | TextIO,
    *,
    verbatim: bool = False,
    as_text: Collection[str] = (),
    choices: Choices | None = None,
    copy: bool = False,
) -> AbstractContextManager[Write]:
    """Open the output, as a context manager that yields a function to append a table's rows.

    Every table has the same columns, and there is at least one table.

    Parameters
    ----------
    target : path or text stream
        A path gets the format of its extension, and appears only if the block succeeds. A stream
        gets CSV.
    verbatim : bool
        In CSV, put no apostrophe before the cells that look like formulas.
    as_text : collection of str
        In xlsx, the columns to format as text, so that a 01 typed there does not become 1.
    choices : dict, optional
        In xlsx, a dropdown's values for some columns.
    copy : bool
        The tables are the chunks of one file, with cells changed and columns added, and that file
        is still open. If it and the target are xlsx, write them into a copy of it, where
        `as_text` and `choices` apply only to the added columns. In every format, the file's totals
        and footer come back untouched.
    """
    writer = _opened(target, verbatim, SheetOptions(as_text, choices or {}, copy=copy))
    return _with_totals(writer, is_workbook(target)) if copy else writer


def write_table(table: Table, target: StrPath | TextIO) -> None:
    """Write one table, as `table_writer` does."""
    with table_writer(target) as write:
        write(table)


def write_form(
    table: Table,
    target: StrPath | TextIO,
    choices: Choices,
    *,
    several: bool = False,
    as_text: Collection[str] = (),
    verbatim: bool = False,
) -> None:
    """Write rows for a person to fill in. In xlsx they get dropdowns and wrapped text.

    Parameters
    ----------
    table, target, as_text, verbatim
        As for `table_writer`. The sheet is always a new one.
    choices : dict
        The columns to fill in, each with the values of its dropdown, or with none.
    several : bool
        A cell may list several choices, so a value that is not in the dropdown gets no warning.
    """
    with _opened(target, verbatim, SheetOptions(as_text, choices, several, is_form=True)) as write:
        write(table)


def is_workbook(target: object) -> bool:
    """Whether an output is an xlsx or xlsm file."""
    return isinstance(target, str | os.PathLike) and Path(target).suffix.lower() in _WORKBOOKS


@contextmanager
def _opened(target: StrPath | TextIO, verbatim: bool, options: SheetOptions) -> Iterator[Write]:
    if not isinstance(target, str | os.PathLike):
        yield _csv_writer(target, verbatim, "\n", ",")
        target.flush()
        return
    check_output(target, force=True)
    suffix = Path(target).suffix.lower()
    with atomic_file(target) as draft:
        if suffix in _WORKBOOKS:
            writer = _to_workbook(draft, suffix, options)
        elif suffix in (".csv", ".tsv"):
            writer = _to_csv(draft, "\t" if suffix == ".tsv" else None, verbatim)
        elif suffix == ".parquet":
            from simplextune.app.tables.parquet import to_parquet

            writer = to_parquet(draft)
        else:
            writer = _to_json(draft, lines=suffix != ".json")
        with writer as write:
            yield write


@contextmanager
def _with_totals(writer: AbstractContextManager[Write], to_workbook: bool) -> Iterator[Write]:
    """Put the rows that reading set aside back in their places. A workbook's copy has them."""
    n_rows, last_line = 0, 0

    def add(table: Table, tints: Tints | None = None) -> None:
        nonlocal n_rows, last_line
        origin, n_rows = table.origin, n_rows + len(table)
        if not origin.set_aside or (to_workbook and origin.workbook):
            return write(table, tints)
        end = math.inf if n_rows >= origin.rows else max(table.lines, default=0)
        rows = dict(zip(table.lines, table.rows, strict=True))
        for line, cells in origin.set_aside:
            if last_line < line < end:
                read = dict(zip(table.column_numbers, cells, strict=True))
                rows[line] = list(map(read.get, table.columns))
        merged = table.with_records(sorted(rows.items()))
        by_line = {x: dict(zip(table.lines, y, strict=True)) for x, y in (tints or {}).items()}
        last_line = max(rows, default=last_line)
        return write(merged, {x: list(map(y.get, merged.lines)) for x, y in by_line.items()})

    with writer as write:
        yield add


@contextmanager
def _to_workbook(path: Path, suffix: str, options: SheetOptions) -> Iterator[Write]:
    from simplextune.app.tables.xlsx_output.copied import CopiedWorkbook, damage_explained
    from simplextune.app.tables.xlsx_output.new import NewWorkbook

    book: NewWorkbook | CopiedWorkbook | None = None
    with tempfile.TemporaryFile(dir=path.parent) as spool:

        def write(table: Table, tints: Tints | None = None) -> None:
            nonlocal book
            if book is None and options.copy and table.origin.workbook:
                with damage_explained(table.origin):
                    book = CopiedWorkbook(table, options, spool, suffix)
            book = book or NewWorkbook(table, options, spool)
            book.add(table, tints or {})

        yield write
        book = book or NewWorkbook(Table.of(FileInfo(""), []), options, spool)
        book.save(path, with_macros=suffix == ".xlsm")


def _csv_writer(stream: TextIO, verbatim: bool, ending: str, delimiter: str | None) -> Write:
    """Without a delimiter, it is a semicolon if the input has those, and else a comma."""
    has_header = False

    def add(table: Table, tints: Tints | None = None) -> None:
        nonlocal has_header
        mark = delimiter or (";" if table.origin.delimiter == ";" else ",")
        rows = table.rows if has_header else [table.header, *table.rows]
        text = "".join(_csv_line(row, mark, verbatim) + ending for row in rows)
        if not has_header and text.startswith("ID"):  # Excel would take it for its SYLK format.
            text = f'"{table.header[0]}"{text[len(table.header[0]) :]}'
        has_header = True
        stream.write(text.encode(errors="replace").decode())  # JSON can hold half of an emoji.

    return add


def _csv_line(row: list[Cell], delimiter: str, verbatim: bool) -> str:
    def show(cell: Cell) -> str:
        text = spell(cell)
        if isinstance(cell, float):
            # A spreadsheet that separates with semicolons reads 0.953 as a date or as 953.
            return text.replace(".", ",") if delimiter == ";" else text
        return text if verbatim else guard(text)

    # The writer quotes both kinds of line break only if its own lines end in both.
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter, lineterminator="\r\n").writerow(map(show, row))
    return buffer.getvalue()[:-2]


@contextmanager
def _to_csv(path: Path, delimiter: str | None, verbatim: bool) -> Iterator[Write]:
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="", dir=path.parent) as body:
        yield _csv_writer(cast(TextIO, body), verbatim, "\r\n", delimiter)
        body.seek(0)
        # Excel needs a byte-order mark to read UTF-8, but some scripts fail on one.
        encoding = "utf-8" if all(map(str.isascii, body)) else "utf-8-sig"
        body.seek(0)
        with path.open("w", encoding=encoding, newline="") as file:
            shutil.copyfileobj(body, file)


@contextmanager
def _to_json(path: Path, lines: bool) -> Iterator[Write]:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        separator = "[\n"

        def add(table: Table, tints: Tints | None = None) -> None:
            nonlocal separator
            for row in table.rows:
                cells = (None if isinstance(c, float) and not math.isfinite(c) else c for c in row)
                record = dict(zip(table.columns, cells, strict=True))
                text = json.dumps(record, ensure_ascii=False, default=spell)
                file.write(f"{text}\n" if lines else separator + text)
                separator = ",\n"

        yield add
        if not lines:
            file.write("\n]\n" if file.tell() else "[]\n")
