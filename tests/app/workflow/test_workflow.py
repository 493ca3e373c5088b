"""The steps of the workflow, with a stand-in for the model."""

import json
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from simplextune.app.tables import Tint, read_chunks, read_table, table_writer
from simplextune.app.workflow.class_files import parse_classes
from simplextune.app.workflow.model_info import Columns, ModelInfo
from simplextune.app.workflow.options import DataOptions
from simplextune.app.workflow.predicting import predict, prepare_prediction
from simplextune.app.workflow.suggesting import blank_form, prepare_suggestions
from simplextune.app.workflow.training import prepare_training
from simplextune.errors import InputError
from simplextune.tasks import Classes, LabelSets

pytestmark = pytest.mark.filterwarnings("error::simplextune.errors.SimplextuneWarning")

OPTIONS = DataOptions()
CLASSES = Classes(labels=["a", "b"])


def info(task=CLASSES, **columns):
    return ModelInfo(task, False, Columns(text=["text"], **{"label": ["topic"]} | columns))


def always(prediction, task=CLASSES):
    """A model with one answer, of which it is unsure for the texts that end with "?"."""

    def assess(texts):
        confidence = np.array([0.5 if text.endswith("?") else 0.9 for text in texts])
        return SimpleNamespace(
            predictions=[prediction] * len(texts),
            confidence=confidence,
            uncertainty=1 - confidence,
            scores=np.zeros((len(texts), len(task.labels))),
            unfamiliar=np.zeros(len(texts), bool),
        )

    return SimpleNamespace(task_=task, assess=assess)


def fill(table, model=None, about=None, **options):
    """The filled table and its tints."""
    written = []
    plan = prepare_prediction(about or info(), table, OPTIONS, fill=True, **options)
    predict(model or always("a"), plan, [table], lambda *both: written.extend(both))
    return written


def labels(*tables, **options):
    examples = prepare_training(tables, OPTIONS, **options).examples
    return dict(zip(examples.texts, examples.labels, strict=True))


def test_notices_are_returned_and_nothing_is_printed(read, capsys):
    data = prepare_training([read("text,topic\nw,a\nx,a\ny,b\nz,b\n,b\n")], OPTIONS)
    assert [notice.text.split(".")[0] for notice in data.notices] == [
        'The text column is "text"',
        'The label column is "topic"',
        "Skipped 1 row with no text: t",
    ]
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("mark", ["yes", "X", " ok ", "✓", True, 1])
def test_checked_row_is_the_users_in_training_and_after_filling_again(read, mark):
    filled, _ = fill(read("text,topic\nw,b\nx,\ny,\nz,\n"))
    checked = filled.with_columns({"topic_checked": [None, mark, "no", None]})
    assert labels(checked) == {"w": "b", "x": "a"}
    again, _ = fill(checked, always("b"))
    assert again.column("topic") == ["b", "a", "b", "b"]
    assert again.column("label_source") == ["user", "user", "model", "model"]
    assert again.columns.count("topic_checked") == 1 and "topic_checked_2" not in again.columns


def test_old_mark_does_not_approve_a_new_label(read):
    filled, _ = fill(read("text,topic\nw,a\nx,b\ny,\n"))
    cleared = filled.with_columns({"topic": ["a", "b", None], "topic_checked": [None, None, "yes"]})
    assert labels(fill(cleared)[0]) == {"w": "a", "x": "b"}


def test_users_own_columns_with_our_names_are_kept(read):
    table = read("text,topic,label_source,topic_checked\nw,a,,\nx,b,Ann,yes\ny,,vendor,yes\n")
    for _ in range(2):
        table, _ = fill(table)
        assert table.column("label_source") == ["", "Ann", "vendor"]
        assert table.column("topic_checked") == ["", "yes", "yes"]
        assert table.column("topic_label_source") == ["user", "user", "model"]
        assert labels(table) == {"w": "a", "x": "b"}
    assert "y" in labels(table.with_columns({"topic_checked_2": [None, None, "yes"]}))


def test_users_own_source_is_found_in_a_later_chunk(read):
    read("text,topic,label_source\nw,,\nx,,\ny,,vendor\n")
    chunks = read_chunks("t.csv", rows=2)
    first = next(chunks)
    plan = prepare_prediction(info(), first, OPTIONS, fill=True)
    with table_writer("out.csv") as write:
        predict(always("a"), plan, [first, *chunks], write)
    assert read_table("out.csv").column("label_source") == ["", "", "vendor"]


def test_only_the_models_labels_are_tinted_and_doubtful_ones_differently(read):
    table = read("text,topic\nw?,b\nx,\ny?,\n")
    assert fill(table)[1] == {"topic": [None, Tint.FILLED, Tint.DOUBTFUL]}
    assert fill(table, min_confidence=0.4)[1] == {"topic": [None, Tint.FILLED, Tint.FILLED]}


def test_indicator_lists_are_filled_as_such_and_not_learnt_back(read):
    names = sorted(map(str, range(11)))
    task, vector = LabelSets(form="lists", labels=names), [0, 0, 1, *[0] * 7, 1]
    table = read(f'{{"text": "w", "topic": {[1] + [0] * 10}}}\n{{"text": "x"}}', "t.jsonl")
    about = ModelInfo(task, False, prepare_training([table], OPTIONS).columns)
    filled, _ = fill(table, always(["10", "2"], task), about)
    assert filled.column("topic")[1] == vector
    assert labels(filled) == {"w": ["0"]}


def test_label_added_in_a_repeated_column_is_a_correction(read):
    task = LabelSets(form="lists", labels=["a", "b", "c"])
    table = read("text,topic,topic\nw,,b\nx,,\ny,,\n")
    filled, _ = fill(table, always(["a", "b"], task), info(task))
    assert filled.column("topic") == ["", "a|b", "a|b"]
    corrected = filled.with_columns({"topic (2)": ["b", "c", ""]})
    assert labels(corrected, kind=LabelSets) == {"w": ["b"], "x": ["a", "b", "c"]}


def test_rows_declined_in_prodigy_are_neither_filled_nor_suggested(read):
    rows = [("w", "a", "accept"), ("x", "b", "reject"), ("y", None, None)]
    lines = (json.dumps({"text": x, "label": y, "answer": answer}) for x, y, answer in rows)
    table, about = read("\n".join(lines), "t.jsonl"), info(label=["label"])
    assert fill(table, about=about)[0].column("label") == ["a", "b", "a"]
    assert prepare_suggestions(about, table, OPTIONS).texts == {2: "y"}


def test_case_and_spacing_never_make_another_text(read):
    first = read("text,topic\nRefund please,a\nREFUND please,\nw,a\nx,\n")
    later = read("text,topic\nrefund  please,b\nX,\n", "u.csv")
    examples = prepare_training([first, later], OPTIONS).examples
    assert (examples.texts, examples.labels) == (["w", "refund  please"], ["a", "b"])
    assert examples.unlabelled == ["x"]
    assert prepare_suggestions(info(), first, OPTIONS).texts == {3: "x"}
    both = prepare_training([read("text,topic\nSo slow,a\nso  slow,b\n")], OPTIONS)
    assert any("1 text under different labels" in notice.text for notice in both.notices)


def test_form_from_a_filled_table_has_nothing_left_of_the_models_label(read):
    form = blank_form(fill(read("text,topic\nw,\n"))[0], [0], info().columns)
    assert [form.column(x) for x in ("topic", "label_source", "topic_as_filled")] == [[None]] * 3
    assert "topic_checked" not in form.columns


def test_row_that_xlsx_cannot_hold_is_left_out_before_picking(read):
    table = read(f"text,topic\nw,\n{'x' * 32_768},\n")
    found = prepare_suggestions(info(), table, OPTIONS, for_xlsx=True)
    assert list(found.texts) == [0] and "t.csv, line 3" in found.notices[0].text


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.txt", "late, or lost: a parcel\n\n- bug\n"),
        ("c.csv", 'label,description\n"late, or lost",a parcel\nbug,\n'),
        ("c.csv", '"late, or lost",a parcel\nbug,\n'),
        ("c.csv", "\ufeffCategory;Meaning\r\nlate, or lost;a parcel\r\nbug;\r\n"),
        ("c.json", '{"late, or lost": "a parcel", "bug": ""}'),
        ("c.json", '[{"name": "late, or lost", "about": "a parcel"}, {"name": "bug"}]'),
    ],
)
def test_class_file_gives_names_and_descriptions(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert parse_classes(str(tmp_path / name)) == {"late, or lost": "a parcel", "bug": ""}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.csv", "x\ny\n"),
        ("c.csv", "class\nx\ny\n"),
        ("c.csv", "x,\ny,\n"),
        ("c.json", '["x", "y"]'),
    ],
)
def test_class_file_may_hold_names_alone(read, name, content):
    Path(name).write_text(content)
    assert parse_classes(name) == {"x": "", "y": ""}


def test_typed_list_of_classes():
    assert list(parse_classes(" late  parcel,bug, Bug,")) == ["late parcel", "bug"]
    assert list(parse_classes("late, or lost; bug")) == ["late, or lost", "bug"]
    assert len(parse_classes(", ".join(f"class {i}" for i in range(200)))) == 200
    with pytest.raises(InputError, match=r"no file clases\.txt"):
        parse_classes("clases.txt")
    with pytest.raises(InputError, match="names no class"):
        parse_classes(" , ")


@pytest.mark.parametrize(
    ("content", "column", "found"),
    [
        ("text,region\nw,north\nx,north\ny,south\nz,south\n", "label", []),
        ("text,category\nw,shoes\nx,hats\n", "label", []),
        ("text,category\nw,\nx,\n", "category", []),
        ("text,region,Q4\nw,north,A\nx,north,\n", "Q4", ["a"]),
    ],
)
def test_named_classes_need_no_labels_and_learn_no_other_column(read, content, column, found):
    data = prepare_training([read(content)], OPTIONS, classes={"a": "first", "b": ""})
    assert (data.columns.label, data.examples.labels) == ([column], found)
    assert data.arguments == {"classes": ["a", "b"], "label_descriptions": {"a": "first"}}


def test_later_file_labels_a_first_that_has_no_label_column(read):
    first, later = read("text\nw\nx\n"), read("text,topic\nw,B\nv,c\n", "u.csv")
    data = prepare_training([first, later], OPTIONS, classes={"a": "", "b": ""}, other_label="rest")
    assert (data.columns.label, data.examples.unlabelled) == (["topic"], ["x"])
    assert data.class_counts == {"a": 0, "b": 1, "c": 1, "rest": 0}
    assert any('does not list: "c"' in notice.text for notice in data.notices)


def test_added_label_column_is_used_when_the_classes_are_not_named_again(read):
    first = read("text,region\nw,north\nx,north\ny,south\nz,south\n")
    later = read("text,region,label,prediction\nw,north,a,a\ny,south,b,a\n", "u.csv")
    assert labels(first, later) == {"w": "a", "y": "b"}


def test_too_little_to_learn_from_is_refused(read):
    prepare = partial(prepare_training, [read("text,label\nw,\nx,\n")], OPTIONS)
    with pytest.raises(InputError, match="name the classes with --classes"):
        prepare()
    with pytest.raises(InputError, match="lists one class"):
        prepare(classes={"a": ""})
    with pytest.raises(InputError, match="Label some rows"):
        prepare(classes={"a": "", "b": ""}, kind=LabelSets)
