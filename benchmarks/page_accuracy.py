"""A truthful user of `simplextune label`, simulated: accuracy against the number of decisions.

    python benchmarks/page_accuracy.py DATA [--sets ...] [--draws N] [--train-at N ...]

DATA is as in fewshot.py. A project starts from the names of the classes and 1,200 rows of a train
file. 400 of them are drawn for an audit, so they are never offered or labelled, and every score is
on those. The user labels one row at a time, in the page's order or in a random one. The set
"intents" has 12 intents of Banking77, and 7% rows of the others, which are "none of these".
"""

import argparse
import shutil
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from pools import OTHER, intents, mixed, read
from recorded import FOLDER, recipe_key, recorded
from speed_timing import print_table

from simplextune import Recipe
from simplextune.app.project import Project, store
from simplextune.errors import collect_notices

FILE_ROWS, SCORED_ROWS, OFF_TOPIC_SHARE = 1200, 400, 0.07


def file_rows(data: Path, name: str, seed: int) -> pd.DataFrame:
    if name == "intents":
        return mixed(*intents(data, seed)[1:], OFF_TOPIC_SHARE, seed)[:FILE_ROWS]
    return read(data, name, seed)[:FILE_ROWS]


class User:
    """Knows each text's true class, and gives it for the next row of an order."""

    def __init__(self, project: Project, labels: pd.Series, seed: int) -> None:
        project.start(dict.fromkeys(sorted(set(labels)), ""), OTHER if OTHER in {*labels} else None)
        project.draw_audit(SCORED_ROWS, seed)
        snapshot = project.snapshot
        self.project, self.scored = project, list(snapshot.audited)
        self.truth = labels.to_numpy(object)[snapshot.rows.first_row]
        self.ids = {each.name: id for id, each in snapshot.categories.items()}
        self.shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(snapshot.is_open))

    def label_until(self, count: int, order: str) -> None:
        project, rows = self.project, self.project.snapshot.rows
        while (done := len(project.snapshot.labels)) < count:
            if order == "page":
                indices = [rows.indices[project.browse.next_row().key]]
            else:
                indices = self.shuffled[done:count]
            project.label({rows.keys[index]: [self.ids[self.truth[index]]] for index in indices})

    def head_accuracy(self) -> float:
        ranking = self.project.learner.ranking
        best = ranking.encoder.scores(ranking.head, self.scored).argmax(axis=1)
        guesses = np.array(ranking.head.task.labels)[best]
        return float(np.mean(guesses == [self.ids[name] for name in self.truth[self.scored]]))

    def trained_accuracy(self) -> float:
        self.project.train()
        texts = [self.project.snapshot.rows.texts[index] for index in self.scored]
        predictions = self.project.learner.trained.assess(texts).predictions
        return float(np.mean(predictions == self.truth[self.scored]))


def simulate(options: argparse.Namespace, name: str, seed: int) -> list[dict]:
    rows, found = file_rows(options.data, name, seed), []
    # The page's order is run with the head alone, and then with trainings, which change its queue.
    runs = [("page", []), ("random", options.train_at)]
    runs += [("page", options.train_at)] if options.train_at else []
    with tempfile.TemporaryDirectory() as folder, collect_notices():
        rows[["text"]].to_csv(path := Path(folder, "rows.csv"), index=False)
        for run, (order, train_at) in enumerate(runs):
            with Project(path, Path(folder, str(run)), backbone=options.backbone) as project:
                if run:
                    shutil.copy(Path(folder, "0", store.EMBEDDINGS_FILE), project.folder)
                user, has_head_scores = User(project, rows.label, seed), run < 2
                for count in sorted({*options.decisions, *train_at}):
                    user.label_until(count, order)
                    scores = {"decisions": count}
                    if has_head_scores:
                        scores[f"Head, {order}"] = user.head_accuracy()
                    if run == 0:
                        scores["Movement"] = project.learner.ranking.movement
                    if count in train_at:
                        scores[f"Trained, {order}"] = user.trained_accuracy()
                    found.append(scores)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=["intents", "trec", "emotion"])
    parser.add_argument("--draws", type=int, default=1)
    parser.add_argument("--backbone", default=Recipe.auto().backbone)
    parser.add_argument("--decisions", nargs="+", type=int, default=[0, 25, 50, 100, 200])
    parser.add_argument("--train-at", nargs="*", type=int, default=[], help="also train here")
    parser.add_argument("--records", type=Path, default=FOLDER / "page_accuracy.jsonl")
    options = parser.parse_args()
    torch.set_num_threads(1)
    settings = {
        "decisions": options.decisions,
        "train_at": options.train_at,
        "recipe": recipe_key(Recipe.auto(backbone=options.backbone)),
    }
    runs: dict[str, list[dict]] = {name: [] for name in options.sets}
    for seed, name in product(range(options.draws), options.sets):
        key = {"set": name, "draw": seed} | settings
        runs[name] += recorded(options.records, key, partial(simulate, options, name, seed))
    for name, found in runs.items():
        means = 100 * pd.DataFrame(found).groupby("decisions").mean().sort_index(axis=1)
        cells = means.round(1).astype(object).where(means.notna(), "")
        print_table(name, ["Decisions", *means.columns], list(cells.itertuples()))


if __name__ == "__main__":
    main()
