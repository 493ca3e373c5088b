"""How much of a text is read: its pieces, its limit, and what is left out of an e-mail."""

import numpy as np
import pytest
import tiny
from numpy.testing import assert_allclose

from simplextune import LoRA, Recipe, TextClassifier
from simplextune.backbones.backbone import Backbone
from simplextune.backbones.layers import StateCache
from simplextune.backbones.names import NAMED_BACKBONES, choose_backbone
from simplextune.errors import InputError, SimplextuneWarning
from simplextune.export import export
from simplextune.runtime import Predictor

X, Y = tiny.task(30)
FILLER = "the old one is here and " * 20
LONG = [FILLER + text for text in X]
STYLE = "body {font-family: sans-serif; color: black; background-color: white} " * 5
MAIL = "{}\n\nOn Mon, 3 Feb 2025 at 09:12, Support <help@example.com> wrote:\n> a crow and an owl"


def test_the_end_of_a_long_text_counts_unless_max_length_is_given(fitted, quick):
    assert np.ptp(fitted.predict_proba(LONG[:6]), axis=0).max() > 0.01
    cutting = quick(max_length=16).fit(X, Y)
    with pytest.warns(SimplextuneWarning, match="6 of 6 texts are longer than 16 tokens"):
        assert np.ptp(cutting.predict_proba(LONG[:6]), axis=0).max() < 1e-5


def test_a_text_past_the_limit_is_cut_with_a_notice(quick):
    model = quick(recipe=Recipe.auto(read_length=100)).fit(X, Y)
    with pytest.warns(SimplextuneWarning, match="1 of 2 texts are longer than 100 tokens"):
        assert model.assess([LONG[0], X[0]]).cut == 1


def test_long_texts_are_learnt_in_short_pieces_and_explained(quick):
    texts = [f"{text} " * 8 for text in X]
    model = quick(recipe=Recipe.auto(piece_length=16)).fit(texts, Y, unlabeled=texts[::-1])
    assert model.recipe_.max_length == 16 and model.score(texts, Y) > 0.8
    assert quick(recipe=Recipe.auto(piece_length=16)).fit(X, Y).recipe_.max_length > 16
    explained = model.explain(texts[:3])
    assert list(explained.prediction) == list(model.predict(texts[:3]))
    assert all(
        set(words) <= set(x.split()) for words, x in zip(explained.key_words, X, strict=False)
    )


def test_a_quoted_reply_changes_nothing(fitted):
    assert_allclose(fitted.predict_proba([MAIL.format(x) for x in X]), fitted.predict_proba(X))


@pytest.mark.slow
def test_an_onnx_export_reads_and_weighs_as_its_model_does(quick, tmp_path):
    teacher, texts = dict(zip(X, Y[::-1], strict=True)), [*LONG[:3], MAIL.format(X[0]), *X[:3], ""]
    model = quick().fit(X, Y, teacher=teacher)
    model.save(tmp_path / "model")
    export(tmp_path / "model", "onnx", tmp_path / "onnx")
    found = Predictor(tmp_path / "onnx").assess(texts, teacher=teacher)
    expected = model.assess(texts, teacher=teacher)
    assert_allclose(found.scores, expected.scores, atol=1e-4)
    assert_allclose(found.uncertainty, expected.uncertainty, atol=1e-3)


@pytest.mark.parametrize("family", ["bert", "roberta", "electra"])
def test_cached_lower_blocks_train_the_same_model(quick, family, monkeypatch):
    get, hits = StateCache.get, []
    monkeypatch.setattr(StateCache, "get", lambda *x: hits.append(get(*x) is not None) or get(*x))

    def fit():
        return quick(family, adapter=LoRA(2, last_blocks=1), max_epochs=3).fit(X, Y)

    cached = fit()
    assert np.mean(hits) > 0.5 and not any(".0." in name for name in cached._tensors)
    monkeypatch.setattr(Backbone, "with_cache", lambda self, blocks: self)
    assert_allclose(cached.predict_proba(X), fit().predict_proba(X), atol=1e-3)


def test_last_blocks_without_a_target_in_them_is_refused(backbone_of):
    model = TextClassifier(backbone_of("bert"), adapter=LoRA(targets="embedding", last_blocks=1))
    with pytest.raises(InputError, match="No target lies in the last blocks"):
        model.fit(X, Y)


@pytest.mark.parametrize(
    "texts",
    [
        ["Meine Bestellung ist seit Wochen unterwegs", "Die Rechnung stimmt nicht"],
        ["配送が遅いです", "パスワードを忘れました"],
        [f"<html><head><style>{STYLE}</style></head><body>Meine Rechnung ist falsch</body></html>"],
        [MAIL.format("Meine Rechnung ist falsch.") + ", and we will write to you soon" * 9],
        ["My parcel has still not arrived"] * 2 + ["Mon colis n'est toujours pas arrivé"],
    ],
)
def test_other_languages_get_the_multilingual_backbone(texts):
    with pytest.warns(SimplextuneWarning, match="multilingual backbone is used"):
        assert choose_backbone(texts) == NAMED_BACKBONES["multilingual"]


@pytest.mark.parametrize(
    "texts", [[], ["ok", "Slow", "12345"], ["Where is my order?", "refund pls"]]
)
def test_english_and_what_has_no_language_get_the_english_one(texts):
    assert choose_backbone(texts) == NAMED_BACKBONES["balanced"]
