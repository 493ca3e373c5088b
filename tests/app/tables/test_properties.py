"""What holds of any file. The standard library, openpyxl and pyarrow are the other side."""

import csv
import json
import warnings
from contextlib import suppress
from datetime import datetime

import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from simplextune.app.parsing.columns import texts
from simplextune.app.parsing.label_cells import join_labels
from simplextune.app.parsing.labels import read_labels
from simplextune.app.tables import read_chunks, read_table, table_writer, write_table
from simplextune.app.tables.cells import guard
from simplextune.errors import InputError
from simplextune.tasks import LabelSets

pytestmark = pytest.mark.filterwarnings("ignore::simplextune.errors.SimplextuneWarning")

HEADER = ["id", "text", "label"]
AWKWARD = "ab07 ,;|\t\n\r\"'\\=+-@é“”"


def rows_of(cells):
    pairs = st.lists(st.tuples(cells, cells), min_size=1, max_size=6)
    return pairs.map(lambda rows: [[f"0{i}", *row] for i, row in enumerate(rows)])


ROWS = rows_of(st.text(AWKWARD + "日😀", max_size=12))
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text()
VALUES = st.recursive(SCALARS, lambda x: st.lists(x) | st.dictionaries(st.text(), x), max_leaves=4)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


def as_json(folder, rows):
    (folder / "in.json").write_text(json.dumps([dict(zip(HEADER, r, strict=True)) for r in rows]))
    return folder / "in.json"


def copy(source, target):
    with table_writer(target) as add:
        for chunk in read_chunks(source, rows=2):
            add(chunk)
    return target


def save_csv(path, rows, encoding="utf-8", **dialect):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **dialect).writerows(map(guard, row) for row in rows)
    return path


@settings(max_examples=100)
@given(
    rows=ROWS,
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    above=st.sampled_from([[], [["March"]], [["March", "", ""], []]]),
)
def test_any_standard_csv_is_read_exactly(folder, rows, delimiter, quoting, encoding, above):
    lines = [*above, HEADER, *rows]
    path = save_csv(folder / "t.csv", lines, encoding, delimiter=delimiter, quoting=quoting)
    assert read_table(path).rows == rows


@given(rows=rows_of(st.text(AWKWARD + "€ü", max_size=12)))
def test_any_windows_1252_csv_is_read_exactly(folder, rows):
    # A few stray bytes fit several code pages. Detection is tested on real words.
    path = save_csv(folder / "t.csv", [HEADER, *rows], "cp1252")
    assert read_table(path, encoding="cp1252").rows == rows


@settings(max_examples=150)
@given(typed=st.lists(st.text("ab ,\"'“”", max_size=8), min_size=1, max_size=6))
@example(typed=['"', " ", '"'])
def test_no_line_of_a_carelessly_quoted_file_is_lost_in_silence(folder, typed):
    path = folder / "t.csv"
    lines = (f"{i},{text},x\n" for i, text in enumerate(typed))
    path.write_text("id,text,label\n" + "".join(lines), encoding="utf-8")
    with warnings.catch_warnings(record=True, action="always") as notices:
        try:
            ids = read_table(path).column("id")
        except InputError as error:
            assert ", line " in str(error)
            return
    joined = any("joins several lines" in str(notice.message) for notice in notices)
    assert joined or ids == [str(i) for i in range(len(typed))]


@settings(max_examples=150)
@given(
    content=st.binary(max_size=60) | st.text(AWKWARD + "{}[]:", max_size=60).map(str.encode),
    start=st.sampled_from([b"", b"text,label\n", b'[{"a": ', b"PK\x03\x04", b"PAR1"]),
    suffix=st.sampled_from(["csv", "json", "jsonl", "xlsx"]),
)
def test_any_bytes_give_a_rectangular_table_or_a_message(folder, content, start, suffix):
    (folder / f"t.{suffix}").write_bytes(start + content)
    with suppress(InputError):
        table = read_table(folder / f"t.{suffix}")
        assert all(len(row) == len(set(table.columns)) for row in table.rows)
        assert len(table) == table.origin.rows


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "jsonl", "json", "parquet"])
@settings(max_examples=20)
@given(rows=ROWS)
@example(rows=[["00", "", " "]])
def test_any_cells_survive_writing_in_chunks(folder, suffix, rows):
    table = read_table(copy(as_json(folder, rows), folder / f"out.{suffix}"))
    assert table.columns == HEADER
    assert [[cell or "" for cell in row] for row in table.rows] == rows


@given(rows=ROWS)
def test_guarded_csv_holds_no_formula_and_gives_the_same_texts(folder, rows):
    source = as_json(folder, rows)
    path = copy(source, folder / "out.csv")
    with path.open(encoding="utf-8-sig", newline="") as file:
        cells = [cell.strip() for row in csv.reader(file) for cell in row]
    assert not any(cell.startswith(("=", "@", "+a", "-a")) for cell in cells)
    assert texts(read_table(path), ["text"]) == texts(read_table(source), ["text"])


@given(rows=rows_of(VALUES))
def test_any_json_values_come_back_as_they_were(folder, rows):
    lines = copy(as_json(folder, rows), folder / "out.jsonl").read_bytes().splitlines()
    assert [list(json.loads(line).values()) for line in lines] == rows


@given(rows=rows_of(SCALARS))
def test_any_mix_of_types_keeps_its_rows_in_parquet(folder, rows):
    write_table(read_table(as_json(folder, rows)), folder / "out.parquet")
    saved = pq.read_table(folder / "out.parquet").to_pydict()
    assert saved["id"] == [row[0] for row in rows]
    assert [cell is None for cell in saved["text"]] == [row[1] is None for row in rows]


MOMENTS = st.datetimes(datetime(1950, 1, 1), datetime(2100, 1, 1))


@settings(max_examples=15)
@given(
    rows=rows_of(st.integers(-(10**14), 10**14) | MOMENTS.map(lambda x: x.replace(microsecond=0)))
)
def test_a_workbooks_numbers_and_dates_keep_their_types(folder, rows):
    book = Workbook()
    for row in [HEADER, *rows]:
        book.active.append(row)
    book.save(folder / "in.xlsx")
    assert read_table(copy(folder / "in.xlsx", folder / "out.xlsx")).rows == rows


@given(
    sets=st.lists(st.lists(st.sampled_from(["a", "b c", "d, e", "007"]), unique=True), min_size=1)
)
def test_any_label_sets_read_back_from_their_cells(folder, sets):
    table = read_table(as_json(folder, [["0", "text", join_labels(each)] for each in sets]))
    assert (
        read_labels(table, ["label"], LabelSets, {x: x for x in ["a", "b c", "d, e", "007"]})
        == sets
    )
