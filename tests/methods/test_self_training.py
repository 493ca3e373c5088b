"""Training on the pool with its guessed labels."""

import numpy as np
import pytest
import tiny
import torch
from accelerator import simulated_mps

from simplextune import Recipe, TextClassifier, load
from simplextune.methods import self_training
from simplextune.training.model import Model

pytestmark = pytest.mark.filterwarnings("ignore::simplextune.errors.SimplextuneWarning")

X, Y = tiny.task(18)
POOL, POOL_Y = tiny.task(300, 1)
NEW, NEW_Y = tiny.task(300, 2)


@pytest.fixture
def trained_on(monkeypatch):
    """The keys of the rows that a gradient step has read."""
    embed, keys = Model.embed, set()

    def recording(self, rows, *others):
        keys.update(row[0].key for row in rows if torch.is_grad_enabled())
        return embed(self, rows, *others)

    monkeypatch.setattr(Model, "embed", recording)
    return keys


def share_read(model, texts, keys):
    return np.mean([row[0].key in keys for row in model.row_tokenizer()(texts)])


@pytest.mark.parametrize(("share", "low", "high"), [(0, 0, 0), (0.75, 0.5, 0.75)])
def test_the_recipe_sets_how_much_of_the_pool_is_trained_on(quick, trained_on, share, low, high):
    model = quick(recipe=Recipe.auto(pseudo_label_share=share)).fit(X, Y, unlabeled=POOL)
    assert low <= share_read(model, [x for x in POOL if x not in X], trained_on) <= high


def test_a_teacher_alone_trains_the_adapters(quick, trained_on, tmp_path):
    codes = {name: f"c{index}" for index, name in enumerate(tiny.TOPICS)}
    teacher = {text: codes[label] for text, label in zip(POOL, POOL_Y, strict=True)}
    quick(classes=list(codes.values())).fit([], [], teacher=teacher).save(tmp_path)
    model = load(tmp_path)
    assert share_read(model, POOL, trained_on) > 0.8
    assert model.score(NEW, [codes[label] for label in NEW_Y]) > 0.9


def test_the_score_is_from_before_the_guesses_could_leak_a_label(quick):
    recipes = [Recipe.auto(pseudo_label_share=share) for share in (0, 0.75)]
    plain, student = (quick(recipe=each).fit(X, Y, unlabeled=POOL) for each in recipes)
    np.testing.assert_array_equal(plain.held_out_.scores, student.held_out_.scores)
    assert not np.allclose(plain.predict_proba(NEW), student.predict_proba(NEW), atol=1e-3)


def test_the_student_is_no_surer_of_the_pool_than_the_stack(quick):
    recipes = [Recipe.auto(pseudo_label_share=share) for share in (0, 0.75)]
    models = [quick(recipe=each).fit(X, Y, unlabeled=POOL) for each in recipes]
    plain, student = (each.assess(POOL).confidence.mean() for each in models)
    assert student == pytest.approx(plain, abs=0.003)


def test_a_student_that_collapses_onto_one_label_does_little_harm(quick, monkeypatch):
    train_student = self_training.train_student

    def collapsing(problem, state, texts, in_pool, features):
        texts.targets[in_pool] = 0
        return train_student(problem, state, texts, in_pool, features)

    before = quick(recipe=Recipe.auto(pseudo_label_share=0)).fit(X, Y, unlabeled=POOL)
    monkeypatch.setattr(self_training, "train_student", collapsing)
    assert quick().fit(X, Y, unlabeled=POOL).score(NEW, NEW_Y) > before.score(NEW, NEW_Y) - 0.08


def test_max_steps_bounds_the_student_too(quick, trained_on):
    model = quick(recipe=Recipe.auto(max_steps=2), max_epochs=None).fit(X, Y, unlabeled=POOL)
    assert 0 < share_read(model, POOL, trained_on) < 0.15


def test_class_weight_outlasts_the_student(quick):
    def fruit_share(weight):
        model = quick(class_weight={"fruit": weight, "tools": 1, "birds": 1})
        return np.mean(model.fit(X, Y, unlabeled=POOL).predict(NEW) == "fruit")

    assert fruit_share(6) > fruit_share(0.2) + 0.2


def test_a_label_that_every_row_has_is_predicted_for_all(quick):
    model = quick(multilabel=True).fit(X, [["any"]] * len(X), unlabeled=POOL)
    assert np.isfinite(model.predict_proba(NEW)).all()
    assert np.mean([row == ["any"] for row in model.predict(NEW)]) > 0.9


def test_new_texts_of_the_same_kind_are_seldom_unfamiliar(quick):
    assert quick().fit(X, Y, unlabeled=POOL).assess(NEW).unfamiliar.mean() < 0.15


@pytest.mark.slow
@pytest.mark.parametrize("adapter", ["lora+prefix", "full", "bottleneck", "unipelt"])
def test_any_adapter_self_trains_on_an_accelerator(folder_of, adapter, trained_on):
    model = TextClassifier(folder_of("bert"), adapter=adapter, max_epochs=1, batch_size=128)
    with simulated_mps():
        model.set_params(device="mps", n_vertices=1).fit(X, Y, unlabeled=POOL)
        assert np.isfinite(model.predict_proba(NEW[:3])).all()
    assert share_read(model, POOL, trained_on) > 0.5
