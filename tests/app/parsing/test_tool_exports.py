"""Files in the layouts that other tools export give the right labels with no options."""

import csv
import io
import json

import pandas as pd
import pytest
from openpyxl import Workbook

from simplextune.app.parsing.code_book import CodeBook
from simplextune.app.parsing.options import DataOptions
from simplextune.app.tables import read_table
from simplextune.app.workflow.training import prepare_training
from simplextune.errors import InputError, collect_notices
from simplextune.tasks import Classes, LabelSets, Numbers

TEXTS = [f"The visitor wrote note number {word}" for word in ("one", "two", "three", "four")]
SINGLE = [["food"], ["staff"], ["food"], ["staff"]]
SEVERAL = [["food"], ["food", "staff"], ["staff"], ["noise", "staff"]]


def as_csv(header, rows, delimiter=","):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter).writerows([header, *rows])
    return out.getvalue()


def save(records, suffix):
    if suffix == "json":
        return json.dumps(records)
    if suffix == "jsonl":
        return "\n".join(map(json.dumps, records))
    rows = [[json.dumps(x) if isinstance(x, dict) else x for x in r.values()] for r in records]
    return as_csv(records[0], rows, "\t" if suffix == "tsv" else ",")


def prepared(table, kind=None, **options):
    with collect_notices(forward=True):
        return prepare_training([table], DataOptions(**options), kind=kind)


def label_studio(labels, suffix):
    """The flat layout of its CSV, TSV and JSON-MIN exports."""
    return save(
        [
            {
                "annotation_id": 70 + i,
                "annotator": i % 2,
                "created_at": "2025-03-01T09:00:00Z",
                "id": i,
                "choice": row[0] if len(row) == 1 else {"choices": row},
                "lead_time": 2.5,
                "text": text,
            }
            for i, (text, row) in enumerate(zip(TEXTS, labels, strict=True))
        ],
        suffix,
    )


def label_studio_tasks(labels, suffix):
    """Its full JSON export."""

    def task(i, text, choices):
        answer = {"from_name": "choice", "to_name": "text", "type": "choices"}
        done = {"result": [answer | {"value": {"choices": choices}}], "was_cancelled": False}
        return {
            "id": i,
            "annotations": [done] if choices else [],
            "data": {"text": text},
            "meta": {},
            "predictions": [],
            "total_annotations": int(bool(choices)),
            "updated_by": i % 2,
        }

    return save(list(map(task, range(5), [*TEXTS, "Not done"], [*labels, []])), suffix)


def doccano(labels, suffix):
    is_csv = suffix == "csv"
    return save(
        [
            {
                "id": i,
                "text": x,
                "label": "#".join(y) if is_csv else y,
                "Comments": "" if is_csv else [],
            }
            for i, (x, y) in enumerate(zip([*TEXTS, "Not done"], [*labels, []], strict=True))
        ],
        suffix,
    )


def prodigy(labels, suffix):
    options = [{"id": name, "text": name} for name in ("food", "noise", "staff")]
    rows = [(x, y, "accept") for x, y in zip(TEXTS, labels, strict=True)]
    rows += [("Skipped it", ["noise"], "ignore"), ("Refused it", ["noise"], "reject")]
    return save(
        [
            {"text": x, "_input_hash": i, "options": options, "accept": y, "answer": answer}
            for i, (x, y, answer) in enumerate(rows)
        ],
        suffix,
    )


def jira(labels, suffix):
    rows = [
        [x, f"P-{i}", *[*y, ""][:2]] for i, (x, y) in enumerate(zip(TEXTS, labels, strict=True))
    ]
    return as_csv(["Summary", "Issue key", "Labels", "Labels"], [*rows, ["New one", "P-9", "", ""]])


@pytest.mark.parametrize("labels", [SINGLE, SEVERAL], ids=["single", "several"])
@pytest.mark.parametrize(
    ("tool", "suffix"),
    [
        *((label_studio, suffix) for suffix in ("csv", "tsv", "json")),
        *((doccano, suffix) for suffix in ("csv", "json", "jsonl")),
        (label_studio_tasks, "json"),
        (prodigy, "jsonl"),
        (jira, "csv"),
    ],
)
def test_export_needs_no_options(read, tool, suffix, labels):
    data = prepared(read(tool(labels, suffix), f"export.{suffix}"))
    assert data.examples.texts == TEXTS
    if labels is SINGLE:
        assert (data.kind, data.examples.labels) == (Classes, [name for [name] in SINGLE])
    else:
        assert (data.kind, data.examples.labels) == (LabelSets, SEVERAL)


@pytest.mark.parametrize("suffix", ["csv", "json", "jsonl", "parquet", "xlsx"])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (SEVERAL, SEVERAL),
        ([[1, 0, 0], [1, 1, 0], [0, 0, 0], [0, 0, 1]], [["0"], ["0", "1"], [], ["2"]]),
        ([[1.0, 0.0], [0.0, 1.0], [0.0, 1.0], None], [["0"], ["1"], ["1"]]),
        ([[True, False], [True, True], [False, True], None], [["0"], ["0", "1"], ["1"]]),
        ([[0, 1], [1], [0], [2, 7]], [["0", "1"], ["1"], ["0"], ["2", "7"]]),
    ],
    ids=["names", "indicator", "floats", "booleans", "ids"],
)
def test_lists_saved_by_pandas(tmp_path, cells, expected, suffix):
    frame, path = pd.DataFrame({"text": TEXTS, "label": cells}), tmp_path / f"t.{suffix}"
    if suffix == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, "to_excel" if suffix == "xlsx" else f"to_{suffix}")(path)
    data = prepared(read_table(path))
    assert (data.kind, data.examples.labels) == (LabelSets, expected)


def labels_of(read, cells, kind):
    rows = [[f"text {i}", cell] for i, cell in enumerate(cells)]
    return prepared(read(as_csv(["text", "label"], rows)), kind).examples.labels


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["C#", "C##Java", "Java", "Java#C#"], [["C#"], ["C#", "Java"], ["Java"], ["Java", "C#"]]),
        (["C", "C#", "C#.NET", "#1"], [["C"], ["C#"], ["C#.NET"], ["#1"]]),
        (["item#1", "item#2"], [["item#1"], ["item#2"]]),
        (["[1 0 1]", "[0. 1. 0.]"], [["0", "2"], ["1"]]),
        (["['a' 'b']", "('a', 'c')", "{'c', 'b'}"], [["a", "b"], ["a", "c"], ["b", "c"]]),
        (["{'choices': ['a', 'b']}", '["caf\\u00e9"]'], [["a", "b"], ["café"]]),
        (['[{"taxonomy": [["a", "b"], ["c"]]}]'], [["a / b", "c"]]),
        (['{"a": 1.0, "b": 0.0}', '{"a": false, "b": false}'], [["a"], []]),
    ],
)
def test_cells_of_several_labels(read, cells, expected):
    assert labels_of(read, cells, LabelSets) == expected


def test_list_of_one_label_is_a_class_and_an_empty_one_is_not_labelled(read):
    cells = ['["a"]', "['b']", "[]", "[urgent]", "[0, 1, 0]"]
    assert labels_of(read, cells[:4], Classes) == ["a", "b", "[urgent]"]
    assert labels_of(read, [cells[4], "[1, 0, 0]"], Classes) == ["1", "0"]
    assert labels_of(read, ['[{"rating": 4}]', '[{"number": 2.5}]'], Numbers) == [4, 2.5]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["[1, 0, 0]", "[0, 1]"], "line 3.*each of 3 labels"),
        (['[[0, 4, "PERSON"]]'], "line 2.*spans"),
        (['[{"start": 0, "end": 4, "labels": ["PERSON"]}]'], "line 2.*spans"),
    ],
)
def test_lists_that_are_not_labels_are_refused(read, cells, message):
    with pytest.raises(InputError, match=message):
        labels_of(read, cells, None)


def test_prodigys_rejection_is_a_no_only_where_one_label_was_asked_about(read):
    def export(*rows):
        records = [
            {"text": text, "label": label, "answer": answer}
            for text, (label, answer) in zip(TEXTS, rows, strict=True)
        ]
        return read(save(records, "jsonl"), "t.jsonl")

    one = export(("RUDE", "accept"), ("RUDE", "reject"), ("RUDE", "ignore"), ("RUDE", "accept"))
    assert prepared(one).examples.labels == ["RUDE", "not RUDE", "RUDE"]
    assert prepared(one, LabelSets).examples.labels == [["RUDE"], [], ["RUDE"]]
    two = export(("a", "accept"), ("a", "reject"), ("b", "accept"), ("b", "ignore"))
    assert prepared(two).examples.texts == [TEXTS[0], TEXTS[2]]


def test_spreadsheets_own_answer_column_changes_no_label(read):
    table = read("text,label,answer\nw,a,accept\nx,b,reject\n")
    assert prepared(table).examples.labels == ["a", "b"]


def test_two_peoples_columns_of_one_name_are_not_merged_unasked(read):
    with collect_notices() as notices:
        data = prepared(read("text,label,label\nw,a,a\nx,b,a\ny,b,b\nz,a,a\n"))
    assert data.examples.labels == ["a", "b", "b", "a"]
    assert any('Ignored the column "label (2)"' in notice.text for notice in notices)


def test_naming_jiras_repeats_changes_nothing(read):
    table = read(jira(SEVERAL, "csv"))
    assert prepared(table, LabelSets, label=["Labels", "Labels (2)"]).examples.labels == SEVERAL


@pytest.mark.parametrize(
    "names",
    ["Category,Category 2", "Code 1,Code 2", "tags,tags.1", "Main theme,Secondary theme"],
)
@pytest.mark.parametrize("code_book", [None, CodeBook().including(["a", "b"])])
def test_numbered_columns_hold_a_rows_labels_together(read, names, code_book):
    table = read(f"text,{names}\nw,a,\nx,b,a\ny,b,\nz,,a\nv,,\n")
    with collect_notices():
        data = prepare_training([table], DataOptions(), code_book=code_book)
    assert data.examples.labels == [["a"], ["b", "a"], ["b"], ["a"]]


def test_numbered_columns_of_two_levels_are_not_merged_unasked(read):
    table = read("text,Category 1,Category 2\nw,a,a1\nx,b,b1\ny,b,b2\n")
    assert prepared(table).examples.labels == ["a", "b", "b"]
    assert prepared(table, label=["Category 2"]).examples.labels == ["a1", "b1", "b2"]


def test_label_studios_annotations_win_over_what_was_imported(read):
    tasks = json.loads(label_studio_tasks(SINGLE, "json"))
    for i, task in enumerate(tasks):
        task["data"]["category"] = ("phone", "web")[i // 3]
    data = prepared(read(json.dumps(tasks), "t.json"))
    assert data.examples.labels == [name for [name] in SINGLE]


@pytest.mark.parametrize("key", ["Issue key", "Work item key"])
def test_jira_issue_is_its_summary_and_its_description(read, key):
    table = read(f"Summary,{key},Labels,Description,Comment\nw,P-1,a,more,hi\nx,P-2,b,,ho\n")
    assert prepared(table).examples.texts == ["w\nmore", "x"]


def qualtrics(questions, answers):
    names = ["Status", "Finished", "ResponseId", "Q1", *questions]
    wording = ["Response Type", "Finished", "Response ID", "Anything else?", *questions.values()]
    ids = [json.dumps({"ImportId": name}) for name in names]
    rows = [
        ["IP Address", i > 0, f"R_{i}", text, *row]
        for i, (text, row) in enumerate(zip(TEXTS, answers, strict=True))
    ]
    return as_csv(names, [wording, ids, *rows])


def test_qualtrics_metadata_and_unanswered_questions_are_not_labels(read):
    table = read(qualtrics({"Q2": "About what?"}, [["food"], ["staff"], ["-99"], ["food"]]))
    assert prepared(table).examples.labels == ["food", "staff", "food"]


def test_qualtrics_unanswered_question_is_not_a_text(read):
    export = qualtrics({"Q2": "About what?"}, [["food"], ["staff"], ["food"], ["staff"]])
    assert prepared(read(export.replace(TEXTS[2], "-99"))).examples.texts == TEXTS[:2] + TEXTS[3:]


def test_qualtrics_options_in_one_cell_are_several_labels(read):
    answers = [["food"], ["staff, rude"], ["food,staff, rude"], [""]]
    data = prepared(read(qualtrics({"Q2": "About what?"}, answers)))
    assert data.examples.labels == [["food"], ["staff, rude"], ["food", "staff, rude"]]


def test_qualtrics_options_in_columns_of_their_own_are_marks(read):
    questions = {"Q2_1": "About what? - Food", "Q2_2": "About what? - Staff"}
    table = read(qualtrics(questions, [["Food", ""], ["Food", "Staff"], ["", "Staff"], ["", ""]]))
    assert prepared(table, LabelSets).examples.labels == [["Q2_1"], ["Q2_1", "Q2_2"], ["Q2_2"]]


@pytest.mark.filterwarnings("ignore:.*are all the header")
@pytest.mark.parametrize("label", [None, ["Topics"]])
def test_heading_over_zero_one_columns_means_all_of_them(tmp_path, label):
    book = Workbook()
    marks = [[1, 0], [1, 1], [0, 1], [0, 0]]
    rows = [[text, *row] for text, row in zip(TEXTS, marks, strict=True)]
    for row in (["text", "topics", None], [None, "food", "staff"], *rows):
        book.active.append(row)
    book.active.merge_cells("A1:A2")
    book.active.merge_cells("B1:C1")
    book.save(tmp_path / "t.xlsx")
    data = prepared(read_table(tmp_path / "t.xlsx"), label=label)
    assert data.examples.labels == [["food"], ["food", "staff"], ["staff"], []]
