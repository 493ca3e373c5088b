import copy

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
import transformers
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

from simplextune import LoRA, Prefix, Recipe, TextClassifier, TextRegressor, load
from simplextune.backbones.checkpoints import locate
from simplextune.backbones.loading import load_backbone
from simplextune.errors import BackboneError, InputError, SimplextuneWarning

X, Y = tiny.task(30)
NEW, NEW_Y = tiny.task(30, seed=1)
CODES = np.unique(Y, return_inverse=True)[1]
LEARN = {"max_epochs": 10, "learning_rate": 0.02}


def test_training_beats_the_frozen_backbone_on_new_texts(quick):
    model = quick(**LEARN).fit(X, Y)
    new, y = tiny.task(300, seed=7)  # on fewer rows, a gain of four points is lost in the noise
    scores = model.evaluate(new, y)
    assert scores["accuracy"] > max(0.8, model.evaluate(new, y, baseline=True)["accuracy"])
    assert scores["accuracy"] == metrics.accuracy_score(y, model.predict(new))
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(y, model.predict_proba(new)))


def test_a_label_unknown_to_the_model_counts_as_a_mistake(fitted):
    with pytest.warns(SimplextuneWarning, match="count as mistakes.*fish") as caught:
        assert fitted.score(X[:2], [fitted.predict(X[:1])[0], "fish"]) == 0.5
    assert caught[0].filename == __file__


def test_the_ensemble_is_the_vertices_mean_and_equal_weights_are_the_centroid(fitted):
    vertices = [fitted.predict_proba(X, point=point) for point in np.eye(3)]
    assert not np.allclose(vertices[0], vertices[1], atol=1e-3)
    assert_allclose(fitted.predict_proba(X, point="ensemble"), np.mean(vertices, axis=0))
    assert_allclose(fitted.predict_proba(X, point=[1 / 3] * 3), fitted.predict_proba(X), atol=1e-5)
    for point in ("middle", [1, 0], [1, 1, 1], [2, -1, 0], [np.nan, 0, 1], None):
        with pytest.raises(InputError, match="point"):
            fitted.predict(X, point=point)


@pytest.mark.parametrize("recipe", ["auto", "paper"])
def test_models_share_a_backbone_without_changing_it_or_each_other(quick, fitted, recipe):
    stock = fitted.backbone_.model
    weights, layout = copy.deepcopy(stock.state_dict()), str(stock)
    before = fitted.predict_proba(X)
    adapter = [LoRA(2, targets=["all", "embedding"], bias="all"), Prefix(2, hidden_size=8)]
    other = quick(recipe=recipe, adapter=adapter, learning_rate=0.1).fit(X, CODES == 0)
    assert other.predict_proba(X).shape == (30, 2)
    assert other.backbone_ is fitted.backbone_
    assert_array_equal(fitted.predict_proba(X), before)
    torch.testing.assert_close(stock.state_dict(), weights, atol=0, rtol=0)
    assert str(stock) == layout
    assert not any(each.requires_grad or each.grad is not None for each in stock.parameters())


@pytest.mark.parametrize("family", ["bert", "roberta", "mpnet", "gpt2"])
@pytest.mark.parametrize("shifted", [False, True])
def test_a_text_of_the_backbones_full_length_runs_with_a_prefix(quick, family, shifted):
    prefix = Prefix(10 if shifted else 100, shift_positions=shifted, hidden_size=None)
    model = quick(family, adapter=prefix, recipe=Recipe.auto(read_length=None)).fit(X[:6], Y[:6])
    length = tiny.POSITIONS - 2 * (family in ("roberta", "mpnet")) - 10 * shifted
    start = "owl " * (length - 1 - (0 if family == "gpt2" else 2))
    assessed = model.assess([start + "owl", start + "saw", start + "saw apple"])
    assert (model.recipe_.max_length, assessed.cut) == (length, 1)
    assert_allclose(assessed.scores[1], assessed.scores[2], atol=1e-5)
    assert not np.allclose(assessed.scores[0], assessed.scores[1], atol=1e-5)


def test_one_maximum_length_holds_for_fit_and_predict(quick, tmp_path):
    long = sum(len(text.split()) > 4 for text in X)
    with pytest.warns(SimplextuneWarning, match=f"{long} of 30 texts are longer than 6 tokens"):
        model = quick(max_length=6).fit(X, Y)
    short = [" ".join(text.split()[:4]) for text in X]
    model.save(tmp_path)
    with pytest.warns(SimplextuneWarning, match=f"{long} of 30 texts"):
        found = load(tmp_path, backbone=model.backbone_).predict_proba(X)
    assert_allclose(found, quick(max_length=6).fit(short, Y).predict_proba(short), atol=1e-6)


@pytest.mark.parametrize("class_weight", ["balanced", {True: 10}])
def test_class_weights_find_the_rare_class_at_ten_to_one(quick, tmp_path, class_weight):
    # Each text with an owl is more often common, so only a weight makes rare the better guess.
    owls = [f"owl {word}" for word in tiny.FILLER[:4]]
    texts, rare = owls * 4 + [f"saw {word}" for word in tiny.FILLER[:7]] * 4, np.arange(44) < 4
    weighted, plain = (
        quick(class_weight=each, max_epochs=20).fit(texts, rare) for each in (class_weight, None)
    )
    assert weighted.predict(texts).tolist() == [True] * 16 + [False] * 28
    assert not plain.predict(texts).any()
    weighted.save(tmp_path)
    assert load(tmp_path, backbone=weighted.backbone_).class_weight == class_weight


def test_class_weights_are_row_weights_and_a_row_of_weight_zero_is_left_out(quick):
    weights = [3 if label == "fruit" else 1 for label in Y]
    by_row = quick().fit(["owl", *X], ["fish", *Y], sample_weight=[0, *weights])
    by_class = quick(class_weight={"fruit": 3}).fit(X, Y)
    assert_allclose(by_row.predict_proba(X), by_class.predict_proba(X))
    assert not np.allclose(by_row.predict_proba(X), quick().fit(X, Y).predict_proba(X), atol=1e-3)
    assert_array_equal(by_row.held_out_.rows, by_class.held_out_.rows + 1)


def test_given_validation_rows_are_scored_and_not_trained_on(quick):
    model = quick(**LEARN).fit(X, Y, validation=(NEW, NEW_Y[1:] + NEW_Y[:1]))
    assert model.validation_score_ == model.score(NEW, NEW_Y[1:] + NEW_Y[:1]) < 0.4


def test_unlabelled_texts_are_used_or_the_user_is_told(quick):
    plain, helped = quick().fit(X, Y), quick().fit(X, Y, unlabeled=["", *NEW])
    assert not np.allclose(plain.predict_proba(X), helped.predict_proba(X), atol=1e-4)
    with pytest.warns(SimplextuneWarning, match="unlabel"):
        quick(recipe="paper", adapter="lora").fit(X, Y, unlabeled=NEW)


@pytest.mark.parametrize("recipe", ["auto", "paper"])
@pytest.mark.parametrize("n_vertices", [1, 6])
def test_one_row_a_class_gives_a_model_and_no_score(quick, tmp_path, recipe, n_vertices):
    model = quick(recipe=recipe, adapter="lora", n_vertices=n_vertices).fit(X[:3], Y[:3])
    model.save(tmp_path)
    loaded = load(tmp_path, backbone=model.backbone_)
    assert np.isnan(loaded.validation_score_)
    assert np.isfinite(loaded.predict_uncertainty(X)).all()


@pytest.mark.parametrize(
    ("estimator", "texts", "y"),
    [
        (TextClassifier, ["owl"] * 4, [0, 1, 0, 1]),
        (TextClassifier, X[:3], [0, 0, 1]),
        (TextClassifier, X[:4], [["a"], [], ["a"], []]),
        (TextClassifier, X[:4], [["a", "b"]] * 4),
        (TextClassifier, X[:1], [["a"]]),
        (TextRegressor, X[:2], [0, 1]),
        (TextRegressor, ["owl"] * 3, [0, 1, 5]),
    ],
)
@pytest.mark.parametrize("n_vertices", [1, 6])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_the_least_data_that_is_accepted_gives_finite_answers(
    quick, estimator, texts, y, n_vertices
):
    assessed = quick(estimator=estimator, n_vertices=n_vertices).fit(texts, y).assess(X)
    assert np.isfinite(assessed.scores).all()
    assert np.isfinite(assessed.uncertainty).all()


def test_several_labels_are_answered_in_the_form_of_y(quick, tmp_path):
    lists = [sorted({first, second}) for first, second in zip(Y, sorted(Y), strict=True)]
    texts = [
        " ".join(tiny.TOPICS[label][row % 5] for label in each) for row, each in enumerate(lists)
    ]
    texts, lists = [*texts, "the", "a", "old"], [*lists, [], [], []]
    frame = pd.DataFrame({name: [name in each for each in lists] for name in sorted(tiny.TOPICS)})
    model = quick(max_epochs=30, learning_rate=0.005).fit(texts, lists)
    assert metrics.roc_auc_score(frame, model.predict_proba(texts)) > 0.95
    model.save(tmp_path)
    loaded = load(tmp_path, backbone=model.backbone_)
    chosen = loaded.predict_proba(NEW) >= loaded.manifest_.readout.calibration.thresholds
    assert loaded.predict(NEW) == model.predict(NEW) == [list(frame.columns[row]) for row in chosen]

    by_frame = quick().fit(texts, frame)
    predicted = by_frame.predict(pd.Series(NEW, range(30, 0, -1)))
    assert (list(predicted.columns), predicted.index[0]) == (list(frame.columns), 30)
    assert set(predicted.dtypes) == {np.dtype(bool)}
    assert by_frame.evaluate(texts, frame.iloc[:, ::-1]) == by_frame.evaluate(texts, lists)
    matrix = quick().fit(texts, frame.to_numpy(int)).predict(NEW)
    assert (matrix.shape, matrix.dtype) == ((30, 3), np.int64)


def test_a_regressor_answers_in_the_units_of_y(quick, tmp_path):
    small = quick(estimator=TextRegressor, **LEARN).fit(X, CODES)
    assert small.score(NEW, CODES) > 0.5
    quick(estimator=TextRegressor, **LEARN).fit(X, CODES * 1024 - 2**20).save(tmp_path)
    large = load(tmp_path, backbone=small.backbone_)
    assert_allclose((large.predict(NEW) + 2**20) / 1024, small.predict(NEW), atol=1e-3)
    assert_allclose(large.predict_uncertainty(NEW) / 1024, small.predict_uncertainty(NEW), 1e-2)
    assert small.evaluate(NEW, CODES)["r2"] == small.score(NEW, CODES)


@pytest.fixture(scope="module")
def masked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("masked")
    return tiny.save("bert", folder, auto=transformers.AutoModelForMaskedLM)


def test_a_template_reads_the_stock_models_logits_at_its_blank(masked):
    words = {"birds": "owl", "fruit": "plum", "tools": "saw"}
    recipe = Recipe.auto(calibrate=False, learning_rate=1e-9, max_epochs=1)
    model = TextClassifier(masked, recipe=recipe, template="{text} is {mask} here", device="cpu")
    model.set_params(label_descriptions=words).fit(X, Y)
    stock, tokenizer = tiny.model("bert", transformers.AutoModelForMaskedLM), tiny.tokenizer("bert")
    ids = tokenizer.convert_tokens_to_ids(list(words.values()))
    filled = (tokenizer(f"{text} is [MASK] here", return_tensors="pt") for text in X[:5])
    logits = np.array([stock(**each).logits[0, -3, ids].tolist() for each in filled])
    # Each label has a bias of its own, and each row a normaliser. Nothing else may differ.
    gap = np.log(model.predict_proba(X[:5])) - logits
    assert_allclose(gap - gap[:1] - gap[:, :1] + gap[0, 0], 0, atol=1e-3)


def test_a_template_is_never_truncated_and_survives_a_reload(masked, tmp_path):
    pairs = list(zip(X, NEW, strict=True))
    model = TextClassifier(masked, template="{text} {mask} and {text_pair}", max_epochs=1)
    model.fit(pairs, Y).save(tmp_path)
    hard = [("owl " * 99, "saw " * 99), ("owl " * 50, "saw " * 50), ("a [MASK]", ""), ("a", "")]
    with pytest.warns(SimplextuneWarning, match="2 of 4 texts"):
        found = load(tmp_path).predict_proba(hard)
        assert_array_equal(found, model.predict_proba(hard))
    assert_allclose(found[::2], found[1::2], atol=1e-5)


def test_a_template_needs_a_masked_language_model_and_words(quick, masked):
    for family in ("bert", "gpt2"):
        with pytest.raises(BackboneError, match="needs a masked language model"):
            quick(family, template="{text} is {mask}").fit(X, Y)
    with pytest.raises(InputError, match="a word for each label"):
        TextClassifier(masked, template="{text} is {mask}").fit(X, CODES)


@pytest.mark.parametrize("family", ["bert", "llama", "t5"])
def test_a_bfloat16_backbone_learns_and_agrees_with_float32(folder_of, tmp_path, family):
    model = TextClassifier(folder_of(family), adapter="lora+prefix", dtype="bfloat16")
    model.set_params(max_epochs=3, n_vertices=2, learning_rate=0.01).fit(X, Y).save(tmp_path)
    assert model.backbone_.model.dtype == torch.bfloat16
    assert model.history_[-1]["loss"] < model.history_[0]["loss"]
    assert_array_equal(load(tmp_path, dtype="bfloat16").embed(X), model.embed(X))
    assert np.abs(load(tmp_path).predict_proba(X) - model.predict_proba(X)).mean() < 0.02


def test_a_loaded_backbone_is_not_used_in_another_precision_than_asked_for(folder_of):
    backbone = load_backbone(locate(folder_of("bert")))
    model = TextClassifier(backbone, dtype="bfloat16", max_epochs=1).fit(X, Y)
    assert (model.backbone_.model.dtype, backbone.model.dtype) == (torch.bfloat16, torch.float32)


def test_a_prompt_is_put_before_each_text_and_is_saved(quick, backbone_of, tmp_path):
    model = quick(prompt="the old ").fit(X, CODES)
    model.save(tmp_path)
    loaded = load(tmp_path, backbone=backbone_of("bert"))
    typed = quick().fit([f"the old {text}" for text in X], CODES)
    expected = typed.predict_proba([f"the old {text}" for text in NEW])
    assert loaded.prompt == "the old "
    assert_allclose(loaded.predict_proba(NEW), expected, atol=1e-5)
