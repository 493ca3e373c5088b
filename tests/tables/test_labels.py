import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simplextune.errors import InputError, SimplextuneWarning
from simplextune.tables import (
    Table,
    class_labels,
    guess_task,
    join_labels,
    label_sets,
    labelled_examples,
    numbers,
)
from simplextune.tables.table import Origin

pytestmark = pytest.mark.filterwarnings("error::simplextune.errors.SimplextuneWarning")


def labelled(*cells, delimiter=","):
    rows = [[f"text {i}", cell] for i, cell in enumerate(cells)]
    names, lines = ["text", "label"], list(range(2, len(rows) + 2))
    return Table(Origin("t.csv", delimiter=delimiter), names, names, rows, lines)


def examples(*tables, task="classify", **options):
    return labelled_examples(tables, ["text"], ["label"], task, **options)


def test_labels_stay_as_typed():
    table = labelled("NA", "None", "007", "7", "", " ", None, 3.0, "1.10", "1.1")
    expected = ["NA", "None", "007", "7", None, None, None, "3", "1.10", "1.1"]
    assert class_labels(table, "label") == expected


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
        ([0.5, 1, 2, 3, "ten"], "regress"),
        ([["a"], []], "multilabel"),
    ],
)
def test_task_follows_the_labels(cells, task):
    assert guess_task([labelled(*cells)], ["label"]) == task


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


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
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
def test_likely_slips_are_reported(read, rows, notice):
    table = read(f"text,label\nw,a\nx,a\n{rows}\n")
    with pytest.warns(SimplextuneWarning, match=notice):
        examples(table)


def test_later_file_wins_and_a_models_labels_are_ignored(read):
    first = read("text,label\nv,a\nw,a\nx,a\ny,\nz,\n")
    second = read("text,label,label_source\nx,b,user\ny,b,\nz,b,model\n", "u.csv")
    with pytest.warns(SimplextuneWarning) as notices:
        found = examples(first, second)
    assert (found.texts, found.labels) == (["v", "w", "x", "y"], ["a", "a", "b", "b"])
    assert found.places[-1] == "u.csv, line 3"
    assert set(found.unlabelled) == {"z"}
    assert "a model gave them" in str(notices[0].message)
    assert "1 differently" in str(notices[1].message)


def test_file_with_no_labels_is_refused():
    with pytest.raises(InputError, match="no row has both a text and a label"):
        examples(labelled("", ""))
