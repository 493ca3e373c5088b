import csv
import io
import os
import shlex
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import pytest
import tiny

from simplextune import Recipe
from simplextune.app.cli import main


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out, newline="")))


class Screen(io.TextIOWrapper):
    def isatty(self):
        return True


@pytest.fixture(scope="session")
def run():
    """Run a command line in this process, and check its status. Training takes two epochs."""
    auto = Recipe.auto

    def brief(**changes):
        return auto(**{"max_epochs": 2, "max_steps": None} | changes)

    def run(line, status=0, terminal=False):
        out = (Screen if terminal else io.TextIOWrapper)(io.BytesIO(), "ascii", "replace")
        with (
            redirect_stdout(out),
            redirect_stderr(io.StringIO()) as err,
            patch.object(Recipe, "auto", brief),
        ):
            ended = main(shlex.split(line.replace(os.sep, "/")))
        out.flush()
        assert ended == status, err.getvalue()
        return Result(ended, out.buffer.getvalue().decode(), err.getvalue())

    return run


@pytest.fixture(scope="session")
def train(run, folder_of):
    def train(line, status=0, family="bert"):
        return run(f"train {line} --backbone {folder_of(family)}", status)

    return train


class Files:
    """CSV files in the current folder, as lists of dicts."""

    @staticmethod
    def write(name, rows):
        with Path(name).open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        return rows

    @staticmethod
    def read(name):
        with Path(name).open(newline="", encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))

    @classmethod
    def tickets(cls, name, rows=18, labelled=None, seed=0):
        """The toy task, with labels in its first rows."""
        texts, labels = tiny.task(rows, seed)
        labels = labels[:labelled] + [""] * rows
        made = [{"id": f"{i:03}", "message": x, "topic": labels[i]} for i, x in enumerate(texts)]
        return cls.write(name, made)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Files


@pytest.fixture(scope="session")
def model(train, tmp_path_factory):
    """The folder of a classifier of `files.tickets`, which no test may change."""
    with chdir(tmp_path_factory.mktemp("trained")):
        Files.tickets("tickets.csv")
        train("tickets.csv -o model --max-length 12")
        return Path("model").resolve()
