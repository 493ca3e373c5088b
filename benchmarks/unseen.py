"""How well uncertainty flags texts of classes that a model never saw, beside the top probability.

    python benchmarks/unseen.py DATA [--sets ...] [--draws N] [--split test|development]

DATA is as in fewshot.py. A third of a set's classes, chosen anew for each draw, is left out of
training. The table gives the area under the ROC curve for telling their texts from the others.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from fewshot_data import draw_rows
from fewshot_tables import over_draws
from sklearn.metrics import roc_auc_score
from speed_timing import print_table

from simplextune import Recipe, TextClassifier

SHOTS = {"trec": 8, "emotion": 8, "ag_news": 8, "banking77": 5}
COLUMNS = ("Uncertainty", "Top probability")


def run(folder: Path, seed: int, split: str, backbone: str) -> dict[str, float]:
    draw = draw_rows(folder, SHOTS[folder.name], seed)
    classes = np.random.default_rng(seed).permutation(np.unique(draw.train.label))
    left_out = classes[: len(classes) // 3]
    train, rows = draw.train[~draw.train.label.isin(left_out)], getattr(draw, split)
    model = TextClassifier(backbone, random_state=seed)
    found = model.fit(train.text, train.label).assess(rows.text)
    doubts = zip(COLUMNS, (found.uncertainty, -found.confidence), strict=True)
    return {name: roc_auc_score(rows.label.isin(left_out), doubt) for name, doubt in doubts}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SHOTS, default=list(SHOTS))
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--backbone", default=Recipe.auto().backbone)
    parser.add_argument("--split", choices=["test", "development"], default="test")
    options = parser.parse_args()
    runs = pd.DataFrame(
        {"set": name, "draw": seed}
        | run(options.data / name, seed, options.split, options.backbone)
        for name in options.sets
        for seed in range(options.draws)
    )
    groups = [*runs.groupby("set", sort=False), ("Mean", runs)]
    table = [[name, *(over_draws(each, column) for column in COLUMNS)] for name, each in groups]
    print_table(f"AUROC for unseen classes, {options.split} rows", ["Set", *COLUMNS], table)


if __name__ == "__main__":
    main()
