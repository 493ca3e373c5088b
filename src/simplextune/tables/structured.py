"""Reading the formats that name their own columns: JSON, JSON Lines and Parquet."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from simplextune.errors import InputError, listing, notify
from simplextune.tables.cells import quote
from simplextune.tables.limits import MAX_JSON_BYTES, MAX_UNPACKED_BYTES
from simplextune.tables.table import FileInfo, Record, RowStream, unique_names
from simplextune.tables.textfile import TextFile


def read_json(file: TextFile, lines_expected: bool) -> RowStream:
    """Read either form of JSON, since each is often saved under the other's extension."""
    first = list(islice(filter(str.strip, _lines(file)), 2))
    if not first:
        raise InputError(f"{file.name} is empty. It needs an object for each text.")
    starts = [line.lstrip()[0] for line in first]
    one_a_line = starts[0] == "{" and first[0].rstrip().endswith("}")
    if (one_a_line and len(first) > 1) or (lines_expected and starts[0] != "["):
        return _objects(FileInfo(file.name, format="jsonl"), lambda: _json_lines(file))
    if file.path.stat().st_size > MAX_JSON_BYTES:
        raise InputError(
            f"{file.name} is larger than {MAX_JSON_BYTES // 10**6:,} MB, which is the limit for "
            "JSON. Save it as JSON Lines, which has none."
        )
    objects = _unwrap(_parse("".join(_lines(file)), file.name, first_line=1), file.name)
    return _objects(
        FileInfo(file.name, unit="record", format="json"), lambda: enumerate(objects, start=1)
    )


def _lines(file: TextFile) -> Iterator[str]:
    """The file's lines, with comments and code fences made blank."""
    for line in file.lines(longest=MAX_JSON_BYTES):
        yield "\n" if line.lstrip().startswith(("//", "```")) else line


def _json_lines(file: TextFile) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(_lines(file), start=1):
        if line.strip():
            yield number, _parse(line.rstrip().removesuffix(","), file.name, number)


def _parse(text: str, name: str, first_line: int) -> Any:
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        after_comma = text[: error.pos].rstrip().endswith(",")
        closes = text[error.pos : error.pos + 1] in ("]", "}")
        cause = "a comma follows the last item" if after_comma and closes else error.msg
        raise InputError(
            f"{name}, line {first_line + error.lineno - 1} is not valid JSON at character "
            f"{error.colno}: {cause}. Mend it there, or export the file again."
        ) from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{name} holds JSON that is too deep or too large: {error}.") from error


def _unwrap(document: Any, name: str) -> list[Any]:
    """The records of a document: a list, the one list in an object, or an object of columns."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    values = list(document.values())
    lists = [k for k, v in document.items() if isinstance(v, list) and v and type(v[0]) is dict]
    if len(lists) > 1:
        raise InputError(f"{name} holds several lists: {listing(lists)}. Save one on its own.")
    if lists:
        notify(f"Read the list {quote(lists[0])} of {name}.")
        return document[lists[0]]
    if values and all(isinstance(v, list) and len(v) == len(values[0]) for v in values):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if values and all(isinstance(v, dict) and v.keys() == values[0].keys() for v in values):
        if not all(key.isdigit() for key in values[0]):
            return values
        return [{key: column[row] for key, column in document.items()} for row in values[0]]
    return [document]


def _objects(origin: FileInfo, objects: Callable[[], Iterator[tuple[int, Any]]]) -> RowStream:
    keys: dict[str, None] = {}
    rows = 0
    for number, record in objects():
        if not isinstance(record, dict):
            raise InputError(
                f"{origin.where(number)} is {quote(record)}, not an object. "
                'Each row should be like {"text": "...", "label": "..."}.'
            )
        keys.update(dict.fromkeys(record))
        origin.check_width(len(keys))
        rows += 1
    if not keys:
        raise InputError(f"{origin.name} is empty. It needs an object for each text.")

    def records() -> Iterator[Record]:
        return ((number, [record.get(key) for key in keys]) for number, record in objects())

    return RowStream(replace(origin, rows=rows), list(keys), records)


def read_parquet(path: Path, name: str) -> RowStream:
    with _parquet(path, name) as file:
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

    def rows() -> Iterator[list[Any]]:
        with _parquet(path, name) as file:
            for batch in file.iter_batches(batch_size=256, use_threads=False):
                yield from map(list, zip(*(c.to_pylist() for c in batch.columns), strict=True))

    return RowStream(origin, schema.names, lambda: enumerate(rows(), start=1))


@contextmanager
def _parquet(path: Path, name: str) -> Iterator[Any]:
    try:
        with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"{name} is damaged, or is not a Parquet file ({error}). Export it again."
        ) from error
