"""Fits with a teacher: someone else's answers, which teach but never score."""

import numpy as np
import pytest
import tiny

from simplextune import TextRegressor, load
from simplextune.errors import InputError, SimplextuneWarning

pytestmark = pytest.mark.filterwarnings("ignore::simplextune.errors.SimplextuneWarning")

X, Y = tiny.task(60)
POOL, POOL_Y = tiny.task(150, 1)
NEW, NEW_Y = tiny.task(90, 2)
CODES = {"fruit": "c1", "tools": "c2", "birds": "c3"}
TRUTH = dict(zip(X + POOL + NEW, Y + POOL_Y + NEW_Y, strict=True))


def test_with_no_label_the_teacher_prevails_and_the_model_learns_to_answer_alone(quick):
    teacher = {text: CODES[TRUTH[text]] for text in POOL}
    model = quick(classes=list(CODES.values())).fit([], [], teacher=teacher)
    assert model.score(NEW, [CODES[label] for label in NEW_Y]) > 0.8
    assert np.isnan(model.validation_score_)
    contrary = dict.fromkeys(NEW[:9], "c2")
    expected = ["c2"] * 9 + [*model.predict(NEW[9:12])]
    assert list(model.predict(NEW[:12], teacher=contrary)) == expected


def test_the_model_learns_where_the_teacher_is_wrong_and_saves_that(quick, tmp_path):
    teacher = {text: label.replace("birds", "fruit") for text, label in TRUTH.items()}
    quick().fit(X, Y, unlabeled=POOL, teacher=teacher).save(tmp_path)
    assert np.mean(load(tmp_path).predict(NEW, teacher=teacher) == NEW_Y) > 0.85
    assert NEW[0] not in (tmp_path / "simplextune.json").read_text()


def test_a_random_teacher_does_little_harm(quick):
    answers = np.random.default_rng(0).choice(list(CODES), len(TRUTH))
    teacher = dict(zip(TRUTH, answers, strict=True))
    alone = quick().fit(X, Y, unlabeled=POOL + NEW).score(NEW, NEW_Y)
    taught = quick().fit(X, Y, unlabeled=POOL + NEW, teacher=teacher)
    assert np.mean(taught.predict(NEW, teacher=teacher) == NEW_Y) > alone - 0.06


def test_a_teacher_may_give_several_labels_or_none(quick):
    teacher = {text: [TRUTH[text], "big"][: 1 + ("big" in text)] for text in POOL}
    model = quick(classes=[*CODES, "big"], multilabel=True).fit([], [], teacher=teacher)
    assert list(map(set, model.predict(POOL, teacher=teacher))) == [set(teacher[x]) for x in POOL]


def test_an_answer_outside_the_categories_or_a_missing_one_is_no_answer(quick):
    model = quick().fit(X, Y)
    with pytest.warns(SimplextuneWarning, match="1 of the teacher's answers fit no category"):
        found = model.predict_proba(NEW[:2], teacher={NEW[0]: "cars", NEW[1]: float("nan")})
    assert np.array_equal(found, model.predict_proba(NEW[:2]))


@pytest.mark.parametrize(
    ("teacher", "message"),
    [(Y, "not a dict"), ({0: "fruit"}, "keys are the texts"), ({X[0]: [["fruit"]]}, "is no label")],
)
def test_a_bad_teacher_is_named(quick, teacher, message):
    with pytest.raises(InputError, match=message):
        quick().fit(X, Y, teacher=teacher)


def test_a_regressor_takes_no_teacher(quick):
    with pytest.raises(InputError, match="predicts numbers"):
        quick(estimator=TextRegressor).fit(X, range(60), teacher={X[0]: 1})


def test_a_teachers_no_label_stands(quick):
    teacher = {text: [TRUTH[text]] * (TRUTH[text] != "birds") for text in POOL}
    model = quick(classes=["fruit", "tools"], multilabel=True).fit([], [], teacher=teacher)
    assert model.predict(list(teacher), teacher=teacher) == list(teacher.values())


def test_a_teacher_that_no_label_tests_is_followed_only_if_it_makes_sense(quick):
    answers = np.random.default_rng(0).choice(list(CODES), len(NEW))
    for teacher in (dict(zip(NEW, each, strict=True)) for each in (answers, NEW_Y)):
        model = quick().fit(X[:30], Y[:30], unlabeled=NEW, teacher=teacher)
        assert np.mean(model.predict(NEW, teacher=teacher) == NEW_Y) > 0.8


def test_an_answer_may_be_a_row_of_zeros_and_ones_if_y_is(quick):
    model = quick().fit(X, np.array(Y)[:, None] == np.array(list(CODES)))
    assert model.predict(NEW[:1], teacher={NEW[0]: [0, 0, 1]}).tolist() == [[False, False, True]]


def noise(count):
    """Distinct texts with labels that no model can learn."""
    texts = list(dict.fromkeys(POOL))[:count]
    return texts, np.random.default_rng(0).choice(list(CODES), count).tolist()


def test_answers_for_the_validation_rows_do_not_teach_the_model(quick):
    texts, labels = noise(24)
    scores = [
        quick().fit(X, Y, validation=(texts, labels), teacher=teacher).predict_proba(texts)
        for teacher in (
            dict(zip(X + texts, Y + labels, strict=True)),
            dict(zip(X + texts, Y + labels[::-1], strict=True)),
        )
    ]
    assert np.allclose(*scores)


def test_an_answer_for_a_rows_copy_does_not_reach_its_score(quick):
    texts, labels = noise(24)
    copies = [np.repeat(each, 3).tolist() for each in (texts, labels)]
    model = quick().fit(*copies, teacher=dict(zip(texts, labels, strict=True)))
    low, high = model.validation_interval_
    assert model.validation_score_ < 0.55
    assert high - low > 0.3  # that of 24 rows, where 72 would give 0.23 at most


@pytest.mark.parametrize("labels", [Y[:3], [[label] for label in Y[:3]]])
def test_a_teacher_may_answer_only_for_one_row_of_each_class(quick, labels):
    model = quick().fit(X[:3], labels, teacher=dict(zip(X[:3], labels, strict=True)))
    assert list(model.predict(X[:3])) == labels
