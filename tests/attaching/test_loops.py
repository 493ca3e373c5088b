"""Users' own training loops: Trainer, generate, checkpointing, bfloat16 and DDP."""

from functools import partial
from pathlib import Path

import pytest
import tiny
import torch
import transformers
from adapters.common import (
    CLASSIFIER,
    KINDS,
    batch,
    close,
    differ,
    gradients,
    loss_of,
    run,
    tiny_vit,
    trained,
    trainer_in,
)
from attaching.ddp_worker import torchrun
from safetensors.torch import load_file
from torch.utils.checkpoint import checkpoint

from simplextune import LoRA, Prefix, SimplextuneError, attach


@pytest.mark.slow
def test_trainer_writes_the_adapter_alone_and_resumes_exactly(tmp_path, caplog, monkeypatch):
    whole = trainer_in(tmp_path / "whole")
    start = whole.evaluate()["eval_loss"]
    whole.train()
    assert whole.evaluate()["eval_loss"] < start
    first = tmp_path / "whole" / "checkpoint-3"
    assert load_file(first / "model.safetensors").keys() == gradients(whole.model).keys()

    monkeypatch.setattr(transformers.logging.get_logger(), "propagate", True)
    resumed = trainer_in(tmp_path / "resumed", seed=1)
    resumed.train(resume_from_checkpoint=str(first))
    close(resumed.model.state_dict(), whole.model.state_dict(), 1e-6)
    assert "missing keys" not in caplog.text


@pytest.mark.slow
def test_trainer_ends_on_the_best_checkpoint_which_attach_reads(tmp_path):
    scores = iter([1, 3, 2])
    trainer = trainer_in(
        tmp_path,
        compute_metrics=lambda _: {"score": next(scores)},
        eval_strategy="epoch",
        load_best_model_at_end=True,
        metric_for_best_model="score",
    )
    trainer.train()
    trainer.save_model(tmp_path / "final")

    def output_of(name):
        model = tiny.model("bert", CLASSIFIER, num_labels=3)
        return run(attach(model, tmp_path / name).model, batch("bert"))

    with torch.no_grad():
        found = run(trainer.model.eval(), batch("bert"))
    close(found, output_of("checkpoint-6"))
    close(found, output_of("final"))
    assert differ(found, output_of("checkpoint-9"))


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("kind", ["lora", "prefix"])
@pytest.mark.parametrize("family", tiny.WRITING_FAMILIES)
def test_generating_with_the_cache_is_generating_without(family, kind, beams):
    model, inputs = tiny.model(family), batch(family, "right" if family == "t5" else "left")
    inputs.pop("decoder_input_ids", None)
    options = {"output_logits": True, "return_dict_in_generate": True, "num_beams": beams}
    generate = partial(model.generate, **inputs, **options, min_new_tokens=4, max_new_tokens=4)
    frozen = generate()
    trained(model, KINDS[kind], 3)
    cached, plain = generate(use_cache=True), generate(use_cache=False)
    assert torch.equal(cached.sequences, plain.sequences)
    close(cached.logits, plain.logits, 1e-4)
    assert differ(cached.logits[0], frozen.logits[0])


def gradients_after(model, step):
    model.zero_grad()
    torch.manual_seed(3)
    step().backward()
    return gradients(model)


@pytest.mark.parametrize(("kind", "reentrant"), [("both", False), ("lora", True)])
@pytest.mark.parametrize("family", ["bert", "modernbert", "gpt2", "llama", "t5"])
def test_checkpointing_leaves_the_gradients_the_same(family, kind, reentrant):
    model = tiny.model(family)
    model.config.use_cache = False
    trained(model.train(), KINDS[kind], 3)

    def two_batches():
        return sum(loss_of(run(model, batch(family, lengths=each))) for each in ([7, 3, 5], [4, 6]))

    expected = gradients_after(model, two_batches)
    model.activation_checkpointing_enable({"use_reentrant": reentrant})
    close(gradients_after(model, two_batches), expected, 1e-6)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_a_vision_model_over_batches_of_two_sizes(reentrant):
    model, images = tiny_vit(), torch.randn(5, 3, 8, 8)
    trained(model.train(), LoRA(2), 3)

    def two_batches():
        return loss_of(model(images[:3]).logits) + loss_of(model(pixel_values=images[3:]).logits)

    expected = gradients_after(model, two_batches)
    model.activation_checkpointing_enable({"use_reentrant": reentrant})
    close(gradients_after(model, two_batches), expected, 1e-6)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("hidden_size", [8, None])
def test_a_pass_without_gradients_may_come_before_a_checkpointed_backward(hidden_size, training):
    model, inputs = tiny.model("bert"), batch("bert")
    trained(model.train(), Prefix(3, hidden_size=hidden_size), 3)

    def step():
        loss = loss_of(run(model, inputs))
        with torch.no_grad():
            run(model.train(training), batch("bert", lengths=[4, 6]))
        model.train()
        return loss

    expected = gradients_after(model, step)
    model.activation_checkpointing_enable({"use_reentrant": False})
    close(gradients_after(model, step), expected, 1e-6)


def test_a_whole_model_inside_a_checkpoint():
    model, inputs = tiny.model("bert"), batch("bert")
    trained(model.train(), KINDS["both"], 3)
    expected = gradients_after(model, lambda: loss_of(run(model, inputs)))
    step = partial(checkpoint, lambda: loss_of(run(model, inputs)), use_reentrant=False)
    close(gradients_after(model, step), expected, 1e-6)


def test_reentrant_checkpointing_of_a_prefix_is_refused():
    model = tiny.model("llama")
    attach(model.train(), KINDS["prefix"])
    model.activation_checkpointing_enable({"use_reentrant": True})
    with pytest.raises(SimplextuneError, match="use_reentrant=False"):
        run(model, batch("llama"))


@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("family", ["bert", "mpnet", "gpt2", "qwen3", "t5"])
def test_bfloat16_stays_near_float32_and_trains_float32_vertices(family, autocast):
    exact, inputs = tiny.model(family), batch(family)
    model = tiny.model(family).to(torch.float32 if autocast else torch.bfloat16)
    for each in (exact, model):
        trained(each, KINDS["both"], 3)
    expected = run(exact, inputs)
    with torch.autocast("cpu", enabled=autocast):
        assert (run(model, inputs) - expected).norm() < 0.1 * expected.norm()
        loss = loss_of(run(model.train(), inputs))
    loss.backward()
    for gradient in gradients(model).values():
        assert gradient.dtype == torch.float32
        assert 0 < gradient.norm() < torch.inf


@pytest.mark.slow
def test_two_processes_under_torchrun_train_one_adapter(tmp_path):
    arguments = ["--nproc-per-node=2", "attaching/ddp_worker.py", tmp_path]
    torchrun(arguments, Path(__file__).parents[1])

    first, second = (load_file(tmp_path / f"rank-{rank}.safetensors") for rank in range(2))
    assert differ(first["own_gradient"], second["own_gradient"])
    close(first["shared_gradient"], (first["own_gradient"] + second["own_gradient"]) / 2)
    close(first["output"], second["output"], 1e-6)
    model = attach(tiny.model("bert", CLASSIFIER), tmp_path / "adapter").model
    close(run(model, batch("bert")), first["output"])

    close(first["trainer_output"], second["trainer_output"], 1e-6)
    model = tiny.model("bert", CLASSIFIER, num_labels=3)
    attach(model, tmp_path / "trainer" / "checkpoint-6")  # 24 rows are 2 steps an epoch, not 3
    close(run(model, batch("bert")), first["trainer_output"])
    assert model.get_parameter("bert.encoder.layer.0.attention.self.query.lora.up").any()
