"""`sample`, `summarize`, `predict --explain`, and the pointers to an audit."""

import json
from collections import Counter
from pathlib import Path

import openpyxl
import pytest
import tiny

from simplextune import load, summarize


@pytest.fixture
def truth(files):
    """Write t.csv, 300 unlabelled rows over three months, and return each id's true class."""
    texts, labels = tiny.task(300, seed=5)
    rows = [
        {"id": f"n{i}", "message": text, "sent": f"{i % 28 + 1}/0{i // 100 + 1}/2025", "topic": ""}
        for i, text in enumerate(texts)
    ]
    files.write("t.csv", rows)
    return {row["id"]: label for row, label in zip(rows, labels, strict=True)}


@pytest.fixture
def audit(run, files, truth):
    """Write a.csv, a filled audit of 60 rows, and return its rows."""
    rows = run("sample t.csv -n 60").rows
    return files.write("a.csv", [row | {"topic": truth[row["id"]]} for row in rows])


def figures(run, line):
    return json.loads(run(f"summarize {line} --json").out)


def test_a_sample_is_spread_evenly_repeats_by_seed_and_extends(run, truth):
    def ids(options):
        return [row["id"] for row in run(f"sample t.csv {options}").rows]

    assert len(set(ids(""))) == 100
    assert ids("-n 150")[:100] == ids("") != ids("--seed 1")
    assert sorted(ids("-n 999")) == sorted(truth)
    thirds = Counter(int(x[1:]) // 100 for seed in range(9) for x in ids(f"--seed {seed}"))
    assert all(260 < rows < 340 for rows in thirds.values())


def test_a_sample_of_a_filled_file_shows_no_prediction(run, model, truth):
    run(f"predict {model} t.csv --fill --explain --probabilities -o filled.csv")
    rows = run("sample filled.csv").rows
    assert list(rows[0]) == ["id", "message", "sent", "topic"]
    assert {row["topic"] for row in rows} == {""}
    run(f"sample t.csv --model {model} -o a.xlsx")
    assert len(openpyxl.load_workbook("a.xlsx").active.data_validations) == 1
    assert figures(run, f"{model} filled.csv")["known"] == 0


def test_a_sample_keeps_a_column_that_is_no_label(run, files):
    files.write("t.csv", [{"text": x, "region": y} for x, y in zip(*tiny.task(30), strict=True)])
    row = run("sample t.csv").rows[0]
    assert row["region"] and row["label"] == ""


def test_the_figures_are_those_of_the_function(run, files, model, truth, audit):
    found = figures(run, f"{model} t.csv --audit a.csv --target-accuracy 0.2")
    fitted, texts = load(model), [row["message"] for row in files.read("t.csv")]
    labels = {int(row["id"][1:]): row["topic"] for row in audit}
    expected = summarize(fitted.predict_proba(texts), fitted.classes_, labels, target_accuracy=0.2)
    assert {key: found[key] for key in expected} == expected
    assert (found["rows"], found["audited"], found["warnings"]) == (300, 60, [])
    assert found["counts"]["fruit"]["low"] <= 100 <= found["counts"]["fruit"]["high"]
    shown = run(f"summarize {model} t.csv --audit a.csv --target-accuracy 0.2").out
    assert f"{expected['shares']['fruit']['estimate']:.1%}" in shown
    assert f"--min-confidence {expected['auto_accept']['min_confidence']}" in shown


def test_without_an_audit_the_shares_are_called_a_guess(run, model, truth):
    result = run(f"summarize {model} t.csv --by sent --report r.html")
    assert "the model's guess" in result.out and "95%" not in result.out
    assert "simplextune sample" in result.err
    assert "Not checked" in Path("r.html").read_text(encoding="utf-8")
    found = figures(run, f"{model} t.csv")
    assert found["is_guess"] and found["accuracy"] is found["shares"]["fruit"]["low"] is None


def test_with_no_audit_only_labels_that_look_random_speak_for_other_rows(run, files, model, truth):
    rows = [x for i, x in enumerate(files.read("t.csv")) if truth[x["id"]] == "fruit" or i < 60]
    fruit = [x for x in rows if truth[x["id"]] == "fruit"]

    def guess(labelled, **columns):
        labels = [{"topic": truth[x["id"]] * (x in labelled)} | columns for x in rows]
        files.write("t.csv", [x | label for x, label in zip(rows, labels, strict=True)])
        return figures(run, f"{model} t.csv")["shares"]["fruit"]["estimate"]

    def alone(labelled):
        """The labels, and the model's probabilities for the other rows."""
        fitted, rest = load(model), [x["message"] for x in rows if x not in labelled]
        expected = fitted.predict_proba(rest)[:, list(fitted.classes_).index("fruit")].sum()
        return pytest.approx((expected + sum(x in fruit for x in labelled)) / len(rows), abs=1e-4)

    spread, first = rows[::2], rows[:60]
    assert pytest.approx(len(fruit) / len(rows), abs=0.06) == guess(spread) != alone(spread)
    assert guess(first) == alone(first)
    assert guess(spread, topic_as_filled="fish", label_source="model") == alone(spread)


def test_labelled_rows_are_known_but_an_audit_copied_back_stays_one(
    run, files, model, truth, audit
):
    rows, before = files.read("t.csv"), figures(run, f"{model} t.csv --audit a.csv")

    def with_labels(ids):
        files.write("t.csv", [x | {"topic": truth[x["id"]] * (x["id"] in ids)} for x in rows])
        return figures(run, f"{model} t.csv --audit a.csv")

    assert with_labels({row["id"] for row in audit})["shares"] == before["shares"]
    birds = with_labels({each for each, label in truth.items() if label == "birds"})
    assert birds["known"] == 100 and birds["shares"]["birds"]["low"] == pytest.approx(1 / 3)
    whole = with_labels(truth)
    assert whole["counts"]["tools"] == {"estimate": 100, "low": 100, "high": 100}
    assert whole["accuracy"]["low"] == whole["accuracy"]["high"]


def audit_rows(run, files, truth, name, line):
    rows = run(f"sample {line}").rows
    return files.write(name, [row | {"topic": truth[row["id"]]} for row in rows])


def test_a_month_is_said_to_change_only_on_the_audits_evidence(run, files, model, truth):
    months = {"fruit": "2025-03-09", "birds": "2025-02-01", "tools": "2025-02-02"}
    files.write("t.csv", [x | {"sent": months[truth[x["id"]]]} for x in files.read("t.csv")])
    assert "Without an audit, we cannot tell" in run(f"summarize {model} t.csv --by sent").out
    audit_rows(run, files, truth, "a.csv", "t.csv -n 60")
    found = figures(run, f"{model} t.csv --by sent --audit a.csv")
    before, after = (x["shares"]["fruit"]["estimate"] for x in found["groups"].values())
    rise = {"group": "2025-03", "compared_with": "2025-02", "before": before, "after": after}
    assert rise | {"label": "fruit"} in found["changes"] and found["groups_differ"]
    shown = run(f"summarize {model} t.csv --by sent --audit a.csv").out
    assert f"fruit rose from {before:.1%} in 2025-02" in shown


def test_a_month_with_its_own_audit_keeps_its_figures_when_stacked(run, files, model, truth):
    rows = files.read("t.csv")
    rows[:40] = [row | {"topic": truth[row["id"]]} for row in rows[:40]]
    files.write("t.csv", rows)
    files.write("jan.csv", rows[:100])
    audit_rows(run, files, truth, "a.csv", "jan.csv -n 50")
    alone = figures(run, f"{model} jan.csv --audit a.csv")
    stacked = figures(run, f"{model} t.csv --audit a.csv --by sent")
    january = stacked["groups"]["2025-01"]
    assert january["counts"] == alone["counts"]
    assert january["shares"]["fruit"] == pytest.approx(alone["shares"]["fruit"], abs=1e-5)
    assert stacked["groups"]["2025-02"]["is_guess"] and stacked["groups_differ"] is None
    assert (stacked["unaudited"], stacked["warnings"]) == (200, [])
    assert figures(run, f"{model} t.csv --audit a.csv")["shares"] == stacked["shares"]


def test_each_file_gets_its_own_audit_and_a_new_one_is_told_what_it_needs(run, files, model, truth):
    rows = files.read("t.csv")
    for index, name in enumerate(["jan.csv", "feb.csv", "mar.csv"]):
        files.write(name, rows[100 * index :][:100])
    audit_rows(run, files, truth, "a.csv", "jan.csv -n 50")
    audit_rows(run, files, truth, "b.csv", "feb.csv -n 30")
    line = f"{model} jan.csv feb.csv mar.csv --audit b.csv --audit a.csv"
    found = figures(run, line)
    assert [(x["name"], x["audited"]) for x in found["audits"]] == [
        ("jan.csv", 50),
        ("feb.csv", 30),
        ("mar.csv", 0),
    ]
    alone = figures(run, f"{model} feb.csv --audit b.csv")
    assert found["groups"]["feb.csv"]["counts"] == alone["counts"]
    assert found["groups"]["mar.csv"]["is_guess"] and found["rows"] == 300
    assert (
        f"about {found['audits'][2]['rows_needed']} rows of mar.csv" in run(f"summarize {line}").err
    )
    stacked = figures(run, f"{model} t.csv --audit [ab]*.csv --by sent")
    assert figures(run, f"{line} --by sent")["counts"] == stacked["counts"]
    assert "would count twice" in run(f"summarize {model} jan.csv t.csv", 2).err
    assert "that file too" in run(f"summarize {model} mar.csv --audit a.csv", 2).err


def test_sentiments_are_a_guess_until_an_audit_has_them(run, files, model, truth, audit):
    line = f"{model} t.csv --sentiment --audit a.csv"
    found = figures(run, line)
    assert found["sentiment_is_guess"] and not found["is_guess"]
    assert "sentiments are the model's guess" in run(f"summarize {line}").out
    rows = run(f"sample t.csv -n 60 --sentiment --model {model}").rows
    assert {row["sentiment"] for row in rows} == {""}
    files.write("a.csv", [x | {"topic": truth[x["id"]], "sentiment": "Negative"} for x in rows])
    found = figures(run, f"{line} --report r.xlsx")
    assert found["sentiment_shares"]["negative"]["estimate"] > 0.9
    assert not found["sentiment_is_guess"]
    assert "Sentiment" in openpyxl.load_workbook("r.xlsx").sheetnames
    rows = files.tickets("u.csv", 40, labelled=0, seed=9)
    files.write("b.csv", [x | {"topic": "fruit"} for x in rows[::2]])
    shown = run(f"summarize {line} u.csv --audit b.csv").out
    assert "No audit has checked the sentiments of 40 of the rows" in shown


def test_a_quote_is_swapped_and_a_workbook_is_replaced_until_it_is_edited(run, model, truth):
    first, second, *_ = (x["id"] for x in figures(run, f"{model} t.csv --report r.xlsx")["quotes"])
    quotes = figures(run, f"{model} t.csv --report r.xlsx --skip-quote {first}")["quotes"]
    assert quotes[0]["id"] == second and first not in [x["id"] for x in quotes]
    book = openpyxl.load_workbook("r.xlsx")
    book.properties.lastModifiedBy = "someone"
    book.save("r.xlsx")
    assert "has been edited" in run(f"summarize {model} t.csv --report r.xlsx", 2).err


def test_a_settlement_decides_the_rows_on_which_audits_disagree(run, files, model, truth, audit):
    files.write("b.csv", [x | {"topic": "fruit"} for x in audit])
    run("agree a.csv b.csv -o s.csv")
    files.write("s.csv", [x | {"topic": truth[x["id"]]} for x in files.read("s.csv")])
    found = figures(run, f"{model} t.csv --audit s.csv --audit a.csv --audit b.csv")
    assert found == figures(run, f"{model} t.csv --audit a.csv")


def test_audits_that_disagree_are_listed_and_their_order_does_not_matter(run, files, model, audit):
    other = [x | {"topic": "fruit"} for x in audit]
    disputed = sum(x["topic"] != "fruit" for x in audit)
    files.write("b.csv", other[::-1])
    found = figures(run, f"{model} t.csv --audit a.csv --audit b.csv")
    assert found == figures(run, f"{model} t.csv --audit b.csv --audit a.csv")
    assert len(found["disagreements"]) == disputed and found["audited"] == 60
    assert found["disagreements"][0]["labels"]["b.csv"] == "fruit"
    assert figures(run, f"{model} t.csv --audit a.csv --audit a.csv")["disagreements"] == []
    shown = run(f"summarize {model} t.csv --audit a.csv --audit b.csv --report r.html").out
    assert shown.count('"fruit" in b.csv') == disputed
    assert "Which labels disagree?" in Path("r.html").read_text(encoding="utf-8")


def test_a_report_names_no_folder_and_warns_of_no_spelling(run, files, model, audit, tmp_path):
    files.write("a.csv", [x | {"topic": x["topic"].upper()} for x in audit])
    files.write("b.csv", [audit[0] | {"topic": ""}, *audit[1:]])
    audits = f"--audit {tmp_path}/a.csv --audit {tmp_path}/b.csv"
    result = run(f"summarize {model} {tmp_path}/t.csv {audits} --report r.html")
    page = Path("r.html").read_text(encoding="utf-8")
    assert "those under “message”" in page
    assert "b.csv, line 2" in page and tmp_path.name not in page
    assert '"FRUIT"' in result.err and "FRUIT" not in page


def test_a_label_in_the_file_that_the_audit_contradicts_is_listed(run, files, model, audit):
    wrong = next(row["id"] for row in audit if row["topic"] != "fruit")
    files.write("t.csv", [x | {"topic": "fruit" * (x["id"] == wrong)} for x in files.read("t.csv")])
    (found,) = figures(run, f"{model} t.csv --audit a.csv")["disagreements"]
    assert list(found["labels"]) == ["t.csv", "a.csv"]


def test_two_groupings_are_both_used_and_add_up(run, files, model, audit):
    files.write("t.csv", [x | {"ward": "AB"[i % 2]} for i, x in enumerate(files.read("t.csv"))])
    found = figures(run, f"{model} t.csv --audit a.csv --by ward --by sent --report r.html")
    assert [x["by"] for x in found["breakdowns"]] == ["ward", "sent", "ward / sent"]
    assert len(found["groups"]) == 6
    for breakdown in found["breakdowns"]:
        counts = [x["counts"]["fruit"]["estimate"] for x in breakdown["groups"].values()]
        assert sum(counts) == found["counts"]["fruit"]["estimate"]


def test_non_answers_are_counted_apart_unless_the_user_labels_them(run, files, model, truth):
    rows, before = files.read("t.csv"), figures(run, f"{model} t.csv")
    empty = [rows[0] | {"id": f"e{i}", "message": x} for i, x in enumerate(["n/a", "."] * 30)]
    files.write("t.csv", rows + empty)
    found = figures(run, f"{model} t.csv")
    assert (found["rows"], found["non_answers"], found["counts"]) == (300, 60, before["counts"])
    assert "60 non-answers" in run(f"summarize {model} t.csv").out

    drawn = audit_rows(
        run, files, dict.fromkeys((x["id"] for x in empty), "") | truth, "a.csv", "t.csv"
    )
    assert figures(run, f"{model} t.csv --audit a.csv")["warnings"] == []
    labelled = sum(not row["topic"] for row in drawn)
    files.write("a.csv", [row | {"topic": row["topic"] or "tools"} for row in drawn])
    found = figures(run, f"{model} t.csv --audit a.csv")
    assert (found["known"], found["non_answers"]) == (labelled, 60 - labelled) and labelled

    files.write("t.csv", [*rows, empty[0] | {"topic": "tools"}, *empty[1:]])
    found = figures(run, f"{model} t.csv")
    assert (found["known"], found["non_answers"]) == (30, 30)


@pytest.mark.parametrize(
    ("change", "status", "message"),
    [
        (lambda i, row: row | {"topic": ""}, 2, "No row of a.csv has a label"),
        (lambda i, row: row | {"topic": row["topic"] * (i % 2)}, 0, "If they are the hard ones"),
        (lambda i, row: row | {"topic": row["topic"] * (i < 40)}, 0, "the audit is only smaller"),
        (lambda i, row: row | {"message": f"owl {i}"}, 2, "are not in t.csv"),
        (lambda i, row: row | {"message": row["message"] + "!" * (i == 3)}, 0, "a.csv, line 5"),
        (lambda i, row: row | {"topic": "spam"}, 2, "none of the model's categories"),
        (lambda i, row: row | {"topic": row["topic"] if i else "fish"}, 0, "'fish'"),
        (lambda i, row: row | {"prediction": "fruit"}, 0, "not a blind audit"),
    ],
)
def test_a_faulty_audit_is_refused_or_warned_of(run, files, model, audit, change, status, message):
    files.write("a.csv", [change(i, row) for i, row in enumerate(audit)])
    assert message in run(f"summarize {model} t.csv --audit a.csv", status).err


def test_an_unfilled_audit_is_told_its_own_label_column(run, files, model):
    files.write("t.csv", [{"message": text} for text in tiny.task(30, seed=5)[0]])
    run(f"sample t.csv --model {model} -o a.csv")
    assert 'Fill in the column "topic"' in run(f"summarize {model} t.csv --audit a.csv", 2).err


def test_dates_that_lost_their_format_are_pointed_out(run, files, model, truth):
    files.write("t.csv", [x | {"sent": 45658 + i} for i, x in enumerate(files.read("t.csv"))])
    assert "such as 45658. If they are dates" in run(f"summarize {model} t.csv --by sent", 2).err


def test_an_audit_that_is_not_random_is_warned_of_on_the_page_too(run, files, model, truth):
    files.write("a.csv", [x | {"topic": truth[x["id"]]} for x in files.read("t.csv")[:60]])
    assert "only part" in run(f"summarize {model} t.csv --audit a.csv --report r.html").err
    assert "do not look randomly drawn" in Path("r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target-accuracy 95", "such as 0.95"),
        ("--by nothing", "Choose one with --by"),
        ("--skip-quote n999", "No row has the id"),
        ("--report r.pdf", ".html or .xlsx"),
        ("--by id", "the limit is 200"),
        ("--audit a.csv --report a.csv", "is an input"),
    ],
)
def test_bad_options_are_named(run, model, audit, options, message):
    assert message in run(f"summarize {model} t.csv {options}", 2).err


@pytest.mark.slow
@pytest.mark.parametrize("task", ["multilabel", "regress"])
def test_label_sets_and_numbers_from_training_to_the_page(run, train, files, truth, task):
    def labelled(rows):
        if task == "regress":
            return [row | {"topic": len(row["message"])} for row in rows]
        return [x | {"topic": truth[x["id"]] + "|big" * ("big" in x["message"])} for x in rows]

    everything = labelled(files.read("t.csv"))
    files.write("seen.csv", labelled(run("sample t.csv -n 30 --seed 1").rows))
    assert "summarize --audit" in train(f"t.csv seen.csv -o m --task {task}").err
    assert "was trained on 30 of" in run("summarize m t.csv --audit seen.csv", 2).err

    files.write("a.csv", labelled(run("sample t.csv -n 120").rows))
    found = figures(run, "m t.csv --audit a.csv --by sent --report r.html")
    assert found["known"] >= 30 and list(found["groups"]) == ["2025-01", "2025-02", "2025-03"]
    if task == "regress":
        interval, true = found["mean"], sum(row["topic"] for row in everything) / 300
    else:
        interval, true = found["shares"]["big"], sum("|" in x["topic"] for x in everything) / 300
    assert interval["low"] < true < interval["high"]
    assert "prediction-powered inference" in Path("r.html").read_text(encoding="utf-8")
    files.write("a.csv", [x if i else x | {"topic": ""} for i, x in enumerate(files.read("a.csv"))])
    partly_blank = run("summarize m t.csv --audit a.csv --by sent")
    assert "too small to tell" in partly_blank.out
    for result in (partly_blank, run("sample t.csv --model m")):
        assert ('no label applies, type "none"' in result.err) == (task == "multilabel")
    files.write("t.csv", [x | {"message": f"{x['id']} ? ? ? ?"} for x in everything])
    assert "Something is new" in run("predict m t.csv --explain").err


def test_predict_explains_as_the_model_does(run, files, model):
    rows = files.write("t.csv", [*files.tickets("t.csv", 6, seed=3), {"id": "x", "message": ""}])
    *written, blank = run(f"predict {model} t.csv --explain").rows
    expected = load(model).explain([row["message"] for row in rows[:6]])
    assert [row["runner_up"] for row in written] == list(expected.runner_up)
    assert [row["key_words"] for row in written] == list(map(", ".join, expected.key_words))
    assert [json.loads(row["unfamiliar"]) for row in written] == list(expected.unfamiliar)
    assert blank["runner_up"] == blank["key_words"] == blank["unfamiliar"] == ""
