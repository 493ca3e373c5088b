"""The whole of a summary but the model: whether its intervals hold, and how long it takes.

    python benchmarks/audit.py coverage DATA [--repeats N]
    python benchmarks/audit.py speed    DATA

DATA holds sheets/<name>/sheet.csv and about.json. The promises are for any model, so this one is
linear on TF-IDF, from 100 labels. It takes every sentiment for more positive than it is.
"""

import argparse
import json
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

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
from simplextune.app.workflow.summary import FileSummary
from simplextune.app.workflow.summary_data import SummaryData
from simplextune.tasks import Assessment, Classes, LabelSets

SHEETS = ["nhs_themes", "nhs_multi", "restaurant_aspects"]
ROWS, GROUPS, COMMON = 900, 3, 0.1
AUDITS = [[50], [150], [100, 30, 30]]  # of one file, or of each group as a file of its own


class Answered:
    """A sheet's rows, with their true categories and sentiments, and a model's probabilities."""

    def __init__(self, folder: Path) -> None:
        rows = pd.read_csv(folder / "sheet.csv", keep_default_na=False)
        rows = rows.sample(frac=1, random_state=0)
        about = json.loads((folder / "about.json").read_text(encoding="utf-8"))
        truth = rows.label.str.get_dummies("|")
        self.kind = LabelSets if about["multi_label"] else Classes
        self.has_sentiment = "sentiment" in rows
        self.parents = {x: about["categories"][x].get("parent", "") for x in truth}
        # The truth is of every row, so none may be left out as a non-answer.
        self.texts = [f"Said: {x}" if is_non_answer(x) or is_bare_no(x) else x for x in rows.text]
        self.felt = [
            dict(zip(label.split("|") if label else [], felt.split("|"), strict=False))
            for label, felt in zip(rows.label, rows.get("sentiment", rows.label), strict=True)
        ]
        words = TfidfVectorizer(sublinear_tf=True).fit_transform(rows.text)
        head = OneVsRestClassifier(LogisticRegression(C=30, solver="liblinear"))
        with warnings.catch_warnings(action="ignore"):  # A rare category may have no row.
            self.scores = head.fit(words[ROWS:], truth[ROWS:]).predict_proba(words)
        if self.kind is Classes:
            self.scores /= self.scores.sum(axis=1, keepdims=True)

    def label(self, names: list[str]) -> str | list[str]:
        return names[0] if self.kind is Classes else names

    def summary(
        self, files: list[np.ndarray], group: np.ndarray, audited: np.ndarray
    ) -> FileSummary:
        """`files` has the rows of each, which may repeat the texts. `audited` is a mask."""
        book = CodeBook.of(Category(x, parent=y) for x, y in self.parents.items())
        labels, names, tables, size = (
            list(self.parents),
            ["id", "text", "group"],
            [],
            len(self.felt),
        )
        for number, rows in enumerate(files):
            cells = [[str(x), self.texts[x % size], str(group[x])] for x in rows.tolist()]
            felt = {x: self.felt[rows[x] % size] for x in np.flatnonzero(audited[rows]).tolist()}
            audit = Audit({x: {"audit": self.label([*y])} for x, y in felt.items()}, True)
            audit.sentiment_answers = {x: {"audit": y} for x, y in felt.items()}
            tables.append((Table.of(FileInfo(str(number)), names, cells), audit))
        scores = self.scores[np.concatenate(files) % size]
        least = scores.max(axis=1, keepdims=True) if self.kind is Classes else 0.5
        predictions = [self.label([labels[x] for x in y.nonzero()[0]]) for y in scores >= least]
        found = Assessment(predictions, scores, scores.max(axis=1), *np.zeros((3, len(scores))))
        guesses = np.tile(np.float32([0.7, 0.1, 0.1, 0.1]), (*scores.shape, 1))

        self.times, layout = [time.process_time()], Columns(text=["text"], label=["label"])
        sheets = [(Sheet.parse(table, layout, self.kind, book), x) for table, x in tables]
        assert not any(sheet.set_apart for sheet, _ in sheets)
        self.times.append(time.process_time())
        data = SummaryData.of(sheets, ["group"], sentiment=self.has_sentiment)
        task = self.kind(labels=labels)
        return summarize_assessment(task, found, data, guesses if self.has_sentiment else None)

    def intervals(self, summary: FileSummary, group: np.ndarray) -> Iterator[dict]:
        """For each share that some row has: its size, and whether its interval holds it."""
        levels = {
            "Categories": (summary.categories, dict.keys),
            "Parents": (summary.parents, lambda felt: {self.parents[x] for x in felt}),
            "Sentiments": (summary.sentiments, dict.values),
            "Categories by sentiment": (summary.category_sentiments, dict.items),
        }
        for kind, (level, names_of) in levels.items():
            if level is None:
                continue
            has = np.array([[x in y for x in level.names] for y in map(names_of, self.felt[:ROWS])])
            parts = [("The file", level.whole, has)]
            parts += [
                ("Groups", y, has[group == int(x)]) for x, y in level.breakdowns[0].groups.items()
            ]
            for where, figures, rows in parts:
                for found, true in zip(figures.means, rows.mean(axis=0), strict=True):
                    if true:
                        held = found["low"] - 1e-9 <= true <= found["high"] + 1e-9
                        yield {"Shares of": kind, "In": where, "size": true, "held": held}


def coverage(options: argparse.Namespace) -> pd.DataFrame:
    """How often the intervals hold the truth, at the size of audit where they do so least.

    The model is useless in one group.
    """
    random, results, group = np.random.default_rng(0), [], np.arange(ROWS) % GROUPS
    for name in SHEETS:
        file = Answered(options.data / "sheets" / name)
        file.scores[:ROWS:GROUPS] = random.permutation(file.scores[:ROWS:GROUPS])
        for sizes in AUDITS * options.repeats:
            files = [np.arange(first, ROWS, len(sizes)) for first in range(len(sizes))]
            drawn = [random.permutation(x)[:size] for x, size in zip(files, sizes, strict=True)]
            summary = file.summary(files, group, np.isin(np.arange(ROWS), np.concatenate(drawn)))
            results += [x | {"audit": str(sizes)} for x in file.intervals(summary, group)]
    every = pd.DataFrame(results)
    parts = {"All shares": every, f"Shares over {COMMON:.0%}": every[every["size"] > COMMON]}
    least = {
        name: part.groupby(["Shares of", "In", "audit"]).held.mean().groupby(level=[0, 1]).min()
        for name, part in parts.items()
    }
    return pd.DataFrame(least).unstack().map("{:.1%}".format)


def speed(options: argparse.Namespace) -> pd.DataFrame:
    """CPU-seconds for 100,000 rows, 50 categories under 9 parents, 200 groups and 1,000 audited."""
    file, random = Answered(options.data / "sheets" / "nhs_multi"), np.random.default_rng(0)
    more = [f"More {x}" for x in range(50 - len(file.parents))]
    file.parents |= dict.fromkeys(more, "General")
    file.scores = np.c_[file.scores, file.scores[:, : len(more)]]
    file.felt = [{x: random.choice(SENTIMENTS) for x in each} for each in file.felt]
    rows, results = np.arange(100_000), {}
    group, audited = random.integers(200, size=len(rows)), random.permutation(rows) < 1000
    for name, file.has_sentiment in {"Plain": False, "With sentiment": True}.items():
        summary = file.summary([rows], group, audited)
        summary.to_json()
        times = [*file.times, time.process_time()]
        render_summary(summary, "", 0)
        times.append(time.process_time())
        with tempfile.TemporaryDirectory() as folder:
            save_workbook(Path(folder, "report.xlsx"), summary, "", 0)
        results[name] = np.diff([*times, time.process_time()])
    steps = ["Parsing, as for predict", "The summary", "The page", "The workbook"]
    return pd.DataFrame(results, steps).round(1)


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
