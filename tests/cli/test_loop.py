"""Train, suggest, label, train again, fill: nobody's label is lost, and no model's is learnt."""

import json

import tiny

from simplextune import load


def test_two_rounds_keep_every_label_that_a_person_gave(run, train, files):
    rows = files.tickets("all.csv", 200, labelled=12)
    given = {row["id"]: row["topic"] for row in rows[:12]}
    names = "all.csv"
    train(f"{names} -o m")
    for name in ("round1.csv", "round2.csv"):
        assert "will read low" in run(f"suggest m all.csv -n 5 -o {name}").err
        picks = files.read(name)
        assert len(picks) == 5 and not any(row["topic"] or row["id"] in given for row in picks)
        # Against the prediction, so that these labels can only come from the person.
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
    assert "Kept 12 labels, copied 10 from your later files and filled in 178." in result.err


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


def test_suggestions_from_a_filled_file_are_ready_for_a_persons_label(run, train, files, model):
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
