"""The sentiment for each true category of a row, guessed with no labels.

A folder is a sheet as for accuracy.py, with a column `sentiment`. The model learns from the code
book and the unlabelled texts. The development split is the pool.
"""

from argparse import Namespace
from unittest import mock

import pandas as pd
from speed_timing import print_table

from accuracy_parts.protocol import Sheet
from simplextune import TextClassifier
from simplextune.app.workflow import sentiment_model


def fit(sheet: Sheet) -> TextClassifier:
    described = {name: x for name, x in sheet.categories.items() if x.get("description")}
    model = TextClassifier(
        classes=list(sheet.categories),
        multilabel=sheet.multilabel,
        label_descriptions={name: each["description"] for name, each in described.items()},
        label_examples={name: each.get("examples", []) for name, each in described.items()},
        random_state=0,
    )
    return model.fit([], [], unlabeled=list(sheet.rows.text))


def score(model: TextClassifier, rows: pd.DataFrame) -> list[str]:
    """A guess of neutral or mixed for a positive or a negative label counts as wrong."""
    labels = [cell.split("|") for cell in rows.label]
    guesses = sentiment_model.guess_sentiments(model, list(rows.text), labels)
    cases = pd.DataFrame({"truth": rows.sentiment.str.split("|")})
    cases["guess"] = [list(each.values()) for each in guesses]
    cases["both"] = [{"positive", "negative"} <= set(each) for each in cases.truth]
    cases = cases.explode(["truth", "guess"])
    right, takes_sides = cases.truth == cases.guess, cases.truth.isin(["positive", "negative"])
    parts = right[takes_sides], right[takes_sides & cases.both], right[~takes_sides]
    return [f"{part.mean():.1%} of {len(part)}" if len(part) else "" for part in parts]


def sentiment(options: Namespace) -> None:
    part, lines = "scored" if options.split == "test" else "pool", []
    for sheet in map(Sheet.read, options.data):
        model, rows = fit(sheet), sheet.rows[sheet.rows.part == part]
        lines.append([sheet.name, "by clause", *score(model, rows)])
        with mock.patch.object(sentiment_model, "clauses_of", lambda text: [text]):
            lines.append([sheet.name, "whole text", *score(model, rows)])
    columns = ["Positive or negative", "In rows that have both", "Neutral or mixed"]
    print_table("Sentiments that are right", ["Sheet", "Method", *columns], lines)
