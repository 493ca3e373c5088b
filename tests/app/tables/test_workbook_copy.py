"""Writing into a copy of a workbook. openpyxl and pandas read the results."""

import io
import re
import shutil
import subprocess
from datetime import datetime
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

import pandas as pd
import pytest
from openpyxl import Workbook, load_workbook
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from openpyxl.formatting.rule import CellIsRule
from openpyxl.styles import Border, Font, PatternFill, Side
from openpyxl.utils.datetime import MAC_EPOCH
from openpyxl.workbook.defined_name import DefinedName
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.formula import ArrayFormula
from openpyxl.worksheet.table import Table as SheetTable

from simplextune.app.tables import Tint, check_fits, read_chunks, read_table, table_writer
from simplextune.app.tables.xlsx_output.package import Package
from simplextune.app.tables.xlsx_output.sheet import SheetXml
from simplextune.errors import OutputError, SimplextuneWarning

pytestmark = pytest.mark.filterwarnings("ignore::simplextune.errors.SimplextuneWarning")

SHEET = "xl/worksheets/sheet1.xml"
ROWS = [["id", "text", "label"], [1, "card lost", "billing"], [2, "app crashes"], [3, "refund"]]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def book():
    book = Workbook()
    for row in ROWS:
        book.active.append(row)
    return book


def parts(path):
    with ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def patch(changes, path="in.xlsx"):
    """Edit a saved workbook, for what openpyxl cannot write: (part, pattern, replacement)."""
    content = parts(path)
    for part, pattern, replacement in changes:
        text, found = re.subn(pattern, replacement, content.get(part, b"").decode())
        assert found, pattern
        content[part] = text.encode()
    with ZipFile(path, "w") as archive:
        for name, data in content.items():
            archive.writestr(name, data)


def add_part(name, kind, owner="xl/_rels/workbook.xml.rels"):
    link = f'<Relationship Id="added" Type="http://example.com/{kind}" Target="/{name}"/>'
    override = f'<Override PartName="/{name}" ContentType="application/octet-stream"/>'
    patch(
        [
            (name, "^$", "<content/>"),
            (owner, "(?=</Relationships>)", link),
            ("[Content_Types].xml", "(?=</Types>)", override),
        ]
    )


def fill(source="in.xlsx", target="out.xlsx", added="prediction", **options):
    """Fill the blank labels with "bug" and tint them, add a column, and return the edited sheet."""
    with table_writer(target, copy=True, **options) as write:
        for chunk in read_chunks(source, rows=2):
            labels = chunk.column("label")
            columns = {"label": [label or "bug" for label in labels], added: chunk.lines}
            tints = {"label": [None if label else Tint.FILLED for label in labels]}
            write(chunk.with_columns(columns), tints)
    return load_workbook(target)[chunk.origin.sheet]


def values(sheet, column):
    return [cell.value for cell in sheet[column]]


@pytest.fixture
def report():
    """Save a workbook with a title, a formula column, and most else that a sheet can have."""
    book = Workbook()
    sheet = book.active
    sheet.title = "Tickets & more"
    for row in [["March tickets"], [], ["id", "text", "label", "length"], *ROWS[1:]]:
        sheet.append(row)
    for number in (4, 5, 6):
        sheet[f"A{number}"].number_format = "00000"
        sheet[f"D{number}"] = f"=LEN(B{number})"
        sheet[f"D{number}"].border = Border(bottom=Side("thin"))
    for cell in sheet[3]:
        cell.font, cell.fill = Font(bold=True, color="FFFFFF"), PatternFill("solid", "203864")
    sheet["C5"].font = Font(italic=True)
    sheet["B4"].hyperlink, sheet["B5"].comment = "https://example.com/1", Comment("Urgent", "")
    sheet.merge_cells("A1:F1")
    sheet.freeze_panes, sheet.auto_filter.ref = "B4", "A3:D6"
    sheet.column_dimensions["B"].width = 45
    sheet.add_data_validation(DataValidation("list", '"billing,bug"', sqref="C4:C6"))
    sheet.conditional_formatting.add("D4:D6", CellIsRule(">", ["9"], font=Font(bold=True)))
    book.defined_names["Labels"] = DefinedName("Labels", attr_text="'Tickets & more'!$C$4:$C$6")
    summary = book.create_sheet("Summary")
    summary.append(["Bugs", '=COUNTIF(Labels,"bug")'])
    summary.add_chart(chart := BarChart(), "D2")
    chart.add_data(Reference(sheet, 4, 4, 4, 6))
    book.calculation.fullCalcOnLoad = False
    book.save("in.xlsx")
    results = [(4, 9), (5, 11), (6, 6)]
    patch([(SHEET, rf"(?<=\(B{row}\)</f>)<v ?(/>|></v>)", f"<v>{n}</v>") for row, n in results])


def test_only_the_sheet_its_styles_and_the_workbook_settings_change(report):
    before = Path("in.xlsx").read_bytes()
    fill()
    old, new = parts("in.xlsx"), parts("out.xlsx")
    assert list(new) == list(old) and "xl/charts/chart1.xml" in new
    assert {name for name in old if old[name] != new[name]} == {
        SHEET,
        "xl/styles.xml",
        "xl/workbook.xml",
    }
    assert Path("in.xlsx").read_bytes() == before


def test_everything_in_the_sheet_stays_where_it_was(report):
    old, new = load_workbook("in.xlsx").active, fill(as_text=["label"])
    for row in old.iter_rows(max_col=4):
        for cell in row:
            kept = new[cell.coordinate]
            assert (kept.number_format, kept.font.i) == (cell.number_format, cell.font.i)
            if cell.coordinate not in ("C5", "C6"):
                assert (kept.value, kept._style) == (cell.value, cell._style)
    assert new["B4"].hyperlink.target == "https://example.com/1"
    assert new["B5"].comment.text == "Urgent"
    assert (new.freeze_panes, str(new.merged_cells)) == ("B4", "A1:F1")
    assert new.column_dimensions["B"].width == 45
    assert new.data_validations == old.data_validations
    assert list(new.conditional_formatting) == list(old.conditional_formatting)
    assert new.parent.defined_names["Labels"].value == "'Tickets & more'!$C$4:$C$6"


def test_new_column_matches_its_neighbour_and_joins_the_filter(report):
    sheet = fill()
    assert values(sheet, "E") == [None, None, "prediction", 4, 5, 6]
    assert sheet["E3"]._style == sheet["D3"]._style
    assert sheet["E5"].border.bottom.style == "thin"
    assert sheet.auto_filter.ref == "A3:E6"
    assert b"!$A$3:$E$6<" in parts("out.xlsx")["xl/workbook.xml"]


def test_formulas_still_show_their_results_to_other_readers(report):
    with pytest.warns(SimplextuneWarning, match="keep their old results until"):
        assert fill().parent.calculation.fullCalcOnLoad
    frame = pd.read_excel("out.xlsx", header=2, engine="openpyxl")
    assert frame["length"].tolist() == read_table("out.xlsx").column("length") == [9, 11, 6]
    assert frame["label"].tolist() == ["billing", "bug", "bug"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_libreoffice_opens_the_copy_with_its_values_tints_and_dropdowns(report, tmp_path):
    fill(choices={"prediction": ["a, b", "c"]})
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "xlsx", "--outdir", "again"]
    subprocess.run([*command, "out.xlsx"], check=True, capture_output=True)
    again = load_workbook("again/out.xlsx", data_only=True)
    assert again["Summary"]["B1"].value == 2
    assert again.active["C5"].fill.fgColor.rgb == Tint.FILLED.value
    assert len(again.active.data_validations.dataValidation) == 2


def test_second_run_removes_only_its_own_tint_and_a_third_changes_nothing(book):
    book.active["C2"].fill = PatternFill("solid", "FF00FF00")
    book.save("in.xlsx")
    colours = [cell.fill.fgColor.rgb for cell in fill()["C"][1:]]
    assert colours == ["FF00FF00", Tint.FILLED.value, Tint.FILLED.value]
    sheet = fill("out.xlsx", "second.xlsx")
    assert [cell.fill.fill_type for cell in sheet["C"][1:]] == ["solid", None, None]
    assert [cell.value for cell in sheet[1]] == ["id", "text", "label", "prediction"]
    fill("second.xlsx", "third.xlsx")
    assert parts("third.xlsx") == parts("second.xlsx")


def test_added_column_of_labels_is_formatted_as_text(book):
    book.save("in.xlsx")
    with table_writer("out.xlsx", copy=True, as_text=["topic"]) as write:
        write(read_table("in.xlsx").with_columns({"topic": ["01", None, 2]}))
    cells = load_workbook("out.xlsx").active["D"][1:]
    assert [cell.number_format for cell in cells] == ["@", "@", "General"]


def test_rows_and_columns_keep_their_places_around_gaps():
    book = Workbook()
    cells = {"B2": "text", "D2": "label", "B3": "one", "B7": "two", "B8": "text", "D8": "label"}
    for reference, value in cells.items():
        book.active[reference] = value
    book.active["B9"] = "three"
    book.save("in.xlsx")
    sheet = fill()
    assert values(sheet, "D") == [None, "label", "bug", None, None, None, "bug", "label", "bug"]
    assert values(sheet, "E") == [None, "prediction", 3, None, None, None, 7, None, 9]


def test_table_grows_and_its_totals_row_is_left_alone(book):
    book.active.append(["All tickets"])
    table = SheetTable(displayName="Tickets", ref="A1:C5", totalsRowCount=1)
    book.active.add_table(table)
    book.save("in.xlsx")
    sheet = fill(added="new\nname")
    table = sheet.tables["Tickets"]
    assert (table.ref, table.autoFilter.ref[:4]) == ("A1:D5", "A1:D")
    assert [(c.id, c.name) for c in table.tableColumns[2:]] == [(3, "label"), (4, "new\nname")]
    assert [cell.value for cell in sheet[5]] == ["All tickets", None, None, None]


def test_a_strict_workbook_is_read_and_filled(book):
    book.active["A2"] = datetime(2024, 3, 4)
    book.iso_dates = True
    book.save("in.xlsx")
    usual = r"http://schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006/"
    names = [name for name, xml in parts("in.xlsx").items() if re.search(usual, xml.decode())]
    patch([(name, usual, r"http://purl.oclc.org/ooxml/\1/") for name in names])
    patch([("xl/workbook.xml", "<workbook ", '<workbook conformance="strict" ')])
    patch([("_rels/.rels", "extended-properties", "extendedProperties")])
    assert read_table("in.xlsx").column("id") == [datetime(2024, 3, 4), 2, 3]
    assert values(fill(), "C") == ["label", "billing", "bug", "bug"]
    assert not re.search(b"oclc|strict|dProperties", b"".join(parts("out.xlsx").values()))


@pytest.mark.parametrize("in_names", [False, True])
def test_backslashes_between_the_folders_of_a_part_are_read(book, in_names):
    book.active["B2"].hyperlink = "file:///C:\\notes.txt"
    book.save("in.xlsx")
    patch([("xl/_rels/workbook.xml.rels", "/xl/worksheets/", r"worksheets\\")])
    content = parts("in.xlsx")
    with ZipFile("in.xlsx", "w") as archive:
        for name, data in content.items():
            archive.writestr(name.replace("/", "\\") if in_names else name, data)
    sheet = fill()
    assert values(sheet, "C") == ["label", "billing", "bug", "bug"]
    assert sheet["B2"].hyperlink.target == "file:///C:\\notes.txt"


def test_added_cells_of_a_protected_sheet_can_be_typed_in(book):
    book.active.protection.sheet = True
    book.save("in.xlsx")
    sheet = fill()
    assert sheet.protection.sheet and sheet["B2"].protection.locked
    assert [cell.protection.locked for cell in sheet["D"]] == [True, False, False, False]


@pytest.mark.parametrize(("theirs", "ours"), [("A1 C3:F9", []), ("D9:D20 C2:C4", ["D2:D4"])])
def test_a_dropdown_never_overlaps_the_sheets_own_validation(book, theirs, ours):
    book.active.add_data_validation(DataValidation("list", '"x,y"', sqref=theirs))
    book.save("in.xlsx")
    own, *added = fill(choices={"prediction": ["a", "b"]}).data_validations.dataValidation
    assert set(str(own.sqref).split()) == set(theirs.split())
    assert [str(rule.sqref) for rule in added] == ours


@pytest.mark.parametrize(
    ("obstacle", "column"),
    [
        (lambda sheet: sheet.merge_cells("D3:F4"), "G"),
        (lambda sheet: sheet.add_chart(BarChart(), "D2"), "M"),  # 15 cm is 8.9 columns.
    ],
)
def test_new_columns_go_past_whatever_is_in_the_way(book, obstacle, column):
    book.active.add_table(SheetTable(displayName="Tickets", ref="A1:C4"))
    obstacle(book.active)
    book.save("in.xlsx")
    with pytest.warns(SimplextuneWarning, match=f"start at column {column} .* when you sort"):
        sheet = fill()
    assert values(sheet, column) == ["prediction", 2, 3, 4]
    assert sheet.tables["Tickets"].ref == "A1:C4"


def test_formula_that_shows_nothing_is_not_overwritten_by_a_new_column(book):
    book.active["D3"] = '=""'
    book.save("in.xlsx")
    patch([(SHEET, '(?<=<c r="D3")', ' t="str"')])
    sheet = fill()
    assert (sheet["D3"].value, sheet["E1"].value) == ('=""', "prediction")


def test_sheet_with_no_free_column_is_refused(book):
    book.active.merge_cells("D2:E2")
    book.save("in.xlsx")
    patch([(SHEET, "D2:E2", "D2:XFD2")])
    with pytest.raises(OutputError, match="up to column XFD"):
        fill()
    assert not Path("out.xlsx").exists()


def test_new_column_is_shown_where_unused_columns_are_hidden(book):
    book.active.column_dimensions.group("D", "Z", hidden=True)
    book.save("in.xlsx")
    columns = fill().column_dimensions
    assert [(c.min, c.max, c.hidden) for c in columns.values()] == [(4, 4, False), (5, 26, True)]


def test_merged_label_cells_are_split_only_where_they_are_filled(book):
    book.active.merge_cells("C3:C4")
    book.active.merge_cells("A3:A4")
    book.save("in.xlsx")
    with pytest.warns(SimplextuneWarning, match="splits 1 merged range, .*: C3:C4"):
        sheet = fill()
    assert (values(sheet, "C")[2:], str(sheet.merged_cells)) == (["bug", "bug"], "A3:A4")


def test_filling_over_a_shared_formula_keeps_the_other_cells_formulas(book):
    book.active["C3"], book.active["C4"] = "first", "second"
    book.save("in.xlsx")
    first = '<f t="shared" ref="C3:C4" si="0">IF(A3=3,"billing","")</f><v></v>'
    second = '<f t="shared" si="0"/><v>billing</v>'
    patch(
        [
            (SHEET, f'<c r="{cell}".*?</c>', f'<c r="{cell}" t="str">{content}</c>')
            for cell, content in (("C3", first), ("C4", second))
        ]
    )
    add_part("xl/calcChain.xml", "calcChain")
    with pytest.warns(SimplextuneWarning, match="in place of 1 formula: C3"):
        sheet = fill()
    assert values(sheet, "C")[2:] == ["bug", '=IF(A4=3,"billing","")']
    assert read_table("out.xlsx").column("label") == ["billing", "bug", "billing"]
    # Excel reports a workbook as damaged if this index lists a cell that has no formula.
    assert not any(b"calcChain" in name.encode() + data for name, data in parts("out.xlsx").items())


def test_array_formula_that_is_partly_filled_becomes_its_values(book):
    book.active["C2"] = ArrayFormula("C2:C4", '=IF(A2:A4=1,"billing","")')
    book.save("in.xlsx")
    patch([(SHEET, '<c r="C2"(.*?)<v ?(/>|></v>)', r'<c r="C2" t="str"\1<v>billing</v>')])
    assert values(fill(), "C") == ["label", "billing", "bug", "bug"]


def test_texts_and_dates_are_written_as_the_workbook_needs_them(book):
    book.epoch = MAC_EPOCH
    book.save("in.xlsx")
    table, cells = read_table("in.xlsx"), ["=1+1", datetime(2024, 3, 4), datetime(1903, 1, 2)]
    with table_writer("out.xlsx", copy=True) as write:
        write(table.with_columns({"=new": cells}))
    sheet = load_workbook("out.xlsx").active
    assert values(sheet, "D") == ["=new", "=1+1", datetime(2024, 3, 4), "1903-01-02"]
    assert [cell.data_type for cell in sheet["D"]] == ["s", "s", "d", "s"]


@pytest.mark.parametrize(
    "changes",
    [
        [(SHEET, "<(/?)(?=[a-z])", r"<\1x:"), (SHEET, "xmlns=", "xmlns:x=")],
        [(SHEET, r' r="\w+"', "")],
        [(SHEET, "A1:C4", "A1")],
        [(SHEET, '(?=</row><row r="2")', '<c r="F1" t="inlineStr"><is><t/></is></c>')],
        [(SHEET, "(?=<(row|c|/row|/sheetData)[ >])", "\n  ")],
        [("xl/styles.xml", "<(/?)(?=[a-z])", r"<\1x:"), ("xl/styles.xml", "xmlns=", "xmlns:x=")],
    ],
    ids=["prefixed", "no positions", "wrong size", "padded", "indented", "prefixed styles"],
)
def test_sheets_as_other_programs_write_them(book, changes):
    book.save("in.xlsx")
    patch(changes)
    assert fill()["C3"].fill.fgColor.rgb == Tint.FILLED.value
    rows = list(load_workbook("out.xlsx", read_only=True).active.values)
    assert (rows[0], rows[3]) == (("id", "text", "label", "prediction"), (3, "refund", "bug", 4))


def test_excels_extensions_and_the_order_of_elements_are_kept(report):
    namespaces = 'xmlns:mc="urn:mc" xmlns:x14ac="urn:ac" xmlns:x14="urn:x14" mc:Ignorable="x14ac"'
    extension = '<extLst><ext uri="u"><x14:sparklineGroups /></ext></extLst>'
    patch(
        [
            (SHEET, "(?<=<worksheet) ", f" {namespaces} "),
            (SHEET, "<dataValidations.*</dataValidations>", ""),
            (SHEET, "(?=</worksheet>)", extension),
        ]
    )
    with table_writer("out.xlsx", copy=True, choices={"checked": ["yes"]}) as write:
        write(read_table("in.xlsx").with_blank_columns(["checked"]))
    xml = parts("out.xlsx")[SHEET]
    assert namespaces.encode() in xml and extension.encode() in xml
    tags = [element.tag.partition("}")[2] for element in ElementTree.fromstring(xml)]
    assert " ".join(tags) == (
        "sheetPr dimension sheetViews sheetFormatPr cols sheetData autoFilter mergeCells "
        "conditionalFormatting dataValidations hyperlinks pageMargins legacyDrawing extLst"
    )


def test_macros_are_kept_in_xlsm_and_their_loss_in_xlsx_is_announced(book, recwarn):
    book.save("in.xlsx")
    add_part("xl/vbaProject.bin", "vbaProject")
    table = read_table(shutil.copy("in.xlsx", "in.xlsm"))
    check_fits(table, "out.xlsm")
    assert not recwarn
    fill("in.xlsm", "out.xlsm")
    assert parts("out.xlsm")["xl/vbaProject.bin"] == b"<content/>"
    assert b"macroEnabled" in parts("out.xlsm")["[Content_Types].xml"]

    with pytest.warns(SimplextuneWarning, match=r"macros of in.xlsm are left out.*\.xlsm file"):
        check_fits(table, "out.xlsx")
    fill("out.xlsm", "out.xlsx")
    everything = b"".join(name.encode() + data for name, data in parts("out.xlsx").items())
    assert b"vbaProject" not in everything and b"macroEnabled" not in everything


def test_signature_that_would_not_match_is_removed_with_a_notice(book):
    book.save("in.xlsx")
    add_part("_xmlsignatures/origin.sigs", "digital-signature/origin", owner="_rels/.rels")
    with pytest.warns(SimplextuneWarning, match="digital signature of in.xlsx is left out"):
        check_fits(read_table("in.xlsx"), "out.xlsx")
    fill()
    assert "_xmlsignatures/origin.sigs" not in parts("out.xlsx")


def test_damage_that_reading_did_not_meet_gets_a_message(book):
    book.active.add_chart(BarChart(), "F2")
    book.save("in.xlsx")
    patch([("xl/drawings/drawing1.xml", "</wsDr>", "")])
    with pytest.raises(OutputError, match=r"Cannot copy in\.xlsx, because a part of it is damaged"):
        fill()
    Path("in.xlsx").write_bytes(Path("in.xlsx").read_bytes().replace(b"<barChart>", b"<barChXrt>"))
    with pytest.raises(OutputError, match=r"chart1\.xml cannot be unpacked"):
        check_fits(read_table("in.xlsx"), "out.xlsx")


def test_workbook_from_stdin_is_copied_too(report, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path("in.xlsx").read_bytes())))
    assert fill("-").parent.sheetnames == ["Tickets & more", "Summary"]


def test_rows_are_read_a_few_at_a_time(book):
    book.save("in.xlsx")
    empty = "".join(f'<row r="{number}"><c r="A{number}"/></row>' for number in range(5, 10_001))
    patch([(SHEET, "(?=</sheetData>)", empty)])
    sheet = SheetXml(Package(Path("in.xlsx").read_bytes()), SHEET)
    held = {number: len(sheet.element("sheetData")) for number, _, _ in sheet.read_rows()}
    assert list(held) == list(range(1, 10_001))
    assert max(held.values()) < 2_500
