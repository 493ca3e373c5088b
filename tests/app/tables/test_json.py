"""The layouts of JSON that other tools write."""

import json

import pandas as pd
import pytest

from simplextune.app.tables import read_table, write_table
from simplextune.errors import SimplextuneWarning

pytestmark = pytest.mark.filterwarnings("ignore::simplextune.errors.SimplextuneWarning")

ROWS = [["too slow", "speed"], ["too dear", "price"], ["rude", "staff"]]


@pytest.mark.parametrize("columns", [["text", "label"], ["Remark", "Kind"], ["Q1", "Q2"]])
@pytest.mark.parametrize("index", [[71, 72, 75], ["K-1", "K-2", "K-3"], ["ab", "cd", "ef"]])
@pytest.mark.parametrize("orient", ["split", "index", "columns", "table"])
def test_pandas_index_comes_back_as_the_first_column(read, orient, index, columns):
    if orient in ("index", "columns") and (columns[0], index[0]) == ("Q1", "ab"):
        options = {"expected_columns": ["Q1"]}  # Nothing else tells these ids from names.
    else:
        options = {}
    table = read(pd.DataFrame(ROWS, index, columns).to_json(orient=orient), "t.json", **options)
    assert table.columns[1:] == columns
    assert [row[1:] for row in table.rows] == ROWS
    assert [str(row[0]) for row in table.rows] == list(map(str, index))


@pytest.mark.parametrize("orient", ["split", "records", "index", "columns", "values"])
def test_pandas_default_index_adds_no_column(read, orient):
    assert (
        read(pd.DataFrame(ROWS, columns=["a", "b"]).to_json(orient=orient), "t.json").rows == ROWS
    )


def test_pandas_series_keeps_its_name_and_index(read):
    table = read(pd.Series(["x", "y"], [5, 9], name="text").to_json(orient="split"), "t.json")
    assert (table.columns, table.rows) == (["id", "text"], [[5, "x"], [9, "y"]])


def test_list_of_lists_has_a_header_only_if_it_looks_like_one(read):
    assert read(json.dumps([["text", "label"], *ROWS]), "t.json").rows == ROWS
    assert len(read(json.dumps([["why", "question"], *ROWS]), "t.json")) == 4


def test_keyed_records_may_differ_and_keep_their_own_ids(read):
    table = read(json.dumps({"K-1": {"id": 7, "text": "a"}, "K-2": {"text": "b"}}), "t.json")
    assert table.columns == ["record id", "id", "text"]
    assert table.rows == [["K-1", 7, "a"], ["K-2", None, "b"]]


def annotation(*choices, **flags):
    result = {"from_name": "topic", "to_name": "text", "type": "choices"}
    return {"result": [result | {"value": {"choices": list(choices)}}], **flags}


def task(*annotations, **others):
    return {"id": 1, "data": {"text": "too slow"}, "annotations": list(annotations), **others}


def test_label_studio_tasks_give_their_data_and_submitted_choices(read):
    tasks = [
        task(annotation("a", "b")),
        task(annotation("a", was_cancelled=True)),
        task(predictions=[annotation("a")]),
        task(annotation("a"), annotation("b")),
        task(annotation("a", ground_truth=True), annotation("b")),
    ]
    with pytest.warns(SimplextuneWarning, match="records 4, 5: several annotations"):
        table = read(json.dumps(tasks), "t.json")
    assert table.column("text") == ["too slow"] * 5
    assert table.column("topic") == [["a", "b"], None, None, ["b"], ["a"]]
    assert table.column("annotations") == [each["annotations"] for each in tasks]


def test_a_tasks_own_fields_and_its_answers_replace_none_of_the_users(read):
    data = {"id": "T-0", "text": "too slow", "topic": "phone"}
    table = read(json.dumps([task(annotation("a"), data=data), task(data=data)]), "t.json")
    write_table(table, "again.json")
    for each in (table, read_table("again.json")):
        assert (each.column("id"), each.column("task_id")) == (["T-0"] * 2, [1, 1])
        assert each.column("topic") == [["a"], None]
        assert each.column("imported_topic") == ["phone"] * 2


@pytest.mark.parametrize(
    ("kind", "value", "cell"),
    [
        ("rating", {"rating": 4}, 4),
        ("number", {"number": 0.5}, 0.5),
        ("taxonomy", {"taxonomy": [["shop", "price"], ["staff"]]}, ["shop / price", "staff"]),
        ("textarea", {"text": ["A summary."]}, "A summary."),
    ],
)
def test_label_studio_answers_of_other_kinds_are_read(read, kind, value, cell):
    span = {"from_name": "out", "type": "choices", "value": {"start": 0, "choices": ["x"]}}
    results = [{"from_name": "out", "type": kind, "value": value}, span]
    assert read(json.dumps([task({"result": results})]), "t.json").column("out") == [cell]
