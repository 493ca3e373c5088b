"""From tables to a file or a stream, whole or in chunks."""

import io
import os
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Protocol, TextIO

from simplextune.app.tables import writers
from simplextune.app.tables.table import FileInfo, Table
from simplextune.app.tables.xlsx_output.options import Choices, SheetOptions, Tints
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
    if suffix not in _WORKBOOKS:
        return
    # These import openpyxl, which is slow.
    from simplextune.app.tables.xlsx_output.copied import CopiedWorkbook
    from simplextune.app.tables.xlsx_output.source import damage_explained
    from simplextune.app.tables.xlsx_output.values import check_lengths, check_row_count

    if _can_copy(origin):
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
        `as_text` and `choices` apply only to the added columns.
    """
    return _opened(target, verbatim, SheetOptions(as_text, choices or {}, copy=copy))


def write_table(table: Table, target: StrPath | TextIO, *, verbatim: bool = False) -> None:
    """Write one table, as `table_writer` does."""
    with table_writer(target, verbatim=verbatim) as write:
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


def _can_copy(origin: FileInfo) -> bool:
    return origin.workbook is not None and bool(origin.header_rows)


@contextmanager
def _opened(target: StrPath | TextIO, verbatim: bool, options: SheetOptions) -> Iterator[Write]:
    if not isinstance(target, str | os.PathLike):
        with writers.to_stream(target, verbatim) as add:
            yield _without_tints(add)
        return
    check_output(target, force=True)
    suffix = Path(target).suffix.lower()
    with atomic_file(target) as draft:
        if suffix in _WORKBOOKS:
            with _to_workbook(draft, suffix, options) as write:
                yield write
        else:
            with _to_plain_file(draft, suffix, verbatim) as add:
                yield _without_tints(add)


def _without_tints(add: Callable[[Table], None]) -> Write:
    return lambda table, tints=None: add(table)


def _to_plain_file(path: Path, suffix: str, verbatim: bool) -> AbstractContextManager[writers.Add]:
    if suffix in (".csv", ".tsv"):
        return writers.to_delimited(path, tabs=suffix == ".tsv", verbatim=verbatim)
    if suffix == ".parquet":
        from simplextune.app.tables.parquet_output import to_parquet

        return to_parquet(path)
    return writers.to_json(path, lines=suffix != ".json")


@contextmanager
def _to_workbook(path: Path, suffix: str, options: SheetOptions) -> Iterator[Write]:
    from simplextune.app.tables.xlsx_output.copied import CopiedWorkbook
    from simplextune.app.tables.xlsx_output.new import NewWorkbook
    from simplextune.app.tables.xlsx_output.source import damage_explained

    book: NewWorkbook | CopiedWorkbook | None = None
    with tempfile.TemporaryFile(dir=path.parent) as spool:

        def write(table: Table, tints: Tints | None = None) -> None:
            nonlocal book
            if book is None and options.copy and _can_copy(table.origin):
                with damage_explained(table.origin):
                    book = CopiedWorkbook(table, options, spool, suffix)
            book = book or NewWorkbook(table, options, spool)
            book.add(table, tints or {})

        yield write
        book = book or NewWorkbook(Table(FileInfo(""), [], [], [], []), options, spool)
        book.save(path, with_macros=suffix == ".xlsm")
