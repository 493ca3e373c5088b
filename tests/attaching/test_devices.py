"""Every kind of adapter on a simulated Apple GPU, compared with the CPU."""

import peft
import pytest
import tiny
import torch
from accelerator import simulated_mps
from adapters.common import CLASSIFIER, batch, close, gradients, loss_of, run, trained

from simplextune import Bottleneck, LoRA, Prefix, UniPELT, attach
from simplextune.analysis import amplification, describe_updates, subspace_similarity

EVERY_LAYER = LoRA(2, targets=["all", "embedding"], dropout=0.1, bias="all")
PREFIX = Prefix(3, hidden_size=8)


def on_mps(inputs):
    return {name: tensor.to("mps") for name, tensor in inputs.items()}


@pytest.mark.parametrize("attached_first", [False, True])
@pytest.mark.parametrize(
    ("family", "adapter"),
    [
        ("bert", EVERY_LAYER),
        ("bert", LoRA(2, targets="feed_forward")),  # the first attention needs no gradient
        ("bert", Bottleneck(8)),
        ("bert", UniPELT(length=3, hidden_size=8, rank=2)),
        ("mpnet", PREFIX),
        ("gpt2", [LoRA(2), Prefix(3, shift_positions=True, hidden_size=None)]),
        ("t5", [LoRA(2), PREFIX]),
    ],
)
def test_an_adapter_trains_merges_saves_and_loads(family, adapter, attached_first, tmp_path):
    model, inputs = tiny.model(family), batch(family)
    frozen, also_train = run(model, inputs), "pooler.dense.bias" if family == "bert" else ()
    with simulated_mps():
        handle = attach(model if attached_first else model.to("mps"), adapter, 2, also_train)
        moved = on_mps(inputs)
        loss_of(run(model.to("mps").train(), moved).cpu()).backward()
        trainable = [each for each in model.parameters() if each.requires_grad]
        torch.optim.AdamW(trainable, 0.05).step()
        assert any(each is not None and each.any() for each in gradients(model).values())
        expected = run(model.eval(), moved).cpu()
        if handle.installed.updates:
            handle.merge()
        handle.save(tmp_path)
        handle.switch(tmp_path)
        close(run(model, moved).cpu(), expected, 1e-4)
        handle.remove()
        close(run(model, moved).cpu(), frozen)
    close(run(attach(tiny.model(family), tmp_path).model, inputs), expected, 1e-4)


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
def test_switching_to_pefts_adapter_with_another_head(tmp_path):
    config = peft.LoraConfig(r=2, task_type="SEQ_CLS", target_modules=["word_embeddings", "key"])
    model, other = tiny.model("bert", CLASSIFIER), tiny.model("bert", CLASSIFIER, num_labels=3)
    other.bert.load_state_dict(model.bert.state_dict())
    theirs = tiny.randomise(peft.get_peft_model(other, config)).eval()
    theirs.save_pretrained(tmp_path, save_embedding_layers=True)
    expected = run(theirs, batch("bert"))
    with simulated_mps():
        attach(model.to("mps"), "lora").switch(tmp_path)
        close(run(model, on_mps(batch("bert"))).cpu(), expected)


def test_analysis_takes_a_model_and_matrices_on_the_device(tmp_path):
    model, matrix = tiny.model("bert"), torch.randn(3, 9)
    trained(model, LoRA(2), 2).save(tmp_path)
    rows, factors = describe_updates(tmp_path), amplification(tmp_path, model)
    with simulated_mps():
        assert describe_updates(tmp_path) == rows
        assert amplification(tmp_path, model.to("mps")) == pytest.approx(factors)
        assert subspace_similarity(matrix.to("mps"), matrix).diagonal() == pytest.approx(1)
