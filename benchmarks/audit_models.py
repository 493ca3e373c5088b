"""Cheap models for the audit's simulation: linear ones on TF-IDF, since any classifier will do."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer

FILE_ROWS = 2000
TRAINING_ROWS = 8000
BAD_SHOTS = 2
RATINGS = ["very negative", "negative", "neutral", "positive", "very positive"]


@dataclass
class Scored:
    """A file of rows: a model's outputs for them, its classes, and each row's true answer."""

    outputs: np.ndarray
    classes: list[str] | None
    truth: list[Any]


def scored(folder: Path, good: bool) -> Scored:
    """Score random rows of train.csv with a model from up to 8,000 others, or from 2 a label.

    go_emotions is multi-label, and sst5's ratings are taken as the numbers 1 to 5.
    """
    rows = pd.read_csv(folder / "train.csv", dtype=str, keep_default_na=False)
    rows = rows.sample(frac=1, random_state=0)[: FILE_ROWS + TRAINING_ROWS]
    truth, known = list(rows.label[:FILE_ROWS]), rows[FILE_ROWS:]
    if not good:
        labels = known.label.str.split("|").explode()
        known = known.loc[labels.groupby(labels).head(BAD_SHOTS).index.unique()]
    words = TfidfVectorizer(sublinear_tf=True).fit(known.text)
    file, features = words.transform(rows.text[:FILE_ROWS]), words.transform(known.text)
    if folder.name == "sst5":
        head = Ridge().fit(features, [RATINGS.index(label) + 1 for label in known.label])
        return Scored(head.predict(file), None, [RATINGS.index(label) + 1.0 for label in truth])
    head = OneVsRestClassifier(LogisticRegression(C=10, solver="liblinear"))
    if folder.name == "go_emotions":
        coder = MultiLabelBinarizer().fit(rows.label.str.split("|"))
        head.fit(features, coder.transform(known.label.str.split("|")))
        return Scored(head.predict_proba(file), list(coder.classes_), [x.split("|") for x in truth])
    head.fit(features, known.label)
    return Scored(head.predict_proba(file), list(head.classes_), truth)
