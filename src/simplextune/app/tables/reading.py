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
from traceback import clear_frames

from simplextune.app.tables.cells import quote
from simplextune.app.tables.delimited import read_delimited
from simplextune.app.tables.jsonfile import read_json
from simplextune.app.tables.limits import MAX_CELLS_IN_MEMORY
from simplextune.app.tables.table import ReadOptions, Record, RowStream, Table, unique_names
from simplextune.app.tables.textfile import TextFile
from simplextune.errors import InputError, listing, notify
from simplextune.store.files import StrPath, expand

_ZIP = b"PK\x03\x04"
_OLE = b"\xd0\xcf\x11\xe0"  # The container of xls files, and of xlsx files with a password.
_JSON_START = re.compile(r"""\s*(```\w*\s*)?((\[\s*)?\{\s*("|$)|\[ *(\n|$)|\[\[["\d])""")
# Many tools export these under the name .xls, because Excel opens them.
_MARKUP_STARTS = {
    "a web page (HTML)": r"<(!doctype\s+html|html|head|meta|style|body|table|div)\b|MIME-Version:",
    "an XML document": r"<\?xml\b|<Workbook\b",
    "a Rich Text document": r"\{\\rtf",
}
_OTHER_FORMATS = {".numbers", ".xlsb", ".doc", ".docx", ".odt", ".pdf", ".gz", ".html", ".xml"}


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
        The encoding of a text file, if it is not to be detected.
    header_row : int, optional
        The number of the header's row or line, from 1. JSON and Parquet have none, and ignore it.
    expected_columns : iterable of str
        Column names that the user gave or a model was trained on. They help to find the header,
        and the file need not have them.
    """
    options = ReadOptions(sheet, encoding, header_row, tuple(expected_columns), MAX_CELLS_IN_MEMORY)
    with _opened(path, options) as stream, _memory_errors(stream.origin.name):
        options.check_size(stream.origin, stream.origin.rows * len(stream.header))
        return _table(stream, list(stream.records()))


def read_chunks(
    path: StrPath,
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    expected_columns: Iterable[str] = (),
    rows: int = 1024,
) -> Generator[Table, None, None]:
    """Read a file `rows` rows at a time, with the arguments of `read_table`.

    The whole file is checked before the first chunk. There is always one, if only an empty one.
    """
    options = ReadOptions(sheet, encoding, header_row, tuple(expected_columns))
    with _opened(path, options) as stream:
        records = stream.records()
        yield _table(stream, list(islice(records, rows)))
        while chunk := list(islice(records, rows)):
            yield _table(stream, chunk)


def _table(stream: RowStream, records: list[Record]) -> Table:
    rows, lines = [cells for _, cells in records], [line for line, _ in records]
    columns = unique_names(stream.header)
    numbers = dict(zip(columns, stream.column_numbers, strict=False))
    headings = {columns[index]: heading for index, heading in stream.headings.items()}
    return Table(stream.origin, stream.header, columns, rows, lines, numbers, headings)


@contextmanager
def _opened(path: StrPath, options: ReadOptions) -> Iterator[RowStream]:
    name = "standard input" if str(path) == "-" else str(path)
    if options.header_row is not None and options.header_row < 1:
        raise InputError(f"--header-row counts from 1, so it cannot be {options.header_row}.")
    try:
        with _on_disk(path) as local:
            with _memory_errors(name):
                stream = _read(local, name, options)
            names = zip(stream.header, unique_names(stream.header), strict=True)
            if again := [quote(new) for old, new in names if new.startswith(f"{old.strip()} (")]:
                notify(f"{name} repeats a column's name. The repeat is called {listing(again)}.")
            yield replace(stream, origin=replace(stream.origin, records=stream.records))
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


@contextmanager
def _memory_errors(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        clear_frames(error.__traceback__)  # Frees the rows that were read.
        raise InputError(
            f"There is not enough memory to read {name}. "
            "Save a copy with the rows and columns that you need."
        ) from None


def _read(path: Path, name: str, options: ReadOptions) -> RowStream:
    """Detect the file's format from its content and extension, and call that format's reader."""
    with path.open("rb") as stream:
        magic = stream.read(4)
    suffix = path.suffix.lower()
    if not magic:
        raise InputError(f"{name} is empty. It needs a header and a row for each text.")
    if suffix in _OTHER_FORMATS:
        raise InputError(
            f"Cannot read {name}: save it as CSV, TSV, xlsx, xls, ods, JSON Lines, JSON or Parquet."
        )
    # openpyxl and pyarrow are slow to import, so only their own formats do that.
    if magic in (_ZIP, _OLE):
        from simplextune.app.tables.workbook import read_workbook

        return read_workbook(path, name, magic == _ZIP, options)
    if magic == b"PAR1" or suffix == ".parquet":
        from simplextune.app.tables.parquet import read_parquet

        return read_parquet(path, name, options)
    file = TextFile.open(path, name, options.encoding)
    start = file.start(10_000).lstrip()
    for kind, pattern in _MARKUP_STARTS.items():
        if re.match(pattern, start, re.IGNORECASE):
            raise InputError(
                f"{name} is {kind}, whatever its name says. "
                "Open it in a spreadsheet and save it as xlsx or CSV."
            )
    if suffix in (".json", ".jsonl", ".ndjson") or _JSON_START.match(start):
        return read_json(file, suffix in (".jsonl", ".ndjson"), options)
    return read_delimited(file, options)
