import pytest

from simplextune.app.tables import read_table


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Save text or bytes under a short name, and read the file as a table."""
    monkeypatch.chdir(tmp_path)

    def read(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(name, **options)

    return read
