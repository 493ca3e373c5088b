"""The page in Chromium, at the widths of a desktop and of a phone."""

import numpy as np
import pytest
from browsers import chromium
from sklearn import metrics
from summaries import MadeUp

from simplextune.app.report.model_report import render
from simplextune.app.report.summary_report import render_summary
from simplextune.app.workflow.summary import NewTheme
from simplextune.app.workflow.summary_data import Disagreement

TASKS = ["classify", "multilabel", "regress"]
MARKUP = '"><img src=x></title><script>a=1</script>{{7*7}}_&amp;'

# What sticks out of its card, or out of its own box, but for what is inside a box that scrolls.
OVERFLOWING = """() => [...document.querySelectorAll('main *')].filter(each => {
    if (each.closest('.scrolls') || !each.getClientRects().length) return false;
    const box = each.getBoundingClientRect();
    const card = (each.closest('section') || document.body).getBoundingClientRect();
    const spills = each instanceof HTMLElement && each.scrollWidth > each.clientWidth + 1;
    return spills || box.left < card.left - 1 || box.right > card.right + 1;
}).map(each => each.outerHTML.slice(0, 100))"""
SMALLEST_LETTERS = """() => Math.min(...[...document.querySelectorAll('text,td,th,p')].map(each =>
    parseFloat(getComputedStyle(each).fontSize)
    * (each.getScreenCTM ? Math.hypot(each.getScreenCTM().a, each.getScreenCTM().b) : 1)))"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, manifest, tmp_path):
    """Open a page, or the report on some evidence, all unfolded and with its policy off."""

    def visit(evidence, name="tickets", **options):
        path = tmp_path / "report.html"
        html = evidence if isinstance(evidence, str) else render(evidence, manifest, name, [name])
        path.write_text(html, encoding="utf-8")
        page, requests = browser.new_page(bypass_csp=True, offline=True, **options), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        for summary in page.locator("summary").all():
            summary.click()
        assert requests == [path.as_uri()]
        return page

    yield visit
    for context in browser.contexts:
        context.close()


@pytest.fixture
def large(evidence_of):
    """3,080 rows of 77 labels, of which a quarter are wrong."""

    def large(task, **changes):
        random, truth = np.random.default_rng(0), np.arange(3080) % 77
        predicted = np.where(random.random(3080) < 0.25, random.permutation(truth), truth)
        forms = {"classify": np.arange(77), "multilabel": np.eye(77, dtype=int)}
        form = forms.get(task, np.linspace(-2e6, 3e7, 77))
        return evidence_of(form[truth], form[predicted], **changes)

    return large


@pytest.mark.parametrize("task", TASKS)
def test_text_that_looks_like_markup_stays_text(visit, large, task):
    labels = [f"{MARKUP}{code}" for code in range(77)]
    texts, places = [(MARKUP, MARKUP)] * 3080, [MARKUP] * 3080
    page = visit(large(task, labels=labels, texts=texts, places=places), name='<img src="x">')
    assert page.locator("img, script, link, a, [src], [href]").count() == 0
    assert page.title() == '<img src="x">: how good is this model?'
    assert page.locator("blockquote").all_inner_texts() == [MARKUP] * 40
    if task != "regress":
        assert sorted(page.locator(".labels .own").all_inner_texts()) == sorted(labels)
    if task == "classify":
        assert page.locator(".matrix th").first.get_attribute("title") in labels


@pytest.mark.parametrize("task", TASKS)
def test_nothing_overflows_or_shrinks_away_at_77_labels(visit, large, task):
    labels = [f"balance_not_updated_after_a_cheque_or_cash_deposit_{code}" for code in range(77)]
    texts, trained_on = ["W" * 5000] * 3080, np.arange(3080) < 9
    page = visit(large(task, labels=labels, texts=texts, trained_on=trained_on), name="m" * 90)
    for width in (1280, 901, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.evaluate(OVERFLOWING) == []
        assert page.evaluate(SMALLEST_LETTERS) >= 9


def test_whole_matrix_fits_a_desktop_and_holds_every_row(visit, large):
    evidence = large("classify")
    page = visit(evidence, java_script_enabled=False)
    assert page.locator(".heatmap").bounding_box()["width"] <= 1080
    matrix = metrics.confusion_matrix(evidence.truth, evidence.answers.predicted)
    assert page.locator(".heatmap rect title").all_text_contents() == [
        f"label {i} → label {j}: {matrix[i, j]} of 40" for i, j in np.argwhere(matrix)
    ]


def test_figures_are_drawn_where_they_belong(visit, evidence_of):
    page = visit(evidence_of([0, 0, 0, 1], [0, 1, 1, 1], frozen=[0, 0, 0, 1]))
    assert page.locator(".figure").inner_text() == "50.0% accuracy"
    assert page.locator(".rival b").all_inner_texts() == ["50.0%", "100.0%", "75.0%"]
    widths = [bar.bounding_box()["width"] for bar in page.locator(".rival .bar").all()]
    assert np.divide(widths, widths[1]) == pytest.approx([0.5, 1, 0.75], abs=0.01)
    assert page.locator(".matrix td:not(.corner)").all_inner_texts() == ["1", "2", "", "1"]
    assert page.locator(".labels tr").nth(1).inner_text().split()[2:] == ["3", "100%", "33%"]

    # The four rows are 77.5% sure on average, and half of them are right.
    frame, dot = (page.locator(f"#confidence {x}").bounding_box() for x in (".ideal", "circle"))
    across = (dot["x"] + dot["width"] / 2 - frame["x"]) / frame["width"]
    down = (dot["y"] + dot["height"] / 2 - frame["y"]) / frame["height"]
    assert (across, 1 - down) == pytest.approx((0.775, 0.5), abs=0.02)
    assert page.locator("#training circle").count() == 3


@pytest.mark.slow
@pytest.mark.parametrize("by_month", [True, False])
def test_a_summary_keeps_text_as_text_fits_and_draws_its_shares_to_scale(visit, by_month):
    made = MadeUp(600, 30, prefix=MARKUP, several=False, skill=6)
    names = [f"2025-0{x}" if by_month else f"{x}{MARKUP}" for x in range(1, 7)]
    made.relabel(range(100), 0)
    made.columns[MARKUP] = np.repeat(names, 100)
    summary = made.summary(made.draw(240), by=[MARKUP], sentiment=True)
    summary.disagreements = [Disagreement(MARKUP, MARKUP, {MARKUP: MARKUP, "b": [MARKUP]})]
    summary.novelty.is_new, summary.themes = True, [NewTheme(0.1, [MARKUP], ["W" * 5000])]

    page = visit(render_summary(summary, MARKUP, 60))
    assert page.locator("img, script, link, a, [src], [href]").count() == 0
    assert sorted(page.locator(".shares .category .own").all_inner_texts()) == made.labels
    assert ("fell from" if by_month else "is higher") in page.locator(".changes").inner_text()
    bars = page.eval_on_selector_all(".shares rect", "all => all.map(x => x.getBBox().width)")
    shares = [column.mean()["estimate"] for column in summary.outline]
    assert np.divide(bars, bars[0]) == pytest.approx(np.divide(shares, shares[0]), abs=0.01)
    for media, width in (("screen", 1280), ("screen", 360), ("print", 688)):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.evaluate(OVERFLOWING) == []


@pytest.mark.slow
def test_a_plain_summary_prints_on_one_page_in_plain_words(visit):
    made = MadeUp(600, 9, several=False, parents=0)
    page = visit(render_summary(made.summary(made.draw(100)), "e5", 60))
    assert page.pdf(format="A4").count(b"/Type /Page\n") == 1
    assert "class" not in page.locator("main").inner_text().lower()
    assert page.locator("h2").first.inner_text() == "Main findings"
