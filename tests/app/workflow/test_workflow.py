"""The steps of the workflow, with a stand-in for the model."""

import json
from functools import partial

import pytest
from stand_ins import CLASSES, OPTIONS, always, fill, info, labels, trained

from simplextune.app.parsing.code_book import CodeBook
from simplextune.app.parsing.model_info import Columns, ModelInfo
from simplextune.app.parsing.options import DataOptions
from simplextune.app.parsing.sheet import Sheet
from simplextune.app.tables import Tint
from simplextune.app.workflow.picking import open_rows
from simplextune.app.workflow.predicting import copy_labels
from simplextune.app.workflow.training import prepare_training
from simplextune.errors import InputError
from simplextune.tasks import Classes, LabelSets, text_hash

pytestmark = pytest.mark.usefixtures("said")

AB = CodeBook.parse("a, b")


def to_suggest(table, about=None, **options):
    return open_rows(Sheet.for_model(table, OPTIONS, about or info()), **options)


@pytest.mark.parametrize("mark", ["yes", "X", " ok ", "✓", True, 1])
def test_checked_row_is_the_users_in_training_and_after_filling_again(read, mark):
    filled, _ = fill(read("text,topic\nw,b\nq,\ny,\nz,\n"))
    checked = filled.with_columns({"topic_checked": [None, mark, "no", None]})
    assert labels(checked) == {"w": "b", "q": "a"}
    again, _ = fill(checked, always("b"))
    assert again.column("topic") == ["b", "a", "b", "b"]
    assert again.column("label_source") == ["user", "user", "model", "model"]
    assert again.columns.count("topic_checked") == 1 and "topic_checked_2" not in again.columns


def test_old_mark_does_not_approve_a_new_label(read):
    filled, _ = fill(read("text,topic\nw,a\nq,b\ny,\n"))
    cleared = filled.with_columns({"topic": ["a", "b", None], "topic_checked": [None, None, "yes"]})
    assert labels(fill(cleared)[0]) == {"w": "a", "q": "b"}


def test_users_own_columns_with_our_names_are_kept(read):
    table = read("text,topic,label_source,topic_checked\nw,a,,\nq,b,Ann,yes\ny,,vendor,yes\n")
    for _ in range(2):
        table, _ = fill(table)
        assert table.column("label_source") == ["", "Ann", "vendor"]
        assert table.column("topic_checked") == ["", "yes", "yes"]
        assert table.column("topic_label_source") == ["user", "user", "model"]
        assert labels(table) == {"w": "a", "q": "b"}
    assert "y" in labels(table.with_columns({"topic_checked_2": [None, None, "yes"]}))


def test_only_the_models_labels_are_tinted_and_doubtful_ones_differently(read):
    table = read("text,topic\nw?,b\nq,\ny?,\n")
    assert fill(table)[1] == {"topic": [None, Tint.FILLED, Tint.DOUBTFUL]}
    assert fill(table, min_confidence=0.4)[1] == {"topic": [None, Tint.FILLED, Tint.FILLED]}


def test_indicator_lists_are_filled_as_such_and_not_learnt_back(read):
    names = sorted(map(str, range(11)))
    task, vector = LabelSets(form="lists", labels=names), [0, 0, 1, *[0] * 7, 1]
    table = read(f'{{"text": "w", "topic": {[1] + [0] * 10}}}\n{{"text": "q"}}', "t.jsonl")
    about = ModelInfo(task, False, prepare_training([table], OPTIONS).columns)
    filled, _ = fill(table, always(["10", "2"], task), about)
    assert filled.column("topic")[1] == vector
    assert labels(filled) == {"w": ["0"]}


def test_label_added_in_a_repeated_column_is_a_correction(read):
    task = LabelSets(form="lists", labels=["a", "b", "c"])
    table = read("text,topic,topic\nw,,b\nq,,\ny,,\n")
    filled, _ = fill(table, always(["a", "b"], task), info(task))
    assert filled.column("topic") == ["", "a|b", "a|b"]
    corrected = filled.with_columns({"topic (2)": ["b", "c", ""]})
    assert labels(corrected, kind=LabelSets) == {"w": ["b"], "q": ["a", "b", "c"]}


def test_rows_declined_in_prodigy_are_neither_filled_nor_suggested(read):
    rows = [("w", "a", "accept"), ("q", "b", "reject"), ("y", None, None)]
    lines = (json.dumps({"text": x, "label": y, "answer": answer}) for x, y, answer in rows)
    table, about = read("\n".join(lines), "t.jsonl"), info(label=["label"])
    assert fill(table, about=about)[0].column("label") == ["a", "b", "a"]
    assert to_suggest(table, about) == [2]


def test_case_and_spacing_never_make_another_text(read, said):
    first = read("text,topic\nRefund please,a\nREFUND please,\nw,a\nq,\n")
    later = read("text,topic\nrefund  please,b\nQ,\n", "u.csv")
    examples = prepare_training([first, later], OPTIONS).examples
    assert (examples.texts, examples.labels) == (["w", "refund  please"], ["a", "b"])
    assert examples.unlabelled == ["q"]
    assert to_suggest(first) == [3]
    prepare_training([read("text,topic\nSo slow,a\nso  slow,b\n")], OPTIONS)
    assert said("1 text under different labels")


def test_form_from_a_filled_table_has_nothing_left_of_the_models_label(read):
    form = Sheet.for_model(fill(read("text,topic\nw,\n"))[0], OPTIONS, info()).blank_form([0])
    assert [form.column(x) for x in ("topic", "label_source", "topic_as_filled")] == [[None]] * 3
    assert "topic_checked" not in form.columns


def test_row_that_xlsx_cannot_hold_is_left_out_before_picking(read, said):
    table = read(f"text,topic\nw,\n{'y' * 32_768},\n")
    assert to_suggest(table, for_xlsx=True) == [0] and said("t.csv, line 3")


@pytest.mark.parametrize(
    ("content", "column", "found"),
    [
        ("text,region\nw,north\nq,north\ny,south\nz,south\n", "label", []),
        ("text,category\nw,shoes\nq,hats\n", "label", []),
        ("text,category\nw,\nq,\n", "category", []),
        ("text,region,Q4\nw,north,A\nq,north,\n", "Q4", ["a"]),
    ],
)
def test_named_classes_need_no_labels_and_learn_no_other_column(read, content, column, found):
    data = prepare_training([read(content)], OPTIONS, code_book=CodeBook.from_text("a: first\nb"))
    assert (data.columns.label, data.examples.labels) == ([column], found)
    assert data.arguments == {"classes": ["a", "b"], "label_descriptions": {"a": "first"}}


def test_later_file_labels_a_first_that_has_no_label_column(read, said):
    first, later = read("text\nw\nq\n"), read("text,topic\nw,B\nv,c\n", "u.csv")
    data = prepare_training([first, later], OPTIONS, code_book=AB, other="rest")
    assert (data.columns.label, data.examples.unlabelled) == (["topic"], ["q"])
    assert data.class_counts == {"a": 0, "b": 1, "c": 1, "rest": 0}
    assert said('does not list: "c"')


def test_added_label_column_is_used_when_the_classes_are_not_named_again(read):
    first = read("text,region\nw,north\nq,north\ny,south\nz,south\n")
    later = read("text,region,label,prediction\nw,north,a,a\ny,south,b,a\n", "u.csv")
    assert labels(first, later) == {"w": "a", "y": "b"}


def test_too_little_to_learn_from_is_refused(read):
    prepare = partial(prepare_training, [read("text,label\nw,\nq,\n")], OPTIONS)
    with pytest.raises(InputError, match="name the categories with --classes"):
        prepare()
    with pytest.raises(InputError, match="There is one category"):
        prepare(code_book=CodeBook.parse("a"))


def test_code_book_reaches_the_estimator_and_several_labels_need_no_rows(read):
    book = CodeBook.from_json({"a": {"examples": ["one"]}, "b": {"description": "second"}})
    data = prepare_training([read("text\nw\n")], OPTIONS, kind=LabelSets, code_book=book)
    assert data.arguments == {
        "classes": ["a", "b"],
        "label_descriptions": {"b": "second"},
        "label_examples": {"a": ["one"]},
        "multilabel": True,
    }


CODED = CodeBook.from_text("1. a\n2. b\n3. c")


@pytest.mark.parametrize(
    ("cells", "prediction", "written"),
    [
        (["1", "2"], "c", "3"),
        ([1, 2], "c", 3),
        (["1 - a", "2 - b"], "c", "3 - c"),
        (["a", "b"], "c", "c"),
        (["1", "1,2"], ["a", "c"], "1|3"),
    ],
)
def test_sheet_that_holds_codes_is_filled_with_codes(read, cells, prediction, written):
    rows = [{"text": text, "code": cell} for text, cell in zip("uvw", [*cells, None], strict=True)]
    table = read(json.dumps(rows), "t.json")
    data = prepare_training([table], OPTIONS, code_book=CODED)
    assert data.examples.labels in (["a", "b"], [["a"], ["a", "b"]])
    about = trained(data)
    filled, _ = fill(table, always(prediction, about.task), about)
    assert filled.column("code") == [*cells, written]
    assert list(labels(filled, code_book=CODED)) == ["u", "v"]
    next_month, _ = fill(read("text\nw\n"), always(prediction, about.task), about)
    assert next_month.column("code") == [written]


def test_rating_is_not_taken_for_the_codes(read):
    data = prepare_training([read("text,stars\nw,1\nv,2\n")], OPTIONS, code_book=CODED)
    assert not data.examples.labels


MOODS = Classes(labels=["glad", "cross", "other"])


@pytest.mark.parametrize("theme", ["b", "other"])
def test_labels_of_another_code_book_are_never_overwritten(read, said, theme):
    rows = "".join(f"w{i},{x},model,{x}\n" for i, x in enumerate(["a", theme, theme, theme]))
    table = themes = read(f"text,topic,label_source,topic_as_filled\n{rows}")
    for mood in ("glad", "cross"):
        table, _ = fill(table, always(mood, MOODS), info(MOODS))
        assert [row[:4] for row in table.rows] == themes.rows
        assert table.column("model_label") == [mood] * 4
    assert said("labels of another code book")
    with pytest.raises(InputError, match="another code book"):
        fill(themes, always("glad", MOODS), info(MOODS), DataOptions(label=["topic"]))


def test_blanks_among_the_users_labels_of_another_code_book_stay_blank(read):
    table, _ = fill(read("text,topic\nu,a\nv,b\nw,\n"), always("glad", MOODS), info(MOODS))
    assert table.column("topic") == ["a", "b", ""]


def test_one_text_under_two_labels_keeps_both_and_is_named(read, said):
    table, _ = fill(read("text,topic\nSo slow,a\nw,\nso slow,b\n"))
    assert table.column("topic") == ["a", "a", "b"]
    assert said('"So slow" is "a" (t.csv, line 2) and "b" (t.csv, line 4)')


def test_labels_from_elsewhere_become_the_users_and_replace_none_of_theirs(read, said):
    filled, _ = fill(read("text,topic\nu,a\nv,\nw,\n"))
    sheet = copy_labels(Sheet.for_model(filled, OPTIONS, info()), {0: "b", 1: "b"}, "the audit")
    again, _ = fill(sheet.table)
    assert again.column("topic") == ["a", "b", "a"]
    assert again.column("label_source") == ["user", "user", "model"]
    assert said('the audit labels differently: "b" for line 2')
    assert sheet.with_labels({0: None, 2: None}).table.column("topic") == [None, "b", "a"]


def test_non_answers_are_set_apart_everywhere(read):
    table = read("text,topic\nu,a\nv,b\nw,\nn/a,\nNothing.,\n")
    data = prepare_training([table], OPTIONS)
    assert (data.examples.unlabelled, data.examples.non_answers) == (["w"], 2)
    assert to_suggest(table) == [2]
    filled, _ = fill(table, min_confidence=0.5)
    assert filled.column("topic")[2:] == ["a", "no answer", "no answer"]
    assert filled.column("confidence")[2:] == [0.9, None, None]
    assert fill(filled)[0].column("topic") == filled.column("topic")
    assert labels(filled) == {"u": "a", "v": "b"}


def test_users_label_for_a_non_answer_wins_in_this_file_and_the_next(read):
    table = read("text,topic\nu,a\nn/a,b\nnothing,b\nN/A,\nidk,\nnope,\n")
    assert fill(table)[0].column("topic")[3:] == ["b", "no answer", "a"]
    about = trained(prepare_training([table], OPTIONS))
    later = read("text\nn/a\nidk\nnope\n")
    assert fill(later, about=about)[0].column("topic") == ["b", "no answer", "a"]


def test_non_answer_that_a_model_from_python_was_trained_on_is_its_own_to_answer(read):
    about = ModelInfo(CLASSES, False, Columns(), frozenset([text_hash("n/a")]))
    assert fill(read("text\nn/a\nidk\n"), about=about)[0].column("label") == ["a", "no answer"]


def test_code_book_may_have_a_place_for_non_answers(read):
    task = Classes(labels=["a", "No comment", "Nothing to improve"])
    filled, _ = fill(read("text\nidk\nnothing\n"), always("a", task), info(task))
    assert filled.column("topic") == ["No comment", "a"]


TAUGHT = DataOptions(teacher="category")


def test_teacher_alone_gives_the_categories_and_no_labels(read):
    data = prepare_training([read("text,category\nu,a\nv,B\nw,\nn/a,a\n")], TAUGHT)
    assert (data.teacher, data.arguments) == ({"u": "a", "v": "B"}, {"classes": ["a", "B"]})
    assert (data.columns.label, data.examples.labels) == (["label"], [])


def test_teacher_stands_beside_the_users_labels_and_within_the_code_book(read, said):
    table = read("text,Q4,category\nu,b,A\nv,,b\nw,,unsure\n")
    data = prepare_training([table], TAUGHT, code_book=AB)
    assert (data.examples.labels, data.teacher) == (["b"], {"u": "a", "v": "b"})
    assert said('Ignored 1 answer in "category" outside the categories: "unsure"')
    assert prepare_training([table], TAUGHT).columns.label == ["Q4"]


def test_teachers_column_is_not_read_as_more_of_the_users_labels(read):
    table = read("text,category,category 2\nu,a,b\nv,b,\nw,,a|b\n")
    data = prepare_training([table], DataOptions(teacher="category 2"), kind=LabelSets)
    assert (data.examples.labels, data.teacher) == ([["a"], ["b"]], {"u": ["b"], "w": ["a", "b"]})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (DataOptions(label=["category"], teacher="category"), "both the teacher and"),
        (DataOptions(teacher="guess"), "Choose one with --teacher"),
        (TAUGHT, "holds none of the categories"),
    ],
)
def test_teacher_that_cannot_serve_is_refused(read, options, message):
    with pytest.raises(InputError, match=message):
        prepare_training([read("text,category\nu,c\nv,d\n")], options, code_book=AB)


def test_row_on_which_the_model_overrules_its_teacher_is_doubtful(read):
    table, tints = fill(read("text,guess\nu,a\nv,b\nw,\n"), about=info(teacher="guess"))
    assert tints == {"topic": [Tint.FILLED, Tint.DOUBTFUL, Tint.FILLED]}
    assert table.column("label_source") == ["model"] * 3
