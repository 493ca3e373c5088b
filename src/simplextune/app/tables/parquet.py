"""Reading Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from simplextune.app.tables.limits import MAX_CELL_CHARACTERS, MAX_UNPACKED_BYTES
from simplextune.app.tables.table import FileInfo, ReadOptions, RowStream, unique_names
from simplextune.errors import InputError

_BATCH_ROWS = 256


def read_parquet(path: Path, name: str, options: ReadOptions) -> RowStream:
    with _opened(path, name) as file:
        schema, n_rows = file.schema_arrow, file.metadata.num_rows
        sizes = [file.metadata.row_group(i).total_byte_size for i in range(file.num_row_groups)]
    if max(sizes, default=0) > MAX_UNPACKED_BYTES:
        raise InputError(
            f"A row group of {name} unpacks to more than {MAX_UNPACKED_BYTES // 10**6:,} MB, "
            "which is the limit. Write the file again with a smaller row_group_size."
        )
    FileInfo(name).check_width(len(schema))
    types = dict(zip(unique_names(schema.names), schema.types, strict=True))
    origin = FileInfo(name, unit="row", rows=n_rows, arrow_types=types, format="parquet")
    options.check_size(origin, n_rows * len(schema))

    def batches() -> Iterator[Any]:
        with _opened(path, name) as file:
            yield from file.iter_batches(batch_size=_BATCH_ROWS, use_threads=False)

    def rows() -> Iterator[list[Any]]:
        with _arrow_errors(name):
            for batch in batches():
                yield from map(list, zip(*(c.to_pylist() for c in batch.columns), strict=True))

    # A first pass finds damage and oversized cells before work starts on the file.
    first = 1
    for batch in batches():
        for column in batch.columns:
            if column.nbytes > MAX_CELL_CHARACTERS:
                with _arrow_errors(name):
                    cells = column.to_pylist()
                for number, cell in enumerate(cells, start=first):
                    origin.check_cells(number, [cell])
        first += len(batch)
    return RowStream(origin, schema.names, lambda: enumerate(rows(), start=1))


@contextmanager
def _opened(path: Path, name: str) -> Iterator[Any]:
    with _arrow_errors(name), pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        yield file


@contextmanager
def _arrow_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"{name} is damaged, or is not a Parquet file ({error}). Export it again."
        ) from error
