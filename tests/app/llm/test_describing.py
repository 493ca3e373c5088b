"""The replies here are model-written imitations of what chats give."""

import json

import pytest
from fake_llm import failed, said, sensible
from hypothesis import given
from hypothesis import strategies as st

from simplextune.app.llm.client import Server, ServerError
from simplextune.app.llm.describing import describe, prompt, read_reply
from simplextune.app.parsing.code_book import Category, CodeBook
from simplextune.errors import InputError, collect_notices

BOOK = CodeBook.parse("billing, sign in, Delivery & returns")
WRITTEN = {
    "billing": {"description": "Charges, refunds.", "examples": ["Paid {twice}, why?", "It's 5€"]},
    "sign in": {"description": "Access: codes.", "examples": ["Locked [again]", "No code"]},
    "Delivery & returns": {"description": "Parcels.", "examples": ["Late", "Wet box"]},
}
CLEAN = json.dumps(WRITTEN, indent=2, ensure_ascii=False)


def curly(text, opening="\u201c", closing="\u201d"):
    parts = text.split('"')
    return "".join(f"{opening}{x}{closing}" if n % 2 else x for n, x in enumerate(parts))


@pytest.mark.parametrize(
    "reply",
    [
        CLEAN,
        f'Sure! Here is {{the}} "book" [1]:\n```json\n{CLEAN}\n```\nWant more {{examples}}?',
        f"Here you go:\njson\nCopy code\n{CLEAN}\nTell me if I should add more!".replace(
            "\n", "\r\n"
        ),
        curly(CLEAN),
        curly(json.dumps(WRITTEN), "\u201e", "\u201c"),
        CLEAN.replace('"\n    ]', '",\n    ],'),
        repr(WRITTEN),
        CLEAN.replace("[", "\\[").replace("]", "\\]"),
        CLEAN.replace("{\n", "{ // a remark\n"),
        CLEAN.replace("sign in", "SignIn"),
        json.dumps({"categories": [{"name": name} | each for name, each in WRITTEN.items()]}),
        "\nNext:\n".join(f"```\n{json.dumps({name: each})}\n```" for name, each in WRITTEN.items()),
        CLEAN.replace("billing", "1. Billing issues").replace("sign in", "Sign-In"),
        CLEAN.replace("Delivery & returns", "deliveries_and_return").replace(
            "examples", "Examples"
        ),
    ],
)
def test_a_reply_as_chats_give_it(reply):
    with collect_notices():
        described = read_reply(BOOK, reply)
    assert described.code_book.to_json() == WRITTEN
    assert (described.missing, described.rest_prompt) == ([], None)


@pytest.mark.parametrize(
    "example", ['He said "no", really', 'A 5" screen', "\u201ca\u201d, \u201cb\u201d"]
)
def test_quotation_marks_inside_an_example(example):
    for spelt in (example, json.dumps(example)[1:-1]):
        book = read_reply(BOOK, CLEAN.replace("Late", spelt)).code_book
        assert book.categories[2].examples == (example, "Wet box")


def test_one_lost_character_never_gives_a_category_the_examples_of_another():
    for at in range(len(CLEAN)):
        with collect_notices():
            book = read_reply(BOOK, CLEAN[:at] + CLEAN[at + 1 :]).code_book
        for each in book:
            others = {x for name in WRITTEN.keys() - {each.name} for x in WRITTEN[name]["examples"]}
            assert others.isdisjoint(each.examples), CLEAN[at - 20 : at + 1]


def test_a_reply_cut_anywhere_keeps_its_whole_categories_and_the_rest_completes_it():
    for end in range(CLEAN.index("},\n") + 1, CLEAN.rindex("  }")):
        part = read_reply(BOOK, f"```json\n{CLEAN[:end]}")
        kept = {name: each for name, each in part.code_book.to_json().items() if each}
        assert kept == {name: WRITTEN[name] for name in WRITTEN if name not in part.missing}
        assert f"only these: {json.dumps(part.missing)}" in part.rest_prompt
    rest = json.dumps({name: WRITTEN[name] for name in part.missing})
    assert read_reply(part.code_book, rest).code_book.to_json() == WRITTEN


@pytest.mark.parametrize("name", ["sign up", "not sign in", "sign in 2", "Anmeldung"])
def test_another_category_is_left_out_and_named(name):
    with collect_notices() as notices:
        described = read_reply(BOOK, CLEAN.replace("sign in", name))
    assert described.missing == ["sign in"] and described.code_book.names == BOOK.names
    assert name in str(notices[0])


def test_the_users_own_words_are_kept_and_their_examples_are_not_sent():
    book = BOOK.updated([Category("billing", "1.2", "Money", "Mine.", ("a real text",))])
    asked = prompt(book, "Mail to a shop")
    assert all(each in asked for each in (*BOOK.names, "Money", "Mine.", "Mail to a shop"))
    assert "a real text" not in asked
    examples = ("a real text", *WRITTEN["billing"]["examples"])
    billing = read_reply(book, CLEAN).code_book.categories[0]
    assert billing == Category("billing", "1.2", "Money", "Mine.", examples)


@pytest.mark.parametrize("reply", ["", "Sorry, no.", prompt(BOOK), '{"a":' * 5000 + "}" * 5000])
def test_a_reply_without_a_description_is_refused(reply):
    with pytest.raises(InputError, match="describes none"), collect_notices():
        read_reply(BOOK, reply)


@given(st.lists(st.text(st.characters(categories=["L", "P", "N", "S"]), min_size=1), min_size=1))
def test_valid_json_is_read_exactly(texts):
    examples = list(dict.fromkeys(f"a {text}" for text in texts))
    reply = json.dumps({"billing": {"examples": examples}}, ensure_ascii=False)
    assert list(read_reply(BOOK, reply).code_book.categories[0].examples) == examples


def test_a_server_is_asked_again_for_what_was_cut_off(llm):
    book, steps = CodeBook.parse(", ".join(f"topic {n}" for n in range(8))), []
    llm.reply = lambda x: said(sensible(x)[:500], "length") if len(llm.requests) == 1 else None
    described = describe(book, Server(llm.url, "tiny"), advance=steps.append)
    assert [len(each.examples) for each in described.code_book] == [8] * 8
    assert steps == [2, 2, 1, 1, 1, 1]


def test_a_server_that_fails_midway_loses_nothing(llm):
    book = CodeBook.parse(", ".join(f"topic {n}" for n in range(8)))
    llm.reply = lambda _: failed(402, "No credit.") if len(llm.requests) > 1 else None
    with collect_notices() as notices:
        assert describe(book, Server(llm.url, "tiny")).missing == ["topic 6", "topic 7"]
    assert "No credit" in str(notices[0])
    with pytest.raises(ServerError, match="No credit"):
        describe(book, Server(llm.url, "tiny"))
