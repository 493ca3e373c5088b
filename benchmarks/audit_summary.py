"""The whole of a summary but the model: whether its intervals hold, and how long it takes.

    python benchmarks/audit_summary.py coverage DATA [--repeats N]
    python benchmarks/audit_summary.py speed    DATA

DATA holds sheets/<name>/sheet.csv and about.json. The model is a linear one on TF-IDF, from 100
labels. It takes every sentiment for more positive than it is, and is useless in one group.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from audit import Labelled, holds

from simplextune.app.parsing.code_book import Category, CodeBook
from simplextune.app.parsing.model_info import Columns
from simplextune.app.parsing.non_answers import is_bare_no, is_non_answer
from simplextune.app.parsing.sentiments import SENTIMENTS
from simplextune.app.parsing.sheet import Sheet
from simplextune.app.report.summary_report import render_summary
from simplextune.app.report.summary_workbook import save_workbook
from simplextune.app.tables.table import FileInfo, Table
from simplextune.app.workflow.audits import Audit
from simplextune.app.workflow.summarizing import summarize_assessment
from simplextune.app.workflow.summary_data import SummaryData
from simplextune.tasks import Assessment, LabelSets

ROWS, GROUPS = 900, 3
AUDITS = [[50], [150], [100, 30, 30]]  # of one file, or of each group as a file of its own


class Answered:
    """A sheet's rows, with their true sentiments by category and a model's answers."""

    def __init__(self, data: Path, name: str) -> None:
        file, folder = Labelled.read(data, name), data / "sheets" / name
        rows = pd.read_csv(folder / "sheet.csv", keep_default_na=False).sample(
            frac=1, random_state=0
        )
        about = json.loads((folder / "about.json").read_text(encoding="utf-8"))["categories"]
        self.labels, self.texts = list(rows.label.str.get_dummies("|")), file.texts
        # The truth is of every row, so none may be left out as a non-answer.
        self.texts = [
            f"Comment: {x}" if is_non_answer(x) or is_bare_no(x) else x for x in self.texts
        ]
        self.parents = {x: about[x].get("parent", "") for x in self.labels}
        self.felt = [
            dict(zip(label.split("|") if label else [], felt.split("|"), strict=False))
            for label, felt in zip(rows.label, rows.get("sentiment", rows.label), strict=True)
        ]
        self.scores = file.scores(np.arange(ROWS, ROWS + 100))

    def summary(self, files: list, columns: dict, audited: np.ndarray, sentiment: bool):
        """`files` has the rows of each file, `columns` their groups, and `audited` is a mask."""
        book = CodeBook.of(Category(x, parent=self.parents[x]) for x in self.labels)
        names, pairs = ["id", "text", *columns], []
        for number, rows in enumerate(files):
            cells = [
                [str(x), self.texts[x % len(self.texts)], *(each[x] for each in columns.values())]
                for x in rows.tolist()
            ]
            table = Table(FileInfo(str(number)), names, names, cells, list(range(len(cells))))
            drawn = np.flatnonzero(audited[rows]).tolist()
            felt = {x: self.felt[rows[x] % len(self.texts)] for x in drawn}
            audit = Audit({x: {"audit": list(y)} for x, y in felt.items()}, from_files=True)
            audit.sentiment_answers = {x: {"audit": y} for x, y in felt.items()}
            pairs.append((table, audit))
        self.started = time.process_time()
        layout = Columns(text=["text"], label=["label"])
        sheets = [(Sheet.parse(table, layout, LabelSets, book), x) for table, x in pairs]
        data = SummaryData.of(sheets, list(columns), sentiment=sentiment)
        paused = time.process_time()
        scores = self.scores[[files[x][y] % len(self.texts) for x, y in data.places.tolist()]]
        predictions = [[self.labels[x] for x in row.nonzero()[0]] for row in scores > 0.5]
        found = Assessment(predictions, scores, scores.max(axis=1), *np.zeros((3, len(scores))))
        guesses = np.tile(np.float32([0.7, 0.1, 0.1, 0.1]), (*scores.shape, 1))
        self.started += time.process_time() - paused
        task = LabelSets(labels=self.labels)
        return summarize_assessment(task, found, data, guesses if sentiment else None)

    def truth(self, kind: str, names: list) -> np.ndarray:
        keys = {
            "Parents": lambda felt: {self.parents[x] for x in felt},
            "Sentiments": dict.values,
            "Categories by sentiment": dict.items,
        }[kind]
        return np.array([[name in own for name in names] for own in map(keys, self.felt[:ROWS])])


def coverage(options: argparse.Namespace) -> pd.DataFrame:
    """How often the intervals hold the truth."""
    random, results, group = np.random.default_rng(0), [], np.arange(ROWS) % GROUPS
    for name, sentiment in (("nhs_multi", False), ("restaurant_aspects", True)):
        file, truth = Answered(options.data, name), {}
        file.scores[:ROWS:GROUPS] = random.permutation(file.scores[:ROWS:GROUPS])
        for sizes in AUDITS * options.repeats:
            files = [np.arange(first, ROWS, len(sizes)) for first in range(len(sizes))]
            drawn = [random.permutation(x)[:size] for x, size in zip(files, sizes, strict=True)]
            audited = np.isin(np.arange(ROWS), np.concatenate(drawn))
            summary = file.summary(files, {"group": list(map(str, group))}, audited, sentiment)
            levels = {
                "Parents": summary.parents,
                "Sentiments": summary.sentiments,
                "Categories by sentiment": summary.category_sentiments,
            }
            for kind, level in levels.items():
                if level is None:
                    continue
                if kind not in truth:
                    truth[kind] = file.truth(kind, level.names)
                seen, groups = truth[kind].any(axis=0), level.breakdowns[0].groups
                parts = [
                    (level.whole, group >= 0),
                    *((y, group == int(x)) for x, y in groups.items()),
                ]
                held = [holds(x.means, truth[kind][y].mean(axis=0))[seen].mean() for x, y in parts]
                key = {"Shares of": kind, "Audited rows": " + ".join(map(str, sizes))}
                results.append(key | {"The file": held[0], "Groups": np.mean(held[1:])})
    return pd.DataFrame(results).groupby(["Shares of", "Audited rows"]).mean().map("{:.1%}".format)


def speed(options: argparse.Namespace) -> pd.DataFrame:
    """CPU-seconds for 100,000 rows, 50 categories under 9 parents, 200 groups and 1,000 audited."""
    file, random, results = Answered(options.data, "nhs_multi"), np.random.default_rng(0), {}
    more = [f"More {x}" for x in range(50 - len(file.labels))]
    file.labels, file.parents = file.labels + more, file.parents | dict.fromkeys(more, "General")
    file.scores = np.c_[file.scores, file.scores[:, : len(more)]]
    file.felt = [{x: random.choice(SENTIMENTS) for x in each} for each in file.felt]
    rows, audited = np.arange(100_000), random.permutation(100_000) < 1000
    columns = {"ward": [f"Ward {x}" for x in random.integers(200, size=len(rows))]}
    for sentiment in (False, True):
        summary = file.summary([rows], columns, audited, sentiment)
        summary.to_json()
        times = [file.started, time.process_time()]
        render_summary(summary, "", 0)
        times.append(time.process_time())
        with tempfile.TemporaryDirectory() as folder:
            save_workbook(Path(folder, "report.xlsx"), summary, "", 0)
        results["With sentiment" if sentiment else "Plain"] = np.diff([*times, time.process_time()])
    return pd.DataFrame(results, ["The summary", "The page", "The workbook"]).round(1)


def main() -> None:
    parts = {"coverage": coverage, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path)
    parser.add_argument("--repeats", type=int, default=100)
    options = parser.parse_args()
    print(parts[options.part](options).to_string())


if __name__ == "__main__":
    main()
