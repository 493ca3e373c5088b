"""Awkward pools of unlabelled rows, "none of these", and the counts of multi-label predictions.

    python benchmarks/pools.py DATA [--cases ...] [--draws N] [--backbone NAME]

DATA is as in fewshot.py. Every score is on rows of a train file that the fit was not given, and
that are mixed as its pool is. Runs are appended to the records, and only missing ones are made.
"""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from recorded import FOLDER, recipe_key, recorded
from sklearn.metrics import precision_score, recall_score
from speed_timing import print_table

from simplextune import Recipe, TextClassifier

INTENTS, SHOTS, OTHER = 12, 4, "None of these"
COMMON_LABEL_SHARE = 0.035


def read(data: Path, name: str, seed: int) -> pd.DataFrame:
    rows = pd.read_csv(data / name / "train.csv", dtype=str, keep_default_na=False)
    return rows.sample(frac=1, random_state=seed)


def intents(data: Path, seed: int) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Labelled rows of some banking intents, their other rows, and the other intents' rows."""
    rows = read(data, "banking77", seed)
    chosen = rows.label.isin(rows.label.unique()[:INTENTS])
    labelled = rows[chosen].groupby("label").head(SHOTS)
    return labelled, rows[chosen].drop(labelled.index), rows[~chosen]


def other_domains(data: Path, seed: int) -> pd.DataFrame:
    sets = [read(data, name, seed)[:150] for name in ("trec", "cr", "emotion", "sst5")]
    return pd.concat(sets).sample(frac=1, random_state=seed)


def mixed(rows: pd.DataFrame, strays: pd.DataFrame, share: float, seed: int) -> pd.DataFrame:
    strays = strays[: round(len(rows) * share / (1 - share))].assign(label=OTHER)
    return pd.concat([rows, strays]).sample(frac=1, random_state=seed)


def halves(rows: pd.DataFrame) -> tuple[list[str], pd.DataFrame]:
    """A pool, and rows to score."""
    return list(rows.text[len(rows) // 2 :]), rows[: len(rows) // 2]


def awkward_pool(kind: str, data: Path, seed: int, new: Callable) -> dict[str, float]:
    labelled, rows, strays = intents(data, seed)
    rare = rows.label.isin(rows.label.unique()[: INTENTS // 2])
    rows = {
        "ten-to-one": pd.concat([rows[~rare], rows[rare][::10]]).sample(frac=1, random_state=seed),
        "absent-class": rows[rows.label != rows.label.iloc[0]],
        "off-topic": mixed(rows, strays, 0.2, seed),
    }[kind]
    pool, scored = halves(rows)
    scored = scored[scored.label != OTHER]
    models = {
        name: new().fit(labelled.text, labelled.label, unlabeled=unlabeled)
        for name, unlabeled in (("Accuracy without the pool", None), ("With it", pool))
    }
    return {name: model.score(scored.text, scored.label) for name, model in models.items()}


def none_of_these(
    near: bool, shots: int, examples: int, data: Path, seed: int, new: Callable
) -> dict[str, float]:
    labelled, rows, strays = intents(data, seed)
    strays = strays if near else other_domains(data, seed)
    pool, scored = halves(mixed(rows, strays[examples:], 0.1, seed))
    train = pd.concat(
        [labelled.groupby("label").head(shots), strays[:examples].assign(label=OTHER)]
    )
    model = new(classes=sorted(set(labelled.label)), other_label=OTHER)
    predicted = model.fit(list(train.text), list(train.label), unlabeled=pool).predict(scored.text)
    truth, found = scored.label == OTHER, predicted == OTHER
    return {
        "Off-topic rows found": recall_score(truth, found),
        "Precision": precision_score(truth, found, zero_division=0),
        "Accuracy on all rows": float(np.mean(predicted == scored.label)),
    }


def label_counts(data: Path, seed: int, new: Callable) -> dict[str, float]:
    rows = read(data, "go_emotions", seed)
    train, pool, scored = rows[:150], rows.text[150:1150], rows[1150:2150]
    model = new().fit(train.text, train.label.str.split("|"), unlabeled=pool)
    predicted = pd.Series(model.predict(scored.text)).str.join("|").str.get_dummies()
    truth = scored.label.str.get_dummies().reset_index(drop=True)
    predicted = predicted.reindex(columns=truth.columns, fill_value=0)
    common = truth.columns[truth.mean() >= COMMON_LABEL_SHARE]
    ratios = (predicted.sum() / truth.sum())[common]
    return {
        "Micro-F1": 2 * (predicted * truth).sum().sum() / (predicted + truth).sum().sum(),
        "Common labels counted within a quarter": ratios.between(0.75, 1.25).mean(),
        "Predicted neutral": predicted.neutral.mean(),
        "Truly neutral": truth.neutral.mean(),
    }


CASES = {
    **{kind: partial(awkward_pool, kind) for kind in ("ten-to-one", "absent-class", "off-topic")},
    "other-domains-names-alone": partial(none_of_these, False, 0, 0),
    "other-domains": partial(none_of_these, False, SHOTS, 0),
    "other-intents-names-alone": partial(none_of_these, True, 0, 0),
    "other-intents": partial(none_of_these, True, SHOTS, 0),
    "other-intents-8-examples": partial(none_of_these, True, SHOTS, 8),
    "label-counts": label_counts,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--backbone", default=Recipe.auto().backbone)
    parser.add_argument("--records", type=Path, default=FOLDER / "pools.jsonl")
    options = parser.parse_args()
    torch.set_num_threads(1)
    recipe = recipe_key(Recipe.auto(backbone=options.backbone))
    tables: dict[tuple[str, ...], list[dict]] = {}
    for draw, case in product(range(options.draws), options.cases):
        new = partial(TextClassifier, options.backbone, random_state=draw)
        run = partial(CASES[case], options.data, draw, new)
        scores = recorded(options.records, {"case": case, "draw": draw, "recipe": recipe}, run)
        tables.setdefault(tuple(scores), []).append({"Case": case} | scores)
    for columns, runs in tables.items():
        means = (100 * pd.DataFrame(runs).groupby("Case", sort=False).mean()).round(1)
        print_table(f"Means of {options.draws} draws", ["Case", *columns], list(means.itertuples()))


if __name__ == "__main__":
    main()
