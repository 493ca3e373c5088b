from pathlib import Path

import pytest

from simplextune.app.parsing.columns import (
    answer_columns,
    choose_columns,
    choose_text_columns,
    model_inputs,
    texts,
)
from simplextune.app.parsing.options import DataOptions
from simplextune.app.parsing.selection import text_columns
from simplextune.app.tables import read_table
from simplextune.errors import InputError

EXAMPLES = Path(__file__).parents[3] / "examples"


def test_example_files_need_no_flags():
    assert choose_columns(read_table(EXAMPLES / "tickets.csv")) == (["message"], ["topic"])
    assert choose_text_columns(read_table(EXAMPLES / "new_tickets.csv")) == ["message"]


def test_unusual_names_are_chosen_by_what_the_columns_hold(read):
    rows = [f"{i},u{i}@example.com,The answer is number {i},{'ab'[i % 2]},a" for i in range(8)]
    table = read("\n".join(["Ticket ID,Mail,Q3,Team,prediction", *rows]))
    assert choose_columns(table) == (["Q3"], ["Team"])


def test_names_match_whatever_their_case_and_spacing(read):
    table = read("Ticket Text , Main_Topic\nhello,a\n")
    assert choose_columns(table, ["ticket_text"], ["MAIN TOPIC"]) == (
        ["Ticket Text"],
        ["Main_Topic"],
    )


def test_missing_column_lists_the_others(read):
    with pytest.raises(InputError) as error:
        choose_columns(read("id,message,topic\n1,hello,a\n"), label=["Category"])
    assert str(error.value) == (
        't.csv has no column "Category". Its columns are: id, message, topic. '
        "Choose one with --label."
    )


def test_two_candidates_are_not_guessed_between(read):
    with pytest.raises(InputError, match=r'"topic" or "sentiment".*--label'):
        choose_columns(read("text,topic,sentiment\nhello,a,b\n"))
    with pytest.raises(InputError, match=r'"first" or "second".*--text'):
        choose_columns(read("first,second,label\nA cat sat down,A dog stood up,b\n"))


@pytest.mark.parametrize(("yes", "no"), [("1", "0"), ("x", ""), ("Yes", "no")])
def test_zero_one_columns_are_all_taken(read, yes, no):
    rows = [f"{i},text {i},{(yes, no)[i % 2]},{(no, yes)[i % 2]}" for i in range(6)]
    table = read("\n".join(["id,text,price,speed", *rows]))
    assert choose_columns(table) == (["text"], ["price", "speed"])


def test_zero_one_columns_are_not_preferred_to_a_column_of_labels(read):
    rows = [f"text {i},{i % 2},{i // 3},{('a|b', 'c')[i % 2]}" for i in range(6)]
    with pytest.raises(InputError, match="no obvious label column"):
        choose_columns(read("\n".join(["text,paid,member,Q4", *rows])))


def test_empty_text_column_is_named_as_such(read):
    with pytest.raises(InputError, match=r'column "message" of t.csv is empty'):
        choose_columns(read("id,message,topic\n1,,a\n2,,b\n"))


def test_label_cannot_be_the_text(read):
    with pytest.raises(InputError, match="both the text and the label"):
        text_columns(read("text,label\na,b\n"), DataOptions(["text"], label=["TEXT"]))


def test_columns_are_joined_and_paired_with_blanks_allowed(read):
    table = read("id,subject,body\n1,Hi,there\n2,,alone\n3, ,\n")
    assert texts(table, ["subject", "body"]) == ["Hi\nthere", "alone", ""]
    assert model_inputs(table, ["subject"], "body") == [("Hi", "there"), None, None]


@pytest.mark.parametrize("full", ["Rating", "Region"])
def test_full_column_is_not_preferred_to_one_that_is_being_labelled(read, full):
    codes = [*"aabbcdef", *[""] * 12]
    rows = [f"{i},{i % 5},answer {i},{code}" for i, code in enumerate(codes)]
    with pytest.raises(InputError, match=f'It could be "{full}" or "Code"'):
        choose_columns(read("\n".join([f"Respondent,{full},Comment,Code", *rows])))


def test_language_models_column_is_neither_the_label_nor_the_text(read):
    rows = [f"note {i},Charges and refunds {i % 2}" for i in range(6)]
    table = read("\n".join(["Q1,llm_label", *rows]))
    assert choose_text_columns(table) == ["Q1"]
    with pytest.raises(InputError, match="no obvious label column"):
        choose_columns(table)


def test_failed_formula_is_no_text(read):
    assert texts(read("text\n#REF!\n#1 fan\n"), ["text"]) == ["", "#1 fan"]


def test_a_second_questions_predictions_are_known_as_added(read):
    added = {"Q2_label_as_filled", "Q2_label_prediction", "Q2_label_key_words"}
    table = read(",".join(["Q2", "Q2_label", "Q2_label_notes", *sorted(added)]) + "\n")
    assert answer_columns(table) == added
