import numpy as np
import pytest
import tiny
import torch
from numpy.testing import assert_allclose

from simplextune import Recipe, TextClassifier
from simplextune.tasks import Classes, HeadSettings
from simplextune.training.head_init import halfway_biases, init_head
from simplextune.training.heads import features_of


def test_a_class_that_training_moved_less_far_gets_a_higher_bias():
    # Each class has an axis. The third has got half as far along its own, and the last row strays.
    features = torch.cat([torch.diag(torch.tensor([1, 1, 0.5])), torch.full((1, 3), 9.0)])
    task, rows = Classes(labels=[0, 1, 2]), (features, np.array([0, 1, 2, 2]), np.ones(4))
    mask = np.array([[True, True]] * 3 + [[False, True]])
    blind, misled = halfway_biases(task, torch.eye(3).repeat(2, 1, 1), *rows, mask)
    assert_allclose(blind - blind[0], [0, 0, 1 / 3], atol=1e-6)
    assert not np.allclose(misled - misled[0], blind - blind[0], atol=0.1)


@pytest.mark.parametrize("n_vertices", [1, 3])
def test_a_refit_changes_the_heads_bias_alone(backbone_of, n_vertices):
    recipes = (
        Recipe.auto(n_vertices=n_vertices, max_epochs=2, refit_bias=x) for x in (True, False)
    )
    refitted, plain = (
        TextClassifier(backbone_of("bert"), recipe=recipe).fit(*tiny.task(30))._tensors
        for recipe in recipes
    )
    changed = {name for name in plain if not torch.equal(plain[name], refitted[name])}
    assert changed == {"head.bias"}


def test_two_rows_for_each_of_150_classes_are_all_scored_and_learnt(backbone_of):
    nouns = [word for words in tiny.TOPICS.values() for word in words]
    pairs = [f"{first} {second}" for first in nouns for second in nouns][:150]
    texts, labels = [*pairs, *(f"{pair} the" for pair in pairs)], np.tile(np.arange(150), 2)
    model = TextClassifier(backbone_of("bert"), max_epochs=2).fit(texts, labels)
    assert model.held_out_.scores.shape == (300, 150)
    assert model.score(texts, labels) > 0.3  # chance is 0.007


def test_a_head_is_initialised_from_embeddings_alone_and_a_vertex_from_its_own_rows():
    codes = np.arange(12) % 3
    noise = torch.randn(12, 1, 3, generator=torch.Generator().manual_seed(0))
    embeddings = 5 + torch.eye(3)[codes, None] + noise / 10
    settings = HeadSettings(outputs=3, n_vertices=2, pooling="mean", cosine=True)
    mask = np.c_[np.arange(12) < 6, np.ones(12, bool)]

    def head_for(targets):
        rows = (embeddings, targets, np.ones(12))
        task = Classes(labels=[0, 1, 2])
        return init_head(task, Recipe.auto(), settings, *rows, vertex_mask=mask)

    head, relabelled = head_for(codes), head_for(np.r_[codes[:6], [0] * 6])
    features = features_of(settings, embeddings, head.centre)
    for weight, bias in zip(head.weight, head.bias, strict=True):
        assert (features @ weight.T + bias).argmax(dim=1).tolist() == codes.tolist()
    assert [torch.equal(*x) for x in zip(head.weight, relabelled.weight, strict=True)] == [1, 0]
