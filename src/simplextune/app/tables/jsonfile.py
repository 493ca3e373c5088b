"""Reading JSON and JSON Lines files."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from simplextune.app.tables.cells import quote
from simplextune.app.tables.json_layouts import (
    column_name,
    flatten_task,
    records_of,
    submitted_annotations,
)
from simplextune.app.tables.limits import MAX_JSON_BYTES, MAX_LINE_CHARACTERS
from simplextune.app.tables.table import FileInfo, ReadOptions, Record, RowStream
from simplextune.app.tables.textfile import TextFile
from simplextune.errors import InputError, notify


def read_json(file: TextFile, lines_expected: bool, options: ReadOptions) -> RowStream:
    """Read either form of JSON, since each is often saved under the other's extension."""
    is_too_large = file.path.stat().st_size > MAX_JSON_BYTES
    if is_too_large and not _is_json_lines(file.start(MAX_LINE_CHARACTERS).splitlines(), False):
        raise InputError(
            f"{file.name} is larger than {MAX_JSON_BYTES // 10**6:,} MB, which is the limit for "
            "JSON. Save it as JSON Lines, which has none."
        )
    if _is_json_lines(_lines(file), lines_expected):
        n_rows = sum(not line.isspace() for line in _lines(file))
        origin = FileInfo(file.name, rows=n_rows, format="jsonl")
        return _rows(origin, lambda: _json_lines(file), options)
    document = _parse("".join(_lines(file)), file.name, first_line=1)
    objects = records_of(document, file.name, options.expected_columns)
    origin = FileInfo(file.name, unit="record", rows=len(objects), format="json")
    return _rows(origin, lambda: enumerate(objects, start=1), options)


def _is_json_lines(lines: Iterable[str], expected: bool) -> bool:
    """Whether there is an object on each line. A file of blank lines counts as one with no rows."""
    first = list(islice(filter(None, map(str.strip, lines)), 2))
    if len(first) == 2 and first[0].startswith("{") and first[0].endswith("}"):
        return True
    return not first or (expected and not first[0].startswith("[") and first[0] != "{")


def _lines(file: TextFile) -> Iterator[str]:
    return file.lines(longest=MAX_JSON_BYTES)


def _json_lines(file: TextFile) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(_lines(file), start=1):
        if line.strip():
            yield number, _parse(line.rstrip(), file.name, number)


def _parse(text: str, name: str, first_line: int) -> Any:
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{name}, line {first_line + error.lineno - 1} is not valid JSON at character "
            f"{error.colno}: {_cause(error)}. Mend it there, or export the file again."
        ) from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{name} holds JSON that is too deep or too large: {error}.") from error


def _cause(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos : error.pos + 2]
    if after.startswith(("//", "/*", "#")):
        return "JSON cannot have comments"
    if after == "," or (before.endswith(",") and after.startswith(("]", "}"))):
        return "a comma follows the last item"
    # From Python 3.13 on, the parser names a trailing comma itself.
    return "a comma follows the last item" if "trailing comma" in error.msg else error.msg


def _rows(
    origin: FileInfo, objects: Callable[[], Iterator[tuple[int, Any]]], options: ReadOptions
) -> RowStream:
    keys: dict[Any, None] = {}
    annotated_twice = []
    for number, record in objects():
        if not isinstance(record, dict):
            raise InputError(
                f"{origin.where(number)} is {quote(record)}, not an object. "
                'Each row should be like {"text": "...", "label": "..."}.'
            )
        if len(submitted_annotations(record)) > 1:
            annotated_twice.append(number)
        record = flatten_task(record)
        keys.update(dict.fromkeys(record))
        origin.check_width(len(keys))
        origin.check_cells(number, record.values())
        options.check_size(origin, origin.rows * len(keys))
    if not keys:
        raise InputError(f"{origin.name} is empty. It needs an object for each text.")
    if annotated_twice:
        notify(
            f"{origin.where(*annotated_twice)}: several annotations of one text. Read the one "
            "marked as ground truth, or else the last."
        )

    def records() -> Iterator[Record]:
        for number, record in objects():
            yield number, list(map(flatten_task(record).get, keys))

    return RowStream(origin, [column_name(key, keys) for key in keys], records)
