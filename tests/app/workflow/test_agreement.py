"""Several coders: their agreement, their sheets, and what they settle."""

from itertools import permutations

import pytest
from stand_ins import OPTIONS, always, fill, info, labels

from simplextune.app.parsing.sheet import Sheet
from simplextune.app.workflow.agreement import measure_agreement
from simplextune.app.workflow.coders import hand_out, merge_sheets, settlement_form, take_back
from simplextune.errors import InputError
from simplextune.tasks import Classes, LabelSets, Numbers

pytestmark = pytest.mark.usefixtures("said")


def codings(*coders, read=str):
    return {
        str(name): {row: read(x) for row, x in enumerate(given) if x != "."}
        for name, given in enumerate(coders)
    }


def alpha(units, distance):
    """From the definition: one less the observed disagreement over the expected."""
    units = [unit for unit in units if len(unit) > 1]
    values = [value for unit in units for value in unit]
    within = sum(
        sum(distance(*x) for x in permutations(unit, 2)) / (len(unit) - 1) for unit in units
    )
    return 1 - within * (len(values) - 1) / sum(distance(*x) for x in permutations(values, 2))


def sheet_of(table):
    return Sheet.for_model(table, OPTIONS, info())


def test_alpha_follows_its_definition_where_coders_skip_rows():
    coders = "1232.14.3", "1132.24..", ".2331241."
    units = [[x for x in unit if x != "."] for unit in zip(*coders, strict=True)]
    found = measure_agreement(codings(*coders), Classes)
    assert (found.rows, found.disputed) == (6, [1, 3, 5])
    assert found.agreement == pytest.approx((3 + 3 / 3) / 6)
    assert found.alpha == pytest.approx(alpha(units, str.__ne__))
    assert found.categories["2"].rows == 3
    assert found.categories["2"].alpha == pytest.approx(
        alpha(units, lambda a, b: (a == "2") != (b == "2"))
    )
    assert measure_agreement(codings(*coders, read=float), Numbers).alpha == pytest.approx(
        alpha(units, lambda a, b: (int(a) - int(b)) ** 2)
    )


def test_several_labels_agree_in_any_order_and_count_when_they_overlap():
    def compare(last):
        given = codings(["ab", "", "c", "ab"], ["ba", "", "c", last], read=list)
        return measure_agreement(given, LabelSets)

    assert compare("a").agreement == compare("c").agreement == 0.75
    assert 1 > compare("a").alpha > compare("c").alpha
    assert compare("a").categories["a"].alpha == 1


def test_alpha_is_undefined_where_every_label_is_the_same():
    found = measure_agreement(codings("aa", "aa"), Classes)
    assert (found.agreement, found.alpha) == (1, None)


def test_model_is_compared_with_each_coder_and_leaves_their_score_alone():
    found = measure_agreement(codings("aabb", "abbb"), Classes, {0: "a", 1: "a", 2: "a", 9: "a"})
    assert (found.agreement, found.model.rows, found.model.agreement) == (0.75, 3, 0.5)


def test_rows_are_matched_by_text_and_copies_by_their_other_cells(read):
    first = read("id,text,topic\n1,same,a\n2,same,b\n3,u,a\n", "first.csv")
    second = read("id,text,topic\n4,v,a\n2,Same,b\n1,same,a\n", "second.csv")
    third = read("text,topic\nv,b\n", "third.csv")
    merged, given, felt = merge_sheets([*map(sheet_of, (first, second, third))])
    assert measure_agreement(given, Classes).rows == 3
    assert settlement_form(merged, given, felt).table.rows == [["4", "v", None, None, "a", "b"]]


def test_form_shows_no_label_or_guess_and_comes_back_to_its_rows(read):
    table = read("id,text,topic\n1,same,a\n2,same,\n3,u,\n")
    table, _ = fill(table.with_blank_columns(["other"]), always("a"), info(label=["other"]))
    sheet = sheet_of(fill(table, always("b"))[0])
    form = hand_out(sheet, [1, 0, 2])
    assert form.rows == [["2", "same", None], ["1", "same", None], ["3", "u", None]]
    assert take_back(form.with_columns({"topic": ["A", "b", None]}), sheet) == {1: "a", 0: "b"}
    with pytest.raises(InputError, match="from another file"):
        take_back(read("text,topic\nother,a\n"), sheet)
    with pytest.raises(InputError, match="has a person's label"):
        take_back(form, sheet)


def test_training_takes_what_is_settled_in_any_order_and_leaves_out_the_rest(read):
    first = read("text,topic\nu,a\nv,a\nw,a\nx,b\n", "first.csv")
    second = read("text,topic\nu,a\nv,b\nw,b\nx,b\n", "second.csv")
    settled = settlement_form(*merge_sheets([sheet_of(first), sheet_of(second)])).table
    settled = read(",".join(settled.columns) + "\nv,a,a,b\nw,,a,b\n", "settled.csv")
    for tables in permutations([first, second, settled]):
        assert labels(*tables) == {"u": "a", "v": "a", "x": "b"}
