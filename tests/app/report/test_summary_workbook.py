import numpy as np
import openpyxl
import pandas as pd
import pytest
from summaries import MadeUp

from simplextune.app.report.summary_workbook import save_workbook


@pytest.fixture
def saved(tmp_path):
    def saved(made, by):
        summary = made.summary(made.draw(60), by, sentiment=True)
        save_workbook(path := tmp_path / "r.xlsx", summary, "e5", 0)
        return summary, path

    return saved


def test_the_tables_hold_the_figures_and_the_charts_point_at_them(saved):
    made = MadeUp(120, 5)
    made.columns |= {
        "ward": ["A / 1", "B"] * 60,
        "day": np.repeat(["2025-01-31", "2025-02-01"], 60),
    }
    summary, path = saved(made, ["day", "ward"])
    found, tables = summary.to_json(), pd.read_excel(path, None, engine="openpyxl")
    for level, key in (("category", "shares"), ("parent", "parent_shares")):
        lines = tables["Shares"].query("Level == @level").set_index(level.capitalize())
        assert set(lines.index) == set(found[key])
        for name, share in found[key].items():
            assert list(lines.loc[name, ["Share", "Low", "High"]]) == pytest.approx(
                [*share.values()]
            )
    cell = tables["Groups"].query("ward == 'A / 1' and day == '2025-02' and Category == 'topic 03'")
    assert list(cell.Rows) == [found["groups"]["A / 1 / 2025-02"]["counts"]["topic 03"]["estimate"]]
    assert list(tables["Quotes"].Id) == [quote["id"] for quote in found["quotes"]]

    book = openpyxl.load_workbook(path)
    charts = book["Charts"]._charts
    assert [type(x).__name__[:3] for x in charts] == ["Bar", "Bar", "Bar", "Lin", "Bar"]
    series = charts[1].series[0]
    drawn = [x.value for (x,) in book["Chart data"][series.val.numRef.f.partition("!")[2]]]
    shares = sorted((x["estimate"] for x in found["shares"].values()), reverse=True)
    assert drawn == pytest.approx(shares) and series.errBars is not None


@pytest.mark.parametrize("text", ["=1+1", "{=A1}", "http://a.example/", "<r><t>&</r>"])
def test_users_text_stays_text(saved, text):
    made = MadeUp(80, 3, prefix=text)
    made.columns |= {"id": [text] * 80, "text": [text] * 80, text: [text] * 80}
    book = openpyxl.load_workbook(saved(made, [text])[1])
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert {cell.data_type for cell in cells} == {"s", "n"}
    assert not any(cell.hyperlink for cell in cells)
    assert [cell.value for cell in book["Quotes"][2]][3:6] == [text] * 3
