"""Guessed sentiments, and the user's corrections of them."""

import pytest
from stand_ins import OPTIONS, always, fill, info

from simplextune import TextClassifier
from simplextune.app.parsing.labels import names_in
from simplextune.app.parsing.sheet import Sheet
from simplextune.app.workflow import sentiment_model
from simplextune.app.workflow.predicting import Output, predict
from simplextune.app.workflow.sentiment_model import clauses_of, guess_sentiments
from simplextune.errors import InputError
from simplextune.tasks import LabelSets

pytestmark = pytest.mark.usefixtures("said")

SETS = LabelSets(labels=["a", "b"], form="lists")
GUESSES = {"a": "positive", "b": "negative"}


@pytest.fixture
def filled(monkeypatch):
    """Fill with one prediction. The guess is always positive for a, and negative for b."""

    def guess(model, texts, labels):
        return [{name: GUESSES[name] for name in names_in(label)} for label in labels]

    def filled(table, prediction, about=None, sentiment=True):
        return fill(table, always(prediction, SETS), about or info(SETS), sentiment=sentiment)[0]

    monkeypatch.setattr(sentiment_model, "guess_sentiments", guess)
    return filled


def users(table):
    return Sheet.for_model(table, OPTIONS, info(SETS)).sentiments


def test_guesses_follow_the_label_column_and_are_never_read_as_the_users(read, filled):
    table = filled(read("text,topic\nu,b|a\nv,\nn/a,\nw,none\n"), ["a"])
    assert table.column("sentiment") == ["negative|positive", "positive", None, None]
    assert users(table) == [{}] * 4


def test_correction_is_kept_with_its_label_by_the_next_model(read, filled):
    table = filled(read("text,topic\nu,\nv,\n"), ["a", "b"])
    table = table.with_columns({"sentiment": ["Positive; mixed", "positive|negative"]})
    for _ in range(2):
        table = filled(table, ["b"])
        assert table.column("topic") == ["a|b", "b"]
        assert table.column("sentiment") == ["Positive; mixed", "negative"]
        assert users(table) == [{"a": "positive", "b": "mixed"}, {}]


def test_guess_goes_when_its_label_does(read, filled):
    table = filled(filled(read("text,topic\nu,a\nv,\n"), ["a"]), ["b"], sentiment=False)
    assert table.column("sentiment") == ["positive", None]


def test_guesses_for_0_1_columns_are_in_their_order(read, filled):
    table = filled(read("text,b,a\nu,,\n"), ["a", "b"], info(SETS, label=["b", "a"]))
    assert table.column("sentiment") == ["negative|positive"]


@pytest.mark.parametrize("own", ["0.7", "neutral"])
def test_users_own_column_of_that_name_is_left_alone(read, filled, own):
    table = filled(filled(read(f"text,topic,sentiment\nu,,{own}\n"), ["a"]), ["b"])
    assert (table.column("sentiment"), table.column("topic_sentiment")) == ([own], ["negative"])


def test_each_label_column_has_its_own_sentiments(read, filled):
    table = filled(read("text,topic\nu,\n"), ["a"])
    table = filled(table.with_blank_columns(["other"]), ["b"], info(SETS, label=["other"]))
    table = filled(table, ["a"])
    assert table.column("sentiment") + table.column("other_sentiment") == ["positive", "negative"]


def test_guesses_for_predictions_are_not_taken_for_those_of_the_users_labels(read, filled):
    sheet, written = Sheet.for_model(read("text,topic\nu,b\n"), OPTIONS, info(SETS)), []
    predict(
        always(["a"], SETS), Output(SETS, sentiment=True), [sheet], lambda *x: written.extend(x)
    )
    assert written[0].column("sentiment") == ["positive"] and users(written[0]) == [{}]


def test_one_word_stands_for_every_label(read):
    assert users(read("text,topic,sentiment\nu,a|b,neg\n")) == [dict.fromkeys("ab", "negative")]


@pytest.mark.parametrize("cell", ["positive|negative", "good"])
def test_cell_that_does_not_fit_its_labels_is_refused(read, cell):
    with pytest.raises(InputError, match=r"line 3 has 1 label"):
        users(read(f"text,topic,sentiment\nu,a,mixed\nv,a,{cell}\n"))


@pytest.mark.parametrize(
    ("text", "clauses"),
    [
        ("Lovely nurses but a long wait", ["Lovely nurses", "but a long wait"]),
        ("Well, it cost 1,200.50. Far too much!", ["Well, it cost 1,200.50.", "Far too much!"]),
        ("Kind, calm, quick", ["Kind, calm, quick"]),
        ("护士很好\uff0c但是等了很久", ["护士很好", "但是等了很久"]),
        ("?!", ["?!"]),
    ],
)
def test_clauses(text, clauses):
    assert clauses_of(text) == clauses


@pytest.mark.pretrained
def test_each_category_gets_the_sentiment_of_its_own_clause():
    examples = {
        "staff": ["The nurses were caring", "The receptionist was rude", "Doctors and staff"],
        "waiting": ["I waited for ages", "I was seen on time", "Queues and delays"],
    }
    model = TextClassifier(label_examples=examples, multilabel=True, max_epochs=1, random_state=0)
    rows = {text: [name] for name, texts in examples.items() for text in texts}
    model.fit([*rows], [*rows.values()])
    cases = {
        "Lovely nurses, but a four-hour wait": {"staff": "positive", "waiting": "negative"},
        "The nurse was horrible. We were seen very quickly.": {
            "staff": "negative",
            "waiting": "positive",
        },
        "The nurse was wonderful, but the other nurse was awful": {"staff": "mixed"},
        "What time does the clinic open?": {"waiting": "neutral"},
        "The soup was dreadful": {"a category that the model lacks": "negative"},
    }
    assert guess_sentiments(model, [*cases], [*map(list, cases.values())]) == [*cases.values()]
