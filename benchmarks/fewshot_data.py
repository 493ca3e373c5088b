"""The few-shot benchmark's rows: the same draws for every method."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

DEVELOPMENT_ROWS = 500
TEST_ROWS = 1000


@dataclass
class Draw:
    """Rows to learn from, rows held out of the train file, and rows of the test file."""

    train: pd.DataFrame
    development: pd.DataFrame
    test: pd.DataFrame
    pool: pd.DataFrame  # the rest of the train file


def draw_rows(folder: Path, shots: int, seed: int) -> Draw:
    """Draw `shots` rows a class from a folder with train.csv and test.csv (text, label)."""
    train, test = (
        pd.read_csv(folder / f"{name}.csv", dtype=str, keep_default_na=False)
        for name in ("train", "test")
    )
    development = train.sample(DEVELOPMENT_ROWS, random_state=0)
    rest = train.drop(development.index).sample(frac=1, random_state=seed)
    # A row with several labels, joined by "|", counts for each of them.
    labels = rest.label.str.split("|").explode()
    chosen = labels.groupby(labels).head(shots).index.unique()
    test = test.sample(min(TEST_ROWS, len(test)), random_state=0)
    return Draw(rest.loc[chosen], development, test, rest.drop(chosen))
