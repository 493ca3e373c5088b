"""`describe` and `ask` on the command line."""

import io
import json
import os
import shlex
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from fake_llm import failed

from simplextune.app.cli import main
from simplextune.app.llm import asking
from simplextune.app.llm.client import KEY_VARIABLE
from simplextune.app.parsing.code_book import CodeBook
from simplextune.app.parsing.options import DataOptions
from simplextune.app.workflow.training import prepare_training
from simplextune.errors import collect_notices

TEXTS = [
    "A billing fault",
    "My login fails",
    "",
    "n/a",
    "Both login and billing",
    "My login fails",
]
ANSWERS = ["billing", "login", "", "", "billing", "login"]
CLASSES = "--classes 'billing, login'"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(asking, "default_cache", lambda: tmp_path / "cache" / "answers")
    pd.DataFrame({"customer": "private", "text": TEXTS}).to_csv("in.csv", index=False)

    def run(line, status=0, stdin=""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode()), "utf-8"))
        ended, printed = main(shlex.split(line)), capsys.readouterr()
        assert ended == status, printed.err
        return printed

    return run


@pytest.fixture
def ask(run, llm):
    line = f"ask in.csv {CLASSES} --llm {llm.url} --llm-model tiny -o out.csv"
    return lambda more="", *others: run(f"{line} {more}", *others)


def answers(name="out.csv"):
    read = partial(pd.read_excel, engine="openpyxl") if name.endswith("xlsx") else pd.read_csv
    return read(name, keep_default_na=False).llm_label.tolist()


def test_a_cut_reply_and_its_rest_make_a_code_book(run):
    assert '"A shop"' in run(f"describe {CLASSES} --about 'A shop'").out
    entry = {"description": "Über.", "examples": ["=a, b", "c"]}
    whole = {"billing": entry, "login": entry}
    Path("reply.txt").write_text(json.dumps(whole, ensure_ascii=False)[:-9], "utf-16")
    printed = run(f"describe {CLASSES} --reply reply.txt -o book.xlsx")
    assert "lack a description or examples: login" in printed.err
    assert 'only these: ["login"]' in printed.out
    line = "describe --classes book.xlsx --reply - -o book.xlsx"
    assert "--force" in run(line, 2).err
    assert not run(f"{line} --force", stdin=json.dumps({"login": entry})).out
    assert CodeBook.read("book.xlsx").to_json() == whole


def test_a_server_describes(run, llm):
    book = json.loads(run(f"describe {CLASSES} --llm {llm.url} --llm-model tiny").out)
    assert [len(book[name]["examples"]) for name in ("billing", "login")] == [8, 8]


def test_descriptions_go_to_another_host_only_after_a_yes(run, llm):
    Path("book.csv").write_text("name,typical row\nbilling,Ann paid twice\nlogin,Bob is out\n")
    line = f"describe --llm {llm.url} --llm-model big:cloud"
    said = run(f"{line} --classes book.csv", 2).err
    assert "ollama.com" in said and "Ann paid twice" in said and not llm.requests
    run(f"{line} {CLASSES}")
    run(f"{line} --classes book.csv", 0, "yes\n")
    run(f"{line} --classes book.csv --yes")
    assert ["Ann paid" in str(each.body) for each in llm.requests] == [False, True, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--llm-model m", "--llm with"),
        ("-o a.json", "needs --reply"),
        ("--reply no", "no file"),
    ],
)
def test_bad_options_of_describe(options, message, run):
    assert message in run(f"describe {CLASSES} {options}", 2).err


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_ask_adds_a_column_and_sends_the_texts_alone(name, ask, llm, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, "sk-made-up")
    printed = ask(f"-o {name}")
    assert answers(name) == ANSWERS and len(llm.requests) == 3
    assert "private" not in str([each.body for each in llm.requests])
    assert "sk-made-up" not in str(printed)


def test_several_labels_by_the_flag_or_by_the_users_labels(ask):
    ask("--task multilabel")
    assert answers()[4] == "billing|login"
    pd.DataFrame({"text": TEXTS, "label": ["billing|login", *[""] * 5]}).to_csv("in.csv")
    ask("-o again.csv")
    assert answers("again.csv") == answers()


def test_an_answer_that_no_category_applies_reaches_the_model(ask):
    Path("in.csv").write_text("text\nBoth login and billing\nWhat fine weather\n")
    ask("--task multilabel")
    assert answers() == ["billing|login", "none"]
    options = DataOptions(teacher="llm_label")
    with collect_notices():
        book = CodeBook.parse("billing, login")
        data = prepare_training([options.read("out.csv")], options, code_book=book)
    assert list(data.teacher.values()) == [["billing", "login"], []]


def test_another_host_gets_nothing_without_a_yes(ask, llm):
    for typed in ("", "\n", "no\n"):
        said = ask("--llm-model big:cloud", 2, typed).err
        assert all(
            words in said for words in ("ollama.com", "3 rows", "tokens", "Nothing was sent")
        )
    assert not llm.requests and not Path("out.csv").exists()
    ask("--llm-model big:cloud -n 1", 0, "Yes\n")
    assert len(llm.requests) == 1
    assert "2 rows" in ask("--llm-model big:cloud --yes --force").err
    assert answers() == ANSWERS and len(llm.requests) == 3


def test_a_run_that_fails_resumes(ask, llm):
    llm.reply = lambda _: failed(401) if len(llm.requests) == 3 else None
    assert "so far are saved" in ask("", 2).err
    ask()
    assert answers() == ANSWERS and len(llm.requests) == 4


@pytest.mark.parametrize("options", ["-o in.csv", "-o out.doc", "--text nowhere", "--classes one"])
def test_a_mistake_costs_no_request(options, ask, llm):
    ask(options, 2)
    assert not llm.requests


@pytest.mark.skipif("SIMPLEXTUNE_TEST_LLM" not in os.environ, reason="needs a real server")
def test_a_real_server(run):
    """Set SIMPLEXTUNE_TEST_LLM to "URL MODEL". This proves the protocol, and not the accuracy."""
    url, model = os.environ["SIMPLEXTUNE_TEST_LLM"].split()
    server = f"{CLASSES} --llm {url} --llm-model {model}"
    run(f"ask in.csv {server} -o out.csv")
    assert [each in ("billing", "login") for each in answers()] == [bool(x) for x in ANSWERS]
    assert "no answer" not in run(f"ask in.csv {server} --task multilabel -o several.csv").err
    assert any(json.loads(run(f"describe {server}").out).values())
