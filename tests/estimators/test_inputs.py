import numpy as np
import pandas as pd
import pytest
import tiny
from numpy.testing import assert_array_equal
from sklearn.metrics import accuracy_score, r2_score

from simplextune import Recipe, TextClassifier, TextRegressor, load
from simplextune.errors import InputError

X, Y = tiny.task(9)
CODES = np.unique(Y, return_inverse=True)[1]
PAIRS = list(zip(X, X[::-1], strict=True))
INDEX = range(90, 0, -10)


def test_every_form_of_texts_reads_the_same(fitted):
    series = pd.Series(X, INDEX)
    forms = [tuple(X), iter(X), np.array(X), np.array(X, object)[:, None], [[text] for text in X]]
    forms += [series, series.astype("category"), series.astype("string"), series.to_frame()]
    for form in forms:
        assert_array_equal(fitted.predict_proba(form), fitted.predict_proba(X))


def test_every_form_of_pairs_reads_the_same_and_both_texts_count(quick):
    model = quick().fit(pd.DataFrame(PAIRS, INDEX), pd.Series(Y))
    for form in (np.array(PAIRS), [list(pair) for pair in PAIRS], pd.Series(PAIRS)):
        assert_array_equal(model.predict_proba(form), model.predict_proba(PAIRS))
    assert len(np.unique(model.embed([("owl", "saw"), ("owl", "a"), ("a", "saw")]), axis=0)) == 3
    with pytest.raises(InputError, match="Row 0 of X is one text, and this model reads pairs"):
        model.predict(X)


@pytest.mark.parametrize(
    ("y", "labels"),
    [
        (np.array(Y), ["birds", "fruit", "tools"]),
        (pd.Series(Y, INDEX, "category"), ["birds", "fruit", "tools"]),
        (pd.DataFrame({"topic": CODES.astype(str)}), ["0", "1", "2"]),
        (CODES * 9 - 1, [-1, 8, 17]),
        (pd.Series(CODES, dtype="Int8"), [0, 1, 2]),
        (CODES[:, None] * 1.0, [0.0, 1.0, 2.0]),
        ([[-1, 0, 2**63][code] for code in CODES], [-1, 0, 2**63]),
        (CODES == 1, [False, True]),
        ([2**63 + int(code) for code in CODES], [2**63, 2**63 + 1, 2**63 + 2]),
        ([[-1, 2**63, 2**63 + 1][code] for code in CODES], [-1, 2**63, 2**63 + 1]),
    ],
)
def test_labels_keep_their_type_through_a_reload(quick, tmp_path, y, labels):
    model = quick().fit(X, y)
    model.save(tmp_path)
    for each in (model, load(tmp_path, backbone=model.backbone_)):
        assert each.classes_.tolist() == labels
        assert {type(label) for label in each.predict(X).tolist()} == {type(labels[0])}
        assert each.score(X, y) == np.mean(each.predict(X) == np.ravel(np.array(y, object)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": "an owl"}, "X is one string"),
        ({"X": set(X)}, "X is a set"),
        ({"X": None}, "X is a NoneType"),
        ({"X": [], "y": []}, "no rows"),
        ({"X": [*X[:8], None]}, "Row 8 of X has no text"),
        ({"X": pd.Series([*X[:8], np.nan])}, "Row 8 of X has no text"),
        ({"X": [*X[:8], " \n"]}, "Row 8 of X has no text"),
        ({"X": [*X[:8], b"owl"]}, "Row 8 of X .* not a string"),
        ({"X": [*X[:8], PAIRS[0]]}, "Row 8 of X is a pair"),
        ({"X": [("a", "b", "c")] * 9}, "Row 0 of X has 3 values"),
        ({"y": None}, "y is a NoneType"),
        ({"y": np.array(3)}, "y is a"),
        ({"y": Y[:8]}, "9 texts, and y has 8 rows"),
        ({"y": [*Y[:8], None]}, "Row 8 of y has no label"),
        ({"y": [*Y[:8], ""]}, "Row 8 of y has no label"),
        ({"y": pd.Series([*CODES[:8], None], dtype="Int64")}, "Row 8 of y has no label"),
        ({"y": [*Y[:8], 1]}, "mixes text and numbers"),
        ({"y": CODES / 4}, "For numbers use TextRegressor"),
        ({"y": ["owl"] * 9}, "Every row has the label 'owl'"),
        ({"y": [*Y[:8], ["fruit"]]}, "Row 0 of y .* needs a list of labels"),
        ({"y": [[]] * 9}, "No row has a label"),
        ({"y": np.eye(9) * 2}, "Row 0 of y has 2.0 in column 0"),
        ({"y": pd.DataFrame({"a": [1] * 9, "b": [None] * 9})}, "Row 0 of y has None in column 'b'"),
        ({"y": pd.DataFrame(np.ones((9, 2)), columns=["a", "a"])}, "distinct names"),
        ({"y": np.zeros((9, 2))}, "No row of y has a label"),
        ({"sample_weight": [1] * 8 + [-1]}, "Row 8 of sample_weight is negative"),
        ({"sample_weight": [0] * 9}, "Every sample_weight is zero"),
        ({"sample_weight": CODES == 0}, "Every row has the label 'birds'"),
        ({"validation": X}, "validation is not a pair"),
        ({"validation": (X[:1], ["fish"])}, "'fish', and no training row does"),
        ({"validation": (X[:2], Y[:1])}, "2 texts, and the validation y has 1"),
        ({"unlabeled": PAIRS}, "Row 0 of unlabeled is a pair"),
    ],
)
def test_bad_data_is_named_before_any_backbone_is_loaded(tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        TextClassifier(tmp_path / "absent").fit(**{"X": X, "y": Y} | arguments)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([*CODES[:8], np.nan], "Row 8 of y has no number"),
        ([*CODES[:8], np.inf], "Row 8 of y is inf"),
        (Y, "Row 0 of y is 'fruit'"),
        (np.ones((9, 2)), "Row 0 of y is"),
        ([0.1] * 9, "Every row has the number 0.1"),
    ],
)
def test_bad_numbers_are_named(tmp_path, y, message):
    with pytest.raises(InputError, match=message):
        TextRegressor(tmp_path / "absent").fit(X, y)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"recipe": "best"}, "recipe='best'"),
        ({"adapter": "dora"}, "no adapter 'dora'"),
        ({"adapter": "lora+lora"}, "at most one of each kind"),
        ({"learning_rate": 0}, "learning_rate=0"),
        ({"max_epochs": 1.5}, "max_epochs=1.5"),
        ({"max_length": 500}, "positions for 40 tokens"),
        ({"random_state": -1}, "random_state=-1"),
        ({"device": "abacus"}, 'no device "abacus"'),
        ({"dtype": "int8"}, "dtype='int8'"),
        ({"backbone": 7}, "backbone is a"),
        ({"class_weight": "even"}, "class_weight='even'"),
        ({"class_weight": {"frut": 2}}, "class_weight names 'frut'"),
        ({"class_weight": {"fruit": 0}}, "not above zero"),
        ({"template": "{text} is"}, "template needs"),
        ({"recipe": Recipe(validation_metric="f1")}, "does not fit this task"),
    ],
)
def test_a_bad_argument_is_named_by_fit_and_not_by_the_constructor(folder_of, arguments, message):
    model = TextClassifier(**{"backbone": folder_of("bert")} | arguments)
    with pytest.raises(InputError, match=message):
        model.fit(X, Y)


def test_no_rows_in_no_rows_out(fitted, quick):
    assert fitted.predict([]).shape == fitted.predict_uncertainty([]).shape == (0,)
    assert fitted.predict_proba(pd.Series([], dtype=str)).shape == (0, 3)
    assert quick(estimator=TextRegressor).fit(X, CODES).predict([]).shape == (0,)
    with pytest.raises(InputError, match="no rows to score"):
        fitted.score([], [])


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_empty_and_strange_texts_are_scored(quick, family):
    probabilities = quick(family).fit(X, Y).predict_proba(["", " ", "\0", "\ud83d", "🦉"])
    assert probabilities.sum(axis=1) == pytest.approx(np.ones(5))


@pytest.mark.parametrize(
    ("estimator", "reference"), [(TextClassifier, accuracy_score), (TextRegressor, r2_score)]
)
def test_the_weights_of_a_score_count_and_bad_ones_are_named(quick, estimator, reference):
    model, y, weights = quick(estimator=estimator).fit(X, CODES), CODES[::-1], np.arange(9)
    expected = reference(y, model.predict(X), sample_weight=weights)
    assert model.score(X, y, weights) == pytest.approx(expected)
    with pytest.raises(InputError, match="sample_weight has 2 rows"):
        model.score(X, y, sample_weight=[1, 2])
