import io
import json
import re
import subprocess
import sys
import zipfile

import pandas as pd
import pytest
from openpyxl import Workbook

from simplextune.errors import InputError, SimplextuneWarning
from simplextune.labelling.columns import texts
from simplextune.labelling.labels import class_labels
from simplextune.tables import read_table

pytestmark = pytest.mark.filterwarnings("ignore::simplextune.errors.SimplextuneWarning")

CLEAN = 'id,text,label\n007,"Hello, café",NA\n008,It costs €5,None\n009,No label yet,\n'
TEXTS, LABELS = ["Hello, café", "It costs €5", "No label yet"], ["NA", "None", None]
RECORDS = [
    {"id": f"00{7 + i}", "text": text, "label": label}
    for i, (text, label) in enumerate(zip(TEXTS, LABELS, strict=True))
]
SEMICOLONS = "id;text;label\n007;Hello, café;NA\n008;It costs €5;None\n009;No label yet;\n"
SAVED = {
    "clean.csv": CLEAN,
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "utf16.txt": SEMICOLONS.replace(";", "\t").encode("utf-16"),
    "utf16-without-bom.csv": CLEAN.encode("utf-16-le"),
    "windows.csv": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old-mac.csv": CLEAN.replace("\n", "\r"),
    "semicolons.csv": SEMICOLONS,
    "pipes.csv": SEMICOLONS.replace(";", "|"),
    "hint.csv": "sep=;\n" + SEMICOLONS,
    "title.csv": "Tickets\n\n" + CLEAN,
    "padded-title.csv": "Tickets;;\n;;\n" + SEMICOLONS,
    "details.csv": "Exported, by the desk\nDate:,2024-03-01\n" + CLEAN,
    "gaps.csv": "".join(f",{line},\n,,,,\n \n" for line in CLEAN.splitlines()),
    "header.csv": CLEAN.replace("id,text,label", "ID, Text ,LABEL "),
    "spaced.csv": CLEAN.replace(",", ", ").replace(",  ", ", "),
    "single-quotes.csv": CLEAN.replace('"', "'"),
    "all-single-quotes.csv": "".join(
        "'" + line.replace(";", "','") + "'\n" for line in SEMICOLONS.splitlines()
    ),
    "curly-quotes.csv": CLEAN.replace('"', "“", 1).replace('"', "”"),
    "short-row.csv": CLEAN.replace("yet,", "yet"),
    "joined.csv": CLEAN.replace("008", "\ufeffid,text,label\n008"),
    "fenced.csv": f"```csv\n{CLEAN}```\n",
    "lines.jsonl": "".join(json.dumps(record) + "\n\n" for record in RECORDS),
    "lines.json": "\n".join(map(json.dumps, RECORDS)),
    "list.json": json.dumps(RECORDS, indent=1),
    "list.jsonl": json.dumps(RECORDS),
    "wrapped.json": json.dumps({"count": 3, "tickets": RECORDS}),
    "columns.json": pd.DataFrame(RECORDS).to_json(),
    "table.parquet": pd.DataFrame(RECORDS).to_parquet(),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_rows(read, name):
    table = read(SAVED[name], name)
    assert len(table.columns) == 3
    assert texts(table, ["id"]) == ["007", "008", "009"]
    assert texts(table, ["text"]) == TEXTS
    assert class_labels(table, "label") == LABELS


@pytest.mark.parametrize("name", ["semicolons.csv", "lines.jsonl", "list.json", "table.parquet"])
def test_standard_input_takes_any_format(monkeypatch, name):
    content = SAVED[name] if isinstance(SAVED[name], bytes) else SAVED[name].encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert texts(read_table("-"), ["text"]) == TEXTS


def test_rows_know_their_lines_past_titles_gaps_and_line_breaks(read):
    with pytest.warns(SimplextuneWarning, match='line 3 is the header.*"Tickets"'):
        table = read('Tickets\n\ntext,label\n"two\nlines",a\n\nlast,b\n')
    assert table.lines == [4, 7]
    assert table.where(1) == "t.csv, line 7"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ('"never closed', '"never closed'),
        ('"Great" product', '"Great" product'),
        ('a 27" screen', 'a 27" screen'),
        ('"it said "no", twice"', 'it said "no", twice'),
        ("'tis broken", "'tis broken"),
    ],
)
def test_stray_quote_swallows_no_row(read, typed, meant):
    table = read(f'id,text,label\n1,{typed},a\n2,plain,b\n3,"x, y",c\n')
    assert table.column("text") == [meant, "plain", "x, y"]
    assert table.lines == [2, 3, 4]


def test_backslash_escapes_are_recognised(read):
    assert read('text,label\n"say \\"hi\\", now",a\n').column("text") == ['say "hi", now']


def test_two_stray_quotes_that_pair_up_are_pointed_out(read):
    with pytest.warns(SimplextuneWarning, match="line 2: a quote mark joins several lines"):
        read('id,text,label\n1,"open,a\n2,size 5",b\n')


@pytest.mark.parametrize("header", ["text", "Anmerkung"])
def test_one_column_keeps_its_commas(read, header):
    lines = ["Hello, there", "Well, no", "one; two"]
    assert read("\n".join([header, *lines])).column(header) == lines


def test_first_row_is_the_header_beside_an_unnamed_index(read):
    table = read(",Anmerkung\nfirst,good\nsecond,bad\n")
    assert (table.columns, len(table)) == (["column 1", "Anmerkung"], 2)


def test_labels_that_are_also_column_names_do_not_move_the_header(read):
    table = read("Anmerkung,Art\nwhy,question\nnice,comment\n")
    assert (table.columns, len(table)) == (["Anmerkung", "Art"], 2)


def test_repeated_column_name_is_told_apart(read):
    with pytest.warns(SimplextuneWarning, match=r"called \"note \(2\)\""):
        assert read("note,note\na,b\n").column("note (2)") == ["b"]


def test_encoding_is_found_after_much_ascii_and_can_be_named(read):
    late = "text\n" + ("a" * 999 + "\n") * 400 + "déjà vu\n"
    assert read(late.encode("cp1252")).rows[-1] == ["déjà vu"]
    assert read("text\nЖизнь\n".encode("cp1251"), encoding="cp1251").rows == [["Жизнь"]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "t.csv is empty"),
        ("t.csv", "\n \n", "t.csv is empty"),
        ("t.csv", "text,label\nfine,a\nHi, there,b\n", "line 3 has 3 cells, and the header has 2"),
        ("t.csv", "text,label\nfine,a\nHi, there,\n", "line 3 has 3 cells"),
        ("t.csv", b"%PDF-1.7\n", "not a table of text"),
        ("t.csv", bytes(range(256)), "not a table of text"),
        ("t.xls", b"\xd0\xcf\x11\xe0", "old Excel file, or has a password"),
        ("t.xlsx", b"PK\x03\x04 cut", "damaged"),
        ("t.parquet", b"PAR1 cut", "damaged"),
        ("t.jsonl", '{"a": 1}\n{"a": \n', "line 2 is not valid JSON"),
        ("t.json", '[\n{"a": 1},\n]', "a comma follows the last item"),
        ("t.json", "[1, 2]", "record 1 .* not an object"),
    ],
)
def test_unusable_file_gets_its_cause(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


def test_wrong_path_or_encoding_gets_its_cause(read):
    with pytest.raises(InputError, match="There is no file"):
        read_table("missing.csv")
    with pytest.raises(InputError, match='no encoding "klingon"'):
        read(CLEAN, encoding="klingon")
    with pytest.raises(InputError, match="not utf-8 text"):
        read(CLEAN.encode("cp1252"), encoding="utf-8")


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


def test_empty_rows_are_counted_and_line_breaks_in_cells_are_not(read):
    with pytest.warns(SimplextuneWarning, match="Skipped 2 empty rows"):
        table = read('text,label\r\n"a\r\nb\rc",x\r\n,\r\n\r\nd,y\r\n\r\n')
    assert table.origin.rows == len(table) == 2


def test_spreadsheets_lock_file_is_not_taken_for_a_home_folder(read):
    assert read("text\nhi\n", "~$t.csv").rows == [["hi"]]


def test_colour_codes_are_left_out_of_the_text_and_kept_in_the_cell(read):
    table = read("text\n\x1b[31mdisk full\x1b[0m\n", encoding="utf-8")
    assert texts(table, ["text"]) == ["disk full"]
    assert table.rows == [["\x1b[31mdisk full\x1b[0m"]]


def test_tables_do_not_import_torch():
    script = "import sys, simplextune.tables; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("saved", ["utf-8-sig", "utf-16", "utf-32"])
def test_byte_order_mark_beats_the_named_encoding(read, saved):
    table = read("text\nЖизнь\n".encode(saved), encoding="cp1251")
    assert (table.columns, table.rows) == (["text"], [["Жизнь"]])


def test_utf8_with_no_mark_under_another_name_is_pointed_out(read):
    with pytest.warns(SimplextuneWarning, match="looks like UTF-8"):
        read("text\nЖизнь\n", encoding="cp1251")


@pytest.mark.parametrize(
    ("above", "header", "row"),
    [
        ("Report:,Tickets\nDate:,2024-01-01", "Ref,Answer,Code", "r{},fine,a"),
        ("Report:,Tickets,\nBy:,Anna,", "Ref,Answer,Code", "r{},fine,a"),
        ("Report:,Tickets\nBy:,Anna", "Answer,Code", "fine {},a"),
        ("Title,Tickets\nDate,2024-01-01", "Ref,Answer,Code", "{},fine,a"),
        ("", "Answer:,Code", "fine {},a"),
    ],
)
def test_block_of_details_is_not_the_header(read, above, header, row):
    table = read("\n".join([above, header, *map(row.format, range(4))]))
    assert (table.columns, len(table)) == (header.split(","), 4)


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
