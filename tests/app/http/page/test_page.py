"""The page in Chromium, used as a person would use it."""

import shutil
from collections import Counter

import pytest
from browsers import click, go, press, saved, shown
from playwright.sync_api import expect
from projects import CLASSES, TRUTH, first, give, labels_of, read_csv, wait_until

from simplextune import load
from simplextune.app.parsing.code_book import CodeBook
from simplextune.app.project.learner import Learner

pytestmark = pytest.mark.slow

MARKUP = '"><img src=x onerror=a=1><script>a=1</script>{{7*7}} &amp;'
PAGES = ("File", "Label", "In bulk", "Review", "Categories", "Language model", "Colleagues")
PAGES += ("Accuracy", "Report", "Finish")
IS_TOO_WIDE = """() => [document.documentElement, document.getElementById('scroller')]
    .some(each => each.scrollWidth > each.clientWidth)"""


def answer(page):
    return press(page, str(1 + list(CLASSES).index(TRUTH[shown(page)])))


def test_the_whole_job_from_a_raw_file_to_the_downloads(serve, visit, tmp_path):
    server = serve()
    page, project = visit(server), server.project
    expect(page.get_by_role("checkbox", name="message")).to_be_checked()
    click(page, "Start labelling")
    expect(page.locator(".problem")).to_contain_text("at least two categories")
    click(page, "Find themes")
    page.locator(".themes input").first.fill("fruit")
    page.keyboard.press("Enter")
    page.get_by_label("Category", exact=True).nth(1).focus()
    page.keyboard.type("tools\n")
    page.locator(".themes input").first.fill("birds")  # It is kept without a press of Add.
    click(page, "Start labelling")

    guess = page.locator(".guess .tag").text_content()
    assert labels_of(project) == {}
    text = press(page, "Enter")
    assert labels_of(project) == {text: guess}
    press(page, "ArrowLeft")
    assert (shown(page), labels_of(project)) == (text, {})
    press(page, "ArrowRight")
    given = [answer(page) for _ in range(6)]
    assert labels_of(project) == {each: TRUTH[each] for each in given}
    page.reload()
    expect(page.locator(".progress-line")).to_contain_text("6 labelled")

    go(page, "Accuracy")
    page.get_by_label("Rows to audit").fill("50")
    page.get_by_role("button", name="Start an audit").dblclick()
    slip = press(page, str(1 + (1 + list(CLASSES).index(TRUTH[shown(page)])) % 3))
    page.get_by_role("link", name="Correct a slip").click()
    click(page, "Change")
    page.keyboard.type(f"{TRUTH[slip]}\n")
    expect(page.locator(".done")).to_have_text("Changed")
    page.go_back()
    shown(page)
    expect(page.locator(".guess .tag, .badge, .options .active, mark, .similar li")).to_have_count(
        0
    )
    snapshot = project.snapshot
    rest = [snapshot.rows.texts[index] for index in snapshot.audit_to_do[2:]]
    give(project, {each: TRUTH[each] for each in rest})
    answer(page)
    answer(page)
    expect(page.locator(".figure")).to_have_count(2)
    assert labels_of(project)[slip] == TRUTH[slip]
    accuracy = project.results.summary().whole.accuracy["estimate"]
    assert int(page.locator(".figure b").first.text_content()[:-1]) == pytest.approx(
        100 * accuracy, abs=0.5
    )

    page.get_by_label("Accuracy that you need").select_option("0.8")
    saved(page, "Asked for 80%")
    page.reload()
    expect(page.get_by_label("Accuracy that you need")).to_have_value("0.8")

    go(page, "Report")
    expect(page.locator(".shares tbody tr")).to_have_count(3)
    lines = page.locator(".shares tbody tr").all()
    counted = {
        x.locator("th").text_content(): int(x.locator("td").last.text_content()) for x in lines
    }
    go(page, "Finish")
    for button in page.locator(".downloads button").all():
        with page.expect_download() as download:
            button.click()
        download.value.save_as(tmp_path / download.value.suggested_filename)
    rows = read_csv(tmp_path / "t-labelled.csv")
    shutil.unpack_archive(tmp_path / "t-model.zip", tmp_path)
    model = load(tmp_path / "t-model")
    assert f"is {accuracy:.1%} (95%" in (tmp_path / "t-model/README.md").read_text("utf-8")
    assert Counter(row["label"] for row in rows) == Counter(counted)
    assert model.manifest_.rows == 6
    assert [row["prediction"] for row in rows] == list(model.predict(list(TRUTH)))
    own = {row["message"]: row["label"] for row in rows if row["label_source"] == "user"}
    assert own == labels_of(project)
    assert len(own) == len(read_csv(tmp_path / "t-labels.csv")) == 56
    assert "50 audited" in (tmp_path / "t-report.html").read_text("utf-8")
    for name in ("t-labelled.xlsx", "t-report.xlsx"):
        assert (tmp_path / name).read_bytes().startswith(b"PK")


def test_labelling_in_bulk_reviewing_and_changing_categories(serve, visit):
    server = serve(classes=CLASSES)
    page, project = visit(server), server.project
    go(page, "In bulk")
    page.get_by_label("Search").fill("owl")
    expect(page.locator(".found")).to_contain_text("have these words")
    page.keyboard.press("Enter")
    page.keyboard.type("13")
    first_box = page.locator(".ticks input").first.element_handle()
    project.add_category("fish")  # as from another tab, which reloads the rows
    first_box.wait_for_element_state("hidden")
    expect(page.locator(".ticks input:checked")).to_have_count(2)
    page.keyboard.press("Enter")  # A search does not inherit the category.
    expect(page.locator("#toast")).to_contain_text("Choose the category")
    page.get_by_label("Category").select_option(label="fruit")
    click(page, "Label 2 rows as fruit")
    saved(page, 'Labelled 2 rows "fruit"')
    assert all("owl" in text for text in labels_of(project))

    go(page, "Review")
    page.get_by_role("button", name="Change").first.click()
    page.keyboard.type("bi\n")
    saved(page, 'Labelled 1 row "birds"')
    go(page, "Categories")
    click(page, "Edit birds")
    page.keyboard.type("Tools\n")
    expect(page.locator("dialog .problem")).to_contain_text("already a category")
    page.get_by_label("Name", exact=True).fill("owls")
    page.keyboard.press("Enter")
    click(page, "Merge fruit")
    page.get_by_label("Merge into").select_option(label="owls")
    page.locator("dialog").get_by_role("button", name="Merge").click()
    saved(page, "Merged")
    assert list(labels_of(project).values()) == ["owls", "owls"]
    expect(page.locator("dialog")).to_have_count(0)
    page.keyboard.press("Control+z")
    saved(page, "Renamed")
    assert sorted(labels_of(project).values()) == ["fruit", "owls"]
    page.keyboard.press("Control+Shift+z")
    saved(page, "Merged")

    click(page, "Split owls")
    page.get_by_label("The new category").fill("wrens")
    page.locator("dialog .ticks input").first.check()
    page.locator("dialog").get_by_role("button", name="Split").click()
    saved(page, 'Split "wrens" from "owls"')
    assert sorted(labels_of(project).values()) == ["owls", "wrens"]
    click(page, "Undo: Merged")
    expect(page.locator("#toast")).to_contain_text("Undone: Merged")
    assert {"fruit", "wrens"} <= set(project.snapshot.state.code_book.names)
    assert "wrens" in labels_of(project).values()


def test_a_second_enter_labels_no_unread_rows_and_skipped_rows_can_be_returned_to(serve, visit):
    server = serve(classes=CLASSES)
    page, project = visit(server), server.project
    skipped = [press(page, "ArrowRight") for _ in range(2)]
    page.get_by_role("link", name="2 skipped").click()
    expect(page.locator(".progress-line")).to_contain_text("2 skipped rows")
    assert [press(page, "ArrowRight"), press(page, "1")] == skipped
    assert (shown(page), labels_of(project)) == (skipped[0], {skipped[1]: "fruit"})

    page.evaluate("performance.now = () => 0")  # No time passes in which to read.
    go(page, "In bulk")
    click(page, "Tick all")
    box = page.locator(".ticks input").first.element_handle()
    page.keyboard.press("Enter")
    box.wait_for_element_state("hidden")
    page.locator(".ticks input").evaluate_all("all => all.forEach(x => x.checked = true)")
    page.keyboard.press("Enter")
    assert page.evaluate("import('/static/api.js').then(x => x.state.saving)") == 0
    assert len(labels_of(project)) == 11


def test_many_categories_and_several_a_row_by_typing(serve, visit):
    server = serve()
    project, names = server.project, [f"topic_{n}" for n in range(75)] + ["card_lost", "café"]
    project.choose_columns(["message"], "label", multilabel=True)
    project.start(CodeBook.from_json({x: {"parent": "AB"[i % 2]} for i, x in enumerate(names)}))
    page = visit(server)
    expect(page.get_by_role("option")).to_have_count(77)
    page.keyboard.type("lost ca\ncafe\nbrand new\n")  # Enter alone adds no category.
    assert len(project.snapshot.categories) == 77
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.get_by_role("option")).to_have_count(78)
    expect(page.get_by_role("option", selected=True)).to_have_count(3)
    expect(page.locator(".chosen-tags .tag")).to_have_count(3)
    expect(page.locator(".options .parent")).to_have_count(3)
    text = press(page, "Enter")
    assert labels_of(project) == {text: ["card_lost", "café", "brand new"]}


def test_a_row_saved_with_no_category_leaves_the_other_guesses(serve, visit):
    server = serve()
    project = server.project
    project.choose_columns(["message"], "label", multilabel=True)
    project.start(CLASSES)
    page = visit(server)
    page.locator(".guess .tag").wait_for()
    for option in page.get_by_role("option").all():
        if option.get_attribute("aria-selected") == "true":
            option.click()
    text = shown(page)
    click(page, "Save with no category")
    saved(page, "Labelled 1 row with no category")
    wait_until(lambda: project.learner.ranking.snapshot is project.snapshot)
    guesses = [row.guess for row in project.browse.rows(project.snapshot.rows.keys)]
    assert (labels_of(project), guesses.count([]) < 9) == ({text: []}, True)


def test_the_enter_that_ends_a_composition_in_safari_saves_nothing(serve, visit):
    server = serve(classes=CLASSES, learns=False)
    page = visit(server)
    shown(page)
    page.keyboard.type("bi")
    page.get_by_role("combobox").dispatch_event("keydown", {"key": "Enter", "keyCode": 229})
    assert page.evaluate("import('/static/api.js').then(x => x.state.saving)") == 0
    assert labels_of(server.project) == {}
    text = press(page, "Enter")
    assert labels_of(server.project) == {text: "birds"}


def test_two_tabs_a_full_disk_and_a_stopped_server(serve, visit, monkeypatch):
    monkeypatch.setattr(Learner, "catch_up", lambda _: None)
    server = serve([f"{text} {'old ' * 3000}" for text in first(9)], CLASSES, learns=False)
    one, two, project = visit(server), visit(server), server.project
    assert shown(one) == shown(two)
    text = press(one, "1")
    press(two, "2")
    expect(two.locator("#toast")).to_contain_text('labelled "fruit" in another tab')
    assert labels_of(project) == {text: "fruit"}

    mine = press(two, "3")
    go(two, "Review")
    expect(two.locator("main")).to_contain_text("Comparing your labels")  # No model has loaded.
    project.learner.error = "No model."
    expect(two.locator(".reviews li")).to_have_count(2)
    one.keyboard.press("ArrowLeft")  # It undoes its own label, and the other tab shows that.
    expect(two.locator(".reviews li")).to_have_count(1)
    assert labels_of(project) == {mine: "birds"}

    project._store._db.execute("VACUUM")
    project._store._db.execute("PRAGMA max_page_count = 1")
    waiting = shown(one)
    one.keyboard.press("2")
    expect(one.locator("#toast")).to_contain_text("not saved")
    assert (shown(one), len(labels_of(project))) == (waiting, 1)

    server.stop()
    expect(one.locator(".banner").first).to_contain_text("simplextune has stopped")


def test_any_text_is_shown_as_text_and_fits_half_a_screen(serve, visit):
    texts = [MARKUP, "مرحبا، أين طلبي؟", "x" * 3000, "a long one. " * 400]
    server = serve([*texts, *first(4)], dict.fromkeys([MARKUP, "y" * 200, "שלום"], MARKUP))
    project = server.project
    project.learner.training_error = MARKUP  # which also keeps Finish from training
    give(project, {MARKUP: MARKUP, texts[2]: "y" * 200})
    page = visit(server, width=640)
    for _ in range(5):
        direction = "rtl" if shown(page) == texts[1] else "ltr"
        expect(page.locator(".row-text")).to_have_css("direction", direction)
        assert not page.evaluate(IS_TOO_WIDE)
        press(page, "ArrowRight")
    project.unskip()
    for name in PAGES:
        go(page, name)
        expect(page.locator("main .card:visible").first).to_be_visible()
        assert not page.evaluate(IS_TOO_WIDE), name
        expect(page.locator("body img, body script")).to_have_count(1)  # the logo
    expect(page.locator(".banner.bad")).to_contain_text(MARKUP)
