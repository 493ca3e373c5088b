"""The default recipe on each kind and size of task, beside a linear map on frozen embeddings.

    python benchmarks/task_range.py DATA [--cases ...] [--draws N]

DATA holds tasks/ as in fewshot.py, with go_emotions, and glue/ as `simplextune bench` reads it.
Every score is on rows held out of a train file.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
import torch
from fewshot_data import DEVELOPMENT_ROWS, draw_rows
from fewshot_tables import over_draws
from speed_timing import print_table

from simplextune import Recipe, TextClassifier, TextRegressor
from simplextune.bench.glue_data import TASKS

GRADES = ("very negative", "negative", "neutral", "positive", "very positive")


@dataclass
class Case:
    train: pd.DataFrame
    scored: pd.DataFrame
    metric: str = "accuracy"
    arguments: dict = field(default_factory=dict)
    unlabeled: list[str] | None = None


def classes(data: Path, name: str, shots: int, seed: int) -> Case:
    draw = draw_rows(data / "tasks" / name, shots, seed)
    return Case(draw.train, draw.development)


def relabelled(case: Case, change: Callable, metric: str) -> Case:
    train, scored = (
        rows.assign(label=rows.label.map(change)) for rows in (case.train, case.scored)
    )
    return Case(train, scored, metric)


def label_sets(data: Path, seed: int) -> Case:
    return relabelled(classes(data, "go_emotions", 8, seed), lambda x: x.split("|"), "micro_f1")


def numbers(data: Path, seed: int) -> Case:
    return relabelled(classes(data, "sst5", 20, seed), GRADES.index, "spearman")


def pairs(data: Path, name: str, seed: int, align: bool = True) -> Case:
    rows = pd.read_parquet(data / "glue" / name / "train.parquet")
    rows["text"] = list(rows[list(TASKS[name].columns)].itertuples(index=False, name=None))
    scored = rows.sample(DEVELOPMENT_ROWS, random_state=0)
    train = rows.drop(scored.index).sample(100, random_state=seed)
    metric = "spearman" if TASKS[name].is_regression else "accuracy"
    return Case(train, scored, metric, {"recipe": Recipe.auto(align_pairs=align)})


def rare_class(data: Path, seed: int, weights: str | None) -> Case:
    case = classes(data, "cr", 100, seed)
    train = case.train.drop(case.train.index[case.train.label == "negative"][10:])
    return Case(train, case.scored, "macro_f1", {"class_weight": weights})


def among_unlabelled(data: Path, seed: int) -> Case:
    draw = draw_rows(data / "tasks" / "trec", 20, seed)
    others = draw.pool.text.sample(20_000, replace=True, random_state=seed)
    return Case(draw.train, draw.development, unlabeled=list(others))


CASES = {
    "label-sets": label_sets,
    "numbers": numbers,
    "qnli": lambda data, seed: pairs(data, "qnli", seed),
    "qnli-unaligned": lambda data, seed: pairs(data, "qnli", seed, align=False),
    "qqp": lambda data, seed: pairs(data, "qqp", seed),
    "qqp-unaligned": lambda data, seed: pairs(data, "qqp", seed, align=False),
    "stsb": lambda data, seed: pairs(data, "stsb", seed),
    "stsb-unaligned": lambda data, seed: pairs(data, "stsb", seed, align=False),
    "rare-class": lambda data, seed: rare_class(data, seed, None),
    "rare-class-balanced": lambda data, seed: rare_class(data, seed, "balanced"),
    "two-rows": lambda data, seed: classes(data, "trec", 2, seed),
    "labelled-only": lambda data, seed: classes(data, "trec", 20, seed),
    "among-unlabelled": among_unlabelled,
    "all-rows": lambda data, seed: classes(data, "banking77", 10_000, seed),
}


def run(case: Case, seed: int, backbone: str) -> dict[str, float]:
    kind = TextRegressor if case.metric == "spearman" else TextClassifier
    model = kind(backbone, random_state=seed, **case.arguments)
    start = time.process_time()
    model.fit(list(case.train.text), list(case.train.label), unlabeled=case.unlabeled)
    found = {"rows": len(case.train), "seconds": time.process_time() - start}
    X, y = list(case.scored.text), list(case.scored.label)
    scores = model.evaluate(X, y)
    found |= {
        "ours": scores[case.metric],
        "frozen": model.evaluate(X, y, baseline=True)[case.metric],
    }
    if kind is TextRegressor:
        found["expected"] = model.predict_uncertainty(X).mean()
        found["actual"] = scores["root_mean_squared_error"]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--backbone", default=Recipe.auto().backbone)
    options = parser.parse_args()
    torch.set_num_threads(1)
    table, errors = [], []
    for name in options.cases:
        # With all of the rows, there is only one draw to make.
        seeds = range(1 if name == "all-rows" else options.draws)
        cases = [CASES[name](options.data, seed) for seed in seeds]
        runs = pd.DataFrame(
            {"draw": seed} | run(cases[seed], seed, options.backbone) for seed in seeds
        )
        scores = [over_draws(runs, column) for column in ("ours", "frozen")]
        seconds = over_draws(runs, "seconds", 1)
        table.append([name, f"{runs.rows.mean():,.0f}", cases[0].metric, *scores, seconds])
        if "expected" in runs:
            errors.append([name, *(over_draws(runs, x, 1, 2) for x in ("expected", "actual"))])
    print_table("Tasks", ["Case", "Rows", "Metric", "Ours", "Frozen", "Fit, s"], table)
    if errors:
        print_table("A number's error", ["Case", "predict_uncertainty", "Root mean square"], errors)


if __name__ == "__main__":
    main()
