"""Fits from the names of classes, from unlabelled rows, and with a class for other texts."""

from collections import defaultdict

import numpy as np
import pytest
import tiny
from accelerator import simulated_mps
from sklearn.base import clone

from simplextune import Recipe, SimplextuneError, TextClassifier, load
from simplextune.app.workflow.picking import pick_for_model
from simplextune.errors import SimplextuneWarning
from simplextune.training import loop, pool, trainer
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
    "recipe": Recipe.auto(related_words=0),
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
def test_self_training_changes_every_adapter_on_an_accelerator(folder_of, adapter):
    def fit(share):
        recipe = Recipe.auto(related_words=0, pseudo_label_share=share)
        model = TextClassifier(
            folder_of("bert"), recipe=recipe, adapter=adapter, other_label="zz", max_epochs=1
        )
        return (
            model.set_params(device="mps", n_vertices=1 if adapter == "full" else 2)
            .fit(X, Y, unlabeled=POOL[:60])
            .embed(NEW[:3])
        )

    with simulated_mps():
        assert not np.allclose(fit(1), fit(0), atol=1e-5)


def test_self_training_starts_with_steps_too_small_to_wreck_a_converged_model(quick, monkeypatch):
    step, rates = loop.Optimiser.step, defaultdict(list)

    def recording(self, loss):
        rates[self].append(self.schedule.get_last_lr()[0])
        return step(self, loss)

    monkeypatch.setattr(loop.Optimiser, "step", recording)
    quick(batch_size=4).fit(X, Y, unlabeled=POOL)
    training, self_training = rates.values()
    assert self_training[0] < training[0] / 10 < max(self_training) < training[0]


def test_pseudo_labels_do_not_reach_the_held_out_outputs(quick, monkeypatch):
    def held_out(rate_share):
        monkeypatch.setattr(trainer, "FURTHER_RATE_SHARE", rate_share)
        model = quick(max_epochs=2, learning_rate=0.02).fit(X, Y, unlabeled=POOL)
        return model.held_out_.scores, model.predict_proba(NEW)

    (held, final), (held_later, final_later) = held_out(0.1), held_out(1)
    assert np.array_equal(held, held_later) and not np.allclose(final, final_later, atol=1e-3)


@pytest.mark.slow
def test_the_score_is_at_chance_on_shuffled_labels_with_meaningless_names(quick):
    texts = tiny.task(48, 3)[0]
    labels = np.random.default_rng(0).permutation(48) % 3
    # Near-copies of the labelled texts are the shortest way for a label to leak.
    model = quick(max_epochs=30, batch_size=48, learning_rate=0.01)
    model.fit(
        texts, labels, unlabeled=[f"{text} {word}" for text in texts for word in ("a", "the")]
    )
    assert model.validation_score_ < 0.45 < model.score(texts, labels)


def test_the_pool_decides_the_class_shares_unless_class_weight_does(quick):
    skewed = [i for i, label in enumerate(POOL_Y[:60]) if label == "fruit" or i < 9]
    texts, labels = [POOL[i] for i in skewed], [POOL_Y[i] for i in skewed]

    def fruit_share(class_weight):
        model = quick(class_weight=class_weight, **DESCRIBED).fit(texts, labels, unlabeled=NEW)
        return model.predict_proba(NEW)[:, list(model.classes_).index("fruit")].mean()

    assert abs(fruit_share(None) - 1 / 3) < 0.15 < fruit_share("none") - 1 / 3


def test_the_work_does_not_grow_with_the_pool(quick, monkeypatch):
    monkeypatch.setattr(pool, "SAMPLE_SIZES", (60, 60))
    infer, counts = Model.infer, []

    def counting(self, rows, *others):
        counts.append(len(rows))
        return infer(self, rows, *others)

    monkeypatch.setattr(Model, "infer", counting)
    quick(**DESCRIBED).fit(X, Y, unlabeled=tiny.task(2000, 4)[0])
    assert max(counts) == 60


def test_the_sample_has_no_empty_labelled_or_repeated_text():
    texts = ["a pear", "A  pear", "", " ", "an owl", "a saw"]
    assert [x.lower().split() for x in pool.sample_pool(texts, ["A saw", "an owl"], 2, 0)] == [
        ["a", "pear"]
    ]


@pytest.mark.parametrize("unlabeled", [None, POOL])
def test_the_other_class_needs_no_examples_and_takes_few_rows(quick, unlabeled, tmp_path):
    quick(other_label="none of these").fit(X, Y, unlabeled=unlabeled).save(tmp_path)
    model = load(tmp_path)
    assert list(model.classes_) == ["birds", "fruit", "none of these", "tools"]
    assert model.other_label == "none of these"
    assert np.mean(model.predict(NEW) == "none of these") < 0.3


def test_label_sets_keep_their_shares_and_are_never_empty(quick):
    sets = [[label] + ["big"] * (index % 6 == 0) for index, label in enumerate(Y)]
    model = quick(classes=["red"]).fit(X, sets, unlabeled=POOL)
    predicted = model.predict(POOL)
    assert all(predicted) and "red" in model.classes_
    for label, share in {"big": 1 / 6, "fruit": 1 / 3, "tools": 1 / 3}.items():
        assert np.mean([label in row for row in predicted]) == pytest.approx(share, abs=0.05)


def test_label_sets_train_for_twice_the_steps_unless_epochs_are_given(quick):
    def epochs(y, max_epochs=None):
        recipe = Recipe.auto(steps_per_root_row=0.9, related_words=0)  # two epochs of two batches
        return len(quick(recipe=recipe, max_epochs=max_epochs).fit(X, y).history_)

    sets = [[label] for label in Y]
    assert (epochs(Y), epochs(sets), epochs(sets, 3)) == (2, 4, 3)


@pytest.mark.parametrize(
    ("arguments", "y", "message"),
    [
        ({}, None, "give them as classes"),
        ({"classes": "a, b"}, None, "classes is one string"),
        ({"classes": ["fruit"], "other_label": "other"}, None, "at least two classes"),
        ({"classes": ["c1", "c2"]}, None, "in plain words"),
        ({"classes": NAMES, "recipe": "paper"}, None, "cosine head"),
        ({"classes": NAMES, "other_label": "other"}, None, "Give more unlabelled ones"),
        ({"classes": [1, 2]}, Y, "mixes text and numbers"),
        ({"other_label": "other"}, [[label] for label in Y], "an empty list"),
        ({"other_label": "other", "recipe": "paper"}, Y, "cosine head"),
    ],
)
def test_what_cannot_be_learnt_is_refused(quick, arguments, y, message):
    with pytest.raises(SimplextuneError, match=message):
        quick(**arguments).fit(X if y else [], y or [])
