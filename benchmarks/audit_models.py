"""Cheap models for the audit's simulation: a linear head on cached, frozen MiniLM embeddings."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer

BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"
FILE_ROWS = 2000
TRAINING_ROWS = 1000
RATINGS = ["very negative", "negative", "neutral", "positive", "very positive"]


@dataclass
class Scored:
    """A file of rows: a model's outputs for them, its classes, and each row's true answer."""

    outputs: np.ndarray
    classes: list[str] | None
    truth: list[Any]


def embedded(folder: Path, cache: Path) -> tuple[np.ndarray, np.ndarray]:
    """The embeddings and labels of random rows of train.csv: the file's, then the training rows."""
    rows = pd.read_csv(folder / "train.csv", dtype=str, keep_default_na=False)
    rows = rows.sample(FILE_ROWS + TRAINING_ROWS, random_state=0)
    saved = cache / f"{folder.name}.npy"
    if not saved.exists():
        from sentence_transformers import SentenceTransformer

        cache.mkdir(parents=True, exist_ok=True)
        np.save(saved, SentenceTransformer(BACKBONE).encode(rows.text.tolist()))
    return np.load(saved), rows.label.to_numpy(object)


def scored(folder: Path, cache: Path, good: bool) -> Scored:
    """Score a file with a model from 1,000 labels, or a bad one from the first row of each label.

    go_emotions is multi-label, and sst5's ratings are taken as the numbers 1 to 5.
    """
    embeddings, labels = embedded(folder, cache)
    file, pool = embeddings[:FILE_ROWS], embeddings[FILE_ROWS:]
    truth, known = labels[:FILE_ROWS], pd.Series(labels[FILE_ROWS:])
    used = known.index if good else known.str.split("|").explode().drop_duplicates().index.unique()
    if folder.name == "sst5":
        head = Ridge().fit(pool[used], [RATINGS.index(label) + 1 for label in known[used]])
        return Scored(head.predict(file), None, [RATINGS.index(label) + 1.0 for label in truth])
    head = LogisticRegression(C=30, max_iter=1000)
    if folder.name == "go_emotions":
        coder = MultiLabelBinarizer().fit(label.split("|") for label in labels)
        head = OneVsRestClassifier(head).fit(
            pool[used], coder.transform(known[used].str.split("|"))
        )
        return Scored(head.predict_proba(file), list(coder.classes_), [x.split("|") for x in truth])
    head.fit(pool[used], known[used])
    return Scored(head.predict_proba(file), list(head.classes_), list(truth))
