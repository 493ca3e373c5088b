import io
import json
import random
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from export.systems import size_limit
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import load_workbook

from simplextune.app.parsing.columns import texts
from simplextune.app.tables import check_output, read_chunks, read_table, table_writer, write_table
from simplextune.app.tables.cells import guard, is_formula, unguard
from simplextune.errors import OutputError

pytestmark = pytest.mark.filterwarnings("ignore::simplextune.errors.SimplextuneWarning")

SUFFIXES = ["csv", "tsv", "xlsx", "jsonl", "json", "parquet"]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_file_with_no_rows_keeps_its_header(read, suffix):
    read("id,text\n")
    [chunk] = read_chunks("t.csv")
    write_table(chunk.with_columns({"prediction": []}), f"out.{suffix}")
    assert read_table(f"out.{suffix}").columns == ["id", "text", "prediction"]


def test_existing_prediction_column_is_kept(read):
    table, stream = read("text;Prediction \nhi;old\n"), io.StringIO()
    added = {table.free_name("prediction"): np.array(["new"]), "confidence": np.array([0.5])}
    write_table(table.with_columns(added), stream)
    assert stream.getvalue() == "text,Prediction ,prediction_2,confidence\nhi,old,new,0.5\n"


def test_csv_opens_in_the_spreadsheet_that_saved_it(read):
    write_table(read("id;text\n007;café\n").with_columns({"confidence": [0.5]}), "out.csv")
    expected = "id;text;confidence\r\n007;café;0,5\r\n".encode("utf-8-sig")
    assert Path("out.csv").read_bytes() == expected


def test_formulas_stay_text(read):
    cells = ["=1+1", "+ more", "-A1", "+44 20 7946", "-5", "+1.5e3"]
    table = read("\n".join(["text", *cells]))
    write_table(table, "out.csv")
    assert Path("out.csv").read_text().splitlines()[1:] == [f"'{c}" for c in cells[:4]] + cells[4:]
    assert texts(read_table("out.csv"), ["text"]) == cells
    write_table(table, "out.xlsx")
    saved = load_workbook("out.xlsx").active["A"][1:]
    assert [(cell.value, cell.data_type) for cell in saved] == [(cell, "s") for cell in cells]


def test_values_that_parquet_cannot_hold_get_a_message(read):
    with pytest.raises(OutputError, match=r"Write to a \.jsonl file"):
        write_table(read('{"text": "hi", "extra": {}}', "t.jsonl"), "out.parquet")


def test_types_survive(tmp_path):
    columns = {
        "small": pa.array([1, None], pa.int8()),
        "long": [2**60 + 1, 2],
        "day": [date(2024, 3, 1), None],
        "tags": [["a"], []],
    }
    pq.write_table(pa.table(columns), tmp_path / "in.parquet")
    table = read_table(tmp_path / "in.parquet")
    write_table(table, tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").equals(pa.table(columns))
    write_table(table, tmp_path / "out.xlsx")
    first = [cell.value for cell in load_workbook(tmp_path / "out.xlsx").active[2]]
    assert first == [1, str(2**60 + 1), datetime(2024, 3, 1), '["a"]']


def test_parquet_columns_take_a_type_that_fits_every_chunk(read):
    read('{"a": null, "b": 1, "c": 1}\n{"a": 0.5, "b": 2.5, "c": "x"}', "t.jsonl")
    with table_writer("out.parquet") as add:
        for chunk in read_chunks("t.jsonl", rows=1):
            add(chunk)
    expected = {"a": [None, 0.5], "b": [1, 2.5], "c": ["1", "x"]}
    assert pq.read_table("out.parquet").to_pydict() == expected


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_interrupted_writing_keeps_the_old_file(read, suffix):
    table, path = read("text\nhi\n"), Path(f"out.{suffix}")
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), table_writer(path) as add:
        add(table)
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert {entry.name for entry in Path().iterdir()} == {"t.csv", path.name}


def test_output_is_checked_before_any_work(read):
    read("text\nhi\n")
    Path("link.csv").symlink_to("t.csv")
    with pytest.raises(OutputError, match="is the input"):
        check_output("link.csv", inputs=["t.csv"], force=True)
    with pytest.raises(OutputError, match="--force"):
        check_output("t.csv", inputs=["-"])
    with pytest.raises(OutputError, match="Cannot tell the format"):
        check_output("out.docx")


@given(text=st.text("'=+-@ \t1a", max_size=6))
def test_formula_guard_has_an_exact_inverse(text):
    assert unguard(guard(text)) == text
    assert not is_formula(guard(text))


def test_formula_guard_does_not_become_data(read):
    record = {"text": "@bob saw it", "=phone": "+44 20 7946 0958", "note": "'=1", "q": "'tis"}
    write_table(read(json.dumps(record), "t.jsonl"), "a.csv")
    write_table(read_table("a.csv"), "b.csv")
    write_table(read_table("b.csv"), "c.jsonl")
    assert Path("b.csv").read_bytes() == Path("a.csv").read_bytes()
    assert json.loads(Path("c.jsonl").read_text()) == record


@pytest.mark.parametrize(
    ("source", "suffix"), [*(("t.csv", suffix) for suffix in SUFFIXES), ("t.xlsx", "xlsx")]
)
@pytest.mark.parametrize("rows", [1, 300], ids=["while saving", "while adding rows"])
def test_full_disk_is_one_message_and_keeps_the_old_file(read, source, suffix, rows):
    noise = random.Random(0).randbytes
    write_table(read("\n".join(["text", *(noise(300).hex() for _ in range(rows))])), "t.xlsx")
    table, path = read_table(source), Path(f"out.{suffix}")
    path.write_text("old")
    refusal = pytest.raises(OutputError, match=f"^Cannot write {path}: .*File too large")
    with refusal, size_limit(500), table_writer(path, copy=True) as write:
        write(table)
    assert path.read_text() == "old"
    assert {entry.name for entry in Path().iterdir()} == {"t.csv", "t.xlsx", path.name}


def test_a_csv_file_never_starts_as_a_sylk_file_does(read, tmp_path):
    write_table(read("ID,text\n1,hi\n"), "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == b'"ID",text\r\n1,hi\r\n'
