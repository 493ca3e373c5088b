import numpy as np
import pytest
import tiny
import torch
from sklearn.metrics import accuracy_score

from simplextune import LoRA, Prefix, Recipe, TextClassifier, TextRegressor
from simplextune.errors import InputError
from simplextune.methods import supervised
from simplextune.tasks import HeadTask
from simplextune.training.model import TOKENS_PER_BATCH, Model

X, Y = tiny.task(30)
CODES = np.unique(Y, return_inverse=True)[1]
SMALL = Prefix(3, hidden_size=8)


def paper(backbone, estimator=TextClassifier, **settings):
    settings = {"adapter": SMALL, "max_epochs": 2} | settings
    return estimator(backbone, recipe=Recipe.paper(**settings))


def test_the_paper_recipe_has_the_papers_settings():
    recipe = Recipe.paper()
    (prefix,) = recipe.adapters
    assert (recipe.backbone, recipe.pooling) == ("google-bert/bert-base-cased", "first")
    assert recipe.head == "mlp"
    assert (prefix.length, prefix.hidden_size, prefix.shift_positions) == (50, 512, False)
    assert (recipe.n_vertices, recipe.max_length, recipe.batch_size) == (6, 128, 16)
    assert (recipe.max_epochs, recipe.patience, recipe.weight_decay) == (50, 10, 0)


@pytest.mark.parametrize("pairs", [False, True])
@pytest.mark.parametrize("estimator", [TextClassifier, TextRegressor])
@pytest.mark.slow
def test_the_paper_recipe_learns_on_a_seventy_thirty_split(backbone_of, estimator, pairs):
    texts = [(text, "the red one") for text in X] if pairs else X
    # Dropout drowns what little a backbone this small can tell.
    settings = {
        "max_epochs": 30,
        "patience": 30,
        "validation_repeats": 2,
        "backbone_dropout": False,
    }
    model = paper(backbone_of("bert"), estimator, learning_rate=0.02, **settings).fit(texts, CODES)
    assert model.history_[-1]["loss"] < 0.8 * model.history_[0]["loss"]
    assert len(model.held_out_.rows) == 9
    assert model.validation_score_ == max(epoch["validation_score"] for epoch in model.history_)
    assert not any("mlps" in name or "pooler" in name for name in model._tensors)


@pytest.mark.parametrize("on_centroid", [False, True])
def test_validation_is_one_metric_over_ten_repeats(backbone_of, monkeypatch, on_centroid):
    calls, stock = [], HeadTask.score

    def spy(task, metric, targets, outputs, *rest):
        calls.append((targets, outputs))
        return stock(task, metric, targets, outputs, *rest)

    monkeypatch.setattr(HeadTask, "score", spy)
    model = paper(backbone_of("bert"), validate_on_centroid=on_centroid, draw_per_example=False)
    model.fit(X[:20], CODES[:20], validation=(X[20:], CODES[20:]))
    repeats = 1 if on_centroid else 10
    for epoch, (targets, outputs) in zip(model.history_, calls, strict=False):
        assert targets.tolist() == CODES[20:].tolist() * repeats
        assert len(np.unique(outputs, axis=0)) == 10 * repeats
        assert epoch["validation_score"] == accuracy_score(targets, outputs.argmax(axis=1))


def test_early_stopping_keeps_the_model_that_scored_best(backbone_of):
    settings = {"validate_on_centroid": True, "patience": 3, "learning_rate": 0.02}
    model = paper(backbone_of("bert"), TextRegressor, max_epochs=40, **settings)
    model.set_params(recipe__validation_metric="r2").fit(X, CODES, validation=(X, -CODES))
    scores = [epoch["validation_score"] for epoch in model.history_]
    assert len(scores) == np.argmax(scores) + 4
    assert model.score(X, -CODES) == pytest.approx(max(scores), abs=1e-4)


@pytest.mark.parametrize("single", ["single_head", "single_adapter"])
@pytest.mark.parametrize("recipe", [Recipe.paper, Recipe.auto])
def test_the_head_or_the_adapter_can_have_one_vertex(backbone_of, recipe, single):
    settings = recipe(adapter=SMALL, n_vertices=3, max_epochs=1, **{single: True})
    model = TextClassifier(backbone_of("bert"), recipe=settings).fit(X, Y)
    counts = len(model._tensors["head.weight"]), len(model._tensors["prefix.vertices"])
    assert counts == ((1, 3) if single == "single_head" else (3, 1))
    assert not np.allclose(model.predict_proba(X, point=[1, 0, 0]), model.predict_proba(X))


def test_a_vertex_gets_no_gradient_from_the_fold_that_it_scores(backbone_of, monkeypatch):
    untouched, stock = [], supervised.train

    def spy(model, epochs, loss_of, *rest, **options):
        trained = stock(model, epochs, loss_of, *rest, **options)
        parameters = [each for each in model.parameters() if each.requires_grad]
        for row in range(18):
            gradients = torch.autograd.grad(loss_of(np.array([row])), parameters)
            touched = torch.cat([each.flatten(1) for each in gradients], dim=1).any(dim=1)
            untouched.append(np.flatnonzero(~touched.numpy()).tolist())
        return trained

    monkeypatch.setattr(supervised, "train", spy)
    settings = {"n_vertices": 3, "max_epochs": 1, "vertex_share": 0, "calibrate": False}
    recipe = Recipe.auto(adapter=[LoRA(2), SMALL], head="linear", **settings)
    texts = X[:9] * 2
    model = TextClassifier(backbone_of("bert"), recipe=recipe).fit(texts, np.tile(CODES[:9], 2))
    assert untouched[:9] == untouched[9:]
    assert sorted(untouched[:9]) == [[0]] * 3 + [[1]] * 3 + [[2]] * 3
    for row, scores in zip(model.held_out_.rows, model.held_out_.scores, strict=True):
        vertex = np.eye(3)[untouched[row][0]]
        assert model.predict_proba([texts[row]], point=vertex)[0] == pytest.approx(scores, abs=1e-4)


@pytest.mark.parametrize("n_vertices", [1, 4])
def test_random_labels_are_memorised_and_still_score_as_chance(backbone_of, n_vertices):
    texts = tiny.task(40)[0] * 2
    labels = np.tile(np.random.default_rng(0).permutation(40) % 2, 2)
    recipe = Recipe.auto(n_vertices=n_vertices, learning_rate=0.01, validation_share=0.5)
    model = TextClassifier(backbone_of("bert"), recipe=recipe, max_epochs=30, batch_size=40)
    model.fit(texts, labels)
    assert model.history_[-1]["loss"] < 0.2
    assert model.validation_score_ < 0.76
    # The held-out rows were guessed, so the model is unsure even of the rows that it has learnt.
    assert model.assess(texts).confidence.mean() < 0.8


def test_duplicate_rows_do_not_make_new_texts_unfamiliar(backbone_of):
    model = TextClassifier(backbone_of("bert"), max_epochs=1, learning_rate=1e-9)
    once = model.fit(X[:9], Y[:9]).manifest_.readout.usual_distances
    assert model.fit(X[:9] * 3, Y[:9] * 3).manifest_.readout.usual_distances == pytest.approx(
        once, 1e-3
    )


def test_the_history_ends_with_the_score_of_the_final_model(backbone_of):
    held = tiny.task(60, 1)
    model = TextClassifier(backbone_of("bert"), max_epochs=3).fit(X, Y, validation=held)
    assert model.history_[-1]["validation_score"] == model.validation_score_ == model.score(*held)


@pytest.mark.slow
def test_the_work_grows_linearly_with_the_rows(backbone_of, monkeypatch):
    sizes, stock = [], Model.embed

    def spy(model, rows, *rest, **options):
        sizes.append(len(rows))
        return stock(model, rows, *rest, **options)

    monkeypatch.setattr(Model, "embed", spy)
    work = []
    for rows in (48, 192):
        model = TextClassifier(backbone_of("bert"), max_epochs=1).fit(*tiny.task(rows))
        work.append(sum(sizes))
        sizes.clear()
    assert work[1] <= 4.2 * work[0]

    largest = []
    for rows in (400, 4200):
        assert len(model.predict(X[:1] * rows)) == rows
        largest.append(max(sizes))
    assert largest[0] == largest[1] < 400


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"patients": 3}, "no setting 'patients'"),
        ({"n_vertices": 0}, "n_vertices=0"),
        ({"learning_rate": float("nan")}, "learning_rate=nan"),
        ({"validation_share": 1}, "validation_share=1"),
    ],
)
def test_a_bad_setting_of_a_recipe_is_named(change, message):
    with pytest.raises(InputError, match=message):
        Recipe.auto(**change)


def test_a_batch_that_runs_in_parts_takes_the_same_step(quick, monkeypatch):
    whole = quick(n_vertices=1, max_epochs=3).fit(X, Y)
    monkeypatch.setitem(TOKENS_PER_BATCH, "cpu", 40)
    in_parts = quick(n_vertices=1, max_epochs=3).fit(X, Y)
    assert in_parts.history_[-1]["loss"] == pytest.approx(whole.history_[-1]["loss"], abs=1e-4)
    np.testing.assert_allclose(in_parts.predict_proba(X), whole.predict_proba(X), atol=1e-3)


def test_a_categorys_only_row_counts_in_the_score(quick):
    model = quick().fit(X, [7, 8, *CODES[2:]])
    assert len(model.held_out_.rows) == len(X) and model.validation_score_ <= 28 / 30
