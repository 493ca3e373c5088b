"""Totals and footers are not data, and come back untouched."""

import csv
import io

import pytest
from openpyxl import Workbook, load_workbook

from simplextune.app.tables import Tint, read_chunks, read_table, table_writer
from simplextune.errors import SimplextuneWarning

pytestmark = pytest.mark.filterwarnings("ignore::simplextune.errors.SimplextuneWarning")

TEXTS = ["card lost", "app crashes", "refund please"]
DATA = "text,hours\n" + "".join(f"{text},2\n" for text in TEXTS)


@pytest.mark.parametrize(
    "ending",
    [
        "Total,6",
        "TOTAL:,",
        'Gesamtergebnis,"1.200,50 €"',
        "Total (3 rows),6\nAverage,2",
        "Total: 3,",
        "Grand total,6\n\nFor the board only\nAsk the desk before sharing",
        "Total,6\nConfidential. Do not share",
        "\nTickets by month\nCopyright 2024 Acme\nDo not share",
        "Generated at 3 March 2025 by the desk,",
        "\nExported by:,the desk",
    ],
)
def test_totals_and_notes_at_the_end_are_set_aside(read, ending):
    with pytest.warns(SimplextuneWarning, match="totals or a footer"):
        table = read(DATA + ending)
    assert (table.column("text"), table.origin.rows) == (TEXTS, 3)


@pytest.mark.parametrize(
    "ending",
    [
        "Total mess,1",
        "Total,awful",
        "Average,3",
        "\nlate again,\nno reply,",
        "Confidential,",
        "Printed on the wrong paper,",
        "Total,6\nlate again,",
    ],
)
def test_texts_at_the_end_are_data(read, ending):
    expected = [line.partition(",")[0] for line in ending.split("\n") if line]
    assert read(DATA + ending).column("text") == TEXTS + expected


@pytest.mark.parametrize("target", ["out.xlsx", "out.csv", None])
def test_subtotals_totals_and_a_footer_come_back_untouched(tmp_path, target):
    rows = [
        ["text", "hours"],
        ["card lost", 2],
        ["Billing Total", "=SUBTOTAL(9,B2:B2)"],
        ["app crashes", "=SUM(B$2:B3)"],
        ["refund please", 2],
        ["Everything", "=SUM(B2:B5)"],
        [],
        ["Prepared for the board"],
    ]
    book, stream = Workbook(), io.StringIO()
    for row in rows:
        book.active.append(row)
    book.save(source := tmp_path / "in.xlsx")
    assert read_table(source).column("text") == TEXTS

    with table_writer(tmp_path / target if target else stream, copy=True, verbatim=True) as write:
        for chunk in read_chunks(source, rows=2):
            tints = {"new": [Tint.FILLED] * len(chunk)}
            write(chunk.with_columns({"new": ["x"] * len(chunk)}), tints)
    if target == "out.xlsx":
        found = [row for row in load_workbook(tmp_path / target).active.values if any(row)]
    else:
        text = (tmp_path / target).read_text("utf-8") if target else stream.getvalue()
        found = list(csv.reader(text.splitlines()))
    assert [row[0] for row in found] == [row[0] for row in rows if row]
    assert [row[2] or "" for row in found] == ["new", "x", "", "x", "x", "", ""]
    assert found[5][1] == "=SUM(B2:B5)"
