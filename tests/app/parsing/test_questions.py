"""Several questions, or several code books, in one sheet."""

import pytest
from stand_ins import CLASSES, OPTIONS, always, fill, info, trained

from simplextune.app.parsing.code_book import CodeBook
from simplextune.app.parsing.model_info import ModelInfo
from simplextune.app.parsing.options import DataOptions
from simplextune.app.parsing.sheet import Sheet
from simplextune.app.workflow.training import prepare_training
from simplextune.errors import InputError, collect_notices
from simplextune.tasks import Classes

pytestmark = pytest.mark.usefixtures("said")

AB = CodeBook.parse("a, b")
GOOD, BAD = DataOptions(["Q1"]), DataOptions(["Q2"])


def survey(header, *labels):
    """Four rows, with sentences under Q1 and Q2, and each string of labels down another column."""
    others = iter(labels)
    columns = [
        [f"answer {word} to {name[:2]} here" for word in ("one", "two", "three", "four")]
        if name in ("Q1", "Q2", "Q1. Good?", "Q2. Bad?")
        else [cell.strip() for cell in next(others)]
        for name in header.split(",")
    ]
    return "\n".join([header, *map(",".join, zip(*columns, strict=True))])


def test_each_question_gets_a_label_column_and_leaves_the_others_alone(read):
    table = read(survey("Q1,Q2"))
    first, second = (trained(prepare_training([table], x, code_book=AB)) for x in (GOOD, BAD))
    for about, label in [(first, "a"), (second, "b"), (first, "b"), (second, "a")]:
        before, (table, _) = table, fill(table, always(label), about)
        own = f"{about.columns.text[0]}_label"
        assert table.column(own) == [label] * 4
        others = [name for name in before.columns if name.startswith("Q") and own not in name]
        assert all(table.column(name) == before.column(name) for name in others)
    assert not prepare_training([table], BAD, code_book=AB).examples.labels


@pytest.mark.parametrize("header", ["Q1,Q2", "Q1,Q2,topic"])
@pytest.mark.parametrize("text", [[], ["text"], ["Q1"]])
def test_one_model_fills_two_questions_apart(read, header, text):
    about = ModelInfo(CLASSES, False, info().columns.replace(text=text))
    table, _ = fill(read(survey(header, "    ")), always("a"), about, GOOD)
    for label in "ab":
        table, _ = fill(table, always(label), about, BAD)
        assert (table.column("topic"), table.column("Q2_label")) == (["a"] * 4, [label] * 4)
    with pytest.raises(InputError, match='labels of the texts in "Q1"'):
        fill(table, always("b"), about, DataOptions(["Q2"], label=["topic"]))


@pytest.mark.parametrize(
    "header",
    [
        "Q1,Q2,Q1 code,Q2 code",
        "Q1,Q2,label_q1,label_q2",
        "Q1,Theme,Q2,Theme",
        "Q1,Code 1,Q2,Code 2",
        "Q1. Good?,Q2. Bad?,Q1 theme,Q2 theme",
    ],
)
@pytest.mark.parametrize("book", [None, AB])
def test_each_question_learns_from_its_own_labels(read, header, book):
    table = read(survey(header, "ab  ", "b a "))
    questions = [name for name in table.columns if len(table.column(name)[0]) > 1]
    found = [prepare_training([table], DataOptions([x]), code_book=book) for x in questions]
    assert [data.examples.labels for data in found] == [["a", "b"], ["b", "a"]]


def test_second_question_does_not_learn_the_labels_of_another_code_book(read):
    data = prepare_training([read(survey("Q1,Q2,label", "xy  "))], BAD, code_book=AB)
    assert data.columns.label == ["Q2_label"] and not data.examples.labels


def test_teachers_guesses_for_one_question_are_not_weighed_for_another(read):
    about = ModelInfo(CLASSES, False, info().columns.replace(text=["Q1"], teacher="guess"))
    table = read(survey("Q1,Q2,guess", "abab"))
    assert [len(Sheet.for_model(table, x, about).teacher_answers()) for x in (GOOD, BAD)] == [4, 0]


def test_obvious_text_keeps_the_usual_label_column(read):
    table = read(survey("Q1,Q2").replace("Q1,Q2", "subject,message"))
    assert prepare_training([table], OPTIONS, code_book=AB).columns.label == ["label"]


@pytest.mark.parametrize(
    ("first", "second", "revised"),
    [
        ("1. fees\n2. staff", "1. glad\n2. cross", "1. fees\n2. staff\n3. food"),
        ("1: fees\n2: staff", "1: glad\n2: cross", "1: fees\n2: staff\n3: food"),
    ],
)
def test_code_books_with_the_same_codes_are_told_apart(read, first, second, revised):
    table = read("text,label\nu,1\nv,2\nw,\n")

    def fill_with(book, index):
        book = CodeBook.from_text(book)
        about = trained(prepare_training([read("text,label\nx,1\ny,2\n")], OPTIONS, code_book=book))
        return fill(table, always(book.names[index], about.task), about)[0]

    table = fill_with(first, 0)
    table = fill_with(second, 1)
    assert (table.column("label"), table.column("model_label")) == (["1", "2", "1"], ["2"] * 3)
    table = fill_with(revised, 2)
    assert (table.column("label"), table.column("model_label")) == (["1", "2", "3"], ["2"] * 3)


def test_bare_codes_are_told_apart_by_the_column_that_they_were_learnt_from(read):
    task = Classes(labels=["1", "2"])
    table, _ = fill(read("text,label\nu,\n"), always("1", task), info(task, label=["label"]))
    table, _ = fill(table, always("2", task), info(task, label=["urgency"]))
    assert (table.column("label"), table.column("model_label")) == (["1"], ["2"])


@pytest.mark.parametrize(("codes", "is_told"), [("1" * 22 + "22", False), ("12" * 12, True)])
def test_bare_codes_that_the_model_does_not_predict_are_pointed_out(read, said, codes, is_told):
    task = Classes(labels=["1", "2"])
    table = read("text,topic\n" + "".join(f"text {n},{x}\n" for n, x in enumerate(codes)))
    Sheet.for_model(table, OPTIONS, info(task)).filled(["1"] * 21 + ["2"] * 3, {})
    assert said("another code book") is is_told


def test_a_second_questions_added_columns_are_named_after_its_label_column(read):
    about = ModelInfo(CLASSES, False, info().columns.replace(text=["Q1"]))
    first = fill(read(survey("Q1,Q2")), always("a"), about, GOOD)[0]
    with collect_notices() as notices:
        both = fill(first, always("b"), about, BAD)[0]
    assert both.column("prediction") == ["a"] * 4
    assert both.column("Q2_label_prediction") == ["b"] * 4
    assert "Q2_label_confidence" in both.columns
    assert not any("which is kept" in notice.text for notice in notices)
