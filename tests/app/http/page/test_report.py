"""The report, and colleagues' sheets, in Chromium."""

import openpyxl
import pytest
from browsers import click, go, press, saved, shown
from playwright.sync_api import expect
from projects import CLASSES, TRUTH, answer_audit, first, give, labels_of, read_csv, write_csv

from simplextune.app.http.page.workspace import Draft
from simplextune.app.parsing.code_book import Category, CodeBook
from simplextune.app.tables import Tint

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_this_process")]


def download(page, name, path):
    with page.expect_download() as started:
        click(page, name)
    started.value.save_as(path)
    return path


def test_groups_sentiments_quotes_and_the_rows_behind_a_figure(serve, visit, tmp_path):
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
    # No guess is shown. The fields are filled faster than they are saved.
    fields.evaluate_all("""all => all.filter(x => !x.value).forEach(x => {
        x.value = "negative";
        x.dispatchEvent(new Event("change"));
    })""")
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


def test_amber_rows_follow_the_target_and_an_enlarged_audit_can_be_given_up(serve, visit, tmp_path):
    server = serve(classes=CLASSES)
    page, project = visit(server), server.project
    give(project, first(12))
    project.draw_audit(40)
    project.train()
    # An auditor who agrees with the model, so that some target is met whatever it has learnt.
    texts = [project.snapshot.rows.texts[index] for index in project.snapshot.audited]
    give(project, dict(zip(texts, project.learner.trained.estimator.predict(texts), strict=True)))
    amber = {}
    for target in ("99%", "80%"):
        go(page, "Accuracy")
        page.get_by_label("Accuracy that you need").select_option(label=target)
        saved(page, target)
        page = visit(server)  # Another tab has the same target.
        go(page, "Finish")
        expect(page.locator(".downloads")).to_contain_text(f"the rest to be {target} right")
        sheet = openpyxl.load_workbook(download(page, "for Excel", tmp_path / "out.xlsx")).active
        colours = [row[1].fill.fgColor.rgb[2:] for row in sheet.iter_rows(min_row=2)]
        amber[target] = colours.count(Tint.DOUBTFUL.value[-6:])
    assert amber["99%"] == 38 > 10 > amber["80%"]

    go(page, "Accuracy")
    page.get_by_label("More rows").fill("5")
    click(page, "Enlarge the audit")
    press(page, "1")
    go(page, "Accuracy")
    click(page, "Give it up")
    click(page, "Give them up")
    expect(page.locator(".audit")).to_contain_text("40 audited at random")


def test_next_month_is_told_its_audits_size_and_joins_the_report(serve, visit, tmp_path):
    texts = list(TRUTH)
    server = serve(texts[:60], CLASSES)
    page, project = visit(server), server.project
    project.draw_audit(40)
    answer_audit(project)
    write_csv(tmp_path / "june.csv", texts[60:])
    go(page, "File")
    click(page, "Add a file")
    click(page, "june.csv")
    expect(page.locator(".files tbody tr")).to_have_text(
        ["t.csv6040 rowsOpen", "june.csv30NoneThis one"]
    )
    go(page, "Accuracy")
    expect(page.locator(".audit")).to_contain_text("rows of june.csv, going by the model's errors")
    needed = project.results.report().summary.audits[1].rows_needed
    expect(page.get_by_label("Rows to audit")).to_have_value(str(needed))
    go(page, "Report")
    expect(page.locator(".grouping th")).to_contain_text(["t.csv", "june.csv"])
    expect(page.locator("main")).to_contain_text("No audit was drawn from 30 of the rows")
    assert "june.csv" in page.locator(".grouping").text_content()
    page.locator(".grouping tbody button").first.click()
    expect(page.locator("dialog li").first).to_contain_text("t.csv, line")
    click(page, "Close")

    # An export that starts from the first month again would count those rows twice.
    project.open_file(write_csv(tmp_path / "all.csv", texts))
    expect(page.locator(".empty")).to_contain_text("count twice")
    for name in ("t.csv", "june.csv"):
        with page.expect_response("**/api/files?"):
            page.get_by_role("checkbox", name=name).uncheck()
    expect(page.locator("main")).to_contain_text("90 rows: 40 already labelled")


def test_a_second_question_is_set_up_and_one_download_has_both(serve, visit, tmp_path):
    rows = list(zip(first(20), list(TRUTH)[20:40], strict=True))
    page = visit(serve(rows, header=["Q1", "Q2"], draft=Draft(list(map(Category, CLASSES)))))
    expect(page.locator("main")).to_contain_text("add the others under File")
    if not page.get_by_role("checkbox", name="Q1").is_checked():
        page.get_by_role("checkbox", name="Q1").check()
    expect(page.locator("th.chosen")).to_have_text("Q1")
    click(page, "Start labelling")
    one = press(page, "1")
    go(page, "Finish")
    expect(page.locator(".ready")).to_be_visible()
    go(page, "File")
    expect(page.locator("th.chosen")).to_have_text("Q1")
    click(page, "Add a question")
    page.get_by_label("Start from this question's categories").check()
    click(page, "Set it up")
    page.get_by_label("Category", exact=True).first.fill("food")
    click(page, "Start labelling")
    two = press(page, "1")
    go(page, "Finish")
    filled = read_csv(download(page, "As CSV", tmp_path / "out.csv"))
    assert {x["Q1"]: x["Q1_label"] for x in filled}[one] == "fruit"
    assert {x["Q2"]: x["Q2_label"] for x in filled}[two] == "food"
    assert all(x["Q1_label"] and x["Q2_label"] for x in filled)
    page.get_by_label("Question").select_option(label="Q1")
    saved(page, '"fruit"')
    go(page, "Label")
    assert shown(page) in first(20)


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
