import json

import numpy as np
import pytest
from summaries import MadeUp

from simplextune.app.parsing.sentiments import SENTIMENTS
from simplextune.audit.figures import estimates_of
from simplextune.errors import InputError, collect_notices


def true_shares(made, rows):
    """By the keys of the JSON, counted with none of the code under test."""
    felt = [made.sentiments(row) for row in rows]
    return {
        "parent_shares": {
            parent: np.mean([parent in map(made.parents.get, x) for x in felt])
            for parent in made.parents.values()
        },
        "sentiment_shares": {y: np.mean([y in x.values() for x in felt]) for y in SENTIMENTS},
        "pairs": {y: np.mean([x.get("topic 00") == y for x in felt]) for y in SENTIMENTS},
    }


def with_pairs(figures):
    return figures | {"pairs": figures["category_sentiment_shares"]["topic 00"]}


def test_a_row_counts_once_in_a_parent_and_in_a_sentiment():
    made = MadeUp(200, 7)
    found = with_pairs(made.summary(range(200), sentiment=True).to_json())
    for key, shares in true_shares(made, range(200)).items():
        assert {x: y["estimate"] for x, y in found[key].items()} == pytest.approx(shares)
    members = [found["shares"][x]["estimate"] for x, y in made.parents.items() if y == "topic 0"]
    assert found["parent_shares"]["topic 0"]["high"] < sum(members) - 0.05


def test_a_row_that_was_given_only_a_parent_counts_in_it():
    made = MadeUp(40, 3, several=False)
    made.label = lambda row: "topic 0" if row < 30 else "topic 02"
    with collect_notices():
        assert made.summary(range(40)).to_json()["parent_counts"]["topic 0"]["estimate"] == 30


@pytest.mark.slow
@pytest.mark.parametrize("known", [0, 150])
def test_intervals_hold_for_parents_and_sentiments_in_the_file_and_in_groups(known):
    """The known rows have no sentiments, are all negative, and are outside the audit's draw."""
    made, held = MadeUp(450, 5), []
    made.columns["ward"], made.felt[:150] = ["A", "B", "C"] * 150, 1
    truth = [true_shares(made, x) for x in (range(450), *(range(x, 450, 3) for x in range(3)))]
    for _ in range(15):
        audited = [row for row in made.draw(450) if row >= known][:90]
        summary = made.summary(audited, ["ward"], sentiment=True, known=range(known))
        places = [(), *((0, name) for name in "ABC")]
        for place, true in zip(places, truth, strict=True):
            found = with_pairs(summary._figures_json(*place))
            for key, shares in true.items():
                held += [x["low"] <= shares[y] <= x["high"] for y, x in found[key].items()]
    assert np.mean(held) >= 0.94


@pytest.mark.parametrize("several", [True, False])
@pytest.mark.parametrize("audited", [0, 40])
def test_parents_and_sentiments_agree_with_their_categories(several, audited):
    made = MadeUp(300, 6, several=several)
    made.columns["ward"] = ["A", "B"] * 150
    summary = made.summary(made.draw(audited), ["ward"], sentiment=True)
    for place in [(), (0, "A")]:
        for kind in ("means", "counts"):
            own, pairs, parents = (
                estimates_of(getattr(level.figures(*place), kind))
                for level in (summary.categories, summary.category_sentiments, summary.parents)
            )
            assert pairs.reshape(6, 4).sum(axis=1) == pytest.approx(own) and pairs.min() >= 0
            assert own[:5:2].max() <= parents[0] <= own[:5:2].sum() + 1e-9
            assert several or parents[0] == pytest.approx(own[:5:2].sum())
    assert json.loads(json.dumps(summary.to_json()))["sentiment_is_guess"] == (not audited)


def test_a_guessed_sentiments_rows_match_its_share_among_many_rare_categories():
    whole = MadeUp(60, 40).summary(sentiment=True).sentiments.whole
    assert estimates_of(whole.counts) == pytest.approx(60 * estimates_of(whole.means), abs=3.5)


def test_an_audit_with_few_sentiments_leaves_them_a_guess():
    made = MadeUp(300, 4)
    audited = made.draw(80)
    with collect_notices():
        summary = made.summary(audited, sentiment=True, with_sentiment=audited[:30])
    assert summary.sentiments.whole.is_guess and not summary.whole.is_guess
    assert "50 lack a sentiment" in summary.doubts[0]


def test_the_planned_audit_gives_about_five_points_and_a_better_model_needs_less():
    needed = []
    for skill in (1, 4):
        made = MadeUp(2000, 4, several=False, skill=skill)
        needed.append(made.summary(made.draw(150)).audits[0].rows_needed)
        means = made.summary(made.draw(needed[-1])).whole.means
        assert 0.035 < max(x["high"] - x["low"] for x in means) / 2 < 0.056
    assert made.summary().audits[0].rows_needed >= needed[0] > 2 * needed[1]


def test_the_rows_behind_a_figure_are_its_rows():
    made = MadeUp(90, 5)
    made.columns["ward"] = ["A", "B", "C"] * 30
    rows = made.summary(range(90), ["ward"], sentiment=True).rows
    found = rows.behind(parent="topic 1", sentiment="negative", group=("ward", "B"))
    negative = (made.truth & (made.felt == 1))[:, [1, 3]].any(axis=1)
    assert sorted(found) == [row for row in range(1, 90, 3) if negative[row]] != []
    first = rows[found[0]]
    assert (first.id, first.groups) == (f"r{first.row}", {"ward": "B"})
    assert first.sentiments == made.sentiments(first.row)
    with pytest.raises(InputError, match="no group"):
        rows.behind(group=("ward", "D"))


def test_a_row_owns_up_to_what_the_model_guessed():
    rows = MadeUp(90, 3).summary(range(60), sentiment=True, known=[70]).rows
    assert [rows[x].unchecked for x in (0, 70, 80)] == ["", "sentiment unchecked", "unchecked"]


def test_quotes_are_typical_varied_and_whole_and_name_no_person():
    texts = [
        *(f"We waited four hours to be seen by a doctor{x}" for x in (".", "!", " today.", "?")),
        "The wait for the doctor was far too long for a child.",
        "Slow",
        "We waited four hours to be seen. " * 60,
    ]
    made = MadeUp(7, 2, several=False)
    made.relabel(range(7), 0)
    made.columns = {"NHS number": range(7), "text": texts}
    quotes = made.summary(range(7)).quotes
    first, second = quotes.of("topic 00")
    assert first.text in texts[:4] and (second.text, second.id) == (texts[4], "line 6")
    quotes.skipped.update(f"line {x}" for x in range(2, 7))
    assert [row.text for row in quotes.of("topic 00")] == ["Slow"]
    assert quotes.of("topic 01") == []
