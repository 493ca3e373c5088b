import numpy as np
import pytest
import tiny
import torch
from accelerator import simulated_mps
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from simplextune.backbones.checkpoints import locate
from simplextune.backbones.context import ForwardContext
from simplextune.backbones.loading import load_backbone
from simplextune.backbones.packing import Pack, Tokens, by_token_budget

CPU = torch.device("cpu")


def texts_of(lengths):
    random = np.random.default_rng(0)
    return [Tokens(random.integers(5, len(tiny.WORDS), length)) for length in lengths]


def alone(model, text, **inputs):
    return model(input_ids=torch.tensor(text.ids)[None], **inputs)[0][0]


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_packed_batch_matches_the_stock_model_on_each_text_alone(backbone_of, family):
    backbone = backbone_of(family)
    texts = texts_of([36, 33, 9, 9, 7, 1, 20])
    found = backbone.runner()(Pack(texts, CPU))
    expected = torch.cat([alone(backbone.model, text) for text in texts])
    assert_close(found, expected, atol=2e-5, rtol=1e-4)
    assert (backbone.family is None) == (family in tiny.PADDED_FAMILIES)


@pytest.mark.parametrize("family", tiny.WRITING_FAMILIES)
def test_packed_language_model_matches_the_stock_one(backbone_of, family):
    backbone = backbone_of(family, "generate")
    sources, targets = texts_of([30, 28, 3, 2]), texts_of([2, 9, 12, 1])
    pack = Pack(sources, CPU)
    if family == "t5":
        found = backbone.runner()(pack, Pack(targets, CPU, like=pack))
        expected = [
            alone(backbone.model, source, decoder_input_ids=torch.tensor(target.ids)[None])
            for source, target in zip(sources, targets, strict=True)
        ]
    else:
        found = backbone.runner()(pack)
        expected = [alone(backbone.model, source) for source in sources]
    assert backbone.family is not None
    assert_close(found, torch.cat(expected), atol=5e-5, rtol=1e-4)


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_first_tokens_only_gives_the_same_first_tokens(backbone_of, family):
    backbone, pack = backbone_of(family), Pack(texts_of([30, 8, 7, 1]), CPU)
    spared = backbone.runner(first_tokens_only=True)(pack)
    assert_close(spared, backbone.runner()(pack)[pack.first_tokens], atol=1e-5, rtol=1e-4)


def test_a_pair_keeps_its_token_types(backbone_of):
    backbone, pair = backbone_of("bert"), ("the red apple", "a saw")
    tokens, _ = backbone.tokenize([pair], 20)
    expected = backbone.model(**backbone.tokenizer(*pair, return_tensors="pt"))[0][0]
    assert tokens[0].types.any()
    assert_close(backbone.runner()(Pack(tokens, CPU)), expected, atol=1e-5, rtol=1e-4)


def test_dropout_zeroes_its_share_and_keeps_the_mean():
    context = ForwardContext()
    context.noise = np.random.SFC64(0)
    output = context.dropout(torch.ones(1001, 401), 0.1)
    assert (output == 0).float().mean().item() == pytest.approx(0.1, abs=0.002)
    assert output.max().item() == pytest.approx(1 / 0.9, abs=1e-4)


@given(st.lists(st.integers(1, 90), min_size=1, max_size=40), st.integers(1, 300))
def test_batches_hold_every_row_once_within_the_budget(lengths, budget):
    batches = list(by_token_budget(lengths, budget))
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    assert all(len(rows) == 1 or sum(lengths[row] for row in rows) <= budget for rows in batches)


@pytest.mark.parametrize("family", ["bert", "mpnet", "ernie"])
def test_attention_with_dropout_runs_on_mps_when_no_input_needs_a_gradient(folder_of, family):
    with simulated_mps():
        backbone = load_backbone(locate(folder_of(family)), "mps")
        runner, pack = backbone.runner().train(), Pack(texts_of([9, 4]), backbone.device)
        assert not torch.equal(runner(pack), runner(pack))
