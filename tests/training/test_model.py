import numpy as np
import pytest
import tiny
import torch
from torch.testing import assert_close

from simplextune import LoRA, Prefix
from simplextune.backbones.families import ROLES
from simplextune.backbones.packing import Tokens
from simplextune.errors import InputError
from simplextune.simplex import Draws, Fixed, centroid, mix, sample_points
from simplextune.training.heads import HeadSettings
from simplextune.training.model import Model

N = 3
LORA, PREFIX = LoRA(2, targets="all"), Prefix(3, hidden_size=8)
LAYERS = 2


def rows_of(*lengths, texts=1):
    random = np.random.default_rng(0)
    return [
        tuple(Tokens(random.integers(5, len(tiny.WORDS), length + more)) for more in range(texts))
        for length in lengths
    ]


def head(n_vertices=N, pooling="mean", **options):
    return HeadSettings(outputs=2, n_vertices=n_vertices, pooling=pooling, **options)


def build(backbone, adapters=None, **options):
    adapters = adapters or ([LORA, PREFIX] if backbone.family else [LORA])
    return tiny.randomise(Model(backbone, adapters, N, head(**options)))


def run(model, rows, point=None):
    return model.outputs(model.embed(rows, point), point)


def draws(**options):
    return Draws(N, torch.Generator().manual_seed(0), **options)


def assert_batch_matches_loop(model, rows):
    points = sample_points((len(rows),), N, torch.Generator().manual_seed(0))
    alone = [run(model, [row], Fixed(point)) for row, point in zip(rows, points, strict=True)]
    assert_close(run(model, rows, Fixed(points)), torch.cat(alone), atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_a_batch_with_a_point_per_example_matches_a_loop_over_its_rows(backbone_of, family):
    # In DeBERTa "all" also has layers without a batch axis, which the next test is about.
    adapters = [LoRA(2, targets=ROLES[:-1])] if family == "deberta-v2" else None
    assert_batch_matches_loop(build(backbone_of(family), adapters), rows_of(3, 30, 1, 9, 9))


def test_debertas_layers_for_positions_take_one_point_for_the_batch(backbone_of):
    model = build(backbone_of("deberta-v2"), [LoRA(2, targets=["pos_key_proj", "pos_query_proj"])])
    rows, points = rows_of(3, 30), torch.eye(N)[:2]
    found = model.embed(rows, Fixed(points))
    assert_close(found, model.embed(rows, Fixed(points.mean(dim=0))))
    assert not torch.allclose(found, model.embed(rows), atol=1e-4)


@pytest.mark.parametrize("pooling", ["pooler", "first", "max", "last"])
@pytest.mark.parametrize("lengths", [(3, 30, 1, 9), (1, 1, 1)])
def test_so_it_does_under_each_pooling(backbone_of, pooling, lengths):
    assert_batch_matches_loop(build(backbone_of("bert"), pooling=pooling), rows_of(*lengths))


@pytest.mark.parametrize("align", [False, True])
def test_so_it_does_where_the_texts_of_a_pair_are_read_apart(backbone_of, align):
    model = build(backbone_of("bert"), cosine=True, compare=True, align=align)
    assert_batch_matches_loop(model, rows_of(3, 20, 8, texts=2))


def test_pooling_reads_the_stock_models_states(backbone_of):
    stock, rows = tiny.model("bert"), rows_of(4, 17)
    for place, (text,) in enumerate(rows):
        output = stock(torch.tensor(text.ids)[None])
        states = output.last_hidden_state[0]
        expected = {"first": states[0], "last": states[-1], "pooler": output.pooler_output[0]}
        for pooling, wanted in (expected | {"mean": states.mean(0), "max": states.amax(0)}).items():
            found = Model(backbone_of("bert"), [LORA], N, head(pooling=pooling)).embed(rows)
            assert_close(found[place, 0], wanted, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("per_example", [True, False])
@pytest.mark.parametrize("per_layer", [True, False])
@pytest.mark.parametrize("adapter", [PREFIX, LoRA(2)], ids=["keys and values", "two matrices"])
def test_draws_are_fresh_unless_switched_off(backbone_of, adapter, per_example, per_layer):
    point, drawn = draws(per_example=per_example, per_layer=per_layer), []
    stock = point.weights
    point.weights = lambda rows: drawn.append(stock(rows)) or drawn[-1]
    outputs = run(build(backbone_of("bert"), [adapter]), rows_of(5) * 4, point)
    n_layers = 2 * LAYERS + 1  # the head is the last
    assert len(drawn) == n_layers
    distinct = len(torch.cat(drawn).unique(dim=0))
    assert distinct == (4 if per_example else 1) * (n_layers if per_layer else 1)
    assert torch.allclose(outputs, outputs[:1], atol=1e-5) != per_example


@pytest.mark.parametrize("family", ["bert", "roberta", "mpnet", "gpt2", "llama", "t5"])
def test_every_vertex_gets_a_gradient_in_every_layers_keys_and_values(backbone_of, family):
    model = build(backbone_of(family), [LORA, Prefix(3, hidden_size=None)])
    run(model, rows_of(4, 7), draws()).square().sum().backward()
    trained = {name: each for name, each in model.named_parameters() if each.requires_grad}
    assert len(trained) == len(model.inference_state()) - 1  # the head's centre is not trained
    for name, parameter in trained.items():
        assert parameter.grad.flatten(3 if "prefix" in name else 1).any(dim=-1).all(), name


def test_a_vertex_off_the_face_gets_no_gradient_even_through_the_mlps(backbone_of):
    model = build(backbone_of("bert"))
    run(model, rows_of(4, 7), draws(vertex_mask=torch.tensor([[1.0, 0, 1]] * 2))).sum().backward()
    for parameter in model.parameters():
        if parameter.requires_grad:
            assert parameter.grad.flatten(1).any(dim=1).tolist() == [True, False, True]


@pytest.mark.parametrize("family", ["bert", "gpt2", "t5"])
def test_a_one_hot_point_is_that_vertex_as_a_model_of_its_own(backbone_of, family):
    model, rows = build(backbone_of(family)), rows_of(4, 7)
    state = {
        name: tensor if name == "head.centre" else tensor[1:2]
        for name, tensor in model.inference_state().items()
    }
    vertex = Model.restore(backbone_of(family), [LORA, PREFIX], 1, head(1), state)
    assert_close(run(model, rows, Fixed(torch.eye(N)[1])), run(vertex, rows), atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("family", ["bert", "gpt2", "modernbert", "deberta-v2"])
def test_the_merged_centroid_is_the_point_of_equal_weights(backbone_of, family):
    model, rows = build(backbone_of(family)), rows_of(4, 7)
    expected = run(model, rows, Fixed(centroid(N)))
    assert_close(run(model.merge(centroid(N)), rows), expected, atol=2e-5, rtol=1e-4)
    assert not any("lora" in name for name, _ in model.named_parameters())


def test_inference_keeps_the_order_of_rows_across_batches(backbone_of):
    model, rows = build(backbone_of("bert")), rows_of(*[5, 38, 20] * 30)
    assert len(list(model.batches([len(text) for (text,) in rows]))) > 1
    assert_close(model.infer(rows)[1], run(model, rows), atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("family", tiny.PADDED_FAMILIES)
def test_a_family_that_is_not_packed_refuses_a_prefix_by_name(backbone_of, family):
    with pytest.raises(InputError, match=f"{family} model takes no prefix"):
        build(backbone_of(family), [PREFIX])


def test_each_layer_of_a_two_layer_head_mixes_its_vertices_at_its_own_point(backbone_of):
    settings = HeadSettings(outputs=3, n_vertices=4, pooling="first", hidden=True)
    model = Model(backbone_of("bert"), [], 1, settings, torch.Generator().manual_seed(0))
    head, embeddings = model.head, torch.randn(5, 1, 32, generator=torch.Generator().manual_seed(1))
    found = model.outputs(embeddings, Draws(4, torch.Generator().manual_seed(2)))

    draws = Draws(4, torch.Generator().manual_seed(2))
    for row, (first, second) in enumerate(zip(draws.weights(5), draws.weights(5), strict=True)):
        hidden = mix(first, head.hidden_weight) @ embeddings[row, 0] + mix(first, head.hidden_bias)
        expected = mix(second, head.weight) @ hidden.tanh() + mix(second, head.bias)
        torch.testing.assert_close(found[row], expected)
