"""Writing Parquet, one chunk at a time."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from simplextune.app.tables.cells import Cell, spell
from simplextune.app.tables.table import Table
from simplextune.app.tables.writers import Add
from simplextune.errors import OutputError


@contextmanager
def to_parquet(path: Path) -> Iterator[Add]:
    """Buffer the chunks on disk, because a column's type is known only after its last cell."""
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
