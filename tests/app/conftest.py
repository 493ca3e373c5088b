from pathlib import Path

import pytest

from simplextune.app.tables import read_table
from simplextune.errors import collect_notices


@pytest.fixture
def read(tmp_path, monkeypatch):
    """From a file's text to its table, without the reader's notices."""
    monkeypatch.chdir(tmp_path)

    def read(text, name="t.csv"):
        Path(name).write_text(text, encoding="utf-8", newline="")
        with collect_notices():
            return read_table(name)

    return read


@pytest.fixture
def said():
    """Whether a notice so far has these words."""
    with collect_notices() as notices:
        yield lambda words: any(words in notice.text for notice in notices)
