"""`also_train` on a float16 model."""

import copy

import pytest
import tiny
import torch
from adapters.common import CLASSIFIER, batch, close, differ, loss_of, run, snapshot

from simplextune import LoRA, attach


@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize(
    ("family", "auto", "also_train"),
    [
        ("bert", CLASSIFIER, ["classifier", "LayerNorm.bias"]),
        ("gpt2", None, ["wte"]),  # tied to the output layer
        ("t5", None, ["wo"]),  # its parent reads its dtype
    ],
)
def test_a_float16_model_trains_under_a_gradient_scaler(
    family, auto, also_train, autocast, tmp_path
):
    model, inputs = tiny.model(family, auto).half(), batch(family)
    frozen = run(model, inputs)
    before = snapshot(model)
    adapter = attach(model, LoRA(2), also_train=also_train)
    close(run(model, inputs), frozen, 5e-3)

    trainable = [each for each in model.parameters() if each.requires_grad]
    optimizer, scaler = torch.optim.AdamW(trainable, 0.01), torch.amp.GradScaler("cpu", 8.0)
    with torch.autocast("cpu", torch.float16, enabled=autocast):
        loss = loss_of(run(model, inputs))
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    assert all(each.grad.dtype == torch.float32 for each in trainable)
    expected = run(model, inputs)
    assert expected.dtype == torch.float16
    assert differ(expected, frozen)

    close(run(copy.deepcopy(model), inputs), expected)
    adapter.save(tmp_path)
    adapter.switch(tmp_path)
    close(run(model, inputs), expected)
    adapter.remove()
    assert snapshot(model) == before


def test_the_cast_follows_a_conversion_of_the_model():
    model = tiny.model("bert", CLASSIFIER).half()
    adapter = attach(model, LoRA(2), also_train="classifier")
    assert run(model.float(), batch("bert")).dtype == torch.float32
    adapter.remove()
    assert {each.dtype for each in model.parameters()} == {torch.float32}
