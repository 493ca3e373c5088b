"""Setting up, and a language model's help, in Chromium."""

import json
import threading

import pytest
from browsers import click, go, saved, shown
from fake_llm import FakeLLM
from playwright.sync_api import expect
from projects import CLASSES, TRUTH, first, give, labels_of

from simplextune.app.http.page.workspace import Draft
from simplextune.app.llm.client import KEY_VARIABLE
from simplextune.app.parsing.code_book import Category

pytestmark = pytest.mark.slow

PASTE = """(field, text) => {
    const clipboardData = new DataTransfer();
    clipboardData.setData("text", text);
    field.dispatchEvent(new ClipboardEvent("paste", {clipboardData, bubbles: true}));
}"""
CUT_OFF = """Sure! Here you are:
```json
{"fruit": {"description": "Sweet things.", "examples": ["a ripe pear", "a plum"]},
 "tools": {"descr"""
THE_REST = {"tools": {"description": "Sharp things.", "examples": ["a saw"]}}


def start(page, project):
    click(page, "Start labelling")
    shown(page)
    return project.snapshot.state.code_book.to_json()


def paste(page, text):
    page.get_by_label("Category", exact=True).last.evaluate(PASTE, text)


def connect(page, llm, model):
    page.get_by_label("Server's address").fill(llm.url)
    page.get_by_label("Model", exact=True).fill(model)


def test_a_chats_reply_gives_descriptions_and_examples_to_edit(serve, visit):
    server = serve(learns=False, draft=Draft([Category("fruit", code="7"), Category("tools")]))
    page = visit(server)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    prompt, reply = page.get_by_label("Copy this"), page.get_by_label("Paste its whole reply")
    with page.expect_response("**/describe/prompt"):
        page.get_by_label("What are the texts").fill("Notes from a farm")
    page.wait_for_function("x => x.value.includes('a farm')", arg=prompt.element_handle())
    click(page, "Copy the prompt")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert all(word in copied for word in ("fruit", "tools", "Notes from a farm"))
    assert not any(text in copied for text in TRUTH)

    reply.fill("I cannot help with that.")
    click(page, "Read the reply")
    expect(page.locator(".outcome .problem")).to_contain_text("none of the categories")
    reply.fill(CUT_OFF)
    click(page, "Read the reply")
    expect(page.locator(".lacking")).to_contain_text("Still missing: tools.")
    assert 'only these: ["tools"]' in prompt.input_value()
    reply.fill(json.dumps(THE_REST))
    click(page, "Read the reply")
    expect(page.locator(".outcome")).to_contain_text("All 2 categories")

    click(page, "2 examples")
    page.get_by_label("Examples", exact=True).first.fill("a ripe pear\na red apple")
    page.reload()
    fruit = {
        "code": "7",
        "description": "Sweet things.",
        "examples": ["a ripe pear", "a red apple"],
    }
    assert start(page, server.project) == {"fruit": fruit} | THE_REST
    assert labels_of(server.project) == {}


def test_what_is_pasted_typed_and_chosen_in_the_set_up_is_kept(serve, visit):
    rows = [(text, name if place < 2 else "") for place, (text, name) in enumerate(TRUTH.items())]
    server = serve([*rows, ("n/a", "")], learns=False, header=["message", "topic"])
    page, second = visit(server), visit(server)
    expect(page.locator("main")).to_contain_text("Set apart as no answer, such as “n/a”: 1 row")
    page.get_by_role("checkbox", name="topic").check()
    expect(second.get_by_role("checkbox", name="topic")).to_be_checked()
    page.get_by_role("checkbox", name="topic").uncheck()
    expect(page.locator(".known")).to_contain_text("fruit")

    paste(page, "birds: owls, wrens")
    expect(page.get_by_label("Description").first).to_have_value("owls, wrens")
    paste(page, "Name\tDescription\tExamples\nfish\tthey swim\ta cod\nBirds\t\tan owl")
    expect(page.get_by_role("button", name="1 example")).to_have_count(2)
    page.get_by_label("for texts that fit no category").check()
    page.reload()
    assert start(page, server.project) == {
        "Birds": {"description": "owls, wrens", "examples": ["an owl"]},
        "fish": {"description": "they swim", "examples": ["a cod"]},
        **{name: {} for name in ("fruit", "tools", "None of these")},
    }
    assert labels_of(server.project) == first(2)


def test_examples_come_later_from_a_server_or_by_typing(serve, visit):
    server = serve(classes=CLASSES, learns=False)
    page, project = visit(server), server.project
    page.get_by_role("link", name="give the categories examples").click()
    page.get_by_text("Or have a server do both").click()
    with FakeLLM() as llm:
        connect(page, llm, "tiny")
        click(page, "Send it the prompt")
        expect(page.locator(".categories .count")).to_have_text(["8 examples"] * 3)
    assert set(llm.texts) == {None}

    click(page, "Edit birds")
    page.get_by_label("Examples, one on each line").fill("an owl\n\na wren")
    project.edit_category(list(project.snapshot.categories)[2], "owls")  # as from another tab
    click(page, "Save")
    saved(page, 'Described "owls"')
    click(page, "Paste a code book")
    page.get_by_label("Code book", exact=True).fill("fish: they swim")
    page.locator("dialog").get_by_role("button", name="Add").click()
    expect(page.locator(".categories li")).to_have_count(4)
    book = project.snapshot.state.code_book
    assert book.find("owls").examples == ("an owl", "a wren")
    assert book.find("fish").description == "they swim"


def test_a_language_model_is_asked_after_a_yes_and_its_answers_are_not_labels(
    serve, visit, monkeypatch
):
    monkeypatch.setenv(KEY_VARIABLE, "a-secret-key")
    server, go_on = serve(first(12), CLASSES), threading.Event()
    page, project, mistake = visit(server), server.project, list(TRUTH)[1]
    give(project, first(6) | {mistake: "birds"})

    def reply(request):
        assert len(llm.requests) == 1 or go_on.wait(120)
        return json.dumps({"category": TRUTH[request.text]})

    with FakeLLM(reply) as llm:
        go(page, "Language model")
        connect(page, llm, "tiny:cloud")  # which the server would pass on to another host
        page.keyboard.press("Enter")
        expect(page.locator("dialog")).to_contain_text("12 rows will be sent to tiny:cloud on")
        expect(page.locator("dialog")).to_contain_text("tokens")
        page.keyboard.press("Enter")
        expect(page.locator("dialog")).to_have_count(0)
        assert llm.requests == []
        click(page, "Ask the model")
        page.get_by_role("button", name="Send to ollama.com").click()
        expect(page.locator(".standing")).to_contain_text("Asked about 1 of 12")
        go_on.set()
        expect(page.locator(".standing")).to_contain_text(
            "12 answers from tiny:cloud on ollama.com"
        )
    assert llm.requests[0].headers["authorization"] == "Bearer a-secret-key"
    assert "a-secret-key" not in page.content() + page.evaluate("JSON.stringify(sessionStorage)")
    assert labels_of(project) == first(6) | {mistake: "birds"}

    go(page, "Review")
    expect(page.locator(".reviews li").first).to_contain_text(mistake)
    expect(page.locator(".reviews li").first).to_contain_text("tiny:cloud answeredtools")
    click(page, "Use its answer")
    saved(page, 'Labelled 1 row "tools"')
    go(page, "Label")
    expect(page.locator(".answer .tag")).to_have_text(TRUTH[shown(page)])


def test_with_several_a_row_a_guess_that_is_typed_or_moved_to_is_ticked(serve, visit):
    server = serve(draft=Draft([Category(name, examples=(f"a {name}",)) for name in CLASSES]))
    page, project = visit(server), server.project
    page.get_by_label("any number of them").check()
    expect(page.get_by_label("for texts that fit no category")).to_be_hidden()
    start(page, project)
    page.locator(".guess .tag").first.wait_for()
    guessed = page.get_by_role("option", selected=True).locator("bdi").all_text_contents()
    page.keyboard.type(f"{(guessed or ['tools'])[0]}\n")
    page.keyboard.press("ArrowDown")
    if "fruit" not in guessed:
        page.keyboard.press("Enter")
    page.keyboard.type("bird")
    text = shown(page)
    page.locator(".row-foot .primary").click()
    saved(page, "Labelled 1 row")
    assert set(labels_of(project)[text]) == {*(guessed or ["tools"]), "fruit", "birds"}
