"""Writers of CSV and JSON: context managers that yield a function to add a chunk."""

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
from typing import TextIO

from simplextune.app.tables.cells import Cell, guard, spell
from simplextune.app.tables.table import Table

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
            if not is_ascii:  # Excel needs a BOM to read UTF-8, but some scripts fail on one.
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
