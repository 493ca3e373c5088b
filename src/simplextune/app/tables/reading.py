"""From a path or standard input to tables, whole or in chunks."""

import re
import shutil
import sys
import tempfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from traceback import clear_frames

from simplextune.app.tables.cells import quote
from simplextune.app.tables.delimited import read_delimited
from simplextune.app.tables.jsonfile import read_json
from simplextune.app.tables.table import ReadOptions, Table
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
    options = ReadOptions(sheet, encoding, header_row, tuple(expected_columns))
    with _opened(path) as (file, name):
        table = _read(file, name, options)
        options.check_size(table.origin, table.origin.rows * len(table.header))
        return table.whole()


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
    options = ReadOptions(sheet, encoding, header_row, tuple(expected_columns), is_streamed=True)
    with _opened(path) as (file, name):
        table = _read(file, name, options)
        records = table.origin.records()
        yield table.with_records(islice(records, rows))
        while chunk := table.with_records(islice(records, rows)):
            yield chunk


def read_text(path: StrPath) -> str:
    """Read a file, or with "-" standard input, that is text and not a table."""
    with _opened(path) as (file, name):
        return "".join(TextFile.open(file, name, None).lines())


@contextmanager
def _opened(path: StrPath) -> Iterator[tuple[Path, str]]:
    """A file that can be read twice, and its name. What a pipe holds is copied to disk."""
    file, is_stdin = expand(path), str(path) == "-"
    name = "standard input" if is_stdin else str(path)
    try:
        with ExitStack() as stack:
            if is_stdin or file.is_fifo():
                pipe = sys.stdin.buffer if is_stdin else stack.enter_context(file.open("rb"))
                file = Path(stack.enter_context(tempfile.TemporaryDirectory()), "input")
                with file.open("wb") as copy:
                    shutil.copyfileobj(pipe, copy)
            yield file, name
    except FileNotFoundError as error:
        raise InputError(f"There is no file {name}. Check its name and folder.") from error
    except IsADirectoryError as error:
        raise InputError(f"{name} is a folder. Name a file in it.") from error
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}.") from error
    except MemoryError as error:
        clear_frames(error.__traceback__)  # Frees the rows that were read.
        raise InputError(
            f"There is not enough memory to read {name}. "
            "Save a copy with the rows and columns that you need."
        ) from None


def _read(path: Path, name: str, options: ReadOptions) -> Table:
    """Check the whole file, and return its columns. `origin.records` then gives its rows."""
    if options.header_row is not None and options.header_row < 1:
        raise InputError(f"--header-row counts from 1, so it cannot be {options.header_row}.")
    table = _by_format(path, name, options)
    names = zip(table.header, table.columns, strict=True)
    if again := [quote(new) for old, new in names if new.startswith(f"{old.strip()} (")]:
        notify(f"{name} repeats a column's name. The repeat is called {listing(again)}.")
    return table


def _by_format(path: Path, name: str, options: ReadOptions) -> Table:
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
