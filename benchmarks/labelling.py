"""Rounds of labelling, simulated: accuracy against labels spent, for `suggest` and random picks.

    python benchmarks/labelling.py DATA [--sets ...] [--draws N] [--labels N N ...]

DATA is as in fewshot.py. Both ways start from the names of the classes and a pool of the train
file. Each round picks rows of the pool, reveals their true labels, and trains again. The set
"intents" has 12 intents of Banking77, and 7% rows of the others, which are "none of these".
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from fewshot_data import draw_rows
from pools import OTHER, intents, mixed
from recorded import FOLDER, recipe_key, recorded
from speed_timing import print_table

from simplextune import Recipe, TextClassifier
from simplextune.app.workflow.picking import pick_for_model

POOL_ROWS, SCORED_ROWS, OFF_TOPIC_SHARE = 1000, 500, 0.07
WAYS = ("random", "suggest")


def pool_and_scored(data: Path, name: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    if name == "intents":
        rows = mixed(*intents(data, seed)[1:], OFF_TOPIC_SHARE, seed)
        return rows[SCORED_ROWS:][:POOL_ROWS], rows[:SCORED_ROWS]
    draw = draw_rows(data / name, 0, seed)
    return draw.pool[:POOL_ROWS], draw.test[:SCORED_ROWS]


def rounds(data: Path, name: str, way: str, seed: int, labels: list[int], backbone: str) -> list:
    pool, scored = pool_and_scored(data, name, seed)
    classes, train, found = sorted({*pool.label, *scored.label}), pool[:0], []
    model = TextClassifier(backbone, classes=classes, random_state=seed)
    model.set_params(other_label=OTHER if OTHER in classes else None)
    for count in (0, *labels):
        if picks := count - len(train):
            # The pool is shuffled, so its first rows are a random pick.
            indices = (
                pick_for_model(model, list(pool.text), picks) if way == "suggest" else range(picks)
            )
            train, pool = pd.concat([train, pool.iloc[indices]]), pool.drop(pool.index[indices])
        model.fit(list(train.text), list(train.label), unlabeled=list(pool.text))
        right = model.predict(scored.text) == scored.label
        scores = {"accuracy": right.mean(), "in scope": right[scored.label != OTHER].mean()}
        estimate = model.validation_score_ if count else None
        found.append({"way": way, "labels": count, "estimate": estimate} | scores)
    return found


def labels_saved(curves: pd.DataFrame) -> float:
    """The share of labels that the better way spares, at the other's last accuracy.

    It is negative where random picks are the better way. Accuracy is interpolated between rounds.
    """
    worse, better = curves.iloc[-1].sort_values().index
    needed = np.interp(curves[worse].iloc[-1], curves[better].cummax(), curves.index)
    return (1 - needed / curves.index[-1]) * (1 if better == "suggest" else -1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=["intents", "trec", "emotion"])
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--backbone", default=Recipe.auto().backbone)
    parser.add_argument("--labels", nargs="+", type=int, default=[30, 60, 120, 200])
    parser.add_argument("--records", type=Path, default=FOLDER / "labelling.jsonl")
    options = parser.parse_args()
    torch.set_num_threads(1)
    recipe = recipe_key(Recipe.auto(backbone=options.backbone))
    for name in options.sets:
        runs = []
        for seed in range(options.draws):
            for way in WAYS:
                key = {"set": name, "way": way, "draw": seed, "labels": options.labels}
                run = partial(
                    rounds, options.data, name, way, seed, options.labels, options.backbone
                )
                runs += recorded(options.records, key | {"recipe": recipe}, run)
        columns = ["accuracy", "estimate", *["in scope"] * (name == "intents")]
        means = pd.DataFrame(runs).pivot_table(columns, "labels", "way")
        header = ["Labels", *(f"{score}, {way}" for score, way in means.columns)]
        print_table(name, header, list((100 * means).round(1).itertuples()))
        print(f"\nLabels saved by suggest: {labels_saved(means['accuracy']):.0%}", flush=True)


if __name__ == "__main__":
    main()
