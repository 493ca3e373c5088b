"""New workbooks, and the sheets that people fill in. openpyxl reads the results."""

import json
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import pytest
from openpyxl import load_workbook

from simplextune.app.tables import (
    Tint,
    check_fits,
    read_chunks,
    read_table,
    table_writer,
    write_form,
    write_table,
)
from simplextune.errors import OutputError, SimplextuneWarning

pytestmark = pytest.mark.filterwarnings("ignore::simplextune.errors.SimplextuneWarning")


def saved(column):
    return load_workbook("out.xlsx").active[column][1:]


@pytest.mark.parametrize(
    ("delimiter", "typed", "expected"),
    [
        (",", ["12.5", "-3", "0", "1e-06", "n/a"], [12.5, -3, 0, 1e-6, "n/a"]),
        (",", ["0.30000000000000004", "0.1234567890123456789"], [0.1 + 0.2, None]),
        (",", ["2024-03-04", "2024-02-30"], [datetime(2024, 3, 4), None]),
        (",", ["2024-03-04T09:30", "2024-03-04T09:30Z"], [datetime(2024, 3, 4, 9, 30), None]),
        (",", ["1850-01-02", "1900-03-01"], [None, datetime(1900, 3, 1)]),
        (",", ["94103", "10001", "02139", "1.5"], [None, None, None, 1.5]),
        (",", ["5", "123456789012345678"], [None, None]),
        (",", ["1", "2", "3", "03/04/2024", "+44", "12E3"], [1, 2, 3, None, None, None]),
        (",", ["see above", "same here", "12.5"], [None, None, None]),
        (";", ["12,5", "12.5", "1.234", "1,234"], [12.5, 12.5, None, 1.234]),
        ("\t", ["12,5", "7"], [None, 7]),
    ],
)
def test_csv_numbers_and_dates_get_their_types_unless_ambiguous(read, delimiter, typed, expected):
    write_table(read("\n".join(f"text{delimiter}{cell}" for cell in ["n", *typed])), "out.xlsx")
    pairs = zip(typed, expected, strict=True)  # None stands for the text as it was typed.
    assert [cell.value for cell in saved("B")] == [t if e is None else e for t, e in pairs]


def test_id_in_a_later_chunk_keeps_the_whole_column_as_text(read):
    read("text,zip,price\na,94103,1.50\nb,02139,2\n")
    with table_writer("out.xlsx", copy=True) as write:
        for chunk in read_chunks("t.csv", rows=1):
            write(chunk)
    assert [cell.value for cell in saved("B")] == ["94103", "02139"]
    assert [(c.value, c.number_format) for c in saved("C")] == [(1.5, "0.00"), (2, "General")]


def test_labels_added_columns_and_json_strings_are_not_converted(read):
    with table_writer("out.xlsx", as_text=["label"]) as write:
        write(read("text,label\na,1.10\n").with_columns({"prediction": ["1.10"]}))
    assert saved("B")[0].value == saved("C")[0].value == "1.10"
    write_table(read('{"text": "a", "n": "12.5"}', "t.jsonl"), "out.xlsx")
    assert saved("B")[0].value == "12.5"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (date(1899, 12, 31), "1899-12-31"),
        (datetime(1, 1, 1, 6), "0001-01-01 06:00:00"),
        (date(1900, 2, 28), "1900-02-28"),
        (date(9999, 12, 31), datetime(9999, 12, 31)),
        (datetime.max, "9999-12-31 23:59:59.999999"),
        (datetime(2024, 1, 1, tzinfo=UTC), "2024-01-01 00:00:00+00:00"),
        (time(9, 30), time(9, 30)),
        (timedelta(hours=30), timedelta(hours=30)),
        (timedelta(days=-1), "-1 day, 0:00:00"),
        (Decimal("12.50"), 12.5),
        (Decimal("1234567890.1234567"), "1234567890.1234567"),
        (float("inf"), "inf"),
        (True, True),
        (" a\r\nb & <c> ", " a\r\nb & <c> "),
    ],
)
def test_value_keeps_its_type_or_becomes_readable_text(read, value, expected):
    write_table(read("text\na\n").with_columns({"value": [value]}), "out.xlsx")
    assert saved("B")[0].value == expected


def test_characters_that_xml_cannot_hold_come_back(read):
    texts = ["bell \x07", "file_x0041_b", "half \ud83d"]
    write_table(read(json.dumps({"text": texts}), "t.json"), "out.xlsx")
    assert read_table("out.xlsx").column("text")[:2] == texts[:2]


def test_tints_colour_their_cells(read):
    with table_writer("out.xlsx") as write:
        write(read("text,label\na,x\nb,y\nc,\n"), {"label": [None, Tint.FILLED, Tint.DOUBTFUL]})
    colours = [cell.fill.fgColor.rgb for cell in saved("B")]
    assert colours == ["00000000", Tint.FILLED.value, Tint.DOUBTFUL.value]


@pytest.mark.parametrize(
    "classes",
    [
        ["billing", "bug report"],
        ["late, damaged", 'the "other"', "=1+1", "01"],
        [f"a long name for class number {number}" for number in range(1000)],
        [1, 2.5],
    ],
    ids=["plain", "awkward", "many", "numbers"],
)
def test_form_offers_every_class_exactly(read, classes):
    write_form(read("text,label\na,\nb,\n"), "out.xlsx", {"label": classes})
    book = load_workbook("out.xlsx")
    [rule] = book.active.data_validations.dataValidation
    assert (rule.type, str(rule.sqref), rule.errorStyle) == ("list", "B2:B3", "warning")
    assert len(rule.formula1) <= 255
    if rule.formula1.startswith('"'):
        assert rule.formula1[1:-1].split(",") == classes
    else:
        title, cells = rule.formula1.split("!")
        assert [cell.value for [cell] in book[title][cells]] == classes
        assert book[title].sheet_state == "hidden"
        assert all(cell.data_type != "f" for cell in book[title]["A"])
    assert read_table("out.xlsx").column("text") == ["a", "b"]


def test_form_wraps_text_freezes_the_header_and_keeps_typed_labels_as_text(read):
    table = read("text,label,score\n" + "word " * 50 + ",,\n")
    choices = {"label": ["a", "b"], "score": []}
    write_form(table, "out.xlsx", choices, several=True, as_text=["label"])
    sheet = load_workbook("out.xlsx").active
    assert (sheet.freeze_panes, sheet.column_dimensions["A"].width) == ("A2", 60)
    assert sheet["A2"].alignment.wrap_text and sheet["B2"].number_format == "@"
    assert [sheet.row_dimensions[row].height for row in (1, 2)] == [15, 75]  # One line, and five.
    assert [cell.fill.fill_type for cell in sheet[1]] == [None, "solid", "solid"]
    [rule] = sheet.data_validations.dataValidation
    assert not rule.showErrorMessage


@pytest.mark.parametrize("long", ["a" * 32_768, "😀" * 16_384], ids=["letters", "emoji"])
def test_long_cell_is_refused_from_the_first_chunk(read, long):
    read(f"id,text\n1,{'a' * 32_767}\n2,{long}\n")
    chunks = read_chunks("t.csv", rows=1)
    first = next(chunks)
    check_fits(first, "out.csv")
    with pytest.raises(OutputError, match="line 3 has a cell of more than 32,767"):
        check_fits(first, "out.xlsx")
    with pytest.raises(OutputError, match="line 3 has a cell of more than 32,767"):
        write_table(next(chunks), "out.xlsx")
    assert not Path("out.xlsx").exists()


def test_too_many_rows_are_refused_from_the_first_chunk(read):
    table = read("text\nhi\n")
    check_fits(replace(table, origin=replace(table.origin, rows=1_048_575)), "out.xlsx")
    with pytest.raises(OutputError, match="holds 1,048,576 rows"):
        check_fits(replace(table, origin=replace(table.origin, rows=1_048_576)), "out.xlsx")


def test_other_kinds_of_workbook_give_their_values_with_a_notice(read):
    table = read("text\nhi\n")
    table = replace(table, origin=replace(table.origin, format="ods", sheet="Q1/Q2 " + "x" * 40))
    with pytest.warns(SimplextuneWarning, match="only the values .* save it as xlsx first"):
        check_fits(table, "out.xlsx")
    with table_writer("out.xlsx", copy=True) as write:
        write(table)
    assert load_workbook("out.xlsx").sheetnames == ["Q1 Q2 " + "x" * 25]
