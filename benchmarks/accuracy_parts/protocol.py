"""The real sheets, which of their rows a method is given, and how its answers are scored."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd


@dataclass
class Sheet:
    """A folder with sheet.csv (text, label, part, and perhaps llm) and about.json."""

    name: str
    rows: pd.DataFrame
    categories: dict[str, dict]
    multilabel: bool
    other: str | None
    language: str

    @classmethod
    def read(cls, folder: Path) -> "Sheet":
        rows = pd.read_csv(folder / "sheet.csv", dtype=str, keep_default_na=False)
        about = json.loads((folder / "about.json").read_text("utf-8"))
        facts = (about[key] for key in ("categories", "multi_label", "other", "language"))
        return cls(folder.name, rows, *facts)

    @property
    def has_examples(self) -> bool:
        return any(each.get("examples") for each in self.categories.values())

    def pool(self, draw: int) -> pd.DataFrame:
        """The rows that may be labelled, in the order in which they are."""
        pool = self.rows[self.rows.part == "pool"]
        return pool.iloc[np.random.default_rng(draw).permutation(len(pool))] if draw else pool

    def labels(self, cells: pd.Series) -> list:
        """Cells as y: a label for each, or a list of labels."""
        return [x.split("|") if x else [] for x in cells] if self.multilabel else list(cells)

    def matrix(self, labels: list) -> np.ndarray:
        """y as zeros and ones, (rows, categories)."""
        rows = labels if self.multilabel else [[label] for label in labels]
        cells = [[name in row for name in self.categories] for row in rows]
        return np.array(cells, int).reshape(len(rows), len(self.categories))

    def described(self, examples: bool) -> tuple[list[str], np.ndarray]:
        """The categories' names, with their descriptions and examples if asked for, as rows."""
        texts, codes = [], []
        for code, (name, each) in enumerate(self.categories.items()):
            more = [each.get("description"), *each.get("examples", [])] if examples else []
            texts += (own := [name, *filter(None, more)])
            codes += [code] * len(own)
        return texts, np.eye(len(self.categories), dtype=int)[codes]


def scores(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """Micro-F1, macro-F1 over the categories that occur, and the error of the shares."""
    hits, marked = (truth * predicted).sum(axis=0), truth.sum(axis=0) + predicted.sum(axis=0)
    occurs = truth.any(axis=0)
    return {
        "micro_f1": 2 * hits.sum() / marked.sum(),
        "macro_f1": np.mean(2 * hits[occurs] / marked[occurs]),
        "share_error": share_error(truth, predicted),
    }


def share_error(truth: np.ndarray, predicted: np.ndarray) -> float:
    """Half the sum of the shares' absolute errors, over the sum of the true shares."""
    return np.abs(truth.mean(axis=0) - predicted.mean(axis=0)).sum() / truth.mean(axis=0).sum() / 2
