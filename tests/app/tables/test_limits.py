"""Past each limit a file is refused, quickly and in little memory."""

import json
import tracemalloc
import zipfile
from unittest.mock import Mock

import pandas as pd
import pytest
from openpyxl import Workbook

from simplextune.app.tables import limits, read_chunks, read_table, table_writer
from simplextune.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::simplextune.errors.SimplextuneWarning")

CELL, COLUMNS = limits.CELL_CHARACTERS.most, limits.COLUMNS.most


def save_as(frame, path):
    savers = {
        ".csv": frame.to_csv,
        ".xlsx": frame.to_excel,
        ".parquet": frame.to_parquet,
        ".json": lambda path: frame.to_json(path, orient="records", indent=1),
        ".jsonl": lambda path: frame.to_json(path, orient="records", lines=True),
    }
    savers[path.suffix](path)


def assert_refused_cheaply(path, message="which is the limit"):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            read_table(path)
        assert tracemalloc.get_traced_memory()[1] < 200_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("cell.csv", lambda: 'text,label\n"' + "a" * (CELL + 1) + '",b\n'),
        ("lines.csv", lambda: 'text,label\n"' + ("a" * 999 + "\n") * (CELL // 900) + '",b\n'),
        ("line.csv", lambda: "a" * (limits.LINE_CHARACTERS.most + 1)),
        ("wide.csv", lambda: ",".join(f"c{i}" for i in range(COLUMNS + 1))),
        pytest.param("widest.csv", lambda: "column name," * 1_000_000, marks=pytest.mark.slow),
        ("wide.jsonl", lambda: json.dumps(dict.fromkeys(range(COLUMNS + 1)))),
        ("cell.jsonl", lambda: json.dumps({"text": "a" * (CELL + 1)})),
    ],
)
def test_text_past_a_limit_is_refused(tmp_path, name, make):
    (tmp_path / name).write_text(make())
    assert_refused_cheaply(tmp_path / name)


def test_files_at_the_limits_are_read(read):
    assert len(read("text,label\n" + "a" * CELL + ",b\n").rows[0][0]) == CELL
    assert len(set(read(",".join(["same"] * COLUMNS)).columns)) == COLUMNS


def test_deep_json_is_refused(tmp_path):
    (tmp_path / "t.json").write_text("[" * 100_000)
    assert_refused_cheaply(tmp_path / "t.json", "too deep")


def test_workbook_is_refused_by_its_declared_size_and_never_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w") as archive:
        archive.writestr("xl/sharedStrings.xml", " ")
        archive.infolist()[0].file_size = 2 * 10**6 * limits.WORKBOOK_MB.most
    assert_refused_cheaply(tmp_path / "t.xlsx", "unpacks to more than 500 MB")


@pytest.mark.parametrize(
    ("limit", "name"),
    [
        (limits.CELLS_IN_MEMORY, "t.csv"),
        (limits.CELLS_IN_MEMORY, "t.xlsx"),
        (limits.ROW_GROUP_MB, "t.parquet"),
        (limits.JSON_MB, "t.json"),
    ],
)
def test_limits_on_a_whole_file_hold(tmp_path, monkeypatch, limit, name):
    frame, path = pd.DataFrame({"id": range(100), "text": "word"}), tmp_path / name
    save_as(frame, path)
    assert len(read_table(path)) == 100
    monkeypatch.setattr(limit, "most", 0)
    assert_refused_cheaply(path)


@pytest.mark.parametrize(
    ("name", "rows", "fault"),
    [("t.csv", "a,b\n", b"1,2,3\n"), ("t.jsonl", '{"a": 1, "b": 2}\n', b"{oops\n")],
)
def test_too_many_cells_are_refused_before_the_rest_is_parsed(read, monkeypatch, name, rows, fault):
    monkeypatch.setattr(limits.CELLS_IN_MEMORY, "most", 100)
    with pytest.raises(InputError, match="more than 100 cells"):
        read(rows.encode() * 60 + fault, name)


@pytest.mark.parametrize("row", ["a,b\n" + ",\n" * 9, '"a' + "\nb" * 9 + '",c\r\n'])
def test_empty_rows_and_line_breaks_do_not_count_as_cells(read, monkeypatch, row):
    monkeypatch.setattr(limits.CELLS_IN_MEMORY, "most", 100)
    assert len(read("text,label\n" + row * 50)) == 50


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_oversized_last_cell_is_refused_before_the_first_chunk(tmp_path, suffix):
    frame = pd.DataFrame({"text": ["short"] * 300 + ["a" * (CELL + 1)]})
    save_as(frame, tmp_path / f"t.{suffix}")
    with pytest.raises(InputError, match=r"30[12] has a cell of more than"):
        next(read_chunks(tmp_path / f"t.{suffix}", rows=1))


@pytest.mark.parametrize("step", ["read_delimited", "Table.whole"])
def test_running_out_of_memory_is_one_message(read, monkeypatch, step):
    monkeypatch.setattr(f"simplextune.app.tables.reading.{step}", Mock(side_effect=MemoryError))
    with pytest.raises(InputError, match=r"not enough memory to read t\.csv"):
        read("text\nhi\n")


def test_stray_cell_in_a_far_corner_of_a_sheet_costs_little(tmp_path):
    book = Workbook()
    book.active.append(["text", "label"])
    book.active.append(["hello", "a"])
    book.active["XFD20000"] = "stray"
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx").rows == [["hello", "a", None], [None, None, "stray"]]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_streaming_memory_does_not_grow_with_the_file(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("simplextune.app.tables.textfile._EXAMINED_BYTES", 100_000)

    def peak(rows):
        frame = pd.DataFrame({"id": range(rows), "text": [f"{i} word " * 200 for i in range(rows)]})
        save_as(frame, tmp_path / f"in.{suffix}")
        tracemalloc.start()
        try:
            with table_writer(tmp_path / f"out.{suffix}") as add:
                for chunk in read_chunks(tmp_path / f"in.{suffix}", rows=50):
                    add(chunk)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(1800) < 1.5 * peak(600)
