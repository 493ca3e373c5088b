"""Choosing a file, changing how it is read, and a backbone that does not come, in Chromium."""

import threading

import openpyxl
import pytest
from browsers import click, go, press, saved
from playwright.sync_api import expect
from projects import CLASSES, first, labels_of, write_csv

from simplextune.app.http.page.workspace import Draft
from simplextune.app.parsing.code_book import Category
from simplextune.errors import BackboneError

pytestmark = pytest.mark.slow


def test_a_file_is_chosen_read_in_another_way_and_followed_by_another(
    serve, visit, tmp_path, monkeypatch
):
    book = openpyxl.Workbook()
    for text in ["message", *first(9)]:
        book.active.append([text])
    may = book.create_sheet("May")
    for row in [("a", "b"), ("message", "title"), *((x, x[:-1] + "!") for x in first(4))]:
        may.append(row)
    book.save(tmp_path / "inbox.xlsx")
    (tmp_path / "empty.csv").touch()
    write_csv(tmp_path / "june.csv", ["an owl in June"])
    monkeypatch.chdir(tmp_path)
    server = serve(rows=None, draft=Draft(list(map(Category, CLASSES))))
    page = visit(server)
    click(page, "empty.csv")
    expect(page.locator("dialog .problem")).to_contain_text("is empty")
    click(page, "Cancel")
    click(page, "inbox.xlsx")
    expect(page.locator(".banner")).to_contain_text("Choose another with “Sheet”")
    page.get_by_label("Sheet").select_option("May")
    expect(page.locator(".preview")).to_contain_text("!")
    with page.expect_response("**/choose_reading"):
        page.get_by_label("Header row").fill("2")
        page.keyboard.press("Tab")
    expect(page.locator("main")).to_contain_text("There are 4 rows")
    click(page, "Start labelling")
    text, project = press(page, "2"), server.workspace.project

    go(page, "File")
    with page.expect_response("**/choose_columns"):
        page.get_by_role("checkbox", name="title").check()
    expect(page.locator("th.chosen")).to_have_count(2)
    saved(page, "Changed the columns")
    with page.expect_response("**/choose_columns"):
        page.get_by_label("any number of them").check()
    click(page, "Add a file")
    click(page, "june.csv")
    expect(page.locator("h1")).to_have_text("june.csv")
    ((joined, label),) = labels_of(project).items()
    assert (joined.startswith(text), joined.endswith("!"), label) == (True, True, ["tools"])
    go(page, "Label")
    expect(page.locator(".row-text")).to_have_text("an owl in June")

    go(page, "File")
    click(page, "Close the project")
    page.locator("section", has_text="Recent projects").get_by_role("button").click()
    click(page, "Open inbox.xlsx")
    expect(page.get_by_label("Sheet")).to_have_value("May")


def test_a_first_download_that_fails_or_hangs_can_be_tried_again(
    serve, visit, backbone_of, monkeypatch
):
    ended = threading.Event()

    def fail():
        raise BackboneError("The Hub cannot be reached.")

    attempts = iter([fail, ended.wait, lambda: backbone_of("bert")])
    monkeypatch.setattr("simplextune.app.project.encoder.open_backbone", lambda _: next(attempts)())
    monkeypatch.setattr("simplextune.app.http.page.status.PATIENCE_SECONDS", 0)
    page = visit(serve(classes=CLASSES))
    for message in ("cannot be reached", "slow to arrive"):
        page.locator(".banner", has_text=message).get_by_role("button", name="Try again").click()
    expect(page.locator(".guess .tag")).to_have_count(1)
    expect(page.locator(".banner")).to_have_count(0)
    ended.set()
