"""Writers of CSV, JSON and Parquet: context managers that yield a function to add a chunk."""

import codecs
import csv
import io
import json
import math
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.parquet as pq

from simplextune.errors import OutputError
from simplextune.tables.cells import Cell, guard, spell
from simplextune.tables.table import Table

Add = Callable[[Table], None]


def delimited_text(table: Table, delimiter: str, ending: str, header: bool, verbatim: bool) -> str:
    def show(cell: Cell) -> str:
        text = spell(cell)
        if isinstance(cell, float):
            # A spreadsheet that separates with semicolons reads 0.953 as a date or as 953.
            return text.replace(".", ",") if delimiter == ";" else text
        return text if verbatim else guard(text)

    def line(row: list[Cell]) -> str:
        # The writer quotes both kinds of line break only if its own lines end in both.
        buffer = io.StringIO()
        csv.writer(buffer, delimiter=delimiter, lineterminator="\r\n").writerow(map(show, row))
        return buffer.getvalue()[:-2] + ending

    text = "".join(map(line, [table.header, *table.rows] if header else table.rows))
    return text.encode(errors="replace").decode()  # JSON can hold half of an emoji; UTF-8 cannot.


@contextmanager
def to_stream(stream: TextIO, verbatim: bool) -> Iterator[Add]:
    started = False

    def add(table: Table) -> None:
        nonlocal started
        stream.write(delimited_text(table, ",", "\n", not started, verbatim))
        started = True

    yield add
    stream.flush()


@contextmanager
def to_delimited(path: Path, tabs: bool, verbatim: bool) -> Iterator[Add]:
    is_ascii = True
    with tempfile.TemporaryFile(dir=path.parent) as body:

        def add(table: Table) -> None:
            nonlocal is_ascii
            delimiter = "\t" if tabs else ";" if table.origin.delimiter == ";" else ","
            text = delimited_text(table, delimiter, "\r\n", body.tell() == 0, verbatim)
            is_ascii = is_ascii and text.isascii()
            body.write(text.encode())

        yield add
        body.seek(0)
        with path.open("wb") as file:
            if not is_ascii:  # Excel garbles UTF-8 that has no mark, and some scripts trip on one.
                file.write(codecs.BOM_UTF8)
            shutil.copyfileobj(body, file)


@contextmanager
def to_json(path: Path, lines: bool) -> Iterator[Add]:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        separator = "[\n"

        def add(table: Table) -> None:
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


@contextmanager
def to_parquet(path: Path) -> Iterator[Add]:
    """A column's type is known only after its last cell, so the chunks wait on the disk."""
    parts: list[Path] = []
    types: dict[str, Any] = {}
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:

        def add(table: Table) -> None:
            arrays = {}
            for position, name in enumerate(table.columns):
                cells = [row[position] for row in table.rows]
                arrays[name] = _array(cells, table.origin.arrow_types.get(name))
                types[name] = _common_type(types.get(name, pa.null()), arrays[name].type)
            parts.append(Path(folder, str(len(parts))))
            chunk = pa.table(arrays)
            with pa.ipc.new_file(str(parts[-1]), chunk.schema) as file:
                file.write_table(chunk)

        yield add
        try:
            _join_parts(parts, types, path)
        except pa.ArrowException as error:
            raise OutputError(
                f"Parquet cannot hold these values ({error}). Write to a .jsonl file."
            ) from error


def _join_parts(parts: list[Path], types: dict[str, Any], path: Path) -> None:
    with pq.ParquetWriter(path, pa.schema(types)) as writer:
        for part in parts:
            with pa.OSFile(str(part)) as file:
                chunk = pa.ipc.open_file(file).read_all()
            arrays = [_as_type(chunk[name], kind) for name, kind in types.items()]
            writer.write_table(pa.table(arrays, schema=writer.schema))


def _array(cells: list[Cell], kind: Any) -> Any:
    try:
        return pa.array(cells, kind)
    except (pa.ArrowException, OverflowError, UnicodeError):
        return _strings(cells)


def _strings(cells: list[Cell]) -> Any:
    encoded = [None if cell is None else spell(cell).encode(errors="replace") for cell in cells]
    return pa.array(encoded, pa.string())


def _common_type(first: Any, second: Any) -> Any:
    schemas = [pa.schema({"column": first}), pa.schema({"column": second})]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.string()


def _as_type(column: Any, kind: Any) -> Any:
    if column.type == kind:
        return column
    cells = column.to_pylist()
    return _strings(cells) if kind == pa.string() else pa.array(cells, kind)
