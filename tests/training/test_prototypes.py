"""Heads from embeddings alone, on clusters whose truth the test knows."""

import numpy as np
import pytest
import torch
from scipy.special import softmax

from simplextune import Recipe
from simplextune.tasks import Classes, HeadSettings
from simplextune.training.head_init import init_head
from simplextune.training.heads import features_of
from simplextune.training.prototypes import off_topic_share
from simplextune.training.pseudo_labels import (
    choose_pseudo_labels,
    log_share_offsets,
    mean_confidence,
    propagate,
    seed_rows,
)

WIDTH = 48


def clusters(sizes, off_topic=0):
    """Embeddings around a shared direction, their classes (-1 is off-topic), and noisy names."""
    random = np.random.default_rng(0)
    domain, means = 2 * random.normal(size=WIDTH), random.normal(size=(len(sizes), WIDTH))
    codes = np.repeat(np.arange(len(sizes)), sizes)
    rows = domain + means[codes] + 1.5 * random.normal(size=(len(codes), WIDTH))
    strays = 2.7 * random.normal(size=(off_topic, WIDTH))  # each in a direction of its own
    names = means + 4 * random.normal(size=means.shape)
    embeddings = torch.tensor(np.r_[rows, strays], dtype=torch.float32)[:, None]
    return embeddings, np.r_[codes, [-1] * off_topic], torch.tensor(names, dtype=torch.float32)


def predictions(task, embeddings, names, pool):
    settings = HeadSettings(outputs=task.n_outputs, n_vertices=1, pooling="mean", cosine=True)
    no_rows = embeddings[:0], np.zeros(0, int), np.zeros(0)
    head = init_head(task, Recipe.auto(), settings, *no_rows, unlabelled=pool, names=names)
    outputs = features_of(settings, embeddings, head.centre) @ head.weight[0].T + head.bias[0]
    return outputs.argmax(dim=1).numpy()


@pytest.mark.parametrize("sizes", [(100, 100, 100), (200, 80, 20)])
def test_the_pool_corrects_noisy_names(sizes):
    embeddings, codes, names = clusters(sizes)
    task, centre = Classes(labels=["a", "b", "c"]), embeddings.mean(dim=0, keepdim=True)
    alone, helped = (predictions(task, embeddings, names, x) for x in (centre, embeddings))
    assert np.mean(helped == codes) > np.mean(alone == codes) + 0.05


def test_off_topic_rows_are_found_though_they_are_no_cluster():
    embeddings, codes, names = clusters((90, 90, 90), off_topic=30)
    task = Classes(labels=["a", "b", "between", "c"], other="between")
    flagged = predictions(task, embeddings, names, embeddings) == 2
    assert np.mean(flagged[codes < 0]) > 0.8 and np.mean(codes[flagged] < 0) > 0.7


def test_share_offsets_approach_the_true_shares():
    random, shares = np.random.default_rng(0), np.array([0.7, 0.25, 0.05])
    codes = random.choice(3, 4000, p=shares)
    logits = 2 * (2 * np.eye(3)[codes] + random.normal(size=(4000, 3)))  # calibrated, if balanced
    np.testing.assert_allclose(softmax(log_share_offsets(logits)), shares, atol=0.02)


@pytest.mark.parametrize("sizes", [(40, 40), (80, 4)])
def test_neighbours_correct_a_row_and_do_not_outvote_a_rare_class(sizes):
    embeddings, codes, _ = clusters(sizes)
    logits = 3 * np.eye(2)[codes.astype(int)]
    logits[0] = [0, 2]
    smoothed = propagate(logits, (embeddings - embeddings.mean(dim=0))[:, 0].numpy())
    assert np.array_equal(smoothed.argmax(axis=1), codes)
    assert mean_confidence(smoothed) == pytest.approx(mean_confidence(logits))


def test_each_class_gives_its_most_confident_share_of_pseudo_labels():
    logits = np.c_[[5, 6, 7, 8, -1, -2], np.zeros(6)]
    indices, codes = choose_pseudo_labels(logits, 0.5)
    assert dict(zip(indices, codes, strict=True)) == {2: 0, 3: 0, 5: 1}


def test_a_vertex_trains_only_on_the_seed_rows_that_it_chose():
    logits = np.array([[[0, 1], [1, 0], [0, 1]], [[1, 0], [1, 0], [0, 1]]], float)
    indices, classes, mask = seed_rows(logits, [1])
    assert dict(zip(indices, mask.tolist(), strict=True)) == {0: [True, False], 2: [True, True]}
    assert classes.tolist() == [1, 1]


def test_off_topic_examples_that_look_ordinary_do_not_inflate_the_class():
    novelty = torch.randn(2000, generator=torch.Generator().manual_seed(0))
    is_example = torch.arange(2000) < 20
    assert off_topic_share(novelty, is_example, n_labelled=250) == pytest.approx(0.08)
    assert off_topic_share(novelty, is_example, n_labelled=50) > 0.2
    assert off_topic_share(novelty, is_example & False, 250) == pytest.approx(0.045, abs=0.01)
