"""Academic sets: the same number of labelled rows for each class, scored on a test file."""

from argparse import Namespace
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from speed_timing import print_table

from accuracy_parts.protocol import scores
from accuracy_parts.records import recorded

MEANS = {
    "micro_f1": "Mean",
    "macro_f1": "Macro-F1",
    "overconfidence": "Confidence minus accuracy",
    "score_bias": "Score minus accuracy",
}
DEVELOPMENT_ROWS = 500
TEST_ROWS = 1000


@dataclass
class Draw:
    """Rows to learn from, rows held out of the train file, and rows of the test file."""

    train: pd.DataFrame
    development: pd.DataFrame
    test: pd.DataFrame
    pool: pd.DataFrame  # the rest of the train file


def draw_rows(folder: Path, shots: int, seed: int) -> Draw:
    """Draw `shots` rows a class from a folder with train.csv and test.csv (text, label)."""
    train, test = (
        pd.read_csv(folder / f"{name}.csv", dtype=str, keep_default_na=False)
        for name in ("train", "test")
    )
    development = train.sample(DEVELOPMENT_ROWS, random_state=0)
    rest = train.drop(development.index).sample(frac=1, random_state=seed)
    # A row with several labels, joined by "|", counts for each of them.
    labels = rest.label.str.split("|").explode()
    chosen = labels.groupby(labels).head(shots).index.unique()
    test = test.sample(min(TEST_ROWS, len(test)), random_state=0)
    return Draw(rest.loc[chosen], development, test, rest.drop(chosen))


def academic(options: Namespace) -> None:
    records = []
    for name, draw, shots, pool, method in product(
        options.sets, range(options.draws), options.shots, options.pools, options.methods
    ):
        if shots or pool:
            key = {"set": name, "method": method, "shots": shots, "pool": pool, "draw": draw}
            make = partial(run, options.data / name, method, shots, pool, draw, options.split)
            path, key = options.records / "academic.jsonl", key | {"split": options.split}
            records.append(recorded(path, key, None if options.tables else make))
    runs, rows = pd.DataFrame(filter(None, records)), []
    for given, some in runs.groupby(["shots", "pool", "method"]):
        means = 100 * some.groupby("set").mean(numeric_only=True).reindex(options.sets)
        overall = [means.mean().get(each, np.nan) for each in MEANS]
        rows.append([*given, *(f"{x:.1f}" for x in [*means.micro_f1, *overall]), len(some)])
    header = ["Rows a class", "Pool", "Method", *options.sets, *MEANS.values(), "Runs"]
    print_table("Accuracy", header, rows)


def run(folder: Path, method: str, shots: int, pool: int, seed: int, split: str) -> dict:
    from accuracy_parts import ours
    from simplextune import TextClassifier

    draw = draw_rows(folder, shots or 8, seed)
    train, scored = draw.train if shots else draw.train[:0], getattr(draw, split)
    classes = sorted(set(draw.train.label))
    model = TextClassifier(recipe=ours.recipe_of(method), classes=classes, random_state=seed)
    ours.remembered(folder.name, list(scored.text)).fit(
        model, list(train.text), list(train.label), unlabeled=list(draw.pool.text[:pool])
    )
    found = model.assess(list(scored.text), baseline="baseline" in method.split("+"))
    truth, predicted = (np.array(x)[:, None] == classes for x in (scored.label, found.predictions))
    return scores(truth * 1, predicted * 1) | ours.honesty(model, found, truth * 1, predicted * 1)
