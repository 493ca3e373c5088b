"""An estimator under the caller's torch settings, and without enough memory."""

from contextlib import contextmanager
from functools import partial

import pytest
import tiny
import torch
from numpy.testing import assert_array_equal

from simplextune import SimplextuneError, TextClassifier, TextGenerator, load
from simplextune.training.model import Model

X, Y = tiny.task(6)


@contextmanager
def float64_default():
    torch.set_default_dtype(torch.float64)
    try:
        yield
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("estimator", [TextClassifier, TextGenerator])
def test_the_callers_torch_settings_change_nothing(backbone_of, tmp_path, estimator):
    generates = estimator is TextGenerator
    backbone = backbone_of("gpt2", "generate") if generates else backbone_of("bert")

    def answers():
        estimator(backbone, max_epochs=1, n_vertices=2).fit(X, Y).save(tmp_path)
        model = load(tmp_path, backbone=backbone)
        return model.score(X, Y) if generates else model.predict_proba(X)

    expected = answers()
    autocast, meta = partial(torch.autocast, "cpu"), partial(torch.device, "meta")
    for setting in (autocast, float64_default, torch.no_grad, torch.inference_mode, meta):
        with setting():
            found = answers()
        assert_array_equal(found, expected)


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        torch.OutOfMemoryError("CUDA out of memory."),
        RuntimeError("DefaultCPUAllocator: can't allocate memory"),
    ],
)
def test_running_out_of_memory_in_load_is_not_called_damage(fitted, tmp_path, monkeypatch, error):
    def fail(*_):
        raise error

    fitted.save(tmp_path)
    monkeypatch.setattr(Model, "merge", fail)
    with pytest.raises(SimplextuneError, match=r"^Ran out of memory\. Close other programs"):
        load(tmp_path, backbone=fitted.backbone_)
