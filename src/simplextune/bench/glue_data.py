"""GLUE as the prefix paper uses it: for each task a fixed test set, and random draws of K rows.

The pool is the training and validation sets, for MNLI the matched one, without empty texts. Draws
are uniform and not stratified, independent for each K, and the same for every method. A draw is
made again if its training rows have one label only, or lack a label of its validation rows. A fit's
seed is the number of its draw.
"""

import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError

from simplextune.bench.fits import Rows
from simplextune.errors import InputError, listing
from simplextune.store.files import expand

HUB_ID = "nyu-mll/glue"
MOST_TEST_ROWS = 5000
TRAINING_SHARE = 0.7
SMALLEST_SIZE = 8
_ATTEMPTS = 100


@dataclass(frozen=True)
class GlueTask:
    """A task's columns and metric. `rows` counts the official training and validation sets."""

    title: str
    columns: tuple[str, ...]
    metric: str
    rows: int
    validation: str = "validation"
    classes: int = 2

    @property
    def is_regression(self) -> bool:
        return self.metric == "spearman"


_PAIR = ("sentence1", "sentence2")
TASKS = {
    "mnli": GlueTask(
        "MNLI", ("premise", "hypothesis"), "accuracy", 402_517, "validation_matched", 3
    ),
    "qnli": GlueTask("QNLI", ("question", "sentence"), "accuracy", 110_206),
    "sst2": GlueTask("SST-2", ("sentence",), "accuracy", 68_221),
    "qqp": GlueTask("QQP", ("question1", "question2"), "f1", 404_276),
    "cola": GlueTask("CoLA", ("sentence",), "matthews", 9_594),
    "stsb": GlueTask("STS-B", _PAIR, "spearman", 7_249),
    "mrpc": GlueTask("MRPC", _PAIR, "f1", 4_076),
    "rte": GlueTask("RTE", _PAIR, "accuracy", 2_767),
}


class GluePool:
    """A task's labelled rows, split into a test set and the rest, from which K rows are drawn."""

    def __init__(self, name: str, folder: str | None, test_rows: int | None = None) -> None:
        self.name, self.task = name, TASKS[name]
        frame = pd.concat([self._read(path) for path in self._files(folder)], ignore_index=True)
        self.rows_in_files = len(frame)
        texts = frame[list(self.task.columns)].fillna("").astype(str)
        blank = texts.apply(lambda column: column.str.strip() == "").any(axis=1)
        usable = ~blank & (frame["label"] >= 0)  # GLUE marks a hidden label with -1
        sides = [texts[column][usable].tolist() for column in texts]
        X = sides[0] if len(sides) == 1 else list(zip(*sides, strict=True))
        self.rows = Rows(X, frame["label"][usable].tolist())
        order = self._random().permutation(len(self.rows))
        self.whole_test = min(len(order) // 2, MOST_TEST_ROWS)
        # `test_rows` shortens the test set without changing the draws.
        self.test = self.rows.at(order[: self.whole_test][:test_rows])
        self.rest = order[self.whole_test :]

    def draw(self, size: int, number: int) -> tuple[Rows, Rows]:
        """`size` random rows, split for training and validation. `number` seeds the draw."""
        if size > len(self.rest):
            raise InputError(
                f"{self.task.title} has {len(self.rest):,} rows beside its test set, "
                f"which is too few for a size of {size:,}."
            )
        random, split = self._random(size, number), round(TRAINING_SHARE * size)
        for _ in range(_ATTEMPTS):
            indices = random.choice(self.rest, size, replace=False)
            train, validation = self.rows.at(indices[:split]), self.rows.at(indices[split:])
            seen = set(train.y)
            if len(seen) > 1 and (self.task.is_regression or seen >= set(validation.y)):
                return train, validation
        raise InputError(
            f"{size} rows of {self.task.title} are too few to hold each of its labels."
        )

    def described(self) -> dict[str, int | str]:
        """The sizes of the data, for a record."""
        return {
            "task": self.name,
            "pool": self.rows_in_files,
            "whole_test": self.whole_test,
            "test_rows": len(self.test),
        }

    def _random(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([zlib.crc32(self.name.encode()), *key])

    def _files(self, folder: str | None) -> list[Path]:
        splits = ("train", self.task.validation)
        if folder is None:
            return [_download(f"{self.name}/{split}-00000-of-00001.parquet") for split in splits]
        own = expand(folder) / self.name
        train, validation = (
            sorted(own.glob(f"{split}.parquet")) or sorted(own.glob(f"{split}-*.parquet"))
            for split in splits
        )
        if not train:
            raise InputError(
                f"There is no {own / 'train.parquet'}. Give the folder that has one folder for "
                "each task, or leave --data out to read GLUE from the Hugging Face Hub."
            )
        return train + validation

    def _read(self, path: Path) -> pd.DataFrame:
        try:
            frame = pd.read_parquet(path)
        except (OSError, ValueError) as error:
            raise InputError(f"{path} cannot be read as Parquet: {error}") from None
        wanted = [*self.task.columns, "label"]
        if not set(wanted) <= set(frame) or not pd.api.types.is_numeric_dtype(frame["label"]):
            raise InputError(
                f"{path} needs the columns {', '.join(wanted)}, with numbers as labels. "
                f"Its columns are: {', '.join(map(str, frame))}."
            )
        labels = frame["label"][frame["label"] >= 0]
        odd = sorted(set(labels.tolist()) - set(range(self.task.classes)))
        if odd and not self.task.is_regression:
            raise InputError(
                f"{path} has labels that {self.task.title} has not: {listing(odd)}. "
                f"Number them as GLUE does: {listing(range(self.task.classes))}."
            )
        return frame[wanted]


def _download(name: str) -> Path:
    try:
        return Path(hf_hub_download(HUB_ID, name, repo_type="dataset"))
    except (OSError, EntryNotFoundError) as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"{name} of {HUB_ID} cannot be had from the Hugging Face Hub ({reason}). "
            "Connect, or give a copy of GLUE with --data."
        ) from None


def check_size(size: int) -> int:
    """The size, if it can be split into rows to train on and rows to validate on."""
    if size < SMALLEST_SIZE:
        raise InputError(f"A size of {size} is too small to split. Give at least {SMALLEST_SIZE}.")
    return size
