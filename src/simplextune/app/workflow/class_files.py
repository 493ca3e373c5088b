"""Lists of classes, and descriptions of them, from a file or from the command line."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from simplextune.app.tables import Table, read_table
from simplextune.app.tables.cells import Cell, clean, quote
from simplextune.app.tables.limits import MAX_CLASSES
from simplextune.app.tables.names import LABEL_NAMES, name_key
from simplextune.app.tables.textfile import TextFile
from simplextune.app.workflow.labels import label_key
from simplextune.errors import InputError, collect_notices, listing, notify
from simplextune.store.files import StrPath, expand

_HEADER_NAMES = {"name", "names", "code", "codes", "classes", "classname", "labelname"}.union(
    *LABEL_NAMES[:2]
)
_FILE_NAME = re.compile(r"\.(csv|tsv|txt|md|xlsx?|ods|jsonl?|parquet)$", re.IGNORECASE)
_BULLET = re.compile(r"^[-*•]\s+")


def parse_classes(value: str) -> dict[str, str]:
    """Each class and its description, or "", from a list such as "a, b, c" or from a file.

    In a list that has semicolons or bars, those separate the classes, and a name may hold a comma.
    """
    is_file = bool(_FILE_NAME.search(value))
    with suppress(OSError, ValueError, RuntimeError):  # A long list is no valid path.
        is_file = is_file or expand(value).is_file()
    if is_file:
        return _distinct(_read_classes(expand(value), value), value)
    names = re.split("[|;\n]" if re.search("[|;]", value) else "[,\n]", value)
    return _distinct([(name, "") for name in names], "--classes")


def read_descriptions(path: StrPath, classes: Sequence[str]) -> dict[str, str]:
    """The descriptions of these classes, from a table of two columns or from a JSON object."""
    table, known = read_table(path), {label_key(name): name for name in classes}
    is_class = [label_key(name) in known for name in table.header]
    if _is_object(table) and any(is_class):
        pairs = list(zip(table.header, table.rows[0], strict=True))
    elif len(table.columns) == 2:
        rows = [table.header, *table.rows] if is_class[0] else table.rows
        pairs = [(label, phrase) for label, phrase in rows]
    else:
        raise InputError(
            f"{table.name} needs two columns: each label, and its description. "
            f"{table.list_columns()}"
        )
    keyed = [(label_key(label), clean(phrase)) for label, phrase in pairs]
    found = {known[key]: phrase for key, phrase in keyed if key in known and phrase}
    if not found:
        raise InputError(
            f"{table.name} describes none of the labels, which are: {listing(classes)}. "
            "Put a label first in each row, and its description second."
        )
    if spare := [quote(label) for label, _ in pairs if label_key(label) not in known]:
        notify(f"{table.name} describes labels that no row has: {listing(spare)}.")
    return found


def _read_classes(path: Path, name: str) -> Sequence[Sequence[Cell]]:
    """Rows of a class and, if there is one, its description."""
    if not path.is_file():
        raise InputError(f"There is no file {name}. Check its name and folder.")
    if path.suffix.lower() in (".txt", ".md", ""):
        lines = (_BULLET.sub("", clean(line)) for line in _lines(path, name))
        return [re.split(r":\s|\t", line, maxsplit=1) for line in lines]
    if path.suffix.lower() == ".json":
        with suppress(ValueError, RecursionError):  # `read_table` names the faulty line.
            value = json.loads("".join(_lines(path, name)))
            if isinstance(value, list) and all(isinstance(x, str | int) for x in value):
                return [[label] for label in value]
    with collect_notices():  # Drop notices about the header, since the file may have none.
        table = read_table(name)
        has_header = name_key(table.header[0]) in _HEADER_NAMES
        if not has_header and table.origin.header_rows[:1] > (1,):
            table = read_table(name, header_row=1)
    if _is_object(table) and not has_header:
        return list(zip(table.header, table.rows[0], strict=True))
    if len(table.columns) > 2:
        raise InputError(
            f"{name} needs a column of classes, and may have a second with their descriptions. "
            f"{table.list_columns()}"
        )
    return table.rows if has_header or not table.origin.header_rows else [table.header, *table.rows]


def _lines(path: Path, name: str) -> list[str]:
    try:
        return list(TextFile.open(path, name, None).lines())
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}.") from error


def _is_object(table: Table) -> bool:
    """Whether the file is one JSON object, which is read as a table of one row."""
    return table.origin.format in ("json", "jsonl") and len(table) == 1


def _distinct(rows: Sequence[Sequence[Cell]], source: str) -> dict[str, str]:
    classes: dict[str, str] = {}
    seen: dict[str, str] = {}
    for label, *description in rows:
        if name := " ".join(clean(label).split()):
            name = seen.setdefault(label_key(name), name)
            classes[name] = classes.get(name) or "".join(map(clean, description))
    if not classes:
        raise InputError(f'{source} names no class. List them, as in "billing, bug, shipping".')
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{source} names {len(classes):,} classes, and the limit is {MAX_CLASSES:,}."
        )
    return classes
