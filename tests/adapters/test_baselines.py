"""Bottlenecks, UniPELT and full fine-tuning, against plain implementations and as models."""

import copy
import pickle

import numpy as np
import pytest
import tiny
import torch
import transformers
from adapters import plain
from adapters.common import (
    LENGTHS,
    batch,
    close,
    differ,
    gradients,
    loss_of,
    run,
    snapshot,
    trained,
)

from simplextune import (
    Bottleneck,
    LoRA,
    Recipe,
    SimplextuneError,
    TextClassifier,
    TextGenerator,
    UniPELT,
    attach,
    load,
)
from simplextune.adapters.base import inference_state
from simplextune.analysis import describe_updates
from simplextune.backbones.packing import Pack, Tokens
from simplextune.simplex import Fixed
from simplextune.training.heads import HeadSettings
from simplextune.training.model import Model

pytestmark = pytest.mark.filterwarnings("ignore::simplextune.errors.SimplextuneWarning")

BOTTLENECK, UNIPELT = Bottleneck(8), UniPELT(length=3, hidden_size=8, rank=2, reduction=8)
BOTH = pytest.mark.parametrize("adapter", [BOTTLENECK, UNIPELT], ids=lambda each: each.kind)
ENCODERS = ["bert", "roberta", "distilbert", "electra", "mpnet", "modernbert"]
CASES = [
    pytest.param(adapter, family, id=f"{adapter.kind}-{family}")
    for adapter, families in (
        (BOTTLENECK, [*ENCODERS, "deberta-v2", "gpt2", "llama", "t5"]),
        (UNIPELT, ENCODERS),
    )
    for family in families
]
POINTS = torch.tensor([[0.2, 0.5, 0.3], [1.0, 0.0, 0.0], [0.1, 0.1, 0.8]])
TEXTS = [row[:length] for row, length in zip(batch("bert")["input_ids"], LENGTHS, strict=True)]


@BOTH
@pytest.mark.parametrize("pooling", ["first", "mean"])
def test_a_pack_matches_plain_bert_in_outputs_and_gradients(adapter, pooling, backbone_of):
    backbone, head = backbone_of("bert"), HeadSettings(outputs=2, n_vertices=3, pooling=pooling)
    model = tiny.randomise(Model(backbone, [adapter.for_inference()], 3, head))
    state = {name: each.requires_grad_() for name, each in inference_state(model.parts).items()}
    each = [plain.bert(backbone.model, state, *pair) for pair in zip(POINTS, TEXTS, strict=True)]
    expected = torch.stack([x[0] if pooling == "first" else x.mean(dim=0) for x in each])
    found = model.embed([(Tokens(ids.numpy()),) for ids in TEXTS], Fixed(POINTS))[:, 0]
    close(found, expected)
    (loss_of(found) + loss_of(expected)).backward()
    for part in model.parts:
        for name, parameter in part.named_parameters():
            close(parameter.grad, state[f"{part.key}.{name}"].grad)


@BOTH
def test_a_padded_batch_matches_plain_bert(adapter):
    stock, model = tiny.model("bert"), tiny.model("bert")
    state = trained(model, adapter, 3).installed.for_inference()[1]
    expected = torch.cat([plain.bert(stock, state, [1 / 3] * 3, ids) for ids in TEXTS])
    close(run(model, batch("bert")), expected)


def test_in_a_pre_norm_model_a_bottleneck_reads_the_blocks_output():
    stock, model = tiny.model("llama"), tiny.model("llama")
    state = trained(model, BOTTLENECK, 2).installed.for_inference()[1]
    for number, layer in enumerate(stock.model.layers):

        def forward(states, mlp=layer.mlp.forward, key=f"model.layers.{number}.mlp"):
            return mlp(states) + plain.bottleneck(state, key, [0.5, 0.5], mlp(states))

        layer.mlp.forward = forward
    close(run(model, batch("llama")), run(stock, batch("llama")))


@pytest.mark.parametrize(("adapter", "family"), CASES)
def test_attached_it_ignores_padding_reloads_and_is_removed(adapter, family, tmp_path):
    model, inputs = tiny.model(family), batch(family)
    before, frozen = snapshot(model), run(model, inputs)
    handle = trained(model, adapter, 2)
    together = run(model, inputs)
    assert differ(together, frozen)
    if family != "t5":
        close(together, torch.cat([model(ids[None])[0][0] for ids in TEXTS]), 1e-4)
    loss_of(together).backward()
    assert all(each.any() for each in gradients(model).values())
    close(run(copy.deepcopy(model), inputs), together)
    handle.save(tmp_path)
    close(run(attach(tiny.model(family), tmp_path).model, inputs), together)
    handle.remove()
    assert snapshot(model) == before


@pytest.mark.parametrize(("adapter", "family"), [*CASES, (UNIPELT, "t5")])
def test_each_text_of_a_pack_gets_its_own_point(adapter, family, backbone_of):
    head = HeadSettings(outputs=2, n_vertices=3, pooling="mean")
    model = tiny.randomise(Model(backbone_of(family), [adapter], 3, head))
    rows = [(Tokens(ids.numpy()),) for ids in TEXTS]
    alone = [model.embed([row], Fixed(point)) for row, point in zip(rows, POINTS, strict=True)]
    close(model.embed(rows, Fixed(POINTS)), torch.cat(alone), 1e-4)
    assert differ(model.embed(rows), torch.cat(alone))


def test_a_decoders_bottleneck_follows_the_targets_tokens(backbone_of):
    model = tiny.randomise(Model(backbone_of("t5", "generate"), [BOTTLENECK], 3, None))

    def logits(rows):
        pack = Pack([Tokens(TEXTS[row].numpy()) for row in rows], model.device)
        target = Pack([Tokens(np.arange(5, 7 + row)) for row in rows], model.device, like=pack)
        with model.at(Fixed(POINTS[rows])):
            return model.runner(pack, target)

    close(logits([0, 1, 2]), torch.cat([logits([row]) for row in range(3)]), 1e-4)


@BOTH
def test_checkpointing_leaves_the_gradients_alone(adapter):
    found = []
    for checkpointing in (False, True):
        model = tiny.model("bert")
        trained(model, adapter, 3)
        if checkpointing:
            model.gradient_checkpointing_enable({"use_reentrant": False})
        torch.manual_seed(1)
        loss_of(run(model.train(), batch("bert"))).backward()
        found.append(gradients(model))
    close(*found)


def test_lora_with_trained_biases_merges_beside_a_bottleneck():
    model = tiny.model("bert")
    handle = trained(model, [LoRA(2, bias="all"), BOTTLENECK], 2)
    expected = run(model, batch("bert"))
    handle.merge()
    close(run(model, batch("bert")), expected)


def test_the_defaults_have_the_sizes_of_the_papers():
    with torch.device("meta"):
        model = transformers.BertModel(transformers.BertConfig())
        handle = attach(model, UniPELT(hidden_size=None))
    bottleneck, lora, prefix, gates = 2 * 768 * 48 + 48 + 768, 4 * 8 * 768, 2 * 10 * 768, 4 * 769
    assert handle.n_trained_parameters == 12 * (bottleneck + lora + prefix + gates)


@pytest.mark.parametrize(
    ("family", "adapter", "reason"),
    [
        ("gpt2", "unipelt", "words that it is to predict"),
        ("t5", "unipelt", "words that it is to predict"),
        ("deberta-v2", "unipelt", "takes no prefix"),
        ("ernie", "bottleneck", "takes no bottleneck"),
        ("bert", "full", "nothing to attach"),
        ("bert", "lora+unipelt", "cannot be combined"),
        ("bert", Bottleneck(0), "reduction=0"),
    ],
)
def test_attach_refuses_with_the_reason(family, adapter, reason):
    model = tiny.model(family)
    before = snapshot(model)
    with pytest.raises(SimplextuneError, match=reason):
        attach(model, adapter)
    assert snapshot(model) == before


@pytest.mark.parametrize("recipe", ["auto", "paper"])
@pytest.mark.parametrize("name", ["bottleneck", "unipelt", "full"])
@pytest.mark.slow
def test_a_baseline_trains_saves_and_leaves_the_backbone_unchanged(
    name, recipe, backbone_of, tmp_path
):
    backbone, (texts, labels) = backbone_of("bert"), tiny.task(24)
    before = snapshot(backbone.model)
    model = TextClassifier(backbone, adapter=name, recipe=recipe, max_epochs=2).fit(texts, labels)
    assert model.recipe_.n_vertices == (1 if name == "full" else 6)
    model.save(tmp_path)
    for again in (load(tmp_path), pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(again.predict_proba(texts), model.predict_proba(texts), 0, 1e-6)
    assert load(tmp_path, dtype="bfloat16").predict_proba(texts).shape == (24, 3)
    assert snapshot(backbone.model) == before
    kinds = {"bottleneck": {"bottleneck"}, "unipelt": {"bottleneck", "lora", "prefix", "gates"}}
    assert {row["kind"] for row in describe_updates(tmp_path)} == kinds.get(name, set())


@pytest.mark.parametrize("name", ["bottleneck", "unipelt", "full"])
@pytest.mark.slow
def test_a_baseline_learns_the_toy_task(name, backbone_of):
    wider = [Bottleneck(2)]  # by default, a backbone this narrow gives it two hidden units
    recipe = Recipe(
        adapter=name, presets=wider, n_vertices=2, patience=None, backbone_dropout=False
    )
    rate = {"bottleneck": 2e-2, "unipelt": 1e-2, "full": 3e-3}[name]
    model = TextClassifier(backbone_of("bert"), recipe=recipe, learning_rate=rate, max_epochs=25)
    model.fit(*tiny.task(60))
    assert model.history_[-1]["loss"] < model.history_[0]["loss"] / 3


def test_full_fine_tuning_takes_the_steps_of_a_plain_loop(backbone_of, folder_of):
    texts, targets = ["the crow is here", "a plum", "one big saw"], ["birds", "fruit", "tools"]
    recipe = Recipe(backbone_dropout=False, patience=None, max_epochs=3, learning_rate=1e-3)
    ours = TextGenerator(backbone_of("gpt2", "generate"), adapter="full", recipe=recipe)
    ours.fit(texts, targets, validation=(texts, targets))

    stock = transformers.AutoModelForCausalLM.from_pretrained(folder_of("gpt2")).eval()
    optimizer = torch.optim.AdamW(stock.parameters(), 1e-3, weight_decay=0)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 0, 3)
    rows = ours.layout_.rows(texts, targets, 8)
    for _ in range(3):
        for source, target in rows:
            ids = torch.tensor([[*source.ids, *target.ids]]).long()
            labels = ids.masked_fill(torch.arange(ids.shape[1]) < len(source), -100)
            (stock(ids, labels=labels).loss / len(rows)).backward()
        torch.nn.utils.clip_grad_norm_(stock.parameters(), 1.0)
        optimizer.step(), schedule.step(), optimizer.zero_grad()
    found = ours.centroid_model().runner.model
    assert found.lm_head.weight is found.transformer.wte.weight
    close(found(ids).logits, stock(ids).logits, 1e-3)
    assert differ(found(ids).logits, ours.backbone_.model(ids).logits)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"adapter": "full", "n_vertices": 3}, "has one vertex"),
        ({"adapter": "full", "dtype": "bfloat16"}, "float32"),
        ({"adapter": "full+lora"}, "cannot be combined"),
    ],
)
def test_full_fine_tuning_refuses_with_the_reason(arguments, reason, folder_of):
    with pytest.raises(SimplextuneError, match=reason):
        TextClassifier(folder_of("bert"), **arguments).fit(*tiny.task(12))
