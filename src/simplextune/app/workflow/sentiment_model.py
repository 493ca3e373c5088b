"""Guessing the sentiment towards each category of a text, with no labels.

A text is split into clauses, and the frozen backbone reads each once. A head that is fitted to
model-written phrases gives each clause a polarity and a neutrality. A category gets their mean over
the clauses, weighted mostly by the probability of that category in each. The phrases are English,
and a multilingual backbone carries them to other languages.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import chain
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from sklearn.svm import SVC

from simplextune.app.parsing.labels import names_in
from simplextune.app.parsing.sentiments import SENTIMENTS, Sentiments, check_has_sentiment
from simplextune.errors import collect_notices
from simplextune.tasks import Text
from simplextune.tasks.texts import cleaned

# This part of a category's weight is spread over the whole text, by the clauses' lengths.
WHOLE_TEXT_WEIGHT = 0.3
_LOGITS_PER_MARGIN = 3.0
# A category is "mixed" only if its strongest praise and its strongest complaint both pass this.
_MIXED_ABOVE = 1.5
_TEXTS_AT_ONCE = 1024

_CONTRASTS = (
    "but however although though yet whereas while except despite unfortunately "
    "aber jedoch obwohl allerdings leider mais cependant pourtant malheureusement "
    "pero aunque però purtroppo porém maar helaas"
)
_BOUNDARY = re.compile(
    r"(?<=[.!?;,:])\s+|\s[-\u2013\u2014]+\s|\.{2,}|[()\n\u3002\uff01\uff0c\uff1b\uff1f]"
    rf"|\s(?=(?:{'|'.join(_CONTRASTS.split())})\b)",
    re.IGNORECASE,
)
_heads: "WeakKeyDictionary[Any, _Head]" = WeakKeyDictionary()  # by the backbone


def guess_sentiments(
    model: Any, texts: Sequence[Text | None], labels: Sequence[Any]
) -> list[Sentiments]:
    """The likeliest sentiment for each of each text's labels: one, a list of them, or None."""
    wanted = [list(map(str, names_in(label))) for label in labels]
    rows = [row for row, text in enumerate(texts) if text is not None and wanted[row]]
    categories = list(dict.fromkeys(name for row in rows for name in wanted[row]))
    guesses: list[Sentiments] = [{} for _ in texts]
    scores = score_sentiments(model, [texts[row] or "" for row in rows], categories)
    for row, best in zip(rows, scores.argmax(axis=2), strict=True):
        guesses[row] = {name: SENTIMENTS[best[categories.index(name)]] for name in wanted[row]}
    return guesses


def score_sentiments(model: Any, texts: Sequence[Text], categories: Sequence[str]) -> np.ndarray:
    """The probability of each of `SENTIMENTS`, if a text has a category: (texts, categories, 4).

    They are not calibrated. For a category that the model lacks, all clauses count equally.
    """
    if saved := getattr(model, "saved_sentiments", None):  # The page stores its model's answers.
        return saved(texts, categories)
    check_has_sentiment(model.task_, model.manifest_.pairs)
    scores = np.zeros((len(texts), len(categories), len(SENTIMENTS)), np.float32)
    with collect_notices():  # Predicting has given those about these texts.
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            batch = slice(start, start + _TEXTS_AT_ONCE)
            logits = _logits(model, list(map(str, cleaned(texts[batch]))), categories)
            scores[batch] = softmax(logits, axis=2)
    return scores


def clauses_of(text: str) -> list[str]:
    """The text split at punctuation and before words such as "but". A lone word joins the next."""
    clauses: list[str] = []
    for part in (part.strip(" ,;:") for part in _BOUNDARY.split(text) if re.search(r"\w", part)):
        if clauses and (_is_one_word(part) or _is_one_word(clauses[-1])):
            clauses[-1] += f", {part}"
        else:
            clauses.append(part)
    return clauses if len(clauses) > 1 else [text]


def _is_one_word(text: str) -> bool:
    """Chinese and Japanese have no spaces, and about two characters a word."""
    return " " not in text and not re.search("[\u3040-\u9fff]{3}", text)


def _logits(model: Any, texts: list[str], categories: Sequence[str]) -> np.ndarray:
    if model.backbone_ not in _heads:
        _heads[model.backbone_] = _Head.fit(model)
    split = list(map(clauses_of, texts))
    clauses, sizes = list(chain.from_iterable(split)), list(map(len, split))
    distinct = {clause: index for index, clause in enumerate(dict.fromkeys(clauses))}
    found = model.assess(list(distinct), baseline=True, embed=True)
    read = [distinct[clause] for clause in clauses]
    polarity, neutrality = (x[read, None] for x in _heads[model.backbone_].logits(found.embeddings))
    known = dict(zip(map(str, model.task_.labels), found.scores[read].T, strict=True))
    relevance = np.stack([known.get(x, np.ones(len(read))) for x in categories], 1) ** 2 + 1e-12

    def by_text(ufunc: np.ufunc, values: np.ndarray) -> np.ndarray:
        """From (clauses, columns) to (texts, columns)."""
        return ufunc.reduceat(values, np.cumsum([0, *sizes[:-1]]))

    def relative(ufunc: np.ufunc, values: np.ndarray) -> np.ndarray:
        return values / by_text(ufunc, values).repeat(sizes, axis=0)

    lengths = np.array([[len(clause) + 1] for clause in clauses])
    weights = (1 - WHOLE_TEXT_WEIGHT) * relative(np.add, relevance)
    weights += WHOLE_TEXT_WEIGHT * relative(np.add, lengths)
    positive, neutral = (by_text(np.add, x * weights) for x in (polarity, neutrality))
    opinions = polarity * relative(np.maximum, relevance)
    mixed = np.minimum(by_text(np.maximum, opinions), -by_text(np.minimum, opinions))
    return np.stack([positive, -positive, neutral, 2 * (mixed - _MIXED_ABOVE)], axis=2)


@dataclass
class _Head:
    centre: np.ndarray
    polarity: SVC
    neutrality: LogisticRegression

    @classmethod
    def fit(cls, model: Any) -> Self:
        listed = json.loads(files(__package__).joinpath("sentiment_phrases.json").read_bytes())
        phrases = {phrase: name for name in SENTIMENTS for phrase in listed.get(name, ())}
        embeddings = normalize(model.assess(list(phrases), baseline=True, embed=True).embeddings)
        centre, sentiments = embeddings.mean(axis=0), np.array(list(phrases.values()))
        features, takes_sides = normalize(embeddings - centre), sentiments != "neutral"
        polarity = SVC(C=2, gamma=2)
        polarity.fit(features[takes_sides], sentiments[takes_sides] == "positive")
        return cls(centre, polarity, LogisticRegression(C=10).fit(features, ~takes_sides))

    def logits(self, embeddings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The polarity and the neutrality of each."""
        features = normalize(normalize(embeddings) - self.centre)
        margins = self.polarity.decision_function(features)
        return _LOGITS_PER_MARGIN * margins, self.neutrality.decision_function(features)
