"""LoRA's formula, its targets and its options."""

import copy

import pytest
import tiny
import torch
import transformers
from adapters.common import CLASSIFIER, batch, close, differ, loss_of, run, tiny_vit, trained
from torch import nn

from simplextune import LoRA, SimplextuneError, attach
from simplextune.simplex import Fixed, sample_points


def changed_by(model, adapter):
    """What merging a trained adapter adds to each tensor that it changes."""
    before = copy.deepcopy(model.state_dict())
    trained(model, adapter, 2).merge()
    after = model.state_dict()
    return {name: after[name] - old for name, old in before.items() if (after[name] != old).any()}


def test_each_row_mixes_the_products_of_the_factors():
    layer, states, points = nn.Linear(5, 4), torch.randn(6, 7, 5), sample_points((6,), 3)
    trained(layer, LoRA(2, alpha=6, targets="all"), 3).context.point = Fixed(points)
    found = layer(states)
    for row, point in enumerate(points):
        vertices = zip(point, layer.lora.up, layer.lora.down, strict=True)
        weight = layer.weight + 6 / 2 * sum(a * up.T @ down for a, up, down in vertices)
        close(found[row], states[row] @ weight.T + layer.bias)


@pytest.mark.parametrize(
    ("config", "rank", "count"),
    [
        (transformers.BertConfig(), 8, 294_912),
        (transformers.GPT2Config(n_embd=1024, n_layer=24, n_head=16), 4, 393_216),
    ],
)
def test_the_papers_parameter_counts(config, rank, count):
    with torch.device("meta"):
        model = transformers.AutoModel.from_config(config)
    assert attach(model, LoRA(rank)).n_trained_parameters == count
    assert model.num_parameters(only_trainable=True) == count


def test_one_factor_is_initialised_gaussian_and_the_other_to_zero():
    model = nn.Sequential(nn.Embedding(50, 300), nn.Linear(300, 50))
    attach(model, LoRA(8, targets=["0", "1"]), 2)
    table, linear = model[0].lora, model[1].lora
    assert not table.down.any()
    assert not linear.up.any()
    assert table.up.std().item() == pytest.approx(1, rel=0.05)
    assert linear.down.std().item() == pytest.approx(1 / 30, rel=0.05)
    assert differ(*linear.down)


@pytest.mark.parametrize(
    ("targets", "expected"),
    [
        (("query", "value"), {"q_proj", "v_proj"}),
        (["key", "attention_output"], {"k_proj", "o_proj"}),
        ("feed_forward", {"gate_proj", "up_proj", "down_proj"}),
        (["embedding", "lm_head"], {"embed_tokens", "lm_head"}),
        ("all", {f"{name}_proj" for name in ("q", "k", "v", "o", "gate", "up", "down")}),
    ],
)
def test_targets_choose_the_matrices(targets, expected):
    changes = changed_by(tiny.model("llama"), LoRA(2, targets=targets))
    assert {name.split(".")[-2] for name in changes} == expected


@pytest.mark.parametrize("targets", [["query", "value"], ["key"], ["query", "key", "value"]])
@pytest.mark.parametrize("family", ["gpt2", "modernbert"])
def test_each_block_of_a_fused_matrix_has_a_pair_of_its_own(family, targets):
    changes = changed_by(tiny.model(family), LoRA(2, targets=targets))
    assert len(changes) == 2
    for change in changes.values():
        blocks = change.chunk(3, dim=1 if family == "gpt2" else 0)
        ranks = [torch.linalg.matrix_rank(block, atol=1e-4).item() for block in blocks]
        assert ranks == [4 * (role in targets) for role in ("query", "key", "value")]
        assert torch.linalg.matrix_rank(change, atol=1e-4) == 4 * len(targets)


@pytest.mark.parametrize("bias", ["none", "adapted", "all"])
def test_biases(bias):
    model = tiny.model("bert")
    every = {name for name in model.state_dict() if name.endswith("bias")}
    adapted = {name for name in every if "query" in name or "value" in name}
    changed = changed_by(model, LoRA(2, bias=bias)).keys() & every
    assert changed == {"none": set(), "adapted": adapted, "all": every}[bias]


def test_dropout_acts_on_the_low_rank_branch_in_training_alone():
    layer, states = nn.Linear(20, 4), torch.randn(3, 20)
    frozen = layer(states)
    attach(layer, LoRA(2, targets="all", dropout=0.5))
    close(layer(states), frozen)
    tiny.randomise(layer)
    assert differ(layer(states), layer(states))
    assert torch.equal(layer.eval()(states), layer(states))


def test_every_lookup_of_t5s_one_table_is_trained():
    model = tiny.model("t5", CLASSIFIER)
    trained(model, LoRA(2, targets="embedding"))
    loss_of(model(torch.tensor([[7, 8, 2]])).logits).backward()
    assert [each.grad.any() for each in model.parameters() if each.requires_grad] == [True] * 4


def test_a_vision_transformer_learns():
    model, images, labels = tiny_vit(), torch.randn(8, 3, 8, 8), torch.arange(8) % 2
    adapter = attach(model, LoRA(4), n_vertices=3)
    optimizer = torch.optim.Adam([each for each in model.parameters() if each.requires_grad], 0.05)
    before = model(images, labels=labels).loss
    for _ in range(30):
        optimizer.zero_grad()
        model.train()(images, labels=labels).loss.backward()
        optimizer.step()
    after = model.eval()(images, labels=labels)
    assert after.loss < before / 2
    adapter.merge()
    close(model(images).logits, after.logits)


def test_a_layer_without_a_batch_axis_draws_once_for_the_batch():
    model = nn.Sequential(nn.Linear(4, 4), nn.Flatten(0, 1), nn.Linear(4, 4))
    same = torch.ones(2, 5, 4)
    adapter = trained(model, LoRA(2, targets="2"), 3)
    assert not differ(model(same).diff(dim=0), 0)
    assert differ(model(same), model(same))
    adapter.remove()
    trained(model, LoRA(2, targets="0"), 3)
    output = model(same).view(2, 5, 4)
    assert differ(*output)
    assert not differ(output.diff(dim=1), 0)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_pytorchs_own_transformer_is_adapted_or_refused():
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2).eval()
    inputs = {
        "src": torch.randn(2, 3, 8),
        "src_key_padding_mask": torch.tensor([[False, False, False], [False, False, True]]),
    }
    with pytest.raises(SimplextuneError, match="out_proj cannot be adapted"):
        attach(model, LoRA(targets="out_proj"))
    adapter = trained(model, LoRA(2, targets=["linear1", "linear2"]), 2)
    with torch.no_grad():  # where the layers have a fused path
        found = model(**inputs)
        adapter.merge()
        close(found[:, :2], model(**inputs)[:, :2])


def test_an_unknown_target_is_refused_with_the_choices():
    with pytest.raises(SimplextuneError, match=r'"querry".*query.*dense'):
        attach(tiny.model("bert"), LoRA(targets=["value", "querry"]))


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_merging_keeps_the_outputs_and_leaves_a_plain_model(family):
    model, inputs = tiny.model(family), batch(family)
    paths = [path for path, _ in model.named_modules()]
    adapter = attach(model, LoRA(2, targets=["all", "embedding"], bias="all"), 3)
    expected = run(tiny.randomise(model, std=0.1), inputs)
    adapter.merge()
    close(run(model, inputs), expected, 1e-4)
    assert [path for path, _ in model.named_modules()] == paths
    assert not any(module._forward_hooks for module in list(model.modules())[1:])
    adapter.unmerge()
    assert torch.equal(run(model, inputs), expected)


@pytest.mark.parametrize("targets", ["embedding", "embed_tokens"])
def test_gemmas_scaled_embedding_is_adapted_and_merged(targets):
    config = transformers.Gemma3TextConfig(**tiny.CONFIGS["qwen3"])
    model, ids = transformers.Gemma3TextModel(config), torch.tensor([[5, 6, 7]])
    table = model.embed_tokens
    adapter = trained(model, LoRA(2, targets=targets))
    expected = (table.weight + table.lora.down[0].T @ table.lora.up[0])[ids] * 32**0.5
    close(table(ids), expected)
    adapter.merge()
    close(table(ids), expected)


class Offset(nn.Embedding):
    def forward(self, ids):
        return super().forward(ids + 2)


@pytest.mark.parametrize(
    ("layer", "targets", "reason"),
    [
        (nn.EmbeddingBag(9, 4), ("query", "value"), "static embedding model"),
        (nn.EmbeddingBag(9, 4), "embedding", "static embedding model"),
        (nn.EmbeddingBag(9, 4), "all", "static embedding model"),
        (Offset(9, 4), "0", "its type is Offset"),
        (nn.Conv1d(4, 4, 1), "0", "its type is Conv1d"),
    ],
)
def test_a_layer_that_lora_cannot_adapt_is_refused_with_the_reason(layer, targets, reason):
    with pytest.raises(SimplextuneError, match=reason):
        attach(nn.Sequential(layer), LoRA(targets=targets))
