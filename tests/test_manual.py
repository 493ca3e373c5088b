"""The README and the tutorial, run as they are written."""

import re
import shlex
import shutil
import webbrowser
from pathlib import Path

import pandas as pd
import pytest

from simplextune import Recipe
from simplextune.app.cli import main
from simplextune.app.http.server import Server
from simplextune.app.project.learner import Learner

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).splitlines()
    return [shlex.split(line, comments=True) for line in lines if line.startswith("simplextune ")]


def run(command):
    assert main(command[1:]) == 0


@pytest.fixture
def beside_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    # `label` would run until Ctrl-C. tests/app/http/page/ uses its page.
    monkeypatch.setattr(Server, "run", lambda _: None)
    monkeypatch.setattr(Learner, "start", lambda _: None)
    monkeypatch.setattr(webbrowser, "open", lambda _: None)


@pytest.mark.pretrained
def test_the_readmes_examples_run_in_order(beside_examples, monkeypatch):
    monkeypatch.setattr(Recipe, "epochs", lambda *_: 1)  # test_pretrained.py trains to the end
    for command in commands("README.md"):
        run(command)
    labelled, tickets = pd.read_excel("labelled.xlsx"), pd.read_csv("examples/tickets.csv")
    assert set(labelled.prediction) == set(tickets.topic)
    assert Path("tickets.html").is_file()
    names = {}
    exec(compile("\n".join(blocks("README.md", "python")), "README.md", "exec"), names)
    assert names["model"].predict(["I was charged twice this month"]).tolist() == ["billing"]


def test_the_tutorials_commands_run_in_order(beside_examples, folder_of):
    pd.read_csv("examples/inbox.csv")[::4].to_csv("examples/inbox.csv", index=False)
    given = {}
    for command in commands("docs/tutorial.md"):
        run(command + ["--backbone", folder_of("bert"), "--max-length", "6"] * ("train" in command))
        if command[1] in ("suggest", "sample", "agree"):  # The reader labels the sheet.
            form = pd.read_excel(command[-1])
            form["label"] = [("billing", "bug", "returns")[id % 3] for id in form.id]
            if command[1] == "sample":  # So does a colleague, who differs on the first rows.
                form["sentiment"], audited = "mixed", form.id[5:]
                other = form.assign(label=["account"] * 5 + list(form.label[5:]))
                other.to_excel("second.xlsx", index=False)
            form.to_excel(command[-1], index=False)
            given |= dict(zip(form.id, form.label, strict=True))
    assert len(pd.read_excel("settle.xlsx")) == 5
    labelled = pd.read_excel("labelled.xlsx", index_col="id")
    assert labelled.label[labelled.label_source == "user"].to_dict() == given
    assert set(labelled.sentiment[audited]) == {"mixed"}
    assert labelled.sentiment_as_guessed[audited].isna().all()
    for filled in (labelled, pd.read_excel("next_month.xlsx")):
        assert filled[["label", "sentiment"]].notna().all(axis=None)
    report = "".join(x.to_csv() for x in pd.read_excel("board.xlsx", sheet_name=None).values())
    assert all(word in report for word in ("Using the shop", "Marketplace", "2026-02", "mixed"))


def test_the_labelling_pages_example_runs(beside_examples, folder_of, monkeypatch):
    auto, brief = Recipe.auto, {"max_epochs": 1}
    monkeypatch.setattr(
        "simplextune.app.project.learner.choose_backbone", lambda _: folder_of("bert")
    )
    monkeypatch.setattr(Recipe, "auto", lambda **changes: auto(**changes | brief))
    pd.read_csv("examples/inbox.csv")[:30].to_csv("examples/inbox.csv", index=False)
    exec(compile(blocks("docs/page.md", "python")[0], "page.md", "exec"), {})
    sources = pd.read_excel("inbox-labelled.xlsx").label_source
    assert sources.value_counts().to_dict() == {"model": 29, "user": 1}
