"""From a path or standard input to tables, whole or in chunks."""

import re
import shutil
import sys
import tempfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path

from simplextune.errors import InputError, listing, notify
from simplextune.files import StrPath, expand
from simplextune.tables.cells import quote
from simplextune.tables.delimited import read_delimited
from simplextune.tables.limits import MAX_CELL_CHARACTERS, MAX_CELLS_IN_MEMORY
from simplextune.tables.structured import read_json, read_parquet
from simplextune.tables.table import HeaderHint, Record, RowStream, Table, unique_names
from simplextune.tables.textfile import TextFile
from simplextune.tables.workbook import read_workbook

_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*("|$)|\s*\[\s*$')
_OLE = b"\xd0\xcf\x11\xe0"  # The container of xls files, and of xlsx files with a password.
_OTHER_FORMATS = {".ods", ".numbers", ".xlsb", ".docx", ".pdf", ".zip", ".gz", ".html", ".xml"}


def read_table(
    path: StrPath,
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    expected_columns: Iterable[str] = (),
) -> Table:
    """Read a whole file.

    Parameters
    ----------
    path : str or path
        The file, or "-" for standard input.
    sheet : str, optional
        The name or number of a workbook's sheet.
    encoding : str, optional
        The encoding of a text file, if it is not UTF-8, UTF-16, UTF-32 or Windows-1252.
    header_row : int, optional
        The number of the header's row or line, from 1. JSON and Parquet have none, and ignore it.
    expected_columns : iterable of str
        Column names that the user gave or a model was trained on. They help to find the header,
        and the file need not have them.
    """
    hint = HeaderHint(header_row, tuple(expected_columns))
    with _opened(path, sheet, encoding, hint) as source:
        most = MAX_CELLS_IN_MEMORY // max(len(source.header), 1)
        records = list(islice(_checked(source), most + 1))
    if len(records) > most:
        raise InputError(
            f"{source.origin.name} has more than {MAX_CELLS_IN_MEMORY:,} cells, which is the "
            "limit. Save a copy with the rows and columns that you need."
        )
    return _table(source, records)


def read_chunks(
    path: StrPath,
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    expected_columns: Iterable[str] = (),
    rows: int = 1024,
) -> Generator[Table, None, None]:
    """Read a file `rows` rows at a time. There is always a first chunk, if only an empty one."""
    hint = HeaderHint(header_row, tuple(expected_columns))
    with _opened(path, sheet, encoding, hint) as source:
        records = _checked(source)
        yield _table(source, list(islice(records, rows)))
        while chunk := list(islice(records, rows)):
            yield _table(source, chunk)


def _table(source: RowStream, records: list[Record]) -> Table:
    rows, lines = [cells for _, cells in records], [line for line, _ in records]
    columns = unique_names(source.header)
    numbers = dict(zip(columns, source.column_numbers, strict=False))
    headings = {columns[index]: heading for index, heading in source.headings.items()}
    return Table(source.origin, source.header, columns, rows, lines, numbers, headings)


def _checked(source: RowStream) -> Iterator[Record]:
    for line, cells in source.records():
        if any(isinstance(cell, str) and len(cell) > MAX_CELL_CHARACTERS for cell in cells):
            raise InputError(
                f"{source.origin.where(line)} has a cell of more than {MAX_CELL_CHARACTERS:,} "
                "characters, which is the limit. Shorten it."
            )
        yield line, cells


@contextmanager
def _opened(
    path: StrPath, sheet: str | None, encoding: str | None, hint: HeaderHint
) -> Iterator[RowStream]:
    name = "standard input" if str(path) == "-" else str(path)
    try:
        with _on_disk(path) as local:
            source = _source(local, name, sheet, encoding, hint)
            source = replace(source, origin=replace(source.origin, records=source.records))
            names = zip(source.header, unique_names(source.header), strict=True)
            if again := [quote(new) for old, new in names if new.startswith(f"{old.strip()} (")]:
                notify(f"{name} repeats a column's name. The repeat is called {listing(again)}.")
            yield source
    except FileNotFoundError as error:
        raise InputError(f"There is no file {name}. Check its name and folder.") from error
    except IsADirectoryError as error:
        raise InputError(f"{name} is a folder. Name a file in it.") from error
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}.") from error


@contextmanager
def _on_disk(path: StrPath) -> Iterator[Path]:
    """A file that can be read twice: the path itself, or a copy of what a pipe holds."""
    file = expand(path)
    if str(path) != "-" and not file.is_fifo():
        yield file
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "input")
        with copy.open("wb") as target:
            if str(path) == "-":
                shutil.copyfileobj(sys.stdin.buffer, target)
            else:
                with file.open("rb") as pipe:
                    shutil.copyfileobj(pipe, target)
        yield copy


def _source(
    path: Path, name: str, sheet: str | None, encoding: str | None, hint: HeaderHint
) -> RowStream:
    with path.open("rb") as stream:
        magic = stream.read(4)
    suffix = path.suffix.lower()
    if not magic:
        raise InputError(f"{name} is empty. It needs a header and a row for each text.")
    if magic == _OLE:
        raise InputError(
            f"{name} is an old Excel file, or has a password. Save it as xlsx or CSV, without one."
        )
    if suffix in _OTHER_FORMATS:
        raise InputError(
            f"Cannot read {name}: save it as CSV, TSV, xlsx, JSON Lines, JSON or Parquet."
        )
    if magic == b"PK\x03\x04":
        return read_workbook(path, name, sheet, hint)
    if magic == b"PAR1" or suffix == ".parquet":
        return read_parquet(path, name)
    file = TextFile.open(path, name, encoding)
    if suffix in (".json", ".jsonl", ".ndjson"):
        return read_json(file, lines_expected=suffix != ".json")
    if _JSON_START.match(next(filter(str.strip, file.lines()), "")):
        return read_json(file, lines_expected=False)
    return read_delimited(file, tabs_first=suffix in (".tsv", ".tab"), hint=hint)
