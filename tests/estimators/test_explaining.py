"""`explain`, and the comparison of a file with the usual rows."""

import numpy as np
import pandas as pd
import pytest
import tiny
from safetensors.torch import load_file

from simplextune import Recipe, TextRegressor, load
from simplextune.errors import InputError, SavedModelError
from simplextune.estimators.explaining import _words_of_tokens
from simplextune.methods.familiarity import UsualRows

TEXTS, LABELS = tiny.task(60, seed=1)


def test_explain_agrees_with_predict_and_keeps_the_index(fitted):
    found = fitted.explain(pd.Series(TEXTS, range(100, 160)))
    probabilities = fitted.predict_proba(TEXTS)
    assert list(found) == ["prediction", "confidence", "runner_up", "key_words", "unfamiliar"]
    assert list(found.index) == list(range(100, 160))
    assert list(found.prediction) == list(fitted.predict(TEXTS))
    assert list(found.runner_up) == list(fitted.classes_[probabilities.argsort(axis=1)[:, -2]])
    assert list(found.unfamiliar) == list(fitted.assess(TEXTS).unfamiliar)
    np.testing.assert_allclose(found.confidence, probabilities.max(axis=1), atol=1e-5)
    assert fitted.explain(TEXTS[7:8]).key_words[0] == found.key_words[107]
    assert fitted.explain([]).shape == (0, 5)
    assert fitted.explain([""]).key_words[0] == []
    with pytest.raises(InputError, match="Only the centroid"):
        fitted.assess(TEXTS, point="ensemble", explain=True)


@pytest.mark.parametrize(
    ("family", "pooling"),
    [("bert", "mean"), ("bert", "first"), ("deberta-v2", "max"), ("gpt2", "last")],
)
def test_removing_the_key_word_costs_more_than_removing_another(quick, family, pooling):
    model = quick(family, recipe=Recipe(pooling=pooling), adapter="lora").fit(*tiny.task(60))
    found, random = model.explain(TEXTS), np.random.default_rng(0)
    assert all(set(x) <= set(text.split()) for x, text in zip(found.key_words, TEXTS, strict=True))
    predicted = model.classes_ == found.prediction.to_numpy(object)[:, None]

    def without(words):
        rows = zip(TEXTS, words, strict=True)
        texts = [" ".join(x for x in text.split() if x not in gone) for text, gone in rows]
        return model.predict_proba(texts)[predicted].mean()

    at_random = np.mean([without([[random.choice(x.split())] for x in TEXTS]) for _ in range(3)])
    assert without([words[:1] for words in found.key_words]) < at_random


def test_label_sets_numbers_and_pairs_are_explained(quick):
    sets = [[label, *["big"] * ("big" in text)] for text, label in zip(TEXTS, LABELS, strict=True)]
    found = quick().fit(TEXTS, sets).explain(TEXTS)
    assert not any(x in given for x, given in zip(found.runner_up, found.prediction, strict=True))
    pairs = list(zip(TEXTS, TEXTS[::-1], strict=True))
    model = quick(estimator=TextRegressor).fit(pairs, list(map(len, TEXTS)))
    found = model.explain(pairs)
    np.testing.assert_allclose(found.prediction, model.predict(pairs), atol=1e-4)
    assert found.confidence.isna().all() and found.runner_up.isna().all()
    assert any(
        set(x) - set(pair[0].split()) for x, pair in zip(found.key_words, pairs, strict=True)
    )


def test_pieces_of_a_word_count_as_that_word_and_punctuation_as_none():
    text = "Can't re-pay! 退款失败"
    spans = [(0, 3), (3, 4), (4, 5), (5, 8), (8, 12), (12, 13), (14, 16), (16, 18)]
    found = [word for _, word in _words_of_tokens(text, [(0, *span) for span in spans])]
    assert found == ["Can't"] * 3 + ["re-pay"] * 2 + ["退款", "失败"]


@pytest.fixture(scope="module")
def of_two_topics(quick):
    """A model that has seen no bird, later texts of its two topics, and texts about birds."""
    texts, labels = map(np.array, tiny.task(1200, seed=2))
    known, labels, birds = (
        texts[labels != "birds"],
        labels[labels != "birds"],
        texts[labels == "birds"],
    )
    model = quick().fit(known[:30], labels[:30], unlabeled=known[30:430])
    return model, list(known[430:]), list(birds)


def test_one_in_twenty_usual_rows_is_unfamiliar_and_nothing_is_new(of_two_topics):
    model, later, _ = of_two_topics
    found = model.compare_with_usual(later)
    assert not found.is_new
    assert 0.01 < found.unfamiliar_share < 0.12
    assert not model.compare_with_usual(later[:100] + later[:1] * 300).is_new
    assert model.compare_with_usual([]).is_new is None


def test_a_new_topic_is_found_after_a_reload(of_two_topics, tmp_path):
    model, later, birds = of_two_topics
    model.save(tmp_path / "m")
    model = load(tmp_path / "m")
    found = model.compare_with_usual(later + birds[:90])
    assert found.is_new
    assert np.mean(found.rows >= len(later)) > 0.6

    tensors = load_file(tmp_path / "m" / "model.safetensors")
    with pytest.raises(SavedModelError, match=r"usual\.sketches"):
        UsualRows.check(tensors | {"usual.sketches": tensors["usual.sketches"][:3]}, 32)


def test_without_unlabelled_rows_nothing_is_tested(fitted):
    found = fitted.compare_with_usual(TEXTS)
    assert found.is_new is None
    assert list(found.rows) == list(np.flatnonzero(fitted.assess(TEXTS).unfamiliar))
