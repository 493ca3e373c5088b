import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simplextune.app.parsing.code_book import CodeBook
from simplextune.app.parsing.label_cells import join_labels
from simplextune.app.parsing.labels import guess_kind, read_labels
from simplextune.app.parsing.model_info import Columns
from simplextune.app.parsing.options import DataOptions
from simplextune.app.parsing.sheet import Sheet
from simplextune.app.tables import Table
from simplextune.app.tables.table import FileInfo
from simplextune.app.workflow.examples import gather_examples
from simplextune.app.workflow.training import prepare_training
from simplextune.errors import InputError, SimplextuneWarning, collect_notices
from simplextune.tasks import TASKS, Numbers

pytestmark = pytest.mark.filterwarnings("error::simplextune.errors.SimplextuneWarning")


def labelled(*cells, delimiter=",", name="label"):
    rows = [[f"text {i}", cell] for i, cell in enumerate(cells)]
    names, lines = ["text", name], list(range(2, len(rows) + 2))
    return Table(FileInfo("t.csv", delimiter=delimiter), names, names, rows, lines)


def examples(*tables, task="classify"):
    return prepare_training(
        tables, DataOptions(["text"], label=["label"]), kind=TASKS[task]
    ).examples


def reader(task):
    def read(table, columns="label", known=()):
        columns = [columns] if isinstance(columns, str) else columns
        return read_labels(table, columns, TASKS[task], CodeBook().including(known).spellings)

    return read


class_labels, label_sets, numbers = map(reader, ("classify", "multilabel", "regress"))


def guessed(*cells, name="label", known=()):
    """The task and the labels that a column gives with no options."""
    table, book = labelled(*cells, name=name), CodeBook().including(known)
    with collect_notices():
        kind = guess_kind(table, [name], book.spellings)
        return kind.name, read_labels(table, [name], kind, book.spellings)


def test_labels_stay_as_typed():
    table = labelled("None", "007", "7", "", " ", None, 3.0, "1.10", "1.1", "-", "+")
    expected = ["None", "007", "7", None, None, None, "3", "1.10", "1.1", "-", "+"]
    assert class_labels(table, "label") == expected


@pytest.mark.parametrize("read_as", [class_labels, label_sets])
@pytest.mark.parametrize(
    "word", ["NA", "n/a", "<NA>", "NULL", "nan", "-", "\u2013", "?", "(blank)"]
)
def test_word_for_a_missing_value_is_no_label_unless_the_code_book_has_it(read_as, word):
    with pytest.warns(SimplextuneWarning, match="line 3: .* is taken as not labelled"):
        assert read_as(labelled("a", word))[1] is None
    assert read_as(labelled("a", word), known=[word])[1] in (word, [word])


FEES, PARCEL = "Cost, tax and tips", "Post (late, lost)"


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (
            [FEES, "App", PARCEL, f"{FEES}, {PARCEL}", f"App, {FEES}"],
            [[FEES], ["App"], [PARCEL], [FEES, PARCEL], ["App", FEES]],
        ),
        (
            [f"App, {FEES}", f"Web, {FEES}", "Web, App"],
            [["App", FEES], ["Web", FEES], ["Web", "App"]],
        ),
        (["a) x", "a) x; b) y"], [["a) x"], ["a) x", "b) y"]]),
        (["a;", "b;c;"], [["a"], ["b", "c"]]),
        (["a", "a | b"], [["a"], ["a", "b"]]),
        (["a", "b", "b\na"], [["a"], ["b"], ["b", "a"]]),
        (["a", "b", "a + b", "R&D"], [["a"], ["b"], ["a", "b"], ["R&D"]]),
        (["1", "2", "1 2", "2, 1"], [["1"], ["2"], ["1", "2"], ["2", "1"]]),
    ],
)
def test_several_labels_in_a_cell_need_no_option(cells, expected):
    assert guessed(*cells) == ("multilabel", expected)


@pytest.mark.parametrize(
    "cells",
    [
        [FEES, FEES, "App", PARCEL],
        ["Post", "Post, late", "App"],
        ["Money|fees", "Money|tips", "Post|late"],
        ["and/or", "C#", "R&D"],
    ],
)
def test_separator_inside_one_category_makes_no_second(cells):
    assert guessed(*cells) == ("classify", cells)


def test_code_book_says_where_a_label_ends():
    known = ["a", "b", "a, b", "c"]
    assert guessed("a", "b", "a, b", known=known)[0] == "classify"
    assert guessed("a, b, c", known=known) == ("multilabel", [["a, b", "c"]])


@pytest.mark.parametrize(
    ("cells", "task", "last", "other"),
    [
        (["1", "2", "3", "2", "1,3"], "multilabel", ["1", "3"], "several codes"),
        (["1.1", "1.2", "2.1"] * 2, "classify", "2.1", "a category's code"),
        ([1.1, 1.2, 2.1] * 2, "classify", "2.1", "a category's code"),
    ],
)
def test_codes_that_look_like_decimals_are_never_taken_for_quantities(cells, task, last, other):
    found, labels = guessed(*cells, name="Code")
    assert (found, labels[-1]) == (task, last)
    with pytest.raises(InputError, match=f"a quantity or {other}.*regress or --task {task}"):
        guessed(*cells)
    assert guessed(*cells, name="score")[0] == "regress"


def test_codes_with_a_decimal_comma_are_not_taken_for_two():
    with pytest.raises(InputError, match="one code or two"):
        guessed(*["1,1", "1,2", "2,1"] * 2, name="Code")


def test_spellings_merge_into_the_commonest_or_the_known():
    table = labelled("billing ", "Billing", "Billing", "BILLING.")
    with pytest.warns(SimplextuneWarning, match=r'"billing " as "Billing" \(1 row\)'):
        assert class_labels(table, "label") == ["Billing"] * 4
    with pytest.warns(SimplextuneWarning):
        assert class_labels(table, "label", known=["billing"]) == ["billing"] * 4


@pytest.mark.parametrize(
    ("pattern", "kind"), [("T-{}", "an id"), ("this is sentence number {}", "free text")]
)
def test_column_that_is_not_labels_is_named_as_such(pattern, kind):
    with pytest.raises(InputError, match=f"looks like {kind}"):
        examples(labelled(*map(pattern.format, range(30))))


def test_too_many_classes_are_refused():
    with pytest.raises(InputError, match="2,500 different labels, and the limit is 1,000"):
        examples(labelled(*[f"c{i // 2}" for i in range(5000)]))


@pytest.mark.parametrize(
    ("cells", "task"),
    [
        (["1", "2", "5", ""], "classify"),
        (["1.0", "2.0"], "classify"),
        (["a", "1.5"], "classify"),
        (["1,5", "2"], "regress"),
        (["1.5", "2.5", "1.5", "2.5"], "regress"),
        (["3.8", "4.2", "3", "3.8", "4.2"], "regress"),
        ([["a"], []], "multilabel"),
    ],
)
def test_task_follows_the_labels(cells, task):
    assert guessed(*cells)[0] == task


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,5", "1.234", "1.234,5", ""], [1.5, 1234, 1234.5, None]),
        (["1,234", "2.5"], [1234, 2.5]),
        (["3.800", "4.250"], [3.8, 4.25]),
        (["0,125", "1\xa0234,5"], [0.125, 1234.5]),
        (["\u22122", "(3)", "4-", "1e-2", ".5", 7], [-2, -3, -4, 0.01, 0.5, 7]),
        (["$5", "-$1,200.50"], [5, -1200.5]),
        (["50%", "12,5 %"], [0.5, 0.125]),
    ],
)
def test_numbers_as_people_write_them(cells, values):
    assert numbers(labelled(*cells), "label") == values


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["7", "1,234"], 'line 3: "1,234" could be 1.234 or 1234'),
        (["1.234"], 'line 2: "1.234" could be 1.234 or 1234'),
        (["1,5", "2.5"], "mixes decimal points and commas"),
        (["$5", "€5"], "mixes units"),
        (["5%", "5"], "mixes units"),
        (["1", "about 3"], "line 3.*not a number"),
        ([float("inf")], "not a number"),
    ],
)
def test_doubtful_numbers_are_not_guessed(cells, message):
    with pytest.raises(InputError, match=message):
        numbers(labelled(*cells, delimiter=";"), "label")


@given(st.lists(st.integers(-(10**10), 10**10), min_size=1), st.sampled_from([",.", ".,", " ,"]))
def test_any_amount_reads_back_in_any_convention(cents, marks):
    cells = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    assert numbers(labelled(*cells), "label") == [amount / 100 for amount in cents]


def test_label_lists_tell_none_from_not_labelled():
    cells = ["a|b", "b; a; b", "['a', 'c, d']", json.dumps(["b"]), ["a"], join_labels([]), [], ""]
    expected = [["a", "b"], ["b", "a"], ["a", "c, d"], ["b"], ["a"], [], [], None]
    assert label_sets(labelled(*cells), ["label"]) == expected
    assert label_sets(labelled("a, b"), ["label"]) == [["a", "b"]]
    assert label_sets(labelled("a, b|c"), ["label"]) == [["a, b", "c"]]


def test_commas_separate_labels_that_also_occur_alone_unless_the_whole_is_known():
    assert label_sets(labelled("a, b", "a|b"), ["label"]) == [["a", "b"], ["a", "b"]]
    assert label_sets(labelled("a, b"), ["label"], known=["a, b"]) == [["a, b"]]


def test_curly_and_straight_apostrophes_are_one_class():
    with pytest.warns(SimplextuneWarning, match="several ways"):
        labels = class_labels(labelled("can't pay", "can't pay", "can\u2019t pay"), "label")
    assert labels == ["can't pay"] * 3


def test_failed_formula_among_numbers_is_not_labelled():
    with pytest.warns(SimplextuneWarning, match='line 3: "#DIV/0!" is taken as not labelled'):
        assert numbers(labelled("1.5", "#DIV/0!"), "label") == [1.5, None]


def test_later_file_may_hold_one_row_each_of_many_known_classes(read):
    first = labelled(*[f"c{i // 2}" for i in range(60)])
    second = read("text,label\n" + "".join(f"new {i},c{i}\n" for i in range(25)))
    assert len(examples(first, second).texts) == 85


def source_names(table, label=("label",), task="classify"):
    with collect_notices():
        sheet = Sheet.parse(table, Columns(text=["text"], label=list(label)), TASKS[task])
    return " ".join(source.name.lower() for source in sheet.sources)


def test_label_is_the_users_once_it_differs_from_its_record_whatever_the_prediction(read):
    table = read(
        "text,label,label_source,label_as_filled,prediction\n"
        "u,a,model,a,b\nv,b,model,a,b\nw,a,user,a,a\nx,a,model,,a\ny,,model,a,a\n"
    )
    assert source_names(table) == "model user user unknown none"
    codes = read(
        "text,a,b,label_source,labels_as_filled\nx,1,1,model,a|b\ny,0,0,model,none\nz,1,0,model,b"
    )
    assert source_names(codes, ["a", "b"], "multilabel") == "model model user"


@pytest.mark.parametrize("task", ["classify", "multilabel", "regress", "generate"])
def test_training_and_filling_agree_on_which_rows_have_a_label(task):
    table = labelled("1", "#N/A", "\ufeff", "n/a")
    last = "user" if task == "generate" else "none"
    assert source_names(table, task=task) == f"user none none {last}"
    with pytest.warns(SimplextuneWarning):
        sheet = Sheet.parse(table, Columns(text=["text"], label=["label"]), TASKS[task])
    found = gather_examples([sheet])
    assert found.texts == ["text 0"] + ["text 3"] * (last == "user")


def test_classes_of_equal_value_are_kept_apart_with_a_notice(read):
    with pytest.warns(SimplextuneWarning, match='Kept "01" and "1" as different labels'):
        found = examples(labelled("01", "01"), read("text,label\nx,1\ny,1\n"))
    assert found.labels == ["01", "01", "1", "1"]


def test_round_with_no_labels_is_pointed_out_and_its_texts_are_counted_once(read):
    with pytest.warns(SimplextuneWarning, match="r.csv adds no labelled row"):
        found = examples(
            labelled("a", "a", "", "b", "b"), read("text,label\ntext 2,\nnew,\n", "r.csv")
        )
    assert found.unlabelled == ["text 2", "new"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("d.csv", "label,description\nA,first\nb,second\n"),
        ("d.csv", "a,first\nb,second\n"),
        ("d.json", '{"a": "first", "b": "second"}'),
        ("d.json", '[{"label": "a", "text": "first"}, {"label": "b", "text": "second"}]'),
    ],
)
def test_descriptions_are_read_in_any_of_their_forms(read, name, content):
    read(content, name)

    def described(*labels):
        with collect_notices():
            data = prepare_training([labelled(*labels)], DataOptions(), descriptions_file=name)
        return data.arguments["label_descriptions"]

    assert described("a", "b", "c") == {"a": "first", "b": "second"}
    with pytest.raises(InputError, match="describes none of the labels"):
        described("x", "y")


def test_zero_one_columns_tell_none_from_not_labelled(read):
    table = read("text,a,b\nw,1,0\nx,,X\ny,0,no\nz,,\n")
    assert label_sets(table, ["a", "b"]) == [["a"], ["b"], [], None]
    with pytest.raises(InputError, match='line 2: the column "b" holds "2"'):
        label_sets(read("text,a,b\nw,1,2\n"), ["a", "b"])


@pytest.mark.parametrize(
    ("rows", "notice"),
    [
        ("y,a|b\nz,a|b", "--task multilabel"),
        ("w,b\nz,b", r'"w" is "a" \(t.csv, line 2\) and "b" \(t.csv, line 4\)'),
        ("y,rare", r'Only one row has the label "rare" \(t.csv, line 4\)'),
        (",a", "Skipped 1 row with no text: t.csv, line 4"),
        ("y,#N/A", 'line 4: "#N/A" is taken as not labelled'),
    ],
)
def test_likely_mistakes_are_reported(read, rows, notice):
    table = read(f"text,label\nw,a\nx,a\n{rows}\nu,c\nv,c\n")
    with pytest.warns(SimplextuneWarning, match=notice):
        examples(table)


def test_later_file_wins_and_a_models_labels_are_ignored(read):
    first = read("text,label\nv,a\nw,a\nx,a\ny,\nz,\n")
    second = read(
        "text,label,label_source,label_as_filled\nx,b,user,\ny,b,,\nz,b,model,b\n", "u.csv"
    )
    with pytest.warns(SimplextuneWarning) as notices:
        found = examples(first, second)
    assert (found.texts, found.labels) == (["v", "w", "x", "y"], ["a", "a", "b", "b"])
    assert found.from_first_table == 2
    assert found.places[-1] == "u.csv, line 3"
    assert set(found.unlabelled) == {"z"}
    assert "a model gave them" in str(notices[0].message)
    assert "1 differently" in str(notices[1].message)


def test_file_with_no_labels_is_refused():
    with pytest.raises(InputError, match="no row has both a text and a label"):
        examples(labelled("", ""))


def test_one_slip_among_a_few_quantities_does_not_make_them_categories(read, said):
    table = read("text,score\na,4.5\nb,about 3\nc,1.25\nd,2\n")
    assert guess_kind(table, ["score"]) is Numbers
    with pytest.raises(InputError, match='"about 3" in the column "score" is not a number'):
        read_labels(table, ["score"], Numbers)
