"""Rounds of labelling, simulated: how many labels `suggest` saves against random picks.

    python benchmarks/labelling.py DATA [--sets ...] [--draws N] [--rounds N] [--picks N]

DATA is as in fewshot.py. Both ways start from the same few rows a class. Each round trains, picks
from a pool of the train file, and reveals the picks' true labels.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from fewshot_data import Draw, draw_rows
from speed_timing import print_table

from simplextune import Recipe, TextClassifier
from simplextune.estimators.suggesting import suggest

FIRST_SHOTS, POOL_ROWS = 4, 1000
WAYS = ("random", "suggest")


def rounds_of(draw: Draw, seed: int, rounds: int, picks: int, backbone: str) -> Iterator[dict]:
    def fit(rows: pd.DataFrame) -> tuple[TextClassifier, dict]:
        model = TextClassifier(backbone, random_state=seed).fit(rows.text, rows.label)
        right = model.score(draw.test.text, draw.test.label)
        return model, {"labels": len(rows), "accuracy": right, "estimate": model.validation_score_}

    start = fit(draw.train)
    for way in WAYS:
        train, pool, (model, found) = draw.train, draw.pool[:POOL_ROWS], start
        yield {"way": way} | found
        for _ in range(rounds):
            # The pool is shuffled, so its first rows are a random pick.
            places = suggest(model, list(pool.text), picks) if way == "suggest" else range(picks)
            chosen = pool.iloc[places]
            train, pool = pd.concat([train, chosen]), pool.drop(chosen.index)
            model, found = fit(train)
            yield {"way": way} | found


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
    parser.add_argument("--sets", nargs="+", default=["trec", "cr", "emotion"])
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--backbone", default=Recipe.auto().backbone)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--picks", type=int, default=30)
    options = parser.parse_args()
    for name in options.sets:
        draws = [draw_rows(options.data / name, FIRST_SHOTS, seed) for seed in range(options.draws)]
        runs = pd.DataFrame(
            found
            for seed, draw in enumerate(draws)
            for found in rounds_of(draw, seed, options.rounds, options.picks, options.backbone)
        )
        means = runs.pivot_table(["accuracy", "estimate"], "labels", "way")
        header = ["Labels", *(f"{score}, {way}" for score, way in means.columns)]
        print_table(name, header, list((100 * means).round(1).itertuples()))
        print(f"\nLabels saved by suggest: {labels_saved(means['accuracy']):.0%}", flush=True)


if __name__ == "__main__":
    main()
