"""The README and the tutorial, run as they are written."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

from simplextune import Recipe
from simplextune.cli import main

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
    for command in commands("docs/tutorial.md"):
        run(command + ["--backbone", folder_of("bert"), "--max-length", "6"] * ("train" in command))
    labelled = pd.read_excel("labelled.xlsx")
    assert len(labelled) == len(pd.read_csv("examples/new_tickets.csv"))
    assert labelled.topic.notna().all()
