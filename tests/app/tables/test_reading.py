import io
import json
import subprocess
import sys

import pandas as pd
import pytest

from simplextune.app.parsing.columns import texts
from simplextune.app.parsing.labels import read_labels
from simplextune.app.tables import read_table
from simplextune.errors import InputError, SimplextuneWarning
from simplextune.tasks import Classes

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
    "short-row.csv": CLEAN.replace("yet,", "yet"),
    "joined.csv": CLEAN.replace("008", "\ufeffid,text,label\n008"),
    "fenced.csv": f"```csv\n{CLEAN}```\n",
    "lines.jsonl": "".join(json.dumps(record) + "\n\n" for record in RECORDS),
    "fenced.json": f"```json\n{json.dumps(RECORDS)}\n```\n",
    "tabs.xls": SEMICOLONS.replace(";", "\t"),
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
    assert texts(table, ["label"])[0] == "NA"  # the cell is kept, though it is no label
    assert read_labels(table, ["label"], Classes) == [None, *LABELS[1:]]


@pytest.mark.parametrize("name", ["semicolons.csv", "lines.jsonl", "list.json", "table.parquet"])
def test_standard_input_takes_any_format(monkeypatch, name):
    content = SAVED[name] if isinstance(SAVED[name], bytes) else SAVED[name].encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert texts(read_table("-"), ["text"]) == TEXTS


def test_encoding_is_found_after_much_ascii_and_can_be_named(read):
    late = "text\n" + ("a" * 999 + "\n") * 400 + "déjà vu\n"
    assert read(late.encode("cp1252")).rows[-1] == ["déjà vu"]
    assert read("text\nЖизнь\n".encode("cp1251"), encoding="cp1251").rows == [["Жизнь"]]


@pytest.mark.parametrize(
    ("encoding", "first", "second"),
    [
        ("cp1252", "I can\u2019t log in", "the parcel is late"),
        ("cp1252", "Die Rechnung ist zu hoch für März", "Grüße aus Köln"),
        ("mac_roman", "Die Rechnung ist zu hoch für März", "Grüße aus Köln"),
        ("mac_roman", "I can\u2019t log in", "the “parcel” is late"),
        ("cp1250", "Nie mogę się zalogować", "Przesyłka jest spóźniona i zgubiła się gdzieś"),
        ("cp1251", "Не могу войти", "Посылка опаздывает"),  # noqa: RUF001
        ("cp1253", "Δεν μπορώ να συνδεθώ", "Το δέμα άργησε πολύ"),  # noqa: RUF001
        ("cp1256", "لا أستطيع تسجيل الدخول", "الطرد متأخر"),
        ("gbk", "我无法登录账号", "包裹迟到了一个星期"),
        ("cp950", "我無法登入帳號", "包裹遲到了一個星期"),
        ("cp932", "ログインできません①", "荷物が遅れています"),
        ("cp949", "로그인이 안 됩니다", "택배가 늦어요"),
    ],
)
def test_a_spreadsheets_own_encoding_is_found(read, encoding, first, second):
    content = f"id,text,label\r\n1,{first},login\r\n2,{second},delivery\r\n".encode(encoding)
    with pytest.warns(SimplextuneWarning, match="If its letters look wrong"):
        assert read(content).column("text") == [first, second]


def test_a_guessed_encoding_is_shown_by_the_words_that_it_gives(read):
    with pytest.warns(SimplextuneWarning, match='Windows-1252, which gives "café", "Größe"'):
        read("id,text\n1,The café was closed\n2,Größe falsch\n".encode("cp1252"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "t.csv is empty"),
        ("t.csv", "\n \n", "t.csv is empty"),
        ("t.csv", "text,label\nfine,a\nHi, there,b\n", "line 3 has 3 cells, and the header has 2"),
        ("t.csv", "text,label\nfine,a\nHi, there,\n", "line 3 has 3 cells"),
        ("t.csv", b"%PDF-1.7\n", "not a table of text"),
        ("t.csv", bytes(range(256)), "not a table of text"),
        ("t.xls", b"\xd0\xcf\x11\xe0", "damaged, or has a password"),
        ("t.xls", "\n<!DOCTYPE html><table><tr><td>a, b</td></tr>", "is a web page"),
        ("t.csv", "<table>\n<tr><td>a</td></tr>", "is a web page"),
        ("t.xls", '<?xml version="1.0"?>\n<Workbook>', "is an XML document"),
        ("t.xlsx", b"PK\x03\x04 cut", "damaged"),
        ("t.parquet", b"PAR1 cut", "damaged"),
        ("t.jsonl", '{"a": 1}\n{"a": \n', "line 2 is not valid JSON"),
        ("t.json", '[\n{"a": 1},\n]', "a comma follows the last item"),
        ("t.jsonl", '{"a": 1},\n{"a": 2}', "line 1 .* a comma follows the last item"),
        ("t.json", '[\n// mine\n{"a": 1}]', "line 2 .* cannot have comments"),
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


def test_spreadsheets_lock_file_is_not_taken_for_a_home_folder(read):
    assert read("text\nhi\n", "~$t.csv").rows == [["hi"]]


def test_colour_codes_are_left_out_of_the_text_and_kept_in_the_cell(read):
    table = read("text\n\x1b[31mdisk full\x1b[0m\n", encoding="utf-8")
    assert texts(table, ["text"]) == ["disk full"]
    assert table.rows == [["\x1b[31mdisk full\x1b[0m"]]


@pytest.mark.slow
def test_tables_do_not_import_torch():
    script = "import sys, simplextune.app.tables; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("saved", ["utf-8-sig", "utf-16", "utf-32"])
def test_byte_order_mark_beats_the_named_encoding(read, saved):
    table = read("text\nЖизнь\n".encode(saved), encoding="cp1251")
    assert (table.columns, table.rows) == (["text"], [["Жизнь"]])


def test_utf8_with_no_mark_under_another_name_is_pointed_out(read):
    with pytest.warns(SimplextuneWarning, match="looks like UTF-8"):
        read("text\nЖизнь\n", encoding="cp1251")


@pytest.mark.parametrize("lines_before", [1, 3000])
def test_bad_byte_is_refused_by_its_line(read, lines_before):
    content = ("text\n" + "Grüße \ufffd\n" * lines_before).encode() + b"d\xe9j\xe0 vu\n"
    with pytest.raises(InputError, match=rf'line {lines_before + 2} is not utf-8 .*"d\?j\? vu"'):
        read(content, encoding="utf-8")
