"""xlsx, xls and ods. LibreOffice saved the files in `files/` from one model-written workbook."""

import io
import re
import zipfile
from datetime import date
from pathlib import Path

import pytest
from openpyxl import Workbook

from simplextune.app.tables import read_table
from simplextune.app.tables.cells import is_error
from simplextune.errors import InputError, SimplextuneWarning

pytestmark = pytest.mark.filterwarnings("ignore::simplextune.errors.SimplextuneWarning")

FILES = Path(__file__).parent / "files"


def sheet_of(*rows):
    sheet = Workbook().active
    for row in rows:
        sheet.append(row)
    return sheet


def saved(sheet):
    sheet.parent.save(content := io.BytesIO())
    return content.getvalue()


def test_workbook_gives_the_sheet_with_the_data_as_it_is_shown(tmp_path):
    book = Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Tickets")
    for row in (["March"], [], [None, "id", "text"], [None, 7, "a_x000D_\nb"], [None, 8, "c"]):
        sheet.append(row)
    sheet["B4"].number_format = "000"
    book.save(path := tmp_path / "t.xlsx")

    with pytest.warns(SimplextuneWarning, match='Read the sheet "Tickets"'):
        table = read_table(path)
    assert (table.rows, table.lines) == ([["007", "a\r\nb"], [8, "c"]], [4, 5])
    assert read_table(path, sheet="sheet").columns == ["Read me first"]
    with pytest.raises(InputError, match="Its sheets are: Sheet, Tickets"):
        read_table(path, sheet="April")


def test_formula_gives_its_result_or_if_it_has_none_its_text(tmp_path):
    book = Workbook()
    for row in (["id", "text"], [1, "=1+1"], [2, "=) thanks"], [3, '=""']):
        book.active.append(row)
    book.save(saved := io.BytesIO())
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as computed:
        for name in old.namelist():
            xml = re.sub(rb"(<f>1\+1</f>)<v ?/?>(</v>)?", rb"\1<v>2</v>", old.read(name))
            computed.writestr(name, xml.replace(b'r="B4"', b'r="B4" t="str"'))
    assert read_table(tmp_path / "t.xlsx").column("text") == [2, "=) thanks", None]


def test_an_error_is_told_by_its_type_or_by_its_spelling(read):
    spelled = ["#SPILL!", "#NV", "#BEZUG!", "#¡VALOR!", "#N/D", "#¿NOMBRE?", "#Н/Д", "Err:502"]  # noqa: RUF001
    labels = ["#1", "#BUG", "#urgent!", "#billing", "N/A", "C#", "#a/b"]
    sheet = sheet_of(["label"], ["#Anything"], *([each] for each in spelled + labels))
    sheet["A2"].data_type = "e"
    for cells in sheet["A3:A99"]:
        cells[0].data_type = "s"
    cells = read(saved(sheet), "t.xlsx").column("label")
    assert [cell for cell in cells if not is_error(cell)] == labels


def test_merged_cell_counts_for_each_row_that_it_spans(tmp_path):
    book = Workbook()
    for row in (["text", "label"], ["u", "a"], ["v"], [], ["w"], ["x"], ["y"], ["z"]):
        book.active.append(row)
    book.active.merge_cells("B2:B5")
    book.active.merge_cells("B7:B8")
    book.save(tmp_path / "t.xlsx")
    with pytest.warns(SimplextuneWarning, match="merged cells.*: B2:B5"):
        assert read_table(tmp_path / "t.xlsx").column("label") == ["a"] * 3 + [None] * 3


def test_first_part_of_a_table_is_read_though_a_later_sheet_is_longer(tmp_path):
    book = Workbook()
    sheets = {"Codes": (["label"], 8), "Labelled": (["text", "label"], 4), "Rest": (["text"], 40)}
    for title, (header, rows) in sheets.items():
        sheet = book.create_sheet(title)
        for row in [header, *[["x"]] * rows]:
            sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx").origin.sheet == "Labelled"


@pytest.mark.parametrize("suffix", ["xls", "ods"])
def test_older_and_open_formats_are_read(read, suffix):
    table = read((FILES / f"tickets.{suffix}").read_bytes(), "no-extension")
    assert (table.origin.format, table.origin.sheet) == (suffix, "Tickets")
    assert table.column_numbers == {"id": 2, "text": 3, "label": 4, "day": 5}
    assert table.lines == [4, 5, 7]
    assert repr(table.column("id")) == "[1, 2, 3]"
    assert table.column("text") == ["Hello, café", "two\nlines", "007"]
    assert table.column("day") == [date(2024, 3, 4), None, 12.5]
    assert table.column("label") == ["billing", "billing", "login"]


@pytest.mark.parametrize("suffix", ["xls", "ods"])
def test_truncated_workbook_is_refused(read, suffix):
    with pytest.raises(InputError, match="is damaged"):
        read((FILES / f"tickets.{suffix}").read_bytes()[:2000], f"t.{suffix}")


def ods_with(row_attribute):
    """The ods file, with this attribute on the row of the first ticket."""
    start = rb"<table:table-row (?=((?!<table:table-row).)*Hello)"
    with (
        zipfile.ZipFile(FILES / "tickets.ods") as old,
        zipfile.ZipFile(content := io.BytesIO(), "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, re.sub(start, rb"\g<0>" + row_attribute + b" ", old.read(name)))
    return content.getvalue()


def test_filtered_rows_of_an_ods_file_are_counted(read):
    with pytest.warns(SimplextuneWarning, match=r"1 hidden row .*row 4\)"):
        read(ods_with(b'table:visibility="filter"'), "t.ods")


def test_ods_file_that_spans_too_many_cells_is_refused_before_it_is_loaded(read):
    with pytest.raises(InputError, match='"Tickets" reaches row 5,000,006 and column 5'):
        read(ods_with(b'table:number-rows-repeated="5000000"'), "t.ods")


def test_zip_archive_is_named_as_one(tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("all.jsonl", "{}")
    with pytest.raises(InputError, match=r"zip archive of all\.jsonl"):
        read_table(tmp_path / "export.zip")


def test_hidden_rows_are_read_and_counted(read):
    sheet = sheet_of(["text"], ["a"], ["b"], ["c"])
    for number in (2, 4, 9):
        sheet.row_dimensions[number].hidden = True
    with pytest.warns(SimplextuneWarning, match=r"2 hidden rows .*rows 2, 4\)"):
        assert read(saved(sheet), "t.xlsx").column("text") == ["a", "b", "c"]


@pytest.mark.parametrize("shared", [False, True])
def test_escapes_are_undone_once(tmp_path, shared):
    stored = "a_x005F_x0041_b _x0009_ x005F_ _xD83D__xDE00_"
    main = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    cell = 't="s"><v>0</v>' if shared else f't="inlineStr"><is><t>{stored}</t></is>'
    parts = {
        "xl/worksheets/sheet1.xml": f'<worksheet xmlns="{main}"><sheetData><row><c t="inlineStr">'
        f"<is><t>text</t></is></c></row><row><c {cell}</c></row></sheetData></worksheet>",
        "xl/sharedStrings.xml": f'<sst xmlns="{main}"><si><t>{stored}</t></si></sst>',
    }
    with zipfile.ZipFile(io.BytesIO(saved(sheet_of()))) as empty:
        parts = {name: empty.read(name) for name in empty.namelist()} | parts
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    listed = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{kind}"/></Types>'
    parts["[Content_Types].xml"] = parts["[Content_Types].xml"].decode().replace("</Types>", listed)
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w") as book:
        for name, content in parts.items():
            book.writestr(name, content)
    assert read_table(tmp_path / "t.xlsx").rows == [["a_x0041_b \t x005F_ \U0001f600"]]


def test_formatted_empty_cells_do_not_count_as_cells(read, monkeypatch):
    monkeypatch.setattr("simplextune.app.tables.limits.CELLS_IN_MEMORY.most", 10)
    sheet = sheet_of(["text"], ["a"], ["b"])
    for place in ("XFD2", "XFD3", "A1048576"):
        sheet[place].number_format = "0.00"
    assert read(saved(sheet), "t.xlsx").rows == [["a"], ["b"]]


def test_header_of_merged_cells_takes_two_rows(read):
    sheet = sheet_of(["text", "themes"], [None, "speed", "price", "staff"], ["slow", 1, 0, 0])
    sheet.merge_cells("A1:A2")
    sheet.merge_cells("B1:D1")
    table = read(saved(sheet), "t.xlsx")
    assert (table.columns, table.lines) == (["text", "speed", "price", "staff"], [3])
    assert (table.origin.header_rows, table.under("themes")) == ((1, 2), table.columns[1:])


def test_header_row_is_the_number_that_the_sheet_shows(read):
    content = saved(sheet_of(["a", "b"], [], ["c", "d"], ["e", "f"]))
    assert read(content, "t.xlsx", header_row=3).rows == [["e", "f"]]
    with pytest.raises(InputError, match="row 2 is empty"):
        read(content, "t.xlsx", header_row=2)
