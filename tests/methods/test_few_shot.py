"""Fits from the names of classes, from unlabelled rows, and with a class for other texts."""

from types import SimpleNamespace

import numpy as np
import pytest
import tiny
from accelerator import simulated_mps
from sklearn.base import clone

from simplextune import SimplextuneError, TextClassifier, load
from simplextune.app.workflow.picking import pick_for_model
from simplextune.errors import SimplextuneWarning
from simplextune.estimators import preparing
from simplextune.tasks import Classes
from simplextune.training.model import Model

pytestmark = pytest.mark.filterwarnings("ignore::simplextune.errors.SimplextuneWarning")

X, Y = tiny.task(18)
POOL, POOL_Y = tiny.task(120, 1)
NEW, NEW_Y = tiny.task(90, 2)
NAMES = list(tiny.TOPICS)
# A random backbone knows no meanings, so a class is described by its own words.
DESCRIBED = {
    "classes": NAMES,
    "label_descriptions": {name: " ".join(words) for name, words in tiny.TOPICS.items()},
}


@pytest.fixture(scope="module")
def from_names(quick):
    with pytest.warns(SimplextuneWarning, match="no score. To get one"):
        return quick(**DESCRIBED, max_epochs=2).fit([], [], unlabeled=POOL)


def test_names_and_a_pool_give_a_model_that_beats_chance_and_has_no_score(from_names):
    assert from_names.score(NEW, NEW_Y) > 0.55
    assert np.isnan(from_names.validation_score_) and from_names.manifest_.rows == 0


def test_such_a_model_saves_and_clones_with_its_classes(from_names, tmp_path):
    from_names.save(tmp_path)
    again = load(tmp_path)
    assert clone(again).classes == NAMES and list(again.classes_) == sorted(NAMES)
    np.testing.assert_allclose(again.predict_proba(NEW), from_names.predict_proba(NEW), atol=1e-6)


def test_a_prediction_does_not_depend_on_the_other_rows(from_names):
    alone = np.concatenate([from_names.predict_proba([text]) for text in NEW[:4]])
    np.testing.assert_allclose(alone, from_names.predict_proba(NEW)[:4], atol=1e-5)


def test_the_first_suggestions_cover_every_class(from_names):
    assert {POOL_Y[index] for index in pick_for_model(from_names, POOL, 9)} == set(NAMES)


def test_validation_rows_score_the_final_model(quick):
    model = quick(**DESCRIBED).fit([], [], unlabeled=POOL, validation=(NEW, NEW_Y))
    assert model.validation_score_ == pytest.approx(model.score(NEW, NEW_Y))


@pytest.mark.parametrize("unlabeled", [None, POOL[:4], POOL], ids=["none", "few", "many"])
@pytest.mark.parametrize("rows", [0, 1])
def test_any_number_of_rows_gives_finite_answers(quick, rows, unlabeled):
    model = quick(**DESCRIBED).fit(X[:rows], Y[:rows], unlabeled=unlabeled)
    for baseline in (False, True):
        found = model.assess(NEW[:5], baseline=baseline)
        assert np.isfinite(found.scores).all() and np.isfinite(found.uncertainty).all()


def test_a_class_can_be_added_by_its_name_alone(quick):
    known = [index for index, label in enumerate(Y) if label != "birds"]
    model = quick(**DESCRIBED, max_epochs=2)
    model.fit([X[i] for i in known], [Y[i] for i in known], unlabeled=POOL)
    predicted, birds = model.predict(NEW), np.array(NEW_Y) == "birds"
    assert np.mean(predicted[birds] == "birds") > 2 * np.mean(predicted[~birds] == "birds")


@pytest.mark.slow
@pytest.mark.parametrize("adapter", ["lora+prefix", "full"])
def test_a_fit_with_a_pool_gives_the_cpus_answers_on_an_accelerator(folder_of, adapter):
    def fit(device):
        model = TextClassifier(folder_of("bert"), adapter=adapter, other_label="zz", max_epochs=1)
        model.set_params(device=device, n_vertices=1, learning_rate=1e-6)
        return model.fit(X, Y, unlabeled=POOL[:60]).predict_proba(NEW[:3])

    on_cpu = fit("cpu")
    with simulated_mps():
        np.testing.assert_allclose(fit("mps"), on_cpu, atol=0.01)


def test_examples_teach_but_neither_score_nor_are_saved(quick, tmp_path):
    examples = {name: [f"the {word} is here" for word in x] for name, x in tiny.TOPICS.items()}
    model = quick(label_examples=examples).fit([], [], unlabeled=POOL)
    assert model.score(NEW, NEW_Y) > 0.8 and np.isnan(model.validation_score_)
    model.fit(X, Y, unlabeled=POOL).save(tmp_path)
    assert model.manifest_.rows == model.manifest_.validation.rows == len(X)
    assert not any(b"is here" in file.read_bytes() for file in tmp_path.iterdir())


def test_an_example_that_copies_a_labelled_row_does_not_raise_the_score(quick):
    labels = np.random.default_rng(0).permutation(len(X)) % 2
    copies = {label: [x for x, y in zip(X, labels, strict=True) if y == label] for label in (0, 1)}
    plain = quick().fit(X, labels).validation_score_
    assert quick(label_examples=copies).fit(X, labels).validation_score_ == plain


def test_several_labels_a_row_need_no_labelled_row(quick):
    predicted = quick(**DESCRIBED, multilabel=True).fit([], [], unlabeled=POOL).predict(NEW)
    assert np.mean([label in row for label, row in zip(NEW_Y, predicted, strict=True)]) > 0.6
    assert all(predicted) and np.mean(list(map(len, predicted))) < 1.5


def test_with_no_label_confidence_follows_the_evidence(quick, from_names):
    nonsense = dict(zip(NAMES, ["the big", "is on", "and one"], strict=True))
    guessing = quick(classes=[1, 2, 3], label_descriptions=dict(enumerate(nonsense.values(), 1)))
    guessing.fit([], [], unlabeled=POOL)
    assert (
        abs(from_names.assess(POOL).confidence.mean() - guessing.assess(POOL).confidence.mean())
        > 0.02
    )


def test_the_score_lies_in_an_interval_that_narrows_with_the_rows(quick):
    models = [quick().fit(*tiny.task(rows)) for rows in (18, 150)]
    assert all(
        x.validation_interval_[0] <= x.validation_score_ <= x.validation_interval_[1]
        for x in models
    )
    assert np.ptp(models[1].validation_interval_) < np.ptp(models[0].validation_interval_) / 2
    held = models[1].held_out_
    assert models[1].validation_score_ == np.mean(
        held.predictions == np.array(tiny.task(150)[1])[held.rows]
    )


@pytest.mark.slow
def test_the_score_is_at_chance_on_shuffled_labels_with_meaningless_names(quick):
    texts = tiny.task(48, 3)[0]
    labels = np.random.default_rng(0).permutation(48) % 3
    # Near-copies of the labelled texts are the shortest way for a label to leak.
    model = quick(max_epochs=30, batch_size=48, learning_rate=0.01)
    model.fit(
        texts, labels, unlabeled=[f"{text} {word}" for text in texts for word in ("a", "the")]
    )
    assert model.validation_score_ < 0.48 and model.history_[-1]["loss"] < 0.5


def test_the_pool_decides_the_class_shares_unless_class_weight_does(quick):
    skewed = [i for i, label in enumerate(POOL_Y[:60]) if label == "fruit" or i < 9]
    texts, labels = [POOL[i] for i in skewed], [POOL_Y[i] for i in skewed]

    def fruit_share(class_weight):
        model = quick(class_weight=class_weight, **DESCRIBED).fit(texts, labels, unlabeled=NEW)
        return np.mean(model.predict(NEW) == "fruit")

    assert abs(fruit_share(None) - 1 / 3) < 0.15 < fruit_share("none") - 1 / 3


def test_the_work_does_not_grow_with_the_pool(quick, monkeypatch):
    monkeypatch.setattr(preparing, "_POOL_SIZES", (60, 60))
    infer, counts = Model.infer, []

    def counting(self, rows, *others):
        counts.append(len(rows))
        return infer(self, rows, *others)

    monkeypatch.setattr(Model, "infer", counting)
    quick(**DESCRIBED).fit(X, Y, unlabeled=tiny.task(2000, 4)[0])
    assert max(counts) == len(X) + 60 + 2 * len(NAMES)


def test_the_sample_has_no_empty_labelled_or_repeated_text():
    texts = ["a pear", "A  pear", "", " ", "an owl", "a saw"]
    given = SimpleNamespace(texts=["A saw"], validation_texts=["an owl"], unlabelled=texts)
    given.answers, given.task = None, Classes(labels=[0, 1])
    assert [x.lower().split() for x in preparing.sample_pool(given, 0)] == [["a", "pear"]]


@pytest.mark.parametrize("unlabeled", [None, POOL])
def test_the_other_class_needs_no_examples_and_takes_few_rows(quick, unlabeled, tmp_path):
    quick(other_label="none of these").fit(X, Y, unlabeled=unlabeled).save(tmp_path)
    model = load(tmp_path)
    assert list(model.classes_) == ["birds", "fruit", "none of these", "tools"]
    assert model.other_label == "none of these"
    assert np.mean(model.predict(NEW) == "none of these") < 0.3


def test_one_class_is_enough_beside_labelled_rows_of_the_other_class(quick):
    labels, truth = ([x if x == "fruit" else "rest" for x in each] for each in (Y, NEW_Y))
    assert quick(other_label="rest").fit(X, labels, unlabeled=POOL).score(NEW, truth) > 0.8


def test_label_sets_keep_their_shares_and_are_never_empty(quick):
    sets = [[label] + ["big"] * (index % 6 == 0) for index, label in enumerate(Y)]
    model = quick(classes=["red"]).fit(X, sets, unlabeled=POOL)
    predicted = model.predict(POOL)
    assert all(predicted) and "red" in model.classes_
    for label, share in {"big": 1 / 6, "fruit": 1 / 3, "tools": 1 / 3}.items():
        assert np.mean([label in row for row in predicted]) == pytest.approx(share, abs=0.05)


@pytest.mark.parametrize(
    ("arguments", "y", "message"),
    [
        ({}, None, "give them as classes"),
        ({"classes": "a, b"}, None, "classes is one string"),
        ({"classes": ["fruit"], "other_label": "other"}, None, "at least two classes"),
        ({"classes": ["c1", "c2"]}, None, "in plain words"),
        ({"classes": NAMES, "recipe": "paper"}, None, "cosine head"),
        ({"classes": [1, 2]}, Y, "mixes text and numbers"),
        ({"other_label": "other"}, [[label] for label in Y], "an empty list"),
        ({"other_label": "other", "recipe": "paper"}, Y, "cosine head"),
    ],
)
def test_what_cannot_be_learnt_is_refused(quick, arguments, y, message):
    with pytest.raises(SimplextuneError, match=message):
        quick(**arguments).fit(X if y else [], y or [])


def test_the_score_is_not_that_of_a_view_which_the_model_cannot_follow(quick):
    texts, labels = tiny.task(400, 5)[0], np.random.default_rng(0).integers(3, size=400)
    # The backbone reads each of these words as the unknown token.
    texts = [f"{x} {['zebras', 'quokka', 'jaguar'][y]}" for x, y in zip(texts, labels, strict=True)]
    model = quick().fit(texts[:90], labels[:90], unlabeled=texts[90:])
    assert model.validation_score_ < model.score(texts[90:], labels[90:]) + 0.2


def test_validation_rows_teach_no_label(quick):
    models = [quick().fit(X, Y, validation=(NEW, [name] * len(NEW))) for name in NAMES]
    assert sum(model.validation_score_ for model in models) < 1.5


@pytest.mark.parametrize("several", [False, True])
def test_validation_rows_alone_give_a_model(quick, several):
    y = [[label] for label in NEW_Y] if several else NEW_Y
    model = quick(**DESCRIBED, multilabel=several).fit([], [], validation=(NEW, y))
    assert np.isfinite(model.predict_proba(NEW)).all() and model.validation_score_ > 0.5


@pytest.mark.parametrize("seed", range(4))
def test_a_label_may_be_on_every_weighted_row(quick, seed):
    weights = np.random.default_rng(seed).random(len(X))
    model = quick().fit(X, [[label, "big"] for label in Y], sample_weight=weights)
    assert np.mean(["big" in row for row in model.predict(NEW)]) > 0.8
