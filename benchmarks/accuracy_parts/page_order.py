"""What the page's order of rows gains over a random one, for a truthful user of real sheets.

The user starts from a sheet's code book, and labels rows of its pool. The page's head is refitted
after every ten, and scored on the rows that are never offered. The development split takes those
from the pool.
"""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from speed_timing import print_table

from accuracy_parts.protocol import Sheet, scores
from accuracy_parts.records import recorded
from simplextune.app.parsing.code_book import CodeBook
from simplextune.app.project import Project
from simplextune.app.project.ranking import pick_queue
from simplextune.app.project.snapshot import Snapshot
from simplextune.app.project.state import Label
from simplextune.errors import collect_notices
from simplextune.tasks import text_hash

COUNTS = (0, 50, 100, 140, 200)
LABELS_PER_REFIT = 10
# Each draw offers this share of the pool. The development split scores the rest of it.
OFFERED = {"test": 0.9, "development": 0.65}
LONGEST_MEAN_TEXT = 500


def open_project(sheet: Sheet, folder: Path) -> Project:
    """A project of the sheet's texts and code book, with every text embedded."""
    if not (path := folder / f"{sheet.name}.csv").exists():
        sheet.rows[["text"]].to_csv(path, index=False)
    with Project(path) as project:
        if not project.snapshot.state.is_started:
            project.choose_columns(["text"], "label", sheet.multilabel)
            project.start(CodeBook.from_json(sheet.categories), sheet.other)
        project.learner.catch_up()
    return project


def simulate(
    sheet: Sheet, opened: Callable[[], Project], order: str, draw: int, split: str
) -> dict[str, float]:
    """The macro-F1 at each of `COUNTS`."""
    snapshot, encoder = opened().snapshot, opened().learner.frozen
    rows, ids = snapshot.rows, {each.name: id for id, each in snapshot.categories.items()}
    table = sheet.rows.assign(place=[rows.indices.get(text_hash(x)) for x in sheet.rows.text])
    table = table.dropna(subset="place").drop_duplicates("place").astype({"place": int})
    pool = replace(sheet, rows=table).pool(draw + 1)
    offered, scored = pool[: (size := int(OFFERED[split] * len(pool)))], pool[size:]
    if split == "test":
        scored = table[table.part == "scored"]
    truth = dict(zip(offered.place, offered.label, strict=True))
    is_offered = np.isin(np.arange(len(rows)), offered.place)
    columns = [list(ids).index(name) for name in sheet.categories]
    labels, found = {}, {}
    for count in range(0, COUNTS[-1] + 1, LABELS_PER_REFIT):
        now = Snapshot(replace(snapshot.state, labels=dict(labels)), rows)
        head = encoder.fit_head(now, now.training) if order == "page" or count in COUNTS else None
        if count in COUNTS:
            guessed = head.guess(scored.place.to_numpy()).marks[:, columns]
            true = sheet.matrix(sheet.labels(scored.label))
            found[str(count)] = scores(true, guessed)["macro_f1"]
        picks = list(truth)[count:]
        if order == "page":
            picks = pick_queue(now, encoder, is_offered, head)
        for index in picks[:LABELS_PER_REFIT]:
            given = sorted(ids[name] for name in truth[index].split("|") if name)
            labels[rows.keys[index]] = Label(given, rows.texts[index], len(labels))
    return found


def page_order(options: Namespace) -> None:
    options.cache.mkdir(parents=True, exist_ok=True)
    records, path = [], options.records / "page_order.jsonl"
    for name in options.sheets or sorted(path.name for path in options.data.iterdir()):
        sheet = Sheet.read(options.data / name)
        if not options.sheets and sheet.rows.text.str.len().mean() > LONGEST_MEAN_TEXT:
            continue
        opened = cache(partial(open_project, sheet, options.cache))
        for order in ("random", "page"):
            for draw in range(options.draws):
                key = {"sheet": name, "order": order, "draw": draw, "split": options.split}
                run = partial(simulate, sheet, opened, order, draw, options.split)
                with collect_notices():
                    records.append(recorded(path, key, None if options.tables else run))
    runs, counts = pd.DataFrame(filter(None, records)), list(map(str, COUNTS))
    runs = pd.concat([runs, runs.assign(sheet="Mean")])
    means = 100 * runs.groupby(["sheet", "order"], sort=False)[counts].mean()
    lines = [[*key, *(f"{x:.1f}" for x in each)] for key, each in means.iterrows()]
    print_table("Macro-F1, by the number of labels", ["Sheet", "Order", *counts], lines)
