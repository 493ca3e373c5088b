"""From tables to a file or a stream, whole or in chunks."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TextIO

from simplextune.errors import OutputError
from simplextune.files import StrPath, atomic_file, check_writable, expand
from simplextune.tables import writers
from simplextune.tables.table import Table

_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".ndjson", ".json", ".parquet")


def check_output(path: StrPath, *, inputs: Iterable[StrPath] = (), force: bool = False) -> None:
    """Before any work: refuse an unknown format, an input, and without `force` an existing file."""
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


@contextmanager
def table_writer(
    target: StrPath | TextIO, *, verbatim: bool = False, as_text: Collection[str] = ()
) -> Iterator[writers.Add]:
    """Yield a function that appends a table's rows. Every table has the same columns.

    A path gets the format of its extension, and appears only if the block succeeds. A stream gets
    CSV. With `verbatim`, no apostrophe guards the CSV cells that look like formulas. In xlsx
    the columns `as_text` are formatted as text, so that a 01 typed there does not become 1.
    """
    if isinstance(target, str | os.PathLike):
        check_output(target, force=True)
        suffix = Path(target).suffix.lower()
        with atomic_file(target) as draft, _writer(draft, suffix, verbatim, as_text) as add:
            yield add
    else:
        with writers.to_stream(target, verbatim) as add:
            yield add


def write_table(table: Table, target: StrPath | TextIO, *, verbatim: bool = False) -> None:
    """Write one table, as `table_writer` does."""
    with table_writer(target, verbatim=verbatim) as add:
        add(table)


def _writer(
    path: Path, suffix: str, verbatim: bool, as_text: Collection[str]
) -> AbstractContextManager[writers.Add]:
    if suffix in (".csv", ".tsv"):
        return writers.to_delimited(path, tabs=suffix == ".tsv", verbatim=verbatim)
    if suffix == ".xlsx":
        return writers.to_workbook(path, as_text)
    if suffix == ".parquet":
        return writers.to_parquet(path)
    return writers.to_json(path, lines=suffix != ".json")
