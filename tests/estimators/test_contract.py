import io
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks, estimator_html_repr
from sklearn.utils.validation import check_is_fitted

from simplextune import LoRA, Recipe, TextClassifier, TextGenerator, TextRegressor, load
from simplextune.errors import InputError

X, Y = tiny.task(12)
CODES = np.unique(Y, return_inverse=True)[1]


@pytest.mark.parametrize("estimator", [TextClassifier, TextRegressor, TextGenerator])
def test_scikit_learns_own_checks_that_need_no_numeric_data(estimator, tmp_path):
    for check in (
        "estimator_cloneable",
        "no_attributes_set_in_init",
        "parameters_default_constructible",
        "get_params_invariance",
        "set_params",
        "valid_tag_types",
        "mixin_order",
    ):
        getattr(estimator_checks, f"check_{check}")(estimator.__name__, estimator())
    model = estimator()
    assert is_classifier(model) == (estimator is TextClassifier)
    assert is_regressor(model) == (estimator is TextRegressor)
    for use in (
        lambda: check_is_fitted(model),
        lambda: model.predict(X),
        lambda: model.save(tmp_path),
    ):
        with pytest.raises(NotFittedError):
            use()


def test_a_fitted_model_can_be_shown(fitted):
    assert "adapter='lora+prefix'" in repr(fitted)
    assert "TextClassifier" in estimator_html_repr(fitted)


def test_fit_leaves_the_arguments_as_they_were(quick):
    recipe, adapter = Recipe.auto(), LoRA(2)
    model = quick(recipe=recipe, adapter=adapter)
    before = model.get_params()
    assert model.fit(X, Y) is model
    assert model.get_params() == before
    assert (recipe, adapter) == (Recipe.auto(), LoRA(2))
    assert not hasattr(clone(model), "classes_")


def test_a_grid_search_reaches_the_adapters_rank_through_a_pipeline(quick):
    column = FunctionTransformer(lambda frame: frame["text"])
    pipeline = make_pipeline(column, quick(adapter=LoRA()))
    grid = {"textclassifier__adapter__rank": [1, 3]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="neg_log_loss", error_score="raise")
    search.fit(pd.DataFrame({"text": X}), Y)
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    assert [search.best_estimator_[-1].recipe_.adapters[0].rank] == [*search.best_params_.values()]


def test_cross_validation_gives_the_scores_of_separate_fits(quick):
    folds = [(np.arange(6), np.arange(6, 12))]
    for model, y in ((quick(), np.array(Y)), (quick(estimator=TextRegressor), CODES / 2)):
        expected = clone(model).fit(X[:6], y[:6]).score(X[6:], y[6:])
        assert cross_val_score(model, X, y, cv=folds).tolist() == [expected]
    assert cross_val_predict(quick(), X, Y, cv=2, method="predict_proba").shape == (12, 3)


def test_a_pickle_predicts_the_same_and_leaves_the_backbone_out(folder_of, fitted):
    for model in (TextClassifier(folder_of("bert"), max_epochs=1).fit(X, Y), fitted):
        expected = model.predict_proba(X)
        pickled = pickle.dumps(model)
        assert b"transformers.models" not in pickled
        assert_array_equal(pickle.loads(pickled).predict_proba(X), expected)


def test_a_second_fit_forgets_the_first_and_a_failed_one_does_not(quick):
    model = quick().fit(X, Y)
    model.predict(X), model.predict(X, point="ensemble"), model.evaluate(X, Y, baseline=True)
    model.fit(X, CODES == 0)
    with pytest.raises(InputError):
        model.fit(X, ["owl"] * len(X))
    fresh = quick().fit(X, CODES == 0)
    for options in ({}, {"point": "ensemble"}, {"baseline": True}):
        assert_array_equal(model.assess(X, **options).scores, fresh.assess(X, **options).scores)


@pytest.mark.parametrize("family", ["bert", "deberta-v2"])
@pytest.mark.parametrize("recipe", ["auto", "paper"])
def test_a_seed_fixes_the_model_and_leaves_global_state_alone(folder_of, family, recipe):
    def states():
        return torch.get_rng_state().tolist(), str(np.random.get_state()), random.getstate()  # noqa: NPY002

    def fit(seed):
        model = TextClassifier(folder_of(family), recipe=recipe, random_state=seed, device="cpu")
        model.set_params(adapter=LoRA(2, dropout=0.2), max_epochs=2, learning_rate=0.02)
        torch.rand(3)
        before = states()
        probabilities = model.fit(X, Y).predict_proba(X).tolist()
        assert states() == before
        return probabilities

    assert fit(0) == fit(0) != fit(1)


def test_a_numpy_generator_gives_a_seed_that_the_saved_model_records(quick, tmp_path):
    for kind in (np.random.RandomState, np.random.default_rng):
        first, same = (quick(random_state=kind(0)).fit(X, Y) for _ in range(2))
        assert first.history_ == same.history_ != same.fit(X, Y).history_
    first.save(tmp_path)
    again = load(tmp_path, backbone=first.backbone_).set_params(backbone=first.backbone_)
    assert again.fit(X, Y).history_ == first.history_


def test_transform_gives_a_column_transformer_the_embeddings(quick):
    frame = pd.DataFrame({"text": X, "price": np.arange(12)})
    columns = make_column_transformer((quick(), "text"), remainder="passthrough")
    pipeline = make_pipeline(columns.set_output(transform="pandas"), LogisticRegression())
    features = pipeline.fit(frame, Y)[0].transform(frame)
    assert features.columns[[0, -1]].tolist() == [
        "textclassifier__textclassifier0",
        "remainder__price",
    ]
    assert_array_equal(features.iloc[:, :-1], quick().fit(X, Y).embed(X))


def test_the_roc_auc_scorer_takes_two_labels(quick, fitted):
    y = np.c_[CODES == 0, CODES < 2].astype(int)
    model = quick().fit(X, y)
    assert get_scorer("roc_auc")(model, X, y) == roc_auc_score(y, model.predict_proba(X))
    assert_array_equal(model.decision_function(X) >= 0, model.predict(X))
    assert not hasattr(fitted, "decision_function")


def test_the_columns_of_pairs_must_be_those_of_the_fit(quick, tmp_path):
    frame = pd.DataFrame({"question": X, "answer": X[::-1]})
    swapped, model = frame.iloc[:, ::-1], quick().fit(frame, Y)
    model.save(tmp_path)
    for each in (model, load(tmp_path, backbone=model.backbone_)):
        assert each.feature_names_in_.tolist() == ["question", "answer"]
        assert_array_equal(each.predict(frame), each.predict(frame.to_numpy()))
        for use in (each.predict, each.transform, lambda X, each=each: each.score(X, Y)):
            with pytest.raises(InputError, match=r"X has the columns \['answer', 'question'\]"):
                use(swapped)
    for options in ({"validation": (swapped, Y)}, {"unlabeled": swapped}):
        with pytest.raises(InputError, match="feature names should match"):
            model.fit(frame, Y, **options)


def test_a_pickle_names_no_class_but_the_estimators(folder_of):
    found = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            found.add(f"{module}.{name}")
            return super().find_class(module, name)

    model = TextClassifier(folder_of("bert"), max_epochs=1, device="cpu").fit(X, Y)
    copy = Recorder(io.BytesIO(pickle.dumps(model))).load()
    assert {name for name in found if not name.startswith("numpy")} == {
        "simplextune.estimators.classifier.TextClassifier"
    }
    assert (copy.recipe_, copy.device_) == (model.recipe_, torch.device("cpu"))
    assert_array_equal(copy.held_out_.scores, model.held_out_.scores)


def test_threads_may_predict_at_different_points_at_once(fitted):
    points = [*np.eye(3), "centroid"] * 4
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda point: fitted.predict_proba(X, point=point), points))
    assert_array_equal(found, [fitted.predict_proba(X, point=point) for point in points])


def test_progress_goes_to_stderr_and_only_when_asked(quick, capsys):
    quick().fit(X, Y).predict(X)
    assert capsys.readouterr() == ("", "")
    quick(verbose=True).fit(X, Y)
    out, err = capsys.readouterr()
    assert (out, "100%" in err) == ("", True)
