"""Reading JSON and JSON Lines, with pandas' layouts and Label Studio's tasks."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from simplextune.app.tables import limits
from simplextune.app.tables.cells import quote, spell
from simplextune.app.tables.names import name_key, usual_names
from simplextune.app.tables.table import FileInfo, ReadOptions, Record, Table, unique_names
from simplextune.app.tables.textfile import TextFile
from simplextune.errors import InputError, listing, notify


def read_json(file: TextFile, lines_expected: bool, options: ReadOptions) -> Table:
    """Read either form of JSON, since each is often saved under the other's extension."""
    is_large = file.path.stat().st_size > limits.JSON_MB.most * 10**6
    if is_large and not _is_json_lines(file.start(limits.LINE_CHARACTERS.most).splitlines(), False):
        raise limits.JSON_MB.error(file.name)
    if _is_json_lines(_lines(file), lines_expected):
        n_rows = sum(not line.isspace() for line in _lines(file))
        origin = FileInfo(file.name, rows=n_rows, format="jsonl")
        return _rows(origin, lambda: _json_lines(file), options)
    document = parse_json("".join(_lines(file)), file.name)
    objects = _records_of(document, file.name, options.expected_columns)
    origin = FileInfo(file.name, unit="record", rows=len(objects), format="json")
    return _rows(origin, lambda: enumerate(objects, start=1), options)


def _is_json_lines(lines: Iterable[str], expected: bool) -> bool:
    """Whether there is an object on each line. A file of blank lines counts as one with no rows."""
    first = list(islice(filter(None, map(str.strip, lines)), 2))
    if len(first) == 2 and first[0].startswith("{") and first[0].endswith("}"):
        return True
    return not first or (expected and not first[0].startswith("[") and first[0] != "{")


def _lines(file: TextFile) -> Iterator[str]:
    return file.lines(longest=limits.JSON_MB.most * 10**6)


def _json_lines(file: TextFile) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(_lines(file), start=1):
        if line.strip():
            yield number, parse_json(line.rstrip(), file.name, number)


def parse_json(text: str, name: str, first_line: int = 1, decimals: type = float) -> Any:
    """The value, or an error that names the line and the cause."""
    try:
        return json.loads(text, strict=False, parse_float=decimals)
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
    is_trailing = after == "," or (before.endswith(",") and after.startswith(("]", "}")))
    if is_trailing or "trailing comma" in error.msg:  # as Python 3.13 and later say
        return "a comma follows the last item"
    return error.msg


def _rows(
    origin: FileInfo, objects: Callable[[], Iterator[tuple[int, Any]]], options: ReadOptions
) -> Table:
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
        record = _flatten_task(record)
        keys.update(dict.fromkeys(record))
        limits.COLUMNS.check(len(keys), origin.name)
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
            yield number, list(map(_flatten_task(record).get, keys))

    return Table.of(replace(origin, records=records), [_column_name(key, keys) for key in keys])


def _records_of(document: Any, name: str, expected: Collection[str]) -> list[Any]:
    """The rows of a document, each as an object from column names to cells."""
    if not isinstance(document, dict):
        rows = document if isinstance(document, list) else [document]
        return _from_arrays(rows, name, expected) if _all(rows, list) else rows
    if _is_split(document):
        is_series = "columns" not in document
        rows = [[cell] for cell in document["data"]] if is_series else document["data"]
        records = _named(rows, [document["name"]] if is_series else document["columns"])
        return _with_ids(records, document.get("index", range(len(records))))
    values = list(document.values())
    lists = [k for k, v in document.items() if isinstance(v, list) and v and type(v[0]) is dict]
    if len(lists) > 1:
        raise InputError(f"{name} holds several lists: {listing(lists)}. Save one on its own.")
    if lists:
        notify(f"Read the list {quote(lists[0])} of {name}.")
        return document[lists[0]]
    if _all(values, list) and len(set(map(len, values))) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if _all(values, dict):
        return _from_nested(document, expected)
    return [document]


def _all(values: Collection[Any], kind: type) -> bool:
    return bool(values) and all(isinstance(value, kind) for value in values)


def _is_split(document: dict[str, Any]) -> bool:
    """Whether this is `to_json(orient="split")` of a DataFrame or a Series."""
    data, index = document.get("data"), document.get("index", document.get("data"))
    if not (isinstance(data, list) and isinstance(index, list) and len(index) == len(data)):
        return False
    if document.keys() - {"index"} == {"name", "data"}:
        return not isinstance(document["name"], list) and dict not in map(type, data)
    return isinstance(document.get("columns"), list) and (not data or _all(data, list))


def _named(rows: list[list[Any]], header: list[Any]) -> list[dict[str, Any]]:
    width = max(map(len, rows), default=0)
    names = unique_names([*map(spell, header), *[""] * (width - len(header))])
    return [dict(zip(names, row, strict=False)) for row in rows]


def _from_arrays(rows: list[list[Any]], name: str, expected: Collection[str]) -> list[Any]:
    """A list of lists. pandas writes it with no header, and other tools with one."""
    if _all(rows[0], str) and (_count(rows[0], expected) or usual_names(rows[0]) >= 2):
        notify(f"{name} is a list of lists. The first is the header: {listing(rows[0])}.")
        return _named(rows[1:], rows[0])
    notify(f'{name} has no column names. They are called "column 1", "column 2" and so on.')
    return _named(rows, [])


def _from_nested(document: dict[str, dict[str, Any]], expected: Collection[str]) -> list[Any]:
    """An object of objects, which is either records by their ids or columns by their names."""
    inner = list(dict.fromkeys(key for value in document.values() for key in value))

    def likeness_to_names(keys: Collection[str]) -> tuple[int, ...]:
        return (
            not all(key.isdigit() for key in keys),
            _count(keys, expected),
            usual_names(list(keys)),
            not all(any(map(str.isdigit, key)) for key in keys),
            -len(keys),  # A table has more rows than columns.
        )

    is_rectangular = all(len(value) == len(inner) for value in document.values())
    if is_rectangular and likeness_to_names(document) > likeness_to_names(inner):
        records = [{name: cells[key] for name, cells in document.items()} for key in inner]
        return _with_ids(records, inner)
    return _with_ids(list(document.values()), document)


def _count(names: Iterable[str], expected: Collection[str]) -> int:
    return len(set(map(name_key, expected)).intersection(map(name_key, names))) if expected else 0


def _with_ids(records: list[dict[str, Any]], ids: Iterable[Any]) -> list[dict[str, Any]]:
    """Add the ids as a first column, unless they are 0, 1, 2... or repeat the "id" column."""
    pairs = list(zip(ids, records, strict=True))
    if all(spell(key) == str(position) for position, (key, _) in enumerate(pairs)):
        return records
    if all(spell(key) == spell(record.get("id")) for key, record in pairs):
        return records
    taken = set(map(name_key, {name for record in records for name in record}))
    column = "id"
    while name_key(column) in taken:
        column = f"record {column}"
    return [{column: key} | record for key, record in pairs]


def submitted_annotations(record: dict[str, Any]) -> list[dict[str, Any]]:
    """The annotations of a Label Studio task, less those where the annotator skipped it."""
    if not _is_task(record):
        return []
    annotations = (each for each in record["annotations"] if isinstance(each, dict))
    return [each for each in annotations if not each.get("was_cancelled")]


def _flatten_task(record: dict[str, Any]) -> dict[Any, Any]:
    """A Label Studio task with more keys: ("data", field) and ("answer", its `from_name`).

    Predictions and drafts are not labels, so they stay where they are. Any other record is
    returned as it is, and so is a task that we have written out with those columns.
    """
    if not _is_task(record) or record["data"].keys() <= record.keys():
        return record
    answers = {}
    annotations = submitted_annotations(record)
    chosen = [each for each in annotations if each.get("ground_truth")] or annotations
    results = chosen[-1].get("result") if chosen else None
    for result in results if isinstance(results, list) else []:
        match result:
            case {"value": {"start": _}}:
                pass  # It is about a span, and not the whole text.
            case {"from_name": str(name), "value": {"choices": answer} | {"rating": answer}}:
                answers[name] = answer
            case {"from_name": str(name), "value": {"number": answer}}:
                answers[name] = answer
            case {"from_name": str(name), "value": {"taxonomy": list(paths)}} if _all(paths, list):
                answers[name] = [" / ".join(map(spell, path)) for path in paths]
            case {"from_name": str(name), "type": "textarea", "value": {"text": list(lines)}}:
                answers[name] = "\n".join(map(spell, lines))
    parts = {"data": record["data"], "answer": answers}
    return {(part, name): x for part, cells in parts.items() for name, x in cells.items()} | record


def _column_name(key: Any, keys: Collection[Any]) -> str:
    """The column for a key. Where names clash, an answer wins, and then the user's data."""
    if isinstance(key, str):
        return f"task_{key}" if ("data", key) in keys or ("answer", key) in keys else key
    part, name = key
    return f"imported_{name}" if part == "data" and ("answer", name) in keys else name


def _is_task(record: dict[str, Any]) -> bool:
    return isinstance(record.get("data"), dict) and isinstance(record.get("annotations"), list)
