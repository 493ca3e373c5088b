"""A made-up file with known labels and sentiments, and a model's answers for it."""

import numpy as np
from scipy.special import expit, softmax

from simplextune.app.parsing.code_book import Category, CodeBook
from simplextune.app.parsing.model_info import Columns
from simplextune.app.parsing.sentiments import SENTIMENTS
from simplextune.app.parsing.sheet import Sheet
from simplextune.app.tables.table import FileInfo, Table
from simplextune.app.workflow.audits import Audit
from simplextune.app.workflow.summarizing import summarize_assessment
from simplextune.app.workflow.summary_data import SummaryData
from simplextune.tasks import Assessment, Classes, LabelSets


class MadeUp:
    """The last category has no parent. The model takes too many rows for positive."""

    def __init__(self, rows, categories, prefix="topic ", several=True, parents=2, skill=3):
        self.random = random = np.random.default_rng(0)
        self.labels = [f"{prefix}{x:02}" for x in range(categories)]
        self.parents = {
            x: f"{prefix}{i % parents}" for i, x in enumerate(self.labels[:-1]) if parents
        }
        self.task, self.skill = (LabelSets if several else Classes)(labels=self.labels), skill
        self.truth = np.eye(categories, dtype=bool)[random.integers(categories, size=rows)]
        self.truth |= (random.random(self.truth.shape) < 1 / categories) & several
        self.felt = random.choice(4, self.truth.shape, p=[0.35, 0.5, 0.1, 0.05])
        self.noise = random.normal(size=self.truth.shape)
        texts = [f"Row {x} says a few words about the {prefix}, as people do." for x in range(rows)]
        self.columns = {"id": [f"r{x}" for x in range(rows)], "text": texts}

    def relabel(self, rows, category):
        self.truth[rows] = np.arange(len(self.labels)) == category

    def draw(self, size):
        return self.random.permutation(len(self.truth))[:size].tolist()

    def sentiments(self, row):
        return {self.labels[x]: SENTIMENTS[self.felt[row, x]] for x in self.truth[row].nonzero()[0]}

    def label(self, row):
        names = list(self.sentiments(row))
        return names[0] if self.task.is_exclusive else names

    def summary(self, audited=(), by=(), sentiment=False, known=(), with_sentiment=None):
        names, rows = list(self.columns), list(map(list, zip(*self.columns.values(), strict=True)))
        table = Table(FileInfo("t.csv"), names, names, rows, list(range(2, len(rows) + 2)))
        book = CodeBook.of(Category(x, parent=self.parents.get(x, "")) for x in self.labels)
        sheet = Sheet.parse(table, Columns(text=["text"], label=["label"]), type(self.task), book)
        sheet = sheet.with_labels({row: self.label(row) for row in known})
        felt = audited if with_sentiment is None else with_sentiment
        audit = Audit(
            {row: {"audit": self.label(row)} for row in audited},
            sentiment_answers={row: {"audit": self.sentiments(row)} for row in felt},
        )
        logits = self.skill * self.truth + self.noise
        scores = softmax(logits, axis=1) if self.task.is_exclusive else expit(logits - 2)
        predictions = np.array(self.labels)[scores.argmax(axis=1)]
        if not self.task.is_exclusive:
            predictions = [np.array(self.labels)[x > 0.5].tolist() for x in scores]
        nothing = np.zeros(len(rows), bool)
        found = Assessment(predictions, scores, scores.max(axis=1), nothing, nothing, nothing)
        guesses = 0.5 * np.eye(4)[self.felt] + [0.3, 0.1, 0.05, 0.05] if sentiment else None
        data = SummaryData.of([(sheet, audit)], by, sentiment=sentiment)
        return summarize_assessment(self.task, found, data, guesses)
