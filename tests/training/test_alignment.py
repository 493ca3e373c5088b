import numpy as np
import pytest
import tiny
import torch
from numpy.testing import assert_allclose
from torch.testing import assert_close

from simplextune import Recipe, TextClassifier, load
from simplextune.training.alignment import Aligner

PAD, SEPARATOR = 1, 2
STATES = torch.eye(9)  # a token matches itself alone


@pytest.fixture(scope="module")
def wordy(tmp_path_factory):
    """A backbone whose states tell more of a token's word than of its place, as trained ones do."""
    model, folder = tiny.model("bert"), tmp_path_factory.mktemp("wordy")
    model.embeddings.word_embeddings.weight.data *= 10
    model.save_pretrained(folder)
    tiny.tokenizer("bert").save_pretrained(folder)
    return folder


def coverage(apart, *texts):
    ids = torch.tensor(texts)
    return Aligner(apart, SEPARATOR, [0, SEPARATOR])(STATES[ids], ids, ids != PAD)


def held_pairs(rows, seed):
    """A long text, and two words that it holds or lacks."""
    random, words = np.random.default_rng(seed), tiny.WORDS[len(tiny.SPECIAL) :]
    labels = np.arange(rows) % 2
    shuffled = [random.permutation(words) for _ in labels]
    pairs = [
        (" ".join(each[:6]), " ".join(each[:2] if label else each[6:8]))
        for each, label in zip(shuffled, labels, strict=True)
    ]
    return pairs, labels


def test_coverage_is_the_share_of_each_side_that_the_other_holds():
    expected = torch.tensor([[1 / 4, 1 / 2]])
    assert_close(coverage(True, [0, 3, 4, 5, 6, 2], [0, 3, 7, 2, 1, 1]), expected)
    assert_close(coverage(False, [0, 3, 4, 5, 6, 2, 3, 7, 2, 1]), expected)


def test_an_empty_side_covers_nothing():
    assert_close(coverage(False, [0, 3, 2, 2], [0, 2, 3, 2]), torch.zeros(2, 2))


@pytest.mark.parametrize("pooling", ["mean", "first"])
def test_which_text_holds_the_other_is_learnt_from_few_rows(wordy, pooling, tmp_path):
    model = TextClassifier(wordy, recipe=Recipe.auto(pooling=pooling), max_epochs=1)
    model.fit(*held_pairs(30, 0)).save(tmp_path)
    X, y = held_pairs(60, 1)
    assert model.score(X, y) > 0.85
    assert model.embed(X).shape == (60, model.backbone_.width)
    X += [("owl", ""), ("a big red owl is on the old saw", "a saw")]
    alone = [model.predict_proba([pair])[0] for pair in X]
    assert_allclose(load(tmp_path).predict_proba(X), alone, atol=1e-4)


def test_without_alignment_it_is_not(wordy):
    model = TextClassifier(wordy, recipe=Recipe.auto(align_pairs=False), max_epochs=1)
    assert model.fit(*held_pairs(30, 0)).score(*held_pairs(60, 1)) < 0.7


def test_a_backbone_with_no_separator_reads_a_pair_as_one_text(folder_of):
    model = TextClassifier(folder_of("gpt2"), max_epochs=1).fit(*held_pairs(12, 0))
    assert not model.manifest_.readout.head.align
