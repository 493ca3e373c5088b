import io
import json
import os
import shlex
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import tiny

from simplextune.app.cli import main
from simplextune.bench import plots
from simplextune.bench.glue_data import TASKS

PLOTS = ("score_against_size", "heat_maps", "triangles")


@pytest.fixture(scope="session")
def glue(tmp_path_factory):
    """The toy task in the layout of GLUE: 90 training and 30 validation rows for each task."""
    root = tmp_path_factory.mktemp("glue")
    for seed, (name, task) in enumerate(TASKS.items()):
        texts, topics = tiny.task(120, seed)
        codes = pd.Series(topics).map(list(tiny.TOPICS).index)
        labels = {"mnli": codes, "stsb": codes * 2.5}.get(name, codes % 2)
        sides = [texts, [f"here {row}" for row in range(120)]]
        frame = pd.DataFrame(dict(zip(task.columns, sides, strict=False)) | {"label": labels})
        (root / name).mkdir()
        frame[:90].to_parquet(root / name / "train.parquet")
        frame[90:].to_parquet(root / name / f"{task.validation}.parquet")
    return root


@pytest.fixture
def bench(tmp_path, monkeypatch):
    """Run `simplextune bench ...` in an empty folder, and check its status.

    Drawing a plot takes longer than a tiny fit, so only `plot=True` does it.
    """
    monkeypatch.chdir(tmp_path)
    drawing = {name: getattr(plots, name) for name in PLOTS}

    def run(line, status=0, plot=False):
        for name, draw in drawing.items():
            monkeypatch.setattr(plots, name, draw if plot else lambda *_: None)
        out = io.TextIOWrapper(io.BytesIO(), "utf-8")
        with redirect_stdout(out), redirect_stderr(io.StringIO()) as err:
            ended = main(["bench", *shlex.split(line.replace(os.sep, "/"))])
        assert ended == status, err.getvalue()
        out.flush()
        return SimpleNamespace(out=out.buffer.getvalue().decode(), err=err.getvalue())

    return run


@pytest.fixture
def small(glue, folder_of):
    """The options of a quick run. Later ones override them."""
    return f"--data {glue} --out out --backbone {folder_of('bert')} --max-epochs 1"


@pytest.fixture
def records():
    """The records in a folder, by key."""

    def read(out="out"):
        paths = Path(out).glob("records/*.jsonl")
        found = [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]
        return {each["key"]: each for each in found}

    return read
