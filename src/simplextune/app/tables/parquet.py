"""Reading and writing Parquet files, one chunk at a time."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from simplextune.app.tables import limits
from simplextune.app.tables.cells import Cell, spell
from simplextune.app.tables.table import FileInfo, ReadOptions, Record, Table, unique_names
from simplextune.errors import InputError, OutputError

_BATCH_ROWS = 256


def read_parquet(path: Path, name: str, options: ReadOptions) -> Table:
    with _opened(path, name) as file:
        schema, n_rows = file.schema_arrow, file.metadata.num_rows
        sizes = [file.metadata.row_group(i).total_byte_size for i in range(file.num_row_groups)]
    limits.ROW_GROUP_MB.check(max(sizes, default=0) / 10**6, name)
    limits.COLUMNS.check(len(schema), name)
    types = dict(zip(unique_names(schema.names), schema.types, strict=True))
    origin = FileInfo(name, unit="row", rows=n_rows, arrow_types=types, format="parquet")
    options.check_size(origin, n_rows * len(schema))

    def records() -> Iterator[Record]:
        with _opened(path, name) as file:
            batches = file.iter_batches(batch_size=_BATCH_ROWS, use_threads=False)
            columns = ([column.to_pylist() for column in batch.columns] for batch in batches)
            yield from enumerate((list(row) for x in columns for row in zip(*x, strict=True)), 1)

    for record in records():  # This finds damage and oversized cells before work starts.
        origin.check_cells(*record)
    return Table.of(replace(origin, records=records), schema.names)


@contextmanager
def _opened(path: Path, name: str) -> Iterator[Any]:
    try:
        with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            yield file
    except (InputError, MemoryError):
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"{name} is damaged, or is not a Parquet file ({error}). Export it again."
        ) from error


@contextmanager
def to_parquet(path: Path) -> Iterator[Callable[..., None]]:
    """Buffer the chunks on disk, because a column's type is known only after its last cell."""
    parts: list[Path] = []
    types: dict[str, Any] = {}
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:

        def add(table: Table, tints: object = None) -> None:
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
