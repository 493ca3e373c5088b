"""The labelling loop: the user's labels are never lost, and a model's are never trained on."""

import json

import pytest
import tiny
from openpyxl import load_workbook

from simplextune import load


@pytest.mark.slow
def test_two_rounds_keep_every_label_that_the_user_gave(run, train, files):
    rows = files.tickets("all.csv", 200, labelled=12)
    given = {row["id"]: row["topic"] for row in rows[:12]}
    names = "all.csv"
    train(f"{names} -o m")
    for name in ("round1.csv", "round2.csv"):
        run(f"suggest m all.csv -n 5 -o {name}")
        picks = files.read(name)
        assert len(picks) == 5 and not any(row["topic"] or row["id"] in given for row in picks)
        # Against the prediction, so that these labels can only come from the user.
        for row in picks:
            row["topic"] = given[row["id"]] = min(tiny.TOPICS.keys() - {row["prediction"]})
        files.write(name, picks)
        names += f" {name}"
        assert f"{len(given)} labelled" in train(f"{names} -o m").out

    result = run("predict m all.csv --fill")
    assert [row["message"] for row in result.rows] == [row["message"] for row in rows]
    for row in result.rows:
        expected = (
            (given[row["id"]], "user") if row["id"] in given else (row["prediction"], "model")
        )
        assert (row["topic"], row["label_source"]) == expected
    assert "Kept 12 labels, copied 10 from your other files and filled in 178." in result.err


def test_correction_in_a_filled_file_is_trained_on_and_survives_filling_again(
    run, train, files, model
):
    files.tickets("t.csv", 30, labelled=18)
    rows = run(f"predict {model} t.csv --fill").rows
    rows[20]["topic"] = corrected = min(tiny.TOPICS.keys() - {rows[20]["topic"]})
    rows[21]["label_source"] = ""
    files.write("filled.csv", rows)

    result = train("filled.csv -o m")
    assert "20 labelled" in result.out and "Ignored the labels of 10 rows" in result.err
    again = run("predict m filled.csv --fill").rows
    assert again[20]["topic"] == corrected
    assert [row["label_source"] for row in again[18:23]] == ["model"] * 2 + ["user"] * 2 + ["model"]
    assert all(row["topic"] == row["prediction_2"] for row in again[22:])


def test_suggestions_from_a_filled_file_are_ready_for_the_users_label(run, train, files, model):
    files.tickets("t.csv", 30, labelled=18)
    run(f"predict {model} t.csv --fill -o filled.csv")
    picks = run(f"suggest {model} filled.csv -n 3").rows
    assert [(row["topic"], row["label_source"]) for row in picks] == [("", "")] * 3
    files.write("picks.csv", [row | {"topic": row["prediction"]} for row in picks])
    assert "21 labelled" in train("filled.csv picks.csv -o m").out


def test_suggestions_get_a_label_column_and_none_are_made_of_labelled_rows(run, files, model):
    files.write("new.csv", [{"message": "owl saw"}, {"message": ""}, {"message": "owl saw"}])
    assert [row["topic"] for row in run(f"suggest {model} new.csv").rows] == [""]
    files.tickets("done.csv", seed=1)
    assert "nothing to suggest" in run(f"suggest {model} done.csv", 2).err


def test_several_labels_in_a_cell_tell_none_from_doubtful(run, train, files):
    cells = ["fruit|tools", "tools; birds", "none"] * 5 + [""] * 3
    rows = zip(files.tickets("t.csv"), cells, strict=True)
    files.write("t.csv", [row | {"topic": cell} for row, cell in rows])
    train("t.csv -o m --task multilabel")
    rows = run("predict m t.csv --fill").rows
    expected = load("m").predict([row["message"] for row in rows])
    assert [row["prediction"] for row in rows] == ["|".join(each) or "none" for each in expected]
    assert [row["topic"] for row in rows] == cells[:15] + [row["prediction"] for row in rows[15:]]
    assert not any(row["prediction"] for row in run("predict m t.csv --min-confidence 1").rows)
    assert json.loads(run("evaluate m t.csv --json").out)["rows"] == 15


def test_zero_one_columns_are_filled_as_such(run, train, files):
    rows = [
        {"text": row["message"], **{name: int(row["topic"] == name) for name in ("fruit", "birds")}}
        for row in files.tickets("t.csv")
    ]
    files.write("t.csv", [*rows, {"text": "owl wren"}, {"text": "apple pear"}])
    assert 'label columns are "fruit", "birds"' in train("t.csv -o m --task multilabel").err
    train("t.csv -o m --label fruit --label birds")
    run("predict m t.csv --fill -o filled.csv")
    for row in files.read("filled.csv")[-2:]:
        marks = [str(int(name in row["prediction"])) for name in ("fruit", "birds")]
        assert [row["fruit"], row["birds"], row["label_source"]] == [*marks, "model"]
    assert json.loads(run("evaluate m filled.csv --json").out)["rows"] == 18


def other(label):
    return min(tiny.TOPICS.keys() - {label})


def test_editing_or_deleting_predictions_changes_no_label(run, files, model):
    files.tickets("t.csv", 22, labelled=18)
    rows = run(f"predict {model} t.csv --fill").rows
    rows[18]["topic"] = rows[18]["prediction"] = other(rows[18]["topic"])
    rows[19]["prediction"] = other(rows[19]["topic"])
    rows[20]["topic"] = other(rows[20]["topic"])
    for dropped in ("", "prediction"):
        files.write("f.csv", [{k: v for k, v in row.items() if k != dropped} for row in rows])
        again = run(f"predict {model} f.csv --fill").rows
        assert [row["topic"] for row in again] == [row["topic"] for row in rows]
        assert [row["label_source"] for row in again[18:]] == ["user", "model"] * 2


def test_without_the_record_labels_are_left_alone_with_a_notice(run, train, files, model):
    rows = files.tickets("t.csv", 20)
    marked = [row | {"label_source": "model" if i > 17 else ""} for i, row in enumerate(rows)]
    marked[19]["topic"] = "corrected"
    files.write("f.csv", marked)
    result = run(f"predict {model} f.csv --fill")
    assert [row["topic"] for row in result.rows] == [row["topic"] for row in marked]
    assert [row["label_source"] for row in result.rows[18:]] == ["model"] * 2
    assert 'Left 2 labels marked "model" unchanged' in result.err
    assert "corrections among them cannot be told" in train("f.csv -o m").err


def test_label_that_a_later_file_changed_is_named_when_filling(run, train, files):
    rows = files.tickets("t.csv")
    files.write("fix.csv", [rows[0], rows[1] | {"topic": (fixed := other(rows[1]["topic"]))}])
    train("t.csv fix.csv -o m")
    result = run("predict m t.csv --fill")
    assert result.rows[1]["topic"] == rows[1]["topic"]
    assert f'labels differently: "{fixed}" for line 3.' in result.err


def test_failed_formula_is_suggested_and_filled(run, files, model):
    files.write("t.csv", [{"message": "owl saw", "topic": "#N/A"}])
    assert len(run(f"suggest {model} t.csv").rows) == 1
    [row] = run(f"predict {model} t.csv --fill").rows
    assert (row["topic"], row["label_source"]) == (row["prediction"], "model")


def test_label_cells_of_a_workbook_take_what_is_typed_as_text(run, files, model):
    files.tickets("t.csv", 6, labelled=2, seed=1)
    for line in (f"suggest {model} t.csv", f"predict {model} t.csv --fill"):
        run(f"{line} -o out.xlsx --force")
        sheet = load_workbook("out.xlsx").active
        assert {cell.number_format for cell in sheet["C"][1:]} == {"@"}
        assert {cell.number_format for cell in sheet["D"][1:]} == {"General"}


def test_file_with_other_column_names_is_filled_and_trained_on(run, train, files, model):
    rows = files.tickets("t.csv", 12, labelled=9, seed=1)
    files.write("o.csv", [{"text": row["message"], "label": row["topic"]} for row in rows])
    assert "Kept 9 labels" in run(f"predict {model} o.csv --fill -o filled.csv").err
    assert "topic" not in files.read("filled.csv")[0]
    files.tickets("t.csv")
    result = train("t.csv filled.csv -o m")
    assert "27 labelled" in result.out and 'no column "topic", so its "label" is' in result.err
    assert "3 rows of filled.csv: a model gave them" in result.err


def test_column_of_something_else_is_not_taken_for_the_labels(run, train, files, model):
    rows = files.write("t.csv", [row | {"team": "red"} for row in files.tickets("t.csv")])
    files.write("o.csv", [{"message": row["message"], "team": "red"} for row in rows])
    assert all(row["topic"] for row in run(f"predict {model} o.csv --fill").rows)
    assert "Give it the column names of t.csv" in train("t.csv o.csv -o m", 2).err


def test_two_label_columns_of_one_file_keep_their_own_sources(run, train, files, model):
    rows = files.tickets("t.csv", 24, labelled=12)
    moods = [""] * 4 + ["glad", "cross"] * 7 + [""] * 6
    files.write("t.csv", [row | {"mood": mood} for row, mood in zip(rows, moods, strict=True)])
    train("t.csv --label mood -o moods")
    run(f"predict {model} t.csv --fill -o first.csv")
    run("predict moods first.csv --fill -o second.csv")
    for name in (model, "moods"):
        filled = run(f"predict {name} second.csv --fill").rows
        assert [row["label_source"] for row in filled] == ["user"] * 12 + ["model"] * 12
        expected = ["user" if mood else "model" for mood in moods]
        assert [row["mood_label_source"] for row in filled] == expected


def test_audited_rows_keep_the_users_labels_in_the_filled_file(run, files, model):
    files.tickets("t.csv", 20, labelled=0, seed=1)
    guesses = {row["id"]: row["prediction"] for row in run(f"predict {model} t.csv").rows}
    drawn = run(f"sample t.csv -n 6 --model {model}").rows
    given = {row["id"]: other(guesses[row["id"]]) for row in drawn}
    files.write("audit.csv", [row | {"topic": given[row["id"]]} for row in drawn])
    run(f"predict {model} t.csv --fill -o filled.csv")
    for name in ("t.csv", "filled.csv"):
        rows = run(f"predict {model} {name} --audit audit.csv").rows
        assert {row["id"]: row["topic"] for row in rows} == guesses | given
        assert {row["id"] for row in rows if row["label_source"] == "user"} == given.keys()
    assert (
        "is the input"
        in run(f"predict {model} t.csv --audit audit.csv -o audit.csv --force", 2).err
    )
