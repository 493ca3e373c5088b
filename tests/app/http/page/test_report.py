"""The report, and colleagues' sheets, in Chromium."""

import openpyxl
import pytest
from browsers import click, go, saved
from playwright.sync_api import expect
from projects import CLASSES, TRUTH, answer_audit, first, give, labels_of, read_csv

from simplextune import Recipe
from simplextune.app.parsing.code_book import CodeBook

pytestmark = pytest.mark.slow


def download(page, name, path):
    with page.expect_download() as started:
        click(page, name)
    started.value.save_as(path)
    return path


def test_groups_sentiments_quotes_and_the_rows_behind_a_figure(serve, visit, tmp_path, monkeypatch):
    auto, brief = Recipe.auto, {"max_epochs": 2, "max_steps": None}
    monkeypatch.setattr(Recipe, "auto", lambda **changes: auto(**brief | changes))
    book = {
        "fruit": {"parent": "Living"},
        "tools": {"parent": "Made"},
        "birds": {"parent": "Living"},
    }
    rows = [(x, "NS"[i % 2], f"2024-0{1 + i // 45}-15") for i, x in enumerate(TRUTH)]
    server = serve(rows, CodeBook.from_json(book), False, ["message", "ward", "day"])
    project = server.project
    give(project, first(12))
    project.draw_audit(5)
    audited = answer_audit(project)
    page = visit(server)
    go(page, "Report")
    expect(page.locator(".shares .parent")).to_have_count(2)
    page.get_by_label("Group by").select_option("ward")
    expect(page.locator(".grouping")).to_have_count(1)
    page.get_by_label("And by").select_option("day")
    expect(page.locator(".grouping")).to_have_count(3)
    page.get_by_label("Guess the sentiment").check()
    expect(page.get_by_role("heading", name="Sentiment")).to_contain_text("guess")

    quote = page.locator(".quotes li").first.text_content()
    page.locator(".quotes li button").first.click()
    expect(page.locator(".quotes")).not_to_contain_text(quote)
    swapped = project.snapshot.state.settings["skipped_quotes"]
    assert not {row.id for *_, row in project.results.summary().all_quotes()} & {*swapped}

    page.locator(".grouping").first.locator("tr", has_text="tools").get_by_role(
        "button"
    ).first.click()
    expect(page.locator("dialog h2")).to_have_text("tools · N")
    text = page.locator("dialog li .text").first.text_content()
    assert set(page.locator("dialog .text").all_text_contents()) <= set(list(TRUTH)[::2])
    page.get_by_label("Sentiment on tools").first.select_option("mixed")
    saved(page, 'Labelled 1 row "tools"')
    click(page, "Close")

    go(page, "Accuracy")
    page.get_by_role("link", name="Audit the sentiments").click()
    fields = page.locator(".sentiments select")
    expect(fields).to_have_count(len(audited))
    for field in fields.all():
        if not field.input_value():  # No guess is shown.
            with page.expect_response("**/api/labels"):
                field.select_option("negative")
    go(page, "Report")
    expect(page.get_by_role("heading", name="Sentiment")).not_to_contain_text("guess")
    go(page, "Finish")
    filled = {x["message"]: x for x in read_csv(download(page, "As CSV", tmp_path / "out.csv"))}
    assert filled[text]["sentiment"] == "mixed"
    assert {filled[each]["sentiment"] for each in audited if each != text} == {"negative"}
    assert all(row["sentiment"] for row in filled.values())
    workbook = openpyxl.load_workbook(download(page, "As a workbook", tmp_path / "report.xlsx"))
    cells = {cell for sheet in workbook for row in sheet.values for cell in row}
    assert {"Living", "ward"} <= cells


def test_sheets_are_handed_out_taken_back_and_settled(serve, visit, tmp_path):
    server = serve(classes=CLASSES, learns=False)
    page, project = visit(server), server.project
    go(page, "Colleagues")
    page.get_by_label("Rows").fill("10")
    book = openpyxl.load_workbook(download(page, "Download a sheet", tmp_path / "form.xlsx"))
    cells = list(book.active.iter_rows(min_row=2))
    assert [label.value for _, label in cells] == [None] * 10
    truth = {text.value: TRUTH[text.value] for text, _ in cells}
    disputed = next(text for text, name in truth.items() if name != "birds")
    for name, labels in {"Coder A": truth, "Coder B": truth | {disputed: "birds"}}.items():
        for text, label in cells:
            label.value = labels[text.value]
        book.save(tmp_path / "filled.xlsx")
        click(page, "Take back a sheet")
        click(page, "filled.xlsx")
        page.get_by_label("Who filled it in?").fill(name)
        click(page, "Take it")
        saved(page, f"Took 10 labels from {name}")
    expect(page.locator(".shares .parent td").nth(1)).to_have_text("90%")
    expect(page.locator("main")).to_contain_text("its guesses on 10 rows")
    assert labels_of(project).keys() == truth.keys() - {disputed}
    page.get_by_role("button", name="Use this").first.click()
    expect(page.locator(".reviews")).to_have_count(0)
    assert labels_of(project) == truth
    project.results.save_labels(tmp_path / "labels.csv")
    by = {row["text"]: row["labelled_by"] for row in read_csv(tmp_path / "labels.csv")}
    assert by == dict.fromkeys(truth, "Coder A and Coder B") | {disputed: ""}
    go(page, "Review")
    expect(page.locator(".reviews li", has_text="Coder A and Coder B chose")).to_have_count(9)
