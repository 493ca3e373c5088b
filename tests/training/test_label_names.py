import numpy as np
import pytest
import tiny
import torch
from numpy.testing import assert_allclose

from simplextune import Recipe, TextClassifier
from simplextune.backbones.checkpoints import locate
from simplextune.backbones.loading import load_backbone
from simplextune.errors import InputError, SimplextuneWarning
from simplextune.estimators.phrases import phrases_of
from simplextune.training.label_names import nearest_words

X, Y = tiny.task(12)


def test_the_nearest_words_are_those_of_the_highest_cosine(backbone_of):
    backbone, phrases = backbone_of("bert"), ["fruit", "big owl"]
    table = backbone.model.get_input_embeddings().weight
    centred = dict(zip(tiny.WORDS, table - table.mean(dim=0), strict=True))
    sums = torch.stack([sum(centred[word] for word in each.split()) for each in phrases])
    directions = sums / sums.norm(dim=1, keepdim=True)
    words = [word for word in tiny.WORDS if word.isalpha() and len(word) > 2]
    for direction, found in zip(directions, nearest_words(backbone, phrases, 5), strict=True):
        query = direction - directions.mean(dim=0) / 2
        cosines = {word: torch.cosine_similarity(centred[word], query, dim=0) for word in words}
        assert found == sorted(words, key=cosines.get, reverse=True)[:5]


@pytest.mark.pretrained
@pytest.mark.parametrize("name", ["fast", "distilbert/distilgpt2", "google-t5/t5-small"])
def test_related_words_are_whole_words_under_each_kind_of_tokenizer(name):
    sport, anger = nearest_words(load_backbone(locate(name)), ["football", "anger"], 30)
    assert "soccer" in sport and "soccer" not in anger
    assert "rage" in anger or "angry" in anger


def test_labels_that_are_codes_are_not_read(backbone_of):
    def fit(labels, **settings):
        recipe = Recipe.auto(max_epochs=1, **settings)
        return TextClassifier(backbone_of("bert"), recipe=recipe).fit(X, labels).predict_proba(X)

    unread = fit(Y, name_weight=0)
    codes = np.unique(Y, return_inverse=True)[1]
    assert_allclose(fit(codes), unread)
    assert_allclose(fit([f"c{code}" for code in codes]), unread)
    assert not np.allclose(fit(Y), unread, atol=1e-3)
    assert not np.allclose(fit(Y), fit(Y, related_words=0), atol=1e-3)


@pytest.mark.parametrize(
    ("rows", "changes", "epochs"),
    [
        (16, {}, 24),
        (400, {}, 5),
        (10_000, {}, 1),
        (400, {"max_steps": 26}, 2),
        (4, {"max_epochs": 3}, 3),
    ],
)
def test_steps_grow_with_the_root_of_the_rows(rows, changes, epochs):
    assert Recipe.auto(steps_per_root_row=6, **changes).epochs(rows) == epochs


@pytest.mark.parametrize(
    "labels", ["yes no", "up down", "HR IT billing", "bug - refund", "猫 犬", "covid19 flu cold"]
)
def test_short_words_are_names(labels):
    assert phrases_of(labels.split(), None, True) == labels.lower().split()


@pytest.mark.parametrize(
    "labels",
    ["AA AB AC", "SKU123A SKU123B", "a3f9c b7e1d ffe02", "class_1 class_2", "0 1", "Yes No"],
)
def test_codes_are_not(labels):
    assert phrases_of(labels.split(), None, False) is None


@pytest.mark.parametrize("described", [{0: "plum"}, {0: "plum", 2: "saw"}])
def test_a_label_with_no_phrase_is_named(described):
    with pytest.raises(InputError, match="and 1 has none"):
        phrases_of([0, 1, 2], described, True)
    with pytest.warns(SimplextuneWarning, match="not used, since 1 has no phrase"):
        assert phrases_of([0, 1, 2], described, False) is None


def test_descriptions_that_pairs_cannot_use_get_a_notice(backbone_of):
    model = TextClassifier(backbone_of("bert"), max_epochs=1, label_descriptions={"fruit": "plum"})
    with pytest.warns(SimplextuneWarning, match="label_descriptions is not used"):
        model.fit(list(zip(X, X, strict=True)), Y)
