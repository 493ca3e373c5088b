"""Each adapter kind on each model family, with one vertex and with several."""

import copy

import pytest
import tiny
import torch
from adapters.common import KINDS, LENGTHS, batch, close, differ, loss_of, run, snapshot, trained

from simplextune import LoRA, Prefix, SimplextuneError, attach
from simplextune.simplex import Fixed, sample_points

CASES = [
    *(("lora", family) for family in tiny.FAMILIES),
    *(("prefix", family) for family in tiny.PREFIX_FAMILIES),
]
matrix = pytest.mark.parametrize(("kind", "family"), CASES)
vertices = pytest.mark.parametrize("n", [1, 3])


@vertices
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_first_output_with_lora_is_the_frozen_models(family, n):
    model, inputs = tiny.model(family), batch(family)
    expected = run(model, inputs)
    attach(model, LoRA(2, targets=["all", "embedding"], bias="all"), n)
    close(run(model, inputs), expected, 1e-6)


@vertices
@matrix
def test_every_vertex_gets_a_gradient_and_the_backbone_none(kind, family, n):
    model = tiny.model(family)
    frozen = list(model.parameters())
    trained(model, KINDS[kind], n)
    loss_of(run(model.train(), batch(family))).backward()
    own = [each for each in model.parameters() if each.requires_grad]
    assert own
    assert all(len(each) == n and each.grad.flatten(1).any(dim=1).all() for each in own)
    assert all(each.grad is None for each in frozen)


@vertices
@pytest.mark.parametrize("family", tiny.PREFIX_FAMILIES)
def test_every_layers_key_and_value_prefix_gets_a_gradient(family, n):
    model = tiny.model(family)
    trained(model, Prefix(3, hidden_size=None), n)
    loss_of(run(model.train(), batch(family))).backward()
    found = [each.grad for each in model.parameters() if each.requires_grad]
    # T5's decoder has self-attention and cross-attention in each of its two layers.
    assert [each.shape[1] for each in found] == ([2, 4] if family == "t5" else [2])
    assert all(each.flatten(3).any(dim=-1).all() for each in found)


@pytest.mark.parametrize("side", ["right", "left"])
@matrix
def test_padded_batch_of_points_matches_each_row_alone(kind, family, side):
    model, inputs = tiny.model(family), batch(family, side)
    adapter = trained(model, KINDS[kind], 3)
    points = sample_points((len(LENGTHS),), 3)
    if side == "left" and family not in ("t5", "roberta", "xlm-roberta", "mpnet"):
        inputs["position_ids"] = (inputs["attention_mask"].cumsum(1) - 1).clamp_min(0)
    adapter.context.point = Fixed(points)
    together = model(**inputs)[0]
    for row, point in enumerate(points):
        real = inputs["attention_mask"][row] == 1
        alone = {"input_ids": inputs["input_ids"][row, real][None]}
        if family == "t5":
            alone["decoder_input_ids"], real = inputs["decoder_input_ids"][row, None], slice(None)
        adapter.context.point = Fixed(point)
        close(together[row, real], model(**alone)[0][0], 5e-5)


@matrix
def test_one_hot_point_is_that_vertex(kind, family):
    model, single, inputs = tiny.model(family), tiny.model(family), batch(family)
    trained(model, KINDS[kind], 3).context.point = Fixed(torch.tensor([0.0, 1.0, 0.0]))
    attach(single, KINDS[kind])
    second = {name: each[1:2] for name, each in model.named_parameters() if each.requires_grad}
    single.load_state_dict(second)
    close(run(model, inputs), run(single, inputs))


@vertices
@matrix
def test_saved_copied_and_removed(kind, family, n, tmp_path):
    model, inputs = tiny.model(family), batch(family)
    frozen = run(model, inputs)
    before = snapshot(model)
    adapter = trained(model, KINDS[kind], n)
    expected = run(model, inputs)
    assert differ(expected, frozen)
    adapter.save(tmp_path)
    twin = copy.deepcopy(model)

    adapter.remove()
    assert snapshot(model) == before
    assert torch.equal(run(model, inputs), frozen)
    assert torch.equal(run(twin, inputs), expected)
    twin.simplex_adapter.remove()
    assert torch.equal(run(twin, inputs), frozen)
    attach(model, tmp_path)
    close(run(model, inputs), expected, 1e-6)


@pytest.mark.parametrize("kind", ["lora", "prefix"])
def test_training_draws_a_point_per_example_and_eval_takes_the_centroid(kind):
    model = tiny.model("llama")  # it has no dropout
    adapter = trained(model, KINDS[kind], 3)
    same = batch("llama")["input_ids"][:1].expand(2, -1)
    first, second = model.train()(same).logits
    assert differ(first, second)
    found = model.eval()(same).logits
    adapter.context.point = Fixed(torch.ones(3) / 3)
    close(found, model(same).logits)


@pytest.mark.parametrize("family", ["bert", "distilbert", "electra", "roberta"])
def test_a_prefix_of_the_texts_own_keys_and_values_changes_nothing(family):
    # Seeing every key twice halves each attention weight, and counts each value twice.
    model, ids = tiny.model(family), batch(family)["input_ids"][:1]
    seen = []
    hooks = [
        module.register_forward_hook(lambda _, __, output: seen.append(output[0].detach()))
        for path, module in model.named_modules()
        if path.endswith((".key", ".value", ".k_lin", ".v_lin"))
    ]
    expected = model(ids)[0]
    for hook in hooks:
        hook.remove()
    attach(model, Prefix(7, hidden_size=None))
    assert differ(model(ids)[0], expected)
    own = torch.stack(seen).view(1, 2, 2, 7, 4, 8).transpose(3, 4)
    model.load_state_dict({"prefix.vertices": own})
    close(model(ids)[0], expected)


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_a_text_of_full_length_takes_any_prefix(family):
    model = tiny.model(family)
    attach(model, Prefix(100, hidden_size=None))
    output = run(model, batch(family, lengths=[tiny.POSITIONS]))
    assert len(output) == tiny.POSITIONS
    assert output.isfinite().all()


@pytest.mark.parametrize("family", tiny.PADDED_FAMILIES)
def test_a_family_without_prefixes_is_refused_by_name_and_left_alone(family):
    model = tiny.model(family)
    before = snapshot(model)
    with pytest.raises(SimplextuneError, match=f"{family} model takes no prefix"):
        attach(model, "lora+prefix")
    assert snapshot(model) == before


def test_a_prefix_follows_weights_that_are_edited_in_eval_mode():
    model, inputs = tiny.model("bert"), batch("bert")
    trained(model, KINDS["prefix"])
    with torch.no_grad():
        first = run(model, inputs)
        assert differ(run(tiny.randomise(model, seed=1), inputs), first)


def test_a_prefix_is_not_dropped_by_another_attention_implementation():
    model, inputs = tiny.model("llama"), batch("llama")
    trained(model, KINDS["prefix"])
    expected = run(model, inputs)
    model.set_attn_implementation("eager")
    with pytest.raises(SimplextuneError, match="prefix would be ignored"):
        run(model, inputs)
    model.set_attn_implementation("simplextune")
    close(run(model, inputs), expected)


@pytest.mark.parametrize("family", ["bert", "mpnet", "llama"])
def test_a_prefix_leaves_alone_another_model_with_the_same_config(family):
    model, inputs = tiny.model(family), batch(family)
    other = type(model)(model.config).eval()
    expected = run(other, inputs)
    attach(model, KINDS["prefix"])
    close(run(other, inputs), expected)
