import numpy as np
import pytest
import tiny
from numpy.testing import assert_allclose

from simplextune import Recipe, TextClassifier
from simplextune.errors import InputError, SimplextuneWarning
from simplextune.estimators.phrases import (
    Phrase,
    catch_all_of,
    label_words,
    phrase_weights,
    phrases_of,
)
from simplextune.tasks import Classes

X, Y = tiny.task(12)


def phrases(labels, descriptions=None, examples=None):
    return [(x.code, x.text) for x in phrases_of(Classes(labels=labels), descriptions, examples)]


def test_labels_that_are_codes_are_not_read(backbone_of):
    def fit(labels, **settings):
        recipe = Recipe.auto(max_epochs=1, **settings)
        return TextClassifier(backbone_of("bert"), recipe=recipe).fit(X, labels).predict_proba(X)

    unread = fit(Y, name_weight=0)
    codes = np.unique(Y, return_inverse=True)[1]
    assert_allclose(fit(codes), unread)
    assert_allclose(fit([f"c{code}" for code in codes]), unread)
    assert not np.allclose(fit(Y), unread, atol=1e-3)


@pytest.mark.parametrize(
    ("rows", "changes", "epochs"),
    [
        (16, {}, 24),
        (400, {}, 5),
        (10_000, {}, 1),
        (400, {"max_steps": 26}, 2),
        (4, {"max_epochs": 3}, 3),
    ],
)
def test_steps_grow_with_the_root_of_the_rows(rows, changes, epochs):
    assert Recipe.auto(steps_per_root_row=6, **changes).epochs(rows) == epochs


@pytest.mark.parametrize(
    "labels", ["up down", "HR IT billing", "bug - refund", "猫 犬", "covid19 flu cold"]
)
def test_short_words_are_names(labels):
    assert phrases(labels.split()) == list(enumerate(labels.lower().split()))


@pytest.mark.parametrize(
    "labels",
    ["AA AB AC", "SKU123A SKU123B", "a3f9c b7e1d ffe02", "class_1 class_2", "0 1", "Yes No"],
)
def test_codes_are_not(labels):
    assert phrases(labels.split()) == []


@pytest.mark.parametrize("described", [{0: "plum"}, {0: "plum", 2: "saw"}])
def test_a_label_with_no_phrase_is_named(described):
    with pytest.raises(InputError, match="and 1 has none"):
        label_words([0, 1, 2], described)
    assert phrases([0, 1, 2], described) == list(described.items())


@pytest.mark.parametrize(
    ("counts", "catch_all", "totals"),
    [
        ([3, 3, 3], None, [3, 3, 3]),
        ([7, 1, 1], None, [3, 3, 3]),
        ([7, 1, 9], 2, [4, 4, 9]),
        ([298, 1, 1], None, [100, 5, 5]),
        ([0, 0, 2], 2, [0, 0, 2]),
    ],
)
def test_a_category_weighs_no_more_for_having_more_examples(counts, catch_all, totals):
    codes = np.repeat(range(3), counts)
    weights = phrase_weights([Phrase(code, "a saw") for code in codes], Recipe.auto(), catch_all)
    assert np.bincount(codes, weights) == pytest.approx(totals)


def test_a_category_has_its_name_its_description_and_each_example_once():
    found = phrases(["Big_fruit", "tools"], {"tools": "for work"}, {"tools": ["a saw", "a saw"]})
    assert found == [(0, "big fruit"), (1, "tools"), (1, "for work"), (1, "a saw")]


@pytest.mark.parametrize(
    ("labels", "code"),
    [
        (["bug", "None of these", "refund"], 1),
        (["Lob", "Kritik", "Sonstiges"], 2),
        (["bug", "other hazard", "refund"], None),
        (["spam", "other"], None),
    ],
)
def test_a_category_that_is_named_as_a_catch_all_is_one(labels, code):
    assert catch_all_of(Classes(labels=labels)) == code


@pytest.mark.parametrize(
    ("examples", "message"),
    [
        (["a pear"], "not a dict"),
        ({"fruit": ["a pear", ""]}, "An example of 'fruit' is ''"),
        ({"Fruit": ["a pear"]}, "describes 'Fruit', and none of the labels"),
    ],
)
def test_bad_examples_are_named(examples, message):
    with pytest.raises(InputError, match=message):
        phrases(["fruit", "tools"], None, examples)


def test_descriptions_that_pairs_cannot_use_get_a_notice(backbone_of):
    model = TextClassifier(backbone_of("bert"), max_epochs=1, label_descriptions={"fruit": "plum"})
    with pytest.warns(SimplextuneWarning, match="label_descriptions is not used"):
        model.fit(list(zip(X, X, strict=True)), Y)
