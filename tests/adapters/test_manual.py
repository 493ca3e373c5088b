import re
from pathlib import Path

import pytest

from simplextune.adapters.saved import read_adapter

MANUAL = Path(__file__).parents[2] / "docs" / "attach.md"


@pytest.mark.pretrained
def test_the_manuals_examples_run_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    exec(compile("\n".join(blocks), MANUAL, "exec"), {})
    backbone = read_adapter("billing")[0].backbone
    assert backbone.id == "sentence-transformers/all-MiniLM-L6-v2"
    assert read_adapter("run/checkpoint-2")[0].n_vertices == 2
