import re
from pathlib import Path

import pytest
from attaching.ddp_worker import torchrun
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from simplextune import attach
from simplextune.attaching.saved import read_adapter

MANUAL = Path(__file__).parents[2] / "docs" / "attach.md"


@pytest.mark.pretrained
@pytest.mark.slow
def test_the_manuals_examples_run_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(?!# train\.py)(.*?)```", MANUAL.read_text(), re.DOTALL)
    exec(compile("\n".join(blocks), MANUAL, "exec"), {})
    backbone = read_adapter("billing")[0].backbone
    assert backbone.id == "sentence-transformers/all-MiniLM-L6-v2"
    assert read_adapter("run/checkpoint-2")[0].n_vertices == 2


@pytest.mark.pretrained
@pytest.mark.slow
def test_the_manuals_ddp_script_learns_from_both_ranks(tmp_path):
    manual = MANUAL.read_text()
    script = re.search(r"```python\n(# train\.py\n.*?)```", manual, re.DOTALL)[1]
    (tmp_path / "train.py").write_text(script)
    torchrun(re.search(r"```sh\ntorchrun (.*)\n```", manual)[1].split(), tmp_path)

    name = read_adapter(tmp_path / "billing")[0].backbone.id
    model = AutoModelForSequenceClassification.from_pretrained(name, num_labels=2)
    attach(model, tmp_path / "billing")
    # Rank 0, which saves, reads only the texts of class 0.
    texts = ["I was billed twice", "The app crashes"]
    batch = AutoTokenizer.from_pretrained(name)(texts, padding=True, return_tensors="pt")
    assert model(**batch).logits.argmax(dim=1).tolist() == [0, 1]
