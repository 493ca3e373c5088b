"""The commands on a user's own workbook."""

import re
from pathlib import Path
from unittest.mock import patch
from zipfile import ZipFile

import pytest
import tiny
from openpyxl import Workbook, load_workbook
from openpyxl.chart import BarChart

from simplextune.app.tables import Tint

TINTS = {tint.value for tint in Tint}


@pytest.fixture
def book(files):
    """A sheet whose header is on row 3, under a row that looks like one. 18 rows are labelled."""
    book = Workbook()
    rows = [list(row.values()) for row in files.tickets("t.csv", 24, labelled=18)]
    for row in (["id", "text", "label"], [], ["id", "message", "topic"], *rows):
        book.active.append([cell or None for cell in row])
    book.create_sheet("Notes")["A1"] = "keep me"
    book.save("book.xlsx")
    return "book.xlsx --header-row 3"


def test_filled_copy_is_tinted_and_its_checked_rows_are_trained_on(run, train, model, book):
    run(f"predict {model} {book} --fill -o out.xlsx")
    out = load_workbook("out.xlsx")
    sheet, names = out.active, [cell.value for cell in out.active[3]]
    assert out["Notes"]["A1"].value == "keep me" and sheet["B1"].value == "text"
    assert [cell.fill.fgColor.rgb in TINTS for cell in sheet["C"][3:]] == [False] * 18 + [True] * 6

    checked = sheet.cell(22, names.index("topic_checked") + 1)
    assert any(checked.coordinate in rule for rule in sheet.data_validations.dataValidation)
    checked.value = "yes"
    out.save("out.xlsx")
    result = train("out.xlsx --header-row 3 -o m")
    assert "19 labelled" in result.out and 'type "yes" in its topic_checked cell' in result.err


def test_suggested_sheet_has_a_dropdown_and_trains_with_the_workbook(run, train, model, book):
    run(f"suggest {model} {book} -n 4 -o round.xlsx")
    form = load_workbook("round.xlsx")
    [rule] = form.active.data_validations.dataValidation
    assert "C2" in rule and form.active.freeze_panes == "A2"
    offered = str([list(sheet.values) for sheet in form.worksheets[1:]]) + rule.formula1
    assert all(name in offered for name in tiny.TOPICS)
    form.active["C2"] = "fruit"
    form.save("round.xlsx")
    assert "19 labelled" in train(f"{book} round.xlsx -o m").out


def test_header_row_is_taken_by_evaluate(run, model, book):
    assert '"rows": 18' in run(f"evaluate {model} {book} --json").out


def test_models_column_names_find_the_header(run, model):
    Path("t.csv").write_text("Exported,March\nNr,Message\n1,owl\n2,saw\n")
    assert [row["Message"] for row in run(f"predict {model} t.csv").rows] == ["owl", "saw"]


def test_cell_too_long_for_xlsx_is_refused_before_the_model_is_loaded(run, files, model):
    files.write("t.csv", [{"message": "owl"}] * 1100 + [{"message": "x" * 32_768}])
    with patch("simplextune.load", create=True, side_effect=AssertionError):
        assert "t.csv, line 1102" in run(f"predict {model} t.csv -o out.xlsx", 2).err


def test_what_a_copy_cannot_keep_is_said_once_and_before_predicting(run, model):
    book = Workbook()
    for row in [["message", "topic"], *[["owl", "birds"]] * 1100, ["saw"], ["pear"], ["crow"]]:
        book.active.append(row)
    book.active["B1102"] = "=NA()"
    book.active.merge_cells("B1103:B1104")
    book.active.add_chart(BarChart(), "C2")
    book.save("in.xlsx")
    # openpyxl cannot save a formula's result.
    with ZipFile("in.xlsx") as source, ZipFile("book.xlsx", "w") as archive:
        for name in source.namelist():
            data = source.read(name)
            archive.writestr(
                name, re.sub(rb">(?=<f>)(.*?</f>)<v ?(/>|></v>)", rb' t="e">\1<v>#N/A</v>', data)
            )

    command = f"predict {model} book.xlsx --fill -o out.xlsx"
    with patch("simplextune.app.workflow.cached_model.open_cached", side_effect=KeyboardInterrupt):
        before = run(command, 130).err
    after = run(command).err
    for notice in ("in place of 1 formula: B1102", "value: B1103:B1104", "start at column L"):
        assert before.count(notice) == after.count(notice) == 1
    assert all(cell.value in tiny.TOPICS for cell in load_workbook("out.xlsx").active["B"][1:])
